"""The rows that wait for `lateness` to pass."""

from typing import Any

import numpy as np

from framefold.errors import FileError
from framefold.parts import Array, Arrays, Ragged
from framefold.windows.cells import from_cells, to_cells
from framefold.windows.order import ENTRY, Ordered
from framefold.windows.pieces import Block
from framefold.windows.slots import Slots


class Waiting:
    """Each key has a queue of entries, which point into one store of rows. Rows that have left go at compaction."""

    def __init__(self, slots: Slots, width: int, cells: list[str]) -> None:
        self.count = 0
        self.queues = slots.cells("waiting")
        self.store = Slots()
        self._keys = slots
        self._numbers = self.store.array("numbers", np.float64, width)
        self._cells = {name: self.store.cells(name) for name in cells}

    def exchange(self, ordered: Ordered, batch: Block) -> None:
        """Store the rows of a batch that have to wait, and note what each key still waits with."""
        sources = ordered.entries["source"]
        new = np.flatnonzero(sources >= 0)
        if len(new):
            rows, places = batch.take(sources[new]), self.store.extend(len(new))
            self._numbers.rows[places] = rows.numbers[0]
            for name, cells in self._cells.items():
                cells.put(places, to_cells(rows.cells[name]))
            sources[new] = ~places
        self.queues.put(ordered.touched, Ragged(ordered.entries.view(np.uint8), ordered.offsets))
        self.count = ordered.waiting

    def take(self, sources: Array, batch: Block, types: dict[str, Any]) -> Block:
        """Rows from the batch and the store, in the order of `sources`."""
        stored = sources < 0
        places = (~sources[stored]).astype(np.int32)
        if batch.count and not len(places):
            return batch.take(sources)
        cells = {name: from_cells(cells.get(places), types[name]) for name, cells in self._cells.items()}
        old = Block(len(places), (self._numbers.rows[places],), cells)
        if len(places) == len(sources):
            return old
        position = np.where(stored, np.cumsum(stored), len(places) + np.cumsum(~stored)) - 1
        return Block.join([old, batch.take(sources[~stored])]).take(position)

    def tidy(self) -> None:
        if self.store.count > 2 * self.count + min(self._keys.count, 1024) + self._keys.count // 8:
            self._compact()

    def save(self) -> Arrays:
        self._compact()
        return self.store.save()

    def restore(self, arrays: Arrays) -> None:
        if (self.queues.lengths() % ENTRY.itemsize).any():
            raise FileError("a queue of waiting rows is cut short")
        entries = self._entries()
        self.count = len(entries)
        if (entries["source"] != ~np.arange(self.count)).any():
            raise FileError("the waiting rows do not match their queues")
        self.store.restore(self.count, arrays)

    def _entries(self) -> Array:
        self.queues.compact()
        return self.queues.data[: self.queues.top].view(ENTRY)

    def _compact(self) -> None:
        sources, places = self._entries()["source"], np.arange(self.count)
        self.store.shorten(self.count, ~sources, places)
        sources[:] = ~places
