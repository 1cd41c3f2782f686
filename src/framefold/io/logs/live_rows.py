"""Batches from an iterator of rows that may be live, and so may wait for its next."""

from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from framefold.io.logs.chunks import MOST_ROWS

_PAUSE = 0.02
"""In seconds."""
_BURST_ROWS = 200


def live_batches(rows: Iterator[Any], is_ready: Callable[[Any], bool]) -> Iterator[list[Any]]:
    """Batch the rows of an iterator without holding any back while it waits.

    No iterator says whether it is about to wait, so rows go one by one until many have come without a pause. Nothing is
    given before a row `is_ready`.
    """
    batch: list[Any] = []
    since_pause, has_started = 0, False
    asked = monotonic()
    for row in rows:
        batch.append(row)
        now = monotonic()
        since_pause = 0 if now - asked > _PAUSE else since_pause + 1
        asked = now
        has_started = has_started or is_ready(row)
        if (has_started and since_pause <= _BURST_ROWS) or len(batch) == MOST_ROWS:
            yield batch
            batch, has_started, asked = [], True, monotonic()
    if batch:
        yield batch
