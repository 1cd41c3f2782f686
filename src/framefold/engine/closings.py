"""The frames that a run gives at its end, such as the last word of a text that came in pieces.

They belong to no row. So where some frames `closes_runs`, each end of a run is one more unit: a *closing*.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from framefold._support.kernels import Bytes, Ints2, Longs
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.evidence import Evidence
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CLOSING, CUT, ENDS, ROW
from framefold.engine.reshaping import ElementArrays, ElementRoom, resize_elements, write_at
from framefold.parts.buffers import longs


def add_closings(steps: StepTable, piece: PieceBuffers) -> PieceBuffers:
    """The same rows, with a CLOSING element before each end of a run."""
    closed = copy(piece)
    closed.slots, closed.marks, closed.times = piece.slots.like(), piece.marks.like(), longs()
    steps.add(_insert_closings, piece, closed)
    return closed


def add_empty_closings(steps: StepTable, closed: PieceBuffers, evidence: Evidence) -> Evidence:
    """The evidence of frames that do not close runs, with nothing for each closing."""
    spread = replace(evidence, offsets=longs(), counts=Buffer.empty(np.int32, 2))
    steps.add(_spread, closed.marks, evidence.offsets, evidence.counts, spread.offsets, spread.counts)
    return spread


@step
def _insert_closings(piece: ElementArrays, room: ElementRoom) -> None:
    count = len(piece.marks)
    for mark in piece.marks:
        count += (mark & CUT != 0) + 2 * (mark & ENDS != 0)
    out = resize_elements(room, count)
    at = 0
    for element in range(len(piece.marks)):
        slot = piece.slots[element]
        mark = np.int64(piece.marks[element])
        time = piece.times[element]
        if mark & CUT:
            at = write_at(out, at, slot, np.int64(CLOSING), time)
        at = write_at(out, at, slot, mark & ~ENDS, time)
        if mark & ENDS:
            at = write_at(out, at, slot, np.int64(CLOSING), time)
            at = write_at(out, at, slot, np.int64(ENDS), time)


@step
def _spread(marks: Bytes, offsets: Longs, counts: Ints2, new_offsets: Grows[Longs], new_counts: Grows[Ints2]) -> None:
    starts = resized(new_offsets, len(marks) + 1)
    frames = resized(new_counts, len(marks) if len(counts) else 0)
    starts[0] = 0
    row = 0
    unit = 0
    for mark in marks:
        if not mark & (ROW | CLOSING):
            continue
        if len(counts):
            frames[unit, 0] = counts[row, 0] if mark & ROW else 0
            frames[unit, 1] = counts[row, 1] if mark & ROW else 0
        row += mark & ROW
        unit += 1
        starts[unit] = offsets[row] if len(offsets) else row
    resized(new_offsets, unit + 1)
    resized(new_counts, unit if len(counts) else 0)
