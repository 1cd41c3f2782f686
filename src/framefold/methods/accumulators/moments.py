"""The mean and the spread of a window's frames, as a description for rules."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from framefold._support.kernels.lanes import (
    add,
    divide,
    fill,
    fma,
    if_less,
    load_first,
    multiply,
    store_first,
    subtract,
)
from framefold._support.kernels.powers import log2
from framefold.errors import FileError, RecipeError
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.products import check_size
from framefold.methods.statistics.ranges import Range
from framefold.parts import Array, Arrays, FrameKind, Growth, Task, TrainingWindows, stored
from framefold.parts.compiled import (
    Buffer,
    CompiledSumming,
    Doubles,
    Doubles2,
    FinishedBuffers,
    Grows,
    Longs,
    StepTable,
    inline,
    resized,
    step,
)

_SUM, _SQUARES, _COUNT, _WILD, _TOTALS = range(5)
"""The blocks of columns that a frame is lifted to."""
_LEAST_FOR_SPREAD = 4
_FLOOR = 0.25
"""Of the mean step from frame to frame. It keeps a coarse sensor that rests for a window from looking extreme."""
_LEAST_FLOOR = 1e-150
_LEAST_REACH = 1e-3
"""For a number that never changed in training, as a share of its size."""
_WILD_SHARE = 0.05
_LANES = 8


class Scales(NamedTuple):
    """For each number of a frame."""

    centre: Doubles
    reach: Doubles
    """Farther than this from the centre, it is wild."""
    floor: Doubles
    """The least spread."""
    presence: Doubles
    """The share of the frames that had it in training."""


class Fitted(NamedTuple):
    scales: Scales
    names: tuple[str, ...]
    classes: int


class Moments(CompiledSumming):
    """Describes a window by the mean and the log of the standard deviation of each number of its frames.

    The rules `alarm` and `unknown` then judge windows by that description. It favours no class, so it can stand beside
    any classifier. A number that is missing is left out, and so are a few wild ones.
    """

    kind: ClassVar[str] = "moments"
    reads: ClassVar[Literal["features"]] = "features"
    accepts: ClassVar[tuple[FrameKind, ...]] = ("numbers",)
    describes = True
    takes_weight = True

    def fit(self, windows: TrainingWindows) -> Arrays:
        blocks, size = windows.frames(), windows.task.layout.size
        if blocks is None:
            raise RecipeError(
                'the accumulator "moments" cannot take frames as wide as these. Use "numeric", "residuals", '
                '"statistics" or "spectra".'
            )
        return _scales_of(blocks, size)._asdict()

    def update(self, arrays: Arrays, windows: TrainingWindows, growth: Growth) -> Arrays:
        """What rules have learnt is in these scales, so they stay."""
        return arrays

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        size = task.layout.size
        scales = Scales(*(stored(arrays, name, np.float64, size) for name in Scales._fields))
        if not (np.abs(scales) <= 100 * LARGEST).all() or not (scales.floor >= _LEAST_FLOOR).all():
            raise FileError('the arrays of the accumulator "moments" are impossible')
        return Fitted(scales, task.layout.names or tuple(f"number {i}" for i in range(size)), len(task.classes))

    def feature_names(self, fitted: Fitted) -> tuple[str, ...]:
        return (*fitted.names, *(f"spread of {name}" for name in fitted.names))

    def lift_steps(self, fitted: Fitted, steps: StepTable, values: Buffer) -> Buffer:
        check_size(values, len(fitted.names))
        lifted = Buffer.empty(np.float64, _TOTALS * len(fitted.names))
        steps.add(_lift, values, fitted.scales, lifted)
        return lifted

    def finish_steps(self, fitted: Fitted, steps: StepTable, totals: Buffer, frames: Buffer) -> FinishedBuffers:
        check_size(totals, _TOTALS * len(fitted.names))
        scores, features = Buffer.empty(np.float64, fitted.classes), Buffer.empty(np.float64, 2 * len(fitted.names))
        steps.add(_describe, totals, frames, fitted.scales, scores, features)
        return FinishedBuffers(scores, features)


def _scales_of(blocks: Iterable[Array], size: int) -> Scales:
    totals, counts, changes, pairs = np.zeros((4, size))
    frames, ends = 0, []
    for block in blocks:
        present = np.isfinite(block)
        numbers = np.where(present, block, 0).astype(np.float64).clip(-LARGEST, LARGEST)
        both = present[1:] & present[:-1]
        frames += int(present.any(axis=1).sum())
        totals += numbers.sum(axis=0)
        counts += present.sum(axis=0)
        changes += (abs(np.diff(numbers, axis=0)) * both).sum(axis=0)
        pairs += both.sum(axis=0)
        ends += [
            numbers.min(axis=0, where=present, initial=np.inf),
            numbers.max(axis=0, where=present, initial=-np.inf),
        ]
    centre = totals / np.maximum(counts, 1)
    reach = Range.of([np.array(ends).reshape(-1, size)], size).wild_beyond()
    reach = np.maximum(reach, _LEAST_REACH * np.where(reach > 0, 0, 1 + abs(centre)))
    floor = np.maximum(_FLOOR * changes / np.maximum(pairs, 1), np.maximum(1e-7 * reach, _LEAST_FLOOR))
    return Scales(centre, reach, floor, counts / max(frames, 1))


@step
def _lift(frames: Doubles2, scales: Scales, results: Grows[Doubles2]) -> None:
    lifted = resized(results, len(frames))
    size = frames.shape[1]
    for j in range(0, size, _LANES):
        left = size - j
        centre, reach = load_first(scales.centre, j, left), load_first(scales.reach, j, left)
        zero, one = fill(centre, 0), fill(centre, 1)
        for i in range(len(frames)):
            offset = subtract(load_first(frames, i * size + j, left), centre)
            square = multiply(offset, offset)
            ordinary = if_less(square, multiply(reach, reach), one, zero)
            present = if_less(square, fill(centre, np.inf), one, zero)
            at = i * _TOTALS * size + j
            store_first(lifted, at + _SUM * size, if_less(zero, ordinary, offset, zero), left)
            store_first(lifted, at + _SQUARES * size, if_less(zero, ordinary, square, zero), left)
            store_first(lifted, at + _COUNT * size, ordinary, left)
            store_first(lifted, at + _WILD * size, subtract(present, ordinary), left)


@inline
def _kept_wild(count: Any, wild: Any) -> Any:
    """How many of a window's wild numbers count: 0 where they are a few among enough ordinary ones, and else all."""
    tolerated = fma(count, fill(count, _WILD_SHARE), fill(count, 1))
    return if_less(count, fill(count, _LEAST_FOR_SPREAD), wild, if_less(tolerated, wild, wild, fill(count, 0)))


