"""The rows that wait for `lateness` to pass. Between calls, each key's are a queue, sorted by time and then serial."""

from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Of, Out, inline
from framefold._support.kernels.memory import move_bytes, word_at
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine import heap
from framefold.engine.arrival_buffers import ArrivalBuffers
from framefold.engine.clocks import Clocks
from framefold.engine.row_queues import RowQueues
from framefold.engine.slots import Arena, Record, Slots, grow, keep_last, record
from framefold.parts import Array
from framefold.parts.buffers import longs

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
    """The rows of the batch that the entries stand for."""


class ReorderBuffer(RowQueues):
    def __init__(self, slots: Slots, arrivals: ArrivalBuffers, is_used: bool) -> None:
        super().__init__(slots, "waiting", ENTRY, arrivals, is_used)

    def add_storing(self, steps: StepTable, clocks: Buffer, nodes: Buffer, touched: Buffer) -> None:
        """At the end of a call, move the rows that are left in the keys' heaps to their queues."""
        sources, entries, done = longs(), Buffer.empty(ENTRY), np.zeros(1, np.int64)
        changes = SimpleNamespace(
            slots=touched, staying=longs(), entries=entries, offsets=longs(), done=done, sources=sources
        )
        steps.add(_empty_heaps, clocks, nodes, self.store.used, changes)
        self.add_putting(steps, self._arrivals, sources)
        self.add_requeueing(steps, _requeue, changes)


@step
def _empty_heaps(
    clocks: Out[Clocks], nodes: Out[Annotated[Array, Of(NODE)]], stored: Longs, changes: _NewChanges
) -> None:
    """Write down what each key still waits with. The batch's rows among it will take the store's next places."""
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
                entries[count].source = ~(stored[0] + count)
                sources[count] = row.source
                count += 1
            clock.heap = heap.pop(nodes, clock.heap)
        offsets[i + 1] = count
    resized(changes.sources, count)
    changes.done[0] = 0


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
