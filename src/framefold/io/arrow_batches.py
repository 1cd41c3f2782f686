"""A quick way in for an Arrow batch that needs no conversion: steps read it through Arrow's C data interface.

Python looks at each schema once, and the steps look at the values. A value is *common* if conversion would neither
change nor reject it. A batch with any other value is left to conversion (`io.cells`), and both ways must give the same
result.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from framefold._support.kernels import undispatched
from framefold._support.steps import Buffer, StepTable
from framefold.engine.arrival_buffers import COLUMN, FLOAT, SIGNED, UNSIGNED, ArrivalBuffers
from framefold.engine.clocks import LATEST
from framefold.engine.key_buffers import KeyBuffers
from framefold.engine.pieces import BURST
from framefold.io import arrow_steps
from framefold.io.arrivals import ArrivalBuilder
from framefold.io.cells.columns import ColumnConverter
from framefold.io.cells.conversion import Converter
from framefold.io.cells.names import normal_category
from framefold.io.cells.times import THIS_CENTURY
from framefold.io.cells.values import TEXT, is_number
from framefold.io.column_names import names_time_of_day
from framefold.parts import Array
from framefold.parts.buffers import TextBuffers, longs
from framefold.parts.cell_bytes import as_text_bytes
from framefold.parts.durations import NANOSECONDS

_OFFSET_BYTES = {pa.string(): 4, pa.large_string(): 8, pa.string_view(): arrow_steps.VIEW_BYTES}


class _NeedsConversionError(Exception):
    pass


class ArrowBatches:
    def __init__(self, converter: Converter, builder: ArrivalBuilder, arrivals: ArrivalBuffers) -> None:
        self._builder, self._arrivals, self._conventions = builder, arrivals, converter.conventions
        self._columns = {name: converter.columns[there] for name, there in builder.names.items()}
        self._is_usable = builder.takes_cells_as_they_are(self._columns)
        self._exported = np.zeros(1, arrow_steps.EXPORTED)
        self._address = self._exported.ctypes.data
        self._numbers = np.zeros(len(builder.vectors), arrow_steps.SOURCE)
        self._bursts = np.zeros(len(builder.burst), arrow_steps.SOURCE)
        self._keys = {name: np.zeros(1, arrow_steps.SOURCE) for name in builder.input.key}
        self._texts = {name: np.zeros(1, arrow_steps.SOURCE) for name in builder.texts}
        self._time, self._serial, self._end = (np.zeros(1, arrow_steps.SOURCE) for _ in range(3))
        self._kept = {name: np.zeros(1, arrow_steps.SOURCE) for name in builder.kept}
        self._kept_by_python: dict[str, int] = {}
        """The place among the columns of each kept cell that is not text. Python writes its values as bytes."""
        self._is_settled = self._fits = False
        self._schema = pa.schema([])
        """The schema of the latest batch. `_fits` says whether the steps have been set up to read it."""

    def add_steps(self, steps: StepTable) -> None:
        """From what was exported to arrivals. The steps pause at a value that is not a common one."""
        if not self._is_usable:
            return
        self._release = undispatched(arrow_steps.release)
        given, arrivals, batch = self._builder.input, self._arrivals, self._exported
        with steps.when(arrow_steps.is_empty_or_elsewhere, batch):
            steps.pause()
        steps.add(arrow_steps.start_batch, batch, self._numbers, bool(self._texts or self._kept), arrivals)
        if given.key:
            self._add_keys(steps)
        if given.time:
            steps.add(arrow_steps.read_times, batch, self._time, arrivals.times)
        if given.serial:
            steps.add(arrow_steps.read_wholes, batch, self._serial, arrivals.serials)
        if given.end:
            steps.add(arrow_steps.read_flags, batch, self._end, arrivals.ends)
        for name, source in self._texts.items():
            self._add_texts(steps, source, self._columns[name], arrivals.texts[f"text/{name}"])
        for name, source in self._kept.items():
            with steps.when(arrow_steps.are_strings, source, True):
                self._add_texts(steps, source, self._columns[name], arrivals.texts[f"keep/{name}"])
        if self._builder.burst:
            shape, items = self._builder.burst_shape, np.zeros(1, COLUMN)
            steps.add(arrow_steps.read_bursts, batch, self._bursts, shape, items, arrivals, arrivals.texts[BURST])
        with steps.when(arrow_steps.has_uncommon_value, batch):
            steps.pause()

    def follow_types(self) -> None:
        """Call this whenever the builder's types have changed. Batches that would change them need conversion."""
        self._is_settled, self._fits, self._schema = True, False, pa.schema([])

    def export(self, batch: pa.RecordBatch) -> bool:
        """Hand a batch to the steps, or give False if it needs conversion.

        After True, the caller must keep the batch alive while the steps run, and then call `release`.
        """
        schema = batch.schema
        if not schema.equals(self._schema):
            self._fits = False  # in case this is interrupted
            self._schema = schema
            self._fits = self._is_usable and self._is_settled and self._find_sources(schema)
        if not self._fits:
            return False
        for cell, place in self._kept_by_python.items():
            if not self._builder.surely_fits(column := batch.column(place)):
                return False
            self._arrivals.texts[cell].set(as_text_bytes(column))
        batch._export_to_c_device(self._address)
        return True

    def release(self) -> None:
        self._release(self._address)
        for cell in self._kept_by_python:
            self._arrivals.texts[cell].clear()

    def _add_keys(self, steps: StepTable) -> None:
        """A key of one column of whole numbers stays a number. Any other becomes a name."""
        keys, (first, *others) = self._arrivals.keys, self._keys
        joined = KeyBuffers() if others else keys
        self._add_key_column(steps, first, joined, writes_digits=bool(others))
        for name in others:
            part, longer = KeyBuffers(), keys if name == others[-1] else KeyBuffers()
            self._add_key_column(steps, name, part, writes_digits=True)
            steps.add(arrow_steps.join_keys, joined, part, longer)
            joined = longer

    def _add_key_column(self, steps: StepTable, name: str, keys: KeyBuffers, writes_digits: bool) -> None:
        batch, source = self._exported, self._keys[name]
        with steps.when(arrow_steps.are_strings, source, True):
            self._add_strings(steps, source, self._columns[name], keys.data, keys.offsets)
            steps.add(arrow_steps.check_keys, batch, source, keys.offsets, self._builder.limits.row_bytes)
        with steps.when(arrow_steps.are_strings, source, False):
            steps.add(arrow_steps.read_wholes, batch, source, keys.numbers)
            if writes_digits:
                steps.add(arrow_steps.write_digits, keys.numbers, keys.data, keys.offsets)

    def _add_texts(self, steps: StepTable, source: Array, column: ColumnConverter, text: TextBuffers) -> None:
        offsets, takes_nulls, most_bytes = longs(), column.need.default is None, self._builder.limits.row_bytes
        self._add_strings(steps, source, column, text.data, offsets)
        sizes = self._arrivals.sizes
        steps.add(arrow_steps.read_texts, self._exported, source, offsets, takes_nulls, most_bytes, text, sizes)

    def _add_strings(
        self, steps: StepTable, source: Array, column: ColumnConverter, data: Buffer, offsets: Buffer
    ) -> None:
        steps.add(arrow_steps.read_strings, self._exported, source, data, offsets)
        if column.normaliser:
            steps.add(arrow_steps.check_names, self._exported, data, offsets, column.normaliser is normal_category)

    def _find_sources(self, schema: pa.Schema) -> bool:
        builder, given = self._builder, self._builder.input
        places = {name: schema.get_field_index(column.name) for name, column in self._columns.items()}
        if -1 in places.values():
            return False
        kinds = {name: schema.field(place).type for name, place in places.items()}

        def describe(source: Array, name: str, fields: Mapping[str, int]) -> None:
            source[0] = tuple(
                {"column": places[name], **fields}.get(field, 0) for field in arrow_steps.SOURCE.names or ()
            )

        try:
            for index, (name, width) in enumerate(builder.vectors.items()):
                describe(self._numbers[index:], name, _readings(kinds[name], width))
            for index, name in enumerate(builder.burst):
                describe(self._bursts[index:], name, _lists(kinds[name]))
            for name, source in self._keys.items():
                describe(source, name, _keys(kinds[name], builder.types[f"key/{name}"]))
            if given.time:
                beside = [field.name for field in schema if not _is_number_or_instant(field.type)]
                _require(bool(given.time_unit) or not any(map(names_time_of_day, beside)))
                describe(self._time, given.time, self._times(kinds[given.time]))
            if given.serial:
                describe(self._serial, given.serial, _wholes(kinds[given.serial]))
            if given.end:
                _require(pa.types.is_boolean(kinds[given.end]))
                describe(self._end, given.end, {})
            for name, source in self._texts.items():
                _require(builder.types.get(f"text/{name}") == TEXT)
                describe(source, name, _strings(kinds[name]))
            for name, source in self._kept.items():
                need = self._columns[name].need
                _require(need.holds != "flag" and need.default is None)
                describe(source, name, _kept(kinds[name], builder.types[f"keep/{name}"]))
        except _NeedsConversionError:
            return False
        others = [name for name, source in self._kept.items() if not source["offset_size"]]
        self._kept_by_python = {f"keep/{name}": places[name] for name in others}
        return True

    def _times(self, kind: pa.DataType) -> dict[str, int]:
        conventions = self._conventions
        if pa.types.is_timestamp(kind):
            _require(bool(kind.tz) or conventions.zone is None)
            return _wholes(pa.int64()) | {"scale": NANOSECONDS[kind.unit], "earliest": -LATEST}
        _require(conventions.time_unit is not None)
        earliest = THIS_CENTURY.start if conventions.dated else -LATEST
        numbers = _numbers(kind) if pa.types.is_float64(kind) else _wholes(kind)
        return numbers | {"scale": NANOSECONDS[conventions.time_unit or ""], "earliest": earliest}


