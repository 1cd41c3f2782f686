"""The kept columns of each window: their values in its last row."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Ints, Longs, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold._support.steps.moving import number_rows
from framefold.engine.arrival_buffers import NULL_BYTES, Text, add_taking_text, store_string
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import ROW
from framefold.engine.schedule import Cursors, Progress, Schedule, Windows
from framefold.engine.slots import Arena, Slots
from framefold.parts import Array
from framefold.parts.buffers import TextBuffers, longs
from framefold.parts.cell_bytes import from_cells
from framefold.parts.decision_buffers import KeptColumns

Types = Mapping[str, pa.DataType]
"""By the names of cells, such as "keep/NAME"."""


class KeptStore:
    """One value of each kept column for each key."""

    def __init__(self, slots: Slots, prefix: str, names: Iterable[str]) -> None:
        self._stored = {name: slots.bytes_for_each(f"{prefix}/{name}") for name in names}

    def add_taking(
        self, steps: StepTable, texts: Mapping[str, TextBuffers], sources: Buffer, kept: KeptColumns
    ) -> None:
        """Fill `kept` with a value for each source. A source is a row of `texts`, or `~slot` for a stored value."""
        steps.add(number_rows, sources, kept.places)
        for name, stored in self._stored.items():
            add_taking_text(steps, texts[name], sources, kept.texts[name], stored)

    def add_storing(self, steps: StepTable, texts: Mapping[str, TextBuffers], rows: Buffer, slots: Buffer) -> None:
        """Give each of the slots the values of its row."""
        needed = np.zeros(1, np.int64)
        for name, stored in self._stored.items():
            with steps.loop(_store_values, texts[name], rows, slots, NULL_BYTES, stored, needed):
                steps.add(lambda stored=stored: stored.make_room(int(needed[0])))

    def check_restored(self, slots: Array, types: Types) -> None:
        for name, stored in self._stored.items():
            from_cells(stored.get(slots), types[f"keep/{name}"])


class LastValues:
    """The kept values of each key's latest row. They are stored after every piece, as a window may end with no row."""

    def __init__(self, slots: Slots, types: dict[str, pa.DataType], schedule: Schedule) -> None:
        """`types` is by column name. It is shared with the caller, who updates it as rows show their types."""
        self._store, self._types, self._schedule = KeptStore(slots, "keep", types), types, schedule

    def add_finding(self, steps: StepTable, piece: PieceBuffers, windows: Buffer) -> KeptColumns:
        kept, sources = KeptColumns.empty(self._types), longs()
        steps.add(_find_last_rows_of_windows, windows, self._schedule.progress, sources)
        self._store.add_taking(steps, self._texts_of(piece), sources, kept)
        return kept

    def add_storing(self, steps: StepTable, piece: PieceBuffers) -> None:
        """These steps come after all the plans of a piece."""
        rows, slots, schedule = longs(), Buffer.empty(np.int32), self._schedule
        steps.add(_find_last_rows_of_keys, piece.slots, piece.marks, schedule.cursors, schedule.progress, rows, slots)
        self._store.add_storing(steps, self._texts_of(piece), rows, slots)

    def check_restored(self, keys: int, types: Types) -> None:
        self._store.check_restored(np.flatnonzero(self._schedule.cursors.rows["rows"][:keys]), types)

    def _texts_of(self, piece: PieceBuffers) -> dict[str, TextBuffers]:
        return {name: piece.texts[f"keep/{name}"] for name in self._types}


@step
def _find_last_rows_of_windows(windows: Windows, progress: Progress, results: Grows[Longs]) -> None:
    """Each window's last row in this piece, or `~slot` if that row came in an earlier piece."""
    sources = resized(results, len(windows))
    for i in range(len(windows)):
        row = windows[i].last - progress[0].seen
        sources[i] = row if row >= 0 else ~windows[i].slot


@step
def _find_last_rows_of_keys(
    slots: Ints, marks: Bytes, cursors: Cursors, progress: Progress, out_rows: Grows[Longs], out_slots: Grows[Ints]
) -> None:
    """Each key's last row in a piece, and its slot. `progress` must have counted the piece's rows already."""
    latest_rows = resized(out_rows, len(slots))
    latest_slots = resized(out_slots, len(slots))
    rows = 0
    for mark in marks:
        rows += mark & ROW
    first = progress[0].seen - rows
    row = 0
    count = 0
    for element in range(len(slots)):
        if marks[element] & ROW:
            latest_rows[count] = row
            latest_slots[count] = slots[element]
            is_latest = cursors[slots[element]].last == first + row
            count += is_latest  # any other is overwritten by the next row
            row += 1
    resized(out_rows, count)
    resized(out_slots, count)


@step
def _store_values(text: Text, rows: Longs, slots: Ints, null: Bytes, stored: Arena, needed: Out[Longs]) -> bool:
    """True, with nothing done, if the arena is too full."""
    needed[0] = 0
    for row in rows:
        needed[0] += max(text.ends[row] - text.starts[row], len(null))
    if stored.top[0] + needed[0] > len(stored.data):
        return True
    for i in range(len(rows)):
        store_string(stored, slots[i], text, rows[i], null)
    return False
