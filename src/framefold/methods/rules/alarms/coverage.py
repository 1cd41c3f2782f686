"""How well training covers each operating condition. A normal that rests on little is unsure, so its scale widens."""

from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Out
from framefold._support.steps import Buffer, StepTable, step
from framefold.errors import FileError
from framefold.parts import Array, Arrays, stored

_SHARED = 0.5
"""The share of a window's variance that it has in common with its cluster, as with the machine's gain."""
_CAUTION = 3.0
"""The spreads and the correlations are as unsure as the means."""
_RIDGE = 5e-5
"""Slight, as a feature may move by a hundred of its spreads over the range of a condition."""
_MOST_WIDENING = 3.0
"""So that a condition far from all of training still alarms."""


class Coverage(NamedTuple):
    covariance: Doubles2
    """Of the slope of each term and then of the level, over the variance of a window."""
    most: float = _MOST_WIDENING

    @classmethod
    def fit(cls, terms: Array, clusters: Array) -> "Coverage":
        """However many windows a cluster has, they are worth only a few."""
        weights = 1 / (1 + _SHARED * (np.bincount(clusters)[clusters] - 1))
        design = np.column_stack([terms, np.ones(len(terms))])
        information = np.einsum("w,wi,wj->ij", weights, design, design) + _RIDGE * np.eye(design.shape[1])
        return cls(np.ascontiguousarray(_CAUTION * np.linalg.inv(information)))

    @classmethod
    def load(cls, arrays: Arrays, terms: int) -> "Coverage":
        covariance = stored(arrays, "covariance", np.float64, terms + 1, terms + 1)
        if not np.isfinite(covariance).all():
            raise FileError('the operating columns of the rule "alarm" are impossible')
        return cls(covariance)

    def add_narrowing(self, steps: StepTable, terms: Buffer, distances: Buffer) -> Buffer:
        """Divide the distances by the scale of a new window about the regression, as a predictive distribution has."""
        steps.add(_narrow, self, terms, distances)
        return distances


@step
def _narrow(coverage: Coverage, terms: Doubles2, distances: Out[Doubles]) -> None:
    covariance, last = coverage.covariance, terms.shape[1]
    for i in range(len(distances)):
        leverage = covariance[last, last]
        for t in range(last):
            row = 2 * covariance[t, last]
            for other in range(last):
                row += covariance[t, other] * terms[i, other]
            leverage += row * terms[i, t]
        distances[i] /= min(np.sqrt(1 + max(float(leverage), 0.0)), coverage.most)
