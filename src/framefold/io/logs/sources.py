"""The raw rows of one file, or of data in memory, as converted chunks that know their place."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import RowError
from framefold.io.cells import values
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.conversion import Converter
from framefold.io.cells.messages import UNDECODED, shown
from framefold.io.cells.spelling import SpellingFinder
from framefold.io.column_names import matched
from framefold.io.logs.chunks import Chunk, cut
from framefold.io.logs.path_columns import PathColumns, beside
from framefold.io.logs.searching import places_of
from framefold.io.logs.text import SET_ENCODING
from framefold.io.logs.times_of_day import with_times_of_day
from framefold.io.tables import RawRows, columns_of, tables_of, with_struct_fields
from framefold.parts.cell_bytes import buffers_of, is_text
from framefold.parts.columns import Need
from framefold.parts.log_settings import Log, Spelling

_AS_IT_IS = Need("any", "the log")


class Span(NamedTuple):
    """The rows of a source up to `stop`, since the last span: those that were read, and those that could not be."""

    chunk: Chunk | None
    errors: list[RowError]
    stop: int


class Source:
    """`name` is that of a file, or None for data in memory. With no `needs`, every column is taken as it is."""

    def __init__(
        self, name: str | None, needs: Mapping[str, Need] | None, conventions: Conventions, learns: bool
    ) -> None:
        self.name, self._needs, self._conventions = name, needs, conventions
        self._converter = Converter(needs or {}, conventions)
        finds_spelling = needs and (learns or name is not None)
        self._finder = SpellingFinder(self._converter, insists=learns) if finds_spelling else None
        self._rows = 0
        self.from_path: set[str] = set()
        """The needed columns that its path has given."""
        self.absent: set[str] = set()
        """The channels that it has no column for."""

    @property
    def spelling(self) -> Spelling:
        """What its rows have shown so far."""
        return self._finder.found if self._finder else Spelling()

    def unread(self, error: RowError) -> Span:
        """The next row, which its reader could not read."""
        self._rows += 1
        return Span(None, [RowError(self._rows - 1, error.cause, error.problem, self.name)], self._rows)

    def convert(self, rows: Any, from_path: PathColumns) -> Iterator[Span]:
        """The next rows, as `RawRows` or a table. `from_path` has the columns that a file's path gives it."""
        if isinstance(rows, RawRows):
            yield from self._converted(rows)
            return
        names = None if from_path else self._needs
        for table in tables_of(rows, names):
            piece = columns_of(table, names)
            if isinstance(piece, dict):
                yield from self._converted(self._joined(RawRows.of(piece), from_path)._replace(tables=[table]))
                continue
            if self.name is not None:
                piece.validate(full=True)  # kernels trust offsets and indices
            if from_path:
                piece = with_struct_fields(piece, self._needs)
            for chunk in cut(Chunk(piece, None, 0)):
                raw = self._joined(RawRows.of_batch(chunk.batch), from_path)
                yield from self._converted(raw._replace(tables=[table.slice(chunk.first_row, raw.size)]))

    def _joined(self, raw: RawRows, from_path: PathColumns) -> RawRows:
        """The needed columns, from among those of the rows and those of their path."""
        if not from_path:
            return raw
        added = beside(raw.columns, from_path)
        self.from_path.update(added.keys() & (self._needs or ()))
        repeated = {name: pa.repeat(pa.scalar(value, pa.string()), raw.size) for name, value in added.items()}
        columns = raw.columns | repeated
        offered = list(columns.values())
        return RawRows.of({name: offered[place] for name, place in matched(list(columns), self._needs).items()})

    def _converted(self, raw: RawRows) -> Iterator[Span]:
        channels = [name for name, need in (self._needs or {}).items() if need.is_channel]
        self.absent.update(name for name in channels if name not in raw.columns)
        raw = with_times_of_day(raw, self._converter)
        raw = raw._replace(columns=dict(self._converter.with_whole_times(raw.columns)))
        if self._finder:
            self._finder.look_at(raw.columns)
        converter = self._converter
        if self._needs is None:
            converter = Converter(dict.fromkeys(raw.columns, _AS_IT_IS), Conventions(Log(), None))
        columns, problems = converter.convert(raw.columns)
        problems |= raw.problems
        if self._needs and self._conventions.text_file:
            for name, column in columns.items():
                problems = _undecoded(name, column) | problems
        usable = np.ones(raw.size, np.bool_)
        usable[[*problems, *converter.asides(columns)]] = False
        first = self._rows
        for chunk in cut(Chunk(pa.record_batch(columns), self.name, first)):
            start, stop = chunk.first_row - first, chunk.first_row - first + chunk.batch.num_rows
            unusable = [row for row in (start + np.flatnonzero(~usable[start:stop])).tolist() if row in problems]
            errors = [RowError(first + row, "bad_value", problems[row], self.name, raw.row(row)) for row in unusable]
            self._rows = first + stop
            yield Span(chunk.filter(usable[start:stop]), errors, self._rows)


def _undecoded(name: str, column: pa.Array) -> dict[int, str]:
    """The problem of each row whose text has bytes that the file's encoding does not."""
    text = column.flatten() if values.is_list(column.type) else column
    if not is_text(text.type) or not places_of(UNDECODED.encode(), buffers_of(text).values.tobytes()):
        return {}
    places = pc.indices_nonzero(pc.match_substring(text, UNDECODED))
    rows = pc.list_parent_indices(column).take(places) if text is not column else places
    return {
        row: f'column "{name}": expected text in one encoding, found "{shown(cell)}". {SET_ENCODING}'
        for row, cell in zip(rows.to_pylist(), text.take(places).to_pylist(), strict=True)
    }
