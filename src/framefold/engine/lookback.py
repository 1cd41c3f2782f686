"""The earlier rows that some frames need. A key keeps them in a ring, where a row's position gives its place.

Only the frames that are due get a copy of what they read, so that making them touches no state.
"""

from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles2, Doubles3, Ints, Longs, Of, Out, inline
from framefold._support.kernels.memory import move_bytes, prefetch
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CUT, ROW
from framefold.engine.slots import AHEAD, Record, Slots, record, require
from framefold.engine.soundness import check_positions
from framefold.parts import Array, Arrays, Frames, Taps
from framefold.parts.buffers import RowBuffers, longs
from framefold.parts.taps import PlaceArrays, RowPlaces

_STRETCH = record(
    "slot",
    "start stop",  # the positions of its first row, and of the one after its last
    "read_start read_stop",  # likewise for the rows that its frames read. They are equal if no frame is due
    "origin",  # the row of the output that position 0 would have
)
"""The rows that one run has in a piece."""
_Stretches = Annotated[Array, Of(_STRETCH)]


class _NewPlaces(NamedTuple):
    """`RowPlaces`, to fill."""

    slots: Grows[Ints]
    positions: Grows[Longs]
    ends: Grows[Longs]


class Lookback:
    """Keeps each key's latest rows, and lays them out before the new ones for the frames that are due."""

    def __init__(self, slots: Slots, name: str, frames: Frames, width: int, taps: Taps | None) -> None:
        self._name, self._taps = name, taps
        self._lookback, self._stride = frames.lookback, frames.stride
        self._first = 0 if frames.pads else frames.lookback
        self._seen = slots.array(f"{name}/seen", np.int64)
        if taps:
            self._rings = slots.array(f"{name}/taps", np.uint8, taps.ring_bytes)
        else:
            self._rings = slots.array(f"{name}/ring", np.float64, frames.lookback, width)
            self._latest_stretch = slots.array(None, np.int32)

    def add_steps(self, steps: StepTable, piece: PieceBuffers, numbers: Buffer) -> tuple[RowBuffers, Buffer]:
        """What the frames that are due read, and where each row's frames start."""
        places, offsets = RowPlaces(), longs()
        steps.add(_place_rows, piece.slots, piece.marks, self._first, self._stride, self._seen, places, offsets)
        if self._taps:
            taps = self._taps.add_steps(steps, numbers, places, self._rings)
            return RowBuffers(numbers, ends=places.ends, taps=taps, positions=places.positions), offsets
        stretches, stretch_of, laid, ends = Buffer.empty(_STRETCH), longs(), numbers.like(), longs()
        steps.add(_find_stretches, places, self._lookback, self._latest_stretch, stretches, stretch_of)
        steps.add(_lay_out, numbers, places, stretches, stretch_of, self._rings, laid, ends)
        return RowBuffers(laid, ends=ends), offsets

    def convert_saved(self, arrays: Arrays) -> None:
        """A migrated snapshot has plain readings even for taps, as only the model knows their units."""
        if not self._taps or f"{self._name}/ring" not in arrays:
            return
        readings, seen = arrays.pop(f"{self._name}/ring"), arrays[f"{self._name}/seen"]
        shape = (len(seen), self._lookback, len(self._taps.centre))
        require(readings.dtype == np.float64 and readings.shape == shape, "its earlier rows have the wrong shape")
        check_positions(seen)
        rings = np.zeros((len(seen), self._taps.ring_bytes), np.uint8)
        steps, numbers, places = StepTable(), Buffer.empty(np.float64, shape[2]), RowPlaces()
        self._taps.add_steps(steps, numbers, places, Buffer(rings))
        for lag in range(self._lookback, 0, -1):
            slots = np.flatnonzero(seen >= lag)
            places.slots.rows = slots.astype(np.int32)
            places.positions.rows = seen[slots] - lag
            numbers.rows = readings[slots, (seen[slots] - lag) % self._lookback]
            steps.run()
        arrays[f"{self._name}/taps"] = rings

    def check_restored(self, keys: int) -> None:
        """A ring may hold anything, as no reading is used as an index."""
        check_positions(self._seen.rows[:keys])


