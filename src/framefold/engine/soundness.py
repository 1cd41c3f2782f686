"""Checks on restored state. A checksum only shows that a file is as its writer left it, and kernels check no bounds.

State passes if it cannot make a kernel overflow, loop for ever or index outside an array. It need not be true.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold._support.kernels import Doubles3, inline, kernel
from framefold.engine.clocks import LATEST, NO_TIME, Clocks
from framefold.engine.grid import Grid
from framefold.engine.pieces import BURST
from framefold.engine.row_queues import RowQueues
from framefold.engine.schedule import NEVER, Cursors, PaneStarts, Schedule
from framefold.engine.sequencer import Sequencer
from framefold.engine.slots import Record, require, within
from framefold.parts import Array
from framefold.parts.durations import LONGEST

MOST_COUNT = 2**53
"""Of rows, frames or anything else. A float64 holds it exactly."""
LATEST_EDGE = LATEST + 3 * LONGEST
"""No window starts or ends further from 1970."""


def check_counts(counts: Mapping[str, Any]) -> None:
    """The whole numbers of a snapshot's header."""
    for name, count in counts.items():
        least, most = (-LATEST, LATEST) if name == "floor" else (0, 2**62 if name == "gaps" else MOST_COUNT)
        require(type(count) is int and least <= count <= most, f'its count "{name}" is impossible')


def check_sequencer(sequencer: Sequencer, types: dict[str, pa.DataType]) -> None:
    keys = sequencer.slots.count
    clocks, least_known = sequencer.clocks.rows[:keys], int(not sequencer.slots.outlive_runs)
    require(_clocks_are_sound(clocks, sequencer.arrived, least_known), "a key's clock is impossible")
    if sequencer.shape.has_serials:
        require(sequencer.serials.histories.lengths() % 8 == 0, "a key's history of serials is cut short")
        for name in ("rows", "thinned"):
            require(within(sequencer.serials.counters.rows[name], 0, MOST_COUNT), "a key's count of rows is impossible")
        times = sequencer.serials.counters.rows["earliest_time"]
        require(within(times, -LATEST, LATEST), "a key's earliest time is impossible")

    waiting = sequencer.waiting
    require(sequencer.timing.lateness > 0 or not waiting.count, "it has waiting rows and no lateness")
    entries = waiting.entries()
    require(within(entries["time"], -LATEST, LATEST), "a waiting row's time is impossible")
    require(within(entries["span"], 0, LONGEST), "a waiting burst's length is impossible")
    _check_rows(sequencer, waiting, types)
    if sequencer.bursts and sequencer.bursts.unfinished:
        entries = sequencer.bursts.unfinished.entries()
        samples = _check_rows(sequencer, sequencer.bursts.unfinished, types)
        require(within(entries["start_time"], -LATEST, LATEST), "a waiting burst's time is impossible")
        require(within(entries["next_sample"], 0, samples - 1), "a waiting burst has no samples left")


def _check_rows(sequencer: Sequencer, queues: RowQueues, types: dict[str, pa.DataType]) -> Array:
    """Decoding the stored rows checks their cells. Gives how many samples each has, if they are bursts."""
    samples = np.zeros(queues.count, np.int64)
    if not queues.count:
        return samples
    places = ~queues.entries()["source"]
    cells = {name: queues.stored_cells(name, places, types[name]) for name in queues.cells}
    if sequencer.bursts:
        bursts = cells[BURST]
        require(bursts.type == pa.large_binary() and not bursts.null_count, "a waiting burst is absent")
        lengths = pc.binary_length(bursts).to_numpy()
        samples, rest = np.divmod(lengths, 8 * sequencer.shape.burst_width)
        require(rest == 0, "a waiting burst is cut short")
        if rate := sequencer.shape.sample_rate:
            require(samples - 1 <= LONGEST / 1e9 * rate, "a waiting burst lasts too long")
    return samples


