"""The rows for frames that close runs, or that are asked where in its run's text each frame lies."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Flags, Longs, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.byte_rows import TextArrays
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CUT, ENDS, ROW
from framefold.engine.reshaping import ElementArrays
from framefold.engine.slots import Slots
from framefold.engine.transform_stage import add_null_texts
from framefold.parts import Frames
from framefold.parts.buffers import RowBuffers, longs


class FrameInput(NamedTuple):
    """The rows that a piece's frames are to be made from, or the frames if they had to be made in order."""

    rows: RowBuffers | None
    offsets: Buffer | None
    """Where the frames of each of the piece's rows start. None or empty if each has one."""
    made: Buffer | None = None
    characters: Buffer | None = None
    """int64 (frames, 2), if they were asked for: where each frame starts and ends in its run's text."""


class Wanted(NamedTuple):
    """What a stream's window asks of its frames."""

    locates: bool = False
    whole_runs: bool = False
    """Whether a run is decided only when it ends."""


class TextFrameMaker(Protocol):
    """What this feed needs of fitted frames."""

    @property
    def part(self) -> Frames: ...

    @property
    def state_size(self) -> int: ...

    def add_carrying(self, steps: StepTable, rows: RowBuffers) -> FrameInput:
        """All the steps that use the state."""

    def add_locating(self, steps: StepTable, rows: RowBuffers) -> FrameInput:
        """The frames, with their `characters`."""


class TextFeed:
    """A key's state is changed in place, as it can be far larger than a piece of text."""

    def __init__(self, slots: Slots, name: str, frames: TextFrameMaker, wanted: Wanted) -> None:
        self._frames, self._closes = frames, frames.part.closes_runs
        self._state = slots.array(f"{name}/state", np.float64, frames.state_size) if self._closes else None
        self._characters = slots.array("characters/seen", np.int64) if wanted.locates else None
        self._comes_again = slots.array(None, np.bool_) if self._closes and wanted.whole_runs else None

    def add_steps(self, steps: StepTable, piece: PieceBuffers) -> FrameInput:
        texts = tuple(piece.texts[f"text/{column}"] for column in self._frames.part.inputs)
        marks = Buffer.empty(np.uint8)
        rows = RowBuffers(Buffer.empty(np.float64, 0), texts, times=longs(), run=longs(), ticks=Buffer.empty(np.bool_))
        steps.add(_list_rows, piece, self._closes, rows, marks)
        if self._closes:
            rows = replace(rows, text=tuple(add_null_texts(steps, marks, text) for text in texts), state=self._state)
        if self._comes_again:
            rows.may_wait = Buffer.empty(np.bool_)
            steps.add(_mark_all_but_last, rows.run, self._comes_again, rows.may_wait)
        if self._characters is None:
            return self._frames.add_carrying(steps, rows)
        rows.positions = longs()
        steps.add(_count_characters, piece, texts[0], self._closes, self._characters, rows.positions)
        return self._frames.add_locating(steps, rows)


class _RowRoom(NamedTuple):
    numbers: Grows[Doubles2]
    times: Grows[Longs]
    run: Grows[Longs]
    ticks: Grows[Flags]


@step
def _list_rows(piece: ElementArrays, closes: bool, room: _RowRoom, mark_room: Grows[Bytes]) -> None:
    """The rows and, for frames that close runs, a tick for each end of a run."""
    wanted = CUT | ROW | ENDS if closes else ROW
    count = 0
    for mark in piece.marks:
        count += (mark & wanted & CUT != 0) + (mark & ROW) + (mark & wanted & ENDS != 0)
    resized(room.numbers, count)
    times = resized(room.times, count)
    run = resized(room.run, count)
    ticks = resized(room.ticks, count)
    marks = resized(mark_room, count)
    at = np.uint64(0)
    for element in range(len(piece.marks)):
        for event in (CUT, ROW, ENDS):
            if piece.marks[element] & wanted & event:
                times[at] = piece.times[element]
                run[at] = piece.slots[element]
                ticks[at] = event != ROW
                marks[at] = event
                at += np.uint64(1)


@step
def _mark_all_but_last(run: Longs, comes_again: Out[Flags], results: Grows[Flags]) -> None:
    """Of each key's rows. `comes_again` is all false between pieces."""
    flags = resized(results, len(run))
    for row in range(len(run) - 1, -1, -1):
        slot = np.uint64(run[np.uint64(row)])
        flags[np.uint64(row)] = comes_again[slot]
        comes_again[slot] = True
    for key in run:
        comes_again[np.uint64(key)] = False


@step
def _count_characters(
    piece: ElementArrays, text: TextArrays, closes: bool, seen: Out[Longs], results: Grows[Longs]
) -> None:
    """For each row and tick of `_list_rows`, how many characters its run has had before it."""
    positions = resized(results, 3 * len(piece.marks))
    are_lists = len(text.lists) > 0
    row = 0
    count = 0
    for element in range(len(piece.marks)):
        slot = piece.slots[element]
        for event in (CUT, ROW, ENDS):
            if not piece.marks[element] & event:
                continue
            positions[count] = seen[slot]
            count += closes or event == ROW
            if event != ROW:
                seen[slot] = 0
                continue
            characters = 0
            for string in range(text.lists[row] if are_lists else row, text.lists[row + 1] if are_lists else row + 1):
                for at in range(text.starts[string], text.ends[string]):
                    characters += text.data[np.uint64(at)] & 0xC0 != 0x80
            seen[slot] += characters
            row += 1
    resized(results, count)
