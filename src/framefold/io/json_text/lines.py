"""A record batch as JSON Lines.

Each line is given the most room that it could need. A kernel for each column then adds its field to every line, and
the gaps are closed. Columns of other types than numbers and text go through `as_json`, a cell at a time.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Flags, Longs, Longs2, inline, kernel
from framefold._support.kernels.bits import leading_zeros
from framefold._support.kernels.memory import move_bytes, set_word, word_at
from framefold.io.json_text.numbers import LONGEST, NULL, Powers, powers_of_ten, put_float, put_integer
from framefold.io.json_text.values import as_json
from framefold.parts import Array
from framefold.parts.cell_bytes import buffers_of

_CHUNK_BYTES = 2**20
"""The room of the lines that are written together, so that they stay in the processor's cache."""
_SLACK = 32
"""Spare bytes after each line, as kernels write whole words."""
_LONGEST_ESCAPE = 6
_ESCAPED_BELOW = 0x3000
_LINE_END = int.from_bytes(b"}\n", "little")
_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE = b'"\\,[]'
_NO_NULLS = np.empty(0, np.bool_)


class _Lines(NamedTuple):
    """Those of some of a batch's rows."""

    text: Bytes
    ends: Longs
    """Of each line so far."""
    first_row: int


class _Field(NamedTuple):
    opening: Bytes
    """What precedes its value, padded to whole words."""
    opening_bytes: int
    nulls: Flags
    """For each row of the batch, or empty if none is null."""


class _Values(NamedTuple):
    """How a column is written: by a kernel, whose arguments are the lines, the field and these."""

    add: Callable[..., None]
    arguments: tuple[Any, ...]
    most_bytes: Array | int


def json_lines(batch: pa.RecordBatch) -> Iterator[memoryview]:
    """Whole lines. Each view is good until the next is asked for."""
    if not batch.num_rows:
        return
    columns: list[tuple[_Field, _Values]] = []
    rooms = np.full(batch.num_rows, _SLACK, np.int64)
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        opening = (b"," if columns else b"{") + as_json(name) + b":"
        nulls = column.is_null().to_numpy(zero_copy_only=False).copy() if column.null_count else _NO_NULLS
        field, values = (
            _Field(np.frombuffer(bytearray(opening + bytes(8)), np.uint8), len(opening), nulls),
            _values(column),
        )
        columns.append((field, values))
        rooms += len(opening) + len("null") + values.most_bytes
    room_ends = rooms.cumsum()
    text = np.empty(min(room_ends[-1], max(_CHUNK_BYTES, rooms.max())), np.uint8)
    first = 0
    while first < batch.num_rows:
        before = room_ends[first] - rooms[first]
        last = int(room_ends.searchsorted(before + len(text), "right"))
        starts = room_ends[first:last] - rooms[first:last] - before
        lines = _Lines(text, starts.copy(), first)
        for field, values in columns:
            values.add(lines, field, *values.arguments)
        yield text.data[: _join(lines, starts)]
        first = last


def _values(column: pa.Array) -> _Values:
    kind = column.type
    if pa.types.is_floating(kind):
        return _floats(column, 1, is_list=False)
    if pa.types.is_fixed_size_list(kind) and pa.types.is_floating(kind.value_type) and kind.list_size:
        items = column.values.slice(column.offset * kind.list_size, len(column) * kind.list_size)
        return _floats(items, kind.list_size, is_list=True)
    if pa.types.is_integer(kind) and kind != pa.uint64():
        integers = (column.fill_null(0) if column.null_count else column).to_numpy()
        return _Values(_add_integers, (np.require(integers, np.int64, ["C", "A"]),), LONGEST)
    if kind in (pa.string(), pa.large_string()):
        return _strings(column)
    if pa.types.is_boolean(kind):
        return _verbatim(column.cast(pa.large_string()), is_quoted=False)
    return _verbatim(pa.array(list(map(as_json, column.to_pylist())), pa.large_binary()), is_quoted=False)


def _floats(items: pa.Array, width: int, is_list: bool) -> _Values:
    numbers = np.require(items.to_numpy(zero_copy_only=False), np.float64, ["C", "A"])  # a null is NaN
    bits = numbers.view(np.int64).reshape(-1, width)
    return _Values(_add_floats, (bits, is_list, powers_of_ten()), width * (LONGEST + 1) + 1)


def _strings(column: pa.Array) -> _Values:
    cells = buffers_of(column)
    if _is_plain(cells.values[cells.offsets[0] : cells.offsets[-1]]):
        return _verbatim(column, is_quoted=True)
    column.validate(full=True)  # the kernel takes it for UTF-8
    return _Values(
        _add_escaped, (cells.values, cells.offsets, _escapes()), _LONGEST_ESCAPE * np.diff(cells.offsets) + 2
    )


