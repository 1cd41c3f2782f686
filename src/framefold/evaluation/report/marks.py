"""The stretches of a timeline that are worth a look: missed faults, alarms, mistakes and doubts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from framefold._text import shortened
from framefold.evaluation.report.timelines import Timeline
from framefold.evaluation.wording import number, percent
from framefold.parts import Array

_MOST_OF_A_KIND = 40
_UNSURE = 0.6


class Mark(NamedTuple):
    """A bookmark: a place on a timeline that the report's menu can go to."""

    first: int
    end: int
    """The rows to show, which take in some on each side."""
    row: int
    """The row whose time the menu shows."""
    words: str
    rank: int = 0
    """Among those of its kind. The lowest get close-ups first."""


def marks_of(timeline: Timeline) -> Iterator[Mark]:
    """The worst of each kind first."""
    for kind in (_missed_faults, _alarms, _mistakes, _undecided, _unsure):
        yield from (mark._replace(rank=rank) for rank, mark in enumerate(kind(timeline), 1))


def mark_of_window(timeline: Timeline, index: int) -> Mark:
    """The mark of one window, which must be a mistake or in an alarm."""
    if timeline.predictions.mistaken[timeline.window_numbers[index]]:
        return _around(timeline, index, index + 1, _mistake_words(timeline, index))
    return _alarm(timeline, index, index + 1, index)


def _alarms(timeline: Timeline) -> Iterator[Mark]:
    anomaly = np.nan_to_num(timeline.windows["anomaly"], nan=-np.inf)
    return (_alarm(timeline, *stretch) for stretch in _worst(timeline.alarm_spans(), anomaly))


def _alarm(timeline: Timeline, first: int, end: int, worst: int) -> Mark:
    words = "False alarm" if timeline.alarms.false[timeline.window_numbers[first]] else "Alarm"
    if np.isfinite(anomaly := timeline.windows["anomaly"][worst]):
        words += f", anomaly {number(anomaly)}"
    return _around(timeline, first, end, words)._replace(row=int(timeline.windows["end"][first]) - 1)


def _mistakes(timeline: Timeline) -> Iterator[Mark]:
    sureness = np.where(timeline.windows["label"] < 0, 0, timeline.windows["confidence"])
    for first, end, worst in _worst(_stretches(timeline.predictions.mistaken[timeline.window_numbers]), sureness):
        yield _around(timeline, first, end, _mistake_words(timeline, worst))


def _undecided(timeline: Timeline) -> Iterator[Mark]:
    """The undecided stretches that are not already marked as mistakes or alarms."""
    windows = timeline.windows
    flags = (windows["label"] < 0) & ~timeline.predictions.mistaken[timeline.window_numbers] & ~windows["alarm"]
    for first, end, worst in _worst(_stretches(flags), np.zeros(len(windows))):
        yield _around(timeline, first, end, f"Undecided ({_reason(timeline, worst)})")


def _unsure(timeline: Timeline) -> Iterator[Mark]:
    """The stretches of low confidence, among windows that have no truth to show a mistake."""
    windows = timeline.windows
    flags = ~windows["evaluated"] & (windows["label"] >= 0) & (windows["confidence"] < _UNSURE)
    for first, end, worst in _worst(_stretches(flags), -windows["confidence"]):
        label = shortened(timeline.predictions.dataset.classes[windows["label"][worst]])
        yield _around(timeline, first, end, f"{label}, only {percent(windows['confidence'][worst])} sure")


def _missed_faults(timeline: Timeline) -> Iterator[Mark]:
    missed = timeline.alarms.missed
    dataset = timeline.predictions.dataset
    for rows in missed[np.isin(dataset.runs[missed[:, 0]], timeline.runs)][:_MOST_OF_A_KIND]:
        first, last = np.searchsorted(timeline.rows, rows).tolist()
        margin = max(20, (last - first) // 2)
        words = f"Missed fault: {shortened(dataset.classes[dataset.labels[rows[0]]])}"
        yield Mark(max(0, first - margin), min(len(timeline), last + 1 + margin), first, words)


def _around(timeline: Timeline, first: int, end: int, words: str) -> Mark:
    """The mark of these windows."""
    windows = timeline.windows
    start, stop = int(windows["start"][first]), int(windows["end"][end - 1])
    margin = max(20, int(windows["end"][first]) - start, (stop - start) // 4)
    return Mark(max(0, start - margin), min(len(timeline), stop + margin), start, words)


def _mistake_words(timeline: Timeline, index: int) -> str:
    window, classes = timeline.windows[index], timeline.predictions.dataset.classes
    truth = shortened(classes[window["truth"]])
    if window["label"] < 0:
        return f"{truth} left undecided ({_reason(timeline, index)})"
    return f"{truth} taken for {shortened(classes[window['label']])}, {percent(window['confidence'])} sure"


def _stretches(flags: Array) -> tuple[Array, Array]:
    """Where each run of true flags starts and ends."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _reason(timeline: Timeline, index: int) -> str | None:
    reason: str | None = timeline.predictions.pipeline.reasons[timeline.windows["reason"][index]]
    return reason


def _worst(spans: tuple[Array, Array], badness: Array) -> Iterator[tuple[int, int, int]]:
    """The first, end and worst window of the worst of these stretches. Of two as bad, the longer is the worse."""
    firsts, ends = spans
    peaks = np.maximum.reduceat(np.append(badness, 0), np.column_stack(spans).ravel())[::2]
    for each in np.lexsort((firsts - ends, -peaks))[:_MOST_OF_A_KIND]:
        first, end = int(firsts[each]), int(ends[each])
        yield first, end, first + int(badness[first:end].argmax())
