"""Several summaries of each column over a window, into a linear classifier."""

from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from framefold.errors import FileError, RecipeError
from framefold.methods.accumulators.pooling_features import Places, features_of
from framefold.methods.accumulators.pooling_marks import BOUNDS, LARGEST, Limits, Marker
from framefold.methods.accumulators.pooling_scores import PooledScores
from framefold.parts import (
    Array,
    Arrays,
    Classifier,
    Classifying,
    FrameKind,
    Growth,
    Layout,
    Task,
    TrainingWindows,
    WindowVectors,
    stored,
)
from framefold.parts.compiled import Buffer, CompiledSumming, FinishedBuffers, StepTable

_SAMPLE_WINDOWS, _SAMPLE_FRAMES = 64, 2048
_MARGIN = 1e-4  # of a column's range. It keeps rounding from deciding, where many numbers are near a threshold
# So that one spike cannot outvote a window, excesses and peaks stop at these quantiles of the frames and the peaks.
_EXCESS_QUANTILE, _PEAK_QUANTILE = 0.95, 0.6


class Fitted(NamedTuple):
    classifier: Classifier
    marker: Marker
    scores: PooledScores


class Pooling(CompiledSumming, Classifying):
    """scores = classifier(the window's shares, excesses, winners, peaks and, if frames have positions, their trends).

    For each column there is the share of frames above each threshold, and the mean excess over the last. For each set
    of eight columns there is how often each is the highest and the lowest. Some columns have their maximum too.

    The classifier must be affine, as `linear` is. It is applied to each frame, so a key keeps sums for each class,
    and the peaks, however many features there are.
    """

    kind: ClassVar[str] = "pooling"
    reads: ClassVar[Literal["features"]] = "features"
    accepts: ClassVar[tuple[FrameKind, ...]] = ("numbers",)

    thresholds: Annotated[int, Field(gt=0, le=16)] = 2
    """How many thresholds each column has, up to 16. They are quantiles of its numbers in training."""
    peaks: Annotated[int, Field(ge=0, le=4096)] = 48
    """How many columns, evenly spaced, have their maximum kept. Each adds to a key's state."""

    def training_vectors(self, windows: TrainingWindows) -> WindowVectors:
        frames = windows.task.layout
        places = self._places(frames)
        sample = self.sample(windows, places.size)
        limits = self._limits(_some_frames(sample)[:, : places.columns])
        features = _features(sample, limits, places)
        peaks = features[:, places.peaks :]
        peak_ceilings = np.quantile(peaks, _PEAK_QUANTILE, axis=0)
        np.minimum(peaks, peak_ceilings, out=peaks)
        arrays = limits._asdict() | {"peak_ceilings": peak_ceilings}
        return WindowVectors(features, places.layout(frames, limits.peak_columns), sample, arrays)

    def update(self, arrays: Arrays, windows: TrainingWindows, growth: Growth) -> Arrays:
        frames = windows.task.layout
        places = self._places(frames)
        sample = self.sample(windows, places.size)
        limits = self._stored_limits(arrays, places)
        features = _features(sample, limits, places)
        peaks = features[:, places.peaks :]
        np.minimum(peaks, arrays["peak_ceilings"], out=peaks)
        layout = places.layout(frames, limits.peak_columns)
        return self.update_classifier(arrays, features, layout, sample, windows, growth)

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        places = self._places(task.layout)
        limits = self._stored_limits(arrays, places)
        classifier = self.prepare_classifier(
            arrays, Task(places.layout(task.layout, limits.peak_columns), task.classes)
        )
        if classifier.affine is None:
            raise RecipeError(
                f'the accumulator "pooling" needs an affine classifier, and "{self.classifier.kind}" is not one. '
                'Choose "linear", or the accumulator "mean".'
            )
        peak_ceilings = stored(arrays, "peak_ceilings", np.float64, self.peaks)
        marker = Marker(limits, task.layout.ends_with_position)
        return Fitted(classifier, marker, PooledScores(places, *classifier.affine, peak_ceilings))

    def maxima(self, width: int) -> int:
        return self.peaks + BOUNDS

    def lift_steps(self, fitted: Fitted, steps: StepTable, values: Buffer) -> Buffer:
        return fitted.scores.add_lifting(steps, fitted.marker.add_steps(steps, values))

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return {"peak_columns": arrays["peak_columns"]}

    def swapped_totals(self, earlier: Fitted, fitted: Fitted, totals: Array, frames: Array, growth: Growth) -> Array:
        return fitted.scores.carried(earlier.scores, totals, frames, growth)

    def finish_steps(self, fitted: Fitted, steps: StepTable, totals: Buffer, frames: Buffer) -> FinishedBuffers:
        return FinishedBuffers(fitted.scores.add_finishing(steps, totals, frames))

    def _places(self, frames: Layout) -> Places:
        return Places.of(frames, self.thresholds, self.peaks)

    def _limits(self, frames: Array) -> Limits:
        """Quantiles of each column's distinct numbers, as thresholds would be wasted on one that it often repeats."""
        random = np.random.default_rng(0)
        ranked = np.sort(frames.T.clip(-LARGEST, LARGEST).astype(np.float32, order="C"))
        is_repeat = ranked[:, 1:] == ranked[:, :-1]
        ranked[:, 1:][is_repeat] = np.inf
        ranked.sort()
        distinct = len(frames) - is_repeat.sum(axis=1)
        columns = np.arange(len(ranked))

        def quantiles(shares: Array | float) -> Array:
            found: Array = ranked[columns, (shares * distinct).astype(np.int64)]
            return found

        shares = (
            np.arange(self.thresholds)[:, None] + random.random((self.thresholds, len(columns)))
        ) / self.thresholds
        ceilings = quantiles(_EXCESS_QUANTILE)
        thresholds = quantiles(shares) + _MARGIN * (ceilings - quantiles(1 - _EXCESS_QUANTILE))
        peak_columns = (np.arange(self.peaks) + random.random(self.peaks)) * len(columns) / max(self.peaks, 1)
        return Limits(thresholds, ceilings, peak_columns.astype(np.int64))

    def _stored_limits(self, arrays: Arrays, places: Places) -> Limits:
        peak_columns = stored(arrays, "peak_columns", np.int64, self.peaks)
        if ((peak_columns < 0) | (peak_columns >= places.columns)).any():
            raise FileError("a peak is of a column that is not there")
        thresholds = stored(arrays, "thresholds", np.float32, self.thresholds, places.columns)
        return Limits(thresholds, stored(arrays, "ceilings", np.float32, places.columns), peak_columns)


