"""From messages that each hold a burst of samples to a row for each sample.

Where windows go by time, bursts that overlap are merged by the times of their samples. The next message can start at
any time after this one does, so a sample waits until its key's time has reached it.
"""

from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Ints, Longs, Of, inline, kernel, undispatched
from framefold.engine import heap
from framefold.engine.elements import Elements, write_element, write_row
from framefold.engine.pieces import BURST, CUT, ENDS, ROW, SILENT, STARTS_MESSAGE, Block, Piece
from framefold.engine.row_queues import RowQueues
from framefold.engine.slots import Slots, offsets_of, record
from framefold.parts import Array, Ragged
from framefold.parts.cell_bytes import buffers_of

UNFINISHED = record("start_time", "next_sample", "source")
"""A message of which some samples still wait."""
_MESSAGE = record(
    "key",  # an index among the keys of the piece
    "start_time",
    "samples",
    "next_sample",
    # As a node of its key's heap:
    "time",  # of its next sample
    "serial",  # its index, so that the earlier message wins a tie
    "left",
    "right",
)
_PROGRESS = record("elements", "rows")
_FOR_EVER = 2**63 - 1


class _Messages(NamedTuple):
    nodes: Annotated[Array, Of(_MESSAGE)]
    """From index 1: the unfinished messages of earlier pieces, and then the rows of this one."""
    unfinished: int
    heaps: Longs
    """The root of each key's."""
    period: float
    """Nanoseconds from sample to sample."""
    merges: bool


class _MessageElements(NamedTuple):
    slots: Ints
    keys: Longs
    marks: Bytes
    times: Longs


class _SampleElements(NamedTuple):
    elements: Elements
    """The source of a row is its message, counted from 0."""
    samples: Longs
    """Each row's place in its message."""
    progress: Annotated[Array, Of(_PROGRESS)]


