"""JSON Lines files."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import DataError, RowError
from framefold.io.column_names import fields_of, folded
from framefold.io.logs.delimited.fields import has_values
from framefold.io.logs.delimited.selection import numbered_names
from framefold.io.logs.readers.uniform_json import uniform_batch
from framefold.io.logs.readers.wrapped import Rows, unwrapped
from framefold.io.logs.text import Text, cut_row
from framefold.io.logs.times_of_day import whole_time
from framefold.io.tables import as_batch
from framefold.parts import LogFile, Reader
from framefold.parts.columns import Need

_SEARCHED_LINES = 1000
_LINE = re.compile(rb"\S[^\r\n]*")
_NULL_LINE = re.compile(rb"[\r\n][ \t]*null")
_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


class JsonLines(Reader):
    """An object to a line. The field `x` of an inner object `acc` is the column `acc.x`."""

    kind = "jsonl"
    suffixes = (".jsonl", ".ndjson", ".json")
    typed = False

    def read(self, file: LogFile) -> Iterator[Any]:
        return read_objects(file, Text.of(file).blocks())


def read_objects(file: LogFile, blocks: Iterator[bytes], in_array: bool = False) -> Iterator[Any]:
    """The rows in blocks of whole lines. They are `in_array` if they were the items of one."""
    blocks = filter(bytes.strip, blocks)
    if (first := next(blocks, None)) is None:
        return
    blocks = chain([first], blocks)
    if expand := _expansion(file, first, in_array):
        blocks = filter(bytes.strip, (_expanded(block, expand) for block in blocks))
        if (first := next(blocks, None)) is None:
            return
        blocks = chain([first], blocks)
    rows = _first_rows(first, _SEARCHED_LINES)
    if not rows:
        found = first.strip()[:60].decode(errors="replace")
        raise DataError(f"expected JSON objects, in an array or one to a line, found {found!r}. Export it so.")
    if join := _joining(file, rows[0]):
        blocks = (_expanded(block, join) for block in blocks)
    try:
        columns = file.pick(_fields(rows, file.needs))
    except DataError:  # an export may list one sensor after another
        rows = _first_rows(first, None)
        columns = file.pick(_fields(rows, file.needs))
    schema = _schema(rows, columns)
    for block in blocks:
        batch = None if schema is None else uniform_batch(block, schema) or _at_once(block, schema)
        yield from _by_line(block, columns, file.needs) if batch is None else [batch]


def _first_rows(block: bytes, count: int | None) -> list[dict[str, Any]]:
    lines = islice(_LINE.finditer(block), count)
    rows = (row for line in lines if isinstance(row := _row(line[0]), dict))
    return [dict(_flattened(row, "")) if dict in map(type, row.values()) else row for row in rows]


def _has_columns(file: LogFile, rows: list[dict[str, Any]]) -> bool:
    try:
        return bool(file.pick(_fields(rows, file.needs)))
    except DataError:
        return False


def _expansion(file: LogFile, block: bytes, in_array: bool) -> Callable[[Any], Rows | None] | None:
    """What makes rows of each line, if the lines are not rows themselves."""
    lines = [line[0] for line in islice(_LINE.finditer(block), 2)]
    try:
        first = json.loads(lines[0])
    except (ValueError, RecursionError):
        return None
    if isinstance(first, list) and first and not any(isinstance(cell, list | dict) for cell in first):
        has_header = all(isinstance(cell, str) for cell in first) and not has_values(first)
        names = first if has_header else file.settings.columns or numbered_names(len(first))
        return partial(_named, names)
    table = unwrapped(first)
    is_alone = len(lines) == 1 and not in_array
    return unwrapped if table and _is_wrapper(file, first, table, is_alone) else None


def _joining(file: LogFile, first_row: dict[str, Any]) -> Callable[[Any], Rows | None] | None:
    """What puts each row's time of day after its date, if they are in two fields and the model knows of one."""
    named = {need.holds: name for name, need in (file.needs or {}).items()}
    is_settled = "half" in named or file.settings.time_format or file.settings.learnt.text_files_only
    if is_settled or "time" not in named or not whole_time(first_row, named["time"]):
        return None
    return lambda row: [row | dict([found])] if (found := whole_time(row, named["time"])) else None


def _is_wrapper(file: LogFile, document: dict[str, Any], table: Rows, is_alone: bool) -> bool:
    """An object with lists may be a table, or one row of vectors or tokens. The recipe tells which."""
    is_document = is_alone and ".json" in PurePath(file.name).suffixes
    if file.needs is None:
        return is_document
    table_fits = _has_columns(file, [dict(_flattened(row, "")) for row in table])
    if not _has_columns(file, [dict(_flattened(document, ""))]):
        return table_fits or is_document  # then the error lists the table's columns
    listed = [
        file.needs[name] for name, cell in fields_of(document, file.needs).items() if isinstance(cell, list | dict)
    ]
    has_single = any(need.holds in ("time", "key", "label") for need in listed)
    has_readings = any(need.holds == "numbers" and need.trained is None for need in listed)
    return table_fits and (has_single or (is_document and has_readings))


