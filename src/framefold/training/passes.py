"""Passes over a corpus, through the same engine that streams use."""

from collections.abc import Iterator, Sequence

import numpy as np

from framefold.deciding.folding import Folder
from framefold.deciding.pipeline import Pipeline
from framefold.deciding.tracks import FittedFrames
from framefold.parts import Array, Decisions
from framefold.training.corpus import Corpus
from framefold.windows.engine import Due, Engine, Feed, Track
from framefold.windows.settings import Window
from framefold.windows.slots import Slots


def _one_slot() -> Slots:
    slots = Slots()
    slots.extend(1)
    return slots


def frames_of(corpus: Corpus, framer: FittedFrames) -> Iterator[tuple[Array, Array]]:
    """Blocks of frames, with the row that each belongs to."""
    feed, first = Feed(_one_slot(), "frames", framer.source), 0
    for piece in corpus.pieces(max(256, 2**19 // framer.example().size)):
        frames, offsets = framer.make(*feed(piece))
        rows = np.arange(first, first + piece.rows.count)
        yield frames, rows if offsets is None else np.repeat(rows, np.diff(offsets))
        first += piece.rows.count


def windows_of(corpus: Corpus, window: Window, tracks: Sequence[Track], kept: Sequence[str] = ()) -> Iterator[Due]:
    engine = Engine(_one_slot(), window, tracks, kept)
    for piece in corpus.pieces(engine.piece_rows):
        yield from (due for due in engine.fold(piece) if len(due.tape.windows))


def side_by_side(corpus: Corpus, windows: Sequence[Window], tracks: Sequence[Track]) -> Iterator[tuple[int, Due]]:
    """Several kinds of window, all in one unit, for the cost of scoring once. Each comes with its kind's index."""
    engines = [Engine(_one_slot(), window, tracks) for window in windows]
    for piece in corpus.pieces(engines[0].piece_rows):
        weighed = engines[0].weigh(engines[0].feed(piece))
        for i, engine in enumerate(engines):
            yield from ((i, due) for due in engine.fold(piece, weighed) if len(due.tape.windows))


def decision_blocks(corpus: Corpus, pipeline: Pipeline, window: Window) -> Iterator[Decisions]:
    """Rules that are not `judged` are left out."""
    folder = Folder(_one_slot(), pipeline.keeping(lambda rule: rule.part.judged), window)
    for piece in corpus.pieces(folder.engine.piece_rows):
        yield from folder.fold(piece)


def decisions_of(corpus: Corpus, pipeline: Pipeline, window: Window) -> Decisions | None:
    """What a replay would decide, or None if no window ends."""
    blocks = list(decision_blocks(corpus, pipeline, window))
    return Decisions.join(blocks) if blocks else None
