"""Reading an Arrow message within a limit on what it grows to. pyarrow has no limit of its own.

A few bytes can stand for gigabytes in two ways: compressed buffers, and values that many rows share.
"""

from collections.abc import Iterator
from struct import calcsize, iter_unpack, unpack_from
from typing import Any

import numpy as np
import pyarrow as pa

ARROW_FILE, ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
_VALUE_BYTES = 8
"""What any value counts for, as the stream widens numbers to 64 bits."""

# The places of fields in the tables of Arrow's Message.fbs and File.fbs, and two kinds of message.
_HEADER_TYPE, _HEADER, _DICTIONARY_DATA, _BUFFERS, _COMPRESSION, _FOOTER_BLOCKS = 1, 2, 1, 2, 3, (2, 3)
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_OLD_COMPRESSION = b"ARROW:experimental_compression"


class _Allowance:
    def __init__(self, most: int) -> None:
        self._most, self.spent = most, 0.0

    def check(self, size: float) -> None:
        if self.spent + size > self._most:
            remedy = "Split it, or raise limits.row_bytes"
            raise ValueError(f"unpacked, it is over the limit of {self._most:,} bytes. {remedy}")

    def spend(self, size: float) -> None:
        self.check(size)
        self.spent += size


def unpack(payload: bytes, most: int) -> tuple[Any, int]:
    """The valid table in a stream or file, and its bytes once each row has its own values. Over `most` is refused."""
    is_file, buffers = payload.startswith(ARROW_FILE), _Allowance(most)
    for metadata, body in _file_parts(payload) if is_file else _stream_parts(payload):
        buffers.spend(len(metadata) + sum(_buffer_sizes(metadata, body)))
    source, options = pa.BufferReader(payload), pa.ipc.IpcReadOptions(use_threads=False)
    reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source, options=options)
    batches, values = [], _Allowance(most)
    # One at a time, as each may bring its own copy of a growing dictionary.
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        batch.validate()
        for column in batch.columns:
            values.spend(_value_sizes(column, values).sum())
        batch.validate(full=True)  # only now, as it reads a shared value once for each row
        batches.append(batch)
    if not is_file and source.tell() < len(payload):
        raise ValueError("more follows the end of its stream. Send one stream in each message")
    return pa.Table.from_batches(batches, reader.schema), int(max(values.spent, buffers.spent))


def _stream_parts(payload: bytes) -> Iterator[tuple[bytes, Any]]:
    for message in pa.ipc.MessageReader.open_stream(payload):
        yield message.metadata.to_pybytes(), message.body


def _file_parts(payload: bytes) -> Iterator[tuple[bytes, Any]]:
    """By its footer, which is what a reader follows."""
    end = len(payload) - len(ARROW_FILE) - 4
    footer = payload[end - _number("<i", payload, end) : end]
    for place in _FOOTER_BLOCKS:
        for start, metadata_bytes, body_bytes in _structs("<qi4xq", footer, _follow(footer, 0), place):
            body, prefix = start + metadata_bytes, 8 if payload.startswith(ARROW_STREAM, start) else 4
            yield payload[start + prefix : body], memoryview(payload)[body : body + body_bytes]


def _buffer_sizes(metadata: bytes, body: Any) -> Iterator[int]:
    message = _follow(metadata, 0)
    kind = metadata[at] if (at := _field(metadata, message, _HEADER_TYPE)) else None
    if kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
        batch = _follow(metadata, _field(metadata, message, _HEADER))
        if kind == _DICTIONARY_BATCH:
            batch = _follow(metadata, _field(metadata, batch, _DICTIONARY_DATA))
        compressed = _field(metadata, batch, _COMPRESSION) or _OLD_COMPRESSION in metadata
        for start, size in _structs("<QQ", metadata, batch, _BUFFERS):
            # A compressed buffer begins with its full size, and the reader holds it to that.
            yield max(size, _number("<q", body, start)) if compressed and size else size


def _number(form: str, data: Any, at: int) -> int:
    return int(unpack_from(form, data, at)[0])


def _follow(flatbuffer: bytes, at: int) -> int:
    return at + _number("<I", flatbuffer, at)


def _field(flatbuffer: bytes, table: int, place: int) -> int:
    """Where a field of a FlatBuffers table is, or 0 if it is absent."""
    index, entry = table - _number("<i", flatbuffer, table), 4 + 2 * place
    offset = _number("<H", flatbuffer, index + entry) if entry < _number("<H", flatbuffer, index) else 0
    return offset and table + offset


def _structs(form: str, flatbuffer: bytes, table: int, place: int) -> Iterator[tuple[int, ...]]:
    if at := _field(flatbuffer, table, place):
        start = _follow(flatbuffer, at) + 4
        yield from iter_unpack(form, flatbuffer[start : start + calcsize(form) * _number("<I", flatbuffer, start - 4)])


def _value_sizes(array: Any, allowance: _Allowance) -> Any:
    """The bytes of each value. Positions are read with NumPy, which checks them."""
    allowance.check(len(array) * _VALUE_BYTES)
    kind, count, types = array.type, len(array), pa.types
    sizes = np.full(count, _VALUE_BYTES, np.float64)
    if isinstance(kind, pa.BaseExtensionType):
        return _value_sizes(array.storage, allowance)
    if types.is_dictionary(kind):
        entries = _shared_sizes(array.dictionary, allowance)
        return entries.take(array.indices.fill_null(0).to_numpy(), mode="clip") if len(entries) else sizes
    if types.is_run_end_encoded(kind):
        lengths = np.diff(array.run_ends.to_numpy().clip(0, count), prepend=0)
        return _shared_sizes(array.values, allowance)[: len(lengths)].repeat(lengths)
    if types.is_struct(kind):
        for place in range(kind.num_fields):
            sizes += _value_sizes(array.field(place), allowance)
            allowance.check(sizes.sum())
    elif types.is_union(kind):  # no column can be one, so its values are never copied
        for place in range(kind.num_fields):
            _shared_sizes(array.field(place), allowance)
    elif kind.num_fields:
        totals = np.concatenate([[0], _value_sizes(array.values, allowance).cumsum()])
        starts, ends = _list_spans(array)
        sizes += (totals.take(ends, mode="clip") - totals.take(starts, mode="clip")).clip(0)
        allowance.spend(max(totals[-1] - sizes.sum(), 0))  # values that no row uses
    elif not count:
        return sizes
    elif kind in (pa.string_view(), pa.binary_view()):
        sizes += np.frombuffer(array.buffers()[1], np.uint32, 4 * count)[::4]
    elif kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        offset = np.int32 if kind in (pa.string(), pa.binary()) else np.int64
        sizes += np.diff(np.frombuffer(array.buffers()[1], offset, count + 1)).clip(0)
    elif types.is_fixed_size_binary(kind):
        sizes += kind.byte_width
    return sizes


def _shared_sizes(array: Any, allowance: _Allowance) -> Any:
    """Of values that take time to check, whether or not a row uses them."""
    sizes = _value_sizes(array, allowance)
    allowance.spend(sizes.sum())
    return sizes


def _list_spans(array: Any) -> tuple[Any, Any]:
    if not len(array):  # it need have no offsets
        return [], []
    if pa.types.is_fixed_size_list(array.type):
        offsets = np.arange(len(array) + 1) * array.type.list_size
    else:
        offsets = array.offsets.to_numpy().astype(np.int64)
    if isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
        return offsets, offsets + array.sizes.to_numpy()
    return offsets[:-1], offsets[1:]
