"""Vector quantisation: a k-means codebook, and how often each class falls in each of its cells."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from framefold.errors import FileError
from framefold.methods.candidates import vectors
from framefold.methods.scorers.codebook import Codebook
from framefold.methods.statistics.kmeans import kmeans, kmeans_plus_plus
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.products import add_lookup
from framefold.methods.statistics.scales import standard_units
from framefold.parts import (
    Array,
    Arrays,
    Candidate,
    Examples,
    Growth,
    Problem,
    Task,
    stored,
)
from framefold.parts.compiled import Buffer, CompiledScorer, StepTable

_FRAMES_PER_CODE = 256  # a larger sample hardly moves the codes
_LEAST_SEEDS = 8192


class Fitted(NamedTuple):
    codebook: Codebook
    log_shares: Array
    """(codes, classes)."""


class VQ(CompiledScorer):
    """A frame's code is its nearest cell, and its score is log P(cell | class) = log (N(cell) + ε) / (N + Kε).

    The nearest cell is found from the readings that a frame has. An update keeps the cells, and adds to the counts.
    """

    kind: ClassVar[str] = "vq"
    learns_unlabelled: ClassVar[bool] = True
    takes_weight: ClassVar[bool] = True
    missing: ClassVar[Literal["marginalise"]] = "marginalise"

    codes: Annotated[int, Field(gt=0, le=16384)] = 256
    """How many cells, up to 16,384. There are fewer where the data has fewer different frames."""
    distance: Literal["standardised", "raw"] = "standardised"
    """Whether each column is first divided by its standard deviation, or counts in its own unit."""
    smoothing: NonNegativeFloat = 0.5
    """ε: what is added to each class's count of each cell."""
    iterations: PositiveInt = 60
    """The most rounds of k-means."""
    seed: NonNegativeInt = 0
    """Seeds the k-means++ start."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        for frames, width in vectors(problem, with_deltas=True):
            yield Candidate("codebook", 256 * width, frames, cls(codes=256), {"kind": "bow", "weighting": "sqrt"})

    def fit(self, examples: Examples) -> Arrays:
        random = np.random.default_rng(self.seed)
        frames = examples.frames
        centre, scale = standard_units(frames)
        if self.distance == "raw" and scale.any():
            scale = np.where(scale > 0, scale[scale > 0].min(), 0)  # one factor for all keeps the order of distances
        sample = frames[random.permutation(len(frames))[: _FRAMES_PER_CODE * self.codes]]
        points = (np.where(np.isfinite(sample), sample, np.nan).clip(-LARGEST, LARGEST) - centre) * scale
        seeds = np.nan_to_num(points[: max(_LEAST_SEEDS, 16 * self.codes)])
        codes = kmeans_plus_plus(seeds, seeds[:0], self.codes, random)
        kmeans(points, codes, 0, self.iterations, _closest)
        counts = _count(Codebook(codes, centre, scale), len(codes), examples)
        return {"centre": centre, "scale": scale, "codes": codes, "counts": counts}

    def update(self, arrays: Arrays, examples: Examples, growth: Growth) -> Arrays:
        codebook = Codebook(arrays["codes"], arrays["centre"], arrays["scale"])
        counts = _count(codebook, len(arrays["codes"]), examples)
        return arrays | {"counts": growth.carry(arrays["counts"]) + growth.weight * counts}

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        size = task.layout.size
        codes = stored(arrays, "codes", np.float64, None, size)
        counts = stored(arrays, "counts", np.float64, len(task.classes), len(codes))
        if not len(codes) or not (np.abs(codes) < 1e15).all() or not ((counts >= 0) & (counts < np.inf)).all():
            raise FileError("the codebook or its counts are out of range")
        smoothed = counts + self.smoothing
        seen = counts.any(axis=1, keepdims=True)
        shares = np.divide(smoothed, smoothed.sum(axis=1, keepdims=True), out=np.zeros_like(counts), where=seen)
        with np.errstate(divide="ignore"):
            log_shares = np.log(shares).T.copy()
        centre = stored(arrays, "centre", np.float64, size)
        scale = stored(arrays, "scale", np.float64, size)
        return Fitted(Codebook(codes, centre, scale), log_shares)

    def score_steps(self, fitted: Fitted, steps: StepTable, frames: Buffer) -> Buffer:
        return add_lookup(steps, fitted.log_shares, fitted.codebook.add_steps(steps, frames))

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return {name: array for name, array in arrays.items() if name != "counts"}

    def code_count(self, fitted: Fitted, task: Task) -> int:
        return len(fitted.log_shares)

    def code_steps(self, fitted: Fitted, steps: StepTable, frames: Buffer) -> Buffer:
        return fitted.codebook.add_steps(steps, frames)


def _closest(points: Array, codes: Array) -> Array:
    return Codebook(codes, np.zeros(points.shape[1]), np.ones(points.shape[1])).nearest(points)


def _count(codebook: Codebook, codes: int, examples: Examples) -> Array:
    """(classes, codes)."""
    classes = len(examples.task.classes)
    labelled = examples.labels >= 0
    cells = (examples.labels.astype(np.int64) * codes + codebook.nearest(examples.frames))[labelled]
    return np.bincount(cells, minlength=classes * codes).reshape(classes, codes).astype(np.float64)
