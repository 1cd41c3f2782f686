"""A rule for framefold."""

import numpy as np
from pydantic import PositiveInt

from framefold.parts import Array, Arrays, Decisions, Part, Rule, hookimpl


class Mine(Rule):
    """A label is withheld until several windows in a row have had it."""

    kind = "mine"
    reasons = ("unsteady",)

    windows: PositiveInt = 2
    """How many in a row."""

    def state_size(self, fitted: Arrays) -> int:
        """framefold keeps this many numbers for each key, and zeroes them when a run starts."""
        return 2

    def apply(self, fitted: Arrays, decisions: Decisions, state: Array) -> Decisions:
        """A block has the decisions of many keys. `decisions.run` says which row of `state` is each one's."""
        streaks = np.empty(len(decisions))
        for i, (run, label) in enumerate(zip(decisions.run, decisions.label, strict=True)):
            last_label, streak = state[run]
            streaks[i] = streak + 1 if label == last_label else 1
            state[run] = label, streaks[i]
        return decisions.withhold(streaks < self.windows, "unsteady")


framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Mine]
