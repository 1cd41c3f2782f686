"""Batches of a handy size that know where their rows came from."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from framefold.errors import DataError, RowError
from framefold.io.tables import joined
from framefold.parts import Array

MOST_ROWS = 1 << 16
MOST_BYTES = 16 << 20
_FEW_ROWS = MOST_ROWS // 8


class Chunk(NamedTuple):
    """Some rows of one source: a file, or None for data in memory."""

    batch: pa.RecordBatch
    source: str | None
    first_row: int
    rows: Array | None = None
    """Each row's number in the source, where they do not follow on from `first_row`."""

    def numbers(self) -> Array:
        """Each row's number in the source."""
        return np.arange(self.first_row, self.first_row + self.batch.num_rows) if self.rows is None else self.rows

    def place(self, row: int) -> int:
        """The number in the source of a row of the batch."""
        return self.first_row + row if self.rows is None else int(self.rows[row])

    def placed(self, error: RowError) -> RowError:
        """An error about a row of the batch, moved to its place in the source."""
        return RowError(self.place(error.row), error.cause, error.problem, self.source)

    @contextmanager
    def placing(self) -> Iterator[None]:
        """Within this, an error about the batch gets its place in the source."""
        try:
            yield
        except RowError as error:
            raise self.placed(error) from None
        except DataError as error:
            raise DataError(f"{self.source}: {error}" if self.source else str(error)) from None

    def slice(self, start: int, stop: int) -> "Chunk":
        rows = None if self.rows is None else self.rows[start:stop]
        return Chunk(self.batch[start:stop], self.source, self.first_row + start, rows)

    def filter(self, wanted: Array) -> "Chunk":
        if wanted.all():
            return self
        return Chunk(self.batch.filter(wanted), self.source, self.first_row, self.numbers()[wanted])


def cut(chunk: Chunk) -> Iterator[Chunk]:
    """The chunk in pieces within `MOST_ROWS` and, unless one row is larger, about `MOST_BYTES`."""
    rows, size = chunk.batch.num_rows, chunk.batch.get_total_buffer_size()
    if size > MOST_BYTES:
        size = chunk.batch.nbytes  # slower, but counts only what a slice shows
    step = max(1, min(MOST_ROWS, MOST_BYTES * rows // max(size, 1)))
    for start in range(0, max(rows, 1), step):
        yield chunk if rows <= step else chunk.slice(start, start + step)


def merged(chunks: Iterable[Chunk], may_wait: Callable[[], bool] = bool) -> Iterator[Chunk]:
    """Small chunks of one source joined, as each costs its user the same overhead. Empty ones go, unless all are.

    None is held back while the source `may_wait` for the next.
    """
    held: list[Chunk] = []
    rows = size = 0
    empty, any_rows = None, False
    for chunk in chunks:
        if not chunk.batch.num_rows:
            empty = chunk
            continue
        any_rows = True
        if held and (rows + chunk.batch.num_rows > MOST_ROWS or not _alike(held[0], chunk)):
            yield _joined(held)
            held, rows, size = [], 0, 0
        held.append(chunk)
        rows += chunk.batch.num_rows
        size += chunk.batch.get_total_buffer_size()
        if rows >= _FEW_ROWS or size >= MOST_BYTES // 2 or may_wait():
            yield _joined(held)
            held, rows, size = [], 0, 0
    if held:
        yield _joined(held)
    elif empty is not None and not any_rows:
        yield empty


def _alike(first: Chunk, second: Chunk) -> bool:
    return first.source == second.source and bool(first.batch.schema.equals(second.batch.schema))


def _joined(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    first, batch = chunks[0], joined([chunk.batch for chunk in chunks])
    rows = np.concatenate([chunk.numbers() for chunk in chunks])
    unbroken = np.array_equal(rows, np.arange(first.first_row, first.first_row + len(rows)))
    return Chunk(batch, first.source, first.first_row, None if unbroken else rows)
