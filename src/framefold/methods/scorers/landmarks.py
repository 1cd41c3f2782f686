"""Kernel ridge regression on the directions of vectors, with cluster means in place of the training frames."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from framefold.errors import DataError, FileError
from framefold.methods.scorers.landmarks_features import Features, cluster_means, directions
from framefold.methods.scorers.linear_dense import fit_ridge, fit_temperature, targets_of
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.products import DenseProduct
from framefold.parts import Array, Arrays, Examples, Growth, Task, stored
from framefold.parts.compiled import Buffer, CompiledScorer, StepTable

_MOST_VALUES = 2**26  # in the design
_LEAST_OF_A_CLASS = 64


class _Learnt(NamedTuple):
    centre: Array
    landmarks: Array
    """(landmarks, size): the clusters' means, whose length shows how tight they are."""
    sizes: Array
    """How many frames each landmark stands for."""
    weights: Array
    """(size + landmarks + 1, classes): they give margins, whose targets are ±1. The offsets are last."""
    counts: Array
    """The frames of each class."""
    factor: Array
    """What turns margins into log odds."""

    @classmethod
    def read(cls, arrays: Arrays, size: int, classes: int) -> "_Learnt":
        landmarks = stored(arrays, "landmarks", np.float32, None, size)
        learnt = cls(
            stored(arrays, "centre", np.float64, size),
            landmarks,
            stored(arrays, "sizes", np.float64, len(landmarks)),
            stored(arrays, "weights", np.float32, size + len(landmarks) + 1, classes),
            stored(arrays, "counts", np.float64, classes),
            stored(arrays, "factor", np.float64),
        )
        amounts = learnt.sizes, learnt.counts, learnt.factor
        is_bounded = all((abs(each.astype(np.float64)) <= 2 * LARGEST).all() for each in learnt)
        if not is_bounded or any((each < 0).any() for each in amounts) or not learnt.counts.any():
            raise FileError('the arrays of the scorer "landmarks" are out of range')
        return learnt


class Fitted(NamedTuple):
    features: Features
    product: DenseProduct


