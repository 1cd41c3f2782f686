"""Finding the regimes of a log, and how many there are: many small clusters, merged until valleys part them all."""

from functools import cache
from itertools import combinations

import numpy as np

from framefold.evaluation.suggestions.coverage import squared_distances
from framefold.parts import Array

MOST_REGIMES = 32
_LEAST_WINDOWS = 4
_ROUNDS = 10
_LEAST_PAIRS = 8


def find_regimes(points: Array, has_next: Array) -> tuple[Array, Array]:
    """Each point's regime, numbered from the largest; and whether it is of that regime, rather than just nearest."""
    pairs = np.flatnonzero(has_next)
    clusters = _merged(points, _k_means(points), pairs)
    lasting = [members for members in clusters if _lasts(members, pairs)] or [max(clusters, key=len)]
    lasting.sort(key=len, reverse=True)
    centres = np.array([points[members].mean(axis=0) for members in lasting])
    regimes = squared_distances(points, centres).argmin(axis=1)
    is_typical = np.zeros(len(points), np.bool_)
    for regime, members in enumerate(lasting):
        regimes[members] = regime
        is_typical[members] = True
    return regimes, is_typical


def _k_means(points: Array) -> list[Array]:
    """The members of each cluster. Seeding is that of k-means++, which finds small clusters that lie far out."""
    random = np.random.default_rng(0)
    centres = points[:1]
    nearest = squared_distances(points, centres)[:, 0]
    while len(centres) < min(MOST_REGIMES, len(points) // _LEAST_WINDOWS) and nearest.max() > 1e-9:
        centres = np.vstack([centres, points[random.choice(len(points), p=nearest / nearest.sum())]])
        nearest = np.minimum(nearest, squared_distances(points, centres[-1:])[:, 0])
    for _ in range(_ROUNDS):
        owners = squared_distances(points, centres).argmin(axis=1)
        clusters = [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
        centres = np.array([points[members].mean(axis=0) for members in clusters])
    return clusters


def _merged(points: Array, clusters: list[Array], pairs: Array) -> list[Array]:
    """Again and again, the nearest two that are not apart become one."""
    clusters = list(clusters)
    centres = [points[members].mean(axis=0) for members in clusters]
    live = set(range(len(clusters)))

    @cache
    def distance(one: int, other: int) -> float:
        return float(np.linalg.norm(centres[one] - centres[other]))

    @cache
    def are_apart(one: int, other: int) -> bool:
        first, second = clusters[one], clusters[other]
        return not _alternate(first, second, pairs, len(points)) and _have_valley(points[first], points[second])

    while True:
        nearest_first = sorted(combinations(sorted(live), 2), key=lambda pair: distance(*pair))
        alike = next((pair for pair in nearest_first if not are_apart(*pair)), None)
        if alike is None:
            return [clusters[index] for index in sorted(live)]
        live = live - set(alike) | {len(clusters)}
        clusters.append(np.concatenate([clusters[index] for index in alike]))
        centres.append(points[clusters[-1]].mean(axis=0))


def _have_valley(first: Array, second: Array) -> bool:
    """Whether, on the line between their centres, points are somewhere under half as dense as at both centres."""
    line = second.mean(axis=0) - first.mean(axis=0)
    if not line.any():
        return False
    # Each point is placed by a line that was drawn without it, or in many dimensions any split would seem clean.
    places = []
    for own, sign in ((first, -1), (second, 1)):
        shift = (own - own.mean(axis=0)) / max(1, len(own) - 1)
        middles = (first.mean(axis=0) + second.mean(axis=0) - shift) / 2
        places.append(((own - middles) * (line - sign * shift)).sum(axis=1) / (line @ line))
    along = np.sort(np.concatenate(places))
    stops = np.linspace(-0.5, 0.5, 9)
    counts = np.searchsorted(along, stops + 1 / 8) - np.searchsorted(along, stops - 1 / 8)
    peak = min(counts[:2].max(), counts[-2:].max())
    valley = counts[2:-2].min()
    # Two clusters that have nothing between them, by several times their own spread, are apart however small.
    is_remote = max(each.std() for each in places) < 1 / 8 and not valley and peak > 0
    return bool(is_remote or (valley < peak / 2 and peak - valley > 2 * np.sqrt(peak + valley)))


def _alternate(first: Array, second: Array, pairs: Array, count: int) -> bool:
    """Whether the log goes from one to the other over half as often as chance would have it. Regimes last longer."""
    sides = np.zeros(count, np.int8)
    sides[first], sides[second] = -1, 1
    products = sides[pairs] * sides[pairs + 1]
    share = len(first) / (len(first) + len(second))
    by_chance = 2 * share * (1 - share) * np.count_nonzero(products)
    return min(len(first), len(second)) >= _LEAST_PAIRS and (products < 0).sum() > max(2, by_chance * 0.6)


def _lasts(members: Array, pairs: Array) -> bool:
    """Not if they are a few strays, or single windows such as those that span a change of regime."""
    starts = np.intersect1d(members, pairs)
    if len(starts) < len(members) / 4:  # such as documents, or snapshots of one window each
        return len(members) >= _LEAST_WINDOWS
    return len(members) >= _LEAST_WINDOWS and np.isin(starts + 1, members).mean() >= 1 / 3
