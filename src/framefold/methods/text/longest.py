"""Numbering character n-grams without looking each one up.

A vocabulary that knows an n-gram knows its prefixes too, so the longest known n-gram at a character stands
for all that start there.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Hashes, Ints, Longs
from framefold._support.kernels.memory import prefetch
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.text.hashing import AHEAD, AT_ONCE, Table, find_all, hash_of
from framefold.methods.text.normalising import NormalisedBuffers
from framefold.methods.text.tokenising import CHARACTERS, add_character_edges, fewest_characters
from framefold.methods.text.vocabulary import Vocabulary
from framefold.parts.buffers import FrameBuffers, longs


@dataclass(slots=True)
class LongestBuffers:
    edges: Buffer
    """The byte at which each character starts."""
    firsts: Buffer
    """Where each text starts among the characters."""
    offsets: Buffer = field(default_factory=longs)
    """Where it starts among all the n-grams."""
    tokens: Buffer = field(default_factory=lambda: Buffer.empty(np.int32))
    """For each character, the longest known n-gram that starts at it, or -1."""
    known: Buffer = field(default_factory=lambda: Buffer.empty(np.uint8))
    """For each character, how many known n-grams start at it."""
    possible: Buffer = field(default_factory=lambda: Buffer.empty(np.uint8))
    """For each character, how many n-grams start at it."""


class _Found(NamedTuple):
    offsets: Grows[Longs]
    tokens: Grows[Ints]
    known: Grows[Bytes]
    possible: Grows[Bytes]


class _Scratch(NamedTuple):
    sizes: Grows[Bytes]
    """For each character, the length of the n-gram to try next."""
    waiting: Grows[Hashes]
    """The characters that have one left to try."""
    hashes: Grows[Hashes]
    numbers: Grows[Ints]


def add_longest(
    steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers, shortest: int, longest: int
) -> LongestBuffers:
    edges, firsts = add_character_edges(steps, text)
    found = LongestBuffers(edges, firsts)
    scratch = SimpleNamespace(
        sizes=Buffer.empty(np.uint8),
        waiting=Buffer.empty(np.uint64),
        hashes=Buffer.empty(np.uint64),
        numbers=Buffer.empty(np.int32),
    )
    steps.add(
        _search, vocabulary.table, text.data, edges, firsts, text.limits or longs(), shortest, longest, scratch, found
    )
    return found


def add_character_numbers(
    steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers, shortest: int, longest: int
) -> FrameBuffers:
    """The number of every n-gram, by its first character and then by length."""
    found = add_longest(steps, vocabulary, text, shortest, longest)
    return FrameBuffers(add_unpacking(steps, vocabulary, found), found.offsets)


def add_unpacking(steps: StepTable, vocabulary: Vocabulary, found: LongestBuffers) -> Buffer:
    tokens = Buffer.empty(np.int32)
    steps.add(_unpack, found.tokens, found.known, found.possible, found.offsets, vocabulary.shorter, tokens)
    return tokens


@step
def _search(
    table: Table,
    data: Bytes,
    edges: Longs,
    firsts: Longs,
    limits: Longs,
    shortest: int,
    longest: int,
    scratch: _Scratch,
    out: _Found,
) -> None:
    """Try the longest n-gram at every character, then a shorter one where that failed, and so on."""
    characters = firsts[-1]
    offsets = resized(out.offsets, len(firsts))
    tokens = resized(out.tokens, characters)
    known = resized(out.known, characters)
    possible = resized(out.possible, characters)
    sizes = resized(scratch.sizes, characters)
    waiting = resized(scratch.waiting, min(characters, AT_ONCE))
    hashes = resized(scratch.hashes, len(waiting))
    numbers = resized(scratch.numbers, len(waiting))
    total = 0
    for text in range(len(firsts) - 1):
        offsets[text] = total
        stop = firsts[text + 1]
        limit = limits[text] if len(limits) else len(data)
        for character in range(firsts[text], stop):
            at = np.uint64(character)
            size = min(longest, stop - character)
            here = max(size - fewest_characters(data, edges[at], shortest) + 1, 0) if edges[at] < limit else 0
            tokens[at] = -1
            known[at] = here
            possible[at] = here
            sizes[at] = size
            total += here
    offsets[len(firsts) - 1] = total
    for first in range(0, characters, AT_ONCE):
        count = 0
        for character in range(first, min(first + AT_ONCE, characters)):
            waiting[np.uint64(count)] = character
            count += known[np.uint64(character)] > 0
        while count:
            for index in range(count):
                at = waiting[index]
                hashes[index] = hash_of(data, edges[at], edges[at + sizes[at]], CHARACTERS)
            find_all(table, hashes[:count], numbers)
            tried = count
            count = 0
            for index in range(tried):
                at = waiting[index]
                failed = np.uint8(numbers[index] < 0)
                left = known[at] - failed
                tokens[at] = numbers[index]
                known[at] = left
                sizes[at] -= failed
                waiting[np.uint64(count)] = at
                count += failed & (left > 0)


@step
def _unpack(longest: Ints, known: Bytes, possible: Bytes, offsets: Longs, shorter: Ints, out: Grows[Ints]) -> None:
    tokens = resized(out, offsets[-1])
    for index in range(len(tokens)):
        tokens[index] = -1
    to = 0
    last = len(longest) - 1
    for at in range(last + 1):
        prefetch(shorter, longest[min(at + AHEAD, last)])
        token = longest[at]
        place = to + np.int64(known[at])
        while place > to:
            place -= 1
            tokens[np.uint64(place)] = token
            token = shorter[token]
        to += possible[at]
