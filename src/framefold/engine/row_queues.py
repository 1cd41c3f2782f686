"""Rows that a stream holds back, in a queue for each key."""

from typing import Any

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Longs
from framefold._support.steps import StepTable, step
from framefold.engine.pieces import Block
from framefold.engine.slots import Slots, require
from framefold.parts import Array, Arrays
from framefold.parts.cell_bytes import from_cells, to_cells

_SPARE_BYTES = 2**18
"""How much of the store may be rows that have left, however few still wait."""


class RowQueues:
    """Each key's queue is an array of entries, whose `source` points into one store of rows for all keys.

    A source is a row's index in the batch at hand or, if negative, the complement of its place in the store.
    Rows that have left their queue stay in the store until it is compacted.
    """

    def __init__(self, slots: Slots, name: str, entry: np.dtype[Any], width: int, cells: list[str]) -> None:
        self.queued = np.zeros(1, np.int64)
        """`count`, for steps."""
        self.queues = slots.bytes_for_each(name)
        self.store = Slots(slots.reserved)
        self.numbers = self.store.array("numbers", np.float64, width)
        self.cells = {name: self.store.bytes_for_each(name) for name in cells}
        self._entry = entry
        self._keys = slots
        self._spare_rows = np.zeros(1, np.int64)

    @property
    def count(self) -> int:
        """How many rows are queued."""
        return int(self.queued[0])

    @count.setter
    def count(self, count: int) -> None:
        self.queued[0] = count

    def nbytes(self) -> int:
        """What the queued rows take of the store."""
        return self.store.nbytes() * self.count // max(self.store.count, 1)

    def put(self, sources: Array, batch: Block) -> Array:
        """Store these rows of a batch, and give their new sources."""
        if not len(sources):
            return sources
        rows = batch.take(sources)
        places = self.store.extend(len(sources))
        self.numbers.rows[places[0] : self.store.count] = rows.numbers[0]
        for name, cells in self.cells.items():
            cells.put(places, to_cells(rows.cells[name]))
        return ~places

    def take(self, sources: Array, batch: Block, types: dict[str, pa.DataType]) -> Block:
        """Rows from the batch and the store, in the order of `sources`."""
        is_stored = sources < 0
        numbers = np.empty((len(sources), *self.numbers.shape))
        numbers[is_stored] = self.numbers.rows[~sources[is_stored]]
        if batch.count:
            numbers[~is_stored] = batch.numbers[0][sources[~is_stored]]
        carried = types | {name: pa.large_string() for name in self.cells if name.startswith("keep/")}
        cells = {name: self.take_cells(name, sources, batch.cells.get(name), carried[name]) for name in self.cells}
        return Block(len(sources), (numbers,), cells)

    def take_cells(self, name: str, sources: Array, column: pa.Array | None, kind: pa.DataType) -> pa.Array:
        """As `take`, for one `column` of the batch, if there is a batch."""
        is_stored = sources < 0
        places = ~sources[is_stored]
        if column is not None and not len(places):
            return column.take(sources)
        stored = from_cells(self.cells[name].get(places), kind)
        if column is None or len(places) == len(sources):
            return stored
        positions = np.empty(len(sources), np.int64)
        positions[is_stored] = np.arange(len(places))
        positions[~is_stored] = np.arange(len(places), len(sources))
        return pa.concat_arrays([stored, column.take(sources[~is_stored])]).take(positions)

    def add_tidying(self, steps: StepTable) -> None:
        with steps.when(_is_worth_compacting, self.store.used, self.queued, self._keys.used, self._spare_rows):
            steps.add(self._compact)

    def entries(self) -> Array:
        """A view of all the queues, one after another."""
        return self.queues.compact().view(self._entry)

    def save(self) -> Arrays:
        self._compact()
        return self.store.save()

    def restore(self, arrays: Arrays) -> None:
        require(self.queues.lengths() % self._entry.itemsize == 0, "a queue of waiting rows is cut short")
        entries = self.entries()
        self.count = len(entries)
        require(entries["source"] == ~np.arange(self.count), "the waiting rows do not match their queues")
        self.store.restore(self.count, arrays)

    def _compact(self) -> None:
        self._spare_rows[0] = _SPARE_BYTES * self.store.count // max(self.store.nbytes(), 1)
        sources = self.entries()["source"]
        places = np.arange(self.count)
        self.store.shorten(self.count, ~sources, places)
        sources[:] = ~places


@step(hot=False)
def _is_worth_compacting(stored: Longs, queued: Longs, keys: Longs, spare_rows: Longs) -> bool:
    """Compaction visits every key, so it waits until enough rows have left to pay for that."""
    return bool(stored[0] > 2 * queued[0] + spare_rows[0] + min(keys[0], 1024) + keys[0] // 8)
