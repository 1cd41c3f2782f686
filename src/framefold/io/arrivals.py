"""From converted columns to what the engine takes: keys, times, serials, readings, and a verdict for each row."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.engine.arrival_buffers import NO_ENDS, Arrivals
from framefold.engine.causes import BAD_VALUE, NO_KEY, NO_SERIAL, ROW_LIMIT
from framefold.engine.key_buffers import KeyColumn
from framefold.engine.pieces import BURST, NO_TIMES, Block, sample_time
from framefold.engine.slots import offsets_of
from framefold.io.cells import values
from framefold.io.cells.casting import cast_each
from framefold.io.cells.columns import ColumnConverter
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.times import instants
from framefold.io.cells.values import Fault
from framefold.io.row_schema import RowSchema
from framefold.parts import Array, Ragged
from framefold.parts.cell_bytes import as_text_bytes, binary_array, is_binary, is_text
from framefold.parts.durations import LONGEST
from framefold.recipe import Recipe

_STRING = pa.string()
_SIZED = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class BurstShape(NamedTuple):
    """What the quick ways in need to know of bursts."""

    width: int
    most_samples: int
    """The most samples that a burst can have within the limits on its bytes and on how long it lasts."""
    period: float
    """Nanoseconds from sample to sample, or 0 where rows have no times."""


class ArrivalBuilder:
    """The types of keys, times and kept columns follow the first rows that are taken."""

    def __init__(
        self, recipe: Recipe, row_schema: RowSchema, names: Mapping[str, str], conventions: Conventions
    ) -> None:
        """`names` has what the data calls each column of the recipe."""
        self.input, self.limits, self.widths = recipe.input, recipe.limits, row_schema.widths
        self.types, self.settled = dict(row_schema.types), False
        self.names, self._dated, self._zone = names, conventions.dated, conventions.zone
        self.kept, self.burst = recipe.kept_columns, recipe.burst_columns
        self.texts = recipe.text_columns
        self.vectors = {name: width for name, width in self.widths.items() if name not in self.burst}
        """The width of each number column that is not a burst."""
        self._waits = bool(recipe.window.lateness)

    @property
    def cells(self) -> list[str]:
        return [f"text/{n}" for n in self.texts] + [f"keep/{n}" for n in self.kept] + [BURST] * bool(self.burst)

    @property
    def burst_shape(self) -> BurstShape:
        most = self.limits.row_bytes // (8 * len(self.burst))
        if not self.input.time:
            return BurstShape(len(self.burst), most, period=0.0)
        period = 1e9 / (self.input.sample_rate or 1)
        return BurstShape(len(self.burst), min(most, int(LONGEST / period)), period)

    def build(self, converted: Mapping[str, pa.Array], problems: Mapping[int, str]) -> tuple[Arrivals, list[Fault]]:
        """`problems` are those of conversion. A row that cannot be used is marked in the verdicts."""
        given, count = self.input, len(next(iter(converted.values())))
        columns = {name: converted[there] for name, there in self.names.items()}
        types, faults = dict(self.types), list[Fault]()
        if problems:
            unconverted = np.zeros(count, np.bool_)
            unconverted[list(problems)] = True
            faults.append(Fault(unconverted, BAD_VALUE, problems.__getitem__))

        keys = self._keys(columns, types, faults) if given.key else KeyColumn()
        times = serials = spans = NO_TIMES
        if given.time:
            times, kind, untimed = instants(columns[given.time], self.names[given.time], given.time_unit, self._dated)
            if not self.settled:
                # Where times without a zone are local, a decision's must have one, or it would be read back as local.
                types["time"] = pa.timestamp(kind.unit, "UTC") if self._zone and not kind.tz else kind
            faults += untimed
        if given.serial:
            column = columns[given.serial]
            serials = column.cast(pa.int64()).fill_null(0).to_numpy()
            faults += _absent(column, self.names[given.serial], NO_SERIAL, "serial")
        ends = _flags(columns[given.end]) if given.end else NO_ENDS

        numbers = [self._vectors(columns[n], n, faults) for n in self.vectors]
        cells = {f"text/{name}": self._text(columns[name], name) for name in self.texts}
        sizes = sum(map(values.text_bytes, cells.values()), np.zeros(count, np.int64)) if cells else NO_TIMES
        for name, cell in zip(self.texts, cells, strict=True):
            if self._waits:  # waiting rows are stored without their type
                cells[cell] = self._typed(cells[cell], "text", name, types)
            types[cell] = cells[cell].type
        cells |= {f"keep/{name}": self._typed(columns[name], "keep", name, types) for name in self.kept}
        if self.burst:
            cells[BURST], samples = self._bursts(columns, faults)
            sizes, types[BURST] = samples * 8 * len(self.burst), cells[BURST].type
            cells[BURST] = as_text_bytes(cells[BURST])
            spans = self._spans(samples, faults) if given.time else spans
        if len(sizes):
            faults += self._oversized(np.asarray(sizes), "it")
        for name in self.kept:
            faults += self._long_values(cells[f"keep/{name}"], self.names[name])
            cells[f"keep/{name}"] = as_text_bytes(cells[f"keep/{name}"])

        verdicts = np.zeros(count, np.uint8)
        for fault in reversed(faults):
            verdicts[fault.rows] = fault.cause
        return Arrivals(keys, times, serials, spans, ends, verdicts, Block(count, numbers, cells), sizes, types), faults

    def takes_cells_as_they_are(self, columns: Mapping[str, ColumnConverter]) -> bool:
        """Whether the quick ways in, which skip conversion, may be used.

        They may not if a column has two uses that need different conversions, such as a key that is also a reading.
        """
        given, holds = self.input, {name: column.need.holds for name, column in columns.items()}
        return (
            all(holds[name] == "numbers" for name in self.widths)
            and all(holds[name] in ("text", "category") for name in self.texts)
            and all(holds[name] in ("key", "text", "category") for name in given.key)
            and all(holds[name] != "time" and not columns[name].normaliser for name in self.kept)
            and (not given.serial or holds[given.serial] == "whole")
            and (not given.end or holds[given.end] == "flag")
        )

    def surely_fits(self, column: pa.Array) -> bool:
        """A quick test that no key or kept value is over the limit."""
        return bool(column.get_total_buffer_size() <= self.limits.row_bytes or column.type not in _SIZED)

    def key_column(self, converted: Sequence[pa.Array]) -> KeyColumn:
        """The keys that a caller names, given as a converted array for each key column.

        The stream's types stay as they are.
        """
        kinds = [self.types[f"key/{name}"] for name in self.input.key]
        columns = [
            _as_key_type(column, kind) if pa.types.is_temporal(kind) or is_binary(kind) else column
            for column, kind in zip(converted, kinds, strict=True)
        ]
        return values.key_column(columns, self.input.key)

    def _keys(self, columns: dict[str, pa.Array], types: dict[str, pa.DataType], faults: list[Fault]) -> KeyColumn:
        parts = []
        for name in self.input.key:
            column, there = columns[name], self.names[name]
            faults += _absent(column, there, NO_KEY, "key") + self._long_values(column, there)
            kind = self._follow_type(column, "key", name, types)
            if column.type != kind and not (is_text(column.type) and is_text(kind)):
                column, misfits = _in_key_type(column, there, kind)
                faults.append(misfits)
            parts.append(column)
        return values.key_column(parts, [self.names[name] for name in self.input.key])

    def _oversized(self, sizes: Array, what: str) -> list[Fault]:
        most = self.limits.row_bytes
        if sizes.max(initial=0) <= most:
            return []
        limit = f"over the limit of {most:,}. Shorten it, or raise limits.row_bytes."
        return [Fault(sizes > most, ROW_LIMIT, lambda i: f"{what} has {sizes[i]:,} bytes, {limit}")]

    def _long_values(self, column: pa.Array, name: str) -> list[Fault]:
        if self.surely_fits(column):
            return []
        return self._oversized(values.text_bytes(column), f'column "{name}": its value')

    def _spans(self, samples: Array, faults: list[Fault]) -> Array:
        steps, rate = np.maximum(samples - 1, 0), self.input.sample_rate or 1
        endless = steps > LONGEST / 1e9 * rate
        faults.append(Fault(endless, BAD_VALUE, lambda _: "its burst lasts over 1,500 days. Check input.sample_rate."))
        spans: Array = sample_time.py_func(np.where(endless, 0, steps), 1e9 / rate)  # type: ignore[attr-defined]
        return spans

    def _text(self, column: pa.Array, name: str) -> pa.Array:
        """A column as text. One that is all nulls takes the type of earlier rows, which may be text or lists."""
        if column.null_count == len(column):
            column = pa.nulls(len(column), self.types.get(f"text/{name}", column.type))
        return values.text(column, self.names[name])

    def _follow_type(self, column: pa.Array, use: str, name: str, types: dict[str, pa.DataType]) -> pa.DataType:
        """The type that earlier rows had, or else that of these."""
        found, known = column.type, types.get(f"{use}/{name}")
        if use != "text" and is_text(found):
            found = _STRING
        if found == known:
            return known
        widens = known and use == "keep" and _widens(found, known)
        if not known or pa.types.is_null(known) or not (self.settled or pa.types.is_null(found) or widens):
            known = types[f"{use}/{name}"] = found
        return known

    def _typed(self, column: pa.Array, use: str, name: str, types: dict[str, pa.DataType]) -> pa.Array:
        kind = self._follow_type(column, use, name, types)
        if column.type == kind:
            return column
        if use == "text" and kind == values.TEXTS:
            return values.as_lists(column)
        try:
            return column.cast(kind)
        except pa.ArrowException:
            raise values.wrong_type(self.names[name], f"{kind}, as in the first rows", column.type) from None

    def _vectors(self, column: pa.Array, name: str, faults: list[Fault]) -> Array:
        there, width = self.names[name], self.widths[name]
        matrix, misfits = values.vectors(column, there, width)
        if misfits is not None:
            wanted = f'column "{there}": expected a list of {width} numbers'
            remedy = "If its lists run along time, set input.burst."
            faults.append(Fault(misfits, BAD_VALUE, lambda i: f"{wanted}, found {len(column[i])}. {remedy}"))
        return matrix

    def _bursts(self, columns: dict[str, pa.Array], faults: list[Fault]) -> tuple[pa.Array, Array]:
        """Each row's samples as the bytes of a matrix, and how many there are. A null list is missing readings."""
        parts = []
        for name in self.burst:
            column = columns[name]
            column = column.cast(pa.list_(pa.float64())) if pa.types.is_null(column.type) else column
            if not values.is_list(column.type):
                raise values.wrong_type(self.names[name], "lists of samples, as input.burst names it", column.type)
            parts.append((*values.lists(column), values.nulls(column), self.names[name]))
        samples = np.max([lengths for _, lengths, _, _ in parts], axis=0)
        matrix = np.full((samples.sum(), len(parts)), np.nan)
        for place, (items, lengths, absent, name) in enumerate(parts):
            whole = lengths == samples
            matrix[np.repeat(whole, samples), place] = values.numbers(items, name)[np.repeat(whole, lengths)]
            problem = f'column "{name}": its burst is shorter than the others in the row. Pad it with nulls.'
            faults.append(Fault(~whole & ~absent, BAD_VALUE, lambda _, problem=problem: problem))  # type: ignore[misc]
        return binary_array(Ragged(matrix.reshape(-1).view(np.uint8), offsets_of(samples) * 8 * len(parts))), samples


