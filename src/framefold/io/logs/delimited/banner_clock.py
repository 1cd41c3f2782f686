"""The times of rows that have none, from the start and the rate that the lines above them give."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from framefold.io.cells.time_formats import is_date_and_time, usual_time
from framefold.io.cells.times import of_datetime
from framefold.io.logs.delimited.fields import Shape, shape_of

_SECOND = 10**9
_START = re.compile(r"\W*start[ _]?(date|time|date ?/? ?time)?\W*?[:=,;\t ]+(?P<value>\d[^,;\t\"]*)", re.IGNORECASE)
_EPOCH = re.compile(r"Epoch Period \(hh:mm:ss\) (\d\d):(\d\d):(\d\d)")
_RATE = re.compile(r"(?:ActiGraph.* at|sampl(?:e|ing)[ _]?(?:rate|frequency)\W*) ?(\d+(?:\.\d+)?) ?Hz", re.IGNORECASE)
_DATE_ORDER = re.compile(r"date format ([dM])")
_TIME_NAME = re.compile(r"time|^t$|epoch", re.IGNORECASE)


class Clock(NamedTuple):
    start: datetime
    period: float
    """In nanoseconds."""

    def times(self, first_row: int, count: int) -> pa.Array:
        elapsed = np.rint(np.arange(first_row, first_row + count) * self.period / 1000).astype(np.int64)
        return pa.array(of_datetime(self.start) // 1000 + elapsed, pa.timestamp("us", self.start.tzinfo and "UTC"))


def banner_clock(banner: Sequence[str], names: Sequence[str], first_row: Sequence[str]) -> Clock | None:
    """For a table with no time of its own, such as ActiGraph's."""
    if not banner or any(map(_TIME_NAME.search, names)):
        return None
    if any(shape_of(cell) in (Shape.TIME, Shape.DATE, Shape.CLOCK) for cell in first_row):
        return None
    text = "\n".join(line[:300] for line in banner)
    epoch, rate, order = _EPOCH.search(text), _RATE.search(text), _DATE_ORDER.search(text)
    seconds = (
        sum(int(part) * length for part, length in zip(epoch.groups(), (3600, 60, 1), strict=True)) if epoch else 0
    )
    if not seconds and not (rate and 0.001 <= float(rate[1]) <= 1e6):
        return None
    parts = [match["value"].strip() for match in map(_START.match, text.splitlines()) if match]
    start = " ".join(sorted(parts, key=lambda part: shape_of(part) is Shape.CLOCK))
    if not is_date_and_time(start):
        return None
    with suppress(ValueError):
        first = order and {"d": "day", "M": "month"}[order[1]]
        return Clock(usual_time(start, first or None), _SECOND * (seconds or 1 / float(rate[1] if rate else 1)))
    return None
