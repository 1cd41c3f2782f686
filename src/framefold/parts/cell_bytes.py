"""Arrow values as plain bytes and back, for the steps and the state that hold keys, kept columns and waiting rows.

Text and binary keep their bytes. Numbers and flags are written as text, and times as their count of ticks. A list is
its items, and a struct its fields, each after a separator. Any other nested value, such as a map, is a batch of one row
in Arrow's own format, which is slow.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import FileError
from framefold.parts.base import Ragged

NULL_CELL = b"\xffnull\xff"  # not UTF-8, nor a whole number of float64
_SEPARATOR = b"\xfd"
_ESCAPES = {b"\xfe": b"\xfe0", _SEPARATOR: b"\xfe1"}
"""What stands for these bytes within an item. No UTF-8 has either."""
_NULL_ITEM = b"\xfe2"
_BINARY, _UUID = pa.large_binary(), pa.uuid()
_TEXT = pa.large_string()
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_UNCHECKED = (_TEXT, pa.large_list(_TEXT))
"""The types of text for frames, which is not checked for UTF-8, as a piece of one may be cut inside a character."""
_NO_BYTES = np.empty(0, np.uint8)


def to_cells(column: Any) -> Ragged:
    """The bytes of each value, with `NULL_CELL` for a null."""
    column = as_bytes(column)
    return buffers_of(pc.fill_null(column, NULL_CELL) if column.null_count else column)


def from_cells(cells: Ragged, kind: Any) -> Any:
    return from_stored_bytes(_null_where(binary_array(cells), NULL_CELL), kind)


def as_text_bytes(column: Any) -> Any:
    """As `as_bytes`, in the type that `TextBuffers` take. That is how steps carry a kept column."""
    return as_bytes(column).view(_TEXT)


def from_stored_bytes(column: Any, kind: Any) -> Any:
    """As `from_bytes`, with checks, for bytes that may have come from a damaged snapshot."""
    try:
        values = from_bytes(column.view(_BINARY), kind)
        if pa.types.is_nested(kind) and kind not in _UNCHECKED:
            values.validate(full=True)
        return values
    except (pa.ArrowException, OSError, EOFError, ValueError) as error:
        raise FileError(f"a value from the snapshot is not {kind}: {error}") from None


def as_bytes(column: Any) -> Any:
    """A column as large_binary."""
    kind = column.type
    if pa.types.is_nested(kind):
        return _joined_items(column) if has_plain_items(kind) else _one_row_batches(column)
    if kind == _UUID:
        return _uuids_as_text(column)
    if pa.types.is_temporal(kind):
        column = column.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    if not is_binary(kind) and not is_text(kind):
        column = column.cast(pa.large_string())
    return column.cast(_BINARY)


def from_bytes(column: Any, kind: Any) -> Any:
    """The inverse of `as_bytes`."""
    if pa.types.is_nested(kind):
        return _from_items(column, kind) if has_plain_items(kind) else from_one_row_batches(column, kind)
    if pa.types.is_null(kind):
        return pa.nulls(len(column))
    if kind == _UUID:
        return _uuids_from_text(column)
    if kind == _TEXT:
        return column.view(kind)
    if pa.types.is_temporal(kind):
        return from_bytes(column, pa.int64() if kind.bit_width == 64 else pa.int32()).view(kind)
    return (column if is_binary(kind) else column.cast(pa.large_string())).cast(kind)


def has_plain_items(kind: Any) -> bool:
    """Whether a type is made only of lists, structs and flat values that their bytes give back exactly."""
    if pa.types.is_struct(kind):
        return bool(kind.num_fields) and all(has_plain_items(field.type) for field in kind)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return has_plain_items(kind.value_type)
    is_simple = pa.types.is_primitive(kind) and kind not in (pa.float16(), pa.month_day_nano_interval())
    return bool(is_simple or pa.types.is_null(kind) or is_text(kind) or is_binary(kind))


def _null_where(column: Any, mark: bytes) -> Any:
    return pc.if_else(pc.equal(column, mark), pa.scalar(None, _BINARY), column)


def _as_items(values: Any) -> Any:
    """Each value's bytes, escaped and after a separator."""
    items = as_bytes(values)
    for byte, escape in _ESCAPES.items():
        items = pc.replace_substring(items, byte, escape)
    return pc.binary_replace_slice(items.fill_null(_NULL_ITEM), 0, 0, _SEPARATOR)


