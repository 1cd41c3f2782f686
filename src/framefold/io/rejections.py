"""Telling the caller of the rows that cannot be used."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from framefold.engine.bursts import COPIED_ROW_LIMITS
from framefold.engine.causes import BUFFER_LIMIT, CAUSES, KEY_LIMIT, LATE, REPEAT, ROW_LIMIT, TOO_OLD, Rejection
from framefold.errors import CUT_ROW, FramefoldWarning, RowError, StreamError
from framefold.io.cells.values import Fault
from framefold.parts import Array
from framefold.recipe import Recipe

OnRejected = Callable[[Rejection], object]


def handler(on_rejected: Any) -> OnRejected | None:
    if on_rejected is None or callable(on_rejected):
        return on_rejected  # type: ignore[no-any-return]
    raise StreamError(f"on_rejected: expected a function, such as a list's append, found {on_rejected!r:.60}.")


def unhandled(error: RowError) -> None:
    """For an unreadable row that no `on_rejected` takes. Nothing can mend one that was cut, so it stops nothing."""
    if error.cause != CUT_ROW:
        raise error
    warnings.warn(f"{error} It is left out.", FramefoldWarning, stacklevel=2)


class Rejections:
    """Counts the rows that cannot be used, and raises for them or hands them on."""

    def __init__(self, recipe: Recipe, on_rejected: OnRejected | None) -> None:
        self.counts = Counter[str]()
        self.on_rejected = handler(on_rejected)
        self.on_counted: Callable[[list[Rejection]], object] | None = None
        """Told of the rejections of each call, once they count."""
        self._recipe = recipe

    def of_batch(self, verdicts: Array, faults: list[Fault], values: Callable[[int], Any], behind: Array) -> None:
        self.report(self._each(verdicts, faults, behind), values)

    def report(self, rejections: Iterable[Rejection], values: Callable[[int], Any]) -> None:
        """Raise for the first, or hand each to `on_rejected`. They count only if that raises nothing."""
        handed = []
        for rejection in rejections:
            if self.on_rejected is None:
                raise RowError(rejection.row, rejection.cause, rejection.problem)
            handed.append(rejection._replace(values=values(rejection.row)))
            self.on_rejected(handed[-1])
        self.counts.update(rejection.cause for rejection in handed)
        if self.on_counted:
            self.on_counted(handed)

    def _each(self, verdicts: Array, faults: list[Fault], behind: Array) -> Iterator[Rejection]:
        for row in map(int, np.flatnonzero(verdicts > REPEAT)):
            verdict = int(verdicts[row])
            seconds = int(behind[row]) % 2**64 / 1e9 if verdict == LATE else None
            problem = next((fault.problem(row) for fault in faults if fault.rows[row]), None)
            yield Rejection(row, CAUSES[verdict], problem or self._problem(verdict, seconds), {}, behind=seconds)

    def _problem(self, verdict: int, seconds: float | None) -> str:
        limits, given = self._recipe.limits, self._recipe.input
        if verdict == TOO_OLD:
            return (
                f'column "{given.serial}": the row may repeat one that is forgotten, as a key remembers only its '
                f"last {limits.remembered_rows:,}. Send old rows just once, or raise limits.remembered_rows. "
                "If the row is new, close its key first."
            )
        if verdict == LATE:
            behind = f"{seconds:.9f}".rstrip("0").rstrip(".")
            return (
                f'column "{given.time}": the row is late, {behind}s behind the time that its key has reached. '
                f'Sort the rows, or set window.lateness = "{behind}s" (or window.reset, if clocks restart).'
            )
        if verdict == ROW_LIMIT:
            return (
                "a kept value is copied for each sample of its burst, and the copies would pass the limit of "
                f"{COPIED_ROW_LIMITS * limits.row_bytes:,} bytes. Have input.keep name a short value, such as an id, "
                "or raise limits.row_bytes."
            )
        free = "Free keys with close, advance or input.end"
        if verdict == KEY_LIMIT:
            return f"its key would be one over the limit of {limits.keys:,} live keys. {free}, or raise limits.keys."
        if verdict == BUFFER_LIMIT:
            return (
                f"{limits.buffered_rows:,} rows are waiting already, which is the limit. "
                "Call advance, shorten window.lateness, or raise limits.buffered_rows."
            )
        return (
            f"the state would pass the limit of {limits.state_bytes:,} bytes. {free}, raise window.hop, "
            "or raise limits.state_bytes."
        )
