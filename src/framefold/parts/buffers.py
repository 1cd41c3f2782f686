"""What compiled parts take and give: the buffers that stand for `Rows`, for frames and for bags.

Each has `get`, which copies its contents out as a Python part would have them, and `set`, which takes such contents.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from framefold._support.steps import Buffer
from framefold.parts.base import Array, Layout, Ragged
from framefold.parts.frames import Rows
from framefold.parts.transform import Transformed

SLACK = 16
"""How many spare bytes follow the last string, as kernels read up to this many at a time."""
_TEXT = pa.large_string()


def longs() -> Buffer:
    return Buffer.empty(np.int64)


@dataclass(slots=True)
class TextBuffers:
    """A column of text. The i-th string is the UTF-8 in `data[starts[i] : ends[i]]`, and a null one has the end -1.

    The strings lie in order, and `SLACK` bytes follow them.
    """

    data: Buffer = field(default_factory=lambda: Buffer.empty(np.uint8))
    starts: Buffer = field(default_factory=longs)
    ends: Buffer = field(default_factory=longs)
    lists: Buffer = field(default_factory=longs)
    """Where each row's strings start, and the last row's end, if cells are lists. Empty if each row has one string."""
    null_lists: Buffer = field(default_factory=lambda: Buffer.empty(np.bool_))
    """Which rows have a null in place of a list. Empty if none has."""

    def get(self) -> pa.Array:
        starts, ends = self.starts.rows, self.ends.rows
        is_null = ends < 0
        edges = np.append(np.column_stack([starts, np.where(is_null, starts, ends)]), len(self.data))
        data = pa.py_buffer(self.data.copy())
        with_gaps = pa.Array.from_buffers(_TEXT, 2 * len(starts), [None, pa.py_buffer(edges), data])
        strings = with_gaps.take(pa.array(2 * np.arange(len(starts)), mask=is_null))
        if not len(self.lists):
            return strings
        nulls = pa.array(self.null_lists.rows) if len(self.null_lists) else None
        return pa.LargeListArray.from_arrays(pa.array(self.lists.copy()), strings, mask=nulls)

    def clear(self) -> None:
        for buffer in (self.data, self.starts, self.ends, self.lists, self.null_lists):
            buffer.clear()

    def set(self, column: pa.Array) -> None:
        """From a large_string, or a large_list of it."""
        self.lists.clear()
        self.null_lists.clear()
        if isinstance(column, pa.LargeListArray):
            lengths = column.value_lengths().fill_null(0).to_numpy()
            self.lists.rows = np.concatenate([[0], lengths.cumsum()])
            if column.null_count:
                self.null_lists.rows = column.is_null().to_numpy(zero_copy_only=False)
            column = column.flatten()
        if column.type != _TEXT:
            raise TypeError(f"expected {_TEXT}, found {column.type}")
        _, offset_buffer, data_buffer = column.buffers()
        offsets = np.zeros(1, np.int64)
        if len(column):
            offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1, 8 * column.offset)
        used = memoryview(data_buffer or b"")[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        self.data.rows = np.frombuffer(bytearray().join((used, bytes(SLACK))), np.uint8)
        self.starts.rows = offsets[:-1]
        self.ends.rows = offsets[1:]
        if column.null_count:
            self.ends.rows = np.where(column.is_null().to_numpy(zero_copy_only=False), -1, offsets[1:])


_OPTIONAL_ARRAYS = ("ends", "times", "state", "run", "ticks", "taps", "positions")


@dataclass(slots=True)
class RowBuffers:
    """The fields of `Rows`. A field that is None when the table is built stays None."""

    numbers: Buffer
    text: tuple[TextBuffers, ...] = ()
    ends: Buffer | None = None
    times: Buffer | None = None
    state: Buffer | None = None
    run: Buffer | None = None
    ticks: Buffer | None = None
    taps: Buffer | None = None
    starts: Buffer | None = None
    """For a compiled transform, whose `state` has a row for each key: which rows must first zero that, as they start
    a run. `state_start` does so."""
    positions: Buffer | None = None
    may_wait: Buffer | None = None
    """For frames that close runs: which rows may leave their frames to a later row or tick among these, as no decision
    comes between. It may be empty."""

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Buffers that share the memory of these rows."""
        arrays = {name: array for name in _OPTIONAL_ARRAYS if (array := getattr(rows, name)) is not None}
        text = tuple(TextBuffers() for _ in rows.text)
        for buffers, column in zip(text, rows.text, strict=True):
            buffers.set(column)
        if rows.run is not None:
            arrays["starts"] = np.zeros(len(rows.run), np.bool_)  # as each run has a row of state of its own
        numbers = Buffer(np.asarray(rows.numbers, np.float64))
        return cls(numbers, text, **{name: Buffer(array) for name, array in arrays.items()})

    @property
    def each_frame(self) -> Buffer:
        """A buffer that has a row for each frame that is asked for."""
        return self.ends or self.numbers

    def get(self) -> Rows:
        """The state is not a copy, as a part changes it in place."""
        buffers = {name: buffer for name in _OPTIONAL_ARRAYS if (buffer := getattr(self, name))}
        arrays = {name: buffer.rows if name == "state" else buffer.copy() for name, buffer in buffers.items()}
        return Rows(self.numbers.copy(), tuple(column.get() for column in self.text), **arrays)


