"""From checked rows to pieces of ordered elements. A batch is taken whole or not at all.

A row's key gives it a slot (`keys`). The key's clock (`clocks`) and its serials (`serials`) say whether the row is
taken. With a `lateness` it then waits its turn (`reorder_buffer`). The steps of `order` do all that.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from framefold._support.steps import Buffer, StepTable
from framefold.engine import calls
from framefold.engine.arrival_buffers import ArrivalBuffers
from framefold.engine.bursts import Bursts
from framefold.engine.causes import KEY_LIMIT, STATE_LIMIT, TAKEN
from framefold.engine.clocks import CLOCK, LATEST, Timing
from framefold.engine.grid import Grid
from framefold.engine.key_buffers import KeyColumn
from framefold.engine.keys import Keys
from framefold.engine.lasting_keys import find_closed, mark_closed
from framefold.engine.order import advance_keys, close_keys, order_rows
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.reorder_buffer import ReorderBuffer
from framefold.engine.row_queues import RowQueues
from framefold.engine.serials import Serials, trim_histories
from framefold.engine.settings import Limits, Window
from framefold.engine.slots import Slots
from framefold.engine.stamps import add_stamping
from framefold.parts import Array, Arrays, nest, unnest
from framefold.parts.buffers import longs
from framefold.parts.durations import length

ENDED_KEYS_KEPT = 100_000
"""How many keys closed by their `end` flag are remembered, at least, so that a repeat of their rows is known."""


class Shape(NamedTuple):
    """What the rows hold."""

    width: int
    cells: list[str]
    has_times: bool
    has_serials: bool
    burst_width: int
    sample_rate: float | None
    has_slow_columns: bool
    merges_bursts: bool = False
    """Whether samples must be in time order, even if windows do not go by time."""
    max_missing: int | None = None
    """The most serials that may be skipped at once within a run, if they rise by one."""


class Starts(NamedTuple):
    """The places in the table from which each kind of call runs."""

    take: int
    """For the rows in `arrivals`."""
    advance: int
    close: int
    """These two are for the keys that have been chosen."""
    commit: int
    """Where to go on, after the pause for rejected rows."""


class Sequencer:
    """The first half of the engine: it finds each row's key, judges the row, and puts it in order."""

    def __init__(self, slots: Slots, window: Window, limits: Limits, shape: Shape, grows: bool = False) -> None:
        """`grows` says that later stages hold more for a key as its rows come."""
        self.slots = slots
        self.shape = shape
        self.timing = Timing(
            lateness=length(window.lateness),
            gap=window.longest_gap,
            reset=length(window.reset),
            grain=Grid.of(window).grain,
            most_waiting=limits.buffered_rows,
            floor=np.full(1, -LATEST),
        )
        self.arrivals = ArrivalBuffers(shape.width - shape.burst_width, shape.cells)
        self.keys = Keys(slots)
        self.clocks = slots.array("clocks", CLOCK)
        self.serials = Serials(slots if shape.has_serials else None, limits.remembered_rows, shape.max_missing)
        self.waiting = ReorderBuffer(slots, self.arrivals, is_used=self.timing.lateness > 0)
        self.queues: dict[str, RowQueues] = {"store": self.waiting}
        """All that hold rows back, by the name that a snapshot has for those."""
        self.bursts = None
        if shape.burst_width:
            merges = bool(self.timing.grain or shape.merges_bursts)
            self.bursts = Bursts(slots, self.arrivals, shape.burst_width, shape.sample_rate, merges)
            if self.bursts.unfinished:
                self.queues["bursts/store"] = self.bursts.unfinished
        self.piece_rows = np.full(1, 4096)
        """One number: how many elements a piece has at most."""
        self.behind = longs()
        """For each late row of the batch, by how many nanoseconds."""

        self._limits = limits
        self._grows = grows or self.timing.lateness > 0 or shape.has_serials or len(self.queues) > 1
        self._counts = np.zeros(1, calls.COUNTS)
        self._has_changed = self._counts["has_changed"].data  # which is quicker to set
        self._most_keys = np.zeros(1, np.int64)
        self._chosen, self._time = Buffer.empty(np.int32), np.zeros(1, np.int64)
        self._call = calls.CallBuffers()

    @property
    def arrived(self) -> int:
        return int(self._counts["arrived"][0])

    @property
    def repeated(self) -> int:
        return int(self._counts["repeated"][0])

    @property
    def rejected(self) -> int:
        """How many rows of the latest batch were."""
        return int(self._call.progress["rejected"][0])

    @property
    def has_changed(self) -> bool:
        """Whether steps have changed the state since `note_unchanged`."""
        return bool(self._has_changed[0])

    def note_unchanged(self) -> None:
        self._has_changed[0] = 0

    def count_unread_row(self) -> None:
        """For a row that was rejected before it could be among any arrivals."""
        self._counts["arrived"] += 1

    def nbytes(self) -> int:
        return self.slots.nbytes() + sum(queues.nbytes() for queues in self.queues.values())

    def add_ordering(self, steps: StepTable) -> Starts:
        """The steps pause if any row is rejected. Then either `undo`, or go on. The slots must have all their state."""
        arrivals, call, take = self.arrivals, self._call, steps.size
        state = SimpleNamespace(
            clocks=self.clocks, queues=self.waiting.queues, serials=self.serials, timing=self.timing
        )
        limits = calls.StateLimits(self._limits.keys, self._limits.state_bytes, self.slots.bytes_each)
        with steps.when(
            calls.start_batch, arrivals.verdicts, limits, self.slots.reserved, self._most_keys, self._counts
        ):
            steps.add(self._apply_state_limit)
        if self.bursts:
            self.bursts.add_weighing(steps, self._limits.row_bytes)
        slots = self.keys.add_finding(steps, arrivals.keys, arrivals.verdicts, self._most_keys)
        stamps_are_cells = self.shape.has_serials and not self.shape.has_times
        stamps = add_stamping(steps, arrivals) if stamps_are_cells else arrivals.times
        batch = SimpleNamespace(
            slots=slots,
            times=arrivals.times,
            serials=arrivals.serials,
            stamps=stamps,
            spans=arrivals.spans,
            ends=arrivals.ends,
            verdicts=arrivals.verdicts,
            behind=self.behind,
        )
        for_room = (state, self.slots.used, self.waiting.queued, self._counts, call, self.behind)
        steps.add(calls.prepare, slots, *for_room)
        with steps.loop(order_rows, batch, state, call, call):
            steps.add(lambda: self.serials.histories.make_room(int(call.progress["needed"][0])))
        with steps.when(calls.has_rejected, call.progress):
            steps.pause()

        with steps.way_in() as advance:
            if self.shape.has_times:
                steps.add(calls.prepare, self._chosen, *for_room)
                steps.add(advance_keys, self._chosen, self._time, state, call, call)
        with steps.way_in() as close:
            steps.add(calls.prepare, self._chosen, *for_room)
            steps.add(close_keys, self._chosen, state, call, call)
            if self.slots.outlive_runs:
                steps.add(mark_closed, self._chosen, self.clocks)

        commit = steps.size
        remembered_ends = arrivals.ends if self.shape.has_serials else arrivals.ends.like()
        steps.add(calls.commit, call.progress, remembered_ends, self._counts, self.waiting.queued, call.touched)
        if self.shape.has_serials:
            steps.add(trim_histories, call.touched, self.serials)
        if self.timing.lateness:
            self.waiting.add_storing(steps, self.clocks, call.nodes, call.touched)
        return Starts(take, advance, close, commit)

    @contextmanager
    def each_piece(self, steps: StepTable) -> Iterator[PieceBuffers]:
        """What is added within runs for each piece of what was ordered, and has not yet gone into one."""
        call, sources, piece = self._call, longs(), PieceBuffers(self.arrivals.width, self.shape.cells)
        with steps.loop(calls.cut_piece, call, call.progress, self.arrivals.sizes, self.piece_rows, piece, sources):
            self.waiting.add_taking(steps, self.arrivals, sources, piece)
            yield self.bursts.add_steps(steps, piece, self.shape.has_slow_columns) if self.bursts else piece

    @contextmanager
    def when_many_pieces(self, steps: StepTable) -> Iterator[None]:
        with steps.when(calls.has_many_pieces, self._call, self._call.progress, self.arrivals.sizes, self.piece_rows):
            yield

    def add_tidying(self, steps: StepTable) -> None:
        """Free the keys that have nothing left. Slots move, so nothing may hold one across these steps."""
        call, freed = self._call, Buffer.empty(np.int32)
        if self.slots.outlive_runs:
            freeing = steps.when(find_closed, call.progress, call.touched, self.shape.has_serials, self.clocks, freed)
        else:
            freeing = steps.when(calls.find_forgotten, call.progress, call.touched, self.clocks, freed)
        with freeing:
            self.keys.add_freeing(steps, freed)
        if self.shape.has_serials and not self.slots.outlive_runs:
            with steps.when(calls.has_ended_many, self._counts, self.slots.used, ENDED_KEYS_KEPT):
                steps.add(self._free_ended_keys)
        for queues in self.queues.values():
            if self.timing.lateness or queues is not self.waiting:
                queues.add_tidying(steps)

    def verdicts(self) -> Array:
        """Those of the batch, at the pause for rejected rows."""
        verdicts = self.arrivals.verdicts.copy()
        if self._most_keys[0] < self._limits.keys:
            verdicts[verdicts == KEY_LIMIT] = STATE_LIMIT
        return verdicts

    def undo(self) -> None:
        """At the pause for rejected rows, put the state back as it was before the batch."""
        call = self._call
        count = int(call.progress["touched"][0])
        touched = call.touched.rows[:count]
        self.clocks.rows[touched] = call.old_clocks.rows[:count]
        if self.shape.has_serials:
            self.serials.counters.rows[touched] = call.old_counters.rows[:count]
            self.serials.histories.lengths()[touched] = call.old_history_lengths.rows[:count]
            self.serials.tally[:] = call.old_tally
        self.keys.free_newest()
        self.note_unchanged()

    def choose(self, keys: KeyColumn | None) -> None:
        """These keys, or all, for the steps that close."""
        self._chosen.lend(self._by_arrival(np.arange(self.slots.count) if keys is None else self.slots_of(keys)))

    def choose_idle(self, arrived: int) -> None:
        self._chosen.lend(self.idle_slots(arrived))

    def idle_slots(self, arrived: int) -> Array:
        """Those of the keys that have had no row since so many had arrived, the longest idle first."""
        return self._by_arrival(np.flatnonzero(self.clocks.rows["arrival"][: self.slots.count] <= arrived))

    def choose_to_advance(self, time: int, keys: KeyColumn | None) -> None:
        self.choose(keys)
        self._time[0] = time
        if keys is None:
            self.timing.floor[0] = max(time, self.timing.floor[0])

    def slots_of(self, keys: KeyColumn) -> Array:
        """The slots of those of the keys that are live."""
        found = self.keys.find(keys, 0)
        return np.unique(found[found >= 0])

    def save(self) -> tuple[dict[str, int], Arrays]:
        """The state of every stage, as all of it lies in the slots."""
        arrays: dict[str, Array] = {}
        for name, queues in self.queues.items():  # first, as compacting a store changes its queues
            arrays |= nest(name, queues.save())
        counts = {
            "arrived": self.arrived,
            "repeated": self.repeated,
            "ends": int(self._counts["ends"][0]),
            "floor": int(self.timing.floor[0]),
            "keys": self.slots.count,
            "gaps": self.serials.gaps,
        }
        return counts, {**self.slots.save(), **arrays}

    def restore(self, counts: dict[str, int], arrays: Arrays) -> None:
        """Shapes and lengths are checked here, and values by `soundness`."""
        for name in ("arrived", "repeated", "ends"):
            self._counts[name] = counts[name]
        self.timing.floor[0] = counts["floor"]
        self.serials.tally["gaps"] = counts["gaps"]
        self.slots.restore(counts["keys"], arrays)
        self.keys.reindex()
        for name, queues in self.queues.items():
            queues.restore(unnest(name, arrays))

    def _apply_state_limit(self) -> None:
        """Limit the number of keys, and reject every row if state that grows with rows is over the limit."""
        slots, limit, verdicts = self.slots, self._limits.state_bytes, self.arrivals.verdicts.rows
        spare = limit - slots.most_bytes()
        for queues in self.queues.values():
            spare -= queues.store.most_bytes() if queues.count else 0
        if spare < min(slots.bytes_each * len(verdicts), limit // 8):  # only then is an exact count worth its time
            spare = limit - self.nbytes()
            if spare < 0 and self._grows:
                verdicts[verdicts == TAKEN] = STATE_LIMIT
        self._most_keys[0] = min(self._limits.keys, slots.count + spare // slots.bytes_each)

    def _free_ended_keys(self) -> None:
        self._counts["ends"] = 0
        clocks = self.clocks.rows[: self.slots.count]
        ended = np.flatnonzero((clocks["running"] == 0) & (self.waiting.queues.lengths() == 0))
        self.keys.free(self._by_arrival(ended)[:-ENDED_KEYS_KEPT])

    def _by_arrival(self, slots: Array) -> Array:
        """Slots depend on which keys have come and gone. In this order, decisions do not."""
        return slots[np.argsort(self.clocks.rows["arrival"][slots])]
