"""A class's strongest stretch of frames, so that one bad paragraph is not lost in a long text."""

from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat

from framefold._support.kernels import Doubles, Doubles2, Longs, Out, inline, kernel, preload
from framefold.errors import FileError
from framefold.parts import Array, Arrays, Growth, Ragged, Reducing, Scorer, Task, TrainingWindows, stored
from framefold.parts.class_names import class_index

_CAP = 25.0
"""The most nats by which one frame can put a class behind the best."""
_MOST_WINDOWS = 5_000
_LEAST_RATIO = 0.1


class Fitted(NamedTuple):
    label: int
    cost: float


class Strongest(Reducing):
    """Gives `label` to a window if any stretch of it is clearly of that class, whatever the rest is.

    A stretch's strength is the sum over its frames of the label's score less that of the window's best other class.
    The label scores its greatest strength less cost × log(1 + frames), as a long window has more stretches to choose
    from. Each other class scores its sum less that of the best of them.
    """

    kind: ClassVar[str] = "strongest"
    takes_weight: ClassVar[bool] = True

    label: str | int | bool | None = None
    """The class to look for. By default, that of the fewest training windows."""
    cost: NonNegativeFloat | None = None
    """How strong a stretch must be. By default, what makes the fewest mistakes on the training windows."""

    def gives_likelihoods(self, scorer: Scorer | None) -> bool:
        return False

    def fit(self, windows: TrainingWindows) -> Arrays:
        label = self._label_in(windows)
        if self.cost is not None:
            return {"label": np.array([label]), "cost": np.array([self.cost])}
        sample = windows.sample(_MOST_WINDOWS)
        frames, is_known = sample.retained(), sample.labels >= 0
        ratios = self.reduce(Fitted(label, 0.0), frames)[:, label] / np.log1p(np.diff(frames.offsets))
        # The sample evens the classes out, so each of its windows stands for more of a common one.
        classes, labels = len(windows.task.classes) + 1, sample.labels[is_known]
        totals = np.bincount(windows.labels + 1, windows.weights, classes)[labels + 1]
        weights = totals / np.bincount(labels)[labels]
        return {"label": np.array([label]), "cost": np.array([_best_cost(ratios[is_known], labels == label, weights)])}

    def _label_in(self, windows: TrainingWindows) -> int:
        classes = windows.task.classes
        if self.label is None:
            return int(np.bincount(windows.labels + 1, windows.weights, len(classes) + 1)[1:].argmin())
        return class_index(self.label, classes, "accumulator.label")

    def update(self, arrays: Arrays, windows: TrainingWindows, growth: Growth) -> Arrays:
        return arrays | {"label": growth.places[arrays["label"]].astype(np.int64)}

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        preload(_score_windows)
        (label,), (cost,) = stored(arrays, "label", np.int64, 1), stored(arrays, "cost", np.float64, 1)
        if not (0 <= label < len(task.classes) and 0 <= cost < np.inf):
            raise FileError('the arrays of the accumulator "strongest" are impossible')
        return Fitted(int(label), float(cost))

    def reduce(self, fitted: Fitted, windows: Ragged) -> Array:
        frames = np.ascontiguousarray(windows.values, np.float64)
        scores = np.empty((len(windows), frames.shape[1]))
        _score_windows(frames, np.ascontiguousarray(windows.offsets, np.int64), fitted.label, fitted.cost, scores)
        return scores


def _best_cost(ratios: Array, has_label: Array, weights: Array) -> float:
    """The threshold with the fewest mistakes, halfway between two ratios on a log scale.

    With no windows of one kind it is 1, which would be right if the frames were independent.
    """
    if has_label.all() or not has_label.any():
        return 1.0
    ratios, places = np.unique(np.maximum(ratios, _LEAST_RATIO), return_inverse=True)
    if len(ratios) == 1:
        return 1.0
    added_mistakes = np.cumsum(np.bincount(places, np.where(has_label, weights, -weights)))[:-1]
    best = added_mistakes.argmin()
    return float(np.sqrt(ratios[best] * ratios[best + 1]))


@inline
def _greatest(frame: Doubles) -> float:
    best = frame[0]
    for score in frame:
        best = max(best, score)
    return float(best)


@inline
def _behind(score: float, best: float) -> float:
    """A frame's score less its best, capped. Where every class is ruled out, none is behind."""
    return max(score - best, -_CAP) if score < best else 0.0


@kernel
def _score_windows(frames: Doubles2, offsets: Longs, label: int, cost: float, scores: Out[Doubles2]) -> None:
    classes = frames.shape[1]
    for window in range(len(scores)):
        sums = scores[window]
        sums[:] = 0.0
        for frame in range(offsets[window], offsets[window + 1]):
            best = _greatest(frames[frame])
            for c in range(classes):
                sums[c] += _behind(frames[frame, c], best)
        rival = label
        for c in range(classes):
            if c != label and (rival == label or sums[c] > sums[rival]):
                rival = c

        # Kadane's algorithm: `latest` is the strongest stretch that ends at the frame, which may be empty.
        strongest = latest = 0.0
        for frame in range(offsets[window], offsets[window + 1]):
            best = _greatest(frames[frame])
            latest = max(latest + _behind(frames[frame, label], best) - _behind(frames[frame, rival], best), 0.0)
            strongest = max(strongest, latest)
        base = sums[rival]
        for c in range(classes):
            sums[c] -= base
        sums[label] = strongest - cost * np.log(1.0 + offsets[window + 1] - offsets[window])
