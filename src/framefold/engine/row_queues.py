"""Rows that a stream holds back, in a queue for each key."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Doubles2, Flags, Longs, Out
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, StepTable, step
from framefold._support.steps.moving import has_rows
from framefold._support.steps.table import Action
from framefold.engine.arrival_buffers import NULL_BYTES, ArrivalBuffers, Text, add_taking_text, store_string
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.slots import Arena, Slots, require
from framefold.parts import Array, Arrays
from framefold.parts.buffers import TextBuffers
from framefold.parts.cell_bytes import from_cells, to_cells

Batch: TypeAlias = ArrivalBuffers | PieceBuffers
_SPARE_BYTES = 2**18
"""How much of the store may be rows that have left, however few still wait."""


class RowQueues:
    """Each key's queue is an array of entries, whose `source` points into one store of rows for all keys.

    A source is a row's index in the batch at hand or, if negative, the complement of its place in the store.
    Rows that have left their queue stay in the store until it is compacted. Steps move numbers and text,
    and lists of text go through Python.
    """

    def __init__(
        self, slots: Slots, name: str, entry: np.dtype[Any], arrivals: ArrivalBuffers, is_used: bool = True
    ) -> None:
        """The rows have the columns of `arrivals`. If the queues are not used, no row is ever stored."""
        self.queued = np.zeros(1, np.int64)
        """`count`, for steps."""
        self.queues = slots.bytes_for_each(name)
        self.store = Slots(slots.reserved)
        self.numbers = self.store.array("numbers", np.float64, arrivals.width)
        self.cells = {name: self.store.bytes_for_each(name) for name in arrivals.texts}
        self._entry, self._arrivals, self._is_used = entry, arrivals, is_used
        self._needed = np.zeros(1, np.int64)
        """One number: how many free bytes a step needs in an arena that is too full."""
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

    def add_taking(self, steps: StepTable, batch: Batch, sources: Buffer, taken: PieceBuffers) -> None:
        """Gather rows from the batch and the store, in the order of `sources`."""
        batch.add_taking_numbers(steps, sources, self.numbers, taken.numbers)
        for name, text in taken.texts.items():
            are_lists = self._arrivals.are_lists[name]
            if not self._is_used:
                add_taking_text(steps, batch.texts[name], sources, text, are_lists=are_lists)
                continue
            with steps.when(_is, are_lists, False):
                add_taking_text(steps, batch.texts[name], sources, text, self.cells[name])
            with steps.when(_is, are_lists, True):
                steps.add(self._take_lists, name, batch.texts[name], sources, text)

    def add_putting(self, steps: StepTable, batch: Batch, rows: Buffer) -> None:
        """Put these rows of the batch in the store's next places."""
        with steps.when(has_rows, rows):
            with steps.when(_lacks_places, self.numbers, self.store.used, rows):
                steps.add(lambda: self.store.reserve(self.store.count + len(rows)))
            for name, text in batch.texts.items():
                self._add_putting_text(steps, name, text, rows)
            numbers = self.numbers.like()
            batch.add_taking_numbers(steps, rows, self.numbers, numbers)
            steps.add(_store_numbers, numbers, self.numbers, self.store.used)

    def add_requeueing(self, steps: StepTable, requeue: Action, *arguments: Any) -> None:
        """Add a step that changes the queues. After `arguments`, it takes their arena and an array of one number.

        If the arena is too full, the step writes there how many free bytes it needs, and returns True. It is then run
        again once there is room.
        """
        with steps.loop(requeue, *arguments, self.queues, self._needed):
            steps.add(lambda: self.queues.make_room(int(self._needed[0])))

    def stored_cells(self, name: str, places: Array, kind: pa.DataType) -> pa.Array:
        return from_cells(self.cells[name].get(places), kind)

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

    def _add_putting_text(self, steps: StepTable, name: str, of_batch: TextBuffers, rows: Buffer) -> None:
        text, stored, are_lists = TextBuffers(), self.cells[name], self._arrivals.are_lists[name]
        add_taking_text(steps, of_batch, rows, text, are_lists=are_lists)
        with steps.when(_is, are_lists, True):
            steps.add(lambda: stored.put(self.store.count + np.arange(len(rows)), to_cells(text.get())))
        with steps.when(_is, are_lists, False):  # noqa: SIM117
            with steps.loop(_store_text, text, NULL_BYTES, stored, self.store.used, self._needed):
                steps.add(lambda: stored.make_room(int(self._needed[0])))

    def _take_lists(self, name: str, of_batch: TextBuffers, sources: Buffer, taken: TextBuffers) -> None:
        is_stored = sources.rows < 0
        steps, text = StepTable(), TextBuffers()  # only these rows are made Arrow, as a batch may have many pieces
        add_taking_text(steps, of_batch, Buffer(sources.rows[~is_stored]), text, are_lists=np.ones(1, np.bool_))
        steps.run()
        lists = text.get()
        if is_stored.any():
            stored = self.stored_cells(name, ~sources.rows[is_stored], lists.type)
            joined_order = np.argsort(is_stored, kind="stable")
            lists = pa.concat_arrays([lists, stored]).take(np.argsort(joined_order))
        taken.set(lists)


@step(hot=False)
def _is(flag: Flags, wanted: bool) -> bool:
    return bool(flag[0] == wanted)


@step(hot=False)
def _lacks_places(stored: Doubles2, used: Longs, sources: Longs) -> bool:
    return bool(used[0] + len(sources) > len(stored))


@step
def _store_text(text: Text, null: Bytes, stored: Arena, used: Longs, needed: Out[Longs]) -> bool:
    """True, with nothing done, if the arena is too full."""
    needed[0] = len(text.data) + len(null) * len(text.starts)
    if stored.top[0] + needed[0] > len(stored.data):
        return True
    for row in range(len(text.starts)):
        store_string(stored, used[0] + row, text, row, null)
    return False


@step
def _store_numbers(numbers: Doubles2, stored: Out[Doubles2], used: Out[Longs]) -> None:
    """Take the rows' places into use."""
    move_bytes(stored, used[0] * stored.shape[1], numbers, 0, numbers.nbytes)
    used[0] += len(numbers)


@step(hot=False)
def _is_worth_compacting(stored: Longs, queued: Longs, keys: Longs, spare_rows: Longs) -> bool:
    """Compaction visits every key, so it waits until enough rows have left to pay for that."""
    return bool(stored[0] > 2 * queued[0] + spare_rows[0] + min(keys[0], 1024) + keys[0] // 8)
