"""Labelling the rows of a dataset from a table of intervals."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import DataError, FramefoldWarning, RowError
from framefold.io.cells import values
from framefold.io.cells.names import normal_category
from framefold.io.cells.times import instants
from framefold.io.logs.path_columns import RECORDING, paths_meant
from framefold.io.logs.reading import read
from framefold.parts import Array, Label
from framefold.parts.cell_bytes import binary_array
from framefold.parts.columns import Need
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset
from framefold.training.label_tables import LabelTable, label_table
from framefold.training.labels import Labeller

_TABLE = "the table of labels"
_LISTED_KEYS = 5
_NO_ROW = "labels: no interval covers a row of the log. Check that their keys and times match."
_NO_ZONE = (
    "labels: the log's times have a zone and these have none, so they are taken as UTC. If they are local times, "
    "set log.timezone, as in --set log.timezone=Europe/Paris."
)


class Intervals(NamedTuple):
    keys: pa.Array
    """The bytes of each interval's key."""
    starts: Array
    ends: Array
    labels: Array
    """As a `Labeller` numbers them."""
    lacks_zone: Array
    """Whether its start is a timestamp to which neither the table nor `log.timezone` gives a zone."""


class IntervalClasses:
    """Gives the classes of rows as they are read, so that a sample can keep every class.

    It reads the table only if asked.
    """

    def __init__(
        self, table: Any, recipe: Callable[[], Recipe], plugins: Iterable[object], known: Sequence[Label]
    ) -> None:
        """`recipe` gives it with the spelling that the log has shown by then."""
        self._read = cache(lambda: _read(table, recipe(), plugins, Labeller(known, recipe().log.label_case)))
        self._input = recipe().input

    def of(self, names: pa.Array, keys: Array, times: Array, positions: Array) -> Array:
        """The class of each row, or -1. `keys` are indices among the bytes of the `names`."""
        if not len(keys):
            return keys
        intervals = self._read()
        owners = np.zeros(len(intervals.labels), np.int64)
        if self._input.key:
            owners = _owners(intervals, names, self._input.key)
        axis = times if self._input.time else positions
        is_near = np.isin(owners, keys) & (intervals.starts <= axis.max()) & (intervals.ends > axis.min())
        return _painted(keys, axis, intervals, np.where(is_near, owners, -1))


def labelled_by_intervals(
    dataset: Dataset, table: Any, recipe: Recipe, plugins: Iterable[object], known: Sequence[Label]
) -> Dataset:
    """Label the rows from `from` up to but not including `to`: times, or with no time column, row numbers."""
    labeller = Labeller(known, recipe.log.label_case)
    intervals = _read(table, recipe, plugins, labeller)
    classes, labels = labeller.sorted(_row_labels(dataset, intervals, recipe, is_fit=not known))
    if not (intervals.labels >= 0).any():
        raise DataError("labels: no interval has a label. Fill in some, and save the table.")
    if not classes:
        raise DataError(_NO_ROW)
    row_schema = replace(dataset.row_schema, types={**dataset.row_schema.types, "label": labeller.kind})
    return replace(dataset, row_schema=row_schema, classes=classes, labels=labels)


def listed_rows(dataset: Dataset, table: Any, recipe: Recipe, plugins: Iterable[object]) -> Array:
    """Whether each row is in an interval of the table, be that labelled or left empty."""
    intervals = _read(table, recipe, plugins, Labeller(case="ignored"))
    alike = intervals._replace(labels=np.zeros_like(intervals.labels))
    is_listed: Array = _row_labels(dataset, alike, recipe, is_fit=False) >= 0
    if not is_listed.any():
        raise DataError(_NO_ROW)
    return is_listed


def _row_labels(dataset: Dataset, intervals: Intervals, recipe: Recipe, is_fit: bool) -> Array:
    owners = np.zeros(len(intervals.labels), np.int64)
    if keys := recipe.input.key:
        logged = _key_bytes(dataset.key_names.flatten() if len(keys) > 1 else [dataset.key_names], keys)
        if len(logged) > 1 and pa.types.is_null(intervals.keys.type):
            raise DataError(f'labels: no column "{keys[0]}", and the log has several keys. Give each interval its key.')
        owners = _owners(intervals, logged, keys)
    if getattr(dataset.row_schema.types.get("time"), "tz", None) and intervals.lacks_zone.any():
        warnings.warn(_NO_ZONE, FramefoldWarning, stacklevel=5)
    axis = dataset.times if recipe.input.time else dataset.positions
    labels = _painted(dataset.keys[dataset.runs], axis, intervals, owners)
    if keys:
        _report_unmatched(intervals, owners, logged, is_fit)
    return labels


def _read(table: Any, recipe: Recipe, plugins: Iterable[object], labeller: Labeller) -> Intervals:
    found = label_table(table, recipe, plugins)
    keys, label = found.keys, found.label
    needs = {name: Need("key", _TABLE) for name in keys} | {label: Need("label", _TABLE)}
    needs |= {name: Need("time" if recipe.input.time else "whole", _TABLE) for name in (found.start, found.end)}
    parts = []
    try:
        for chunk in read(found.rows, needs, settings=found.settings, time_unit=found.time_unit, plugins=plugins):
            batch = chunk.batch
            with chunk.placing():
                owners = _key_bytes([batch[name] for name in keys], keys) if keys else pa.nulls(batch.num_rows)
                starts, ends = (_edge(batch[name], name, found, recipe) for name in (found.start, found.end))
                ends = starts + ends if found.ends_are_durations else ends
                lacks_zone = np.full(batch.num_rows, _lacks_zone(batch[found.start].type))
                parts.append(Intervals(owners, starts, ends, labeller.codes(batch[label], label), lacks_zone))
    except RowError as error:
        raise RowError(error.row, error.cause, error.problem, error.source or "labels") from None
    if not parts:
        raise DataError("labels: the table is empty. Give it a row for each interval.")
    owners, *others = zip(*parts, strict=True)
    return Intervals(pa.concat_arrays(owners), *map(np.concatenate, others))


