"""The steps around those of `order`: they make room for a call, commit it, and cut its elements into pieces.

A *call* is one `push`, `advance` or `close` of a stream.
"""

from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Of, Out, inline
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, resized, step
from framefold.engine.clocks import CLOCK, Clocks
from framefold.engine.elements import Elements
from framefold.engine.order import PROGRESS, Progress, State
from framefold.engine.pieces import PIECE_BYTES, ROW
from framefold.engine.reorder_buffer import ENTRY_BYTES, NODE
from framefold.engine.serials import COUNTER, TALLY, Counters
from framefold.engine.slots import Record, record
from framefold.parts import Array
from framefold.parts.buffers import longs

COUNTS = record(
    "arrived",
    "repeated",
    "ends",  # how many keys have ended, and been remembered, since those were last thinned
    "has_changed",  # whether a call has begun to change the state
)
"""Over all calls."""
Counts = Annotated[Array, Of(COUNTS)]
_NO_PROGRESS = np.zeros(1, PROGRESS)
_ELEMENTS_EACH = 3
"""A row can bring two more elements: the end of a run, and word of how far time has come."""


class StateLimits(NamedTuple):
    keys: int
    state_bytes: int
    bytes_each: int
    """What a new key takes."""


class CallBuffers:
    """The fields of `Elements` and of `Scratch`. They are good until the next call."""

    def __init__(self) -> None:
        self.slots, self.marks = Buffer.empty(np.int32), Buffer.empty(np.uint8)
        self.times, self.sources = longs(), longs()
        self.progress = np.zeros(1, PROGRESS)
        self.nodes, self.touched = Buffer.empty(NODE), Buffer.empty(np.int32)
        self.old_clocks, self.old_counters = Buffer.empty(CLOCK), Buffer.empty(COUNTER)
        self.old_history_lengths = longs()
        self.old_tally = np.zeros(1, TALLY)


class _NewCall(NamedTuple):
    slots: Grows[Ints]
    marks: Grows[Bytes]
    times: Grows[Longs]
    sources: Grows[Longs]
    progress: Progress
    nodes: Grows[Annotated[Array, Of(NODE)]]
    touched: Grows[Ints]
    old_clocks: Grows[Clocks]
    old_counters: Grows[Counters]
    old_history_lengths: Grows[Longs]
    old_tally: Annotated[Array, Of(TALLY)]


class _NewPiece(NamedTuple):
    slots: Grows[Ints]
    marks: Grows[Bytes]
    times: Grows[Longs]


@step
def start_batch(
    verdicts: Bytes, limits: StateLimits, reserved: Longs, most_keys: Out[Longs], counts: Out[Counts]
) -> bool:
    """True if the batch might take the state past its limit, so that this needs a closer look."""
    counts[0].has_changed = 1
    most_keys[0] = limits.keys
    return bool(limits.state_bytes - reserved[0] < float(limits.bytes_each) * len(verdicts))


@inline
def _most_released(slots: Ints, state: State, waiting: int) -> int:
    """A bound on how many waiting rows these keys can pass on. A slot may come twice, or be -1."""
    count = 0
    for slot in slots:
        if count >= waiting:
            break
        count += state.queues.locations[max(slot, 0)].length // ENTRY_BYTES
    return min(count, waiting)


@step
def prepare(
    slots: Ints, state: State, keys: Longs, waiting: Longs, counts: Out[Counts], call: _NewCall, behind: Grows[Longs]
) -> None:
    """Make room for a call with the rows, or the keys, that have these slots."""
    elements = _ELEMENTS_EACH * len(slots) + _most_released(slots, state, waiting[0])
    resized(call.slots, elements)
    resized(call.marks, elements)
    resized(call.times, elements)
    resized(call.sources, elements)
    resized(behind, len(slots))
    touched = min(len(slots), keys[0])
    resized(call.touched, touched)
    resized(call.old_clocks, touched)
    if state.serials.remembered:
        resized(call.old_counters, touched)
        resized(call.old_history_lengths, touched)
        call.old_tally[0] = state.serials.tally[0]
    nodes = len(slots) + touched if state.timing.lateness else 0
    resized(call.nodes, nodes + 2)  # with node 0, and one for the row being judged

    call.progress[0] = _NO_PROGRESS[0]
    call.progress[0].arrived = counts[0].arrived
    call.progress[0].waiting = waiting[0]
    counts[0].has_changed = 1


@step
def has_rejected(progress: Progress) -> bool:
    return bool(progress[0].rejected > 0)


@step
def commit(progress: Progress, ends: Bytes, counts: Out[Counts], waiting: Out[Longs], touched: Grows[Ints]) -> None:
    """The first of the changes that cannot be undone."""
    call = progress[0]
    resized(touched, call.touched)
    counts[0].arrived += call.next_row
    counts[0].repeated += call.repeated
    waiting[0] = call.waiting
    for row in range(min(len(ends), call.next_row)):
        counts[0].ends += ends[row] != 0


@inline
def _end_of_piece(elements: Elements, call: Record, sizes: Longs, most: int) -> int:
    """After `most` elements, or fewer where their rows have many bytes."""
    end = min(call.elements_cut + most, call.elements)
    if not call.next_row or not len(sizes):
        return int(end)
    weight = 0
    row = call.rows_cut
    for element in range(call.elements_cut, end):
        weight += PIECE_BYTES // most
        if elements.marks[element] & ROW:
            weight += sizes[max(elements.sources[row], 0)]  # a stored row counts as the batch's first
            row += 1
        if weight >= PIECE_BYTES:
            return element + 1
    return int(end)


@step
def has_many_pieces(elements: Elements, progress: Progress, sizes: Longs, most: Longs) -> bool:
    return bool(_end_of_piece(elements, progress[0], sizes, most[0]) < progress[0].elements)


@step
def cut_piece(
    elements: Elements, progress: Out[Progress], sizes: Longs, most: Longs, piece: _NewPiece, sources: Grows[Longs]
) -> bool:
    """The next elements, and the sources of their rows. False if none is left."""
    call = progress[0]
    first = call.elements_cut
    if first == call.elements:
        return False
    count = _end_of_piece(elements, call, sizes, most[0]) - first
    rows = count
    if call.rows < call.elements:
        rows = 0
        for element in range(count):
            rows += elements.marks[np.uint64(first + element)] & ROW
    move_bytes(resized(piece.slots, count), 0, elements.slots, first, 4 * count)
    move_bytes(resized(piece.marks, count), 0, elements.marks, first, count)
    move_bytes(resized(piece.times, count), 0, elements.times, first, 8 * count)
    move_bytes(resized(sources, rows), 0, elements.sources, call.rows_cut, 8 * rows)
    call.elements_cut += count
    call.rows_cut += rows
    return True


@step
def find_forgotten(progress: Progress, touched: Ints, clocks: Clocks, out: Grows[Ints]) -> bool:
    """Whether any keys have nothing left to remember."""
    if not progress[0].forgotten and not progress[0].rejected:
        return False
    forgotten = resized(out, len(touched))
    count = 0
    for slot in touched:
        if not clocks[slot].known:
            forgotten[count] = slot
            count += 1
    resized(out, count)
    return count > 0


@step(hot=False)
def has_ended_many(counts: Counts, keys: Longs, kept: int) -> bool:
    return bool(counts[0].ends > kept + keys[0] // 8)
