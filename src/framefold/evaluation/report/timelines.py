"""A timeline is one key's rows, for as long as its time goes forward, with the decisions over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from framefold._text import shortened
from framefold.engine.settings import Sliding
from framefold.evaluation.faults import Faults
from framefold.evaluation.metrics import Metrics
from framefold.evaluation.places import key_name
from framefold.evaluation.predictions import Predictions
from framefold.parts import Array
from framefold.training.dataset import Dataset

MOST_TIMELINES = 50
_GAP_STEPS = 4
"""A gap is a step in time of over this many times the 90th percentile of steps."""


class Place(NamedTuple):
    """One of a fold's decisions."""

    fold: int
    window: int


class FoldAlarms(NamedTuple):
    raised: Array
    false: Array
    """Both are for each of a fold's decisions."""
    missed: Array
    """(faults, 2): the first and last row in the dataset of each fault that was missed."""

    @classmethod
    def of(cls, fold: Predictions, faults: Faults | None) -> "FoldAlarms":
        """In a log with no labels, no alarm is called false, as it may be the first sign of a fault."""
        raised, false = np.zeros((2, len(fold.outcomes)), np.bool_)
        if faults is None:
            return cls(raised, false, np.empty((0, 2), np.int64))
        verdicts = faults.verdicts(faults.windows["alarm"])
        raised[faults.order] = verdicts.raised
        false[faults.order] = verdicts.false & fold.has_labels
        edges = faults.rows[np.column_stack([faults.firsts, faults.ends - 1])]
        return cls(raised, false, edges[np.isnan(verdicts.delays)])


