"""The keys of some rows, as bytes. A whole number is written out as its digits, so that 7 and "7" are one key."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, inline
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold._support.steps.moving import has_rows
from framefold.engine.hashing import MULTIPLIER
from framefold.parts import Array, Ragged
from framefold.parts.buffers import longs

NO_NAME = Ragged(np.empty(0, np.uint8), np.zeros(2, np.int64))
"""The one key of a recipe that has none."""
KEY_SEPARATOR = b"\xff"
"""What joins the columns of a key. No UTF-8 holds this byte."""
KEY_SEPARATOR_BYTE = ord(KEY_SEPARATOR)
"""The same, for steps."""
MOST_DIGITS = 20
"""Of an int64, with its sign."""


class KeyColumn(NamedTuple):
    """The key of each row: its number if there are `numbers`, else its name, or the name at its code.

    Where there is just one number or name, every row has it.
    """

    names: Ragged = NO_NAME
    codes: Array = np.empty(0, np.int32)
    numbers: Array = np.empty(0, np.int64)

    @property
    def size(self) -> int:
        return len(self.numbers) or len(self.codes) or len(self.names)

    def written_out(self) -> "KeyColumn":
        """With names and codes in the place of numbers."""
        steps, buffers = StepTable(), KeyBuffers()
        buffers.add_writing_out(steps)
        buffers.set(self)
        steps.run()
        names = Ragged(buffers.data.rows, buffers.offsets.rows)
        return KeyColumn(names, buffers.codes.rows if len(names) > 1 else np.zeros(self.size, np.int32))


class KeyNames(NamedTuple):
    """`KeyBuffers` as a step reads them."""

    data: Bytes
    offsets: Longs
    codes: Ints


class NewKeys(NamedTuple):
    """`KeyBuffers` as a step fills them."""

    data: Grows[Bytes]
    offsets: Grows[Longs]
    codes: Grows[Ints]
    numbers: Grows[Longs]


@dataclass(slots=True)
class KeyBuffers:
    """The fields of a `KeyColumn`."""

    data: Buffer = field(default_factory=lambda: Buffer.empty(np.uint8))
    offsets: Buffer = field(default_factory=longs)
    codes: Buffer = field(default_factory=lambda: Buffer.empty(np.int32))
    numbers: Buffer = field(default_factory=longs)

    def set(self, keys: KeyColumn) -> None:
        self.numbers.lend(keys.numbers)
        if not len(keys.numbers):
            self.data.lend(keys.names.values)
            self.offsets.lend(keys.names.offsets)
            self.codes.lend(keys.codes)

    def clear(self) -> None:
        for buffer in (self.data, self.offsets, self.codes, self.numbers):
            buffer.clear()

    def add_writing_out(self, steps: StepTable) -> None:
        with steps.when(has_rows, self.numbers):
            steps.add(_write_out, self.numbers, Buffer.empty(np.int32), self)


@inline
def write_number(data: Bytes, start: int, number: int) -> int:
    """Gives where its digits end."""
    ten = np.uint64(10)
    size = np.uint64(-number if number < 0 else number)
    data[start] = ord("-")
    first = start + (number < 0)
    end = first + 1
    rest = size // ten
    while rest:
        rest //= ten
        end += 1
    for at in range(end - 1, first - 1, -1):
        data[at] = size % ten + np.uint64(ord("0"))
        size //= ten
    return end


@step
def _write_out(numbers: Longs, recent_rows: Grows[Ints], keys: NewKeys) -> None:
    """A key that was lately written is not written again. One that has been forgotten is, which does no harm."""
    bits = 14 if len(numbers) > 256 else 6
    recent = resized(recent_rows, 1 << bits)  # by hash: one more than the row that had it
    data = resized(keys.data, MOST_DIGITS * len(numbers))
    offsets = resized(keys.offsets, len(numbers) + 1)
    codes = resized(keys.codes, len(numbers))
    for place in range(len(recent)):
        recent[place] = 0
    count = 0
    offsets[0] = 0
    for row in range(len(numbers)):
        hashed = (np.uint64(numbers[row]) * MULTIPLIER) >> np.uint64(64 - bits)
        earlier = recent[hashed] - 1
        if earlier >= 0 and numbers[earlier] == numbers[row]:
            codes[row] = codes[earlier]
            continue
        offsets[count + 1] = write_number(data, offsets[count], numbers[row])
        recent[hashed] = row + 1
        codes[row] = count
        count += 1
    resized(keys.offsets, count + 1)
    resized(keys.codes, len(numbers) if count > 1 else 0)
