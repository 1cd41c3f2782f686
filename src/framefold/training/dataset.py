"""A log in memory, put in order: the rows of each run lie together, with their labels and groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import CUT, PIECE_BYTES, ROW, SILENT, Block, Piece, slices_of
from framefold.io.cells.values import text_bytes
from framefold.io.row_schema import RowSchema
from framefold.parts import Array, Label, Ragged
from framefold.parts.log_settings import Learnt
from framefold.training.frame_store import FrameStore

_BYTES_PER_TEXT_BYTE = 256  # about the most that the n-grams of a piece take while they are worked on


@dataclass(frozen=True)
class Dataset:
    row_schema: RowSchema
    classes: tuple[Label, ...]
    rows: Block
    times: Array
    labels: Array
    """int32 for each row: an index among the classes, or -1."""
    groups: Array
    """int32 for each row."""
    positions: Array
    """Each row's number in its run, as the log had it."""
    offsets: Array
    """Where each run starts, and the last ends."""
    keys: Array
    """For each run, an index among `key_names`."""
    key_names: Any
    """An Arrow array, or None where the recipe has no key."""
    silent: Array
    """For each run, whether a gap ended it."""
    rows_read: int
    """How many rows the log had: more than the dataset has, if it is a sample."""
    group_names: Ragged | None = None
    """The bytes of each group, where the groups are not just the keys."""
    keys_are_paths: bool = False
    """Whether the keys name files, and so say where the rows lie rather than what they are."""
    consecutive: bool | None = None
    """Whether the log's serials rise by one, as the recipe says or a new fit has seen."""
    max_gap: str | None = None
    """The `window.max_gap` that ended its runs as they were read."""
    any_label: Label | None = None
    """`window.any_label`: a window counts as being of this class if any of its rows is."""
    learnt: Learnt = field(default_factory=Learnt)
    """What reading the log has shown of its cells."""
    spare_bytes: int = 2**31
    """How much memory a part may take for what it learns from."""
    weights: Array | None = None
    """In a sample that spares rare classes: how many rows of the log each row stands for."""
    wild_share: float = 0.0
    """Of its rows, those that had a wild reading, which is now missing."""
    frame_store: FrameStore | None = None
    """During a fit, the frames of the dataset that this is a part of."""
    origins: Array | None = None
    """Each row's number in that dataset, unless this is the whole of it."""

    def __len__(self) -> int:
        return self.rows.count

    @property
    def kept_types(self) -> dict[str, Any]:
        """The type of each kept column, by name."""
        cells = [cell for cell in self.rows.cells if cell.startswith("keep/")]
        return {cell.removeprefix("keep/"): self.row_schema.types[cell] for cell in cells}

    @cached_property
    def runs(self) -> Array:
        """The run of each row."""
        return np.repeat(np.arange(len(self.keys), dtype=np.int32), np.diff(self.offsets))

    def select(self, chosen: Array) -> "Dataset":
        """The rows where `chosen` is true. A run is cut wherever rows are left out."""
        where = np.flatnonzero(chosen)
        runs = self.runs[where]
        firsts = np.flatnonzero((np.diff(where, prepend=-2) > 1) | (np.diff(runs, prepend=-1) > 0))
        offsets, runs = np.append(firsts, len(where)), runs[firsts]
        silent = self.silent[runs] & (where[offsets[1:] - 1] + 1 == self.offsets[runs + 1])
        per_row = {name: getattr(self, name)[where] for name in ("times", "labels", "groups", "positions")}
        rows = self.rows.take(where)
        if self.weights is not None:
            per_row["weights"] = self.weights[where]
        if self.frame_store:
            per_row["origins"] = where if self.origins is None else self.origins[where]
        return replace(self, rows=rows, offsets=offsets, keys=self.keys[runs], silent=silent, **per_row)

    def key_text(self, key: int) -> str | None:
        """One of `key_names`, for a message."""
        if self.key_names is None:
            return None
        name = self.key_names[key].as_py()
        return ", ".join(map(str, name.values())) if isinstance(name, dict) else str(name)

    def cut_before(self, rows: Array) -> "Dataset":
        """With new runs that start at these rows, after a silence."""
        offsets = np.union1d(self.offsets, rows)
        old_runs = self.runs[offsets[:-1]]
        silent = np.isin(offsets[1:], rows) | self.silent[old_runs]
        restarts = np.where(np.isin(offsets[:-1], rows), self.positions[offsets[:-1]], 0)
        positions = self.positions - np.repeat(restarts, np.diff(offsets))
        return replace(self, offsets=offsets, keys=self.keys[old_runs], silent=silent, positions=positions)

    def relabelled(self, classes: tuple[Label, ...]) -> "Dataset":
        """With its labels as indices among other classes, which include its own."""
        places = {label: place for place, label in enumerate(classes)}
        labels = np.array([*(places[label] for label in self.classes), -1], np.int32)[self.labels]
        return replace(self, classes=classes, labels=labels)

    def with_numbers(self, names: Sequence[str]) -> "Dataset":
        """With just these number columns, in this order."""
        widths = {name: self.row_schema.frame_widths[name] for name in names}
        numbers = self.rows.numbers[0].take(self.row_schema.places_of(names), axis=1)
        row_schema = replace(self.row_schema, widths=widths)
        return replace(self, row_schema=row_schema, rows=self.rows._replace(numbers=(numbers,)), frame_store=None)

    def piece_buffers(self) -> PieceBuffers:
        """For its `pieces`."""
        return PieceBuffers(self.rows.numbers[0].shape[1], list(self.rows.cells))

    def pieces(self, most: int, by_key: bool = False) -> Iterator[Piece]:
        """The runs one after another, each closed by an element of its own. They are in slot 0, or in their key's."""
        sizes = [text_bytes(column) for name, column in self.rows.cells.items() if name.startswith("text/")]
        most_text = min(PIECE_BYTES, self.spare_bytes // _BYTES_PER_TEXT_BYTE)
        weights = sum(sizes, np.array(max(1, most_text // most))) if sizes else None
        for part in slices_of(len(self), most if weights is None else most_text, weights):
            first, last = np.searchsorted(self.offsets[1:], [part.start, part.stop], "right")
            ends = self.offsets[first + 1 : last + 1] - part.start
            closing = np.where(self.silent[first:last], CUT | SILENT, CUT)
            marks = np.insert(np.full(part.stop - part.start, ROW, np.uint8), ends, closing)
            times = np.insert(self.times[part], ends, 0)
            slots = np.zeros(len(marks), np.int32)
            if by_key:
                slots[:] = self.keys[np.insert(self.runs[part], ends, np.arange(first, last))]
            yield Piece(slots, marks, times, self.rows.take(part))
