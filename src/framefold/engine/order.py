"""The steps that put each key's rows in order and cut them into runs: one for rows, one to advance, one to close.

They only read the reorder buffer, and they copy a key's state before they change it. So a batch can be undone.
During a call, a key's waiting rows are a heap, of its rows from the batch and the first row left in its queue.
"""

from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Of, inline, kernel
from framefold._support.kernels.memory import move_bytes, prefetch
from framefold._support.steps import step
from framefold.engine import heap
from framefold.engine.causes import BUFFER_LIMIT, LATE, REPEAT, TAKEN
from framefold.engine.clocks import (
    OUTLIER,
    RESTART,
    Clocks,
    Timing,
    continue_run,
    continues_run,
    judge_time,
    note_refused,
    note_taken,
    time_reached,
    watermark,
)
from framefold.engine.elements import Elements, write_element, write_row
from framefold.engine.history import fingerprint_of
from framefold.engine.pieces import CUT, ENDS, ROW, SILENT
from framefold.engine.reorder_buffer import ENTRY_BYTES, NODE
from framefold.engine.serials import (
    TALLY,
    Counters,
    SerialState,
    count_serial,
    follows_long_gap,
    judge_serial,
    make_room_to_remember,
    note_restart,
    prefetch_serials,
    remember,
    take_next_serial,
)
from framefold.engine.slots import AHEAD, Arena, Record, record, typed
from framefold.parts import Array

_TICK, _CUT, _SILENCE = typed(0), typed(CUT), typed(CUT | SILENT)
_NO_TIME = typed(0)
_FOR_EVER = typed(2**63 - 1)


PROGRESS = record(
    "arrived",  # how many rows came before the batch
    "next_row",  # of the batch
    "elements",
    "rows",  # among those elements
    "touched",
    "nodes",
    "waiting",  # over all keys
    "repeated",
    "rejected",
    "forgotten",  # how often a key was left with nothing to remember
    "needed",  # the bytes that the arena of histories lacks
    "elements_cut",  # how many have gone into pieces
    "rows_cut",
)
"""How far a call has come."""
Progress = Annotated[Array, Of(PROGRESS)]


class Batch(NamedTuple):
    """The rows to be ordered. `times`, `serials`, `stamps`, `spans` and `ends` are empty where the recipe has none."""

    slots: Ints
    """-1 for a row that is rejected already."""
    times: Longs
    serials: Longs
    stamps: Longs
    spans: Longs
    ends: Bytes
    verdicts: Bytes
    behind: Longs
    """For a late row, by how many nanoseconds."""


class State(NamedTuple):
    clocks: Clocks
    queues: Arena
    serials: SerialState
    timing: Timing


class Scratch(NamedTuple):
    """Room for one call's work."""

    progress: Progress
    nodes: Annotated[Array, Of(NODE)]
    touched: Ints
    """The slots whose state has changed. The next three have that state as it was."""
    old_clocks: Clocks
    old_counters: Counters
    old_history_lengths: Longs
    old_tally: Annotated[Array, Of(TALLY)]


@inline
def _slot_at(slots: Ints, i: int) -> int:
    """As an int64, since a function is compiled again for each type that it is given."""
    return np.int64(slots[i])  # type: ignore[return-value]


@inline
def _pass_on(state: State, elements: Elements, progress: Record, slot: int, row: Record) -> None:
    """Write the element of a row whose turn has come."""
    clock = state.clocks[slot]
    has_lost_rows = state.serials.remembered > 0 and follows_long_gap(state.serials, slot, row.serial)
    restarted = state.serials.remembered > 0 and count_serial(state.serials, slot, row.serial)
    mark = ROW | ENDS if row.ends else ROW
    if not clock.running or restarted:
        mark |= CUT
    elif state.timing.gap and row.time > clock.last_sample + state.timing.gap:
        mark |= CUT | SILENT
    elif has_lost_rows:
        mark |= CUT
    last_sample = row.time + row.span
    clock.last_sample = last_sample if mark & CUT else max(clock.last_sample, last_sample)
    clock.running = not row.ends
    write_row(elements, progress, slot, mark, row.time, row.source)


@inline
def _push_queued(state: State, scratch: Scratch, slot: int, node: int, at: int, queue_end: int) -> None:
    """Put the row at the byte `at` of a key's queue in its heap."""
    move_bytes(scratch.nodes, node, state.queues.data, at, ENTRY_BYTES)
    scratch.nodes[node].at = at
    scratch.nodes[node].queue_end = queue_end
    state.clocks[slot].heap = heap.push(scratch.nodes, state.clocks[slot].heap, node)


