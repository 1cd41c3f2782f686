"""The scores of a log's frames, with no windows."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from framefold.admit.entrance import Entrance
from framefold.admit.refusals import row_of
from framefold.deciding.pipeline import Pipeline
from framefold.errors import RecipeError, whole
from framefold.logs.reading import read
from framefold.parts import Array
from framefold.windows.engine import Feed
from framefold.windows.intake import Arrivals
from framefold.windows.order import Ordered
from framefold.windows.settings import Sequence
from framefold.windows.slots import Slots


def frame_scores(pipeline: Pipeline, branch: int, data: Any, plugins: Iterable[object]) -> Array:
    branch = whole("branch", branch, 0, len(pipeline.branches) - 1)
    reader, recipe = pipeline.branches[branch].reader, pipeline.recipe.with_rules(())
    if reader.scorer is None:
        raise RecipeError(f'score_frames: the accumulator "{recipe.branches[branch].accumulator.kind}" has no scorer.')
    frames = reader.framer.part
    if not frames.lookback and frames.stride == 1 and not recipe.input.burst:  # then keys and times make no difference
        recipe = recipe.model_copy(update={"input": type(recipe.input)(), "window": Sequence()})
    slots, blocks = Slots(), [np.empty((0, len(pipeline.classes)))]
    entrance, feed = Entrance(slots, recipe, pipeline.forms), Feed(slots, "frames", reader.framer.source)

    def score(ordered: Ordered, arrivals: Arrivals | None) -> None:
        for piece in entrance.intake.pieces(ordered, arrivals, entrance.door.types, 4096):
            made, _ = reader.framer.make(*feed(piece))
            usable = reader.framer.usable(made, reader.missing)
            where = slice(None) if usable is None else usable
            blocks.append(np.zeros((len(made), len(pipeline.classes))))
            if len(made := made[where]):
                blocks[-1][where] = reader.read(made, "scores")
        entrance.intake.tidy(ordered)

    for chunk in read(data, recipe.needs(), settings=recipe.log, time_unit=recipe.input.time_unit, plugins=plugins):
        with chunk.placing():
            arrivals, faults = entrance.door.admit(chunk.batch)
            score(entrance.take(arrivals, faults, partial(row_of, chunk.batch)), arrivals)
    score(entrance.intake.close(None), None)
    return np.concatenate(blocks)
