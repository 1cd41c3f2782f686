"""How often readings come, and the transforms that bring them to steady, whole rows."""

import math
from typing import NamedTuple

import numpy as np

from framefold.parts import Array
from framefold.parts.durations import NANOSECONDS
from framefold.training.drafting.document import Choice, Table, duration
from framefold.training.drafting.features import Channel
from framefold.training.drafting.roles import LongRows
from framefold.training.drafting.timeline import Timeline

SECOND = NANOSECONDS["s"]
_ROUND_RATES = (2, 4, 5, 8, 10, 12.5, 16, 20, 25, 32, 40, 50, 60, 64, 100, 125, 128, 200, 250, 256, 400, 500, 1000)
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400)
_FULL = 0.9
"""The share of rows in which a channel must have a reading, to need no filling."""
_LEAST_COVERAGE, _NEARLY_COVERED = 0.5, 0.75
"""A channel is left out if it covers less of the time than the first. Below the second, its rows have holes."""
_SLOW, _TOO_SLOW = 7, 500
"""A channel is held if its readings are `_SLOW` periods apart, and left out of a signal if they are `_TOO_SLOW`."""
_MOST_FILLED = 10_000
_LEAST_READINGS = 8
_LONGEST_LAG = 256


class Intervals(NamedTuple):
    """Between a channel's readings, in nanoseconds."""

    period: float
    """On average over some rows, as devices stamp readings in bunches."""
    usual: float
    """Between distinct times."""
    long: float
    """The 99th percentile."""
    span: float
    """Their sum, with the longest hundredth cut short."""
    is_steady: bool
    is_bunched: bool
    """Whether times are too coarse, or too uneven, to say when each reading was taken."""
    jitters: bool
    slowest_run: float
    fastest_run: float


class Pace(NamedTuple):
    channels: list[Channel]
    transforms: list[Table]
    left_out: dict[str, str]
    period: float | None = None
    """Between the rows that frames get, in nanoseconds."""
    tick: float | None = None
    """Between the distinct times of the log, if those come steadily."""
    rows_for_each: float = 1.0
    """How many rows the frames get for each of the log's."""
    has_holes: bool = False
    """Whether many of those rows lack a reading."""


def pace_of(channels: list[Channel], timeline: Timeline, long_rows: LongRows | None) -> Pace:
    transforms = [_pivot(long_rows)] if long_rows else []
    rows = len(timeline.order)
    if timeline.times is None:
        return Pace(channels, [], {}, has_holes=any(len(channel.places) < _FULL * rows for channel in channels))
    measured = {each.name: found for each in channels if (found := _intervals(each.places, timeline))}
    if long_rows:
        rows = 1 + int(np.count_nonzero((np.diff(timeline.times) != 0) | ~timeline.follows))
    if not measured:
        return Pace(channels, transforms, {}, rows_for_each=rows / len(timeline.order), has_holes=True)
    spans = {name: each.span for name, each in measured.items()}
    coverage = {name: span / max(spans.values()) for name, span in spans.items()}
    kept = {name: each for name, each in measured.items() if coverage[name] >= _LEAST_COVERAGE or not each.is_steady}
    fastest = min(kept.values(), key=lambda intervals: intervals.period)
    is_fast = fastest.period < SECOND
    kept = {name: each for name, each in kept.items() if not is_fast or each.period < _TOO_SLOW * fastest.period}
    left_out = {channel.name: "it has too few readings" for channel in channels if channel.name not in kept}
    channels = [channel for channel in channels if channel.name in kept]
    period, tick = fastest.period, fastest.usual if fastest.is_steady else None
    is_apart = any(len(channel.places) < _FULL * rows for channel in channels)
    need = _unevenness(fastest) if is_fast else None
    if is_apart:
        need = "many rows lack some channels, so it makes whole rows at a steady rate"
    if need:
        period = _round(max(period, fastest.usual) if is_apart else max(period, fastest.slowest_run))
        transforms.append(_resample(period, need, kept))
        rows = int(max(len(channel.places) for channel in channels) * fastest.period / period)
    has_holes = is_apart and any(coverage[name] < _NEARLY_COVERED for name in kept)
    return Pace(channels, transforms, left_out, period, tick, rows / len(timeline.order), has_holes)


