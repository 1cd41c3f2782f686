"""Whether one model may follow another in a stream, and with what settings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from framefold.errors import RecipeError, StreamError
from framefold.parts import Growth, Label, label_name
from framefold.parts.class_names import class_name
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.overrides import Overrides, Setup


class Successor(Protocol):
    """What a swap needs of a `Model`."""

    @property
    def pipeline(self) -> Pipeline: ...

    @property
    def plugins(self) -> Iterable[object]: ...

    @property
    def fingerprint(self) -> str: ...


def refuse(cause: str) -> NoReturn:
    raise StreamError(
        f"the model cannot take over, as {cause}. Make it with `update` from the one in use, or flush this stream "
        "and start another."
    )


def growth_between(earlier: Sequence[Label], later: Sequence[Label]) -> Growth:
    places = {(type(label), label): place for place, label in enumerate(later)}
    for label in earlier:
        if (type(label), label) not in places:
            if alike := [each for each in later if label_name(each) == class_name(label, later)]:
                refuse(f"its labels were read as another type or spelling: it has {alike[0]!r} in place of {label!r}")
            refuse(f'it lacks the class "{label_name(label)}"')
    return Growth(np.array([places[type(label), label] for label in earlier]), len(later))


def following_setup(earlier: Setup, model: Successor) -> Setup:
    """The model with all that was set for the stream. It must take rows, and cut windows, as the stream does."""
    overrides = Overrides(**earlier.tables(), log=earlier.log)
    try:
        later = overrides.applied_to(model.pipeline, model.plugins)
    except RecipeError as error:
        refuse(f"what was set for this stream does not suit it ({str(error).rstrip('.')})")
    before, after = _what_must_stay(earlier), _what_must_stay(later)
    for name in before | after:
        if before.get(name) != after.get(name):
            refuse(f"its {name} is {after.get(name)!r:.200}, and the stream's is {before.get(name)!r:.200}")
    return later


def _what_must_stay(setup: Setup) -> dict[str, Any]:
    recipe, row_schema = setup.recipe, setup.pipeline.row_schema
    rules = [rule.part for rule in setup.pipeline.rules]
    return {
        **_named("input", recipe.input.model_dump(mode="json", exclude={"label", "group"})),
        **_named("window", recipe.window.model_dump(mode="json")),
        "log.timezone": recipe.log.timezone,
        "zone of times": getattr(row_schema.types.get("time"), "tz", None),
        "list of columns": list(recipe.needs()),
        "count of numbers in each column": dict(row_schema.widths),
        "list of transforms": [each.settings() for each in recipe.transforms],
        "list of rules": [rule.kind for rule in rules],
        "list of the columns that rules add": [rule.columns for rule in setup.pipeline.rules],
        **{
            f"decision.rules.{place}.{name}": value
            for place, (rule, fitted) in enumerate(zip(rules, setup.pipeline.rules, strict=True))
            for name, value in rule.model_dump(mode="json", exclude=set(rule.tunable)).items()
            if fitted.state_size
        },
    }


def _named(table: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{table}.{name}": value for name, value in settings.items()}