@inline
def _copy_state(state: State, scratch: Scratch, slot: int) -> None:
    progress = scratch.progress[0]
    scratch.touched[progress.touched] = slot
    scratch.old_clocks[progress.touched] = state.clocks[slot]
    if state.serials.remembered:
        scratch.old_counters[progress.touched] = state.serials.counters[slot]
        scratch.old_history_lengths[progress.touched] = state.serials.histories.locations[slot].length
    progress.touched += 1


@inline
def _touch(state: State, scratch: Scratch, slot: int) -> None:
    """Once in a call, before a key's state changes: copy it, and start the key's heap."""
    _copy_state(state, scratch, slot)
    progress = scratch.progress[0]
    if progress.waiting and state.queues.locations[slot].length:
        queue = state.queues.locations[slot]
        progress.nodes += 1
        _push_queued(state, scratch, slot, progress.nodes, queue.start, queue.start + queue.length)


@inline
def _repeats_last(serials: SerialState, slot: int, row: Record) -> bool:
    """Whether a row that has waited is the same as the one before it. Equal rows leave the heap together."""
    fingerprint = fingerprint_of(row.serial, row.time)
    repeats = fingerprint == serials.counters[slot].passed_on
    serials.counters[slot].passed_on = fingerprint
    return bool(repeats)


@inline
def _release(state: State, elements: Elements, scratch: Scratch, slot: int, until: int) -> None:
    """Pass on a key's waiting rows before a time."""
    progress = scratch.progress[0]
    clock = state.clocks[slot]
    while clock.heap and scratch.nodes[clock.heap].time < until:
        node = clock.heap
        row = scratch.nodes[node]
        clock.heap = heap.pop(scratch.nodes, node)
        progress.waiting -= 1
        if state.serials.remembered and _repeats_last(state.serials, slot, row):
            progress.repeated += 1
        else:
            _pass_on(state, elements, progress, slot, row)
        if row.source < 0 and row.at + ENTRY_BYTES < row.queue_end:
            _push_queued(state, scratch, slot, node, row.at + ENTRY_BYTES, row.queue_end)


@inline
def _catch_up(state: State, elements: Elements, scratch: Scratch, slot: int) -> int:
    """Pass on a key's rows up to its watermark, and end its run if it has been silent until then. Gives that time."""
    clock = state.clocks[slot]
    until = watermark(clock, state.timing)
    _release(state, elements, scratch, slot, until)
    if clock.running and state.timing.gap and until > clock.last_sample + state.timing.gap:
        write_element(elements, scratch.progress[0], slot, _SILENCE, _NO_TIME)
        clock.running = 0
    return until


@kernel
def _end_run(state: State, elements: Elements, scratch: Scratch, slot: int) -> None:
    """Pass on all of a key's waiting rows, and end its run."""
    _release(state, elements, scratch, slot, _FOR_EVER)
    if state.clocks[slot].running:
        write_element(elements, scratch.progress[0], slot, _CUT, _NO_TIME)
        state.clocks[slot].running = 0


@inline
def _pass_steady_rows(batch: Batch, state: State, elements: Elements, scratch: Scratch) -> None:
    """The fast path: pass on rows that simply go on with their key's run, as most do."""
    progress = scratch.progress[0]
    arrived = progress.arrived
    # An index that cannot be negative needs no test of its sign.
    i = max(progress.next_row, 0)
    element = max(progress.elements, 0)
    row = max(progress.rows, 0)
    count = len(batch.slots)
    while i < count and batch.slots[i] >= 0 and not (len(batch.ends) and batch.ends[i]):
        prefetch(state.clocks, batch.slots[min(i + AHEAD, count - 1)])
        slot = _slot_at(batch.slots, i)
        clock = state.clocks[slot]
        time = batch.times[i] if len(batch.times) else 0
        if not continues_run(clock, time, state.timing):
            break
        if clock.arrival <= arrived:
            _copy_state(state, scratch, slot)
        clock.arrival = arrived + i + 1
        if len(batch.serials):
            prefetch_serials(state.serials, max(batch.slots[min(i + AHEAD, count - 1)], 0))
            if not take_next_serial(state.serials, slot, clock, batch.serials[i], time, batch.stamps[i]):
                break
        continue_run(clock, time, batch.spans[i] if len(batch.spans) else 0)
        elements.slots[element] = slot
        elements.marks[element] = ROW
        elements.times[element] = time
        elements.sources[row] = i
        i += 1
        element += 1
        row += 1
    progress.next_row = i
    progress.elements = element
    progress.rows = row


@inline
def _read_row(batch: Batch, i: int, arrival: int, row: Record) -> None:
    row.time = batch.times[i] if len(batch.times) else 0
    row.serial = batch.serials[i] if len(batch.serials) else arrival
    row.span = batch.spans[i] if len(batch.spans) else 0
    row.ends = batch.ends[i] if len(batch.ends) else 0
    row.source = i


