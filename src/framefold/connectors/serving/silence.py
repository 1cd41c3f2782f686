"""Which keys have been silent for a time, without a record of any key."""

from collections import deque
from collections.abc import Callable

_MARKS = 20


class Silence:
    """Remembers how many rows had come at each of the last few moments, by a clock that its user winds."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._now, self._closed = seconds, 0.0, 0
        self._marks: deque[tuple[float, int]] = deque()

    def passed(self, seconds: float, rows: Callable[[], int]) -> int | None:
        """Wind the clock on. Gives the argument for `Stream.close_idle`, if a key may newly have fallen silent."""
        self._now += seconds
        if self._marks and self._now < self._marks[-1][0] + self._seconds / _MARKS:
            return None
        self._marks.append((self._now, rows()))
        before = self._closed
        while self._marks[0][0] + self._seconds <= self._now:
            self._closed = self._marks.popleft()[1]
        return self._closed if self._closed > before else None
