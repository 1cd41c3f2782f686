"""Reading a fitted model's rows another way: with a key or a time that training lacked, or as pieces of one text."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from framefold.engine.settings import Row, Sequence
from framefold.errors import RecipeError
from framefold.pipeline.branches import FittedBranch
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Recipe

_SETTLED = ("burst", "sample_rate", "slow_columns")
"""The settings of `[input]` that say what a row is."""
_CONTINUES = {"continues": True}
_CONTINUING: WeakKeyDictionary[FittedBranch, FittedBranch] = WeakKeyDictionary()
"""Preparing a large vocabulary takes far longer than making a stream does."""


def with_input(pipeline: Pipeline, table: Mapping[str, Any] | None) -> Pipeline:
    """The same fitted parts, with these settings of `[input]` changed."""
    if table is not None and not isinstance(table, Mapping):
        raise RecipeError(f'input: expected a table, such as {{"key": "user"}}; found {table!r:.60}.')
    if not table:
        return pipeline
    own = pipeline.recipe.input
    recipe = pipeline.recipe.replace(input=vars(own) | dict(table))
    if fixed := [name for name in _SETTLED if getattr(recipe.input, name) != getattr(own, name)]:
        raise RecipeError(f"input.{fixed[0]}: this is settled by the fit. Change it in the recipe, and fit again.")
    # These stand until the first rows show the real types.
    types = {f"key/{name}": pa.string() for name in recipe.input.key}
    types |= {f"keep/{name}": pa.null() for name in recipe.kept_columns}
    types |= {"time": pa.timestamp("us")} if recipe.input.time else {}
    changed = copy(pipeline)
    changed.recipe = recipe
    changed.row_schema = replace(pipeline.row_schema, types=types | dict(pipeline.row_schema.types))
    return changed


def with_frames(pipeline: Pipeline, table: Mapping[str, Any] | None) -> Pipeline:
    """The same fitted parts, for texts that come in pieces. A window of one row becomes that of the whole text."""
    if not table:
        return pipeline
    if table != _CONTINUES:
        raise RecipeError(f"frames: only continues = true can be set with no new fit; found {table!r:.60}.")
    readers = [branch.first_frames for branch in pipeline.recipe.branches if branch.first_frames.reads == "text"]
    if not readers or not all("continues" in vars(frames) for frames in readers):
        raise RecipeError("frames.continues: not all of the model's frames can read a text in pieces. Leave it out.")
    branches = [_continuing(branch, pipeline) for branch in pipeline.branches]
    window = pipeline.recipe.window
    if isinstance(window, Row):
        window = Sequence(**window.model_dump(exclude={"kind"}))
    recipe = pipeline.recipe.model_copy(update={"branches": tuple(b.settings for b in branches), "window": window})
    return Pipeline(recipe, pipeline.row_schema, pipeline.classes, branches, pipeline.arrays)


def regrouping_tables(own: Recipe, recipe: Recipe) -> dict[str, Any]:
    """The `input` and the `frames` that make one recipe of another, as JSON. One that changes nothing is left out."""
    before, after = (each.input.model_dump(mode="json") for each in (own, recipe))
    tables = {
        "input": {name: value for name, value in after.items() if value != before[name]},
        "frames": dict(_CONTINUES) if recipe.branches != own.branches else {},
    }
    return {name: table for name, table in tables.items() if table}


def _continuing(branch: FittedBranch, pipeline: Pipeline) -> FittedBranch:
    settings = branch.settings
    if vars(settings.first_frames).get("continues", True):
        return branch
    if branch not in _CONTINUING:
        settings = settings.model_copy(update={"frames": settings.first_frames.model_copy(update=_CONTINUES)})
        _CONTINUING[branch] = FittedBranch.load(settings, branch.arrays, pipeline.row_schema, pipeline.classes)
    return _CONTINUING[branch]
