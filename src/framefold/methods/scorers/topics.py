"""Classes as mixtures of topics that they all share."""

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from framefold._support.steps import computed
from framefold.errors import FileError
from framefold.methods.scorers.vq import VQ
from framefold.methods.statistics.products import add_lookup
from framefold.methods.topics import mixing
from framefold.methods.topics.lda import Lda
from framefold.methods.topics.plsa import Plsa
from framefold.parts import Array, Arrays, Examples, FittedTopics, Task, nest, stored, unnest
from framefold.parts.compiled import BagBuffers, Buffer, CompiledScorer, StepTable
from framefold.parts.topic_model import MOST_TOPICS

_ROUNDS = 1000
_TOLERANCE = 1e-6


class Fitted(NamedTuple):
    topics: mixing.Fitted
    scores: Array
    """log P(w|class), as (words, classes)."""
    quantiser: Any
    """None where the frames are tokens."""


class Topics(CompiledScorer):
    """P(w|class) = Σ P(w|z) P(z|class), where w is a token, or the VQ cell of a frame of numbers. Its code is w.

    The topics are learnt from all documents, labelled or not. P(z|class) is the likeliest mix for the class's words.
    """

    kind = "topics"
    accepts = ("tokens", "numbers")
    learns_unlabelled = True
    missing = "marginalise"

    method: Literal["lda", "plsa"] = "lda"
    """How the topics are found."""
    topics: int = Field(50, ge=1, le=MOST_TOPICS)
    """How many topics to find."""
    iterations: int | None = Field(None, ge=1)
    """Sweeps of LDA, by default 200, or steps of PLSA, by default 100."""
    smoothing: float = Field(0.01, ge=1e-9, le=1e6)
    """The count added to each word of each topic."""
    codes: int = Field(256, ge=1, le=16_384)
    """For frames of numbers: how many VQ cells serve as words."""
    seed: NonNegativeInt = 0
    """Seeds the random start."""

    def topic_model(self, fitted: Fitted) -> FittedTopics:
        return FittedTopics(self.model, fitted.topics, partial(self.model.project, fitted.topics))

    @property
    def model(self) -> mixing.Mixing:
        settings = self.model_dump(include={"topics", "iterations", "smoothing", "seed"}, exclude_none=True)
        return Lda(**settings) if self.method == "lda" else Plsa(**settings)

    @property
    def _quantiser(self) -> VQ:
        return VQ(codes=self.codes, seed=self.seed)

    def fit(self, examples: Examples) -> Arrays:
        task = examples.task
        labels = examples.labels
        arrays = nest("quantiser", self._quantiser.fit(examples)) if task.layout.kind == "numbers" else {}
        quantiser, size = self._words(arrays, task)
        words = examples.frames if quantiser is None else self._quantiser.code(quantiser, examples.frames)
        documents: Array = np.cumsum(np.diff(examples.documents, prepend=examples.documents[0]) > 0)
        if documents[-1] + 1 == len(words):  # words that each stand alone have only their class in common
            documents = np.unique(labels, return_inverse=True)[1]
        topics = self.model.fit(_bags(documents, words, documents.max() + 1, size))
        pooled = BagBuffers.of(_bags(labels[labels >= 0], words[labels >= 0], len(task.classes), size))
        without_prior = self.model.prepare(topics, size)._replace(prior=np.zeros(self.topics))
        mixes = computed(lambda steps: mixing.add_mixes(steps, without_prior, pooled, _ROUNDS, _TOLERANCE))
        return arrays | nest("topics", topics) | {"mixes": mixes}

    def _words(self, arrays: Arrays, task: Task) -> tuple[Any, int]:
        """The fitted quantiser, if one is needed, and how many words there are."""
        if task.layout.kind == "tokens":
            return None, task.layout.size
        quantiser = self._quantiser.prepare(unnest("quantiser", arrays), task)
        return quantiser, self._quantiser.code_count(quantiser, task)

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        quantiser, size = self._words(arrays, task)
        topics = self.model.prepare(unnest("topics", arrays), size)
        mixes = stored(arrays, "mixes", np.float64, len(task.classes), self.topics)
        if ((mixes <= 0) | (mixes > 1)).any():
            raise FileError('the array "mixes" holds a probability that is out of range')
        # A matrix product would use BLAS, which rounds differently on more threads.
        probabilities = np.einsum("wz,cz->wc", topics.words[:, : self.topics], mixes)
        return Fitted(topics, np.ascontiguousarray(np.log(probabilities)), quantiser)

    def score_steps(self, fitted: Fitted, steps: StepTable, frames: Buffer) -> Buffer:
        return add_lookup(steps, fitted.scores, self.code_steps(fitted, steps, frames))

    def code_count(self, fitted: Fitted, task: Task) -> int:
        return len(fitted.scores)

    def code_steps(self, fitted: Fitted, steps: StepTable, frames: Buffer) -> Buffer:
        return frames if fitted.quantiser is None else self._quantiser.code_steps(fitted.quantiser, steps, frames)


def _bags(owners: Array, words: Array, count: int, size: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(words)), (owners, words)), shape=(count, size))
