"""A bag of words: the histogram of a window's codes, into a classifier."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from framefold.errors import RecipeError
from framefold.methods.accumulators.averaging import add_means
from framefold.methods.accumulators.weighting import Frequencies, add_counts, add_dense, add_rescaled, add_weights
from framefold.methods.candidates import is_text, text_frames
from framefold.methods.statistics.products import Sparse, SparseProduct, add_lookup, check_size
from framefold.parts import (
    DENSE_CODES,
    Array,
    Arrays,
    ByKind,
    Candidate,
    Classifier,
    Classifying,
    FittedTopics,
    FrameKind,
    Growth,
    Layout,
    Problem,
    Projection,
    Scorer,
    Task,
    TopicModel,
    TrainingWindows,
    nest,
    stored,
    unnest,
)
from framefold.parts.base import refusal
from framefold.parts.buffers import block_buffers
from framefold.parts.calling import add_projection
from framefold.parts.compiled import BagBuffers, Buffer, CompiledSumming, FinishedBuffers, StepTable

_LONGEST_VECTOR = 2**16
_SPARSE_WIDTH = 128  # about the room that a sparse bag takes, in float64


class Describer(NamedTuple):
    """How counts become the classifier's input."""

    codes: int
    rarity: Array
    projection: Any
    layout: Layout


class Fitted(NamedTuple):
    describer: Describer
    classifier: Classifier
    product: SparseProduct | None
    """The classifier as one matrix product over the bag, if it is affine and can be applied directly."""
    adds_scores: bool
    """Whether every step from counts to scores is linear, so that a key's state can be a number for each class."""


