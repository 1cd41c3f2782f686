"""Deciding as soon as a growing window is sure enough."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from framefold._support.kernels import Doubles2, Flags, Ints, Longs, Out
from framefold._support.steps import computed
from framefold.methods.rules.ladders import RATES, ladder_of, thresholds_at
from framefold.parts import Array, Arrays, Growth, HeldOut, Label, stored
from framefold.parts.compiled import Buffer, CompiledRule, DecisionBuffers, Grows, StepTable, Windows, resized, step


class Early(CompiledRule):
    """Gives one decision for each run: the first that is sure enough, or else the last.

    The confidence needed is 1 - `error`, or more where held-out runs that stopped there were wrong too often.
    """

    kind = "early"
    stops_early = True
    tunable = ("error",)

    error: float = Field(default=0.02, gt=0, lt=1)
    """The share of early decisions that may be wrong."""

    def check(self, window: Mapping[str, Any]) -> None:
        if window["kind"] != "sequence" or "hop" not in window:
            raise ValueError('the rule "early" needs growing windows. Set window.kind = "sequence" and a window.hop')

    def fit(self, held: HeldOut) -> Arrays:
        decisions, runs = DecisionBuffers.of(held.decisions), held.decisions.run.max(initial=0) + 1
        can_judge = (held.truth >= 0) & (held.decisions.windows["complete"] == 0)
        is_wrong = held.decisions.label != held.truth

        def confidence_for(error: float) -> float:
            for doubt in error * 0.8 ** np.arange(40):
                judged = can_judge & computed(partial(_add_stops, decisions, 1 - doubt), np.zeros((runs, 1)))
                if is_wrong[judged].sum() <= error * judged.sum():
                    break
            return float(1 - doubt)

        ladder = np.array([[confidence_for(error)] for error in RATES])
        return {"confidence": np.array([confidence_for(self.error)]), "ladder": ladder}

    def retune(self, arrays: Arrays) -> Arrays:
        confidence = thresholds_at(ladder_of(arrays, 1), self.error, "early.error")
        return arrays | {"confidence": np.maximum(confidence, 1 - self.error)}

    def update(self, arrays: Arrays, held: HeldOut, growth: Growth) -> Arrays:
        return arrays

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> float:
        return float(stored(arrays, "confidence", np.float64, 1)[0])

    def state_size(self, fitted: float) -> int:
        return 1

    def swapped_state(self, earlier: float, fitted: float, state: Array, growth: Growth) -> Array:
        return state

    def apply_steps(self, fitted: float, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        decisions.keep(steps, _add_stops(decisions, fitted, steps, state))
        steps.add(_complete, decisions.windows)


def _add_stops(decisions: DecisionBuffers, confidence: float, steps: StepTable, state: Buffer) -> Buffer:
    """A flag for each decision: whether it is the one for its run."""
    stops = Buffer.empty(np.bool_)
    steps.add(_mark_stops, decisions, confidence, state, stops)
    return stops


class _Decisions(NamedTuple):
    windows: Windows
    probabilities: Doubles2
    label: Ints
    run: Longs


@step
def _mark_stops(decisions: _Decisions, confidence: float, stopped: Out[Doubles2], results: Grows[Flags]) -> None:
    windows, probabilities, label, run = decisions
    stops = resized(results, len(label))
    for i in range(len(label)):
        is_sure = label[i] >= 0 and probabilities[i, label[i]] >= confidence
        stops[i] = (is_sure or windows[i].complete > 0) and not stopped[run[i], 0]
        if stops[i]:
            stopped[run[i], 0] = 1.0


@step
def _complete(windows: Out[Windows]) -> None:
    for i in range(len(windows)):
        windows[i].complete = 1
