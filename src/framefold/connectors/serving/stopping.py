"""Giving up on a server that does not answer, once the service has been told to stop."""

import time
from collections.abc import Callable

_GRACE_SECONDS = 5.0


class Stopped(Exception):
    """The service was told to stop while a server was not answering."""


class Deadline:
    def __init__(self, stopping: Callable[[], bool]) -> None:
        self._stopping = stopping
        self._at = float("inf")

    def check(self) -> None:
        """Call it while waiting for a server. It raises `Stopped` a few seconds after `stopping()` becomes true."""
        if self._stopping():
            self._at = min(self._at, time.monotonic() + _GRACE_SECONDS)
            if time.monotonic() > self._at:
                raise Stopped
