"""Working out how a log spells its numbers and dates, from the cells that can be read only one way."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import DataError
from framefold.io.cells import values
from framefold.io.cells.casting import has_character, tidied
from framefold.io.cells.conversion import Converter
from framefold.io.cells.numbers import OTHER_MARK, TWO_WAY, fits_mark, grouped_two_way, mark_doubt
from framefold.io.cells.time_formats import DAY_AND_MONTH, order_doubt
from framefold.io.cells.values import RawColumn
from framefold.parts.cell_bytes import is_text
from framefold.parts.log_settings import Spelling

_FIRST_LOOK = 64


class SpellingFinder:
    """Follows one file, and keeps its converter's spelling up to date.

    A setting always holds. Then comes what the file shows, and where it leaves something open, what the model learnt.
    Once found, a mark or an order holds to the end of the file.
    """

    def __init__(self, converter: Converter, insists: bool) -> None:
        """A cell that can still be read two ways is an error if it `insists`. Otherwise conversion rejects its row."""
        self.found, self._insists = Spelling(), insists
        self._converter, self._default = converter, converter.conventions.spelling

    def look_at(self, columns: Mapping[str, RawColumn]) -> None:
        conventions = self._converter.conventions
        self._look_at_numbers(list(_written_numbers(self._converter, columns).values()))
        for text in _written_times(self._converter, columns).values():
            self._look_at_dates(text)
        found, default = self.found, self._default
        conventions.spelling = Spelling(
            decimal=found.decimal or default.decimal,
            thousands=bool(found.decimal) or default.thousands,
            first_in_dates=found.first_in_dates or default.first_in_dates,
        )

    def _note(self, **found: object) -> None:
        self.found = self.found.model_copy(update=found)

    def _look_at_numbers(self, columns: Sequence[pa.Array]) -> None:
        if self.found.decimal is None:
            self._note(decimal=self._decimal_mark(columns))
        mark = self.found.decimal
        if mark and not self.found.thousands:
            marked = [tidied(text) for text in columns if has_character(text, OTHER_MARK[mark])]
            grouped = (pc.and_(fits_mark(text, mark), pc.match_substring(text, OTHER_MARK[mark])) for text in marked)
            self._note(thousands=any(each.true_count for each in grouped))

    def _decimal_mark(self, columns: Sequence[pa.Array]) -> str | None:
        marked = _with_marks(columns)
        if not marked:
            return None
        if mark := _mark_shown(marked):
            return mark
        cells = _joined(marked)
        two_way = cells.filter(pc.match_substring_regex(cells, TWO_WAY))
        if not len(two_way):
            return None
        default = self._default
        if default.decimal and (default.thousands or not grouped_two_way(two_way, default.decimal).true_count):
            return default.decimal
        doubtful = two_way.filter(pc.match_substring(two_way, ","))
        if len(doubtful) and not self._insists:
            return None
        if len(doubtful) or any(_has_hundreds_beside_points(text) for text in columns):
            raise DataError(mark_doubt((doubtful if len(doubtful) else two_way)[0].as_py()))
        return "."

    def _look_at_dates(self, text: pa.Array) -> None:
        if self.found.first_in_dates:
            return
        order, doubtful = _order_shown(text)
        if order or (doubtful and self._default.first_in_dates):
            self._note(first_in_dates=order or self._default.first_in_dates)
        elif doubtful and self._insists:
            raise DataError(str(order_doubt(doubtful)))


def agreed(spellings: Collection[Spelling]) -> Spelling:
    """What several files show alike. Where they differ, nothing is known."""
    marks = {spelling.decimal for spelling in spellings} - {None}
    orders = {spelling.first_in_dates for spelling in spellings} - {None}
    decimal = marks.pop() if len(marks) == 1 else None
    return Spelling(
        decimal=decimal,
        thousands=bool(decimal) and any(spelling.thousands for spelling in spellings),
        first_in_dates=orders.pop() if len(orders) == 1 else None,
    )


def _written_numbers(converter: Converter, columns: Mapping[str, RawColumn]) -> dict[str, pa.Array]:
    """The columns of text that hold numbers, unless a setting gives their mark."""
    if converter.conventions.decimal_is_set:
        return {}
    counted_times = _written_times(converter, columns) if converter.conventions.time_unit else {}
    return _text_of(converter, columns, "numbers") | counted_times


def _written_times(converter: Converter, columns: Mapping[str, RawColumn]) -> dict[str, pa.Array]:
    """The columns of text that hold times, unless a setting gives their format."""
    return {} if converter.conventions.time_format else _text_of(converter, columns, "time")


def _text_of(converter: Converter, columns: Mapping[str, RawColumn], holds: str) -> dict[str, pa.Array]:
    arrays = {
        name: values.plain(column) if isinstance(column, pa.Array) else _strings_among(column)
        for name, column in columns.items()
        if converter.columns[name].need.holds == holds
    }
    return {name: array for name, array in arrays.items() if is_text(array.type)}


def _strings_among(cells: Sequence[object]) -> pa.Array:
    return pa.array([cell.encode(errors="replace") if isinstance(cell, str) else None for cell in cells], pa.string())


def _joined(columns: Sequence[pa.Array]) -> pa.Array:
    return pc.replace_substring(tidied(pa.concat_arrays([text.cast(values.TEXT) for text in columns])), "−", "-")


def _with_marks(columns: Sequence[pa.Array]) -> list[pa.Array]:
    return [text for text in columns if has_character(text, ",") or has_character(text, ".")]


def _mark_shown(columns: Sequence[pa.Array]) -> str | None:
    """The decimal mark of most of the cells that fit only one."""
    if not columns:
        return None
    has_commas = any(has_character(text, ",") for text in columns)
    if not has_commas and _commoner_mark(_joined([text[:_FIRST_LOOK] for text in columns])) == ".":
        return "."
    return _commoner_mark(_joined(columns))


def _commoner_mark(cells: pa.Array) -> str | None:
    point, comma = fits_mark(cells, "."), fits_mark(cells, ",")
    points, commas = pc.and_not(point, comma).true_count, pc.and_not(comma, point).true_count
    if not points and not commas:
        return None
    return "." if points >= commas else ","


def _has_hundreds_beside_points(text: pa.Array) -> bool:
    """987 beside 1.012 is how much of Europe writes whole numbers."""
    return has_character(text, ".") and bool(pc.match_substring_regex(text, r"^\s*[+-]?[1-9]\d\d\s*$").true_count)


def _order_shown(text: pa.Array) -> tuple[str | None, str | None]:
    """What comes first in most of the dates that fit only one order, and a cell that fits both."""
    given = text.drop_null()
    spread = given[:: max(1, len(given) // _FIRST_LOOK)].to_pylist()
    if not any(map(DAY_AND_MONTH.match, spread)):
        return None, None
    dates = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(given), 0, len("14/03/2026"))
    day_first = month_first = 0
    doubtful = None
    for counted in dates.value_counts().to_pylist():
        if match := DAY_AND_MONTH.match(counted["values"]):
            day_first += counted["counts"] * (int(match[1]) > 12 >= int(match[3]))
            month_first += counted["counts"] * (int(match[3]) > 12 >= int(match[1]))
            if doubtful is None and order_doubt(counted["values"]):
                doubtful = given[pc.index(dates, counted["values"]).as_py()].as_py()
    if day_first == month_first:
        return None, doubtful
    return "day" if day_first > month_first else "month", doubtful