@dataclass(frozen=True)
class Timeline:
    """Its rows are numbered from 0, through all its runs."""

    name: str
    fold: int
    predictions: Predictions
    alarms: FoldAlarms
    runs: Array
    window_numbers: Array
    """Of its decisions, among the fold's."""

    @cached_property
    def run_starts(self) -> Array:
        """The row at which each of its runs starts, and the last ends."""
        offsets = self.predictions.dataset.offsets
        return np.append(0, np.cumsum(offsets[self.runs + 1] - offsets[self.runs]))

    def __len__(self) -> int:
        return int(self.run_starts[-1])

    @cached_property
    def rows(self) -> Array:
        """Each row's number in the dataset."""
        shifts = self.predictions.dataset.offsets[self.runs] - self.run_starts[:-1]
        rows: Array = np.arange(len(self)) + np.repeat(shifts, np.diff(self.run_starts))
        return rows

    @cached_property
    def windows(self) -> Array:
        """Its outcomes, with their rows as it numbers them."""
        windows: Array = self.predictions.outcomes[self.window_numbers]
        for edge in ("start", "end"):
            windows[edge] = np.searchsorted(self.rows, windows[edge])
        return windows

    @cached_property
    def axis(self) -> Array:
        """Each row's time in nanoseconds; or with no time, its number, counted on through the runs."""
        dataset = self.predictions.dataset
        if self.predictions.pipeline.recipe.input.time:
            times: Array = dataset.times[self.rows]
            return times
        positions = dataset.positions[self.rows]
        steps = np.diff(positions, prepend=0)
        return np.cumsum(np.append(steps[0], np.where(steps[1:] > 0, steps[1:], positions[1:] + 1)))

    @cached_property
    def step(self) -> int:
        """The usual distance along the axis from one row to the next."""
        return int(np.median(self._steps))

    @cached_property
    def gaps(self) -> Array:
        """The rows that come after a gap."""
        steps = np.diff(self.axis)
        is_gap = steps > _GAP_STEPS * np.quantile(self._steps, 0.9, method="lower")
        joins = self.run_starts[1:-1] - 1
        is_gap[joins] |= steps[joins] > 1.5 * self.step
        return np.flatnonzero(is_gap) + 1

    def longest_gaps(self, most: int) -> Array:
        lengths = self.axis[self.gaps] - self.axis[self.gaps - 1]
        return np.sort(self.gaps[np.argsort(-lengths, kind="stable")[:most]])

    def alarm_spans(self) -> tuple[Array, Array]:
        """The first and end window of each alarm."""
        is_on = self.windows["alarm"]
        is_raised = is_on & (self.alarms.raised[self.window_numbers] | (np.arange(len(is_on)) == 0))
        firsts, borders = np.flatnonzero(is_raised), np.flatnonzero(np.append(is_raised | ~is_on, True))
        return firsts, borders[np.searchsorted(borders, firsts, "right")]

    def shown_spans(self) -> tuple[Array, Array]:
        """The rows over which each decision is drawn, so that none overlap.

        A sliding window is drawn about its middle, as its truth is that of most of its rows. Any other is drawn over
        the rows that are new to it.
        """
        starts, ends = self.windows["start"], self.windows["end"]
        borders = ends[:-1]
        if isinstance(self.predictions.window, Sliding):
            overlaps = starts[1:] < ends[:-1]
            borders = np.where(overlaps, (starts[:-1] + ends[:-1] + starts[1:] + ends[1:]) // 4, borders)
        return np.maximum(starts, np.append(0, borders)), np.minimum(ends, np.append(borders, len(self)))

    @cached_property
    def _steps(self) -> Array:
        steps = np.diff(self.axis[:1_000_000])
        positive: Array = steps[steps > 0]
        return positive if len(positive) else np.ones(1, np.int64)


def worst_timelines(result: Metrics, wanted: Sequence[Place]) -> tuple[list[Timeline], int]:
    """The worst first, including those that have the `wanted` decisions; and how many there are in all."""
    folds = result.folds
    if folds[0].independent_rows:
        return [], 0
    alarms = [FoldAlarms.of(fold, faults) for fold, faults in zip_longest(folds, result.fold_faults)]
    of_runs = [_timeline_of_runs(fold) for fold in folds]
    records = np.concatenate(
        [_records(number, fold, alarms[number], of_runs[number], wanted) for number, fold in enumerate(folds)]
    )
    records = records[np.lexsort((records["confidence"], -records["trouble"]))]
    kept = np.sort(np.argsort(~records["wanted"], kind="stable")[:MOST_TIMELINES])
    timelines = []
    for number, own in records[["fold", "timeline"]][kept].tolist():
        fold, of_run = folds[number], of_runs[number]
        runs = np.flatnonzero(of_run == own)
        name = _name(fold.dataset, of_run, runs[0]) + (f", fold {number + 1}" if len(folds) > 1 else "")
        timelines.append(
            Timeline(name, number, fold, alarms[number], runs, np.flatnonzero(of_run[fold.outcomes["run"]] == own))
        )
    return timelines, len(records)


def _timeline_of_runs(fold: Predictions) -> Array:
    """The timeline that each run belongs to. Timelines are numbered in order of key."""
    dataset = fold.dataset
    order = np.argsort(dataset.keys, kind="stable")
    is_new = np.diff(dataset.keys[order], prepend=-1) != 0
    if fold.pipeline.recipe.input.time:
        is_new[1:] |= dataset.times[dataset.offsets[order[1:]]] < dataset.times[dataset.offsets[order[:-1] + 1] - 1]
    timelines = np.empty(len(order), np.int64)
    timelines[order] = np.cumsum(is_new) - 1
    return timelines


def _records(number: int, fold: Predictions, alarms: FoldAlarms, of_run: Array, wanted: Sequence[Place]) -> Array:
    """For each timeline with a decision. Its trouble is its share of bad windows, and 1 more for missing a fault."""
    outcomes = fold.outcomes
    timeline = of_run[outcomes["run"]]
    present, among_present = np.unique(timeline, return_inverse=True)

    def means(values: Array, counted: Array) -> Array:
        totals = np.bincount(among_present, np.where(counted, values, 0))
        shares: Array = totals / np.bincount(among_present, counted).clip(1)
        return shares

    is_bad = fold.mistaken if fold.classifies else outcomes["label"] < 0
    is_bad = is_bad | (alarms.false if fold.has_labels else outcomes["alarm"])
    trouble = means(is_bad, outcomes["evaluated" if fold.classifies else "whole"])
    trouble += np.isin(present, of_run[fold.dataset.runs[alarms.missed[:, 0]]])
    columns = {
        "fold": np.full(len(present), number),
        "timeline": present,
        "trouble": trouble,
        "confidence": means(outcomes["confidence"], outcomes["label"] >= 0),
        "wanted": np.isin(present, timeline[[place.window for place in wanted if place.fold == number]]),
    }
    return np.rec.fromarrays(list(columns.values()), [(name, each.dtype) for name, each in columns.items()])


def _name(dataset: Dataset, of_run: Array, run: int) -> str:
    name = shortened(key_name(dataset, dataset.keys[run]), 200)
    siblings = of_run[dataset.keys == dataset.keys[run]]
    return f"{name}, part {of_run[run] - siblings.min() + 1}" if np.ptp(siblings) else name
