"""Logs that are out of time order: how far, and sorting them. DuckDB does both, on disk where memory is short."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.admit.times import instants
from framefold.columns import Need
from framefold.errors import DataError, FileError, RecipeError
from framefold.logs.chunks import MOST_BYTES, MOST_ROWS
from framefold.logs.tables import plain
from framefold.recipe import Input
from framefold.replaying.feed import Feed, Step

_MEMORY = "400MB"


def in_order(feed: Feed, given: Input, skipped: int | None) -> Iterator[Step]:
    """The rows by time, then by serial, then as they came. The first `skipped`, if any, were given before."""
    if not given.time and not given.serial:
        raise RecipeError("there is nothing to sort by: the model's recipe has neither input.time nor input.serial.")
    with _database() as database:
        schema, step_rows = None, MOST_ROWS
        for step in feed.steps():
            if step.errors and skipped is None:
                yield step._replace(batch=None, place=None)
            if step.batch is not None and step.batch.num_rows:
                batch = _storable(step.batch, feed.reading.needs or {})
                schema = schema or batch.schema
                step_rows = max(1, min(step_rows, MOST_BYTES * batch.num_rows // max(batch.nbytes, 1)))
                _store(
                    database,
                    [
                        times_of(step.batch, given),
                        step.files.astype(np.int32),
                        step.rows,
                        *map(_as_stored, batch.columns, schema),
                    ],
                )
        if schema is None:
            return
        serial = f"c{3 + schema.get_field_index(given.serial)}," if given.serial else ""
        done = skipped or 0
        query = database.sql(f"select * from rows order by c0, {serial} c1, c2 offset {done}")
        for found in query.to_arrow_reader(step_rows):
            done += found.num_rows
            columns = [column.cast(field.type) for column, field in zip(found.columns[3:], schema, strict=True)]
            batch, files, rows = pa.RecordBatch.from_arrays(columns, schema=schema), found.column(1), found.column(2)
            yield Step(batch, [], files.to_numpy(), rows.to_numpy(), (len(feed.files) - 1, done))


def needed_lateness(steps: Iterable[Step], given: Input) -> int:
    """The furthest that any row is behind the newest of its key, in nanoseconds."""
    with _database() as database:
        count = 0
        for step in steps:
            if step.batch is not None and (rows := step.batch.num_rows):
                keys = [step.batch[name].cast(pa.large_string()) for name in given.key]
                _store(database, [times_of(step.batch, given), np.arange(count, count + rows), *keys])
                count += rows
        keys = [f"c{2 + place}" for place in range(len(given.key))]
        newest = f"max(c0) over (partition by {', '.join(keys) or '1'} order by c1 rows unbounded preceding)"
        keyed = " and ".join(f"{key} is not null" for key in keys) or "true"
        query = f"select max(behind) from (select {newest}::hugeint - c0 as behind from rows where {keyed})"
        return int(database.sql(query).fetchall()[0][0] or 0)


@contextmanager
def _database() -> Iterator[Any]:
    import duckdb

    with tempfile.TemporaryDirectory(prefix="framefold-") as folder:
        config = {"memory_limit": _MEMORY, "temp_directory": folder, "threads": 2, "preserve_insertion_order": False}
        try:
            with duckdb.connect(config=config) as database:  # type: ignore[arg-type]
                database.execute("set enable_progress_bar = false")
                yield database
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = str(error).splitlines()[0]
            raise FileError(f"{folder}: cannot sort: {cause}. Set TMPDIR to a folder with room for the log.") from None


def _store(database: Any, columns: list[Any]) -> None:
    database.register("more", pa.table(columns, [f"c{place}" for place in range(len(columns))]))
    database.execute("create table if not exists rows as from more limit 0; insert into rows from more")


def times_of(batch: pa.RecordBatch, given: Input) -> pa.Array:
    """Nanoseconds, or null for a row that the stream will reject."""
    if not given.time:
        return pa.nulls(batch.num_rows, pa.int64())
    times, _, faults = instants(batch[given.time], given.time, given.time_unit)
    return pa.array(times, mask=np.logical_or.reduce([fault.rows for fault in faults]) if faults else None)


def _storable(batch: pa.RecordBatch, needs: Mapping[str, Need]) -> pa.RecordBatch:
    """With readings in float64, as the stream takes them, so that those of any other file fit."""
    batch = plain(batch)
    fields = [
        field.with_type(_wide(field.type)) if needs[field.name].holds == "numbers" else field for field in batch.schema
    ]
    return batch.cast(pa.schema(fields), safe=False)


def _wide(kind: pa.DataType) -> pa.DataType:
    if hasattr(kind, "value_type"):
        return pa.large_list(_wide(kind.value_type))
    return pa.float64() if pa.types.is_floating(kind) or pa.types.is_integer(kind) else kind


def _as_stored(column: pa.Array, field: pa.Field) -> pa.Array:
    """In the first file's type. Times go as counts, as DuckDB would round those with a zone to microseconds."""
    with suppress(pa.ArrowException):
        stored = column.cast(field.type)
        if column.type == field.type or stored.cast(column.type).equals(column):  # 007 must not become 7
            return stored.cast(pa.int64()) if pa.types.is_timestamp(stored.type) else stored
    kinds = f"is {field.type} in some rows and {column.type} in others"
    raise DataError(f'column "{field.name}" {kinds}, so they cannot be sorted together. Give it one type.')
