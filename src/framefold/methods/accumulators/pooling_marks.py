"""What `pooling` notes of each frame, for training and for deciding alike. These notes are the frame's *marks*.

A column's *level* is how many of its thresholds it is above, and its *excess* how far it is above the last. Columns are
taken eight at a time, as the *rivals* in a *contest*, whose *winners* are the highest and the lowest. A *peak* is a
column's maximum over the window. Where frames have positions, each share of frames above a threshold also has a linear
trend over the window, its *ramp*, and a quadratic one, its *bowl*.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles2, Floats, Floats2, Longs, Out, inline
from framefold._support.kernels.lanes import (
    WIDTH,
    add,
    fill,
    if_less,
    load,
    maximum,
    minimum,
    store,
    store_whole,
    subtract,
)
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.statistics.level_tables import LEVEL_BLOCK, Levels, padded_width
from framefold.methods.statistics.products import check_size

RIVALS = 8
"""How many neighbouring columns take part in a contest."""
LARGEST = 1e30
"""Numbers are clipped to this, so that they fit a float32."""
BOUNDS = 2
"""The maxima that follow the peaks: of a frame's position, and of its negative."""
_PERIOD = 2.0**20  # positions wrap round at this, so that sums of their squares keep their precision


class Limits(NamedTuple):
    thresholds: Floats2
    """(thresholds, columns), rising."""
    ceilings: Floats
    """(columns,): how far up the excess over the last threshold is counted."""
    peak_columns: Longs


class Marks(NamedTuple):
    """For each frame. Rows are padded."""

    levels: Levels
    """How many of its thresholds each column is above."""
    excesses: Floats2
    winners: Levels
    """Which rival is the highest in each contest, and then which is the lowest in each."""
    maxima: Doubles2
    """The peak columns, and then the `BOUNDS`."""


class _NewMarks(NamedTuple):
    levels: Grows[Levels]
    excesses: Grows[Floats2]
    winners: Grows[Levels]
    maxima: Grows[Doubles2]


@dataclass(slots=True)
class MarkBuffers:
    levels: Buffer
    excesses: Buffer
    winners: Buffer
    maxima: Buffer


class Marker:
    def __init__(self, limits: Limits, has_position: bool) -> None:
        self._columns = len(limits.ceilings)
        self._has_position = has_position
        padding = -self._columns % LEVEL_BLOCK
        thresholds = np.pad(limits.thresholds, ((0, 0), (0, padding)))
        self._limits = Limits(thresholds, np.pad(limits.ceilings, (0, padding)), limits.peak_columns)

    def add_steps(self, steps: StepTable, frames: Buffer) -> MarkBuffers:
        check_size(frames, self._columns + self._has_position)
        padded = len(self._limits.ceilings)
        marks = MarkBuffers(
            Buffer.empty(np.uint8, padded),
            Buffer.empty(np.float32, padded),
            Buffer.empty(np.uint8, padded_width(2 * (self._columns // RIVALS))),
            Buffer.empty(np.float64, len(self._limits.peak_columns) + BOUNDS),
        )
        steps.add(_mark, frames, self._columns, self._limits, np.zeros(padded, np.float32), marks)
        return marks


@inline
def _find_winners(values: Floats, contests: int, winners: Levels, frame: int) -> None:
    """The first of equals wins."""
    for contest in range(np.uint64(contests)):
        first = np.uint64(RIVALS) * contest
        high = low = values[first]
        highest = lowest = np.int32(0)
        for rival in range(1, RIVALS):
            value = values[first + np.uint64(rival)]
            highest = np.int32(rival) if value > high else highest
            high = value if value > high else high
            lowest = np.int32(rival) if value < low else lowest
            low = value if value < low else low
        winners[np.uint64(frame), contest] = highest
        winners[np.uint64(frame), np.uint64(contests) + contest] = lowest
    for padding in range(2 * contests, winners.shape[1]):
        winners[frame, padding] = 0


@step
def _mark(frames: Doubles2, columns: int, limits: Limits, values: Out[Floats], marks: _NewMarks) -> None:
    levels = resized(marks.levels, len(frames))
    excesses = resized(marks.excesses, len(frames))
    winners = resized(marks.winners, len(frames))
    maxima = resized(marks.maxima, len(frames))
    count, padded = limits.thresholds.shape
    peaks = len(limits.peak_columns)
    zero = fill(values, 0)
    one = fill(values, 1)
    for frame in range(len(frames)):
        for column in range(np.uint64(columns)):
            number = np.float32(frames[np.uint64(frame), column])
            number = number if number < np.float32(LARGEST) else np.float32(LARGEST)
            values[column] = number if number > np.float32(-LARGEST) else np.float32(-LARGEST)
        for at in range(0, padded, WIDTH):
            value = load(values, at)
            level = threshold = zero
            for row in range(count):
                threshold = load(limits.thresholds, row * padded + at)
                level = add(level, if_less(threshold, value, one, zero))
            store_whole(levels, frame * padded + at, level)
            excess = subtract(minimum(value, load(limits.ceilings, at)), threshold)
            store(excesses, frame * padded + at, maximum(excess, zero))
        _find_winners(values, columns // RIVALS, winners, frame)
        for peak in range(peaks):
            maxima[frame, peak] = values[np.uint64(limits.peak_columns[peak])]
        position = frames[frame, columns] % _PERIOD if frames.shape[1] > columns else 0.0
        maxima[frame, peaks] = position
        maxima[frame, peaks + 1] = -position


class Span(NamedTuple):
    """Puts the positions of a window between -1 and 1: place = (position - middle) × scale."""

    middle: float
    scale: float
    """0 for a window in which the positions wrap round. Its ramps and bowls are 0."""


@inline
def span_of(totals: Doubles2, window: int) -> Span:
    """The totals end with the `BOUNDS`."""
    last = totals[window, totals.shape[1] - 2]
    first = -totals[window, totals.shape[1] - 1]
    return Span((first + last) / 2, 2 / (last - first + 1) if 0 <= last - first < _PERIOD / 2 else 0.0)


@inline
def ramp(span: Span, total: float, by_position: float) -> float:
    """Σ x × place, from Σ x and Σ x × position."""
    return (by_position - span.middle * total) * span.scale


@inline
def bowl(span: Span, total: float, by_position: float, by_square: float) -> float:
    """Σ x × (place² - 1/3), from those and Σ x × position²."""
    about_middle = by_square - 2 * span.middle * by_position + span.middle**2 * total
    return about_middle * span.scale**2 - total / 3 if span.scale else 0.0
