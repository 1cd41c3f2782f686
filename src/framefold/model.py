"""A fitted model, and all that can be done with one."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from framefold._support.atomic import written_whole
from framefold.errors import DataError, FileError
from framefold.evaluation.data_warnings import data_warnings
from framefold.evaluation.events.query import Query
from framefold.evaluation.events.result import Events
from framefold.evaluation.explanations.explain import explain
from framefold.evaluation.explanations.explanation import Explanation
from framefold.evaluation.model_display import model_html, parts_of
from framefold.evaluation.predictions import Predictions
from framefold.evaluation.result import Evaluation
from framefold.evaluation.suggestions.suggest import check_count, suggest
from framefold.evaluation.topic_space import TopicSpace
from framefold.evaluation.topic_vectors import topic_space
from framefold.io import sequences as plain
from framefold.io.archive import MODEL, SNAPSHOT, version_of
from framefold.io.rejections import OnRejected, handler
from framefold.io.row_schema import RowSchema
from framefold.parts import Array, Label
from framefold.parts.catalog import as_handed
from framefold.pipeline.decision import Decision
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.frame_scores import frame_scores
from framefold.pipeline.overrides import Overrides, Table, Transforms
from framefold.pipeline.predicting import Predictor
from framefold.pipeline.replay import replay_log
from framefold.pipeline.resuming import setup_for
from framefold.pipeline.sorting import in_time_order
from framefold.recipe import Recipe
from framefold.stream import Stream
from framefold.training import model_file
from framefold.training.branches import UNLABELLED, joined_classes, with_classes
from framefold.training.calibration import is_for_whole_runs
from framefold.training.collecting import Progress, collect
from framefold.training.dataset import Dataset
from framefold.training.fitting import update_pipeline
from framefold.training.intervals import listed_rows
from framefold.training.long_sequences import warn_of_clips
from framefold.training.manifest import Requirement, Training, handed_parts, requirements
from framefold.training.outliers import without_wild_readings
from framefold.training.personal import with_usual_weight
from framefold.training.search.leaderboard import Leaderboard
from framefold.training.updating import Emphasis


class Model:
    """Made by `fit` or `load`. It never changes, so any number of threads and streams can share one."""

    def __init__(
        self,
        pipeline: Pipeline,
        training: Training,
        plugins: Iterable[object] = (),
        leaderboard: Leaderboard | None = None,
    ) -> None:
        self.pipeline, self.plugins = pipeline, handed_parts(pipeline.recipe, plugins)
        self.training = training
        """What it was fitted on."""
        self.leaderboard = leaderboard
        """What `fit(..., auto=True)` tried. It is not saved."""
        self._earlier_file: bytes | None = None
        """The bytes that it was loaded from, if they are of an earlier format. They are saved again unchanged, because
        a snapshot identifies its model by the checksum of the file."""

    @property
    def classes(self) -> list[Label]:
        """The labels, sorted."""
        return list(self.pipeline.classes)

    @property
    def recipe(self) -> Recipe:
        return self.pipeline.recipe

    @property
    def calibration(self) -> str:
        """A note on how far its confidence can be trusted."""
        return self.pipeline.calibration.note

    @property
    def stored_windows(self) -> int:
        """How many training windows it holds the readings of. Only a `verify` model of format 1 has any."""
        return self.pipeline.arrays["cohort/lengths"].size if "cohort/lengths" in self.pipeline.arrays else 0

    @cached_property
    def requires(self) -> tuple[Requirement, ...]:
        """The parts that it needs from plugins, each with its package and version."""
        return requirements(self.recipe)

    @cached_property
    def fingerprint(self) -> str:
        """The checksum of its file."""
        return bytes(self._packed()[-1][-16:]).hex()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, whole or not at all.

        >>> from framefold.testing.samples import sensor_model
        >>> sensor_model().save("pumps.ffm")
        """
        with written_whole(path) as file:
            file.writelines(self._packed())

    def to_bytes(self) -> bytes:
        """What `save` writes, which `load` also takes.

        >>> import framefold as ff
        >>> from framefold.testing.samples import sensor_model
        >>> ff.load(sensor_model().to_bytes()).classes
        ['busy', 'idle']
        """
        return b"".join(self._packed())

    def stream(
        self,
        window: Table = None,
        columns: Mapping[str, str] | None = None,
        on_rejected: OnRejected | None = None,
        snapshot: bytes | None = None,
        limits: Table = None,
        workers: int = 1,
        log: Table = None,
        transforms: Transforms = None,
        decision: Table = None,
        input: Table = None,
        frames: Table = None,
    ) -> Stream:
        """A new stream, or one restored from a snapshot.

        `window`, `limits` and `log` replace those tables of the recipe, or without a `kind`, just the settings given.
        `columns` maps the recipe's names to the data's. With `on_rejected`, a row that cannot be used is passed
        to it as a `Rejection`, and the rest are taken; without, it raises `RowError` and nothing is taken.
        With more `workers`, large batches are scored on that many threads, to the same decisions.
        `transforms` run before the model's own, to adapt another device. `decision` sets `rules`, `costs`, `classes`
        or one rule's settings, as in `{"confidence": {"least": 0.8}}`. `input` sets a `key` or a `time`, and
        `frames={"continues": True}` reads a key's rows as pieces of one text. A snapshot remembers all these.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().stream(window={"size": 50, "hop": 50}).push(sensor_log("e"))["label"].to_pylist()
        ['idle', 'busy', 'idle', 'busy']
        """
        overrides = Overrides.among(locals())
        if snapshot is None:
            setup = overrides.applied_to(self.pipeline, self.plugins)
        else:
            setup = setup_for(snapshot, overrides, self.pipeline, self.fingerprint, self.plugins)
        if setup.recipe.window != self.recipe.window:
            self.pipeline.warn_if_uncalibrated(setup.recipe.window)
        if snapshot is None:
            return Stream(setup, self.fingerprint, columns, on_rejected, None, workers)
        with SNAPSHOT.opened(snapshot, "snapshot") as saved:
            return Stream(setup, self.fingerprint, columns, on_rejected, saved, workers)

    def replay(
        self,
        data: Any,
        window: Table = None,
        columns: Mapping[str, str] | None = None,
        on_rejected: OnRejected | None = None,
        limits: Table = None,
        workers: int = 1,
        log: Table = None,
        transforms: Transforms = None,
        decision: Table = None,
        input: Table = None,
        frames: Table = None,
    ) -> pa.RecordBatchReader:
        """The decisions over a log, flushed at its end.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().replay(sensor_log("e")).read_all().num_rows
        20
        """
        overrides = Overrides.among(locals())
        start = partial(self.stream, columns=columns, workers=workers, **vars(overrides))
        may_be_endless = isinstance(data, Iterator) or (isinstance(data, str) and data == "-")
        sort = None if may_be_endless or columns else in_time_order  # sorting goes by the recipe's own names
        batches = replay_log(start, data, handler(on_rejected), self.plugins, sort)
        first = next(batches)
        return pa.RecordBatchReader.from_batches(first.schema, filter(len, chain([first], batches)))

    def events(
        self, data: Any, least: Any = None, tidy: bool | float = False, timezone: str | None = None, **options: Any
    ) -> Events:
        """The stretches of each label in a log, its alarms, and their totals. `options` are those of `replay`.

        A stretch shorter than `least`, a duration or a number of windows, joins the one before it. With `tidy`, later
        windows correct earlier ones. `timezone` is that of the times and the days.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().events(sensor_log("e")).stretches["label"].to_pylist()
        ['idle', 'busy', 'idle', 'busy']
        """
        setup = Overrides.among(options).applied_to(self.pipeline, self.plugins)
        query = Query.of(setup, least, tidy, timezone)
        options["decision"] = query.decision
        return Events(self.replay(data, **options), query)

    def predict(self, sequences: Any, on_rejected: OnRejected | None = None) -> list[Label | None]:
        """A label for each array, text or table, taken whole; None where it is undecided.

        >>> from framefold.testing.samples import text_model
        >>> text_model().predict(["win cash", "see you", ""])
        ['spam', 'ham', None]
        """
        return self._of_each(plain.listed(sequences), on_rejected, labels_only=True)

    def decide(self, sequences: Any, on_rejected: OnRejected | None = None) -> list[Decision | None]:
        """As `predict`, but the whole decision for each; None for one that has no rows.

        >>> from framefold.testing.samples import text_model
        >>> text_model().decide(["win cash"])[0].frames
        2
        """
        return self._of_each(plain.listed(sequences), on_rejected, labels_only=False)

    def score_frames(self, data: Any, branch: int = 0, on_rejected: OnRejected | None = None) -> Array:
        """(frames, classes) log-likelihoods in the data's own units, in order of row. A missing frame has zeros.

        `data` is a log, or one (steps, columns) array. A row that goes to `on_rejected` makes no frame.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().score_frames(sensor_log("e")).shape
        (200, 2)
        """
        if isinstance(data, np.ndarray) and not data.dtype.names:
            return frame_scores(self._sequence_pipeline, branch, self._log_of([data]), self.plugins, on_rejected)
        return frame_scores(self.pipeline, branch, data, self.plugins, on_rejected)

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        window: Table = None,
        progress: Progress | None = None,
        limits: Table = None,
        log: Table = None,
        on_rejected: OnRejected | None = None,
        sort: bool = False,
        transforms: Transforms = None,
        decision: Table = None,
        input: Table = None,
        frames: Table = None,
        *,
        label: str | None = None,
        healthy: Any = None,
    ) -> Evaluation:
        """Evaluate the decisions over a log, with or without labels. `labels` is a table of intervals.

        `on_rejected` and `sort` are as for `fit`, and the other tables as for `stream`.
        `label` names another column of labels than the recipe's, and `healthy` the labels that should not alarm.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().evaluate(sensor_log("efgh")).accuracy
        1.0
        """
        _, pipeline, recipe, _ = Overrides.among(locals()).applied_to(self.pipeline, self.plugins)
        recipe = recipe.adjusted(input={"label": label} if label else None)
        dataset = self._dataset(recipe, data, labels, progress, on_rejected, False, sort, pipeline.row_schema)
        if label and not (dataset.labels >= 0).any():
            raise DataError(f'label: the log has no labels in a column "{label}". Check its name, or leave it out.')
        if progress:
            progress("Evaluating", 0, None)
        predictions = Predictions.of(pipeline, dataset, recipe.window)
        doubts = data_warnings(recipe, dataset, self.training, self.recipe)
        return Evaluation([predictions], doubts, self.training.memory.means, healthy)

    def suggest(
        self,
        data: Any,
        count: int = 20,
        *,
        labels: Any = None,
        window: Table = None,
        progress: Progress | None = None,
        limits: Table = None,
        log: Table = None,
        on_rejected: OnRejected | None = None,
        sort: bool = False,
        transforms: Transforms = None,
        decision: Table = None,
        input: Table = None,
        frames: Table = None,
    ) -> pa.Table:
        """Up to `count` stretches of a log to label next, as a table that `labels=` reads once it is filled in.

        A model of one class gives examples of each regime that the log has. The other arguments are as for `evaluate`.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().suggest(sensor_log("e").drop_columns("state"), count=3).column_names[:4]
        ['key', 'from', 'to', 'label']
        """
        check_count(count)
        _, pipeline, recipe, _ = Overrides.among(locals()).applied_to(self.pipeline, self.plugins)
        dataset = self._dataset(recipe, data, None, progress, on_rejected, False, sort, pipeline.row_schema)
        listed = None if labels is None else listed_rows(dataset, labels, recipe, self.plugins)
        return suggest(pipeline, recipe, dataset, count, listed)

    def explain(
        self, rows: Any, label: Label | None = None, against: Label | None = None, on_rejected: OnRejected | None = None
    ) -> Explanation:
        """What weighed for and against a class, in some rows of one key that are taken as one window.

        `rows` is a table, a file, a row, an array or a text. By default the best class is set against the next best.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().explain(sensor_log("e")[:10]).columns[0].name
        'vibration'
        """
        return explain(self.pipeline, self.training.memory.means, rows, label, against, self.plugins, on_rejected)

    def update(
        self,
        data: Any,
        labels: Any = None,
        forget: float = 0.0,
        on_rejected: OnRejected | None = None,
        *,
        weight: float | None = None,
        half_life: float | None = None,
        sort: bool = False,
    ) -> "Model":
        """A new model that has also learnt from `data`, which may have new classes. The old data is not needed.

        Each new row counts `weight` times. By default that is once, but a few seconds of each class from one new
        person or device count for more, which fits the model to them.
        `forget`, from 0 to below 1, is the share of its weight that all earlier data loses in this call. With a
        `half_life`, a row loses half its weight for each so many rows that follow it, however they are cut into calls.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().update(sensor_log("e")[:100]).training.rows
        900
        """
        emphasis = Emphasis(1.0 if weight is None else weight, forget, half_life)
        emphasis.check()
        dataset = without_wild_readings(self._dataset(self.recipe, data, labels, None, on_rejected, sort=sort))
        weighted = dataset
        if weight is None and not forget and half_life is None:
            weighted, usual_weight = with_usual_weight(self.pipeline, self.training, dataset)
            emphasis = Emphasis(usual_weight)
        pipeline = update_pipeline(self.pipeline, weighted, emphasis, self.training.rows)
        return Model(pipeline, self.training.after(dataset), self.plugins)

    def topics(self, branch: int | None = None) -> TopicSpace:
        """Its topic model, for top words, similar words and documents, and clusters. By default the first one.

        >>> from framefold.testing.samples import topic_model
        >>> len(topic_model().topics())
        2
        """
        return topic_space(self.pipeline, branch, lambda pipeline: Model(pipeline, self.training, self.plugins))

    def __repr__(self) -> str:
        return f"<framefold.Model {parts_of(self.recipe)}, {len(self.classes)} classes>"

    def _repr_html_(self) -> str:
        return model_html(self.pipeline, self.training)

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(), self.plugins)

    def _of_each(self, sequences: list[Any], on_rejected: OnRejected | None, labels_only: bool) -> list[Any]:
        found = self._predictor.of_each(sequences, on_rejected, labels_only)
        if self._needs_whole_runs:
            warn_of_clips(sequences, self.training.shortest_run)
        return found

    @cached_property
    def _needs_whole_runs(self) -> bool:
        return is_for_whole_runs(self.pipeline)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._sequence_pipeline)

    def _log_of(self, sequences: list[Any]) -> Any:
        return plain.as_log(sequences, self.pipeline.row_schema.widths, self.recipe.text_columns)

    def _packed(self) -> list[Any]:
        if self._earlier_file:
            return [self._earlier_file]
        return model_file.packed(self.pipeline, self.training, self.requires)

    @cached_property
    def _sequence_pipeline(self) -> Pipeline:
        """The same parts, over plain sequences. Those have one window each, and no columns for a rule to read."""
        pipeline = self.pipeline.keeping(lambda rule: rule.stands_alone)
        # With no times, a sequence is taken to be on the grid of any transform that needs them.
        transforms = [each for each in pipeline.recipe.later_transforms if each.assumed_rate or not each.needs_time]
        recipe = pipeline.recipe.replace(input={"key": plain.KEY}, transforms=transforms, window={"kind": "sequence"})
        row_schema = replace(pipeline.row_schema, types={**pipeline.row_schema.types, f"key/{plain.KEY}": pa.int64()})
        return Pipeline(recipe, row_schema, pipeline.classes, pipeline.branches, pipeline.arrays)

    def _dataset(
        self,
        recipe: Recipe,
        data: Any,
        labels: Any,
        progress: Progress | None,
        on_rejected: OnRejected | None,
        to_learn: bool = True,
        sort: bool = False,
        row_schema: RowSchema | None = None,
    ) -> Dataset:
        """Read a log into a dataset whose classes include the model's. `to_learn` is false where it is only judged."""
        # A model from `fit_sequences` also takes data as that did: a list of sequences, with a label for each.
        if recipe.input.key == (plain.KEY,) and recipe.input.label == plain.LABEL and plain.are_labels(labels):
            data = plain.listed(data)
            log = plain.with_columns(self._log_of(data), len(data), {plain.LABEL: labels})
            data, labels = plain.after(log, self.training.rows, recipe.input.group), None
        if self.pipeline.classes == (UNLABELLED,) and not recipe.log.label_case:  # the user never chose its spelling
            recipe = recipe.adjusted(log={"label_case": "ignored"})
        dataset = collect(
            recipe,
            data,
            row_schema or self.pipeline.row_schema,
            labels,
            self.plugins,
            progress,
            on_rejected=on_rejected,
            classes=self.classes,
            spares_rare=to_learn,
            sort=sort,
            needs_labels=to_learn,
        )
        if to_learn or dataset.classes:
            dataset = with_classes(recipe, dataset, labels is not None or bool(recipe.input.label))
        return joined_classes(dataset, self.pipeline.classes, self.pipeline.row_schema.types["label"])


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview, plugins: Iterable[object] = ()) -> Model:
    """A model from its file, or from that file's bytes. Loading runs no code from it.

    >>> import framefold as ff
    >>> from framefold.testing.samples import sensor_model
    >>> sensor_model().save("pumps.ffm")
    >>> ff.load("pumps.ffm").classes
    ['busy', 'idle']
    """
    plugins = as_handed(plugins)
    source = bytes(source) if isinstance(source, bytearray | memoryview) else source
    if not isinstance(source, bytes | str | os.PathLike):
        raise FileError(f"expected a model's path or its bytes, found {type(source).__name__}.")
    place, data = ("model", source) if isinstance(source, bytes) else (str(source), MODEL.contents(Path(source)))
    pipeline, training, requires = model_file.unpacked(data, place, plugins)
    model = Model(pipeline, training, plugins)
    model.fingerprint, model.requires = data[-16:].hex(), requires
    if version_of(data) < MODEL.version:
        model._earlier_file = data
    return model
