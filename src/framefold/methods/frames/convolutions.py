"""Random causal filters against thresholds. Their mean over a window is a family of features like MiniRocket's."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from framefold._support.arithmetic import ceil_div
from framefold.errors import FileError
from framefold.methods.frames.filter_bank import READING_BYTES, FilterBank, LevelScores, Terms, dealt_columns
from framefold.methods.statistics.scales import standard_units
from framefold.parts import Array, Arrays, Layout, Rows, Taps, stored
from framefold.parts.compiled import CompiledFrames, FrameBuffers, FusedSteps, RowBuffers, StepTable

_TAPS = 9
_GROUP = 16  # filters that share their dilation and columns, so that a register of them reads the same readings
_SMOOTH_SHARE = 0.35
_SAMPLE = 4096


class Convolutions(CompiledFrames):
    """A frame has a 1 for each filter and threshold where the filter's response is above the threshold.

    A filter has nine taps, a dilation apart and ending at the frame's row, on a mix of a few standardised columns. A
    row that lacks a reading gives a missing frame. Later frames fill that reading in with the next one. Taps that reach
    back before a run read its first row.
    """

    kind: ClassVar[str] = "convolutions"
    cheap = True
    shared_by_folds = True
    replaceable = True
    pads: ClassVar[bool] = True

    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    """Number columns, or lists of numbers."""
    filters: Annotated[int, Field(gt=0, le=4096)] = 512
    """How many filters, up to 4,096. The time for a row grows with this."""
    thresholds: Annotated[int, Field(gt=0, le=16)] = 4
    """How many thresholds each filter has, up to 16. They are quantiles of its responses in training."""
    dilations: Annotated[tuple[Annotated[int, Field(gt=0, le=1024)], ...], Field(min_length=1)] = (1, 3, 9, 27)
    """The rows between taps, up to 1,024. Each key keeps eight times the largest in rows, which may reach back past
    the start of a window. Those too wide for the runs in training are not used."""
    hop: PositiveInt = 1
    """The rows between frames. On a smooth signal, 2 or 4 saves that factor of time at little loss."""
    seed: NonNegativeInt = 0
    """Seeds the filters."""

    @property
    def lookback(self) -> int:
        return (_TAPS - 1) * max(self.dilations)

    @property
    def stride(self) -> int:
        return self.hop

    def fit(self, rows: Rows) -> Arrays:
        random = np.random.default_rng(self.seed)
        count, columns = rows.numbers.shape
        runs = np.array([0, count]) if rows.runs is None else rows.runs
        usable = np.flatnonzero(np.isfinite(rows.numbers).all(axis=1))
        ends = random.choice(usable, min(len(usable), _SAMPLE), replace=False) if len(usable) else np.zeros(1, np.int64)
        starts = runs[np.searchsorted(runs, ends, side="right") - 1]
        history = np.quantile(ends - starts, 0.9)
        dilations = [each for each in sorted(self.dilations) if 2 * each <= history] or [min(self.dilations)]
        filters = _random_filters(self.filters, dilations, columns, random)
        centre, scale = standard_units(rows.numbers)

        bank = FilterBank(filters, np.zeros((self.filters, 1)), centre, scale, READING_BYTES)
        lags = np.arange(filters.lags.max() + 1)
        responses = []
        for some in np.array_split(np.arange(len(ends)), 1 + len(ends) * len(lags) * columns // 2**22):
            spans = rows.numbers[np.maximum(ends[some, None] - lags[::-1], starts[some, None]).ravel()]
            responses.append(bank.responses(spans, np.arange(len(lags) - 1, len(spans), len(lags))))
        ranked = np.sort(np.concatenate(responses), axis=0).T.astype(np.float64)
        # Spaced more closely in the tails, where the rarer classes lie.
        evenly = (np.arange(self.thresholds) + random.random((self.filters, self.thresholds))) / self.thresholds
        places = (np.sin(np.pi / 2 * evenly) ** 2 * (len(ends) - 1)).round().astype(np.int64)
        # The margin keeps rounding from deciding, where many responses are equal to a threshold.
        thresholds = np.take_along_axis(ranked, places, axis=1) + 1e-4
        units = {"centre": centre, "scale": scale, "reading_bytes": np.array(READING_BYTES)}
        return {**filters._asdict(), "thresholds": thresholds, **units}

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> FilterBank:
        filters = Terms.load(arrays, self.filters, self.lookback, len(names))
        thresholds = stored(arrays, "thresholds", np.float64, self.filters, self.thresholds)
        centre, scale = (stored(arrays, name, np.float64, len(names)) for name in ("centre", "scale"))
        reading_bytes = int(stored(arrays, "reading_bytes", np.int64)) if "reading_bytes" in arrays else 4
        if reading_bytes not in (3, 4):
            raise FileError(f"a reading is kept in 3 or 4 bytes, not {reading_bytes}")
        return FilterBank(filters, thresholds, centre, scale, reading_bytes)

    def layout(self, fitted: FilterBank) -> Layout:
        return Layout("numbers", self.filters * self.thresholds)

    def taps(self, fitted: FilterBank) -> Taps:
        return fitted.taps

    def make_steps(self, fitted: FilterBank, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        assert rows.taps is not None
        return FrameBuffers(fitted.add_indicators(steps, rows.taps))

    def fuse_steps(self, fitted: FilterBank, weights: Array, offsets: Array) -> FusedSteps:
        return LevelScores(fitted, weights.reshape(self.filters, self.thresholds, -1), offsets).add_steps


def _random_filters(count: int, dilations: list[int], columns: int, random: np.random.Generator) -> Terms:
    """Some filters are low-pass, and see levels. The rest have decaying taps that sum to 0, and see changes."""
    groups = ceil_div(count, _GROUP)
    group = np.arange(count) // _GROUP
    mixed = min(columns, max(2, ceil_div(2 * columns, groups)))
    read = dealt_columns(groups, mixed, columns, random)[group]
    spacing = np.array(dilations)[group * len(dilations) // groups]

    noise = random.normal(size=(count, _TAPS + 4))
    smooth = np.lib.stride_tricks.sliding_window_view(noise, 5, axis=1).sum(axis=2)
    fading = noise[:, :_TAPS] * np.exp(-np.arange(_TAPS) * random.uniform(0, 2 / 3, (count, 1)))
    taps = np.where(random.random((count, 1)) < _SMOOTH_SHARE, smooth, fading - fading.mean(axis=1, keepdims=True))
    used = (random.random((count, mixed)) < 1 / mixed) | (np.arange(mixed) == random.integers(mixed, size=(count, 1)))
    weights = (random.normal(size=(count, mixed)) * used)[:, :, None] * taps[:, None, :]
    weights /= np.sqrt(np.square(weights).sum(axis=(1, 2), keepdims=True))
    lags = np.tile(np.arange(_TAPS), mixed) * spacing[:, None]
    return Terms(lags, np.repeat(read, _TAPS, axis=1), weights.reshape(count, -1))
