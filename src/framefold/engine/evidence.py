"""What goes into the window engine, and what comes out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from framefold._support.steps import Buffer
from framefold.engine.slots import offsets_of
from framefold.parts import Array, Ragged
from framefold.parts.buffers import longs


@dataclass(slots=True)
class Evidence:
    """What the units (rows or frames) of a piece add to their windows."""

    values: Buffer
    """float64 (entries, width), or int32 (entries,) for a 1 at each code."""
    offsets: Buffer = field(default_factory=longs)
    """Where each unit's entries start. Empty if each has just one."""
    counts: Buffer = field(default_factory=lambda: Buffer.empty(np.int32, 2))
    """For each unit, how many frames gave evidence and how many there were. Empty if both are its entries."""
    first_frames: Buffer = field(default_factory=longs)
    """Where units are frames: each row's first, and how many there are. Empty if each row has just one."""
    characters: Buffer | None = None
    """Where units are frames that are located: as in `FrameInput`."""


class Sums(NamedTuple):
    """For each window: what its frames come to, how many gave evidence, and how many there were."""

    totals: Any
    """A matrix, or a `Ragged` of the frames themselves."""
    frames: Array
    offered: Array


@dataclass(slots=True)
class SumBuffers:
    """The fields of `Sums`."""

    totals: Buffer
    frames: Buffer = field(default_factory=longs)
    offered: Buffer = field(default_factory=longs)
    lengths: Buffer | None = None
    """Where `totals` has the frames of each window in turn: how many each has."""

    @classmethod
    def of(cls, sums: Sums) -> Self:
        frames, offered = (Buffer(np.asarray(counts, np.int64)) for counts in (sums.frames, sums.offered))
        if isinstance(sums.totals, Ragged):
            return cls(Buffer(sums.totals.values), frames, offered, Buffer(np.diff(sums.totals.offsets)))
        return cls(Buffer(sums.totals), frames, offered)

    def get(self) -> Sums:
        """A copy."""
        totals = Ragged(self.totals.copy(), offsets_of(self.lengths.rows)) if self.lengths else self.totals.copy()
        return Sums(totals, self.frames.copy(), self.offered.copy())
