"""A column of times written as text.

Python reads any spelling, but slowly. So a kernel takes the minutes and seconds out of each cell, which leaves one
distinct text for each hour. Those are read once each, and what was taken out is added back.
"""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold._support.kernels import Bytes, Longs, Out, inline, kernel
from framefold._support.kernels.memory import move_bytes
from framefold.engine.clocks import LATEST
from framefold.io.cells.casting import cast_or_none, only
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.time_formats import A_LEAP_YEAR, TimeFormat, lacks_year, time_in_year, usual_time
from framefold.io.cells.times import of_datetime
from framefold.io.cells.years import Years
from framefold.io.cells.zones import localised
from framefold.parts import Array, Ragged
from framefold.parts.cell_bytes import binary_array, buffers_of
from framefold.parts.durations import NANOSECONDS

_PAST_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")
_MINUTES_FOLLOW_FIRST_COLON = re.compile(r"[^:]*(%Y:)?%[HI]:%M(:%S([.,]%f)?)?+(?![.,:]%)")
_time_in_year = lru_cache(maxsize=256)(time_in_year)
"""Rows that are pushed one by one mostly share their hour."""
_COLON, _ZERO, _SECOND = ord(":"), ord("0"), 10**9


def read_times(text: pa.Array, unit: str, conventions: Conventions) -> pa.Array:
    """Timestamps in `unit`, which are in UTC if there is a zone or a cell has an offset. Null for other cells."""
    time_format, zone = conventions.time_format, conventions.zone
    for kind in () if time_format or _starts_with_word(text) else (pa.timestamp(unit), pa.timestamp(unit, "UTC")):
        if (times := cast_or_none(text, kind)) is not None:
            return localised(times, zone) if zone and not kind.tz else times

    hours, within_hour = text, np.zeros(len(text), np.int64)
    if time_format is None or _MINUTES_FOLLOW_FIRST_COLON.match(time_format.spelling):
        hours, within_hour = _split_at_hour(hours)
    encoded = hours.dictionary_encode(null_encoding="encode")
    distinct = [(cell or "").strip() for cell in encoded.dictionary.to_pylist()]
    codes = encoded.indices.to_numpy()
    years: list[int | None] = [None] * len(distinct)
    if conventions.years and len(codes):
        distinct, years, codes = _with_years(distinct, codes, time_format, conventions.years)
    moments = [_parsed(each, year, conventions) for each, year in zip(distinct, years, strict=True)]
    starts = list(map(nanoseconds_of, moments, distinct))
    ticks = (np.array([start or 0 for start in starts], np.int64)[codes] + within_hour) // NANOSECONDS[unit]
    unread = np.array([start is None for start in starts])[codes] if None in starts else None
    times = pa.array(ticks, pa.timestamp(unit), mask=unread)

    has_offset = [bool(moment and moment.tzinfo) for moment in moments]
    if not zone and not any(has_offset):
        return times
    in_utc = times.cast(pa.timestamp(unit, "UTC"))
    return pc.if_else(np.array(has_offset, np.bool_)[codes], in_utc, localised(times, zone)) if zone else in_utc


def _starts_with_word(text: pa.Array) -> bool:
    """Then it is not ISO 8601, which Arrow is slow to find out."""
    return bool(len(text) and bytes(text[0].as_buffer() or b"")[:1].isalpha())


def _with_years(
    distinct: list[str], codes: Array, time_format: TimeFormat | None, years: Years
) -> tuple[list[str], list[int | None], Array]:
    """Each distinct pair of a text and a year, and each row's place among them. A text that has its own gets None."""
    days = [_month_and_day(each, time_format) for each in distinct]
    bounds = np.concatenate([[0], np.flatnonzero(codes[1:] != codes[:-1]) + 1, [len(codes)]])
    pairs: dict[tuple[str, int | None], int] = {}
    places = []
    for code in codes[bounds[:-1]].tolist():
        year = years.next_year(*day) if (day := days[code]) else None
        places.append(pairs.setdefault((distinct[code], year), len(pairs)))
    return [text for text, _ in pairs], [year for _, year in pairs], np.repeat(places, bounds[1:] - bounds[:-1])


def _month_and_day(text: str, time_format: TimeFormat | None) -> tuple[int, int] | None:
    """Of a time that has no year."""
    with suppress(ValueError, OverflowError):
        if time_format.lacks_year if time_format else lacks_year(text):
            moment = _time_in_year(text, time_format, A_LEAP_YEAR)
            return moment.month, moment.day
    return None


