"""A quick way in for one row given as a dict, as Arrow would cost far more than the rest of its push.

Python packs the values into memory that steps then read. It takes only *common* values, which are those of the usual
types that conversion would not reject. Any other row is left to conversion, and both ways must give the same result.
"""

import struct
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Doubles, Flags, Of
from framefold._support.kernels.addresses import address_of
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import StepTable, resized, step
from framefold.engine.arrival_buffers import FLOAT, ArrivalBuffers, NewArrivals
from framefold.engine.causes import TAKEN
from framefold.engine.clocks import LATEST
from framefold.engine.key_buffers import KEY_SEPARATOR
from framefold.engine.pieces import BURST
from framefold.engine.slots import record
from framefold.io.arrivals import ArrivalBuilder
from framefold.io.cells.columns import ColumnConverter
from framefold.io.cells.conversion import Converter
from framefold.io.cells.time_halves import is_midnight
from framefold.io.cells.time_text import nanoseconds_of
from framefold.io.cells.times import EPOCH, EPOCH_UTC, THIS_CENTURY, of_datetime
from framefold.io.cells.values import TEXTS
from framefold.io.cells.zones import utc_offset
from framefold.io.column_names import fields_of, names_time_of_day
from framefold.io.single_bursts import PackedBurst
from framefold.io.single_numbers import WHOLES, are_numbers, numbers_in, whole, with_nans
from framefold.io.single_texts import PackedKept, PackedText
from framefold.parts import Array
from framefold.parts.durations import NANOSECONDS

_FIELDS = record(
    "key",  # its number, or the length of its name
    "days",  # these four add up to the time
    "seconds",
    "microseconds",
    "nanoseconds",
    "serial",
    "ends",
)
_LONGEST_NAME = 256
_LONGEST_TEXT = 2**16
_FLAGS = {None: 0, False: 0, True: 1}


class _Row(NamedTuple):
    """What has been packed, and how to read it."""

    fields: Annotated[Array, Of(_FIELDS)]
    readings: Doubles
    name: Bytes
    is_numbered: Flags
    longest_name: int
    earliest: int
    has_time: bool
    has_serial: bool
    has_end: bool


