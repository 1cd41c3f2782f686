"""Where windows start and end. This works in whole numbers alone, and writes a plan for the totals to follow.

`grid` explains units, positions, panes and edges.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Of, Out, inline, kernel
from framefold._support.kernels.memory import prefetch
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.grid import Grid
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CLOSING, CUT, ENDS, PEEK, ROW, SILENT
from framefold.engine.slots import AHEAD, Record, Slots, record
from framefold.parts import WINDOW, Array

CLOSE_PANE, EMIT, CLEAR, END = range(4)
"""A pane is whole; a window is due; a silence has emptied the window; the run is over."""

EVENT = np.dtype([("at", np.int64), ("slot", np.int32), ("ring", np.int32), ("what", np.int64)])
"""It happens before the unit `at`. `ring` is the pane's place in the ring of totals, or -1 if it needs none."""

CURSOR = record(
    # Every row touches these, so they lie together.
    "rows",  # in the run so far; 0 if no run is open
    "units",  # in the run so far
    "units_before_pane",
    "next_edge",
    "last",  # the number of the run's last row, among all that the schedule has seen
    "last_time",
    "pane",  # the open one
    "last_filled_pane",  # the last that has a unit
    # Only edges touch these.
    "window",  # the next to end
    "units_decided",  # how many units the run had at its last decision
    "first_pane",  # of the run
    "first_pane_in_totals",  # the first since the totals were last cleared
    "has_totals",  # whether a unit has come since then
    "has_decided",
)
"""How far a key's run has come."""

PANE_START = record("row", "time")
"""The first row of a pane, counted within its run."""

PROGRESS = record(
    "seen",  # how many rows earlier pieces had
    # How far the piece has been read:
    "element",
    "row",
    "rows_begun",  # it is past `row` where a plan stops between two frames of that row
    "closings",
    "unit",
    "first_unit",  # of the plan
    # How much of the plan has been written:
    "events",
    "windows",
)

NEVER = 2**63 - 1
_FEW_WINDOWS = 16

Events = Annotated[Array, Of(EVENT)]
Windows = Annotated[Array, Of(WINDOW)]
Progress = Annotated[Array, Of(PROGRESS)]
Cursors = Annotated[Array, Of(CURSOR)]
PaneStarts = Annotated[Array, Of(PANE_START, 2)]


class Plan(NamedTuple):
    """What happens over some of the units (rows or frames) of a piece."""

    events: Buffer
    windows: Buffer
    progress: Array
    """The units are those from its `first_unit` to before its `unit`."""


class PlanArrays(NamedTuple):
    """A `Plan` as a step takes it."""

    events: Events
    windows: Windows
    progress: Progress


class _Elements(NamedTuple):
    """What the schedule reads of a piece."""

    slots: Ints
    marks: Bytes
    times: Longs


class _Room(NamedTuple):
    events: Grows[Events]
    windows: Grows[Windows]


class _State(NamedTuple):
    cursors: Cursors
    pane_starts: PaneStarts
    """For each slot, a ring of its latest panes."""
    events: Events
    windows: Windows
    progress: Progress


class Schedule:
    """Each key's place among its panes and windows. It turns the elements of a piece into plans."""

    def __init__(self, slots: Slots, grid: Grid, most_windows: int) -> None:
        self.grid = grid
        self.cursors = slots.array("cursors", CURSOR)
        self.pane_starts = slots.array("starts", PANE_START, grid.panes + 1)
        self.progress = np.zeros(1, PROGRESS)
        self._most_windows = most_windows

    @property
    def seen(self) -> int:
        """How many rows there have been, before the piece at hand."""
        return int(self.progress["seen"][0])

    @seen.setter
    def seen(self, rows: int) -> None:
        self.progress["seen"] = rows

    @contextmanager
    def each_plan(self, steps: StepTable, piece: PieceBuffers, first_frames: Buffer) -> Iterator[Plan]:
        """What is added within runs for each plan of a piece. `first_frames` is that of `Evidence`."""
        plan = Plan(Buffer.empty(EVENT), Buffer.empty(WINDOW), self.progress)
        state = self.cursors, self.pane_starts, self.progress
        with steps.loop(_plan_next, piece, first_frames, *state, self.grid, self._most_windows, plan):
            yield plan


@inline
def _has_room(state: _State, events: int, windows: int) -> bool:
    progress = state.progress[0]
    return bool(progress.events + events <= len(state.events) and progress.windows + windows <= len(state.windows))


@inline
def _write_event(state: _State, slot: int, what: int, ring: int) -> None:
    progress = state.progress[0]
    event = state.events[progress.events]
    event.at = progress.unit
    event.slot = slot
    event.what = what
    event.ring = ring
    progress.events += 1


@inline
def _pane_start(state: _State, slot: int, grid: Grid, pane: int) -> Record:
    return state.pane_starts[slot, pane % (grid.panes + 1)]


