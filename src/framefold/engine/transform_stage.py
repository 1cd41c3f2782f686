"""Running a transform over ordered pieces: its state for each key, its ticks, and the columns that pass it by."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Flags, Longs, Of, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.byte_rows import TextArrays, add_packing, add_unpacking
from framefold.engine.passing import PassingColumn
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CUT, ENDS, ROW
from framefold.engine.reshaping import (
    ElementArrays,
    NewRowArrays,
    NewRows,
    add_ends_apart,
    add_new_elements,
    add_row_elements,
)
from framefold.engine.slots import Slots, record, require, within
from framefold.engine.soundness import LATEST_EDGE, MOST_COUNT
from framefold.engine.transform_state import TransformState
from framefold.parts import END_OF_RUN, Array, Transform
from framefold.parts.buffers import RowBuffers, TextBuffers, TransformedBuffers, longs
from framefold.parts.calling import add_blame
from framefold.parts.durations import LONGEST

_LAST_ROW = record("exists", "time")
"""Of a key's run."""


class RowMaker(Protocol):
    """What the engine needs of a prepared transform."""

    part: Transform
    state_size: int
    is_compiled: bool
    passed_width: int
    """How many numbers of a row pass it by."""

    def add_reading(self, steps: StepTable, piece: PieceBuffers) -> RowBuffers:
        """The columns that it reads."""

    def add_applying(self, steps: StepTable, rows: RowBuffers) -> TransformedBuffers:
        """Its result, checked."""

    def add_passing(self, steps: StepTable, piece: PieceBuffers) -> Buffer:
        """The numbers that pass it by."""

    def add_joining(self, steps: StepTable, made: Buffer, passed: Buffer) -> Buffer:
        """The numbers that later stages get."""

    def texts_of(self, result: TransformedBuffers) -> Mapping[str, TextBuffers]:
        """The text that it made for later stages, by the names of the cells."""


class TransformStage:
    """One transform in a stream, with its state for each key."""

    def __init__(self, slots: Slots, name: str, transform: RowMaker, passed_cells: Sequence[str]) -> None:
        part = transform.part
        self._transform, self._part, self._passed_cells = transform, part, passed_cells
        self._state = TransformState(slots, f"{name}/state", transform.state_size, transform.is_compiled)
        if part.changes_rows or part.holds_rows:
            columns = [*passed_cells, *["numbers"] * (transform.passed_width > 0)]
            self._passing = {each: PassingColumn(slots, f"{name}/passing/{each}", part.period) for each in columns}
            self._last_times = slots.array(None, np.int64)
        if part.holds_rows:
            self._last_rows = slots.array(f"{name}/last", _LAST_ROW)
        if part.assumed_rate:
            self._counts = slots.array(f"{name}/rows", np.int64)

    def check_restored(self, keys: int) -> None:
        """The rest of its state may hold anything: the steps that use it stay within bounds, and times are checked."""
        if self._part.holds_rows and not self._part.assumed_rate:
            times = self._last_rows.rows["time"][:keys]
            require(within(times, -LATEST_EDGE, LATEST_EDGE), "the time of a transform's last row is impossible")
        if self._part.assumed_rate:
            require(within(self._counts.rows[:keys], 0, MOST_COUNT), "a transform's count of rows is impossible")

    def add_steps(self, steps: StepTable, piece: PieceBuffers) -> PieceBuffers:
        """The steps must be run on every piece, in order. They change nothing in `piece`."""
        transform, after = self._transform, piece.like()
        passed = transform.add_passing(steps, piece)
        if self._part.changes_rows or self._part.holds_rows:
            result, passed = self._add_changing(steps, piece, passed, after)
        else:
            result = self._add_applying(steps, piece)
            after.slots, after.marks, after.times = piece.slots, piece.marks, piece.times
            after.texts = {name: piece.texts[name] for name in self._passed_cells}
        after.numbers = transform.add_joining(steps, result.numbers, passed)
        after.texts |= transform.texts_of(result)
        return after

    def _add_applying(self, steps: StepTable, piece: PieceBuffers) -> TransformedBuffers:
        rows = self._transform.add_reading(steps, piece)
        if self._part.holds_rows:
            rows = _add_ticks(steps, piece, rows)
        else:
            rows.times = longs()
            steps.add(_pick_row_times, piece, rows.times)
        with self._state.given_to(steps, piece, rows):
            return self._transform.add_applying(steps, rows)

    def _add_changing(
        self, steps: StepTable, piece: PieceBuffers, passed: Buffer, after: PieceBuffers
    ) -> tuple[TransformedBuffers, Buffer]:
        """Also gives the numbers that pass by, for the new rows. It fills the elements and passing cells of `after`."""
        timed = apart = add_ends_apart(steps, piece)
        if rate := self._part.assumed_rate:
            timed = copy(apart)
            timed.times = longs()
            steps.add(_count_time, apart, 1e9 / rate, self._counts, timed.times)
        result = self._add_applying(steps, timed)
        rows = self._add_new_rows(steps, timed, result)
        add_new_elements(
            steps, apart, NewRows(rows.elements, longs(), longs()) if rate else rows, after, self._last_times
        )

        after.texts = {name: TextBuffers() for name in self._passed_cells}
        passed_on = passed.like()
        buffers: dict[str, tuple[Buffer | TextBuffers, Buffer | TextBuffers]] = {"numbers": (passed, passed_on)}
        buffers |= {name: (piece.texts[name], text) for name, text in after.texts.items()}
        for name, column in self._passing.items():
            source, target = buffers[name]
            packed = column.add_steps(steps, timed, rows, add_packing(steps, source))
            add_unpacking(steps, packed, target, may_be_lists=name.startswith("text/"))
        return result, passed_on

    def _add_new_rows(self, steps: StepTable, apart: PieceBuffers, result: TransformedBuffers) -> NewRows:
        assert result.source is not None
        if not self._part.holds_rows:
            return NewRows(add_row_elements(steps, apart, result.source), longs(), longs())
        given, times = NewRows(result.source, result.times or longs(), result.watermarks or longs()), longs()
        with steps.when(_settle_times, apart, given, self._last_rows, times):
            problem = "gave a row before its run had one, or a time after that of its source, or far from its run's"
            add_blame(steps, self._part, "apply", problem)
        return given._replace(times=times)


