"""What a branch over tokens adds for each token, worked out once. Streaming then only adds up rows of a table."""

from collections.abc import Callable

import numpy as np

from framefold.kernels import Doubles2, Floats2, Ints, Ints2, Longs, Out, kernel, preload
from framefold.kernels.memory import prefetch
from framefold.parts import Array
from framefold.windows.pieces import stretches
from framefold.windows.totals import Evidence


class Lookup:
    def __init__(self, lifted: Callable[[Array], Array], vocabulary: int, width: int) -> None:
        preload(_add_rows)
        self._table = np.empty((vocabulary, width), np.float32)
        largest = float(np.finfo(np.float32).max)
        for part in stretches(vocabulary, max(1, 2**20 // max(width, 1))):
            with np.errstate(over="ignore"):
                self._table[part] = np.minimum(lifted(np.arange(part.start, part.stop, dtype=np.int32)), largest)

    def evidence(self, tokens: Array, offsets: Array | None) -> Evidence:
        """The sum for each unit, whose tokens start at these offsets; None is a token each."""
        edges = np.arange(len(tokens) + 1) if offsets is None else offsets
        sums, counts = np.zeros((len(edges) - 1, self._table.shape[1])), np.empty((len(edges) - 1, 2), np.int32)
        _add_rows(tokens, edges, self._table, sums, counts)
        return Evidence(sums, counts=counts)


@kernel
def _add_rows(tokens: Ints, offsets: Longs, table: Floats2, sums: Out[Doubles2], counts: Out[Ints2]) -> None:
    width = table.shape[1]
    for unit in range(len(offsets) - 1):
        known = 0
        for at in range(offsets[unit], offsets[unit + 1]):
            prefetch(table, tokens[min(at + 16, len(tokens) - 1)] * width)
            token = tokens[at]
            if token >= 0:
                known += 1
                for j in range(width):
                    sums[unit, j] += table[token, j]
        counts[unit, 0], counts[unit, 1] = known, offsets[unit + 1] - offsets[unit]
