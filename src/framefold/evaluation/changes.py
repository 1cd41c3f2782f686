"""How closely decisions follow a truth that changes within a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from framefold.evaluation.formulas import share
from framefold.evaluation.predictions import Predictions
from framefold.parts import Array
from framefold.training.dataset import Dataset

_SECOND = 1e9


@dataclass(frozen=True)
class Changes:
    true_changes: int
    """How often a row's label differs from the last label before it in its run."""
    missed: int
    """The true changes after which no window that touches the new stretch got its label."""
    delay: float | None
    """The median, over the others, from the stretch's first row to the last row of the first such window."""
    delay_unit: Literal["seconds", "rows"]
    false_changes: int
    """Evaluated decisions that are wrong, and whose label differs from the last one given in their run."""
    false_changes_per_hour: float | None
    """Over the time from each evaluated decision back to the one before it. None without a time column."""

    @classmethod
    def of(cls, folds: Sequence[Predictions]) -> "Changes | None":
        """None where no run has two decisions."""
        if not any((np.diff(each.outcomes["run"]) == 0).any() for each in folds):
            return None
        timed = bool(folds[0].pipeline.recipe.input.time)
        delays = np.concatenate([_delays(each, timed) for each in folds])
        detected = delays[~np.isnan(delays)]
        false_changes = sum(map(_false_changes, folds))
        return cls(
            true_changes=len(delays),
            missed=len(delays) - len(detected),
            delay=float(np.median(detected)) if len(detected) else None,
            delay_unit="seconds" if timed else "rows",
            false_changes=false_changes,
            false_changes_per_hour=share(false_changes, sum(map(_hours, folds))),
        )


class _Stretches(NamedTuple):
    """The first and last row of each stretch with one label. Rows with no label do not end a stretch."""

    first: Array
    last: Array


def _stretches_after_changes(dataset: Dataset) -> _Stretches:
    """The stretches that follow a change of label, which are all but the first of each run."""
    rows = np.flatnonzero(dataset.labels >= 0)
    new_run = np.diff(dataset.runs[rows], prepend=-1) != 0
    new_label = np.diff(dataset.labels[rows], prepend=-1) != 0
    starts = np.flatnonzero(new_run | new_label)
    ends = np.append(starts, len(rows))[1:]
    after_change = ~new_run[starts]
    return _Stretches(rows[starts[after_change]], rows[ends[after_change] - 1])


def _delays(predictions: Predictions, timed: bool) -> Array:
    """For each true change, or NaN if it was missed."""
    dataset = predictions.dataset
    first, last = _stretches_after_changes(dataset)
    if not len(predictions.outcomes):
        return np.full(len(first), np.nan)
    labels = dataset.labels[first]
    window = _next_windows(predictions, labels, first)
    detected = (window["label"] == labels) & (window["end"] > first) & (window["start"] <= last)
    deciding_row = window["end"] - 1
    delays = (dataset.times[deciding_row] - dataset.times[first]) / _SECOND if timed else deciding_row - first
    return np.where(detected, delays, np.nan)


def _next_windows(predictions: Predictions, labels: Array, rows: Array) -> Array:
    """For each label and row, the first window with that label to end after that row. If there is none, any other."""
    outcomes = predictions.outcomes
    by_label = outcomes[["label", "start", "end"]][np.argsort(outcomes["label"], kind="stable")]

    def sort_key(label: Array, end: Array) -> Array:
        key: Array = label.astype(np.int64) * (len(predictions.dataset) + 1) + end
        return key

    found = np.searchsorted(sort_key(by_label["label"], by_label["end"]), sort_key(labels, rows + 1))
    windows: Array = by_label[np.minimum(found, len(by_label) - 1)]
    return windows


def _false_changes(predictions: Predictions) -> int:
    decided = predictions.outcomes[predictions.outcomes["label"] >= 0]
    changed = (np.diff(decided["label"]) != 0) & (np.diff(decided["run"]) == 0)
    return int((changed & decided["evaluated"][1:] & ~decided["correct"][1:]).sum())


def _hours(predictions: Predictions) -> float:
    outcomes = predictions.outcomes
    counted = (np.diff(outcomes["run"]) == 0) & outcomes["evaluated"][1:]
    gaps = np.diff(predictions.dataset.times[outcomes["end"] - 1])
    return float(gaps[counted].sum(dtype=np.float64) / (3600 * _SECOND))