class Bursts:
    def __init__(self, width: int, rate: float | None, unfinished: RowQueues | None, marks_messages: bool) -> None:
        """`width` numbers make a sample. Bursts are merged if there are queues to keep `unfinished` ones in."""
        self._unpack = undispatched(_unpack)
        self._width = width
        self._marks_messages = marks_messages
        self._period = 1e9 / rate if rate else 0.0
        self.unfinished = unfinished

    @staticmethod
    def queues(slots: Slots, width: int, cells: list[str]) -> RowQueues:
        return RowQueues(slots, "bursts", UNFINISHED, width, cells)

    def _sample_counts(self, messages: Block) -> Array:
        return np.diff(buffers_of(messages.cells[BURST]).offsets) // (8 * self._width)

    def unpack(self, piece: Piece, types: dict[str, pa.DataType]) -> Piece:
        rows = piece.rows
        if self.unfinished:
            slots, keys = np.unique(piece.slots, return_inverse=True)
            queued = self.unfinished.queues.get(slots)
            earlier = queued.values.view(UNFINISHED)
            earlier_keys = np.repeat(np.arange(len(slots)), np.diff(queued.offsets) // UNFINISHED.itemsize)
            sources = np.concatenate([earlier["source"], np.arange(rows.count)])
            rows = self.unfinished.take(sources, rows, types)
        else:  # no heap outlasts an element, so all keys can share one
            slots, keys = piece.slots[:1], np.zeros(len(piece.slots), np.int64)
            earlier, earlier_keys = np.empty(0, UNFINISHED), keys[:0]

        nodes = np.zeros(1 + rows.count, _MESSAGE)
        messages = nodes[1:]
        messages["key"] = np.concatenate([earlier_keys, piece.of_rows(keys)])
        messages["start_time"] = np.concatenate([earlier["start_time"], piece.of_rows(piece.times)])
        messages["samples"] = self._sample_counts(rows)
        messages["next_sample"][: len(earlier)] = earlier["next_sample"]
        most_elements = int(messages["samples"].sum()) + 3 * len(piece.slots)
        elements = Elements.empty(most_elements)
        out = _SampleElements(elements, np.empty(most_elements, np.int64), np.zeros(1, _PROGRESS))
        self._unpack(
            _MessageElements(piece.slots, keys, piece.marks, piece.times),
            _Messages(nodes, len(earlier), np.zeros(len(slots), np.int64), self._period, bool(self.unfinished)),
            out,
        )
        if self.unfinished:
            self.unfinished.count += _requeue(self.unfinished, slots, messages, sources, piece.rows) - len(earlier)

        element_count, row_count = out.progress.item()
        samples = self._rows_of(rows, elements.sources[:row_count], out.samples[:row_count])
        return Piece(
            elements.slots[:element_count], elements.marks[:element_count], elements.times[:element_count], samples
        )

    def _rows_of(self, rows: Block, messages: Array, samples: Array) -> Block:
        """Each sample's numbers, and then the other columns of its message."""
        cells = dict(rows.cells)
        packed = buffers_of(cells.pop(BURST))
        matrix = packed.values[packed.offsets[0] : packed.offsets[-1]].view(np.float64).reshape(-1, self._width)
        firsts = (packed.offsets - packed.offsets[0]) // (8 * self._width)
        others = rows._replace(cells=cells).take(messages)
        numbers = np.hstack([matrix.take(firsts[messages] + samples, axis=0), others.numbers[0]])
        if self._marks_messages:
            others.cells[STARTS_MESSAGE] = pa.array(samples == 0)
        return others._replace(numbers=(numbers,))


def _requeue(unfinished: RowQueues, slots: Array, messages: Array, sources: Array, batch: Block) -> int:
    """Replace the queues of these slots with the messages that have samples left. Gives how many those are."""
    left = np.flatnonzero(messages["next_sample"] < messages["samples"])
    left = left[np.argsort(messages["key"][left], kind="stable")]
    entries = np.empty(len(left), UNFINISHED)
    entries["start_time"] = messages["start_time"][left]
    entries["next_sample"] = messages["next_sample"][left]
    entries["source"] = sources[left]
    new = entries["source"] >= 0
    entries["source"][new] = unfinished.put(entries["source"][new], batch)
    counts = np.bincount(messages["key"][left], minlength=len(slots))
    unfinished.queues.put(slots, Ragged(entries.view(np.uint8), offsets_of(counts) * UNFINISHED.itemsize))
    return len(left)


@inline
def _push(messages: _Messages, node: int) -> None:
    """Put a message in its key's heap, if it has a sample left."""
    message = messages.nodes[node]
    if message.next_sample < message.samples:
        message.time = message.start_time + np.int64(np.rint(message.next_sample * messages.period))
        message.serial = node
        messages.heaps[message.key] = heap.push(messages.nodes, messages.heaps[message.key], node)


@inline
def _release(messages: _Messages, out: _SampleElements, slot: int, key: int, until: int) -> None:
    """Pass on a key's samples up to a time."""
    progress = out.progress[0]
    while messages.heaps[key] and messages.nodes[messages.heaps[key]].time <= until:
        node = messages.heaps[key]
        message = messages.nodes[node]
        out.samples[progress.rows] = message.next_sample
        write_row(out.elements, progress, slot, ROW, message.time, node - 1)
        message.next_sample += 1
        messages.heaps[key] = heap.pop(messages.nodes, node)
        _push(messages, node)


@kernel
def _unpack(elements: _MessageElements, messages: _Messages, out: _SampleElements) -> None:
    progress = out.progress[0]
    for node in range(1, messages.unfinished + 1):
        _push(messages, node)
    node = messages.unfinished
    for element in range(len(elements.slots)):
        slot = elements.slots[element]
        key = elements.keys[element]
        mark = elements.marks[element]
        time = elements.times[element]
        if mark & CUT:
            _release(messages, out, slot, key, _FOR_EVER)
            write_element(out.elements, progress, slot, mark & (CUT | SILENT), time)
        if mark & ROW:
            node += 1
            _push(messages, node)
        _release(messages, out, slot, key, time if messages.merges and not mark & ENDS else _FOR_EVER)
        if not mark & CUT and not (mark & ROW and messages.nodes[node].samples):
            # A tick: the key's time has moved, and there is no sample to say so.
            write_element(out.elements, progress, slot, 0, time)
        if mark & ENDS:
            write_element(out.elements, progress, slot, ENDS, time)
