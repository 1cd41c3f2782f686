"""Greedy facility location: each choice is the point most like those that no earlier choice is like."""

import numpy as np

from framefold.parts import Array

_SHORTLIST = 2500
_MOST_LABELLED = 4000


class Coverage:
    """Chooses among a seeded shortlist, drawn by weight, which has up to a tenth of its places kept for `rare` ones."""

    def __init__(self, points: Array, labelled: Array, weights: Array, rare: Array, alike_share: float) -> None:
        """Two points count as alike if they are among the nearest `alike_share` of all pairs."""
        random = np.random.default_rng(0)
        draws = random.exponential(size=len(points)) / weights
        draws[random.permutation(np.flatnonzero(rare & ~labelled))[: _SHORTLIST // 10]] = 0
        unlabelled = np.flatnonzero(~labelled)
        self._listed = np.sort(unlabelled[np.argsort(draws[unlabelled])[:_SHORTLIST]])
        self.free = np.zeros(len(points), np.bool_)
        """Those that may still be chosen."""
        self.free[self._listed] = True

        # Priority sampling: a listed point stands for its own weight, or for the weight that was sure of a place.
        is_sample = len(unlabelled) > _SHORTLIST
        least = 1 / draws[self._listed].max() if is_sample else 0
        self._weights = np.where(rare, weights, np.maximum(weights, least))[self._listed].astype(np.float32)

        listed = points[self._listed].astype(np.float32)
        distances = squared_distances(listed, listed)
        apart = distances[:: len(listed) // 200 + 1]
        apart = apart[apart > 1e-5]
        width = np.quantile(apart, alike_share) if len(apart) else 1
        self._likeness = np.exp(-distances / width)
        known = random.permutation(points[labelled])[:_MOST_LABELLED].astype(np.float32)
        self._covered = np.exp(-squared_distances(listed, known).min(axis=1, initial=np.inf) / width)
        self._gains = np.maximum(self._likeness - self._covered, 0) @ self._weights

    def choose(self, among: Array) -> int:
        """Of those that are marked and free, the one that covers most. There must be one."""
        return self._take(among, self._gains)

    def choose_by(self, merit: Array) -> int:
        """Choose the free point with the most merit, after discounting each for being like an earlier choice."""
        return self._take(merit > 0, merit[self._listed] * (1 - self._covered))

    def _take(self, among: Array, worth: Array) -> int:
        best = np.where((among & self.free)[self._listed], worth, -np.inf).argmax()
        nearer = np.flatnonzero(self._likeness[best] > self._covered)
        before, after = self._covered[nearer, None], self._likeness[best, nearer, None]
        self._gains -= self._weights[nearer] @ (self._likeness[nearer].clip(before, after) - before)
        self._covered[nearer] = after[:, 0]
        self.free[self._listed[best]] = False
        return int(self._listed[best])


def squared_distances(points: Array, others: Array) -> Array:
    """(points, others)."""
    distances: Array = (points**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * points @ others.T
    return distances.clip(min=0)
