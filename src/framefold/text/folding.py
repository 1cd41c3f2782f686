"""`unicode.folded` for many strings at once.

Nearly all text can be folded a character at a time, through a table that is filled as characters are met.
The rest (loose accents, marks out of order, long ligatures, bad UTF-8) is folded by Python first.
"""

import unicodedata
from typing import NamedTuple

import numpy as np

from framefold.kernels import Bytes, Flags, Longs, Longs2, Out, inline, kernel
from framefold.kernels.memory import move_bytes
from framefold.parts import Array
from framefold.text.strings import SLACK, Strings
from framefold.text.unicode import GAP, TAIL, folded, may_compose, role_of

SPACE = 0x20
_POINTS = 0x110000
_MOST_BYTES = 6
_GROWTH = 3  # the most bytes that the table makes of one
_KNOWN, _AWKWARD = 1 << 56, 1 << 57

# For each code point, two words. The first has its folded bytes, their number and the flags above. The second has
# the role of each byte, and the first and last combining class. Pages that are never touched take no memory.
_TABLE = np.zeros((_POINTS, 2), np.int64)


class Folded(NamedTuple):
    """Text i is `data[offsets[i] : offsets[i + 1]]`. It starts and ends with a space, and no two spaces adjoin."""

    data: Array
    roles: Array
    offsets: Array


def fold(strings: Strings) -> Folded:
    """The strings, folded. A null one is taken as empty."""
    count = len(strings.starts)
    awkward = np.zeros(count, np.bool_)
    while True:
        room = _GROWTH * _size(strings.starts, strings.ends) + 2 * count + SLACK
        result = Folded(np.empty(room, np.uint8), np.empty(room, np.uint8), np.empty(count + 1, np.int64))
        if not _fold(_TABLE, *strings, awkward, *result):
            return result
        strings = _mended(strings, np.flatnonzero(awkward))


def _mended(strings: Strings, which: Array) -> Strings:
    """A copy in which some strings have been folded by Python. Those lie at the end of the data."""
    data, starts, ends = strings
    texts = [_fold_slowly(data[starts[index] : ends[index]].tobytes()) for index in which]
    first, last = starts[0], ends.max()
    offsets = np.cumsum([last - first, *map(len, texts)])
    starts, ends = starts - first, ends - first
    starts[which], ends[which] = offsets[:-1], offsets[1:]
    return Strings(np.frombuffer(b"".join([data[first:last].tobytes(), *texts]), np.uint8), starts, ends)


def _fold_slowly(utf8: bytes) -> bytes:
    text = utf8.decode(errors="replace")
    result = folded(text)
    for character in {*text, *result}:
        if not _TABLE[ord(character), 0]:
            _learn(character)
    return result.encode()


def _learn(character: str) -> None:
    result = folded(character)
    utf8 = result.encode()
    roles = b"".join(map(_byte_roles, result))
    decomposed = unicodedata.normalize("NFKD", character)
    first, last = unicodedata.combining(decomposed[0]), unicodedata.combining(result[-1]) if result else 0
    flags = _KNOWN | _AWKWARD * (may_compose(decomposed[0]) or len(utf8) > _MOST_BYTES)
    utf8, roles = utf8[:_MOST_BYTES], roles[:_MOST_BYTES].ljust(_MOST_BYTES, b"\0")
    # The word with the flags goes last, as other threads may be reading.
    _TABLE[ord(character), 1] = int.from_bytes(roles + bytes([first, last]), "little", signed=True)
    _TABLE[ord(character), 0] = int.from_bytes(utf8, "little") | len(utf8) << 48 | flags


def _byte_roles(character: str) -> bytes:
    role = role_of(character)
    return bytes([role]).ljust(len(character.encode()), bytes([GAP if role == GAP else TAIL]))


@inline
def _decode(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point of several bytes at `at`, or -1 if they are not UTF-8, and where the next one starts."""
    lead = np.int64(data[at])
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    if lead < 0xC2 or lead > 0xF4 or at + size > end:
        return -1, end
    point = lead & (0x7F >> size)
    for step in range(1, size):
        if data[at + step] & 0xC0 != 0x80:
            return -1, end
        point = point << 6 | data[at + step] & 0x3F
    is_overlong = point < 1 << (5 * size - 4 - (size == 2))
    return -1 if is_overlong or point >= _POINTS else int(point), int(at + size)


@kernel
def _size(starts: Longs, ends: Longs) -> int:
    size = 0
    for index in range(len(starts)):
        size += max(ends[index] - starts[index], 0)
    return size


@kernel
def _fold(
    table: Longs2,
    data: Bytes,
    starts: Longs,
    ends: Longs,
    awkward: Out[Flags],
    out: Out[Bytes],
    roles: Out[Bytes],
    offsets: Out[Longs],
) -> int:
    """Flag the strings that the table cannot fold, and count them. Those already flagged are Python's work."""
    failures, to = 0, 0
    for index in range(len(starts)):
        offsets[index] = to
        out[to], roles[to] = SPACE, GAP
        to += 1
        at, end, combining, after_space = starts[index], ends[index], 0, True
        while at < end:
            point = int(np.int64(data[np.uint64(at)]))
            if point < 0x80:
                at += 1
            else:
                point, at = _decode(data, at, end)
            entry = table[np.uint64(point), 0] if point >= 0 else 0
            about = table[np.uint64(point), 1] if point >= 0 else 0
            size = entry >> 48 & 0xFF
            if (entry >> 56 != _KNOWN >> 56 or 0 < about >> 48 & 0xFF < combining) and not awkward[index]:
                awkward[index] = True
                failures += 1
                break
            to -= after_space & (entry & 0xFF == SPACE)
            move_bytes(out, to, table, 2 * max(point, 0), 8)
            move_bytes(roles, to, table, 2 * max(point, 0) + 1, 8)
            to += size
            if size:
                combining, after_space = about >> 56 & 0xFF, entry & ((1 << 56) - 1) == SPACE | 1 << 48
        out[to], roles[to] = SPACE, GAP
        to += not after_space
    offsets[len(starts)] = to
    return failures


KERNELS = (_size, _fold)
