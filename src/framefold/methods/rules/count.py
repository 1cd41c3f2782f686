"""A label for as long as enough of a key's latest decisions had it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from framefold._support.kernels import Bytes, Doubles, Doubles2, Flags, Ints, Longs, Out, inline
from framefold.parts import Array, Arrays, Growth, Label
from framefold.parts.class_names import class_index
from framefold.parts.compiled import Buffer, CompiledRule, DecisionBuffers, StepTable, step
from framefold.parts.rule import TruthFilter

_NEXT, _RINGS = range(2)
"""A run's state has its next place in two rings: whether each decision had the label, and its probability."""


class Count(CompiledRule):
    """Gives `label` while at least `least` of a key's `last` decisions had it, and otherwise never.

    The label's probability becomes the `least`-th highest that it had among them.
    """

    kind = "count"
    reasons = ("too_few",)
    tunable = ("least",)

    label: str | int | bool = Field(examples=["a"])
    """The class to count."""
    least: int = Field(1, ge=1)
    """How many of the decisions must have had it."""
    last: int = Field(ge=1, le=10_000, examples=[4])
    """How many of a run's latest decisions are counted, with the one at hand."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.least > self.last:
            raise ValueError(f"least ({self.least}) is above last ({self.last}), so it could never be met. Lower it")
        return self

    def check(self, window: Mapping[str, Any]) -> None:
        if window["kind"] in ("session", "sequence") and "hop" not in window:
            raise ValueError(
                f'the rule "count" needs several decisions in a run, and a {window["kind"]} window gives one. '
                'Set window.kind = "row" or "sliding"'
            )

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> int:
        return class_index(self.label, classes, "decision.count.label")

    def state_size(self, fitted: int) -> int:
        return _RINGS + 2 * self.last

    def swapped_state(self, earlier: int, fitted: int, state: Array, growth: Growth) -> Array:
        return state

    def apply_steps(self, fitted: int, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        context = decisions.context
        is_fault = np.isin(np.arange(256), context.input_faults)
        setting = _Setting(fitted, self.least, self.last, context.reasons.index("too_few"), is_fault)
        steps.add(_count, setting, decisions, state, np.empty(self.least))

    def truth_filter(self, fitted: int) -> TruthFilter:
        recent = np.empty((0, 2), np.int64)  # the truth and the run of the latest windows of earlier blocks

        def counted(truth: Array, runs: Array) -> Array:
            nonlocal recent
            windows = np.concatenate([recent, np.column_stack([truth, runs])])
            own, recent = np.arange(len(recent), len(windows)), windows[-self.last :]
            firsts = np.maximum(own + 1 - self.last, np.searchsorted(windows[:, 1], runs))
            totals = np.append(0, np.cumsum(windows[:, 0] == fitted))
            return np.where(totals[own + 1] - totals[firsts] >= self.least, fitted, truth)

        return counted


class _Setting(NamedTuple):
    label: int
    least: int
    last: int
    too_few: int
    is_fault: Flags
    """For each reason, whether the check of input gives it."""


class _Decisions(NamedTuple):
    scores: Doubles2
    probabilities: Out[Doubles2]
    label: Out[Ints]
    reason: Out[Bytes]
    run: Longs


@inline
def _nth_highest(values: Doubles, highest: Doubles) -> float:
    """`highest` is room for the n highest, in falling order."""
    highest[:] = 0.0
    for value in values:
        place = len(highest)
        while place and value > highest[place - 1]:
            place -= 1
            if place + 1 < len(highest):
                highest[place + 1] = highest[place]
            highest[place] = value
    return float(min(highest[-1], 1.0))


@inline
def _runner_up(scores: Doubles, probabilities: Doubles, label: int) -> int:
    """The likeliest other class, or -1 if all are ruled out."""
    best = -1
    for c in range(len(scores)):
        if c == label or scores[c] == -np.inf:
            continue
        if best < 0 or (probabilities[c], scores[c]) > (probabilities[best], scores[best]):
            best = c
    return best


@inline
def _set_probability(probabilities: Doubles, label: int, probability: float, runner_up: int) -> None:
    """The other classes share the rest as they did before."""
    probabilities[label] = 0.0
    others = probabilities.sum()
    for c in range(len(probabilities)):
        share = probabilities[c] / others if others > 0.0 else 1.0 * (c == runner_up)
        probabilities[c] = share * (1.0 - probability)
    probabilities[label] = probability


@step
def _count(setting: _Setting, decisions: _Decisions, state: Out[Doubles2], highest: Out[Doubles]) -> None:
    label, least, last = setting.label, setting.least, setting.last
    for i in range(len(decisions.run)):
        own = state[decisions.run[i]]
        had = own[_RINGS : _RINGS + last]
        chances = own[_RINGS + last :]
        place = int(own[_NEXT]) if 0 <= own[_NEXT] < last else 0
        own[_NEXT] = place + 1
        had[place] = decisions.label[i] == label
        chances[place] = decisions.probabilities[i, label] if decisions.label[i] >= 0 else 0.0
        if setting.is_fault[decisions.reason[i]]:
            continue

        runner_up = _runner_up(decisions.scores[i], decisions.probabilities[i], label)
        if had.sum() >= least:
            decisions.label[i] = label
            decisions.reason[i] = 0
        elif decisions.label[i] == label:
            decisions.label[i] = runner_up
            decisions.reason[i] = 0 if runner_up >= 0 else setting.too_few
        if decisions.label[i] >= 0 and runner_up >= 0:
            probability = _nth_highest(chances, highest)
            _set_probability(decisions.probabilities[i], label, probability, runner_up)
