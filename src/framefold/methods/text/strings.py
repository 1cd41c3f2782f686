"""Strings as the plain arrays that kernels read."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold._support.cut_characters import mended
from framefold._support.kernels import Bytes, Longs
from framefold._support.steps import Buffer
from framefold.parts import Array, Rows
from framefold.parts.buffers import TextBuffers

_LEARNING_BYTES = 1 << 16
_LONGEST_JOINED = 1 << 20


class Strings(NamedTuple):
    """The i-th is the UTF-8 in `data[starts[i] : ends[i]]`. A null one has the end -1. `SLACK` bytes follow them."""

    data: Bytes
    starts: Longs
    ends: Longs


def strings_in(buffers: TextBuffers) -> Strings:
    """A view, which the next run of their table overwrites."""
    return Strings(buffers.data.rows, buffers.starts.rows, buffers.ends.rows)


def buffers_of(strings: Strings) -> TextBuffers:
    return TextBuffers(Buffer(strings.data), Buffer(strings.starts), Buffer(strings.ends))


def strings_by_run(rows: Rows) -> tuple[pa.Array, Array]:
    """The strings of the first column, out of any lists; and where each run starts among them, and the last ends."""
    column = rows.text[0]
    runs = np.array([0, len(column)]) if rows.runs is None else rows.runs
    if not isinstance(column, pa.LargeListArray):
        return column, runs
    return column.flatten(), np.append(0, column.value_lengths().fill_null(0).to_numpy().cumsum())[runs]


def whole_texts(rows: Rows) -> pa.Array:
    """The pieces of each run, joined. A very long text is left in parts, as learning writes out all of its n-grams."""
    pieces, runs = strings_by_run(rows)
    pieces = pieces.fill_null("")
    ends = np.cumsum(pc.binary_length(pieces).to_numpy())
    starts = np.append(0, ends)[runs[:-1]].repeat(np.diff(runs))
    edges = np.union1d(runs, np.flatnonzero(np.diff((ends - starts) // _LONGEST_JOINED) > 0) + 1)
    return mended(pc.binary_join(pa.LargeListArray.from_arrays(edges, pieces), pa.scalar("", pieces.type)))


def chunks_of(column: pa.Array, strings: TextBuffers) -> Iterator[Array]:
    """Put each chunk of a column's strings in `strings`, and give the row that each of them is from.

    Chunks are small, as learning writes out every n-gram of one.
    """
    is_lists = isinstance(column, pa.LargeListArray)
    flat = column.flatten() if is_lists else column
    rows = np.arange(len(column))
    if is_lists:
        rows = rows.repeat(column.value_lengths().fill_null(0).to_numpy())
    ends = np.cumsum(pc.binary_length(flat).fill_null(0).to_numpy())
    edges = np.union1d(np.flatnonzero(np.diff(ends // _LEARNING_BYTES)) + 1, [0, len(flat)])
    for first, last in pairwise(edges.tolist()):
        strings.set(flat[first:last])
        yield rows[first:last]
