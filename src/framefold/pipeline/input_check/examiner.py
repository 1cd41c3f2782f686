"""Following the readings of a stream's keys, and examining them whenever a window ends.

Only some rows are looked at: the *samples*. A key is examined over a *span* of samples, which is about a window long,
and moves on by half a span at a time.
"""

from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles, Doubles2, Floats2, Ints, Longs, Of, Out, inline, kernel
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.grid import Grid
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CUT, ROW
from framefold.engine.schedule import Progress, Windows
from framefold.engine.settings import Row, Window
from framefold.engine.slots import Slots, record
from framefold.errors import FileError
from framefold.parts import WINDOW, Array
from framefold.pipeline.input_check.faults import REASONS, examine
from framefold.pipeline.input_check.profile import Limits
from framefold.pipeline.input_check.summaries import (
    FIELDS,
    KEY,
    STILL,
    KeyState,
    add_sample,
    end_half,
    is_ordinary,
    start_run,
    summary_width,
    tabulate,
    write_summary,
)

FINDING = record("fault", "first", "end", "amount")
"""A fault, or 0 for none; the checked columns that have it, from `first` to before `end`; and by how much."""
EACH_ROW, LAST_SPAN, WHOLE_RUN = range(3)
"""What a window is judged by: its one row, its key's last span of samples, or its whole run so far."""
_PLACE = record("element", "row", "extent")
"""How far through a piece the examiner is, and what windows are judged by."""
_Places = Annotated[Array, Of(_PLACE)]
_GOLDEN = 40503  # 2**16 over the golden ratio


class Findings(NamedTuple):
    """For each of some windows."""

    found: Buffer
    summaries: Buffer
    """With no columns, unless they were asked for."""


class _Findings(NamedTuple):
    found: Grows[Annotated[Array, Of(FINDING)]]
    summaries: Grows[Doubles2]


class _Piece(NamedTuple):
    slots: Ints
    marks: Bytes
    times: Longs
    numbers: Doubles2


class _Work(NamedTuple):
    place: _Places
    scratch: Doubles
    table: Floats2
    longest_still: Doubles
    """Empty unless summaries were asked for."""


class Examiner:
    """Each piece needs the steps of `add_examining` for its windows as they end, and then those of `add_finishing`."""

    def __init__(self, slots: Slots, limits: Limits, window: Window, summarises: bool = False) -> None:
        self._limits = limits
        columns, sensors = len(limits.columns), len(limits.sensors)
        padded, table = limits.bounds.shape[1], np.zeros((columns + sensors + 1, 5), np.float32)
        self._work = _Work(np.zeros(1, _PLACE), np.zeros(columns), table, np.zeros(columns * summarises))
        self._extent = EACH_ROW if isinstance(window, Row) else LAST_SPAN if Grid.of(window).size else WHOLE_RUN
        self._work.place["extent"] = self._extent
        # A row that is a window alone leaves nothing behind, so all keys can use one slot.
        self._slots = Slots() if self._extent == EACH_ROW else slots
        self._state = SimpleNamespace(
            skips=self._slots.array("input/skips", np.int32),
            keys=self._slots.array("input/keys", KEY),
            filling=self._slots.array("input/filling", np.float32, FIELDS, padded),
            tables=self._slots.array("input/tables", np.float32, 1 + summarises, *table.shape),
        )
        self._slots.extend(int(self._extent == EACH_ROW))
        self._summary_width = summary_width(limits) if summarises else 0

    @property
    def longest_still(self) -> Array:
        """For each column, the most samples in a row that were equal, in any key."""
        return self._work.longest_still

    def add_examining(self, steps: StepTable, piece: PieceBuffers, windows: Buffer, progress: Array) -> Findings:
        """`progress` is the schedule's, which has the number of the piece's first row."""
        findings = Findings(Buffer.empty(FINDING), Buffer.empty(np.float64, self._summary_width))
        if self._extent == EACH_ROW:
            steps.add(_examine_rows, piece, windows, progress, self._state, self._limits, self._work, findings)
        else:
            steps.add(_scan, piece, windows, progress, False, self._state, self._limits, self._work, findings)
        return findings

    def add_finishing(self, steps: StepTable, piece: PieceBuffers, progress: Array) -> None:
        """Take in the rows after the piece's last window."""
        if self._extent == EACH_ROW:
            return
        windows, findings = Buffer.empty(WINDOW), Findings(Buffer.empty(FINDING), Buffer.empty(np.float64, 0))
        with steps.when(_has_more, piece.marks, self._work.place):
            steps.add(_scan, piece, windows, progress, True, self._state, self._limits, self._work, findings)

    def check_restored(self) -> None:
        keys = self._state.keys.rows[: self._slots.count]
        faults = np.array([keys["fault"], keys["earlier_fault"]])
        known = (faults >= 0) & (faults <= len(REASONS))
        if not (known & (keys["first"] >= 0) & (keys["end"] <= len(self._limits.columns))).all():
            raise FileError("what it has found of a key's readings is impossible")


@kernel
def _examine(state: KeyState, slot: int, limits: Limits, work: _Work) -> None:
    examine(work.table, state.filling[slot, STILL], limits, work.scratch, state.keys[slot])


@inline
def _offset(sample: int, stride: int) -> int:
    """Where among its `stride` rows a sample lies. A fixed place could keep step with a gait, and see only peaks."""
    return ((sample * _GOLDEN & 0xFFFF) * stride) >> 16


