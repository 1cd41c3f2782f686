"""Budgets of false alarms, and the thresholds that keep to them."""

import math
import re
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from framefold._support.kernels import Doubles, Longs
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.errors import DataError, FileError
from framefold.methods.rules.alarms.hysteresis import Hysteresis
from framefold.methods.rules.tails import Tail
from framefold.parts import Array, Arrays, stored
from framefold.parts.durations import NANOSECONDS, nanoseconds

_DAY = NANOSECONDS["d"]
_WORDS = {"second": 10**9, "minute": NANOSECONDS["m"], "hour": NANOSECONDS["h"], "day": _DAY}
_WORDS |= {"w": 7 * _DAY, "week": 7 * _DAY, "month": 30 * _DAY, "y": 365 * _DAY, "year": 365 * _DAY}
_LEAST_ALARMS = 6
"""A rate is known to a factor of two only if training was long enough for about this many alarms."""
_LEAST_SEPARATE, _REACH = 10, 10
"""A budget needs `_LEAST_SEPARATE` independent windows in training. With n of them, a share may be as small as 1 /
(`_REACH` × n)."""
_MOST_SHARE = 0.2
"""The most that the share of windows in false alarms may be, however many alarms a rate allows."""
_TAIL_VALUES = 60
_ENOUGH_TO_AVERAGE = (4, 12)
_LEVEL_RATIO = 1.12
_TIE_MARGIN = 0.05
_LEEWAY = 1.5
"""A curve may expect this many times fewer alarms than were counted, as a small count is partly chance."""
_TAIL_LEVELS = np.geomspace(0.004, 40, 400)
_STEEPEST = 15
"""The most by which `anomaly` rises for each unit of strangeness, so that it still ranks windows far out."""


def _budget(value: Any) -> float | str:
    if isinstance(value, str) and "/" in value:
        _per_nanosecond(value)
        return value
    if isinstance(value, bool) or not isinstance(value, int | float | np.floating) or not 0 < value < 0.5:
        raise ValueError(f'expected a rate such as "1/d", or a share of windows above 0 and below 0.5; found {value!r}')
    return float(value)


def _per_nanosecond(rate: str) -> float:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?) ?/ ?(\d+(?:\.\d+)?)? ?([^\W\d]+)\s*", rate)
    if not match or not 0 < float(match[1]) < math.inf or not 0 < float(match[2] or 1) < math.inf:
        raise ValueError(f'expected a rate such as "2/h", "1/d" or "1/30d"; found "{rate}"')
    unit = _WORDS.get(match[3].removesuffix("s")) or nanoseconds(f"1{match[3]}")
    return float(match[1]) / (float(match[2] or 1) * unit)


Budget = Annotated[float | str, BeforeValidator(_budget)]


class Exposure(NamedTuple):
    """How much healthy data there was."""

    windows: float
    separate: float
    """How many independent windows those are worth."""
    pace: float
    """The nanoseconds of a key's time for each window, or 0 if no time passes."""


