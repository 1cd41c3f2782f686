"""The times of a raw log's entries, and the window that suits its sessions."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import DataError
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.conversion import Converter
from framefold.io.cells.spelling import SpellingFinder
from framefold.io.cells.time_formats import A_LEAP_YEAR, TimeFormat, lacks_year, time_in_year
from framefold.io.cells.times import THIS_CENTURY, instants
from framefold.parts import Array
from framefold.parts.columns import Need
from framefold.parts.durations import NANOSECONDS
from framefold.parts.log_settings import Log
from framefold.training.drafting.document import Choice, Table, duration
from framefold.training.drafting.line_formats import TIME

_SECOND = NANOSECONDS["s"]
_SHORT_GAP, _LONG_GAP = 5 * NANOSECONDS["m"], 30 * NANOSECONDS["m"]
_MOST_LATENESS = 60 * _SECOND
_LONGEST_SESSION = 500
_USUAL_SIZE = 20
_DAYS_TO_SPARE = 30


def time_unit_of(cell: str) -> str | None:
    """That of a time which is a count since 1970."""
    with suppress(ValueError):
        fitting = (unit for unit in ("s", "ms", "us", "ns") if int(float(cell) * NANOSECONDS[unit]) in THIS_CENTURY)
        return next(fitting, "s")
    return None


def year_from(cells: pa.Array, spelling: str | None, written: date) -> date | None:
    """For times that have no year: shortly before their first day, in the last year in which that can have been."""
    time_format = TimeFormat(spelling, None) if spelling else None
    midnights = pc.replace_substring_regex(cells, r" \d\d?:\d\d:\d\d", " 00:00:00")
    days = set()
    for midnight in pc.replace_substring_regex(midnights, r":00([.,])\d+", r":00\10").unique().to_pylist():
        with suppress(ValueError):
            if time_format.lacks_year if time_format else lacks_year(midnight):
                days.add(time_in_year(midnight, time_format, A_LEAP_YEAR).date())
    if not days:
        return None
    in_order = sorted(days)
    silences = [(day - in_order[place - 1]).days % 366 or 366 for place, day in enumerate(in_order)]
    first = in_order[int(np.argmax(silences))]  # the log may run through New Year
    latest = written + timedelta(days=1)  # its clock may be in another zone
    for year in range(latest.year, latest.year - 9, -1):
        with suppress(ValueError):  # 29 February
            start = min(day.replace(year=year + (day < first)) for day in in_order)
            if start <= latest:
                since = start - timedelta(days=min(_DAYS_TO_SPARE, max(silences) // 2))
                return max(since, min(start, written - timedelta(days=364)))
    return None


def nanoseconds_of(cells: pa.Array, settings: Log, unit: str | None) -> Array:
    """A time that cannot be read counts as 0, and is left for the fit to refuse, unless most are such."""
    converter = Converter({TIME: Need("time", "input.time")}, Conventions(settings, unit))
    SpellingFinder(converter, insists=True).look_at({TIME: cells})
    times, problems = converter.columns[TIME].convert(cells)
    if len(problems) > len(cells) / 2:
        raise DataError(problems[min(problems)])
    return instants(times, TIME, unit).nanoseconds


def untimed_window(has_keys: bool) -> Table:
    if has_keys:
        return {"kind": Choice("sequence", "the lines have no times, so a session is all the lines of a key")}
    return {"kind": Choice("sliding"), "size": Choice(_USUAL_SIZE, "lines, as nothing tells sessions apart")}


def window_for(keys: Sequence[pa.Array], times: Array) -> Table:
    codes = np.zeros(len(times), np.int64)
    if keys:
        joined = pc.binary_join_element_wise(*keys, pa.scalar(" ", keys[0].type), null_handling="replace")
        codes = joined.dictionary_encode().indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    follows = np.diff(codes[order]) == 0
    steps = np.diff(times[order])
    pauses = steps[follows & (steps <= _LONG_GAP)]
    gap = _LONG_GAP if np.count_nonzero(pauses > _SHORT_GAP / 2) > len(pauses) / 100 else _SHORT_GAP
    starts = np.flatnonzero(np.append(True, ~follows | (np.abs(steps) > gap)))
    lengths = np.diff(starts, append=len(times))
    timing = _timing(-steps[follows & (steps < 0)])
    if keys and lengths.max() <= _LONGEST_SESSION:
        kind = Choice("session", f"{len(lengths):,} seen, of about {np.median(lengths):,.0f} lines")
        window = {"kind": kind, "gap": Choice(duration(gap), "a longer silence ends one")}
        return window | timing
    ending = lengths[lengths <= _LONGEST_SESSION]
    size = max(math.ceil(np.quantile(ending, 0.99)) + 1 if keys and len(ending) else 0, _USUAL_SIZE)
    window = {
        "kind": Choice("sliding", "some lines never pause, so a session of theirs would never be decided"),
        "size": Choice(size, "lines; a session that is shorter is one window"),
        "max_gap": Choice(duration(gap), "a longer silence ends a session"),
    }
    return window | timing


def _timing(steps_back: Array) -> Table:
    """Lines are written by many threads and hosts, and local clocks go back each autumn."""
    worst = steps_back[steps_back <= _MOST_LATENESS].max(initial=0)
    if not worst:
        return {"reset": Choice("1ns", "no line was late; a clock that goes back starts a new session")}
    lateness = duration(2 * math.ceil(worst / _SECOND) * _SECOND)
    return {
        "lateness": Choice(lateness, "a line that is written a little late is put in its place"),
        "reset": Choice(lateness, "a longer step back starts a new session"),
    }
