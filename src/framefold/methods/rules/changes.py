"""Emitting changes only."""

from typing import Literal, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Flags, Ints, Longs, Out, inline
from framefold.methods.rules import debouncing, spans
from framefold.parts import Array, Arrays, Growth, Label
from framefold.parts.compiled import Buffer, CompiledRule, DecisionBuffers, Grows, StepTable, Windows, resized, step
from framefold.parts.durations import Extent

_STRETCH = np.dtype([(name, np.int64) for name in ("windows", "start_row", "start_frame", "start_time", "has_earlier")])
"""The state of a run begins with this record of its open stretch. The sum of each class's probabilities follows."""
_FIELDS = _STRETCH.itemsize // 8
_HAS_DECIDED, _LABEL, _REASON, _FIRST_CHOICE = range(4)
"""The state of a run where stretches are given at their start. All but the first are of its latest decision."""
_MOST_CHOICES = 6


class Changes(CompiledRule):
    """Gives one decision for each stretch of windows that have the same label, reason and action."""

    kind = "changes"
    judged = False
    span_state_size = spans.STATE_SIZE
    tunable = ("least",)

    emit: Literal["ended", "started"] = "ended"
    """Give each stretch when it is over, from its start to its end; or at once, as its first window."""
    least: Extent | None = None
    """How long a change must last to count: a duration, or a number of windows. A shorter one becomes part of the
    stretch before it. The start and the end of an alarm always count."""

    @property
    def needs_time(self) -> bool:
        return isinstance(self.least, str)

    @property
    def looks_ahead(self) -> bool:
        return self.emit == "ended"

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> int:
        return len(classes)

    def state_size(self, fitted: int) -> int:
        return self._own_state_size(fitted) + (debouncing.state_size(fitted) if self.least else 0)

    def swapped_state(self, earlier: int, fitted: int, state: Array, growth: Growth) -> Array:
        own, of_debouncing = np.split(state, [self._own_state_size(earlier)], axis=1)
        if self.looks_ahead:
            own = np.hstack([own[:, :_FIELDS], growth.widen(own[:, _FIELDS:], 0.0)])
        else:
            own[:, _LABEL] = growth.relabel(own[:, _LABEL])
        return np.hstack([own, debouncing.carried(of_debouncing, growth)]) if self.least else own

    def apply_steps(self, fitted: int, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        has_spans = decisions.following and decisions.start_char
        flips = _add_marking(steps, decisions, state) if has_spans else None  # before debouncing changes any label
        if self.least:
            changes, weights = debouncing.add_debouncing(
                steps, self.least, decisions, state, self._own_state_size(fitted)
            )
        else:
            changes, weights = _add_marking(steps, decisions, state), Buffer.empty(np.int64)
        if decisions.following:
            steps.add(_merge, changes, weights, decisions.run, state, decisions.windows, decisions.probabilities)
        if flips:
            spans.add_spans(steps, flips, changes, decisions, state)
        decisions.keep(steps, changes)

    def _own_state_size(self, classes: int) -> int:
        return _FIELDS + classes if self.looks_ahead else _FIRST_CHOICE + _MOST_CHOICES


def _add_marking(steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> Buffer:
    """Whether each decision starts a stretch or, where the following ones are known, ends one."""
    choices = [name for name, column in decisions.added.items() if column.dtype.kind == "i"][:_MOST_CHOICES]
    changes = Buffer.empty(np.bool_)
    if following := decisions.following:
        steps.add(_mark_ends, decisions, following, changes)
        for name in choices:
            steps.add(_mark_last_choices, decisions.added[name], following.added[name], changes)
    else:
        steps.add(_mark_starts, decisions, state, changes)
        for place, name in enumerate(choices, _FIRST_CHOICE):
            steps.add(_mark_new_choices, decisions.added[name], place, decisions.run, state, changes)
    return changes


class _Verdicts(NamedTuple):
    label: Ints
    reason: Bytes
    run: Longs
    turn: Longs


@inline
def _remember(state: Doubles2, run: int, place: int, value: float) -> bool:
    """Gives whether it differs from the value before."""
    differs = bool(state[run, place] != value)
    state[run, place] = value
    return differs


@step
def _mark_starts(decisions: _Verdicts, state: Out[Doubles2], results: Grows[Flags]) -> None:
    starts = resized(results, len(decisions.run))
    for i in range(len(starts)):
        run = decisions.run[i]
        starts[i] = _remember(state, run, _HAS_DECIDED, 1.0)
        starts[i] |= _remember(state, run, _LABEL, float(decisions.label[i]))
        starts[i] |= _remember(state, run, _REASON, float(decisions.reason[i]))


@step
def _mark_new_choices(choice: Ints, place: int, run: Longs, state: Out[Doubles2], starts: Out[Flags]) -> None:
    for i in range(len(starts)):
        starts[i] |= _remember(state, run[i], place, float(choice[i]))


@step
def _mark_ends(decisions: _Verdicts, following: _Verdicts, results: Grows[Flags]) -> None:
    ends = resized(results, len(decisions.run))
    for i in range(len(ends)):
        ends[i] = following.turn[i] == decisions.turn[i]
        ends[i] |= following.label[i] != decisions.label[i]
        ends[i] |= following.reason[i] != decisions.reason[i]


@step
def _mark_last_choices(choice: Ints, following: Ints, ends: Out[Flags]) -> None:
    for i in range(len(ends)):
        ends[i] |= following[i] != choice[i]


@step
def _merge(
    ends: Flags, weights: Longs, run: Longs, state: Out[Doubles2], windows: Out[Windows], probabilities: Out[Doubles2]
) -> None:
    """Give each decision that ends a stretch the start and the mean probabilities of that stretch.

    `weights` says how many windows each decision stands for. If it is empty, each stands for one.
    """
    for i in range(len(run)):
        stretch = state[run[i]][:_FIELDS].view(_STRETCH)[0]
        sums = state[run[i]][_FIELDS:]
        window = windows[i]
        weight = weights[i] if len(weights) else 1
        if weight and not stretch.windows:
            # Windows overlap and stretches must not, so one starts no sooner than the one before it ended.
            stretch.start_row = max(window.start_row, stretch.start_row)
            stretch.start_frame = max(window.start_frame, stretch.start_frame)
            if not stretch.has_earlier or window.start_time > stretch.start_time:
                stretch.start_time = window.start_time
        stretch.windows += weight
        for c in range(probabilities.shape[1]):
            sums[c] += weight * probabilities[i, c]
        if not ends[i]:
            continue

        for c in range(probabilities.shape[1]):
            probabilities[i, c] = min(sums[c] / stretch.windows, 1.0)
            sums[c] = 0.0
        window.start_row = stretch.start_row
        window.start_frame = stretch.start_frame
        window.start_time = stretch.start_time
        window.complete = 1
        stretch.windows = 0
        stretch.start_row = window.end_row
        stretch.start_frame = window.end_frame
        stretch.start_time = window.end_time
        stretch.has_earlier = 1
