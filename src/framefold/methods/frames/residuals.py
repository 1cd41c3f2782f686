"""How far each reading is from a short prediction of it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from framefold._support.kernels.lanes import fill, if_less, load_first, multiply, store_first, subtract
from framefold.methods.candidates import is_signal
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.ranges import Range
from framefold.parts import Array, Arrays, Candidate, Layout, Problem, Rows, stored
from framefold.parts.compiled import (
    Buffer,
    CompiledFrames,
    Doubles,
    Doubles2,
    FrameBuffers,
    Grows,
    Longs,
    RowBuffers,
    StepTable,
    resized,
    step,
)

_MOST_ROWS = 2**16
_BLOCKS, _LEAST_BLOCK_ROWS = 16, 4
_WANDERING = 0.9
"""Von Neumann's ratio of 16 means is about 2 if they are independent, and then below this once in 150 times."""
_LEVEL_SHARE = 0.25
"""For a column that wanders, the share of its prediction that is still fitted to levels rather than changes. With none,
a level that had jumped would look strange only at the jump."""
_RIDGE = 1e-9
_LANES = 8


class Predictor(NamedTuple):
    """reading − centre ≈ Σ weight × (earlier reading − centre), for each column."""

    centre: Doubles
    weights: Doubles2
    """(order, columns), from the latest row back."""
    reach: Doubles
    """Of two readings that are farther apart than this, one is wild. Neither is predicted from the other."""


class Fitted(NamedTuple):
    predictor: Predictor
    names: tuple[str, ...]


class Residuals(CompiledFrames):
    """Each reading less its prediction from the last `order` readings of its column: an autoregression.

    A column whose level wandered all through training, as a temperature does, is predicted mostly from its changes, so
    that wandering further is no surprise.
    """

    kind: ClassVar[str] = "residuals"
    cheap = True
    replaceable = True
    shared_by_folds = True
    pads: ClassVar[bool] = True

    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    """Columns of numbers, or of lists of numbers."""
    order: Annotated[int, Field(ge=1, le=64)] = 2
    """How many earlier rows the prediction reads."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        if problem.classes == 1 and is_signal(problem) and problem.segment_rows > 2:
            frames = cls(columns=problem.columns)
            yield Candidate("residuals", 8 * problem.width, frames, accumulator="moments", leads=True)

    @property
    def lookback(self) -> int:
        return self.order

    def fit(self, rows: Rows) -> Arrays:
        assert rows.ends is not None
        assert rows.runs is not None
        ends = rows.ends[:: max(1, len(rows.ends) // _MOST_ROWS)]
        width = rows.numbers.shape[1]
        centre, weights = np.zeros(width), np.zeros((self.order, width))
        for column in range(width):
            readings = rows.numbers[:, column]
            readings = np.where(abs(readings) <= LARGEST, readings, np.nan)
            if np.isnan(readings).all():
                continue
            centre[column] = np.nanmean(readings)
            lagged = readings[ends[:, None] - np.arange(self.order + 1)] - centre[column]
            lagged = lagged[np.isfinite(lagged).all(axis=1)]
            weights[:, column] = _from_levels(lagged)
            if _wanders(readings, rows.runs):
                weights[:, column] = _LEVEL_SHARE * weights[:, column] + (1 - _LEVEL_SHARE) * _from_changes(lagged)
        reach = Range.of([rows.numbers], width).wild_beyond()
        return Predictor(centre, weights, reach)._asdict()

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Fitted:
        centre, reach = (stored(arrays, name, np.float64, len(names)) for name in ("centre", "reach"))
        weights = stored(arrays, "weights", np.float64, self.order, len(names))
        return Fitted(Predictor(centre, weights, reach), tuple(f"residual of {name}" for name in names))

    def layout(self, fitted: Fitted) -> Layout:
        return Layout("numbers", len(fitted.names), names=fitted.names)

    def make_steps(self, fitted: Fitted, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        frames = Buffer.empty(np.float64, len(fitted.names))
        steps.add(_find_residuals, rows.numbers, rows.ends, fitted.predictor, frames)
        return FrameBuffers(frames)


def _from_levels(lagged: Array) -> Array:
    """The least-squares weights that give the first column from the others."""
    products = np.einsum("ri,rj->ij", lagged, lagged)
    among = products[1:, 1:]
    if not among.trace() > 0:
        return np.zeros(len(among))
    return np.linalg.solve(among / among.trace() + _RIDGE * np.eye(len(among)), products[1:, 0] / among.trace())


def _from_changes(lagged: Array) -> Array:
    """The same, for weights that add up to 1."""
    of_changes = _from_levels(-np.diff(lagged, axis=1))
    return np.diff([-1.0, *of_changes, 0.0])


def _wanders(readings: Array, runs: Array) -> bool:
    """Whether the means of long stretches of a run are much more like their neighbours than like one another."""
    steps = spread = 0.0
    for start, end in pairwise(runs.tolist()):
        if end - start < _BLOCKS * _LEAST_BLOCK_ROWS:
            continue
        present = readings[start:end][np.isfinite(readings[start:end])]
        if rows := len(present) // _BLOCKS:
            means = present[: rows * _BLOCKS].reshape(_BLOCKS, rows).mean(axis=1)
            steps += rows * (np.diff(means) ** 2).sum()
            spread += rows * ((means - means.mean()) ** 2).sum()
    return bool(steps < _WANDERING * spread)


@step
def _find_residuals(numbers: Doubles2, ends: Longs, predictor: Predictor, out: Grows[Doubles2]) -> None:
    frames = resized(out, len(ends))
    centre, weights, reach = predictor
    width = len(centre)
    for j in range(0, width, _LANES):
        left = width - j
        middle, farthest = load_first(centre, j, left), load_first(reach, j, left)
        for frame in range(len(ends)):
            at = ends[frame] * width + j
            residual = offset = subtract(load_first(numbers, at, left), middle)
            for lag in range(len(weights)):
                earlier = subtract(load_first(numbers, at - (1 + lag) * width, left), middle)
                jump = subtract(offset, earlier)
                residual = subtract(residual, multiply(load_first(weights, lag * width + j, left), earlier))
                residual = if_less(multiply(farthest, farthest), multiply(jump, jump), fill(jump, np.nan), residual)
            store_first(frames, frame * width + j, residual, left)
