"""From messages that each hold a burst of samples to a row for each sample.

Where windows go by time, bursts that overlap are merged by the times of their samples. The next message can start at
any time after this one does, so a sample waits until its key's time has reached it.
"""

from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Ints, Longs, Of, Out, inline
from framefold._support.kernels.memory import move_bytes, word_at
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine import heap
from framefold.engine.arrival_buffers import NOTHING_STORED, ArrivalBuffers, NewText, Text, add_taking_text
from framefold.engine.causes import ROW_LIMIT, TAKEN
from framefold.engine.elements import Elements, write_element, write_row
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import BURST, CUT, ENDS, ROW, SILENT, STARTS_MESSAGE, sample_time
from framefold.engine.reshaping import ElementArrays
from framefold.engine.slots import Arena, Slots, record
from framefold.engine.unfinished_bursts import ENTRY_BYTES, MESSAGE, MessageNodes, PieceKeys, UnfinishedBursts
from framefold.parts import Array
from framefold.parts.buffers import SLACK, TextBuffers, longs

COPIED_ROW_LIMITS = 16
"""The copies of a kept value in one burst may take this many times `limits.row_bytes`."""
_PROGRESS = record("elements", "rows")
_FOR_EVER = 2**63 - 1
_ELEMENTS_EACH = 3
"""The most elements that one gives besides its samples: the end of an earlier run, a tick, and the end of its own."""


class _Messages(NamedTuple):
    nodes: MessageNodes
    """From index 1: the unfinished messages of earlier pieces, and then the rows of this one."""
    unfinished: Longs
    """One number: how many of the nodes are unfinished messages."""
    heaps: Longs
    """For each key, the root of a heap of its messages, ordered by the time of their next sample. 0 if it is empty."""
    period: float
    """Nanoseconds from sample to sample."""
    merges: bool


class _NewMessages(NamedTuple):
    nodes: Grows[MessageNodes]
    unfinished: Longs
    heaps: Grows[Longs]
    sources: Grows[Longs]
    """Where each message's row is: its index in the piece, or `~place` in the store of unfinished messages."""


class _Samples(NamedTuple):
    elements: Elements
    """The source of a row is its message, counted from 0."""
    places: Longs
    """Each row's place in its message."""
    progress: Annotated[Array, Of(_PROGRESS)]


class _SampleRoom(NamedTuple):
    slots: Grows[Ints]
    marks: Grows[Bytes]
    times: Grows[Longs]
    sources: Grows[Longs]
    places: Grows[Longs]
    progress: Annotated[Array, Of(_PROGRESS)]


class Bursts:
    def __init__(self, slots: Slots, arrivals: ArrivalBuffers, width: int, rate: float | None, merges: bool) -> None:
        """`width` numbers make a sample."""
        self._arrivals, self._width = arrivals, width
        self._period = 1e9 / rate if rate else 0.0
        self.unfinished = UnfinishedBursts(slots, arrivals) if merges else None

    def add_weighing(self, steps: StepTable, row_bytes: int) -> None:
        """Each sample gets a copy of its message's kept values. Counting those in a row's size keeps pieces small.

        A piece has whole messages, so one whose own copies are too large is rejected. Stored rows are not weighed.
        """
        texts, sizes, verdicts = self._arrivals.texts, self._arrivals.sizes, self._arrivals.verdicts
        most_bytes = float(COPIED_ROW_LIMITS * row_bytes)
        for name in texts:
            if name.startswith("keep/"):
                steps.add(_weigh_copies, texts[BURST], 8 * self._width, texts[name], most_bytes, sizes, verdicts)

    def add_steps(self, steps: StepTable, piece: PieceBuffers, marks_firsts: bool) -> PieceBuffers:
        """From a piece of messages to a piece of samples. With `marks_firsts`, that has the cell `STARTS_MESSAGE`."""
        unfinished, rows = self.unfinished, piece
        keys = SimpleNamespace(slots=Buffer.empty(np.int32), of_elements=longs())
        messages = SimpleNamespace(nodes=Buffer.empty(MESSAGE), unfinished=np.zeros(1, np.int64), heaps=longs())
        messages.sources, messages.period, messages.merges = longs(), self._period, bool(unfinished)
        if unfinished:
            unfinished.add_finding_keys(steps, piece, keys)
        steps.add(_list_messages, piece, keys, unfinished.queues if unfinished else NOTHING_STORED, messages)
        if unfinished:
            rows = piece.like()
            unfinished.add_taking(steps, piece, messages.sources, rows)

        samples = PieceBuffers(self._width + self._arrivals.width, [name for name in rows.texts if name != BURST])
        room = SimpleNamespace(slots=samples.slots, marks=samples.marks, times=samples.times, sources=longs())
        room.places, room.progress = longs(), np.zeros(1, _PROGRESS)
        out = SimpleNamespace(elements=room, places=room.places, progress=room.progress)
        steps.add(_count_samples, piece, rows.texts[BURST], 8 * self._width, messages.nodes, room)
        steps.add(_unpack, piece, keys, messages, out)
        steps.add(_fit_to_samples, room)
        steps.add(_write_numbers, rows.texts[BURST], rows.numbers, room.sources, room.places, samples.numbers)
        for name, text in samples.texts.items():
            add_taking_text(steps, rows.texts[name], room.sources, text, are_lists=self._arrivals.are_lists[name])
        if marks_firsts:
            samples.texts[STARTS_MESSAGE] = TextBuffers()
            steps.add(_mark_firsts, room.places, samples.texts[STARTS_MESSAGE])
        if unfinished:
            unfinished.add_storing(steps, piece, keys, messages.nodes)
        return samples


