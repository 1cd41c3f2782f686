"""Normalising many strings at once in compiled code, with the same result as `unicode.normalised`.

Nearly all text can be normalised a character at a time, through a table that is filled as characters are met.
The rest (loose accents, halves that may merge, marks out of order, long ligatures, bad UTF-8) goes to Python first.
"""

import unicodedata
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Longs, Longs2, Out, inline
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold._support.steps.moving import copy_rows
from framefold.methods.text.byte_lanes import (
    BLOCK,
    LANES,
    first_in,
    if_between,
    load_bytes,
    mask_between,
    plus,
    store_bytes,
)
from framefold.methods.text.chunks import Chunk
from framefold.methods.text.strings import Strings, strings_in
from framefold.methods.text.unicode import (
    DIGIT,
    GAP,
    LETTER,
    SYMBOL,
    TAIL,
    is_accent,
    is_first_half,
    is_second_half,
    normalised,
    role_of,
)
from framefold.parts.buffers import SLACK, TextBuffers, longs

SPACE = 0x20
MARGIN = BLOCK + SLACK
"""How many spare bytes follow normalised text, which is read a block at a time."""
_UPPER_A, _UPPER_Z, _A, _Z, _ZERO, _NINE, _UNDERSCORE, _DOLLAR, _DELETE = b"AZaz09_$\x7f"
_POINTS = 0x110000
_MOST_BYTES = 6
_GROWTH = 3  # the most bytes that the table makes of one
_KNOWN = 1 << 56
_NEEDS_PYTHON = 1 << 57
_FIRST_HALF = 1 << 58
_SECOND_HALF = 1 << 59
_BECOMES_SPACE = _KNOWN | 1 << 48 | SPACE

# For each code point, two words. The first has its normalised bytes, their number and the flags above. The second has
# the role of each byte, and the first and last combining class. Pages that are never touched take no memory.
_TABLE = np.zeros((_POINTS, 2), np.int64)


class Normalised(NamedTuple):
    """Text i is `data[offsets[i] : offsets[i + 1]]`. It starts and ends with a space, and no two spaces adjoin."""

    data: Bytes
    roles: Bytes
    """The role of each byte."""
    offsets: Longs


@dataclass(slots=True)
class NormalisedBuffers:
    data: Buffer = field(default_factory=lambda: Buffer.empty(np.uint8))
    roles: Buffer = field(default_factory=lambda: Buffer.empty(np.uint8))
    offsets: Buffer = field(default_factory=longs)
    limits: Buffer | None = None
    """For a text that continues: the byte in each string from which tokens are left to the next."""
    origins: Buffer | None = None
    """If tokens are to be located: for each byte, the place of its character in the raw text."""


class GrowingText(NamedTuple):
    """`Normalised`, for a step to fill."""

    data: Grows[Bytes]
    roles: Grows[Bytes]
    offsets: Grows[Longs]


def add_normalised(steps: StepTable, strings: TextBuffers, chunk: Buffer) -> NormalisedBuffers:
    """The strings of a chunk, normalised. A null one is taken as empty."""
    text = NormalisedBuffers()
    lent = Buffer.empty(np.uint8)
    from_python = lent.like()
    with steps.loop(_normalise, _TABLE, strings, from_python, chunk, text):
        steps.add(_normalise_in_python, strings, chunk, lent)
        steps.add(copy_rows, lent, from_python)  # the table frees its own buffers, if they are large
        steps.add(lent.release)
    return text


def _normalise_in_python(strings: TextBuffers, chunk: Buffer, out: Buffer) -> None:
    """Normalise the string at which the compiled step stopped, and put its characters in the table."""
    data, starts, ends = strings_in(strings)
    index = chunk.rows["done"][0]
    text = data[starts[index] : ends[index]].tobytes().decode(errors="replace")
    result = normalised(text)
    for character in {*text, *result}:
        _learn(character)
    out.rows = np.frombuffer(result.encode() + bytes(SLACK), np.uint8)
    chunk.rows["is_ready"] = True


@cache
def _learn(character: str) -> None:
    """Fill in a character's row of `_TABLE`."""
    result = normalised(character)
    utf8 = result.encode()
    roles = b"".join(map(_byte_roles, result))
    decomposed = unicodedata.normalize("NFKD", character)
    first = unicodedata.combining(decomposed[0])
    # Marks are put in order before case folding too, which turns one of them into a letter.
    last = max(map(unicodedata.combining, result[-1:] + unicodedata.normalize("NFKC", character)[-1]))
    flags = _KNOWN | _NEEDS_PYTHON * (is_accent(decomposed[0]) or len(utf8) > _MOST_BYTES)
    flags |= _FIRST_HALF * any(map(is_first_half, result + unicodedata.normalize("NFD", result)))
    flags |= _SECOND_HALF * is_second_half(decomposed[0])
    utf8 = utf8[:_MOST_BYTES]
    roles = roles[:_MOST_BYTES].ljust(_MOST_BYTES, b"\0")
    # The word with the flags goes last, as other threads may be reading.
    _TABLE[ord(character), 1] = int.from_bytes(roles + bytes([first, last]), "little", signed=True)
    _TABLE[ord(character), 0] = int.from_bytes(utf8, "little") | len(utf8) << 48 | flags


