"""Readings in units of their own key's past."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from framefold._support.kernels import Doubles2, inline
from framefold._support.kernels.records import Record, record_at
from framefold._support.steps import Grows, StepTable, resized, step
from framefold.methods.transforms.replacing import Replacing
from framefold.parts.buffers import RowBuffers, TransformedBuffers
from framefold.parts.compiled import StateArrays, state_start

_PAST = np.dtype(
    [
        ("readings", np.int64),
        ("weight", np.float64),
        ("mean", np.float64),
        ("variance", np.float64),
        ("was_wild", np.int64),
    ]
)
"""A key's state has this for each column."""
_PAST_SIZE = _PAST.itemsize // 8
_WILD, _LEAST_READINGS = 8.0, 8
"""A reading is wild if it is `_WILD` standard deviations from the mean, after at least `_LEAST_READINGS` readings."""
_LARGEST = 1e150  # whose square is still finite
_ROUNDING = 1e-9  # a spread below this share of the mean is only rounding


class Fitted(NamedTuple):
    width: int
    decay: float
    """The share of its weight that the past keeps at each reading."""
    centres: bool
    scales: bool


class Normalise(Replacing):
    """(reading − mean) / standard deviation, where both are of the column's readings so far in the key's run.

    It takes out a device's own offset and gain. It also takes out any state that lasts for several half-lives.
    """

    kind = "normalise"
    half_life: float | None = Field(None, ge=1, examples=[5000])
    """A reading loses half its weight for each so many that follow it. By default, all of a run's weigh the same."""
    centre: bool = True
    """Whether to subtract the mean."""
    scale: bool = True
    """Whether to divide by the standard deviation or, without `centre`, by the root mean square."""

    @model_validator(mode="after")
    def _check_purpose(self) -> Self:
        if not (self.centre or self.scale):
            raise ValueError("centre and scale are both false, so nothing would change. Set one to true")
        return self

    def prepare(self, read: Mapping[str, int], made: Mapping[str, int]) -> Fitted:
        decay = 0.5 ** (1 / self.half_life) if self.half_life else 1.0
        return Fitted(sum(read.values()), decay, self.centre, self.scale)

    def state_size(self, fitted: Fitted) -> int:
        return fitted.width * _PAST_SIZE

    def apply_steps(self, fitted: Fitted, steps: StepTable, rows: RowBuffers) -> TransformedBuffers:
        normalised = rows.numbers.like()
        steps.add(_normalise, rows.numbers, rows, fitted, normalised)
        return TransformedBuffers(normalised)


@inline
def _learn(past: Record, reading: float, decay: float) -> None:
    """West's weighted update. A lone wild reading is left out, as it would flatten all that follow."""
    deviation = reading - past.mean
    is_wild = past.readings >= _LEAST_READINGS and deviation * deviation > _WILD * _WILD * past.variance > 0
    is_lone = is_wild and not past.was_wild
    past.was_wild = is_wild
    if not is_lone:
        past.readings += 1
        past.weight = decay * past.weight + 1
        share = 1 / past.weight
        past.mean += share * deviation
        past.variance = (1 - share) * (past.variance + share * deviation * deviation)


@step
def _normalise(numbers: Doubles2, keys: StateArrays, fitted: Fitted, room: Grows[Doubles2]) -> None:
    normalised = resized(room, len(numbers))
    for row in range(len(numbers)):
        start = state_start(keys, row)
        for column in range(fitted.width):
            value = numbers[row, column]
            if not abs(value) < _LARGEST:
                normalised[row, column] = np.nan
                continue
            past = record_at(keys.state, start + column * _PAST_SIZE, _PAST)
            _learn(past, value, fitted.decay)
            if fitted.centres:
                value -= past.mean
            if fitted.scales:
                spread = math.sqrt(past.variance if fitted.centres else past.variance + past.mean * past.mean)
                value = value / spread if spread > _ROUNDING * abs(past.mean) else 0.0
            normalised[row, column] = value
