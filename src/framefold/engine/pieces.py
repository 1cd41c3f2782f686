"""What passes from stage to stage: blocks of rows, and pieces of ordered elements.

An element is one thing that happens to a key, such as a row or the end of a run. Its marks say which.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import inline
from framefold.parts import Array

ROW = 1
"""The element is a row. Any other element only says how far its key's time has come."""
CUT = 2
"""The key's run, if it had one, ended before this element."""
SILENT = 4
"""With CUT: it ended because the longest gap passed."""
ENDS = 8
"""The run ends with this row."""
PEEK = 16
"""Give the next window as it stands, and change nothing."""
CLOSING = 32
"""The element is no row, and stands for the frames that its run gives as it ends. Only `closings` makes these."""

PIECE_BYTES = 2**18
"""How much text, or how many bytes of bursts, a piece holds."""
NO_TIMES = np.empty(0, np.int64)
BURST = "burst"
"""The cell that has a message's samples, as the bytes of a float64 matrix."""
STARTS_MESSAGE = "burst/first"
"""A cell of each sample, which is empty unless the sample is its message's first."""


class Block(NamedTuple):
    """The values of some rows."""

    count: int  # type: ignore[assignment]
    numbers: Sequence[Array]
    """Columns of any numeric type, each (count, width), left as they came until a piece needs them."""
    cells: dict[str, Any]
    """Arrow arrays of the type of text. Those of kept columns (`cell_bytes`) and of bursts hold other bytes."""

    def take(self, where: slice | Array) -> "Block":
        """Some of the rows, with their numbers as one float64 matrix."""
        if isinstance(where, slice):
            count = len(range(self.count)[where])
            numbers = [column[where] for column in self.numbers]
            cells = {name: column[where] for name, column in self.cells.items()}
        else:
            count = len(where)
            numbers = [column.take(where, axis=0) for column in self.numbers]
            cells = {name: column.take(where) for name, column in self.cells.items()}
        if len(numbers) == 1:
            return Block(count, (np.ascontiguousarray(numbers[0], np.float64),), cells)
        matrix = np.empty((count, sum([column.shape[1] for column in numbers])))
        if numbers:
            np.concatenate(numbers, axis=1, out=matrix)
        return Block(count, (matrix,), cells)

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        """The rows of blocks that `take` made, one after another."""
        cells = {name: pa.concat_arrays([block.cells[name] for block in blocks]) for name in blocks[0].cells}
        return Block(sum(b.count for b in blocks), (np.concatenate([b.numbers[0] for b in blocks]),), cells)


class Piece(NamedTuple):
    """As many elements as fit the processor's cache. Those of each key are in order."""

    slots: Array
    marks: Array
    times: Array
    """Nanoseconds; all 0 where the recipe has no time."""
    rows: Block
    """The elements that are rows, with their numbers as one float64 matrix."""

    def of_rows(self, per_element: Array) -> Array:
        """Of a value for each element, those of the rows."""
        return per_element if self.rows.count == len(self.marks) else per_element[(self.marks & ROW).view(np.bool_)]


def slices_of(count: int, most: int, weights: Array | None = None) -> Iterator[slice]:
    """Cut `count` items into slices of about `most` items, or of about that weight."""
    if weights is None:
        edges: Sequence[int] = range(0, count, most)
    else:
        edges = np.flatnonzero(np.diff((np.cumsum(weights) - weights) // most, prepend=-1)).tolist()
    return (slice(start, end) for start, end in pairwise([*edges, count]))


@inline
def sample_time(place: Any, period: float) -> Any:
    """How long after a burst's first sample the one at this place comes. Both times are in nanoseconds."""
    return np.int64(np.rint(place * period))
