"""Pieces whose rows are replaced by more or fewer: by a transform, or by frames that other frames read."""

from copy import copy
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Out, inline
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CUT, ENDS, ROW, SILENT
from framefold.parts.buffers import longs


class ElementArrays(NamedTuple):
    """What a step reads of a piece's elements."""

    slots: Ints
    marks: Bytes
    times: Longs


class ElementRoom(NamedTuple):
    """The elements of a piece, as a step fills them."""

    slots: Grows[Ints]
    marks: Grows[Bytes]
    times: Grows[Longs]


class NewRows(NamedTuple):
    """The rows that take the place of a piece's. Where `times` or `watermarks` is empty, the elements' own do."""

    elements: Buffer
    """For each row, the element that brings it about. These never fall."""
    times: Buffer
    watermarks: Buffer
    """For each element, the time before which its key gets no more rows."""


class NewRowArrays(NamedTuple):
    elements: Longs
    times: Longs
    watermarks: Longs


def add_ends_apart(steps: StepTable, piece: PieceBuffers) -> PieceBuffers:
    """The same piece with its *ends apart*: each end of a run is an element of its own, not a mark on a row."""
    apart = copy(piece)
    apart.slots, apart.marks, apart.times = piece.slots.like(), piece.marks.like(), longs()
    steps.add(_set_ends_apart, piece, apart)
    return apart


def add_row_elements(steps: StepTable, apart: PieceBuffers, rows: Buffer) -> Buffer:
    """For each of some row numbers, which must not fall, the index of its element."""
    elements = longs()
    steps.add(_elements_of_rows, apart.marks, rows, elements)
    return elements


def add_new_elements(
    steps: StepTable, apart: PieceBuffers, rows: NewRows, after: PieceBuffers, last_times: Buffer | None = None
) -> None:
    """Fill the elements of `after`, from those of a piece that has its ends apart.

    An element that is no row stays, after the rows that it brings about, and a row that brings none about becomes a
    tick. `last_times` notes the latest time given for each slot, so that a tick which only repeats it is left out.
    """
    steps.add(_write_elements, apart, rows, last_times or longs(), after)


def add_frames_as_rows(steps: StepTable, piece: PieceBuffers, frames: Buffer, offsets: Buffer) -> PieceBuffers:
    """A piece whose numbers are the frames that these rows made. `offsets` is that of `FrameBuffers`."""
    apart, elements, after = add_ends_apart(steps, piece), longs(), PieceBuffers(frames.shape[0], ())
    steps.add(_elements_of_frames, apart.marks, offsets, elements)
    add_new_elements(steps, apart, NewRows(elements, longs(), longs()), after)
    after.numbers = frames
    return after


@inline
def write_at(out: ElementArrays, at: int, slot: int, mark: int | np.int64, time: int) -> int:
    out.slots[at] = slot
    out.marks[at] = mark
    out.times[at] = time
    return at + 1


@inline
def resize_elements(room: ElementRoom, count: int) -> ElementArrays:
    return ElementArrays(resized(room.slots, count), resized(room.marks, count), resized(room.times, count))


@step
def _set_ends_apart(piece: ElementArrays, room: ElementRoom) -> None:
    count = len(piece.marks)
    for mark in piece.marks:
        count += (mark & (ROW | CUT) == ROW | CUT) + (mark & (ROW | ENDS) == ROW | ENDS)
    out = resize_elements(room, count)
    at = 0
    for element in range(len(piece.marks)):
        slot = piece.slots[element]
        mark = np.int64(piece.marks[element])
        time = piece.times[element]
        if mark & ROW and mark & CUT:
            at = write_at(out, at, slot, mark & (CUT | SILENT), time)
        at = write_at(out, at, slot, mark & ROW or mark, time)
        if mark & ROW and mark & ENDS:
            at = write_at(out, at, slot, mark & ENDS, time)


@step
def _elements_of_rows(marks: Bytes, rows: Longs, found: Grows[Longs]) -> None:
    elements = resized(found, len(rows))
    at = 0
    row = 0
    for element in range(len(marks)):
        if marks[element] & ROW:
            while at < len(rows) and rows[at] == row:
                elements[at] = element
                at += 1
            row += 1


@step
def _elements_of_frames(marks: Bytes, offsets: Longs, found: Grows[Longs]) -> None:
    elements = resized(found, offsets[len(offsets) - 1] if len(offsets) else len(marks))
    frame = 0
    row = 0
    for element in range(len(marks)):
        if marks[element] & ROW:
            row += 1
            while frame < (offsets[row] if len(offsets) else row):
                elements[frame] = element
                frame += 1
    resized(found, frame)


@step
def _write_elements(piece: ElementArrays, rows: NewRowArrays, last_times: Out[Longs], room: ElementRoom) -> None:
    out = resize_elements(room, len(piece.marks) + len(rows.elements))
    at = 0
    row = 0
    for element in range(len(piece.marks)):
        slot = piece.slots[element]
        mark = np.int64(piece.marks[element])
        time = piece.times[element]
        first_row = row
        while row < len(rows.elements) and rows.elements[row] == element:
            at = write_at(out, at, slot, np.int64(ROW), rows.times[row] if len(rows.times) else time)
            row += 1
        if len(rows.watermarks) and not mark & (CUT | ENDS):
            time = rows.watermarks[element]
        if mark != ROW or (row == first_row and not (len(last_times) and last_times[slot] == time)):
            at = write_at(out, at, slot, mark & ~ROW, time)
        if len(last_times):
            last_times[slot] = time if row == first_row else out.times[at - 1]
    resize_elements(room, at)
