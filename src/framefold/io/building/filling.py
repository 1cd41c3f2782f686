"""Steps that write a block's values to a section. A code is an index among some choices, where -1 is the last."""

from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles, Flags, Ints, Longs, inline
from framefold._support.kernels.memory import move_bytes, set_word, word_at
from framefold._support.steps import Grows, RowBytes, resized, step
from framefold.engine.arrival_buffers import Text
from framefold.engine.key_buffers import KEY_SEPARATOR_BYTE
from framefold.engine.slots import Arena, Locations
from framefold.io.building.builder import Message, block_start

AS_IS, TO_MICROSECONDS, TO_SECONDS = range(3)
"""What `write_field` may do to each number."""
NARROW_REACH = 2**31 - 1
"""The most bytes that 32-bit offsets can index."""
_MINUS, _ZERO = b"-0"


class Cells(NamedTuple):
    """The sections of a column of bytes. If all its cells have one size, `offsets` has no width."""

    values: int
    offsets: int


@step
def field_codes(records: RowBytes, offset: int, out: Grows[Ints]) -> None:
    """From each row's one byte, or else from its int64 at this offset."""
    codes, size = resized(out, len(records)), records.shape[1]
    if size == 1:
        for row in range(len(codes)):
            codes[row] = records[row, 0]
    else:
        for row in range(len(codes)):
            codes[row] = word_at(records, row * size + offset)


@step
def nan_codes(numbers: Doubles, out: Grows[Ints]) -> None:
    """1 for NaN, and otherwise 0."""
    codes = resized(out, len(numbers))
    for row in range(len(codes)):
        codes[row] = numbers[row] != numbers[row]


@step
def text_codes(
    text: Text, places: Longs, out: Grows[Ints], out_locations: Grows[Locations], out_valid: Grows[Flags]
) -> None:
    """Give each string at `places` a code of its own, with its location and validity, as the cell writers take them."""
    codes = resized(out, len(places))
    locations = resized(out_locations, len(places))
    is_valid = resized(out_valid, len(places))
    for row in range(len(places)):
        start = text.starts[places[row]]
        end = text.ends[places[row]]
        codes[row] = row
        locations[row].start = start
        locations[row].length = max(end - start, 0)
        is_valid[row] = end >= 0


@step
def key_part_codes(slots: Ints, names: Arena, place: int, out: Grows[Ints], out_locations: Grows[Locations]) -> None:
    """As `text_codes`, for one column of the keys in some slots. A name from a snapshot may have too few columns."""
    codes = resized(out, len(slots))
    locations = resized(out_locations, len(slots))
    for row in range(len(slots)):
        name = names.locations[slots[row]]
        start = name.start
        length = 0
        part = 0
        for at in range(name.start, name.start + name.length):
            if names.data[at] == KEY_SEPARATOR_BYTE:
                part += 1
                start = at + 1 if part == place else start
            else:
                length += part == place
        codes[row] = row
        locations[row].start = start
        locations[row].length = length


@step
def write_rows(rows: RowBytes, message: Message, section: int) -> None:
    move_bytes(message.data, block_start(message.sections[section]), rows, 0, rows.size)


@step
def write_field(records: RowBytes, offset: int, conversion: Longs, message: Message, section: int) -> None:
    """Each record's int64 at this offset. A conversion takes it for nanoseconds."""
    at, size, how = block_start(message.sections[section]), records.shape[1], conversion[0]
    for row in range(len(records)):
        word = np.int64(word_at(records, row * size + offset))
        if how == TO_MICROSECONDS:
            word //= 1000
        elif how == TO_SECONDS:
            word = np.float64(word / 1e9).view(np.int64)
        set_word(message.data, at + 8 * row, word)


@step
def write_chosen(codes: Ints, choices: RowBytes, message: Message, section: int) -> None:
    """One of each row's own eight-byte choices. For -1 it is the first."""
    at, size = block_start(message.sections[section]), choices.shape[1]
    for row in range(len(codes)):
        chosen = word_at(choices, row * size + 8 * max(codes[row], 0))
        set_word(message.data, at + 8 * row, np.int64(chosen))


@step
def write_bits(codes: Ints, choices: Flags, message: Message, section: int) -> None:
    """A bitmap. Its zeros are counted, as they are nulls if it is a validity."""
    bitmap, first = message.sections[section], message.rows[0] - len(codes)
    at, used = bitmap.start + (first >> 3), first & 7
    word = np.int64(message.data[at] if used else 0)
    row, ones = 0, np.int64(0)
    while row < len(codes):
        count = min(64 - used, len(codes) - row)
        for i in range(count):
            bit = np.int64(choices[codes[np.uint64(row + i)]])
            word |= bit << (used + i)
            ones += bit
        set_word(message.data, at, word)
        at += 8
        row += count
        word = np.int64(0)
        used = 0
    bitmap.nulls += len(codes) - ones


@step
def measure_cells(codes: Ints, choices: Arena, message: Message, cells: Cells) -> bool:
    """Lengthen the values for `write_cells`, and give whether they lack room or are beyond their offsets' reach."""
    values, length = message.sections[cells.values], 0
    for row in range(len(codes)):
        length += choices.locations[codes[row]].length
    values.length += length
    is_narrow = message.sections[cells.offsets].row_bits == 32
    return bool(values.length > values.room or (is_narrow and values.length > NARROW_REACH))


@inline
def _copy_cell(target: Bytes, to: int, source: Bytes, start: int, length: int) -> None:
    if length <= 16 and start + 16 <= len(source):  # two words are quicker than a call
        set_word(target, to, np.int64(word_at(source, start)))
        set_word(target, to + 8, np.int64(word_at(source, start + 8)))
    else:
        move_bytes(target, to, source, start, length)


@step
def write_cells(codes: Ints, choices: Arena, message: Message, cells: Cells) -> None:
    values, offsets = message.sections[cells.values], message.sections[cells.offsets]
    start, end = values.start, values.before
    at, width = block_start(offsets), offsets.row_bits >> 3
    if width:
        set_word(message.data, at - width, end)
    for row in range(len(codes)):
        location = choices.locations[codes[row]]
        length = location.length
        _copy_cell(message.data, start + end, choices.data, location.start, length)
        end += length
        if width:  # the next offset overwrites the upper half of a narrow one's word
            set_word(message.data, at + width * row, end)


@step
def write_integers(codes: Ints, numerals: Arena, message: Message, section: int) -> bool:
    """Whole numbers from their digits. It gives true, having done nothing, if the section is not in use."""
    integers = message.sections[section]
    at, width = block_start(integers), integers.row_bits >> 3
    if not width:
        return True
    for row in range(len(codes)):
        location = numerals.locations[codes[row]]
        number, sign = 0, 1
        for place in range(location.start, location.start + location.length):
            character = numerals.data[np.uint64(place)]
            if character == _MINUS:
                sign = -1
            else:
                number = 10 * number + (character - _ZERO)
        set_word(message.data, at + width * row, sign * number)
    return False
