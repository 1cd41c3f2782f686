"""Holding each key's latest decision back, for a rule that looks ahead."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Ints, Longs, Of, Out, inline
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, step
from framefold._support.steps.moving import move_row, require_alike
from framefold.engine.kept import KeptStore
from framefold.engine.runs import RunTable
from framefold.engine.slots import Slots, record, require, within
from framefold.parts import Array, Decisions
from framefold.parts.buffers import longs
from framefold.parts.decision_buffers import DecisionBuffers, KeptColumns, Windows
from framefold.parts.decisions import ARRAYS
from framefold.pipeline.rules import are_sound

_STORED = [name for name in ARRAYS if name not in ("run", "turn", "whole", "readings", "rarities")]

_RELEASE = record("source following run turn")
"""A decision to give. A source is a place in the block, or `_held_by` a slot. The last of a run follows itself."""
_Releases = Annotated[Array, Of(_RELEASE)]
_NONE = -(2**62)
"""The source of a run that has no decision waiting."""
_AFTER_ALL = 2**62
"""The turn of what a peek releases."""


class _Exchange(NamedTuple):
    """What to do with each column of a block."""

    releases: _Releases
    runs: RunTable
    staying: Longs
    """For each run, the source of the decision that it is left holding."""


class HeldBack:
    """Each key's latest decision, kept until the next one of its run comes, or the run ends."""

    def __init__(self, slots: Slots, example: Decisions, kept: tuple[str, ...]) -> None:
        def home(name: str, array: Array) -> Any:
            return slots.array(f"held/{name}", array.dtype, *array.shape[1:])

        self._context = example.context
        self._holds = slots.array("held", np.uint8)
        self._arrays = {name: home(name, array) for name in _STORED if (array := getattr(example, name)) is not None}
        self._added = {name: home(f"added/{name}", array) for name, array in example.added.items()}
        self._kept = KeptStore(slots, "held/keep", kept)

    def check_restored(self, seen: int, types: Mapping[str, pa.DataType], choices: Mapping[str, int]) -> None:
        """`choices` has how many there are for each added column that holds an index."""
        require(self._holds.rows <= 1, "it holds more than one decision for a key")
        slots = np.flatnonzero(self._holds.rows)
        self._kept.check_restored(slots, types)
        for name, count in choices.items():
            require(within(self._added[name].rows[slots], -1, count - 1), f'a held decision\'s "{name}" is impossible')
        held = {name: array.rows[slots] for name, array in self._arrays.items()}
        require(are_sound(held, len(self._context.reasons), seen), "a held decision is impossible")

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers, runs: Buffer, peeking: bool) -> DecisionBuffers:
        """Take some decisions, and give those whose `following` is now known. A peek gives all and takes none."""
        taken = replace(decisions.as_now(), whole=None, readings=None)
        given, following = _like(taken), _like(taken)
        given.following = following
        exchange = SimpleNamespace(releases=Buffer.empty(_RELEASE), runs=runs, staying=Buffer.empty(np.int64))
        ends = Buffer.empty(np.int64)
        steps.add(_list_ends, runs, ends)
        steps.add(_plan, taken.run, taken.turn, runs, ends, peeking, self._holds, exchange.releases, exchange.staying)
        for name, held in self._arrays.items():
            steps.add(_move_column, exchange, held, *(getattr(block, name) for block in (taken, given, following)))
        for name, held in self._added.items():
            steps.add(_move_column, exchange, held, *(block.added[name] for block in (taken, given, following)))
        steps.add(_place_in_runs, exchange.releases, runs, given, following)
        if taken.kept and given.kept and following.kept:
            self._add_moving_kept(steps, exchange, taken.kept, given.kept, following.kept)
        return given

    def _add_moving_kept(
        self,
        steps: StepTable,
        exchange: SimpleNamespace,
        taken: KeptColumns,
        given: KeptColumns,
        following: KeptColumns,
    ) -> None:
        moves = SimpleNamespace(given=longs(), following=longs(), rows=longs(), slots=Buffer.empty(np.int32))
        steps.add(_plan_kept, exchange, taken.places, moves)
        self._kept.add_taking(steps, taken.texts, moves.given, given)
        self._kept.add_taking(steps, taken.texts, moves.following, following)
        self._kept.add_storing(steps, taken.texts, moves.rows, moves.slots)


def _like(decisions: DecisionBuffers) -> DecisionBuffers:
    return replace(
        decisions,
        **{name: buffer.like() for name, buffer in decisions.named().items()},  # type: ignore[arg-type]
        added={name: buffer.like() for name, buffer in decisions.added.items()},
        kept=decisions.kept and KeptColumns.empty(decisions.kept.types),
    )


@inline
def _held_by(slot: int) -> int:
    """The source that stands for what a slot holds. It also gives that slot from that source."""
    return -1 - slot


