"""The responses of random causal filters, at scales that follow the window. `pooling` makes features of them."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from framefold._support.arithmetic import ceil_div
from framefold._support.kernels import Floats3
from framefold.methods.candidates import has_axes, is_signal, other_wearings
from framefold.methods.frames.filter_bank import READING_BYTES, FilterBank, Terms, dealt_columns
from framefold.methods.frames.tap_repairs import TapRepairs
from framefold.methods.statistics.ranges import Range, without_range
from framefold.methods.statistics.scales import standard_units
from framefold.parts import Array, Arrays, Candidate, Layout, Problem, Rows, Taps, UsualWindow, stored
from framefold.parts.by_kind import CHAINED
from framefold.parts.compiled import (
    Buffer,
    CompiledFrames,
    Doubles2,
    Floats2,
    FrameBuffers,
    Grows,
    Ints,
    Longs,
    RowBuffers,
    StepTable,
    resized,
    step,
)

_TAPS = 9
_FAMILY = 32  # filters that share their dilation and columns, so that two registers of them read the same readings
_HALF = _FAMILY // 2  # the second half of a family reads differences
_LOW_PASS = 3  # the last filters of each half see levels, and the others see changes
_LEAST_MIXED = 4
_WAITING_SHARE = 0.75
_LENGTH_TOLERANCE, _ALIKE_SHARE = 0.1, 0.95
_MOST_DILATED_COLUMNS = 1024  # dilations × columns, which a frame's taps grow with
_LEAST_REACH, _USUAL_REACH, _MOST_REACH = _TAPS, 256, 8192
_WINDOWS_REACHED = 3
_USUAL_FILTERS = 512
_FILTERS_FOR_RUNS, _SEARCHED_FOR_RUNS = 1024, 3072
_MOST_FILTERS_BY_RUNS = 3_600_000  # beyond this product, `pooling` has room to learn from only a sample of the runs
_LONG_WINDOW, _LONG_RUN = 64, 128  # in rows


class Fitted(NamedTuple):
    bank: FilterBank
    repairs: TapRepairs
    first_positions: Ints
    """Before these, the filters respond with 0."""


class Filters(CompiledFrames):
    """A frame has each filter's response at its row.

    A filter has nine taps, a dilation apart and ending at the frame's row, on a mix of a few standardised columns or on
    the differences of that mix. Taps that reach back before a run read its first row. A missing reading is filled in
    with the next one or, until that comes, with an earlier one. A row with no reading at all gives a missing frame. A
    lone reading far outside the range in training has the value of its neighbour, and several in a row are clipped.
    """

    kind: ClassVar[str] = "filters"
    default_accumulator = "pooling"
    cheap = True
    shared_by_folds = True
    replaceable = True
    pads: ClassVar[bool] = True

    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    """Number columns, or lists of numbers."""
    filters: Annotated[int, Field(gt=0, le=4096)] | None = None
    """How many filters, up to 4,096. The time for a row grows with this. By default 512; but 1,024 where each window is
    a whole run, and training has at most 3,515 runs."""
    reach: Annotated[int, Field(ge=_LEAST_REACH, le=_MOST_REACH)] | None = None
    """How many rows back the widest filter reads, from 9 to 8,192. Each key keeps that many. By default it is three
    times a window's length, or just that length where each window is a whole run."""
    aligned: bool | None = None
    """Whether windows start where their runs do. If so, a frame's last number is its position in the run. If the runs
    in training also have one length, most filters respond with 0 until all their taps are in the run. By default,
    whether the windows in training are whole runs."""
    hop: PositiveInt | None = None
    """The rows between frames. A hop of 2 halves the time for a row. By default √(rows / 128) for whole runs, rounded
    down to no less than 1; 2 for other windows of 64 rows or more; and otherwise 1."""
    seed: NonNegativeInt = 0
    """Seeds the filters."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        if not is_signal(problem):
            return
        usual = UsualWindow(problem.window_rows, problem.whole_runs, runs=problem.runs)
        frames = cls(columns=problem.columns).for_window(usual)
        cost = frames.count * (2 * _TAPS + problem.width + 4 * problem.classes) / frames.stride
        if frames.aligned:  # with more filters, less hangs on the luck of their seed
            more = frames.model_copy(update={"filters": _affordable(_SEARCHED_FOR_RUNS, problem.runs)})
            more_cost = cost * more.count / frames.count
            yield Candidate("filters", more_cost, more, accumulator={"kind": "pooling", "peaks": 256}, leads=True)
            unaligned = frames.model_copy(update={"aligned": False})
            yield Candidate("unaligned filters", cost, unaligned, accumulator="pooling")
        else:
            yield Candidate("filters", cost, frames, accumulator="pooling", leads=True)
        if augment := other_wearings(problem):
            chain: Any = frames
            if has_axes(problem):
                with_magnitudes = {"kind": "numeric", "columns": problem.columns, "axes": 3}
                chain = [with_magnitudes, frames.model_copy(update={"columns": (CHAINED,)})]
            yield Candidate("filters", cost + 1, chain, accumulator="pooling", leads=True, augment=augment)

    def for_window(self, window: UsualWindow) -> Self:
        if window.is_whole_run:
            filters = _affordable(_FILTERS_FOR_RUNS, window.runs)
            reach = window.rows - 1
            hop = max(1, math.isqrt(window.rows // _LONG_RUN))
        else:
            filters = _USUAL_FILTERS
            reach = _WINDOWS_REACHED * window.rows
            hop = 2 if window.rows >= _LONG_WINDOW else 1
        chosen = {
            "filters": filters,
            "reach": max(_LEAST_REACH, min(reach, _MOST_REACH)),
            "aligned": window.is_whole_run,
            "hop": 1 if window.counts_frames else hop,
        }
        return self.model_copy(update={name: each for name, each in chosen.items() if getattr(self, name) is None})

    @property
    def count(self) -> int:
        return self.filters or _USUAL_FILTERS

    @property
    def lookback(self) -> int:
        return self.reach or _USUAL_REACH

    @property
    def stride(self) -> int:
        return self.hop or 1

    def fit(self, rows: Rows) -> Arrays:
        random = np.random.default_rng(self.seed)
        filters = _random_filters(self.count, self.lookback, rows.numbers.shape[1], random)
        centre, scale = standard_units(rows.numbers)
        first_positions = self._first_positions(filters, rows, random)
        readings = {"centre": centre, "scale": scale, **Range.of([rows.numbers], len(centre))._asdict()}
        return {**filters._asdict(), "first_positions": first_positions, **readings}

    def _first_positions(self, filters: Terms, rows: Rows, random: np.random.Generator) -> Array:
        """For each filter, the position in a run before which it responds with 0, as its taps reach outside the run.

        That sharpens the features, but ties them to a run's length, so it is done only where the runs have one length.
        """
        lengths = np.array([len(rows.numbers)]) if rows.runs is None else np.diff(rows.runs)
        are_alike = np.mean(np.abs(lengths / np.median(lengths) - 1) <= _LENGTH_TOLERANCE) >= _ALIKE_SHARE
        reaches = filters.lags.max(axis=1)
        waits = random.random(ceil_div(self.count, _HALF)).repeat(_HALF)[: self.count] < _WAITING_SHARE
        waits &= reaches + self.stride <= self.lookback  # the widest would have nothing left to respond to
        return np.where(waits & are_alike & bool(self.aligned), reaches - 1, 0).astype(np.int32)

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return without_range(arrays)

    def update(self, arrays: Arrays, rows: Rows) -> Arrays:
        return Range.of([rows.numbers], rows.numbers.shape[1]).widen_stored(arrays)

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Fitted:
        filters = Terms.load(arrays, self.count, self.lookback, len(names))
        centre, scale = (stored(arrays, name, np.float64, len(names)) for name in ("centre", "scale"))
        bank = FilterBank(filters, np.empty((self.count, 0)), centre, scale, READING_BYTES)
        repairs = TapRepairs(bank.taps, Range.load(arrays, len(names)))
        return Fitted(bank, repairs, stored(arrays, "first_positions", np.int32, self.count))

    def layout(self, fitted: Fitted) -> Layout:
        places = np.arange(self.count)
        groups = _reads_differences(places).astype(np.int64).tolist()
        if not self.aligned:
            return Layout("numbers", self.count, groups=tuple(groups))
        return Layout("numbers", self.count + 1, groups=(*groups, max(groups) + 1), ends_with_position=True)

    def taps(self, fitted: Fitted) -> Taps:
        return fitted.bank.taps

    def make_steps(self, fitted: Fitted, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        assert rows.taps is not None
        responses = fitted.bank.add_responses(steps, fitted.repairs.add_steps(steps, rows.taps))
        frames = Buffer.empty(np.float64, self.count + bool(self.aligned))
        positions = rows.positions or Buffer.empty(np.int64)
        steps.add(_to_frames, responses, rows.taps, rows.ends, positions, fitted.first_positions, frames)
        return FrameBuffers(frames)


def _affordable(filters: int, runs: int) -> int:
    """This many filters, or fewer if `pooling` would then have room to learn from all the runs, which matters more."""
    room = _MOST_FILTERS_BY_RUNS // runs // _USUAL_FILTERS * _USUAL_FILTERS
    return max(_USUAL_FILTERS, min(filters, room))


def _reads_differences(places: Array) -> Array:
    return places % _FAMILY >= _HALF


def _is_low_pass(places: Array) -> Array:
    return places % _HALF >= _HALF - _LOW_PASS


def _random_filters(count: int, reach: int, columns: int, random: np.random.Generator) -> Terms:
    """The families' dilations are spread evenly, in logarithm, up to the widest that the reach allows."""
    places = np.arange(count)
    family = places // _FAMILY
    families = ceil_div(count, _FAMILY)
    distinct = min(families, max(4, _MOST_DILATED_COLUMNS // columns))
    spread = np.geomspace(1, (reach - 1) // (_TAPS - 1), distinct)
    dilations = (spread + 1e-6).astype(np.int64)[family * distinct // families]

    # Fading taps weigh the latest rows most, which the other taps never see at the end of a window.
    taps = random.normal(size=(count, _TAPS)) * np.exp(-np.arange(_TAPS) * random.uniform(0, 0.5, (count, 1)))
    means = taps.mean(axis=1, keepdims=True)
    taps = np.where(_is_low_pass(places)[:, None], 0.3 * taps.cumsum(axis=1) + means, taps - means)
    taps /= np.abs(taps).sum(axis=1, keepdims=True)
    lags = np.arange(_TAPS) * dilations[:, None]
    taps = np.hstack([taps, -taps * _reads_differences(places)[:, None]])
    lags = np.hstack([lags, lags + 1])

    mixed = min(columns, max(_LEAST_MIXED, ceil_div(2 * columns, families)))
    read = dealt_columns(families, mixed, columns, random)[family]
    used = (random.random((count, mixed)) < 1 / mixed) | (np.arange(mixed) == random.integers(mixed, size=(count, 1)))
    mix = random.normal(size=(count, mixed)) * used
    mix /= np.linalg.norm(mix, axis=1, keepdims=True)
    weights = (mix[:, :, None] * taps[:, None, :]).reshape(count, -1)
    return Terms(np.tile(lags, mixed), read.repeat(2 * _TAPS, axis=1), weights)


@step
def _to_frames(
    responses: Floats2, taps: Floats3, ends: Longs, positions: Longs, first_positions: Ints, out: Grows[Doubles2]
) -> None:
    """Rows that come without positions are one run."""
    frames = resized(out, len(responses))
    filters = len(first_positions)
    for frame in range(len(responses)):
        position = positions[ends[frame]] if len(positions) else ends[frame]
        reached = np.int32(min(position, _MOST_REACH))
        for f in range(filters):
            response = responses[frame, f]
            frames[frame, f] = response if first_positions[f] <= reached else 0.0
        if frames.shape[1] > filters:
            frames[frame, filters] = position
        has_reading = False
        for column in range(taps.shape[2]):
            has_reading |= not np.isnan(taps[frame, taps.shape[1] - 1, column])
        if not has_reading:
            for f in range(frames.shape[1]):
                frames[frame, f] = np.nan
