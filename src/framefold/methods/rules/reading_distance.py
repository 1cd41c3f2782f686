"""How far a window's readings lie from those of a class: a Mahalanobis distance, with one correlation for all."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold._support.kernels import Doubles, Doubles2, Ints, Out, inline
from framefold._support.kernels.lanes import (
    any_positive,
    fill,
    fma,
    if_less,
    load_eight,
    load_first,
    multiply,
    store,
    subtract,
)
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.parts import Array, Arrays, stored

_POOLED = 10
"""How many windows' worth of the variance within all classes each class's variance starts from."""
_RIDGE = 0.05
_FARTHEST = 1e6
_SWEEPS, _LANES = 6, 8
_TAIL_WINDOWS = 50
"""How many windows' worth of a normal tail each one starts from."""
_MOST_CORRELATED = 1024


class ReadingModel(NamedTuple):
    means: Doubles2
    scales: Doubles2
    """(classes, features): one over the standard deviation, or 0 for a feature that is left out."""
    precision: Doubles2
    """The inverse of the features' correlation within a class. It is empty if they are too many to correlate."""
    tails: Doubles2 = np.empty((0, 0))
    """Empty, or (2, features): what the fourth power of a feature counts for, below its mean and above it."""

    @classmethod
    def fit(cls, readings: Array, label: Array, classes: int, least: Array | float = 0.0) -> "ReadingModel":
        """No standard deviation is taken to be below `least`."""
        present = np.isfinite(readings)
        counts = _by_class(present, label, classes)
        totals = _by_class(np.where(present, readings, 0), label, classes)
        overall = totals.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        means = np.where(counts > 0, totals / np.maximum(counts, 1), overall)
        centred = np.where(present, readings - means[label], 0)
        squares = _by_class(centred**2, label, classes)
        pooled = squares.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        deviations = np.maximum(np.sqrt((squares + _POOLED * pooled) / (counts + _POOLED)), least)
        scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-12 * abs(means))
        if readings.shape[1] > _MOST_CORRELATED:
            return cls(means, scales, np.empty((0, 0)))
        standard = centred * scales[label]
        # Few windows cannot show a correlation, so it starts from none.
        prior = (readings.shape[1] + _RIDGE * len(label)) * np.eye(readings.shape[1])
        correlation = (np.einsum("wi,wj->ij", standard, standard) + prior) / (len(label) + readings.shape[1])
        return cls(means, scales, np.ascontiguousarray(np.linalg.inv(correlation)))

    @classmethod
    def load(cls, arrays: Arrays, classes: int) -> "ReadingModel":
        means = stored(arrays, "means", np.float64, classes, None)
        scales = stored(arrays, "scales", np.float64, *means.shape)
        size = means.shape[1] if means.shape[1] <= _MOST_CORRELATED else 0
        model = cls(means, scales, stored(arrays, "precision", np.float64, size, size))
        has_tails = "tails" in arrays and arrays["tails"].size
        return model._replace(tails=stored(arrays, "tails", np.float64, 2, means.shape[1])) if has_tails else model

    def with_tails(self, readings: Array, label: Array) -> "ReadingModel":
        """A fault in a few of many features would be lost in the noise of the rest. With tails, it stands out.

        Each side of a feature counts for less, the heavier it is. The new term then varies about as much as the old.
        """
        standard = (readings - self.means[label]) * self.scales[label]
        sides = np.array([np.fmin(standard, 0), np.fmax(standard, 0)]) ** 2
        normal_side = 1.5  # half of the fourth moment
        heaviness = ((sides**2).sum(axis=1) / normal_side + _TAIL_WINDOWS) / (len(readings) + _TAIL_WINDOWS)
        return self._replace(tails=readings.shape[1] / 2 / heaviness)

    def add_distances(self, steps: StepTable, readings: Buffer, label: Buffer) -> Buffer:
        """The readings must be as wide as the means."""
        distances = Buffer.empty(np.float64)
        scratch = np.zeros((2, _LANES * ceil_div(self.means.shape[1], _LANES)))
        steps.add(_find_distances, self, readings, label, scratch, distances)
        return distances

    def add_fits(self, steps: StepTable, readings: Buffer, label: Buffer) -> Buffer:
        """Minus each window's distance from its class."""
        fits = self.add_distances(steps, readings, label)
        steps.add(_negate, fits)
        return fits


