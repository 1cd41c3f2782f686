"""What the frames of one window bring to one branch, and its margin with some of them taken alone or left out.

Only the contracts of parts are used, so this works for any plugin. No float is subtracted from a total, so a huge or
infinite score spoils no other frame's weight.
"""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from framefold.engine.evidence import Sums
from framefold.engine.pieces import slices_of
from framefold.engine.slots import offsets_of
from framefold.engine.totals import cap_frames
from framefold.errors import PluginError
from framefold.parts import Array, Ragged, Summing
from framefold.pipeline.branches import FittedBranch
from framefold.training.dataset import Dataset
from framefold.training.passes import frames_of

Lead = Callable[[Array], Array]
"""From scores (windows, classes) to margins."""
_NUMBERS_AT_ONCE, _MOST_NUMBERS = 2**20, 2**26


def less(first: Any, second: Any) -> Array:
    """`first - second`, where two equal infinities cancel."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(first == second, 0.0, first - second)


def _all_but_each(combine: np.ufunc, totals: Array) -> Array:
    """For each row but the first and the last, all the other rows combined."""
    before = combine.accumulate(totals, axis=0)[:-2]
    after = combine.accumulate(totals[::-1], axis=0)[::-1][2:]
    others: Array = combine(before, after)
    return others


class Evidence:
    def __init__(
        self,
        branch: FittedBranch,
        dataset: Dataset,
        skip: int,
        lead: Lead,
        alter: Callable[[Array], Array] | None = None,
    ) -> None:
        """The first `skip` rows are only there to be looked back on. `alter` changes blocks of frames."""
        self.branch, self._lead = branch, lead
        fitted_frames, track = branch.fitted_scorer.fitted_frames, branch.track
        keeps_frames = fitted_frames.layout.kind != "numbers" or bool(fitted_frames.layout.names)
        values, rows, kept = [track.example[:0]], [np.empty(0, np.int64)], [fitted_frames.example()[:0]]
        for frames, owners in frames_of(dataset, fitted_frames):
            frames = alter(frames) if alter else frames
            usable = fitted_frames.usable(frames, branch.fitted_scorer.missing) if len(frames) else None
            used = owners >= skip if usable is None else usable & (owners >= skip)
            if used.any():
                values.append(track.lifted(frames[used]))
                rows.append(owners[used] - skip)
                kept += [frames[used]] if keeps_frames else []
        self._values, self.rows = self._capped(np.concatenate(values)), np.concatenate(rows)
        self.frames = np.concatenate(kept)
        """The frames themselves, unless they are numbers without names."""

    def _capped(self, values: Array) -> Array:
        if self.branch.track.cap and len(values) > 1:
            cap_frames(values, self.branch.track.cap)
        return values

    def margin_with(self, frames: Array) -> float:
        """With as many other frames in the place of its own."""
        other = copy(self)
        other._values = self._capped(self.branch.track.lifted(frames))
        return other._whole_margin()

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def margin(self) -> float:
        return self._whole_margin()

    def _whole_margin(self) -> float:
        return float(self._margins(self._added(np.zeros(len(self), np.int64), 1), np.array([len(self)]))[0])

    @property
    def affordable(self) -> int:
        """How many sets of frames can be left out in turn without taking long."""
        return max(16, _MOST_NUMBERS // max(1, self._values.size)) if self.branch.track.retains else 2**31

    def shares(self, sets: Array, count: int) -> tuple[Array, float] | None:
        """What each set of frames adds to the margin, and what is there without any, if those make up the margin."""
        if not len(self):
            return np.zeros(count), 0.0
        if not isinstance(self.branch.accumulator, Summing) or self.branch.track.maxima:
            return None
        try:
            with np.errstate(all="ignore"):
                alone = self._margins(self._added(sets, count + 1), np.full(count + 1, len(self)))
                weights, base = less(alone[:-1], alone[-1]), float(alone[-1])
                sizes = np.abs(alone[np.isfinite(alone)])
                if not np.isclose(weights.sum() + base, self.margin, 1e-9, 1e-9 * sizes.sum()):
                    return None
        except (PluginError, ArithmeticError, ValueError):  # a part may rely on totals being those of all its frames
            return None
        if self.branch.accumulator.reads == "features":  # a reading of zero is no natural base
            return weights + base * np.bincount(sets, minlength=count) / len(self), 0.0
        return weights, base

    def losses(self, sets: Array, count: int) -> Array:
        """What the margin loses without each set. Frames whose set is `count` are in none."""
        left = len(self) - np.bincount(sets, minlength=count)[:count]
        if self.branch.track.retains:
            parts = slices_of(count, max(1, _NUMBERS_AT_ONCE // max(1, self._values.size)))
            margins = [self._margins(self._without(sets, range(count)[part]), left[part]) for part in parts]
            return less(self.margin, np.concatenate([np.empty(0), *margins]))
        if not count:
            return np.empty(0)
        totals = self._added(sets + 1, count + 2)  # the first set is empty
        sums = self.branch.track.width - self.branch.track.maxima
        others = [_all_but_each(np.add, totals[:, :sums]), _all_but_each(np.maximum, totals[:, sums:])]
        return less(self.margin, self._margins(np.hstack(others), left))

    def _without(self, sets: Array, absent: Iterable[int]) -> Ragged:
        windows = [self._values[sets != each] for each in absent]
        return Ragged(np.concatenate(windows), offsets_of(np.array([len(window) for window in windows])))

    def _added(self, sets: Array, count: int) -> Any:
        """What the engine would give for a window of each set."""
        values, track = self._values, self.branch.track
        if track.retains:
            return Ragged(values[np.argsort(sets, kind="stable")], offsets_of(np.bincount(sets, minlength=count)))
        return track.totals_of(values, sets, count)

    def _margins(self, added: Any, frames: Array) -> Array:
        return self._lead(self.branch.finish(Sums(added, frames, frames)).scores) * self.branch.weight
