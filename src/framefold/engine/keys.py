"""From a key's bytes to its slot, through a hash table with linear probing. No Python object is made for a key."""

import secrets
import weakref
from functools import cached_property
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Of, Out, inline, kernel, preload
from framefold._support.kernels.memory import prefetch, word_at
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.causes import KEY_LIMIT
from framefold.engine.hashing import hash_bytes, last_word
from framefold.engine.key_buffers import KeyBuffers, KeyColumn, KeyNames
from framefold.engine.slots import AHEAD, Arena, Slots, is_too_roomy, record, replace_bytes
from framefold.parts import Array, Ragged

_CACHED_BUCKETS = 2**14
"""A larger table does not stay in the processor's cache, so prefetching pays."""
_FREED = -1
"""The length of a freed key's name, until another key has moved into its slot."""
_SEARCH = record(
    "next_row",
    "needed",  # the bytes of the name that found no room
    "keys_before",
)
"""How far the rows of a batch have been looked up."""
Searches = Annotated[Array, Of(_SEARCH)]


class KeyTable(NamedTuple):
    """`Keys` as a step takes them."""

    buckets: Longs
    """A power of two of them. Each is 0, or has a key's hash in its high half and its slot plus one in its low half."""
    names: Arena
    seed: int
    used: Longs
    """One number: how many slots are."""


class _Lookup(NamedTuple):
    """The keys of a batch, and room for what is found."""

    keys: KeyNames
    hashes: Ints
    """For each name. Once a name is found, this holds the complement of its slot, for the other rows that have it."""
    verdicts: Bytes
    slots: Ints
    search: Searches


class Keys:
    """The names of the live keys, and the hash table that finds their slots."""

    def __init__(self, slots: Slots) -> None:
        preload(_index)
        self._slots = slots
        self.names = slots.bytes_for_each("keys")
        self.buckets = Buffer(np.zeros(16, np.int64))
        self.seed = secrets.randbits(63)  # so that nobody can choose keys that collide
        self.used = slots.used
        self._search = np.zeros(1, _SEARCH)

    def add_finding(self, steps: StepTable, keys: KeyBuffers, verdicts: Buffer, most: Array) -> Buffer:
        """Gives the slot of each row not yet rejected, or -1. New keys get slots until `most[0]` are in use."""
        hashes, slots = Buffer.empty(np.int32), Buffer.empty(np.int32)
        lookup = SimpleNamespace(keys=keys, hashes=hashes, verdicts=verdicts, slots=slots, search=self._search)
        keys.add_writing_out(steps)
        steps.add(_start_search, keys, verdicts, self.seed, self.used, self._search, hashes, slots)
        with steps.loop(_find, lookup, self, most):
            steps.add(Keys._make_room, weakref.proxy(self))  # as `find` keeps a table
        return slots

    def add_freeing(self, steps: StepTable, freed: Buffer) -> None:
        """Forget the keys in these slots. Other keys move into them."""
        moves = SimpleNamespace(freed=freed, sources=freed.like(), targets=freed.like())
        with steps.when(_remove, self, freed, self._slots.bytes_each, moves.sources, moves.targets):
            steps.add(Keys._shrink, weakref.proxy(self), moves)
        self._slots.add_moving(steps, moves)

    def find(self, keys: KeyColumn, most: int) -> Array:
        """As the steps of `add_finding`."""
        finding = self._finding
        finding.keys.set(keys)
        finding.verdicts.lend(np.zeros(keys.size, np.uint8))
        finding.most[0] = most
        finding.steps.run()
        finding.keys.clear()
        slots: Array = finding.slots.copy()
        finding.steps.trim()
        return slots

    def free(self, slots: Array) -> None:
        """As the steps of `add_freeing`."""
        if len(slots):
            steps, freed = self._freeing
            freed.lend(slots)
            steps.run()
            steps.trim()

    def free_newest(self) -> None:
        """Forget the keys that were new to the latest search."""
        self.free(np.arange(self._search["keys_before"][0], self._slots.count))

    def all_names(self) -> Ragged:
        return self.names.get(np.arange(self._slots.count, dtype=np.int32))

    def reindex(self) -> None:
        """Make the table anew, at most a quarter full."""
        buckets = np.zeros(max(16, 2 ** (4 * self._slots.count).bit_length()), np.int64)
        _index(KeyTable(buckets, self.names.arena, self.seed, self.used), np.empty(self._slots.count, np.int32))
        self.buckets.rows = buckets

    @cached_property
    def _finding(self) -> SimpleNamespace:
        steps, keys, verdicts, most = StepTable(), KeyBuffers(), Buffer.empty(np.uint8), np.zeros(1, np.int64)
        slots = self.add_finding(steps, keys, verdicts, most)
        return SimpleNamespace(steps=steps, keys=keys, verdicts=verdicts, most=most, slots=slots)

    @cached_property
    def _freeing(self) -> tuple[StepTable, Buffer]:
        steps, freed = StepTable(), Buffer.empty(np.int32)
        self.add_freeing(steps, freed)
        return steps, freed

    def _make_room(self) -> None:
        self.names.make_room(int(self._search["needed"][0]))
        self._slots.reserve(self._slots.count + 1)
        if self._slots.count >= len(self.buckets) // 3:
            self.reindex()

    def _shrink(self, moves: Any) -> None:
        """Make the moves into smaller arrays, which leaves none for the steps."""
        self._slots.shorten(self._slots.count - len(moves.freed), moves.sources.rows, moves.targets.rows)
        self.reindex()
        for buffer in (moves.freed, moves.sources, moves.targets):
            buffer.clear()