def _item_values(items: Any, kind: Any) -> Any:
    items = _null_where(items, _NULL_ITEM)
    for byte, escape in reversed(_ESCAPES.items()):
        items = pc.replace_substring(items, escape, byte)
    return from_bytes(items, kind)


def _joined_items(column: Any) -> Any:
    if pa.types.is_struct(column.type):
        cells = pc.binary_join_element_wise(*map(_as_items, column.flatten()), pa.scalar(b"", _BINARY))
    else:
        items = buffers_of(_as_items(column.flatten()))
        edges = np.append(0, pc.list_value_length(column).fill_null(0).to_numpy().cumsum())
        cells = binary_array(Ragged(items.values, items.offsets[edges]))
    return pc.if_else(column.is_valid(), cells, pa.scalar(None, _BINARY))


def _from_items(column: Any, kind: Any) -> Any:
    lists = pc.list_slice(pc.split_pattern(column, _SEPARATOR), 1)  # nothing comes before the first separator
    nulls = column.is_null()
    if pa.types.is_struct(kind):
        fields = [_item_values(pc.list_element(lists, place), field.type) for place, field in enumerate(kind)]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=nulls)
    items = _item_values(lists.flatten(), kind.value_type)
    values = pa.LargeListArray.from_arrays(lists.offsets, items, pa.large_list(kind.value_field), mask=nulls)
    return values.cast(kind)


def _one_row_batches(column: Any) -> Any:
    batches = (pa.record_batch([pa.concat_arrays([column[i : i + 1]])], ["value"]) for i in range(len(column)))
    return pa.array([batch.serialize().to_pybytes() for batch in batches], _BINARY)


def from_one_row_batches(column: Any, kind: Any) -> Any:
    schema, null = pa.schema([("value", kind)]), pa.nulls(1, kind)
    rows = [pa.ipc.read_record_batch(pa.py_buffer(cell), schema)[0] if cell else null for cell in column.to_pylist()]
    return pa.concat_arrays(rows) if rows else null[:0]


def _uuids_as_text(column: pa.Array) -> pa.Array:
    """So that a UUID and its usual text are one key."""
    data = column.storage.buffers()[1] or b""
    digits = np.frombuffer(bytes(data[16 * column.offset :][: 16 * len(column)]).hex().encode(), np.uint8)
    written = np.insert(digits.reshape(-1, 32), [8, 12, 16, 20], ord("-"), axis=1)
    text = binary_array(Ragged(written.reshape(-1), 36 * np.arange(len(column) + 1)))
    return pc.if_else(column.is_valid(), text, None)


def _uuids_from_text(column: pa.Array) -> pa.Array:
    cells = [text and bytes.fromhex(text.decode().replace("-", "")) for text in column.to_pylist()]
    return pa.array(cells, _UUID.storage_type).view(_UUID)


def is_text(kind: Any) -> bool:
    return kind in _TEXTS


def is_binary(kind: Any) -> bool:
    return kind in (pa.binary(), _BINARY, pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def buffers_of(column: Any) -> Ragged:
    """The bytes of a string or binary array, not copied."""
    _, offsets, data = column.buffers()
    if not len(column):
        return Ragged(_NO_BYTES, np.zeros(1, np.int64))
    if isinstance(column, pa.StringArray | pa.BinaryArray):
        edges = np.frombuffer(offsets, np.int32, len(column) + 1, column.offset * 4).astype(np.int64)
    else:
        edges = np.frombuffer(offsets, np.int64, len(column) + 1, column.offset * 8)
    return Ragged(np.frombuffer(data, np.uint8) if data else _NO_BYTES, edges if edges.flags.aligned else edges.copy())


def binary_array(cells: Ragged) -> Any:
    return pa.Array.from_buffers(_BINARY, len(cells), [None, pa.py_buffer(cells.offsets), pa.py_buffer(cells.values)])
