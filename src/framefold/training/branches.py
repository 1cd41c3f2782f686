"""Fitting the parts of a recipe to a dataset, or updating fitted ones with another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from framefold._support.arithmetic import ceil_div
from framefold.engine.settings import Window
from framefold.errors import DataError
from framefold.io.archive import STORABLE
from framefold.parts import Array, Arrays, Examples, Frames, Growth, Label, Part, checks, nest, unnest
from framefold.pipeline.branches import LEAST_SCORE, FittedBranch
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.frames import FittedFrames, array_prefixes
from framefold.pipeline.scorer import FittedScorer
from framefold.recipe import Branch, Recipe
from framefold.training.dataset import Dataset
from framefold.training.examples import Windows, examples, training_rows
from framefold.training.labels import family

UNLABELLED = "normal"
"""The one class of a model that was fitted without labels."""

_SCORED_FRAMES = 1024


def bare_pipeline(recipe: Recipe, dataset: Dataset, branches: list[FittedBranch], precedence: Array) -> Pipeline:
    bare = recipe.with_rules((), costs=None)
    return Pipeline(bare, dataset.row_schema, dataset.classes, branches, {"precedence": precedence})


def with_classes(recipe: Recipe, dataset: Dataset, labelled: bool) -> Dataset:
    """A dataset ready to learn from. With no labels, the classes are the scorer's own, or there is just one."""
    branch, declared = recipe.branches[0], None
    if branch.scorer and (not labelled or branch.scorer.names_classes):
        declared = branch.scorer.classes(Learner(None).frames(branch.chain, dataset).layout)
    if labelled and not dataset.classes:
        raise DataError(f'column "{recipe.input.label}": every label is null. Fitting needs some labelled rows.')
    if labelled:
        return joined_classes(dataset, declared or (), dataset.row_schema.types["label"])
    classes = tuple(sorted(declared or [UNLABELLED], key=lambda label: label))
    row_schema = replace(dataset.row_schema, types={**dataset.row_schema.types, "label": pa.array(classes).type})
    return replace(
        dataset, row_schema=row_schema, classes=classes, labels=np.full(len(dataset), -1 if declared else 0, np.int32)
    )


def joined_classes(dataset: Dataset, known: tuple[Label, ...], kind: object) -> Dataset:
    """A dataset whose classes are its own and the known ones, in the type of those."""
    try:
        own = pa.array(dataset.classes, dataset.row_schema.types["label"])
        fits = not dataset.classes or family(own.type) == family(kind) or pa.string() in (own.type, kind)
        dataset = replace(dataset, classes=tuple(own.cast(kind).to_pylist()))
        classes = tuple(sorted({*dataset.classes, *pa.array(known, kind).to_pylist()}))
    except pa.ArrowException:
        fits = False
    if not fits:
        raise DataError(
            f"the labels, such as {dataset.classes[0]!r}, do not fit the type of the model's classes ({kind}). "
            "Convert them."
        )
    row_schema = replace(dataset.row_schema, types={**dataset.row_schema.types, "label": kind})
    return replace(dataset.relabelled(classes), row_schema=row_schema)


class Learner:
    """Has the parts of a branch learn, and gathers their arrays. With `earlier` arrays, they update those instead."""

    def __init__(self, earlier: Arrays | None, learnt: Arrays | None = None) -> None:
        self._earlier = earlier
        self.arrays: Arrays = {name: array for name, array in (earlier or {}).items() if "/" not in name}
        self.arrays |= learnt or {}

    def learn(self, prefix: str, part: Any, given: object, *growth: Growth | None) -> Arrays:
        if self._earlier is None:
            learnt = plain_arrays(part, "fit", part.fit(given))
        else:
            learnt = plain_arrays(part, "update", part.update(unnest(prefix, self._earlier), given, *growth))
        self.arrays |= nest(prefix, learnt)
        return learnt

    def frames(self, chain: Sequence[Frames], dataset: Dataset) -> FittedFrames:
        fitted = None
        for part, prefix in zip(chain, array_prefixes(chain), strict=True):
            learnt = self.learn(prefix, part, training_rows(dataset, part, fitted))
            fitted = FittedFrames(part, learnt, dataset.row_schema, fitted)
        assert fitted is not None
        return fitted

    def earlier_frames(self, chain: Sequence[Frames], dataset: Dataset) -> FittedFrames:
        assert self._earlier is not None
        for prefix in array_prefixes(chain):
            self.arrays |= nest(prefix, unnest(prefix, self._earlier))
        return FittedFrames.load(chain, self._earlier, dataset.row_schema)

    def branch(
        self, settings: Branch, frames: FittedFrames, dataset: Dataset, window: Window, growth: Growth | None
    ) -> FittedBranch:
        """The scorer learns from the frames, and the accumulator from what the scorer makes of them."""
        scorer, accumulator = settings.scorer, settings.accumulator
        given = examples(dataset, frames, scorer, window) if scorer else None
        learnt = self.learn("scorer", scorer, given, growth) if scorer else {}
        fitted_scorer = FittedScorer(frames, scorer, learnt, dataset.classes)
        if given and frames.layout.kind == "numbers" and accumulator.gives_likelihoods(scorer):
            least_score = min(_least_score(fitted_scorer, given), float(self.arrays.get(LEAST_SCORE, np.inf)))
            self.arrays[LEAST_SCORE] = np.array(least_score)
        del given  # the accumulator may need the room
        self.learn("accumulator", accumulator, Windows(dataset, window, fitted_scorer, accumulator), growth)
        return FittedBranch(settings, self.arrays, fitted_scorer)


def fit_branch(
    settings: Branch, dataset: Dataset, window: Window, earlier: Arrays | None = None, growth: Growth | None = None
) -> FittedBranch:
    """Each part learns from what the one before makes. With `earlier` arrays, they are updated instead."""
    learner = Learner(earlier)
    if earlier is not None and settings.accumulator.fixes_frames and settings.last_frames.makes != "numbers":
        frames = learner.earlier_frames(settings.chain, dataset)
    else:
        frames = learner.frames(settings.chain, dataset)
    return learner.branch(settings, frames, dataset, window, growth)


def _least_score(fitted_scorer: FittedScorer, given: Examples) -> float:
    if not len(given.frames):
        return -np.inf
    sample = given.frames[:: ceil_div(len(given.frames), _SCORED_FRAMES)].copy()
    return float(fitted_scorer.read(sample, "scores").max(axis=1).min())


def plain_arrays(part: Part, method: str, learnt: object) -> Arrays:
    """What a part has learnt, if it can be saved."""
    if not isinstance(learnt, dict) or not all(isinstance(name, str) for name in learnt):
        raise checks.blame(
            part, method, f"should return a dict of arrays by name, and returned {type(learnt).__name__}"
        )
    arrays = {name: np.asarray(array) for name, array in learnt.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in STORABLE:
            raise checks.blame(part, method, f'returned "{name}" of {array.dtype}, and only numbers can be saved')
    return arrays


def first_come(dataset: Dataset) -> Array:
    """Each class's rank in the order in which the classes first appear in the rows."""
    first = np.full(len(dataset.classes) + 1, len(dataset))
    changes = np.flatnonzero(np.diff(dataset.labels, prepend=-2))
    np.minimum.at(first, dataset.labels[changes], changes)
    return first[:-1].argsort(kind="stable").argsort()
