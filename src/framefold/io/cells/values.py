"""Converted Arrow columns as the arrays that the engine takes. They go by value, not by encoding."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.engine.key_buffers import KEY_SEPARATOR, KeyColumn
from framefold.errors import DataError
from framefold.parts import Array, Ragged
from framefold.parts.cell_bytes import as_bytes, binary_array, buffers_of, from_bytes, is_binary, is_text

_BETWEEN = pa.scalar(KEY_SEPARATOR, pa.large_binary())
_STRING, TEXT = pa.string(), pa.large_string()
TEXTS = pa.large_list(TEXT)
VECTORS = pa.list_(pa.float64())
UUID = pa.uuid()
_UINT64 = pa.uint64()
_FLOATS = (pa.FloatArray, pa.DoubleArray)
_UNENCODED = {*_FLOATS, pa.Int64Array, pa.TimestampArray, pa.StringArray, pa.LargeStringArray}

RawColumn: TypeAlias = "pa.Array | Sequence[Any]"
"""A column as it came: typed by Arrow, or as Python values of any types."""


class Fault(NamedTuple):
    """Rows that cannot be used, and what to say of one of them."""

    rows: Array
    cause: int
    problem: Callable[[int], str]


def wrong_type(name: str, wanted: str, kind: pa.DataType) -> DataError:
    return DataError(f'column "{name}": expected {wanted}, found {kind}. Convert it, or name another in the recipe.')


def plain(column: pa.Array) -> pa.Array:
    """A column without its encoding."""
    if type(column) in _UNENCODED:
        return column
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) and kind != UUID:
        return plain(column.storage)
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(column))
    if kind.id in _VIEWS:
        return column.cast(_VIEWS[kind.id])
    return column


_VIEWS = {pa.string_view().id: TEXT, pa.binary_view().id: pa.large_binary()}


def is_list(kind: pa.DataType) -> bool:
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def cell_of(column: RawColumn, row: int) -> Any:
    """One value. One that Python cannot hold, such as a time in the year 50,000, is given as text."""
    if not isinstance(column, pa.Array):
        return column[row]
    try:
        return column[row].as_py()
    except UnicodeError:
        return column[row : row + 1].cast(pa.large_binary())[0].as_py() if is_text(column.type) else None
    except (OverflowError, ValueError):
        return column[row : row + 1].to_string(skip_new_lines=True).strip("[]")


def as_uuids(column: pa.Array) -> pa.Array:
    """Text or bytes as UUIDs, with null for what is not one."""
    if not is_text(column.type):
        return column.cast(UUID.storage_type).view(UUID)
    fits = pc.match_substring_regex(column, r"^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$")
    return from_bytes(pc.if_else(fits, column, None).cast(pa.large_binary()), UUID)


def nulls(column: pa.Array) -> Array:
    mask: Array = column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    return mask


def numbers(column: pa.Array, name: str) -> Array:
    """A flat column as NumPy numbers, with NaN for null. It is not copied if it need not be."""
    column = plain(column)
    kind = column.type
    if pa.types.is_decimal(kind):  # Arrow's own cast is not correctly rounded
        column = column.cast(TEXT).cast(pa.float64())
    elif pa.types.is_boolean(kind) or pa.types.is_null(kind):
        column = column.cast(pa.float32())
    elif not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        raise wrong_type(name, "numbers", kind)
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def lists(column: pa.Array) -> tuple[pa.Array, Array]:
    """The items of a list column, and how many each row has. A null row has none."""
    return column.flatten(), pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)


def vectors(column: pa.Array, name: str, width: int) -> tuple[Array, Array | None]:
    """(rows, width) readings, and which rows have another width, if any do."""
    if width == 1 and type(column) in _FLOATS:
        return column.to_numpy(False)[:, None], None
    column = plain(column)
    if pa.types.is_null(column.type):
        return np.full((len(column), width), np.nan), None
    if not is_list(column.type):
        if width != 1:
            raise wrong_type(name, f"lists of {width} numbers", column.type)
        return numbers(column, name)[:, None], None
    items, lengths = lists(column)
    whole = lengths == width
    if whole.all():
        return numbers(items, name).reshape(-1, width), None
    matrix = np.full((len(column), width), np.nan)
    matrix[whole] = numbers(items, name)[np.repeat(whole, lengths)].reshape(-1, width)
    return matrix, ~whole & ~nulls(column)


def text(column: pa.Array, name: str) -> pa.Array:
    """A column as large_string, or as a large_list of it."""
    column = plain(column)
    if is_list(column.type):
        items, lengths = lists(column)
        if is_list(items.type):
            raise wrong_type(name, "text, or a list of it", column.type)
        return pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]), text(items, name))
    if pa.types.is_floating(column.type):  # pandas turns whole numbers with gaps into floats with NaN
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        return (as_bytes(column) if column.type == UUID else column).cast(TEXT)
    except pa.ArrowException:
        raise wrong_type(name, "text in UTF-8", column.type) from None


def as_lists(column: pa.Array) -> pa.Array:
    """What `text` gave, with each single text as a list of one."""
    if column.type == TEXTS:
        return column
    return pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(~nulls(column))]), column.drop_null())


def text_bytes(column: pa.Array) -> Array:
    """How many bytes each row takes: of strings, of bytes, or of the lists that `text` gives."""
    if column.type != TEXTS:
        return np.diff(buffers_of(column).offsets)
    edges = column.offsets.to_numpy()
    sizes: Array = np.diff(buffers_of(column.values).offsets[edges] + edges)
    return sizes


def key_column(columns: Sequence[pa.Array], names: Sequence[str]) -> KeyColumn:
    """Keys as bytes. The columns are `plain`."""
    for column, name in zip(columns, names, strict=True):
        if pa.types.is_nested(column.type) or (len(columns) > 1 and is_binary(column.type)):
            raise wrong_type(name, "text or whole numbers", column.type)
    if len(columns) > 1:
        return KeyColumn(buffers_of(pc.binary_join_element_wise(*map(as_bytes, columns), _BETWEEN)))
    (column,) = columns
    if column.type in (_STRING, TEXT):
        return KeyColumn(buffers_of(column))
    if pa.types.is_integer(column.type) and column.type != _UINT64 and len(column):
        return KeyColumn(numbers=(column.fill_null(0) if column.null_count else column).to_numpy())
    if len(column) < 64 or is_binary(column.type) or column.type in (pa.null(), UUID):
        return KeyColumn(buffers_of(as_bytes(column)))
    distinct = column.dictionary_encode(null_encoding="encode")  # so that each is written out once
    return KeyColumn(buffers_of(as_bytes(distinct.dictionary)), distinct.indices.to_numpy())


def key_as_text(name: bytes) -> str:
    """A key's bytes, for a message."""
    try:
        return name.replace(KEY_SEPARATOR, b", ").decode()
    except UnicodeDecodeError:
        return name.hex()


def key_array(names: Ragged, fields: Sequence[pa.Field]) -> pa.Array:
    """Keys back from their bytes: one column as it was, or a struct of several."""
    if len(fields) == 1 and fields[0].type == _STRING and len(names.values) < 2**31:
        buffers = [None, pa.py_buffer(names.offsets.astype(np.int32)), pa.py_buffer(names.values)]
        return pa.Array.from_buffers(_STRING, len(names), buffers)
    joined = binary_array(names)
    if len(fields) == 1:
        return from_bytes(joined, fields[0].type)
    parts = pc.split_pattern(joined, KEY_SEPARATOR)
    columns = [from_bytes(pc.list_element(parts, i), field.type) for i, field in enumerate(fields)]
    return pa.StructArray.from_arrays(columns, fields=list(fields))
