"""Numbers and text as a string of bytes for each row, and back. Bytes that come back may be from a snapshot."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Flags, Longs, inline
from framefold._support.kernels.memory import move_bytes, set_word, word_at
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, step
from framefold.parts.buffers import SLACK, TextBuffers, longs

_NULL, _STRING, _NULL_LIST, _LIST = range(4)
"""The first byte of a row of text. Each string follows as its length in 8 bytes, -1 for null, and its UTF-8."""


@dataclass(slots=True)
class ByteRows:
    data: Buffer = field(default_factory=lambda: Buffer.empty(np.uint8))
    offsets: Buffer = field(default_factory=longs)
    nulls: Buffer = field(default_factory=lambda: Buffer.empty(np.bool_))
    """Which rows stand for a null. Empty if none does, or if that is not known."""


class ByteRowArrays(NamedTuple):
    data: Bytes
    offsets: Longs


class ByteRowRoom(NamedTuple):
    data: Grows[Bytes]
    offsets: Grows[Longs]
    nulls: Grows[Flags]


class TextArrays(NamedTuple):
    """`TextBuffers` as a step reads them."""

    data: Bytes
    starts: Longs
    ends: Longs
    lists: Longs
    null_lists: Flags


class TextRoom(NamedTuple):
    """`TextBuffers` as a step fills them."""

    data: Grows[Bytes]
    starts: Grows[Longs]
    ends: Grows[Longs]
    lists: Grows[Longs]
    null_lists: Grows[Flags]


def add_packing(steps: StepTable, column: Buffer | TextBuffers) -> ByteRows:
    packed = ByteRows()
    steps.add(_pack_numbers if isinstance(column, Buffer) else _pack_text, column, packed)
    return packed


def add_unpacking(steps: StepTable, packed: ByteRows, column: Buffer | TextBuffers, may_be_lists: bool) -> None:
    """Without `may_be_lists`, each row of text is one string, even if its packed bytes say that it is a list."""
    if isinstance(column, Buffer):
        steps.add(_unpack_numbers, packed, column)
    else:
        steps.add(_unpack_text, packed, may_be_lists, column)


@step
def _pack_numbers(numbers: RowBytes, room: ByteRowRoom) -> None:
    offsets = resized(room.offsets, len(numbers) + 1)
    move_bytes(resized(room.data, numbers.size), 0, numbers, 0, numbers.size)
    for row in range(len(offsets)):
        offsets[row] = row * numbers.shape[1]


@step
def _unpack_numbers(packed: ByteRowArrays, room: Grows[RowBytes]) -> None:
    numbers = resized(room, len(packed.offsets) - 1)
    size = numbers.shape[1]
    for row in range(len(numbers)):
        length = min(packed.offsets[row + 1] - packed.offsets[row], size)
        move_bytes(numbers, row * size, packed.data, packed.offsets[row], length)
        for at in range(length, size):
            numbers[row, at] = 0xFF  # eight of these are NaN


@step
def _pack_text(text: TextArrays, room: ByteRowRoom) -> None:
    are_lists = len(text.lists) > 0
    count = len(text.lists) - 1 if are_lists else len(text.starts)
    size = count + 8 * len(text.starts)
    for string in range(len(text.starts)):
        size += max(text.ends[string] - text.starts[string], 0)
    data = resized(room.data, size)
    offsets = resized(room.offsets, count + 1)
    nulls = resized(room.nulls, count)
    at = 0
    for row in range(count):
        offsets[row] = at
        if are_lists:
            nulls[row] = len(text.null_lists) > 0 and text.null_lists[row]
            data[at] = _NULL_LIST if nulls[row] else _LIST
        else:
            nulls[row] = text.ends[row] < 0
            data[at] = _NULL if nulls[row] else _STRING
        at += 1
        for string in range(text.lists[row] if are_lists else row, text.lists[row + 1] if are_lists else row + 1):
            length = max(text.ends[string] - text.starts[string], 0)
            set_word(data, at, -1 if text.ends[string] < 0 else length)
            move_bytes(data, at + 8, text.data, text.starts[string], length)
            at += 8 + length
    offsets[count] = at


@inline
def _kind_of(packed: ByteRowArrays, row: int) -> int:
    return packed.data[packed.offsets[row]] if packed.offsets[row + 1] > packed.offsets[row] else _NULL


@step
def _unpack_text(packed: ByteRowArrays, may_be_lists: bool, room: TextRoom) -> None:
    count = len(packed.offsets) - 1
    are_lists = False
    for row in range(count if may_be_lists else 0):
        are_lists |= _kind_of(packed, row) >= _NULL_LIST
    most_strings = len(packed.data) // 8 if are_lists else count
    starts = resized(room.starts, most_strings)
    ends = resized(room.ends, most_strings)
    lists = resized(room.lists, count + 1 if are_lists else 0)
    null_lists = resized(room.null_lists, count if are_lists else 0)
    data = resized(room.data, len(packed.data) + SLACK)
    strings = 0
    size = 0
    for row in range(count):
        at = packed.offsets[row] + 1
        end = packed.offsets[row + 1]
        if are_lists:
            lists[row] = strings
            null_lists[row] = _kind_of(packed, row) == _NULL or _kind_of(packed, row) == _NULL_LIST
        while (at + 8 <= end and not null_lists[row]) if are_lists else strings == row:
            length = min(np.int64(word_at(packed.data, at)), end - at - 8) if at + 8 <= end else -1
            move_bytes(data, size, packed.data, at + 8, max(length, 0))
            starts[strings] = size
            size += max(length, 0)  # type: ignore[assignment]
            ends[strings] = size if length >= 0 else -1
            strings += 1
            at += 8 + max(length, 0)
    if are_lists:
        lists[count] = strings
    for at in range(size, size + SLACK):
        data[at] = 0
    resized(room.data, size + SLACK)
    resized(room.starts, strings)
    resized(room.ends, strings)
