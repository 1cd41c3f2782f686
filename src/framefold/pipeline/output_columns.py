"""The columns of decisions. Each adds the steps that write it to a batch, and says how to read it from a record."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from operator import attrgetter
from struct import Struct
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from framefold._support.steps import Buffer, StepTable
from framefold.engine.key_buffers import KEY_SEPARATOR
from framefold.engine.settings import Window
from framefold.engine.slots import LOCATION, SlotBytes
from framefold.errors import FileError, StreamError
from framefold.io.building import filling
from framefold.io.building.builder import NO_SECTION, SLACK, VARYING, BatchBuilder, Node
from framefold.io.cells.times import EPOCH, EPOCH_UTC
from framefold.parts import WINDOW, Ragged
from framefold.parts.cell_bytes import buffers_of, from_bytes, from_stored_bytes, is_text
from framefold.parts.decision_buffers import DecisionBuffers
from framefold.pipeline.decider import locates
from framefold.pipeline.decision import Reader
from framefold.pipeline.decision_records import LABEL, RecordLayout, Source
from framefold.pipeline.fitted import Pipeline
from framefold.recipe.input import SECONDS_COLUMNS

Types = Mapping[str, pa.DataType]
"""Those of keys, times and kept columns, which follow a stream's first rows."""

_OFFSET_BYTES = {pa.string(): 4, pa.large_string(): 8, pa.binary(): 4, pa.large_binary(): 8}
_WINDOWS, _PROBABILITIES = attrgetter("windows"), attrgetter("probabilities")


class Column:
    type: pa.DataType
    nodes: list[Node]
    read: Reader
    """It must not hold the column, as decisions keep it."""
    stored_type: pa.DataType | None = None
    """What steps write, if they cannot write the column's own type. `converted` then makes that."""

    def __init__(self, name: str, builder: BatchBuilder) -> None:
        self.name, self._builder = name, builder

    def set_types(self, types: Types) -> None:
        pass

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        raise NotImplementedError

    def converted(self, stored: pa.Array) -> pa.Array:
        raise NotImplementedError


def _unpacker(offset: int, format: str) -> Callable[..., tuple[Any, ...]]:
    return Struct(f"={offset}x{format}").unpack_from


def _in_window(field: str) -> int:
    assert WINDOW.fields
    return int(WINDOW.fields[field][1])


def _window_codes(steps: StepTable, decisions: DecisionBuffers, field: str) -> Buffer:
    codes = Buffer.empty(np.int32)
    steps.add(filling.field_codes, decisions.windows, _in_window(field), codes)
    return codes


class _Position(Column):
    """A field of the window."""

    def __init__(self, name: str, builder: BatchBuilder, layout: RecordLayout, field: str) -> None:
        super().__init__(name, builder)
        self._offset, self._section = _in_window(field), builder.new_section(64)
        self._conversion = np.array([filling.AS_IS], np.int64)
        self._unpack = unpack = _unpacker(layout.place(_WINDOWS, WINDOW.itemsize) + self._offset, "q")
        self.type, self.nodes = pa.int64(), [Node([NO_SECTION, self._section])]
        self.read = lambda record: unpack(record)[0]

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        steps.add(filling.write_field, decisions.windows, self._offset, self._conversion, self._builder, self._section)


