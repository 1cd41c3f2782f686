"""Learning the mean and the deviation of each number column, against which a stream measures drift."""

import numpy as np

from framefold.parts import Array, Arrays, nest
from framefold.pipeline.drift_reference import DriftReference
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset
from framefold.training.folds import window_rows

_MOST_COLUMNS, _MOST_ROWS = 256, 2**13
_REACH = 10
"""In standard deviations of the usual readings: how far from their mean one reading can count for."""
_LARGEST = 1e150
_RECENT_WINDOWS, _RECENT_ROWS = 64, (2**11, 2**20)
"""The half-life of a recent reading: so many windows, within these bounds."""


def reference_arrays(recipe: Recipe, dataset: Dataset) -> Arrays:
    """A model's arrays, if its frames read numbers."""
    places = dataset.row_schema.places_of(recipe.reading_columns)
    if not len(places) or not len(dataset):
        return {}
    places = places[np.unique(np.linspace(0, len(places) - 1, min(len(places), _MOST_COLUMNS)).astype(np.int64))]
    readings = _sample(dataset, places)
    bounds = np.ascontiguousarray(np.transpose([_bounds(each) for each in readings]))
    half_life = np.clip(_RECENT_WINDOWS * window_rows(dataset, recipe.window), *_RECENT_ROWS)
    rows = np.array([len(dataset), half_life], np.float64)
    return nest("drift", _measured(readings, places, bounds, rows)._asdict())


def updated_reference_arrays(earlier: DriftReference | None, dataset: Dataset) -> Arrays:
    """With the rows of an update too, each counting as much as an earlier one."""
    if earlier is None or not len(dataset):
        return {}
    rows = earlier.rows + np.array([len(dataset), 0])
    later = _measured(_sample(dataset, earlier.places), earlier.places, earlier.bounds, rows)
    readings = earlier.present * earlier.rows[0] + later.present * len(dataset)
    share = later.present * len(dataset) / np.maximum(readings, 1e-300)
    step = later.means - earlier.means
    variances = (1 - share) * earlier.deviations**2 + share * later.deviations**2 + share * (1 - share) * step**2
    merged = later._replace(
        means=earlier.means + share * step, deviations=np.sqrt(variances), present=readings / rows[0]
    )
    return nest("drift", merged._asdict())


def _sample(dataset: Dataset, places: Array) -> list[Array]:
    """Each column's readings in some of the rows, with NaN for those that are missing."""
    numbers = dataset.rows.numbers[0]
    if len(numbers) > _MOST_ROWS:  # at random, as even steps could follow a period of the signal
        numbers = numbers.take(np.sort(np.random.default_rng(0).integers(len(numbers), size=_MOST_ROWS)), axis=0)
    columns = (numbers[:, place].astype(np.float64) for place in places)
    return [np.where(np.isfinite(each), each.clip(-_LARGEST, _LARGEST), np.nan) for each in columns]


def _bounds(readings: Array) -> tuple[float, float]:
    """Both are 0 for a column that hardly varies, as its one value would be someone's reading."""
    ordered = np.sort(readings[~np.isnan(readings)])
    usual = ordered[len(ordered) // 1000 : len(ordered) - len(ordered) // 1000]
    if not len(usual) or usual[-1] - usual[0] < 1 / _LARGEST:
        return 0.0, 0.0
    return usual.mean() - _REACH * usual.std(), usual.mean() + _REACH * usual.std()


def _measured(readings: list[Array], places: Array, bounds: Array, rows: Array) -> DriftReference:
    means, deviations, present = np.zeros((3, len(places)))
    for c, column in enumerate(readings):
        if len(found := column[~np.isnan(column)].clip(*bounds[:, c])):
            means[c], deviations[c], present[c] = found.mean(), found.std(), len(found) / len(column)
    return DriftReference(places, means, deviations, bounds, present, rows)
