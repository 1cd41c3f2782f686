"""Finding wild readings in training data, such as a glitch or a logger's own mark, so that no part learns from them.

A reading is far when a wide gap parts it from the rest of its class, and it is as far from every other class. So a
heavy tail, which has no such gap, is not far; nor is a whole class that lies apart. Far readings are wild unless they
look like part of the signal: they are many, or they keep coming in one class alone.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles2, Ints, Out, kernel
from framefold.errors import FramefoldWarning
from framefold.parts import Array
from framefold.training.dataset import Dataset

_LEAST_ROWS = 16
_GAP = 4
"""How many times the range of the other readings a gap must be."""
_ABSURD_GAP = 300
"""Beyond such a gap, readings are never part of the signal."""
_FEW = 5
_FEW_SHARE = 0.01
_MOST_SHARE = 0.1
_MANY_EPISODES = 10
_LEAST_STRETCHES = 3
_FEW_VALUES = 10
_FEW_VALUES_RANGE = 100
"""A column of few values, such as a flag or a count, shows no scale. Its range is taken to be at least this."""
_SAMPLE = 256


class _Range(NamedTuple):
    low: float
    high: float


def without_wild_readings(dataset: Dataset) -> Dataset:
    """The dataset with each wild reading made a missing one. It warns of any."""
    numbers = dataset.rows.numbers[0]
    if len(dataset) < _LEAST_ROWS or not numbers.size:
        return dataset
    classes = dataset.labels + 1  # unlabelled rows are a class of their own
    by_class = np.argsort(classes.astype(np.min_scalar_type(len(dataset.classes))), kind="stable")
    members = [rows for rows in np.split(by_class, np.bincount(classes).cumsum()[:-1]) if len(rows)]
    wild = {}
    with np.errstate(over="ignore", invalid="ignore"):
        for column in _suspect_columns(numbers, classes, members):
            if len(rows := _wild_rows(np.ascontiguousarray(numbers[:, column]), members, dataset.runs)):
                wild[column] = rows
    if not wild:
        return dataset

    _warn(dataset, wild)
    numbers = numbers.copy()
    for column, rows in wild.items():
        numbers[rows, column] = np.nan
    share = len(np.unique(np.concatenate(list(wild.values())))) / len(dataset)
    block = dataset.rows._replace(numbers=(numbers,))
    return replace(dataset, rows=block, wild_share=share, frame_store=None, origins=None)


def _suspect_columns(numbers: Array, classes: Array, members: list[Array]) -> list[int]:
    """A quick screen: the columns in which a class reaches far from samples both of its own and of the widest class."""
    lowest, highest = extremes_by_class(numbers, classes)
    present = [classes[rows[0]] for rows in members]

    random = np.random.default_rng(0)
    samples = (rows if len(rows) <= _SAMPLE else random.choice(rows, _SAMPLE) for rows in members)
    low, high = np.stack([_surely_ordinary(numbers[rows]) for rows in samples], axis=1)
    margin = np.nan_to_num(_GAP * (high - low), nan=-1.0)
    widest = margin.argmax(axis=0), np.arange(numbers.shape[1])
    near_own = (lowest[present] >= low - margin) & (highest[present] <= high + margin)
    near_widest = (lowest[present] >= (low - margin)[widest]) & (highest[present] <= (high + margin)[widest])
    return np.flatnonzero(~(near_own | near_widest).all(axis=0)).tolist()


def _surely_ordinary(sample: Array) -> Array:
    """(2, columns): the least and the greatest of a sample's readings that are near its middle half."""
    present = np.isfinite(sample)
    ordered = np.sort(np.where(present, sample, np.inf), axis=0)
    count = present.sum(axis=0)
    low, high = np.take_along_axis(ordered, np.stack([count // 4, count - 1 - count // 4]), axis=0)
    is_near = (sample >= low - _GAP * (high - low)) & (sample <= high + _GAP * (high - low))
    return np.stack(
        [sample.min(axis=0, where=is_near, initial=np.inf), sample.max(axis=0, where=is_near, initial=-np.inf)]
    )


def _wild_rows(readings: Array, members: list[Array], runs: Array) -> Array:
    """The rows of one column's wild readings. `members` has the rows of each class."""
    members = [present for rows in members if len(present := rows[np.isfinite(readings[rows])])]
    ordered = [np.sort(readings[rows]) for rows in members]
    ranges = [_ordinary_range(each, 0.0) for each in ordered]
    ordinary = [each[(each >= low) & (each <= high)] for (low, high), each in zip(ranges, ordered, strict=True)]
    count = sum(map(len, members))
    if sum(map(len, ordinary)) == count:
        return np.empty(0, np.int64)
    least_range = _FEW_VALUES_RANGE if len(np.unique(np.concatenate(ordinary))) < _FEW_VALUES else 0.0
    ranges = [_ordinary_range(each, least_range) for each in ordered]

    def beyond(gap: float, rows: Array) -> Array:
        """Those of the rows that lie so many ranges away from every class."""
        for low, high in ranges if len(rows) else ():
            margin = gap * max(high - low, least_range)
            rows = rows[(readings[rows] < low - margin) | (readings[rows] > high + margin)]
        return rows

    far_by_class = [
        beyond(_GAP, rows[(readings[rows] < low) | (readings[rows] > high)])
        for rows, (low, high) in zip(members, ranges, strict=True)
    ]
    far_count = sum(map(len, far_by_class))
    wild = []
    for rows, far in zip(members, far_by_class, strict=True):
        rate_elsewhere = (far_count - len(far)) / max(count - len(rows), 1)
        is_only_here = len(far) > 10 * rate_elsewhere * len(rows)
        if len(far) > max(_FEW, _FEW_SHARE * len(rows)) or (is_only_here and _recur(far, rows, runs)):
            wild.append(beyond(_ABSURD_GAP, far))
        else:
            wild.append(far)
    return np.sort(np.concatenate(wild))


def _ordinary_range(ordered: Array, least_range: float) -> _Range:
    """The range of a class's sorted readings, without those at each end that lie beyond a wide gap.

    It grows from the middle, so that wild readings of different sizes cannot hide each other.
    """
    count = len(ordered)
    tail = max(int(count * _MOST_SHARE), min(count // 4, _FEW))
    first = tail
    last = count - 1 - tail
    steps = np.diff(ordered)
    while True:
        factor = _GAP + 100 / (last - first + 1)  # a few readings can lie close together by chance
        gap = factor * max(ordered[last] - ordered[first], least_range)
        below = np.flatnonzero(steps[:first] > gap)
        above = np.flatnonzero(steps[last:] > gap)
        wider = (below[-1] + 1 if len(below) else 0, last + above[0] if len(above) else count - 1)
        if wider == (first, last):
            return _Range(ordered[first], ordered[last])
        first, last = wider


def _recur(far: Array, rows: Array, runs: Array) -> bool:
    """Whether a class's far rows come in many episodes, or in most of the stretches that have its label."""
    episodes = np.count_nonzero(np.diff(far, prepend=-2) > 1)
    starts = rows[(np.diff(rows, prepend=-2) > 1) | (np.diff(runs[rows], prepend=-1) != 0)]
    stretches = len(np.unique(starts.searchsorted(far, side="right")))
    return bool(episodes > _MANY_EPISODES or stretches >= max(_LEAST_STRETCHES, 0.75 * len(starts)))


def _warn(dataset: Dataset, wild: dict[int, Array]) -> None:
    column, rows = next(iter(wild.items()))
    widths = dataset.row_schema.frame_widths
    name = np.repeat(list(widths), list(widths.values()))[column]
    count = sum(map(len, wild.values()))
    warnings.warn(
        f"{count:,} training {'reading lies' if count == 1 else 'readings lie'} far from all others, such as "
        f'{dataset.rows.numbers[0][rows[0], column]:g} in column "{name}". The model takes those as missing.',
        FramefoldWarning,
        stacklevel=4,
    )


def extremes_by_class(numbers: Array, classes: Array) -> tuple[Array, Array]:
    """The lowest and the highest finite readings, each (classes, columns), or +inf and -inf where there are none."""
    lowest = np.full((classes.max(initial=0) + 1, numbers.shape[1]), np.inf)
    highest = np.full_like(lowest, -np.inf)
    _find_extremes(np.ascontiguousarray(numbers), classes, lowest, highest)
    return lowest, highest


@kernel
def _find_extremes(numbers: Doubles2, classes: Ints, lowest: Out[Doubles2], highest: Out[Doubles2]) -> None:
    for row in range(len(numbers)):
        low = lowest[classes[row]]
        high = highest[classes[row]]
        for column in range(numbers.shape[1]):
            reading = numbers[row, column]
            is_present = abs(reading) < np.inf
            low[column] = reading if is_present & (reading < low[column]) else low[column]
            high[column] = reading if is_present & (reading > high[column]) else high[column]
