"""What is asked of a log's events, checked before the log is read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from framefold._support.recipe_errors import complaint
from framefold.errors import RecipeError
from framefold.evaluation.events.days import zone_named
from framefold.parts.durations import Extent
from framefold.pipeline.overrides import Setup


class Query(NamedTuple):
    setup: Setup
    least: int | str | None
    tidy: bool
    timezone: str | None

    @classmethod
    def of(cls, setup: Setup, least: Any, tidy: bool, timezone: str | None) -> "Query":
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
        return cls(setup, least, bool(tidy), timezone)

    @property
    def decision(self) -> Mapping[str, Any]:
        """The table for a replay that gives every window. Tidying does the work of `smooth`, without its delay."""
        return self.setup.decision | {"changes": False} | ({"smooth": False} if self.tidy else {})
