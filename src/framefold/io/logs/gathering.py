"""A column of text from where its cells lie in a block of a file."""

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Flags, Ints, Out, kernel
from framefold._support.kernels.memory import move_bytes

SLACK = bytes(8)
"""Padding after a block, so that kernels may read eight bytes at once. Its zeros also end a last value."""


def gathered_text(data: Bytes, starts: Ints, ends: Ints, is_valid: Flags) -> pa.Array:
    """`data` ends in `SLACK`."""
    offsets = np.empty(len(starts) + 1, np.int32)
    cells = np.empty((ends - starts).sum() + len(SLACK), np.uint8)
    gather_values(data, starts, ends, offsets, cells)
    buffers = [np.packbits(is_valid, bitorder="little"), offsets, cells]
    return pa.Array.from_buffers(pa.string(), len(starts), list(map(pa.py_buffer, buffers)))


@kernel
def gather_values(data: Bytes, starts: Ints, ends: Ints, offsets: Out[Ints], cells: Out[Bytes]) -> None:
    at = offsets[0] = 0
    for row in range(len(starts)):
        length = ends[row] - starts[row]
        if length <= 8:  # a copy of fixed size compiles to one move, with no call
            move_bytes(cells, at, data, starts[row], 8)
        else:
            move_bytes(cells, at, data, starts[row], length)
        at += length
        offsets[row + 1] = at
