"""Having fitted branches learn from another dataset, without the ones before."""

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from framefold.engine.settings import Window
from framefold.errors import CannotUpdateError, DataError, RecipeError
from framefold.parts import Accumulator, Array, Growth, Part, Scorer
from framefold.parts.faults import parts_in
from framefold.pipeline.branches import KNOWN_CLASSES, NO_PRIOR, FittedBranch
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Branch, Recipe
from framefold.training.augmenting import augmented
from framefold.training.branches import bare_pipeline, first_come, fit_branch
from framefold.training.dataset import Dataset
from framefold.training.folds import window_rows

_MOST_WEIGHT = 1e6
_LEAST_RETAINED = 1e-12
_STAGES_PER_HALF_LIFE = 2
_MOST_STAGES = 24
_WINDOWS_PER_STRETCH = 16
_BACKGROUND = 0.6  # of the prior


class Emphasis(NamedTuple):
    """How new rows weigh against earlier ones: the arguments of `Model.update`."""

    weight: float = 1.0
    forget: float = 0.0
    half_life: float | None = None

    def check(self) -> None:
        if not isinstance(self.forget, Real) or not 0 <= self.forget < 1:
            raise RecipeError(f"forget: expected a share from 0 to below 1, found {self.forget!r:.60}.")
        if not isinstance(self.weight, Real) or not 1 / _MOST_WEIGHT <= self.weight <= _MOST_WEIGHT:
            raise RecipeError(f"weight: expected a number from 0.000001 to 1,000,000, found {self.weight!r:.60}.")
        if self.half_life is not None and not (isinstance(self.half_life, Real) and 1 <= self.half_life < math.inf):
            raise RecipeError(f"half_life: expected a number of rows, 1 or more, found {self.half_life!r:.60}.")

    def retained(self, rows: float) -> float:
        """The weight left to earlier data, after so many new rows."""
        return max(float(1 - self.forget) * math.exp(-self._decay(rows)), _LEAST_RETAINED)

    def mean_weight(self, rows: float) -> float:
        """Of so many new rows, once the last has come."""
        decay = self._decay(rows)
        return float(self.weight) * (-math.expm1(-decay) / decay if decay else 1.0)

    def _decay(self, rows: float) -> float:
        return rows * math.log(2) / self.half_life if self.half_life else 0.0


class Relearnt(NamedTuple):
    bare: Pipeline
    """The branches alone."""
    refusals: dict[int, CannotUpdateError]
    """Why each branch that stayed as it was could not learn."""


def relearn(earlier: Pipeline, dataset: Dataset, emphasis: Emphasis) -> Relearnt:
    """The branches after they have also learnt from a dataset that has all their classes."""
    places = np.array([dataset.classes.index(label) for label in earlier.classes])
    growth = Growth(places, len(dataset.classes))
    stages = list(_stages(dataset, earlier.recipe, emphasis.half_life))
    learnt: dict[int, FittedBranch] = {}
    refusals: dict[int, CannotUpdateError] = {}
    for turn in _turns(earlier, growth, emphasis):
        for i in turn:
            try:
                learnt[i] = _updated(earlier.branches[i], stages, earlier.recipe.window, growth, emphasis)
            except CannotUpdateError as refusal:
                refusals[i] = refusal
        if learnt:
            break
    else:
        raise refusals[0]
    has_prior = any(branch.log_prior is not None for branch in learnt.values())
    branches = [learnt.get(i) or _kept(branch, growth, has_prior) for i, branch in enumerate(earlier.branches)]
    precedence = first_come(dataset) + len(places)
    precedence[places] = earlier.precedence
    types = {**earlier.row_schema.types, "label": dataset.row_schema.types["label"]}
    dataset = replace(dataset, row_schema=replace(earlier.row_schema, types=types))
    return Relearnt(bare_pipeline(earlier.recipe, dataset, branches, precedence.argsort().argsort()), refusals)


def logged_rows(dataset: Dataset) -> float:
    """How many rows of the log a dataset stands for."""
    return float(len(dataset) if dataset.weights is None else dataset.weights.sum())


def _turns(earlier: Pipeline, growth: Growth, emphasis: Emphasis) -> list[list[int]]:
    """The branches that are to learn, and then those that learn only if none of the first can.

    Where there is a background class, densities of readings leave an update that weighs more than usual to the other
    branches. A few seconds of one person would make a rare event's density describe that person, and so claim all else
    that they do. But a new class, or forgetting, needs every branch.
    """
    branches = earlier.recipe.branches
    every = list(range(len(branches)))
    if emphasis.weight <= 1 or not has_background(earlier):
        return [every]
    if growth.adds_classes or emphasis.forget or emphasis.half_life:
        return [every]
    densities = [i for i in every if is_density_of_readings(branches[i])]
    return [[i for i in every if i not in densities], densities]


