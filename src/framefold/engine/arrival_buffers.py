"""The rows of one push, checked but not yet in order: as arrays, and as the buffers that steps read."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Doubles2, Flags, Longs, Of, inline
from framefold._support.kernels.addresses import byte_at, copy_from, float32_at, float64_at, int32_at, int64_at
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.key_buffers import KeyBuffers, KeyColumn, NewKeys
from framefold.engine.pieces import Block
from framefold.engine.slots import LOCATION, Arena, Record, SlotBytes, record, replace_bytes
from framefold.parts import Array
from framefold.parts.buffers import SLACK, TextBuffers, longs
from framefold.parts.cell_bytes import NULL_CELL

NO_ENDS = np.empty(0, np.uint8)
FLOAT, SIGNED, UNSIGNED = range(3)
_KINDS = {"f": FLOAT, "i": SIGNED, "u": UNSIGNED}
COLUMN = record(
    "address",  # of its first number. It is good only until the push ends
    "kind",  # FLOAT, SIGNED or UNSIGNED
    "size",  # the bytes of one number
    "width",  # how many numbers a row has
    "validity",  # the address of a bit for each number, which is 0 for a null; or 0 if none is null
    "first_bit",
)
"""A column of readings, left where and as it came until a piece needs it."""
Columns = Annotated[Array, Of(COLUMN)]
NULL_BYTES = np.frombuffer(NULL_CELL, np.uint8)
NOTHING_STORED = Arena(np.zeros(0, LOCATION), np.zeros(0, np.uint8), np.zeros(1, np.int64))
_TILE_ROWS = 256
"""Columns are widened so many rows at a time, which stay in the nearest cache."""


class Arrivals(NamedTuple):
    """A checked batch. `times`, `serials`, `spans` and `ends` are empty where the recipe has none."""

    keys: KeyColumn
    times: Array
    serials: Array
    spans: Array
    """How long after its row's time each burst's last sample comes."""
    ends: Array
    verdicts: Array
    rows: Block
    sizes: Array
    """The bytes of text or of burst in each row. It may be empty, for rows that need not be weighed."""
    types: dict[str, pa.DataType]


class Text(NamedTuple):
    """`TextBuffers` as a step reads them."""

    data: Bytes
    starts: Longs
    ends: Longs
    lists: Longs


class NewText(NamedTuple):
    """`TextBuffers` as a step fills them."""

    data: Grows[Bytes]
    starts: Grows[Longs]
    ends: Grows[Longs]
    lists: Grows[Longs]


class NewArrivals(NamedTuple):
    """`ArrivalBuffers` as a step fills them."""

    keys: NewKeys
    times: Grows[Longs]
    serials: Grows[Longs]
    ends: Grows[Bytes]
    verdicts: Grows[Bytes]
    sizes: Grows[Longs]
    columns: Grows[Columns]


class ArrivalBuffers:
    """The fields of `Arrivals`. There is a verdict for each row."""

    def __init__(self, width: int, cells: Sequence[str]) -> None:
        self.width = width
        self.keys = KeyBuffers()
        self.times, self.serials, self.spans, self.sizes = longs(), longs(), longs(), longs()
        self.ends, self.verdicts = Buffer.empty(np.uint8), Buffer.empty(np.uint8)
        self.columns = Buffer.empty(COLUMN)
        self.texts = {name: TextBuffers() for name in cells}
        self.are_lists = {name: np.zeros(1, np.bool_) for name in self.texts}
        """For each text, whether its cells are lists."""
        self.types: dict[str, pa.DataType] = {}
        self._numbers: list[Array] = []
        self._by_row = (self.times, self.serials, self.spans, self.sizes, self.ends, self.verdicts)

    def set_types(self, types: dict[str, pa.DataType]) -> None:
        self.types = types
        for name, is_list in self.are_lists.items():
            is_list[0] = name.startswith("text/") and isinstance(types.get(name), pa.LargeListType)

    def set(self, arrivals: Arrivals) -> None:
        """Share the memory of a batch, until `clear`. Its types must have been set."""
        self.keys.set(arrivals.keys)
        arrays = (arrivals.times, arrivals.serials, arrivals.spans, arrivals.sizes, arrivals.ends, arrivals.verdicts)
        for buffer, array in zip(self._by_row, arrays, strict=True):
            buffer.lend(array)
        self._numbers = [_readable(numbers) for numbers in arrivals.rows.numbers]
        columns = [(n.ctypes.data, _KINDS[n.dtype.kind], n.itemsize, n.shape[1], 0, 0) for n in self._numbers]
        self.columns.lend(np.array(columns, COLUMN))
        for name, text in self.texts.items():
            text.set(arrivals.rows.cells[name])

    def clear(self) -> None:
        self.keys.clear()
        for buffer in (self.columns, *self._by_row):
            buffer.clear()
        for text in self.texts.values():
            text.clear()
        self._numbers = []

    def add_taking_numbers(self, steps: StepTable, sources: Buffer, stored: Buffer, taken: Buffer) -> None:
        """Add the step that gathers rows of numbers, as float64.

        A source of 0 or more is a row of this batch. A negative one, `~place`, is a row of `stored`, which has the rows
        that waited from earlier batches.
        """
        steps.add(_take_numbers, self.columns, sources, stored, taken)


def add_taking_text(
    steps: StepTable,
    text: TextBuffers,
    sources: Buffer,
    taken: TextBuffers,
    stored: SlotBytes | Arena = NOTHING_STORED,
    are_lists: Array | None = None,
) -> None:
    """As `ArrivalBuffers.add_taking_numbers`, for a column of text. A stored cell must not be a list."""
    flag = np.zeros(1, np.bool_) if are_lists is None else are_lists
    steps.add(_take_text, text, flag, sources, stored, NULL_BYTES, taken)


def _readable(numbers: Array) -> Array:
    is_rare = numbers.dtype in (np.float16, np.uint64)
    return np.ascontiguousarray(numbers, np.float64 if is_rare else None)


@inline
def whole_at(address: int, index: int, size: int, kind: int) -> int:
    """An integer of `size` bytes."""
    if size == 8:
        return int(int64_at(address, index))
    if size == 4 and kind == SIGNED:
        return int(int32_at(address, index))
    whole = 0
    for place in range(size):
        whole |= int(byte_at(address, index * size + place)) << (8 * place)
    unused = 64 - 8 * size
    return whole << unused >> unused if kind == SIGNED else whole


@inline
def bit_at(address: int, index: int) -> bool:
    return bool(int(byte_at(address, index >> 3)) >> (index & 7) & 1)


@inline
def number_at(column: Record, index: int) -> float:
    if column.validity and not bit_at(column.validity, column.first_bit + index):
        return np.nan
    if column.kind != FLOAT:
        return float(whole_at(column.address, index, column.size, column.kind))
    return float(float64_at(column.address, index) if column.size == 8 else float32_at(column.address, index))


@inline
def _widen(column: Record, sources: Longs, first: int, end: int, taken: Doubles2, place: int) -> None:
    """Write one column into some rows. The commonest kinds have loops of their own, which test nothing else."""
    address = column.address
    width = column.width
    is_plain = column.kind == FLOAT and not column.validity
    if is_plain and width == 1 and column.size == 4:
        for row in range(np.uint64(first), np.uint64(end)):
            if sources[row] >= 0:
                taken[row, np.uint64(place)] = float32_at(address, sources[row])
    elif is_plain and width == 1:
        for row in range(np.uint64(first), np.uint64(end)):
            if sources[row] >= 0:
                taken[row, np.uint64(place)] = float64_at(address, sources[row])
    else:
        for row in range(np.uint64(first), np.uint64(end)):
            start = sources[row] * width
            count = width if start >= 0 else 0
            if is_plain and column.size == 8:
                copy_from(taken, int(row) * taken.shape[1] + place, address + 8 * start, 8 * count)
            elif is_plain:
                for item in range(count):
                    taken[row, np.uint64(place + item)] = float32_at(address, start + item)
            else:
                for item in range(count):
                    taken[row, np.uint64(place + item)] = number_at(column, start + item)


@step
def _take_numbers(columns: Columns, sources: Longs, stored: Doubles2, out: Grows[Doubles2]) -> None:
    taken = resized(out, len(sources))
    width = taken.shape[1]
    for first in range(0, len(sources), _TILE_ROWS):
        place = 0
        for index in range(len(columns)):
            _widen(columns[index], sources, first, min(first + _TILE_ROWS, len(sources)), taken, place)
            place += columns[index].width
    for row in range(len(sources) if len(stored) else 0):
        if sources[row] < 0:
            move_bytes(taken, row * width, stored, ~sources[row] * width, 8 * width)


@inline
def strings_of(text: Text, row: int) -> range:
    """The indices of a row's strings."""
    first = text.lists[row] if len(text.lists) else row
    return range(first, text.lists[row + 1] if len(text.lists) else row + 1)


