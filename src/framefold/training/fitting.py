"""What is fitted after the branches, to rows that copies of them have not learnt from: calibration and rules."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from framefold._support.threads import in_parallel
from framefold.engine.settings import Row, Window
from framefold.errors import DataError, FramefoldError, FramefoldWarning, PluginError
from framefold.methods.statistics.calibration.curve import aged, cautious
from framefold.methods.statistics.calibration.fitting import LEAST_WINDOWS
from framefold.parts import Arrays, Growth, HeldOut, Rule, nest, unnest
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Recipe
from framefold.training import cohort
from framefold.training.calibration import calibration_from, scored
from framefold.training.collecting import Progress
from framefold.training.dataset import Dataset
from framefold.training.drift_reference import reference_arrays, updated_reference_arrays
from framefold.training.folds import Folds, HeldOutFit, classes_in, window_rows
from framefold.training.input_profile import profile_arrays
from framefold.training.rules import HeldDecisions, fit_rules, held_decisions
from framefold.training.shared_fits import SharedFits
from framefold.training.updating import Emphasis, logged_rows, relearn

_FOLDS, _MOST_FOLDS = 3, 10
_SMALL, _FOLD_ROWS = 50_000, 800
_ENOUGH = 1500
"""With this many groups held out, calibration needs no further fold."""

Result = TypeVar("Result")


def finish(
    recipe: Recipe, fits: SharedFits, progress: Progress | None, held_out_fits: Sequence[HeldOutFit] | None = None
) -> Pipeline:
    """Fit the branches, and then calibration and rules. If `held_out_fits` are given, no folds need be fitted here."""
    dataset = fits.dataset
    bare = fits.learn(recipe, dataset)
    rules, window, classes = recipe.decision.rules, recipe.window, len(bare.classes)
    calibrates, teaches = recipe.decision.calibrate and classes > 1, any(rule.learns for rule in rules)
    arrays = bare.arrays | profile_arrays(recipe, dataset) | reference_arrays(recipe, dataset)
    if not teaches and not (calibrates and (dataset.labels >= 0).sum() >= LEAST_WINDOWS):
        held_out_fits = []
    elif progress:
        progress("Calibrating" if calibrates else "Fitting the rules", 0, None)
    if held_out_fits is None:
        held_out_fits = _held_out_fits(recipe, dataset, partial(fits.learn, recipe), teaches)
    if calibrates:
        rows = sum(len(held_out_fit.held) for held_out_fit in held_out_fits)
        parts = _each_fold(lambda each: scored(each, window, rows), held_out_fits, dataset, window)
        default = cautious(classes, bare.shares, bare.context.summed)
        curve = calibration_from(parts, rows, dataset, bare) if parts else default
        arrays |= nest("calibration", curve)
    if teaches:
        final = _assembled(recipe, bare, arrays, rules=False)
        held = _held_decisions(held_out_fits, dataset, final, rules)
        arrays |= fit_rules(
            rules, final, held, None, classes_in(dataset), lambda _, rule, held: rule.fit(held), dataset
        )
    clusters = cohort.clusters_in(bare, dataset, _cohort_size(recipe))
    return _assembled(recipe, bare, arrays | nest("cohort", cohort.save(clusters, _cohort_size(recipe))))


def update_pipeline(earlier: Pipeline, dataset: Dataset, emphasis: Emphasis, earlier_rows: int) -> Pipeline:
    """A pipeline that was fitted to so many rows, after it has also learnt from a dataset that has all its classes."""
    bare, refusals = relearn(earlier, dataset, emphasis)
    for place, refusal in refusals.items():
        warnings.warn(f"branches.{place} stays as it was: {refusal}", FramefoldWarning, stacklevel=3)
    recipe, rules, grew = earlier.recipe, earlier.recipe.decision.rules, bare.classes != earlier.classes
    retain = emphasis.retained(logged_rows(dataset))
    growth = Growth(np.array([bare.classes.index(label) for label in earlier.classes]), len(bare.classes), retain)
    new_rows = len(dataset) * emphasis.weight
    share = max(new_rows / (new_rows + retain * earlier_rows), 1 - retain)
    curve = aged(earlier.calibration.arrays, growth, share)
    if not curve and recipe.decision.calibrate and grew:
        curve = cautious(len(bare.classes), bare.shares, bare.context.summed)
    arrays = bare.arrays | nest("calibration", curve) | updated_reference_arrays(earlier.drift_reference, dataset)
    if earlier.profile:
        arrays |= profile_arrays(recipe, dataset, earlier.profile)
    final = _assembled(recipe, bare, arrays, rules=False)
    if final.calibration.stale:
        cause = "has new classes" if grew else "has learnt much"
        warnings.warn(
            f"calibration is stale: the model {cause} since. Its confidence is a guide; to trust it, fit again.",
            FramefoldWarning,
            stacklevel=3,
        )
    clusters = cohort.load(unnest("cohort", earlier.arrays), final, dataset, growth, _cohort_size(recipe))
    if any(rule.learns for rule in rules):

        def learner(part: Dataset) -> Pipeline:
            return relearn(earlier, part, emphasis).bare

        def teach(i: int, rule: Rule, held: HeldOut) -> Arrays:
            return rule.update(unnest(f"rule{i}", earlier.arrays), held, growth)

        known = np.isin(np.arange(len(bare.classes)), growth.places)
        held_out_fits = [
            each._replace(taught=each.taught | known) for each in _held_out_fits(recipe, dataset, learner, True)
        ]
        impostors = cohort.drawn_decisions(clusters, final)
        arrays |= fit_rules(
            rules, final, _held_decisions(held_out_fits, dataset, final, rules), impostors, classes_in(dataset), teach
        )
    clusters += cohort.clusters_in(bare, dataset, _cohort_size(recipe))
    return _assembled(recipe, bare, arrays | nest("cohort", cohort.save(clusters, _cohort_size(recipe))))


def _held_out_fits(
    recipe: Recipe, dataset: Dataset, learner: Callable[[Dataset], Pipeline], every: bool
) -> list[HeldOutFit]:
    """Branches fitted without each fold.

    Unless `every` fold is wanted, only as many as calibration needs are fitted.
    """
    folds = Folds.of(dataset, recipe.window, recipe.decision.folds or _FOLDS)
    documents = len(dataset) if isinstance(recipe.window, Row) and recipe.text_columns else 0
    if folds.by == "stretches" and not (recipe.decision.folds or documents) and len(dataset) <= _SMALL:
        # A model that lacks a third of one short recording is so much worse that calibration would be too unsure.
        folds = Folds.of(dataset, recipe.window, int(np.clip(len(dataset) // _FOLD_ROWS, _FOLDS, _MOST_FOLDS)))
    separate = np.count_nonzero(np.bincount(dataset.groups)) if folds.by == "groups" else documents
    count = folds.count if every else min(folds.count, math.ceil(_ENOUGH * folds.count / max(separate, 1)))
    shared = replace(dataset, spare_bytes=dataset.spare_bytes // max(count, 1))  # the folds are fitted at once
    folds = replace(folds, dataset=shared)
    return _each_fold(partial(folds.held_out_fit, learner=learner), range(count), dataset, recipe.window)


def _held_decisions(
    held_out_fits: Sequence[HeldOutFit], dataset: Dataset, final: Pipeline, rules: Sequence[Rule]
) -> list[HeldDecisions]:
    """Where nothing could be held out, the rules must make do with the model's decisions on its own rows."""
    window = final.recipe.window
    parts = _each_fold(lambda each: held_decisions(each, window, final, rules), held_out_fits, dataset, window)
    if any((truth >= 0).any() for _, truth in parts):
        return parts
    return [held_decisions(HeldOutFit(final, dataset, classes_in(dataset)), window, final, rules)]


