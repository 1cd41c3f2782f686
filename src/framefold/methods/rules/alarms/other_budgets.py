"""The alarms that the same windows would raise under other budgets, from their anomalies alone."""

from collections.abc import Iterator

import numpy as np

from framefold.errors import DataError
from framefold.methods.rules.alarms.budgets import Curves, Exposure
from framefold.methods.rules.alarms.hysteresis import Hysteresis
from framefold.parts import Array

_RATES = ("1/y", "1/90d", "1/30d", "1/w", "1/3d", "1/d", "3/d", "8/d", "1/h", "3/h", "10/h", "30/h", "100/h", "300/h")
_SHARES = (1e-6, 1e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2)


def thresholds_beside(own: float | str, curves: Curves, exposure: Exposure) -> dict[float | str, float]:
    """For the budgets of its sort that training can support, the strictest first. No two have the same threshold."""
    budgets = {curves.threshold(own, exposure): own}
    for budget in _RATES if isinstance(own, str) else _SHARES:
        try:
            budgets.setdefault(curves.threshold(budget, exposure), budget)
        except DataError:
            continue
    return {budgets[threshold]: threshold for threshold in sorted(budgets, reverse=True)}


def alarms_at(
    thresholds: dict[float | str, float],
    curves: Curves,
    clear_after: int,
    anomalies: Array,
    withheld: Array,
    run: Array,
) -> Iterator[tuple[float | str, Array]]:
    strangeness = np.where(withheld, np.inf, np.interp(anomalies, curves.anomalies, curves.levels))
    for budget, threshold in thresholds.items():
        yield budget, Hysteresis(threshold, clear_after).alarms(strangeness, run)