def _verbatim(column: pa.Array, is_quoted: bool) -> _Values:
    cells = buffers_of(column)
    return _Values(_add_verbatim, (cells.values, cells.offsets, is_quoted), np.diff(cells.offsets) + 2)


@cache
def _escapes() -> Array:
    """For each code point, the bytes that `as_json` puts in its place as a word, or 0 if it stays."""
    escapes = np.zeros(_ESCAPED_BELOW, np.int64)
    for character in map(chr, range(_ESCAPED_BELOW)):
        if not character.isprintable() or character in '"\\':
            written = as_json(character)[1:-1]
            escapes[ord(character)] = int.from_bytes(written, "little") if written.startswith(b"\\") else 0
    return escapes


@kernel
def _is_plain(data: Bytes) -> bool:
    """Whether it is all ASCII that needs no escape."""
    found = False
    for place in range(len(data)):
        byte = data[place]
        found |= (byte < 0x20) | (byte > 0x7E) | (byte == _QUOTE) | (byte == _BACKSLASH)
    return not found


@inline
def _open_field(lines: _Lines, field: _Field, line: int) -> int:
    """Write a field's name, and give the place for its value. For a null, write that too and give -1."""
    at = lines.ends[line]
    for i in range(0, field.opening_bytes, 8):
        set_word(lines.text, at + i, np.int64(word_at(field.opening, i)))
    at += field.opening_bytes
    if len(field.nulls) and field.nulls[lines.first_row + line]:
        set_word(lines.text, at, NULL)
        lines.ends[line] = at + 4
        return -1
    return at  # type: ignore[no-any-return]


@kernel
def _add_floats(lines: _Lines, field: _Field, bits: Longs2, is_list: bool, powers: Powers) -> None:
    for line in range(len(lines.ends)):
        at = _open_field(lines, field, line)
        if at < 0:
            continue
        for item in range(bits.shape[1]):
            lines.text[np.uint64(at)] = _COMMA if item else _OPEN
            at = put_float(lines.text, at + is_list, bits[np.uint64(lines.first_row + line), item], powers)
        lines.text[np.uint64(at)] = _CLOSE
        lines.ends[line] = at + is_list


@kernel
def _add_integers(lines: _Lines, field: _Field, integers: Longs) -> None:
    for line in range(len(lines.ends)):
        at = _open_field(lines, field, line)
        if at >= 0:
            lines.ends[line] = put_integer(lines.text, at, integers[lines.first_row + line])


@kernel
def _add_verbatim(lines: _Lines, field: _Field, data: Bytes, offsets: Longs, is_quoted: bool) -> None:
    for line in range(len(lines.ends)):
        at = _open_field(lines, field, line)
        if at < 0:
            continue
        start = offsets[lines.first_row + line]
        length = offsets[lines.first_row + line + 1] - start
        lines.text[at] = _QUOTE
        at += is_quoted
        move_bytes(lines.text, at, data, start, length)
        lines.text[at + length] = _QUOTE
        lines.ends[line] = at + length + is_quoted


@kernel
def _add_escaped(lines: _Lines, field: _Field, data: Bytes, offsets: Longs, escapes: Longs) -> None:
    text = lines.text
    for line in range(len(lines.ends)):
        at = _open_field(lines, field, line)
        if at < 0:
            continue
        text[at] = _QUOTE
        at += 1
        place, end = offsets[lines.first_row + line], offsets[lines.first_row + line + 1]
        while place < end:
            code, size = np.int64(data[place]), 1
            if code >= 0xC0:  # the first of several bytes, which starts with as many ones
                size = leading_zeros(0xFF - code) - 56
                code &= 0x7F >> size
                for i in range(1, size):
                    code = code << 6 | data[place + i] & 0x3F
            escape = escapes[code] if code < len(escapes) else 0
            if escape:
                set_word(text, at, escape)
                at += 8 - (leading_zeros(escape) >> 3)
            else:
                for i in range(size):
                    text[at + i] = data[place + i]
                at += size
            place += size
        text[at] = _QUOTE
        lines.ends[line] = at + 1


@kernel
def _join(lines: _Lines, starts: Longs) -> int:
    """End each line, close the gaps, and give the length of them all."""
    end = 0
    for line in range(len(starts)):
        length = lines.ends[line] + 2 - starts[line]
        set_word(lines.text, lines.ends[line], _LINE_END)
        move_bytes(lines.text, end, lines.text, starts[line], length)
        end += length
    return end
