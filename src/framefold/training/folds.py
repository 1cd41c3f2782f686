"""Grouped, stratified folds of a dataset, and models that were fitted without each.

A *unit* here is what is held out whole: a group or, where groups are too few, a stretch of a run.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from framefold._support.threads import in_parallel
from framefold.engine.grid import Grid
from framefold.engine.settings import Row, Window
from framefold.errors import DataError
from framefold.parts import Array
from framefold.pipeline.fitted import Pipeline
from framefold.training.dataset import Dataset

_LEAST_GROUPS = 3
_STRETCHES_PER_FOLD = 4
_WINDOWS_PER_STRETCH = 4
_LEAST_STRETCH = 16


@dataclass(frozen=True)
class Folds:
    dataset: Dataset
    of_rows: Array
    """The fold that holds each row out."""
    count: int
    """Fewer than were asked for if the dataset is tiny, and 0 if it cannot be split."""
    by: Literal["groups", "stretches"]
    _held: dict[int, Dataset] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, dataset: Dataset, window: Window, count: int) -> "Folds":
        """Whole groups are held out; or stretches of runs, if groups are few or most classes have just one."""
        units = np.cumsum(np.bincount(dataset.groups) > 0)[dataset.groups] - 1
        by_groups = _groups_suffice(dataset, units)
        if not by_groups:
            units = _stretches(dataset, window, count)
        elif _are_bare_events(dataset, window):
            sessions = _sessions(dataset, window, count)
            if sessions.max() > units.max():
                units, by_groups = sessions, False
        count = min(count, int(units.max()) + 1)
        of_rows = _dealt(units, dataset.labels, count)[units]
        return cls(dataset, of_rows, count if count > 1 else 0, "groups" if by_groups else "stretches")

    @classmethod
    def balanced(cls, dataset: Dataset, window: Window, most: int) -> "Folds":
        """No more folds than the usual class has groups, so that each takes about the same share of every class.

        A class that lost one of its two groups, while the others kept both, would be judged where it is weakest.
        """
        folds = cls.of(dataset, window, most)
        _, labels, _ = _pairs(dataset.groups, dataset.labels)
        spread = np.unique(labels[labels >= 0], return_counts=True)[1]
        if folds.by != "groups" or not len(spread) or np.median(spread) >= folds.count:
            return folds
        return cls.of(dataset, window, math.ceil(np.median(spread)))

    @property
    def cut_runs(self) -> bool:
        """Whether most runs are in several folds."""
        cuts = (np.diff(self.of_rows) != 0) & (np.diff(self.dataset.runs) == 0)
        return 2 * len(np.unique(self.dataset.runs[1:][cuts])) > len(self.dataset.offsets) - 1

    @property
    def hold_out_whole_classes(self) -> bool:
        """Whether most labelled rows are of a class that lies in one fold, and so cannot be got right when held out."""
        _, labels, sizes = _pairs(self.of_rows, self.dataset.labels)
        labels, sizes = labels[labels >= 0], sizes[labels >= 0]
        return bool(2 * sizes[np.bincount(labels)[labels] == 1].sum() > sizes.sum())

    def training(self, fold: int) -> Dataset:
        """All but a fold. It has all the classes, though maybe no rows of some."""
        return self.dataset.select(self.of_rows != fold)

    def held(self, fold: int) -> Dataset:
        """Made once, as a search keeps the held rows of many fits."""
        if fold not in self._held:
            self._held[fold] = self.dataset.select(self.of_rows == fold)
        return self._held[fold]

    def held_out_fit(self, fold: int, learner: Callable[[Dataset], Pipeline]) -> "HeldOutFit":
        training = self.training(fold)
        return HeldOutFit(learner(training), self.held(fold), classes_in(training))


class HeldOutFit(NamedTuple):
    """Branches, and rows that they have not learnt from."""

    pipeline: Pipeline
    held: Dataset
    taught: Array
    """For each class, whether the branches had any rows of it."""


def classes_in(dataset: Dataset) -> Array:
    """For each class, whether there are rows of it."""
    return np.bincount(dataset.labels + 1, minlength=len(dataset.classes) + 1)[1:] > 0


def held_out_fits(learner: Callable[[Dataset], Pipeline], folds: Folds) -> list[HeldOutFit]:
    """Branches, fitted without each fold in turn. Folds that leave too little to learn are left out."""

    def attempt(fold: int) -> HeldOutFit | None:
        with suppress(DataError):
            return folds.held_out_fit(fold, learner)
        return None

    return [held_out_fit for held_out_fit in in_parallel(attempt, range(folds.count)) if held_out_fit]


def _pairs(units: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Each unit and label that occur together, and in how many rows."""
    firsts = np.flatnonzero((np.diff(units, prepend=-1) != 0) | (np.diff(labels, prepend=-2) != 0))
    width = int(labels.max()) + 2
    codes, places = np.unique(units[firsts] * width + labels[firsts] + 1, return_inverse=True)
    return codes // width, codes % width - 1, np.bincount(places, np.diff(firsts, append=len(units)))


