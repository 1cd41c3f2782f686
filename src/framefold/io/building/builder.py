"""A record batch in the making. It is one IPC message, whose body has a section for each Arrow buffer."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.arithmetic import round_up
from framefold._support.kernels import Bytes, Longs, Longs2, Of, Out, inline, kernel, undispatched
from framefold._support.kernels.memory import move_bytes, set_word
from framefold._support.steps import Buffer, RowBytes, StepTable, step
from framefold.engine.slots import Record, record
from framefold.io.building.header import ALIGNMENT, BODY_BYTES_AT, NODES_AT, ROWS_AT, blank_header, buffers_at
from framefold.parts import Array

SECTION = record("row_bits", "lead", "start", "room", "before", "length", "nulls")
"""`row_bits` is what each row takes, or VARYING, and `lead` is the bytes that precede the first row's.
`length` is the bytes in use, and `before` what it was before the latest block of rows."""
Sections = Annotated[Array, Of(SECTION)]
VARYING = -1
NO_SECTION = 0
"""One that stays empty, as the validity of an array that has no nulls."""
SLACK = 16
"""The spare bytes that follow each section, as steps write whole words."""
_MOST_REUSED_BYTES = 2**19


class Message(NamedTuple):
    """A `BatchBuilder` as a step takes it."""

    data: Bytes
    sections: Sections
    rows: Longs
    """One number: how many there are, with the latest block."""


class Node(NamedTuple):
    """One array of a batch. A list's items are another, which follows it."""

    buffers: Sequence[int]
    """The section of each, in Arrow's order. The first is the validity."""
    items_per_row: int = 1


class BatchBuilder:
    """A small batch is copied out of memory that is used again. A large one is given the memory that it was made in."""

    def __init__(self) -> None:
        self._seal = undispatched(_seal)
        self.data = Buffer.empty(np.uint8)
        self.sections = Buffer(np.zeros(1, SECTION))
        self.rows = np.zeros(1, np.int64)

    def new_section(self, row_bits: int) -> int:
        sections = np.zeros(len(self.sections) + 1, SECTION)
        sections[:-1] = self.sections.rows
        sections["row_bits"][-1] = row_bits
        self.sections.rows = sections
        return len(sections) - 1

    def set_width(self, section: int, row_bits: int, lead: int = 0) -> None:
        self.sections.rows["row_bits"][section] = row_bits
        self.sections.rows["lead"][section] = lead

    def describe(self, schema: pa.Schema, nodes: Sequence[Node]) -> None:
        """Say what the sections hold. Call it when all have been made, and only between batches."""
        self._schema = schema
        self._nodes = np.array([(node.items_per_row, node.buffers[0]) for node in nodes], np.int64)
        self._buffers = np.array([section for node in nodes for section in node.buffers], np.int64)
        self._header = np.frombuffer(blank_header(len(nodes), len(self._buffers)), np.uint8)
        self._places = np.zeros(len(self.sections), np.int64)
        self._last_lengths = np.zeros(len(self.sections), np.int64)
        self._let_go()

    def add_rows(self, steps: StepTable, block: Buffer) -> None:
        """The steps that start a block with as many rows as this buffer has. Others must then fill each section."""
        with steps.when(_lengthen, self, block):
            steps.add(self.grow)

    def grow(self) -> None:
        """Move to memory with room for each section's `length`, and for as much as the last large batch had."""
        sections = self.sections.rows
        lengths = sections["length"]
        rooms = np.maximum(self._last_lengths + self._last_lengths // 8, sections["room"])
        if (lengths > rooms).any():
            rooms = np.maximum(rooms, 2 * lengths)
        # A little more text should not move the whole batch, so it has room to double, and a word for each row.
        word_each = rooms[sections["row_bits"] == 64].max(initial=0)
        for_text = np.maximum(2 * self._last_lengths, word_each)
        rooms = np.where(sections["row_bits"] == VARYING, np.maximum(rooms, for_text), rooms)
        sizes = np.array([round_up(room + SLACK, ALIGNMENT) for room in rooms.tolist()])
        starts = len(self._header) + sizes.cumsum() - sizes
        memory = pa.allocate_buffer(int(starts[-1] + sizes[-1]))  # Arrow's pool reuses pages, which saves faults
        data, old = np.frombuffer(memory, np.uint8), self.data.rows
        if len(data) <= _MOST_REUSED_BYTES:
            data.fill(0)  # it will be kept, and may have text that the pool has just freed
        data[: len(self._header)] = self._header
        used = np.minimum(lengths, sections["room"])
        for start, old_start, count in zip(starts.tolist(), sections["start"].tolist(), used.tolist(), strict=True):
            data[start : start + count] = old[old_start : old_start + count]
        sections["start"], sections["room"] = starts, rooms
        self.data.rows = data
        self._memory = memory
        self._view = data.data
        tables = self._nodes, self._buffers, self._places
        self._arguments: tuple[Any, ...] = (data, sections, self.rows, *tables, len(self._header))

    def take(self) -> pa.RecordBatch:
        """The rows so far, of which there must be some. The next batch then starts."""
        is_large = len(self._view) > _MOST_REUSED_BYTES
        is_given = False
        if is_large:
            self._last_lengths = self.sections.rows["length"].copy()
            is_given = 3 * int(self._last_lengths.sum()) > len(self._view)
        size = self._seal(*self._arguments, not is_given)
        message = self._memory if is_given else pa.py_buffer(self._view[:size].tobytes())
        if is_large:
            self._let_go()
        return pa.ipc.read_record_batch(message, self._schema)

    def _let_go(self) -> None:
        self.sections.rows["room"] = 0
        self.data.release()
        self._memory, self._view, self._arguments = None, memoryview(b""), ()


@inline
def block_start(section: Record) -> int:
    """Where the latest block's bytes go."""
    return section.start + max(section.before, section.lead)  # type: ignore[no-any-return]


@step
def _lengthen(message: Message, block: RowBytes) -> bool:
    """Gives whether a section lacks room."""
    message.rows[0] += len(block)
    lacks_room = False
    for section in message.sections:
        section.before = section.length
        if section.row_bits > 0:
            section.length = section.lead + ((message.rows[0] * section.row_bits + 7) >> 3)
            lacks_room |= section.length > section.room
    return lacks_room


@kernel
def _seal(
    data: Out[Bytes],
    sections: Out[Sections],
    rows: Out[Longs],
    nodes: Longs2,
    buffers: Longs,
    places: Out[Longs],
    header_bytes: int,
    closes_gaps: bool,
) -> int:
    """Fill in the header, empty the sections for the next batch, and give the size of the message."""
    end = header_bytes
    for i in range(1, len(sections)):
        start, length = sections[i].start, sections[i].length
        if closes_gaps:
            move_bytes(data, end, data, start, length)
            start = end
        places[i] = start - header_bytes
        end = start + round_up(length, ALIGNMENT)
    set_word(data, BODY_BYTES_AT, end - header_bytes)
    set_word(data, ROWS_AT, rows[0])
    for i in range(len(nodes)):
        items_per_row, validity = nodes[i, 0], nodes[i, 1]
        set_word(data, NODES_AT + 16 * i, rows[0] * items_per_row)
        set_word(data, NODES_AT + 16 * i + 8, sections[validity].nulls)
    listed_at = buffers_at(len(nodes))
    for i in range(len(buffers)):
        set_word(data, listed_at + 16 * i, places[buffers[i]])
        set_word(data, listed_at + 16 * i + 8, sections[buffers[i]].length)
    rows[0] = 0
    for section in sections:
        section.length = 0
        section.nulls = 0
    return end
