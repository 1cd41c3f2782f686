"""The rows that wait for `lateness` to pass. Between calls, each key's are a queue, sorted by time and then serial."""

from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Flags, Ints, Longs, Of, Out, inline
from framefold._support.kernels.memory import move_bytes, word_at
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold._support.steps.moving import has_rows
from framefold.engine import heap
from framefold.engine.arrival_buffers import NULL_BYTES, ArrivalBuffers, Text, store_string
from framefold.engine.clocks import Clocks
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.row_queues import RowQueues
from framefold.engine.slots import Arena, Record, Slots, grow, keep_last, record
from framefold.parts import Array
from framefold.parts.buffers import TextBuffers, longs
from framefold.parts.cell_bytes import to_cells

ENTRY = record(
    "time",
    "serial",  # or the number of its arrival, where the recipe has no serial
    "span",  # how long after `time` the last sample of its burst comes
    "ends",  # whether its run ends with it
    "source",
)
"""A waiting row."""
ENTRY_BYTES = ENTRY.itemsize
_TIME_AT, _SERIAL_AT = (ENTRY.fields[name][1] for name in ("time", "serial"))  # type: ignore[index]
NODE = record(*ENTRY.names or (), "left", "right", "at", "queue_end")
"""A waiting row in its key's heap, during a call. One from a queue lies there from the byte `at`."""
Entries = Annotated[Array, Of(ENTRY)]


class _Changes(NamedTuple):
    """What a call did to the queues of the keys that it touched."""

    slots: Ints
    staying: Longs
    """How many bytes at the end of each queue still wait."""
    entries: Entries
    """The rows of the batch that have to wait, sorted for each slot."""
    offsets: Longs
    """Where each slot's entries start."""
    done: Longs
    """One number: how many of the queues have been changed."""


class _NewChanges(NamedTuple):
    slots: Ints
    staying: Grows[Longs]
    entries: Grows[Entries]
    offsets: Grows[Longs]
    done: Longs
    sources: Grows[Longs]
    """Those of the entries."""


class ReorderBuffer(RowQueues):
    """Steps move numbers and text. Lists of text, and the cells that are in Arrow, go through Python."""

    def __init__(self, slots: Slots, arrivals: ArrivalBuffers, is_used: bool) -> None:
        super().__init__(slots, "waiting", ENTRY, arrivals.width, [*arrivals.texts, *arrivals.arrow_cells])
        self._arrivals, self._is_used = arrivals, is_used
        self._needed = np.zeros(1, np.int64)
        """The bytes that an arena lacks."""

    def add_storing(self, steps: StepTable, clocks: Buffer, nodes: Buffer, touched: Buffer) -> None:
        """At the end of a call, move the rows that are left in the keys' heaps to their queues."""
        sources, entries, done = longs(), Buffer.empty(ENTRY), np.zeros(1, np.int64)
        changes = SimpleNamespace(
            slots=touched, staying=longs(), entries=entries, offsets=longs(), done=done, sources=sources
        )
        steps.add(_empty_heaps, clocks, nodes, changes)
        with steps.when(has_rows, sources):
            with steps.when(_lacks_places, self.numbers, self.store.used, sources):
                steps.add(lambda: self.store.reserve(self.store.count + len(sources)))
            for name in self._arrivals.texts:
                self._add_storing_text(steps, name, sources)
            for name in self._arrivals.arrow_cells:
                steps.add(self._store_arrow, name, sources)
            numbers = self.numbers.like()
            self._arrivals.add_taking_numbers(steps, sources, self.numbers, numbers)
            steps.add(_store_numbers, numbers, self.numbers, self.store.used, entries)
        with steps.loop(_requeue, changes, self.queues, self._needed):
            steps.add(lambda: self.queues.make_room(int(self._needed[0])))

    def add_taking(self, steps: StepTable, sources: Buffer, piece: PieceBuffers) -> None:
        """Give a piece its rows, from the batch and the store."""
        arrivals = self._arrivals
        arrivals.add_taking_numbers(steps, sources, self.numbers, piece.numbers)
        for name, text in piece.texts.items():
            if not self._is_used:
                arrivals.add_taking_text(steps, name, sources, self.cells[name], text)
                continue
            with steps.when(_is, arrivals.are_lists[name], False):
                arrivals.add_taking_text(steps, name, sources, self.cells[name], text)
            with steps.when(_is, arrivals.are_lists[name], True):
                steps.add(self._take_lists, name, sources, text)
        if arrivals.arrow_cells:
            steps.add(self._take_arrow, sources, piece)

    def _add_storing_text(self, steps: StepTable, name: str, sources: Buffer) -> None:
        text, stored, are_lists = TextBuffers(), self.cells[name], self._arrivals.are_lists[name]
        self._arrivals.add_taking_text(steps, name, sources, stored, text)
        with steps.when(_is, are_lists, True):
            steps.add(lambda: stored.put(self._new_places(len(sources)), to_cells(text.get())))
        with steps.when(_is, are_lists, False):  # noqa: SIM117
            with steps.loop(_store_text, text, NULL_BYTES, stored, self.store.used, self._needed):
                steps.add(lambda: stored.make_room(int(self._needed[0])))

    def _new_places(self, count: int) -> Array:
        return self.store.count + np.arange(count)

    def _store_arrow(self, name: str, sources: Buffer) -> None:
        self.cells[name].put(self._new_places(len(sources)), to_cells(self._arrivals.cells[name].take(sources.rows)))

    def _take_lists(self, name: str, sources: Buffer, taken: TextBuffers) -> None:
        arrivals, from_batch = self._arrivals, sources.rows >= 0
        column, places = None, sources.copy()
        if from_batch.any():  # only these rows are made Arrow, as a batch may have many pieces
            steps, text = StepTable(), TextBuffers()
            arrivals.add_taking_text(steps, name, Buffer(places[from_batch]), self.cells[name], text)
            steps.run()
            column = text.get()
            places[from_batch] = np.arange(len(column))
        taken.set(self.take_cells(name, places, column, arrivals.types[name]))

    def _take_arrow(self, sources: Buffer, piece: PieceBuffers) -> None:
        arrivals = self._arrivals
        piece.cells = {
            name: self.take_cells(name, sources.copy(), arrivals.cells.get(name), arrivals.types[name])
            for name in arrivals.arrow_cells
        }


