"""A date and a time of day that come in two columns, as one time."""

from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from framefold.io.cells import values
from framefold.io.cells.values import RawColumn

_CLOCK = r"^\d\d?(:\d\d[\d:.,]*|[.-]\d\d[.-]\d\d)\s?([AaPp][Mm])?$"
_ENDS_IN_CLOCK = r"\d[ T]+\d\d?[:.-]\d\d"
_MIDNIGHT = r"[ T]00:00:00(\.0+)?$"
"""How a date ends that a table keeps as a timestamp."""


def whole_times(time: RawColumn, other_half: RawColumn) -> RawColumn:
    """Either may be the date. A cell of `time` that is whole already stays as it is."""
    other = as_text(other_half)
    if not len(other):
        return as_text(time)  # a time of day has a type that alone would be refused
    if not pc.not_equal(other, "").true_count:
        return time
    own = as_text(time)
    own_is_clock = _matches(own, _CLOCK)
    dates = without_midnight(pc.if_else(own_is_clock, other, own))
    clocks = pc.if_else(own_is_clock, own, other)
    is_date = pc.and_not(_matches(dates, r"\d"), _matches(dates, _ENDS_IN_CLOCK))
    are_halves = pc.and_(is_date, _matches(clocks, _CLOCK))
    if not are_halves.true_count:
        return time
    return pc.if_else(are_halves, pc.binary_join_element_wise(dates, clocks, " "), own)


def bare_dates(time: RawColumn) -> dict[int, str]:
    """The cells that have a date and no time of day, by row."""
    if isinstance(time, pa.TimestampArray):
        return {}
    text = as_text(time)
    is_bare = pc.and_not(_matches(text, r"\d"), _matches(text, rf"{_ENDS_IN_CLOCK}|:|\dT\d"))
    rows = pc.indices_nonzero(is_bare)
    return dict(zip(rows.to_pylist(), text.take(rows).to_pylist(), strict=True))


def is_midnight(time: datetime) -> bool:
    """With no zone, as a table keeps a date."""
    return time.tzinfo is None and time.hour == time.minute == time.second == time.microsecond == 0


def without_midnight(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, _MIDNIGHT, "")


def as_text(column: RawColumn) -> pa.Array:
    """Null where a cell cannot be part of a time."""
    if not isinstance(column, pa.Array):
        cells = [None if cell is None else str(cell).encode(errors="replace") for cell in column]
        return pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    column = values.plain(column)
    try:
        if pa.types.is_duration(column.type):  # as pandas has a time of day
            column = column.cast(pa.duration("ns")).view(pa.int64()).cast(pa.time64("ns"))
        return pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:
        return pa.nulls(len(column), pa.string())


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern).fill_null(False)