def _byte_roles(character: str) -> bytes:
    role = role_of(character)
    return bytes([role]).ljust(len(character.encode()), bytes([role if role in (GAP, DIGIT) else TAIL]))


@inline
def decode(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point of several bytes at `at`, or -1 if they are not UTF-8, and where the next one starts."""
    lead = np.int64(data[at])
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    if lead < 0xC2 or lead > 0xF4 or at + size > end:
        return -1, end
    point = lead & (0x7F >> size)
    for place in range(1, size):
        if data[at + place] & 0xC0 != 0x80:
            return -1, end
        point = point << 6 | data[at + place] & 0x3F
    is_overlong = point < 1 << (5 * size - 4 - (size == 2))
    return -1 if is_overlong or point >= _POINTS else int(point), int(at + size)


@inline
def _normalise_ascii(data: Bytes, at: int, end: int, text: Normalised, to: int, after_space: int) -> tuple[int, int]:
    """Up to `LANES` bytes, as far as a repeated space or one that is not ASCII. Returns the new `at` and `to`."""
    given = load_bytes(data, at)
    folded = if_between(given, _UPPER_A, _UPPER_Z, plus(given, _A - _UPPER_A), given)
    folded = if_between(given, 0, SPACE, SPACE, folded)
    folded = if_between(given, _DELETE, _DELETE, SPACE, folded)
    roles = if_between(folded, _A, _Z, LETTER, GAP)
    roles = if_between(given, _UNDERSCORE, _UNDERSCORE, LETTER, roles)
    roles = if_between(given, _ZERO, _NINE, DIGIT, roles)
    roles = if_between(given, _DOLLAR, _DOLLAR, SYMBOL, roles)
    store_bytes(text.data, to, folded)
    store_bytes(text.roles, to, roles)

    spaces = mask_between(folded, SPACE, SPACE)
    repeats = spaces & (spaces << np.uint64(1) | np.uint64(after_space))
    stops = repeats | mask_between(given, 0x80, 0xFF)
    if not stops:
        count = min(end - at, LANES)
        return at + count, to + count
    count = min(end - at, first_in(stops))
    return at + count + first_in(~(repeats >> np.uint64(count))), to + count


@inline
def _normalise_string(
    table: Longs2, data: Bytes, at: int, end: int, is_normalised: bool, text: Normalised, to: int
) -> int:
    """Write a string from `to` on. Returns where it ends, or -1 if the table cannot normalise it."""
    text.data[np.uint64(to)] = SPACE
    text.roles[np.uint64(to)] = GAP
    to += 1
    combining = 0
    after_space = 1
    after_first_half = False
    while at < end:
        if data[np.uint64(at)] < 0x80:
            at, to = _normalise_ascii(data, at, end, text, to, after_space)
            after_space = 1 if text.data[np.uint64(to - 1)] == SPACE else 0
            combining = 0
            after_first_half = False
            continue
        point, at = decode(data, at, end)
        if point < 0:
            return -1
        entry = table[np.uint64(point), 0]
        about = table[np.uint64(point), 1]
        is_in_order = (about >> 48 & 0xFF == 0) | (about >> 48 & 0xFF >= combining)
        may_merge = after_first_half & (entry & _SECOND_HALF != 0)
        is_in_table = entry & (_KNOWN | _NEEDS_PYTHON) == _KNOWN
        if not (is_in_table & is_in_order & (not may_merge)) and not is_normalised:
            return -1
        to -= after_space & (entry & 0xFF == SPACE)
        move_bytes(text.data, to, table, 2 * point, 8)
        move_bytes(text.roles, to, table, 2 * point + 1, 8)
        size = entry >> 48 & 0xFF
        if size:
            to += size
            combining = about >> 56 & 0xFF
            after_space = 1 if entry == _BECOMES_SPACE else 0
            # Two halves can merge across the marks between them.
            after_first_half = (entry & _FIRST_HALF != 0) | (after_first_half & (combining > 0))
    text.data[np.uint64(to)] = SPACE
    text.roles[np.uint64(to)] = GAP
    return to + 1 - after_space


@step
def _normalise(table: Longs2, strings: Strings, from_python: Bytes, chunks: Out[Chunk], out: GrowingText) -> bool:
    """Go on with a chunk, as far as the table can. True if it has stopped at a string that needs Python."""
    chunk = chunks[0]
    offsets = resized(out.offsets, chunk.stop - chunk.first + 1)
    offsets[0] = 0
    for index in range(chunk.done, chunk.stop):
        data = from_python if chunk.is_ready else strings.data
        start = 0 if chunk.is_ready else strings.starts[np.uint64(index)]
        end = len(from_python) - SLACK if chunk.is_ready else strings.ends[np.uint64(index)]
        to = offsets[np.uint64(index - chunk.first)]
        room = max(to + _GROWTH * max(end - start, 0) + 2, chunk.bytes) + MARGIN
        text = Normalised(resized(out.data, room), resized(out.roles, room), offsets)
        to = _normalise_string(table, data, start, end, chunk.is_ready, text, to)
        if to < 0:
            return True
        offsets[np.uint64(index - chunk.first + 1)] = to
        chunk.done = index + 1
        chunk.is_ready = False
    resized(out.data, offsets[-1] + MARGIN)
    resized(out.roles, offsets[-1] + MARGIN)
    return False