@step
def _describe(
    totals: Doubles2, frames: Longs, scales: Scales, no_scores: Grows[Doubles2], results: Grows[Doubles2]
) -> None:
    scores = resized(no_scores, len(totals))
    features = resized(results, len(totals))
    for at in range(scores.size):
        scores.flat[at] = 0.0
    size = len(scales.centre)
    for j in range(0, size, _LANES):
        left = size - j
        centre, reach = load_first(scales.centre, j, left), load_first(scales.reach, j, left)
        floor, presence = load_first(scales.floor, j, left), load_first(scales.presence, j, left)
        zero, one, missing = fill(centre, 0), fill(centre, 1), fill(centre, -np.inf)
        for i in range(len(totals)):
            at = i * _TOTALS * size + j
            count = load_first(totals, at + _COUNT * size, left)
            wild = _kept_wild(count, load_first(totals, at + _WILD * size, left))
            count = add(count, wild)  # those count as if they lay at the reach
            each = divide(one, count)
            mean = multiply(fma(wild, reach, load_first(totals, at + _SUM * size, left)), each)
            squares = fma(wild, multiply(reach, reach), load_first(totals, at + _SQUARES * size, left))
            variance = subtract(multiply(squares, each), multiply(mean, mean))
            variance = fma(floor, floor, if_less(zero, variance, variance, zero))
            spread = multiply(log2(variance), fill(centre, math.log(2) / 2))
            spread = if_less(count, fill(centre, _LEAST_FOR_SPREAD), missing, spread)
            # With under half of its usual frames, a number is too noisy to judge.
            least = multiply(presence, fill(centre, frames[i] / 2))
            mean = if_less(mean, fill(centre, np.inf), add(centre, mean), missing)
            store_first(features, 2 * i * size + j, if_less(count, least, missing, mean), left)
            store_first(features, (2 * i + 1) * size + j, if_less(count, least, missing, spread), left)
