"""The features that `pooling` gives its classifier to learn from, written out for each window.

`pooling_marks` defines levels, excesses, contests, peaks, ramps and bowls.
"""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles2, Longs, Out, inline, kernel
from framefold._support.steps import Buffer, StepTable, step
from framefold.methods.accumulators.pooling_marks import BOUNDS, RIVALS, Marker, Marks, bowl, ramp, span_of
from framefold.parts import Array, Layout, Stretches
from framefold.parts.buffers import longs


class Places(NamedTuple):
    """Where each way to pool starts among the features. The shares come first, by threshold and then by column."""

    columns: int
    ramps: int
    bowls: int
    """They are laid out like the shares. Frames with no position have none."""
    excesses: int
    winners: int
    """For each column in a contest, how often it is the highest; and then how often each is the lowest."""
    peaks: int
    size: int

    @classmethod
    def of(cls, frames: Layout, thresholds: int, peaks: int) -> "Places":
        columns = frames.size - frames.ends_with_position
        shares = thresholds * columns
        placed = shares if frames.ends_with_position else 0
        sizes = [shares, placed, placed, columns, 2 * (columns - columns % RIVALS), peaks]
        return cls(columns, *np.cumsum(sizes).tolist())

    def layout(self, frames: Layout, peak_columns: Array) -> Layout:
        """There is a group for each way to pool each group of columns. Ramps and bowls are one way."""
        own = np.array(frames.groups or [0] * frames.size)[: self.columns]
        by_pool = [
            np.resize(own, self.ramps),
            np.resize(own, self.excesses - self.ramps),
            own,
            np.tile(own[: (self.peaks - self.winners) // 2], 2),
            own[peak_columns],
        ]
        groups = np.concatenate([each * len(by_pool) + pool for pool, each in enumerate(by_pool)])
        return Layout("numbers", self.size, groups=tuple(groups.tolist()))


class _Owners(NamedTuple):
    """Of `Stretches`."""

    windows: Longs
    starts: Longs
    stops: Longs


def features_of(blocks: Iterable[Stretches], windows: int, marker: Marker, width: int, places: Places) -> Array:
    """(windows, features), from frames of this width. The peaks have no ceiling yet."""
    totals = np.zeros((windows, places.size + BOUNDS))
    totals[:, places.peaks :] = -np.inf
    counts = np.zeros(windows, np.int64)
    steps, frames = StepTable(), Buffer.empty(np.float64, width)
    owners = SimpleNamespace(windows=longs(), starts=longs(), stops=longs())
    steps.add(_add_up, marker.add_steps(steps, frames), owners, places, totals, counts)
    for block in blocks:
        frames.rows = block.frames
        owners.windows.rows = block.windows
        owners.starts.rows = block.starts
        owners.stops.rows = block.stops
        steps.run()
    _finish(totals, counts, places.ramps, places.bowls, places.excesses, places.peaks)
    return totals[:, : places.size]


@inline
def _add_shares(marks: Marks, frame: int, places: Places, totals: Doubles2, window: int, start: int, by: float) -> None:
    """Add `by` for each threshold that a column is above, to the features from `start` on."""
    for threshold in range(places.ramps // places.columns):
        first = np.uint64(start + threshold * places.columns)
        level = np.uint8(threshold)
        for column in range(np.uint64(places.columns)):
            totals[np.uint64(window), first + column] += by if marks.levels[np.uint64(frame), column] > level else 0.0


@step
def _add_up(marks: Marks, owners: _Owners, places: Places, totals: Out[Doubles2], counts: Out[Longs]) -> None:
    contests = places.columns // RIVALS
    for i in range(len(owners.windows)):
        window = owners.windows[i]
        for frame in range(owners.starts[i], owners.stops[i]):
            counts[window] += 1
            position = marks.maxima[frame, marks.maxima.shape[1] - BOUNDS]
            by = 1.0
            for start in range(0, places.excesses, places.ramps):
                _add_shares(marks, frame, places, totals, window, start, by)
                by *= position
            for column in range(np.uint64(places.columns)):
                totals[window, np.uint64(places.excesses) + column] += marks.excesses[frame, column]
            for contest in range(2 * contests):
                totals[window, np.uint64(places.winners + RIVALS * contest + marks.winners[frame, contest])] += 1
            for peak in range(np.uint64(marks.maxima.shape[1])):
                at = np.uint64(places.peaks) + peak
                totals[window, at] = max(totals[window, at], marks.maxima[frame, peak])


@kernel
def _finish(totals: Out[Doubles2], counts: Longs, ramps: int, bowls: int, excesses: int, peaks: int) -> None:
    for window in range(len(totals)):
        span = span_of(totals, window)
        for share in range(excesses - bowls):
            total = totals[window, share]
            by_position = totals[window, ramps + share]
            totals[window, ramps + share] = ramp(span, total, by_position)
            totals[window, bowls + share] = bowl(span, total, by_position, totals[window, bowls + share])
        for feature in range(peaks):
            totals[window, feature] /= max(counts[window], 1)
