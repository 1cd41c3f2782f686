"""The tokens that are known, and their numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefold._support.kernels import Hashes, Ints
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.errors import FileError
from framefold.methods.text.hashing import AT_ONCE, Table, add_all, find_all, hash_all, new_table
from framefold.methods.text.strings import Strings
from framefold.methods.text.tokenising import CHARACTERS, WHOLE, TokenBuffers
from framefold.parts import Array, Arrays, stored
from framefold.parts.buffers import SLACK

HASHED = -1
"""The length of a token whose text is not stored."""


class Vocabulary(Sequence[str | None]):
    """The known tokens, numbered from 0.

    In the stored arrays, token i is of `families[i]`, and is the next `lengths[i]` bytes of `text`. A token whose
    length is `HASHED` has no text. It takes the next entry of `hashes`, and the next entry of `prefixes` as its
    `shorter`.

    As a sequence, a vocabulary has each token's `spelling`, or None where it has only the hash.
    """

    def __init__(self, arrays: Arrays) -> None:
        text = stored(arrays, "text", np.uint8, None)
        self.lengths = stored(arrays, "lengths", np.int32, None)
        self.families = stored(arrays, "families", np.uint8, len(self))
        is_hashed = self.lengths == HASHED
        hashes = stored(arrays, "hashes", np.uint64, int(is_hashed.sum()))
        prefixes = stored(arrays, "prefixes", np.int32, len(hashes))
        offsets = np.concatenate([[0], np.cumsum(self.lengths.clip(0), dtype=np.int64)])
        if (
            offsets[-1] != len(text)
            or (self.lengths < HASHED).any()
            or (self.families > CHARACTERS).any()
            or ((prefixes < -1) | (prefixes >= len(self))).any()
        ):
            raise FileError("the vocabulary's arrays do not agree with each other")

        self.tokens = Strings(np.concatenate([text, np.zeros(SLACK, np.uint8)]), offsets[:-1], offsets[1:])
        self.hashes = np.where(self.families, hashes_of(self.tokens, CHARACTERS), hashes_of(self.tokens, WHOLE))
        self.hashes[is_hashed] = hashes
        self.table = new_table(len(self))
        if add_all(self.table, 0, self.hashes, np.empty(len(self), np.int32)) != len(self):
            raise FileError("the vocabulary holds a token twice")
        shorter = self.find(prefixes_of(self.tokens, self.families), CHARACTERS)
        shorter[is_hashed] = prefixes
        self.shorter = np.append(shorter, np.int32(-1))
        """For a character n-gram, the token that lacks its last character; otherwise, and at index -1, -1."""

    @classmethod
    def empty(cls) -> "Vocabulary":
        return cls.of([])

    @classmethod
    def of(cls, tokens: Sequence[str]) -> "Vocabulary":
        """Of distinct whole tokens."""
        encoded = [token.encode() for token in tokens]
        arrays: Arrays = {
            "text": np.frombuffer(b"".join(encoded), np.uint8),
            "lengths": np.array([len(token) for token in encoded], np.int32),
            "families": np.full(len(encoded), WHOLE, np.uint8),
        }
        return cls(arrays | {"hashes": np.zeros(0, np.uint64), "prefixes": np.zeros(0, np.int32)})

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        return None if self.lengths[index] == HASHED else spelling(self.tokens, index, self.families[index])

    def find(self, tokens: Strings, family: int) -> Array:
        """int32: the number of each token, or -1 if it is unknown or null."""
        return self.find_hashes(hashes_of(tokens, family))

    def find_hashes(self, hashes: Array) -> Array:
        numbers = np.empty(len(hashes), np.int32)
        find_all(self.table, hashes, numbers)
        return numbers

    def add_numbers(self, steps: StepTable, batch: TokenBuffers) -> Buffer:
        """As `find`."""
        numbers = Buffer.empty(np.int32)
        steps.add(_look_up, self.table, batch.tokens, batch.family, Buffer.empty(np.uint64), numbers)
        return numbers

    def add_numbers_of_hashes(self, steps: StepTable, hashes: Buffer) -> Buffer:
        numbers = Buffer.empty(np.int32)
        steps.add(_look_up_hashes, self.table, hashes, numbers)
        return numbers


@step
def _look_up_hashes(table: Table, hashes: Hashes, out: Grows[Ints]) -> None:
    find_all(table, hashes, resized(out, len(hashes)))


@step
def _look_up(table: Table, tokens: Strings, family: int, scratch: Grows[Hashes], out: Grows[Ints]) -> None:
    numbers = resized(out, len(tokens.starts))
    hashes = resized(scratch, min(len(numbers), AT_ONCE))
    for first in range(0, len(numbers), AT_ONCE):
        stop = min(first + AT_ONCE, len(numbers))
        hash_all(tokens.data, tokens.starts[first:stop], tokens.ends[first:stop], family, hashes)
        find_all(table, hashes[: stop - first], numbers[first:stop])


def spelling(tokens: Strings, index: int, family: int) -> str:
    """A token as it is shown: a character n-gram is in square brackets."""
    text = tokens.data[tokens.starts[index] : tokens.ends[index]].tobytes().decode(errors="replace")
    return f"[{text}]" if family == CHARACTERS else text


def hashes_of(tokens: Strings, family: int) -> Array:
    hashes = np.empty(len(tokens.starts), np.uint64)
    hash_all(*tokens, family, hashes)
    return hashes


def prefixes_of(tokens: Strings, families: Array) -> Strings:
    """Each character n-gram without its last character, and null for any other token."""
    data, starts, ends = tokens
    last = ends - 1
    for _ in range(3):  # a character has up to three continuation bytes
        last -= data[last] & 0xC0 == 0x80
    return Strings(data, starts, np.where((families == CHARACTERS) & (last > starts), last, -1))
