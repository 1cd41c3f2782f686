"""From branches that have been tried to the winner: ensembles of them, and the choice among all."""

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
_LEAST_TOTAL_GAIN = 0.5
"""And what it must remove of the loss of all windows together, which is more where they are few."""
_HEAD_START = 5.0
"""Off the total loss, for a branch that is the best in general. On few windows, another often beats it by luck."""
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
    def rating(self) -> float:
        """The mean loss, less any head start. Lower is better."""
        leads = any(trial.contender.leads for trial in self.trials)
        return self.fusion.loss - leads * _HEAD_START / len(self.fusion.losses)

    @property
    def cost(self) -> float:
        return sum(trial.contender.cost for trial in self.trials)

    @property
    def families(self) -> set[str]:
        return {trial.contender.family for trial in self.trials}

    def recipe(self, given: Recipe) -> Recipe:
        branches = [
            trial.contender.branch.model_copy(update={"weight": weight}).with_prior(given.prior)
            for trial, weight in zip(self.trials, self.fusion.weights, strict=True)
        ]
        return given.model_copy(update={"branches": tuple(branches)})


def ensembles(leaders: Sequence[Entry]) -> list[Entry]:
    """Start from the best of the families' leaders, and keep adding whichever helps most."""
    best = best_of(leaders)
    grown: list[Entry] = []
    others = [leader for leader in leaders if leader is not best]
    while others and len(best.trials) < _MOST_BRANCHES:
        least_gain = max(_LEAST_GAIN * best.fusion.loss, _LEAST_TOTAL_GAIN / len(best.fusion.losses))
        teams = [Entry.of(best.trials + other.trials) for other in others]
        worthy = [team for team in teams if team.rating <= best.rating - least_gain]
        if not worthy:
            break
        # What gave nothing beside fewer branches will give nothing beside more.
        others = [other for other, team in zip(others, teams, strict=True) if team.rating < best.rating]
        best = best_of(worthy)
        others = [other for other in others if not other.families <= best.families]
        grown.append(best)
    return grown


def best_of(entries: Sequence[Entry]) -> Entry:
    return min(entries, key=lambda entry: entry.rating)


def winner_of(entries: Sequence[Entry], doubt: float) -> Entry:
    """The cheapest that is within `doubt` standard errors of the best, by accuracy and by rating."""
    best = best_of(entries)

    def slack(values: Array) -> float:
        return doubt * standard_error(values, best.trials[0].held.units) + _NEGLIGIBLE

    least_accuracy = best.accuracy - slack(best.fusion.right)
    worst_rating = best.rating + slack(best.fusion.losses)
    equals = [entry for entry in entries if entry.accuracy >= least_accuracy and entry.rating <= worst_rating]
    least_cost = min(entry.cost for entry in equals)
    return best_of([entry for entry in equals if entry.cost <= _SAME_COST * least_cost])


def standard_error(values: Array, units: Array) -> float:
    """Of the mean, where values of one unit are not independent."""
    _, places, sizes = np.unique(units, return_inverse=True, return_counts=True)
    deviations = np.bincount(places, values) - sizes * values.mean()
    return float(np.sqrt((deviations**2).sum()) / len(values))