def _groups_suffice(dataset: Dataset, groups: Array) -> bool:
    owners, labels, _ = _pairs(groups, dataset.labels)
    owners, labels = owners[labels >= 0], labels[labels >= 0]
    if not len(labels):
        return bool(groups.max() + 1 >= _LEAST_GROUPS)
    spread = np.bincount(labels)
    return len(np.unique(owners)) >= _LEAST_GROUPS and bool(2 * (spread > 1).sum() > (spread > 0).sum())


def _are_bare_events(dataset: Dataset, window: Window) -> bool:
    """Whether the rows are text of one class with no `input.group`, as in a program's log."""
    has_only_text = not dataset.row_schema.frame_widths and not isinstance(window, Row)
    return has_only_text and dataset.group_names is None and len(dataset.classes) < 2


def _sessions(dataset: Dataset, window: Window, count: int) -> Array:
    """Each run, or a piece of it for each fold if it has many windows.

    A key that lasts, such as a daemon, has events of its own and will come again. Held out whole, it would make events
    that were never seen look usual.
    """
    size = window_rows(dataset, window) or len(dataset)
    return _cut_runs(dataset, np.clip(np.diff(dataset.offsets) // (_WINDOWS_PER_STRETCH * size), 1, count))


def _stretches(dataset: Dataset, window: Window, count: int) -> Array:
    """Long, as neighbouring rows are alike, yet short enough for every fold to get some of each class."""
    sizes = np.bincount(dataset.labels + 1)[1:]
    rarest = int(sizes[sizes > 0].min(initial=len(dataset)))
    least = 1 if isinstance(window, Row) else max(_LEAST_STRETCH, _WINDOWS_PER_STRETCH * window_rows(dataset, window))
    length = max(least, min(len(dataset) // (_STRETCHES_PER_FOLD * count), rarest // count))
    lengths = np.diff(dataset.offsets)
    pieces = np.maximum(1, np.rint(lengths / min(length, max(1, len(dataset) // count)))).astype(np.int64)
    return _cut_runs(dataset, pieces)


def _cut_runs(dataset: Dataset, pieces: Array) -> Array:
    """The stretch of each row, where each run is cut into so many equal ones."""
    runs, lengths = dataset.runs, np.diff(dataset.offsets)
    within = (np.arange(len(dataset)) - dataset.offsets[runs]) * pieces[runs] // lengths[runs]
    stretches: Array = (np.cumsum(pieces) - pieces)[runs] + within
    return stretches


def window_rows(dataset: Dataset, window: Window) -> int:
    """About how many rows a window of a fixed size has, or 0 for one that has a whole run."""
    grid = Grid.of(window)
    if not grid.by_time or not grid.size:
        return grid.size
    return int(min(len(dataset), max(1.0, grid.size / row_time(dataset))))


def row_time(dataset: Dataset) -> float:
    """The mean nanoseconds from one row of a run to the next; infinite if no time passes."""
    elapsed = (dataset.times[dataset.offsets[1:] - 1] - dataset.times[dataset.offsets[:-1]]).sum(dtype=np.float64)
    return float(elapsed) / (len(dataset) - len(dataset.keys)) if elapsed > 0 else np.inf


def _dealt(units: Array, labels: Array, count: int) -> Array:
    """The fold of each unit. They are dealt round like cards, sorted by their rarest class and its rows."""
    owners, labels, rows = _pairs(units, labels)
    rarity = np.append(np.bincount(labels + 1)[1:], len(owners) + 1)[labels]
    order = np.lexsort((labels, rarity, owners))
    rarest = order[np.diff(owners[order], prepend=-1) > 0]
    tiebreak = np.random.default_rng(0).random(len(rarest))  # so that no period in the log lines up with the folds
    folds = np.empty(len(rarest), np.int32)
    folds[np.lexsort((tiebreak, -rows[rarest], labels[rarest]))] = np.arange(len(rarest)) % count
    return folds
