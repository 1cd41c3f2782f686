"""Looking far back at just a few rows. Each key's readings are written once, to a ring, and picked out from there."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefold._support.kernels import Doubles, Doubles2, Floats3, Ints, Longs, Of, Out, inline
from framefold._support.kernels.lanes import store
from framefold._support.kernels.memory import prefetch
from framefold._support.kernels.short_floats import load_floats, store_float
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.parts.base import Array

Rings = Annotated[NDArray[np.uint8], Of(np.uint8, 2)]

_FURTHEST = 1e18  # in standard units; a weighted sum of such readings stays within float32
_LANES = 8
_SLACK = 4 * _LANES  # bytes that may be read past a ring's last row
_NAN_BYTE = 0x7F  # a float's highest byte. No reading within `_FURTHEST` has it
_ROWS_AHEAD, _FRAMES_AHEAD = 16, 3


@dataclass(slots=True)
class RowPlaces:
    """Where some rows belong. Those of one key are in order."""

    slots: Buffer = field(default_factory=lambda: Buffer.empty(np.int32))
    positions: Buffer = field(default_factory=lambda: Buffer.empty(np.int64))
    """How many rows of its run come before each."""
    ends: Buffer = field(default_factory=lambda: Buffer.empty(np.int64))
    """The rows at which a frame ends, in order."""


class PlaceArrays(NamedTuple):
    """`RowPlaces`, as a step takes them."""

    slots: Ints
    positions: Longs
    ends: Longs


class Taps(NamedTuple):
    """The only rows that a frame reads, in standard units: (reading − centre) × scale, within ±1e18.

    A missing reading has the value of the next one in its column, and is NaN while there is none. The rows before a
    run have the values of its first.
    """

    lags: Array
    """int64: how many rows before the frame's own each lies, from 0 to `lookback`."""
    centre: Array
    scale: Array
    reading_bytes: int = 4
    """What a key keeps of each reading: 4 for a float32, or 3 for one rounded to 16 significant bits."""

    @property
    def ring_rows(self) -> int:
        return int(self.lags.max()) + 1

    @property
    def ring_bytes(self) -> int:
        """Of state for each key."""
        return self.ring_rows * len(self.centre) * self.reading_bytes + _SLACK

    def add_steps(self, steps: StepTable, numbers: Buffer, places: RowPlaces, rings: Buffer) -> Buffer:
        """Write rows to their keys' rings, and give the taps of each frame."""
        if numbers.shape != self.centre.shape:
            raise ValueError(f"expected rows of {len(self.centre)} readings, found the shape {numbers.shape}")
        taps = Buffer.empty(np.float32, len(self.lags), len(self.centre))
        steps.add(_write_and_gather, numbers, places, self, rings, taps)
        return taps

    def of(self, numbers: Array, ends: Array) -> Array:
        """The taps of the frames that end at some rows of a single run."""
        distinct, order = np.unique(np.asarray(ends, np.int64), return_inverse=True)
        places = RowPlaces(Buffer(np.zeros(len(numbers), np.int32)), Buffer(np.arange(len(numbers))), Buffer(distinct))
        steps, ring = StepTable(), Buffer(np.zeros((1, self.ring_bytes), np.uint8))
        taps = self.add_steps(steps, Buffer(np.asarray(numbers, np.float64)), places, ring)
        steps.run()
        ordered: Array = taps.rows[order]
        return ordered


class _Declared(NamedTuple):
    """The fields of `Taps`, as a step takes them."""

    lags: Longs
    centre: Doubles
    scale: Doubles
    reading_bytes: int
    ring_rows: int


@inline
def _before(place: int, lag: int, ring_rows: int) -> int:
    """The row of a ring that lies `lag` rows before another."""
    return place - lag + (ring_rows if lag > place else 0)


@inline
def _write(numbers: Doubles2, row: int, taps: _Declared, rings: Rings, slot: int, place: int, position: int) -> None:
    size = taps.reading_bytes
    row_bytes = numbers.shape[1] * size
    ring = slot * rings.shape[1]
    for column in range(numbers.shape[1]):
        reading = numbers[np.uint64(row), column]
        if not abs(reading) < np.inf:
            store_float(rings, ring + place * row_bytes + column * size, size, np.float32(np.nan))
            continue
        value = np.float32(max(-_FURTHEST, min(_FURTHEST, (reading - taps.centre[column]) * taps.scale[column])))
        # The missing readings just before this one take its value too.
        at = place * row_bytes + column * size
        for lag in range(1, min(position + 1, taps.ring_rows) + 1):
            store_float(rings, ring + at, size, value)
            at = _before(place, lag, taps.ring_rows) * row_bytes + column * size
            if rings[np.uint64(slot), np.uint64(at + size - 1)] != _NAN_BYTE:
                break


@inline
def _prefetch_frame(taps: _Declared, rings: Rings, slot: int, position: int) -> None:
    row_bytes = len(taps.centre) * taps.reading_bytes
    place = position % taps.ring_rows
    for lag in taps.lags:
        at = slot * rings.shape[1] + _before(place, min(lag, position), taps.ring_rows) * row_bytes
        prefetch(rings, at)
        prefetch(rings, at + _SLACK - 1)


@step
def _write_and_gather(
    numbers: Doubles2, places: PlaceArrays, taps: _Declared, rings: Out[Rings], out: Grows[Floats3]
) -> None:
    slots, positions, ends = places
    width = numbers.shape[1]
    row_bytes = width * taps.reading_bytes
    # Whole registers are stored, and the next tap overwrites the excess. The last needs room for it.
    gathered = resized(out, len(ends) + _LANES)
    frame = 0
    for row in range(len(numbers)):
        slot = slots[row]
        position = positions[row]
        place = position % taps.ring_rows
        ahead = np.uint64(min(row + _ROWS_AHEAD, len(numbers) - 1))
        if slots[ahead] != slot:
            at = slots[ahead] * rings.shape[1] + positions[ahead] % taps.ring_rows * row_bytes
            prefetch(rings, at - row_bytes)
            prefetch(rings, at + row_bytes - 1)
        _write(numbers, row, taps, rings, slot, place, position)
        if frame == len(ends) or ends[frame] != row:
            continue
        ahead = np.uint64(ends[min(frame + _FRAMES_AHEAD, len(ends) - 1)])
        if slots[ahead] != slot:
            _prefetch_frame(taps, rings, slots[ahead], positions[ahead])
        to = frame * len(taps.lags) * width
        for lag in taps.lags:
            at = slot * rings.shape[1] + _before(place, min(lag, position), taps.ring_rows) * row_bytes
            store(gathered, to, load_floats(rings, at, taps.reading_bytes))
            column = _LANES
            while column < width:
                store(gathered, to + column, load_floats(rings, at + column * taps.reading_bytes, taps.reading_bytes))
                column += _LANES
            to += width
        frame += 1
    resized(out, len(ends))
