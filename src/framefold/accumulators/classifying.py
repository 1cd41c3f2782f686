"""What `bow` and `mean` share: a scorer that classifies one vector for each window."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import PositiveInt

from framefold.errors import DataError
from framefold.parts import (
    Array,
    Arrays,
    ByKind,
    Examples,
    Layout,
    Scorer,
    Summing,
    Task,
    TrainingWindows,
    nest,
    stored,
    unnest,
)

_MOST_VALUES = 2**25


class Classifier(NamedTuple):
    fitted: Any
    affine: tuple[Array, Array] | None
    log_prior: Array


class Classifying(Summing):
    """Its `fitted` has a `Classifier` as its `classifier`."""

    classifier: Annotated[Scorer, ByKind()] = "linear"  # type: ignore[assignment]
    """The scorer that is given each window's vector."""
    training_windows: PositiveInt | None = None
    """The most windows to learn from, spread evenly over the log. By default, as many as fill 256 MB."""

    def log_prior(self, fitted: Any) -> Array:
        prior: Array = fitted.classifier.log_prior
        return prior

    def _sample(self, windows: TrainingWindows, width: int) -> TrainingWindows:
        return windows.sample(self.training_windows or max(_MOST_VALUES // max(width, 1), 1000))

    def _fit_classifier(self, vectors: Any, layout: Layout, sample: TrainingWindows, labels: Array) -> Arrays:
        """`vectors` are those of the windows of `sample`; `labels` those of all the windows, for the prior."""
        classes = sample.task.classes
        arrays = {"windows": np.bincount(labels[labels >= 0], minlength=len(classes)).astype(np.float64)}
        if not arrays["windows"].any():
            raise DataError(
                f'the accumulator "{self.kind}" has no labelled window to learn from. '
                "Check the labels, and that runs are at least as long as the window."
            )
        used = np.flatnonzero((sample.labels >= 0) | self.classifier.learns_unlabelled)
        examples = Examples(vectors[used], sample.labels[used], Task(layout, classes), used, sample.groups[used])
        return arrays | nest("classifier", self.classifier.fit(examples))

    def _prepare_classifier(self, arrays: Arrays, task: Task) -> Classifier:
        windows = stored(arrays, "windows", np.float64, len(task.classes))
        with np.errstate(divide="ignore"):
            log_prior = np.log(windows / max(windows.sum(), 1))
        fitted = self.classifier.prepare(unnest("classifier", arrays), task)
        return Classifier(fitted, self.classifier.affine(fitted), log_prior)
