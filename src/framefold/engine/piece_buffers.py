"""The piece at hand, in buffers. It passes from the steps that order rows to those that decide on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefold._support.steps import Buffer
from framefold.engine.pieces import TEXT_CELLS, Block, Piece
from framefold.parts.buffers import TextBuffers


class PieceBuffers:
    """The fields of a `Piece`. `slots`, `marks` and `times` go by element, and the rest by row."""

    def __init__(self, width: int, cells: Sequence[str]) -> None:
        self.slots = Buffer.empty(np.int32)
        self.marks = Buffer.empty(np.uint8)
        self.times = Buffer.empty(np.int64)
        self.numbers = Buffer.empty(np.float64, width)
        """Its length is the number of rows, even where it has no columns."""
        self.texts = {name: TextBuffers() for name in cells if name.startswith(TEXT_CELLS)}
        self.cells: dict[str, Any] = {}
        """The cells that are not text, such as bursts. They stay in Arrow, so only Python steps use them."""

    def like(self) -> "PieceBuffers":
        """Others for the same kind of piece."""
        return PieceBuffers(self.numbers.shape[0], list(self.texts))

    def get(self) -> Piece:
        """A copy."""
        cells = self.cells | {name: text.get() for name, text in self.texts.items()}
        rows = Block(len(self.numbers), (self.numbers.copy(),), cells)
        return Piece(self.slots.copy(), self.marks.copy(), self.times.copy(), rows)

    def set(self, piece: Piece) -> None:
        """Share the memory of a piece."""
        self.slots.rows = piece.slots.astype(np.int32, copy=False)
        self.marks.rows = piece.marks
        self.times.rows = piece.times
        self.numbers.rows = piece.rows.numbers[0]
        self.cells = {name: column for name, column in piece.rows.cells.items() if not name.startswith(TEXT_CELLS)}
        for name, text in self.texts.items():
            text.set(piece.rows.cells[name])

    def clear(self) -> None:
        """Let go of the piece that was `set`."""
        for buffer in (self.slots, self.marks, self.times, self.numbers):
            buffer.clear()
        for text in self.texts.values():
            text.clear()
        self.drop_cells()

    def drop_cells(self) -> None:
        self.cells = {}
