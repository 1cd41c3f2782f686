"""The quick way to read the short decimals that most logs hold."""

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Doubles, Longs, Out, kernel
from framefold.parts.cell_bytes import buffers_of

_MOST_DIGITS = 15
"""A whole number of so many digits is exact as a float, as is such a power of ten. So their quotient rounds once."""
_TENS = np.array([10**power for power in range(_MOST_DIGITS + 1)], np.float64)
_ZERO, _POINT, _MINUS = b"0.-"


def short_decimals(text: pa.Array) -> pa.Array | None:
    """float64, if every cell is null or is like -12.5: a few digits, with a point and a minus at most."""
    cells, numbers = buffers_of(text), np.empty(len(text))
    empty = read_decimals(cells.values, cells.offsets, _TENS, numbers)
    if empty < 0:
        return None
    is_null = text.is_null().to_numpy(zero_copy_only=False) if text.null_count else None
    if empty and (is_null is None or not is_null[np.diff(cells.offsets) == 0].all()):
        return None
    return pa.array(numbers, mask=is_null)


@kernel
def read_decimals(data: Bytes, offsets: Longs, tens: Doubles, numbers: Out[Doubles]) -> int:
    """Gives how many cells are empty, or -1 at the first that is something else than a short decimal."""
    empty = 0
    for row in range(len(numbers)):
        start, end = offsets[row], offsets[row + 1]
        if start == end:
            empty += 1
            continue
        is_negative = data[np.uint64(start)] == _MINUS
        start += is_negative
        whole = decimals = points = 0
        for place in range(start, end):
            digit = data[np.uint64(place)] - _ZERO
            if 0 <= digit <= 9:
                whole = 10 * whole + digit
            elif digit == _POINT - _ZERO:
                decimals = end - place - 1
                points += 1
            else:
                return -1
        if points > 1 or not 0 < end - start - points <= _MOST_DIGITS:
            return -1
        numbers[row] = whole / tens[np.uint64(decimals)] * (1 - 2 * is_negative)
    return empty
