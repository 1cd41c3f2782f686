"""All that can be set at run time, over what a model was fitted with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from framefold.parts import Transform
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.regrouping import regrouping_tables, with_frames, with_input
from framefold.pipeline.retuning import decision_table, retuned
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
    names_classes: bool = False
    """Whether classes were chosen. Even a choice of them all keeps out those that a swap brings."""

    @property
    def decision(self) -> dict[str, Any]:
        """The settings of decisions that differ from the model's own, as JSON."""
        if self.pipeline is self.own:
            return {}
        own = decision_table(self.own)
        changed = {name: value for name, value in decision_table(self.pipeline).items() if value != own[name]}
        return {"classes": list(self.pipeline.classes)} | changed if self.names_classes else changed

    @property
    def regrouping(self) -> dict[str, Any]:
        """Its `input` and `frames`, as JSON, where they change anything."""
        return regrouping_tables(self.own.recipe, self.recipe)

    def tables(self) -> dict[str, Any]:
        """The `Overrides` that give this setup, as JSON."""
        added = len(self.recipe.transforms) - len(self.own.recipe.transforms)
        return {
            "window": self.recipe.window.model_dump(mode="json", exclude_none=True),
            "limits": self.recipe.limits.model_dump(mode="json"),
            "transforms": [each.settings() for each in self.recipe.transforms[:added]],
            "decision": self.decision,
            **self.regrouping,
        }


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
        return cls(**{field.name: arguments.get(field.name) for field in fields(cls)})

    def applied_to(self, own: Pipeline, plugins: Iterable[object]) -> Setup:
        pipeline = with_input(own, self.input)
        pipeline = pipeline.preceded_by(self.transforms, plugins) if self.transforms else pipeline
        pipeline = retuned(with_frames(pipeline, self.frames), self.decision, plugins)
        # The tables are checked together, as a rule may need another window, or stand in the way of one.
        decision = pipeline.recipe.decision if self.decision or self.frames else None
        recipe = pipeline.recipe.adjusted(window=self.window, limits=self.limits, log=self.log, decision=decision)
        return Setup(own, pipeline, recipe, names_classes=(self.decision or {}).get("classes") is not None)
