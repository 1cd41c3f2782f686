"""Scoring a level that training never had as very rare, where a classifier would take it as missing."""

import numpy as np

from framefold._support.kernels import Doubles2, Ints2, Longs
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.pipeline.frames import FittedFrames
from framefold.pipeline.scorer import FittedScorer

UNSEEN_SCORE = -20.0
"""As of one row in 500 million. It does not follow the size of training, so that a fold's model gives the same."""


class UnseenScorer(FittedScorer):
    def __init__(self, known: FittedScorer, frames: FittedFrames) -> None:
        """The frames are those of `known`, with unseen levels."""
        vars(self).update(vars(known))
        self.fitted_frames, self._known = frames, known

    def add_steps(self, steps: StepTable, frames: Buffer, reads: str) -> Buffer:
        levels = np.array(self._known.fitted_frames.layout.levels, np.int64)
        known, scores = frames.like(), Buffer.empty(np.float64, len(self.classes))
        steps.add(_make_missing, frames, levels, known)
        steps.add(_penalise, self._known.add_steps(steps, known, reads), frames, levels, scores)
        return scores


@step
def _make_missing(frames: Ints2, levels: Longs, out: Grows[Ints2]) -> None:
    known = resized(out, len(frames))
    for i in range(len(frames)):
        for column in range(len(levels)):
            known[i, column] = frames[i, column] if frames[i, column] < levels[column] else -1


@step
def _penalise(given: Doubles2, frames: Ints2, levels: Longs, out: Grows[Doubles2]) -> None:
    scores = resized(out, len(frames))
    for i in range(len(frames)):
        unseen = 0
        for column in range(len(levels)):
            unseen += frames[i, column] == levels[column]
        for c in range(scores.shape[1]):
            scores[i, c] = given[i, c] + UNSEEN_SCORE * unseen
