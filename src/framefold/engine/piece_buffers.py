"""The piece at hand, in buffers. It passes from the steps that order rows to those that decide on them."""

from collections.abc import Sequence

import numpy as np

from framefold._support.kernels import Doubles2, Longs
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.pieces import Block, Piece
from framefold.parts.buffers import TextBuffers


class PieceBuffers:
    """The fields of a `Piece`. `slots`, `marks` and `times` go by element, and the rest by row."""

    def __init__(self, width: int, cells: Sequence[str]) -> None:
        self.slots = Buffer.empty(np.int32)
        self.marks = Buffer.empty(np.uint8)
        self.times = Buffer.empty(np.int64)
        self.numbers = Buffer.empty(np.float64, width)
        """Its length is the number of rows, even where it has no columns."""
        self.texts = {name: TextBuffers() for name in cells}

    def like(self) -> "PieceBuffers":
        """Empty buffers for the same kind of piece."""
        return PieceBuffers(self.numbers.shape[0], list(self.texts))

    def get(self) -> Piece:
        """A copy."""
        cells = {name: text.get() for name, text in self.texts.items()}
        rows = Block(len(self.numbers), (self.numbers.copy(),), cells)
        return Piece(self.slots.copy(), self.marks.copy(), self.times.copy(), rows)

    def set(self, piece: Piece) -> None:
        """Share the memory of a piece."""
        self.slots.rows = piece.slots.astype(np.int32, copy=False)
        self.marks.rows = piece.marks
        self.times.rows = piece.times
        self.numbers.rows = piece.rows.numbers[0]
        for name, text in self.texts.items():
            text.set(piece.rows.cells[name])

    def clear(self) -> None:
        """Let go of the piece that was `set`."""
        for buffer in (self.slots, self.marks, self.times, self.numbers):
            buffer.clear()
        for text in self.texts.values():
            text.clear()

    def add_taking_numbers(self, steps: StepTable, sources: Buffer, stored: Buffer, taken: Buffer) -> None:
        """As `ArrivalBuffers.add_taking_numbers`, with this piece as the batch."""
        steps.add(_take_numbers, self.numbers, sources, stored, taken)


@step
def _take_numbers(numbers: Doubles2, sources: Longs, stored: Doubles2, out: Grows[Doubles2]) -> None:
    taken = resized(out, len(sources))
    width = taken.shape[1]
    for row in range(len(sources)):
        if sources[row] < 0:
            move_bytes(taken, row * width, stored, ~sources[row] * width, 8 * width)
        else:
            move_bytes(taken, row * width, numbers, sources[row] * width, 8 * width)
