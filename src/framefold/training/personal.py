"""How much an update counts when it is given no weight: once, unless it is a short sample from a new person."""

from dataclasses import replace

import numpy as np

from framefold.parts import Array
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Branch
from framefold.training.dataset import Dataset
from framefold.training.manifest import Training
from framefold.training.summary import group_hashes, key_hashes, overlap
from framefold.training.updating import has_background, is_density_of_readings, refuses_weight

_LEAST_GROUPS = 2
_SHORT = 0.75  # of the rows that a group had in training
_SHARE, _MOST_WEIGHT = 0.2, 50.0
"""A sample is weighted up to this share of all the data, but no row counts more often than this."""


def with_usual_weight(earlier: Pipeline, training: Training, dataset: Dataset) -> tuple[Dataset, float]:
    """The dataset to learn from, and how many times each of its rows counts."""
    if not (_can_adapt(earlier, training) and _is_personal_sample(earlier, training, dataset)):
        return dataset, 1.0
    classes = len(earlier.classes)
    prior = np.full(classes, 1 / classes) if earlier.log_prior is None else np.exp(earlier.log_prior)
    weight = float(np.clip(_SHARE / (1 - _SHARE) * training.rows / len(dataset), 1, _MOST_WEIGHT))
    return _with_shares(dataset, prior), 1.0 if has_background(earlier) else weight


def _can_adapt(earlier: Pipeline, training: Training) -> bool:
    """Whether a weight would help. A model of densities alone is best updated as if it had all been one fit.

    So is a model of format 1, in which little but its densities can learn.
    """
    recipe = earlier.recipe
    if recipe.text_columns or training.format == 1 or any(map(refuses_weight, recipe.branches)):
        return False
    return any(map(_compares_classes, recipe.branches))


def _compares_classes(branch: Branch) -> bool:
    if branch.accumulator.reads == "scores" and branch.scorer and not branch.scorer.only_compares:
        return False
    return not is_density_of_readings(branch)


def _is_personal_sample(earlier: Pipeline, training: Training, dataset: Dataset) -> bool:
    """Whether it is a little of most of the known classes, from one group that the model has not met."""
    if training.groups < _LEAST_GROUPS or dataset.classes != earlier.classes or dataset.weights is not None:
        return False
    if len(np.unique(dataset.groups)) != 1 or len(dataset) > _SHORT * training.rows / training.groups:
        return False
    if 2 * len(np.unique(dataset.labels[dataset.labels >= 0])) <= len(dataset.classes):
        return False
    if dataset.group_names is None:
        remembered, hashes = training.memory.keys, key_hashes(dataset)
    else:
        remembered, hashes = training.memory.groups, group_hashes(dataset)
    return len(hashes) > 0 and not overlap(remembered, hashes).matched


def _with_shares(dataset: Dataset, prior: Array) -> Dataset:
    """With each class weighted to its prior, as the sample's own shares only say what was asked for."""
    counts = np.bincount(dataset.labels[dataset.labels >= 0], minlength=len(prior))
    weights = np.maximum(prior, 1e-6) / np.maximum(counts, 1)
    weights *= counts.sum() / (weights @ counts)
    return replace(dataset, weights=np.append(weights, 1.0)[dataset.labels])
