"""Timing framefold beside a peer: one process, the same data, warmed up, alternating, the best of several runs."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    """One line of the table: framefold's figure, and a peer's if there is one, both in `unit`."""

    work: str
    ours: float
    peer: str | None
    theirs: float | None
    unit: str

    @classmethod
    def alone(cls, work: str, ours: float, unit: str = "") -> "Result":
        return cls(work, ours, None, None, unit)

    @classmethod
    def share(cls, work: str, share: float) -> "Result":
        return cls.alone(work, 100 * share, "%")


def race(*contenders: Callable[[], object], rounds: int = 3) -> list[float]:
    """The least seconds that each took, after a round that is not counted."""
    best = [float("inf")] * len(contenders)
    for round_number in range(rounds + 1):
        for place, work in enumerate(contenders):
            start = time.perf_counter()
            work()
            if round_number:
                best[place] = min(best[place], time.perf_counter() - start)
    return best
