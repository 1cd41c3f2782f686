"""The text and kept values of a single row, packed for the steps of `single_rows`."""

from typing import Any

import numpy as np
import pyarrow as pa

from framefold._support.cut_characters import encoded_piece
from framefold._support.kernels import Bytes, Flags, Longs, Out
from framefold._support.kernels.addresses import address_of, zero_at
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import StepTable, resized, step
from framefold.engine.arrival_buffers import ArrivalBuffers, NewText
from framefold.io.cells.columns import ColumnConverter
from framefold.io.cells.objects import as_array
from framefold.io.single_numbers import whole
from framefold.parts.buffers import SLACK
from framefold.parts.cell_bytes import as_bytes

_NULL = -1
"""The size of a null text."""
_AFTER_ITEM = 0xFF
"""What follows each text of a list. No UTF-8 has this byte."""
_FLOATS = (pa.float32(), pa.float64())
_PYTHON_TYPES = {pa.string(): str, pa.int64(): int, pa.float64(): float, pa.bool_(): bool}
_PLAIN_FLOATS = (1e-4, 1e10)
"""Between these sizes, Python and Arrow both write a number with no exponent."""


class PackedText:
    """The memory for one column of text."""

    def __init__(self, column: ColumnConverter, most_bytes: int) -> None:
        self.name, self.normaliser = column.name, column.normaliser
        self._may_cut_characters = column.need.may_cut_characters and not column.normaliser
        self.data, self.size = np.empty(most_bytes, np.uint8), np.zeros(1, np.int64)
        self.memory, self.size_memory = self.data.data, self.size.data
        self.is_list = False
        self.plain_type: type[str] | None = None
        """Of the cells that are packed just as they are."""

    def add_steps(self, steps: StepTable, arrivals: ArrivalBuffers, cell: str) -> None:
        steps.add(_read_text, self.data, self.size, arrivals.are_lists[cell], arrivals.texts[cell])

    def pack(self, cell: Any) -> None:
        if self.is_list:
            items = self._items(cell)
            encoded: bytes | None = b"\xff".join(items) + b"\xff" if items else b""
        else:
            encoded = self._encoded(cell)
        self.size_memory[0] = _NULL if encoded is None else len(encoded)
        if encoded:
            self.memory[: len(encoded)] = encoded

    def _items(self, cell: Any) -> list[Any]:
        if cell is not None and type(cell) not in (list, tuple):
            raise TypeError
        if not cell:
            return []
        are_plain = type(cell[0]) is str and not self.normaliser
        return list(map(str.encode if are_plain else self._encoded, cell))

    def _encoded(self, text: Any) -> bytes | None:
        if text is None:
            return None
        if self._may_cut_characters and type(text) is bytes:
            return encoded_piece(text)
        written = text if isinstance(text, str) else str(whole(text))
        normal = self.normaliser(written) if self.normaliser else written
        return None if normal is None else normal.encode()


class PackedKept(PackedText):
    """The memory for one kept column, whose values are packed as `cell_bytes` would write them."""

    def __init__(self, column: ColumnConverter, most_bytes: int) -> None:
        super().__init__(column, most_bytes)
        self._takes_null = column.need.holds == "any"
        self.set_type(pa.null())

    def set_type(self, kind: pa.DataType) -> None:
        self._kind = kind
        self._python_type = _PYTHON_TYPES.get(kind)
        self.plain_type = str if self._python_type is str else None

    def _encoded(self, value: Any) -> bytes | None:
        if value is None and self._takes_null:
            return None
        if type(value) is self._python_type:
            if type(value) is bool:
                return b"true" if value else b"false"
            if type(value) is int:
                return b"%d" % whole(value)
            if type(value) is float and (_PLAIN_FLOATS[0] <= abs(value) < _PLAIN_FLOATS[1] or not value):
                return repr(value).removesuffix(".0").encode()
        column = as_array([value], nan_is_null=self._kind not in _FLOATS)
        if column.type != self._kind:
            raise TypeError  # which leaves the row to conversion
        encoded: bytes | None = as_bytes(column)[0].as_py()
        return encoded


@step
def _read_text(packed: Out[Bytes], sizes: Longs, are_lists: Flags, text: NewText) -> None:
    """Move the text, so that none stays where it was packed."""
    size = max(sizes[0], 0)
    count = 0 if are_lists[0] else 1
    for at in range(size if are_lists[0] else 0):
        count += packed[at] == _AFTER_ITEM
    data = resized(text.data, size + SLACK)
    starts = resized(text.starts, count)
    ends = resized(text.ends, count)
    lists = resized(text.lists, 2 if are_lists[0] else 0)
    move_bytes(data, 0, packed, 0, size)
    zero_at(address_of(packed), size)
    if not are_lists[0]:
        starts[0] = 0
        ends[0] = sizes[0]
        return
    lists[0] = 0
    lists[1] = count
    at = 0
    for item in range(count):
        starts[item] = at
        while data[at] != _AFTER_ITEM:
            at += 1
        ends[item] = at
        at += 1