@inline
def _bucket(hashed: int, slot: int) -> int:
    return int(np.int64(hashed) << 32 | (slot + 1))


@inline
def _slot_in(bucket: int) -> int:
    """-1 for an empty bucket."""
    return (bucket & 0xFFFFFFFF) - 1


@inline
def _hash_in(bucket: int) -> int:
    return bucket >> 32


@inline
def _hash(data: Bytes, start: int, length: int, seed: int) -> int:
    """31 bits, so that it is never negative as an int32."""
    return np.int64(hash_bytes(data, start, length, seed) >> np.uint64(33))  # type: ignore[return-value]


@inline
def _is_named(names: Arena, slot: int, data: Bytes, start: int, length: int) -> bool:
    name = names.locations[np.uint64(slot)]  # an unsigned index needs no test of its sign
    if name.length != length:
        return False
    for i in range(0, length - 8, 8):
        if word_at(data, start + i) != word_at(names.data, name.start + i):
            return False
    return bool(last_word(data, start, length) == last_word(names.data, name.start, length))


@inline
def _probe(table: KeyTable, data: Bytes, start: int, length: int, hashed: int) -> int:
    """The index of a name's bucket, or of the empty one where it would go."""
    mask = len(table.buckets) - 1
    at = hashed & mask
    while table.buckets[at]:
        bucket = table.buckets[at]
        if _hash_in(bucket) == hashed and _is_named(table.names, _slot_in(bucket), data, start, length):
            break
        at = (at + 1) & mask
    return at


@inline
def _hash_of_slot(table: KeyTable, slot: int) -> int:
    name = table.names.locations[slot]
    return _hash(table.names.data, name.start, name.length, table.seed)


@step
def _start_search(
    keys: KeyNames, verdicts: Bytes, seed: int, used: Longs, search: Out[Searches], out: Grows[Ints], slots: Grows[Ints]
) -> None:
    resized(slots, len(verdicts))
    hashes = resized(out, len(keys.offsets) - 1)
    for name in range(len(hashes)):
        hashes[name] = _hash(keys.data, keys.offsets[name], keys.offsets[name + 1] - keys.offsets[name], seed)
    search[0].next_row = 0
    search[0].keys_before = used[0]


@inline
def _prefetch_keys(table: KeyTable, hashes: Ints, row: int) -> None:
    """A lookup reads a bucket, then a location, then a name. Each is fetched once the one before has had time."""
    mask = len(table.buckets) - 1
    prefetch(table.buckets, hashes[row + 3 * AHEAD] & mask)
    prefetch(table.names.locations, _slot_in(table.buckets[hashes[row + 2 * AHEAD] & mask]))
    slot = max(0, _slot_in(table.buckets[hashes[row + AHEAD] & mask]))
    prefetch(table.names.data, table.names.locations[slot].start)


