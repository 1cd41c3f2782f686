"""The scores of a log's frames, with no windows."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.steps import StepTable
from framefold.engine.frame_feed import feed_for
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import Piece
from framefold.engine.settings import Sequence
from framefold.engine.slots import Slots
from framefold.errors import RecipeError, whole
from framefold.io.logs.reading import read
from framefold.io.rejections import OnRejected, handler
from framefold.io.tables import RawRows
from framefold.parts import Array
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.ingest import Ingest
from framefold.pipeline.replay import LogBatch, Replayer


class _Scoring(NamedTuple):
    """What a `Replayer` pushes to."""

    ingest: Ingest

    def push(self, batch: pa.RecordBatch) -> None:
        self.ingest.push(RawRows.of_batch(batch))


def frame_scores(
    pipeline: Pipeline, branch: int, data: Any, plugins: Iterable[object], on_rejected: OnRejected | None
) -> Array:
    branch = whole("branch", branch, 0, len(pipeline.branches) - 1)
    fitted_scorer, recipe = pipeline.branches[branch].fitted_scorer, pipeline.recipe.with_rules(())
    if fitted_scorer.part is None:
        raise RecipeError(f'score_frames: the accumulator "{recipe.branches[branch].accumulator.kind}" has no scorer.')
    frames = fitted_scorer.fitted_frames
    if frames.reads_rows_alone and not (recipe.input.burst or recipe.transforms):  # keys and times make no difference
        recipe = recipe.model_copy(update={"input": type(recipe.input)(), "window": Sequence()})
    slots, blocks = Slots(), [np.empty((0, len(pipeline.classes)))]
    replayer = Replayer(handler(on_rejected))
    ingest = Ingest(slots, recipe, pipeline.row_schema, on_rejected=replayer.stream_callback)
    steps = StepTable()
    buffers = PieceBuffers(sum(pipeline.row_schema.frame_widths.values()), pipeline.frame_cells)
    made_frames = frames.add_steps(steps, feed_for(slots, "frames", frames).add_steps(steps, buffers))

    def score(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            buffers.set(piece)
            steps.run()
            made = made_frames.values.rows
            usable = frames.usable(made, fitted_scorer.missing)
            where = slice(None) if usable is None else usable
            blocks.append(np.zeros((len(made), len(pipeline.classes))))
            if len(made := made[where]):
                blocks[-1][where] = pipeline.branches[branch].widened(fitted_scorer.read(made, "scores"))

    ingest.hand_pieces_to(score)
    needs = recipe.for_messages(pipeline.row_schema.needs(recipe))
    scoring = _Scoring(ingest)
    chunks = read(
        data,
        needs,
        settings=recipe.log,
        time_unit=recipe.input.time_unit,
        plugins=plugins,
        on_rejected=replayer.reject_unreadable,
    )
    for chunk in chunks:
        replayer.push(scoring, LogBatch.of(chunk))
    ingest.close(None)
    return np.concatenate(blocks)
