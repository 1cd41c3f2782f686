"""Causal Butterworth filters: their design, and running one over each key's readings."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from framefold._support.kernels import Doubles2, inline
from framefold._support.kernels.records import Record, record_at
from framefold._support.steps import Grows, StepTable, resized, step
from framefold.methods.transforms.replacing import Replacing
from framefold.parts import Array
from framefold.parts.buffers import RowBuffers, TransformedBuffers
from framefold.parts.compiled import StateArrays, state_start

_SECTION = np.dtype([(name, np.float64) for name in ("b0", "b1", "b2", "a1", "a2")])
"""The coefficients of a second-order section, by their usual names."""
_COLUMN = np.dtype([("readings", np.int64), ("peak", np.float64), ("was_wild", np.int64)])
"""A key's state has this for each column, followed by `_DELAYS` for each section."""
_DELAYS = np.dtype([("first", np.float64), ("second", np.float64)])
_SECTION_SIZE, _COLUMN_SIZE, _DELAYS_SIZE = (each.itemsize // 8 for each in (_SECTION, _COLUMN, _DELAYS))
_WILD, _LEAST_READINGS = 1e4, 16
"""A reading is wild if it is `_WILD` times the size of any before it, after at least `_LEAST_READINGS` readings."""


class Cascade(NamedTuple):
    sections: Doubles2
    width: int
    rectifies: bool
    """Whether it takes the size of each reading, and never gives less than zero."""


class Filtering(Replacing):
    """What `filter` and `envelope` share."""

    rate: float | None = Field(None, gt=0, examples=[100])
    """Readings a second in each column. By default, that of an earlier `resample`, or else `input.sample_rate`."""

    @property
    def cutoffs(self) -> dict[str, float]:
        """The settings that are frequencies."""
        raise NotImplementedError

    def settled(self, rate: float | None, has_time: bool) -> Self:
        rate = self.rate or rate
        if not rate:
            raise ValueError('it needs the number of readings a second. Set its rate, or put "resample" first')
        for name, cutoff in self.cutoffs.items():
            if not rate / 1e6 <= cutoff < rate / 2:
                raise ValueError(f"{name} is {cutoff:g} Hz, and must be from a millionth to half of the rate, {rate:g}")
        return self.model_copy(update={"rate": rate})

    def state_size(self, fitted: Cascade) -> int:
        return fitted.width * (_COLUMN_SIZE + _DELAYS_SIZE * len(fitted.sections))

    def apply_steps(self, fitted: Cascade, steps: StepTable, rows: RowBuffers) -> TransformedBuffers:
        filtered = rows.numbers.like()
        steps.add(_filter, rows.numbers, rows, fitted, filtered)
        return TransformedBuffers(filtered)


def sections_of(order: int, high_pass: float | None, low_pass: float | None, rate: float) -> Array:
    """A row of `_SECTION` for each pair of poles, by the bilinear transform of the analogue filter."""
    # One pole of each conjugate pair, and the real one if the order is odd.
    prototype = -np.exp(1j * np.pi * np.arange(order - 1, -1, -2) / (2 * order))
    low, high = (np.tan(np.pi * (cutoff or 0) / rate) for cutoff in (high_pass, low_pass))
    sections = []
    for pole in prototype:
        is_real = pole.imag == 0
        if high_pass and low_pass:
            poles = np.roots([1, -pole * (high - low), low * high])
            pairs = [poles] if is_real else [[each, each.conjugate()] for each in poles]
            sections += [_section(pair, [1, -1], 1j * np.sqrt(low * high)) for pair in pairs]
        else:
            poles = (low or high) * np.array([pole] if is_real else [pole, pole.conjugate()])
            sections.append(_section(poles, [1 if high_pass else -1] * len(poles), None if high_pass else 0))
    return np.array(sections)


def _section(analogue_poles: Array | list[complex], zeros: list[int], passed: complex | None) -> list[float]:
    """It has a gain of 1 at the analogue frequency `passed`, which is None for infinity."""
    above, below = np.poly(zeros), np.poly([(1 + pole) / (1 - pole) for pole in analogue_poles]).real
    z = -1 if passed is None else (1 + passed) / (1 - passed)
    above = above * abs(np.polyval(below, z) / np.polyval(above, z))
    return [*np.pad(above, (0, 3 - len(above))), *np.pad(below, (0, 3 - len(below)))[1:]]


@inline
def _settle(section: Record, delays: Record, reading: float) -> None:
    """Set a section's delays as if this reading had always come, so that an offset like gravity does not ring."""
    steady = reading * (section.b0 + section.b1 + section.b2) / (1 + section.a1 + section.a2)
    delays.first = steady - section.b0 * reading
    delays.second = section.b2 * reading - section.a2 * steady


@step
def _filter(numbers: Doubles2, keys: StateArrays, cascade: Cascade, room: Grows[Doubles2]) -> None:
    """In transposed direct form II. A missing reading stays missing, and so does a lone wild one, which would ring."""
    filtered = resized(room, len(numbers))
    count = len(cascade.sections)
    for row in range(len(numbers)):
        start = state_start(keys, row)
        for place in range(cascade.width):
            at = start + place * (_COLUMN_SIZE + _DELAYS_SIZE * count)
            column = record_at(keys.state, at, _COLUMN)
            value = numbers[row, place]
            size = abs(value)
            if not size <= column.peak:
                is_wild = column.readings >= _LEAST_READINGS and size > _WILD * column.peak > 0
                if not size < np.inf or (is_wild and not column.was_wild):
                    column.was_wild |= size < np.inf
                    filtered[row, place] = np.nan
                    continue
                column.peak = size
            column.was_wild = 0
            value = size if cascade.rectifies else value
            for number in range(count):
                section = record_at(cascade.sections, number * _SECTION_SIZE, _SECTION)
                delays = record_at(keys.state, at + _COLUMN_SIZE + number * _DELAYS_SIZE, _DELAYS)
                if not column.readings:
                    _settle(section, delays, value)
                result = section.b0 * value + delays.first
                delays.first = section.b1 * value - section.a1 * result + delays.second
                delays.second = section.b2 * value - section.a2 * result
                value = result
            column.readings = column.readings + 1 if abs(value) < np.inf else 0  # after an overflow, start again
            filtered[row, place] = 0.0 if cascade.rectifies and value < 0 else value