@step(hot=False)
def _is(flag: Flags, wanted: bool) -> bool:
    return bool(flag[0] == wanted)


@step
def _empty_heaps(clocks: Out[Clocks], nodes: Out[Annotated[Array, Of(NODE)]], changes: _NewChanges) -> None:
    """Write down what each key still waits with."""
    staying = resized(changes.staying, len(changes.slots))
    offsets = resized(changes.offsets, len(changes.slots) + 1)
    entries = resized(changes.entries, len(nodes))
    sources = resized(changes.sources, len(nodes))
    count = 0
    offsets[0] = 0
    for i in range(len(changes.slots)):
        clock = clocks[changes.slots[i]]
        staying[i] = 0
        while clock.heap:
            row = nodes[clock.heap]
            if row.source < 0:
                staying[i] = row.queue_end - row.at
            else:
                move_bytes(entries, count, nodes, clock.heap, ENTRY_BYTES)
                sources[count] = row.source
                count += 1
            clock.heap = heap.pop(nodes, clock.heap)
        offsets[i + 1] = count
    resized(changes.sources, count)
    changes.done[0] = 0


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
def _store_numbers(numbers: Doubles2, stored: Out[Doubles2], used: Out[Longs], entries: Out[Entries]) -> None:
    """Take the rows' places into use."""
    move_bytes(stored, used[0] * stored.shape[1], numbers, 0, numbers.nbytes)
    for row in range(len(numbers)):
        entries[row].source = ~(used[0] + row)
    used[0] += len(numbers)


@inline
def _comes_after(queued: Bytes, at: int, entry: Record) -> bool:
    time = np.int64(word_at(queued, at + _TIME_AT))
    serial = np.int64(word_at(queued, at + _SERIAL_AT))
    return bool((time, serial) > (entry.time, entry.serial))


@step
def _requeue(changes: _Changes, queues: Arena, needed: Out[Longs]) -> bool:
    """Drop what has left each queue's front, and merge new entries in from its back, so that its middle is untouched.

    True if it stopped early, as the arena is too full. It then goes on from there.
    """
    for i in range(changes.done[0], len(changes.slots)):
        queue = queues.locations[changes.slots[i]]
        keep_last(queue, changes.staying[i])
        length = queue.length + (changes.offsets[i + 1] - changes.offsets[i]) * ENTRY_BYTES
        needed[0] = grow(queues, changes.slots[i], length)
        if needed[0]:
            changes.done[0] = i
            return True
        old = queue.start + queue.length - ENTRY_BYTES
        new = changes.offsets[i + 1] - 1
        to = queue.start + length - ENTRY_BYTES
        while new >= changes.offsets[i]:
            if old >= queue.start and _comes_after(queues.data, old, changes.entries[new]):
                move_bytes(queues.data, to, queues.data, old, ENTRY_BYTES)
                old -= ENTRY_BYTES
            else:
                move_bytes(queues.data, to, changes.entries, new, ENTRY_BYTES)
                new -= 1
            to -= ENTRY_BYTES
        queue.length = length
    return False