class Curves(NamedTuple):
    """What healthy data gives at each of some rising levels of strangeness."""

    levels: Doubles
    anomalies: Doubles
    """−log₁₀ of the share of the windows that are as strange."""
    alarms: Doubles
    """With the level as the threshold: separate alarms for each window."""
    shares: Doubles
    """The same for the share of the windows that are in an alarm."""

    @classmethod
    def fit(cls, strangeness: Array, run: Array, clear_after: int, alike: float, power: int) -> "Curves":
        """Alarms are counted at levels that many windows pass. Beyond those, a tail is fitted.

        `power` is as for `Tail.fit`. It matters to a share, which may lie far beyond the data, as a rate may not.
        """
        ordered, count = np.sort(strangeness), len(strangeness)
        seen = _levels_in(ordered)
        above = count - ordered.searchsorted(seen, "right")
        peaks_at = [Hysteresis(level, clear_after).counts(strangeness, run) for level in seen.tolist()]
        alarms, alarmed = np.array([(len(peaks), windows) for peaks, windows in peaks_at], np.float64).T

        first_peak = _last(alarms >= min(_TAIL_VALUES, alarms.max() / 3))
        first_window = _last(above >= min(_TAIL_VALUES * alike, count / 4))
        peaks = Tail.fit(peaks_at[first_peak][0], seen[first_peak])
        in_a_row = max(alike, above[first_window] / max(alarms[first_window], 1))
        windows = Tail.fit(ordered, seen[first_window], in_a_row, power)
        # Hysteresis keeps an alarm on for more windows than pass its threshold, and longer after a higher one.
        typical = [max(_last(alarms >= enough), _last(above >= count / 10)) for enough in _ENOUGH_TO_AVERAGE]
        lengthening = max(1.0, *(alarmed[typical] / np.maximum(above[typical], 1)))

        levels = np.union1d(seen, max(peaks.start, windows.start) + _TAIL_LEVELS)
        below = _below(seen, levels)
        in_tail = levels > windows.start
        drawn = windows.above(levels[in_tail])
        as_strange = np.interp(levels, seen, (above + count - ordered.searchsorted(seen)) / 2)
        as_strange[in_tail] = drawn.mean(axis=1)
        growth = np.maximum(levels[in_tail, None] / max(seen[typical[0]], 1.0), 1.0)
        return cls(
            levels,
            _anomalies(levels, as_strange / count, in_tail),
            _with_tail(alarms[below], peaks.above(levels[levels > peaks.start])) / count,
            _with_tail(alarmed[below], lengthening * growth * drawn) / count,
        )

    @classmethod
    def load(cls, arrays: Arrays) -> "Curves":
        levels = stored(arrays, "levels", np.float64, None)
        curves = cls(levels, *(stored(arrays, name, np.float64, len(levels)) for name in cls._fields[1:]))
        if len(levels) < 2 or not np.isfinite(curves).all() or not (np.diff(levels) > 0).all():
            raise FileError('the levels of the rule "alarm" are impossible')
        return curves

    def with_counts(self, strangeness: Array, run: Array, clear_after: int) -> "Curves":
        """The curves, raised to no less than what is counted on these windows as the finished model judges them.

        Identical windows all get one score from that model. The folds' models scored them a little apart, and perhaps
        all lower, so a threshold from those alone could let them all alarm.
        """
        seen = _levels_in(np.sort(strangeness))
        peaks_at = (Hysteresis(level, clear_after).counts(strangeness, run) for level in seen.tolist())
        counted = np.array([(len(peaks) / _LEEWAY, windows) for peaks, windows in peaks_at]) / len(strangeness)
        levels = np.union1d(self.levels, seen)
        fitted = np.array([self.alarms, self.shares])[:, _below(self.levels, levels)]
        alarms, shares = map(_never_rising, np.maximum(fitted, counted[_below(seen, levels)].T))
        return Curves(levels, np.interp(levels, self.levels, self.anomalies), alarms, shares)

    def with_certain(self, alarms: float, clear_after: int) -> "Curves":
        """With so many more alarms for each window, which no threshold prevents."""
        return self._replace(alarms=self.alarms + alarms, shares=self.shares + alarms * max(clear_after, 1))

    def threshold(self, budget: float | str, exposure: Exposure) -> float:
        """The lowest level that keeps to a budget. It refuses one that training was too short to show."""
        check_budget(budget, exposure)
        if isinstance(budget, str):
            within = (self.alarms <= _per_nanosecond(budget) * exposure.pace) & (self.shares <= _MOST_SHARE)
        else:
            within = self.shares <= budget
        if not within.any():
            raise DataError(
                f"alarm: false_alarms = {budget!r} cannot be met, as the wild readings in training would raise more "
                "alarms than that. Use a window of ten rows or more, or list a logger's marks in log.sentinels."
            )
        place = min(int(within.argmax()), len(within) - 2)
        # Windows may tie at a level, but for rounding.
        return float(min(self.levels[place] + _TIE_MARGIN, self.levels[place : place + 2].mean()))

    def add_anomalies(self, steps: StepTable, strangeness: Buffer) -> Buffer:
        anomalies = Buffer.empty(np.float64)
        steps.add(_interpolate, strangeness, self.levels, self.anomalies, Buffer.empty(np.int64), anomalies)
        return anomalies


def _levels_in(ordered: Array) -> Array:
    """Some of these rising values: all of the highest, and ever fewer below them."""
    count = math.ceil(math.log(len(ordered)) / math.log(_LEVEL_RATIO)) + 1
    return np.unique(ordered[-np.geomspace(1, len(ordered), count).astype(np.int64)])


def _below(levels: Array, values: Array) -> Array:
    """The place of the highest level that each value reaches, or 0."""
    return np.maximum(levels.searchsorted(values, "right") - 1, 0)


def _never_rising(values: Array) -> Array:
    return np.ascontiguousarray(np.maximum.accumulate(values[::-1])[::-1])


