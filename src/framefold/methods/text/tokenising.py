"""Splitting strings into tokens: whole values, n-grams of words, or n-grams of characters."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Longs, inline
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.text.byte_lanes import BLOCK, first_in, mask_equal, mask_first, without_first
from framefold.methods.text.normalising import SPACE, Normalised, NormalisedBuffers
from framefold.methods.text.strings import Strings, strings_in
from framefold.methods.text.unicode import DIGIT, GAP, LETTER, TAIL, UNSPACED
from framefold.parts.buffers import SLACK, TextBuffers, longs

# The families of tokens. The word "the" and the three characters "the" are different tokens.
WHOLE, CHARACTERS = range(2)

_ONE = np.uint64(1)
_LAST = np.uint64(BLOCK - 1)


class Tokenised(NamedTuple):
    """Tokens of one family. Those of string i are the `tokens` from `offsets[i]` to `offsets[i + 1]`."""

    tokens: Strings
    offsets: Longs
    family: int = WHOLE


@dataclass(slots=True)
class TokenBuffers:
    """As `Tokenised`. The offsets are empty if each string is one token."""

    tokens: TextBuffers = field(default_factory=TextBuffers)
    offsets: Buffer = field(default_factory=longs)
    family: int = WHOLE

    def view(self) -> Tokenised:
        offsets = self.offsets.rows if len(self.offsets) else np.arange(len(self.tokens.starts) + 1)
        return Tokenised(strings_in(self.tokens), offsets, self.family)


class _GrowingStrings(NamedTuple):
    data: Grows[Bytes]
    starts: Grows[Longs]
    ends: Grows[Longs]


class _GrowingTokens(NamedTuple):
    tokens: _GrowingStrings
    offsets: Grows[Longs]


def add_whole_texts(steps: StepTable, strings: TextBuffers, text: NormalisedBuffers) -> TokenBuffers:
    """The normalised text of each of the strings as one token, which is null where the string is."""
    whole = TextBuffers(text.data)
    steps.add(_strip, text.offsets, strings.ends, whole.starts, whole.ends)
    return TokenBuffers(whole)


def add_word_ngrams(steps: StepTable, text: NormalisedBuffers, shortest: int, longest: int) -> TokenBuffers:
    found = TokenBuffers()
    words = TokenBuffers(TextBuffers(found.tokens.data))
    with steps.when(_split_words, text, longest, found):
        steps.add(_space_words, text, found.tokens.starts, found.tokens.ends, found.offsets, words)
        steps.add(_join, words, shortest, longest, found)
    return found


def add_word_stages(
    steps: StepTable, text: NormalisedBuffers, shortest: int, longest: int
) -> tuple[TokenBuffers, TokenBuffers, TokenBuffers]:
    """As `add_word_ngrams`, keeping each stage: the words in the text, the words spaced evenly, and their n-grams."""
    words, spaced = TokenBuffers(), TokenBuffers()
    ngrams = TokenBuffers(TextBuffers(spaced.tokens.data))
    steps.add(_split_words, text, longest, words)
    steps.add(_space_words, text, words.tokens.starts, words.tokens.ends, words.offsets, spaced)
    steps.add(_join, spaced, shortest, longest, ngrams)
    return words, spaced, ngrams


def add_character_ngrams(steps: StepTable, text: NormalisedBuffers, shortest: int, longest: int) -> TokenBuffers:
    ngrams = TokenBuffers(TextBuffers(text.data), family=CHARACTERS)
    edges, firsts = add_character_edges(steps, text)
    characters = TokenBuffers(TextBuffers(text.data, edges), firsts, CHARACTERS)
    steps.add(_drop_first, edges, characters.tokens.ends)
    steps.add(_join, characters, shortest, longest, ngrams)
    return ngrams


def add_character_edges(steps: StepTable, text: NormalisedBuffers) -> tuple[Buffer, Buffer]:
    """The byte at which each character starts, and the character at which each text does. Both have an end."""
    edges = longs()
    firsts = longs()
    steps.add(_split_characters, text, edges, firsts)
    return edges, firsts


@inline
def fewest_characters(data: Bytes, start: int, shortest: int) -> int:
    """The least length of an n-gram that starts at this byte. A space alone is no evidence."""
    return max(shortest, 2 if data[np.uint64(start)] == SPACE else 1)


@step
def _strip(offsets: Longs, given_ends: Longs, starts_out: Grows[Longs], ends_out: Grows[Longs]) -> None:
    """Leave out the space at each end of a text."""
    starts = resized(starts_out, len(given_ends))
    ends = resized(ends_out, len(given_ends))
    for index in range(len(given_ends)):
        starts[index] = offsets[index] + 1
        ends[index] = -1 if given_ends[index] < 0 else max(offsets[index + 1] - 1, starts[index])


@inline
def _with_tails(heads: np.uint64, tails: np.uint64, follows_head: np.uint64) -> np.uint64:
    """Some bytes of a block, and the tails that belong to them. `follows_head` is 1 if the last block ended so."""
    first_tails = (heads << _ONE | follows_head) & tails
    return heads | (tails & ~(tails + first_tails))  # the carry clears each run of tails from its first bit on


@step
def _split_words(text: Normalised, longest: int, out: _GrowingTokens) -> bool:
    """Find the words, a block of bytes at a time. True if some may have to be joined into longer tokens."""
    size = text.offsets[-1]
    move_bytes(resized(out.tokens.data, size + SLACK), 0, text.data, 0, size)
    starts = resized(out.tokens.starts, size)
    ends = resized(out.tokens.ends, size)
    firsts = resized(out.offsets, len(text.offsets))
    started = ended = 0
    unspaced = np.uint64(0)
    for index in range(len(firsts) - 1):
        firsts[index] = started
        stop = text.offsets[index + 1]
        was_in_letters = np.uint64(0)
        was_in_gap = _ONE
        for at in range(text.offsets[index], stop, BLOCK):
            inside = mask_first(stop - at)
            tails = mask_equal(text.roles, at, TAIL)
            letters = mask_equal(text.roles, at, LETTER) | mask_equal(text.roles, at, DIGIT)
            letters = _with_tails(letters, tails, was_in_letters)
            gaps = _with_tails(mask_equal(text.roles, at, GAP), tails, was_in_gap)
            unspaced |= mask_equal(text.roles, at, UNSPACED) & inside
            goes_on = tails | (letters & (letters << _ONE | was_in_letters))
            word_starts = inside & ~goes_on & ~gaps
            word_ends = inside & ~goes_on & ~(gaps << _ONE | was_in_gap)
            was_in_letters = letters >> _LAST
            was_in_gap = gaps >> _LAST
            while word_starts | word_ends:
                starts[np.uint64(started)] = at + first_in(word_starts)
                ends[np.uint64(ended)] = at + first_in(word_ends)
                started += word_starts != 0
                ended += word_ends != 0
                word_starts = without_first(word_starts)
                word_ends = without_first(word_ends)
    firsts[len(firsts) - 1] = started
    resized(out.tokens.starts, started)
    resized(out.tokens.ends, started)
    return longest > 1 or unspaced != 0


@step
def _space_words(text: Normalised, starts: Longs, ends: Longs, firsts: Longs, out: _GrowingTokens) -> None:
    """Copy the words, with one space after each unless both it and the next are of an unspaced script."""
    data = resized(out.tokens.data, text.offsets[-1] + len(starts) + SLACK)
    new_starts = resized(out.tokens.starts, len(starts))
    new_ends = resized(out.tokens.ends, len(starts))
    move_bytes(resized(out.offsets, len(firsts)), 0, firsts, 0, firsts.itemsize * len(firsts))
    to = 0
    for word in range(len(starts)):
        start = starts[word]
        end = ends[word]
        move_bytes(data, to, text.data, start, SLACK)  # of a fixed size, so it needs no call
        if end - start > SLACK:
            move_bytes(data, to, text.data, start, end - start)
        new_starts[word] = to
        to += end - start
        new_ends[word] = to
        data[np.uint64(to)] = SPACE
        to += (text.roles[np.uint64(start)] != UNSPACED) | (text.roles[np.uint64(end)] != UNSPACED)


@step
def _split_characters(text: Normalised, edges_out: Grows[Longs], firsts_out: Grows[Longs]) -> None:
    edges = resized(edges_out, text.offsets[-1] + 1)
    firsts = resized(firsts_out, len(text.offsets))
    count = 0
    for index in range(len(firsts) - 1):
        firsts[index] = count
        for at in range(text.offsets[index], text.offsets[index + 1]):
            edges[np.uint64(count)] = at
            count += text.data[np.uint64(at)] & 0xC0 != 0x80
    firsts[len(firsts) - 1] = count
    edges[count] = text.offsets[-1]
    resized(edges_out, count + 1)


@step
def _drop_first(edges: Longs, out: Grows[Longs]) -> None:
    move_bytes(resized(out, len(edges) - 1), 0, edges, 1, edges.itemsize * (len(edges) - 1))


@step
def _join(units: Tokenised, shortest: int, longest: int, out: _GrowingTokens) -> None:
    """The n-grams of each text's units, by their first unit and then by length. They share the units' data."""
    data, unit_starts, unit_ends = units.tokens
    firsts = units.offsets
    room = firsts[-1] * (max(longest, 2) - shortest + 1)
    starts = resized(out.tokens.starts, room)
    ends = resized(out.tokens.ends, room)
    offsets = resized(out.offsets, len(firsts))
    are_words = units.family == WHOLE
    count = 0
    for index in range(len(firsts) - 1):
        offsets[index] = count
        stop = firsts[index + 1]
        for unit in range(firsts[index], stop):
            start = unit_starts[unit]
            least = fewest_characters(data, start, shortest)
            # Two characters of an unspaced script are as good as a word.
            most = max(longest, 1 + (are_words and data[unit_ends[unit]] != SPACE))
            for last in range(unit + least - 1, min(unit + most, stop)):
                starts[np.uint64(count)] = start
                ends[np.uint64(count)] = unit_ends[np.uint64(last)]
                count += 1
    offsets[len(firsts) - 1] = count
    resized(out.tokens.starts, count)
    resized(out.tokens.ends, count)
