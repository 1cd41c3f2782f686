"""Labels that are chosen with hindsight: by the Viterbi algorithm, and by dropping stretches that are too short."""

import numpy as np

from framefold._support.kernels import Doubles2, Flags, Longs, Out, kernel
from framefold.evaluation.events.grouping import differs
from framefold.parts import Array

SWITCH_COST = 1.5
"""The nats of evidence that a change of label must be worth, by default."""
_FLOOR = 1e-3
"""Added to each probability, so that no single window can be certain."""


def likeliest_labels(
    probabilities: Array, label: Array, begins: Array, weight: float, cost: float = SWITCH_COST
) -> Array:
    """The labels that best explain all of a run's windows together, given that changes are few.

    `begins` flags each run's first window, and `weight` is the share of a window that is new. A window that has no
    label keeps none, and counts for no class.
    """
    evidence = np.where(probabilities > 0, weight * np.log(probabilities + _FLOOR), -1e6)
    # A rule such as `costs` may have chosen another class than the likeliest. Its choice takes that one's place.
    windows, best = np.arange(len(label)), evidence.argmax(axis=1)
    evidence[windows, best], evidence[windows, label] = evidence[windows, label], evidence[windows, best]
    evidence[label < 0] = 0.0
    path = np.empty(len(label), np.int64)
    _viterbi(evidence, begins, cost, path)
    return np.where(label < 0, label, path)


@kernel
def _viterbi(evidence: Out[Doubles2], begins: Flags, cost: float, path: Out[Longs]) -> None:
    """`evidence` becomes the score of the best path that ends in each class, less that of the best of all."""
    count, classes = evidence.shape
    for i in range(count):
        best = 0
        for c in range(classes):
            if not begins[i]:
                evidence[i, c] += max(evidence[i - 1, c], -cost)
            if evidence[i, c] > evidence[i, best]:
                best = c
        path[i] = best
        top = evidence[i, best]
        for c in range(classes):
            evidence[i, c] -= top
    for i in range(count - 2, -1, -1):
        if not begins[i + 1] and evidence[i, path[i + 1]] >= -cost:
            path[i] = path[i + 1]


def without_short(verdicts: Array, begins: Array, lengths: Array, least: int) -> Array:
    """Each stretch whose `lengths` add up to less than `least` takes the verdict of the one before it.

    `begins` flags where a span with no silence starts. There a short stretch takes the verdict of the first long one
    instead or, if there is none, of the longest.
    """
    firsts = np.flatnonzero(begins | differs(verdicts))
    length, span = np.add.reduceat(lengths, firsts), np.cumsum(begins[firsts]) - 1
    span_firsts, places = np.flatnonzero(begins[firsts]), np.arange(len(firsts))
    stays = length >= np.minimum(least, np.maximum.reduceat(length, span_firsts))[span]
    before = np.maximum.accumulate(np.where(stays, places, -1))
    after = np.minimum.accumulate(np.where(stays, places, len(places))[::-1])[::-1]
    source = np.where(before >= span_firsts[span], before, after)
    return np.repeat(verdicts[firsts[source]], np.diff(firsts, append=len(verdicts)))
