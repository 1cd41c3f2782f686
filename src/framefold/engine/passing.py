"""The columns that a transform does not touch, where it adds, drops or delays rows, as resampling does.

Each new row takes those columns from the latest row of its run that is no later than itself. So each key has a queue of
the values that may still be asked for. All kinds of column go through the same queue, as bytes.
"""

from fractions import Fraction
from typing import Annotated

import numpy as np

from framefold._support.kernels import Flags, Of, Out, inline
from framefold._support.kernels.memory import move_bytes, set_word, word_at
from framefold._support.steps import StepTable, resized, step
from framefold.engine.byte_rows import ByteRowArrays, ByteRowRoom, ByteRows
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CUT, ENDS, ROW
from framefold.engine.reshaping import ElementArrays, NewRowArrays, NewRows
from framefold.engine.slots import Arena, Record, Slots, grow, keep_last, record
from framefold.parts import Array
from framefold.parts.time_grid import TimeGrid, first_point_from

_TIME, _SIZE, _VALUE = 0, 8, 16
"""Where the parts of an entry start. Its size comes again at its end, so that the last entry can be found."""
_LEAST_ENTRY = _VALUE + 8
_PROGRESS = record(
    "element",
    "row",
    "given",  # how many of the new rows have their value
    "bytes",  # of those values
    "is_queued",  # whether the row at hand is in its queue
    "needed",  # bytes that the arena lacks
)


class PassingColumn:
    def __init__(self, slots: Slots, name: str, period: Fraction | None) -> None:
        """With the `period` of a grid, a queue needs just one entry for each point, and a value is held over nulls."""
        self._queues = slots.bytes_for_each(name)
        self._grid = TimeGrid.of(period or Fraction(1))
        self._skips_nulls = period is not None

    def add_steps(self, steps: StepTable, apart: PieceBuffers, rows: NewRows, values: ByteRows) -> ByteRows:
        """From a value for each row of a piece that has its ends apart, to one for each new row."""
        given, progress = ByteRows(), np.zeros(1, _PROGRESS)
        nulls = values.nulls if self._skips_nulls else values.nulls.like()
        with steps.loop(_pass_on, apart, rows, values, nulls, self._grid, self._queues, progress, given):
            steps.add(self._make_room, progress)
        return given

    def _make_room(self, progress: Array) -> None:
        self._queues.make_room(int(progress["needed"][0]))


@inline
def _size_at(queues: Arena, queue: Record, at: int) -> int:
    """The size of an entry, as it is written this far into its queue. A snapshot may have any number there."""
    return min(max(np.int64(word_at(queues.data, queue.start + at)), _LEAST_ENTRY), queue.length)  # type: ignore[return-value]


@inline
def _time_at(queues: Arena, queue: Record, at: int) -> int:
    return np.int64(word_at(queues.data, queue.start + at + _TIME))  # type: ignore[return-value]


@inline
def _drop_before(queues: Arena, queue: Record, time: int) -> None:
    """Make the first entry the latest that is no later than a time."""
    while queue.length >= _LEAST_ENTRY:
        size = _size_at(queues, queue, _SIZE)
        if queue.length - size < _LEAST_ENTRY or _time_at(queues, queue, size) > time:
            break
        keep_last(queue, queue.length - size)


@inline
def _append(queues: Arena, slot: int, grid: TimeGrid, time: int, values: ByteRowArrays, row: int) -> int:
    """In the place of the last entry, if that is for the same point. Gives 0, or the bytes that the arena lacks."""
    queue = queues.locations[slot]
    start = values.offsets[row]
    length = values.offsets[row + 1] - start
    size = _LEAST_ENTRY + length
    if queue.length >= _LEAST_ENTRY:
        last = queue.length - _size_at(queues, queue, queue.length - 8)
        if first_point_from(grid, _time_at(queues, queue, last)) == first_point_from(grid, time):
            queue.length = last
    needed = grow(queues, slot, queue.length + size)
    if needed:
        return needed
    at = queue.start + queue.length
    queue.length += size
    set_word(queues.data, at + _TIME, time)
    set_word(queues.data, at + _SIZE, size)
    move_bytes(queues.data, at + _VALUE, values.data, start, length)
    set_word(queues.data, at + _VALUE + length, size)
    return 0


@step
def _pass_on(
    piece: ElementArrays,
    rows: NewRowArrays,
    values: ByteRowArrays,
    nulls: Flags,
    grid: TimeGrid,
    queues: Arena,
    progresses: Out[Annotated[Array, Of(_PROGRESS)]],
    room: ByteRowRoom,
) -> bool:
    """True if it stopped for room in the arena. It goes on from its progress, as it does when `room` has grown."""
    progress = progresses[0]
    offsets = resized(room.offsets, len(rows.elements) + 1)
    offsets[0] = 0
    while progress.element < len(piece.marks):
        element = progress.element
        mark = piece.marks[element]
        time = piece.times[element]
        queue = queues.locations[piece.slots[element]]
        if mark & ROW and not progress.is_queued:
            if not (len(nulls) and nulls[progress.row] and queue.length):
                progress.needed = _append(queues, piece.slots[element], grid, time, values, progress.row)
                if progress.needed:
                    return True
            progress.is_queued = 1
            progress.row += 1
        while progress.given < len(rows.elements) and rows.elements[progress.given] == element:
            _drop_before(queues, queue, rows.times[progress.given] if len(rows.times) else time)
            length = _size_at(queues, queue, _SIZE) - _LEAST_ENTRY if queue.length >= _LEAST_ENTRY else 0
            data = resized(room.data, progress.bytes + length)
            move_bytes(data, progress.bytes, queues.data, queue.start + _VALUE, length)
            progress.bytes += length
            progress.given += 1
            offsets[progress.given] = progress.bytes
        if mark & (CUT | ENDS):
            queue.length = 0
        else:
            _drop_before(queues, queue, rows.watermarks[element] if len(rows.watermarks) else time)
        progress.is_queued = 0
        progress.element += 1
    resized(room.data, progress.bytes)
    progress.element = 0
    progress.row = 0
    progress.given = 0
    progress.bytes = 0
    return False
