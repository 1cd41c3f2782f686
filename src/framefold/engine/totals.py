"""Float64 sums and maxima over windows, at a cost independent of their size. Nothing is ever subtracted.

This is the van Herk and Gil-Werman method. Panes are taken in *blocks* of as many as a window has, so a window is the
end of one block, the start of the next, and the open pane. A key holds a row of totals for the open pane, a row for the
whole panes of the current block, and a ring with a row for each pane of a block. The first rows of the ring are the
current block's panes. The rest are still suffix sums of the block before: from that pane to the block's end.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from framefold._support.kernels import Doubles2, Doubles3, Ints, Ints2, Longs, Out, inline, kernel, lanes
from framefold._support.kernels.memory import add_pair, move_bytes, prefetch
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.evidence import Evidence, SumBuffers
from framefold.engine.schedule import CLOSE_PANE, EMIT, Plan, PlanArrays
from framefold.engine.slots import AHEAD, Slots
from framefold.engine.soundness import check_totals

_OPEN_PANE, _BLOCK, _RING = range(3)
"""The rows of a key's totals."""
_ONE_FRAME, _ZEROS = np.ones(2), np.zeros(2)
_NARROW = 32
"""Totals of up to this many columns are worked on two at a time, and wider ones a register at a time."""
_PAIR_BYTES = 16
_LOWEST_CAPPED = -1e10
"""Beside a lower score, what the other frames of a window add would be lost to rounding."""


class _Sums(NamedTuple):
    totals: Grows[Doubles2]
    frames: Grows[Longs]
    offered: Grows[Longs]


class _Additions(NamedTuple):
    """`Evidence` for the kernel, with each unit's slot. Either `values` or `codes` is empty."""

    slots: Ints
    values: Doubles2
    codes: Ints
    offsets: Longs
    counts: Ints2


class _Store(NamedTuple):
    totals: Doubles3
    uncapped: Doubles2
    """The first frame of each key's latest pane that had one, uncapped. A window of just one frame is given this."""
    sums: int
    """How many columns are sums. The rest, up to the counts, are maxima."""
    cap: float
    """How far below its greatest column a frame's others may lie, or 0 for any."""
    is_shared: bool
    """Whether all keys use the first slot."""


class Totals:
    """The last two columns of a key's totals count the frames that gave evidence, and those that were offered."""

    def __init__(self, slots: Slots, name: str, panes: int, width: int, maxima: int = 0, cap: float = 0.0) -> None:
        self._width, self._sums = width, width - maxima
        self._state = slots.array(name, np.float64, _depth_for(panes), width + 2)
        self._cap = cap
        self._uncapped = slots.array(f"{name}/uncapped" if cap else None, np.float64, width if cap else 0)

    def check_restored(self, keys: int, of_codes: bool = False, of_scores: bool = False) -> None:
        check_totals(self._state.rows[:keys], of_codes, of_scores)

    def add_steps(self, steps: StepTable, plan: Plan, slots: Buffer, evidence: Evidence, is_shared: bool) -> SumBuffers:
        """Add the plan's units, whose slots these are, and give the sums of its windows."""
        values, codes = Buffer.empty(np.float64, 0), Buffer.empty(np.int32)
        if self._width and evidence.values.shape:
            values = evidence.values
        elif self._width:
            codes = evidence.values
        additions = SimpleNamespace(
            slots=slots, values=values, codes=codes, offsets=evidence.offsets, counts=evidence.counts
        )
        store = SimpleNamespace(
            totals=self._state, uncapped=self._uncapped, sums=self._sums, cap=self._cap, is_shared=is_shared
        )
        sums = SumBuffers(Buffer.empty(np.float64, self._width))
        steps.add(_follow, additions, plan, store, sums)
        return sums


def _depth_for(panes: int) -> int:
    """How many rows of totals a key needs, where a window has this many whole panes."""
    return _RING + panes if panes else 1


@inline
def _start_of(state: Doubles3, slot: int, place: int) -> int:
    """The flat index of one row of a key's totals."""
    return int((slot * state.shape[1] + place) * state.shape[2])


@inline
def _in_lanes(state: Doubles3, columns: int) -> int:
    """How many of some columns to work on a register at a time. Narrow totals are read and written in pairs."""
    return columns - columns % lanes.width(state) if columns > _NARROW else 0


