"""Making a model from a recipe and labelled data."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from framefold import sequences as plain
from framefold.errors import DataError, FramefoldWarning
from framefold.manifest import Training
from framefold.model import Model
from framefold.pipeline import Pipeline
from framefold.recipe import Recipe, RecipeSource
from framefold.search.contest import BUDGET, search
from framefold.search.fusion import with_learned_weights
from framefold.training.collecting import Progress, collect
from framefold.training.corpus import Corpus
from framefold.training.finishing import finish
from framefold.training.folds import Folds, Trial
from framefold.training.learning import learn, with_classes


def fit(
    recipe: RecipeSource,
    data: Any,
    *,
    labels: Any = None,
    auto: bool = False,
    budget: float = BUDGET,
    plugins: Iterable[object] = (),
    progress: Progress | None = None,
) -> Model:
    """Fit a recipe (a TOML file, a dict or a `Recipe`) to a log (paths, or any table that Arrow can take).

    `labels` is a table of (key, from, to, label) intervals, for a log that has no label column. `auto` keeps the
    recipe's input, columns and window, and searches for the rest in about `budget` seconds: see `Model.leaderboard`.
    """
    plugins = tuple(plugins)
    recipe = Recipe.read(recipe, plugins)
    corpus = collect(recipe, data, None, labels, plugins, progress)
    if len(corpus) < corpus.rows_read:
        sample = f"a seeded sample of {len(corpus):,} of the log's {corpus.rows_read:,} rows"
        warnings.warn(f"fitting on {sample}. To use more, raise limits.training_bytes.", FramefoldWarning, stacklevel=2)
    corpus = with_classes(recipe, corpus, labels is not None or bool(recipe.input.label))
    leaderboard = trials = None
    if auto:
        recipe, leaderboard, trials = search(recipe, corpus, budget, progress)
    return Model(fit_pipeline(recipe, corpus, progress, trials or None), Training.on(corpus), plugins, leaderboard)


def fit_pipeline(
    recipe: Recipe, corpus: Corpus, progress: Progress | None = None, trials: Sequence[Trial] | None = None
) -> Pipeline:
    if any(branch.weight == "learned" for branch in recipe.branches):
        recipe = with_learned_weights(recipe, Folds.of(corpus, recipe.window, 4))
    if progress:
        progress("Fitting", 0, None)
    return finish(recipe, corpus, learn(recipe, corpus), progress, trials)


def fit_sequences(
    sequences: Iterable[Any],
    labels: Sequence[Any] | Any,
    *,
    groups: Sequence[Any] | Any = None,
    auto: bool = False,
    plugins: Iterable[object] = (),
    **tables: Any,
) -> Model:
    """Fit to a list of (steps, columns) arrays, of texts or of token lists, with a label for each.

    Arrays get a mixture of Gaussians, and text naive Bayes over its words. Any table of a recipe can be given
    instead, as `scorer={"kind": "vq"}`; `frames` needs no columns.
    """
    sequences = plain.listed(sequences)
    frames, widths = plain.frames_for(sequences)
    log = plain.as_log(sequences, widths, [] if widths else ["text"])
    given = {"key": plain.KEY}
    for name, each in ((plain.LABEL, labels), ("group", groups)):
        if each is not None:
            if len(each := plain.listed(each)) != len(sequences):
                raise DataError(f"there are {len(sequences):,} sequences and {len(each):,} {name}s. Give each one.")
            log, given[name] = log.append_column(name, _column(each, name).take(log[plain.KEY])), name
    chosen = tables.pop("frames", {})
    defaults = {"input": given, "window": {"kind": "sequence" if widths else "row"}}
    if "branches" not in tables:
        defaults["frames"] = frames | ({"kind": chosen} if isinstance(chosen, str) else chosen)
        defaults |= {"scorer": {"kind": "gmm"}} if widths and "accumulator" not in tables else {}
    return fit(defaults | tables, log, auto=auto, plugins=plugins)


def _column(values: list[Any], name: str) -> Any:
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException as error:
        raise DataError(f"the {name}s should all be of one type: {error}.") from None