@inline
def _emit(state: _State, slot: int, grid: Grid, complete: bool) -> None:
    """Write a key's next window, as far as it has come."""
    cursor = state.cursors[slot]
    first_pane = cursor.window if grid.size else 0
    # The totals take panes in blocks of `panes`. A window needs their ring if it starts in the block before.
    ring = first_pane % grid.panes if grid.panes else -1
    needs_ring = ring + cursor.pane - first_pane >= grid.panes
    _write_event(state, slot, EMIT, ring if needs_ring else -1)

    start = _pane_start(state, slot, grid, max(first_pane, cursor.first_pane_in_totals))
    window = state.windows[state.progress[0].windows]
    state.progress[0].windows += 1
    window.slot = slot
    window.fresh = 1 - cursor.has_decided
    window.complete = complete
    window.last = cursor.last
    window.start_row = start.row
    window.end_row = cursor.rows
    window.start_frame = max(first_pane, 0) * grid.hop
    window.end_frame = cursor.units
    if grid.by_time and grid.size:
        window.start_time = max(first_pane, cursor.first_pane) * grid.hop
        window.end_time = first_pane * grid.hop + grid.size
    else:
        window.start_time = start.time
        window.end_time = cursor.last_time


@inline
def _open_pane(state: _State, slot: int, grid: Grid, pane: int) -> None:
    cursor = state.cursors[slot]
    cursor.pane = pane
    cursor.units_before_pane = cursor.units
    _pane_start(state, slot, grid, pane).row = cursor.rows


