"""How rare a window's tokens or levels are, in a model that also reads numbers: `decisions.rarities`."""

from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles2, Longs, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.evidence import SumBuffers
from framefold.pipeline.branches import FittedBranch
from framefold.pipeline.fusing import add_spreading
from framefold.pipeline.unseen_levels import UNSEEN_SCORE


class Scored(NamedTuple):
    """A branch's finished scores, and the sums that they came from."""

    scores: Buffer
    sums: SumBuffers


class _Counts(NamedTuple):
    """Of `SumBuffers`."""

    frames: Longs
    offered: Longs


class _Block(NamedTuple):
    """Where a branch's columns start, and what its scores are."""

    first: int
    are_likelihoods: bool
    are_sums: bool
    of_tokens: bool


def add_rarities(steps: StepTable, branches: list[tuple[FittedBranch, Scored, Scored | None]]) -> Buffer:
    """Each branch comes with its scores, and with those of its `with_unseen` if that was tracked."""
    size = branches[0][1].scores.shape[0] + 1
    rarities = Buffer.empty(np.float64, size * len(branches))
    for place, (branch, known, with_unseen) in enumerate(branches):
        of_tokens = branch.settings.last_frames.makes == "tokens"
        block = _Block(place * size, branch.settings.gives_likelihoods, branch.sums, of_tokens)
        scores = add_spreading(steps, [(known.scores, known.sums.frames)])
        steps.add(_rate, block, scores, known.sums, rarities)
        if with_unseen:
            penalised = add_spreading(steps, [(with_unseen.scores, with_unseen.sums.frames)])
            steps.add(_count_unseen_levels, block, scores, penalised, with_unseen.sums.frames, rarities)
    return rarities


@step
def _rate(block: _Block, scores: Doubles2, counts: _Counts, results: Grows[Doubles2]) -> None:
    rarities = resized(results, len(scores))
    classes = scores.shape[1]
    for i in range(len(scores)):
        frames, offered = counts.frames[i], counts.offered[i]
        for c in range(classes):
            mean_score = scores[i, c] / max(frames, 1) if block.are_sums else scores[i, c]
            rarities[i, block.first + c] = -mean_score if frames and block.are_likelihoods else np.nan
        rarities[i, block.first + classes] = (offered - frames) / max(offered, 1) if block.of_tokens else 0.0


@step
def _count_unseen_levels(
    block: _Block, scores: Doubles2, penalised: Doubles2, frames: Longs, rarities: Out[Doubles2]
) -> None:
    """Each has lowered the penalised scores by the same amount."""
    for i in range(len(scores)):
        best = 0
        for c in range(scores.shape[1]):  # a class that is ruled out has no score to lower
            best = c if scores[i, c] > scores[i, best] else best
        unseen = (penalised[i, best] - scores[i, best]) / UNSEEN_SCORE
        rarities[i, block.first + scores.shape[1]] = unseen / max(frames[i], 1) if block.are_sums else unseen