@step
def _find(lookup: _Lookup, table: KeyTable, most: Longs) -> bool:
    """True if it stopped early, at a new key that there is no room for. It then goes on from there."""
    keys = lookup.keys
    search = lookup.search[0]
    rows = len(lookup.verdicts)
    count = table.used[0]
    capacity = min(len(table.names.locations), len(table.buckets) // 3)
    last_name = len(lookup.hashes) - 1
    prefetches = len(table.buckets) > _CACHED_BUCKETS and count > 0 and not len(keys.codes)
    for row in range(max(search.next_row, 0), rows):  # an index that cannot be negative needs no test of its sign
        if prefetches and row + 3 * AHEAD <= last_name:
            _prefetch_keys(table, lookup.hashes, row)
        lookup.slots[row] = -1
        if lookup.verdicts[row]:
            continue
        name = np.uint32(keys.codes[row] if len(keys.codes) else min(row, last_name))
        hashed = lookup.hashes[name]
        if hashed < 0:
            lookup.slots[row] = ~hashed
            continue
        start = keys.offsets[name]
        length = keys.offsets[name + 1] - start
        at = _probe(table, keys.data, start, length, hashed)
        if not table.buckets[at]:
            if count >= most[0]:
                lookup.verdicts[row] = KEY_LIMIT
                continue
            if count >= capacity or table.names.top[0] + length > len(table.names.data):
                search.next_row = row
                search.needed = length
                return True
            replace_bytes(table.names, count, keys.data, start, length)
            table.buckets[at] = _bucket(hashed, count)
            count += 1
            table.used[0] = count
        slot = _slot_in(table.buckets[at])
        lookup.slots[row] = slot
        lookup.hashes[name] = ~slot
    return False


@kernel
def _index(table: KeyTable, hashes: Out[Ints]) -> None:
    """Put every key in empty buckets. `hashes` is room for theirs."""
    buckets = table.buckets
    mask = len(buckets) - 1
    for slot in range(len(hashes)):
        hashes[slot] = _hash_of_slot(table, slot)
    for slot in range(len(hashes)):
        prefetch(buckets, hashes[min(slot + AHEAD, len(hashes) - 1)] & mask)
        at = hashes[slot] & mask
        while buckets[at]:
            at = (at + 1) & mask
        buckets[at] = _bucket(hashes[slot], slot)


@inline
def _bucket_of(table: KeyTable, slot: int) -> int:
    """The index of a live key's bucket."""
    mask = len(table.buckets) - 1
    at = _hash_of_slot(table, slot) & mask
    while _slot_in(table.buckets[at]) != slot:
        at = (at + 1) & mask
    return at


@inline
def _empty_bucket(buckets: Longs, hole: int) -> None:
    """Backward-shift deletion: later buckets move into the hole, so that no search stops short at it."""
    mask = len(buckets) - 1
    at = (hole + 1) & mask
    while buckets[at]:
        past_home = (at - _hash_in(buckets[at])) & mask
        past_hole = (at - hole) & mask
        if past_home >= past_hole:
            buckets[hole] = buckets[at]
            hole = at
        at = (at + 1) & mask
    buckets[hole] = 0


@step
def _remove(table: KeyTable, freed: Ints, bytes_each: int, out_sources: Grows[Ints], out_targets: Grows[Ints]) -> bool:
    """Choose the keys that fill the holes, and change the table to suit.

    True if so few stay that the arrays should shrink. The table is then left to be made anew.
    """
    sources = resized(out_sources, len(freed))
    targets = resized(out_targets, len(freed))
    locations = table.names.locations
    count = table.used[0] - len(freed)
    shrinks = is_too_roomy(count, len(locations), bytes_each)
    for slot in freed:
        if not shrinks:
            _empty_bucket(table.buckets, _bucket_of(table, int(slot)))
        locations[slot].length = _FREED
    moves = 0
    source = count
    for slot in freed:
        if slot >= count:
            continue
        while locations[source].length == _FREED:
            source += 1
        if not shrinks:
            table.buckets[_bucket_of(table, source)] += slot - source
        sources[moves] = source
        targets[moves] = slot
        moves += 1
        source += 1
    resized(out_sources, moves)
    resized(out_targets, moves)
    if not shrinks:
        table.used[0] = count
    return shrinks
