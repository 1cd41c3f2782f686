"""A fitted model, and all that can be done with one."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from framefold import sequences as plain
from framefold.admit.forms import Forms
from framefold.admit.refusals import OnRejected, handler
from framefold.archive import MODEL, SNAPSHOT
from framefold.atomic import written_whole
from framefold.catalog import as_handed, installed
from framefold.deciding.output import Decision
from framefold.deciding.pipeline import Pipeline
from framefold.display import model_html, parts_of
from framefold.errors import FileError, RecipeError
from framefold.evaluation.caveats import caveats
from framefold.evaluation.judging import Judgement
from framefold.evaluation.metrics import Evaluation, check_truth
from framefold.explaining.asking import explain
from framefold.explaining.explanation import Explanation
from framefold.exploring import topic_space
from framefold.manifest import Manifest, Requirement, Training, handed_parts, requirements
from framefold.parts import Array, Label
from framefold.playback import played
from framefold.recipe import Recipe
from framefold.scoring import frame_scores
from framefold.search.leaderboard import Leaderboard
from framefold.stream import Stream
from framefold.topics.space import TopicSpace
from framefold.training.collecting import Progress, collect
from framefold.training.corpus import Corpus
from framefold.training.finishing import refinish
from framefold.training.learning import bare_pipeline, joined_classes, relearn, with_classes
from framefold.training.memory import Memory

Table = Mapping[str, Any] | None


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
        """How many training windows it holds the readings of, as `verify` does. Whoever has its file can read them."""
        return self.pipeline.arrays["cohort/lengths"].size if "cohort/lengths" in self.pipeline.arrays else 0

    @cached_property
    def requires(self) -> tuple[Requirement, ...]:
        """The parts that it needs from plugins, each with its package and version."""
        return requirements(self.recipe)

    @cached_property
    def fingerprint(self) -> str:
        """The checksum of its file."""
        return bytes(self._packed()[-1]).hex()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, whole or not at all."""
        with written_whole(path) as file:
            file.writelines(self._packed())

    def to_bytes(self) -> bytes:
        """What `save` writes, which `load` also takes."""
        return b"".join(self._packed())

    def stream(
        self,
        window: Table = None,
        columns: Mapping[str, str] | None = None,
        on_rejected: OnRejected | None = None,
        snapshot: bytes | None = None,
        limits: Table = None,
        workers: int = 1,
    ) -> Stream:
        """A new stream, or one restored from a snapshot.

        `window` and `limits` replace those tables of the recipe, or without a `kind`, just the settings given.
        `columns` maps the recipe's names to the data's. With `on_rejected`, a row that cannot be used is passed
        to it as a `Rejection`, and the rest are taken; without, it raises `RowError` and nothing is taken.
        With more `workers`, large batches are scored on that many threads, to the same decisions.
        """
        recipe = self.recipe.adjusted(window=window, limits=limits)
        if recipe.window != self.recipe.window:
            self.pipeline.calibration.warn_if_beyond(recipe.window)
        if snapshot is None:
            return Stream(self.pipeline, self.fingerprint, recipe, columns, on_rejected, None, workers)
        if not isinstance(snapshot, bytes | bytearray | memoryview):
            raise FileError(f"snapshot: expected the bytes that `snapshot()` gave, found {type(snapshot).__name__}.")
        with SNAPSHOT.opened(snapshot, "snapshot") as (header, arrays):
            saved = recipe.adjusted(window=header["window"])
            if header["model"] == self.fingerprint and (window is None or saved.window == recipe.window):
                return Stream(self.pipeline, self.fingerprint, saved, columns, on_rejected, (header, arrays), workers)
        other = "window" if header["model"] == self.fingerprint else "model"
        raise FileError(
            f"snapshot: it was taken with another {other}. Restore it with that one, or start a new stream."
        )

    def replay(
        self,
        data: Any,
        window: Table = None,
        columns: Mapping[str, str] | None = None,
        on_rejected: OnRejected | None = None,
        limits: Table = None,
        workers: int = 1,
    ) -> Any:
        """The decisions over a log, flushed at its end, as a `pyarrow.RecordBatchReader`."""
        start = partial(self.stream, window=window, columns=columns, limits=limits, workers=workers)
        batches = played(start, data, handler(on_rejected), self.plugins)
        first = next(batches)
        return pa.RecordBatchReader.from_batches(first.schema, filter(len, chain([first], batches)))

    def predict(self, sequences: Any) -> list[Label | None]:
        """A label for each array or text, taken whole; None where it is undecided."""
        return self._of_each(sequences, lambda decisions: decisions["label"].to_pylist())

    def decide(self, sequences: Any) -> list[Decision | None]:
        """As `predict`, but the whole decision for each; None for one that has no rows."""
        return self._of_each(sequences, lambda decisions: [Decision(**each) for each in decisions.to_pylist()])

    def score_frames(self, data: Any, branch: int = 0) -> Array:
        """(frames, classes) log-likelihoods in the data's own units, in order of row. A missing frame has zeros.

        `data` is a log, or one (steps, columns) array.
        """
        if isinstance(data, np.ndarray) and not data.dtype.names:
            return frame_scores(self._whole, branch, self._log_of([data]), self.plugins)
        return frame_scores(self.pipeline, branch, data, self.plugins)

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        window: Table = None,
        progress: Progress | None = None,
        limits: Table = None,
        log: Table = None,
    ) -> Evaluation:
        """Judge the decisions over a labelled log. `labels` is a table of intervals, if the log has no column."""
        check_truth(self.recipe, labels)
        recipe = self.recipe.adjusted(window=window, limits=limits, log=log)
        corpus = self._corpus(recipe, data, labels, progress)
        if progress:
            progress("Judging", 0, None)
        judgement = Judgement.of(self.pipeline, corpus, recipe.window)
        return Evaluation([judgement], caveats(recipe, corpus, self.training), self.training.memory.means).announced()

    def explain(self, rows: Any, label: Label | None = None, against: Label | None = None) -> Explanation:
        """What weighed for and against a class, in some rows of one key that are taken as one window.

        `rows` is a table, a file, a row, an array or a text. By default the best class is set against the next best.
        """
        return explain(self.pipeline, self.training.memory.means, rows, label, against, self.plugins)

    def update(self, data: Any, labels: Any = None, forget: float = 0.0) -> "Model":
        """A new model that has also learnt from `data`, which may have new classes. The old data is not needed.

        `forget`, from 0 to below 1, is the share of its weight that all earlier data loses.
        """
        if not isinstance(forget, Real) or not 0 <= forget < 1:
            raise RecipeError(f"forget: expected a share from 0 to below 1, found {forget!r}.")
        corpus = self._corpus(self.recipe, data, labels, None)
        branches, precedence = relearn(self.pipeline, corpus, 1 - forget)
        forms = replace(self.pipeline.forms, types={**self.pipeline.forms.types, "label": corpus.forms.types["label"]})
        bare = bare_pipeline(self.recipe, replace(corpus, forms=forms), branches, precedence)
        share = len(corpus) / (len(corpus) + (1 - forget) * self.training.rows)
        pipeline = refinish(self.pipeline, corpus, bare, 1 - forget, max(share, forget))
        return Model(pipeline, self.training.after(corpus), self.plugins)

    def topics(self, branch: int | None = None) -> TopicSpace:
        """Its topic model, for top words, similar words and documents, and clusters. By default the first one."""
        return topic_space(self.pipeline, branch, lambda pipeline: Model(pipeline, self.training, self.plugins))

    def __repr__(self) -> str:
        return f"<framefold.Model {parts_of(self.recipe)}, {len(self.classes)} classes>"

    def _repr_html_(self) -> str:
        return model_html(self.pipeline, self.training)

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(), self.plugins)

    def _of_each(self, sequences: Any, values: Callable[[Any], list[Any]]) -> list[Any]:
        sequences = plain.listed(sequences)
        if not sequences:
            return []
        stream = Stream(self._whole, "", self._whole.recipe)
        stream.push(self._log_of(sequences))
        decisions = stream.flush()
        found = dict(zip(decisions["key"].to_pylist(), values(decisions), strict=True))
        return [found.get(place) for place in range(len(sequences))]

    def _log_of(self, sequences: list[Any]) -> Any:
        return plain.as_log(sequences, self.pipeline.forms.widths, self.recipe.text_columns)

    def _packed(self) -> list[Any]:
        pipeline = self.pipeline
        manifest = Manifest(
            recipe=self.recipe.tables(),
            classes=pipeline.classes,
            training=self.training,
            requires=self.requires,
            **pipeline.forms.save(),
        )
        return MODEL.pack(manifest.model_dump(mode="json"), pipeline.save() | self.training.memory.save())

    @cached_property
    def _whole(self) -> Pipeline:
        """The same parts, over plain sequences. Those have one window each, and no columns for a rule to read."""
        pipeline = self.pipeline.keeping(lambda rule: rule.stands_alone)
        recipe = pipeline.recipe.replace(input={"key": plain.KEY}, window={"kind": "sequence"})
        forms = replace(pipeline.forms, types={**pipeline.forms.types, f"key/{plain.KEY}": pa.int64()})
        return Pipeline(recipe, forms, pipeline.classes, pipeline.branches, pipeline.arrays)

    def _corpus(self, recipe: Recipe, data: Any, labels: Any, progress: Progress | None) -> Corpus:
        if recipe.input.key == (plain.KEY,) and recipe.input.label == plain.LABEL and plain.are_labels(labels):
            data = plain.listed(data)
            log = plain.with_columns(self._log_of(data), len(data), {plain.LABEL: labels})
            data, labels = plain.after(log, self.training.rows, recipe.input.group), None
        corpus = collect(recipe, data, self.pipeline.forms, labels, self.plugins, progress)
        corpus = with_classes(recipe, corpus, labels is not None or bool(recipe.input.label))
        return joined_classes(corpus, self.pipeline.classes, self.pipeline.forms.types["label"])


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview, plugins: Iterable[object] = ()) -> Model:
    """A model from its file, or from that file's bytes. Loading runs no code from it."""
    plugins = as_handed(plugins)
    source = bytes(source) if isinstance(source, bytearray | memoryview) else source
    if not isinstance(source, bytes | str | os.PathLike):
        raise FileError(f"expected a model's path or its bytes, found {type(source).__name__}.")
    place, data = ("model", source) if isinstance(source, bytes) else (str(source), _contents(Path(source)))
    with MODEL.opened(data, place) as (header, arrays):
        manifest = Manifest.model_validate(header)
        for requirement in manifest.requires:
            requirement.check(installed(plugins))
        try:
            recipe = Recipe.read(manifest.recipe, plugins)
        except RecipeError as error:
            raise RecipeError(f"{place}: {error}") from None
        forms = Forms.load(header, recipe)
        owned = {name: np.array(array) for name, array in arrays.items()}
        training = manifest.training.model_copy(update={"memory": Memory.taken_from(owned, forms)})
        pipeline = Pipeline.load(recipe, forms, manifest.classes, owned)
    model = Model(pipeline, training, plugins)
    model.fingerprint, model.requires = data[-16:].hex(), manifest.requires
    return model


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.read(len(MODEL.magic))  # so that a huge log given by mistake is refused unread
            return start + file.read() if start == MODEL.magic else start
    except OSError as error:
        raise FileError(f"{path}: cannot read the model: {error.strerror}. Check the path.") from None
