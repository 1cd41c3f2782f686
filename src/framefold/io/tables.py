"""Data that is already in memory, as the raw columns that are needed."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold.errors import DataError
from framefold.io.cells.objects import UNREPRESENTABLE, for_arrow
from framefold.io.cells.values import RawColumn, cell_of
from framefold.io.column_names import fields_of, matched, names_time_of_day


class RawRows(NamedTuple):
    """Rows before conversion."""

    columns: dict[str, RawColumn]
    size: int
    problems: dict[int, str]
    """The rows that were found unusable in making columns of them."""
    row: Callable[[int], Any]
    """Gives a row as it came."""
    lacks_fields: bool = False
    """Whether they came as dicts, of which some may lack a field."""
    tables: Sequence[Any] = ()
    """If they came as tables: those, in order, with the columns that are not needed too."""

    @classmethod
    def of(cls, columns: dict[str, RawColumn]) -> "RawRows":
        return cls(columns, len(next(iter(columns.values()), ())), {}, partial(_row_among, columns))

    @classmethod
    def of_batch(cls, batch: pa.RecordBatch) -> "RawRows":
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return cls(columns, batch.num_rows, {}, partial(_row_among, columns))


def raw_rows(data: Any, names: Collection[str]) -> RawRows:
    """These columns of a table or of a list of dicts, in this order. `names` may be `Recipe.needs()`."""
    if type(data) is pa.RecordBatch:
        try:
            columns = {name: data.column(name) for name in names}
        except KeyError:
            return RawRows.of_batch(selected(data, names))._replace(tables=[data])
        return RawRows(columns, data.num_rows, {}, partial(_row_among, columns), tables=[data])
    if isinstance(data, list | tuple):
        check_fields(data, names)
        return of_dicts(data, names)
    tables = list(tables_of(_table(data), names))
    parts = [columns_of(table, names) for table in tables]
    rows = RawRows.of(parts[0]) if isinstance(parts[0], dict) else RawRows.of_batch(joined(parts))
    return rows._replace(tables=tables)


def of_dicts(rows: Sequence[Any], names: Collection[str]) -> RawRows:
    """A field that is absent is null."""
    if set(map(type, rows)) <= {dict}:
        try:
            return RawRows({name: [row[name] for row in rows] for name in names}, len(rows), {}, rows.__getitem__)
        except KeyError:
            pass
    found, problems = [], {}
    for place, row in enumerate(rows):
        try:
            found.append(row_fields(row, names))
        except DataError as error:
            found.append({})
            problems[place] = str(error)
    columns: dict[str, RawColumn] = {name: [row.get(name) for row in found] for name in names}
    return RawRows(columns, len(rows), problems, rows.__getitem__, lacks_fields=True)


def row_fields(row: Any, names: Collection[str]) -> dict[str, Any]:
    if not hasattr(row, "keys"):
        raise DataError(f"expected a dict of a row's values, found {type(row).__name__}.")
    return fields_of(row if isinstance(row, Mapping) else dict(row), names)


def check_fields(rows: Sequence[Any], names: Collection[str]) -> None:
    """Raise the usual error for a column that none of the rows has, as its name is then likely to be wrong."""
    absent, others = set(names), dict[str, None]()
    for row in rows:
        try:
            absent -= row_fields(row, names).keys()
        except DataError:
            continue
        if not absent:
            return
        others |= dict.fromkeys(map(str, row.keys()))
    if others or (rows and not all(hasattr(row, "keys") for row in rows)):
        matched([*others, *(name for name in names if name not in absent and name not in others)], names)


def as_batch(data: Any, names: Collection[str] | None) -> pa.RecordBatch:
    """These columns of a table as one batch, unconverted. Each must be of one type."""
    parts = pieces_of(_table(data), names)
    return joined([_typed(part) if isinstance(part, dict) else part for part in parts])


def are_dicts(data: object) -> bool:
    """Whether this is a list of rows as dicts."""
    return isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], Mapping)


def is_table(data: object) -> bool:
    arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    return isinstance(data, Mapping) or _is_lazy(data) or arrow


def pieces_of(data: Any, names: Collection[str] | None) -> Iterator[pa.RecordBatch | dict[str, RawColumn]]:
    """A table as batches, at least one, or as one dict of raw columns. It has these columns, or all for None."""
    return (columns_of(table, names) for table in tables_of(data, names))


def tables_of(data: Any, names: Collection[str] | None) -> Iterator[Any]:
    """A table as batches, at least one, or as one dict or pandas frame. Only a lazy one loses unneeded columns."""
    if isinstance(data, pa.RecordBatch | Mapping):
        yield data
    elif _is_lazy(data):
        columns = data.collect_schema().names()
        if names is not None and not any("." in name for name in names):
            needed = [columns[place] for place in matched(columns, names).values()]
            data = data.select(list(dict.fromkeys([*needed, *filter(names_time_of_day, columns)])))
        yield from tables_of(data.collect(), names)
    elif isinstance(data, pa.ChunkedArray | pa.StructArray) and pa.types.is_struct(data.type):
        # As a stream, a slice of one would keep the rows past its end.
        yield from tables_of(pa.table(data.flatten(), data.type.names), names)
    elif hasattr(data, "iloc") and hasattr(data, "columns"):
        # pandas would convert every column for the capsule, and fail on an unneeded one of mixed objects.
        has_named_index = any(name is not None and name not in data.columns for name in data.index.names)
        yield data.reset_index(allow_duplicates=True) if has_named_index else data
    else:
        try:
            reader = pa.RecordBatchReader.from_stream(data if hasattr(data, "__arrow_c_stream__") else pa.table(data))
        except (pa.ArrowException, TypeError) as error:
            raise DataError(f"expected a table with named columns, found {type(data).__name__}: {error}.") from None
        empty = True
        for batch in reader:
            empty = False
            yield batch
        if empty:
            yield no_rows(reader.schema)


def names_in(table: Any) -> list[str]:
    """The columns of what `tables_of` gave."""
    return list(map(str, table.schema.names if isinstance(table, pa.RecordBatch) else table))


def columns_of(table: Any, names: Collection[str] | None) -> pa.RecordBatch | dict[str, RawColumn]:
    """These columns of what `tables_of` gave, or all for None."""
    if isinstance(table, pa.RecordBatch):
        return selected(table, names)
    if isinstance(table, Mapping):
        return _of_arrays(table, names)
    return _of_arrays({name: table.iloc[:, place] for name, place in matched(names_in(table), names).items()}, None)


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def joined(parts: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Batches of one schema as a single batch."""
    try:
        return parts[0] if len(parts) == 1 else pa.concat_batches(parts)
    except pa.ArrowException:  # more text than 32-bit offsets reach, or more values than a dictionary's indices do
        wide = pa.schema([field.with_type(_widened(field.type)) for field in parts[0].schema])
        return pa.concat_batches([part.cast(wide) for part in parts])