def nanoseconds_of(moment: datetime | None, text: str) -> int | None:
    """Since 1970, with the digits of `text` that a datetime has no room for. None if it is out of range."""
    if moment is None:
        return None
    finer = _PAST_MICROSECONDS.search(text)
    nanoseconds = of_datetime(moment) + (int(finer[1].ljust(3, "0")) if finer else 0)
    return nanoseconds if abs(nanoseconds) <= LATEST else None


def _parsed(text: str, year: int | None, conventions: Conventions) -> datetime | None:
    """ISO 8601 is read whatever the format, as messages and arguments are written so."""
    time_format = conventions.time_format
    with suppress(ValueError, OverflowError):
        if year:
            return _time_in_year(text, time_format, year)
        return time_format.parse(text) if time_format else usual_time(text, conventions.spelling.first_in_dates)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return None


def _split_at_hour(text: pa.Array) -> tuple[pa.Array, Array]:
    """The cells with zeros for their minutes and seconds, and the nanoseconds that those stood for."""
    cells = buffers_of(text)
    hours = Ragged(np.empty(cells.offsets[-1] - cells.offsets[0], np.uint8), np.zeros(len(text) + 1, np.int64))
    within_hour = np.zeros(len(text), np.int64)
    zero_minutes(cells.values, cells.offsets, hours.values, hours.offsets, within_hour)
    texts = binary_array(hours).view(pa.large_string())
    return only(texts, text.is_valid()) if text.null_count else texts, within_hour


@inline
def _is_digit(cell: Bytes, place: int) -> bool:
    return bool(0 <= place < len(cell) and _ZERO <= cell[place] <= _ZERO + 9)


@inline
def _sixtieths(cell: Bytes, colon: int) -> int:
    """The number from 00 to 59 that follows a colon at this place, or -1."""
    if not _is_digit(cell, colon + 1) or not _is_digit(cell, colon + 2) or _is_digit(cell, colon + 3):
        return -1
    number = 10 * (np.int64(cell[colon + 1]) - _ZERO) + np.int64(cell[colon + 2]) - _ZERO
    return int(number) if cell[colon] == _COLON and number < 60 else -1


@inline
def _colon_after_hour(cell: Bytes) -> int:
    """The place of the first colon that follows one or two digits, or -1 if that may belong to an offset."""
    digits = 0
    for place in range(len(cell)):
        if cell[place] == _COLON and 0 < digits <= 2:
            before = cell[place - digits - 1] if place > digits else 0
            return -1 if before == ord("+") or before == ord("-") else place
        digits = digits + 1 if _is_digit(cell, place) else 0
    return -1


@kernel
def zero_minutes(data: Bytes, offsets: Longs, out: Out[Bytes], out_offsets: Out[Longs], taken: Out[Longs]) -> None:
    """Copy 09:15:30.25 as 09:00:00.0, and note the nanoseconds taken. No cell grows."""
    written = 0
    for row in range(len(taken)):
        cell = data[offsets[row] : offsets[row + 1]]
        start = end = _colon_after_hour(cell)  # the digits from start to end become zeros
        kept_end = end  # and those from here to end are dropped
        if start >= 0 and _sixtieths(cell, start) >= 0:
            taken[row] = _sixtieths(cell, start) * 60 * _SECOND
            end = kept_end = start + 3
            if _sixtieths(cell, end) >= 0:
                taken[row] += _sixtieths(cell, end) * _SECOND
                end = kept_end = end + 3
                if _is_digit(cell, end + 1) and (cell[end] == ord(".") or cell[end] == ord(",")):
                    kept_end = end + 2
                    end += 1
                    worth = _SECOND
                    while _is_digit(cell, end):
                        worth //= 10
                        taken[row] += (np.int64(cell[end]) - _ZERO) * worth
                        end += 1
        kept_end = max(kept_end, 0)
        end = max(end, 0)
        move_bytes(out, written, cell, 0, kept_end)
        for place in range(max(start, 0), kept_end):
            out[written + place] = _ZERO if _is_digit(cell, place) else cell[place]
        written += kept_end
        move_bytes(out, written, cell, end, len(cell) - end)
        written += len(cell) - end
        out_offsets[row + 1] = written
