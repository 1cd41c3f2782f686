"""The steps that read an exported Arrow batch into arrivals. Each sets `is_uncommon` if a value needs conversion."""

from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Longs, Of, Out, inline, kernel
from framefold._support.kernels.addresses import call_back, copy_from, int32_at, int64_at
from framefold._support.kernels.memory import move_bytes, set_word
from framefold._support.steps import Grows, resized, step
from framefold.engine.arrival_buffers import FLOAT, Columns, NewArrivals, NewText, bit_at, number_at, whole_at
from framefold.engine.causes import TAKEN
from framefold.engine.clocks import LATEST
from framefold.engine.key_buffers import KEY_SEPARATOR_BYTE, MOST_DIGITS, KeyNames, NewKeys, write_number
from framefold.engine.pieces import sample_time
from framefold.engine.slots import Record, record
from framefold.io.arrivals import BurstShape
from framefold.io.cells.names import surely_normal
from framefold.parts import Array
from framefold.parts.buffers import SLACK

_ARROW_ARRAY = "length null_count offset n_buffers n_children buffers children dictionary release private_data"
_LENGTH, _NULL_COUNT, _OFFSET, _, _, _BUFFERS, _CHILDREN, _DICTIONARY, _RELEASE, _ = range(10)
"""The words of the interface's `ArrowArray`."""
_VALIDITY, _VALUES, _DATA = range(3)
"""An array's buffers. The values of strings and lists are their offsets or views."""
VIEW_BYTES = 16
_LONGEST_IN_VIEW = 12

_CPU = 1
EXPORTED = record(_ARROW_ARRAY, "device_id device_type sync_event reserved0 reserved1 reserved2", "is_uncommon")
"""A batch, as an `ArrowDeviceArray` of structs. Nothing in it is good once it has been released."""
SOURCE = record(
    "column",  # its place in the batch
    "kind",  # these two are those of a `COLUMN`: for numbers, or for the indices of a dictionary
    "size",
    "width",
    "offset_size",  # for strings and lists: the bytes of an offset or a view
    "scale",  # for times: nanoseconds to the unit
    "earliest",
)
"""Where and how a schema has one of the recipe's columns."""
Exported = Out[Annotated[Array, Of(EXPORTED)]]
Sources = Annotated[Array, Of(SOURCE)]


class _NewBursts(NamedTuple):
    sizes: Grows[Longs]
    spans: Grows[Longs]


@inline
def _column(batch: Record, source: Record) -> int:
    """The address of its `ArrowArray`."""
    return int(int64_at(batch.children, source.column))


@inline
def _buffer(array: int, index: int) -> int:
    return int(int64_at(int64_at(array, _BUFFERS), index))


@inline
def _validity(array: int) -> int:
    """The address of its bits, or 0 if nothing is null."""
    return _buffer(array, _VALIDITY) if int64_at(array, _NULL_COUNT) else 0


@inline
def _is_valid(array: int, row: int) -> bool:
    return not _validity(array) or bit_at(_validity(array), int64_at(array, _OFFSET) + row)


@inline
def _has_nulls(array: int) -> bool:
    """Whether any value is null. A slice may have a null count of -1, for unknown, and its bits are then read."""
    nulls = int64_at(array, _NULL_COUNT)
    for row in range(int64_at(array, _LENGTH) if nulls < 0 else 0):
        if not _is_valid(array, row):
            return True
    return bool(nulls > 0)


@inline
def _offset_at(address: int, index: int, size: int) -> int:
    return int(int32_at(address, index) if size == 4 else int64_at(address, index))


@inline
def _items(lists: int) -> int:
    """The address of the `ArrowArray` of their items."""
    return int(int64_at(int64_at(lists, _CHILDREN), 0))


@inline
def _list_start(lists: int, source: Record, row: int) -> int:
    """The index of a row's first item."""
    index = int64_at(lists, _OFFSET) + row
    if not source.offset_size:
        return int(index * source.width)
    return _offset_at(_buffer(lists, _VALUES), index, source.offset_size)


@inline
def _list_length(batch: Record, source: Record, row: int) -> int:
    lists = _column(batch, source)
    return _list_start(lists, source, row + 1) - _list_start(lists, source, row)


@inline
def _first_item(batch: Record, lists: int, source: Record) -> int:
    """The index of the first number in some lists, which must all be as wide as the source says."""
    batch.is_uncommon |= _has_nulls(lists)
    first = _list_start(lists, source, 0)
    for row in range(1, batch.length + 1 if source.offset_size else 0):
        batch.is_uncommon |= _list_start(lists, source, row) != first + row * source.width
    return first


@inline
def _point_at(column: Record, array: int, first: int, source: Record) -> None:
    """Make a `COLUMN` stand for an array's numbers, from some index on."""
    index = first + int64_at(array, _OFFSET)
    column.address = _buffer(array, _VALUES) + index * source.size
    column.kind = source.kind
    column.size = source.size
    column.width = source.width
    column.validity = _validity(array)
    column.first_bit = index


