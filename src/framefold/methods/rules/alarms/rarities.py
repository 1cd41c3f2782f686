"""Judging a window's tokens and levels beside its readings.

Each branch of them has two *measures*: the mean surprisal of a frame under the likeliest healthy class, and the share
that training never had. A measure is put on the scale of the readings by its rank among healthy windows, and the window
is as strange as the strangest of these. So a level that is rare but healthy cannot drown a fault in the readings.
"""

import math
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Longs, Out
from framefold._support.steps import Buffer, Grows, StepTable, computed, resized, step
from framefold.errors import FileError
from framefold.parts import Array, Arrays, Decisions, stored
from framefold.parts.compiled import DecisionBuffers

_RANKS = 128
_TAIL_SHARE = 0.05
_LEAST_EXCESS = (0.1, 1e-6)
"""For each measure, where the highest values tie. One unseen token then stands out, even in a long window."""
_ROUNDING = 1e-9
_LARGEST = 1e6


class Rarities(NamedTuple):
    values: Doubles2
    """(measures, ranks): those of healthy windows, rising."""
    strangeness: Doubles
    """That of the readings, at the same ranks."""
    slopes: Doubles
    """How it goes on above each measure's highest value."""

    @classmethod
    def fit(cls, blocks: list[Decisions], healthy: Array, strangeness: Array) -> "Rarities":
        """From healthy windows, and the strangeness of those whose readings were judged."""
        measures = np.concatenate([_measures_of(block, healthy) for block in blocks])
        shares = 1 - np.geomspace(1, 1 / len(measures), _RANKS)
        shares[-1] = 1
        values = np.quantile(measures, shares, axis=0, method="higher").T
        least = np.tile(_LEAST_EXCESS, measures.shape[1] // 2)
        slopes = max(float(_mean_excess(strangeness)), _LEAST_EXCESS[0]) / np.maximum(_mean_excess(measures), least)
        return cls(np.ascontiguousarray(values), np.quantile(strangeness, shares), slopes)

    @classmethod
    def load(cls, arrays: Arrays) -> "Rarities":
        values = stored(arrays, "values", np.float64, None, _RANKS)
        slopes = stored(arrays, "slopes", np.float64, len(values))
        rarities = cls(values, stored(arrays, "strangeness", np.float64, _RANKS), slopes)
        if not all(np.isfinite(each).all() for each in rarities):
            raise FileError('the rarities of the rule "alarm" are impossible')
        return rarities

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers, healthy: Array, strangeness: Buffer) -> None:
        """Raise the strangeness of the readings, where the tokens or levels are stranger."""
        measures = decisions.rarities and _add_measures(steps, decisions, healthy)
        if not measures or measures.shape != self.slopes.shape:
            raise FileError('model: the rule "alarm" expects other tokens than its windows have. Fit it again.')
        steps.add(_raise_rare, self, measures, strangeness)


def _mean_excess(values: Array) -> Array:
    """Of the highest values in each column, over the lowest of those."""
    highest = np.sort(values, axis=0)[-math.ceil(_TAIL_SHARE * len(values)) :]
    excess: Array = (highest - highest[0]).mean(axis=0)
    return excess


def _measures_of(decisions: Decisions, healthy: Array) -> Array:
    return computed(lambda steps: _add_measures(steps, DecisionBuffers.of(decisions), healthy))


def _add_measures(steps: StepTable, decisions: DecisionBuffers, healthy: Array) -> Buffer:
    assert decisions.rarities is not None
    classes = len(decisions.context.classes)
    measures = Buffer.empty(np.float64, 2 * (decisions.rarities.shape[0] // (classes + 1)))
    steps.add(_measure, decisions.rarities, classes, healthy, measures)
    return measures


@step
def _measure(rarities: Doubles2, classes: int, healthy: Longs, results: Grows[Doubles2]) -> None:
    """One that a window lacks is 0."""
    measures = resized(results, len(rarities))
    for i in range(len(rarities)):
        for branch in range(measures.shape[1] // 2):
            first = branch * (classes + 1)
            least = _LARGEST
            for c in healthy:
                least = 0.0 if np.isnan(rarities[i, first + c]) else min(least, max(rarities[i, first + c], 0.0))
            unseen = rarities[i, first + classes]
            measures[i, 2 * branch] = least
            measures[i, 2 * branch + 1] = min(unseen, _LARGEST) if unseen > 0 else 0.0


@step
def _raise_rare(rarities: Rarities, measures: Doubles2, strangeness: Out[Doubles]) -> None:
    """A window whose readings cannot be judged stays unjudged, unless a measure is above all of training."""
    for i in range(len(measures)):
        for j in range(measures.shape[1]):
            value = measures[i, j] - _ROUNDING
            passed = 0
            while passed < _RANKS and rarities.values[j, passed] < value:
                passed += 1
            if not passed or (passed < _RANKS and np.isnan(strangeness[i])):
                continue
            excess = max(value - rarities.values[j, _RANKS - 1], 0.0)
            own = rarities.strangeness[passed - 1] + math.log1p(rarities.slopes[j] * excess)
            if not strangeness[i] > own:
                strangeness[i] = own