def _add_ticks(steps: StepTable, apart: PieceBuffers, rows: RowBuffers) -> RowBuffers:
    """A row for every element."""
    texts = tuple(add_null_texts(steps, apart.marks, text) for text in rows.text)
    spread = RowBuffers(rows.numbers.like(), texts, times=longs(), ticks=Buffer.empty(np.bool_))
    steps.add(_spread_numbers, apart, rows.numbers, spread)
    return spread


def add_null_texts(steps: StepTable, marks: Buffer, text: TextBuffers) -> TextBuffers:
    """The text of some rows, with a null for each element among them whose mark is not just ROW."""
    spread = replace(TextBuffers(), data=text.data)
    steps.add(_spread_text, marks, text, spread)
    return spread


class _TickRoom(NamedTuple):
    numbers: Grows[Doubles2]
    times: Grows[Longs]
    ticks: Grows[Flags]


class _PlaceRoom(NamedTuple):
    starts: Grows[Longs]
    ends: Grows[Longs]
    lists: Grows[Longs]
    null_lists: Grows[Flags]


@step
def _pick_row_times(piece: ElementArrays, picked: Grows[Longs]) -> None:
    times = resized(picked, len(piece.marks))
    row = 0
    for element in range(len(piece.marks)):
        times[row] = piece.times[element]
        row += piece.marks[element] & ROW
    resized(picked, row)


@step
def _count_time(piece: ElementArrays, period: float, counts: Out[Longs], counted: Grows[Longs]) -> None:
    """Each element's time, were a run's rows to come a period apart from 1970 on."""
    times = resized(counted, len(piece.marks))
    for element in range(len(piece.marks)):
        slot = piece.slots[element]
        times[element] = np.int64(counts[slot] * period + 0.001)  # rounded down, as the points of a grid are
        counts[slot] = 0 if piece.marks[element] & (CUT | ENDS) else counts[slot] + (piece.marks[element] & ROW)


@step
def _spread_numbers(piece: ElementArrays, numbers: Doubles2, room: _TickRoom) -> None:
    spread = resized(room.numbers, len(piece.marks))
    times = resized(room.times, len(piece.marks))
    ticks = resized(room.ticks, len(piece.marks))
    row = 0
    for element in range(len(piece.marks)):
        is_row = piece.marks[element] == ROW
        ticks[element] = not is_row
        times[element] = END_OF_RUN if piece.marks[element] & (CUT | ENDS) else piece.times[element]
        for column in range(numbers.shape[1]):
            spread[element, column] = numbers[row, column] if is_row else np.nan
        row += is_row


@step
def _spread_text(marks: Bytes, text: TextArrays, room: _PlaceRoom) -> None:
    are_lists = len(text.lists) > 0
    starts = resized(room.starts, len(text.starts) if are_lists else len(marks))
    ends = resized(room.ends, len(starts))
    lists = resized(room.lists, len(marks) + 1 if are_lists else 0)
    null_lists = resized(room.null_lists, len(marks) if are_lists else 0)
    row = 0
    if are_lists:
        for string in range(len(starts)):
            starts[string] = text.starts[string]
            ends[string] = text.ends[string]
        for element in range(len(marks)):
            lists[element] = text.lists[row]
            null_lists[element] = marks[element] != ROW or (len(text.null_lists) > 0 and text.null_lists[row])
            row += marks[element] == ROW
        lists[len(marks)] = text.lists[row]
        return
    end = 0
    for element in range(len(marks)):
        is_row = marks[element] == ROW
        starts[element] = text.starts[row] if is_row else end
        ends[element] = text.ends[row] if is_row else -1
        end = max(starts[element], ends[element])
        row += is_row


@step
def _settle_times(
    piece: ElementArrays, given: NewRowArrays, last_rows: Out[Annotated[Array, Of(_LAST_ROW)]], settled: Grows[Longs]
) -> bool:
    """Give each new row a time. True if one is wrong: the schedule counts on times near those that clocks let by."""
    times = resized(settled, len(given.elements))
    are_sound = True
    row = 0
    for element in range(len(piece.marks)):
        last = last_rows[piece.slots[element]]
        time = piece.times[element]
        is_row = piece.marks[element] == ROW
        earliest = (min(last.time, time) if last.exists else time) - LONGEST
        if is_row:
            last.exists = 1
            last.time = time
        latest = time if is_row else max(time, last.time) + LONGEST
        while row < len(times) and given.elements[row] == element:
            times[row] = given.times[row] if len(given.times) else last.time
            are_sound &= (last.exists != 0) & (earliest <= times[row]) & (times[row] <= latest)
            row += 1
        if piece.marks[element] & (CUT | ENDS):
            last.exists = 0
            last.time = 0
        elif len(given.watermarks):
            are_sound &= given.watermarks[element] <= time
    return not are_sound
