"""The base of accumulators that describe each window by one vector, and have a scorer classify that."""

from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import PositiveInt

from framefold._support.steps import Buffer, StepTable
from framefold.errors import DataError, PluginError
from framefold.parts import checks
from framefold.parts.accumulator import Finished, TrainingWindows
from framefold.parts.base import Array, Arrays, Growth, Layout, Task, nest, stored, unnest
from framefold.parts.buffers import BagBuffers
from framefold.parts.by_kind import ByKind
from framefold.parts.calling import add_scores
from framefold.parts.prior import WithPrior
from framefold.parts.scorer import Examples, Scorer

_MOST_VALUES = 2**25
_SIZE = "vector_size"
"""The array that only the default `fit` stores."""


class Classifier(NamedTuple):
    """A fitted `classifier`, with its weights and offsets if it is affine, and the prior."""

    fitted: Any
    affine: tuple[Array, Array] | None
    log_prior: Array


class WindowVectors(NamedTuple):
    """What the classifier learns from."""

    vectors: Any
    """One for each window of the `sample`."""
    layout: Layout
    sample: TrainingWindows
    arrays: Arrays
    """What was learnt to make them. Folds may share it, so it must not depend on which window has which label."""


class _Fitted(NamedTuple):
    classifier: Classifier
    size: int
    """Of a window's vector."""


