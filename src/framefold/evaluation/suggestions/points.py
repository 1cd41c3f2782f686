"""A point for each candidate, so that windows which are alike lie near each other, whatever the model's classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from framefold.evaluation.suggestions.candidates import Candidates
from framefold.methods.statistics.moments import safe_divide
from framefold.parts import Array
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.frames import FittedFrames
from framefold.training.dataset import Dataset
from framefold.training.passes import frames_of

_MOST_DIMENSIONS = 32
_MOST_COLUMNS = 512
_LAGS = (1, 2, 4, 8, 16)
_ROWS_PER_LAG = 8
_WILD = 10
"""A reading is clipped this many times the usual range beyond that range."""
_LEAST_NOISE = 0.1
"""As a share of a feature's whole spread, so that a slow drift does not outweigh all else."""


def points_of(pipeline: Pipeline, dataset: Dataset, candidates: Candidates) -> Array:
    """(candidates, dimensions)."""
    windows = candidates.windows
    all_frames = [branch.fitted_scorer.fitted_frames for branch in pipeline.branches]
    parts = [_text_points(dataset, frames, windows) for frames in all_frames if frames.first.part.reads == "text"]
    features = list(_reading_features(dataset, windows))
    if np.median(windows["end"] - windows["start"]) < _ROWS_PER_LAG:
        # So few rows have no spectrum, and a cell may hold a whole recording, which only the model's frames can read.
        of_readings = [each for each in all_frames if each.first.part.reads != "text" and each.layout.kind == "numbers"]
        of_frames = [_tamed(each) for frames in of_readings for each in _mean_frames(dataset, frames, windows).T]
        features = of_frames or features
    if features:
        parts.append(_in_noise_units(np.column_stack(features), candidates.has_next))
    centred = [part - part.mean(axis=0) for part in parts]
    points = np.column_stack([part / (np.sqrt(part.var(axis=0).sum()) or 1) for part in centred])
    _, directions = np.linalg.eigh(points.T @ points)
    principal: Array = points @ directions[:, -_MOST_DIMENSIONS:]
    return principal


