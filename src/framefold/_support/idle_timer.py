"""Which keys have been silent for a time, without a record of any key."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

_SAMPLES_PER_TIMEOUT = 20


class _Sample(NamedTuple):
    time: float
    rows: int


class IdleTimer:
    """Samples how many rows have come. A key is idle if it has had none since the sample of `timeout` seconds ago.

    Its clock moves only when it is told to, so time in which no key could be heard does not count.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._now = 0.0
        self._idle_since = 0
        self._samples: deque[_Sample] = deque()

    def advance(self, seconds: float, count_rows: Callable[[], int]) -> int | None:
        """Gives the argument for `Stream.close_idle`, if more keys may now be idle."""
        self._now += seconds
        if self._samples and self._now < self._samples[-1].time + self._timeout / _SAMPLES_PER_TIMEOUT:
            return None
        self._samples.append(_Sample(self._now, count_rows()))
        before = self._idle_since
        while self._samples[0].time + self._timeout <= self._now:
            self._idle_since = self._samples.popleft().rows
        return self._idle_since if self._idle_since > before else None

    def save(self) -> list[Any]:
        """As JSON."""
        return [self._now, self._idle_since, list(self._samples)]

    def restore(self, saved: list[Any]) -> None:
        self._now, self._idle_since, samples = saved
        self._samples = deque(map(_Sample._make, samples))
