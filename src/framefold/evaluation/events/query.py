"""What is asked of a log's events, checked before the log is read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from framefold._support.recipe_errors import complaint
from framefold.errors import RecipeError
from framefold.evaluation.events.days import zone_named
from framefold.evaluation.events.tidying import SWITCH_COST
from framefold.parts.durations import Extent
from framefold.pipeline.overrides import Setup


class Query(NamedTuple):
    setup: Setup
    least: int | str | None
    tidy: float
    """What a change of label costs, or 0 for no tidying."""
    timezone: str | None

    @classmethod
    def of(cls, setup: Setup, least: Any, tidy: bool | float, timezone: str | None) -> "Query":
        """`least` is by default that of the rule `changes`."""
        zone_named(timezone)
        if least is None:
            least = next((vars(rule)["least"] for rule in setup.recipe.decision.rules if rule.kind == "changes"), None)
        try:
            least = None if least is None else TypeAdapter(Extent).validate_python(least)
        except ValidationError as error:
            raise RecipeError(complaint(error, within="least")) from None
        if isinstance(least, str) and not setup.recipe.input.time:
            raise RecipeError("least: a duration needs a time column. Give a number of windows, or set input.time.")
        if not isinstance(tidy, bool | int | float) or not 0 <= tidy < 1e6:
            raise RecipeError(f"tidy: expected true, false or the cost of a change, such as 8; found {tidy!r:.60}.")
        return cls(setup, least, SWITCH_COST if tidy is True else float(tidy), timezone)

    @property
    def decision(self) -> Mapping[str, Any]:
        """The table for a replay that gives every window. Tidying does the work of `smooth`, without its delay."""
        return self.setup.decision | {"changes": False} | ({"smooth": False} if self.tidy else {})
