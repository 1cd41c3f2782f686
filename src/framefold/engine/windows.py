"""From pieces of ordered elements to what each finished window adds up to."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Ints, Longs
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, step
from framefold._support.steps.moving import has_rows
from framefold.engine.character_spans import CharacterSpans
from framefold.engine.closings import add_closings, add_empty_closings
from framefold.engine.evidence import Evidence, SumBuffers, Sums
from framefold.engine.frame_feed import FrameMaker
from framefold.engine.grid import Grid
from framefold.engine.kept import LastValues
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CLOSING, ROW
from framefold.engine.retained import Alone, Retained
from framefold.engine.schedule import Plan, Schedule
from framefold.engine.settings import Row, Window
from framefold.engine.slots import Slots
from framefold.engine.soundness import check_schedule
from framefold.engine.totals import Totals
from framefold.parts import Array
from framefold.parts.decision_buffers import KeptColumns

_CACHED_NUMBERS = 2**17
"""How many float64 one stage may write before the next reads them."""


class Track(Protocol):
    """What the engine needs of a branch: what to do with its evidence."""

    example: Array
    """The evidence of one frame."""
    width: int
    """How wide the totals are, or for codes, how many there are."""
    maxima: int
    """How many of the last columns combine by their maximum."""
    adds_scores: bool
    cap: float
    """How far below its greatest column a frame's others may lie, or 0 for any."""
    retains: bool
    """Whether windows are wanted frame by frame rather than as totals."""
    row_numbers: int
    """The most numbers that a row becomes on its way."""

    @property
    def frames(self) -> FrameMaker: ...


class EndedWindows(NamedTuple):
    windows: Array
    sums: list[Sums]
    """For each track."""
    kept: dict[str, Any]


class EndedBuffers(NamedTuple):
    """The windows of one plan."""

    plan: Plan
    sums: list[SumBuffers]
    kept: KeptColumns | None
    characters: tuple[Buffer, ...] | None
    """Where each starts, ends and is cut in its run's text."""

    def get(self) -> EndedWindows:
        """A copy."""
        kept = self.kept.get() if self.kept else {}
        return EndedWindows(self.plan.windows.copy(), [sums.get() for sums in self.sums], kept)


class WindowEngine:
    """The second half of the engine: it adds the evidence of each track to its key's windows."""

    def __init__(
        self,
        slots: Slots,
        window: Window,
        tracks: Sequence[Track],
        kept: dict[str, pa.DataType] | None = None,
        locates: bool = False,
    ) -> None:
        """`kept` has each kept column's type. If it `locates` its windows, evidence must have its `characters`."""
        self.grid = grid = Grid.of(window)
        self.piece_rows = _piece_rows(tracks)
        self.schedule = Schedule(slots, grid, min([4096, *(_most_windows(grid, track) for track in tracks)]))
        self._tracks = tracks
        self._closes = [track.frames.part.closes_runs for track in tracks]
        self._spans = CharacterSpans(slots, grid) if locates else None
        # A row that is a window alone leaves nothing behind, so all keys can use one place.
        self._shared = isinstance(window, Row) and not any(self._closes)
        home = Slots() if self._shared else slots
        self._stores = [self._store(home, f"branch{i}/totals", track) for i, track in enumerate(tracks)]
        home.extend(int(self._shared))
        self._owned = slots, home  # a `SlotBytes` has only a weak reference to its `Slots`
        self._kept = LastValues(slots, kept, self.schedule) if kept else None

    def _store(self, slots: Slots, name: str, track: Track) -> Totals | Retained | Alone:
        if not track.retains:
            return Totals(slots, name, self.grid.panes, track.width, track.maxima, track.cap)
        if self._shared:
            return Alone(slots, name, self.grid.panes)
        return Retained(slots, name, self.grid.panes, track.example)

    @contextmanager
    def each_plan(self, steps: StepTable, piece: PieceBuffers, evidence: Sequence[Evidence]) -> Iterator[EndedBuffers]:
        """Add a piece, with each track's evidence, to its keys' open windows.

        What is added within runs for each plan in which a window, a pane or a run ends.
        """
        first_frames, slots = evidence[0].first_frames, Buffer.empty(np.int32)
        closed = piece
        if any(self._closes):
            closed = add_closings(steps, piece)
            given_by = zip(evidence, self._closes, strict=True)
            evidence = [each if closes else add_empty_closings(steps, closed, each) for each, closes in given_by]
        located = evidence[0].characters
        spans = self._spans.add_lifting(steps, located) if self._spans and located else None
        steps.add(_find_unit_slots, closed.slots, closed.marks, piece.numbers, first_frames, self._shared, slots)
        with self.schedule.each_plan(steps, closed, first_frames) as plan:
            stores = zip(self._stores, evidence, strict=True)
            sums = [store.add_steps(steps, plan, slots, given, self._shared) for store, given in stores]
            characters = self._spans.add_steps(steps, plan, slots, spans) if self._spans and spans else None
            with steps.when(has_rows, plan.events):
                kept = self._kept.add_finding(steps, piece, plan.windows) if self._kept else None
                yield EndedBuffers(plan, sums, kept, characters)
        if self._kept:
            self._kept.add_storing(steps, piece)

    def check_restored(self, keys: int, types: Mapping[str, pa.DataType]) -> None:
        check_schedule(self.schedule, keys)
        for track, store in zip(self._tracks, self._stores, strict=True):
            if isinstance(store, Retained):
                store.check_restored(keys, track.width)
            elif isinstance(store, Totals):
                store.check_restored(keys, of_codes=track.example.ndim == 1, of_scores=track.adds_scores)
        if self._kept:
            self._kept.check_restored(keys, types)


def _piece_rows(tracks: Sequence[Track]) -> int:
    """Few enough to stay in the cache."""
    row_numbers = max([1, *(track.row_numbers for track in tracks)])
    return max([min(_CACHED_NUMBERS // row_numbers, 16384), *(track.frames.part.block for track in tracks)])


def _most_windows(grid: Grid, track: Track) -> int:
    """How many windows to finish at once, so that what they hold stays small."""
    if not track.retains:
        return max(16, _CACHED_NUMBERS // max(track.width, track.row_numbers))
    if not grid.hop or (grid.size and not grid.panes):  # they do not overlap, so they hold no more than came in
        return 4096
    return 16 if grid.by_time or not grid.size else max(1, 2**25 // (grid.size * track.example.nbytes))


@step
def _find_unit_slots(
    slots: Ints, marks: Bytes, rows: RowBytes, first_frames: Longs, is_shared: bool, unit_slots: Grows[Ints]
) -> None:
    units = resized(unit_slots, first_frames[-1] if len(first_frames) else len(slots))
    if len(rows) == len(slots) and not len(first_frames) and not is_shared:
        move_bytes(units, 0, slots, 0, units.nbytes)
        return
    row = 0
    unit = 0
    for element in range(len(slots)):
        if marks[element] & (ROW | CLOSING):
            row += 1
            end = first_frames[row] if len(first_frames) else row
            while unit < end:
                units[unit] = 0 if is_shared else slots[element]
                unit += 1
    resized(unit_slots, unit)
