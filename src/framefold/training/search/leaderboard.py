"""What a search tried, and how each did."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from framefold._text import text_table
from framefold.parts import Part
from framefold.recipe import DEFAULT_ACCUMULATOR, Branch, Recipe


class Standing(NamedTuple):
    recipe: Recipe
    accuracy: float
    """On held-out groups of the training data. The best of many is a little too high."""
    loss: float
    rows_per_second: float
    """On one core, without reading and writing."""
    chosen: bool

    @property
    def name(self) -> str:
        return " + ".join(map(described, self.recipe.branches))


@dataclass(frozen=True)
class Leaderboard:
    standings: tuple[Standing, ...]
    """The most accurate first."""
    folds: int
    held_out: str
    """What the folds were made of: groups or stretches."""
    untried: int
    """How many candidates the budget left no time for. A search is repeatable if there were none."""

    def __iter__(self) -> Iterator[Standing]:
        return iter(self.standings)

    def __len__(self) -> int:
        return len(self.standings)

    def __str__(self) -> str:
        names = ["", "accuracy", "loss", "rows/s", f"recipe ({self.folds} folds of {self.held_out})"]
        rows = [
            [
                "*" if each.chosen else "",
                f"{each.accuracy:.2%}",
                f"{each.loss:.3f}",
                f"{each.rows_per_second:,.0f}",
                each.name,
            ]
            for each in self
        ]
        lines = [text_table(names, rows, "<>>><")]
        if self.untried:
            lines.append(f"The budget left no time for {self.untried} more. Raise it to try them.")
        return "\n".join(lines)


def described(branch: Branch) -> str:
    """A branch by its kinds, and the settings that are not defaults."""
    parts = [
        *branch.chain,
        branch.scorer,
        None if branch.accumulator.kind == DEFAULT_ACCUMULATOR else branch.accumulator,
    ]
    changes = branch.augment.model_dump(exclude_defaults=True) if branch.augment else {}
    copies = "".join(f", {name}={value}" for name, value in changes.items())
    return " → ".join(_named(part) for part in parts if part) + copies


def _named(part: Part) -> str:
    given = part.model_fields_set - {"column", "columns"}
    chosen: dict[str, Any] = part.model_dump(mode="json", include=given, exclude_none=True)
    chosen |= {name: _named(inner) for name in chosen if isinstance(inner := getattr(part, name), Part)}
    settings = ", ".join(f"{name}={value}" for name, value in chosen.items())
    return f"{part.kind}({settings})" if settings else part.kind
