"""Leaving out the frames that give no evidence, and counting them."""

from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles2, Flags, Ints, Ints2, Longs
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, step
from framefold._support.steps.moving import move_row
from framefold.engine.evidence import Evidence
from framefold.parts.buffers import FrameBuffers

_LOWEST = float(np.finfo(np.float64).min)


class _Selection(NamedTuple):
    """Of `Evidence`."""

    values: Grows[RowBytes]
    offsets: Grows[Longs]
    counts: Grows[Ints2]


def add_marking(steps: StepTable, frames: Buffer, missing: str) -> Buffer:
    """For each frame, whether a scorer with this `Scorer.missing` can use it. It may be empty if all are usable."""
    usable = Buffer.empty(np.bool_)
    if not frames.shape:
        steps.add(_mark_tokens, frames, usable)
        return usable
    least = 1 if missing == "marginalise" else frames.shape[0]
    if frames.dtype == np.int32:
        steps.add(_mark_categories, frames, least, usable)
    else:
        steps.add(_mark_numbers, frames, least, -np.inf if missing == "impossible" else _LOWEST, usable)
    return usable


def add_selecting(steps: StepTable, frames: FrameBuffers, missing: str) -> Evidence:
    """The usable frames, as the evidence of the units that the offsets mark out."""
    evidence = Evidence(frames.values.like())
    steps.add(_select, frames.values, frames.offsets, add_marking(steps, frames.values, missing), evidence)
    return evidence


@step
def _mark_numbers(frames: Doubles2, least: int, lowest: float, flags: Grows[Flags]) -> None:
    """A usable frame has at least `least` values that are from `lowest` to below infinity."""
    are_whole = True
    for value in frames.flat:
        are_whole &= bool(value >= lowest) & bool(value < np.inf)
    usable = resized(flags, 0 if are_whole else len(frames))
    for i in range(len(usable)):
        present = 0
        for j in range(frames.shape[1]):
            present += (frames[i, j] >= lowest) & (frames[i, j] < np.inf)
        usable[i] = present >= least


@step
def _mark_categories(frames: Ints2, least: int, flags: Grows[Flags]) -> None:
    usable = resized(flags, len(frames))
    for i in range(len(frames)):
        present = 0
        for j in range(frames.shape[1]):
            present += frames[i, j] >= 0
        usable[i] = present >= least


@step
def _mark_tokens(tokens: Ints, flags: Grows[Flags]) -> None:
    usable = resized(flags, len(tokens))
    for i in range(len(tokens)):
        usable[i] = tokens[i] >= 0


@step
def _select(frames: RowBytes, offsets: Longs, usable: Flags, selection: _Selection) -> None:
    values = resized(selection.values, len(frames))
    if not len(usable):
        move_bytes(resized(selection.offsets, len(offsets)), 0, offsets, 0, offsets.nbytes)
        move_bytes(values, 0, frames, 0, frames.size)
        resized(selection.counts, 0)
        return
    units = len(offsets) - 1 if len(offsets) else len(frames)
    starts = resized(selection.offsets, units + 1)
    counts = resized(selection.counts, units)
    starts[0] = 0
    frame = 0
    used = 0
    for unit in range(units):
        end = offsets[unit + 1] if len(offsets) else unit + 1
        counts[unit, 1] = end - frame
        while frame < end:
            move_row(values, used, frames, frame)  # the next overwrites one that is not usable
            used += usable[frame]
            frame += 1
        starts[unit + 1] = used
        counts[unit, 0] = used - starts[unit]
    resized(selection.values, used)