def _last(flags: Array) -> int:
    return int(np.flatnonzero(flags).max(initial=0))


def _with_tail(counted: Array, drawn: Array) -> Array:
    """The counts, with the last ones replaced by draws from the fitted tail.

    Each is the median of its draws, or half their 95th percentile if that is more, so that twice the budget is unlikely
    to be passed. A smooth tail knows nothing of windows that tie, so it may not lie far below what was counted.
    """
    median, high = np.quantile(drawn, [0.5, 0.95], axis=1)
    first = len(counted) - len(drawn)
    counts = np.concatenate([counted[:first], np.max([median, high / 2, counted[first:] / _LEEWAY], axis=0)])
    return _never_rising(counts)


def _anomalies(levels: Array, shares: Array, in_tail: Array) -> Array:
    anomalies = np.maximum.accumulate(-np.log10(shares.clip(1e-300, 1)))
    rises = np.diff(anomalies)
    steepest = _STEEPEST * np.diff(levels)
    is_far_out = in_tail[1:] & (anomalies[1:] > anomalies[in_tail][0] + 3)
    rises = np.where(is_far_out, np.clip(rises, steepest / _STEEPEST, steepest), rises)
    return np.cumsum([abs(anomalies[0]), *rises])


def check_budget(budget: float | str, exposure: Exposure) -> None:
    if isinstance(budget, str):
        _check_rate(budget, exposure)
    else:
        _check_share(budget, exposure)


def _check_share(share: float, exposure: Exposure) -> None:
    needed = max(_LEAST_SEPARATE, 1 / (_REACH * share))
    if exposure.separate < needed * (1 - 1e-9):
        windows = math.ceil(needed * max(exposure.windows, 1) / max(exposure.separate, 1))
        other = ""
        if exposure.separate >= _LEAST_SEPARATE:
            other = f", or allow {rounded_up(1 / (_REACH * exposure.separate)):g}"
        raise DataError(
            f"alarm: false_alarms = {share:g} takes about {windows:,} healthy windows to learn, and there are "
            f"{exposure.windows:,.0f}, which count as {exposure.separate:,.0f} separate ones. Add data{other}."
        )


def _check_rate(rate: str, exposure: Exposure) -> None:
    if not exposure.pace:
        raise DataError(
            f'alarm: false_alarms = "{rate}" is a rate, and no time passed in training. Give a share, such as 0.01.'
        )
    had = exposure.windows * exposure.pace
    needed = _LEAST_ALARMS / _per_nanosecond(rate)
    if had < needed or exposure.separate < _LEAST_SEPARATE:
        needed = max(needed, had * _LEAST_SEPARATE / max(exposure.separate, 1))
        unit = next((unit for unit in "dhm" if had >= _LEAST_ALARMS * NANOSECONDS[unit] / 4), "s")
        other = f', or allow "{rounded_up(_LEAST_ALARMS * NANOSECONDS[unit] / had):g}/{unit}"'
        raise DataError(
            f'alarm: false_alarms = "{rate}" takes about {_in_words(needed)} of healthy windows to learn, over all '
            f"keys, and there are {_in_words(had)}. Add data{other * (exposure.separate >= _LEAST_SEPARATE)}."
        )


def rounded_up(value: float) -> float:
    """To two figures."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / unit) * unit


def _in_words(duration: float) -> str:
    word = next((word for word in ("day", "hour", "minute") if duration >= 2 * _WORDS[word]), "second")
    return f"{float(f'{duration / _WORDS[word]:.3g}'):,g} {word}s"


@step
def _interpolate(values: Doubles, levels: Doubles, heights: Doubles, places: Grows[Longs], out: Grows[Doubles]) -> None:
    """All the binary searches go on side by side, so that none waits for a load."""
    low = resized(places, len(values))
    results = resized(out, len(values))
    for i in range(len(values)):
        low[i] = 0
    span = len(levels) - 1
    while span > 1:
        half = span // 2
        for i in range(len(values)):
            low[i] += half * (levels[np.uint64(low[i] + half)] <= values[i])
        span -= half
    for i in range(len(values)):
        below, above = np.uint64(low[i]), np.uint64(low[i] + 1)
        along = (values[i] - levels[below]) / (levels[above] - levels[below])
        height = heights[below] + min(max(along, 0.0), 1.0) * (heights[above] - heights[below])
        results[i] = np.nan if np.isnan(values[i]) else height
