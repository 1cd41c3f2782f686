"""Short stretches of rows, each described as one frame."""

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from framefold._support.kernels import Doubles, Doubles2, Doubles3, Longs, inline
from framefold._support.kernels.tiles import aligned_zeros
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.candidates import is_signal
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.ranges import Range, without_range
from framefold.methods.statistics.scales import standard_units
from framefold.methods.statistics.signals import SILENCE, SUMMARY, VARIANCE, add_ends, replace_spikes, summarise
from framefold.methods.statistics.spectra import SIGNALS, Fourier, band_edges, band_power, transform
from framefold.parts import Array, Arrays, Candidate, Layout, Problem, Rows, stored
from framefold.parts.compiled import CompiledFrames, FrameBuffers, RowBuffers


class Fitted(NamedTuple):
    names: tuple[str, ...]
    scale: Array
    edges: Array
    """Where each band starts among the frequencies, and the last one ends."""
    ordinary: Range
    fourier: Fourier


class _Constants(NamedTuple):
    """The fields of `Fitted` that the step reads."""

    scale: Doubles
    edges: Longs
    ordinary: Range
    fourier: Fourier


class _Scratch(NamedTuple):
    """For the signals in hand, each of which is one column of one segment. They lie side by side."""

    signals: Doubles2
    points: Doubles3
    scales: Doubles
    """Of each one's column, or NaN if it lacks a reading."""
    statistics: Doubles2


class Segmenting(CompiledFrames):
    """Frames that each read a segment, and learn the scale and the range of each column."""

    shared_by_folds = True
    replaceable = True

    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    """Number columns, or lists of numbers."""
    size: Annotated[int, Field(gt=0, le=65536)] = 32
    """The rows in a segment, up to 65,536."""
    hop: PositiveInt | None = None
    """The rows between segments. By default `size`, so that they do not overlap."""

    @property
    def lookback(self) -> int:
        return self.size - 1

    @property
    def stride(self) -> int:
        return self.hop or self.size

    def fit(self, rows: Rows) -> Arrays:
        return {"scale": standard_units(rows.numbers)[1]} | Range.of([rows.numbers], rows.numbers.shape[1])._asdict()

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return without_range(arrays)

    def update(self, arrays: Arrays, rows: Rows) -> Arrays:
        return Range.of([rows.numbers], rows.numbers.shape[1]).widen_stored(arrays)


