"""The burst of a single row, packed for the steps of `single_rows`."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from framefold._support.kernels import Doubles, Longs
from framefold._support.kernels.memory import set_word
from framefold._support.steps import Grows, StepTable, resized, step
from framefold.engine.arrival_buffers import ArrivalBuffers, NewText
from framefold.engine.pieces import BURST, sample_time
from framefold.io.arrivals import BurstShape
from framefold.io.single_numbers import are_numbers, numbers_in, with_nans
from framefold.parts.buffers import SLACK

_MOST_NUMBERS = 2**14
"""A larger burst is left to conversion, whose fixed cost is then a small part of the whole."""


class PackedBurst:
    """The memory for a burst, which holds one column's samples after another's."""

    def __init__(self, columns: Sequence[str], shape: BurstShape) -> None:
        self._columns, self._shape = columns, shape
        self._numbers = np.empty(min(_MOST_NUMBERS, shape.most_samples * shape.width))
        self._samples = np.zeros(1, np.int64)
        self._memory, self._samples_memory = self._numbers.data, self._samples.data

    def add_steps(self, steps: StepTable, arrivals: ArrivalBuffers) -> None:
        steps.add(_read_burst, self._numbers, self._samples, self._shape, arrivals.texts[BURST], arrivals.spans)

    def pack(self, row: Mapping[str, Any]) -> None:
        """Raises an error unless the columns are lists of numbers, of one length, that fit the memory."""
        numbers: list[Any] = []
        samples = len(row[self._columns[0]])
        for name in self._columns:
            numbers += numbers_in(row[name], samples)
        numbers = numbers if are_numbers(map(type, numbers)) else with_nans(numbers)
        struct.pack_into(f"{len(numbers)}d", self._memory, 0, *numbers)
        self._samples_memory[0] = samples


@step
def _read_burst(packed: Doubles, counts: Longs, shape: BurstShape, burst: NewText, spans: Grows[Longs]) -> None:
    samples = counts[0]
    size = 8 * shape.width * samples
    data = resized(burst.data, size + SLACK)
    resized(burst.starts, 1)[0] = 0
    resized(burst.ends, 1)[0] = size
    if shape.period:
        resized(spans, 1)[0] = sample_time(max(samples - 1, 0), shape.period)
    for column in range(shape.width):
        for sample in range(samples):
            number = np.float64(packed[column * samples + sample])
            set_word(data, 8 * (sample * shape.width + column), number.view(np.int64))
