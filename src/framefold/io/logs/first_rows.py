"""Finding, in the first rows of a log, the column that has the other half of its time."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from io import RawIOBase
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from framefold.errors import FramefoldError, FramefoldWarning
from framefold.io.cells.values import RawColumn
from framefold.io.column_names import folded
from framefold.io.logs.delimited.header import find_header
from framefold.io.logs.delimited.selection import may_join
from framefold.io.logs.finding import Location
from framefold.io.logs.reading import Reading, is_sized
from framefold.io.logs.rewinding import RewindablePipe
from framefold.io.logs.text import Text
from framefold.io.logs.times_of_day import other_half_among
from framefold.io.tables import RawRows, is_table, no_rows, of_dicts, pieces_of
from framefold.parts.columns import Need
from framefold.parts.log_settings import Log

_ROWS = 64


def other_half_of_time(
    data: Any, needs: Mapping[str, Need], settings: Log, plugins: Iterable[object]
) -> tuple[str | None, Any]:
    """The column, and the log to read in the place of `data`, which may be of a kind that can be read only once.

    There is none for a log with a fault, which reading it will then show.
    """
    times = {folded(name) for name, need in needs.items() if need.holds == "time"}
    if not times or not may_join(settings):
        return None, data
    reading = Reading(needs, settings, None, tuple(plugins))
    start, data = _start_of(data)
    with suppress(FramefoldError), warnings.catch_warnings(action="ignore", category=FramefoldWarning):
        return other_half_among(_first_columns(start, reading), times), data
    return None, data


def _start_of(data: Any) -> tuple[Any, Any]:
    """The first rows, table or path of a log, and the whole log still."""
    if isinstance(data, str | os.PathLike):
        pipe = RewindablePipe.named(data)
        return pipe or data, pipe or data
    if isinstance(data, Mapping | pa.Table | pa.RecordBatch | pa.ChunkedArray) or hasattr(data, "head"):
        return data, data
    if hasattr(data, "__arrow_c_stream__"):
        with suppress(pa.ArrowException, TypeError):
            batches = pa.RecordBatchReader.from_stream(data)
            data = chain([no_rows(batches.schema)], batches)
    if is_table(data) or not isinstance(data, Iterable) or isinstance(data, bytes) or hasattr(data, "read"):
        return None, data
    items, taken = iter(data), list[Any]()
    for item in items:
        if _is_row(item):
            rows = [item, *islice(items, _ROWS - 1)]
            return rows, chain(taken, rows, items)
        start, item = _start_of(item)
        taken.append(item)
        if start is not None and not (hasattr(start, "shape") and not start.shape[0]):
            return start, chain(taken, items)
    return None, taken


def _is_row(item: Any) -> bool:
    return isinstance(item, Mapping) and not all(map(is_sized, item.values()))


def _first_columns(data: Any, reading: Reading) -> Mapping[str, RawColumn]:
    if isinstance(data, list):
        names = {str(name): None for row in data if isinstance(row, Mapping) for name in row}
        return of_dicts(data, list(names)).columns
    if isinstance(data, RewindablePipe):
        return _of_file(data.location, data.from_start, reading)
    if isinstance(data, str | os.PathLike):
        location = next(iter(reading.find(data)), None)
        return _of_file(location, lambda: None, reading) if location and not location.is_pipe else {}
    if isinstance(data, Mapping):
        return {
            str(name): cells if isinstance(cells, pa.Array) else [_plain(cell) for cell in islice(cells, _ROWS)]
            for name, cells in data.items()
            if isinstance(cells, Iterable)
        }
    if data is None:
        return {}
    piece = next(pieces_of(data.head(_ROWS) if hasattr(data, "head") else data[:_ROWS], None))
    return piece if isinstance(piece, dict) else RawRows.of_batch(piece).columns


def _plain(cell: object) -> object:
    return cell.as_py() if isinstance(cell, pa.Scalar) else cell


def _of_file(location: Location, opened: Callable[[], RawIOBase | None], reading: Reading) -> Mapping[str, RawColumn]:
    with reading.opened(location, opened()) as file:
        if reading.reader(file).kind == "csv":  # which would give the two as one column
            header = find_header(file, Text.of(file))
            return {name: [cell] for name, cell in zip(header.names, header.first_row, strict=False)} if header else {}
    spans = Reading(None, reading.settings, None, reading.plugins).spans(location, opened())
    chunk = next((span.chunk for span in spans if span.chunk and span.chunk.batch.num_rows), None)
    return RawRows.of_batch(chunk.batch).columns if chunk else {}