def _require(is_common: bool) -> None:
    if not is_common:
        raise _NeedsConversionError


def _is_number_or_instant(kind: pa.DataType) -> bool:
    """Such a column cannot be a time of day that would have to be joined to the date in the time's column."""
    return is_number(kind) or pa.types.is_timestamp(kind)


def _wholes(kind: pa.DataType) -> dict[str, int]:
    _require(pa.types.is_integer(kind) and not pa.types.is_uint64(kind))
    return {"kind": SIGNED if pa.types.is_signed_integer(kind) else UNSIGNED, "size": kind.byte_width}


def _numbers(kind: pa.DataType) -> dict[str, int]:
    is_float = pa.types.is_float32(kind) or pa.types.is_float64(kind)
    return {"kind": FLOAT, "size": kind.byte_width} if is_float else _wholes(kind)


def _readings(kind: pa.DataType, width: int) -> dict[str, int]:
    if width == 1:
        return _numbers(kind) | {"width": 1}
    lists = _lists(kind)
    _require(lists.get("width", width) == width)
    return lists | {"width": width}


def _lists(kind: pa.DataType) -> dict[str, int]:
    if pa.types.is_fixed_size_list(kind):
        return _numbers(kind.value_type) | {"width": kind.list_size}
    _require(pa.types.is_list(kind) or pa.types.is_large_list(kind))
    return _numbers(kind.value_type) | {"offset_size": 4 if pa.types.is_list(kind) else 8}


def _strings(kind: pa.DataType) -> dict[str, int]:
    if pa.types.is_dictionary(kind):
        _require(not pa.types.is_dictionary(kind.value_type))
        return _wholes(kind.index_type) | _strings(kind.value_type)
    _require(not isinstance(kind, pa.BaseExtensionType) and kind in _OFFSET_BYTES)
    return {"offset_size": _OFFSET_BYTES[kind]}


def _keys(kind: pa.DataType, settled: pa.DataType) -> dict[str, int]:
    if pa.types.is_string(settled):
        return _strings(kind)
    _require(kind == settled)
    return _wholes(kind)


def _kept(kind: pa.DataType, settled: pa.DataType) -> dict[str, int]:
    if pa.types.is_string(settled):
        return _strings(kind)
    _require(kind == settled)
    return {}
