"""Making a model from a recipe and labelled data."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from framefold._support.threads import using
from framefold.errors import FramefoldWarning, RowError
from framefold.io import sequences as plain
from framefold.io.rejections import OnRejected
from framefold.model import Model
from framefold.parts.catalog import as_handed, installed
from framefold.recipe import Recipe, RecipeSource
from framefold.recipe.sequence_parts import with_default_parts
from framefold.training.branches import with_classes
from framefold.training.collecting import Progress, collect
from framefold.training.detector_search import search_with_detectors
from framefold.training.detectors import with_detectors
from framefold.training.long_sequences import are_recordings
from framefold.training.manifest import Training
from framefold.training.outliers import without_wild_readings
from framefold.training.pipeline import fit_pipeline
from framefold.training.recordings import with_files_as_streams
from framefold.training.regularity import with_consecutive, with_learnt_gap
from framefold.training.search import BUDGET
from framefold.training.shared_fits import SharedFits
from framefold.training.window_sizes import with_frames_for_window


def fit(
    recipe: RecipeSource,
    data: Any,
    *,
    labels: Any = None,
    auto: bool = False,
    budget: float = BUDGET,
    plugins: Iterable[object] = (),
    progress: Progress | None = None,
    workers: int | None = None,
    on_rejected: OnRejected | None = None,
    sort: bool = False,
) -> Model:
    """Fit a recipe (a TOML file, a dict or a `Recipe`) to a log (paths, or any table that Arrow can take).

    `labels` is a table of (key, from, to, label) intervals, for a log that has no label column. `auto` keeps the
    recipe's input, columns and window, and searches for the rest in about `budget` seconds: see `Model.leaderboard`.
    `workers` is how many threads to use, to the same model: by default one for each core.
    With `on_rejected`, a row that cannot be used is passed to it as a `Rejection`, and the rest are learnt from.
    `sort` puts the rows in time order first, on disk if need be.

    >>> import framefold as ff
    >>> from framefold.testing.samples import SENSOR_RECIPE, sensor_log
    >>> ff.fit(SENSOR_RECIPE, sensor_log()).classes
    ['busy', 'idle']
    """
    plugins = as_handed(plugins)
    recipe = with_detectors(Recipe.read(recipe, plugins), has_intervals=labels is not None)
    with using(workers):
        read = partial(
            collect, data=data, intervals=labels, plugins=plugins, progress=progress, on_rejected=on_rejected, sort=sort
        )
        try:
            dataset = read(recipe)
        except RowError as error:
            adapted = with_files_as_streams(recipe, error, data, plugins, has_intervals=labels is not None)
            if adapted is None:
                raise
            recipe, dataset = adapted, read(adapted)
        recipe = with_consecutive(recipe.having_learnt(dataset.learnt), dataset.consecutive)
        if len(dataset) < dataset.rows_read:
            sample = f"a seeded sample of {len(dataset):,} of the log's {dataset.rows_read:,} rows"
            warnings.warn(
                f"fitting on {sample}. To use more, raise limits.training_bytes.", FramefoldWarning, stacklevel=2
            )
        dataset = with_classes(recipe, dataset, labels is not None or bool(recipe.input.label))
        recipe, dataset = with_learnt_gap(recipe, dataset)
        recipe = with_frames_for_window(recipe, dataset)
        dataset = without_wild_readings(dataset)
        fits = SharedFits(dataset, recipe.limits)
        leaderboard = held_out_fits = None
        if auto:
            recipe, fits, leaderboard, held_out_fits = search_with_detectors(recipe, fits, budget, plugins, progress)
        pipeline = fit_pipeline(recipe, fits, progress, held_out_fits or None)
        return Model(pipeline, Training.on(fits.dataset), plugins, leaderboard)


def fit_sequences(
    sequences: Iterable[Any],
    labels: Sequence[Any] | Any,
    *,
    groups: Sequence[Any] | Any = None,
    auto: bool = False,
    budget: float = BUDGET,
    plugins: Iterable[object] = (),
    **tables: Any,
) -> Model:
    """Fit to a list of (steps, columns) arrays, of texts or of token lists, with a label for each.

    Arrays get `filters` with `pooling`, and text naive Bayes over its words. Any table of a recipe can be given
    instead, as `scorer={"kind": "vq"}`; `frames` needs no columns. Once any part or a window is named, the rest
    default to a mixture of Gaussians over the rows as they are. So do arrays of fewer than two classes, and
    a few long recordings of each class. A table with no `kind` has settings for the default part.

    >>> import framefold as ff
    >>> texts = ["win cash", "win a prize", "see you", "see you at lunch"]
    >>> ff.fit_sequences(texts, ["spam", "spam", "ham", "ham"]).predict(["win big"])
    ['spam']
    """
    sequences = plain.listed(sequences)
    chosen = tables.pop("frames", None) or {}
    chosen = dict(chosen) if isinstance(chosen, Mapping) else {"kind": chosen}
    frames, widths = plain.frames_for(sequences, chosen.get("kind"))
    columns = {name: each for name, each in ((plain.LABEL, labels), (plain.GROUP, groups)) if each is not None}
    log = plain.with_columns(plain.as_log(sequences, widths, [] if widths else ["text"]), len(sequences), columns)
    given = {"key": plain.KEY} | {name: name for name in columns}
    is_whole_run = bool(widths)
    plugins = as_handed(plugins)
    if "branches" not in tables:
        has_examples = _has_examples(log, sequences, widths)
        tables = with_default_parts(tables | {"frames": chosen}, frames, has_examples, installed(plugins))
        is_whole_run = (
            is_whole_run or Recipe.read({"frames": tables["frames"]}, plugins).branches[0].first_frames.closes_runs
        )
    defaults: dict[str, Any] = {"input": given, "window": {"kind": "sequence" if is_whole_run else "row"}}
    return fit(defaults | tables, log, auto=auto, budget=budget, plugins=plugins)


def _has_examples(log: Mapping[str, Any], sequences: Sequence[Any], widths: Mapping[str, int]) -> bool:
    """Whether the arrays are short examples of two or more classes, rather than a few long recordings of each.

    A model of long recordings is usually asked about short clips, so it should not learn from whole sequences.
    """
    if not widths or plain.LABEL not in log or len(log[plain.LABEL].unique().drop_null()) < 2:
        return False
    places, starts, lengths = np.unique(log[plain.KEY], return_index=True, return_counts=True)
    labels = log[plain.LABEL].take(starts)
    labelled = np.asarray(labels.is_valid())
    classes = np.asarray(labels.drop_null().dictionary_encode().indices)
    readings = (plain.readings_in(sequences[place], widths) for place in places[labelled])
    return not are_recordings(lengths[labelled], classes, readings)
