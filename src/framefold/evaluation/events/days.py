"""Cutting time at each midnight of a time zone."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from framefold.errors import RecipeError
from framefold.evaluation.events.grouping import repeated
from framefold.evaluation.events.tiles import Edges
from framefold.parts import Array
from framefold.parts.durations import NANOSECONDS

_DAY = NANOSECONDS["d"]


def zone_named(name: str | None) -> tzinfo:
    """From a name or an offset, as Arrow has them."""
    try:
        if name and re.fullmatch(r"[+-]\d\d:\d\d", name):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(name) if name else UTC
    except (LookupError, ValueError, TypeError, OSError):
        raise RecipeError(f'timezone: no time zone "{name}". Give a name such as "Europe/Paris".') from None


def by_day(times: Edges, zone: tzinfo) -> tuple[Array, Array, Array]:
    """For each day that each span of time touches: the span's place, the day from 1970, and the nanoseconds in both."""
    first, last = (times.start.min() // _DAY - 1, times.end.max() // _DAY + 2) if len(times.start) else (0, 0)
    days = np.arange(first, last + 1)
    midnights = np.array([_midnight(day, zone) for day in days.tolist()], np.int64)
    first_day = np.searchsorted(midnights, times.start, "right") - 1
    last_day = np.maximum(np.searchsorted(midnights, times.end) - 1, first_day)
    span, number = repeated(last_day - first_day + 1)
    day = first_day[span] + number
    lengths = np.minimum(times.end[span], midnights[day + 1]) - np.maximum(times.start[span], midnights[day])
    return span, days[day], lengths


def _midnight(day: int, zone: tzinfo) -> int:
    return int(datetime.combine(date(1970, 1, 1) + timedelta(day), time(), zone).timestamp()) * NANOSECONDS["s"]