def has_background(pipeline: Pipeline) -> bool:
    """Whether one class is most of the data: all that happens between events, which a few seconds cannot stand for."""
    return pipeline.log_prior is not None and math.exp(pipeline.log_prior.max()) >= _BACKGROUND


def is_density_of_readings(branch: Branch) -> bool:
    return (branch.gives_likelihoods or branch.gives_ratios) and branch.last_frames.makes == "numbers"


def _updated(
    branch: FittedBranch, stages: list[Dataset], window: Window, growth: Growth, emphasis: Emphasis
) -> FittedBranch:
    _check_updatable(branch, growth, emphasis)
    updated, errors, passed_rows = branch, [], 0.0
    for stage in stages:
        rows = logged_rows(stage)
        passed_rows += rows
        growth = growth._replace(retain=emphasis.retained(passed_rows), weight=emphasis.mean_weight(rows))
        with_copies = augmented(stage, branch.settings, window).dataset
        try:
            updated = fit_branch(branch.settings, with_copies, window, updated.arrays, growth)
        except DataError as error:  # a stage may have no labelled window
            errors.append(error)
            continue
        growth, emphasis = Growth.among(growth.classes), emphasis._replace(forget=0.0)
        passed_rows = 0.0
    if len(errors) == len(stages):
        raise errors[0]
    return updated


def _check_updatable(branch: FittedBranch, growth: Growth, emphasis: Emphasis) -> None:
    scorer, accumulator = branch.settings.scorer, branch.accumulator
    if KNOWN_CLASSES in branch.arrays:
        raise CannotUpdateError("it could not learn the classes of an earlier update. Fit it again on all the data.")
    layout = branch.fitted_scorer.fitted_frames.layout
    if growth.adds_classes and accumulator.reads == "codes" and scorer and scorer.codes_are_classes(layout):
        raise CannotUpdateError(
            f'the accumulator "{accumulator.kind}" counts the best class of each frame, which a new class would '
            "change in the earlier data too. Fit it again on all the data."
        )
    if emphasis.weight != 1 and (part := refuses_weight(branch.settings)):
        raise RecipeError(f'weight: the {part.role} "{part.kind}" takes none. Leave it at 1, or use forget.')


def refuses_weight(branch: Branch) -> Part | None:
    """The first of its parts that learns from an update and would ignore a weight."""
    for part in parts_in(branch):
        learns = isinstance(part, Scorer | Accumulator) and type(part).update not in (Scorer.update, Accumulator.update)
        if learns and not part.takes_weight:
            refusing: Part = part
            return refusing
    return None


def _kept(branch: FittedBranch, growth: Growth, others_have_prior: bool) -> FittedBranch:
    """A branch that does not learn, among the new classes. A prior that it learnt gives way to a newer one."""
    arrays = dict(branch.arrays)
    if growth.adds_classes:
        known = arrays.get(KNOWN_CLASSES, np.full(len(growth.places), True))
        arrays[KNOWN_CLASSES] = growth.carry(known) > 0
    if others_have_prior and branch.accumulator.learns_prior:
        arrays[NO_PRIOR] = np.array(True)
    return FittedBranch(branch.settings, arrays, branch.fitted_scorer)


def _stages(dataset: Dataset, recipe: Recipe, half_life: float | None) -> Iterator[Dataset]:
    """The dataset in parts, oldest first, each so short beside the half-life that its rows can weigh the same."""
    if half_life is None:
        yield dataset
        return
    stretches = _stretches(dataset, recipe.window)
    sizes = np.bincount(stretches, dataset.weights)
    last_rows = np.cumsum(np.bincount(stretches)) - 1
    newest_first = np.argsort(dataset.times[last_rows] if recipe.input.time else last_rows, kind="stable")[::-1]
    ages = np.empty(len(sizes))
    ages[newest_first] = np.cumsum(sizes[newest_first]) - sizes[newest_first]
    stages = np.minimum(ages * _STAGES_PER_HALF_LIFE // half_life, _MOST_STAGES - 1)
    for stage in np.unique(stages)[::-1]:
        yield dataset.select(stages[stretches] == stage)


def _stretches(dataset: Dataset, window: Window) -> Array:
    """Each row's number among stretches of runs, which are long enough that cutting between them loses few windows."""
    size = window_rows(dataset, window)
    if not size:
        return dataset.runs
    within = np.arange(len(dataset)) - dataset.offsets[dataset.runs]
    stretches: Array = np.cumsum(within % (size * _WINDOWS_PER_STRETCH if size > 1 else 1) == 0) - 1
    return stretches
