"""Finding the keys whose rows keep lacking a reading.

A key's state has two sets of columns, as bits: those that are *known* to be missing, and those being *counted*, which
all of its last few rows have lacked. After `ROWS` such rows, the counted columns become known. A column leaves both
sets as soon as it has a reading.
"""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold._support.kernels import Bytes, Doubles2, Ints, Longs, Longs2, Of, Out, inline
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import ROW
from framefold.engine.slots import Slots, record
from framefold.parts import Array
from framefold.pipeline.monitoring.key_faults import MOST_LISTED, KeyFaults

ROWS = 10
_BITS = 32
_KNOWN, _COUNTED, _ROWS = range(3)
_ONSET = record("slot", "column")


class MissingColumns:
    def __init__(
        self,
        slots: Slots,
        name: str,
        columns: Mapping[Any, range],
        faults: KeyFaults,
        name_of: Callable[[int], str | None],
    ) -> None:
        """`columns` has the places of each one's numbers in a row. It is missing where the first and the last are.

        `name` is that of the state, in a snapshot.
        """
        self._names, self._faults, self._name_of = list(columns), faults, name_of
        self._places = np.array([(places[0], places[-1]) for places in columns.values()], np.int64).reshape(-1, 2)
        self._state = slots.array(name, np.uint32, ceil_div(len(columns), _BITS), 3)

    def add_steps(self, steps: StepTable, piece: object, missing: Array) -> None:
        """`missing` is the count of missing readings, with this piece's."""
        onsets = Buffer.empty(_ONSET)
        with steps.when(_find_onsets, piece, self._places, missing, np.zeros(1, np.int64), self._state, onsets):
            steps.add(self._note, onsets)

    def flags(self, keys: int) -> Array:
        """Whether the key in each slot lacks a column now."""
        return np.asarray(self._state.rows[:keys, :, _KNOWN].any(axis=1))

    def _note(self, onsets: Buffer) -> None:
        for slot, column in onsets.rows.tolist():
            name = self._names[column]
            lacked = "at all" if name is None else f'of "{name}"'
            problem = f"{ROWS} rows in a row have no reading {lacked}. Check the sensor, and the names of the fields."
            self._faults.add(self._name_of(slot), "missing", name, problem)


class EmptyRows(MissingColumns):
    """Finds the keys whose rows have no reading at all, from which a transform such as `resample` makes no row."""

    def __init__(self, slots: Slots, faults: KeyFaults, name_of: Callable[[int], str | None]) -> None:
        super().__init__(slots, "health/empty", {None: range(1)}, faults, name_of)

    def add_piece(self, steps: StepTable, piece: PieceBuffers) -> None:
        readings = Buffer.empty(np.float64, 1)
        empty = np.ones(1, np.int64)  # not 0, as keys that are restored may have state
        steps.add(_pick_any_reading, piece.numbers, empty, readings)
        self.add_steps(steps, SimpleNamespace(slots=piece.slots, marks=piece.marks, numbers=readings), empty)


class _Piece(NamedTuple):
    slots: Ints
    marks: Bytes
    numbers: Doubles2


@inline
def _is_present(numbers: Doubles2, row: int, place: int) -> bool:
    return bool(abs(numbers[np.uint64(row), np.uint64(place)]) < np.inf)


@inline
def _lacked(numbers: Doubles2, row: int, places: Longs2, word: int) -> int:
    """A bit for each of the word's columns that a row lacks."""
    bits = 0
    for bit in range(min(_BITS, len(places) - word * _BITS)):
        column = np.uint64(word * _BITS + bit)
        if not (_is_present(numbers, row, places[column, 0]) or _is_present(numbers, row, places[column, 1])):
            bits |= 1 << bit
    return bits


@step
def _pick_any_reading(numbers: Doubles2, empty: Out[Longs], results: Grows[Doubles2]) -> None:
    """Each row's first reading or, if it has none, NaN. Those rows are counted in `empty`."""
    picked = resized(results, len(numbers))
    for row in range(len(numbers)):
        place = 0
        while place < numbers.shape[1] - 1 and not _is_present(numbers, row, place):
            place += 1
        picked[row, 0] = numbers[row, place]
        empty[0] += not _is_present(numbers, row, place)


@step
def _find_onsets(
    piece: _Piece,
    places: Longs2,
    missing: Longs,
    missing_before: Out[Longs],
    state: Out[Annotated[Array, Of(np.uint32, 3)]],
    results: Grows[Annotated[Array, Of(_ONSET)]],
) -> bool:
    """Whether a key has begun to lack a column. `results` gets the last few such."""
    if not missing[0]:  # no key can have any state yet
        return False
    onsets = resized(results, MOST_LISTED)
    has_missing = missing[0] != missing_before[0]
    missing_before[0] = missing[0]
    count = 0
    row = 0
    for element in range(len(piece.slots)):
        if not piece.marks[element] & ROW:
            continue
        slot = np.uint32(piece.slots[element])
        for word in range(state.shape[1]):
            lacked = _lacked(piece.numbers, row, places, word) if has_missing else 0
            if not lacked | state[slot, word, _KNOWN] | state[slot, word, _COUNTED]:
                continue
            known = state[slot, word, _KNOWN] & lacked
            counted = state[slot, word, _COUNTED] & lacked
            rows = state[slot, word, _ROWS] + 1
            if not counted:
                counted = lacked & ~known
                rows = 1 if counted else 0
            if rows >= ROWS:
                for bit in range(min(_BITS, len(places) - word * _BITS)):
                    if counted >> bit & 1:
                        onsets[count % MOST_LISTED].slot = slot
                        onsets[count % MOST_LISTED].column = word * _BITS + bit
                        count += 1
                known |= counted
                counted = 0
                rows = 0
            state[slot, word, _KNOWN] = known
            state[slot, word, _COUNTED] = counted
            state[slot, word, _ROWS] = rows
        row += 1
    resized(results, min(count, MOST_LISTED))
    return count > 0
