"""Grouped, stratified folds of a corpus, and models that were fitted without each."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from framefold.deciding.pipeline import Pipeline
from framefold.errors import DataError
from framefold.parts import Array
from framefold.recipe import Recipe
from framefold.threads import in_parallel
from framefold.training.corpus import Corpus
from framefold.training.learning import learn
from framefold.windows.schedule import Grid
from framefold.windows.settings import Row, Window

_LEAST_GROUPS = 3
_STRETCHES_PER_FOLD = 4
_WINDOWS_PER_STRETCH = 4
_LEAST_STRETCH = 16


@dataclass(frozen=True)
class Folds:
    corpus: Corpus
    of_rows: Array
    """The fold that holds each row out."""
    count: int
    """Fewer than were asked for if the corpus is tiny, and 0 if it cannot be split."""
    by: Literal["groups", "stretches"]

    @classmethod
    def of(cls, corpus: Corpus, window: Window, count: int) -> "Folds":
        """Whole groups are held out; or stretches of runs, if groups are few or most classes have just one."""
        units = np.cumsum(np.bincount(corpus.groups) > 0)[corpus.groups] - 1
        by_groups = _groups_suffice(corpus, units)
        if not by_groups:
            units = _stretches(corpus, window, count)
        count = min(count, int(units.max()) + 1)
        of_rows = _dealt(units, corpus.labels, count)[units]
        return cls(corpus, of_rows, count if count > 1 else 0, "groups" if by_groups else "stretches")

    def training(self, fold: int) -> Corpus:
        """All but a fold. It has all the classes, though maybe no rows of some."""
        return self.corpus.select(self.of_rows != fold)

    def held(self, fold: int) -> Corpus:
        return self.corpus.select(self.of_rows == fold)

    def trial(self, fold: int, learner: Callable[[Corpus], Pipeline]) -> "Trial":
        training = self.training(fold)
        return Trial(learner(training), self.held(fold), taught_by(training))


class Trial(NamedTuple):
    """Branches, and rows that they have not learnt from."""

    pipeline: Pipeline
    held: Corpus
    taught: Array
    """For each class, whether the branches had any rows of it."""


def taught_by(corpus: Corpus) -> Array:
    """For each class, whether there are rows of it."""
    return np.bincount(corpus.labels + 1, minlength=len(corpus.classes) + 1)[1:] > 0


def trials(recipe: Recipe, folds: Folds) -> list[Trial]:
    """The recipe's branches, fitted without each fold in turn. Folds that leave too little to learn are left out."""

    def attempt(fold: int) -> Trial | None:
        with suppress(DataError):
            return folds.trial(fold, partial(learn, recipe))
        return None

    return [trial for trial in in_parallel(attempt, range(folds.count)) if trial]


def _pairs(units: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Each unit and label that occur together, and in how many rows."""
    firsts = np.flatnonzero((np.diff(units, prepend=-1) != 0) | (np.diff(labels, prepend=-2) != 0))
    width = int(labels.max()) + 2
    codes, places = np.unique(units[firsts] * width + labels[firsts] + 1, return_inverse=True)
    return codes // width, codes % width - 1, np.bincount(places, np.diff(firsts, append=len(units)))


def _groups_suffice(corpus: Corpus, groups: Array) -> bool:
    owners, labels, _ = _pairs(groups, corpus.labels)
    owners, labels = owners[labels >= 0], labels[labels >= 0]
    if not len(labels):
        return bool(groups.max() + 1 >= _LEAST_GROUPS)
    spread = np.bincount(labels)
    return len(np.unique(owners)) >= _LEAST_GROUPS and bool(2 * (spread > 1).sum() > (spread > 0).sum())


def _stretches(corpus: Corpus, window: Window, count: int) -> Array:
    """Long, as neighbouring rows are alike, yet short enough for every fold to get some of each class."""
    sizes = np.bincount(corpus.labels + 1)[1:]
    rarest = int(sizes[sizes > 0].min(initial=len(corpus)))
    least = 1 if isinstance(window, Row) else max(_LEAST_STRETCH, _WINDOWS_PER_STRETCH * window_rows(corpus, window))
    length = max(least, min(len(corpus) // (_STRETCHES_PER_FOLD * count), rarest // count))
    lengths = np.diff(corpus.offsets)
    pieces = np.maximum(1, np.rint(lengths / min(length, max(1, len(corpus) // count)))).astype(np.int64)
    runs = corpus.runs
    within = (np.arange(len(corpus)) - corpus.offsets[runs]) * pieces[runs] // lengths[runs]
    stretches: Array = (np.cumsum(pieces) - pieces)[runs] + within
    return stretches


def window_rows(corpus: Corpus, window: Window) -> int:
    """About how many rows a window of a fixed size has, or 0 for one that has a whole run."""
    grid = Grid.of(window)
    if not grid.by_time or not grid.size:
        return grid.size
    return int(min(len(corpus), max(1.0, grid.size / row_time(corpus))))


def row_time(corpus: Corpus) -> float:
    """The mean nanoseconds from one row of a run to the next; infinite if no time passes."""
    elapsed = (corpus.times[corpus.offsets[1:] - 1] - corpus.times[corpus.offsets[:-1]]).sum(dtype=np.float64)
    return float(elapsed) / (len(corpus) - len(corpus.keys)) if elapsed > 0 else np.inf


def _dealt(units: Array, labels: Array, count: int) -> Array:
    """The fold of each unit. They are dealt round like cards, sorted by their rarest class and its rows."""
    owners, labels, rows = _pairs(units, labels)
    rarity = np.append(np.bincount(labels + 1)[1:], len(owners) + 1)[labels]
    order = np.lexsort((labels, rarity, owners))
    rarest = order[np.diff(owners[order], prepend=-1) > 0]
    lots = np.random.default_rng(0).random(len(rarest))  # so that no period in the log lines up with the folds
    folds = np.empty(len(rarest), np.int32)
    folds[np.lexsort((lots, -rows[rarest], labels[rarest]))] = np.arange(len(rarest)) % count
    return folds
