"""The mean of a window's frames, into a classifier."""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import field_validator

from framefold._support.steps import computed
from framefold.methods.accumulators.averaging import add_means
from framefold.methods.candidates import vectors
from framefold.methods.statistics.ranges import Clipper, Range
from framefold.parts import (
    Array,
    Arrays,
    Candidate,
    Classifier,
    Classifying,
    FrameKind,
    Growth,
    Problem,
    Scorer,
    Task,
    TrainingWindows,
    WindowVectors,
)
from framefold.parts.compiled import Buffer, CompiledSumming, Doubles2, FinishedBuffers, Out, StepTable, step

_GREATEST = float(np.finfo(np.float64).max)


class Fitted(NamedTuple):
    classifier: Classifier
    clip: Clipper | None


class Mean(CompiledSumming, Classifying):
    """scores = classifier(Σ frames / n).

    So that one spike cannot outvote a window, each frame is first clipped to a little more than the range of the
    training frames. Frames that are scored without being written out, such as `convolutions`, are not clipped.

    An affine classifier gives the same from the mean of each frame's scores. So it scores the frames instead, and a
    key's state is a number for each class, however many features there are.
    """

    kind: ClassVar[str] = "mean"
    reads: ClassVar[Literal["features"]] = "features"
    accepts: ClassVar[tuple[FrameKind, ...]] = ("numbers",)

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        for frames, width in vectors(problem):
            yield Candidate("mean", width * problem.classes + 1, frames, accumulator=cls())

    @field_validator("classifier")
    @classmethod
    def _takes_numbers(cls, classifier: Scorer) -> Scorer:
        if "numbers" not in classifier.accepts:
            raise ValueError(f'the scorer "{classifier.kind}" does not take numbers. Choose another, such as "linear"')
        return classifier

    def training_vectors(self, windows: TrainingWindows) -> WindowVectors:
        layout = windows.task.layout
        sample = self.sample(windows, layout.size)
        blocks = windows.frames()
        arrays = {} if blocks is None else Range.of(blocks, layout.size)._asdict()
        return WindowVectors(_means(sample), layout, sample, arrays)

    def update(self, arrays: Arrays, windows: TrainingWindows, growth: Growth) -> Arrays:
        layout = windows.task.layout
        sample = self.sample(windows, layout.size)
        arrays = self.update_classifier(arrays, _means(sample), layout, sample, windows, growth)
        blocks = windows.frames()
        if blocks is None or "low" not in arrays:
            return arrays
        return arrays | Range.load(arrays, layout.size).joined(Range.of(blocks, layout.size))._asdict()

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        clip = Clipper(Range.load(arrays, task.layout.size)) if "low" in arrays else None
        return Fitted(self.prepare_classifier(arrays, task), clip)

    def lift_steps(self, fitted: Fitted, steps: StepTable, values: Buffer) -> Buffer:
        if fitted.clip:
            values = fitted.clip.add_steps(steps, values)
        return self.classify_steps(fitted, steps, values) if fitted.classifier.affine else values

    def affine(self, fitted: Fitted) -> tuple[Array, Array] | None:
        return None if fitted.clip else fitted.classifier.affine

    def adds_scores(self, fitted: Fitted) -> bool:
        return fitted.classifier.affine is not None

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return {}

    def finish_steps(self, fitted: Fitted, steps: StepTable, totals: Buffer, frames: Buffer) -> FinishedBuffers:
        if fitted.classifier.affine:
            return FinishedBuffers(add_means(steps, totals, frames))
        return FinishedBuffers(self.classify_steps(fitted, steps, _add_finite_means(steps, totals, frames)))


def _means(windows: TrainingWindows) -> Array:
    totals, frames = windows.totals(lambda frames: frames)
    means: Array = computed(_add_finite_means, totals, np.asarray(frames, np.int64))
    return means


def _add_finite_means(steps: StepTable, totals: Buffer, frames: Buffer) -> Buffer:
    """Finite, even where absurd readings made a total overflow."""
    means = add_means(steps, totals, frames)
    steps.add(_make_finite, means)
    return means


@step
def _make_finite(means: Out[Doubles2]) -> None:
    for window in range(len(means)):
        for column in range(means.shape[1]):
            mean = means[window, column]
            means[window, column] = 0.0 if math.isnan(mean) else max(-_GREATEST, min(_GREATEST, mean))
