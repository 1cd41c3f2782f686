"""The action with the least expected loss."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import Field

from framefold._support.kernels import Doubles, Doubles2, Ints, Out
from framefold.errors import RecipeError
from framefold.parts import Array, Arrays, Decisions, Label, label_name
from framefold.parts.class_names import class_index, class_name
from framefold.parts.compiled import Buffer, CompiledRule, DecisionBuffers, Grows, StepTable, resized, step
from framefold.parts.rule import CostTable

_OTHERS = "*"
_PROHIBITIVE = 1e301
"""Above any cost that a table may hold."""


class Matrix(NamedTuple):
    costs: Doubles2
    """(actions, classes)."""
    labels: Ints
    """The class that each action names, or -1."""


class Costs(CompiledRule):
    """Picks the action with the least expected loss. `[decision.costs]` is short for it.

    Of actions that tie, the label is taken, or else the first by name.
    """

    kind = "costs"

    table: CostTable = Field(examples=[{"act": {"*": 1.0}, "wait": 0.5}])
    """As `[decision.costs]`."""

    @property
    def actions(self) -> dict[str, float | dict[str | int | bool, float]]:
        return dict(sorted(((label_name(action), costs) for action, costs in self.table.items()), key=lambda a: a[0]))

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> Matrix:
        names = list(map(label_name, classes))
        actions = [class_name(action, classes) for action in self.actions]
        costs = [_row(action, costs, names) for action, costs in zip(actions, self.actions.values(), strict=True)]
        labels = [names.index(action) if action in names else -1 for action in actions]
        return Matrix(np.array(costs, np.float64), np.array(labels, np.int32))

    def columns(self, fitted: Matrix) -> Mapping[str, tuple[Label, ...] | None]:
        return {"action": tuple(self.actions), "expected_loss": None}

    def apply_steps(self, fitted: Matrix, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        action, loss = Buffer.empty(np.int32), Buffer.empty(np.float64)
        matrix = _without(fitted, decisions.context.ruled_out)
        steps.add(_choose, decisions.probabilities, matrix, decisions.label, action, loss)
        decisions.added.update(action=action, expected_loss=loss)

    def incurred_costs(self, fitted: Matrix, decisions: Decisions, truth: Array) -> Array:
        action = decisions.added["action"]
        return np.where((action >= 0) & (truth >= 0), fitted.costs[action, truth], np.nan)


def _without(matrix: Matrix, ruled_out: tuple[int, ...]) -> Matrix:
    """An action that names a class which is ruled out is never the cheapest."""
    barred = np.isin(matrix.labels, ruled_out)
    if barred.all():
        raise RecipeError("decision.costs: every action names a class that decision.classes leaves out. Add another.")
    return matrix._replace(costs=np.where(barred[:, None], _PROHIBITIVE, matrix.costs))


def _row(action: str, costs: float | Mapping[str | int | bool, float], classes: list[str]) -> list[float]:
    if not isinstance(costs, Mapping):
        return [0.0 if name == action else costs for name in classes]
    place = f"decision.costs.{action}"
    given = {
        _OTHERS if label == _OTHERS else classes[class_index(label, classes, place)]: cost
        for label, cost in costs.items()
    }
    given.setdefault(action, 0.0)
    if _OTHERS not in given and (absent := [name for name in classes if name not in given]):
        raise RecipeError(f'{place}: the class "{absent[0]}" has no cost. Give it one, or "{_OTHERS}" for all others.')
    return [given[name if name in given else _OTHERS] for name in classes]


@step
def _choose(
    probabilities: Doubles2, matrix: Matrix, label: Out[Ints], actions: Grows[Ints], losses: Grows[Doubles]
) -> None:
    action = resized(actions, len(label))
    loss = resized(losses, len(label))
    for i in range(len(label)):
        best = -1
        least = np.nan
        if label[i] >= 0:
            for a in range(len(matrix.costs)):
                expected = 0.0
                for c in range(matrix.costs.shape[1]):
                    expected += matrix.costs[a, c] * probabilities[i, c]
                if a == 0 or expected < least or (expected == least and matrix.labels[a] == label[i]):
                    best = a
                    least = expected
            if matrix.labels[best] >= 0:
                label[i] = matrix.labels[best]
        action[i] = best
        loss[i] = least
