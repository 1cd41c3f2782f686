"""The 64-bit hash of a token, and an open-addressed table from hashes to the numbers of tokens.

Models store these hashes, so `hash_of` and `hash_after` are part of their format.
"""

import os
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Hashes, Ints, Longs, Out, inline, kernel
from framefold._support.kernels.memory import prefetch, word_at

AHEAD = 32
"""How many tokens before it is needed a slot is fetched."""
AT_ONCE = 2**13
"""How many tokens a step hashes before it looks them up, which bounds its scratch."""
_ODD = np.uint64(0x9E3779B97F4A7C15)
_OTHER_ODD = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_ONES = np.uint64(0xFFFFFFFFFFFFFFFF)


class Table(NamedTuple):
    slots: Hashes
    """Pairs of a hash and its token's number plus one."""
    multiplier: int
    """Random and odd. It picks each hash's slot, so that no text can be written to crowd the table."""


def new_table(room: int) -> Table:
    """An empty table, large enough that `room` tokens fill at most half of it."""
    return Table(np.zeros(4 << max(room - 1, 0).bit_length(), np.uint64), int.from_bytes(os.urandom(8)) >> 1 | 1)


@inline
def _mix(value: np.uint64) -> np.uint64:
    value *= _ODD
    value = (value ^ value >> _HALF) * _OTHER_ODD
    return value ^ value >> _HALF


@inline
def hash_of(data: Bytes, start: int, end: int, family: int) -> np.uint64:
    """The hash of `data[start:end]` as a token of a family. It reads up to eight bytes beyond the end."""
    value = np.uint64(2 * (end - start) + family) * _OTHER_ODD  # a null's length is negative, unlike any token's
    while end - start > 8:
        value = _mix(value ^ word_at(data, start))
        start += 8
    spare = np.uint64(4 * (8 - max(end - start, 0)))  # half of the unwanted bits, as no shift may reach 64
    value ^= word_at(data, start) & (_ONES >> spare >> spare)
    # `_mix` alone could be run backwards, to read a short token from its hash.
    return np.uint64(_mix(value) + value)


@inline
def hash_after(earlier: np.uint64, token: np.uint64) -> np.uint64:
    """The hash of a sequence, from that of its last token and that of the rest. It is never 0."""
    value = _mix(earlier) ^ token
    return np.uint64(_mix(value) + value) | np.uint64(1)


@inline
def home_slot(table: Table, value: np.uint64) -> np.uint64:
    scrambled: np.uint64 = value * np.uint64(table.multiplier) >> _HALF
    return scrambled & np.uint64(len(table.slots) - 2)


@inline
def find_slot(table: Table, value: np.uint64) -> np.uint64:
    """Where this hash is, or else the free slot where it belongs."""
    slot = home_slot(table, value)
    while (table.slots[slot] != value) & (table.slots[slot + np.uint64(1)] != 0):
        slot = (slot + np.uint64(2)) & np.uint64(len(table.slots) - 2)
    return slot


@inline
def token_at(table: Table, slot: np.uint64) -> int:
    return np.int64(table.slots[slot + np.uint64(1)]) - 1  # type: ignore[return-value]


@kernel
def hash_all(data: Bytes, starts: Longs, ends: Longs, family: int, hashes: Out[Hashes]) -> None:
    for index in range(len(starts)):
        hashes[index] = hash_of(data, starts[index], ends[index], family)


@kernel
def find_all(table: Table, hashes: Hashes, tokens: Out[Ints]) -> None:
    """The number of each hash, or -1."""
    for index in range(len(hashes)):
        prefetch(table.slots, np.int64(home_slot(table, hashes[min(index + AHEAD, len(hashes) - 1)])))
        tokens[index] = token_at(table, find_slot(table, hashes[index]))


@kernel
def add_all(table: Table, size: int, hashes: Hashes, tokens: Out[Ints]) -> int:
    """As `find_all`, but new hashes are numbered from `size` on. There must be room. Returns the new size."""
    for index in range(len(hashes)):
        prefetch(table.slots, np.int64(home_slot(table, hashes[min(index + AHEAD, len(hashes) - 1)])))
        slot = find_slot(table, hashes[index])
        if token_at(table, slot) < 0:
            size += 1
            table.slots[slot] = hashes[index]
            table.slots[slot + np.uint64(1)] = size
        tokens[index] = token_at(table, slot)
    return size
