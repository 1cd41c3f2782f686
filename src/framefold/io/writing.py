"""Decisions as Arrow, Parquet, CSV, TSV or JSON Lines."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from framefold._text import printable
from framefold.errors import FileError
from framefold.io.cells.values import text
from framefold.io.json_text.lines import json_lines
from framefold.io.json_text.values import as_json
from framefold.io.tables import plain
from framefold.parts.cell_bytes import is_binary

FORMATS = {
    ".arrow": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".arrows": "arrows",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
APPENDABLE = ("arrows", "csv", "tsv", "jsonl")
"""The formats that have no footer, so that a file can be read as it grows, and carried on from any batch."""
_BINARY = ("arrow", "arrows", "parquet")
_ARROW_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_GROUP_ROWS = 1 << 18
_GROUP_BYTES = 32 << 20
_FORMULA = r"^(?:[=@\t\r]|[+-](?:.*[^\d.,]|$))"
_Encode = Callable[[pa.RecordBatch, bool], Iterable[bytes | memoryview]]
"""Gives the parts of a batch's text, with the header if it is the first."""


class Writer(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...

    def close(self) -> None:
        """Write the end. The file stays open."""


def format_of(path: str | Path) -> str:
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise FileError(f"{path}: the name does not say what to write. End it in one of {', '.join(FORMATS)}.")
    return FORMATS[suffix]


def writer(file: BinaryIO, format: str, *, begun: bool = False) -> Writer:
    """A writer whose first batch, even if it is empty, sets the columns. If `begun`, the file has its header.

    CSV and TSV have no escapes of their own, so control characters are spelt out only where the file is a terminal.

    >>> import io
    >>> import pyarrow as pa
    >>> from framefold.replaying import writer
    >>> file = io.BytesIO()
    >>> output = writer(file, "jsonl")
    >>> output.write(pa.record_batch({"label": ["spam"]}))
    >>> output.close()
    >>> file.getvalue()
    b'{"label":"spam"}\\n'
    """
    terminal = file.isatty()
    if terminal and format in _BINARY:
        raise FileError(f"{format} is not for a terminal. Write it to a file or a pipe.")
    if format in ("arrow", "parquet"):
        return _WithFooter(file, format)
    if format == "arrows":
        return _Appending(file, _arrow_stream, begun, _ARROW_END_OF_STREAM)
    if format == "jsonl":
        return _Appending(file, _json_lines, begun, b"")
    delimiter = {"csv": ",", "tsv": "\t"}[format]
    return _Appending(file, partial(_delimited, delimiter, terminal), begun, b"")


class _Appending:
    def __init__(self, file: BinaryIO, encode: _Encode, begun: bool, end: bytes) -> None:
        self._file = file
        self._encode = encode
        self._begun = begun
        self._end = end

    def write(self, batch: pa.RecordBatch) -> None:
        if batch.num_rows or not self._begun:
            for part in self._encode(plain(batch), not self._begun):
                self._file.write(part)
            self._file.flush()
            self._begun = True

    def close(self) -> None:
        self._file.write(self._end if self._begun else b"")
        self._file.flush()


class _WithFooter:
    """Gathers batches, as a Parquet file of tiny row groups is large and slow."""

    def __init__(self, file: BinaryIO, format: str) -> None:
        self._file = _Detachable(file)
        self._format = format
        self._writer: Any = None
        self._held: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def write(self, batch: pa.RecordBatch) -> None:
        if batch.num_rows or (self._writer is None and not self._held):
            self._held.append(plain(batch))
            self._rows += batch.num_rows
            self._bytes += self._held[-1].nbytes
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self._write_held()

    def close(self) -> None:
        self._write_held()
        if self._writer is not None:
            self._writer.close()

    def _write_held(self) -> None:
        if not self._held:
            return
        table = pa.Table.from_batches(self._held).combine_chunks()
        if self._writer is None and self._format == "arrow":
            self._writer = pa.ipc.new_file(self._file, table.schema)
        elif self._writer is None:
            from pyarrow.parquet import ParquetWriter

            texts = [field.name for field in table.schema if field.type in (pa.string(), pa.large_string())]
            self._writer = ParquetWriter(self._file, table.schema, use_dictionary=texts, write_page_checksum=True)
        self._writer.write_table(table)
        self._held = []
        self._rows = self._bytes = 0


class _Detachable:
    """An abandoned ParquetWriter writes its footer when it is collected, by which time the file is closed."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: bytes) -> None:
        if not self._file.closed:
            self._file.write(data)


def _arrow_stream(batch: pa.RecordBatch, first: bool) -> list[bytes]:
    return [b"".join([batch.schema.serialize() if first else b"", batch.serialize() if batch.num_rows else b""])]


def _json_lines(batch: pa.RecordBatch, first: bool) -> Iterable[memoryview]:
    return json_lines(with_text_times(batch))


def with_text_times(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Times in ISO 8601. Python's own cannot hold nanoseconds."""
    columns = [_as_iso(column) if pa.types.is_timestamp(column.type) else column for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _as_iso(times: pa.Array) -> pa.Array:
    if times.type.tz == "UTC":  # Arrow is many times slower with a zone
        return pc.binary_join_element_wise(_as_iso(times.view(pa.timestamp(times.type.unit))), "Z", "")
    return pc.replace_substring(times.cast(pa.string()), " ", "T")


def _delimited(delimiter: str, terminal: bool, batch: pa.RecordBatch, first: bool) -> list[bytes]:
    from pyarrow.csv import WriteOptions, write_csv

    def safe(column: pa.Array) -> pa.Array:
        if column.type not in (pa.string(), pa.large_string()):
            return column
        column = _without_formulas(column)
        return _without_controls(column) if terminal else column

    columns = flat_columns(batch)
    names = safe(pa.array(columns, pa.string())).to_pylist()
    table = pa.table([safe(column) for column in columns.values()], names)
    sink = pa.BufferOutputStream()
    write_csv(table, sink, WriteOptions(include_header=first, delimiter=delimiter))
    return [bytes(sink.getvalue())]


def flat_columns(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """A column for each part of a key and for each class, and any other nested value as JSON."""
    classes = json.loads((batch.schema.metadata or {}).get(b"classes", b"[]"))
    flat: dict[str, pa.Array] = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_struct(column.type):
            parts = flat_columns(pa.RecordBatch.from_arrays(column.flatten(), [field.name for field in column.type]))
            flat |= {f"{name}.{part}": values for part, values in parts.items()}
        elif name in ("probabilities", "scores") and classes:
            flat |= {f"{name}.{label}": pc.list_element(column, place) for place, label in enumerate(classes)}
        elif column.type == pa.uuid():
            flat[name] = text(column, name)
        elif pa.types.is_nested(column.type) or is_binary(column.type):
            flat[name] = pa.array([None if cell is None else as_json(cell) for cell in column.to_pylist()], pa.string())
        else:
            flat[name] = column
    return flat


def _without_formulas(texts: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. A signed number does not."""
    risky = pc.match_substring_regex(texts, f"(?s){_FORMULA}")
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts) if risky.true_count else texts


def _without_controls(texts: pa.Array) -> pa.Array:
    return pa.array([None if text is None else printable(text) for text in texts.to_pylist()], pa.string())