class Bow(CompiledSumming, Classifying):
    """scores = classifier(projection(weighting(counts))). A code is a token, a VQ cell or a frame's best class."""

    kind: ClassVar[str] = "bow"
    reads: ClassVar[Literal["codes"]] = "codes"

    weighting: Literal["auto", "none", "sqrt", "tfidf"] = "auto"
    """Each code's share of the window; the square root of that, which suits VQ cells; or (1 + log count) × inverse
    document frequency, scaled to a length of 1, which suits text. "auto" is tfidf for tokens and sqrt for a scorer's
    codes, but none for a classifier or projection that reads counts, and for a bag that is emitted as it is."""
    projection: Annotated[Projection, ByKind()] | None = None
    """What turns the bag into a short vector before it is classified, such as {kind = "lsa", topics = 100}."""
    emit_vector: bool = False
    """Give each decision the weighted bag, or its projection, as `vector`. It may be up to 65,536 long."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        tfidf = cls(weighting="tfidf")
        if is_text(problem):
            cost, words = problem.text_bytes * problem.classes, text_frames(problem, "words")
            logistic = {"kind": cls.kind, "weighting": "tfidf", "classifier": {"kind": "linear", "loss": "logistic"}}
            yield Candidate("word bag", cost, words, accumulator=tfidf)
            yield Candidate("word bag", 2 * cost, words | {"ngrams": (1, 2), "min_count": 2}, accumulator=tfidf)
            yield Candidate("word bag", cost + 1, words, accumulator=logistic)
            yield Candidate("mixed bag", 12 * cost, words | {"characters": (1, 4), "min_count": 2}, accumulator=tfidf)
        elif problem.makes == "tokens":
            yield Candidate("bag", 4 * problem.classes, problem.frames, accumulator=tfidf)

    def after(self, frames: FrameKind, scorer: Scorer | None) -> Self:
        if self.weighting != "auto":
            return self
        wants_plain = self.projection.reads == "counts" if self.projection else self.sums or self.emit_vector
        suited = "tfidf" if frames == "tokens" and scorer is None else "sqrt"
        return self.model_copy(update={"weighting": "none" if wants_plain else suited})

    @property
    def sums(self) -> bool:
        return self._keeps_bags and self.classifier.counts_bags

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self._keeps_bags and "numbers" not in self.classifier.accepts:
            problem = f'the scorer "{self.classifier.kind}" does not take numbers. Choose another, such as "linear".'
            raise refusal({"classifier": problem})
        return self

    @property
    def _keeps_bags(self) -> bool:
        return self.projection is None and "bags" in self.classifier.accepts

    @property
    def fixes_frames(self) -> bool:
        return not self._keeps_bags or self.emit_vector

    def fit(self, windows: TrainingWindows) -> Arrays:
        codes = windows.task.layout.size
        if codes > _LONGEST_VECTOR and not self.projection and (self.emit_vector or not self._keeps_bags):
            needs = "emit_vector" if self.emit_vector else f'the classifier "{self.classifier.kind}"'
            raise RecipeError(
                f"accumulator: {needs} needs dense bags, of at most {_LONGEST_VECTOR:,} codes, and there are "
                f"{codes:,}. Set a projection, or use a smaller vocabulary."
            )
        sample, counts, frames = self._counted(windows)
        arrays = {"rarity": np.empty(0)}
        if self.weighting == "tfidf":
            arrays = Frequencies.of(Sparse.of(counts), codes).named()
        if self.projection:
            bags = _computed(partial(self._add_bags, arrays["rarity"]), counts)
            arrays |= nest("projection", self.projection.fit(bags))
        describer = self._describer(arrays, codes)
        return arrays | self.fit_classifier(self._vectors(describer, counts, frames), describer.layout, sample, windows)

    def update(self, arrays: Arrays, windows: TrainingWindows, growth: Growth) -> Arrays:
        """Where the bag becomes a dense vector, that keeps its meaning: only the classifier learns."""
        codes = windows.task.layout.size
        sample, counts, frames = self._counted(windows)
        if self.weighting == "tfidf" and not self.fixes_frames:
            arrays = arrays | Frequencies.read(arrays).joined(Frequencies.of(Sparse.of(counts), codes), growth).named()
        describer = self._describer(arrays, codes)
        vectors = self._vectors(describer, counts, frames)
        return self.update_classifier(arrays, vectors, describer.layout, sample, windows, growth)

    def _counted(self, windows: TrainingWindows) -> tuple[TrainingWindows, Any, Array]:
        """The windows to learn from, their counts of codes as a CSR array, and how many frames each has."""
        codes = windows.task.layout.size
        sparse = codes > DENSE_CODES and (self.projection or self._keeps_bags)
        sample = self.sample(windows, _SPARSE_WIDTH if sparse else codes)
        totals, frames = sample.totals(lambda codes: codes)
        return sample, _computed(add_counts, totals), frames

    def _vectors(self, describer: Describer, counts: Any, frames: Array) -> Any:
        vectors = _computed(partial(self._add_vectors, describer), counts)
        if self.sums:
            return _computed(partial(add_rescaled, frames=Buffer(np.asarray(frames, np.int64))), vectors)
        return vectors

    def _describer(self, arrays: Arrays, codes: int) -> Describer:
        rarity = stored(arrays, "rarity", np.float64, codes if self.weighting == "tfidf" else 0)
        projection, layout = None, Layout("bags" if self._keeps_bags else "numbers", codes)
        if self.projection:
            projection = self.projection.prepare(unnest("projection", arrays), codes)
            layout = Layout("numbers", self.projection.size(projection))
        return Describer(codes, rarity, projection, layout)

    def _add_bags(self, rarity: Array, steps: StepTable, totals: Buffer | BagBuffers) -> BagBuffers:
        counts = add_counts(steps, totals)
        if self.projection and self.projection.reads == "counts":
            return counts
        return add_weights(steps, counts, self.weighting, rarity)

    def _add_vectors(self, describer: Describer, steps: StepTable, totals: Buffer | BagBuffers) -> Buffer | BagBuffers:
        check_size(totals, describer.codes)
        bags = self._add_bags(describer.rarity, steps, totals)
        if self.projection:
            return add_projection(steps, self.projection, describer.projection, bags, describer.layout.size)
        return bags if self._keeps_bags else add_dense(steps, bags)

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        describer = self._describer(arrays, task.layout.size)
        classifier = self.prepare_classifier(arrays, Task(describer.layout, task.classes))
        direct = self._keeps_bags and not self.emit_vector and not self.classifier.counts_bags
        affine = classifier.affine if direct else None
        product = SparseProduct(*affine) if affine and affine[0].dtype == np.float32 else None
        return Fitted(describer, classifier, product, product is not None and self.weighting == "none")

    def lift_steps(self, fitted: Fitted, steps: StepTable, values: Buffer) -> Buffer:
        if fitted.product and fitted.adds_scores:
            return add_lookup(steps, fitted.product.weights, values)
        return values

    def adds_scores(self, fitted: Fitted) -> bool:
        return fitted.adds_scores

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return {}

    def swapped_totals(self, earlier: Fitted, fitted: Fitted, totals: Array, frames: Array, growth: Growth) -> Array:
        if not (earlier.product and fitted.product and fitted.adds_scores):
            return totals
        # Frames so far keep the offsets that went with their weights, though `finish` adds the new ones.
        before, after = earlier.product.offsets, fitted.product.offsets[growth.places]
        shift = np.subtract(before, after, out=np.zeros(len(before)), where=np.isfinite(before + after))
        return growth.widen(totals + frames[..., None] * shift)

    def finish_steps(self, fitted: Fitted, steps: StepTable, totals: Any, frames: Buffer) -> FinishedBuffers:
        if fitted.product and fitted.adds_scores:
            return FinishedBuffers(add_means(steps, totals, frames, fitted.product.offsets))
        vectors = self._add_vectors(fitted.describer, steps, totals)
        if isinstance(vectors, Buffer):
            return FinishedBuffers(self.classify_steps(fitted, steps, vectors), vectors if self.emit_vector else None)
        if fitted.product:
            return FinishedBuffers(fitted.product.add_steps(steps, vectors))
        # A bag that added up to 1 would count as a single token, which the prior would outweigh.
        bags = add_rescaled(steps, vectors, frames) if self.sums else vectors
        scores = self.classify_steps(fitted, steps, bags)
        return FinishedBuffers(scores, add_dense(steps, vectors) if self.emit_vector else None)

    def topic_model(self, fitted: Fitted) -> FittedTopics | None:
        if not isinstance(self.projection, TopicModel):
            return None
        project = partial(_computed, partial(self._add_vectors, fitted.describer))
        return FittedTopics(self.projection, fitted.describer.projection, project)


def _computed(add_steps: Callable[..., Buffer | BagBuffers], block: Any) -> Any:
    """Run some steps once. What they take and give is a NumPy array, or a SciPy CSR array for bags."""
    steps = StepTable()
    result = add_steps(steps, block_buffers(block))
    steps.run()
    return result.rows if isinstance(result, Buffer) else Sparse.in_buffers(result).to_scipy(result.size)
