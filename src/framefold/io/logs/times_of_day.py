"""Where a model was fitted on whole times, a row of JSON may have a bare date, and its time of day in another field.

The two are joined, as they are in a CSV file.
"""

from collections.abc import Mapping
from typing import Any

from framefold.io.cells.conversion import Converter
from framefold.io.column_names import folded
from framefold.io.logs.delimited.selection import date_and_clock
from framefold.io.tables import RawRows


def whole_time(row: Any, time: str) -> tuple[Any, str] | None:
    """The field that is named `time` and its whole time, if it has a date that needs another field."""
    if not isinstance(row, Mapping):
        return None
    names = list(row)
    cells = [cell.strip() if isinstance(cell, str) else "" for cell in row.values()]
    for date, clock in date_and_clock(names, cells):
        if folded(str(names[date])) == folded(time):
            return names[date], f"{cells[date]} {cells[clock]}"
    return None


def with_times_of_day(rows: RawRows, converter: Converter) -> RawRows:
    time, conventions = converter.time, converter.conventions
    is_settled = converter.half or conventions.time_format or conventions.time_unit or conventions.text_files_only
    if is_settled or not isinstance(cells := rows.columns.get(time), list):
        return rows
    dates = [place for place, cell in enumerate(cells) if isinstance(cell, str) and ":" not in cell]
    wholes = {place: found[1] for place in dates if (found := whole_time(rows.row(place), time))}
    if not wholes:
        return rows
    return rows._replace(columns=rows.columns | {time: [wholes.get(place, cell) for place, cell in enumerate(cells)]})
