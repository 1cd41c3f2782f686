"""Fitting the parts of a recipe to a corpus, or updating fitted ones with another."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from framefold.archive import STORABLE
from framefold.deciding.branches import FittedBranch
from framefold.deciding.pipeline import Pipeline
from framefold.deciding.tracks import FittedFrames, FittedScorer
from framefold.errors import DataError
from framefold.parts import Array, Arrays, Growth, Label, Part, checks, nest, unnest
from framefold.recipe import Branch, Recipe
from framefold.training.corpus import Corpus
from framefold.training.labels import family
from framefold.training.lessons import Windows, examples, training_rows
from framefold.windows.settings import Window

UNLABELLED = "normal"
"""The one class of a model that was fitted without labels."""


def learn(recipe: Recipe, corpus: Corpus) -> Pipeline:
    """The branches alone: a pipeline with no calibration and no rules."""
    branches = [fit_branch(branch, corpus, recipe.window) for branch in recipe.branches]
    return bare_pipeline(recipe, corpus, branches, first_come(corpus))


def bare_pipeline(recipe: Recipe, corpus: Corpus, branches: list[FittedBranch], precedence: Array) -> Pipeline:
    bare = recipe.with_rules((), costs=None)
    return Pipeline(bare, corpus.forms, corpus.classes, branches, {"precedence": precedence})


def with_classes(recipe: Recipe, corpus: Corpus, labelled: bool) -> Corpus:
    """A corpus ready to learn from. With no labels, the classes are the scorer's own, or there is just one."""
    branch, declared = recipe.branches[0], None
    if branch.scorer and (not labelled or getattr(branch.scorer, "labels", None)):
        arrays = branch.frames.fit(training_rows(corpus, branch.frames))
        declared = branch.scorer.classes(FittedFrames(branch.frames, arrays, corpus.forms).layout)
    if labelled and not corpus.classes:
        raise DataError(f'column "{recipe.input.label}": every label is null. Fitting needs some labelled rows.')
    if labelled:
        return joined_classes(corpus, declared or (), corpus.forms.types["label"])
    classes = tuple(sorted(declared or [UNLABELLED], key=lambda label: label))
    forms = replace(corpus.forms, types={**corpus.forms.types, "label": pa.array(classes).type})
    return replace(corpus, forms=forms, classes=classes, labels=np.full(len(corpus), -1 if declared else 0, np.int32))


def joined_classes(corpus: Corpus, known: tuple[Label, ...], kind: object) -> Corpus:
    """A corpus whose classes are its own and the known ones, in the type of those."""
    try:
        own = pa.array(corpus.classes, corpus.forms.types["label"])
        fits = not corpus.classes or family(own.type) == family(kind) or pa.string() in (own.type, kind)
        corpus = replace(corpus, classes=tuple(own.cast(kind).to_pylist()))
        classes = tuple(sorted({*corpus.classes, *pa.array(known, kind).to_pylist()}))
    except pa.ArrowException:
        fits = False
    if not fits:
        raise DataError(
            f"the labels, such as {corpus.classes[0]!r}, do not fit the type of the model's classes ({kind}). "
            "Convert them."
        )
    forms = replace(corpus.forms, types={**corpus.forms.types, "label": kind})
    return replace(corpus.relabelled(classes), forms=forms)


def fit_branch(
    settings: Branch, corpus: Corpus, window: Window, earlier: Arrays | None = None, growth: Growth | None = None
) -> FittedBranch:
    """Each part learns from what the one before makes. With `earlier` arrays, they are updated instead."""
    arrays: Arrays = {}

    def taught(part: Part, lesson: object, *more: object) -> Arrays:
        method = "fit" if earlier is None else "update"
        learns = getattr(part, method)
        learnt = learns(lesson) if earlier is None else learns(unnest(part.role, earlier), lesson, *more)
        learnt = plain_arrays(part, method, learnt)
        arrays.update(nest(part.role, learnt))
        return learnt

    frames, scorer, accumulator = settings.frames, settings.scorer, settings.accumulator
    framer = FittedFrames(frames, taught(frames, training_rows(corpus, frames)), corpus.forms)
    scored = taught(scorer, examples(corpus, framer, scorer, window), growth) if scorer else {}
    reader = FittedScorer(framer, scorer, scored, corpus.classes)
    taught(accumulator, Windows(corpus, window, reader, accumulator), growth)
    return FittedBranch(settings, arrays, reader)


def relearn(pipeline: Pipeline, corpus: Corpus, retain: float) -> tuple[list[FittedBranch], Array]:
    """The branches after they have also learnt from a corpus that has all their classes, and the new precedence."""
    places = np.array([corpus.classes.index(label) for label in pipeline.classes])
    update = partial(fit_branch, corpus=corpus, window=pipeline.recipe.window)
    growth = Growth(places, len(corpus.classes), retain)
    precedence = first_come(corpus) + len(places)
    precedence[places] = pipeline.precedence
    branches = [update(branch.settings, earlier=branch.arrays, growth=growth) for branch in pipeline.branches]
    return branches, precedence.argsort().argsort()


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


def first_come(corpus: Corpus) -> Array:
    """Each class's rank by its first row."""
    first = np.full(len(corpus.classes) + 1, len(corpus))
    changes = np.flatnonzero(np.diff(corpus.labels, prepend=-2))
    np.minimum.at(first, corpus.labels[changes], changes)
    return first[:-1].argsort(kind="stable").argsort()
