"""Extremely randomised trees. scikit-learn grows them, and a model keeps them as plain arrays."""

import math
from importlib.util import find_spec
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from framefold._support.extras import extra
from framefold.errors import DataError, FileError
from framefold.methods.statistics.forest import LARGEST, Forest, Walker
from framefold.methods.statistics.moments import safe_divide
from framefold.methods.statistics.scales import standard_units
from framefold.parts import Array, Arrays, Examples, Growth, Task, stored
from framefold.parts.compiled import Buffer, CompiledScorer, Doubles, Doubles2, Out, StepTable, step

_FLOOR = 0.01  # so that a class that no tree chose is unlikely, and not ruled out
_MOST_LEAVES = 512
_MOST_SHARES = 2**20  # in all the leaves of a forest, by default
_LEAST_CLASS_SHARE = 1e-100


class Fitted(NamedTuple):
    walker: Walker
    factors: Array
    """For each class, from a sum over the trees to a multiple of its share in training."""
    floors: Array
    """0 for a class that is ruled out."""


class Trees(CompiledScorer):
    """score = log(a class's mean share of the frame's leaves ÷ its share of the training frames + 0.01).

    A threshold is drawn at random, so none is a reading from training. A missing number goes the way that the split
    learnt for such numbers, or else the way that most frames went. A class with no examples is ruled out.

    Fitting needs `pip install 'framefold[trees]'`. Loading a model and deciding do not.
    """

    kind: ClassVar[str] = "trees"
    missing: ClassVar[Literal["skip", "marginalise", "impossible"]] = "marginalise"
    takes_weight = True

    trees: Annotated[int, Field(gt=0, le=4096)] = 100
    """How many trees, up to 4,096. The time for a frame and the size of the model grow with this."""
    leaves: Annotated[int, Field(ge=2, le=65536)] | None = None
    """The most leaves in a tree. By default 512, or fewer if all the leaves would take over 4 MB, but at least two for
    each class."""
    leaf_frames: PositiveInt = 2
    """The fewest training frames in a leaf."""
    feature_share: Annotated[float, Field(gt=0, le=1)] | None = None
    """The share of a frame's numbers that each split chooses among. By default, the square root of their number."""
    training_frames: PositiveInt = 20_000
    """About the most frames to learn from. Rare classes keep all theirs."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the splits."""

    @staticmethod
    def can_fit() -> bool:
        """Whether the extra is installed."""
        return find_spec("sklearn") is not None

    def fit(self, examples: Examples) -> Arrays:
        with extra("trees"):
            from sklearn.ensemble import ExtraTreesClassifier

        if not len(examples.labels):
            raise DataError('the scorer "trees" has no labelled frame to learn from. Check the label column.')
        classes = len(examples.task.classes)
        kept, weights = self._sample(examples)
        frames, labels = examples.frames[kept], examples.labels[kept]
        centre, scale = standard_units(frames)
        grown = ExtraTreesClassifier(
            self.trees,
            max_leaf_nodes=self.leaves or max(2 * classes, min(_MOST_LEAVES, _MOST_SHARES // (self.trees * classes))),
            min_samples_leaf=self.leaf_frames,
            max_features=self.feature_share or "sqrt",
            random_state=self.seed,
        ).fit(_narrowed(frames, centre, scale), labels, weights)
        forest = Forest.of([each.tree_ for each in grown.estimators_])
        shares = np.zeros((len(forest.shares), classes), np.float32)
        shares[:, grown.classes_] = forest.shares
        counts = np.bincount(labels, weights, classes)
        return forest._replace(shares=shares)._asdict() | {"centre": centre, "scale": scale, "counts": counts}

    def update(self, arrays: Arrays, examples: Examples, growth: Growth) -> Arrays:
        """The splits stay as they are, and the new frames are counted in the leaves that they reach."""
        forest = Forest.load(arrays, examples.task.layout.size, len(growth.places))
        walker = Walker(forest, arrays["centre"], arrays["scale"])
        weights = growth.weight * (np.ones(len(examples.labels)) if examples.weights is None else examples.weights)
        counts = growth.carry(arrays["counts"]) + np.bincount(examples.labels, weights, growth.classes)
        in_leaves = growth.carry(forest.shares.T * (forest.sizes * arrays["counts"].sum()))
        for label in np.unique(examples.labels):
            is_own = examples.labels == label
            in_leaves[label] += walker.leaf_weights(examples.frames[is_own], weights[is_own])
        totals = in_leaves.sum(axis=0)
        shares = safe_divide(in_leaves.T, totals[:, None]).astype(np.float32)
        sizes = np.minimum(totals / counts.sum(), 1).astype(np.float32)
        return arrays | {"shares": shares, "sizes": sizes, "counts": counts}

    def _sample(self, examples: Examples) -> tuple[Array, Array]:
        """Which frames to learn from, and how many each of those stands for."""
        kept, weights = [], []
        counts = np.bincount(examples.labels)
        given = np.ones(len(examples.labels)) if examples.weights is None else examples.weights
        spare = self.training_frames
        rarest_first = [label for label in np.argsort(counts, kind="stable") if counts[label]]
        random = np.random.default_rng(self.seed)
        for place, label in enumerate(rarest_first):
            count = min(counts[label], max(self.leaf_frames, spare // (len(rarest_first) - place)))
            spare -= count
            kept.append(random.choice(np.flatnonzero(examples.labels == label), count, replace=False))
            weights.append(given[kept[-1]] * (counts[label] / count))
        order = np.argsort(np.concatenate(kept))
        return np.concatenate(kept)[order], np.concatenate(weights)[order]

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        forest = Forest.load(arrays, task.layout.size, len(task.classes))
        centre, scale = (stored(arrays, name, np.float64, task.layout.size) for name in ("centre", "scale"))
        counts = stored(arrays, "counts", np.float64, len(task.classes))
        if (counts < 0).any() or not 0 < counts.sum() < np.inf:
            raise FileError("the counts of the trees' classes are impossible")
        is_seen = counts > 0
        factors = is_seen / (len(forest.roots) * np.maximum(counts / counts.sum(), _LEAST_CLASS_SHARE))
        return Fitted(Walker(forest, centre, scale), factors, _FLOOR * is_seen)

    def score_steps(self, fitted: Fitted, steps: StepTable, frames: Buffer) -> Buffer:
        scores = fitted.walker.add_steps(steps, frames)
        steps.add(_take_logs, scores, fitted.factors, fitted.floors)
        return scores


def _narrowed(frames: Array, centre: Array, scale: Array) -> Array:
    """The library works in float32, where a large offset or a small unit would hide the differences."""
    with np.errstate(over="ignore", invalid="ignore"):
        standard = np.nan_to_num((frames - centre) * scale).clip(-LARGEST, LARGEST)
    return np.where(np.isfinite(frames), standard, np.nan).astype(np.float32)


@step
def _take_logs(sums: Out[Doubles2], factors: Doubles, floors: Doubles) -> None:
    for frame in range(len(sums)):
        for c in range(len(factors)):
            sums[frame, c] = math.log(sums[frame, c] * factors[c] + floors[c]) if floors[c] else -math.inf
