"""How far each column reached in training, which tells a wild number from an ordinary one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold._support.kernels import Doubles, Doubles2, Out, kernel
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.errors import FileError
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.products import check_size
from framefold.parts import Array, Arrays, stored

_NUMBERS_AT_ONCE = 256
_ROOM = 0.5
"""The share of a column's range in training by which an ordinary number may pass either end."""
_WILD = 2.25
"""A number is wild if it is this many times the width of its column's `Range` from the middle."""


class Range(NamedTuple):
    """The least and the greatest ordinary number of each column. Its `_asdict` gives the arrays to store."""

    low: Doubles
    high: Doubles

    @classmethod
    def of(cls, blocks: Iterable[Array], columns: int) -> "Range":
        """From blocks of training rows or frames. A column with no number in them has no limits."""
        least, most = np.full(columns, np.inf), np.full(columns, -np.inf)
        for block in blocks:
            _widen(np.ascontiguousarray(block, np.float64), least, most)
        is_seen = least <= most
        least, most = least.clip(-LARGEST, LARGEST), most.clip(-LARGEST, LARGEST)
        room = _ROOM * (most - least)
        return cls(np.where(is_seen, least - room, -np.inf), np.where(is_seen, most + room, np.inf))

    @classmethod
    def load(cls, arrays: Arrays, columns: int) -> "Range":
        """Without limits, if none were stored."""
        if "low" not in arrays:
            return cls(np.full(columns, -np.inf), np.full(columns, np.inf))
        low, high = (stored(arrays, name, np.float64, columns) for name in cls._fields)
        if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            raise FileError("the range of a column is impossible")
        return cls(low, high)

    def wild_beyond(self) -> Array:
        """How far from the middle a number is wild, by about the measure that `fit` has for training's own."""
        distances: Array = np.minimum(_WILD * (self.high - self.low), LARGEST)
        return distances

    def widen_stored(self, arrays: Arrays) -> Arrays:
        """A part's arrays, with the range that they hold widened to take this one in."""
        return arrays | Range.load(arrays, len(self.low)).joined(self)._asdict()

    def joined(self, other: "Range") -> "Range":
        return Range(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def without_range(arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if name not in Range._fields}


class Clipper:
    """Clips blocks of frames to a range."""

    def __init__(self, ordinary: Range) -> None:
        self._columns = len(ordinary.low)
        # The limits are repeated for several frames, as a narrow frame would not fill a register.
        repeats = ceil_div(_NUMBERS_AT_ONCE, len(ordinary.low))
        self._repeated = np.tile(ordinary.low, repeats), np.tile(ordinary.high, repeats)

    def add_steps(self, steps: StepTable, frames: Buffer) -> Buffer:
        check_size(frames, self._columns)
        clipped = frames.like()
        steps.add(_clip, frames, *self._repeated, clipped)
        return clipped


@kernel
def _widen(block: Doubles2, least: Out[Doubles], most: Out[Doubles]) -> None:
    for row in range(len(block)):
        for column in range(min(block.shape[1], len(least))):
            number = block[row, column]
            is_present = abs(number) < np.inf
            least[column] = number if is_present & (number < least[column]) else least[column]
            most[column] = number if is_present & (number > most[column]) else most[column]


@step
def _clip(frames: Doubles2, low: Doubles, high: Doubles, out: Grows[Doubles2]) -> None:
    clipped = resized(out, len(frames)).flat
    numbers = frames.flat
    for start in range(0, frames.size, len(low)):
        for at in range(min(len(low), frames.size - start)):
            number = numbers[start + at]
            number = high[at] if number > high[at] else number
            clipped[start + at] = low[at] if number < low[at] else number
