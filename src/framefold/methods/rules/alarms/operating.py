"""How features go with operating columns, such as speed: a regression on straight pieces of each."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Ints2, Out
from framefold._support.steps import Buffer, Grows, StepTable, computed, resized, step
from framefold.errors import FileError
from framefold.parts import Array, Arrays, stored

_BENDS = np.linspace(0, 1, 7)[1:-1]
"""Where a piece may start, over the range of a condition in training."""
_STRAIGHT = -1e6
"""A bend below all values, for the piece that is straight throughout."""
_MOST_PAIRED = 4


class Terms(NamedTuple):
    """What is regressed on. A condition is the mean or the spread of an operating column over a window."""

    places: Ints2
    """(terms, 2): a condition's place among the readings, and that of one which multiplies it, or -1."""
    bends: Doubles
    """The term is how far its condition is above this, or 0."""
    least: Doubles
    scale: Doubles
    """These two are for each of the readings, and bring a condition's range in training to 0 to 1."""
    needed: Ints2
    """(operating columns, 1): the places of the means. A window that lacks one has no terms."""

    @classmethod
    def fit(cls, readings: Array, means: list[int], spreads: list[int]) -> "Terms":
        least, scale = np.zeros((2, readings.shape[1]))
        for place in (*means, *spreads):
            known = readings[np.isfinite(readings[:, place]), place]
            if len(known) and np.ptp(known) > 1e-9 * abs(known).max():
                least[place], scale[place] = known.min(), 1 / np.ptp(known)
        terms = [(place, -1, bend) for place in (*means, *spreads) if scale[place] for bend in (_STRAIGHT, *_BENDS)]
        terms += [(*pair, _STRAIGHT) for pair in combinations(means[:_MOST_PAIRED], 2)]
        table = np.array(terms or [(means[0], -1, _STRAIGHT)])
        return cls(table[:, :2].astype(np.int32), table[:, 2].copy(), least, scale, np.array([means], np.int32).T)

    @classmethod
    def load(cls, arrays: Arrays, width: int) -> "Terms":
        places, needed = stored(arrays, "places", np.int32, None, 2), stored(arrays, "needed", np.int32, None, 1)
        if not all(((each >= 0) & (each < width)).all() for each in (places[:, 0], abs(places[:, 1]), needed)):
            raise FileError("the place of an operating column is impossible")
        least, scale = (stored(arrays, name, np.float64, width) for name in ("least", "scale"))
        return cls(places, stored(arrays, "bends", np.float64, len(places)), least, scale, needed)

    def add_steps(self, steps: StepTable, readings: Buffer) -> Buffer:
        terms = Buffer.empty(np.float64, len(self.bends))
        steps.add(_find_terms, readings, self, terms)
        return terms

    def bands(self, readings: Array) -> Array:
        """(windows, operating columns): which straight piece of the first few each window is on."""
        places = self.needed[:_MOST_PAIRED, 0]
        return np.digitize((readings[:, places] - self.least[places]) * self.scale[places], _BENDS)

    def of(self, readings: Array) -> Array:
        return computed(self.add_steps, readings)


def regression(terms: Array, targets: Array, groups: Array, ridge: float) -> Array:
    """(terms, targets), with a level of its own for each group. A target that is missing is taken to be at that."""
    terms, targets = centred(terms, groups), centred(targets, groups)
    products = np.einsum("wi,wj->ij", terms, terms) + ridge * np.eye(terms.shape[1])
    return np.ascontiguousarray(np.linalg.solve(products, np.einsum("wi,wj->ij", terms, targets)))


def centred(values: Array, groups: Array) -> Array:
    """Less the mean of their group, and 0 where missing."""
    groups = np.unique(groups, return_inverse=True)[1]
    present = np.isfinite(values)
    result = np.where(present, values, 0.0)
    for column in range(values.shape[1]):
        means = np.bincount(groups, result[:, column]) / np.maximum(np.bincount(groups, present[:, column]), 1)
        result[:, column] -= means[groups] * present[:, column]
    return result


@step
def _find_terms(readings: Doubles2, terms: Terms, results: Grows[Doubles2]) -> None:
    found = resized(results, len(readings))
    for i in range(len(readings)):
        unless_known = 0.0
        for k in range(len(terms.needed)):
            unless_known += 0.0 * readings[i, terms.needed[k, 0]]
        for t in range(len(terms.bends)):
            place, other = terms.places[t, 0], terms.places[t, 1]
            value = (readings[i, place] - terms.least[place]) * terms.scale[place]
            value = 0.0 if np.isnan(value) else value  # a window too short for a spread is taken to be steady
            value = value if terms.bends[t] == _STRAIGHT else max(value - terms.bends[t], 0.0)
            factor = 1.0 if other < 0 else (readings[i, other] - terms.least[other]) * terms.scale[other]
            found[i, t] = value * factor + unless_known


@step
def subtract_expected(terms: Doubles2, slopes: Doubles2, features: Out[Doubles2]) -> None:
    for i in range(len(features)):
        for t in range(len(slopes)):
            for j in range(features.shape[1]):
                features[i, j] -= terms[i, t] * slopes[t, j]


@step
def divide_by_expected(terms: Doubles2, slopes: Doubles, limits: Doubles, distances: Out[Doubles]) -> None:
    """The slopes give the log of the usual distance, which is kept within the two `limits`."""
    for i in range(len(distances)):
        log_usual = 0.0
        for t in range(len(slopes)):
            log_usual += terms[i, t] * slopes[t]
        distances[i] *= np.exp(-max(limits[0], min(limits[1], log_usual)))
