"""How many decisions have had each label and reason, and how confident they were."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Ints, Longs, Out
from framefold._support.steps import StepTable, step
from framefold.engine.soundness import check_counts
from framefold.parts import Context, Label
from framefold.parts.decision_buffers import DecisionBuffers

BINS = 20
_MILLIONTHS = 10**6
"""Confidences are summed as whole numbers of these, so that their order makes no difference."""


class Confidence(NamedTuple):
    """Of the decisions that have a label."""

    counts: tuple[int, ...] = (0,) * BINS
    """How many were up to 0.05, above that and up to 0.1, and so on."""
    total: float = 0.0

    @property
    def mean(self) -> float | None:
        return self.total / sum(self.counts) if any(self.counts) else None


class _Counts(NamedTuple):
    labels: Out[Longs]
    reasons: Out[Longs]
    bins: Out[Longs]
    millionths: Out[Longs]


class Tally:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._counts = _Counts(*(np.zeros(n, np.int64) for n in (len(context.classes), len(context.reasons), BINS, 1)))
        self._earlier_labels, self._earlier_reasons = Counter[Label](), Counter[str]()
        """From before a snapshot, whose stream may have had other rules."""

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        steps.add(_count, decisions.label, decisions.reason, decisions.probabilities, self._counts)

    @property
    def labels(self) -> dict[Label, int]:
        counts = zip(self._context.classes, self._counts.labels.tolist(), strict=True)
        return {label: count + self._earlier_labels.get(label, 0) for label, count in counts}

    @property
    def reasons(self) -> dict[str, int]:
        counts = zip(self._context.reasons, self._counts.reasons.tolist(), strict=True)
        return dict(self._earlier_reasons + Counter({reason: count for reason, count in counts if reason}))

    @property
    def confidence(self) -> Confidence:
        return Confidence(tuple(self._counts.bins.tolist()), int(self._counts.millionths[0]) / _MILLIONTHS)

    def save(self) -> dict[str, Any]:
        labels = [[label, count] for label, count in self.labels.items() if count]
        confidence = [*self._counts.bins.tolist(), *self._counts.millionths.tolist()]
        return {"labels": labels, "reasons": dict(sorted(self.reasons.items())), "confidence": confidence}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._earlier_labels, self._earlier_reasons = Counter(dict(saved["labels"])), Counter(dict(saved["reasons"]))
        counts = [*self._earlier_labels.values(), *self._earlier_reasons.values(), *saved["confidence"]]
        check_counts({f"decisions {place}": count for place, count in enumerate(counts)})
        *self._counts.bins[:], self._counts.millionths[0] = saved["confidence"]


@step
def _count(label: Ints, reason: Bytes, probabilities: Doubles2, counts: _Counts) -> None:
    total = 0
    for i in range(len(label)):
        if label[i] < 0:
            counts.reasons[reason[i]] += 1
            continue
        confidence = probabilities[i, np.uint32(label[i])]
        millionths = min(int(confidence * _MILLIONTHS + 0.5), _MILLIONTHS) if confidence > 0.0 else 0
        counts.labels[np.uint32(label[i])] += 1
        counts.bins[np.uint64(max(millionths - 1, 0)) // np.uint64(_MILLIONTHS // BINS)] += 1
        total += millionths
    counts.millionths[0] += total
