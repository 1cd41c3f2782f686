"""What the log says of rows that never came."""

import time
from collections.abc import Iterable
from itertools import islice

from framefold import Stream
from framefold._support.serve_log import Throttle, log

_GAP_SECONDS = 1.0
"""How often the keys are searched for new gaps."""
_MOST_GAP_LINES = 20
"""The most lines logged at each search, so that a lossy fleet cannot flood the log. The other keys wait their turn."""


class GapReports:
    """For each key, how many of its rows never came. A key is reported at once, and then at most once a minute."""

    def __init__(self) -> None:
        self._total = 0
        self._counts: dict[str, int] = {}
        self._reported: dict[str, int] = {}
        self._looked_at = 0.0
        self._throttle = Throttle()

    def look(self, stream: Stream) -> None:
        if (total := stream.stats.gaps) != self._total:
            self._total = total
            self._counts = self._counts_of(stream)

    def now_and_then(self, stream: Stream) -> None:
        if time.monotonic() > self._looked_at + _GAP_SECONDS:
            self._looked_at = time.monotonic()
            self.look(stream)
            self._report(islice(filter(self._throttle.allows, self._unreported()), _MOST_GAP_LINES))

    def report_closed(self, stream: Stream) -> None:
        if self._counts:
            live = self._counts_of(stream)
            self._report([key for key in self._unreported() if key not in live])
            self._counts = live
            self._reported = {key: count for key, count in self._reported.items() if key in live}

    def report_all(self, stream: Stream) -> None:
        self.look(stream)
        self._report(self._unreported())

    def _unreported(self) -> list[str]:
        return [key for key, count in self._counts.items() if count != self._reported.get(key)]

    def _report(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._reported[key] = count = self._counts[key]
            log.warning("The serials of %.200s show %s missing row%s so far.", key, f"{count:,}", "s" * (count > 1))

    @staticmethod
    def _counts_of(stream: Stream) -> dict[str, int]:
        return {"the stream" if key is None else f"key {key!r}": count for key, count in stream.gaps()}