def plain(batch: pa.RecordBatch) -> pa.RecordBatch:
    """With values in the place of dictionaries and views, which not every file format or function takes."""
    schema = pa.schema([field.with_type(_plain(field.type)) for field in batch.schema], batch.schema.metadata)
    return batch if schema.equals(batch.schema) else batch.cast(schema)


def _plain(kind: pa.DataType) -> pa.DataType:
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if values == pa.string_view() else values


def _widened(kind: pa.DataType) -> pa.DataType:
    return pa.large_string() if _plain(kind) == pa.string() else _plain(kind)


def selected(batch: pa.RecordBatch, names: Collection[str] | None) -> pa.RecordBatch:
    """The column "acc.x" may also be the field "x" of a struct "acc"."""
    if names is None:
        return batch
    wanted = list(names)
    try:
        return batch.select(wanted)
    except KeyError:
        pass
    batch = with_struct_fields(batch, names)
    places = matched(batch.schema.names, names)
    return batch.select(list(places.values())).rename_columns(list(places))


def with_struct_fields(batch: pa.RecordBatch, names: Collection[str] | None) -> pa.RecordBatch:
    """With a column "acc.x" for each field "x" of a struct "acc", if any of the names may be such a path."""
    if not any("." in name for name in names or ()):
        return batch
    taken = set(batch.schema.names)
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        for path, field in _struct_fields(name, column):
            if path not in taken:
                batch = batch.append_column(path, field)
    return batch


def _struct_fields(path: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if pa.types.is_struct(column.type):
        for name, field in zip(column.type.names, column.flatten(), strict=True):
            yield f"{path}.{name}", field
            yield from _struct_fields(f"{path}.{name}", field)


def row_of(batch: pa.RecordBatch, row: int) -> dict[str, Any]:
    return _row_among(dict(zip(batch.schema.names, batch.columns, strict=True)), row)


def _row_among(columns: Mapping[str, RawColumn], row: int) -> dict[str, Any]:
    return {name: cell_of(column, row) for name, column in columns.items()}


def _table(data: Any) -> Any:
    if not is_table(data):
        raise DataError(
            "expected a table (Arrow, pandas, Polars, a dict of arrays or a list of dicts), "
            f"found {type(data).__name__}. To read a file use replay, and for a single row push_row."
        )
    return data


def _is_lazy(data: object) -> bool:
    """Whether this is a Polars LazyFrame."""
    return hasattr(type(data), "collect_schema") and hasattr(type(data), "collect")


def _of_arrays(data: Mapping[Any, Any], names: Collection[str] | None) -> dict[str, RawColumn]:
    if names is not None and all(name in data for name in names):
        arrays = {name: _raw_column(name, data[name]) for name in names}
    else:
        values = list(data.values())
        places = matched(list(map(str, data)), names)
        arrays = {name: _raw_column(name, values[place]) for name, place in places.items()}
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f'"{name}" has {len(array):,}' for name, array in arrays.items())
        raise DataError(f"the columns differ in their number of rows: {lengths}. Give each a value for every row.")
    return arrays


def _raw_column(name: str, values: Any) -> RawColumn:
    """Values that have a type of their own go to Arrow at once. Python objects wait for conversion."""
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise DataError(
            f'column "{name}": expected a value for each row, found one {type(values).__name__}. Use a list.'
        )
    if isinstance(values, list | tuple):
        return values
    if isinstance(getattr(values, "dtype", None), np.dtypes.ObjectDType):
        return list((values.where(values.notna(), None) if hasattr(values, "iloc") else values).tolist())
    return _array(name, values)


def _typed(columns: Mapping[str, RawColumn]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([_array(name, column) for name, column in columns.items()], list(columns))


def _array(name: str, values: Any) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    try:
        if isinstance(values, np.ndarray):
            values = for_arrow(values)
            if values.ndim == 2:
                return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
        array = pa.chunked_array(values) if _is_foreign_column(values) else pa.array(values)
    except UNREPRESENTABLE as error:
        raise DataError(f'column "{name}": expected values of one type: {error}. Convert the column.') from None
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _is_foreign_column(values: object) -> bool:
    """`pa.array` would walk through these an item at a time."""
    return hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc")
