"""Warnings about the data of an evaluation: a sample, overlap with training, and classes from few groups."""

from collections.abc import Mapping, Sequence

from framefold._text import first_few
from framefold.engine.settings import Row
from framefold.evaluation.text_warnings import text_warnings
from framefold.io.cells.values import key_as_text
from framefold.parts import Ragged
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset
from framefold.training.manifest import Training
from framefold.training.summary import Overlap, class_groups, group_hashes, key_hashes, overlap

_LEAST_GROUPS = 3
_MOST_NAMED = 5
_SIGNIFICANCE = 0.01


def data_warnings(
    recipe: Recipe, dataset: Dataset, training: Training | None = None, fitted: Recipe | None = None
) -> list[str]:
    """The reasons to doubt an evaluation on this dataset.

    `training` and `fitted` are the model's record of training and its own recipe. Cross-validation gives neither.
    """
    messages = []
    groups_by_class = class_groups(dataset)
    if len(dataset) < dataset.rows_read:
        messages.append(
            f"Evaluated a seeded sample of {len(dataset):,} of the log's {dataset.rows_read:,} rows. "
            "To evaluate more, raise limits.training_bytes."
        )
        if training and (absent := [label for label in training.class_groups if label not in groups_by_class]):
            messages.append(f"The sample has no rows of {_named(absent)}, though the rest of the log may have.")
    if recipe.input.label and not groups_by_class:
        messages.append(f'The log has no labels in a column "{recipe.input.label}", so it is evaluated without.')
    learnt_classes = training.class_groups if training else groups_by_class
    only_alarms = len(learnt_classes) <= 1 and any(rule.detects for rule in recipe.decision.rules)
    if only_alarms or not groups_by_class:  # the rest are about accuracy
        return messages + text_warnings(recipe, dataset)
    if training:
        messages += _overlap_warnings(dataset, training)
        unlearnt = [label for label in groups_by_class if label not in training.class_groups]
        if unlearnt and training.class_groups:  # a model fitted with no labels has none
            messages.append(f"The model never learnt {_named(unlearnt)}, which the log has.")
    if recipe.input.group and dataset.group_names and not _names_any(dataset.group_names):
        messages.append(
            f'The log has no groups in a column "{recipe.input.group[0]}", so it counts as one, and the interval is '
            "wide. Add the column, or name another in input.group."
        )
    elif _has_groups(recipe) and not (recipe.input.key or recipe.input.group):
        messages.append(
            f"The recipe names no key or group, so the log counts as one key. With fewer than {_LEAST_GROUPS} keys, "
            "the figures say little about another device, person or place."
        )
    elif _has_groups(recipe):
        noun = "group" if recipe.input.group else "key"
        if training and _has_groups(fitted or recipe) and (scarce := _scarce(training.class_groups)):
            messages.append(
                f"In training, {_named(scarce)} came from fewer than {_LEAST_GROUPS} {noun}s, so the model may have "
                f"learnt those {noun}s rather than the class. Fit on more of them."
            )
        if scarce := _scarce(groups_by_class):
            messages.append(
                f"In this log, {_named(scarce)} came from fewer than {_LEAST_GROUPS} {noun}s, so other {noun}s may "
                "give very different figures."
            )
    return messages + text_warnings(recipe, dataset)


def _names_any(groups: Ragged) -> bool:
    return len(groups) > 1 or bool(key_as_text(bytes(groups[0])).strip(", "))


def _has_groups(recipe: Recipe) -> bool:
    return bool(recipe.input.key or recipe.input.group) or not isinstance(recipe.window, Row)


def _overlap_warnings(dataset: Dataset, training: Training) -> list[str]:
    memory = training.memory
    for noun, remembered, hashes in (
        ("keys", memory.keys, key_hashes(dataset)),
        ("groups", memory.groups, group_hashes(dataset)),
    ):
        found = overlap(remembered, hashes)
        if shared := _beyond_chance(found):
            checked = found.checked
            among = f"the log's {checked:,}" if checked == len(hashes) else f"a sample of {checked:,} of the log's"
            return [
                f"{shared:,} of {among} {noun} {'was' if shared == 1 else 'were'} also in training, so these figures "
                f"may flatter the model. Evaluate it on other {noun}, or cross-validate."
            ]
    return []


def _beyond_chance(found: Overlap) -> int:
    """An estimate of the true matches, or 0 if collisions of the short hashes could explain them all."""
    if not found.matched:
        return 0
    from scipy.special import bdtrc  # slow to import

    if bdtrc(found.matched - 1, found.checked, found.chance) > _SIGNIFICANCE:
        return 0
    return round((found.matched - found.chance * found.checked) / (1 - found.chance))


def _scarce(groups_by_class: Mapping[str, int]) -> list[str]:
    return [label for label, groups in groups_by_class.items() if groups < _LEAST_GROUPS]


def _named(labels: Sequence[str]) -> str:
    return first_few([f'"{label}"' for label in labels], _MOST_NAMED)
