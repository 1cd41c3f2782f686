"""A stream's rules in turn, each with its state for each run."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from framefold._support.steps import StepTable
from framefold.engine.runs import KeyState, RunFinder, RunState
from framefold.engine.schedule import Plan
from framefold.engine.slots import Slots
from framefold.parts import Decisions
from framefold.parts.decision_buffers import DecisionBuffers
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.look_ahead import HeldBack
from framefold.pipeline.monitoring.health import Health
from framefold.pipeline.rules import choice_counts


class Ruling:
    def __init__(self, slots: Slots, pipeline: Pipeline, locates: bool, health: Health | None = None) -> None:
        self._rules, self._health = pipeline.rules, health
        self._states = [
            (KeyState if rule.spans_runs else RunState)(
                slots, f"rule{i}", rule.state_size + locates * rule.part.span_state_size
            )
            for i, rule in enumerate(self._rules)
        ]
        self._choices = choice_counts(self._rules)
        self._runs = RunFinder(slots)
        self._held_back = None
        if self._rules[-1].part.looks_ahead:
            example = pipeline.no_decisions(self._rules[:-1])
            if locates:
                example.start_char = example.end_char = example.cut_char = example.frames
            self._held_back = HeldBack(slots, example, pipeline.recipe.kept_columns)

    def add_steps(self, steps: StepTable, plan: Plan, decisions: DecisionBuffers, peeking: bool) -> DecisionBuffers:
        """The decisions after the rules. A run that ends with no window may still release one held back.

        A peek leaves the rules as they were, and they cannot hide it.
        """
        runs, decisions.turn = self._runs.add_for_windows(steps, plan)
        decisions.run = runs.run
        for rule, run_state in zip(self._rules, self._states, strict=True):
            peek = _Peek()
            if peeking:
                steps.add(peek.remember, decisions.as_now())
            if self._held_back and rule.part.looks_ahead:
                decisions = self._held_back.add_steps(steps, decisions, runs.table, peeking)
            state = run_state.add_loading(steps, runs.table)
            with run_state.numbering(steps, runs.table, decisions.run, decisions.turn):
                rule.add_steps(steps, decisions, state, runs.table, plan.progress, self._choices)
            if peeking:
                steps.add(peek.show, decisions.as_now())
            else:
                run_state.add_storing(steps, runs.table, state)
                if self._health:
                    self._health.watch_rule(steps, decisions, rule.columns)
        return decisions

    def check_restored(self, seen: int, types: Mapping[str, pa.DataType]) -> None:
        if self._held_back:
            self._held_back.check_restored(seen, types, choice_counts(self._rules[:-1]))


class _Peek:
    """Keeps a rule from hiding a peek. If the rule drops the decision, it is shown with nulls in the rule's columns."""

    _given: Decisions

    def remember(self, decisions: DecisionBuffers) -> None:
        self._given = decisions.get()

    def show(self, decisions: DecisionBuffers) -> None:
        shown = decisions.get().take(np.array([len(decisions) - 1])) if len(decisions) else self._given
        for name, column in decisions.added.items():
            null = np.nan if column.dtype.kind == "f" else -1
            shown.added.setdefault(name, np.full(len(shown), null, column.dtype))
        shown.windows["complete"] = 0
        decisions.set(shown)