def _pivot(long_rows: LongRows) -> Table:
    values = [column.name for column in long_rows.values]
    return {
        "kind": Choice("pivot", "each row is of one sensor, so each sensor gets columns of its own"),
        "names": Choice(long_rows.names.name),
        "values": Choice(values if values[1:] else values[0]),
    }


def _intervals(places: Array, timeline: Timeline) -> Intervals | None:
    assert timeline.times is not None
    times, runs = timeline.times[places], timeline.runs[places]
    steps = np.diff(times)[np.diff(runs) == 0]
    rises = steps[steps > 0]
    if len(rises) < min(_LEAST_READINGS, len(timeline.order) / 4) or not len(rises):
        return None
    lengths = np.bincount(runs)
    lag = int(np.clip(np.median(lengths[runs]) // 8, 1, _LONGEST_LAG))
    within = runs[lag:] == runs[:-lag]
    periods = (times[lag:] - times[:-lag])[within] / lag
    low, usual, high, long = np.quantile(rises, [0.1, 0.5, 0.9, 0.99]).tolist()
    period = float(np.median(periods)) or usual * len(rises) / len(steps)
    each_run = np.split(periods, np.flatnonzero(np.diff(runs[lag:][within])) + 1)
    run_periods = [float(np.median(each)) for each in each_run[:: len(each_run) // 200 + 1] if len(each) > lag]
    is_bunched = len(rises) < 0.95 * len(steps) or low < 0.25 * period
    is_even = not is_bunched and high <= 1.1 * usual and low >= 0.9 * usual
    return Intervals(
        period=usual if is_even else period,
        usual=usual,
        long=long,
        span=float(np.minimum(rises, long).sum()),
        is_steady=high <= 2.5 * usual,
        is_bunched=is_bunched,
        jitters=not is_even,
        slowest_run=float(np.quantile(run_periods or [period], 0.9)),
        fastest_run=float(np.quantile(run_periods or [period], 0.1)),
    )


def _unevenness(intervals: Intervals) -> str | None:
    """Why a signal of whole rows must be resampled, if it must. Rows in bunches are best taken as they come."""
    if intervals.is_bunched or not intervals.is_steady:
        return None
    if intervals.slowest_run > 1.15 * intervals.fastest_run > 0:
        rates = (f"{SECOND / period:.3g}" for period in (intervals.slowest_run, intervals.fastest_run))
        return "the recordings have from {} to {} rows a second".format(*rates)
    return "rows come unevenly, so it makes their rate steady" if intervals.jitters else None


def _round(period: float) -> float:
    """The nearest of the periods that devices are set to, or else one whose rate has two digits."""
    if period > 0.9 * SECOND:
        return min(_ROUND_SECONDS, key=lambda seconds: abs(math.log(seconds * SECOND / period))) * SECOND
    rate = SECOND / period
    return SECOND / next((each for each in _ROUND_RATES if abs(rate / each - 1) < 0.03), float(f"{rate:.2g}"))


def _resample(period: float, need: str, channels: dict[str, Intervals]) -> Table:
    table = {"kind": Choice("resample", need)}
    if period >= SECOND:
        table["every"] = Choice(duration(period), "about as often as the fastest channel has a reading")
    else:
        rate = round(SECOND / period, 3)
        table["rate"] = Choice(int(rate) if rate.is_integer() else rate, "rows a second, about as in the log")
    held = {name: each for name, each in channels.items() if each.long > _SLOW * period and _is_sparse(each, period)}
    if held:
        table["hold"] = Choice(list(held), "slow or irregular, so each keeps its latest reading")
        periods = min(math.ceil(2 * max(each.long for each in held.values()) / period), _MOST_FILLED)
        table["max_gap"] = Choice(duration(periods * period), "how long a reading may be kept")
    return table


def _is_sparse(intervals: Intervals, period: float) -> bool:
    return intervals.period > _SLOW * period or (period >= SECOND and not intervals.is_steady)
