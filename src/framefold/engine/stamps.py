"""A hash of each row's cells, which stands in for its time in telling repeats where the recipe has no times.

It depends on values alone, and not on their types or on how the rows were cut into batches.
"""

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Longs, Out, inline
from framefold._support.kernels.memory import set_word
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold._support.steps.moving import number_rows
from framefold.engine.arrival_buffers import NULL_BYTES, ArrivalBuffers, Text, strings_of
from framefold.engine.hashing import MULTIPLIER, hash_bytes, mix
from framefold.parts.buffers import longs

_MISSING = np.uint64(0x7FF8000000000000)
"""For every NaN, whatever its bits."""


def add_stamping(steps: StepTable, arrivals: ArrivalBuffers) -> Buffer:
    every_row, numbers, stamps = longs(), Buffer.empty(np.float64, arrivals.width), longs()
    steps.add(number_rows, arrivals.verdicts, every_row)
    arrivals.add_taking_numbers(steps, every_row, numbers.like(), numbers)
    steps.add(_stamp_numbers, numbers, stamps)
    for name in sorted(arrivals.texts):
        steps.add(_add_text, arrivals.texts[name], NULL_BYTES, Buffer.empty(np.uint8), stamps)
    return stamps


@step
def _stamp_numbers(numbers: Doubles2, out: Grows[Longs]) -> None:
    stamps = resized(out, len(numbers))
    for row in range(len(stamps)):
        hashed = MULTIPLIER
        for column in range(numbers.shape[1]):
            number = numbers[row, column]
            hashed = mix(hashed, _MISSING if np.isnan(number) else np.float64(number).view(np.uint64))
        stamps[row] = hashed


@inline
def _hash_string(text: Text, string: int, null: Bytes, seed: int) -> np.uint64:
    if text.ends[string] < 0:
        return hash_bytes(null, 0, len(null), seed)
    return hash_bytes(text.data, text.starts[string], text.ends[string] - text.starts[string], seed)


@step
def _add_text(text: Text, null: Bytes, scratch: Grows[Bytes], stamps: Out[Longs]) -> None:
    """A list counts as the hashes of its strings."""
    hashes = resized(scratch, 8 * len(text.starts) if len(text.lists) else 0)
    for row in range(len(stamps)):
        if not len(text.lists):
            stamps[row] = _hash_string(text, row, null, stamps[row])
            continue
        size = 0
        for string in strings_of(text, row):
            set_word(hashes, size, np.int64(_hash_string(text, string, null, 0)))
            size += 8
        stamps[row] = hash_bytes(hashes, 0, size, stamps[row])
