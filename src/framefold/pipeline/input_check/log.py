"""The faults that have been found in a stream's input, by key and column."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from framefold.engine.slots import require
from framefold.errors import FramefoldWarning
from framefold.parts import Array
from framefold.pipeline.input_check.faults import REASONS, WRONG_RATE, described

MOST_LISTED, _MOST_REPORTED = 100, 12


class InputFault(NamedTuple):
    """A way in which one column of one key was unlike training. As text, it is a sentence that says so."""

    key: str | None
    """The key as text, or None if the recipe has none."""
    column: str
    reason: str
    """The `reason` of the decisions that it left without a label."""
    problem: str
    """Such as "acc_x is about 9.8 times its range in training"."""
    windows: int

    def __str__(self) -> str:
        whose = "" if self.key is None else f"key {self.key!r}: "
        return f"{whose}{self.problem} ({self.windows:,} window{'s' * (self.windows != 1)} without a label)"


class _Kind(NamedTuple):
    key: str | None
    column: str
    fault: int


class FaultLog:
    """Lists the first `MOST_LISTED` faults. For each it has the number of windows, and the sum of their amounts."""

    def __init__(self, columns: Sequence[str], time: str | None) -> None:
        self._columns, self._time = columns, time
        self._totals: dict[_Kind, tuple[int, int]] = {}

    @property
    def faults(self) -> tuple[InputFault, ...]:
        faults = [
            InputFault(key, column, REASONS[fault - 1], described(fault, column, amounts // windows), windows)
            for (key, column, fault), (windows, amounts) in self._totals.items()
        ]
        return tuple(sorted(faults, key=lambda each: (each.key or "", each.column, each.reason)))

    def add(self, owners: Array, findings: Array, name_of: Callable[[int], str | None]) -> None:
        """Findings of faults, each with the number that `name_of` knows its key by."""
        kinds = np.stack([owners, findings["fault"], findings["first"], findings["end"]], axis=1)
        _, firsts, places = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
        windows, amounts = np.bincount(places.ravel()), np.bincount(places.ravel(), findings["amount"])
        for place in np.argsort(firsts):
            owner, fault, first, end = kinds[firsts[place]].tolist()
            key = name_of(owner)
            for column in [self._time or ""] if fault == WRONG_RATE else self._columns[first:end]:
                self._count(_Kind(key, column, fault), int(windows[place]), int(amounts[place]))

    def _count(self, kind: _Kind, windows: int, amounts: int) -> None:
        if kind in self._totals or len(self._totals) < MOST_LISTED:
            earlier_windows, earlier_amounts = self._totals.get(kind, (0, 0))
            self._totals[kind] = earlier_windows + windows, earlier_amounts + amounts

    def save(self) -> list[list[Any]]:
        return [[*kind, *totals] for kind, totals in self._totals.items()]

    def restore(self, saved: Sequence[Sequence[Any]]) -> None:
        for key, column, fault, windows, amounts in saved:
            counts_fit = 0 < windows < 2**63 and abs(amounts) < 2**63
            require(fault in range(1, len(REASONS) + 1) and counts_fit, "a fault is impossible")
            self._count(_Kind(key if key is None else str(key), str(column), int(fault)), int(windows), int(amounts))


def report(faults: Sequence[InputFault]) -> str:
    """Some faults in a few lines, those that cost most labels first."""
    worst = sorted(faults, key=lambda fault: -fault.windows)
    more = [f"and {len(worst) - _MOST_REPORTED:,} more"] if worst[_MOST_REPORTED:] else []
    lines = "".join(f"\n  {line}" for line in [*worst[:_MOST_REPORTED], *more])
    return (
        f"some input is unlike training, and got no label:{lines}\n"
        "Mend the sensor or its units, or if such input is ordinary, add some to the training data."
    )


def warn_of(faults: Sequence[InputFault]) -> None:
    if faults:
        warnings.warn(report(faults), FramefoldWarning, stacklevel=3)
