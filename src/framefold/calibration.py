"""From raw scores to probabilities."""

import numpy as np

from framefold.kernels import Doubles2, Out, kernel, preload
from framefold.parts import Array, Arrays


class Calibration:
    """Without arrays it gives the raw posterior: the softmax of log scores, or shares as they are."""

    def __init__(self, arrays: Arrays, shares: bool) -> None:
        preload(_normalise)
        self._shares = shares

    def probabilities(self, scores: Array, frames: Array, label: Array) -> Array:
        probabilities = np.empty_like(scores)
        _normalise(scores, self._shares, probabilities)
        return probabilities


@kernel
def _normalise(scores: Doubles2, shares: bool, probabilities: Out[Doubles2]) -> None:
    count, classes = scores.shape
    for i in range(count):
        best, total = -np.inf, 0.0
        for c in range(classes):
            best = max(best, scores[i, c])
        for c in range(classes):
            behind = scores[i, c] - best
            probabilities[i, c] = max(scores[i, c], 0.0) if shares else np.exp(behind) if behind > -700.0 else 0.0
            total += probabilities[i, c]
        for c in range(classes):
            probabilities[i, c] = probabilities[i, c] / total if total > 0.0 else 1.0 / classes
