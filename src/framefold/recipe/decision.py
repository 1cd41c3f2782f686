"""The `[decision]` table of a recipe."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from framefold.parts import ByKind, Rule, Settings
from framefold.parts.by_kind import part_from
from framefold.parts.rule import CostTable


class DecisionSettings(Settings):
    """How scores become decisions."""

    calibrate: bool = True
    """Fit confidence to held-out data. Without it, probabilities are the raw posterior."""
    check_input: bool = True
    """Give no label to readings that are plainly unlike all of training: another unit, rate or mounting, or a dead
    sensor. The `reason` says which."""
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    """How many parts the training data is cut into, to be held out in turn for calibration and rules. By default 3,
    and up to 10 for a small log of few groups."""
    rules: tuple[Annotated[Rule, ByKind()], ...] = ()
    """Rules, applied in order."""
    costs: CostTable | None = None
    """For each action, its cost under each true class ("*" for the rest), or one cost for all. An action that names
    a class costs 0 under that class, unless it is given. The action with the least expected loss is chosen."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if early := [rule.kind for rule in self.rules[:-1] if rule.looks_ahead]:
            raise ValueError(f'the rule "{early[0]}" must be the last. Move it there')
        for before, after in pairwise(self.rules):
            if after.judged and not before.judged:  # it would overrule a verdict, or miss the windows left out
                raise ValueError(f'the rule "{after.kind}" must come before "{before.kind}". Move it there')
        return self

    def applied_rules(self) -> list[tuple[int | None, Rule]]:
        """The rules in order, each with its place in `rules`.

        A `costs` table stands for a "costs" rule, which has no place there. It goes after the last judged rule that
        does not look ahead.
        """
        applied: list[tuple[int | None, Rule]] = list(enumerate(self.rules))
        if self.costs:
            judged = [place + 1 for place, rule in enumerate(self.rules) if rule.judged and not rule.looks_ahead]
            applied.insert(max(judged, default=0), (None, part_from(Rule.role, {"kind": "costs", "table": self.costs})))
        return applied
