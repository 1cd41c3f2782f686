"""Converting one column to what its need says that it holds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold._support.cut_characters import as_pieces, encoded_piece
from framefold.engine.slots import offsets_of
from framefold.errors import DataError
from framefold.io.cells import objects, values
from framefold.io.cells.casting import cast_each, has_character, lost_rows, only, recast, tidied
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.decimals import short_decimals
from framefold.io.cells.messages import complaint, expected
from framefold.io.cells.names import Normaliser, normal_category, normal_name, normalised
from framefold.io.cells.numbers import read_flags, read_numbers, read_wholes, split_vectors
from framefold.io.cells.time_text import read_times
from framefold.io.cells.times import instants
from framefold.io.cells.values import RawColumn
from framefold.io.cells.zones import localised
from framefold.parts import Array
from framefold.parts.cell_bytes import is_binary, is_text
from framefold.parts.columns import Need
from framefold.parts.durations import NANOSECONDS
from framefold.parts.log_settings import Spelling

_NORMALISERS = {"key": normal_name, "label": normal_name, "category": normal_category}
_STRINGS = (pa.StringArray, pa.LargeStringArray)
_IN_VECTORS = Spelling(decimal=".")  # commas part the items


class Converted(NamedTuple):
    """A converted column."""

    values: pa.Array
    problems: dict[int, str]
    """What is wrong with each cell that could not be converted, by row."""


class Part(NamedTuple):
    """Some rows of a column, converted apart from the others."""

    rows: Sequence[int]
    converted: Converted


@dataclass(frozen=True)
class ColumnConverter:
    name: str
    need: Need
    conventions: Conventions
    kind: pa.DataType | None = None
    """The one type that the column must end in. Without it, a typed column that fits is left as it is."""
    of_items: bool = False
    """Whether the cells are the items of lists, and so cannot be lists themselves."""

    def convert(self, column: RawColumn) -> Converted:
        """An Arrow column of a type that cannot fit is an error. Any other fault is the problem of its row."""
        if self.need.default is not None:
            column = _filled(column, self.need.default)
        if type(column) in _STRINGS and self.normaliser and self.kind is None:  # the keys of most pushes
            return self._names(column, self.normaliser)
        return self._of_arrow(column) if isinstance(column, pa.Array) else self._of_objects(column)

    def instant(self, time: Any) -> int:
        """One time, in any form that a cell may have, as nanoseconds since 1970."""
        times, problems = self.convert([time])
        nanoseconds, _, faults = instants(times, self.name, self.conventions.time_unit, self.conventions.dated)
        for problem in chain(problems.values(), (fault.problem(0) for fault in faults if fault.rows[0])):
            raise DataError(problem)
        return int(nanoseconds[0])

    @cached_property
    def normaliser(self) -> Normaliser | None:
        """What is done to a cell of text that stays text."""
        holds = self.need.holds
        if not self.conventions.text_files_only:
            return _NORMALISERS.get(holds)
        if not self.conventions.text_file:
            return None
        return {"key": normal_name, "label": normal_name, "text": _trimmed, "category": _trimmed}.get(holds)

    @property
    def text_time_unit(self) -> str:
        """Text has as many digits as it happens to need, so it is read as finely as training's times were."""
        return "ns" if self.need.trained is None else str(self.need.trained.unit)

    def _of_objects(self, cells: Sequence[Any]) -> Converted:
        need, parts = self.need, []
        copies_nan = need.holds == "any" and (need.trained is None or pa.types.is_floating(need.trained))
        for rows in objects.rows_by_type(cells):
            alike = cells if len(rows) == len(cells) else [cells[row] for row in rows]
            if need.holds != "any" and type(objects.first_given(alike)) in (list, tuple):
                parts.append(Part(rows, self._of_python_lists(alike)))
                continue
            for part, array in objects.as_arrays(alike, not copies_nan):
                parts.append(Part(rows[part], self._of_alike(alike[part], array)))
        return self._merged(parts)

    def _of_alike(self, cells: Sequence[Any], array: pa.Array | Exception) -> Converted:
        if isinstance(array, UnicodeError) and isinstance(cells[0], str):  # an emoji has been cut in two
            if self.need.may_cut_characters:
                array = pa.array([encoded_piece(cells[0])]).view(pa.string())
            elif self.need.holds in ("text", "any") and not self.need.is_piece:
                array = pa.array([cells[0].encode(errors="replace").decode()])
        if isinstance(array, Exception) and type(cells[0]) is Decimal and self.need.holds == "numbers":
            with suppress(ValueError):  # of a signalling NaN
                array = pa.array([float(cells[0])])  # Arrow's decimals are finite, and have at most 76 digits
        try:
            return self._unfit(cells) if isinstance(array, Exception) else self._of_arrow(array)
        except DataError:
            return self._unfit(cells)

    def _of_python_lists(self, cells: Sequence[Any]) -> Converted:
        if not self._takes_lists():
            return self._unfit(cells)
        items = list(chain.from_iterable(filter(None, cells)))
        lengths = pa.array([None if cell is None else len(cell) for cell in cells], pa.int64())
        return self._in_type(_in_lists(self._item_converter.convert(items), lengths))

    @cached_property
    def _item_converter(self) -> "ColumnConverter":
        return replace(self, need=self.need._replace(trained=None), kind=None, of_items=True)

    def _unfit(self, cells: Sequence[Any]) -> Converted:
        problems = {row: self._complaint(cell) for row, cell in enumerate(cells) if cell is not None}
        return Converted(pa.nulls(len(cells), self.kind or pa.null()), problems)

    def _of_arrow(self, column: pa.Array) -> Converted:
        need, column = self.need, values.plain(column)
        if pa.types.is_null(column.type):
            converted = Converted(column, {})
        elif need.holds == "any":
            converted = Converted(
                values.text(column, self.name) if self.conventions.text_file and not is_text(column.type) else column,
                {},
            )
        elif values.is_list(column.type):
            converted = self._of_arrow_lists(column)
        elif need.holds == "numbers":
            converted = self._numbers(column)
        elif need.holds == "time":
            converted = self._times(column)
        elif need.holds in ("whole", "flag"):
            converted = self._wholes(column) if need.holds == "whole" else self._flags(column)
        else:
            converted = self._texts(column)
        return self._in_type(converted)

    def _numbers_in(self, text: pa.Array) -> pa.Array:
        """The quick way is for files alone, as a push must not wait for a kernel to be compiled."""
        spelling = self.conventions.spelling
        numbers = short_decimals(text) if self.conventions.text_file and spelling.decimal != "," else None
        return read_numbers(text, spelling) if numbers is None else numbers

    def _takes_lists(self) -> bool:
        holds, trained = self.need.holds, self.need.trained
        if self.of_items or self.kind == values.TEXT:
            return False
        return holds in ("numbers", "text") or (holds == "category" and trained != values.TEXT)

    def _of_arrow_lists(self, column: pa.Array) -> Converted:
        item_type = column.type.value_type
        if not self._takes_lists() or pa.types.is_nested(item_type):
            raise self._wrong_type(column)
        if self.need.holds == "numbers" and values.is_number(item_type):
            return Converted(column, {})
        return _in_lists(self._item_converter.convert(column.flatten()), pc.list_value_length(column))

    def _numbers(self, column: pa.Array) -> Converted:
        if not is_text(column.type):
            if not values.is_number(column.type) and not pa.types.is_boolean(column.type):
                raise self._wrong_type(column)
            return self._single_readings(Converted(column, {}))
        if marks := self.conventions.missing:
            column = only(column, pc.invert(pc.is_in(pc.utf8_trim_whitespace(column), pa.array(marks, column.type))))
        if self.of_items or not has_character(column, "["):
            return self._single_readings(self._with_problems(column, self._numbers_in(column)))
        is_vector = pc.match_substring_regex(column, r"^\s*\[").fill_null(False).to_numpy(zero_copy_only=False)
        vectors, others = split_vectors(column.filter(is_vector)), column.filter(~is_vector)
        items = self._with_problems(vectors.flatten(), read_numbers(vectors.flatten(), _IN_VECTORS))
        singles = self._single_readings(self._with_problems(others, read_numbers(others, self.conventions.spelling)))
        listed = _in_lists(items, pc.list_value_length(vectors))
        return self._merged([Part(_rows(is_vector), listed), Part(_rows(~is_vector), singles)])

    def _single_readings(self, converted: Converted) -> Converted:
        """Where training had lists, one number is a fault, and NaN is how pandas writes a null list."""
        if self.need.trained is None:
            return converted
        given = np.flatnonzero(~values.nulls(converted.values)).tolist()
        problems = {row: self._complaint(converted.values[row].as_py()) for row in given}
        return Converted(pa.nulls(len(converted.values), self.need.trained), problems | converted.problems)

    def _wholes(self, column: pa.Array) -> Converted:
        if is_text(column.type):
            return self._with_problems(column, read_wholes(column))
        if not values.is_number(column.type) and not pa.types.is_boolean(column.type):
            raise self._wrong_type(column)
        column = only(column, ~values.nulls(column)) if pa.types.is_floating(column.type) else column
        return self._with_problems(column, cast_each(column, pa.int64()))

    def _flags(self, column: pa.Array) -> Converted:
        if is_text(column.type):
            return self._with_problems(column, read_flags(column, self.conventions.spelling))
        if not values.is_number(column.type) and not pa.types.is_boolean(column.type):
            raise self._wrong_type(column)
        return Converted(pa.array(np.nan_to_num(values.numbers(column, self.name)) != 0), {})

    def _texts(self, column: pa.Array) -> Converted:
        holds = self.need.holds
        if pa.types.is_nested(column.type):
            raise self._wrong_type(column)
        if not is_text(column.type):
            if holds in ("key", "label") and self.kind is None and not self.conventions.text_file:
                return Converted(column, {})
            if not is_binary(column.type):
                return Converted(values.text(column, self.name), {})
            if self.need.may_cut_characters:
                return self._with_problems(column, as_pieces(column))
            decoded = self._with_problems(column, cast_each(column, values.TEXT))
            return Converted(self._texts(decoded.values).values, decoded.problems)
        return self._names(column, self.normaliser) if self.normaliser else Converted(column, {})

    def _names(self, text: pa.Array, normaliser: Normaliser) -> Converted:
        names, undecoded = normalised(text, normaliser)
        if not undecoded:
            return Converted(names, {})
        encoded = text.cast(pa.large_binary())
        return Converted(names, {row: self._complaint(encoded[row].as_py()) for row in undecoded})

    def _times(self, column: pa.Array) -> Converted:
        kind = column.type
        if pa.types.is_integer(kind) and self.conventions.time_format and not self.conventions.time_unit:
            return self._times(column.cast(pa.string()))  # such as 20260314090000
        if is_text(kind):
            return self._written_times(column)
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            if self.conventions.zone is None or getattr(kind, "tz", None):
                return Converted(column, {})
            local = column.cast(pa.timestamp("ms")) if pa.types.is_date(kind) else column
            return self._with_problems(local, localised(local, self.conventions.zone))
        if not values.is_number(kind) and not pa.types.is_duration(kind):
            raise self._wrong_type(column)
        return Converted(column, {})

    def _written_times(self, text: pa.Array) -> Converted:
        """A cell is read by the format first, if there is one, and otherwise as a number first."""
        if self.conventions.time_unit and not self.conventions.time_format:
            return self._counts(text)
        dates = self._dates(text)
        if not dates.problems or not self.conventions.time_unit:
            return dates
        unread = values.nulls(dates.values)
        read = Part(_rows(~unread), Converted(dates.values.filter(~unread), {}))
        return self._merged([read, Part(_rows(unread), self._counts(text.filter(unread)))])

    def _dates(self, text: pa.Array) -> Converted:
        return self._with_problems(text, read_times(text, self.text_time_unit, self.conventions))

    def _counts(self, text: pa.Array) -> Converted:
        """Times as counts of `input.time_unit`.

        A cell is read as an exact whole number, or else a float, or else a date.
        """
        wholes = read_wholes(text)
        if wholes.null_count == text.null_count:
            return Converted(wholes, {})
        numbers = read_numbers(text, self.conventions.spelling)
        # In any unit but nanoseconds, a float holds each whole count exactly.
        if numbers.null_count == text.null_count and self.conventions.time_unit != "ns":
            return Converted(numbers, {})
        is_whole, is_number = ~values.nulls(wholes), ~values.nulls(numbers)
        parts = [
            Part(_rows(is_whole), Converted(wholes.filter(is_whole), {})),
            Part(_rows(is_number & ~is_whole), Converted(numbers.filter(is_number & ~is_whole), {})),
            Part(_rows(~is_number & ~is_whole), self._dates(text.filter(~is_number & ~is_whole))),
        ]
        return self._merged(parts)

    def _with_problems(self, given: pa.Array, converted: pa.Array) -> Converted:
        """A cell that had a value, and came out null, has a problem."""
        if converted.null_count == given.null_count:
            return Converted(converted, {})
        rows = lost_rows(tidied(given) if is_text(given.type) else given, converted)
        return Converted(converted, {row: self._complaint(values.cell_of(given, row)) for row in rows})

    def _in_type(self, converted: Converted) -> Converted:
        kind = self.kind
        if kind is None or (converted.values.type == kind and self.need.holds != "time"):
            return converted
        return self._cast(converted, kind)

    def _cast(self, converted: Converted, kind: pa.DataType) -> Converted:
        column, holds = converted.values, self.need.holds
        if column.null_count == len(column) or pa.types.is_null(kind):
            return Converted(pa.nulls(len(column), kind), converted.problems)
        if holds == "time":
            nanoseconds, _, faults = instants(column, self.name, self.conventions.time_unit, self.conventions.dated)
            absent = values.nulls(column)
            problems = {row: each.problem(row) for each in reversed(faults) for row in _rows(each.rows & ~absent)}
            absent = np.logical_or.reduce([absent, *(fault.rows for fault in faults)])
            return Converted(
                pa.array(nanoseconds // NANOSECONDS[kind.unit], kind, mask=absent), problems | converted.problems
            )
        try:
            cast = recast(column, self.name, kind, readings=holds == "numbers")
        except pa.ArrowException:
            raise self._wrong_type(column) from None
        if pa.types.is_floating(column.type):
            column = only(column, ~values.nulls(column))
        problems = {row: self._complaint(values.cell_of(column, row)) for row in lost_rows(column, cast)}
        return Converted(cast, problems | converted.problems)

    def _merged(self, parts: list[Part]) -> Converted:
        """One column from its parts, in a type that holds them all."""
        if len(parts) == 1:
            return parts[0].converted
        kind = self.kind or self._common_type([part.converted.values for part in parts])
        arrays, problems = [], dict[int, str]()
        for rows, converted in parts:
            try:
                cast = converted if converted.values.type == kind else self._cast(converted, kind)
            except DataError:
                given = [values.cell_of(converted.values, row) for row in range(len(rows))]
                cast = Converted(pa.nulls(len(rows), kind), self._unfit(given).problems | converted.problems)
            arrays.append(cast.values)
            problems |= {rows[row]: problem for row, problem in cast.problems.items()}
        order = np.argsort(np.concatenate([np.asarray(part.rows, np.int64) for part in parts]))
        return Converted(pa.concat_arrays(arrays).take(order), problems)

    def _common_type(self, arrays: list[pa.Array]) -> pa.DataType:
        holds = self.need.holds
        kinds = list({array.type: None for array in arrays if array.null_count < len(array)})
        if len(kinds) < 2:
            return kinds[0] if kinds else pa.null()
        if holds == "time":
            zone = "UTC" if self.conventions.zone or any(getattr(kind, "tz", None) for kind in kinds) else None
            finest = self.conventions.time_unit == "ns" or any(getattr(kind, "unit", None) == "ns" for kind in kinds)
            return pa.timestamp("ns" if finest else "us", zone)
        if holds == "numbers":
            return values.VECTORS if any(map(values.is_list, kinds)) else pa.float64()
        if all(map(pa.types.is_integer, kinds)):
            return pa.int64()
        if holds != "key" and all(map(values.is_number, kinds)):
            return pa.float64()
        return values.TEXTS if any(map(values.is_list, kinds)) else pa.string()

    def _complaint(self, cell: Any) -> str:
        return complaint(self.name, self.need, cell, self.kind, self.conventions.zone)

    def _wrong_type(self, column: pa.Array) -> DataError:
        return values.wrong_type(self.name, expected(self.need, self.kind), column.type)


def _filled(column: RawColumn, default: str) -> RawColumn:
    if not isinstance(column, pa.Array):
        return [default if cell is None else cell for cell in column]
    return values.text(values.plain(column), "").fill_null(default) if column.null_count else column


def _trimmed(text: str) -> str:
    return text.strip() or text


def _rows(mask: Array) -> list[int]:
    rows: list[int] = np.flatnonzero(mask).tolist()
    return rows


def _in_lists(items: Converted, lengths: pa.Array) -> Converted:
    """Converted items back in their lists. `lengths` is null for a null list."""
    offsets = offsets_of(lengths.fill_null(0).to_numpy().astype(np.int64))
    lists = pa.LargeListArray.from_arrays(offsets, items.values, mask=lengths.is_null())
    places = sorted(items.problems, reverse=True)  # so that each row is left with its first problem
    owners = np.searchsorted(offsets, places, "right") - 1
    return Converted(lists, {int(row): items.problems[place] for row, place in zip(owners, places, strict=True)})
