"""Finding the changes that last, for the rule `changes`.

A window's *verdict* is its label, its reason and its choices, such as its action. Consecutive windows with a verdict
other than the open stretch's are a *candidate*. Once that has lasted long enough it is confirmed, and becomes the
open stretch from its first window on. The windows of a candidate that ends sooner stay in the stretch before.
"""

from typing import Any, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles, Doubles2, Flags, Ints, Longs, Out, inline
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import RowBytes
from framefold.errors import RecipeError
from framefold.parts import WINDOW, Array, Growth
from framefold.parts.compiled import Buffer, DecisionBuffers, Grows, StepTable, Windows, resized, step
from framefold.parts.durations import length

_COUNTS = np.dtype(
    [(name, np.int64) for name in ("has_window", "has_stretch", "verdict", "alarm", "candidate", "windows", "since")]
)
"""`verdict` and `alarm` are the open stretch's. The last three are the candidate's verdict, length and start time."""
_WINDOW_WORDS = WINDOW.itemsize // 8
_FIRST, _BEFORE, _LATEST, _SUMS = (_COUNTS.itemsize // 8 + place * _WINDOW_WORDS for place in range(4))
"""After the counts, a run's state has three windows: the candidate's first, the one before that, and the latest.
Then come the sums of the candidate's probabilities, and the columns of the open stretch's latest window."""
_MOST_ADDED = 12
_RECALLED = ("label", "reason", "frames", "offered", "scores")
_MULTIPLIER = 1_000_003
_REASONS, _CHOICES = 2**8, 2**32
"""A verdict is its reason + _REASONS × (its label + 1) + _CHOICES × a hash of its choices."""


class Debounced(NamedTuple):
    changes: Buffer
    """Whether each decision starts a stretch or, where the rule looks ahead, ends one."""
    weights: Buffer
    """How many windows each decision's probabilities are the mean of: 0 outside the open stretch."""


def state_size(classes: int) -> int:
    return _SUMS + 2 * classes + len(_RECALLED) - 1 + _MOST_ADDED


def carried(state: Array, growth: Growth) -> Array:
    """The state of some runs, for a model with more classes."""
    classes = len(growth.places)
    lengths = [_FIRST, _SUMS - _FIRST, classes, 1, len(_RECALLED) - 2, classes]
    counts, windows, sums, label, others, scores, added = map(np.copy, np.split(state, np.cumsum(lengths), axis=1))
    for name in ("verdict", "candidate"):
        verdicts = counts.view(_COUNTS)[name]
        labels = verdicts % _CHOICES // _REASONS - 1
        verdicts += _REASONS * (growth.relabel(labels) - labels)
    label.view(np.int32)[:, 0] = growth.relabel(label.view(np.int32)[:, 0])
    return np.hstack([counts, windows, growth.widen(sums, 0.0), label, others, growth.widen(scores, -np.inf), added])


def add_debouncing(
    steps: StepTable, least: int | str, decisions: DecisionBuffers, state: Buffer, offset: int
) -> Debounced:
    """Each run has `state_size` numbers of state, from `offset` on. A decision that ends a stretch gets its verdict."""
    if len(decisions.added) > _MOST_ADDED:
        raise RecipeError(f"changes.least: the other rules add over {_MOST_ADDED} columns. Leave one out.")
    result = Debounced(Buffer.empty(np.bool_), Buffer.empty(np.int64))
    block = _add_verdicts(steps, decisions)
    following = _add_verdicts(steps, decisions.following) if decisions.following else block
    setting = _Setting(length(least), isinstance(least, str), bool(decisions.following), offset)
    steps.add(_debounce, block, following, setting, state, result)
    if decisions.following:
        word = offset + _SUMS + len(decisions.context.classes)
        for column in [*(getattr(decisions, name) for name in _RECALLED), *decisions.added.values()]:
            steps.add(_recall, decisions.run, result.weights, state, word, column)
            word += column.shape[0] if column.shape else 1
    return result


class _Setting(NamedTuple):
    least: int
    by_time: bool
    looks_ahead: bool
    offset: int


class _Block(NamedTuple):
    windows: Out[Windows]
    probabilities: Out[Doubles2]
    run: Longs
    turn: Longs
    verdict: Longs
    alarm: Ints
    """Empty if no rule raises alarms."""


class _Results(NamedTuple):
    changes: Grows[Flags]
    weights: Grows[Longs]


def _add_verdicts(steps: StepTable, decisions: DecisionBuffers) -> _Block:
    verdict = Buffer.empty(np.int64)
    steps.add(_hash_labels, decisions.label, decisions.reason, verdict)
    for column in decisions.added.values():
        if column.dtype.kind == "i":
            steps.add(_hash_choices, column, verdict)
    alarm = decisions.added.get("alarm")
    alarm = alarm if alarm is not None and alarm.dtype.kind == "i" else Buffer.empty(np.int32)
    buffers: list[Any] = [decisions.windows, decisions.probabilities, decisions.run, decisions.turn, verdict, alarm]
    return _Block(*buffers)


@step
def _hash_labels(label: Ints, reason: Bytes, results: Grows[Longs]) -> None:
    verdict = resized(results, len(label))
    for i in range(len(label)):
        verdict[i] = _REASONS * (label[i] + 1) + reason[i]


@step
def _hash_choices(choice: Ints, verdict: Out[Longs]) -> None:
    for i in range(len(verdict)):
        verdict[i] += (verdict[i] // _CHOICES * _MULTIPLIER + choice[i]) * _CHOICES


@inline
def _window_at(words: Doubles, place: int) -> Any:
    return words[place : place + _WINDOW_WORDS].view(WINDOW)[0]


@inline
def _copy_start(source: Any, target: Any) -> None:
    target.start_row = source.start_row
    target.start_frame = source.start_frame
    target.start_time = source.start_time


@inline
def _copy_end(source: Any, target: Any) -> None:
    target.end_row = source.end_row
    target.end_frame = source.end_frame
    target.end_time = source.end_time


@inline
def _is_alarm(block: _Block, i: int) -> bool:
    return len(block.alarm) > 0 and block.alarm[i] == 1


@inline
def _continues_candidate(block: _Block, i: int, counts: Any) -> bool:
    return bool(counts.windows > 0 and block.verdict[i] == counts.candidate)


@inline
def _candidate_start(block: _Block, i: int, counts: Any, latest: Any) -> int:
    """Windows overlap and stretches must not, so one starts no sooner than the window before it ended."""
    if _continues_candidate(block, i, counts):
        return counts.since  # type: ignore[no-any-return]
    start: int = block.windows[i].start_time
    return max(start, latest.end_time) if counts.has_window else start


@inline
def _confirms(block: _Block, i: int, counts: Any, latest: Any, setting: _Setting) -> bool:
    """Whether a new stretch is confirmed, if this window comes next. An alarm starts or ends one at once."""
    if counts.has_stretch and block.verdict[i] == counts.verdict:
        return False
    windows = counts.windows + 1 if _continues_candidate(block, i, counts) else 1
    duration = block.windows[i].end_time - _candidate_start(block, i, counts, latest)
    return bool((duration if setting.by_time else windows) >= setting.least or _is_alarm(block, i) != counts.alarm)


@inline
def _add_to_candidate(block: _Block, i: int, counts: Any, words: Doubles) -> None:
    sums = words[_SUMS:]
    if not _continues_candidate(block, i, counts):
        latest = _window_at(words, _LATEST)
        counts.since = _candidate_start(block, i, counts, latest)
        counts.candidate = block.verdict[i]
        counts.windows = 0
        _copy_end(latest, _window_at(words, _BEFORE))
        if counts.has_stretch or not counts.has_window:  # a run's first stretch takes in all that came before
            _copy_start(block.windows[i], _window_at(words, _FIRST))
    for c in range(block.probabilities.shape[1]):
        sums[c] = block.probabilities[i, c] + (sums[c] if counts.windows else 0.0)
    counts.windows += 1


@inline
def _confirm(block: _Block, i: int, counts: Any, words: Doubles) -> None:
    """The candidate becomes the open stretch, and this decision stands for all its windows."""
    _copy_start(_window_at(words, _FIRST), block.windows[i])
    for c in range(block.probabilities.shape[1]):
        block.probabilities[i, c] = min(words[_SUMS + c] / counts.windows, 1.0)
    counts.has_stretch = 1
    counts.verdict = block.verdict[i]
    counts.alarm = _is_alarm(block, i)
    counts.windows = 0


@step
def _debounce(block: _Block, following: _Block, setting: _Setting, state: Out[Doubles2], results: _Results) -> None:
    changes = resized(results.changes, len(block.run))
    weights = resized(results.weights, len(block.run))
    for i in range(len(block.run)):
        words = state[block.run[i]][setting.offset :]
        counts = words[:_FIRST].view(_COUNTS)[0]
        latest = _window_at(words, _LATEST)
        is_last = setting.looks_ahead and following.turn[i] == block.turn[i]
        starts = _confirms(block, i, counts, latest, setting) or (is_last and not counts.has_stretch)
        if counts.has_stretch and block.verdict[i] == counts.verdict:
            counts.windows = 0
            weights[i] = 1
        else:
            _add_to_candidate(block, i, counts, words)
            weights[i] = counts.windows if starts else 0
        if starts:
            _confirm(block, i, counts, words)
        _copy_end(block.windows[i], latest)
        counts.has_window = 1

        changes[i] = is_last if setting.looks_ahead else starts
        if setting.looks_ahead and not is_last and counts.has_stretch:
            changes[i] = _confirms(following, i, counts, latest, setting)
            if changes[i] and _continues_candidate(following, i, counts):
                _copy_end(_window_at(words, _BEFORE), block.windows[i])


@step
def _recall(run: Longs, weights: Longs, state: Out[RowBytes], word: int, column: Out[RowBytes]) -> None:
    """Give each window of a candidate the value that the open stretch's latest window had in a column."""
    size = column.shape[1]
    for i in range(len(run)):
        saved = run[i] * state.shape[1] + 8 * word
        if weights[i]:
            move_bytes(state, saved, column, i * size, size)
        else:
            move_bytes(column, i * size, state, saved, size)
