"""From a piece to the rows that one branch's frames read, with the earlier rows and the state that they declare."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Longs
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold._support.steps.moving import take_columns
from framefold.engine.arrival_buffers import Text
from framefold.engine.lookback import Lookback
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import ROW, STARTS_MESSAGE
from framefold.engine.reshaping import add_frames_as_rows
from framefold.engine.runs import RunFinder, RunState
from framefold.engine.slots import Slots
from framefold.engine.text_feed import FrameInput as FrameInput
from framefold.engine.text_feed import TextFeed, TextFrameMaker, Wanted
from framefold.parts import Array, Taps
from framefold.parts.buffers import FrameBuffers, RowBuffers, longs

_FRAMES_ALONE = Wanted()


class Feed(Protocol):
    """Turns a piece into the rows that one branch's frames read."""

    def add_steps(self, steps: StepTable, piece: PieceBuffers) -> FrameInput:
        """The steps must be run on every piece, in order."""


class FrameMaker(TextFrameMaker, Protocol):
    """What the engine needs of fitted frames."""

    @property
    def earlier(self) -> "FrameMaker | None":
        """The frames before these in a chain."""

    @property
    def places(self) -> Array | None:
        """Where their columns are among the numbers of a row; None for all of them."""

    @property
    def width(self) -> int:
        """How many columns they read."""

    @property
    def once_a_message(self) -> bool:
        """Whether they read only columns that have one value for a whole burst."""

    @property
    def taps(self) -> Taps | None: ...

    def add_steps(self, steps: StepTable, given: FrameInput) -> FrameBuffers:
        """The frames of the piece's rows."""


def feed_for(slots: Slots, name: str, frames: FrameMaker, wanted: Wanted = _FRAMES_ALONE) -> Feed:
    if wanted.locates or frames.part.closes_runs:
        return TextFeed(slots, name, frames, wanted)
    earlier = feed_for(slots, f"{name}/earlier", frames.earlier) if frames.earlier else None
    return FrameFeed(slots, name, frames, earlier)


def feeds_for(slots: Slots, each_track: Sequence[FrameMaker], wanted: Wanted = _FRAMES_ALONE) -> list[Feed]:
    """Tracks that have the same frames share a feed, and so its state."""
    feeds: dict[FrameMaker, Feed] = {}
    for place, frames in enumerate(each_track):
        if frames not in feeds:
            feeds[frames] = feed_for(slots, f"branch{place}", frames, wanted)
    return [feeds[frames] for frames in each_track]


def lookbacks_of(feeds: Sequence[Feed]) -> Iterator[Lookback]:
    """With those of the earlier frames in their chains."""
    for feed in dict.fromkeys(feeds):
        link: Feed | None = feed
        while isinstance(link, FrameFeed):
            if link.lookback:
                yield link.lookback
            link = link.earlier


class FrameFeed:
    """The usual feed. It picks the columns, adds the earlier rows, and runs any earlier frames of a chain."""

    def __init__(self, slots: Slots, name: str, frames: FrameMaker, earlier: Feed | None) -> None:
        """`earlier` feeds the frames before these in a chain."""
        part = frames.part
        self._frames, self.earlier = frames, earlier
        self._texts = [f"text/{column}" for column in part.inputs] if part.reads == "text" else []
        looks_back = part.lookback or part.stride > 1 or frames.taps
        self.lookback = Lookback(slots, name, part, frames.width, frames.taps) if looks_back else None
        self._state = RunState(slots, f"{name}/state", frames.state_size) if frames.state_size else None
        if self._state:
            self._runs = RunFinder(slots)

    def add_steps(self, steps: StepTable, piece: PieceBuffers) -> FrameInput:
        if self.earlier and self._frames.earlier:
            made = self._frames.earlier.add_steps(steps, self.earlier.add_steps(steps, piece))
        elif self._frames.once_a_message:  # as if earlier frames had picked the first samples
            made = FrameBuffers(piece.numbers.like())
            steps.add(_pick_first_samples, piece.numbers, piece.texts[STARTS_MESSAGE], made.values, made.offsets)
        else:
            return self._of_rows(steps, piece)
        given = self._of_rows(steps, add_frames_as_rows(steps, piece, made.values, made.offsets))
        return given._replace(offsets=add_chaining(steps, made.offsets, given.offsets))

    def _of_rows(self, steps: StepTable, piece: PieceBuffers) -> FrameInput:
        given = self._laid_out(steps, piece)
        if self._state is None:
            return given
        assert given.rows is not None
        runs = self._runs.add_for_elements(steps, piece)
        state = self._state.add_loading(steps, runs.table)
        rows = replace(given.rows, times=longs(), state=state, run=longs())
        for of_elements, of_frames in ((piece.times, rows.times), (runs.run, rows.run)):
            steps.add(_pick_for_frames, of_elements, piece.marks, given.offsets or longs(), of_frames)
        made = self._frames.add_steps(steps, given._replace(rows=rows))
        self._state.add_storing(steps, runs.table, state)
        return FrameInput(None, made.offsets, made.values)

    def _laid_out(self, steps: StepTable, piece: PieceBuffers) -> FrameInput:
        numbers = piece.numbers
        places = np.empty(0, np.int64) if self._texts else self._frames.places
        if places is not None and (len(places) or numbers.shape[0]):
            numbers = Buffer.empty(np.float64, len(places))
            steps.add(take_columns, piece.numbers, places, numbers)
        if self._texts or self.lookback is None:
            return FrameInput(RowBuffers(numbers, tuple(piece.texts[name] for name in self._texts)), None)
        return FrameInput(*self.lookback.add_steps(steps, piece, numbers))


def add_chaining(steps: StepTable, first: Buffer | None, second: Buffer | None) -> Buffer:
    """Where each row's frames start, from the offsets of two stages of which the second takes what the first gives."""
    if first is None or second is None:
        return first or second or longs()
    offsets = longs()
    steps.add(_chain, first, second, offsets)
    return offsets


@step
def _pick_first_samples(numbers: Doubles2, firsts: Text, picks: Grows[Doubles2], out_offsets: Grows[Longs]) -> None:
    picked = resized(picks, len(numbers))
    offsets = resized(out_offsets, len(numbers) + 1)
    count = 0
    offsets[0] = 0
    for row in range(len(numbers)):
        if firsts.ends[row] > firsts.starts[row]:
            for column in range(numbers.shape[1]):
                picked[count, column] = numbers[row, column]
            count += 1
        offsets[row + 1] = count
    resized(picks, count)


@step
def _chain(first: Longs, second: Longs, chained: Grows[Longs]) -> None:
    offsets = resized(chained, len(first) if len(first) else len(second))
    for row in range(len(offsets)):
        start = first[row] if len(first) else row
        offsets[row] = second[start] if len(second) else start


@step
def _pick_for_frames(values: Longs, marks: Bytes, offsets: Longs, picks: Grows[Longs]) -> None:
    """Of a value for each element, those of the rows that end a frame."""
    picked = resized(picks, len(values))
    count = 0
    row = 0
    for element in range(len(marks)):
        if marks[element] & ROW:
            picked[count] = values[element]
            count += not len(offsets) or offsets[row + 1] > offsets[row]
            row += 1
    resized(picks, count)