class _Time(_Position):
    """The engine counts nanoseconds. The column has those or microseconds."""

    def set_types(self, types: Types) -> None:
        self.type = kind = types["time"]
        self._conversion[0] = filling.AS_IS if kind.unit == "ns" else filling.TO_MICROSECONDS
        unpack, tick = self._unpack, 1 if kind.unit == "ns" else 1000
        if kind.tz not in (None, "UTC") or kind.unit == "ns":
            self.read = lambda record: pa.scalar(unpack(record)[0] // tick, kind).as_py()
        else:
            epoch = EPOCH_UTC if kind.tz else EPOCH
            self.read = lambda record: epoch + timedelta(0, 0, unpack(record)[0] // tick)


class _Seconds(_Position):
    def set_types(self, types: Types) -> None:
        self.type, unpack = pa.float64(), self._unpack
        self._conversion[0] = filling.TO_SECONDS
        self.read = lambda record: unpack(record)[0] / 1e9


class _Complete(Column):
    def __init__(self, builder: BatchBuilder, layout: RecordLayout) -> None:
        super().__init__("complete", builder)
        self._section = builder.new_section(1)
        self.type, self.nodes = pa.bool_(), [Node([NO_SECTION, self._section])]
        unpack = _unpacker(layout.place(_WINDOWS, WINDOW.itemsize) + _in_window("complete"), "q")
        self.read = lambda record: bool(unpack(record)[0])

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        codes = _window_codes(steps, decisions, "complete")
        steps.add(filling.write_bits, codes, np.array([False, True]), self._builder, self._section)


class _Copied(Column):
    """Its values are the bytes of a buffer of the decisions."""

    def __init__(self, name: str, builder: BatchBuilder, layout: RecordLayout, source: Source, format: str) -> None:
        super().__init__(name, builder)
        size = Struct(f"={format}").size
        self._source, self._section = source, builder.new_section(8 * size)
        self._unpack = _unpacker(layout.place(source, size), format)

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        steps.add(filling.write_rows, self._source(decisions), self._builder, self._section)


class _Count(_Copied):
    def __init__(self, name: str, builder: BatchBuilder, layout: RecordLayout) -> None:
        super().__init__(name, builder, layout, attrgetter(name), "q")
        self.type, self.nodes, unpack = pa.int64(), [Node([NO_SECTION, self._section])], self._unpack
        self.read = lambda record: unpack(record)[0]


class _Vector(_Copied):
    def __init__(self, name: str, builder: BatchBuilder, layout: RecordLayout, source: Source, size: int) -> None:
        super().__init__(name, builder, layout, source, f"{size}d")
        self.type, unpack = pa.list_(pa.float64(), size), self._unpack
        self.nodes = [Node([NO_SECTION]), Node([NO_SECTION, self._section], size)]
        self.read = lambda record: list(unpack(record))


class _Number(_Copied):
    """NaN is null."""

    def __init__(self, name: str, builder: BatchBuilder, layout: RecordLayout, source: Source) -> None:
        super().__init__(name, builder, layout, source, "d")
        self._validity, unpack = builder.new_section(1), self._unpack
        self.type, self.nodes = pa.float64(), [Node([self._validity, self._section])]
        self.read = lambda record: None if math.isnan(number := unpack(record)[0]) else number

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        super().add_steps(steps, decisions)
        is_nan = Buffer.empty(np.int32)
        steps.add(filling.nan_codes, self._source(decisions), is_nan)
        steps.add(filling.write_bits, is_nan, np.array([True, False]), self._builder, self._validity)


class _Confidence(Column):
    """Null where there is no label."""

    def __init__(self, builder: BatchBuilder, layout: RecordLayout, label: "_Choice", classes: int) -> None:
        super().__init__("confidence", builder)
        self._section = builder.new_section(64)
        self.type, self.nodes = pa.float64(), [Node([label.validity, self._section])]
        code, unpack = label.unpack, _unpacker(layout.place(_PROBABILITIES, 8 * classes), "d")
        self.read = lambda record: None if (index := code(record)[0]) < 0 else unpack(record, 8 * index)[0]

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        steps.add(filling.write_chosen, decisions.label, decisions.probabilities, self._builder, self._section)


class _CellWriter:
    """Writes a column's cells, each of which is the bytes that an arena has for a code."""

    def __init__(self, name: str, builder: BatchBuilder) -> None:
        self._name, self._builder = name, builder
        self.cells = filling.Cells(values=builder.new_section(VARYING), offsets=builder.new_section(0))
        self._offset_bytes = 0

    def use_for(self, kind: pa.DataType) -> list[int]:
        """Gives the sections that an array of this type has after its validity."""
        self._offset_bytes = size = _OFFSET_BYTES.get(kind, 0)
        self._builder.set_width(self.cells.offsets, 8 * size, lead=size)
        return [self.cells.offsets, self.cells.values] if size else [self.cells.values]

    def add_steps(self, steps: StepTable, codes: Buffer, arena: object) -> None:
        with steps.when(filling.measure_cells, codes, arena, self._builder, self.cells):
            steps.add(self._grow)
        steps.add(filling.write_cells, codes, arena, self._builder, self.cells)

    def _grow(self) -> None:
        length = self._builder.sections.rows["length"][self.cells.values]
        if self._offset_bytes == 4 and length > filling.NARROW_REACH:
            raise StreamError(f'the "{self._name}" of these decisions is over 2 GB in all. Push fewer rows at a time.')
        self._builder.grow()


def _arena_of(choices: pa.Array) -> SimpleNamespace:
    if choices.type in _OFFSET_BYTES:
        cells = buffers_of(choices)
    else:
        edges = choices.type.byte_width * np.arange(len(choices) + 1)
        cells = Ragged(np.frombuffer(choices.buffers()[1], np.uint8, edges[-1]), edges)
    locations = np.zeros(len(cells), LOCATION)
    locations["start"], locations["length"] = cells.offsets[:-1], np.diff(cells.offsets)
    data = np.concatenate([cells.values, np.zeros(SLACK, np.uint8)])
    return SimpleNamespace(locations=locations, data=data, top=np.zeros(1, np.int64))


class _Choice(Column):
    """Codes of some choices, where -1 is null. `format` is that of a code, as `struct` has it."""

    def __init__(
        self, name: str, builder: BatchBuilder, layout: RecordLayout, source: Source, choices: pa.Array, format: str
    ) -> None:
        super().__init__(name, builder)
        self.type, self._source = choices.type, source
        values = [*choices.to_pylist(), None]
        self.unpack = code = _unpacker(layout.place(source, Struct(format).size), format)
        self.read = lambda record: values[code(record)[0]]
        self.validity, self._is_valid = builder.new_section(1), np.array([value is not None for value in values])
        if self.type == pa.bool_():
            self._cells, self._flags, self._bitmap = None, np.array(values, bool), builder.new_section(1)
            self.nodes = [Node([self.validity, self._bitmap])]
            return
        if (self.type not in _OFFSET_BYTES and not pa.types.is_primitive(self.type)) or self.type == pa.null():
            self.stored_type = pa.large_string()
        stored = pa.array(values, self.stored_type or self.type)
        self._cells, self._arena = _CellWriter(name, builder), _arena_of(stored)
        self.nodes = [Node([self.validity, *self._cells.use_for(stored.type)])]

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        codes = self._source(decisions)
        if codes.dtype != np.int32:
            narrow, codes = codes, Buffer.empty(np.int32)
            steps.add(filling.field_codes, narrow, 0, codes)
        steps.add(filling.write_bits, codes, self._is_valid, self._builder, self.validity)
        if self._cells:
            self._cells.add_steps(steps, codes, self._arena)
        else:
            steps.add(filling.write_bits, codes, self._flags, self._builder, self._bitmap)

    def converted(self, stored: pa.Array) -> pa.Array:
        return pa.array(stored.to_pylist(), self.type)


class _KeyPart:
    """One column of the key. Steps write text and whole numbers, and any other value as its bytes."""

    def __init__(self, name: str, builder: BatchBuilder) -> None:
        self._name, self._builder = name, builder
        self._cells, self._integers = _CellWriter("key", builder), builder.new_section(0)

    def set_types(self, types: Types) -> None:
        kind = types[f"key/{self._name}"]
        is_integer = pa.types.is_integer(kind)
        stored_type = kind if is_integer or kind in _OFFSET_BYTES else pa.large_binary()
        self.field, self.stored_field = pa.field(self._name, kind), pa.field(self._name, stored_type)
        self._builder.set_width(self._integers, kind.bit_width if is_integer else 0)
        cells = self._cells.use_for(stored_type)
        self.node = Node([NO_SECTION, *([self._integers] if is_integer else cells)])

    def add_steps(self, steps: StepTable, codes: Buffer, arena: object) -> None:
        with steps.when(filling.write_integers, codes, arena, self._builder, self._integers):
            self._cells.add_steps(steps, codes, arena)

    def converted(self, stored: pa.Array) -> pa.Array:
        return stored if stored.type == self.field.type else from_bytes(stored, self.field.type)


class _Key(Column):
    """It is a struct if it has several columns."""

    def __init__(self, builder: BatchBuilder, layout: RecordLayout, columns: Sequence[str], names: SlotBytes) -> None:
        super().__init__("key", builder)
        self._parts = [_KeyPart(name, builder) for name in columns]
        self._names, self._layout = names, layout

    def set_types(self, types: Types) -> None:
        for part in self._parts:
            part.set_types(types)
        fields = [part.field for part in self._parts]
        self.type, stored_type = _key_type(fields), _key_type([part.stored_field for part in self._parts])
        self.stored_type = None if stored_type == self.type else stored_type
        self.nodes = [part.node for part in self._parts]
        if len(self._parts) > 1:
            self.nodes.insert(0, Node([NO_SECTION]))
        parse, start = _key_parser(fields), self._layout.fixed_bytes
        self.read = lambda record: parse(record[start:])
        if self._layout.kept_places:  # the key ends where the first kept value starts
            end = _unpacker(min(self._layout.kept_places.values()), "q")
            self.read = lambda record: parse(record[start : end(record)[0]])

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        slots = _window_codes(steps, decisions, "slot")
        if len(self._parts) == 1:
            self._parts[0].add_steps(steps, slots, self._names)
            return
        codes = Buffer.empty(np.int32)
        arena = SimpleNamespace(locations=Buffer.empty(LOCATION), data=self._names.data, top=self._names.top)
        for place, part in enumerate(self._parts):
            steps.add(filling.key_part_codes, slots, self._names, place, codes, arena.locations)
            part.add_steps(steps, codes, arena)

    def converted(self, stored: pa.Array) -> pa.Array:
        if len(self._parts) == 1:
            return self._parts[0].converted(stored)
        columns = [part.converted(column) for part, column in zip(self._parts, stored.flatten(), strict=True)]
        return pa.StructArray.from_arrays(columns, fields=list(self.type))


def _key_type(fields: Sequence[pa.Field]) -> pa.DataType:
    return fields[0].type if len(fields) == 1 else pa.struct(fields)


def _key_parser(fields: Sequence[pa.Field]) -> Callable[[bytes], Any]:
    if len(fields) == 1:
        return _value_parser(fields[0].type)
    parsers = {field.name: _value_parser(field.type) for field in fields}
    return lambda name: {
        column: parse(part) for (column, parse), part in zip(parsers.items(), name.split(KEY_SEPARATOR), strict=True)
    }


class _Kept(Column):
    """A kept column. Steps write its values as bytes, which get their type back when they are read."""

    stored_type = pa.large_binary()

    def __init__(self, name: str, builder: BatchBuilder, layout: RecordLayout) -> None:
        super().__init__(name, builder)
        self._validity, self._cells = builder.new_section(1), _CellWriter(name, builder)
        self.nodes = [Node([self._validity, *self._cells.use_for(self.stored_type)])]
        self._unpack = _unpacker(layout.place_kept(name), "2q")

    def set_types(self, types: Types) -> None:
        self.type = types[f"keep/{self.name}"]
        parse, unpack = _value_parser(self.type), self._unpack

        def read(record: bytes) -> Any:
            start, end = unpack(record)
            try:
                return None if end < 0 else parse(record[start:end])
            except ValueError as error:
                raise FileError(f"a kept value from the snapshot cannot be read: {error}") from None

        self.read = read

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        assert decisions.kept
        text, codes, is_valid = decisions.kept.texts[self.name], Buffer.empty(np.int32), Buffer.empty(np.bool_)
        arena = SimpleNamespace(locations=Buffer.empty(LOCATION), data=text.data, top=np.zeros(1, np.int64))
        steps.add(filling.text_codes, text, decisions.kept.places, codes, arena.locations, is_valid)
        steps.add(filling.write_bits, codes, is_valid, self._builder, self._validity)
        self._cells.add_steps(steps, codes, arena)

    def converted(self, stored: pa.Array) -> pa.Array:
        return from_stored_bytes(stored, self.type)


def _value_parser(kind: pa.DataType) -> Callable[[bytes], Any]:
    """For the bytes that `cell_bytes` makes of a value."""
    if pa.types.is_integer(kind):
        return int
    if kind == pa.float64():
        return float
    if is_text(kind):
        return bytes.decode
    return lambda value: from_stored_bytes(pa.array([value], pa.large_binary()), kind)[0].as_py()


def _added(name: str) -> Source:
    return lambda decisions: decisions.added[name]


def columns_of(
    pipeline: Pipeline, window: Window, keys: SlotBytes, builder: BatchBuilder, layout: RecordLayout
) -> Iterator[Column]:
    settings, classes = pipeline.recipe.input, len(pipeline.classes)
    if settings.key:
        yield _Key(builder, layout, settings.key, keys)
    positions = ["start_row", "end_row"]
    if getattr(window, "unit", None) == "frames":
        positions += ["start_frame", "end_frame"]
    for name in positions:
        yield _Position(name, builder, layout, name)
    for name in ("start_char", "end_char") if locates(pipeline, window) else ():
        yield _Count(name, builder, layout)
    for name in ("start_time", "end_time") if settings.time else ():
        yield _Time(name, builder, layout, name)
    for name, time in SECONDS_COLUMNS.items() if settings.elapsed else ():
        yield _Seconds(name, builder, layout, time)
    yield _Count("frames", builder, layout)
    yield _Complete(builder, layout)
    labels = pa.array(pipeline.classes, pipeline.row_schema.types["label"])
    label = _Choice("label", builder, layout, LABEL, labels, "i")
    yield label
    yield _Choice("reason", builder, layout, attrgetter("reason"), pa.array(pipeline.reasons, pa.string()), "B")
    yield _Confidence(builder, layout, label, classes)
    yield _Vector("probabilities", builder, layout, _PROBABILITIES, classes)
    yield _Vector("scores", builder, layout, attrgetter("scores"), classes)
    if pipeline.vector_size:
        yield _Vector("vector", builder, layout, attrgetter("vector"), pipeline.vector_size)
    for rule in pipeline.rules:
        for name, choices in rule.columns.items():
            if choices is None:
                yield _Number(name, builder, layout, _added(name))
            else:
                yield _Choice(name, builder, layout, _added(name), pa.array(choices), "i")
    for name in settings.keep:
        yield _Kept(name, builder, layout)
