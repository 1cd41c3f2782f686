"""A fitted rule, and the checks on what it returns, which come before a kernel or a user sees that."""

from collections.abc import Iterable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Doubles2, Ints, Longs, Out, inline
from framefold._support.steps import Buffer, StepTable, step
from framefold.engine.runs import RUN, RunTable
from framefold.engine.schedule import PROGRESS, Progress, Windows
from framefold.parts import Array, Arrays, Decisions, Label, Rule, checks
from framefold.parts.calling import are_bad_codes, check_length, checked_buffer, is_compiled
from framefold.parts.checks import blame
from framefold.parts.compiled import CompiledRule
from framefold.parts.decision_buffers import DecisionBuffers
from framefold.parts.decisions import ARRAYS


class _Checked(NamedTuple):
    """Of `DecisionBuffers`."""

    windows: Windows
    frames: Longs
    offered: Longs
    scores: Doubles2
    probabilities: Doubles2
    label: Ints
    reason: Bytes
    run: Longs
    turn: Longs


_SOUND, _BAD_INDEX, _BOTH_OR_NEITHER, _BAD_NUMBER, _MOVED, _OUTSIDE_RUN, _UNEVEN = range(7)
_FAULTS = (
    "",
    "returned a label that is no class's index, or a reason that is not among the `reasons`",
    "returned a decision with both a label and a reason, or neither (use `withhold`)",
    "returned a probability outside 0 to 1, or a score that is NaN or +inf",
    "changed the `run`, `turn` or `slot` of a decision, or their order",
    "returned a window that lies outside its run",
    "left the arrays of its decisions with different lengths (use `keep`)",
)
_NO_CHOICE = 'returned an index in "{}" that is not among its choices'


class FittedRule:
    def __init__(self, part: Rule, arrays: Arrays, classes: tuple[Label, ...]) -> None:
        self.part, self.arrays = part, arrays
        self.fitted = part.prepare(arrays, classes)
        self.state_size = part.state_size(self.fitted)
        checks.state_size(part, self.state_size)
        self.spans_runs = bool(self.state_size and not part.looks_ahead and part.spans_runs(self.fitted))
        self.columns = dict(part.columns(self.fitted))
        self.stands_alone = not (self.state_size or part.inputs or part.looks_ahead)
        """Whether it needs nothing but the one decision."""

    def apply(self, decisions: Decisions, state: Array, runs: Array, seen: int) -> Decisions:
        """`runs` is the table of the block's runs, and `seen` how many rows there have been."""
        steps, buffers = StepTable(), DecisionBuffers.of(decisions)
        self.add_steps(steps, buffers, Buffer(state), Buffer(runs), _progress_at(seen), choice_counts([self]))
        steps.run()
        return buffers.get()

    def add_steps(
        self,
        steps: StepTable,
        decisions: DecisionBuffers,
        state: Buffer,
        runs: Buffer,
        progress: Array,
        choices: Mapping[str, int],
    ) -> None:
        """The steps change the decisions in place. `progress` is the schedule's.

        `choices` has how many there are for each column that holds an index, whichever rule added it.
        """
        before = decisions.as_now()
        if isinstance(self.part, CompiledRule) and is_compiled(self.part, "apply"):
            method = "apply_steps"
            self.part.apply_steps(self.fitted, steps, decisions, state)
            self._add_checks(steps, before, decisions)
            if self.state_size:
                check_length(steps, self.part, "apply", state, runs)
        else:
            method = "apply"
            decisions.added |= {name: Buffer.empty(dtype_of(choices)) for name, choices in self.columns.items()}
            steps.add(self._call, before, state, decisions.as_now())
        decisions.following = None
        for name in choices.keys() & decisions.added.keys():
            with steps.when(are_bad_codes, decisions.added[name], decisions.label, -1, choices[name]):
                steps.fail(partial(blame, self.part, method, _NO_CHOICE.format(name)))
        fault = np.zeros(1, np.int64)
        with steps.when(_find_fault, decisions, runs, len(decisions.context.reasons), progress, fault):
            steps.fail(lambda: blame(self.part, method, _FAULTS[fault[0]]))

    def _add_checks(self, steps: StepTable, before: DecisionBuffers, after: DecisionBuffers) -> None:
        names = before.added.keys() | self.columns.keys()
        if after.added.keys() != names:
            raise blame(self.part, "apply_steps", f"should leave just these columns in `added`: {sorted(names)}")
        keeps_columns = all(after.added[name] is column for name, column in before.added.items())
        keeps_the_rest = after.kept is before.kept and after.context is before.context
        if after.named() != before.named() or not keeps_columns or not keeps_the_rest:
            raise blame(self.part, "apply_steps", "should change the decisions in place, and replaced a buffer")
        for name, choices in self.columns.items():
            checked_buffer(self.part, "apply", after.added[name], dtype_of(choices))
        if len(set(after.all_buffers())) < len(after.all_buffers()):
            raise blame(self.part, "apply_steps", "should put a buffer of its own in each column of `added`")
        checked_together = [getattr(after, name) for name in _Checked._fields]
        for buffer in after.all_buffers():
            if buffer not in checked_together:
                check_length(steps, self.part, "apply", buffer, after.label)

    def _call(self, before: DecisionBuffers, state: Buffer, after: DecisionBuffers) -> None:
        if len(before):
            after.set(self._applied(before.get(), state.rows))
        else:
            for buffer in after.added.values():
                buffer.clear()

    def _applied(self, decisions: Decisions, state: Array) -> Decisions:
        context, kept = decisions.context, {name: column.type for name, column in decisions.kept.items()}
        before = [getattr(decisions, name) for name in ARRAYS]
        added = {name: column.dtype for name, column in decisions.added.items()}
        result = self.part.apply(self.fitted, decisions, state)
        if type(result) is not Decisions or type(result.label) is not np.ndarray:
            raise blame(self.part, "apply", f"should return Decisions, and returned {type(result).__name__}")
        count, result.context, result.following = result.label.size, context, None
        for name, given in zip(ARRAYS, before, strict=True):
            array = getattr(result, name)
            if array is not given or (given is not None and len(given) != count):
                setattr(result, name, None if given is None else self._like(name, array, given, count))
        if added or self.columns or result.added:
            self._check_added(result, added)
        if kept and any(not _is_column(result.kept.get(name), kind, count) for name, kind in kept.items()):
            raise blame(self.part, "apply", "should leave each of `kept` with its type and a value for each decision")
        return result

    def _like(self, name: str, array: Any, given: Array, count: int) -> Array:
        shape, kinds = (count, *given.shape[1:]), "iu" if given.dtype.kind in "iu" else "f"
        if type(array) is np.ndarray and array.shape == shape:
            if array.dtype == given.dtype:
                return np.require(array, requirements=("C", "A", "W"))
            if array.dtype.kind in kinds and not given.dtype.names:
                cast = np.ascontiguousarray(array, given.dtype)
                if kinds == "f" or (cast == array).all():
                    return cast
        kind = "the engine's records" if given.dtype.names else given.dtype
        raise blame(self.part, "apply", f"should return `{name}` as {kind} of the shape {shape}")

    def _check_added(self, result: Decisions, earlier: dict[str, Any]) -> None:
        kinds = earlier | {name: dtype_of(choices) for name, choices in self.columns.items()}
        if result.added.keys() != kinds.keys():
            raise blame(self.part, "apply", f"should leave just these columns in `added`: {sorted(kinds)}")
        for name, kind in kinds.items():
            result.added[name] = self._like(name, result.added[name], np.empty(0, kind), len(result))


