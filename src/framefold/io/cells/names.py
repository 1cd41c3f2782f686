"""Keys, categories and labels: text that names something, so that small differences in writing it do not count."""

import unicodedata
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Longs, kernel
from framefold.io.cells.casting import cast_each
from framefold.parts.cell_bytes import buffers_of
from framefold.parts.class_names import plain_spelling

Normaliser: TypeAlias = Callable[[str], str | None]

_SPACE, _LAST_ASCII, _POINT, _ZERO = 32, 127, ord("."), ord("0")


def normal_name(text: str) -> str | None:
    """Without spaces around it, and with accents composed: a Mac may write é as e and an accent. A blank is null."""
    name = text.strip()
    return (name if name.isascii() else unicodedata.normalize("NFC", name)) or None


def normal_category(text: str) -> str | None:
    """As `normal_name`, and a number or a boolean is written as a typed cell would be: 1.0 as 1, and True as true."""
    name = normal_name(text)
    return name and plain_spelling(name)


def normalised(text: pa.Array, normaliser: Normaliser) -> tuple[pa.Array, list[int]]:
    """The column with each cell normalised, and the rows that are not UTF-8, which become null."""
    if _needs_no_change(text, normaliser):
        return text, []
    encoded = text.dictionary_encode()
    distinct = cast_each(encoded.dictionary.cast(pa.large_binary()), pa.large_string())
    names = [None if name is None else normaliser(name) for name in distinct.to_pylist()]
    undecoded = []
    if distinct.null_count:
        flags = distinct.is_null().take(encoded.indices).to_pylist()
        undecoded = [row for row, flag in enumerate(flags) if flag]
    return pa.array(names, text.type).take(encoded.indices), undecoded


def _needs_no_change(text: pa.Array, normaliser: Normaliser) -> bool:
    if len(text) == 1:  # one cell is read sooner than a kernel is given its buffers
        try:
            (cell,) = text.to_pylist()
        except UnicodeDecodeError:
            return False
        return cell is None or normaliser(cell) == cell
    cells = buffers_of(text)
    return surely_normal(cells.values, cells.offsets, normaliser is normal_category)


@kernel
def surely_normal(data: Bytes, offsets: Longs, categories: bool) -> bool:
    """Whether all cells are ASCII that no normaliser would change. A needless False only costs time."""
    used = data[offsets[0] : offsets[-1]]
    lowest, highest = np.uint8(255), np.uint8(0)
    for place in range(len(used)):
        lowest = min(lowest, used[place])
        highest = max(highest, used[place])
    blanks = 0
    for row in range(len(offsets) - 1):
        blanks += offsets[row] == offsets[row + 1]
    if highest > _LAST_ASCII or blanks:
        return False
    may_have_points = lowest <= _POINT <= highest
    for row in range(len(offsets) - 1 if lowest <= _SPACE or categories else 0):
        first = data[offsets[row]]
        last = data[offsets[row + 1] - 1]
        if first <= _SPACE or last <= _SPACE:
            return False
        may_be_boolean = ((first == ord("T")) | (first == ord("F"))) & ((last == ord("e")) | (last == ord("E")))
        if categories and (may_be_boolean or (may_have_points and last == _ZERO)):
            return False
    return True