@step
def _weigh_copies(
    bursts: Text, sample_bytes: int, kept: Text, most_bytes: float, sizes: Out[Longs], verdicts: Out[Bytes]
) -> None:
    for row in range(len(verdicts)):
        samples = (bursts.ends[row] - bursts.starts[row]) // sample_bytes
        copied_bytes = samples * max(kept.ends[row] - kept.starts[row], 0)
        if copied_bytes > most_bytes and verdicts[row] == TAKEN:
            verdicts[row] = ROW_LIMIT
        if len(sizes):  # a single row has none, as it is a piece by itself
            sizes[row] += copied_bytes


@inline
def _key_of(keys: PieceKeys, element: int) -> int:
    """Where bursts are not merged, no heap outlasts an element, so all keys share the first."""
    return int(keys.of_elements[element]) if len(keys.of_elements) else 0


@step
def _list_messages(piece: ElementArrays, keys: PieceKeys, queues: Arena, out: _NewMessages) -> None:
    """Make a node for each unfinished message of the piece's keys, and then for each row of the piece."""
    most = len(piece.marks)
    for slot in keys.slots:
        most += queues.locations[slot].length // ENTRY_BYTES
    nodes = resized(out.nodes, 1 + most)
    sources = resized(out.sources, most)
    heaps = resized(out.heaps, max(len(keys.slots), 1))
    for key in range(len(heaps)):
        heaps[key] = 0

    count = 0
    for key in range(len(keys.slots)):
        queue = queues.locations[keys.slots[key]]
        for at in range(queue.start, queue.start + queue.length, ENTRY_BYTES):
            count += 1
            move_bytes(nodes, count, queues.data, at, ENTRY_BYTES)
            nodes[count].key = key
    out.unfinished[0] = count
    for element in range(len(piece.marks)):
        if piece.marks[element] & ROW:
            message = nodes[count + 1]
            message.start_time = piece.times[element]
            message.next_sample = 0
            message.source = count - out.unfinished[0]
            message.key = _key_of(keys, element)
            count += 1
    for row in range(count):
        sources[row] = nodes[row + 1].source
    resized(out.nodes, 1 + count)
    resized(out.sources, count)


@step
def _count_samples(
    piece: ElementArrays, bursts: Text, sample_bytes: int, nodes: Out[MessageNodes], room: _SampleRoom
) -> None:
    """Note how many samples each message has, and make room for the most elements that `_unpack` could write."""
    most = _ELEMENTS_EACH * len(piece.marks)
    for row in range(len(nodes) - 1):
        nodes[row + 1].samples = (bursts.ends[row] - bursts.starts[row]) // sample_bytes
        most += nodes[row + 1].samples
    resized(room.slots, most)
    resized(room.marks, most)
    resized(room.times, most)
    resized(room.sources, most)
    resized(room.places, most)
    room.progress[0].elements = 0
    room.progress[0].rows = 0


@inline
def _push(messages: _Messages, node: int) -> None:
    """Put a message in its key's heap, if it has a sample left."""
    message = messages.nodes[node]
    if message.next_sample < message.samples:
        message.time = message.start_time + sample_time(message.next_sample, messages.period)
        message.serial = node
        messages.heaps[message.key] = heap.push(messages.nodes, messages.heaps[message.key], node)


@inline
def _release(messages: _Messages, out: _Samples, slot: int, key: int, until: int) -> None:
    """Pass on a key's samples up to a time."""
    progress = out.progress[0]
    while messages.heaps[key] and messages.nodes[messages.heaps[key]].time <= until:
        node = messages.heaps[key]
        message = messages.nodes[node]
        out.places[progress.rows] = message.next_sample
        write_row(out.elements, progress, slot, ROW, message.time, node - 1)
        message.next_sample += 1
        messages.heaps[key] = heap.pop(messages.nodes, node)
        _push(messages, node)


@step
def _unpack(elements: ElementArrays, keys: PieceKeys, messages: _Messages, out: _Samples) -> None:
    """Write an element for each sample that is due. The nodes are left saying which sample of each message is next."""
    progress = out.progress[0]
    for node in range(1, messages.unfinished[0] + 1):
        _push(messages, node)
    node = messages.unfinished[0]
    for element in range(len(elements.slots)):
        slot = elements.slots[element]
        key = _key_of(keys, element)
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


@step
def _fit_to_samples(room: _SampleRoom) -> None:
    """Shorten the buffers to what `_unpack` wrote."""
    written = room.progress[0]
    resized(room.slots, written.elements)
    resized(room.marks, written.elements)
    resized(room.times, written.elements)
    resized(room.sources, written.rows)
    resized(room.places, written.rows)


@step
def _write_numbers(bursts: Text, others: Doubles2, messages: Longs, places: Longs, out: Grows[Doubles2]) -> None:
    """Each sample's numbers, and then the other columns of its message."""
    numbers = resized(out, len(messages))
    width = numbers.shape[1] - others.shape[1]
    for row in range(len(messages)):
        start = bursts.starts[messages[row]] + 8 * width * places[row]
        for column in range(width):
            numbers[row, column] = np.uint64(word_at(bursts.data, start + 8 * column)).view(np.float64)
        for column in range(others.shape[1]):
            numbers[row, width + column] = others[messages[row], column]


@step
def _mark_firsts(places: Longs, cells: NewText) -> None:
    """Write the cell `STARTS_MESSAGE`: "1" for the first sample of a message, and "" for any other."""
    data = resized(cells.data, len(places) + SLACK)
    starts = resized(cells.starts, len(places))
    ends = resized(cells.ends, len(places))
    size = 0
    for row in range(len(places)):
        starts[row] = size
        size += places[row] == 0
        ends[row] = size
    for at in range(size + SLACK):
        data[at] = ord("1")
    resized(cells.data, size + SLACK)