class Landmarks(CompiledScorer):
    """A non-linear classifier for embeddings, whose direction matters and whose length does not.

    It is ridge regression with the kernel exp(cosine), on frames from which the training mean is subtracted. The
    kernel's linear term is kept whole. The rest is approximated on landmarks, each the mean of a cluster of one class,
    so the model keeps no frame. A score is the log odds, less the class's log share.
    """

    kind: ClassVar[str] = "landmarks"
    takes_weight: ClassVar[bool] = True

    penalty: PositiveFloat = 0.2
    """The weight of the squared weights against the summed squared errors. About 2 suits classes that overlap."""
    count: int = Field(2048, ge=1, le=4096)
    """The most landmarks that a fit makes; updates may add as many again. Each stands for three frames or more."""

    def fit(self, examples: Examples) -> Arrays:
        examples, counts = self._sample(examples)
        centre = np.average(examples.frames.clip(-LARGEST, LARGEST), axis=0, weights=counts)
        points = directions(examples.frames, centre)
        landmarks, sizes = cluster_means(points, examples.labels, counts, self.count)
        features = Features(centre, landmarks)
        design, unwhitened = _whitened(features.of_directions(points), features)

        class_counts = np.bincount(examples.labels, counts, len(examples.task.classes))
        targets = targets_of(examples.labels, len(class_counts))
        solved = fit_ridge(design, targets, self.penalty, examples.weights)
        factor = np.array(fit_temperature(design @ solved, examples.labels, examples.weights)[0])
        return _Learnt(centre, landmarks, sizes, unwhitened(solved), class_counts, factor)._asdict()

    def update(self, arrays: Arrays, examples: Examples, growth: Growth) -> Arrays:
        """A second ridge learns what the first gets wrong. At the earlier landmarks it is asked to change nothing."""
        examples, counts = self._sample(examples)
        counts = growth.weight * counts
        size = examples.task.layout.size
        earlier = _Learnt.read(arrays, size, len(growth.places))
        points = directions(examples.frames, earlier.centre)
        room = np.clip(2 * self.count - len(earlier.sizes), 0, self.count)
        added, added_sizes = cluster_means(points, examples.labels, counts, int(room))
        landmarks = np.vstack([earlier.landmarks, added])
        features = Features(earlier.centre, landmarks)

        weights = np.zeros((features.size + 1, growth.classes), np.float32)
        weights[-1] = -1
        weights[np.ix_(np.append(np.arange(size + len(earlier.sizes)), -1), growth.places)] = earlier.weights
        # The centre stands for the frames that no landmark does.
        anchors = np.vstack([earlier.landmarks, np.zeros(size)])
        anchor_sizes = growth.retain * np.append(earlier.sizes, max(earlier.counts.sum() - earlier.sizes.sum(), 0))
        inputs = features.of_directions(np.vstack([points, anchors]))
        errors = np.zeros((len(inputs), growth.classes), np.float32)
        errors[: len(points)] = targets_of(examples.labels, growth.classes) - inputs[: len(points)] @ weights
        # The frames' scatter about their anchors resists a change too, as a penalty does.
        scatter = anchor_sizes @ (1 - np.square(anchors).sum(axis=1)).clip(0)
        design, unwhitened = _whitened(inputs, features)
        penalty = self.penalty + scatter / size
        weights += unwhitened(fit_ridge(design, errors, penalty, np.append(counts, anchor_sizes)))

        sizes = np.append(growth.retain * earlier.sizes, added_sizes)
        class_counts = growth.carry(earlier.counts) + np.bincount(examples.labels, counts, growth.classes)
        return earlier._replace(landmarks=landmarks, sizes=sizes, weights=weights, counts=class_counts)._asdict()

    def _sample(self, examples: Examples) -> tuple[Examples, Array]:
        """As many as there is room for, with rare classes whole; and how many frames each stands for."""
        labels = examples.labels
        if not len(labels):
            raise DataError('the scorer "landmarks" has no labelled frame to learn from. Check the label column.')
        counts = np.ones(len(labels)) if examples.weights is None else examples.weights
        share = _MOST_VALUES / (examples.task.layout.size + self.count) / len(labels)
        if share >= 1:
            return examples, counts
        chances = np.clip(_LEAST_OF_A_CLASS / np.bincount(labels)[labels], share, 1)
        kept = np.random.default_rng(0).random(len(labels)) < chances
        counts = (counts / chances)[kept]
        fields = {name: getattr(examples, name)[kept] for name in ("frames", "labels", "documents", "groups")}
        return replace(examples, weights=counts, **fields), counts

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        learnt = _Learnt.read(arrays, task.layout.size, len(task.classes))
        features = Features(learnt.centre, learnt.landmarks)
        weights = learnt.factor * learnt.weights.astype(np.float64)
        floored = np.maximum(learnt.counts, 1)  # or a class that is all but forgotten would gain without limit
        offsets = np.where(learnt.counts > 0, weights[-1] - np.log(floored / floored.sum()), -np.inf)
        return Fitted(features, DenseProduct(np.zeros(features.size), weights[:-1], offsets))

    def score_steps(self, fitted: Fitted, steps: StepTable, frames: Buffer) -> Buffer:
        return fitted.product.add_steps(steps, fitted.features.add_steps(steps, frames))

    def mean_frame(self, fitted: Fitted) -> Array:
        return fitted.features.centre


def _whitened(inputs: Array, features: Features) -> tuple[Array, Callable[[Array], Array]]:
    """The inputs, changed in place into the design that ridge is fitted to; and how to take its weights back."""
    whitening, bends = features.whitening(), slice(len(features.centre), -1)
    inputs[:, bends] = inputs[:, bends] @ whitening

    def unwhitened(solved: Array) -> Array:
        weights = solved.astype(np.float32)
        weights[bends] = whitening @ weights[bends]
        return weights

    return inputs, unwhitened
