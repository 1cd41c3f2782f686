"""From branches that have been tried to the winner: ensembles of them, and the choice among all.

A candidate *leads* if it is usually the best on its kind of data. A *leader* is the best entry of a family here.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framefold.parts import Array
from framefold.recipe import Recipe
from framefold.training.search.candidates import Contender
from framefold.training.search.fusion import Fusion, fuse
from framefold.training.search.heldout import HeldScores

_MOST_BRANCHES = 4
_LEAST_GAIN = 0.03
"""The share of the loss that another branch must remove."""
_LEAST_FREE_GAIN = 0.01
"""The same, where it adds next to nothing to the cost."""
_CLEAR = 2.0
"""In standard errors. Among many candidates, some always gain a little by luck."""
_LEAST_EVIDENCE = 5.0
"""In nats, over all the windows. A handful of windows can agree by chance, and so have a small standard error."""
_TOO_FEW_TO_WEIGH = 100
"""With fewer windows, a lone branch that leads keeps a weight of 1, as a learnt weight would be mostly noise."""
_FEW = 1000
"""With fewer windows, a cheaper branch cannot replace one that leads just by being nearly as good."""
_VERY_FEW = 100
"""With fewer groups as well, it cannot do so even by being better."""
_NEGLIGIBLE = 0.0005
_SAME_COST = 1.1


class Trial(NamedTuple):
    contender: Contender
    held: HeldScores


class Entry(NamedTuple):
    """One branch or an ensemble, and how it did."""

    trials: tuple[Trial, ...]
    fusion: Fusion

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Entry":
        leads = [trial.contender.leads for trial in trials]
        return cls(tuple(trials), fuse([trial.held for trial in trials], leads=leads))

    @property
    def accuracy(self) -> float:
        return float(self.fusion.right.mean())

    @property
    def loss(self) -> float:
        return self.fusion.loss

    @property
    def leads(self) -> bool:
        return any(trial.contender.leads for trial in self.trials)

    @property
    def cost(self) -> float:
        return sum(trial.contender.cost for trial in self.trials)

    @property
    def families(self) -> set[str]:
        return {trial.contender.family for trial in self.trials}

    def clearly_beats(self, other: "Entry") -> bool:
        gains = other.fusion.losses - self.fusion.losses
        error = standard_error(gains, self.trials[0].held.units)
        least_gain = _LEAST_FREE_GAIN if other.cost < self.cost <= _SAME_COST * other.cost else _LEAST_GAIN
        return bool(gains.mean() > max(least_gain * other.loss, _CLEAR * error, _LEAST_EVIDENCE / len(gains)))

    def recipe(self, given: Recipe) -> Recipe:
        keeps_scale = self.leads and len(self.trials) == 1 and len(self.fusion.losses) < _TOO_FEW_TO_WEIGH
        weights = (1.0,) if keeps_scale else self.fusion.weights
        branches = [
            trial.contender.branch.model_copy(update={"weight": weight}).with_prior(given.prior)
            for trial, weight in zip(self.trials, weights, strict=True)
        ]
        return given.model_copy(update={"branches": tuple(branches)})


def grow(leaders: Sequence[Entry], may_fuse: bool) -> list[Entry]:
    """The leader to start from, and then ensembles that each have one more branch and are clearly better."""
    best = _start(leaders)
    grown = [best]
    others = [leader for leader in leaders if leader is not best]
    while may_fuse and len(best.trials) < _MOST_BRANCHES:
        teams = [Entry.of(best.trials + other.trials) for other in others]
        better = [team for team in teams if team.clearly_beats(best)]
        if not better:
            break
        # What gave nothing beside fewer branches will give nothing beside more.
        others = [other for other, team in zip(others, teams, strict=True) if team.loss < best.loss]
        best = best_of(better)
        others = [other for other in others if not other.families <= best.families]
        grown.append(best)
    return grown


def _start(leaders: Sequence[Entry]) -> Entry:
    """The leader to grow an ensemble from: one that is usually the best, unless another clearly beats it here."""
    best = best_of(leaders)
    usual = best_of([leader for leader in leaders if leader.leads] or leaders)
    return best if best.clearly_beats(usual) else usual


def best_of(entries: Sequence[Entry]) -> Entry:
    return min(entries, key=lambda entry: entry.loss)


def cheapest_equal(best: Entry, entries: Sequence[Entry], doubt: float) -> Entry:
    """The cheapest that is within `doubt` standard errors of the best, by accuracy and by loss."""

    def slack(values: Array) -> float:
        return doubt * standard_error(values, best.trials[0].held.units) + _NEGLIGIBLE

    least_accuracy = best.accuracy - slack(best.fusion.right)
    most_loss = best.loss + slack(best.fusion.losses)
    equals = [entry for entry in entries if entry.accuracy >= least_accuracy and entry.loss <= most_loss]
    windows = len(best.fusion.losses)
    units = len(np.unique(best.trials[0].held.units))
    if best.leads and windows < _FEW:
        no_worse = [entry for entry in equals if entry.accuracy >= best.accuracy and entry.loss <= best.loss]
        equals = [entry for entry in equals if entry.leads] + (no_worse if units >= _VERY_FEW else [])
    least_cost = min(entry.cost for entry in equals)
    return best_of([entry for entry in equals if entry.cost <= _SAME_COST * least_cost])


def standard_error(values: Array, units: Array) -> float:
    """Of the mean, where values of one unit are not independent."""
    _, places, sizes = np.unique(units, return_inverse=True, return_counts=True)
    deviations = np.bincount(places, values) - sizes * values.mean()
    clustered = np.sqrt((deviations**2).sum()) / len(values)
    return float(max(clustered, values.std() / np.sqrt(len(values))))  # a few units may agree by chance