class SingleRows:
    def __init__(self, converter: Converter, builder: ArrivalBuilder, arrivals: ArrivalBuffers) -> None:
        given, conventions = builder.input, converter.conventions
        self._builder, self._arrivals = builder, arrivals
        self._columns = {name: converter.columns[there] for name, there in builder.names.items()}
        self._needed = list(converter.columns)
        self._time, self._serial, self._end = (n and builder.names[n] for n in (given.time, given.serial, given.end))
        self._has_fields = bool(given.key or given.time or given.serial or given.end)
        self._numbers = [(builder.names[name], width) for name, width in builder.vectors.items()]
        self._readings = _reader_of(self._numbers)
        bursts = [builder.names[name] for name in builder.burst]
        self._burst = PackedBurst(bursts, builder.burst_shape) if bursts else None
        longest = min(_LONGEST_TEXT, builder.limits.row_bytes // max(len(arrivals.texts), 1))
        self._kept = {name: PackedKept(self._columns[name], longest) for name in builder.kept}
        self._texts = [*(PackedText(self._columns[name], longest) for name in builder.texts), *self._kept.values()]
        self._defaults = {c.name: c.need.default for c in self._columns.values() if c.need.is_optional}
        self._lacking_defaults: tuple[Any, ...] = ()
        """The field names of the latest row that was checked and truly lacked some optional columns, in any spelling.
        The next row with the same names needs no check."""
        self._scale = NANOSECONDS.get(given.time_unit or "", 0)
        self._zone = conventions.zone
        self._reads_iso = conventions.time_format is None
        self._text_tick = NANOSECONDS[self._columns[given.time].text_time_unit] if given.time else 1

        size = _FIELDS.itemsize
        memory, readings = np.zeros(size + _LONGEST_NAME, np.uint8), np.zeros(arrivals.width)
        self._pack_fields = partial(struct.Struct(f"{size // 8}q{_LONGEST_NAME}s").pack_into, memory.data, 0)
        self._pack_readings = partial(struct.Struct(f"{len(readings)}d").pack_into, readings.data, 0)
        self._row = _Row(
            fields=memory[:size].view(_FIELDS),
            name=memory[size:],
            readings=readings,
            is_numbered=np.zeros(1, np.bool_),
            longest_name=min(_LONGEST_NAME, builder.limits.row_bytes),
            earliest=THIS_CENTURY.start if conventions.dated else -LATEST,
            has_time=bool(given.time),
            has_serial=bool(given.serial),
            has_end=bool(given.end),
        )
        self._keys: list[tuple[ColumnConverter, pa.DataType]] = []
        self._named_key = self._numbered_key = ""
        """The column, where just one makes the key."""
        self._is_ready = False

    def add_steps(self, steps: StepTable) -> None:
        """From what was packed to arrivals. The steps pause at a value that is not a common one."""
        arrivals = self._arrivals
        cells = [name for name in arrivals.texts if name != BURST]
        for packed, name in zip(self._texts, cells, strict=True):
            packed.add_steps(steps, arrivals, name)
        if self._burst:
            self._burst.add_steps(steps, arrivals)
        with steps.when(_read_row, self._row, arrivals):
            steps.pause()

    def follow_types(self) -> None:
        """Call this whenever the builder's types have changed. Rows that would change them are not common."""
        builder = self._builder
        self._keys = [(self._columns[name], builder.types[f"key/{name}"]) for name in builder.input.key]
        self._named_key = self._numbered_key = ""
        if len(self._keys) == 1:
            column, kind = self._keys[0]
            self._named_key = column.name if kind == pa.string() and column.need.holds == "key" else ""
            self._numbered_key = column.name if kind == pa.int64() else ""
        self._row.is_numbered[0] = bool(self._numbered_key)
        for name, text in zip(builder.texts, self._texts, strict=False):  # the kept columns come last
            text.is_list = builder.types.get(f"text/{name}") == TEXTS
            text.plain_type = None if text.is_list or text.normaliser else str
        for name, kept in self._kept.items():
            kept.set_type(builder.types[f"keep/{name}"])
        self._is_ready = builder.takes_cells_as_they_are(self._columns)

    def pack(self, row: Mapping[str, Any]) -> bool:
        """Pack a row for the steps, or give False if it needs conversion.

        The commonest values are handled in line, because one Python call costs as much as ten compiled steps.
        """
        if not self._is_ready:
            return False
        try:
            if self._defaults:
                row = self._with_defaults(row)

            if self._has_fields:
                key, name = 0, b""
                if self._named_key:
                    text = row[self._named_key]
                    is_normal = type(text) is str and text.isascii() and text.strip() == text and text
                    name = text.encode() if is_normal else self._name(row)
                    key = len(name)
                elif self._numbered_key:
                    key = row[self._numbered_key]
                    key = key if type(key) is int else whole(key)
                elif self._keys:
                    name = self._name(row)
                    key = len(name)

                days = seconds = microseconds = nanoseconds = 0
                if self._time:
                    time = row[self._time]
                    if type(time) is datetime and not self._zone:
                        since = time - (EPOCH if time.tzinfo is None else EPOCH_UTC)
                        days, seconds, microseconds = since.days, since.seconds, since.microseconds
                        if not seconds and self._may_lack_time_of_day(row):
                            return False
                    elif isinstance(time, datetime) and is_midnight(time) and self._may_lack_time_of_day(row):
                        return False
                    else:
                        nanoseconds = time * self._scale if type(time) is int and self._scale else self._instant(time)

                serial = 0
                if self._serial:
                    serial = row[self._serial]
                    serial = serial if type(serial) is int else whole(serial)
                ends = _FLAGS[row[self._end]] if self._end else 0
                pack_fields = self._pack_fields  # Python calls a local name sooner than an attribute that is no method
                pack_fields(key, days, seconds, microseconds, nanoseconds, serial, ends, name)

            if self._numbers:
                readings_of, pack_readings = self._readings, self._pack_readings
                readings = readings_of(row)
                pack_readings(*(readings if are_numbers(map(type, readings)) else with_nans(readings)))
            if self._burst:
                self._burst.pack(row)
            for column in self._texts:
                text = row[column.name]
                if type(text) is column.plain_type:
                    encoded = text.encode()
                    column.size_memory[0] = size = len(encoded)
                    column.memory[:size] = encoded
                else:
                    column.pack(text)
        except Exception:  # the conversion meets the same value, and says what is wrong with it
            return False
        return True

    def _with_defaults(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        filled = {**self._defaults, **row}
        if len(filled) > len(row) and tuple(row) != self._lacking_defaults:
            is_nested = any("." in name for name in self._defaults)
            if is_nested or not fields_of(row, self._needed).keys() <= row.keys():
                raise LookupError
            self._lacking_defaults = tuple(row)
        for name, default in self._defaults.items():
            if filled[name] is None:
                filled[name] = default
        return filled

    def _may_lack_time_of_day(self, row: Mapping[str, Any]) -> bool:
        return any(names_time_of_day(name) for name in row if name != self._time)

    def _name(self, row: Mapping[str, Any]) -> bytes:
        return KEY_SEPARATOR.join([_key_part(row[column.name], column, kind) for column, kind in self._keys])

    def _instant(self, time: Any) -> int:
        if type(time) is str and time[4:5] == time[7:8] == "-" and ":" in time and self._reads_iso:
            text, time = time, datetime.fromisoformat(time)
            instant = nanoseconds_of(time, text) // self._text_tick * self._text_tick  # type: ignore[operator]
        elif isinstance(time, float) and self._scale >= 1000:
            instant = round(float(time) * (self._scale // 1000)) * 1000
        elif type(time) is datetime:
            instant = of_datetime(time)
        elif type(time) in WHOLES and self._scale:
            instant = int(time) * self._scale
        elif isinstance(time, datetime) and hasattr(time, "nanosecond") and not self._zone:  # pandas
            instant = of_datetime(time) + time.nanosecond
        else:
            raise TypeError
        if self._zone and type(time) is datetime and time.tzinfo is None:
            instant -= utc_offset(time, self._zone) * 10**9  # type: ignore[operator]
        return instant


def _reader_of(columns: list[tuple[str, int]]) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
    """What takes all the readings from a row, given the name and width of each column."""
    if len(columns) > 1 and all(width == 1 for _, width in columns):
        return itemgetter(*[name for name, _ in columns])

    def readings_of(row: Mapping[str, Any]) -> tuple[Any, ...]:
        readings: list[Any] = []
        for name, width in columns:
            if width == 1:
                readings.append(row[name])
            else:
                readings += numbers_in(row[name], width)
        return tuple(readings)

    return readings_of


def _key_part(key: Any, column: ColumnConverter, kind: pa.DataType) -> bytes:
    if isinstance(key, str) and pa.types.is_string(kind):
        return (column.normaliser(key) if column.normaliser else key).encode()  # type: ignore[union-attr]
    if not pa.types.is_int64(kind):
        raise TypeError
    return b"%d" % whole(key)


@step
def _read_row(row: _Row, arrivals: NewArrivals) -> bool:
    """True if a value turns out not to be a common one."""
    fields = row.fields[0]
    is_numbered = row.is_numbered[0]
    if not is_numbered and fields.key > row.longest_name:
        return True
    if row.has_time:
        if abs(fields.days) > LATEST // (86_400 * 10**9):
            return True
        time = ((fields.days * 86_400 + fields.seconds) * 10**6 + fields.microseconds) * 1000 + fields.nanoseconds
        if not row.earliest <= time <= LATEST:
            return True
        resized(arrivals.times, 1)[0] = time
    if row.has_serial:
        resized(arrivals.serials, 1)[0] = fields.serial
    if row.has_end:
        resized(arrivals.ends, 1)[0] = fields.ends
    resized(arrivals.verdicts, 1)[0] = TAKEN
    resized(arrivals.sizes, 0)

    keys = arrivals.keys
    if is_numbered:
        resized(keys.numbers, 1)[0] = fields.key
    else:
        resized(keys.numbers, 0)
        resized(keys.codes, 0)
        move_bytes(resized(keys.data, fields.key), 0, row.name, 0, fields.key)
        offsets = resized(keys.offsets, 2)
        offsets[0] = 0
        offsets[1] = fields.key

    column = resized(arrivals.columns, 1)[0]
    column.address = address_of(row.readings)
    column.kind = FLOAT
    column.size = 8
    column.width = len(row.readings)
    column.validity = 0
    return False
