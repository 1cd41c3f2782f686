"""From what each branch says of some windows to their scores and their label.

A branch has results only for the windows in which it has evidence. The others count as zeros.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles, Doubles2, Ints, Longs, Out, inline
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.evidence import SumBuffers
from framefold.parts import Array
from framefold.parts.compiled import leader_of
from framefold.parts.decision_buffers import DecisionBuffers

DECIDED, NO_EVIDENCE, IMPOSSIBLE = range(3)


class _Counts(NamedTuple):
    """Of `SumBuffers`."""

    frames: Longs
    offered: Longs


class _Fused(NamedTuple):
    """Of `DecisionBuffers`."""

    scores: Grows[Doubles2]
    frames: Grows[Longs]
    offered: Grows[Longs]


def add_branch(
    steps: StepTable, scores: Buffer, sums: SumBuffers, weight: float, is_first: bool, decisions: DecisionBuffers
) -> None:
    """Add a branch's weighted scores to those of the decisions, which have the most frames that any branch has."""
    steps.add(_add_branch, scores, sums, weight, is_first, decisions)


def add_spreading(steps: StepTable, results: Sequence[tuple[Buffer, Buffer]]) -> Buffer:
    """Some branches' results side by side, with a row for every window. Each comes with its branch's `frames`."""
    spread, column = Buffer.empty(np.float64, sum(values.shape[0] for values, _ in results)), 0
    for values, frames in results:
        steps.add(_spread, values, frames, column, spread)
        column += values.shape[0]
    return spread


def add_widening(steps: StepTable, scores: Buffer, known: Array) -> Buffer:
    """A branch's scores of the `known` classes, as scores of all.

    It has no view of the others, so they tie with its best: the other branches alone decide between those.
    """
    widened = Buffer.empty(np.float64, len(known))
    steps.add(_widen, scores, np.flatnonzero(known), widened)
    return widened


def add_choosing(
    steps: StepTable, decisions: DecisionBuffers, log_prior: Array | None, tiebreak: Buffer | None, precedence: Array
) -> None:
    """Add the prior to the scores, and give each decision its label or its reason."""
    prior = np.empty(0) if log_prior is None else log_prior
    ties = tiebreak or Buffer.empty(np.float64, 0)
    steps.add(_choose, decisions.scores, decisions.frames, prior, ties, precedence, decisions.label, decisions.reason)


class WholeScores:
    """Builds `decisions.whole`, the scores over the frames that lack no reading.

    Each branch's score is scaled up to what it would be if all of its frames had counted.
    """

    def __init__(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        self._steps, self._decisions = steps, decisions
        self._whole = Buffer.empty(np.float64, decisions.scores.shape[0] + 1)
        self._most = Buffer.empty(np.int64)
        """The most frames that any branch has, counting those of unseen levels."""
        steps.add(_start_whole, decisions.frames, self._most, self._whole)

    def add_branch(self, scores: Buffer, whole: SumBuffers, every: SumBuffers, weight: float, grows: bool) -> None:
        """`grows` says that the scores grow with the window."""
        self._steps.add(_add_whole, scores, whole.frames, every.frames, weight, grows, self._most, self._whole)

    def finish(self) -> Buffer:
        if self._decisions.context.summed:
            self._steps.add(_average_whole, self._most, self._whole)
        return self._whole


@step
def _add_branch(given: Doubles2, counts: _Counts, weight: float, is_first: bool, fused: _Fused) -> None:
    scores = resized(fused.scores, len(counts.frames))
    frames = resized(fused.frames, len(counts.frames))
    offered = resized(fused.offered, len(counts.frames))
    row = 0
    for i in range(len(scores)):
        has_evidence = counts.frames[i] > 0
        for c in range(scores.shape[1]):
            weighted = given[row, c] * weight if has_evidence else 0.0
            scores[i, c] = weighted if is_first else scores[i, c] + weighted
        frames[i] = counts.frames[i] if is_first else max(frames[i], counts.frames[i])
        offered[i] = counts.offered[i] if is_first else max(offered[i], counts.offered[i])
        row += has_evidence


@step
def _spread(given: Doubles2, frames: Longs, first_column: int, results: Grows[Doubles2]) -> None:
    spread = resized(results, len(frames))
    row = 0
    for i in range(len(frames)):
        for column in range(given.shape[1]):
            spread[i, first_column + column] = given[row, column] if frames[i] > 0 else 0.0
        row += frames[i] > 0


@step
def _widen(given: Doubles2, places: Longs, results: Grows[Doubles2]) -> None:
    widened = resized(results, len(given))
    for i in range(len(given)):
        best = given[i, leader_of(given, i)]
        for c in range(widened.shape[1]):
            widened[i, c] = best
        for c in range(len(places)):
            widened[i, places[c]] = given[i, c]


@inline
def _is_tied(scores: Doubles2, i: int, best: int) -> bool:
    equals = 0
    for c in range(scores.shape[1]):
        equals += scores[i, c] == scores[i, best]
    return equals > 1


@step
def _choose(
    scores: Out[Doubles2],
    frames: Longs,
    log_prior: Doubles,
    tiebreak: Doubles2,
    precedence: Longs,
    labels: Grows[Ints],
    reasons: Grows[Bytes],
) -> None:
    label = resized(labels, len(scores))
    reason = resized(reasons, len(scores))
    for i in range(len(scores)):
        for c in range(len(log_prior)):
            scores[i, c] += log_prior[c]
        best = leader_of(scores, i)
        for c in range(best + 1, scores.shape[1] if _is_tied(scores, i, best) else 0):
            if scores[i, c] == scores[i, best]:
                if len(tiebreak) and tiebreak[i, c] != tiebreak[i, best]:
                    best = c if tiebreak[i, c] > tiebreak[i, best] else best
                elif precedence[c] < precedence[best]:
                    best = c
        reason[i] = NO_EVIDENCE if frames[i] == 0 else IMPOSSIBLE if scores[i, best] == -np.inf else DECIDED
        label[i] = -1 if reason[i] else best


@step
def _start_whole(frames: Longs, most_frames: Grows[Longs], results: Grows[Doubles2]) -> None:
    most = resized(most_frames, len(frames))
    whole = resized(results, len(frames))
    classes = whole.shape[1] - 1
    for i in range(len(frames)):
        for c in range(classes):
            whole[i, c] = 0.0
        whole[i, classes] = frames[i]
        most[i] = frames[i]


@step
def _add_whole(
    given: Doubles2, frames: Longs, every: Longs, weight: float, grows: bool, most: Out[Longs], whole: Out[Doubles2]
) -> None:
    classes = given.shape[1]
    row = 0
    for i in range(len(frames)):
        if frames[i] > 0:
            scale = max(every[i], frames[i]) / frames[i] if grows else 1.0
            for c in range(classes):
                whole[i, c] += weight * scale * given[row, c]
            row += 1
        if frames[i] < every[i]:
            whole[i, classes] = min(whole[i, classes], frames[i])
        if frames[i] > most[i]:
            whole[i, classes] = frames[i] if whole[i, classes] == most[i] else whole[i, classes]
            most[i] = frames[i]


@step
def _average_whole(frames: Longs, whole: Out[Doubles2]) -> None:
    for i in range(len(frames)):
        for c in range(whole.shape[1] - 1):
            whole[i, c] /= max(frames[i], 1)
