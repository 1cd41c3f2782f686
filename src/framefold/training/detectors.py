"""The branches that a fit adds to a recipe, so that its rules can tell how strange a window is."""

from typing import Any

from framefold.engine.grid import Grid
from framefold.errors import RecipeError
from framefold.parts import Rule
from framefold.parts.by_kind import part_from
from framefold.parts.calling import is_default
from framefold.parts.rule import may_be_healthy
from framefold.recipe import Branch, Recipe
from framefold.training.dataset import Dataset

_DESCRIBING = "moments"


def with_detectors(recipe: Recipe, has_intervals: bool) -> Recipe:
    """The recipe with any branches that its detecting rules need, to describe windows and operating conditions."""
    rules = [rule for rule in recipe.decision.rules if rule.detects]
    branches = without_conditions(recipe)
    if (has_intervals or recipe.input.label) and all(branch.accumulator.describes for branch in branches):
        branches = [Recipe(frames=branches[0].frames).branches[0], *branches]  # something must tell the classes apart
    if any(_lacks_description(rule, branches, recipe) for rule in rules):
        branches += _describing_each(branches)
    if conditions := recipe.operating_columns:
        branches.append(describing({"kind": "numeric", "columns": conditions}))
    if branches == list(recipe.branches):
        return recipe
    if len(branches) > 1 and Grid.of(recipe.window).by_frames:
        raise RecipeError(
            'window.unit = "frames" needs a single branch, and this recipe needs another to describe its windows. '
            "Give the window's size in rows."
        )
    return recipe.replace(branches=branches)


def with_alarm(recipe: Recipe) -> Recipe:
    """With the default alarm, unless it has a rule that detects."""
    rules = recipe.decision.rules
    return recipe if any(rule.detects for rule in rules) else recipe.with_rules([part_from(Rule.role, "alarm"), *rules])


def without_conditions(recipe: Recipe) -> list[Branch]:
    """Its branches, less the one that describes the operating columns."""
    conditions = recipe.operating_columns
    added = describing({"kind": "numeric", "columns": conditions}) if conditions else None
    if all(branch == added for branch in recipe.branches):
        raise RecipeError("the frames read only operating columns, so nothing is watched. Give them other columns.")
    return [branch for branch in recipe.branches if branch != added]


def describing(frames: Any) -> Branch:
    return Recipe(frames=frames, accumulator=_DESCRIBING).branches[0]


def healthy_part(recipe: Recipe, dataset: Dataset) -> Dataset:
    """Without the rows that are labelled as faults, which would teach a detector to expect them."""
    of_rules = [rule.healthy_classes(dataset.classes) for rule in recipe.decision.rules if rule.detects]
    if not of_rules or of_rules[0] is None:
        return dataset
    is_healthy = may_be_healthy(dataset.labels, of_rules[0], len(dataset.classes))
    return dataset if is_healthy.all() or not is_healthy.any() else dataset.select(is_healthy)


def can_describe(branch: Branch) -> bool:
    """Whether its frames are numbers, and no bank of filters, which would be too wide."""
    is_narrow = all(is_default(frames, "fuse") and is_default(frames, "taps") for frames in branch.chain)
    return is_narrow and branch.last_frames.makes == "numbers"


def _lacks_description(rule: Rule, branches: list[Branch], recipe: Recipe) -> bool:
    if any(branch.accumulator.describes for branch in branches):
        return False
    if rule.needs_description:
        return True
    # Where a window counts frames there can be no other branch, and the check of input describes the readings.
    return not all(branch.gives_likelihoods for branch in branches) and not Grid.of(recipe.window).by_frames


def _describing_each(branches: list[Branch]) -> list[Branch]:
    """One for each set of number columns. Frames that cannot be described give way to the readings themselves."""
    found: dict[tuple[str, ...], Branch] = {}
    for branch in branches:
        if branch.last_frames.makes != "numbers":
            continue
        columns = branch.first_frames.inputs
        frames = branch.frames if can_describe(branch) else {"kind": "numeric", "columns": columns}
        found.setdefault(columns, describing(frames))
    return list(found.values())
