"""Thresholds that a given share of future values will pass."""

import math
from typing import NamedTuple

import numpy as np

from framefold.parts import Array

_SHAPES = np.linspace(-0.49, 0.49, 36)  # without 0, where the formula is another
_SCALES = np.geomspace(0.005, 20, 160)
_USUAL_SHAPE, _SHAPE_DOUBT = -0.1, 0.2
_FAR, _USUAL_FAR_SCALE, _FAR_SCALE_DOUBT = 100, 0.18, 0.6
"""The priors of a tail. Its shape is normal, about `_USUAL_SHAPE`. Its scale among values that are `_FAR` times rarer
than the start is log-normal, about `_USUAL_FAR_SCALE`. That scale is about 0.08 for the logarithm of normal noise, and
1/3 for Student's with three degrees of freedom. Each `_DOUBT` is a standard deviation."""
_MOST_EXCESSES, _DRAWS = 128, 1000


def upper_bound(values: Array, rate: float, caution: float = 0.0) -> float:
    """What a new value exceeds with a chance of at most `rate`; infinity if there are too few to tell.

    It is one of the values, where they are enough. Otherwise a normal tail is assumed beyond the highest.
    `caution` is how many standard errors of the estimate to allow for.
    """
    from scipy.special import stdtrit

    expected = (len(values) + 1) * rate
    if expected >= 1:
        beyond = max(1, math.floor(expected - caution * math.sqrt(expected * (1 - rate))))
        return float(np.sort(values)[-beyond])
    finite = values[np.isfinite(values)]
    if len(finite) < 2:
        return math.inf
    reach = -stdtrit(len(finite) - 1, rate) * math.sqrt(1 + 1 / len(finite))
    with np.errstate(over="ignore"):
        return max(float(values.max()), float(finite.mean() + reach * finite.std(ddof=1)))


class Tail(NamedTuple):
    """Draws from the posterior of a generalised Pareto distribution for the values above `start`.

    The values should be on a scale like that of a logarithm, on which the tails met in practice are near exponential.
    """

    start: float
    shapes: Array
    scales: Array
    counts: Array
    """How many values above the start are to be expected, in as much data as was seen."""

    @classmethod
    def fit(cls, values: Array, start: float, alike: float = 1.0, power: int = 1) -> "Tail":
        """`alike` values in a row tell as much as one that is independent.

        The values are logarithms of this `power` of a distance, which stretches their tail so many times.
        """
        excesses = np.sort(values[values > start]) - start
        separate = len(excesses) / alike
        shapes, scales = (each.ravel() for each in np.meshgrid(_SHAPES, _SCALES))
        log_posterior = -0.5 * ((shapes - _USUAL_SHAPE) / _SHAPE_DOUBT) ** 2
        log_posterior -= 0.5 * (np.log(scales * _FAR**shapes / (power * _USUAL_FAR_SCALE)) / _FAR_SCALE_DOUBT) ** 2
        if len(excesses):
            middles = (np.arange(_MOST_EXCESSES) + 0.5) * len(excesses) / _MOST_EXCESSES
            sample = excesses if len(excesses) <= _MOST_EXCESSES else excesses[middles.astype(np.int64)]
            log_survival = _log_survival(sample[:, None], shapes, scales)
            log_posterior += separate * ((1 + shapes) * log_survival.mean(axis=0) - np.log(scales))
            log_posterior[_log_survival(excesses[-1], shapes, scales) == -np.inf] = -np.inf
        weights = np.exp(log_posterior - log_posterior.max())
        random = np.random.default_rng(0)
        drawn = random.choice(len(weights), _DRAWS, p=weights / weights.sum())
        return cls(start, shapes[drawn], scales[drawn], alike * random.gamma(separate + 0.5, size=_DRAWS))

    def above(self, levels: Array) -> Array:
        """(levels, draws): how many values would be above each level, which is not below the start."""
        counts: Array = self.counts * np.exp(_log_survival(levels[:, None] - self.start, self.shapes, self.scales))
        return counts


def _log_survival(excess: Array, shapes: Array, scales: Array) -> Array:
    with np.errstate(divide="ignore"):
        logs: Array = -np.log(np.maximum(1 + shapes * excess / scales, 0)) / shapes
    return logs