@dataclass(slots=True)
class TransformedBuffers:
    """The fields of `Transformed`. All but `numbers` and `text` are int64."""

    numbers: Buffer
    """It has a row for each that is given, even where it has no columns."""
    text: tuple[TextBuffers, ...] = ()
    source: Buffer | None = None
    times: Buffer | None = None
    watermarks: Buffer | None = None

    def get(self) -> Transformed:
        source, times, watermarks = (
            each.copy() if each else None for each in (self.source, self.times, self.watermarks)
        )
        return Transformed(self.numbers.copy(), tuple(column.get() for column in self.text), source, times, watermarks)

    def set(self, result: Transformed) -> None:
        """A field that the result lacks is left empty."""
        self.numbers.rows = np.asarray(result.numbers, np.float64)
        for buffers, column in zip(self.text, result.text, strict=True):
            buffers.set(column)
        for name in ("source", "times", "watermarks"):
            if buffer := getattr(self, name):
                array = getattr(result, name)
                buffer.rows = np.empty(0, np.int64) if array is None else array


@dataclass(slots=True)
class FrameBuffers:
    """The frames that some rows made."""

    values: Buffer
    """A block, as the `Layout` describes. Numbers are float64."""
    offsets: Buffer = field(default_factory=longs)
    """Where each row's frames start, and the last row's end. Empty if each row has just one."""

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        shape = () if layout.kind == "tokens" else (layout.size,)
        return cls(Buffer.empty(np.float64 if layout.kind == "numbers" else np.int32, *shape))

    def get(self) -> Array | Ragged:
        return Ragged(self.values.copy(), self.offsets.copy()) if len(self.offsets) else self.values.copy()

    def set(self, values: Array, offsets: Array | None) -> None:
        self.values.rows = values.astype(self.values.dtype, copy=False)
        self.offsets.rows = np.empty(0, np.int64) if offsets is None else offsets


@dataclass(slots=True)
class BagBuffers:
    """Bags in compressed sparse rows, with SciPy's names. The indices of each bag are sorted."""

    size: int
    """How many different codes there are."""
    indptr: Buffer = field(default_factory=longs)
    indices: Buffer = field(default_factory=lambda: Buffer.empty(np.int32))
    data: Buffer = field(default_factory=lambda: Buffer.empty(np.float64))

    @classmethod
    def of(cls, bags: Any) -> Self:
        """From a SciPy CSR array."""
        indptr, indices = np.asarray(bags.indptr, np.int64), np.asarray(bags.indices, np.int32)
        return cls(bags.shape[1], Buffer(indptr), Buffer(indices), Buffer(np.asarray(bags.data, np.float64)))

    def __len__(self) -> int:
        return max(len(self.indptr) - 1, 0)

    def __bool__(self) -> bool:
        return True

    def get(self) -> Any:
        from scipy.sparse import csr_array

        # SciPy would widen all the indices to match 64-bit offsets.
        indptr = self.indptr.rows.astype(np.int32 if len(self.data) < 2**31 else np.int64)
        return csr_array((self.data.copy(), self.indices.copy(), indptr), shape=(len(self), self.size))


def block_buffers(block: Any) -> Buffer | BagBuffers:
    """For a block of any `Layout`, or for totals."""
    if hasattr(block, "indptr"):
        return BagBuffers.of(block)
    are_codes = block.ndim == 1 or block.dtype == np.int32
    return Buffer(np.asarray(block, np.int32 if are_codes else np.float64))


def block_of(buffers: Buffer | BagBuffers) -> Any:
    """A copy, as a Python part would have it."""
    return buffers.copy() if isinstance(buffers, Buffer) else buffers.get()