@inline
def _combine(state: Doubles3, slot: int, target: int, source: int, sums: int) -> None:
    """Combine one row of a key's totals into another. The columns from `sums` up to the counts are maxima."""
    frames = state.shape[2] - 2
    if sums < frames and state[slot, source, frames]:
        is_empty = not state[slot, target, frames]
        for j in range(sums, frames):
            other = state[slot, source, j]
            state[slot, target, j] = other if is_empty else max(state[slot, target, j], other)
    to = _start_of(state, slot, target)
    start = _start_of(state, slot, source)
    in_lanes = _in_lanes(state, sums)
    for j in range(0, in_lanes, lanes.width(state)):
        lanes.store(state, to + j, lanes.add(lanes.load(state, to + j), lanes.load(state, start + j)))
    for j in range(in_lanes, sums - 1, 2):
        add_pair(state, to + j, state, start + j)
    if sums % 2:
        state[slot, target, sums - 1] += state[slot, source, sums - 1]
    add_pair(state, to + frames, state, start + frames)


@inline
def _copy_row(state: Doubles3, slot: int, target: int, source: int) -> None:
    to = _start_of(state, slot, target)
    start = _start_of(state, slot, source)
    width = state.shape[2]
    in_lanes = _in_lanes(state, width - 2)
    for j in range(0, in_lanes, lanes.width(state)):
        lanes.store(state, to + j, lanes.load(state, start + j))
    for j in range(in_lanes, width - 2, 2):
        move_bytes(state, to + j, state, start + j, _PAIR_BYTES)
    move_bytes(state, to + width - 2, state, start + width - 2, _PAIR_BYTES)


@inline
def _empty(state: Doubles3, slot: int, place: int) -> None:
    to = _start_of(state, slot, place)
    width = state.shape[2]
    in_lanes = _in_lanes(state, width - 2)
    for j in range(0, in_lanes, lanes.width(state)):
        lanes.store(state, to + j, lanes.fill(state, 0))
    for j in range(in_lanes, width - 2, 2):
        move_bytes(state, to + j, _ZEROS, 0, _PAIR_BYTES)
    move_bytes(state, to + width - 2, _ZEROS, 0, _PAIR_BYTES)


@inline
def _close_pane(state: Doubles3, slot: int, ring: int, sums: int) -> None:
    """Move the open pane to its place in the ring. When that ends a block, the ring becomes sums to its end."""
    depth = state.shape[1]
    if ring >= 0:
        _copy_row(state, slot, _RING + ring, _OPEN_PANE)
        _combine(state, slot, _BLOCK, _OPEN_PANE, sums)
        if _RING + ring == depth - 1:
            for pane in range(depth - 2, _RING - 1, -1):
                _combine(state, slot, pane, pane + 1, sums)
            _empty(state, slot, _BLOCK)
    _empty(state, slot, _OPEN_PANE)


@inline
def _clear(state: Doubles3, slot: int) -> None:
    for place in range(state.shape[1]):
        _empty(state, slot, place)


@inline
def _window_sum(state: Doubles3, slot: int, ring: int, column: int) -> Any:
    key, j = np.uint64(slot), np.uint64(column)
    if state.shape[1] == 1:
        return state[key, _OPEN_PANE, j]
    earlier = state[key, np.uint64(_RING + ring), j] if ring >= 0 else 0.0
    return earlier + state[key, _BLOCK, j] + state[key, _OPEN_PANE, j]


@inline
def _write_sums(state: Doubles3, slot: int, ring: int, sums: int, totals: Doubles2, window: int) -> None:
    """The `_window_sum` of each column that is summed."""
    in_lanes = _in_lanes(state, sums)
    for j in range(0, in_lanes, lanes.width(state)):
        total = lanes.load(state, _start_of(state, slot, _OPEN_PANE) + j)
        if state.shape[1] > 1:
            earlier = lanes.load(state, _start_of(state, slot, _RING + ring) + j) if ring >= 0 else lanes.fill(state, 0)
            total = lanes.add(lanes.add(earlier, lanes.load(state, _start_of(state, slot, _BLOCK) + j)), total)
        lanes.store(totals, window * totals.shape[1] + j, total)
    for j in range(in_lanes, sums):
        totals[window, j] = _window_sum(state, slot, ring, j)


@inline
def _window_maximum(state: Doubles3, slot: int, ring: int, column: int) -> Any:
    frames = state.shape[2] - 2
    maximum = -np.inf
    for place in (_OPEN_PANE, _BLOCK, _RING + ring if ring >= 0 else _BLOCK):
        if place < state.shape[1] and state[slot, place, frames]:
            maximum = max(maximum, state[slot, place, column])
    return maximum


@inline
def _floor_of(values: Doubles2, frame: int, cap: float) -> Any:
    best = values[np.uint64(frame), 0]
    for j in range(np.uint64(1), np.uint64(values.shape[1])):
        best = max(best, values[np.uint64(frame), j])
    return max(best - cap, _LOWEST_CAPPED)


@inline
def _raised(value: float, floor: float) -> float:
    return max(value, floor) if value > -np.inf else value


@kernel
def cap_frames(values: Out[Doubles2], cap: float) -> None:
    """Do to each frame what the totals would."""
    for frame in range(len(values)):
        floor = _floor_of(values, frame, cap)
        for j in range(values.shape[1]):
            values[frame, j] = _raised(values[frame, j], floor)