@step
def _place_rows(
    slots: Ints, marks: Bytes, first: int, stride: int, seen: Out[Longs], places: _NewPlaces, starts: Grows[Longs]
) -> None:
    """`first` is the position at which a run's first frame ends, and `seen` counts the rows of each key's run."""
    row_slots = resized(places.slots, len(slots))
    positions = resized(places.positions, len(slots))
    ends = resized(places.ends, len(slots))
    offsets = resized(starts, len(slots) + 1)
    row = 0
    frames = 0
    for element in range(len(slots)):
        slot = np.uint64(slots[element])
        position = 0 if marks[element] & CUT else seen[slot]
        if marks[element] & ROW:
            row_slots[np.uint64(row)] = slot
            positions[np.uint64(row)] = position
            offsets[np.uint64(row)] = frames
            ends[np.uint64(frames)] = row
            frames += position >= first and (stride == 1 or np.uint64(position - first) % np.uint64(stride) == 0)
            position += 1
            row += 1
        seen[slot] = position
    offsets[row] = frames
    resized(places.slots, row)
    resized(places.positions, row)
    resized(places.ends, frames)
    resized(starts, row + 1)


@step
def _find_stretches(
    places: PlaceArrays, lookback: int, latest: Out[Ints], found: Grows[_Stretches], of_rows: Grows[Longs]
) -> None:
    """`latest` has each slot's latest stretch, counted from 1. It is all zeros between pieces."""
    stretches = resized(found, len(places.slots))
    stretch_of = resized(of_rows, len(places.slots))
    count = 0
    for row in range(len(places.slots)):
        slot = np.uint64(places.slots[row])
        position = places.positions[row]
        if not latest[slot] or not position:
            stretches[count].slot = slot
            stretches[count].start = position
            stretches[count].read_start = 0
            stretches[count].read_stop = 0
            count += 1
            latest[slot] = count
        stretch_of[row] = latest[slot] - 1
        stretches[np.uint64(stretch_of[row])].stop = position + 1
    for row in places.ends:
        stretch = stretches[np.uint64(stretch_of[np.uint64(row)])]
        position = places.positions[np.uint64(row)]
        if not stretch.read_stop:
            stretch.read_start = position - lookback
        stretch.read_stop = position + 1
    for i in range(count):
        latest[stretches[i].slot] = 0
    resized(found, count)


@inline
def _lay_earlier_rows(stretch: Record, rings: Doubles3, laid: Doubles2) -> None:
    """Those that its frames read from before the piece. The rows before a run are missing readings."""
    _, lookback, width = rings.shape
    for position in range(stretch.read_start, 0):
        for column in range(width):
            laid[stretch.origin + position, column] = np.nan
    position = max(stretch.read_start, 0)
    while position < min(stretch.start, stretch.read_stop):  # twice, if they wrap round
        place = position % lookback
        rows = min(stretch.start - position, lookback - place)
        source = (stretch.slot * lookback + place) * width
        move_bytes(laid, (stretch.origin + position) * width, rings, source, 8 * rows * width)
        position += rows


@step
def _lay_out(
    numbers: Doubles2,
    places: PlaceArrays,
    stretches: Out[_Stretches],
    stretch_of: Longs,
    rings: Out[Doubles3],
    out: Grows[Doubles2],
    out_ends: Grows[Longs],
) -> None:
    """Lay the rows that each stretch's frames read end to end, and write its last rows to its key's ring."""
    _, lookback, width = rings.shape
    total = 0
    for stretch in stretches:
        stretch.origin = total - stretch.read_start
        total += stretch.read_stop - stretch.read_start
    laid = resized(out, total)
    ends = resized(out_ends, len(places.ends))

    for stretch in stretches:
        _lay_earlier_rows(stretch, rings, laid)
    for row in range(len(numbers)):
        stretch = stretches[np.uint64(stretch_of[row])]
        position = places.positions[row]
        if stretch.read_start <= position < stretch.read_stop:
            for column in range(width):
                laid[np.uint64(stretch.origin + position), column] = numbers[row, column]
        if position >= stretch.stop - lookback:
            ahead = min(row + 2 * AHEAD, len(numbers) - 1)
            at = (places.slots[ahead] * lookback + places.positions[ahead] % lookback) * width
            prefetch(rings, at)
            prefetch(rings, at + width - 1)
            for column in range(width):
                rings[np.uint64(stretch.slot), np.uint64(position % lookback), column] = numbers[row, column]
    for frame in range(len(ends)):
        last = np.uint64(places.ends[frame])
        ends[frame] = stretches[np.uint64(stretch_of[last])].origin + places.positions[last]
