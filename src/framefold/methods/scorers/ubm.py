"""A universal background model: one mixture of all frames, from which each class's is adapted."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from framefold._support.steps.moving import copy_rows
from framefold._support.threads import in_parallel
from framefold.errors import DataError
from framefold.methods.candidates import diagonal_cost, vectors
from framefold.methods.scorers.gmm import MixtureEM, run_em
from framefold.methods.statistics.gaussians.class_moments import ClassMoments
from framefold.methods.statistics.gaussians.density import NO_FRAMES, Density
from framefold.methods.statistics.gaussians.mixtures import Mixtures
from framefold.methods.statistics.gaussians.shortlist import Ranking, Shortlisted
from framefold.methods.statistics.moments import Moments
from framefold.methods.statistics.scales import ColumnScales
from framefold.parts import (
    Array,
    Arrays,
    Candidate,
    Examples,
    Growth,
    Problem,
    Task,
    nest,
    unnest,
)
from framefold.parts.compiled import Buffer, CompiledScorer, Doubles, Doubles2, Grows, StepTable, resized, step

_MANY_CLASSES = 16
_SHORTLIST = 10
_LEAST_RELEVANCE = 1e-3  # the relevance under EM: just enough that a component which gets no frames stays as it was


class Background(NamedTuple):
    mixture: Mixtures
    floors: Array


class Adapted(NamedTuple):
    densities: Density | Shortlisted
    """The mixture of each class, and then the background."""
    ranking: Ranking
    components: int
    absent: Array
    """-inf for a class that has no frames, and 0 for the others."""


class Ubm(MixtureEM, CompiledScorer):
    """log P(frame | class) - log P(frame | background). An update enrols classes, and leaves the background alone."""

    kind = "ubm"
    gives_ratios = True
    missing = "marginalise"
    takes_weight = True
    learns_unlabelled = True

    components: int = Field(default=64, ge=1, le=8192)
    """How many Gaussians the background has. With too few different frames for that many, it gets fewer."""
    covariance: Literal["diagonal"] = "diagonal"
    """A background's components are always diagonal."""
    variance_floor: float = Field(default=1e-3, ge=1e-12, le=1)
    """The least variance of a component, as a share of that column's variance over all frames."""
    adaptation: Literal["map", "em"] = "map"
    """One step from the background, as far as a class's frames justify; or EM to convergence, started from it."""
    adapt: tuple[Literal["weights", "means", "variances"], ...] = Field(default=("weights", "means"), min_length=1)
    """Which parameters a class may change."""
    relevance: float = Field(default=4.0, ge=_LEAST_RELEVANCE, le=1e12)
    """For MAP: how many of a class's frames move a component halfway from the background to them."""
    shortlist: Annotated[int, Field(ge=1)] | Literal["auto", "all"] = "auto"
    """How many of the background's best components score a frame. `"auto"` is 10 from 16 classes on, else all."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        for frames, width in vectors(problem):
            cost = 32 * diagonal_cost(width) * (problem.classes + 1)
            yield Candidate("background", cost, frames, cls(components=32))

    def fit(self, examples: Examples) -> Arrays:
        frames = examples.frames
        dims = examples.task.layout.size
        empty = ClassMoments.empty(1, dims, self.components, full=False)
        columns = Moments.of_columns(frames, np.zeros(len(frames), np.int32), 1)
        moments = empty.with_frames([frames], columns, self.fit_mixture)
        arrays = nest("background", moments.named())
        background = self._background(arrays, dims)
        earlier = Moments.empty(len(examples.task.classes), *background.mixture.means.shape, full=False)
        return arrays | self._enrol(background, earlier, examples).named("classes")

    def update(self, arrays: Arrays, examples: Examples, growth: Growth) -> Arrays:
        background = self._background(arrays, examples.task.layout.size)
        earlier = Moments.read(arrays, "classes", len(growth.places), *background.mixture.means.shape)
        moments = self._enrol(background, earlier.carried(growth.relative), examples)
        return arrays | moments.carried(Growth.among(growth.classes, growth.weight)).named("classes")

    def prepare(self, arrays: Arrays, task: Task) -> Adapted:
        background = self._background(arrays, task.layout.size)
        classes = len(task.classes)
        components, dims = background.mixture.means.shape
        moments = Moments.read(arrays, "classes", classes, components, dims)
        # The background comes last, as what a class with no frames adapts to.
        mixtures = self._adapted(background, moments.carried(Growth(np.arange(classes), classes + 1)))
        ranking = Ranking(background.mixture)
        count = _SHORTLIST if self.shortlist == "auto" and classes >= _MANY_CLASSES else components
        if isinstance(self.shortlist, int):
            count = self.shortlist
        densities = Shortlisted(mixtures, ranking, count) if count < components else Density(mixtures)
        return Adapted(densities, ranking, components, np.where(moments.counts.any((1, 2)), 0, -np.inf))

    def score_steps(self, fitted: Adapted, steps: StepTable, frames: Buffer) -> Buffer:
        scores = Buffer.empty(np.float64, len(fitted.absent))
        steps.add(_subtract_background, fitted.densities.add_steps(steps, frames), fitted.absent, scores)
        return scores

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return unnest("background", arrays)

    def code_count(self, fitted: Adapted, task: Task) -> int:
        return fitted.components

    def code_steps(self, fitted: Adapted, steps: StepTable, frames: Buffer) -> Buffer:
        codes = Buffer.empty(np.int32)
        steps.add(copy_rows, fitted.ranking.add_steps(steps, frames, count=1), codes)
        return codes

    def _background(self, arrays: Arrays, dims: int) -> Background:
        moments = ClassMoments.read(unnest("background", arrays), 1, dims, self.components, full=False)
        scales = ColumnScales.of(moments.columns).at(0)
        mixture = self.m_step(moments.components.at(0), scales)
        if not mixture.weights.any():
            raise DataError(NO_FRAMES)
        return Background(mixture.of(mixture.weights > 0), scales.floors(self.variance_floor))

    def _enrol(self, background: Background, earlier: Moments, examples: Examples) -> Moments:
        by_class = examples.by_class()

        def m_step(moments: Moments) -> Mixtures:
            return self._adapted(background, moments)

        def adapt_class(c: int) -> Moments:
            own = earlier.at(c)
            if self.adaptation == "map":
                return run_em(background.mixture, by_class[c], own, m_step, 1, self.tolerance)
            return run_em(m_step(own), by_class[c], own, m_step, self.iterations, self.tolerance)

        return Moments.stack(in_parallel(adapt_class, range(len(by_class))))

    def _adapted(self, background: Background, moments: Moments) -> Mixtures:
        """The M step, in which each of the background's components counts as `relevance` more frames."""
        weights, means, variances, used = background.mixture
        relevance = self.relevance if self.adaptation == "map" else _LEAST_RELEVANCE
        counts = moments.counts[..., 0]
        posterior = moments.merged(Moments(np.full((1, 1), relevance), means, relevance * variances))
        if "weights" in self.adapt:
            weights = (counts + relevance * weights) / (counts.sum(-1, keepdims=True) + relevance)
        if "means" in self.adapt:
            means = posterior.means
        if "variances" in self.adapt:
            variances = np.maximum(posterior.covariances + (posterior.means - means) ** 2, background.floors)
        means, variances = (np.broadcast_to(array, moments.means.shape) for array in (means, variances))
        return Mixtures(np.broadcast_to(weights, counts.shape), means, variances, used)


@step
def _subtract_background(densities: Doubles2, absent: Doubles, out: Grows[Doubles2]) -> None:
    scores = resized(out, len(densities))
    for row in range(len(densities)):
        background = densities[row, len(absent)]
        if background == -np.inf:
            background = 0.0
        for c in range(len(absent)):
            scores[row, c] = densities[row, c] - background + absent[c]
