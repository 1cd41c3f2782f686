"""Casting columns where some cells may not fit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold._support.bisection import bisect_failures
from framefold.io.cells import values
from framefold.parts import Array
from framefold.parts.cell_bytes import buffers_of, is_text

NO_VALUE = [
    *("", "na", "n/a", "n.a.", "<na>", "null", "none", "nil", "nat", "\\n", "missing", "unavailable", "unknown"),
    *("undefined", "-", "--", "---", "–", "—", "?", "-nan(ind)", "nan(ind)", "1.#qnan", "-1.#ind", "1.#ind"),
    *("#n/a", "#div/0!", "#value!", "#num!"),
]
"""The usual ways of writing that there is no value, in lower case."""


def cast_or_none(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        text[:8].cast(kind)  # a cast goes on after a failure, slowly, so a few cells are tried first
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def cast_each(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Null in the place of each cell that does not fit the type."""
    outcomes = bisect_failures(range(len(column)), lambda part: column[part].cast(kind), pa.ArrowInvalid)
    parts = [pa.nulls(1, kind) if isinstance(cast, Exception) else cast for _, cast in outcomes]
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)


def recast(column: pa.Array, name: str, kind: pa.DataType, readings: bool) -> pa.Array:
    """A converted column in another type, with null for the cells that do not fit. `readings` may be rounded."""
    if readings:
        return _as_readings(column, name, kind)
    if is_text(kind) or kind == values.TEXTS:
        text = values.text(column, name)
        return values.as_lists(text) if kind == values.TEXTS else text.cast(kind)
    return values.as_uuids(column) if kind == values.UUID else cast_each(column, kind)


def _as_readings(column: pa.Array, name: str, kind: pa.DataType) -> pa.Array:
    """One number, and a list of one, stand for each other."""
    if column.type == pa.float32() and kind == pa.float64():
        return column.cast(kind)
    absent = values.nulls(column)
    if not values.is_list(kind):
        readings, misfits = values.vectors(column, name, 1)
        return pa.array(readings[:, 0].astype(np.float64), mask=absent if misfits is None else absent | misfits)
    items, lengths = values.lists(column) if values.is_list(column.type) else (column.filter(~absent), ~absent)
    numbers = pa.array(values.numbers(items, name).astype(np.float64, copy=False))
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, numbers, mask=pa.array(absent))


def cast_matching(text: pa.Array, kind: pa.DataType, pattern: str) -> pa.Array:
    """Null in the place of each cell that does not match the pattern, or does not fit the type."""
    return cast_each(only(text, pc.match_substring_regex(text, pattern)), kind)


def only(column: pa.Array, wanted: pa.Array | Array) -> pa.Array:
    """Null in the place of the values that are not wanted."""
    return pc.if_else(wanted, column, pa.scalar(None, column.type))


def tidied(text: pa.Array) -> pa.Array:
    """Without spaces around values, and with null for the usual ways of writing that there is none."""
    text = pc.utf8_trim_whitespace(text)
    return only(text, pc.invert(pc.is_in(pc.ascii_lower(text), pa.array(NO_VALUE, text.type))))


def lost_rows(given: pa.Array, converted: pa.Array) -> list[int]:
    """The rows that had a value, and have none after conversion."""
    if converted.null_count == given.null_count:
        return []
    rows: list[int] = pc.indices_nonzero(pc.and_(given.is_valid(), converted.is_null())).to_pylist()
    return rows


def has_character(text: pa.Array, character: str) -> bool:
    """Whether an ASCII character is in any cell. It may also be found in what a null has left behind."""
    cells = buffers_of(text)
    return bool(np.any(cells.values[cells.offsets[0] : cells.offsets[-1]] == ord(character)))