def _widens(found: pa.DataType, known: pa.DataType) -> bool:
    """Whether `found` fits within `known`. A few values such as 1, [] or {"a": None} may not show their full type."""
    if not pa.types.is_nested(found):
        return bool(pa.types.is_integer(found) and pa.types.is_floating(known))
    try:
        schemas = [pa.schema([("", kind)]) for kind in (known, found)]
        return bool(pa.unify_schemas(schemas, promote_options="permissive").types[0] == known)
    except pa.ArrowException:
        return False


def _in_key_type(column: pa.Array, name: str, kind: pa.DataType) -> tuple[pa.Array, Fault]:
    """Keys in the type of earlier ones, and those that would become another key by it, as 007 would become 7."""
    try:
        cast = _as_key_type(column, kind)
        kept = cast.is_valid()
        if values.is_number(kind) or pa.types.is_boolean(kind):
            kept = pc.equal(values.text(cast, name), values.text(column, name)).fill_null(False)
    except pa.ArrowException:
        raise values.wrong_type(name, f"{kind}, as in the first rows", column.type) from None

    def problem(row: int) -> str:
        wanted = "text in UTF-8" if is_text(kind) else kind
        found = f"{values.cell_of(column, row)!r:.60}"
        return f'column "{name}": expected {wanted}, as in the first rows, found {found}. Give keys one type.'

    return cast, Fault(~kept.to_numpy(zero_copy_only=False), BAD_VALUE, problem)


def _as_key_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == values.UUID:
        column = column.storage if is_binary(kind) else values.text(column, "")
    return values.as_uuids(column) if kind == values.UUID else cast_each(column, kind)


def _flags(column: pa.Array) -> Array:
    return np.asarray(column.cast(pa.bool_()).fill_null(False).to_numpy(zero_copy_only=False), np.uint8)


def _absent(column: pa.Array, name: str, cause: int, noun: str) -> list[Fault]:
    if not column.null_count and not pa.types.is_floating(column.type):
        return []
    problem = f'column "{name}": the {noun} is null. Give each row one.'
    return [Fault(values.nulls(column), cause, lambda _: problem)]
