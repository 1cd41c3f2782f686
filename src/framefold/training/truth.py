"""Where the windows of a dataset lie, and what the truth of each is."""

from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Ints, Longs, Out, kernel
from framefold.parts import Array
from framefold.parts.class_names import class_index
from framefold.training.dataset import Dataset


class Spans(NamedTuple):
    """For each window."""

    start: Array
    end: Array
    """Its rows in the dataset, the end excluded."""
    run: Array
    group: Array
    truth: Array
    """Its commonest label, or -1 if most of its rows have none; but the dataset's `any_label` if any row has that."""
    whole: Array
    """Whether it is complete, or is the last of a run too short for any to be. Only these count."""

    @classmethod
    def of(cls, dataset: Dataset, windows: Array) -> "Spans":
        end = windows["last"] + 1
        start, run = end - (windows["end_row"] - windows["start_row"]), dataset.runs[end - 1]
        truth = np.empty(len(end), np.int32)
        _commonest(dataset.labels, start, end, np.zeros(len(dataset.classes) + 1, np.int64), truth)
        if dataset.any_label is not None:
            label = class_index(dataset.any_label, dataset.classes, "window.any_label")
            first = start.min(initial=len(dataset))
            having = first + np.flatnonzero(dataset.labels[first : end.max(initial=0)] == label)
            truth[having.searchsorted(start) < having.searchsorted(end)] = label
        return cls(start, end, run, dataset.groups[end - 1], truth, whole_windows(run, windows["complete"] > 0))


def whole_windows(run: Array, complete: Array) -> Array:
    whole: Array = complete | (~np.isin(run, run[complete]) & (np.diff(run, append=-1) != 0))
    return whole


@kernel
def _commonest(labels: Ints, start: Longs, end: Longs, counts: Out[Longs], truth: Out[Ints]) -> None:
    """The counts slide from window to window; the last is of nulls. The last row's label wins a tie."""
    low = high = start[0] if len(start) else 0
    for i in range(len(start)):
        for row in range(high, end[i]):
            counts[labels[row]] += 1
        for row in range(end[i], high):
            counts[labels[row]] -= 1
        for row in range(low, start[i]):
            counts[labels[row]] -= 1
        for row in range(start[i], low):
            counts[labels[row]] += 1
        low, high, best = start[i], end[i], labels[end[i] - 1]
        if 2 * counts[best] < high - low or best < 0:
            for label in range(len(counts) - 1):
                if counts[label] > (counts[best] if best >= 0 else 0):
                    best = label
        truth[i] = -1 if 2 * counts[-1] > high - low else best
