"""Where bursts are merged by time, a message is unfinished until its last sample has been passed on.

Between pieces, each key keeps its unfinished messages in a queue, in order of arrival.
"""

from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Ints, Longs, Of, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.arrival_buffers import ArrivalBuffers
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.row_queues import RowQueues
from framefold.engine.slots import Arena, Slots, record, replace_bytes
from framefold.parts import Array
from framefold.parts.buffers import longs

_ENTRY = record("start_time", "next_sample", "source")
ENTRY_BYTES = _ENTRY.itemsize
MESSAGE = record(
    *_ENTRY.names or (),
    "key",  # an index among the keys of the piece
    "samples",
    # As a node of its key's heap:
    "time",  # of its next sample
    "serial",  # its index, so that the earlier message wins a tie
    "left",
    "right",
)
"""A message while its piece is unpacked."""
MessageNodes = Annotated[Array, Of(MESSAGE)]
_Entries = Annotated[Array, Of(_ENTRY)]


class PieceKeys(NamedTuple):
    slots: Ints
    """The slot of each distinct key in a piece."""
    of_elements: Longs
    """For each element, the index of its key in `slots`."""


class _NewPieceKeys(NamedTuple):
    slots: Grows[Ints]
    of_elements: Grows[Longs]


class _Left(NamedTuple):
    """The new queue of the i-th key is `entries[starts[i] : ends[i]]`."""

    entries: _Entries
    starts: Longs
    ends: Longs


class _NewLeft(NamedTuple):
    entries: Grows[_Entries]
    starts: Grows[Longs]
    ends: Grows[Longs]
    new_rows: Grows[Longs]
    """The rows of the piece that have to be stored."""


class UnfinishedBursts(RowQueues):
    def __init__(self, slots: Slots, arrivals: ArrivalBuffers) -> None:
        super().__init__(slots, "bursts", _ENTRY, arrivals)
        self._key_indices = slots.array(None, np.int32)

    def add_finding_keys(self, steps: StepTable, piece: PieceBuffers, keys: object) -> None:
        """Fill buffers of `PieceKeys`."""
        steps.add(_find_keys, piece.slots, self._key_indices, keys)

    def add_storing(self, steps: StepTable, piece: PieceBuffers, keys: object, nodes: Buffer) -> None:
        """Replace the queues of the piece's keys with the messages that have samples left."""
        left = SimpleNamespace(entries=Buffer.empty(_ENTRY), starts=longs(), ends=longs(), new_rows=longs())
        steps.add(_list_left, nodes, keys, self.store.used, left)
        self.add_putting(steps, piece, left.new_rows)
        self.add_requeueing(steps, _replace_queues, left, keys, self.queued)


@step
def _find_keys(slots: Ints, indices: Out[Ints], out: _NewPieceKeys) -> None:
    """A sparse set. `indices` is never cleared: an entry counts only if `distinct` has its slot at that index."""
    distinct = resized(out.slots, len(slots))
    of_elements = resized(out.of_elements, len(slots))
    count = 0
    for element in range(len(slots)):
        slot = slots[element]
        if indices[slot] >= count or distinct[indices[slot]] != slot:
            indices[slot] = count
            distinct[count] = slot
            count += 1
        of_elements[element] = indices[slot]
    resized(out.slots, count)


@step
def _list_left(nodes: MessageNodes, keys: PieceKeys, stored: Longs, out: _NewLeft) -> None:
    """List the messages that have samples left, by a counting sort on their keys.

    Those that came in this piece are given the store's next places, where `add_putting` then puts their rows.
    """
    entries = resized(out.entries, len(nodes))
    new_rows = resized(out.new_rows, len(nodes))
    starts = resized(out.starts, len(keys.slots))
    ends = resized(out.ends, len(keys.slots))
    for key in range(len(ends)):
        ends[key] = 0
    for node in range(1, len(nodes)):
        ends[nodes[node].key] += nodes[node].next_sample < nodes[node].samples
    count = 0
    for key in range(len(ends)):
        starts[key] = count
        count += ends[key]
        ends[key] = starts[key]

    new_count = 0
    for node in range(1, len(nodes)):
        message = nodes[node]
        if message.next_sample == message.samples:
            continue
        entry = entries[ends[message.key]]
        ends[message.key] += 1
        entry.start_time = message.start_time
        entry.next_sample = message.next_sample
        entry.source = message.source
        if message.source >= 0:
            entry.source = ~(stored[0] + new_count)
            new_rows[new_count] = message.source
            new_count += 1
    resized(out.entries, count)
    resized(out.new_rows, new_count)


@step
def _replace_queues(left: _Left, keys: PieceKeys, queued: Out[Longs], queues: Arena, needed: Out[Longs]) -> bool:
    """True, with nothing done, if the arena is too full."""
    needed[0] = len(left.entries) * ENTRY_BYTES
    if queues.top[0] + needed[0] > len(queues.data):
        return True
    for key in range(len(keys.slots)):
        count = left.ends[key] - left.starts[key]
        queued[0] += count - queues.locations[keys.slots[key]].length // ENTRY_BYTES
        replace_bytes(queues, keys.slots[key], left.entries, left.starts[key], count * ENTRY_BYTES)
    return False
