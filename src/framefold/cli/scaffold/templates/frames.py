"""Frames for framefold."""

import numpy as np
from pydantic import Field

from framefold.parts import Array, Arrays, Frames, Part, Rows, hookimpl


class Mine(Frames):
    """Each column's latest reading, and its range over the last few rows."""

    kind = "mine"

    columns: tuple[str, ...] = Field(min_length=1)
    """The number columns to read."""
    size: int = Field(4, ge=2, le=1024)
    """The rows that a range is taken over."""

    @property
    def lookback(self) -> int:
        """framefold keeps this many earlier rows of each key."""
        return self.size - 1

    def make(self, fitted: Arrays, rows: Rows) -> Array:
        """Gives (frames, features). A missing reading is not finite, and a feature made from it must not be either."""
        spans = rows.spans(self.size)  # (frames, size, columns)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.hstack([spans[:, -1], np.ptp(spans, axis=1)])


framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Mine]