class Classifying(WithPrior):
    """An accumulator with the settings `classifier`, `prior` and `training_windows`. Write `vector`, `lift` or both.

    This one tells windows apart by the spread of their frames:

    >>> import framefold as ff
    >>> class Spread(Classifying):
    ...     kind = "spread"
    ...     reads = "features"
    ...
    ...     def lift(self, fitted, values):
    ...         return np.hstack([values, values**2])
    ...
    ...     def vector(self, totals, frames):
    ...         means, squares = np.hsplit(totals / frames[:, None], 2)
    ...         return squares - means**2
    >>> log = {"x": np.random.default_rng(0).normal(0, [1] * 500 + [5] * 500), "state": ["calm"] * 500 + ["wild"] * 500}
    >>> recipe = {
    ...     "input": {"label": "state"},
    ...     "frames": {"kind": "numeric", "columns": ["x"]},
    ...     "accumulator": Spread(),
    ...     "window": {"kind": "sliding", "size": 20},
    ... }
    >>> ff.fit(recipe, log).predict([np.array([[6.0], [-5.0], [4.0], [-7.0]])])
    ['wild']

    In `fit`, nothing has been learnt yet, so `lift` is given None for `fitted`. To learn more than the classifier,
    write `fit` (or `training_vectors`), `prepare` and `finish` together, around `sample`, `fit_classifier`,
    `prepare_classifier` and `classify`. What `prepare` returns must then have the `classifier` that
    `prepare_classifier` gave. Such a part also writes `update`, around `update_classifier`. Any other updates if its
    classifier does.
    """

    takes_weight: ClassVar[bool] = True

    classifier: Annotated[Scorer, ByKind()] = "linear"  # type: ignore[assignment]
    """The scorer that is given each window's vector."""
    training_windows: PositiveInt | None = None
    """The most windows to learn from, spread evenly over the log. By default, as many as fill 256 MB."""

    @property
    def fixes_frames(self) -> bool:
        return True

    def gives_likelihoods(self, scorer: Scorer | None) -> bool:
        return not self.classifier.only_compares

    def log_prior(self, fitted: Any) -> Array:
        prior: Array = fitted.classifier.log_prior
        return prior

    def vector(self, totals: Any, frames: Array) -> Array:
        """What the classifier is given for each window: (windows, size), from the arguments of `finish`.

        By default, the mean of each column that is summed, and then the `maxima`.
        """
        vectors: Array = totals.copy() if isinstance(totals, np.ndarray) else totals.toarray()
        width = vectors.shape[1]
        vectors[:, : width - self.maxima(width)] /= frames[:, None]
        return vectors

    def training_vectors(self, windows: TrainingWindows) -> WindowVectors:
        """The first half of `fit`."""
        sample = self.sample(windows, windows.task.layout.size)
        totals, frames = sample.totals(partial(self.lift, None))
        vectors = self._checked_vectors(totals, frames, None)
        size = vectors.shape[1]
        return WindowVectors(vectors, Layout("numbers", size), sample, {_SIZE: np.array(size)})

    def fit(self, windows: TrainingWindows) -> Arrays:
        found = self.training_vectors(windows)
        return found.arrays | self.fit_classifier(found.vectors, found.layout, found.sample, windows)

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        """With no `fit` of its own, its `lift` owes nothing to training."""
        return {} if _SIZE in arrays else arrays

    def update(self, arrays: Arrays, windows: TrainingWindows, growth: Growth) -> Arrays:
        if _SIZE not in arrays:
            return super().update(arrays, windows, growth)
        size = int(arrays[_SIZE])
        sample = self.sample(windows, size)
        totals, frames = sample.totals(partial(self.lift, None))
        vectors = self._checked_vectors(totals, frames, size)
        return self.update_classifier(arrays, vectors, Layout("numbers", size), sample, windows, growth)

    def prepare(self, arrays: Arrays, task: Task) -> Any:
        if _SIZE not in arrays:
            raise self._mixed_methods("fit")
        size = int(stored(arrays, _SIZE, np.int64))
        return _Fitted(self._prepared(arrays, Task(Layout("numbers", size), task.classes)), size)

    def finish(self, fitted: Any, totals: Any, frames: Array) -> Array | Finished:
        if not isinstance(fitted, _Fitted):
            raise self._mixed_methods("prepare")
        return self.classifier.score(fitted.classifier.fitted, self._checked_vectors(totals, frames, fitted.size))

    def _mixed_methods(self, method: str) -> PluginError:
        """With some of its own and some of these, a part could learn from one vector and decide on another."""
        remedy = "Write `vector` instead, which gives what is classified, or write all three"
        return checks.blame(self, method, f"must go with the part's own `fit`, `prepare` and `finish`. {remedy}")

    def _checked_vectors(self, totals: Any, frames: Array, size: int | None) -> Array:
        """Finite, even where absurd readings made a total overflow."""
        vectors = checks.matrix(self, "vector", self.vector(totals, frames), len(frames), size)
        finite: Array = np.nan_to_num(vectors)
        return finite

    def sample(self, windows: TrainingWindows, width: int) -> TrainingWindows:
        """The windows to learn from, where each will be a vector of this width."""
        if not (windows.labels >= 0).any():
            raise DataError(
                f'the accumulator "{self.kind}" has no labelled window to learn from. '
                "A window has a label if most of its rows do: label more rows, or use a smaller window."
            )
        return windows.sample(self.training_windows or max(_MOST_VALUES // max(width, 1), 1000))

    def fit_classifier(self, vectors: Any, layout: Layout, sample: TrainingWindows, windows: TrainingWindows) -> Arrays:
        """`vectors` are those of `sample`. The prior is learnt from all the `windows`."""
        examples = self._examples(vectors, layout, sample)
        return self.fit_prior(windows) | nest("classifier", self.classifier.fit(examples))

    def update_classifier(
        self,
        arrays: Arrays,
        vectors: Any,
        layout: Layout,
        sample: TrainingWindows,
        windows: TrainingWindows,
        growth: Growth,
    ) -> Arrays:
        """As `fit_classifier`, for `update`. It gives all the `arrays`, with those of the classifier and prior new."""
        learnt = self.classifier.update(unnest("classifier", arrays), self._examples(vectors, layout, sample), growth)
        others = {name: array for name, array in arrays.items() if not name.startswith("classifier/")}
        return others | self.update_prior(arrays, windows, growth) | nest("classifier", learnt)

    def _examples(self, vectors: Any, layout: Layout, sample: TrainingWindows) -> Examples:
        used = np.flatnonzero((sample.labels >= 0) | self.classifier.learns_unlabelled)
        if len(used) < len(sample.labels):
            vectors = vectors[used]
        task, weights = Task(layout, sample.task.classes), sample.weights[used]
        is_sampled = (weights != 1).any()
        return Examples(vectors, sample.labels[used], task, used, sample.groups[used], weights if is_sampled else None)

    def prepare_classifier(self, arrays: Arrays, task: Task) -> Classifier:
        """The task's layout is that of the vectors."""
        if _SIZE in arrays:
            raise self._mixed_methods("prepare")
        return self._prepared(arrays, task)

    def _prepared(self, arrays: Arrays, task: Task) -> Classifier:
        fitted = self.classifier.prepare(unnest("classifier", arrays), task)
        affine = checks.affine(self.classifier, self.classifier.affine(fitted), task.layout.size, len(task.classes))
        return Classifier(fitted, affine, self.prepare_prior(arrays, task))

    def classify(self, fitted: Any, vectors: Any) -> Array:
        """Scores (windows, classes) for a vector of each window."""
        if isinstance(fitted, _Fitted):
            raise self._mixed_methods("finish")
        return self.classifier.score(fitted.classifier.fitted, vectors)

    def classify_steps(self, fitted: Any, steps: StepTable, vectors: Buffer | BagBuffers) -> Buffer:
        """As `classify`, for a part that is also a `CompiledSumming`. The classifier need not be compiled."""
        classifier: Classifier = fitted.classifier
        return add_scores(steps, self.classifier, classifier.fitted, vectors, len(classifier.log_prior))
