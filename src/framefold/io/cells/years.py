"""The years of times that are written without one, as in syslog."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta

from framefold.errors import FramefoldWarning

_REACH_BACK = timedelta(days=273)
"""Nine months, which leaves three for a silence."""
_ROOM_AHEAD = timedelta(days=31)
_LONGEST_YEAR = timedelta(days=366)
_NEARLY_A_YEAR = timedelta(days=364)
"""How old a line of today comes out if it is put in last year, where its clock is in a zone ahead of ours."""


class Years:
    """Gives each time the year that puts it within a span of twelve months.

    The span starts at `log.year_from`, and moves on as the log nears its end.
    """

    def __init__(self, year_from: date) -> None:
        self._year_from = year_from
        self._day: date | None = None
        """The day that the log has come to."""

    def next_year(self, month: int, day: int) -> int:
        """That of the log's next time."""
        if self._day and (month, day) == (self._day.month, self._day.day):
            return self._day.year
        start = self._start(self._day)
        year = start.year + ((month, day) < (start.month, start.day))
        found = date(year, month, 1) + timedelta(days=day - 1)  # 29 February is refused later, if the year has none
        if self._day is None:
            _warn_if_old(found)
        if self._day is None or self._keeps(self._day, found):
            self._day = found
        return year

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        day = self._day
        try:
            yield
        except Exception:
            self._day = day
            raise

    def save(self) -> str | None:
        return self._day.isoformat() if self._day else None

    def restore(self, saved: str | None) -> None:
        self._day = date.fromisoformat(saved) if saved else None

    def _start(self, day: date | None) -> date:
        return self._year_from if day is None else max(self._year_from, day - _REACH_BACK)

    def _keeps(self, day: date, next_day: date) -> bool:
        """Whether the span, moved on to `next_day`, would still hold `day` and the month after it.

        If not, the span stays where it is, as `next_day` may come from one host's wrong clock.
        """
        start = self._start(next_day)
        return start <= day < start + _LONGEST_YEAR - _ROOM_AHEAD


def _warn_if_old(first: date) -> None:
    """The clock never changes what a cell means. But it can show that the first time may be of a later year."""
    today = date.today()
    if today - first >= _NEARLY_A_YEAR:
        warnings.warn(
            f"times have no year, and log.year_from puts the first on {first}, which is a year ago or more. Unless "
            "the log is that old, set log.year_from to a date shortly before it starts, such as "
            f"{today - _ROOM_AHEAD}.",
            FramefoldWarning,
            stacklevel=1,
        )
