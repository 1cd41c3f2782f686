"""Stretches of a dataset as a table of intervals, which reads back as labels of just those rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from framefold._text import shortened
from framefold.evaluation.places import quotation
from framefold.io.column_names import folded
from framefold.parts import Array
from framefold.parts.durations import NANOSECONDS
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset

_MOST_QUOTED = 1000


def table_of(recipe: Recipe, dataset: Dataset, starts: Array, ends: Array, hints: Mapping[str, pa.Array]) -> pa.Table:
    """`starts` and `ends` are rows of the dataset. `hints` are further columns, for whoever gives the labels."""
    columns = _key_columns(recipe, dataset, starts)
    if recipe.input.time:
        columns["from"], columns["to"] = _times(recipe, dataset, starts, ends)
    else:
        columns["from"], columns["to"] = pa.array(dataset.positions[starts]), pa.array(dataset.positions[ends - 1] + 1)
    columns["label"] = pa.nulls(len(starts), pa.string())
    if recipe.text_columns:
        quotations = (quotation(recipe, dataset, start, end) for start, end in zip(starts, ends, strict=True))
        hints = {**hints, "text": pa.array(shortened(each, _MOST_QUOTED) for each in quotations)}
    # A column with the name of the log's own label or key would be read as that.
    taken = {folded(name) for name in (*recipe.input.key, recipe.input.label or "")}
    return pa.table(columns | {f"{name}_hint" if name in taken else name: hint for name, hint in hints.items()})


def _key_columns(recipe: Recipe, dataset: Dataset, starts: Array) -> dict[str, pa.Array]:
    if not recipe.input.key:
        return {}
    keys = dataset.key_names.take(dataset.keys[dataset.runs[starts]])
    return dict(zip(recipe.input.key, keys.flatten(), strict=True)) if len(recipe.input.key) > 1 else {"key": keys}


def _times(recipe: Recipe, dataset: Dataset, starts: Array, ends: Array) -> tuple[pa.Array, pa.Array]:
    """A stretch ends at the time of the row after it, or at the end of a run, just after its own last row."""
    kind = dataset.row_schema.types["time"]
    tick = NANOSECONDS[kind.unit]
    has_next = ends < dataset.offsets[dataset.runs[starts] + 1]
    first = dataset.times[starts] // tick
    following = dataset.times[np.where(has_next, ends, ends - 1)] // tick
    after = np.where(has_next & (following > first), following, following + 1)
    unit = recipe.input.time_unit
    if unit is None or recipe.log.learnt.dated:
        return pa.array(first, kind), pa.array(after, kind)
    ticks_per_unit = NANOSECONDS[unit] // tick
    if ticks_per_unit <= 1:
        return pa.array(first * tick // NANOSECONDS[unit]), pa.array(after * tick // NANOSECONDS[unit])
    return pa.array(first / ticks_per_unit), pa.array(after / ticks_per_unit)
