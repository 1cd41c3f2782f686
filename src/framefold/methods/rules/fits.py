"""How well a window fits a class, by each of the measures that the rules `unknown` and `alarm` have."""

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Ints, Longs, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.parts import Context
from framefold.parts.decision_buffers import DecisionBuffers

SCORE, READINGS, KNOWN_TOKENS = range(3)
_LIMIT = 1e150


def measure_for(context: Context, has_readings: bool) -> int:
    if has_readings and not context.tokens:
        return READINGS
    return KNOWN_TOKENS if context.tokens and not context.likelihoods else SCORE


def add_lengths(steps: StepTable, decisions: DecisionBuffers, measure: int) -> Buffer:
    """How many frames a fit is the mean of. One that lacks some readings scores on another scale, so is left out."""
    if measure != SCORE or decisions.whole is None:
        return decisions.frames
    lengths = Buffer.empty(np.int64)
    steps.add(_count_whole, decisions.whole, lengths)
    return lengths


def add_known_shares(steps: StepTable, decisions: DecisionBuffers) -> Buffer:
    shares = Buffer.empty(np.float64)
    steps.add(_find_known_shares, decisions.frames, decisions.offered, shares)
    return shares


def add_score_fits(steps: StepTable, decisions: DecisionBuffers, label: Buffer, penalty: float) -> Buffer:
    """The mean score of a frame, where an unseen token scores the `penalty`."""
    if decisions.whole is None:
        fits = decisions.add_mean_scores(steps, label)
    else:
        fits = Buffer.empty(np.float64)
        steps.add(_pick_whole_scores, decisions.whole, label, fits)
    steps.add(_clip, fits)
    if decisions.context.tokens:
        steps.add(_penalise, add_known_shares(steps, decisions), penalty, fits)
    return fits


@step
def _count_whole(whole: Doubles2, results: Grows[Longs]) -> None:
    lengths = resized(results, len(whole))
    for i in range(len(whole)):
        lengths[i] = whole[i, whole.shape[1] - 1]


@step
def _find_known_shares(frames: Longs, offered: Longs, results: Grows[Doubles]) -> None:
    shares = resized(results, len(frames))
    for i in range(len(frames)):
        shares[i] = frames[i] / max(offered[i], 1)


@step
def _pick_whole_scores(whole: Doubles2, label: Ints, results: Grows[Doubles]) -> None:
    fits = resized(results, len(label))
    for i in range(len(label)):
        fits[i] = whole[i, max(label[i], 0)]


@step
def _clip(fits: Out[Doubles]) -> None:
    for i in range(len(fits)):
        if abs(fits[i]) > _LIMIT:
            fits[i] = _LIMIT if fits[i] > 0 else -_LIMIT


@step
def _penalise(known_shares: Doubles, penalty: float, fits: Out[Doubles]) -> None:
    for i in range(len(fits)):
        fits[i] += (penalty - fits[i]) * (1 - known_shares[i])
