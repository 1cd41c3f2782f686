"""From raw scores to probabilities that mean what they say.

A class that is `gap` behind the best, in each frame, has the weight (1 + slope × gap / power) ^ -power. That is a
softmax at small gaps, with a heavier tail. A share `floor` is spread evenly. Slope, power and floor depend on the
window's length and on which class leads, but are the same for all its classes, so their order never changes.
"""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Longs, inline
from framefold._support.kernels.lanes import WIDTH, fill, load, store, width
from framefold._support.kernels.powers import power as lane_power
from framefold._support.steps import Buffer, Grows, StepTable, computed, resized, rows_of, step
from framefold.errors import FileError
from framefold.parts import Array, Arrays, Growth, stored
from framefold.parts.compiled import leader_of

SLOPE, POWER, FLOOR = range(3)
"""The columns of `curve`, which holds their logarithms at each of `lengths`."""
BOUNDS = ((-60.0, 60.0), (-3.0, 5.0), (-25.0, -0.01))
MOST_TILT = 4.0
"""The limit on a tilt: what a class adds to the logarithm of the slope or of the power when it has the best score."""
_STALE_SHARE = 1 / 3


class Curve(NamedTuple):
    """A calibration as kernels take it."""

    knots: Doubles
    """The logarithms of the window lengths that have a row in `values`."""
    values: Doubles2
    """(knots, 3): the logarithms of SLOPE, POWER and FLOOR."""
    factors: Doubles2
    """(classes, 2): what each class multiplies the rate and the power by, when it leads."""
    summed: bool
    """Whether scores grow with the window."""

    @classmethod
    def of(cls, lengths: Array, values: Array, tilts: Array, summed: bool) -> "Curve":
        factors = np.exp(np.stack([tilts[:, SLOPE] - tilts[:, POWER], tilts[:, POWER]], axis=1))
        return cls(np.log(lengths), values, factors, bool(summed))


class Weights(NamedTuple):
    """Room for what `weigh` works out."""

    weights: Grows[Doubles]
    """Of each window's classes in turn."""
    exponents: Grows[Doubles]
    floors: Grows[Doubles]
    """For each window."""

    @classmethod
    def buffers(cls) -> SimpleNamespace:
        return SimpleNamespace(**{name: Buffer.empty(np.float64) for name in cls._fields})


class Calibration:
    """Without arrays it gives the raw posterior: the softmax of log scores, or shares as they are."""

    def __init__(self, arrays: Arrays, classes: int, shares: bool, summed: bool) -> None:
        self.arrays = arrays
        self._shares = shares
        self.windows = 0
        self.lengths = np.empty(0)
        self.reach = stored(arrays, "reach", np.float64, 3) if "reach" in arrays else np.full(3, np.inf)
        """The longest length in frames, in rows and in nanoseconds."""
        if not arrays:
            return
        self.lengths = stored(arrays, "lengths", np.float64, None)
        """Rising numbers of frames. Between them the curve is interpolated."""
        values = stored(arrays, "curve", np.float64, len(self.lengths), 3)
        tilts = stored(arrays, "tilts", np.float64, classes, 2)
        self.windows = int(stored(arrays, "windows", np.int64, 1)[0])
        """How many held-out windows it was fitted to: 0 for the cautious default."""
        self.newer = float(stored(arrays, "newer", np.float64, 1)[0])
        """The share of what the model knows that it has learnt since; 1 if it has new classes."""
        low, high = np.transpose(BOUNDS)
        rising = len(self.lengths) and (np.diff(self.lengths, prepend=0, append=2.0**63) > 0).all()
        if not rising or ((values < low) | (values > high)).any() or (abs(tilts) > MOST_TILT).any():
            raise FileError("the calibration's curve is impossible")
        self._curve = Curve.of(self.lengths, values, tilts, summed)

    def probabilities(self, scores: Array, frames: Array) -> Array:
        return computed(self.add_steps, scores, frames)

    def add_steps(self, steps: StepTable, scores: Buffer, frames: Buffer) -> Buffer:
        """The probabilities of some windows."""
        probabilities = scores.like()
        if self.arrays:
            steps.add(_calibrate, scores, frames, self._curve, Weights.buffers(), probabilities)
        else:
            steps.add(_normalise, scores, self._shares, probabilities)
        return probabilities

    @property
    def stale(self) -> bool:
        return self.windows > 0 and self.newer > _STALE_SHARE

    @property
    def note(self) -> str:
        if not self.arrays:
            return "off: probabilities are the raw posterior"
        if not self.windows:
            return "left at a cautious default, as too few labelled windows could be held out"
        lengths = " to ".join(dict.fromkeys(f"{length:,.0f}" for length in self.lengths[[0, -1]]))
        fitted = f"on {self.windows:,} held-out windows of {lengths} frames, and cautious at other lengths"
        return f"stale after updates; it was fitted {fitted}" if self.stale else f"fitted {fitted}"


def aged(arrays: Arrays, growth: Growth, share: float) -> Arrays:
    """A calibration's arrays, after an update that makes up this share of what the model knows."""
    if not arrays:
        return arrays
    newer = np.ones(1) if growth.classes > len(growth.places) else 1 - (1 - arrays["newer"]) * (1 - share)
    return arrays | {"newer": newer, "tilts": growth._replace(retain=1.0).carry(arrays["tilts"])}


def curve_arrays(lengths: Array, curve: Array, tilts: Array, windows: int) -> Arrays:
    facts = {"windows": np.array([windows], np.int64), "newer": np.zeros(1)}
    return {"lengths": lengths, "curve": curve, "tilts": tilts, **facts}


