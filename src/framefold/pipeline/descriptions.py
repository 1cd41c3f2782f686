"""What the branches that describe windows give to rules, as `decisions.readings`."""

from collections.abc import Sequence

import numpy as np

from framefold._support.kernels import Doubles2, Longs
from framefold._support.kernels.lanes import fill, if_less, load_first, store_first
from framefold._support.steps import Buffer, Grows, StepTable, resized, step


def add_describing(steps: StepTable, vectors: Sequence[tuple[Buffer, Buffer]]) -> Buffer:
    """The vectors side by side, with NaN for what is missing. Each comes with its branch's `frames`."""
    readings, column = Buffer.empty(np.float64, sum(vector.shape[0] for vector, _ in vectors)), 0
    for vector, frames in vectors:
        steps.add(_lay_out, vector, frames, column, readings)
        column += vector.shape[0]
    return readings


@step
def _lay_out(vectors: Doubles2, frames: Longs, first_column: int, results: Grows[Doubles2]) -> None:
    """There are vectors only for the windows that have frames."""
    readings = resized(results, len(frames))
    row, size = 0, vectors.shape[1]
    for i in range(len(frames)):
        for j in range(0, size, 8):
            features = load_first(vectors, row * size + j, size - j if frames[i] > 0 else 0)
            least = fill(features, -np.inf if frames[i] > 0 else np.inf)
            features = if_less(least, features, features, fill(features, np.nan))
            store_first(readings, i * readings.shape[1] + first_column + j, features, size - j)
        row += frames[i] > 0
