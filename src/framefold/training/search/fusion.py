"""The weights under which branches' held-out scores, added up, best foretell the truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold.parts import Array
from framefold.recipe import Recipe
from framefold.training.folds import Folds
from framefold.training.search.heldout import HeldScores, held_out
from framefold.training.shared_fits import SharedFits

_FLOOR = 0.01
"""Added to each probability in the loss, so that a few confident mistakes or wrong labels do not set the weights."""
_FARTHEST = 100.0
"""How far below the best a score can count, in typical margins; -inf counts as that."""
_PULL = 1.0
"""How many windows' worth of pull there is towards the expected weights. It matters where nearly all are right."""
_TOTAL_WEIGHT = 5.0
"""The expected sum of the weights, for scores in typical margins."""
_FOLLOWER_SHARE = 0.1
"""The expected weight of a branch beside one that is the best in general, as a share of that one's."""
_MOST_SCORES = 200_000


class Fusion(NamedTuple):
    weights: tuple[float, ...]
    losses: Array
    """For each window, -log (the probability of the truth + a floor), shifted to be 0 at best."""
    right: Array

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def fuse(
    branches: Sequence[HeldScores], given: Sequence[float | None] | None = None, leads: Sequence[bool] | None = None
) -> Fusion:
    """Learn the weights that are not `given`. The branches that `leads` marks are expected to weigh the most."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    truth = branches[0].truth
    prior = next((each.prior for each in branches if each.prior is not None), np.zeros_like(branches[0].scores))
    margins, scaled = zip(*map(_in_margins, branches), strict=True)
    some = slice(None, None, ceil_div(prior.size, _MOST_SCORES))
    stacked, rows = np.stack([each[some] for each in scaled]), np.arange(len(truth[some]))
    shares = np.where(leads or [True] * len(branches), 1.0, _FOLLOWER_SHARE)
    centre = np.log(_TOTAL_WEIGHT * shares / shares.sum())

    def loss(logs: Array) -> tuple[float, Array]:
        weights = np.exp(logs)
        chances = softmax(np.einsum("b,bwc->wc", weights, stacked) + prior[some], axis=1)
        true = chances[rows, truth[some]]
        gains = stacked[:, rows, truth[some]] - np.einsum("wc,bwc->bw", chances, stacked)
        value = surprise(true).sum() + _PULL * ((logs - centre) ** 2).sum() / 2
        slope = _PULL * (logs - centre) - weights * (gains * (true / (true + _FLOOR))).sum(axis=1)
        return value / len(rows), slope / len(rows)

    fixed = [
        None if weight is None else np.log(weight * margin)
        for weight, margin in zip(given or [None] * len(margins), margins, strict=True)
    ]
    start = np.array([expected if each is None else each for each, expected in zip(fixed, centre, strict=True)])
    bounds = [(-10, 7) if each is None else (each, each) for each in fixed]
    logs = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = tuple(float(f"{weight:.3g}") for weight in np.exp(logs) / margins)
    total = sum((weight * each.scores for weight, each in zip(weights, branches, strict=True)), prior)
    decided = np.any([each.decided for each in branches], axis=0)
    chances = softmax(sum((w * each for w, each in zip(np.exp(logs), scaled, strict=True)), prior), axis=1)
    return Fusion(weights, surprise(chances[np.arange(len(truth)), truth]), decided & (total.argmax(axis=1) == truth))


def surprise(chances: Array) -> Array:
    """The loss of giving the truth these probabilities."""
    losses: Array = np.log((1 + _FLOOR) / (chances + _FLOOR))
    return losses


def with_learned_weights(recipe: Recipe, fits: SharedFits) -> Recipe:
    """The recipe, with a number for each weight that is "learned"."""
    given = [None if branch.weight == "learned" else branch.weight or 1.0 for branch in recipe.branches]
    folds = Folds.balanced(fits.dataset, recipe.window, 4)
    fusion = fuse([held_out(recipe, branch, folds, fits) for branch in recipe.branches], given)
    weights = [learnt if weight is None else weight for weight, learnt in zip(given, fusion.weights, strict=True)]
    branches = [b.model_copy(update={"weight": weight}) for b, weight in zip(recipe.branches, weights, strict=True)]
    return recipe.model_copy(update={"branches": tuple(branches)})


def _in_margins(branch: HeldScores) -> tuple[float, Array]:
    """A branch's typical lead of the best class over the next, and its scores in that unit below the best."""
    best = branch.scores.max(axis=1, keepdims=True)
    behind = np.where(best > -np.inf, branch.scores - np.nan_to_num(best), 0.0)
    leads = -np.sort(behind, axis=1)[:, -min(2, behind.shape[1])]
    leads = leads[(leads > 0) & (leads < np.inf)]
    margin = float(np.median(leads)) if len(leads) else 1.0
    return margin, np.maximum(behind / margin, -_FARTHEST)