def cautious(classes: int, shares: bool, summed: bool) -> Arrays:
    """For want of data: n frames count as √n independent ones, and nothing is over 99% certain."""
    lengths = np.array([1.0, 10_000.0])
    power = 2 + math.log(classes)
    slopes = np.sqrt(lengths) if summed else np.full(2, power if shares else 1.0)
    return curve_arrays(lengths, np.log([[slope, power, 0.02] for slope in slopes]), np.zeros((classes, 2)), 0)


def preceded_by(arrays: Arrays, shorter: Arrays, shortest: float) -> Arrays:
    """A calibration that holds from `shortest` frames on, and below that has the curve of another."""
    lengths = np.union1d(shortest, arrays["lengths"][arrays["lengths"] > shortest])
    curve = np.transpose([np.interp(np.log(lengths), np.log(arrays["lengths"]), each) for each in arrays["curve"].T])
    below = (shorter["lengths"] < shortest) & (shorter["windows"] > 0)
    lengths = np.append(shorter["lengths"][below], lengths)
    return arrays | {"lengths": lengths, "curve": np.vstack([shorter["curve"][below], curve])}


@inline
def locate(knots: Doubles, at: float) -> tuple[int, int, float]:
    """The knots on either side of a log length, and how far it is from the first to the second."""
    above = 0
    while above < len(knots) - 1 and knots[above] < at:
        above += 1
    if above == 0 or at >= knots[above]:
        return above, above, 0.0
    return above - 1, above, (at - knots[above - 1]) / (knots[above] - knots[above - 1])


@inline
def shape_at(frames: int, curve: Curve) -> tuple[float, float, float]:
    """The rate (slope ÷ power, for the gap between whole windows' scores), the power and the floor.

    A window longer than any seen is as sure as the longest would be; a shorter one's evidence shrinks with it.
    """
    at = math.log(max(frames, 1))
    below, above, along = locate(curve.knots, at)
    low = curve.values[below]
    high = curve.values[above]
    slope = low[SLOPE] + along * (high[SLOPE] - low[SLOPE]) + min(at - curve.knots[0], 0.0)
    power = low[POWER] + along * (high[POWER] - low[POWER])
    floor = low[FLOOR] + along * (high[FLOOR] - low[FLOOR])
    return math.exp(slope - power - at * curve.summed), math.exp(power), math.exp(floor)


@inline
def weigh(scores: Doubles2, frames: Longs, curve: Curve, room: Weights) -> None:
    """Work out each window's floor, and the weight of each of its classes, even of one that is ruled out."""
    classes = scores.shape[1]
    weights = resized(room.weights, scores.size + WIDTH)
    exponents = resized(room.exponents, scores.size + WIDTH)
    floors = resized(room.floors, len(scores))
    rate = 0.0
    power = 0.0
    floor = 0.0
    for i in range(len(scores)):
        if i == 0 or frames[i] != frames[i - 1]:
            rate, power, floor = shape_at(frames[i], curve)
        leader = leader_of(scores, i)
        best = scores[i, leader]
        own_rate = rate * curve.factors[leader, SLOPE]
        own_power = power * curve.factors[leader, POWER]
        floors[i] = floor
        for c in range(classes):
            at = np.uint64(i * classes + c)
            weights[at] = 1.0 if scores[i, c] == best else 1.0 + own_rate * (best - scores[i, c])
            exponents[at] = -own_power
    store(weights, scores.size, fill(weights, 1))  # what was there may be slow to work on
    store(exponents, scores.size, fill(weights, 0))
    for first in range(0, scores.size, width(weights)):
        store(weights, first, lane_power(load(weights, first), load(exponents, first)))


@inline
def total_weight(scores: Doubles2, i: int, weights: Doubles) -> tuple[float, int]:
    """Give a window's classes that are ruled out no weight, unless all are. Gives the total, and how many are left."""
    classes = scores.shape[1]
    possible = 0
    for c in range(classes):
        possible += scores[i, c] > -np.inf
    total = 0.0
    for c in range(classes):
        at = np.uint64(i * classes + c)
        if 0 < possible < classes and scores[i, c] == -np.inf:
            weights[at] = 0.0
        total += weights[at]
    return total, possible if possible else classes


@step
def _calibrate(scores: Doubles2, frames: Longs, curve: Curve, room: Weights, results: Grows[Doubles2]) -> None:
    probabilities = resized(results, len(scores))
    weigh(scores, frames, curve, room)
    weights = rows_of(room.weights)
    floors = rows_of(room.floors)
    classes = scores.shape[1]
    for i in range(len(scores)):
        total, possible = total_weight(scores, i, weights)
        scale = (1.0 - floors[i]) / total
        even = floors[i] / possible
        for c in range(classes):
            weight = weights[np.uint64(i * classes + c)]
            probabilities[i, c] = weight * scale + even if weight > 0.0 else 0.0


@step
def _normalise(scores: Doubles2, shares: bool, results: Grows[Doubles2]) -> None:
    probabilities = resized(results, len(scores))
    count, classes = scores.shape
    for i in range(count):
        best = -np.inf
        total = 0.0
        for c in range(classes):
            best = max(best, scores[i, c])
        for c in range(classes):
            behind = scores[i, c] - best
            probabilities[i, c] = max(scores[i, c], 0.0) if shares else np.exp(behind) if behind > -700.0 else 0.0
            total += probabilities[i, c]
        for c in range(classes):
            probabilities[i, c] = probabilities[i, c] / total if total > 0.0 else 1.0 / classes
