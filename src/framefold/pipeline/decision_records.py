"""Decisions as records: the raw bytes of each, which a `Decision` keeps.

A record has its fields of fixed size, then the bytes of its key, and then those of any kept columns.
"""

import ctypes
from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefold._support.kernels import Bytes, Ints, Longs, Of, Out
from framefold._support.kernels.memory import move_bytes, set_word
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, step
from framefold.engine.arrival_buffers import Text
from framefold.engine.slots import Arena, SlotBytes
from framefold.parts import WINDOW, Array
from framefold.parts.decision_buffers import DecisionBuffers, KeptColumns

Source = Callable[[DecisionBuffers], Buffer]
"""Picks one of a block's buffers."""
LABEL: Source = attrgetter("label")
COUNT, BYTES, FIRST_LABEL = range(3)
"""The words of `Records.summary`."""


class RecordLayout:
    def __init__(self) -> None:
        self.places: dict[Source, int] = {}
        self.kept_places: dict[str, int] = {}
        """For each kept column, the offset of two int64: where its value starts and ends. A null's end is -1."""
        self.fixed_bytes = 0
        """What precedes the key."""

    def place(self, source: Source, size: int) -> int:
        """Where a record has its row of this buffer, which takes so many bytes."""
        if source not in self.places:
            self.places[source] = self.fixed_bytes
            self.fixed_bytes += size
        return self.places[source]

    def place_kept(self, name: str) -> int:
        self.kept_places[name] = self.fixed_bytes
        self.fixed_bytes += 16
        return self.kept_places[name]


class _SlicedBytes(Buffer):
    """A slice of its `text` is a copy as `bytes`, which takes a third of the time that NumPy would."""

    __slots__ = ("text",)
    text: Any

    def _point_at(self, array: NDArray[Any], length: int, capacity: int) -> None:
        super()._point_at(array, length, capacity)
        self.text = (ctypes.c_char * len(array)).from_buffer(array.data)


class Records:
    """Those that have not been taken yet. To drop them, set the COUNT of `summary` to 0."""

    def __init__(self, layout: RecordLayout, keys: SlotBytes, has_keys: bool) -> None:
        self._layout, self._keys, self._has_keys = layout, keys, has_keys
        self.data = _SlicedBytes.empty(np.uint8)
        self._starts = Buffer.empty(np.int64)
        self._labels = Buffer.empty(np.int32)
        self._summary = np.zeros(3, np.int64)
        self.summary = self._summary.data
        """Python reads this faster than an array, and it is all that one decision needs beside its bytes."""

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        fixed_bytes = self._layout.fixed_bytes
        outputs = self._summary, self._starts, self._labels, self.data
        kept = decisions.kept or KeptColumns.empty({})
        kept_bytes = Buffer.empty(np.int64)
        for i, name in enumerate(self._layout.kept_places):
            is_first = i == 0
            steps.add(_measure_kept, kept.texts[name], kept.places, is_first, kept_bytes)
        steps.add(_start_records, decisions, self._keys, self._has_keys, fixed_bytes, kept_bytes, *outputs)
        for name, offset in self._layout.kept_places.items():
            steps.add(_fill_kept, kept.texts[name], kept.places, offset, self._starts, kept_bytes, self.data)
        for source, offset in self._layout.places.items():
            steps.add(_fill_field, source(decisions), offset, self._starts, self.data)

    def all_labels(self) -> list[int]:
        labels: list[int] = self._labels.rows.tolist()
        return labels

    def all_records(self) -> list[bytes]:
        text, edges = self.data.text, [*self._starts.rows.tolist(), self.summary[BYTES]]
        return [text[start:end] for start, end in pairwise(edges)]


class _Block(NamedTuple):
    windows: Annotated[Array, Of(WINDOW)]
    label: Ints


@step
def _start_records(
    block: _Block,
    keys: Arena,
    has_keys: bool,
    fixed_bytes: int,
    kept_bytes: Longs,
    summary: Out[Longs],
    all_starts: Grows[Longs],
    all_labels: Grows[Ints],
    all_data: Grows[Bytes],
) -> None:
    """Make room for a block's records, and copy their keys now, as slots may move before they are taken."""
    first, count = summary[COUNT], len(block.label)
    at = summary[BYTES] if first else 0
    end = at + count * fixed_bytes
    for row in range(count if has_keys else 0):
        end += keys.locations[block.windows[row].slot].length
    for size in kept_bytes:
        end += size
    starts = resized(all_starts, first + count)
    labels = resized(all_labels, first + count)
    data = resized(all_data, end)
    for row in range(count):
        starts[first + row] = at
        labels[first + row] = block.label[row]
        at += fixed_bytes
        if has_keys:
            key = keys.locations[block.windows[row].slot]
            move_bytes(data, at, keys.data, key.start, key.length)
            at += key.length
        at += kept_bytes[row] if len(kept_bytes) else 0
    summary[COUNT] = first + count
    summary[BYTES] = end
    if first + count:
        summary[FIRST_LABEL] = labels[0]


@step
def _fill_field(rows: RowBytes, offset: int, starts: Longs, data: Out[Bytes]) -> None:
    """Copy one field into the records that were just started."""
    first, size = len(starts) - len(rows), rows.shape[1]
    for row in range(len(rows)):
        move_bytes(data, starts[first + row] + offset, rows, row * size, size)


@step
def _measure_kept(text: Text, places: Longs, is_first: bool, results: Grows[Longs]) -> None:
    """Add up the bytes of each decision's kept values."""
    sizes = resized(results, len(places))
    for row in range(len(places)):
        size = max(text.ends[places[row]] - text.starts[places[row]], 0)
        sizes[row] = size if is_first else sizes[row] + size


@step
def _fill_kept(text: Text, places: Longs, offset: int, starts: Longs, room: Out[Longs], data: Out[Bytes]) -> None:
    """Copy one kept column into the records that were just started. `room` has the unfilled bytes that end each."""
    first = len(starts) - len(places)
    for row in range(len(places)):
        start = starts[first + row]
        end = starts[first + row + 1] if row + 1 < len(places) else len(data)
        is_null = text.ends[places[row]] < 0
        size = 0 if is_null else text.ends[places[row]] - text.starts[places[row]]
        at = end - room[row]
        move_bytes(data, at, text.data, text.starts[places[row]], size)
        set_word(data, start + offset, at - start)
        set_word(data, start + offset + 8, -1 if is_null else at - start + size)
        room[row] -= size