def _each_fold(work: Callable[..., Result], folds: Sequence[object], dataset: Dataset, window: Window) -> list[Result]:
    """The results of the folds. One may fail only where the data is too little to be split."""

    def attempt(fold: object) -> Result | FramefoldError:
        try:
            with np.errstate(all="ignore"):
                return work(fold)
        except FramefoldError as error:
            return error

    outcomes = in_parallel(attempt, folds)
    results = [each for each in outcomes if not isinstance(each, FramefoldError)]
    for place, error in enumerate(outcomes):
        # A class that is in one group alone leaves its fold nothing to learn from, which a `DataError` says.
        if isinstance(error, FramefoldError) and not (results and isinstance(error, DataError)):
            if _labelled_windows(dataset, window) < LEAST_WINDOWS:
                return results
            remedy = "To fit without folds, set decision.calibrate = false and use no rule that learns."
            kind = PluginError if isinstance(error, PluginError) else DataError
            raise kind(f"calibrating, without fold {place + 1} of {len(folds)}: {error} {remedy}") from error
    return results


def _labelled_windows(dataset: Dataset, window: Window) -> int:
    """About how many there are that do not overlap."""
    labelled, rows = dataset.labels >= 0, window_rows(dataset, window)
    return int(labelled.sum()) // rows if rows else len(np.unique(dataset.runs[labelled]))


def _cohort_size(recipe: Recipe) -> int:
    return max((rule.cohort for rule in recipe.decision.rules), default=0)


def _assembled(recipe: Recipe, bare: Pipeline, arrays: Arrays, rules: bool = True) -> Pipeline:
    """The bare pipeline with its other arrays. A column that only a rule reads may have had no type in training."""
    types = {f"keep/{name}": pa.null() for name in recipe.kept_columns} | dict(bare.row_schema.types)
    recipe = recipe if rules else recipe.with_rules((), costs=None)
    return Pipeline(recipe, replace(bare.row_schema, types=types), bare.classes, bare.branches, arrays)
