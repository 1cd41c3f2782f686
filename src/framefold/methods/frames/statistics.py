"""Named features of a stretch of rows: moments, quantiles, spectra and correlations."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from framefold.methods.candidates import is_signal, other_wearings
from framefold.methods.frames.numeric import magnitude_names
from framefold.methods.frames.segments import Segmenting
from framefold.methods.scorers.trees import Trees
from framefold.methods.statistics.descriptions import Describer
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.ranges import Range
from framefold.methods.statistics.scales import standard_units
from framefold.methods.statistics.signals import add_ends
from framefold.parts import Arrays, Candidate, Layout, Problem, Rows, stored
from framefold.parts.compiled import FrameBuffers, RowBuffers, StepTable

_LEAST_TRIED = 16  # rows in a segment
_MOST_TRIED = 4096
_MOST_TRIED_WIDTH = 64
_MOST_GAUSSIAN_WIDTH = 12


class Statistics(Segmenting):
    """A frame for every `hop` rows, with about 35 named features of each column's last `size` rows.

    Each column is also correlated with the eight after it. Spikes are replaced as in `segments`, and missing readings
    are interpolated. If most of a column's are missing, so are its features.
    """

    kind: ClassVar[str] = "statistics"

    size: Annotated[int, Field(ge=4, le=65536)] = 32
    """The rows in a segment, from 4 to 65,536."""
    axes: Annotated[int, Field(ge=2)] | None = None
    """If the columns come in sets of this many axes, such as x, y and z: each set's magnitude is described too. It
    stays the same when the sensor is turned."""
    quantiles: tuple[Annotated[float, Field(ge=0, le=1)], ...] = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1)
    """Which quantiles to give."""
    bands: Annotated[int, Field(ge=0)] = 8
    """How many bands the frequencies above 0 are cut into, evenly on a log scale. Short segments have fewer."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        size = min(problem.segment_rows, _MOST_TRIED)
        if not is_signal(problem) or size < _LEAST_TRIED or problem.width > _MOST_TRIED_WIDTH:
            return
        axes = 3 if problem.width % 3 == 0 else None
        frames = cls(columns=problem.columns, size=size, hop=size // 2, axes=axes)
        cost = 80 * problem.width
        augment = other_wearings(problem)
        scorers = [{"kind": "linear", "loss": "ridge"}]
        if problem.width <= _MOST_GAUSSIAN_WIDTH:
            scorers.insert(0, {"kind": "gaussian", "covariance": "shared"})
        for place, scorer in enumerate(scorers):
            yield Candidate("statistics", cost + place, frames, scorer)
        if augment:
            yield Candidate("statistics", cost + len(scorers), frames, scorers[0], augment=augment)
        if Trees.can_fit():
            yield Candidate("trees", cost + 4000 / frames.stride, frames, Trees())
            if augment:
                yield Candidate("trees", cost + 4000 / frames.stride + 1, frames, Trees(), augment=augment)

    def fit(self, rows: Rows) -> Arrays:
        arrays = super().fit(rows)
        if self.axes and not rows.numbers.shape[1] % self.axes:  # `prepare` refuses any other width
            readings = np.where(np.isfinite(rows.numbers), rows.numbers.clip(-LARGEST, LARGEST), np.nan)
            magnitudes = np.linalg.norm(readings.reshape(len(readings), -1, self.axes), axis=2)
            arrays["scale"] = np.concatenate([arrays["scale"], standard_units(magnitudes)[1]])
        return arrays

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Describer:
        magnitudes = magnitude_names(self.kind, names, self.axes)
        scale = stored(arrays, "scale", np.float64, len(names) + len(magnitudes))
        ordinary = Range.load(arrays, len(names))
        return Describer(names, magnitudes, scale, ordinary, self.size, self.quantiles, self.bands)

    def layout(self, fitted: Describer) -> Layout:
        return Layout("numbers", len(fitted.names), names=fitted.names)

    def make_steps(self, fitted: Describer, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        return FrameBuffers(fitted.add_steps(steps, rows.numbers, add_ends(steps, rows)))
