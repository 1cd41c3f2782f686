"""What a branch over tokens adds for each token, worked out once. Streaming then only adds up rows of a table."""

from collections.abc import Callable

import numpy as np

from framefold._support.kernels import Doubles2, Floats, Floats2, Ints, Ints2, Longs, Out, kernel
from framefold._support.kernels.lanes import WIDTH, add, fill, load, store
from framefold._support.kernels.memory import prefetch
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.evidence import Evidence
from framefold.engine.pieces import slices_of
from framefold.parts import Array
from framefold.parts.buffers import FrameBuffers

_GROUP = 8  # rows are added as float32 in groups this small, and the groups as float64
_LARGEST = float(np.finfo(np.float32).max) / 256  # so that no group overflows
_LARGEST_EXACT = 2.0**10  # a few huge scores must not coarsen all the rest
_AHEAD, _LINE = 24, 16


class TokenTable:
    """Row 0 is for unknown tokens. The last column counts the frames that a row stands for."""

    def __init__(
        self,
        lifted: Callable[[Array], Array],
        vocabulary: int,
        width: int,
        implied: Array | None = None,
        exact: bool = False,
    ) -> None:
        """Each token also stands for the earlier one, if any, that `implied` has for it.

        An `exact` table gives the same sum for the same tokens, however they are grouped.
        """
        self._table = np.zeros((vocabulary + 1 + WIDTH, width + 1), np.float32)  # whole registers are read
        rows = self._table[1 : vocabulary + 1]
        rows[:, width] = 1
        for part in slices_of(vocabulary, max(1, 2**16 // max(width, 1))):
            with np.errstate(over="ignore"):
                rows[part, :width] = np.minimum(lifted(np.arange(part.start, part.stop, dtype=np.int32)), _LARGEST)
        if implied is not None:
            _add_implied(implied, self._table)
        if exact:
            _round_for_exact_sums(self._table)

    def add_steps(self, steps: StepTable, tokens: FrameBuffers, offered: Buffer | None = None) -> Evidence:
        """The sum for each unit. `offered` is each one's number of frames, where that is not its number of tokens."""
        stride = self._table.shape[1]
        evidence = Evidence(Buffer.empty(np.float64, stride - 1))
        given = tokens.values, tokens.offsets, offered or Buffer.empty(np.int32)
        steps.add(
            _add_rows, *given, self._table, np.empty(stride + WIDTH, np.float32), evidence.values, evidence.counts
        )
        return evidence


def _round_for_exact_sums(table: Array) -> None:
    """Round to whole multiples of a power of two, so large that a float32 holds the sum of any group exactly."""
    largest = 1.0
    blocks = [table[part] for part in slices_of(len(table), max(1, 2**16 // table.shape[1]))]
    for block in blocks:
        sizes = np.abs(block)
        largest = max(largest, float(sizes.max(where=sizes <= _LARGEST_EXACT, initial=0)))
    unit = 2.0 ** (np.ceil(np.log2(_GROUP * largest)) - 24)
    for block in blocks:
        block[...] = np.rint(block / np.float64(unit)) * unit


@kernel
def _add_implied(implied: Ints, table: Out[Floats2]) -> None:
    for token in range(len(implied)):
        row, other = table[token + 1], table[implied[token] + 1]
        for column in range(len(row)):
            row[column] += other[column]


@step
def _add_rows(
    tokens: Ints,
    offsets: Longs,
    offered: Ints,
    table: Floats2,
    group: Out[Floats],
    values: Grows[Doubles2],
    frames: Grows[Ints2],
) -> None:
    units = len(offsets) - 1 if len(offsets) else len(tokens)
    sums = resized(values, units)
    counts = resized(frames, units)
    stride, width = table.shape[1], sums.shape[1]
    for unit in range(units):
        start = offsets[unit] if len(offsets) else unit
        end = offsets[unit + 1] if len(offsets) else unit + 1
        known = 0
        for column in range(width):
            sums[unit, column] = 0.0
        for first in range(start, end, _GROUP):
            last = min(first + _GROUP, end)
            for at in range(first + _AHEAD, min(last + _AHEAD, len(tokens))):
                for line in range(0, stride + _LINE - 1, _LINE):
                    prefetch(table, (tokens[np.uint64(at)] + 1) * stride + min(line, stride - 1))
            for column in range(0, stride, WIDTH):
                total = fill(table, 0)
                for at in range(first, last):
                    total = add(total, load(table, (tokens[np.uint64(at)] + 1) * stride + column))
                store(group, column, total)
            for column in range(width):
                sums[unit, column] += group[column]
            known += int(group[width])
        counts[unit, 0] = known
        counts[unit, 1] = offered[unit] if len(offered) else end - start