def check_schedule(schedule: Schedule, keys: int) -> None:
    cursors = schedule.cursors.rows[:keys]
    sound = _cursors_are_sound(cursors, schedule.pane_starts.rows, schedule.grid, schedule.seen)
    require(sound, "a key's place among its windows is impossible")


def check_positions(seen: Array) -> None:
    """How many rows each key's run has had, which says where in its ring the next goes."""
    is_sound = seen.dtype == np.int64 and seen.ndim == 1 and within(seen, 0, MOST_COUNT).all()
    require(is_sound, "a key's place among its earlier rows is impossible")


def check_totals(totals: Array, of_codes: bool, of_scores: bool) -> None:
    """Totals of readings can be anything, as absurd readings overflow."""
    least, most = (0.0, float(MOST_COUNT)) if of_codes else (-np.inf, float(np.finfo(np.float64).max))
    require(_totals_are_sound(totals, of_codes or of_scores, least, most), "a window's totals are impossible")


@inline
def _is_time(time: int) -> bool:
    return -LATEST_EDGE <= time <= LATEST_EDGE


@kernel
def _clocks_are_sound(clocks: Clocks, arrived: int, least_known: int) -> bool:
    for clock in clocks:
        if not 0 < clock.arrival <= arrived or not least_known <= clock.known <= 1 or clock.heap:
            return False
        if not NO_TIME <= clock.second_newest <= clock.newest or not -LATEST <= clock.newest <= LATEST:
            return False
        if not -LATEST <= clock.floor <= LATEST or not _is_time(clock.last_sample):
            return False
        if not 0 <= clock.interval <= LONGEST:
            return False
    return True


@inline
def _panes_are_sound(cursor: Record, grid: Grid) -> bool:
    """For sliding windows. The next window must lie beside the open pane, or reaching it would take for ever."""
    most = LATEST_EDGE // grid.hop + 1
    if not -most <= cursor.first_pane <= cursor.first_pane_in_totals <= cursor.pane <= most:
        return False
    if not cursor.pane - grid.panes - 1 <= cursor.window <= cursor.pane + 1 or cursor.last_filled_pane > cursor.pane:
        return False
    if cursor.next_edge != min((cursor.pane + 1) * grid.hop, cursor.window * grid.hop + grid.size):
        return False
    return bool(grid.by_time or cursor.pane * grid.hop <= cursor.units < cursor.next_edge)


@inline
def _cursor_is_sound(cursor: Record, grid: Grid, seen: int) -> bool:
    if not 0 < cursor.rows <= cursor.last + 1 <= seen or not _is_time(cursor.last_time):
        return False
    if not 0 <= cursor.units_before_pane <= cursor.units <= MOST_COUNT or not 0 <= cursor.has_decided <= 1:
        return False
    if grid.size:
        return _panes_are_sound(cursor, grid)
    return bool(not cursor.pane and not cursor.first_pane_in_totals and (grid.hop or cursor.next_edge == NEVER))


@kernel
def _cursors_are_sound(cursors: Cursors, pane_starts: PaneStarts, grid: Grid, seen: int) -> bool:
    for slot in range(len(cursors)):
        cursor = cursors[slot]
        if not cursor.rows:
            continue  # the start of a run sets all the rest
        if not _cursor_is_sound(cursor, grid, seen):
            return False
        for pane in range(max(cursor.first_pane_in_totals, cursor.pane - grid.panes), cursor.pane + 1):
            start = pane_starts[slot, pane % (grid.panes + 1)]
            if not 0 <= start.row <= cursor.rows or not _is_time(start.time):
                return False
    return True


@kernel
def _totals_are_sound(totals: Doubles3, are_bounded: bool, least: float, most: float) -> bool:
    """The last two columns count the frames that gave evidence, and those that were offered."""
    keys, depth, width = totals.shape
    for slot in range(keys):
        for pane in range(depth):
            if not 0 <= totals[slot, pane, width - 2] <= totals[slot, pane, width - 1] <= MOST_COUNT // depth:
                return False
            for column in range(width - 2 if are_bounded else 0):
                if not least <= totals[slot, pane, column] <= most:
                    return False
    return True
