"""Where EM starts: the cells of a k-means++ clustering of a sample of the frames."""

import math

import numpy as np

from framefold.mixtures.moments import Moments
from framefold.mixtures.spread import Spread
from framefold.parts import Array

_SAMPLE_PER_COMPONENT, _LEAST_SAMPLE = 32, 4096
_ROUNDS = 10
_FARTHEST = 1e5  # in standard deviations: enough to get a cell of its own


def seeded(frames: Array, spread: Spread, earlier: Moments, wanted: int, seed: int) -> Moments:
    """`earlier` with `frames` shared out, and up to `wanted` of its empty components started away from the others."""
    random, taken = np.random.default_rng(seed), earlier.counts[:, 0] > 0
    size = max(_LEAST_SAMPLE, _SAMPLE_PER_COMPONENT * wanted)
    if len(frames) > size:
        frames = frames[random.choice(len(frames), size, replace=False)]
    frames = np.where(np.isfinite(frames), frames, spread.means)
    points, held = _standard(frames, spread), _standard(earlier.means[taken], spread)
    centres = _spread_out(points, held, wanted, random)
    cells = _settle(points, centres, len(held))
    slots = np.argsort(~taken, kind="stable")
    return earlier.merged(Moments.of(frames, slots[cells], len(taken), earlier.full))


def _standard(frames: Array, spread: Spread) -> Array:
    deviations = np.sqrt(spread.variances[spread.used])
    points: Array = (frames - spread.means)[:, spread.used].clip(-_FARTHEST * deviations, _FARTHEST * deviations)
    return points / deviations


def _spread_out(points: Array, held: Array, wanted: int, random: np.random.Generator) -> Array:
    """More centres after those `held`: each the best of a few points, drawn by squared distance from the rest."""
    lengths = (points**2).sum(1)

    def distances(centres: Array) -> Array:
        squares: Array = (centres**2).sum(1)[:, None] - 2 * centres @ points.T + lengths
        return np.where(squares > 1e-12 * lengths, squares, 0)

    centres = list(held) or [points[random.integers(len(points))]]
    nearest = distances(np.array(centres)).min(0)
    while len(centres) < len(held) + wanted and nearest.any():
        running = nearest.cumsum()
        trials = points[running.searchsorted(random.random(2 + int(math.log(wanted))) * running[-1])]
        outcomes = np.minimum(nearest, distances(trials))
        best = outcomes.sum(1).argmin()
        centres.append(trials[best])
        nearest = outcomes[best]
    return np.array(centres)


def _settle(points: Array, centres: Array, held: int) -> Array:
    """Each point's cell after a few rounds of k-means, in which the first `held` centres stay where they are."""
    cells = np.full(len(points), -1)
    for _ in range(_ROUNDS):
        closeness = points @ centres.T
        closeness -= 0.5 * (centres**2).sum(1)
        before, cells = cells, closeness.argmax(1)
        if np.array_equal(before, cells):
            break
        counts, means, _ = Moments.of_columns(points, cells, len(centres))
        centres[held:] = np.where(counts > 0, means, centres)[held:]
    return cells
