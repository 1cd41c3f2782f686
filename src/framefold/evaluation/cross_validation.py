"""Cross-validation of a recipe."""

from collections.abc import Iterable
from typing import Any

from framefold.errors import DataError, RecipeError
from framefold.evaluation.data_warnings import data_warnings
from framefold.evaluation.metrics import check_truth
from framefold.evaluation.predictions import Predictions
from framefold.evaluation.result import Evaluation
from framefold.io.rejections import OnRejected
from framefold.parts.catalog import as_handed
from framefold.recipe import Recipe, RecipeSource
from framefold.training.branches import with_classes
from framefold.training.collecting import Progress, collect
from framefold.training.detectors import with_detectors
from framefold.training.folds import Folds
from framefold.training.outliers import without_wild_readings
from framefold.training.passes import with_frame_store
from framefold.training.pipeline import fit_pipeline
from framefold.training.regularity import with_learnt_gap
from framefold.training.shared_fits import SharedFits
from framefold.training.summary import DataSummary
from framefold.training.window_sizes import with_frames_for_window

MOST_FOLDS = 1000


def cross_validate(
    recipe: RecipeSource,
    data: Any,
    folds: int = 5,
    *,
    labels: Any = None,
    plugins: Iterable[object] = (),
    progress: Progress | None = None,
    on_rejected: OnRejected | None = None,
    sort: bool = False,
) -> Evaluation:
    """Fit the recipe without each fold in turn, calibration and rules too, and evaluate it on that fold.

    A fold holds whole groups, with about its share of each class. The folds' decisions are evaluated together.

    >>> import framefold as ff
    >>> from framefold.testing.samples import SENSOR_RECIPE, sensor_log
    >>> ff.cross_validate(SENSOR_RECIPE, sensor_log(), folds=4).windows
    80
    """
    if not hasattr(folds, "__index__") or not 2 <= folds <= MOST_FOLDS:
        raise RecipeError(f"folds: expected a whole number from 2 to {MOST_FOLDS:,}, found {folds!r}.")
    plugins = as_handed(plugins)
    recipe = with_detectors(Recipe.read(recipe, plugins), has_intervals=labels is not None)
    check_truth(recipe, labels)
    dataset = collect(
        recipe, data, None, labels, plugins, progress, on_rejected=on_rejected, spares_rare=False, sort=sort
    )
    dataset = with_classes(recipe, dataset, labels is not None or bool(recipe.input.label))
    recipe, dataset = with_learnt_gap(recipe, dataset)
    recipe = with_frames_for_window(recipe, dataset)
    dataset = with_frame_store(dataset, recipe.limits)
    split = Folds.of(dataset, recipe.window, folds)
    if not split.count:
        raise DataError("the log is too short to be split into folds. Give more rows.")
    predictions = []
    for fold in range(split.count):
        if progress:
            progress("Fitting folds", fold, split.count)
        try:
            pipeline = fit_pipeline(recipe, SharedFits(without_wild_readings(split.training(fold)), recipe.limits))
        except DataError as error:
            raise DataError(f"without fold {fold + 1} of {split.count}: {error}") from None
        predictions.append(Predictions.of(pipeline, split.held(fold), recipe.window))
    messages = data_warnings(recipe, dataset)
    if split.by == "stretches" and not predictions[0].independent_rows:
        messages.append(
            "There were too few groups to hold out, so the folds are stretches of the same keys that were learnt "
            "from. New keys may do worse."
        )
    if split.count < folds:
        messages.append(f"There were only enough {split.by} for {split.count} folds.")
    return Evaluation(predictions, messages, DataSummary.of(dataset).means)
