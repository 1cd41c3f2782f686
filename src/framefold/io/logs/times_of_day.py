"""Where a model was fitted on whole times, a row may have a bare date, and its time of day in another column.

The two are joined, as they are in a CSV file. A timestamp at midnight may be a whole time, so it is taken for a date
only beside a column whose name says that it has the time of day.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import DataError
from framefold.io.cells.conversion import Converter
from framefold.io.cells.time_halves import as_text, is_midnight, whole_times, without_midnight
from framefold.io.cells.values import RawColumn, is_number
from framefold.io.column_names import folded, names_time_of_day
from framefold.io.logs.delimited.selection import date_and_clock
from framefold.io.tables import RawRows, columns_of, joined, names_in

_ROWS = 64


def whole_time(row: Any, name: str) -> tuple[Any, str] | None:
    """The field that has this name and its whole time, if it has a date that needs another field."""
    if not isinstance(row, Mapping):
        return None
    names, given = list(row), list(row.values())
    cells = list(map(_written, given))
    for day, clock in date_and_clock(names, cells):
        may_be_whole = isinstance(given[day], datetime) and not names_time_of_day(names[clock])
        if folded(str(names[day])) == folded(name) and not may_be_whole:
            return names[day], f"{cells[day]} {cells[clock]}"
    return None


def with_times_of_day(rows: RawRows, converter: Converter) -> RawRows:
    name, conventions = converter.time, converter.conventions
    is_settled = converter.half or conventions.time_format or conventions.time_unit or conventions.text_files_only
    if is_settled or name not in rows.columns:
        return rows
    times = _in_tables(rows, name) if rows.tables else _in_dicts(rows, name)
    return rows if times is rows.columns[name] else rows._replace(columns=rows.columns | {name: times})


def other_half_among(columns: Mapping[str, RawColumn], times: set[str]) -> str | None:
    """That of any of `times`, which are folded names."""
    names = list(columns)
    for day, clock in date_and_clock(names, [_first_cell(column) for column in columns.values()]):
        for own, other in ((names[day], names[clock]), (names[clock], names[day])):
            if folded(own) in times:
                return other or None
    return None


def _first_cell(column: RawColumn) -> str:
    """Timestamps are dates only if all are at midnight."""
    text = as_text(column[:_ROWS]).drop_null()
    dates = without_midnight(text)
    are_dates = all(date != cell for date, cell in zip(dates, text, strict=True))
    return str((dates if are_dates else text)[0]) if len(text) else ""


def _in_dicts(rows: RawRows, name: str) -> RawColumn:
    cells = rows.columns[name]
    if not isinstance(cells, list):
        return cells
    dates = [place for place, cell in enumerate(cells) if _may_be_date(cell)]
    wholes = {place: found[1] for place in dates if (found := whole_time(rows.row(place), name))}
    return [wholes.get(place, cell) for place, cell in enumerate(cells)] if wholes else cells


def _in_tables(rows: RawRows, name: str) -> RawColumn:
    times, names = rows.columns[name], names_in(rows.tables[0])
    others = [other for other in names if folded(other) != folded(name)]
    halves = [other for other in others if names_time_of_day(other)]
    if not _may_have_dates(times, counts_midnight=bool(halves)):
        return times
    if not halves:
        columns = {each: _column(rows.tables, each) if each in others else [] for each in names}
        columns |= {each: times for each in names if folded(each) == folded(name)}
        halves = list(filter(None, [other_half_among(columns, {folded(name)})]))
    for half in halves:
        if len(clocks := _column(rows.tables, half)):
            times = whole_times(times, clocks)
    return times


def _column(tables: Sequence[Any], name: str) -> RawColumn:
    """Empty if it cannot hold times of day. Nothing needs it, so it may be anything."""
    with suppress(DataError, pa.ArrowException):
        parts = [columns_of(table, [name]) for table in tables]
        column: RawColumn = (parts[0] if isinstance(parts[0], dict) else joined(parts))[name]
        if not isinstance(column, pa.Array):
            return column
        column.validate(full=True)  # it may be from a damaged file
        return [] if is_number(column.type) else column
    return []


def _may_have_dates(times: RawColumn, counts_midnight: bool) -> bool:
    """A quick test, as most tables have whole times."""
    if not isinstance(times, pa.Array):
        return any(counts_midnight or not isinstance(cell, datetime) for cell in filter(_may_be_date, times))
    if isinstance(times, pa.TimestampArray):
        return (
            counts_midnight
            and not times.type.tz
            and pc.equal(pc.floor_temporal(times, unit="day"), times).true_count > 0
        )
    if is_number(times.type):
        return False
    return bool(pc.match_substring(times if times.type == pa.string() else as_text(times), ":").false_count)


def _may_be_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return ":" not in cell
    return is_midnight(cell) if isinstance(cell, datetime) else isinstance(cell, date)


def _written(cell: Any) -> str:
    if isinstance(cell, datetime):
        return str(cell.date()) if is_midnight(cell) else ""
    return str(cell).strip() if isinstance(cell, str | date | time) else ""
