"""Faults that are put into healthy rows, so that detectors can be compared with no labels."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from framefold.parts import Array
from framefold.training.dataset import Dataset

_WINDOWS_PER_FAULT = 8
_SIZES = (0.3, 4.0)
"""The least and the greatest, in standard deviations of the column."""
_SHARE_MOVED = 0.1

_Fault = Callable[[Array, Array, float, np.random.Generator], Array]
"""From some of a column's readings and all of them, both in standard units, and a size."""


def _shifted(own: Array, every: Array, size: float, random: np.random.Generator) -> Array:
    return own + size * float(random.choice([-1, 1]))


def _noisy(own: Array, every: Array, size: float, random: np.random.Generator) -> Array:
    return own + random.normal(0, size / 2, len(own))


def _rescaled(own: Array, every: Array, size: float, random: np.random.Generator) -> Array:
    centre = np.nan_to_num(own).mean()
    rescaled: Array = centre + (own - centre) * (1 + size) ** random.choice([-1, 1])
    return rescaled


def _humming(own: Array, every: Array, size: float, random: np.random.Generator) -> Array:
    radians = float(np.exp(random.uniform(np.log(0.03), np.log(3))))
    humming: Array = own + size / 2 * np.sin(radians * np.arange(len(own)))
    return humming


def _knocking(own: Array, every: Array, size: float, random: np.random.Generator) -> Array:
    knocked: Array = own + 2 * size * (np.arange(len(own)) % random.integers(10, 100) == 0)
    return knocked


def _decoupled(own: Array, every: Array, size: float, random: np.random.Generator) -> Array:
    """Readings from another time, which are ordinary but for how they go with the other columns."""
    return every.take(np.arange(len(own)) + random.integers(len(every)), mode="wrap")


_FAULTS: tuple[_Fault, ...] = (_shifted, _shifted, _noisy, _rescaled, _humming, _knocking, _decoupled)


def faulty_copies(dataset: Dataset, rows: Array, window_rows: int, columns: list[str]) -> Iterator[Dataset]:
    """Copies in which these rows are faulty: in one of the number `columns` at a time or, with none, in their order."""
    random = np.random.default_rng(0)
    length = _WINDOWS_PER_FAULT * window_rows
    stretches = np.split(rows, np.arange(length, len(rows), length))
    for fault in _FAULTS if columns else ():
        yield _with_fault(dataset, stretches, columns, fault, random)
    for reach in () if columns else (2, window_rows, len(rows)):
        order = np.arange(len(dataset))
        moved = np.flatnonzero(random.random(len(rows)) < _SHARE_MOVED)
        order[rows[moved]] = rows.take(moved + random.integers(1, reach + 1, len(moved)), mode="wrap")
        yield replace(dataset, rows=dataset.rows.take(order), frame_store=None, origins=None)


def _with_fault(
    dataset: Dataset, stretches: list[Array], columns: list[str], fault: _Fault, random: np.random.Generator
) -> Dataset:
    numbers = dataset.rows.numbers[0].copy()
    first = random.integers(len(columns))
    for place, name in enumerate(columns):
        own_stretches = stretches[(place + first) % len(columns) :: len(columns)]
        if not own_stretches:
            continue
        places = dataset.row_schema.places_of([name])
        readings = numbers[:, places].ravel()  # the numbers of a list are taken to follow one another
        present = readings[np.isfinite(readings)]
        if not len(present) or not 0 < (deviation := present.std()) < np.inf:
            continue
        mean = present.mean()
        every = (readings - mean) / deviation
        for stretch in own_stretches:
            size = float(np.exp(random.uniform(*np.log(_SIZES))))
            faulty = fault(every.reshape(len(numbers), -1)[stretch].ravel(), every, size, random)
            numbers[np.ix_(stretch, places)] = (mean + deviation * faulty).reshape(len(stretch), -1)
    return replace(dataset, rows=dataset.rows._replace(numbers=(numbers,)), frame_store=None, origins=None)
