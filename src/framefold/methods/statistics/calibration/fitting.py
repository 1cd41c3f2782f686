"""Fitting a calibration's curve to held-out scores."""

import math
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Ints, Longs, Out
from framefold._support.steps import StepTable, rows_of, step
from framefold.methods.statistics.calibration.curve import (
    BOUNDS,
    FLOOR,
    MOST_TILT,
    POWER,
    SLOPE,
    Curve,
    Weights,
    cautious,
    curve_arrays,
    locate,
    shape_at,
    total_weight,
    weigh,
)
from framefold.parts import Array, Arrays
from framefold.parts.compiled import leader_of

LEAST_WINDOWS = 20
_MOST_SCORES = 300_000
_KNOT_RATIO = 4
_CHANGE_PENALTY = np.array([2.0, 4.0, 2.0])
"""The weight of the squared change in each column of the curve from one knot to the next."""
_GUESS_PENALTY = 0.1
"""The weight of the curve's squared distance from the first guess."""
_TILT_PENALTY = 5.0


class Gradient(NamedTuple):
    values: Doubles2
    tilts: Doubles2


def fit_curve(
    scores: Array, frames: Array, truth: Array, shares: bool, summed: bool, separate: float = math.inf
) -> Arrays:
    """The arrays of a `Calibration`. It claims no more certainty than `separate` independent trials could show."""
    count, classes = scores.shape
    used = np.flatnonzero((truth >= 0) & (frames > 0) & (scores[np.arange(count), truth] > -np.inf))
    if len(used) < LEAST_WINDOWS:
        return cautious(classes, shares, summed)
    from scipy.optimize import minimize

    windows = len(used)
    most = max(2000, _MOST_SCORES // classes)
    used = np.random.default_rng(0).permutation(used)[:most]
    used = used[np.argsort(frames[used], kind="stable")]
    scores = scores[used]
    frames = frames[used]
    truth = truth[used].astype(np.int32)
    lengths = _lengths(frames)
    least_floor = -math.log(min(windows, separate) + 2)
    guess = _guess(scores, frames, lengths, summed, least_floor)

    def unpacked(flat: Array) -> tuple[Array, Array]:
        return flat[: guess.size].reshape(-1, 3), flat[guess.size :].reshape(-1, 2)

    room = Weights.buffers()

    def objective(flat: Array) -> tuple[float, Array]:
        values, tilts = unpacked(flat)
        gradient = Gradient(np.zeros_like(guess), 2 * _TILT_PENALTY * tilts)
        curve = Curve.of(lengths, values, tilts, summed)
        loss, steps = np.zeros(1), StepTable()
        steps.add(_find_loss, scores, frames, truth, curve, room, gradient, loss)
        steps.run()
        away = values - guess
        changes = np.diff(away, axis=0)
        penalty = (
            _GUESS_PENALTY * (away**2).sum() + (_CHANGE_PENALTY * changes**2).sum() + _TILT_PENALTY * (tilts**2).sum()
        )
        bends = np.diff(np.pad(changes, ((1, 1), (0, 0))), axis=0)
        by_penalty = 2 * _GUESS_PENALTY * away - 2 * _CHANGE_PENALTY * bends
        return loss[0] + penalty, np.append(gradient.values + by_penalty, gradient.tilts)

    bounds = [BOUNDS[SLOPE], BOUNDS[POWER], (max(least_floor, BOUNDS[FLOOR][0]), BOUNDS[FLOOR][1])] * len(lengths)
    bounds += [(-MOST_TILT, MOST_TILT)] * 2 * classes
    start = np.append(guess, np.zeros(2 * classes))
    options = {"maxiter": 100, "ftol": 1e-5, "maxcor": 30}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return curve_arrays(lengths, *unpacked(found.x), windows)


def _lengths(frames: Array) -> Array:
    """Knots from the shortest to the longest length that enough of these sorted windows reach."""
    spare = min(LEAST_WINDOWS // 2, len(frames) // 20)
    shortest = float(frames[spare])
    longest = float(frames[-1 - spare])
    return np.geomspace(shortest, longest, 1 + math.ceil(math.log(longest / shortest, _KNOT_RATIO) - 1e-9))


def _guess(scores: Array, frames: Array, lengths: Array, summed: bool, least_floor: float) -> Array:
    """A first curve, scaled so that the median lead over the runner-up gives moderate confidence."""
    leaders = np.partition(scores, -2, axis=1)[:, -2:]
    leads = (leaders[:, 1] - leaders[:, 0]) / (frames if summed else 1)
    finite = (leads > 0) & (leads < np.inf)
    usual = np.median(leads[finite] * frames[finite] ** 0.25) if finite.any() else 1.0
    slopes = np.clip(np.log(4 * lengths**0.25) - np.log(usual), *BOUNDS[SLOPE])
    return np.array([[slope, math.log(2 + math.log(scores.shape[1])), max(least_floor, -6.0)] for slope in slopes])


@step
def _find_loss(
    scores: Doubles2, frames: Longs, truth: Ints, curve: Curve, room: Weights, gradient: Gradient, loss: Out[Doubles]
) -> None:
    """Add the log loss of the true classes to `loss`, and its derivatives to `gradient`."""
    weigh(scores, frames, curve, room)
    all_weights = rows_of(room.weights)
    shared_rate = shared_power = floor = along = 0.0
    below = above = 0
    for i in range(len(scores)):
        if i == 0 or frames[i] != frames[i - 1]:
            shared_rate, shared_power, floor = shape_at(frames[i], curve)
            below, above, along = locate(curve.knots, math.log(frames[i]))
        leader = leader_of(scores, i)
        best = scores[i, leader]
        rate = shared_rate * curve.factors[leader, SLOPE]
        power = shared_power * curve.factors[leader, POWER]
        total, possible = total_weight(scores, i, all_weights)
        weights = all_weights[i * scores.shape[1] :]
        share = weights[truth[i]] / total
        probability = (1.0 - floor) * share + floor / possible
        loss[0] -= math.log(probability)
        by_slope = by_power = 0.0
        for c in range(scores.shape[1]):
            if 1e-300 < weights[c] < 1.0:
                behind = rate * (best - scores[i, c])
                residual = (1.0 - floor) * share / probability * ((c == truth[i]) - weights[c] / total)
                steepness = power - power / (1.0 + behind)
                by_slope += residual * steepness
                by_power -= residual * (math.log(weights[c]) + steepness)
        by_floor = floor * (share - 1.0 / possible) / probability
        gradient.tilts[leader, SLOPE] += by_slope
        gradient.tilts[leader, POWER] += by_power
        for knot, part in ((below, 1.0 - along), (above, along)):
            gradient.values[knot, SLOPE] += part * by_slope
            gradient.values[knot, POWER] += part * by_power
            gradient.values[knot, FLOOR] += part * by_floor
