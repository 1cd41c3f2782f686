"""Learning a vocabulary: counting tokens, and choosing which to keep and whose text to store."""

from typing import Annotated

import numpy as np

from framefold._support.kernels import Bytes, Flags, Ints, Longs, Of, Out, kernel
from framefold._support.kernels.memory import move_bytes
from framefold.methods.text.hashing import add_all, find_all, new_table
from framefold.methods.text.masking import may_identify
from framefold.methods.text.strings import Strings
from framefold.methods.text.tokenising import CHARACTERS, WHOLE, Tokenised
from framefold.methods.text.vocabulary import HASHED, Vocabulary, hashes_of, prefixes_of
from framefold.methods.text.waiting import Waiting
from framefold.parts import Array, Arrays
from framefold.parts.buffers import SLACK

LEAST_ROWS = 5
"""A token that occurs in fewer rows is rare, and only its hash is stored."""
_AT_ONCE = 2**15  # tokens; the table must have room for all of them to be new
_LEAST_ROOM = 2**20
_COUNTS = np.dtype([("occurrences", np.int64), ("rows", np.int32), ("last_row", np.int32)])


class TokenCounter:
    """The tokens of a vocabulary, and then every new one in the order met, with how often each has come."""

    def __init__(
        self, known: Vocabulary, min_count: int = 1, most: int = 2**30, waiting: Waiting | None = None
    ) -> None:
        """A new token must occur `min_count` times to be kept, with its count in `waiting`. `most` are kept in all."""
        self._waiting = waiting or Waiting.empty()
        self._known = known
        self._min_count = min_count
        self._most_new = max(most - len(known), 0)
        self._room = max(self._most_new, _LEAST_ROOM)
        self._size = len(known)
        self._hashes = [known.hashes]
        self._families = [known.families]
        self._table = new_table(0)
        self._counts = np.zeros(0, _COUNTS)
        # The text of a token is taken when it is first met, known or not, as the vocabulary may lack it.
        self._met = [np.zeros(0, np.int32)]
        self._texts = [np.zeros(0, np.uint8)]
        self._lengths = [np.zeros(0, np.int32)]
        self._reserve(len(known) + 1)

    def add(self, batch: Tokenised, rows: Array) -> None:
        """Count the tokens of some strings. `rows` has the rising number of the row that each string is from."""
        data, starts, ends = batch.tokens
        for first in range(0, len(starts), _AT_ONCE):
            tokens = Strings(data, starts[first : first + _AT_ONCE], ends[first : first + _AT_ONCE])
            some = Tokenised(tokens, (batch.offsets - first).clip(0, len(tokens.starts)), batch.family)
            self._add(some, hashes_of(tokens, batch.family), rows)

    def add_hashes(self, hashes: Array) -> None:
        """Count tokens that have no text. They are taken as all in one row, so that only their hashes are stored."""
        for first in range(0, len(hashes), _AT_ONCE):
            some = hashes[first : first + _AT_ONCE]
            zeros = np.zeros(len(some), np.int64)
            blanks = Strings(np.zeros(SLACK, np.uint8), zeros, zeros)
            self._add(Tokenised(blanks, np.array([0, len(some)])), some, zeros[:1])

    def _add(self, batch: Tokenised, hashes: Array, rows: Array) -> None:
        data, starts, ends = batch.tokens
        offsets = batch.offsets
        if len(ends) and ends.min() < 0:
            present = ends >= 0
            offsets = np.concatenate([[0], np.cumsum(present)])[offsets]
            hashes = hashes[present]
            starts = starts[present]
            ends = ends[present]
        self._reserve(self._size + len(hashes))
        numbers = np.empty(len(hashes), np.int32)
        self._size = add_all(self._table, self._size, hashes, numbers)
        is_first = np.empty(len(hashes), np.bool_)
        _count(numbers, offsets, rows, self._counts, is_first)

        firsts = np.flatnonzero(is_first)
        self._met.append(numbers[firsts])
        self._lengths.append((ends[firsts] - starts[firsts]).astype(np.int32))
        self._texts.append(_gather(data, starts[firsts], self._lengths[-1]))
        new = firsts[numbers[firsts] >= len(self._known)]
        self._hashes.append(hashes[new])
        self._families.append(np.full(len(new), batch.family, np.uint8))
        if self._size - len(self._known) > 2 * self._room:
            self._prune()

    def arrays(self) -> Arrays:
        """A `Vocabulary`'s arrays, with the known tokens and then the new, commonest first; and those of `Waiting`."""
        known = len(self._known)
        hashes = np.concatenate(self._hashes)
        families = np.concatenate(self._families)
        every = self._tokens()
        occurrences = self._counts["occurrences"][: self._size].copy()
        occurrences[known:] += self._waiting.counts_of(hashes[known:])
        kept = self._commonest(every, occurrences, self._min_count, self._most_new)
        waiting = self._waiting.after(hashes[known:], occurrences[known:], occurrences[known:] >= self._min_count)

        tokens = Strings(every.data, every.starts[kept], every.ends[kept])
        families = families[kept]
        has_text = self._counts["rows"][kept] >= LEAST_ROWS
        has_text[:known] |= self._known.lengths != HASHED
        whole = np.flatnonzero(has_text & (families == WHOLE))
        for some in np.split(whole, range(_AT_ONCE, len(whole), _AT_ONCE)):
            has_text[some] = ~may_identify(Strings(tokens.data, tokens.starts[some], tokens.ends[some]))
        lengths = np.where(has_text, tokens.ends - tokens.starts, HASHED).astype(np.int32)
        return waiting.named() | {
            "text": _gather(tokens.data, tokens.starts[has_text], lengths[has_text]),
            "lengths": lengths,
            "families": families,
            "hashes": hashes[kept[~has_text]],
            "prefixes": self._prefixes(tokens, families, kept)[~has_text],
        }

    def _commonest(self, every: Strings, occurrences: Array, min_count: int, most: int) -> Array:
        """The numbers of the known tokens, and then of the commonest new ones."""
        known = len(self._known)
        new = known + np.flatnonzero(occurrences[known : self._size] >= min_count)
        # Ties go to the shorter, so that no n-gram comes before its prefix. Then they go by hash, because in the
        # order met, the rare tokens would spell out the training text.
        new = new[np.argsort(np.concatenate(self._hashes)[new])]
        lengths = (every.ends - every.starts)[new] * (np.concatenate(self._families)[new] == CHARACTERS)
        new = new[np.argsort(lengths - (occurrences[new] << 8), kind="stable")]
        return np.concatenate([np.arange(known), new[:most]])

    def _prune(self) -> None:
        """Forget the rarer half of the new tokens, so that memory follows the vocabulary's size and not the text's."""
        self._table = new_table(0)
        every = self._tokens()
        kept = self._commonest(every, self._counts["occurrences"], 1, self._room)
        self._size = len(kept)
        self._hashes = [np.concatenate(self._hashes)[kept]]
        self._families = [np.concatenate(self._families)[kept]]
        self._met = [np.arange(len(kept), dtype=np.int32)]
        self._lengths = [(every.ends - every.starts)[kept].astype(np.int32)]
        self._texts = [_gather(every.data, every.starts[kept], self._lengths[0])]
        self._counts = self._counts[kept]
        self._reserve(self._size + 1)

    def _tokens(self) -> Strings:
        """The text of every token. It is empty for a known one that has only a hash, and has not been met."""
        known = self._known.tokens
        met = np.concatenate(self._met)
        lengths = np.concatenate(self._lengths)
        starts = np.pad(known.starts, (0, self._size - len(self._known)))
        ends = np.pad(known.ends, (0, self._size - len(self._known)))
        ends[met] = len(known.data) + np.cumsum(lengths, dtype=np.int64)
        starts[met] = ends[met] - lengths
        return Strings(np.concatenate([known.data, *self._texts, np.zeros(SLACK, np.uint8)]), starts, ends)

    def _prefixes(self, tokens: Strings, families: Array, kept: Array) -> Array:
        """`Vocabulary.shorter` for the kept tokens."""
        numbers = np.empty(len(kept), np.int32)
        find_all(self._table, hashes_of(prefixes_of(tokens, families), CHARACTERS), numbers)
        renumbered = np.full(self._size + 1, -1, np.int32)
        renumbered[kept] = np.arange(len(kept))
        prefixes: Array = renumbered[numbers]
        prefixes[: len(self._known)] = self._known.shorter[:-1]
        return prefixes

    def _reserve(self, room: int) -> None:
        if room > len(self._counts):
            self._table = new_table(room)
            add_all(self._table, 0, np.concatenate(self._hashes), np.empty(self._size, np.int32))
            earlier = self._counts
            self._counts = np.zeros(len(self._table.slots) // 4, _COUNTS)
            self._counts.view(np.uint8)[: earlier.nbytes] = earlier.view(np.uint8)


def _gather(data: Array, starts: Array, lengths: Array) -> Array:
    text = np.empty(lengths.sum(), np.uint8)
    _copy(data, starts, lengths, text)
    return text


@kernel
def _copy(data: Bytes, starts: Longs, lengths: Ints, text: Out[Bytes]) -> None:
    to = 0
    for index in range(len(starts)):
        move_bytes(text, to, data, starts[index], lengths[index])
        to += lengths[index]


@kernel
def _count(
    numbers: Ints, offsets: Longs, rows: Longs, counts: Out[Annotated[Array, Of(_COUNTS)]], is_first: Out[Flags]
) -> None:
    for string in range(len(offsets) - 1):
        row = np.int32(rows[string])
        for at in range(np.uint64(offsets[string]), np.uint64(offsets[string + 1])):
            token = counts[np.uint32(numbers[at])]
            is_first[at] = token.occurrences == 0
            token.rows += (token.occurrences == 0) | (token.last_row != row)
            token.occurrences += 1
            token.last_row = row