def _features(windows: TrainingWindows, limits: Limits, places: Places) -> Array:
    frames = windows.task.layout
    marker = Marker(limits, frames.ends_with_position)
    return features_of(windows.stretches(), len(windows.labels), marker, frames.size, places)


def _some_frames(windows: TrainingWindows) -> Array:
    """Bottom-k sampling of the frames of some of the windows: keep those that draw the lowest random keys."""
    random = np.random.default_rng(0)
    kept = np.empty((_SAMPLE_FRAMES, windows.task.layout.size))
    keys = np.full(_SAMPLE_FRAMES, np.inf)
    for block in windows.sample(_SAMPLE_WINDOWS).stretches():
        edges = len(block.frames) + 1
        covering = np.cumsum(np.bincount(block.starts, minlength=edges) - np.bincount(block.stops, minlength=edges))
        drawn = np.where(covering[:-1] > 0, random.random(len(block.frames)), np.inf)
        lowest = np.append(keys, drawn).argsort(kind="stable")[:_SAMPLE_FRAMES]
        entering = lowest[lowest >= _SAMPLE_FRAMES] - _SAMPLE_FRAMES
        leaving = np.setdiff1d(np.arange(_SAMPLE_FRAMES), lowest, assume_unique=True)
        kept[leaving] = block.frames[entering]
        keys[leaving] = drawn[entering]
    return kept[keys < np.inf]
