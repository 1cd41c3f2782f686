"""Closing the keys of a live log that have been silent by the wall clock."""

import io
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import pyarrow as pa

from framefold import Stream
from framefold._support.idle_timer import IdleTimer
from framefold.io.logs.finding import Location

_POLL_SECONDS = 0.1
_LONGEST_STEP = 0.4
"""The most seconds between two looks at the log that count as silence. Any more were spent on a backlog or a slow
output, during which no key could be heard."""
_FULL_PIPE = 1 << 14
"""The fewest bytes that fill a pipe on a common system."""


class KeyCloser:
    """Closes the keys that have had no row for `seconds`, and gives their last decisions to `write`."""

    def __init__(self, stream: Stream, seconds: float, write: Callable[[pa.RecordBatch], None]) -> None:
        self._stream = stream
        self._timer = IdleTimer(seconds)
        self._write = write
        self._last_look = time.monotonic()

    def after_rows(self, rows: pa.RecordBatch) -> None:
        """A busy log is never waited for, but a small batch shows that it has been read to its end."""
        if rows.nbytes < _FULL_PIPE // 2:
            self.when_caught_up()

    def when_caught_up(self) -> None:
        now = time.monotonic()
        listened = min(now - self._last_look, _LONGEST_STEP)
        self._last_look = now
        if since := self._timer.advance(listened, lambda: self._stream.stats.rows):
            self._write(self._stream.close_idle(since))


class WatchedPipe(io.RawIOBase):
    """The bytes of a pipe. While it has none, `on_idle` is called several times a second, on the reader's thread."""

    def __init__(self, location: Location, on_idle: Callable[[], None]) -> None:
        self._on_idle = on_idle
        self._descriptor = os.dup(sys.stdin.fileno()) if location.path is None else os.open(location.path, os.O_RDONLY)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        coming: Future[bytes] = Future()
        # A daemon, as a read that never ends must not keep the program from ending.
        threading.Thread(target=self._read, args=(len(buffer), coming), daemon=True).start()
        while not wait([coming], _POLL_SECONDS).done:
            self._on_idle()
        data = coming.result()
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed and hasattr(self, "_descriptor"):  # opening may have failed
            os.close(self._descriptor)
        super().close()

    def _read(self, size: int, coming: Future[bytes]) -> None:
        try:
            coming.set_result(os.read(self._descriptor, size))
        except OSError as error:
            coming.set_exception(error)
