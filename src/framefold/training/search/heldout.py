"""A branch's scores for every labelled window, each from a fit that had not seen it."""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from framefold._support.threads import in_parallel
from framefold.errors import DataError
from framefold.parts import Array
from framefold.recipe import Branch, Recipe
from framefold.training.folds import Folds, HeldOutFit, held_out_fits
from framefold.training.passes import decisions_of
from framefold.training.shared_fits import SharedFits
from framefold.training.truth import Spans


class HeldScores(NamedTuple):
    """The windows are the same, and in the same order, for every branch over the same folds and window."""

    scores: Array
    """(windows, classes), without the prior."""
    prior: Array | None
    """The log prior of each window's fit, if the branch has one."""
    decided: Array
    truth: Array
    units: Array
    """Windows of one unit (a group, or where those are few, a fold) are not independent."""
    seconds: float
    """Processor time to decide them all."""
    held_out_fits: list[HeldOutFit]


def held_out(recipe: Recipe, branch: Branch, folds: Folds, fits: SharedFits) -> HeldScores:
    """Fit a branch without each fold, and score that fold's windows.

    It always uses the learned prior, which is how often the held-out classes occur. With any other, the weights would
    be fitted to make up for the prior.
    """
    alone = recipe.model_copy(update={"branches": (branch.model_copy(update={"weight": None}).with_prior("learned"),)})
    fitted = held_out_fits(partial(fits.learn, alone), folds)
    if not fitted or len(fitted) < folds.count:
        raise DataError("there are too few labelled rows to hold some out. Give more, or fit a recipe as it is.")

    def judge(fold: int) -> tuple[float, list[Array]]:
        pipeline, held, _ = fitted[fold]
        start, prior = time.thread_time(), pipeline.log_prior
        decisions = decisions_of(held, pipeline, recipe.window)
        seconds = time.thread_time() - start
        if decisions is None:
            return seconds, []
        spans = Spans.of(held, decisions.windows)
        judged = spans.whole & (spans.truth >= 0)
        priors = np.zeros_like(decisions.scores) + (0 if prior is None else np.maximum(prior, -700))
        units = spans.group if folds.by == "groups" else np.full(len(judged), fold)
        found = decisions.scores - priors, priors, decisions.label >= 0, spans.truth, units
        return seconds, [each[judged] for each in found]

    results = in_parallel(judge, range(len(fitted)))
    columns = [np.concatenate(each) for each in zip(*(found for _, found in results if found), strict=True)]
    if not columns or not len(columns[0]):
        raise DataError("no held-out window has labels for most of its rows. Label more rows, or shorten the window.")
    scores, priors, decided, truth, units = columns
    prior = None if fitted[0].pipeline.log_prior is None else priors
    seconds = sum(seconds for seconds, _ in results)
    if store := fits.dataset.frame_store:
        seconds += store.seconds(fitted[0].pipeline.tracks[0].frames)
    return HeldScores(scores, prior, decided, truth, units, seconds, fitted)