@step(hot=False)
def is_empty_or_elsewhere(exported: Exported) -> bool:
    """Whether it has no rows, or lies in memory such as a GPU's."""
    return bool(not exported[0].length or np.int32(exported[0].device_type) != _CPU)


@step
def start_batch(exported: Exported, numbers: Sources, has_texts: bool, arrivals: NewArrivals) -> None:
    """Take every row, with no key, and find its readings."""
    batch = exported[0]
    batch.is_uncommon = 0
    verdicts = resized(arrivals.verdicts, batch.length)
    for row in range(len(verdicts)):
        verdicts[row] = TAKEN
    sizes = resized(arrivals.sizes, batch.length if has_texts else 0)
    for row in range(len(sizes)):
        sizes[row] = 0
    resized(arrivals.keys.numbers, 0)
    resized(arrivals.keys.codes, 0)
    offsets = resized(arrivals.keys.offsets, 2)
    offsets[0] = 0
    offsets[1] = 0

    columns = resized(arrivals.columns, len(numbers))
    for index in range(len(numbers)):
        source = numbers[index]
        array = _column(batch, source)
        first = 0
        if source.width > 1:
            first = _first_item(batch, array, source)
            array = _items(array)
        _point_at(columns[index], array, first, source)


@step
def read_bursts(
    exported: Exported, sources: Sources, shape: BurstShape, items: Out[Columns], out: _NewBursts, bursts: NewText
) -> None:
    """Write each row's lists as one matrix, of a sample to a row. Lists that are null or unequal need conversion.

    `items` is working memory: one `COLUMN`, which is pointed at the numbers of each column of lists in turn.
    """
    batch = exported[0]
    starts = resized(bursts.starts, batch.length)
    ends = resized(bursts.ends, batch.length)
    sizes = resized(out.sizes, batch.length)
    spans = resized(out.spans, batch.length if shape.period else 0)
    size = 0
    for row in range(batch.length):
        samples = _list_length(batch, sources[0], row)
        batch.is_uncommon |= not 0 <= samples <= shape.most_samples
        for column in range(1, shape.width):
            batch.is_uncommon |= _list_length(batch, sources[column], row) != samples
        sizes[row] = 8 * shape.width * samples
        starts[row] = size
        size += sizes[row]
        ends[row] = size
        if shape.period:
            spans[row] = sample_time(max(samples - 1, 0), shape.period)
    for column in range(shape.width):
        batch.is_uncommon |= _has_nulls(_column(batch, sources[column]))
    if batch.is_uncommon:
        return

    data = resized(bursts.data, size + SLACK)
    for column in range(shape.width):
        lists = _column(batch, sources[column])
        _point_at(items[0], _items(lists), _list_start(lists, sources[column], 0), sources[column])
        for sample in range(size // (8 * shape.width)):
            number = np.float64(number_at(items[0], sample))
            set_word(data, 8 * (sample * shape.width + column), number.view(np.int64))


@step(hot=False)
def are_strings(sources: Sources, wanted: bool) -> bool:
    return bool((sources[0].offset_size > 0) == wanted)


@inline
def _read_wholes(batch: Record, source: Record, numbers: Longs) -> None:
    array = _column(batch, source)
    batch.is_uncommon |= _has_nulls(array)
    first = _buffer(array, _VALUES) + int64_at(array, _OFFSET) * source.size
    if source.size == 8:
        copy_from(numbers, 0, first, numbers.nbytes)
        return
    for row in range(len(numbers)):
        numbers[row] = whole_at(first, row, source.size, source.kind)


@step
def read_wholes(exported: Exported, sources: Sources, out: Grows[Longs]) -> None:
    _read_wholes(exported[0], sources[0], resized(out, exported[0].length))


@step
def read_times(exported: Exported, sources: Sources, out: Grows[Longs]) -> None:
    batch = exported[0]
    source = sources[0]
    instants = resized(out, batch.length)
    _read_wholes(batch, source, instants)
    scale = source.scale
    latest = LATEST // scale
    earliest = -(-source.earliest // scale)
    in_range = True
    if source.kind == FLOAT:
        grain = min(scale, 1000)  # as in `instants`
        for row in range(len(instants)):
            count = np.int64(instants[row]).view(np.float64)
            is_time = earliest <= count <= latest
            in_range &= is_time
            instants[row] = np.int64(np.rint(count * (scale // grain))) * grain if is_time else 0
    else:
        for row in range(len(instants)):
            in_range &= (instants[row] >= earliest) & (instants[row] <= latest)
            instants[row] *= scale
    batch.is_uncommon |= not in_range


@step
def read_flags(exported: Exported, sources: Sources, out: Grows[Bytes]) -> None:
    """A null is false."""
    array = _column(exported[0], sources[0])
    ends = resized(out, exported[0].length)
    for row in range(len(ends)):
        ends[row] = _is_valid(array, row) and bit_at(_buffer(array, _VALUES), int64_at(array, _OFFSET) + row)


@inline
def _string_at(batch: Record, source: Record, row: int) -> tuple[int, int]:
    """The address and length of a row's string. A null has no length."""
    array = _column(batch, source)
    if not _is_valid(array, row):
        return 0, 0
    if source.size:
        row = whole_at(_buffer(array, _VALUES), int64_at(array, _OFFSET) + row, source.size, source.kind)
        array = int64_at(array, _DICTIONARY)
        if not 0 <= row < int64_at(array, _LENGTH) or not _is_valid(array, row):
            batch.is_uncommon = 1
            return 0, 0
    index = int64_at(array, _OFFSET) + row
    values = _buffer(array, _VALUES)
    if source.offset_size != VIEW_BYTES:
        first = _offset_at(values, index, source.offset_size)
        return _buffer(array, _DATA) + first, _offset_at(values, index + 1, source.offset_size) - first
    view = values + index * VIEW_BYTES  # four int32: the length, and then the string or its prefix, buffer and offset
    length = np.int64(int32_at(view, 0))
    if length <= _LONGEST_IN_VIEW:
        return view + 4, int(length)
    return _buffer(array, _DATA + int32_at(view, 2)) + int32_at(view, 3), int(length)


@step
def read_strings(exported: Exported, sources: Sources, out_data: Grows[Bytes], out_offsets: Grows[Longs]) -> None:
    """Copy a column's strings, end to end."""
    batch = exported[0]
    source = sources[0]
    rows = batch.length
    offsets = resized(out_offsets, rows + 1)
    if not source.size and source.offset_size != VIEW_BYTES:  # they lie so already
        array = _column(batch, source)
        size = source.offset_size
        values = _buffer(array, _VALUES) + int64_at(array, _OFFSET) * size
        first = _offset_at(values, 0, size)
        for row in range(rows + 1):
            offsets[row] = _offset_at(values, row, size) - first
        copy_from(resized(out_data, offsets[rows] + SLACK), 0, _buffer(array, _DATA) + first, offsets[rows])
        return
    offsets[0] = 0
    for row in range(rows):
        _, length = _string_at(batch, source, row)
        offsets[row + 1] = offsets[row] + length
    data = resized(out_data, offsets[rows] + SLACK)
    for row in range(rows):
        address, length = _string_at(batch, source, row)
        copy_from(data, offsets[row], address, length)


@step
def check_names(exported: Exported, data: Bytes, offsets: Longs, are_categories: bool) -> None:
    exported[0].is_uncommon |= not surely_normal(data, offsets, are_categories)


@step
def check_keys(exported: Exported, sources: Sources, offsets: Longs, most_bytes: int) -> None:
    batch = exported[0]
    batch.is_uncommon |= _has_nulls(_column(batch, sources[0]))
    for row in range(batch.length if offsets[batch.length] > most_bytes else 0):
        batch.is_uncommon |= offsets[row + 1] - offsets[row] > most_bytes


@step
def write_digits(numbers: Longs, out_data: Grows[Bytes], out_offsets: Grows[Longs]) -> None:
    """Whole numbers as `read_strings` gives strings."""
    data = resized(out_data, MOST_DIGITS * len(numbers))
    offsets = resized(out_offsets, len(numbers) + 1)
    offsets[0] = 0
    for row in range(len(numbers)):
        offsets[row + 1] = write_number(data, offsets[row], numbers[row])


@step
def join_keys(first: KeyNames, second: KeyNames, out: NewKeys) -> None:
    """Each row's two strings as one name, as `key_column` joins them."""
    rows = len(first.offsets) - 1
    data = resized(out.data, first.offsets[rows] + second.offsets[rows] + rows + SLACK)
    offsets = resized(out.offsets, rows + 1)
    offsets[0] = 0
    for row in range(rows):
        between = offsets[row] + first.offsets[row + 1] - first.offsets[row]
        offsets[row + 1] = between + 1 + second.offsets[row + 1] - second.offsets[row]
        move_bytes(data, offsets[row], first.data, first.offsets[row], between - offsets[row])
        data[between] = KEY_SEPARATOR_BYTE
        move_bytes(data, between + 1, second.data, second.offsets[row], offsets[row + 1] - between - 1)


@step
def read_texts(
    exported: Exported,
    sources: Sources,
    offsets: Longs,
    takes_nulls: bool,
    most_bytes: int,
    text: NewText,
    sizes: Out[Longs],
) -> None:
    """After `read_strings`: say where each lies, and add its bytes to its row's."""
    batch = exported[0]
    array = _column(batch, sources[0])
    starts = resized(text.starts, batch.length)
    ends = resized(text.ends, batch.length)
    resized(text.lists, 0)
    for row in range(batch.length):
        is_valid = _is_valid(array, row)
        starts[row] = offsets[row]
        ends[row] = offsets[row + 1] if is_valid else -1
        sizes[row] += offsets[row + 1] - offsets[row]
        batch.is_uncommon |= sizes[row] > most_bytes or not (is_valid or takes_nulls)


@step(hot=False)
def has_uncommon_value(exported: Exported) -> bool:
    return bool(exported[0].is_uncommon)


@kernel(hot=False)
def release(array: int) -> None:
    if int64_at(array, _RELEASE):
        call_back(int64_at(array, _RELEASE), array)
