"""Fitting a branch to several folds of one dataset, with the work that needs no labels done once."""

import threading
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from framefold.engine.settings import Limits, Window
from framefold.errors import RecipeError
from framefold.parts import Array, Arrays, Classifying, WindowVectors, nest
from framefold.pipeline.branches import FittedBranch
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.frames import FittedFrames
from framefold.pipeline.scorer import FittedScorer
from framefold.recipe import Branch, Recipe
from framefold.training.augmenting import augmented
from framefold.training.branches import Learner, bare_pipeline, first_come, fit_branch, plain_arrays
from framefold.training.dataset import Dataset
from framefold.training.detectors import healthy_part
from framefold.training.examples import Windows
from framefold.training.passes import with_frame_store

_LEAST_KEPT = 0.5
"""Of the windows that a fold's share of the rows should give it. With fewer, the folds cut through most windows."""


class _Described(NamedTuple):
    """A branch whose classifier alone is still to be fitted."""

    fitted_scorer: FittedScorer
    windows: Windows
    found: WindowVectors


class SharedFits:
    """Frames that are `shared_by_folds` are fitted once, and so are the vectors that a `Classifying` makes of them."""

    def __init__(self, dataset: Dataset, limits: Limits) -> None:
        self.dataset = with_frame_store(dataset, limits)
        """Each `part` that is given to `learn` must be selected from this, so that it knows its `origins`."""
        self._frames: dict[str, tuple[FittedFrames, Arrays]] = {}
        self._described: dict[str, _Described] = {}
        self._detectors: dict[str, FittedBranch] = {}
        self._limits = limits
        self._augmented: dict[str, tuple[SharedFits, Array]] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def learn(self, recipe: Recipe, part: Dataset) -> Pipeline:
        """The branches alone, fitted to the dataset or to a part of it: a pipeline with no calibration and no rules."""
        branches = [
            self._detector(branch, recipe)
            if branch.accumulator.describes
            else self._fit_with_copies(branch, part, recipe.window)
            for branch in recipe.branches
        ]
        _check_priors(branches)
        return bare_pipeline(recipe, part, branches, first_come(part))

    def _detector(self, branch: Branch, recipe: Recipe) -> FittedBranch:
        """All folds share it, so that rules learn from descriptions in the very units that streams will give."""
        name = repr(branch)
        with self._locks[name]:
            if name not in self._detectors:
                self._detectors[name] = fit_branch(branch, healthy_part(recipe, self.dataset), recipe.window)
            return self._detectors[name]

    def _fit_with_copies(self, branch: Branch, part: Dataset, window: Window) -> FittedBranch:
        """Any altered copies are made once, and a part has those of its own rows."""
        if not branch.augment:
            return self._fit_branch(branch, part, window)
        name = _name_of(branch)
        with self._locks[name]:
            if name not in self._augmented:
                dataset, sources = augmented(self.dataset, branch, window)
                self._augmented[name] = SharedFits(dataset, self._limits), sources
            fits, sources = self._augmented[name]
        rows = self._rows_of(part)[sources]
        grown = fits.dataset if rows.all() else fits.dataset.select(rows)
        return fits._fit_branch(branch, replace(grown, spare_bytes=part.spare_bytes), window)

    def _fit_branch(self, branch: Branch, part: Dataset, window: Window) -> FittedBranch:
        if not _shares_frames(branch):
            return fit_branch(branch, part, window)
        frames, arrays = self._fitted_frames(branch)
        accumulator = branch.accumulator
        if not branch.scorer and isinstance(accumulator, Classifying) and type(accumulator).fit is Classifying.fit:
            described = self._describe(branch, accumulator, frames, window)
            if learnt := self._fit_classifier(accumulator, described, part):
                return FittedBranch(branch, arrays | nest("accumulator", learnt), described.fitted_scorer)
        return Learner(None, arrays).branch(branch, frames, part, window, None)

    def store_frames(self, branch: Branch) -> None:
        """Make a branch's frames now, if they are dear and all its fits will share them."""
        if self.dataset.frame_store and not branch.last_frames.cheap and _shares_frames(branch):
            self.dataset.frame_store.get(self._fitted_frames(branch)[0])

    def forget(self, branch: Branch) -> None:
        """Free the vectors of a branch that will not be fitted again."""
        self._described.pop(_name_of(branch), None)
        self._augmented.pop(_name_of(branch), None)

    def _fitted_frames(self, branch: Branch) -> tuple[FittedFrames, Arrays]:
        name = repr(branch.chain)
        with self._locks[name]:
            if name not in self._frames:
                learner = Learner(None)
                self._frames[name] = learner.frames(branch.chain, self.dataset), learner.arrays
            return self._frames[name]

    def _describe(self, branch: Branch, accumulator: Classifying, frames: FittedFrames, window: Window) -> _Described:
        name = _name_of(branch)
        with self._locks[name]:
            if name not in self._described:
                fitted_scorer = FittedScorer(frames, None, {}, self.dataset.classes)
                windows = Windows(self.dataset, window, fitted_scorer, accumulator)
                self._described[name] = _Described(fitted_scorer, windows, accumulator.training_vectors(windows))
            return self._described[name]

    def _fit_classifier(self, accumulator: Classifying, described: _Described, part: Dataset) -> Arrays | None:
        found, rows = described.found, self._rows_of(part)
        if not isinstance(found.sample, Windows):
            return None
        sample, kept = found.sample.within(rows)
        if kept.mean() < _LEAST_KEPT * rows.mean() or not (sample.labels >= 0).any():
            return None
        vectors = found.vectors if kept.all() else found.vectors[kept]
        learnt = accumulator.fit_classifier(vectors, found.layout, sample, described.windows.within(rows)[0])
        return plain_arrays(accumulator, "fit", found.arrays | learnt)

    def _rows_of(self, part: Dataset) -> Array:
        """Which of the dataset's rows a part has."""
        if part.origins is None:
            return np.full(len(self.dataset), True)
        origins = self.dataset.origins
        return np.isin(np.arange(len(self.dataset)) if origins is None else origins, part.origins)


def _shares_frames(branch: Branch) -> bool:
    return all(frames.shared_by_folds for frames in branch.chain)


def _name_of(branch: Branch) -> str:
    """A weight or a prior changes no vector."""
    return repr((branch.chain, branch.accumulator.with_prior("learned"), branch.augment))


def _check_priors(branches: list[FittedBranch]) -> None:
    chosen = [each for each in branches if each.log_prior is not None and not each.accumulator.learns_prior]
    for first, other in pairwise(chosen):
        if not np.allclose(np.asarray(first.log_prior), np.asarray(other.log_prior)):
            raise RecipeError(
                f'branches: the accumulators "{first.accumulator.kind}" and "{other.accumulator.kind}" give different '
                "priors, and a model has one. Give it in just one branch."
            )