@inline
def _add_capped(values: Doubles2, frame: int, store: _Store, slot: int, is_first: bool) -> None:
    row, key, floor = np.uint64(frame), np.uint64(slot), _floor_of(values, frame, store.cap)
    for j in range(np.uint64(values.shape[1])):
        store.totals[key, _OPEN_PANE, j] += _raised(values[row, j], floor)
    if is_first:
        for j in range(np.uint64(values.shape[1])):
            store.uncapped[key, j] = values[row, j]


@inline
def _add_plain_units(additions: _Additions, first: int, stop: int, end: int, store: _Store) -> None:
    """The commonest case: a few sums from one frame for each unit. There the general loop is mostly overhead."""
    slots, values, state = additions.slots, additions.values, store.totals
    width = state.shape[2] - 2
    stride = state.shape[1] * state.shape[2]
    for unit in range(first, stop):
        prefetch(state, slots[np.uint64(min(unit + AHEAD, end - 1))] * stride)
        slot = slots[np.uint64(unit)]
        if store.cap:
            _add_capped(values, unit, store, slot, not state[np.uint64(slot), _OPEN_PANE, np.uint64(width)])
        else:
            for j in range(0, width - 1, 2):
                add_pair(state, slot * stride + j, values, unit * width + j)
            if width % 2:
                state[np.uint64(slot), _OPEN_PANE, np.uint64(width - 1)] += values[unit, np.uint64(width - 1)]
        add_pair(state, slot * stride + width, _ONE_FRAME, 0)


@inline
def _add_units(additions: _Additions, first: int, stop: int, end: int, store: _Store) -> None:
    state, sums = store.totals, store.sums
    slots, values, codes, offsets, counts = additions
    width = state.shape[2] - 2
    for unit in range(first, stop):
        coming = min(unit + AHEAD, end - 1)
        column = codes[coming] if len(codes) and not len(offsets) else 0
        prefetch(state, _start_of(state, slots[coming], _OPEN_PANE) + column)
        prefetch(state, _start_of(state, slots[coming], _OPEN_PANE) + width)
        pane = state[slots[unit], _OPEN_PANE]
        start = offsets[unit] if len(offsets) else unit
        entries = offsets[unit + 1] - start if len(offsets) else 1
        for entry in range(start, start + entries):
            if len(codes):
                pane[codes[entry]] += 1.0
                continue
            is_first = entry == start and not pane[width]
            if store.cap:
                _add_capped(values, entry, store, slots[unit], is_first)
                continue
            for j in range(sums):
                pane[j] += values[entry, j]
            for j in range(sums, width):
                pane[j] = values[entry, j] if is_first else max(pane[j], values[entry, j])
        pane[width] += counts[unit, 0] if len(counts) else entries
        pane[width + 1] += counts[unit, 1] if len(counts) else entries


@step
def _follow(additions: _Additions, plan: PlanArrays, store: _Store, given: _Sums) -> None:
    """Add the plan's units, and act on each event when its place is reached."""
    totals = resized(given.totals, len(plan.windows))
    frames = resized(given.frames, len(plan.windows))
    offered = resized(given.offered, len(plan.windows))
    events = plan.events
    unit = plan.progress[0].first_unit
    end = plan.progress[0].unit
    state, sums = store.totals, store.sums
    width = state.shape[2] - 2
    is_plain = sums == width <= _NARROW and not (
        len(additions.codes) or len(additions.offsets) or len(additions.counts)
    )
    window = 0
    for next_event in range(len(events) + 1):
        stop = max(unit, events[next_event].at if next_event < len(events) else end)
        if unit < stop and is_plain:
            _add_plain_units(additions, unit, stop, end, store)
        elif unit < stop:
            _add_units(additions, unit, stop, end, store)
        unit = stop
        if next_event == len(events):
            break
        coming = events[min(next_event + 2 * AHEAD, len(events) - 1)]
        prefetch(state, _start_of(state, coming.slot, _RING + coming.ring + 2) - 1)  # the end of the ring's next row
        event = events[next_event]
        slot = 0 if store.is_shared else event.slot
        if event.what == CLOSE_PANE:
            _close_pane(state, slot, event.ring, sums)
        elif event.what == EMIT:
            _write_sums(state, slot, event.ring, sums, totals, window)
            for j in range(sums, width):
                totals[window, j] = _window_maximum(state, slot, event.ring, j)
            frames[window] = _window_sum(state, slot, event.ring, width)
            offered[window] = _window_sum(state, slot, event.ring, width + 1)
            if store.cap and frames[window] == 1:
                for j in range(width):
                    totals[window, j] = store.uncapped[slot, j]
            window += 1
        else:
            _clear(state, slot)
