"""A vote for each frame's best class."""

from typing import ClassVar, Literal

import numpy as np

from framefold.parts import Array, Growth
from framefold.parts.compiled import (
    Buffer,
    CompiledSumming,
    Doubles2,
    FinishedBuffers,
    Grows,
    Longs,
    StepTable,
    resized,
    step,
)


class MajorityVote(CompiledSumming):
    """A class scores its share of the votes. A frame with several best classes splits its vote among them.

    Of classes with equal votes, the one with the highest summed log score wins.
    """

    kind: ClassVar[str] = "majority_vote"
    scale: ClassVar[Literal["log", "share"]] = "share"

    def lift_steps(self, fitted: object, steps: StepTable, values: Buffer) -> Buffer:
        """The votes, and beside them the scores."""
        lifted = Buffer.empty(np.float64, 2 * values.shape[0])
        steps.add(_vote, values, lifted)
        return lifted

    def swapped_totals(self, earlier: object, fitted: object, totals: Array, frames: Array, growth: Growth) -> Array:
        votes, scores = np.split(totals, 2, axis=-1)
        return np.concatenate([growth.widen(votes, 0.0), growth.widen(scores)], axis=-1)

    def finish_steps(self, fitted: object, steps: StepTable, totals: Buffer, frames: Buffer) -> FinishedBuffers:
        shares = Buffer.empty(np.float64, totals.shape[0] // 2)
        tiebreak = shares.like()
        steps.add(_share_votes, totals, frames, shares, tiebreak)
        return FinishedBuffers(shares, tiebreak=tiebreak)


@step
def _vote(scores: Doubles2, out: Grows[Doubles2]) -> None:
    count, classes = scores.shape
    lifted = resized(out, count)
    for i in range(count):
        best, winners = -np.inf, 0
        for c in range(classes):
            best = max(best, scores[i, c])
        for c in range(classes):
            winners += scores[i, c] == best
        for c in range(classes):
            lifted[i, c] = (scores[i, c] == best) * (1.0 / winners)
            lifted[i, classes + c] = scores[i, c]


@step
def _share_votes(totals: Doubles2, frames: Longs, shares: Grows[Doubles2], tiebreak: Grows[Doubles2]) -> None:
    votes = resized(shares, len(totals))
    scores = resized(tiebreak, len(totals))
    classes = votes.shape[1]
    for window in range(len(totals)):
        for c in range(classes):
            votes[window, c] = totals[window, c] / frames[window]
            scores[window, c] = totals[window, classes + c]
