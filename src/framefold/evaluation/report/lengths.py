"""Accuracy against the length of a window."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framefold.engine.grid import Grid
from framefold.engine.settings import Row, Sliding
from framefold.evaluation.predictions import Predictions
from framefold.parts import Array
from framefold.parts.durations import LONGEST
from framefold.pipeline.fitted import Pipeline
from framefold.training.dataset import Dataset

_MOST_ROWS = 400_000
_STRETCHES = 20
_LEAST_WINDOWS = 10


class Lengths(NamedTuple):
    lengths: list[float]
    accuracies: list[float]
    unit: str
    evaluated: float | None
    """The length that was evaluated."""
    meaning: str


def by_length(folds: Sequence[Predictions], outcomes: Array) -> Lengths:
    """The accuracy with windows of other sizes.

    If runs are too short for that, the evaluated windows go by their length.
    """
    window = folds[0].window
    grid = Grid.of(window)
    run_rows = int(np.median(np.concatenate([fold.run_rows for fold in folds])))
    slides = isinstance(window, Sliding)
    if isinstance(window, Row) or (not slides and run_rows < 4):
        return _by_band(outcomes)
    factors = 2.0 ** (np.arange(-3, 3) if slides else np.arange(-5, 1))
    sizes = sorted({int(min(max(1, (grid.size or run_rows) * factor), LONGEST)) for factor in factors})
    by_time = slides and grid.by_time
    unit = "frames" if slides and grid.by_frames else "rows"
    scale = 1e9 if by_time else 1
    samples = [(_without_rules(fold.pipeline), _sample(fold.dataset, _MOST_ROWS // len(folds))) for fold in folds]
    lengths, accuracies = [], []
    for size in sizes:
        other = Sliding.model_validate({"size": f"{size}ns" if by_time else size, "unit": unit})
        found = np.concatenate([Predictions.of(pipeline, dataset, other).outcomes for pipeline, dataset in samples])
        correct = found["correct"][found["evaluated"] & found["complete"]]
        if len(correct) >= _LEAST_WINDOWS:
            lengths.append(size / scale)
            accuracies.append(float(correct.mean()))
    sampled = " On a sample of the log." if sum(len(fold.dataset) for fold in folds) > _MOST_ROWS else ""
    meaning = f"The same model over windows of other lengths, with no overlap and no rules.{sampled}"
    return Lengths(lengths, accuracies, "seconds" if by_time else unit, grid.size / scale or None, meaning)


def _without_rules(pipeline: Pipeline) -> Pipeline:
    recipe = pipeline.recipe.with_rules((), costs=None)
    return Pipeline(recipe, pipeline.row_schema, pipeline.classes, pipeline.branches, pipeline.arrays)


def _by_band(outcomes: Array) -> Lengths:
    """Each band holds windows of up to twice as many frames as the band before."""
    frames = np.maximum(outcomes["frames"], 1)
    bands = np.log2(frames).astype(np.int64)
    chosen = [bands == band for band in np.flatnonzero(np.bincount(bands) >= _LEAST_WINDOWS)]
    lengths = [float(np.median(frames[band])) for band in chosen]
    accuracies = [outcomes["correct"][band].mean() for band in chosen]
    return Lengths(lengths, accuracies, "frames", None, "The evaluated windows, in bands by how many frames they have.")


def _sample(dataset: Dataset, most: int) -> Dataset:
    """Long stretches, evenly spread."""
    if len(dataset) <= most:
        return dataset
    period = len(dataset) // _STRETCHES
    length = max(1, most // _STRETCHES)
    return dataset.select(np.arange(len(dataset)) % period < length)