def _reading_features(dataset: Dataset, windows: Array) -> Iterator[Array]:
    """Each column's mean, its log variance, and how much it changes over a few lags, which is a coarse spectrum."""
    lengths = windows["end"] - windows["start"]
    firsts = np.cumsum(lengths) - lengths
    within = np.arange(lengths.sum()) - np.repeat(firsts, lengths)
    rows = np.repeat(windows["start"], lengths) + within
    lags = [lag for lag in _LAGS if _ROWS_PER_LAG * lag <= np.median(lengths)]

    def means(values: Array) -> Array:
        present = np.isfinite(values)
        counts = np.add.reduceat(present, firsts, dtype=np.int64)
        return np.where(counts > 0, safe_divide(np.add.reduceat(np.where(present, values, 0), firsts), counts), np.nan)

    numbers = dataset.rows.numbers[0]
    for column in numbers.T[:: max(1, numbers.shape[1] // _MOST_COLUMNS)]:
        readings = _tamed(column[rows])
        level = means(readings)
        yield level
        if not lags:
            continue
        variance = means((readings - np.repeat(level, lengths)) ** 2)
        floor = 1e-3 * np.median(variance[variance > 0]) if (variance > 0).any() else 1.0
        yield np.log(variance + floor)
        for lag in lags:
            changes = np.where(within >= lag, readings - np.roll(readings, lag), np.nan)
            yield np.log(means(changes**2) + floor) - np.log(variance + floor)


def _tamed(readings: Array) -> Array:
    """In units of their usual range, with NaN for those that are missing."""
    readings = np.where(np.isfinite(readings), readings, np.nan)
    sample = readings[:: max(1, len(readings) // 50_000)]
    sample = sample[~np.isnan(sample)]
    if not len(sample):
        return readings
    low, middle, high = np.quantile(sample, [0.01, 0.5, 0.99], method="nearest")
    spread = high - low or np.abs(sample - middle).max() or 1.0
    tamed: Array = (readings.clip(low - _WILD * spread, high + _WILD * spread) - middle) / spread
    return tamed


def _in_noise_units(features: Array, has_next: Array) -> Array:
    """Each is divided by how much it differs between neighbours, so those that hold steady in a regime count most."""
    present = ~np.isnan(features)
    features = np.where(present, features - safe_divide(np.nansum(features, axis=0), present.sum(axis=0)), 0)
    spread = features.std(axis=0)
    pairs = np.flatnonzero(has_next)
    noise = spread
    if len(pairs) >= 8:
        # For Gaussian noise, the median size of a difference is 0.95 standard deviations.
        steps = np.median(np.abs(features[pairs + 1] - features[pairs]), axis=0) / 0.95
        noise = steps.clip(_LEAST_NOISE * spread, spread)
    return safe_divide(features, np.where(spread > 1e-9, noise, 0))


def _frames_within(dataset: Dataset, frames: FittedFrames, windows: Array) -> Iterator[tuple[Array, Array]]:
    """Blocks of frames, with the window that each is in."""
    for made, rows in frames_of(dataset, frames):
        owners = np.searchsorted(windows["start"], rows, "right") - 1
        inside = (owners >= 0) & (rows < windows["end"][owners])
        yield made[inside], owners[inside]


def _mean_frames(dataset: Dataset, frames: FittedFrames, windows: Array) -> Array:
    """Of very wide frames, just some of their numbers. One that a window never has is NaN."""
    kept = slice(None, None, max(1, frames.layout.size // _MOST_COLUMNS))
    totals, counts = np.zeros((2, len(windows), len(range(frames.layout.size)[kept])))
    for made, owners in _frames_within(dataset, frames, windows):
        present = np.isfinite(made[:, kept])
        np.add.at(totals, owners, np.where(present, made[:, kept], 0).clip(-1e30, 1e30))
        np.add.at(counts, owners, present)
    return np.where(counts > 0, safe_divide(totals, counts), np.nan)


def _text_points(dataset: Dataset, frames: FittedFrames, windows: Array) -> Array:
    """The direction of each window's mean frame, or of its tokens."""
    if frames.layout.kind == "numbers":
        points = np.nan_to_num(_mean_frames(dataset, frames, windows))
    else:
        points = _leading_components(_weighted_bags(dataset, frames, windows))
    return safe_divide(points, np.linalg.norm(points, axis=1, keepdims=True))


def _weighted_bags(dataset: Dataset, frames: FittedFrames, windows: Array) -> Any:
    """A sparse array, in which tokens count for more the rarer they are."""
    from scipy.sparse import csr_array

    layout = frames.layout
    counts = csr_array((len(windows), sum(layout.levels) if layout.kind == "categories" else layout.size))
    for made, owners in _frames_within(dataset, frames, windows):
        codes = made if layout.kind == "categories" else made[:, None]
        frame, column = np.nonzero(codes >= 0)
        places = codes[frame, column] + np.cumsum([0, *layout.levels])[column]
        counts += csr_array((np.ones(len(frame)), (owners[frame], places)), counts.shape)
    used, places, holders = np.unique(counts.indices, return_inverse=True, return_counts=True)
    weights = np.log1p(counts.data) * np.log((1 + len(windows)) / holders)[places]
    return csr_array((weights.astype(np.float32), places, counts.indptr), (len(windows), len(used)))


def _leading_components(bags: Any) -> Array:
    """Latent semantic analysis, by randomised subspace iteration."""
    points = np.random.default_rng(0).standard_normal((bags.shape[0], _MOST_DIMENSIONS), np.float32)
    lengths = np.sqrt((bags**2).sum(axis=1)).clip(1e-9)[:, None]
    for _ in range(4):
        points = bags @ (bags.T @ (np.linalg.qr(points).Q / lengths)) / lengths
    return points.astype(np.float64)