@inline
def _next_edge(cursor: Record, grid: Grid, position: int) -> int:
    if grid.size:
        return int(min((cursor.pane + 1) * grid.hop, cursor.window * grid.hop + grid.size))
    return (position // grid.hop + 1) * grid.hop if grid.hop else NEVER


@inline
def _begin_run(state: _State, slot: int, grid: Grid, time: int) -> None:
    cursor = state.cursors[slot]
    position = time if grid.by_time else 0
    pane = position // grid.hop if grid.size else 0
    cursor.units = 0
    cursor.units_decided = 0
    cursor.has_decided = 0
    cursor.has_totals = 0
    cursor.first_pane = pane
    cursor.first_pane_in_totals = pane
    _open_pane(state, slot, grid, pane)
    _pane_start(state, slot, grid, pane).time = time
    if grid.size:
        cursor.window = pane - (grid.size - grid.least) // grid.hop  # growing windows start before the run does
        cursor.last_filled_pane = cursor.window - 1
    cursor.next_edge = _next_edge(cursor, grid, position)


@inline
def _skip_silence(state: _State, slot: int, grid: Grid, position: int) -> None:
    """Go straight to the first window that holds a position, as those before it are empty."""
    cursor = state.cursors[slot]
    if cursor.has_totals:
        _write_event(state, slot, CLEAR, -1)
    _open_pane(state, slot, grid, position // grid.hop)
    cursor.first_pane_in_totals = cursor.pane
    cursor.has_totals = 0
    cursor.window = max(cursor.window, (position - grid.size) // grid.hop + 1)


@inline
def _cross_edge(state: _State, slot: int, grid: Grid, position: int) -> None:
    """Deal with the next edge, which is at or before `position`."""
    cursor = state.cursors[slot]
    pane_end = (cursor.pane + 1) * grid.hop
    window_end = cursor.window * grid.hop + grid.size
    if grid.by_time and grid.size and cursor.window > cursor.last_filled_pane:
        _skip_silence(state, slot, grid, position)
    elif grid.size and (pane_end < window_end or (pane_end == window_end and grid.panes)):
        _write_event(state, slot, CLOSE_PANE, cursor.pane % grid.panes if grid.panes else -1)
        _open_pane(state, slot, grid, cursor.pane + 1)
    else:
        if grid.size or cursor.units > cursor.units_decided:
            _emit(state, slot, grid, grid.size > 0 and cursor.window >= cursor.first_pane)
            cursor.units_decided = cursor.units
            cursor.has_decided = 1
        cursor.window += 1
    cursor.next_edge = _next_edge(cursor, grid, position)


@kernel
def _cross_edges(state: _State, slot: int, grid: Grid, position: int) -> bool:
    """Cross every edge up to a position. False if the plan filled first."""
    while state.cursors[slot].next_edge <= position:
        if not _has_room(state, 3, 2):  # for this edge, and for the end of the run after it
            return False
        _cross_edge(state, slot, grid, position)
    return True


@kernel
def _end_run(state: _State, slot: int, grid: Grid, peek: bool) -> None:
    """End a run with what no window has covered. With `peek`, only show how its next window stands."""
    cursor = state.cursors[slot]
    wanted = peek or cursor.units > cursor.units_decided
    if not grid.size or (wanted and cursor.window <= cursor.last_filled_pane):
        _emit(state, slot, grid, grid.size == 0 and not peek)
    if not peek:
        _write_event(state, slot, END, -1)
        cursor.rows = 0


@inline
def _add_unit(state: _State, slot: int, grid: Grid, time: int) -> None:
    cursor = state.cursors[slot]
    if grid.size and cursor.units == cursor.units_before_pane:
        start = _pane_start(state, slot, grid, cursor.pane)
        start.row = cursor.rows - 1
        start.time = time
        cursor.last_filled_pane = cursor.pane
        cursor.has_totals = 1
    cursor.units += 1
    state.progress[0].unit += 1
    if not grid.by_time and cursor.next_edge <= cursor.units:
        _cross_edges(state, slot, grid, cursor.units)


@inline
def _count_inner_rows(elements: _Elements, cursors: Cursors, grid: Grid, first: int, number: int) -> int:
    """The fast path: count rows that neither start nor end anything, from the element `first` on. Gives how many.

    `number` is that of the first row, among all that the schedule has seen.
    """
    number_less_element = number - first
    count = np.uint64(len(elements.slots))  # unsigned indices need no test of their sign
    for element in range(np.uint64(first), count):
        prefetch(cursors, elements.slots[min(element + np.uint64(AHEAD), count - np.uint64(1))])
        cursor = cursors[np.uint32(elements.slots[element])]
        time = elements.times[element]
        position = time if grid.by_time else cursor.units + 1
        starts = not cursor.rows or cursor.units == cursor.units_before_pane
        if elements.marks[element] != ROW or starts or position >= cursor.next_edge:
            return np.int64(element) - first  # type: ignore[return-value]
        cursor.rows += 1
        cursor.units += 1
        cursor.last = number_less_element + np.int64(element)
        cursor.last_time = max(cursor.last_time, time)
    return len(elements.slots) - first


@step
def _plan_next(
    elements: _Elements,
    first_frames: Longs,
    cursors: Out[Cursors],
    pane_starts: Out[PaneStarts],
    progresses: Out[Progress],
    grid: Grid,
    most_windows: int,
    room: _Room,
) -> bool:
    """Write the piece's next plan. False when there is none."""
    progress = progresses[0]
    if progress.element == len(elements.slots):
        progress.seen += progress.row
        progress.element = 0
        progress.row = 0
        progress.rows_begun = 0
        progress.closings = 0
        progress.unit = 0
        return False
    units = first_frames[len(first_frames) - 1] if len(first_frames) else 0
    windows = min(most_windows, _FEW_WINDOWS + len(elements.slots) + units)
    events = resized(room.events, 4 * windows + 16)
    state = _State(cursors, pane_starts, events, resized(room.windows, windows + 2), progresses)
    _plan(elements, first_frames, state, grid)
    resized(room.events, progress.events)
    resized(room.windows, progress.windows)
    return True


@inline
def _plan(elements: _Elements, first_frames: Longs, state: _State, grid: Grid) -> None:
    """Write a plan, until the elements end or it is full.

    It may stop between two frames of a row, and then takes that element again. So all that an element does before
    it adds a unit must be safe to do twice.
    """
    progress = state.progress[0]
    element = progress.element
    row = progress.row
    progress.first_unit = progress.unit
    progress.events = 0
    progress.windows = 0
    is_ragged = len(first_frames) > 0
    while element < len(elements.slots) and _has_room(state, 6, 3):  # the most that one unit can cause
        if not is_ragged:
            counted = _count_inner_rows(elements, state.cursors, grid, element, progress.seen + row)
            element += counted
            row += counted
            progress.unit += counted
            if element == len(elements.slots):
                break
        slot = elements.slots[element]
        mark = elements.marks[element]
        time = elements.times[element]
        cursor = state.cursors[slot]
        entry = row + progress.closings  # its place in `first_frames`
        at_row_start = not is_ragged or progress.unit == first_frames[entry]
        row_end = entry + 1
        if is_ragged and mark & (ROW | CLOSING):
            row_end = first_frames[entry + 1]

        if mark == CLOSING:
            if progress.unit < row_end and grid.by_frames and cursor.rows:
                _add_unit(state, slot, grid, cursor.last_time)
                continue
            progress.unit = row_end  # they join the open pane, as they are no row
            progress.closings += 1
            element += 1
            continue

        if mark & CUT and cursor.rows and at_row_start:
            if mark & SILENT and grid.by_time and not _cross_edges(state, slot, grid, cursor.last_time + grid.gap):
                break
            _end_run(state, slot, grid, False)
            continue
        if mark & ROW and not cursor.rows:
            _begin_run(state, slot, grid, time)
        moves_time = grid.by_time and (cursor.rows or mark & ROW) and mark != PEEK
        if moves_time and cursor.next_edge <= time and not _cross_edges(state, slot, grid, time):
            break

        if mark & ROW:
            if at_row_start:
                cursor.last_time = max(cursor.last_time, time) if cursor.rows else time
                cursor.rows += 1
                cursor.last = progress.seen + row
                progress.rows_begun = row + 1
            if progress.unit < row_end:
                _add_unit(state, slot, grid, time)
            if progress.unit < row_end:
                continue
            row += 1
        if mark & (ENDS | PEEK) and cursor.rows:
            _end_run(state, slot, grid, mark == PEEK)
        element += 1
    progress.element = element
    progress.row = row