def _owners(intervals: Intervals, logged: pa.Array, key_columns: Sequence[str]) -> Array:
    """The index of each interval's key among the `logged` ones, or -1. A file may be named by the end of its path."""
    keys = intervals.keys
    if pa.types.is_null(keys.type):  # the table names none, so it is about the only one
        return np.zeros(len(keys), np.int64)
    # A key that a spreadsheet would change is written after an apostrophe.
    unmarked = pc.replace_substring_regex(keys, b"(^|\xff)'", b"\\1")
    keys = pc.if_else(pc.is_in(keys, logged), keys, unmarked)
    if tuple(key_columns) == (RECORDING,):
        names = list(map(_shown, keys.to_pylist()))
        try:
            paths = paths_meant(set(names), map(_shown, logged.to_pylist()))
        except DataError as error:
            raise DataError(f"labels: {error}") from None
        keys = pa.array([paths.get(name, name).encode() for name in names], keys.type)
    owners: Array = pc.index_in(keys, logged).fill_null(-1).to_numpy()
    return owners


def _painted(row_keys: Array, axis: Array, intervals: Intervals, owners: Array) -> Array:
    """The label of each row. `owners` has each interval's key, numbered as `row_keys` are, or -1."""
    labels = np.full(len(axis), -1, np.int32)
    order = np.lexsort((axis, row_keys))
    axis = axis[order]
    key_starts, key_ends = np.searchsorted(row_keys[order], np.stack([owners, owners + 1]))
    for i in np.flatnonzero((owners >= 0) & (intervals.labels >= 0)):
        start, end, label = intervals.starts[i], intervals.ends[i], intervals.labels[i]
        if end < start:
            raise DataError(f"labels, row {i + 1:,}: the interval ends before it starts. Swap its ends.")
        first, last = key_starts[i] + np.searchsorted(axis[key_starts[i] : key_ends[i]], [start, end])
        rows = order[first:last]
        if ((labels[rows] >= 0) & (labels[rows] != label)).any():
            raise DataError(f"labels, row {i + 1:,}: it overlaps an interval with another label. Shorten one.")
        labels[rows] = label
    return labels


def _report_unmatched(intervals: Intervals, owners: Array, logged: pa.Array, is_fit: bool) -> None:
    """One table may cover several logs. But a key that is nearly one of the log's, or a lost class, is an error."""
    unmatched = np.flatnonzero((owners < 0) & (intervals.labels >= 0))
    if not len(unmatched):
        return
    names = [_shown(key) for key in intervals.keys.take(unmatched).to_pylist()]
    alike = {_loosely(name): name for name in map(_shown, logged.to_pylist())}
    is_lost = ~np.isin(intervals.labels[unmatched], intervals.labels[owners >= 0])
    for row, name, lost in zip(unmatched, names, is_lost, strict=True):
        problem = f'labels, row {row + 1:,}: the key "{name}" is in no row of the log'
        if other := alike.get(_loosely(name)):
            raise DataError(f'{problem}, which has "{other}". Write it the same way in both.')
        if lost and is_fit:
            raise DataError(f"{problem}, so its class would not be learnt. Correct the key, or remove the interval.")
    distinct = list(dict.fromkeys(names))
    listed = ", ".join(f'"{name}"' for name in distinct[:_LISTED_KEYS]) + (" and more" * (len(distinct) > _LISTED_KEYS))
    message = f"labels: {len(unmatched):,} intervals are of keys that are in no row of the log: {listed}."
    warnings.warn(message, FramefoldWarning, stacklevel=6)


def _shown(key: bytes | None) -> str:
    return values.key_as_text(key or b"")


def _loosely(key: str) -> str:
    """Without what a spreadsheet or a typist would change."""
    return ", ".join((normal_category(part) or "").casefold().lstrip("0") for part in key.split(", "))


def _key_bytes(columns: list[pa.Array], names: Sequence[str]) -> pa.Array:
    texts = [values.text(column, name) for column, name in zip(columns, names, strict=True)]
    return binary_array(values.key_column(texts, names).names)


def _lacks_zone(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and not kind.tz


def _edge(column: pa.Array, name: str, table: LabelTable, recipe: Recipe) -> Array:
    if (absent := values.nulls(column)).any():
        raise RowError(int(absent.argmax()), "bad_value", f'column "{name}": it is null. Give each interval both ends.')
    if not recipe.input.time:
        return np.asarray(column.cast(pa.int64()))
    times, _, faults = instants(column, name, table.time_unit, recipe.log.learnt.dated)
    for fault in faults:
        if fault.rows.any():
            raise RowError(int(fault.rows.argmax()), "bad_value", fault.problem(int(fault.rows.argmax())))
    return times
