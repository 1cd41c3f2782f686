"""The numbers, such as -9999, that loggers write in the place of a reading."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Doubles, Doubles2, Out
from framefold._support.steps import Buffer, StepTable, step
from framefold.io.cells import values
from framefold.parts.log_settings import Log

WELL_KNOWN = (-999.0, -999.9, -999.25, -999.99, -6999.0, -9999.0, -9999.9, -9999.99, -99999.0, -999999.0)
"""Positive ones, such as 9999, are left alone: they as often stand for a real reading above the sensor's range."""
_WILD_SHARE = 0.001


def real_readings(columns: Mapping[str, pa.Array], earlier: Mapping[str, float]) -> dict[str, float]:
    """For each column whose real readings go as low as a sentinel, the lowest such sentinel.

    A sentinel is taken for a real reading if more than a few other readings come at least halfway down to it.
    """
    lowest = dict(earlier)
    for name, column in columns.items():
        column = values.plain(column)
        readings = values.numbers(column.flatten() if values.is_list(column.type) else column, name)
        low = readings[readings <= max(WELL_KNOWN) / 2]
        if not len(low):
            continue
        with np.errstate(over="ignore"):
            low = low[np.isfinite(low) & ~np.isin(low.astype(np.float32), np.array(WELL_KNOWN, np.float32))]
        near = [each for each in WELL_KNOWN if np.count_nonzero(low <= each / 2) > _WILD_SHARE * len(readings)]
        if near:
            lowest[name] = min(*near, lowest.get(name, 0.0))
    return lowest


class Sentinels:
    """Turns a model's sentinels into missing readings."""

    def __init__(self, log: Log, widths: Mapping[str, int]) -> None:
        sentinels = log.learnt.sentinels if log.sentinels is None else log.sentinels
        self._sentinels = np.array(sentinels, np.float64)
        self._highest = max((max(each, float(np.float32(each))) for each in sentinels), default=-np.inf)
        self._widths = widths
        self._floors = np.empty(sum(widths.values()))
        self.follow(log)

    def follow(self, log: Log) -> None:
        """Leave alone what has been found to be real readings. That only ever grows."""
        real_down_to = log.learnt.real_down_to if log.sentinels is None else {}
        floors = [real_down_to.get(name, np.inf) for name in self._widths]
        self._floors[:] = np.repeat(floors, list(self._widths.values()))

    def add_steps(self, steps: StepTable, readings: Buffer) -> None:
        """Add the step that blanks sentinels. It runs on each piece, whose readings are one matrix and in the cache."""
        if readings.shape != self._floors.shape:
            raise ValueError("the readings are not those of the model's columns")
        if len(self._sentinels) and (self._floors > self._sentinels.min()).any():
            steps.add(_blank, readings, self._floors, self._sentinels, self._highest)


@step
def _blank(readings: Out[Doubles2], floors: Doubles, sentinels: Doubles, highest: float) -> None:
    """They are compared as float32, so that -999.9 is found in a column of either width."""
    low = 0
    for reading in readings.flat:
        low += int(reading <= highest)
    for row in range(len(readings) if low else 0):
        for column in range(len(floors)):
            reading = readings[row, column]
            if reading <= highest:
                for sentinel in sentinels:
                    if sentinel < floors[column] and np.float32(reading) == np.float32(sentinel):
                        readings[row, column] = np.nan