@inline
def _add_sample(state: KeyState, slot: int, readings: Doubles, time: int, limits: Limits, work: _Work) -> None:
    add_sample(state, slot, readings, time, limits)
    for c in range(len(work.longest_still)):
        work.longest_still[c] = max(work.longest_still[c], state.filling[slot, STILL, c])


@inline
def _take_sample(state: KeyState, slot: int, readings: Doubles, time: int, limits: Limits, work: _Work) -> None:
    extent, sampling, key = work.place[0].extent, limits.sampling[0], state.keys[slot]
    if key.ended:
        start_run(state, slot)
    offset = _offset(key.samples, sampling.stride)
    _add_sample(state, slot, readings, time, limits, work)
    if extent == LAST_SPAN and key.samples >= sampling.half:
        if not key.has_span:
            key.fault = 0
        end_half(state, slot, len(limits.columns), work.table)
        _examine(state, slot, limits, work)
        key.sound_samples = 0 if key.fault else key.sound_samples + sampling.half
        key.earlier_fault = key.fault or key.earlier_fault
    key.rows_since = sampling.stride - offset + _offset(key.samples, sampling.stride)
    state.skips[slot] = key.rows_since - 1


@inline
def _holds_earlier_fault(key: Any, window: Any, limits: Limits) -> bool:
    """Whether a window that is longer than a span reaches back over the whole of one that had a fault."""
    sampling = limits.sampling[0]
    rows_back = (key.samples + key.sound_samples + 2 * sampling.half) * sampling.stride
    return bool(key.earlier_fault and window.end_row - window.start_row >= rows_back)


@inline
def _skip(slots: Ints, marks: Bytes, first: int, end: int, skips: Ints) -> int:
    """Pass over the plain rows that are no samples, which are most. Gives how many elements those were."""
    for element in range(first, end):
        slot = np.uint32(slots[np.uint64(element)])
        if marks[np.uint64(element)] != ROW or skips[slot] <= 0:
            return element - first
        skips[slot] -= 1
    return end - first


@inline
def _copy_finding(source: Any, target: Any) -> None:
    target.fault = source.fault
    target.first = source.first
    target.end = source.end
    target.amount = source.amount


@inline
def _judge(state: KeyState, slot: int, window: Any, limits: Limits, work: _Work, found: Any, summary: Doubles) -> None:
    """Write what is found of a window whose rows have all been taken in, and its summary if there is room for one."""
    key = state.keys[slot]
    if not key.has_span:
        key.fault = 0  # what an earlier window or a peek found must make no difference
        tabulate(state.filling[slot], len(limits.columns), work.table)
        _examine(state, slot, limits, work)
    _copy_finding(key, found)
    if _holds_earlier_fault(key, window, limits):
        found.fault = key.earlier_fault
    if len(summary):
        write_summary(state, slot, len(limits.columns), work.table, summary)


@step
def _examine_rows(
    piece: _Piece,
    windows: Windows,
    progress: Progress,
    state: KeyState,
    limits: Limits,
    work: _Work,
    findings: _Findings,
) -> None:
    """For rows that are each a window."""
    found = resized(findings.found, len(windows))
    summaries = resized(findings.summaries, len(windows))
    for w in range(len(windows)):
        readings = piece.numbers[windows[w].last - progress[0].seen]
        if not summaries.shape[1] and is_ordinary(readings, limits):
            found[w].fault = 0
            continue
        start_run(state, 0)
        _add_sample(state, 0, readings, 0, limits, work)
        _judge(state, 0, windows[w], limits, work, found[w], summaries[w])


@step
def _has_more(marks: Bytes, places: Out[_Places]) -> bool:
    """Whether some of the piece has not been taken in. If all has, the next piece can start."""
    place = places[0]
    if place.element < len(marks):
        return True
    place.element = 0
    place.row = 0
    return False


@step
def _scan(
    piece: _Piece,
    windows: Windows,
    progress: Progress,
    is_last: bool,
    state: KeyState,
    limits: Limits,
    work: _Work,
    findings: _Findings,
) -> None:
    """Take in the rows up to each window's last, and then examine its key."""
    found = resized(findings.found, len(windows))
    summaries = resized(findings.summaries, len(windows))
    slots, marks, times, numbers = piece
    place = work.place[0]
    element, row = place.element, place.row
    for w in range(len(windows) + is_last):
        stop = windows[w].last + 1 - progress[0].seen if w < len(windows) else len(marks) + 1
        while row < stop and element < len(marks):
            skipped = _skip(slots, marks, element, min(len(marks), element + stop - row), state.skips)
            element, row = element + skipped, row + skipped
            if row == stop or element == len(marks):
                break
            slot = slots[element]
            if marks[element] & CUT:  # the sums stay until the next row, as the run's last window may be still to come
                state.keys[slot].ended = 1
                state.skips[slot] = 0
            if marks[element] & ROW:
                if state.skips[slot] > 0:
                    state.skips[slot] -= 1
                else:
                    _take_sample(state, slot, numbers[row], times[element], limits, work)
                row += 1
            element += 1
        if w == len(windows):
            break
        _judge(state, windows[w].slot, windows[w], limits, work, found[w], summaries[w])
    place.element = 0 if is_last else element
    place.row = 0 if is_last else row
