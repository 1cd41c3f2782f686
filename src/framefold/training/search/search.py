"""The search: try a branch of each family, then variations of those that did well, and choose among their ensembles."""

import time
import warnings
from collections.abc import Iterable
from numbers import Real
from typing import NamedTuple

import numpy as np

from framefold.engine.grid import Grid
from framefold.engine.settings import Row
from framefold.errors import DataError, FramefoldWarning, RecipeError
from framefold.io.row_schema import RowSchema
from framefold.recipe import Recipe
from framefold.training.branches import bare_pipeline, first_come
from framefold.training.collecting import Progress
from framefold.training.dataset import Dataset
from framefold.training.folds import Folds, HeldOutFit
from framefold.training.search.candidates import contenders
from framefold.training.search.choosing import Entry, cheapest_equal, grow, standard_error
from framefold.training.search.fusion import surprise
from framefold.training.search.leaderboard import Leaderboard, Standing
from framefold.training.search.trying import Trials
from framefold.training.shared_fits import SharedFits
from framefold.training.window_sizes import LEAST_RECORDING, usual_window

_FOLDS, _FOLDS_IF_SMALL = 4, 5
_SMALL = 400_000
"""In numbers, or bytes of text."""


class Found(NamedTuple):
    recipe: Recipe
    fits: SharedFits
    """Its dataset has its numbers as the winner reads them, which may be fewer or in another order."""
    leaderboard: Leaderboard
    held_out_fits: list[HeldOutFit]
    """The winner, fitted without each fold; or none, where the search has no such fits."""


def check_budget(budget: object) -> None:
    if not isinstance(budget, Real) or not float(budget) >= 0:
        raise RecipeError(f"budget: expected a number of seconds, found {budget!r}.")


def search(
    recipe: Recipe, fits: SharedFits, budget: float, plugins: Iterable[object], progress: Progress | None
) -> Found:
    """`budget` is in seconds, and includes the last fit, but not the making of the recipe's own frames."""
    dataset = fits.dataset
    check_budget(budget)
    if len(dataset.classes) < 2:
        raise DataError("a search needs labels of at least two classes. Set input.label, or fit the recipe as it is.")
    for branch in recipe.branches:  # as an encoder's, which would otherwise seem to be the time of one candidate
        fits.store_frames(branch)
    deadline = time.monotonic() + budget
    size = dataset.rows.numbers[0].size + sum(column.nbytes for column in dataset.rows.cells.values())
    folds = Folds.balanced(dataset, recipe.window, _FOLDS_IF_SMALL if size <= _SMALL else _FOLDS)
    trials = Trials(recipe, fits, folds, deadline, progress)
    grown = _grown(trials, recipe, folds, plugins)
    entries = trials.entries + grown[1:]
    # A held-out stretch of a signal is like its neighbours, which flatters the more flexible models.
    doubt = 2.0 if folds.by == "stretches" and not isinstance(recipe.window, Row) else 0.25
    winner = cheapest_equal(grown[-1], entries, doubt)
    if not (folds.hold_out_whole_classes or _cannot_compare(folds, recipe)):
        _warn_of_chance(winner)
    standings = [_standing(entry, recipe, len(dataset), entry is winner) for entry in entries]
    standings.sort(key=lambda each: (-each.accuracy, each.loss))
    leaderboard = Leaderboard(tuple(standings), folds.count, folds.by, trials.untried)
    won = winner.recipe(recipe)
    if not recipe.transforms and (names := RowSchema.number_columns(won)) != list(dataset.row_schema.widths):
        return Found(won, SharedFits(dataset.with_numbers(names), recipe.limits), leaderboard, [])
    return Found(won, fits, leaderboard, _held_out_fits(winner, recipe, dataset) if recipe.prior == "learned" else [])


def _grown(trials: Trials, recipe: Recipe, folds: Folds, plugins: Iterable[object]) -> list[Entry]:
    """Try the candidates, and give the ensembles that grow from the best, that one first."""
    may_fuse = not Grid.of(recipe.window).by_frames  # such a window has one branch
    firsts, variations = contenders(recipe, folds.dataset, plugins)
    if folds.hold_out_whole_classes or (_cannot_compare(folds, recipe) and firsts and firsts[0].leads):
        firsts, variations = firsts[:1], []  # one that leads, or else the recipe's own
    trials.try_each(firsts)
    if not trials.entries:
        raise next(iter(trials.failures.values()), DataError("there was nothing to try."))
    leaders = list(trials.leaders.values())
    grown = grow(leaders, may_fuse)
    promising = _promising_families(leaders, grown[-1]) | trials.failures.keys()
    trials.try_each([each for each in variations if each.family in promising])
    if list(map(id, leaders)) == list(map(id, trials.leaders.values())):
        return grown
    return grow(list(trials.leaders.values()), may_fuse)


def _cannot_compare(folds: Folds, recipe: Recipe) -> bool:
    """With one short sequence for each class, only pieces can be held out, and those say little about whole ones."""
    usual = usual_window(folds.dataset, recipe.window)
    return usual.is_whole_run and usual.rows < LEAST_RECORDING and folds.cut_runs


def _promising_families(leaders: list[Entry], best: Entry) -> set[str]:
    """Those in the best entry, and those that come near the best alone."""
    fewest_errors = 1 - max(leader.accuracy for leader in leaders)
    near = [leader for leader in leaders if 1 - leader.accuracy <= 1.5 * fewest_errors + 0.015]
    return best.families.union(*(leader.families for leader in near))


def _warn_of_chance(winner: Entry) -> None:
    """The best of many candidates beats guessing a little by luck, so it must do so by two standard errors."""
    held = winner.trials[0].held
    shares = np.bincount(held.truth) / len(held.truth)
    gains = surprise(shares[held.truth]) - winner.fusion.losses
    error = standard_error(gains, held.units)
    if gains.mean() <= 2 * error:
        warnings.warn(
            f"no method did clearly better than chance: the best is {winner.accuracy:.0%} right on held-out data, and "
            f"always saying the commonest class is {shares.max():.0%} right. Check that the labels line up with the "
            "rows and that the columns can tell the classes apart, or add data.",
            FramefoldWarning,
            stacklevel=4,
        )


def _standing(entry: Entry, recipe: Recipe, rows: int, chosen: bool) -> Standing:
    seconds = max(sum(trial.held.seconds for trial in entry.trials), 1e-9)
    return Standing(entry.recipe(recipe), entry.accuracy, entry.loss, rows / seconds, chosen)


def _held_out_fits(entry: Entry, given: Recipe, dataset: Dataset) -> list[HeldOutFit]:
    """The branches' fits of each fold, put together under their weights. There are none if some are no longer kept."""
    recipe = entry.recipe(given)
    joined = []
    for of_fold in zip(*(trial.held.held_out_fits for trial in entry.trials), strict=False):
        pairs = zip(of_fold, recipe.branches, strict=True)
        branches = [held_out_fit.pipeline.branches[0].weighted(branch) for held_out_fit, branch in pairs]
        joined.append(of_fold[0]._replace(pipeline=bare_pipeline(recipe, dataset, branches, first_come(dataset))))
    return joined
