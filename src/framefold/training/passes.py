"""Passes over a dataset, through the same engine that streams use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from framefold._support.cores import cores
from framefold._support.steps import StepTable
from framefold._support.steps.moving import has_rows
from framefold._support.threads import in_parallel
from framefold.engine.frame_feed import Feed, FrameFeed, feed_for
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import ROW, Piece
from framefold.engine.settings import Limits, Window
from framefold.engine.slots import Slots
from framefold.engine.windows import EndedBuffers, EndedWindows, WindowEngine
from framefold.parts import Array, Decisions
from framefold.parts.decision_buffers import DecisionBuffers
from framefold.pipeline.decider import Decider
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.frames import FittedFrames
from framefold.pipeline.input_check.log import InputFault
from framefold.pipeline.tracks import CountingTrack
from framefold.pipeline.withholding import KeyText
from framefold.training.dataset import Dataset
from framefold.training.frame_store import FrameStore, StoredFeed

Result = TypeVar("Result")


def with_frame_store(dataset: Dataset, limits: Limits) -> Dataset:
    """The same dataset. Passes over it, or over parts of it, make each frame that is not `cheap` just once."""
    if dataset.frame_store:
        return dataset

    def make(frames: FittedFrames) -> Iterator[tuple[Array, Array]]:
        for made, counts in _made_anew(storing, frames):
            yield made.astype(frames.dtype, copy=False), counts

    storing = replace(dataset, frame_store=FrameStore(make, limits.training_bytes // 2), origins=None)
    return storing


def frames_of(dataset: Dataset, fitted_frames: FittedFrames) -> Iterator[tuple[Array, Array]]:
    """Blocks of frames, with the row that each belongs to."""
    first = 0
    for frames, counts in _made(dataset, _feed(dataset, one_slot(), "frames", fitted_frames), fitted_frames):
        yield frames, np.repeat(np.arange(first, first + len(counts)), counts)
        first += len(counts)


def _made_anew(dataset: Dataset, frames: FittedFrames) -> Iterator[tuple[Array, Array]]:
    """Where no row depends on another, the workers share the pieces."""

    def made_of(pieces: Iterable[Piece]) -> Iterator[tuple[Array, Array]]:
        return _made(dataset, _making_feed(dataset, one_slot(), "frames", frames), frames, pieces)

    pieces = dataset.pieces(_piece_rows(frames))
    if frames.earlier or not frames.reads_rows_alone:
        yield from made_of(pieces)
        return
    while some := list(islice(pieces, 2 * cores())):
        yield from chain.from_iterable(in_parallel(lambda piece: list(made_of([piece])), some))


def _made(
    dataset: Dataset, feed: Feed, frames: FittedFrames, pieces: Iterable[Piece] | None = None
) -> Iterator[tuple[Array, Array]]:
    """Blocks of frames, with how many each row has: of these pieces, or else of all."""
    steps, piece = StepTable(), dataset.piece_buffers()
    made = frames.add_steps(steps, feed.add_steps(steps, piece))
    steps.pause()
    for _ in _pauses(steps, piece, dataset.pieces(_piece_rows(frames)) if pieces is None else pieces):
        offsets = made.offsets.rows if len(made.offsets) else np.arange(len(made.values) + 1)
        if frames.part.closes_runs:  # what the end of a run gives goes with its last row
            offsets = offsets[np.append(piece.marks.rows == ROW, True)]
        counts = np.diff(offsets)
        yield made.values.copy(), counts


def _pauses(steps: StepTable, piece: PieceBuffers, pieces: Iterable[Piece]) -> Iterator[None]:
    """Run a table on each piece, yielding at each pause."""
    for each in pieces:
        piece.set(each)
        yield from steps.pauses()


def windows_of(
    dataset: Dataset, window: Window, tracks: Sequence[CountingTrack], kept: dict[str, Any] | None = None
) -> Iterator[EndedWindows]:
    return (ended.get() for _, ended in _side_by_side(dataset, [window], tracks, kept, lambda _, ended: ended))


def side_by_side(dataset: Dataset, windows: Sequence[Window], pipeline: Pipeline) -> Iterator[tuple[int, Decisions]]:
    """Several kinds of window, all in one unit, for the cost of scoring once.

    The decisions are those before any rule. Each block comes with its kind's index.
    """

    def add_deciding(steps: StepTable, ended: EndedBuffers) -> DecisionBuffers:
        return pipeline.add_steps(steps, ended.plan.windows, ended.sums)

    return ((i, made.get()) for i, made in _side_by_side(dataset, windows, pipeline.tracks, None, add_deciding))


def _side_by_side(
    dataset: Dataset,
    windows: Sequence[Window],
    tracks: Sequence[CountingTrack],
    kept: dict[str, Any] | None,
    add_result: Callable[[StepTable, EndedBuffers], Result],
) -> Iterator[tuple[int, Result]]:
    """The buffers of a result hold it only until the next is asked for."""
    steps, piece, slots = StepTable(), dataset.piece_buffers(), one_slot()
    engines = [WindowEngine(one_slot(), window, tracks, kept) for window in windows]
    inputs = [feed.add_steps(steps, piece) for feed in _feeds(dataset, slots, tracks)]
    by_frames = bool(engines[0].grid.by_frames)
    evidence = [track.add_steps(steps, given, by_frames) for track, given in zip(tracks, inputs, strict=True)]
    due: list[tuple[int, Result]] = []
    for i, engine in enumerate(engines):
        with engine.each_plan(steps, piece, evidence) as ended, steps.when(has_rows, ended.plan.windows):
            steps.add(due.append, (i, add_result(steps, ended)))
            steps.pause()
    for _ in _pauses(steps, piece, dataset.pieces(engines[0].piece_rows)):
        yield due.pop()


def decision_blocks(
    dataset: Dataset, pipeline: Pipeline, window: Window, input_faults: list[InputFault] | None = None
) -> Iterator[Decisions]:
    """Rules that are not `judged` are left out. At the end, what was unlike training is added to `input_faults`."""
    pipeline, slots = pipeline.keeping(lambda rule: rule.part.judged), one_slot()
    if pipeline.spans_runs:
        slots.extend(int(dataset.keys.max(initial=0)))
    key_text = KeyText(lambda windows: dataset.keys[dataset.runs[windows["last"]]], dataset.key_text)
    feeds = _feeds(dataset, slots, pipeline.tracks_for_rules)
    decider = Decider(slots, pipeline, window, feeds, key_text, kept=dataset.kept_types)
    steps, piece = StepTable(), dataset.piece_buffers()
    with decider.each_block(steps, piece) as decisions:
        steps.pause()
    for _ in _pauses(steps, piece, dataset.pieces(decider.engine.piece_rows, pipeline.spans_runs)):
        yield decisions.get()
    if input_faults is not None:
        input_faults += decider.input_faults


def decisions_of(dataset: Dataset, pipeline: Pipeline, window: Window) -> Decisions | None:
    """What a replay would decide, or None if no window ends."""
    blocks = list(decision_blocks(dataset, pipeline, window))
    return Decisions.join(blocks) if blocks else None


def one_slot() -> Slots:
    """A dataset's runs come one after another, so they can all use one slot."""
    slots = Slots()
    slots.extend(1)
    return slots


def _piece_rows(frames: FittedFrames) -> int:
    return max(256, 2**19 // frames.example().size)


def _feeds(dataset: Dataset, slots: Slots, tracks: Sequence[CountingTrack]) -> list[Feed]:
    return [_feed(dataset, slots, f"branch{i}", track.frames) for i, track in enumerate(tracks)]


def _feed(dataset: Dataset, slots: Slots, name: str, frames: FittedFrames) -> Feed:
    if dataset.frame_store is None or frames.part.cheap or frames.part.closes_runs:
        return _making_feed(dataset, slots, name, frames)
    rows = np.arange(len(dataset)) if dataset.origins is None else dataset.origins
    return StoredFeed(dataset.frame_store.get(frames), rows, frames.layout)


def _making_feed(dataset: Dataset, slots: Slots, name: str, frames: FittedFrames) -> Feed:
    earlier = _feed(dataset, slots, f"{name}/earlier", frames.earlier) if frames.earlier else None
    return FrameFeed(slots, name, frames, earlier) if earlier else feed_for(slots, name, frames)
