"""Timing framefold beside a peer: one process, the same data, warmed up, alternating, the best of several runs."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    """One line of the table. The rates are in `unit`; `target` is the least ratio that is wanted."""

    work: str
    ours: float
    peer: str
    theirs: float
    unit: str
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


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
