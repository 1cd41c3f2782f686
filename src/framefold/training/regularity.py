"""Whether a signal is sampled at a steady rate, and what is then too long a silence for one run."""

import math

import numpy as np

from framefold.engine.grid import Grid
from framefold.engine.settings import Session
from framefold.parts.durations import LONGEST, NANOSECONDS
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset

_LAGS = (1, 8, 64)
_STEADY_SHARE, _UNLOST_SHARE = 0.8, 0.45
_LEAST_INTERVALS, _MOST_ROWS = 20, 2**18
_GAP_ROWS, _GAP_TICKS = 100, 10
_SLOWEST_PACKETS = 2 * NANOSECONDS["s"]


def usual_interval(dataset: Dataset, window_rows: int = 0) -> tuple[float, float] | None:
    """The nanoseconds between rows, and between their packets or distinct times, if those come steadily."""
    if not (intervals := _steady_intervals(dataset)):
        return None
    _, tick = intervals
    return _packets(dataset, tick, window_rows) or intervals


def _steady_intervals(dataset: Dataset) -> tuple[float, float] | None:
    """Devices jitter and stamp rows in bunches, so the times are also compared some rows apart.

    The tolerance shrinks as fast as events that come at random even out, so that those never pass.
    """
    times, runs = dataset.times[:_MOST_ROWS], dataset.runs[:_MOST_ROWS]
    distinct = np.flatnonzero(np.diff(times, prepend=times[:1] - 1) != 0)
    for lag in _LAGS:
        later, earlier = distinct[lag:], distinct[:-lag]
        intervals = (times[later] - times[earlier])[runs[later] == runs[earlier]]
        if len(intervals) < _LEAST_INTERVALS or (usual := float(np.median(intervals))) <= 0:
            return None
        if np.mean(abs(intervals / usual - 1) <= 0.7 / math.sqrt(lag)) >= _STEADY_SHARE:
            return usual / lag * len(distinct) / len(times), usual / lag
        if lag == 1 and np.mean(abs(intervals / np.quantile(intervals, 0.25).clip(1) - 1) <= 0.1) >= _UNLOST_SHARE:
            tick = float(intervals[intervals < _GAP_TICKS * usual].mean())  # steady, but for rows that were lost
            return tick * len(distinct) / len(times), tick
    return None


def learns_gap(recipe: Recipe) -> bool:
    """Whether a fit should learn `max_gap`: the recipe is for a signal with times, and does not set it."""
    is_signal = any(branch.first_frames.makes != "tokens" for branch in recipe.branches)
    has_gap = recipe.window.max_gap or isinstance(recipe.window, Session)
    return bool(recipe.input.time and is_signal and not has_gap)


def steady_gap(recipe: Recipe, dataset: Dataset) -> str | None:
    """A `max_gap` for a steady signal: a window or 100 rows, whichever lasts longer."""
    grid = Grid.of(recipe.window)
    if not (intervals := usual_interval(dataset, 0 if grid.by_time else grid.size)):
        return None
    row, tick = intervals
    gap = max(grid.size * (1 if grid.by_time else row), _GAP_ROWS * row, _GAP_TICKS * max(tick, _slowest(dataset)))
    gap = max([gap, *(1.05 * each.longest_fill for each in recipe.transforms)])  # as it is then rounded
    return _duration(min(gap, LONGEST))


def with_gap(recipe: Recipe, gap: str | None) -> Recipe:
    return recipe.model_copy(update={"window": recipe.window.model_copy(update={"max_gap": gap})})


def with_consecutive(recipe: Recipe, consecutive: bool | None) -> Recipe:
    return recipe.model_copy(update={"input": recipe.input.model_copy(update={"consecutive": consecutive})})


def with_learnt_gap(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, Dataset]:
    """With a `max_gap`, if the recipe has none and the signal is steady."""
    if not learns_gap(recipe):
        return recipe, dataset
    if recipe.later_transforms:  # they start again at a gap, so it had to be known before they ran
        return with_gap(recipe, dataset.max_gap), dataset
    if not (gap := steady_gap(recipe, dataset)):
        return recipe, dataset
    recipe = with_gap(recipe, gap)
    return recipe, _cut_at_gaps(dataset, recipe.window.longest_gap)


def _packets(dataset: Dataset, tick: float, window_rows: int) -> tuple[float, float] | None:
    """The nanoseconds for each row and between packets, if rows a `tick` apart are only packets of a signal.

    Rows that are stamped as they arrive, as over Bluetooth, seem to come far faster than they were read.
    """
    intervals, follows = np.diff(dataset.times[:_MOST_ROWS]), np.diff(dataset.runs[:_MOST_ROWS]) == 0
    ends = np.flatnonzero((intervals > _GAP_TICKS * tick) & follows)
    if len(ends) < _LEAST_INTERVALS:
        return None
    silence, rows = float(np.median(intervals[ends])), float(np.median(np.diff(ends)))
    is_steady = np.mean(abs(intervals[ends] / silence - 1) <= 0.7) >= _STEADY_SHARE
    are_packets = is_steady and rows < _GAP_ROWS and (rows < window_rows or silence <= _SLOWEST_PACKETS)
    return (float(np.median(np.diff(dataset.times[ends]))) / rows, silence) if are_packets else None


def _slowest(dataset: Dataset) -> float:
    """The greatest usual interval of any run, so that a slower device's rows are not each a run of their own."""
    lengths = np.diff(dataset.offsets)
    long = np.flatnonzero(lengths > _LEAST_INTERVALS)
    shares = np.arange(_LEAST_INTERVALS) * math.sqrt(2) % 1  # even steps could all fall on the ends of equal trials
    rows = dataset.offsets[long, None] + ((lengths[long, None] - 1) * shares).astype(np.int64)
    return float(np.median(dataset.times[rows + 1] - dataset.times[rows], axis=1).max(initial=0))


def _duration(nanoseconds: float) -> str:
    """In the largest unit that it fills, to one decimal place."""
    unit = max(
        (unit for unit, length in NANOSECONDS.items() if length <= max(nanoseconds, 1)), key=NANOSECONDS.__getitem__
    )
    return f"{round(nanoseconds / NANOSECONDS[unit], 1):g}{unit}"


def _cut_at_gaps(dataset: Dataset, gap: int) -> Dataset:
    after_gap = np.flatnonzero((np.diff(dataset.times) > gap) & (np.diff(dataset.runs) == 0)) + 1
    return dataset.cut_before(after_gap) if len(after_gap) else dataset
