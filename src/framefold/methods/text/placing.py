"""Tokens with their places in normalised text, for spans and for a text that continues."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, inline
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.text.longest import add_longest, add_unpacking
from framefold.methods.text.normalising import NormalisedBuffers
from framefold.methods.text.overlaps import WORD_BYTES
from framefold.methods.text.tokenising import TokenBuffers, Tokenised, add_word_stages, fewest_characters
from framefold.methods.text.vocabulary import Vocabulary
from framefold.parts.buffers import FrameBuffers, TextBuffers, longs

_ANY_LENGTH = 2**62


@dataclass(slots=True)
class PlacedBuffers:
    """The number of each token, where each string's tokens start, and the bytes at which each token starts and ends."""

    values: Buffer = field(default_factory=lambda: Buffer.empty(np.int32))
    offsets: Buffer = field(default_factory=longs)
    starts: Buffer = field(default_factory=longs)
    ends: Buffer = field(default_factory=longs)

    @property
    def frames(self) -> FrameBuffers:
        return FrameBuffers(self.values, self.offsets)


def add_placed_words(
    steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers, shortest: int, longest: int
) -> PlacedBuffers:
    words, spaced, ngrams = add_word_stages(steps, text, shortest, longest)
    placed = PlacedBuffers()
    wanted = TokenBuffers(TextBuffers(ngrams.tokens.data), placed.offsets)
    bounds = (text.limits, WORD_BYTES * longest) if text.limits else (longs(), _ANY_LENGTH)
    steps.add(_place_words, words, spaced, ngrams, *bounds, wanted.tokens, placed, placed.offsets)
    placed.values = vocabulary.add_numbers(steps, wanted)
    return placed


def add_placed_characters(
    steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers, shortest: int, longest: int
) -> PlacedBuffers:
    found = add_longest(steps, vocabulary, text, shortest, longest)
    placed = PlacedBuffers(add_unpacking(steps, vocabulary, found), found.offsets)
    steps.add(_place_characters, text.data, found.edges, found.possible, shortest, placed.values, placed)
    return placed


def add_merging(steps: StepTable, left: PlacedBuffers, right: PlacedBuffers, by_place: bool) -> PlacedBuffers:
    """Each string's tokens from both: in the order of their starts, or else all those from `left` first."""
    both = PlacedBuffers()
    steps.add(_merge, left, right, by_place, both)
    return both


class _Placed(NamedTuple):
    values: Ints
    offsets: Longs
    starts: Longs
    ends: Longs


class _PlacedRoom(NamedTuple):
    values: Grows[Ints]
    offsets: Grows[Longs]
    starts: Grows[Longs]
    ends: Grows[Longs]


class _Places(NamedTuple):
    starts: Grows[Longs]
    ends: Grows[Longs]


@step
def _place_words(
    words: Tokenised,
    spaced: Tokenised,
    ngrams: Tokenised,
    limits: Longs,
    most_bytes: int,
    wanted: _Places,
    places: _Places,
    offset_room: Grows[Longs],
) -> None:
    """Pick the n-grams that start before their string's limit, and find their first and last words among `spaced`."""
    room = len(ngrams.tokens.starts)
    wanted_starts = resized(wanted.starts, room)
    wanted_ends = resized(wanted.ends, room)
    starts = resized(places.starts, room)
    ends = resized(places.ends, room)
    offsets = resized(offset_room, len(ngrams.offsets))
    count = 0
    for index in range(len(offsets) - 1):
        offsets[index] = count
        first = words.offsets[index]
        for ngram in range(ngrams.offsets[index], ngrams.offsets[index + 1]):
            while spaced.tokens.starts[first] < ngrams.tokens.starts[ngram]:
                first += 1
            last = first
            while spaced.tokens.ends[last] < ngrams.tokens.ends[ngram]:
                last += 1
            starts[count] = words.tokens.starts[first]
            ends[count] = words.tokens.ends[last]
            wanted_starts[count] = ngrams.tokens.starts[ngram]
            wanted_ends[count] = ngrams.tokens.ends[ngram]
            is_due = not len(limits) or starts[count] < limits[index]
            count += is_due and (first == last or ends[count] - starts[count] <= most_bytes)
    offsets[len(offsets) - 1] = count
    resized(wanted.starts, count)
    resized(wanted.ends, count)
    resized(places.starts, count)
    resized(places.ends, count)


@step
def _place_characters(data: Bytes, edges: Longs, possible: Bytes, shortest: int, tokens: Ints, places: _Places) -> None:
    starts = resized(places.starts, len(tokens))
    ends = resized(places.ends, len(tokens))
    count = np.uint64(0)
    for character in range(len(possible)):
        least = fewest_characters(data, edges[character], shortest)
        for size in range(least, least + possible[character]):
            starts[count] = edges[character]
            ends[count] = edges[np.uint64(character + size)]
            count += np.uint64(1)


@inline
def _move(target: _Placed, to: int, source: _Placed, at: int) -> int:
    target.values[to] = source.values[at]
    target.starts[to] = source.starts[at]
    target.ends[to] = source.ends[at]
    return at + 1


@step
def _merge(left: _Placed, right: _Placed, by_place: bool, room: _PlacedRoom) -> None:
    count = len(left.values) + len(right.values)
    offsets = resized(room.offsets, len(left.offsets))
    both = _Placed(resized(room.values, count), offsets, resized(room.starts, count), resized(room.ends, count))
    offsets[0] = 0
    one = 0
    other = 0
    for index in range(1, len(offsets)):
        offsets[index] = left.offsets[index] + right.offsets[index]
        for to in range(offsets[index - 1], offsets[index]):
            takes_left = one < left.offsets[index]
            if takes_left and by_place and other < right.offsets[index]:
                takes_left = left.starts[one] <= right.starts[other]
            if takes_left:
                one = _move(both, to, left, one)
            else:
                other = _move(both, to, right, other)