class Segments(Segmenting):
    """A frame for every `hop` rows, from the last `size` rows.

    Statistics are, for each column: the mean, standard deviation, least and most, the least-squares slope per row,
    and the log power in each band. Where a segment lacks a reading, that column's statistics are missing.

    A spike is a reading far outside its column's range in training, in a segment that has few such. It is replaced by
    the reading before it, as it would change nearly every statistic.
    """

    kind: ClassVar[str] = "segments"

    features: Literal["statistics", "raw"] = "statistics"
    """Statistics and band powers, or the readings themselves, oldest row first."""
    bands: Annotated[int, Field(ge=0)] = 4
    """How many bands the frequencies above 0 are cut into, evenly on a log scale. Short segments have fewer."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        if is_signal(problem) and problem.window_rows >= 32:
            size = min(problem.window_rows // 2, 64)
            frames = cls(columns=problem.columns, size=size, hop=size // 4)
            yield Candidate("segments", 100 * problem.width, frames, {"kind": "gmm", "components": 4})
            yield Candidate("segments", 90 * problem.width, frames, "linear")
            bag = {"kind": "bow", "weighting": "sqrt"}
            yield Candidate("segment codebook", 400 * problem.width, frames, {"kind": "vq", "codes": 64}, bag)

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Fitted:
        scale = stored(arrays, "scale", np.float64, len(names))
        ordinary = Range.load(arrays, len(names))
        edges = band_edges(self.size, self.bands)
        if self.features == "raw":
            made = tuple(f"{name}[{-ago}]" for ago in range(self.size)[::-1] for name in names)
        else:
            features = (*SUMMARY, *(f"band {band + 1}" for band in range(len(edges) - 1)))
            made = tuple(f"{name} {feature}" for name in names for feature in features)
        return Fitted(made, scale, edges, ordinary, Fourier.of(self.size))

    def layout(self, fitted: Fitted) -> Layout:
        return Layout("numbers", len(fitted.names), names=fitted.names)

    def make_steps(self, fitted: Fitted, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        frames = Buffer.empty(np.float64, len(fitted.names))
        ends = add_ends(steps, rows)
        if self.features == "raw":
            steps.add(_copy_readings, rows.numbers, ends, fitted.ordinary, frames)
        else:
            scratch = _Scratch(
                signals=aligned_zeros(self.size * SIGNALS, np.float64).reshape(-1, SIGNALS),
                points=fitted.fourier.empty_points(),
                scales=np.zeros(SIGNALS),
                statistics=np.zeros((len(SUMMARY), SIGNALS)),
            )
            steps.add(_describe, rows.numbers, ends, fitted, scratch, frames)
        return FrameBuffers(frames)


@step
def _copy_readings(numbers: Doubles2, ends: Longs, ordinary: Range, frames: Grows[Doubles2]) -> None:
    out = resized(frames, len(ends))
    columns = numbers.shape[1]
    size = out.shape[1] // columns
    for segment in range(len(ends)):
        rows = numbers[ends[segment] - size + 1 : ends[segment] + 1]
        frame = out[segment]
        has_wild = False
        for row in range(size):
            for column in range(columns):
                reading = rows[row, column]
                frame[np.uint64(row * columns + column)] = reading
                has_wild |= (reading < ordinary.low[column]) | (reading > ordinary.high[column])
        if has_wild:
            for column in range(columns):
                replace_spikes(frame[column::columns], ordinary.low[column], ordinary.high[column])


@inline
def _take_signal(rows: Doubles2, column: int, ordinary: Range, signals: Doubles2, lane: int) -> bool:
    """Copy one column of a segment, without its spikes. False if it lacks a reading."""
    low = max(ordinary.low[column], -LARGEST)
    high = min(ordinary.high[column], LARGEST)
    is_ordinary = True
    for row in range(len(rows)):
        reading = rows[row, np.uint64(column)]
        signals[row, np.uint64(lane)] = reading
        is_ordinary &= (reading >= low) & (reading <= high)
    if is_ordinary:
        return True
    is_whole = True
    for row in range(len(rows)):
        is_whole &= math.isfinite(signals[row, lane])
        signals[row, lane] = max(-LARGEST, min(LARGEST, signals[row, lane]))
    replace_spikes(signals[:, lane], ordinary.low[column], ordinary.high[column])
    return is_whole


@inline
def _write_features(fitted: _Constants, statistics: Doubles2, points: Doubles3, lane: int, features: Doubles) -> None:
    for place in range(len(SUMMARY)):
        features[place] = math.sqrt(statistics[place, lane]) if place == VARIANCE else statistics[place, lane]
    for band in range(len(fitted.edges) - 1):
        power = band_power(fitted.fourier, points, lane, fitted.edges[band], fitted.edges[band + 1])
        features[len(SUMMARY) + band] = math.log(power + SILENCE)


@step
def _describe(numbers: Doubles2, ends: Longs, fitted: _Constants, scratch: _Scratch, out: Grows[Doubles2]) -> None:
    frames = resized(out, len(ends))
    signals, points = scratch.signals, scratch.points
    size = len(signals)
    columns = numbers.shape[1]
    width = frames.shape[1] // columns
    count = len(ends) * columns
    for first in range(0, count, SIGNALS):
        for lane in range(SIGNALS):
            segment, column = divmod(min(first + lane, count - 1), columns)  # spare lanes repeat the last signal
            rows = numbers[ends[segment] - size + 1 : ends[segment] + 1]
            is_whole = _take_signal(rows, column, fitted.ordinary, signals, lane)
            scratch.scales[lane] = fitted.scale[column] if is_whole else np.nan
        summarise(signals, scratch.scales, scratch.statistics)
        if width > len(SUMMARY):
            transform(fitted.fourier, signals, points)
        for lane in range(min(SIGNALS, count - first)):
            segment, column = divmod(first + lane, columns)
            features = frames[segment, column * width : (column + 1) * width]
            _write_features(fitted, scratch.statistics, points, lane, features)
            if math.isnan(scratch.scales[lane]):
                for place in range(width):
                    features[place] = np.nan