@inline
def _is_null(stored: Arena, place: int, null: Bytes) -> bool:
    location = stored.locations[place]
    is_null = location.length == len(null)
    for at in range(len(null) if is_null else 0):
        is_null &= stored.data[location.start + at] == null[at]
    return bool(is_null)


@inline
def store_string(stored: Arena, place: int, text: Text, row: int, null: Bytes) -> None:
    """Store a row's string, or `null` if it has none. The arena must have room for it."""
    if text.ends[row] < 0:
        replace_bytes(stored, place, null, 0, len(null))
    else:
        replace_bytes(stored, place, text.data, text.starts[row], text.ends[row] - text.starts[row])


@step
def _take_text(text: Text, are_lists: Flags, sources: Longs, stored: Arena, null: Bytes, out: NewText) -> None:
    size = 0
    count = 0
    for source in sources:
        if source < 0:
            size += stored.locations[~source].length
            count += 1
            continue
        for string in strings_of(text, source):
            size += max(text.ends[string] - text.starts[string], 0)
            count += 1
    data = resized(out.data, size + SLACK)
    starts = resized(out.starts, count)
    ends = resized(out.ends, count)
    lists = resized(out.lists, len(sources) + 1 if are_lists[0] else 0)

    size = 0
    count = 0
    for row in range(len(sources)):
        source = sources[row]
        if len(lists):
            lists[row] = count
        if source < 0:
            is_null = _is_null(stored, ~source, null)
            length = 0 if is_null else stored.locations[~source].length
            move_bytes(data, size, stored.data, stored.locations[~source].start, length)
            starts[count] = size
            size += length
            ends[count] = -1 if is_null else size
            count += 1
            continue
        for string in strings_of(text, source):
            length = max(text.ends[string] - text.starts[string], 0)
            move_bytes(data, size, text.data, text.starts[string], length)
            starts[count] = size
            size += length
            ends[count] = -1 if text.ends[string] < 0 else size
            count += 1
    if len(lists):
        lists[len(sources)] = count
    for at in range(SLACK):
        data[size + at] = 0
