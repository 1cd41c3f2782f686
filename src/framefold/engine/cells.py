"""Arrow values as plain bytes and back, for the state that holds keys, kept columns and waiting rows."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.engine.slots import offsets_of
from framefold.errors import FileError
from framefold.parts import Ragged

NULL_CELL = b"\xffnull\xff"  # not UTF-8, nor a whole number of float64
_BINARY, _UUID = pa.large_binary(), pa.uuid()
_TEXT = pa.large_string()
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_NO_BYTES = np.empty(0, np.uint8)


def to_cells(column: Any) -> Ragged:
    if pa.types.is_nested(column.type):
        return _joined([_one_row_file(column[i : i + 1]) for i in range(len(column))])
    column = as_bytes(column)
    return buffers_of(pc.fill_null(column, NULL_CELL) if column.null_count else column)


def from_cells(cells: Ragged, kind: Any) -> Any:
    """Text for frames is not checked for UTF-8, as a piece of one may be cut inside a character."""
    try:
        return _decoded(cells, kind)
    except (pa.ArrowException, OSError, EOFError) as error:
        raise FileError(f"a value from the snapshot is not {kind}: {error}") from None


def _decoded(cells: Ragged, kind: Any) -> Any:
    if pa.types.is_nested(kind):
        schema = pa.schema([("value", kind)])
        rows = [pa.ipc.read_record_batch(pa.py_buffer(cell.tobytes()), schema)[0] for cell in cells]
        column = pa.concat_arrays(rows) if rows else pa.array([], kind)
        (column.view(pa.large_list(_BINARY)) if kind == pa.large_list(_TEXT) else column).validate(full=True)
        return column
    column = binary_array(cells)
    column = pc.if_else(pc.equal(column, NULL_CELL), pa.scalar(None, _BINARY), column)
    return column.view(kind) if kind == _TEXT else from_bytes(column, kind)


def as_bytes(column: Any) -> Any:
    """A flat column as large_binary: text as it is, and other values as they are written."""
    kind = column.type
    if kind == _UUID:
        return _uuids_as_text(column)
    if pa.types.is_temporal(kind):
        column = column.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    if not is_binary(kind) and not is_text(kind):
        column = column.cast(pa.large_string())
    return column.cast(_BINARY)


def from_bytes(column: Any, kind: Any) -> Any:
    if pa.types.is_null(kind):
        return pa.nulls(len(column))
    if kind == _UUID:
        return _uuids_from_text(column)
    if pa.types.is_temporal(kind):
        return from_bytes(column, pa.int64() if kind.bit_width == 64 else pa.int32()).view(kind)
    return (column if is_binary(kind) else column.cast(pa.large_string())).cast(kind)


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


def _one_row_file(value: Any) -> bytes:
    return pa.record_batch([pa.concat_arrays([value])], ["value"]).serialize().to_pybytes()  # type: ignore[no-any-return]


def _joined(cells: list[bytes]) -> Ragged:
    return Ragged(np.frombuffer(b"".join(cells), np.uint8), offsets_of(np.array([len(c) for c in cells], np.int64)))
