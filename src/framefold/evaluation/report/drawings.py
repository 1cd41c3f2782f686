"""What the page draws of each timeline, as plain data of a bounded size. `viewer.js` reads it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefold.evaluation.report.marks import Mark
from framefold.evaluation.report.signals import Signal, bucket_starts, envelope
from framefold.evaluation.report.timelines import Timeline
from framefold.parts import Array

_MOST_NUMBERS = 1_200_000
"""Over all timelines. Each takes about two bytes of the page."""
_MOST_BUCKETS = 30_000
"""For one timeline, so that zooming stays quick."""
_NUMBERS_BESIDE_READINGS = 10
"""What a bucket's times take, with its share of the bands and the anomaly scores."""


def allowances(timelines: Sequence[Timeline], columns: int) -> list[int]:
    """How many buckets each may have. The shares are equal, and what a short one leaves goes to the longer ones."""
    left = _MOST_NUMBERS // (2 * columns + _NUMBERS_BESIDE_READINGS)
    allowed = [0] * len(timelines)
    shortest_first = sorted(range(len(timelines)), key=lambda index: len(timelines[index]))
    for done, index in enumerate(shortest_first):
        allowed[index] = min(left // (len(timelines) - done), _MOST_BUCKETS)
        left -= min(allowed[index], len(timelines[index]))
    return allowed


def drawing(timeline: Timeline, signals: Sequence[Signal], marks: Sequence[Mark], most: int) -> dict[str, Any]:
    """Places along the axis are counted from `origin`, in steps of `grain`. Those in order are given as differences."""
    axis = _Axis(timeline)
    cuts = timeline.longest_gaps(most // 4)
    close_ups = ((mark.first, mark.end) for mark in sorted(marks, key=lambda mark: mark.rank))
    starts = np.union1d(cuts, bucket_starts(len(timeline), timeline.gaps, close_ups, most - len(cuts)))
    lasts = np.append(starts[1:], len(timeline)) - 1
    numbers = timeline.predictions.dataset.rows.numbers[0]
    return {
        "origin": axis.origin,
        "grain": axis.grain,
        "end": int(axis.after(np.array([len(timeline)]))[0]),
        "buckets": {
            "from": _differences(axis.at(starts)),
            "length": np.where(starts == lasts, 0, axis.after(lasts + 1) - axis.at(starts)).tolist(),
            "after_gaps": np.flatnonzero(np.isin(starts, timeline.gaps)).tolist(),
        },
        "signals": [envelope(numbers[timeline.rows, signal.places], starts) for signal in signals],
        "bands": {name: _band(axis, cuts, *band, most // 4) for name, band in _bands(timeline).items()},
        "anomaly": _anomaly(timeline, axis, starts),
        "marks": [
            {
                "from": int(axis.at(mark.first)),
                "to": int(axis.after(np.array([mark.end]))[0]),
                "at": int(axis.at(mark.row)),
                "words": mark.words,
            }
            for mark in marks
        ],
    }


class _Axis:
    """Times or row numbers as small whole numbers."""

    def __init__(self, timeline: Timeline) -> None:
        self._gaps = timeline.gaps
        self._places = timeline.axis
        self._step = timeline.step
        self.origin = int(self._places[0])
        self.grain = 10 ** max(0, len(str(self._step)) - 3)

    def at(self, rows: Any) -> Any:
        return self._places[rows] // self.grain - self.origin // self.grain

    def after(self, ends: Array) -> Array:
        """Where stretches that end before these rows stop: at the next row, or before a gap, one step on."""
        is_last = np.isin(ends, self._gaps) | (ends == len(self._places))
        one_step_on = self.at(ends - 1) + self._step // self.grain
        places: Array = np.where(is_last, one_step_on, self.at(np.where(is_last, 0, ends)))
        return places


def _bands(timeline: Timeline) -> dict[str, tuple[Array, Array, Array]]:
    """The first rows, end rows and classes of each band's stretches. Class -1 is undecided."""
    windows = timeline.windows
    labels = timeline.predictions.dataset.labels[timeline.rows]
    changes = np.flatnonzero(np.diff(labels, prepend=-2, append=-2))
    labelled = labels[changes[:-1]] >= 0
    starts, ends = timeline.shown_spans()
    mistaken = timeline.predictions.mistaken[timeline.window_numbers]
    # An alarm is drawn from the row that raised it, so that its delay shows, up to the row that ended it.
    raised, cleared = timeline.alarm_spans()
    decided_at = np.append(windows["end"] - 1, windows["end"][-1])
    return {
        "truth": (changes[:-1][labelled], changes[1:][labelled], labels[changes[:-1]][labelled]),
        "decision": (starts, ends, windows["label"]),
        "wrong": (starts[mistaken], np.maximum(ends, starts + 1)[mistaken], np.zeros(mistaken.sum(), np.int64)),
        "alarm": (decided_at[raised], np.maximum(decided_at[cleared], decided_at[raised] + 1), np.zeros_like(raised)),
    }


def _band(axis: _Axis, gaps: Array, starts: Array, ends: Array, classes: Array, most: int) -> dict[str, Any]:
    """Neighbours of one class are joined. If over `most` remain, so are those that start near each other."""
    has_rows = ends > starts
    starts, ends, classes = starts[has_rows], ends[has_rows], classes[has_rows]
    if len(starts):
        firsts = np.flatnonzero(np.append(True, (starts[1:] > ends[:-1]) | (classes[1:] != classes[:-1])))
        starts, ends, classes = starts[firsts], np.maximum.reduceat(ends, firsts), classes[firsts]
    if len(starts) > most:
        cells = starts * most // ends[-1]
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        longest = np.lexsort((starts - ends, cells))[firsts]
        starts, ends, classes = starts[firsts], np.maximum.reduceat(ends, firsts), classes[longest]
    # Each is cut at the gaps inside it.
    inside = gaps[np.searchsorted(starts, gaps) > np.searchsorted(ends, gaps, "right")]
    cut_starts, cut_ends = np.sort(np.append(starts, inside)), np.sort(np.append(ends, inside))
    return {
        "from": _differences(axis.at(cut_starts)),
        "length": (axis.after(cut_ends) - axis.at(cut_starts)).tolist(),
        "class": classes[np.searchsorted(starts, cut_starts, "right") - 1].tolist(),
    }


def _anomaly(timeline: Timeline, axis: _Axis, bucket_starts: Array) -> dict[str, Any]:
    """The highest score in each bucket, at the row on which it was given. The line breaks where there is none."""
    is_scored = np.isfinite(timeline.windows["anomaly"])
    scored = timeline.windows[is_scored]
    rows = scored["end"] - 1
    buckets = np.searchsorted(bucket_starts, rows, "right")
    highest = np.lexsort((-scored["anomaly"], buckets))[np.flatnonzero(np.diff(buckets, prepend=-1))]
    breaks = np.append(timeline.gaps, timeline.windows["end"][~is_scored] - 1)
    return {
        "at": _differences(axis.at(rows[highest])),
        "score": [float(f"{score:.3g}") for score in scored["anomaly"][highest].tolist()],
        "after_gaps": np.unique(np.searchsorted(rows[highest], breaks)).tolist(),
    }


def _differences(places: Array) -> list[int]:
    differences: list[int] = np.diff(places, prepend=0).tolist()
    return differences
