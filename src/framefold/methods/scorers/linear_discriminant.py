"""Turning the margins of ridge into those of linear discriminant analysis (LDA), where classes are many.

Ridge sets each class against all the others, so one that lies among many others gets small weights and is masked.
LDA has no such fault, and by Woodbury's identity its weights are a mix of ridge's: "optimal scoring", in Hastie,
Tibshirani and Buja (1994). The mix can be undone, so an update goes on from the weights of ridge.
"""

from typing import NamedTuple

import numpy as np

from framefold.errors import FileError
from framefold.methods.scorers.linear_summary import Summary
from framefold.parts import Array, Arrays, stored

MANY_CLASSES = 60
_NEARNESS = 0.97  # to LDA. At 1, a direction with no spread within the classes would count without limit


class Mix(NamedTuple):
    """Margins of LDA = margins of ridge @ `matrix` + `shifts`."""

    matrix: Array
    shifts: Array

    @classmethod
    def of(cls, weights: Array, summary: Summary) -> "Mix":
        """`weights` are (inputs + 1, classes), with the offsets last. A class with no examples is left as it is."""
        seen = np.flatnonzero(summary.counts > 0)
        counts = np.maximum(summary.counts[seen], 1)
        margins = summary.means[seen] @ weights[:-1, seen] + weights[-1, seen]  # of each class's mean
        usual = counts @ margins / counts.sum()
        roots = np.sqrt(counts)
        between = roots[:, None] * (margins - usual) / roots / 2  # the targets are 2 apart
        shares, directions = np.linalg.eigh((between + between.T) / 2)
        matrix = (directions / (1 - _NEARNESS * shares.clip(0, 1))) @ directions.T / np.outer(roots, roots)
        mixed = (margins - usual) @ matrix
        halves = np.diag(mixed) / 2
        # The factor that turns margins into log odds is for leads of the size that ridge gives.
        scale = _mean_lead(margins) / _mean_lead(mixed - halves)

        whole = cls(np.eye(len(summary.counts)), np.zeros(len(summary.counts)))
        whole.matrix[np.ix_(seen, seen)] = scale * matrix
        whole.shifts[seen] = -scale * (usual @ matrix + halves)
        return whole

    @classmethod
    def read(cls, arrays: Arrays, classes: int) -> "Mix":
        return cls(
            stored(arrays, "matrix", np.float64, classes, classes), stored(arrays, "shifts", np.float64, classes)
        )

    def applied(self, weights: Array) -> Array:
        mixed: Array = weights @ self.matrix
        mixed[-1] += self.shifts
        return mixed

    def undone(self, mixed: Array) -> Array:
        try:
            return np.linalg.solve(self.matrix.T, np.vstack([mixed[:-1], mixed[-1] - self.shifts]).T).T
        except np.linalg.LinAlgError:
            raise FileError('the array "matrix" of the scorer "linear" is impossible') from None


def _mean_lead(margins: Array) -> float:
    """How far, at each class's mean, the best class is ahead of the next."""
    best = np.partition(margins, -2, axis=1)
    return max(float(np.mean(best[:, -1] - best[:, -2])), 1e-9)
