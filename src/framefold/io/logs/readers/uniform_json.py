"""The quick way to read JSON Lines as loggers write them: flat objects that differ only in their values.

It takes nothing but strict JSON with no escapes. Any other block is left to a full parser, which also places faults.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Ints, Ints2, Longs, Out, inline, kernel
from framefold._support.kernels.memory import word_at
from framefold.engine.slots import offsets_of
from framefold.io.cells.casting import cast_or_none
from framefold.io.cells.decimals import short_decimals
from framefold.io.logs.gathering import SLACK, gathered_text

_FIELD = re.compile(rb'( *[{,] *"([^"\x00-\x1f]*)" *: *)(?:"[^"]*"|[-+.\w]+)')
_LINE_END = re.compile(rb" *\} *\r?\n")
_UNWANTED, _TEXT, _NUMBER = range(3)
_KINDS = {pa.string(): _TEXT, pa.float64(): _NUMBER, pa.int64(): _NUMBER}
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_QUOTE, _SPACE, _MINUS, _PLUS, _POINT, _ZERO, _E = b'" -+.0e'
_LOWER_CASE = 0x20


class _Pattern(NamedTuple):
    """What is the same in each line: the text before each value, and after the last."""

    text: Bytes
    offsets: Longs
    kinds: Longs
    """Of each value."""


def uniform_batch(block: bytes, schema: pa.Schema) -> pa.RecordBatch | None:
    """None unless every line is laid out as the first is, with values of the schema's types or null."""
    if b"\\" in block or not all(kind in _KINDS for kind in schema.types):
        return None
    names, between, at = list[str](), list[bytes](), 0
    while (field := _FIELD.match(block, at)) and field[1].lstrip().startswith(b"," if names else b"{"):
        between.append(field[1])
        names.append(field[2].decode())
        at = field.end()
    line_end = _LINE_END.match(block, at)
    if not line_end or not names or len(set(names)) < len(names) or not set(names).issuperset(schema.names):
        return None
    between.append(line_end[0])
    kinds = {each.name: _KINDS[each.type] for each in schema}
    pattern = _Pattern(
        np.frombuffer(bytearray().join([*between, SLACK]), np.uint8),
        offsets_of(np.array(list(map(len, between)))),
        np.array([kinds.get(name, _UNWANTED) for name in names], np.int64),
    )
    data = np.frombuffer(block + SLACK, np.uint8)
    starts, ends = np.empty((2, len(names), len(block) // pattern.offsets[-1] + 1), np.int32)
    rows = find_values(data, len(block), pattern, starts, ends)
    if rows < 0:
        return None
    places = {name: place for place, name in enumerate(names)}
    columns = []
    for each in schema:
        column = _column(data, starts[places[each.name], :rows], ends[places[each.name], :rows], each.type)
        if column is None:
            return None
        columns.append(column)
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _column(data: Bytes, starts: Ints, ends: Ints, kind: pa.DataType) -> pa.Array | None:
    text = gathered_text(data, starts, ends, is_valid=starts > 0)
    if kind == pa.string():
        return text
    numbers = short_decimals(text) if kind == pa.float64() else None
    return cast_or_none(text, kind) if numbers is None else numbers


@inline
def _has(data: Bytes, at: int, word: int, length: int) -> bool:
    """Whether the first bytes of a word, up to eight, are at this place."""
    return (np.int64(word_at(data, at)) ^ word) << (64 - 8 * min(length, 8)) == 0  # type: ignore[no-any-return]


@inline
def _after_digits(data: Bytes, start: int) -> int:
    """-1 if there are none."""
    at = start
    while 0 <= data[np.uint64(at)] - _ZERO <= 9:
        at += 1
    return at if at > start else -1


@inline
def _after_number(data: Bytes, at: int) -> int:
    """-1 if it is no JSON number."""
    at += data[np.uint64(at)] == _MINUS
    start = at
    at = _after_digits(data, start)
    if at < 0 or ((at > start + 1) & (data[np.uint64(start)] == _ZERO)):
        return -1
    if data[np.uint64(at)] == _POINT:
        at = _after_digits(data, at + 1)
    if at >= 0 and data[np.uint64(at)] | _LOWER_CASE == _E:
        has_sign = data[at + 1] == _MINUS or data[at + 1] == _PLUS
        at = _after_digits(data, at + 1 + has_sign)
    return at


@kernel
def find_values(data: Bytes, size: int, pattern: _Pattern, starts: Out[Ints2], ends: Out[Ints2]) -> int:
    """Gives the count of lines, or -1 if one does not fit. A null starts and ends at 0. Text is without its quotes."""
    at = row = 0
    while at < size:
        for field in range(len(pattern.kinds) + 1):
            first = pattern.offsets[field]
            length = pattern.offsets[field + 1] - first
            if at + length > size:
                return -1
            for i in range(0, length, 8):
                if not _has(data, at + i, np.int64(word_at(pattern.text, first + i)), length - i):  # type: ignore[arg-type]
                    return -1
            at += length
            if field == len(pattern.kinds):
                break
            kind, start, end = pattern.kinds[field], 0, 0
            if data[np.uint64(at)] == _QUOTE:
                start = end = at + 1
                while data[np.uint64(end)] != _QUOTE and data[np.uint64(end)] >= _SPACE:
                    end += 1
                if kind == _NUMBER or data[end] != _QUOTE:
                    return -1
                at = end + 1
            elif _has(data, at, _NULL, 4) or (kind == _UNWANTED and _has(data, at, _TRUE, 4)):
                at += 4
            elif kind == _UNWANTED and _has(data, at, _FALSE, 5):
                at += 5
            else:
                start, end = at, _after_number(data, at)
                if kind == _TEXT or end < 0:
                    return -1
                at = end
            starts[field, row] = start
            ends[field, row] = end
        row += 1
    return row
