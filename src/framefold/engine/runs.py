"""The state that a part declares for each run.

One key can have several runs in a block, so a part is given a row of state for each run rather than for each key.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Ints, Longs, Of, Out, inline
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CUT, ENDS, ROW
from framefold.engine.schedule import EMIT, END, Events, Plan
from framefold.engine.slots import Slots, record
from framefold.parts import Array

RUN = record("slot carried ended")
"""`carried` says that it can have begun before the block. `ended` is the event or element that ended it, or OPEN."""
OPEN = -1
RunTable = Annotated[Array, Of(RUN)]


class Runs(NamedTuple):
    """The runs of a block of windows, or of elements."""

    table: Buffer
    run: Buffer
    """For each window or element, its row of the table."""


class RunFinder:
    def __init__(self, slots: Slots) -> None:
        self._latest = slots.array(None, np.int32)

    def add_for_windows(self, steps: StepTable, plan: Plan) -> tuple[Runs, Buffer]:
        """Also gives each window's turn, which is its place among the plan's events."""
        runs, turn = Runs(Buffer.empty(RUN), Buffer.empty(np.int64)), Buffer.empty(np.int64)
        steps.add(_runs_of_windows, plan.events, self._latest, runs.table, runs.run, turn)
        return runs, turn

    def add_for_elements(self, steps: StepTable, piece: PieceBuffers) -> Runs:
        """An element that only ends a run belongs to that run."""
        runs = Runs(Buffer.empty(RUN), Buffer.empty(np.int64))
        steps.add(_runs_of_elements, piece.slots, piece.marks, self._latest, runs.table, runs.run)
        return runs


class RunState:
    """A row of float64 for each key, which is zeros whenever a run starts."""

    def __init__(self, slots: Slots, name: str, size: int) -> None:
        self._size = size
        self._by_slot = slots.array(name, np.float64, size)

    def add_loading(self, steps: StepTable, table: Buffer) -> Buffer:
        """A row for each run of the table."""
        by_run = Buffer.empty(np.float64, self._size)
        steps.add(_load, table, self._by_slot, by_run)
        return by_run

    def add_storing(self, steps: StepTable, table: Buffer, by_run: Buffer) -> None:
        if self._size:
            steps.add(_store, table, by_run, self._by_slot)

    @contextmanager
    def numbering(self, steps: StepTable, table: Buffer, run: Buffer, turn: Buffer) -> Iterator[None]:
        """For what is added within, `run` has each window's row of the state."""
        yield


class KeyState(RunState):
    """A row that lasts through all of a key's runs. The first of them in a table stands for the rest."""

    def __init__(self, slots: Slots, name: str, size: int) -> None:
        super().__init__(slots, name, size)
        self._first = slots.array(None, np.int32)
        slots.outlive_runs = True

    def add_loading(self, steps: StepTable, table: Buffer) -> Buffer:
        by_run = Buffer.empty(np.float64, self._size)
        steps.add(_load_keys, table, self._by_slot, self._first, by_run)
        return by_run

    def add_storing(self, steps: StepTable, table: Buffer, by_run: Buffer) -> None:
        steps.add(_store_keys, table, by_run, self._by_slot)

    @contextmanager
    def numbering(self, steps: StepTable, table: Buffer, run: Buffer, turn: Buffer) -> Iterator[None]:
        own_runs, own_turns = run.like(), turn.like()
        steps.add(_join_runs, table, self._first, turn, run, own_runs, own_turns)
        yield
        steps.add(_part_runs, own_runs, own_turns, turn, run)


@inline
def _open_run(slot: int, latest: Ints, table: RunTable, count: int) -> int:
    """Make sure that a slot has an open run in the table, and give the table's new length.

    `latest` has each slot's latest run, counted from 1. It is all zeros between blocks.
    """
    if latest[slot] and table[latest[slot] - 1].ended == OPEN:
        return count
    table[count].slot = slot
    table[count].carried = latest[slot] == 0
    table[count].ended = OPEN
    latest[slot] = count + 1
    return count + 1


@inline
def _forget_runs(latest: Ints, table: RunTable, count: int) -> None:
    for i in range(count):
        latest[table[i].slot] = 0


@step
def _runs_of_windows(
    events: Events, latest: Out[Ints], tables: Grows[RunTable], runs: Grows[Longs], turns: Grows[Longs]
) -> None:
    table = resized(tables, len(events))
    run = resized(runs, len(events))
    turn = resized(turns, len(events))
    count = 0
    window = 0
    for at in range(len(events)):
        event = events[at]
        if event.what == EMIT:
            count = _open_run(event.slot, latest, table, count)
            run[window] = latest[event.slot] - 1
            turn[window] = at
            window += 1
        elif event.what == END:
            count = _open_run(event.slot, latest, table, count)
            table[latest[event.slot] - 1].ended = at
    _forget_runs(latest, table, count)
    resized(tables, count)
    resized(runs, window)
    resized(turns, window)


@step
def _runs_of_elements(
    slots: Ints, marks: Bytes, latest: Out[Ints], tables: Grows[RunTable], runs: Grows[Longs]
) -> None:
    table = resized(tables, 2 * len(slots))
    run = resized(runs, len(slots))
    count = 0
    for element in range(len(slots)):
        slot = slots[element]
        count = _open_run(slot, latest, table, count)
        if marks[element] & CUT:
            table[latest[slot] - 1].ended = element
        if marks[element] & ROW:
            count = _open_run(slot, latest, table, count)
        if marks[element] & ENDS:
            table[latest[slot] - 1].ended = element
        run[element] = latest[slot] - 1
    _forget_runs(latest, table, count)
    resized(tables, count)


@step
def _load(table: RunTable, by_slot: Doubles2, states: Grows[Doubles2]) -> None:
    by_run = resized(states, len(table))
    for i in range(len(table)):
        for j in range(by_run.shape[1]):
            by_run[i, j] = by_slot[table[i].slot, j] if table[i].carried else 0.0


@step
def _store(table: RunTable, by_run: Doubles2, by_slot: Out[Doubles2]) -> None:
    for i in range(len(table)):
        for j in range(by_run.shape[1]):
            by_slot[table[i].slot, j] = by_run[i, j] if table[i].ended == OPEN else 0.0


@step
def _load_keys(table: RunTable, by_slot: Doubles2, first: Out[Ints], states: Grows[Doubles2]) -> None:
    """Also notes each slot's first run."""
    by_run = resized(states, len(table))
    for i in range(len(table)):
        if table[i].carried:
            first[table[i].slot] = i
        for j in range(by_run.shape[1]):
            by_run[i, j] = by_slot[table[i].slot, j]


@step
def _store_keys(table: RunTable, by_run: Doubles2, by_slot: Out[Doubles2]) -> None:
    for i in range(len(table)):
        for j in range(by_run.shape[1] if table[i].carried else 0):
            by_slot[table[i].slot, j] = by_run[i, j]


@step
def _join_runs(
    table: RunTable, first: Ints, turn: Longs, run: Out[Longs], runs: Grows[Longs], turns: Grows[Longs]
) -> None:
    own_run = resized(runs, len(run))
    own_turn = resized(turns, len(run))
    for i in range(len(run)):
        own_run[i] = run[i]
        own_turn[i] = turn[i]
        run[i] = first[table[run[i]].slot]


@step
def _part_runs(own_run: Longs, own_turn: Longs, turn: Longs, run: Out[Longs]) -> None:
    """Some windows may have been dropped since they were joined."""
    kept = 0
    for i in range(len(own_turn)):
        if kept < len(turn) and turn[kept] == own_turn[i]:
            run[kept] = own_run[i]
            kept += 1
