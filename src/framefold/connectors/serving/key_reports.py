"""What the log says of faulty keys. However many there are, it says little."""

import logging
import math
import time

from framefold import FaultyKeys, Stats, Stream
from framefold._support.serve_log import log

_LOOK_SECONDS, _PERIOD_SECONDS = 1, 60
_MOST_LINES = 20
"""In one period."""
_MOST_REMEMBERED, _MOST_NAMED = 10_000, 5


class KeyReports:
    def __init__(self) -> None:
        self._looked_at, self._period_start = -math.inf, time.monotonic()
        self._lines = 0
        self._reported: set[tuple[str | None, str, str | None]] = set()
        self._summary = ""
        self._silent: FaultyKeys | None = None

    def now_and_then(self, stream: Stream) -> None:
        now = time.monotonic()
        if now < self._looked_at + _LOOK_SECONDS:
            return
        self._looked_at, stats = now, stream.stats
        if now > self._period_start + _PERIOD_SECONDS:
            self._period_start, self._lines = now, 0
            self._summarise(stats)
        self._report_new(stats)
        if (silent := stats.faulty_keys.get("silent")) != self._silent and self._lines < _MOST_LINES:
            self._silent = silent  # nothing else tells of these keys, so they do not wait for the period's end
            self._lines += 1
            self._summarise(stats)

    def on_stopping(self, stream: Stream) -> None:
        self._report_new(stream.stats)
        self._summarise(stream.stats)

    def _report_new(self, stats: Stats) -> None:
        if len(self._reported) > _MOST_REMEMBERED:
            self._reported.clear()
        # Rejected rows come last, as their dead letters tell of them too.
        for fault in sorted(stats.key_faults, key=lambda each: each.cause not in ("missing", "misspelt")):
            if (kind := (fault.key, fault.cause, fault.column)) not in self._reported and self._lines < _MOST_LINES:
                self._reported.add(kind)
                self._lines += 1
                log.warning("Faulty rows (%s): %s", fault.cause, fault)

    def _summarise(self, stats: Stats) -> None:
        causes = []
        for cause, (keys, names) in stats.faulty_keys.items():
            shown = ", ".join(map(repr, names[:_MOST_NAMED]))
            causes.append(f"{keys:,} {cause}" + (f" ({shown}{', …' * (keys > _MOST_NAMED)})" if shown else ""))
        if (summary := "; ".join(causes)) != self._summary:
            log.log(logging.WARNING if summary else logging.INFO, "Faulty keys: %s.", summary or "none")
        self._summary = summary