def _named(names: Sequence[str], cells: Any) -> Rows | None:
    if not isinstance(cells, list) or len(cells) != len(names):
        return None
    return [] if cells == names else [dict(zip(names, cells, strict=True))]


def _expanded(block: bytes, expand: Callable[[Any], Rows | None]) -> bytes:
    """A line that gives no rows stays as it is, to be read as one or refused."""
    lines = []
    for line in filter(bytes.strip, block.splitlines()):
        try:
            rows = expand(json.loads(line))
        except (ValueError, RecursionError):
            rows = None
        lines += [line] if rows is None else [json.dumps(row).encode() for row in rows]
    return b"\n".join(lines) + b"\n" * block.endswith((b"\n", b"\r"))


def _fields(rows: list[dict[str, Any]], needs: Mapping[str, Need] | None) -> list[str]:
    """Of the fields that different rows spell differently, one stands for all."""
    fields = list({name: None for row in rows for name in row})
    if needs is None:
        return fields
    by_folded = {folded(name): name for name in fields}
    return [name for name in fields if name in needs or by_folded[folded(name)] == name]


def _schema(rows: list[dict[str, Any]], columns: list[str]) -> pa.Schema | None:
    """The types that pyarrow can read these rows with, or None if it cannot."""
    types = {name: _type([row.get(name) for row in rows]) for name in columns}
    return None if any(kind is None or "." in name for name, kind in types.items()) else pa.schema(types)


def _type(values: list[Any]) -> pa.DataType | None:
    kinds = {type(value) for value in values} - {type(None)}
    if kinds == {list}:
        inner = _type([item for value in values if value for item in value])
        return None if inner is None else pa.list_(inner)
    if kinds == {int, float}:
        return pa.float64()
    return _TYPES.get(kinds.pop()) if len(kinds) == 1 else None


def _at_once(block: bytes, schema: pa.Schema) -> pa.RecordBatch | None:
    from pyarrow.json import ParseOptions, ReadOptions, read_json

    if not block.lstrip().startswith(b"{"):  # pyarrow crashes on a leading null
        return None
    options = ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    try:
        batch = as_batch(
            read_json(pa.BufferReader(block), ReadOptions(use_threads=False, block_size=len(block) + 1), options),
            schema.names,
        )
    except pa.ArrowInvalid:
        return None
    if any(
        column.null_count and _has_other_spelling(block, name)
        for name, column in zip(schema.names, batch.columns, strict=True)
    ):
        return None
    # Older pyarrow takes a line that is just null for a row of nulls.
    return None if all(column.null_count for column in batch.columns) and _NULL_LINE.search(block) else batch


def _has_other_spelling(block: bytes, name: str) -> bool:
    """Whether some row may have the field in another case, or with other marks between its words."""
    words = ("".join(f"\\x{{{ord(letter):x}}}" for letter in word) for word in folded(name).split("_"))
    pattern = f'(?i)"[ _-]*{"[ _-]+".join(words)}[ _-]*"'
    found = pc.count_substring_regex(pa.array([block], pa.large_binary()).view(pa.large_string()), pattern)
    return bool(found[0].as_py() > block.count(f'"{name}"'.encode(errors="replace")))


def _by_line(block: bytes, columns: list[str], needs: Mapping[str, Need] | None) -> Iterator[Any]:
    """Slower, but it places a broken line, and takes a field whose type or spelling varies."""
    copied = {folded(name) for name, need in (needs or {}).items() if need.holds == "any"}
    as_json = [name for name in columns if needs is None or folded(name) in copied]
    rows: list[dict[str, Any]] = []
    for line in filter(bytes.strip, block.splitlines()):
        if isinstance(row := _row(line), dict):
            try:
                rows.append(fields_of(row, columns))
                continue
            except DataError as error:
                row = str(error)
        if rows:
            yield _as_columns(rows, columns, as_json)
        found = line.strip()[:80].decode(errors="replace")
        if line == block and line.lstrip().startswith(b"{") and line.count(b"{") > line.count(b"}"):
            yield cut_row(found)  # only the end of a file has no line ending
        else:
            yield RowError(0, "bad_row", f"expected a JSON object, found {found!r} ({row}). Mend the line.")
        rows = []
    if rows:
        yield _as_columns(rows, columns, as_json)


def _row(line: bytes) -> dict[str, Any] | str:
    """The line's fields, or what is wrong with it."""
    try:
        row = json.loads(line.decode())
        return row if isinstance(row, dict) else "not an object"
    except (ValueError, RecursionError) as error:
        return str(getattr(error, "msg", error))


def _flattened(row: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        yield from _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _as_columns(rows: list[dict[str, Any]], columns: list[str], as_json: list[str]) -> dict[str, list[Any]]:
    table = {name: [row.get(name) for row in rows] for name in columns}
    return table | {name: _flat(table[name]) for name in as_json}


def _flat(cells: list[Any]) -> list[Any]:
    """Cells that are only copied, with JSON text for whatever one column of values or of lists cannot hold."""

    def as_text(value: Any) -> Any:
        return json.dumps(value) if isinstance(value, list | dict) else value

    if all(cell is None or isinstance(cell, list) for cell in cells):
        return [cell and list(map(as_text, cell)) for cell in cells]
    return list(map(as_text, cells))
