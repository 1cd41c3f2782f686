"""Checking one row given as a dict. Common values stay clear of Arrow, which costs more than the rest of a push."""

from array import array
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.admit.batches import NO_NAME, Door
from framefold.admit.times import of_datetime
from framefold.admit.values import TEXT, Fault
from framefold.errors import DataError, suggest
from framefold.parts import Array, Ragged
from framefold.windows.clocks import LATEST
from framefold.windows.intake import NO_ENDS, Arrivals
from framefold.windows.keys import KeyColumn
from framefold.windows.pieces import NO_TIMES, Block
from framefold.windows.settings import NANOSECONDS

_FLAGS = np.zeros(1, np.uint8), np.ones(1, np.uint8)
_KEYLESS = KeyColumn(NO_NAME)


class _Uncommon(Exception):
    """A value that the door for batches must judge."""


class RowDoor:
    def __init__(self, door: Door) -> None:
        self._door, given, names = door, door.input, door.names
        self._keys = [(names[name], f"key/{name}") for name in given.key]
        self._time, self._serial, self._end = (name and names[name] for name in (given.time, given.serial, given.end))
        self._numbers = [(names[name], width) for name, width in door.widths.items()]
        self._scalars = [name for name, _ in self._numbers] if set(door.widths.values()) == {1} else None
        self._texts = [(names[name], f"text/{name}") for name in door.texts]
        self._kept = [(names[name], f"keep/{name}") for name in door.kept]
        self._scale = NANOSECONDS.get(given.time_unit or "")

    def admit(self, row: Mapping[str, Any]) -> tuple[Arrivals, list[Fault]]:
        if self._door.settled and not self._door.burst:
            try:
                return self._common(row), []
            except (_Uncommon, KeyError, TypeError, ValueError, OverflowError, pa.ArrowException):
                pass
        return self._door.admit(self._as_batch(row))

    def _common(self, row: Mapping[str, Any]) -> Arrivals:
        types = self._door.types
        keys = _KEYLESS
        if self._keys:
            name = b"\xff".join([_key(row[there], types[cell]) for there, cell in self._keys])
            keys = KeyColumn(Ragged(np.frombuffer(name, np.uint8), np.array((0, len(name)))))
        times = np.array((self._instant(row[self._time]),)) if self._time else NO_TIMES
        serials = np.frombuffer(array("q", (row[self._serial],)), np.int64) if self._serial else NO_TIMES
        ends = _FLAGS[row[self._end] or 0] if self._end and row[self._end] in (None, 0, 1) else NO_ENDS
        if self._end and ends is NO_ENDS:
            raise _Uncommon
        cells = {cell: self._text(row[there], types.get(cell)) for there, cell in self._texts}
        for there, cell in self._kept:
            cells[cell] = pa.array((row[there],))
            if cells[cell].type != types[cell]:
                raise _Uncommon
        rows = Block(1, (self._readings(row),), cells)
        return Arrivals(keys, times, serials, NO_TIMES, ends, np.zeros(1, np.uint8), rows, None, types)

    def _readings(self, row: Mapping[str, Any]) -> Array:
        if self._scalars:
            readings = [row[name] for name in self._scalars]
        else:
            readings = []
            for name, width in self._numbers:
                if width > 1 and (len(row[name]) != width or not isinstance(row[name], list | tuple | np.ndarray)):
                    raise _Uncommon
                readings.extend(row[name] if width > 1 else (row[name],))
        try:
            doubles = array("d", readings)
        except TypeError:
            doubles = array("d", [np.nan if reading is None else reading for reading in readings])
        return np.ndarray((1, len(readings)), np.float64, doubles)

    def _instant(self, time: Any) -> int:
        if type(time) is str and len(time.partition(".")[2].partition("+")[0]) <= 7:  # datetime drops nanoseconds
            time = datetime.fromisoformat(time) if time[4:5] == time[7:8] == "-" else None
        if type(time) is datetime:
            instant = of_datetime(time)
        elif type(time) is int and self._scale:
            instant = time * self._scale
        elif type(time) is float and self._scale and self._scale >= 1000:
            instant = round(time * (self._scale // 1000)) * 1000
        elif isinstance(time, datetime) and hasattr(time, "nanosecond"):  # pandas
            instant = of_datetime(time) + time.nanosecond
        else:
            raise _Uncommon
        if not -LATEST <= instant <= LATEST:
            raise _Uncommon
        return instant

    def _text(self, text: Any, kind: Any) -> Any:
        if type(text) is not str or 4 * len(self._texts) * len(text) > self._door.limits.row_bytes or kind not in _FLAT:
            raise _Uncommon
        return pa.array((text,), TEXT)

    def _as_batch(self, row: Mapping[str, Any]) -> Any:
        if not hasattr(row, "keys"):
            raise DataError(f"expected a dict of a row's values, found {type(row).__name__}.")
        columns = {}
        for name in self._door.names.values():
            if name not in row:
                hint = suggest(name, map(str, row.keys()))
                raise DataError(f'no column "{name}".{hint} Give None for a missing reading.')
            try:
                columns[name] = pa.array([row[name]], from_pandas=True)
            except (pa.ArrowException, OverflowError, TypeError, ValueError):
                raise DataError(f'column "{name}": cannot use {row[name]!r:.80}. Give a plain value.') from None
        return pa.record_batch(columns)


_FLAT = (None, TEXT)
_STRING, _INT64 = pa.string(), pa.int64()


def _key(key: Any, kind: Any) -> bytes:
    if type(key) is str and kind == _STRING:
        return key.encode()
    if type(key) is int and kind == _INT64 and -(2**63) <= key < 2**63:
        return b"%d" % key
    raise _Uncommon
