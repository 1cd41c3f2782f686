"""Each row's readings as a vector, with their changes if wanted."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from framefold.errors import DataError
from framefold.parts import Arrays, Layout
from framefold.parts.compiled import (
    Buffer,
    CompiledFrames,
    Doubles2,
    FrameBuffers,
    Grows,
    Longs,
    RowBuffers,
    StepTable,
    resized,
    step,
)


class Numeric(CompiledFrames):
    """The readings x(t), then with `deltas` x(t) − x(t−1), then the change in that.

    A change that would need a row from before the run is a missing reading.
    """

    kind: ClassVar[str] = "numeric"
    cheap = True
    shared_by_folds = True
    replaceable = True
    pads: ClassVar[bool] = True

    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    """Columns of numbers, or of lists of numbers."""
    deltas: Annotated[int, Field(ge=0, le=2)] = 0
    """How many orders of change to add."""
    axes: Annotated[int, Field(ge=2)] | None = None
    """If the columns come in sets of this many axes, such as x, y and z: each set's magnitude is one more reading. It
    stays the same when the sensor is turned."""

    @property
    def lookback(self) -> int:
        return self.deltas

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Layout:
        names += magnitude_names(self.kind, names, self.axes)
        named = tuple("Δ" * order + name for order in range(self.deltas + 1) for name in names)
        return Layout("numbers", len(named), names=named)

    def layout(self, fitted: Layout) -> Layout:
        return fitted

    def make_steps(self, fitted: Layout, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        readings = rows.numbers
        if self.axes:
            readings = Buffer.empty(np.float64, fitted.size // (self.deltas + 1))
            steps.add(_add_magnitudes, rows.numbers, self.axes, readings)
        if rows.ends is None:
            return FrameBuffers(readings)
        frames = Buffer.empty(np.float64, fitted.size)
        steps.add(_add_changes, readings, rows.ends, self.deltas, frames)
        return FrameBuffers(frames)


def magnitude_names(kind: str, names: tuple[str, ...], axes: int | None) -> tuple[str, ...]:
    """A name for each set of so many axes, among the numbers that frames of this kind read."""
    if not axes:
        return ()
    if len(names) % axes:
        raise DataError(
            f'the frames "{kind}" read {len(names)} numbers, which do not come in sets of {axes} axes. '
            "Change axes, or give the other columns a branch of their own."
        )
    return tuple(f"|{', '.join(names[first : first + axes])}|" for first in range(0, len(names), axes))


@step
def _add_magnitudes(numbers: Doubles2, axes: int, out: Grows[Doubles2]) -> None:
    readings = resized(out, len(numbers))
    width = numbers.shape[1]
    for row in range(len(numbers)):
        for sensor in range(width // axes):
            squares = 0.0
            for column in range(sensor * axes, (sensor + 1) * axes):
                reading = readings[row, column] = numbers[row, column]
                squares += reading * reading
            readings[row, width + sensor] = np.sqrt(squares)


@step
def _add_changes(numbers: Doubles2, ends: Longs, deltas: int, out: Grows[Doubles2]) -> None:
    frames = resized(out, len(ends))
    width = numbers.shape[1]
    for frame in range(len(ends)):
        row = ends[frame]
        for column in range(width):
            frames[frame, column] = numbers[row, column]
            if deltas >= 1:
                change = numbers[row, column] - numbers[row - 1, column]
                frames[frame, width + column] = change
            if deltas == 2:
                earlier_change = numbers[row - 1, column] - numbers[row - 2, column]
                frames[frame, 2 * width + column] = change - earlier_change
