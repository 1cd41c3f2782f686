"""The quick way to split records as loggers write them: each has every field, and no field needs its quotes.

Any other block is left to a full parser, which also places faults. Both must give the same fields.
"""

from codecs import BOM_UTF8
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Ints, Ints2, Out, kernel
from framefold._support.kernels.bits import leading_zeros
from framefold.io.logs.gathering import SLACK, gathered_text

_QUOTE, _RETURN, _NEW_LINE = b'"\r\n'


def uniform_fields(block: bytes, delimiter: str, width: int, places: Sequence[int]) -> pa.RecordBatch | None:
    """The fields at these places, named by their numbers. An empty one is null."""
    # With one field, a record could not be told from an empty line.
    if width < 2 or not places or not block.endswith(b"\n") or block.startswith(BOM_UTF8):
        return None
    data = np.frombuffer(block + SLACK, np.uint8)
    cuts = np.empty(len(block) + 1, np.int32)
    count, quotes_and_returns = find_cuts(data, len(block), ord(delimiter), cuts)
    if count % width:
        return None
    starts, ends = np.empty((2, width, count // width), np.int32)
    stripped = find_fields(data, cuts, starts, ends)
    if stripped != quotes_and_returns:  # one lies inside a field, or a line has another width
        return None
    columns = [gathered_text(data, starts[place], ends[place], ends[place] > starts[place]) for place in places]
    return pa.record_batch(columns, list(map(str, places)))


@kernel
def find_cuts(data: Bytes, size: int, delimiter: int, cuts: Out[Ints]) -> tuple[int, int]:
    """Fill `cuts` with where delimiters and line feeds lie. Gives their count, and that of quotes and returns."""
    count = 0
    for first in range(0, size, 64):
        found = np.uint64(0)  # a bit for each byte, so that the comparisons compile to SIMD
        for bit in range(np.uint64(min(64, size - first))):
            byte = data[np.uint64(first) + bit]
            found |= np.uint64((byte == delimiter) | (byte == _NEW_LINE)) << bit
        while found:
            rest = found & (found - np.uint64(1))
            lowest_bit = found ^ rest
            cuts[np.uint64(count)] = first + 63 - np.int64(leading_zeros(lowest_bit))
            count += 1
            found = rest
    quotes_and_returns = 0
    for at in range(np.uint64(size)):
        quotes_and_returns += (data[at] == _QUOTE) | (data[at] == _RETURN)
    return count, quotes_and_returns


@kernel
def find_fields(data: Bytes, cuts: Ints, starts: Out[Ints2], ends: Out[Ints2]) -> int:
    """Fill in each field's edges, without the quotes round it or the return that ends its line.

    Gives how many such bytes were stripped, or -1 if a line has another width.
    """
    width, rows = starts.shape
    stripped = 0
    next_start = 0
    for row in range(rows):
        for field in range(width):
            start = next_start
            end = int(cuts[np.uint64(row * width + field)])
            next_start = end + 1
            is_last = field == width - 1
            if (data[np.uint64(end)] == _NEW_LINE) != is_last:
                return -1
            if is_last and end > start and data[end - 1] == _RETURN:
                end -= 1
                stripped += 1
            if data[np.uint64(start)] == _QUOTE and end - start > 1 and data[end - 1] == _QUOTE:
                start += 1
                end -= 1
                stripped += 2
            starts[np.uint64(field), np.uint64(row)] = start
            ends[np.uint64(field), np.uint64(row)] = end
    return stripped
