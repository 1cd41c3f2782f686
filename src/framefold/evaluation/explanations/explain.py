"""From the rows and classes that a user names to an explanation."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from framefold.engine.grid import Grid
from framefold.engine.settings import Sequence
from framefold.errors import DataError, suggest
from framefold.evaluation.explanations.attribution import MOST_ROWS, attribute
from framefold.evaluation.explanations.causes import causes_of
from framefold.evaluation.explanations.explanation import Explanation
from framefold.io import sequences as plain
from framefold.io.logs.reading import column_names
from framefold.io.rejections import OnRejected
from framefold.io.tables import are_dicts, as_batch, is_table, joined
from framefold.parts import Array, Decisions, Label, label_name
from framefold.parts.class_names import class_name
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Input, Recipe
from framefold.training.collecting import collect
from framefold.training.dataset import Dataset
from framefold.training.passes import decisions_of, windows_of
from framefold.training.truth import Spans


def explain(
    pipeline: Pipeline,
    means: Array,
    rows: Any,
    label: Label | None,
    against: Label | None,
    plugins: Iterable[object],
    on_rejected: OnRejected | None,
) -> Explanation:
    chosen = _class_index(pipeline, "label", label)
    rival = _class_index(pipeline, "against", against)
    dataset = _one_window(pipeline, rows, plugins, on_rejected)
    rule = next((rule for rule in pipeline.rules if rule.part.detects), None)
    if rule is None:
        return _of_classes(pipeline, dataset, means, chosen, rival)
    dataset, earlier = _last_window(pipeline, dataset) if rule.part.warms_up else (dataset, None)
    explanation = _of_classes(pipeline, dataset, means, chosen, rival)
    anomaly, columns, tokens, features = causes_of(pipeline, rule, dataset, means, earlier)
    explanation = replace(explanation, anomaly=anomaly, causes=tokens or columns)
    if len(pipeline.classes) > 1 or anomaly is None:
        return explanation
    return replace(explanation, tokens=tokens, columns=columns, features=features, frames=())


def _last_window(pipeline: Pipeline, dataset: Dataset) -> tuple[Dataset, Decisions | None]:
    """The rows of the last whole window, and the decisions of those before it."""
    window, runs = pipeline.recipe.window, dataset
    if window.longest_gap:
        runs = dataset.cut_before(np.flatnonzero(np.diff(dataset.times) > window.longest_gap) + 1)
    is_timed = dataset.times.any() or not Grid.of(window).by_time
    decisions = decisions_of(runs, pipeline.keeping(lambda rule: False), window) if is_timed else None
    if decisions is None or len(decisions) < 2:
        return dataset, None
    spans = Spans.of(runs, decisions.windows)
    last = np.flatnonzero(spans.whole)[-1]
    rows = np.arange(len(dataset))
    return dataset.select((rows >= spans.start[last]) & (rows < spans.end[last])), decisions.take(np.arange(last))


def _of_classes(
    pipeline: Pipeline, dataset: Dataset, means: Array, chosen: int | None, rival: int | None
) -> Explanation:
    [decision] = map(pipeline.decide, windows_of(dataset, Sequence(), pipeline.tracks))
    best = int(decision.label[0])
    if not decision.frames[0] or (best < 0 and chosen is None):
        return Explanation(None, reason=pipeline.reasons[decision.reason[0]])
    chosen = best if chosen is None else chosen
    if rival is None:
        ranking = [best, *np.argsort(-decision.scores[0], kind="stable").tolist()]
        rival = next((index for index in ranking if index not in (chosen, -1)), -1)
    confidence = float(decision.probabilities[0, chosen])
    return replace(attribute(pipeline, dataset, means, chosen, rival), confidence=confidence)


def _class_index(pipeline: Pipeline, argument: str, label: Label | None) -> int | None:
    if label is None:
        return None
    name, names = class_name(label, pipeline.classes), list(map(label_name, pipeline.classes))
    if name not in names:
        hint = suggest(name, names)
        raise DataError(f"{argument}: the model has no class {label!r}.{hint} Choose one of model.classes.")
    return names.index(name)


def _one_window(pipeline: Pipeline, rows: Any, plugins: Iterable[object], on_rejected: OnRejected | None) -> Dataset:
    """The rows in the order given. Only the columns that frames read are needed."""
    recipe = pipeline.recipe
    given = recipe.input
    rows = _as_log(pipeline, rows)
    header = _header(rows, recipe, plugins)
    wanted = Input(key=given.key if set(given.key) <= set(header) else (), burst=given.burst)
    has_windows = given.time in header and any(rule.warms_up for rule in recipe.decision.rules)
    if has_windows or any(transform.needs_time for transform in recipe.transforms):
        wanted = wanted.model_copy(update=given.model_dump(include={"time", "time_unit", "sample_rate"}))
    if recipe.early_transforms:
        wanted = given
    recipe = Recipe(
        input=wanted, transforms=recipe.transforms, branches=recipe.branches, window=Sequence(), log=recipe.log
    )

    def refuse_too_many(_stage: str, done: int, _total: int | None) -> None:
        if done > MOST_ROWS:
            raise DataError(
                f"explain takes one window, of at most {MOST_ROWS:,} rows. Give it just those of a decision."
            )

    dataset = collect(
        recipe,
        rows,
        replace(pipeline.row_schema, types={}),
        None,
        plugins,
        refuse_too_many,
        labelled=False,
        on_rejected=on_rejected,
    )
    if len(dataset.keys) > 1:
        raise DataError(f"explain takes the rows of one key, and these have {len(dataset.keys):,}. Filter them first.")
    if not len(dataset):
        raise DataError("explain found no rows. Give it those of one decision.")
    return dataset


def _header(log: Any, recipe: Recipe, plugins: Iterable[object]) -> list[str]:
    if are_dicts(log):
        return list(log[0])
    return list(log) if isinstance(log, Mapping) else column_names(log, recipe.log, plugins)


def _as_log(pipeline: Pipeline, rows: Any) -> Any:
    widths = pipeline.row_schema.widths
    texts = pipeline.recipe.text_columns
    if isinstance(rows, os.PathLike) or (isinstance(rows, str) and (widths or len(texts) > 1)):
        return rows
    if isinstance(rows, Mapping) and any(value is None or np.isscalar(value) for value in rows.values()):
        rows = [rows]
    if are_dicts(rows) or isinstance(rows, Mapping):
        return rows
    if isinstance(rows, list) and rows and all(is_table(each) and not hasattr(each, "dtype") for each in rows):
        return joined([as_batch(each, None) for each in rows])
    return as_batch(rows, None) if plain.has_named_columns(rows) else plain.as_log([rows], widths, texts)
