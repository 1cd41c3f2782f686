"""Windows overlap, and time must be counted once. So each window gets a *tile*: its own share of its run."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from framefold.engine.grid import Grid
from framefold.evaluation.events.grouping import differs, firsts_and_lasts, ranks
from framefold.parts import Array

_UNITS = ("row", "frame", "char")


class Edges(NamedTuple):
    start: Array
    end: Array


class Tiles:
    """Each array has an item for each of the `decisions`, which are in order of key, and then as they came."""

    def __init__(self, decisions: pa.Table, grid: Grid) -> None:
        names = decisions.column_names
        keys = ranks(decisions["key"]) if "key" in names else np.zeros(len(decisions), np.int64)
        order = np.argsort(keys, kind="stable")
        self.decisions, self.grid = decisions.take(order), grid
        self.key = np.cumsum(differs(keys[order])) - 1
        self.unit = "frame" if grid.by_frames else "row"
        self.windows = {unit: self._edges(unit) for unit in _UNITS if f"start_{unit}" in names}
        """The windows' own edges, in each unit that they have."""
        self.times = self._times() if "start_time" in names else None
        """The windows' own, in nanoseconds."""
        self.begins_run = self._find_runs()
        self.run = np.cumsum(self.begins_run) - 1
        self.edges = self._cut_at_edges() if grid.by_frames else self._cut_at_middles()
        """The tiles' edges, in the same units."""

    def offsets(self, unit: str) -> Array:
        """What to add to each window's positions, to lay all runs along one line with a step between them."""
        lengths = self.windows[unit].end[firsts_and_lasts(self.begins_run)[1]] + 1
        offsets: Array = (np.cumsum(lengths) - lengths)[self.run]
        return offsets

    def _edges(self, unit: str) -> Edges:
        return Edges(*(self.decisions[f"{edge}_{unit}"].fill_null(0).to_numpy() for edge in Edges._fields))

    def _times(self) -> Edges:
        columns = (self.decisions[f"{edge}_time"] for edge in Edges._fields)
        return Edges(*(each.cast(pa.timestamp("ns", each.type.tz)).cast(pa.int64()).to_numpy() for each in columns))

    def _find_runs(self) -> Array:
        """Only a run's first window starts at 0, unless windows grow from there."""
        start, end = self.windows[self.unit]
        grows = ~np.roll(self.decisions["complete"].to_numpy(), 1) & (end >= np.roll(end, 1))
        grows &= self.grid.least < self.grid.size or not self.grid.size
        if self.times:
            grows &= ~differs(self.times.start)
        begins: Array = differs(self.key) | (start < np.roll(start, 1)) | ((start == 0) & ~grows)
        return begins

    def _cuts(self) -> Array:
        """Where each tile starts: in the middle of its window's overlap with the one before.

        Windows that all start where their run does have just what is new in each.
        """
        start, end = self.windows[self.unit]
        return np.where(self.begins_run, start, (start + np.roll(end, 1)) // 2 if self.grid.size else np.roll(end, 1))

    def _until_next(self, cuts: Array, unit: str) -> Array:
        return np.where(np.roll(self.begins_run, -1), self.windows[unit].end, np.roll(cuts, -1))

    def _cut_at_middles(self) -> dict[str, Edges]:
        cuts = self._cuts()
        return {"row": Edges(cuts, self._until_next(cuts, "row"))}

    def _cut_at_edges(self) -> dict[str, Edges]:
        """A frame's row and characters are known only at the edge of a window, so each cut moves to the nearest."""
        offsets = self.offsets("frame")
        cuts, count = self._cuts() + offsets, len(offsets)
        known = np.concatenate([edge + offsets for edge in self.windows["frame"]])
        order = np.argsort(known, kind="stable")  # of a start and an end at one frame, the start is first
        known = known[order]
        after = np.searchsorted(known, cuts)
        before = np.maximum(after - 1, 0)
        cuts = np.where(cuts - known[before] < known[after] - cuts, known[before], known[after])
        starts = order[np.searchsorted(known, cuts)]
        ends = order[np.searchsorted(known, cuts, "right") - 1] if count else starts
        both = {unit: np.concatenate(edges) for unit, edges in self.windows.items()}
        return {unit: Edges(values[starts], self._until_next(values[ends], unit)) for unit, values in both.items()}
