"""Keeping the classes that a swap brought out of the windows that had begun before it."""

from collections.abc import Sequence

import numpy as np

from framefold._support.kernels import Doubles2, Longs, Longs2, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.schedule import EMIT, END, Plan, PlanArrays
from framefold.engine.slots import Slots, require, within

STATE = "newcomers"
"""int64 (keys, newcomers): how many rows the key's run had when the class came, or 0 once that no longer matters."""


class Newcomers:
    def __init__(self, slots: Slots, places: Sequence[int], classes: int) -> None:
        """`places` are the indices of the new classes."""
        self.places, self._classes = np.array(places, np.int64), classes
        require(self.places.ndim == 1 and within(self.places, 0, classes - 1).all(), "its new classes are impossible")
        self._rows_before = slots.array(STATE, np.int64, len(places))

    def add_penalties(self, steps: StepTable, plan: Plan, peeking: bool) -> Buffer:
        """For each of the plan's windows and each class: -inf where the class does not compete, and else 0."""
        penalties = Buffer.empty(np.float64, self._classes)
        steps.add(_find_penalties, plan, self.places, peeking, self._rows_before, penalties)
        return penalties


@step
def _find_penalties(
    plan: PlanArrays, places: Longs, peeking: bool, rows_before: Out[Longs2], results: Grows[Doubles2]
) -> None:
    penalties = resized(results, len(plan.windows))
    window = 0
    for event in plan.events:
        if event.what == END:
            for newcomer in range(len(places)):
                rows_before[event.slot, newcomer] = 0
        if event.what != EMIT:
            continue
        for c in range(penalties.shape[1]):
            penalties[window, c] = 0.0
        for newcomer in range(len(places)):
            if plan.windows[window].start_row < rows_before[event.slot, newcomer]:
                penalties[window, places[newcomer]] = -np.inf
            elif not peeking:  # no later window starts sooner
                rows_before[event.slot, newcomer] = 0
        window += 1


@step
def penalise(penalties: Doubles2, scores: Out[Doubles2]) -> None:
    for window in range(len(penalties)):
        for c in range(penalties.shape[1]):
            scores[window, c] += penalties[window, c]