@inline
def _overfills_buffer(scratch: Scratch, clock: Record, time: int, timing: Timing) -> bool:
    if not timing.lateness or scratch.progress[0].waiting < timing.most_waiting:
        return False
    releases_another = clock.heap and scratch.nodes[clock.heap].time < time - timing.lateness
    return not releases_another


@inline
def _order_row(batch: Batch, state: State, elements: Elements, scratch: Scratch, i: int) -> None:
    """Judge one row and, if it is taken, pass it on or let it wait."""
    progress = scratch.progress[0]
    timing = state.timing
    has_serials = state.serials.remembered > 0
    slot = _slot_at(batch.slots, i)
    clock = state.clocks[slot]
    if clock.arrival <= progress.arrived:
        _touch(state, scratch, slot)
    clock.arrival = progress.arrived + i + 1
    row = scratch.nodes[progress.nodes + 1]
    _read_row(batch, i, clock.arrival, row)

    verdict = judge_time(clock, row.time, timing)
    fingerprint = 0
    if has_serials:
        fingerprint = fingerprint_of(row.serial, batch.stamps[i])
        verdict = judge_serial(state.serials, slot, clock, row, fingerprint, verdict, timing)
    if verdict == TAKEN and _overfills_buffer(scratch, clock, row.time, timing):
        verdict = BUFFER_LIMIT
    goes_back = verdict in (RESTART, OUTLIER)
    if verdict != TAKEN and not goes_back:
        batch.verdicts[i] = verdict
        progress.repeated += verdict == REPEAT
        progress.rejected += verdict != REPEAT
        if verdict == LATE:
            batch.behind[i] = time_reached(clock, timing) - row.time
        note_refused(clock, row.time, verdict, timing)
        return

    if goes_back:
        _end_run(state, elements, scratch, slot)
        if has_serials and clock.known:
            note_restart(state.serials.counters[slot], clock, verdict)
    earlier_watermark = watermark(clock, timing)
    note_taken(clock, row.time, verdict, timing)
    if has_serials:
        remember(state.serials, slot, row.serial, row.time, fingerprint)

    if not timing.lateness:
        _pass_on(state, elements, progress, slot, row)
        if row.ends and not has_serials:  # with serials the key is remembered, as its rows may come again
            clock.known = 0
            progress.forgotten += 1
        return
    progress.nodes += 1
    progress.waiting += 1
    clock.heap = heap.push(scratch.nodes, clock.heap, progress.nodes)
    until = _catch_up(state, elements, scratch, slot)
    if clock.running and timing.grain and until // timing.grain != earlier_watermark // timing.grain:
        write_element(elements, progress, slot, _TICK, until)  # a window may have ended


@step
def order_rows(batch: Batch, state: State, elements: Elements, scratch: Scratch) -> bool:
    """True if it stopped early, as the arena of histories is too full. It then goes on from there."""
    progress = scratch.progress[0]
    count = len(batch.slots)
    while progress.next_row < count:
        if not state.timing.lateness:
            _pass_steady_rows(batch, state, elements, scratch)
            if progress.next_row == count:
                break
        i = progress.next_row
        prefetch(state.clocks, batch.slots[min(i + AHEAD, count - 1)])
        slot = _slot_at(batch.slots, i)
        if slot < 0:
            progress.rejected += 1
        else:
            progress.needed = make_room_to_remember(state.serials, slot) if state.serials.remembered else 0
            if progress.needed:
                return True
            _order_row(batch, state, elements, scratch, i)
        progress.next_row += 1
    return False


@step
def advance_keys(slots: Ints, time: Longs, state: State, elements: Elements, scratch: Scratch) -> None:
    """No row before `time[0]` will come for these keys."""
    progress = scratch.progress[0]
    for i in range(len(slots)):
        slot = _slot_at(slots, i)
        clock = state.clocks[slot]
        _touch(state, scratch, slot)
        clock.floor = max(clock.floor, time[0])
        until = _catch_up(state, elements, scratch, slot)
        if clock.running:
            write_element(elements, progress, slot, _TICK, until)
        elif not clock.heap and until > clock.newest:
            clock.known = 0
            progress.forgotten += 1


@step(hot=False)
def close_keys(slots: Ints, state: State, elements: Elements, scratch: Scratch) -> None:
    for i in range(len(slots)):
        slot = _slot_at(slots, i)
        _touch(state, scratch, slot)
        _end_run(state, elements, scratch, slot)
        state.clocks[slot].known = 0
        scratch.progress[0].forgotten += 1
