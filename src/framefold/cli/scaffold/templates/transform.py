"""A transform for framefold."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from framefold.parts import Array, Part, Rows, Transform, hookimpl


class Mine(Transform):
    """Smooths each column with an exponential moving average, which starts afresh in each run."""

    kind = "mine"
    columns: tuple[str, ...] = Field(min_length=1)
    """The number columns to replace."""
    weight: float = Field(0.5, gt=0, le=1)
    """The share that each new reading has in the average."""

    def prepare(self, read: Mapping[str, int], made: Mapping[str, int]) -> int:
        """What this returns is the `fitted` of the other methods: here, how many numbers a row has."""
        return sum(read.values())

    def state_size(self, fitted: int) -> int:
        """framefold keeps this many numbers for each key: each column's average, and its total weight."""
        return 2 * fitted

    def apply(self, fitted: int, rows: Rows) -> Array:
        """Gives (rows, columns). The rows are of many keys: `rows.run` says which row of `rows.state` is whose."""
        assert rows.state is not None and rows.run is not None
        totals, weights = rows.state[:, :fitted], rows.state[:, fitted:]
        smoothed = np.full(rows.numbers.shape, np.nan)
        for i, run in enumerate(rows.run):
            present = np.isfinite(rows.numbers[i])  # a missing reading stays missing
            totals[run, present] += self.weight * (rows.numbers[i, present] - totals[run, present])
            weights[run, present] += self.weight * (1 - weights[run, present])
            smoothed[i, present] = totals[run, present] / weights[run, present]
        return smoothed


framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Mine]
