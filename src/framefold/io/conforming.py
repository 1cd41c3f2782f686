"""Rows from senders that do not agree on types, brought to one schema.

A stream's types follow its first rows. Here they follow the model, so that no sender can spoil the rows of another.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.engine.causes import Rejection
from framefold.io.cells import values
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.conversion import Converter
from framefold.io.column_names import fields_of
from framefold.io.logs.times_of_day import with_times_of_day
from framefold.io.row_schema import RowSchema
from framefold.io.tables import of_dicts, raw_rows
from framefold.parts.cell_bytes import is_text
from framefold.parts.columns import Need
from framefold.recipe import Recipe

_TYPES = {"key": values.TEXT, "half": values.TEXT, "whole": pa.int64(), "flag": pa.bool_()}


class Conformer:
    """`names` has what the data calls each column of the recipe."""

    def __init__(self, recipe: Recipe, trained: RowSchema, names: Mapping[str, str], conventions: Conventions) -> None:
        needs = recipe.for_messages(trained.needs(recipe))
        self._needs = {names[name]: need for name, need in needs.items()}
        types = {names[name]: _fixed_type(name, need, recipe, trained) for name, need in needs.items()}
        self._converter = Converter(self._needs, conventions, types)
        self._read = [name for name, need in self._needs.items() if need.is_feature]
        self._end = [name for name, need in self._needs.items() if need.holds == "flag"]

    def __call__(self, rows: Any) -> tuple[pa.RecordBatch, list[Rejection]]:
        raw = of_dicts(rows, self._needs) if isinstance(rows, list) else raw_rows(rows, self._needs)
        columns, problems = self._converter.convert(with_times_of_day(raw, self._converter).columns)
        problems |= raw.problems
        if isinstance(rows, list):
            problems |= self._of_another_kind(rows, columns, problems)
        batch = pa.record_batch(columns)
        if problems:
            batch = batch.take(np.delete(np.arange(len(batch)), list(problems)))
        return batch, [Rejection(row, "bad_value", problems[row], raw.row(row)) for row in sorted(problems)]

    def _of_another_kind(
        self, rows: Sequence[Any], columns: Mapping[str, pa.Array], problems: Mapping[int, str]
    ) -> dict[int, str]:
        """The messages that have none of the fields that the model reads, and do not end a key either."""
        if not self._read or not all(columns[name].null_count for name in self._read):
            return {}
        empty = np.flatnonzero(np.all([values.nulls(columns[name]) for name in self._read], axis=0)).tolist()
        problem = f'no column "{self._read[0]}", nor any other that the frames read.'
        wanted = [*self._read, *self._end]
        return {row: problem for row in empty if row not in problems and not fields_of(rows[row], wanted)}


def _fixed_type(name: str, need: Need, recipe: Recipe, trained: RowSchema) -> pa.DataType:
    if need.holds in ("text", "category"):
        readers = [branch.first_frames for branch in recipe.branches if name in branch.first_frames.inputs]
        lists = trained.types.get(f"text/{name}") == values.TEXTS or any(frames.reads_lists for frames in readers)
        return values.TEXTS if lists else values.TEXT
    if need.holds == "numbers":
        return need.trained or pa.float64()
    if need.holds == "any":
        return _widest(trained.types[f"keep/{name}"])
    return trained.types["time"] if need.holds == "time" else _TYPES[need.holds]


def _widest(kind: pa.DataType) -> pa.DataType:
    if is_text(kind) or pa.types.is_null(kind):
        return values.TEXT
    return pa.int64() if pa.types.is_signed_integer(kind) else pa.float64() if pa.types.is_floating(kind) else kind
