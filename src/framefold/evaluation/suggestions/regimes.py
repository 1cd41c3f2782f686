"""Finding the regimes of a log, and how many there are. A *regime* is a kind of window that lasts for a while.

Many small clusters are merged until a valley of low density lies between every two. States that shade into each other
have no valley, so a cluster is split again if the log goes to and fro between its halves.

Throughout, `pairs` has the index of each point that the next point directly follows in its run.
"""

from functools import cache
from itertools import combinations

import numpy as np

from framefold.evaluation.suggestions.coverage import squared_distances
from framefold.parts import Array

MOST_REGIMES = 32
_LEAST_WINDOWS = 4
_ROUNDS = 10
_LEAST_PAIRS = 8
_LEAST_SWITCHES = 7  # four stays in each
_MOST_BY_SPLITTING = 16
_RARELY, _OFTEN = 0.3, 0.6
"""Shares of how often the log would go between two clusters by chance."""


def find_regimes(points: Array, has_next: Array) -> tuple[Array, Array]:
    """Each point's regime, numbered from the largest; and whether it is of that regime, rather than just nearest."""
    pairs = np.flatnonzero(has_next)
    clusters = _merged(points, _k_means(points), pairs)
    lasting = [members for members in clusters if _lasts(members, pairs)] or [max(clusters, key=len)]
    lasting = _split(points, lasting, pairs)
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
        crossings, by_chance = _crossings(first, second, pairs, len(points))
        if min(len(first), len(second)) >= _LEAST_PAIRS and crossings > max(2, _OFTEN * by_chance):
            return False  # regimes last longer
        return _have_valley(points[first], points[second])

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


def _split(points: Array, clusters: list[Array], pairs: Array) -> list[Array]:
    """Bisecting k-means, of the largest first."""
    waiting = sorted(clusters, key=len)
    whole: list[Array] = []
    while waiting and len(waiting) + len(whole) < _MOST_BY_SPLITTING:
        parts = _halves(points, waiting.pop(), pairs)
        if len(parts) == 1:
            whole += parts
        else:
            waiting = sorted(waiting + parts, key=len)
    return whole + waiting


def _halves(points: Array, members: Array, pairs: Array) -> list[Array]:
    """Two clusters, if the log stays in each by turns. Otherwise the one."""
    if len(members) < 2 * _LEAST_PAIRS:
        return [members]
    centred = points[members] - points[members].mean(axis=0)
    is_second = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
    for _ in range(_ROUNDS):
        if is_second.all() or not is_second.any():
            return [members]
        centres = np.array([centred[~is_second].mean(axis=0), centred[is_second].mean(axis=0)])
        is_second = squared_distances(centred, centres).argmin(axis=1) == 1
    first, second = members[~is_second], members[is_second]
    crossings, by_chance = _crossings(first, second, pairs, len(points))
    if crossings >= _RARELY * by_chance or not _take_turns(points, first, second, pairs):
        return [members]
    return [first, second]


def _take_turns(points: Array, first: Array, second: Array, pairs: Array) -> bool:
    """Whether both last, and the log goes to and fro between their far sides. A drift goes only one way."""
    for own in (first, second):
        stays = np.isin(np.intersect1d(own, pairs) + 1, own).sum()
        if stays < max(_LEAST_PAIRS, len(own) / 2):
            return False
    start, end = points[first].mean(axis=0), points[second].mean(axis=0)
    sides = np.zeros(len(points), np.int8)
    sides[first[(points[first] - start) @ (end - start) <= 0]] = -1
    sides[second[(points[second] - end) @ (end - start) >= 0]] = 1
    return bool(np.count_nonzero(np.diff(sides[sides != 0])) >= _LEAST_SWITCHES)


def _crossings(first: Array, second: Array, pairs: Array, count: int) -> tuple[int, float]:
    """How often the log goes straight from one to the other, and how often it would by chance."""
    sides = np.zeros(count, np.int8)
    sides[first], sides[second] = -1, 1
    products = sides[pairs] * sides[pairs + 1]
    share = len(first) / (len(first) + len(second))
    by_chance = 2 * share * (1 - share) * np.count_nonzero(products)
    return int((products < 0).sum()), by_chance


def _lasts(members: Array, pairs: Array) -> bool:
    """Not if they are a few strays, or single windows such as those that span a change of regime."""
    starts = np.intersect1d(members, pairs)
    if len(starts) < len(members) / 4:  # such as documents, or snapshots of one window each
        return len(members) >= _LEAST_WINDOWS
    return len(members) >= _LEAST_WINDOWS and np.isin(starts + 1, members).mean() >= 1 / 3
