"""How the spread of a window's fit goes with its length."""

import math
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Longs
from framefold._support.steps import Buffer, Grows, StepTable, computed, resized, step
from framefold.parts import Array


class Lengths(NamedTuple):
    steady: float
    """The share of the variance at the usual length that a longer window does not average away."""
    usual: float
    shortest: float

    @classmethod
    def fit(cls, lengths: Array, deviations: Array) -> "Lengths":
        """From how far some windows were from the usual fit."""
        usual, shortest = float(np.median(lengths)), float(lengths.min())
        choices = [cls(float(steady), usual, shortest) for steady in np.linspace(1, 0, 11)]
        return min(choices, key=lambda each: _misfit(deviations, each.widths(lengths)))

    @property
    def are_sound(self) -> bool:
        return 0 <= self.steady <= 1 <= self.shortest <= self.usual < np.inf

    def add_widths(self, steps: StepTable, lengths: Buffer) -> Buffer:
        """The spread at each length, over that at the usual one."""
        widths = Buffer.empty(np.float64)
        steps.add(_find_widths, self, lengths, widths)
        return widths

    def widths(self, lengths: Array) -> Array:
        return computed(self.add_widths, lengths)


def _misfit(deviations: Array, widths: Array) -> float:
    """The negative log-likelihood of a Laplace spread with these widths, rounded so that equals tie."""
    return round(float(np.log(widths).mean() + np.log(abs(deviations / widths).mean() + 1e-300)), 3)


@step
def _find_widths(known: Lengths, lengths: Longs, results: Grows[Doubles]) -> None:
    """Below the lengths seen, frames are taken to be independent."""
    widths = resized(results, len(lengths))
    for i in range(len(lengths)):
        length = max(float(lengths[i]), 1.0)
        seen = max(length, known.shortest)
        widths[i] = math.sqrt((known.steady + (1 - known.steady) * known.usual / seen) * (seen / length))