@step
def _list_ends(runs: RunTable, results: Grows[Longs]) -> None:
    """For each turn up to the last that ends a run, that run, or -1."""
    turns = 0
    for run in range(len(runs)):
        turns = max(turns, runs[run].ended + 1)
    ends = resized(results, turns)
    for turn in range(turns):
        ends[turn] = -1
    for run in range(len(runs)):
        if runs[run].ended >= 0:
            ends[runs[run].ended] = run


@inline
def _release(releases: _Releases, count: int, waiting: Longs, run: int, successor: int, turn: int) -> int:
    """Give any decision that waits in a run, and have its successor, or `_NONE`, wait. Gives the new count."""
    source = waiting[run]
    waiting[run] = successor
    if source == _NONE:
        return count
    releases[count].source = source
    releases[count].following = source if successor == _NONE else successor
    releases[count].run = run
    releases[count].turn = turn
    return count + 1


@step
def _plan(
    run: Longs,
    turn: Longs,
    runs: RunTable,
    ends: Longs,
    peeking: bool,
    holds: Out[Bytes],
    results: Grows[_Releases],
    staying: Grows[Longs],
) -> None:
    """A decision is released in the turn of the next one of its run, or of that run's end."""
    releases = resized(results, len(run) + len(runs))
    waiting = resized(staying, len(runs))
    for each in range(len(runs)):
        slot = runs[each].slot
        waiting[each] = _held_by(slot) if runs[each].carried and holds[slot] else _NONE

    count = 0
    end = 0
    for i in range(len(run) + 1):
        while end < len(ends) and (i == len(run) or end < turn[i]):
            if ends[end] >= 0:
                count = _release(releases, count, waiting, ends[end], _NONE, end)
            end += 1
        if i < len(run):
            count = _release(releases, count, waiting, run[i], i, turn[i])

    for each in range(len(runs)):
        if peeking:
            count = _release(releases, count, waiting, each, _NONE, _AFTER_ALL + each)
        else:
            holds[runs[each].slot] = waiting[each] != _NONE
    resized(results, count)


@inline
def _fetch(target: RowBytes, to: int, source: int, taken: RowBytes, held: RowBytes) -> None:
    if source >= 0:
        move_row(target, to, taken, source)
    else:
        move_row(target, to, held, _held_by(source))


@step
def _move_column(
    exchange: _Exchange, held: Out[RowBytes], taken: RowBytes, given: Grows[RowBytes], following: Grows[RowBytes]
) -> None:
    releases, runs, staying = exchange
    require_alike(taken, held)
    given_rows = resized(given, len(releases))
    following_rows = resized(following, len(releases))
    for i in range(len(releases)):
        _fetch(given_rows, i, releases[i].source, taken, held)
        _fetch(following_rows, i, releases[i].following, taken, held)
    for run in range(len(runs)):
        if staying[run] >= 0:
            move_row(held, runs[run].slot, taken, staying[run])


class _KeptMoves(NamedTuple):
    given: Grows[Longs]
    following: Grows[Longs]
    """For each release, the sources of its kept values and of its follower's, as `KeptStore` takes them."""
    rows: Grows[Longs]
    slots: Grows[Ints]
    """For each decision that is now held back, the row of its kept values, and the slot to store them in."""


@step
def _plan_kept(exchange: _Exchange, places: Longs, moves: _KeptMoves) -> None:
    """List the moves that `_move_column` would make, for kept values. `places` has each decision's row of those."""
    releases, runs, staying = exchange
    given = resized(moves.given, len(releases))
    following = resized(moves.following, len(releases))
    rows = resized(moves.rows, len(runs))
    slots = resized(moves.slots, len(runs))
    for i in range(len(releases)):
        release = releases[i]
        given[i] = places[release.source] if release.source >= 0 else release.source
        following[i] = places[release.following] if release.following >= 0 else release.following
    count = 0
    for run in range(len(runs)):
        if staying[run] >= 0:
            rows[count] = places[staying[run]]
            slots[count] = runs[run].slot
            count += 1
    resized(moves.rows, count)
    resized(moves.slots, count)


class _Places(NamedTuple):
    """Of `DecisionBuffers`."""

    windows: Out[Windows]
    run: Grows[Longs]
    turn: Grows[Longs]


@step
def _place_in_runs(releases: _Releases, runs: RunTable, given: _Places, following: _Places) -> None:
    given_run = resized(given.run, len(releases))
    given_turn = resized(given.turn, len(releases))
    following_run = resized(following.run, len(releases))
    following_turn = resized(following.turn, len(releases))
    for i in range(len(releases)):
        release = releases[i]
        given_run[i] = following_run[i] = release.run
        given_turn[i] = release.turn
        following_turn[i] = release.turn + (release.following != release.source)
        # A key moves to another slot when others leave, so a held window may name its old one.
        given.windows[i].slot = following.windows[i].slot = runs[release.run].slot
