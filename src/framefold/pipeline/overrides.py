"""All that can be set at run time, over what a model was fitted with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from framefold.parts import Transform
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.regrouping import regrouping_tables, with_frames, with_input
from framefold.pipeline.retuning import DECISION_SETTINGS, decision_table, retuned
from framefold.recipe import Recipe

Table = Mapping[str, Any] | None
Transforms = Sequence[Transform | Mapping[str, Any]] | None


class Setup(NamedTuple):
    """A model as one stream runs it."""

    own: Pipeline
    """As it was fitted."""
    pipeline: Pipeline
    """With the stream's transforms and rules."""
    recipe: Recipe
    """With its window, limits and log too."""
    named: frozenset[str] = frozenset()
    """What was set, such as "window" or "limits.keys". A swap keeps it, even where it equals the model's own."""

    @property
    def decision(self) -> dict[str, Any]:
        """The settings of decisions that were set, as JSON."""
        if self.pipeline is self.own:
            return {}
        own, used = decision_table(self.own), decision_table(self.pipeline)
        if "decision.classes" in self.named and used["classes"] is None:  # all of them, and none that a swap brings
            used["classes"] = list(self.pipeline.classes)
        return self._set_among("decision", used, own)

    @property
    def log(self) -> dict[str, Any]:
        """The settings of the log that were set."""
        return self._set_among("log", vars(self.recipe.log), vars(self.own.recipe.log))

    @property
    def regrouping(self) -> dict[str, Any]:
        """Its `input` and `frames`, as JSON, where they change anything."""
        return regrouping_tables(self.own.recipe, self.recipe)

    def tables(self) -> dict[str, Any]:
        """The `Overrides` that give this setup, as JSON."""
        added = len(self.recipe.transforms) - len(self.own.recipe.transforms)
        own, used = self.own.recipe, self.recipe
        sets_window = "window" in self.named or used.window != own.window
        return {
            "window": used.window.model_dump(mode="json", exclude_none=True) if sets_window else {},
            "limits": self._set_among("limits", *(each.limits.model_dump(mode="json") for each in (used, own))),
            "transforms": [each.settings() for each in self.recipe.transforms[:added]],
            "decision": self.decision,
            **self.regrouping,
        }

    def _set_among(self, table: str, used: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in used.items() if value != own[name] or f"{table}.{name}" in self.named}


@dataclass(frozen=True)
class Overrides:
    """The arguments of `Model.stream` that have these names."""

    window: Table = None
    limits: Table = None
    log: Table = None
    transforms: Transforms = None
    decision: Table = None
    input: Table = None
    frames: Table = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Overrides":
        """From the arguments of a call, such as its `locals()`. Any that is not among them is None."""
        return cls(**{field.name: arguments.get(field.name) for field in fields(cls)})

    def applied_to(self, own: Pipeline, plugins: Iterable[object]) -> Setup:
        pipeline = with_input(own, self.input)
        pipeline = pipeline.preceded_by(self.transforms, plugins) if self.transforms else pipeline
        pipeline = retuned(with_frames(pipeline, self.frames), self.decision, plugins)
        # The tables are checked together, as a rule may need another window, or stand in the way of one.
        decision = pipeline.recipe.decision if self.decision or self.frames else None
        recipe = pipeline.recipe.adjusted(window=self.window, limits=self.limits, log=self.log, decision=decision)
        return Setup(own, pipeline, recipe, self._named())

    def _named(self) -> frozenset[str]:
        named = {"window"} if self.window else set()
        for table, settings in (("limits", self.limits), ("log", self.log)):
            named.update(f"{table}.{name}" for name in dict(settings or {}))
        for name, value in (self.decision or {}).items():
            if value is not None:
                named.add(f"decision.{name if name in DECISION_SETTINGS else 'rules'}")
        return frozenset(named)