def choice_counts(rules: Iterable[FittedRule]) -> dict[str, int]:
    """For each column that some rules add and that holds an index."""
    return {name: len(choices) for rule in rules for name, choices in rule.columns.items() if choices is not None}


def are_sound(arrays: Arrays, reasons: int, seen: int) -> bool:
    """Whether the arrays of some decisions, each of a run of its own, pass the checks on what a rule returns."""
    order = np.arange(len(arrays["label"]))
    runs = np.zeros(len(order), RUN)
    runs["slot"] = arrays["windows"]["slot"]
    steps, fault = StepTable(), np.zeros(1, np.int64)
    steps.add(_find_fault, SimpleNamespace(**arrays, run=order, turn=order), runs, reasons, _progress_at(seen), fault)
    steps.run()
    return not fault[0]


def _progress_at(seen: int) -> Array:
    progress = np.zeros(1, PROGRESS)
    progress["seen"] = seen
    return progress


def dtype_of(choices: tuple[Label, ...] | None) -> Any:
    """How a column that a rule adds is held."""
    return np.float64 if choices is None else np.int32


def _is_column(column: Any, kind: Any, count: int) -> bool:
    return isinstance(column, pa.Array) and column.type == kind and len(column) == count


@step
def _find_fault(decisions: _Checked, runs: RunTable, reasons: int, progress: Progress, fault: Out[Longs]) -> bool:
    seen = progress[0].seen + max(progress[0].row, progress[0].rows_begun)
    fault[0] = _fault(decisions, runs, reasons, seen)
    return bool(fault[0])


@inline
def _fault(decisions: _Checked, runs: RunTable, reasons: int, seen: int) -> int:
    windows, frames, offered, scores, probabilities, label, reason, run, turn = decisions
    if not len(label) == len(windows) == len(frames) == len(offered) == len(scores) == len(probabilities):
        return _UNEVEN
    if not len(label) == len(reason) == len(run) == len(turn):
        return _UNEVEN
    classes = scores.shape[1]
    for i in range(len(label)):
        window, sound = windows[i], True
        if not -1 <= label[i] < classes or reason[i] >= reasons:
            return _BAD_INDEX
        if (label[i] < 0) != (reason[i] > 0):
            return _BOTH_OR_NEITHER
        for c in range(classes):
            sound &= (probabilities[i, c] >= 0.0) & (probabilities[i, c] <= 1.0 + 1e-9) & (scores[i, c] < np.inf)
        if not sound:
            return _BAD_NUMBER
        if not 0 <= run[i] < len(runs) or runs[run[i]].slot != window.slot or (i and turn[i] <= turn[i - 1]):
            return _MOVED
        if not 0 <= window.start_row <= window.end_row <= window.last + 1 <= seen:
            return _OUTSIDE_RUN
    return _SOUND
