"""One Gaussian for each class: the quadratic, linear, naive Bayes and nearest-mean classifiers."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from framefold.methods.candidates import full_cost, vectors
from framefold.methods.scorers.density_scorer import DensityScorer
from framefold.methods.scorers.gmm import MixtureEM
from framefold.methods.statistics.gaussians.class_moments import ClassMoments
from framefold.methods.statistics.gaussians.covariances import floored, shrinkage_for, shrunk
from framefold.methods.statistics.gaussians.density import Density
from framefold.methods.statistics.gaussians.priors import MeanEstimation
from framefold.methods.statistics.gaussians.shared import SharedDensity
from framefold.methods.statistics.moments import Moments, safe_divide
from framefold.methods.statistics.scales import ColumnScales
from framefold.parts import Array, Candidate, Examples, Problem
from framefold.parts.base import refusal

_LEAST_VARIANCE = 1e-9  # as a share of the columns' own; it matters only where some columns determine another


class Gaussian(MeanEstimation, DensityScorer):
    """log N(frame; mean, covariance), by maximum likelihood."""

    kind = "gaussian"
    only_compares = False

    covariance: Literal["full", "shared", "diagonal", "identity"] = "full"
    """A matrix for each class, one matrix for all, each column's variance alone, or 1 in the data's own units."""
    shrinkage: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = "auto"
    """The share taken off every correlation. `"auto"` takes none if there are at least twice as many frames as columns,
    and more the fewer there are."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        for frames, width in vectors(problem, with_deltas=True):
            yield Candidate("full Gaussian", full_cost(width) * problem.classes, frames, cls())
            shared = full_cost(width) + width * problem.classes
            yield Candidate("full Gaussian", shared, frames, cls(covariance="shared"))

    @model_validator(mode="after")
    def _known_variances_are_diagonal(self) -> Self:
        if self.known_variance is not None and self.covariance != "diagonal":
            raise refusal({"known_variance": f'it cannot go with covariance = "{self.covariance}". Use "diagonal".'})
        return self

    def component_shape(self) -> tuple[int, bool]:
        full = self.covariance in ("full", "shared")
        return int(full), full

    def add_examples(self, moments: ClassMoments, examples: Examples) -> ClassMoments:
        columns = Moments.of_columns(examples.frames, examples.labels, len(examples.task.classes))
        if moments.components.full:
            return moments.with_frames(examples.by_class(), columns, _fit_full)
        return moments._replace(columns=moments.columns.merged(columns))

    def density(self, moments: ClassMoments, scales: ColumnScales) -> Density:
        columns, components = moments
        if self.covariance == "diagonal":
            return Density(self.gaussians(columns.counts, scales.means, scales.variances, scales.used))
        if self.covariance == "identity":
            used = columns.counts.max(0) > 0
            return Density(self.gaussians(columns.counts, scales.means, np.ones_like(scales.means), used))
        own = Moments(*(array[:, 0] for array in components))
        covariances = np.broadcast_to(self._covariances(own, scales), own.scatter.shape)
        density = SharedDensity if self.covariance == "shared" else Density
        return density(self.gaussians(own.counts, own.means, covariances, scales.used))

    def _covariances(self, own: Moments, scales: ColumnScales) -> Array:
        counts = own.counts
        covariances = own.covariances
        floors = scales.floors(_LEAST_VARIANCE)
        if self.covariance == "shared":
            covariances = safe_divide(own.scatter.sum(0), counts.sum())
            counts = np.maximum(counts - 1, 0).sum(0) + 1  # each class's mean takes a degree of freedom
            floors = floors.min(0)
        auto = shrinkage_for(counts, int(scales.used.sum()))
        shrinkage = auto if self.shrinkage == "auto" else np.full_like(auto, self.shrinkage)
        return floored(shrunk(covariances, shrinkage), floors, full=True)


def _fit_full(frames: Array, scales: ColumnScales, earlier: Moments) -> Moments:
    """Exact for whole frames. With missing readings, the likeliest covariance takes EM."""
    if np.isfinite(frames).all():
        return earlier.merged(Moments.of(frames, np.zeros(len(frames), np.int32), 1, full=True))
    em = MixtureEM(components=1, covariance="full", tolerance=1e-6, variance_floor=_LEAST_VARIANCE)
    return em.fit_mixture(frames, scales, earlier)