def _by_class(values: Array, label: Array, classes: int) -> Array:
    totals = np.zeros((classes, values.shape[1]))
    np.add.at(totals, label, values)
    return totals


def contiguous_folds(label: Array, count: int = 4) -> Iterator[Array]:
    """Which windows each fold holds out: a stretch of each class's, so that few have a neighbour outside it."""
    fold = np.empty(len(label), np.int64)
    for own in (np.flatnonzero(label == c) for c in np.unique(label)):
        fold[own] = np.arange(len(own)) * count // len(own)
    return (fold == each for each in range(count))


@inline
def _standardise(model: ReadingModel, readings: Doubles2, window: int, own: int, standard: Doubles) -> bool:
    """Gives whether any feature is missing. Those get 0."""
    size, lacks_any = readings.shape[1], False
    for j in range(0, size, _LANES):
        reading = load_first(readings, window * size + j, size - j)
        offset = subtract(reading, load_first(model.means, own * size + j, size - j))
        score = multiply(offset, load_first(model.scales, own * size + j, size - j))
        zero, low, high = fill(score, 0), fill(score, -_FARTHEST), fill(score, _FARTHEST)
        clipped = if_less(low, score, if_less(score, high, score, high), if_less(score, high, low, zero))
        store(standard, j, clipped)
        lacks_any |= any_positive(if_less(multiply(offset, zero), high, zero, high))
    return lacks_any


@inline
def _weigh(precision: Doubles2, standard: Doubles, weighted: Doubles) -> None:
    size = len(precision)
    for j in range(0, len(standard), _LANES):
        total = load_eight(standard, j)
        if size:
            total = fill(total, 0)
        for k in range(size):
            total = fma(load_first(precision, k * size + j, size - j), fill(total, standard[np.uint64(k)]), total)
        store(weighted, j, total)


@inline
def _fill_in(model: ReadingModel, readings: Doubles, own: int, weighted: Doubles) -> None:
    """A missing feature is given its likeliest value, which makes its own weight 0, by Gauss-Seidel sweeps."""
    precision = model.precision
    for _ in range(_SWEEPS):
        for j in range(len(precision)):
            if np.isnan(readings[j]) and model.scales[own, j]:
                change = weighted[j] / precision[j, j]
                for other in range(len(precision)):
                    weighted[other] -= precision[j, other] * change


@step
def _find_distances(
    model: ReadingModel, readings: Doubles2, label: Ints, scratch: Out[Doubles2], out: Grows[Doubles]
) -> None:
    distances = resized(out, len(label))
    standard, weighted = scratch[0], scratch[1]
    size = model.tails.shape[1]
    for window in range(len(label)):
        own = max(label[window], 0)
        lacks_any = _standardise(model, readings, window, own, standard)
        _weigh(model.precision, standard, weighted)
        if lacks_any:
            _fill_in(model, readings[window], own, weighted)
        zero = squares = fourths = fill(load_eight(standard, 0), 0)
        for j in range(0, len(standard), _LANES):
            score = load_eight(standard, j)
            squares = fma(score, load_eight(weighted, j), squares)
            below, above = load_first(model.tails, j, size - j), load_first(model.tails, size + j, size - j)
            square = multiply(score, score)
            fourths = fma(multiply(square, square), if_less(zero, score, above, below), fourths)
        store(standard, 0, squares)
        store(weighted, 0, fourths)
        squared = fourth = 0.0
        for lane in range(_LANES):
            squared += standard[lane]
            fourth += weighted[lane]
        distances[window] = np.sqrt(max(squared, 0.0) + np.sqrt(fourth))


@step
def _negate(values: Out[Doubles]) -> None:
    for i in range(len(values)):
        values[i] = -values[i]
