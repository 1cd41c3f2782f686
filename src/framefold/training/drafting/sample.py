"""The start of each file of a log, with a type for each column even if its format has none."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import DataError
from framefold.io.cells.casting import cast_each, only
from framefold.io.cells.columns import ColumnConverter
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.conversion import Converter
from framefold.io.cells.spelling import SpellingFinder
from framefold.io.cells.time_halves import whole_times
from framefold.io.column_names import folded
from framefold.io.logs.finding import Location
from framefold.io.logs.path_columns import RECORDING
from framefold.io.logs.reading import Reading
from framefold.io.logs.times_of_day import other_half_among
from framefold.io.tables import plain
from framefold.parts.cell_bytes import is_text
from framefold.parts.columns import Need
from framefold.parts.log_settings import Log
from framefold.training.drafting import names
from framefold.training.drafting.columns import Column

_MOST_ROWS, _MOST_BYTES = 2_000_000, 256 << 20
_TRIED_ROWS = 200
_FORMATS_BY_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ODD_NUMBER = re.compile(r"\([\d.,]+\)|[\d.,]+-|[\uff0d\uff0e]*[\uff10-\uff19][\uff0e\uff10-\uff19]*")
"""A negative one as in accounts, or one in full-width digits."""
_LEAST_SHARE = 0.8
"""How much of a column must read as numbers or as times, so that stray words do not make it one of categories."""
_LEAST_SHARE_OF_VALUES = 0.05
"""The same for the one column of long rows, in which some sensors may give words."""


class Sample(NamedTuple):
    columns: list[Column]
    recordings: Column
    """The number of each row's file."""
    paths: list[str]
    """Of those files."""
    stray_words: dict[str, list[str]]
    """For each column of numbers, its cells that are none."""
    not_everywhere: list[str]
    """The columns that some files lack, which are not among `columns`."""
    halves: tuple[str, ...]
    """The names of a date column and a time-of-day column, if the log has those. They are joined under the first."""


def sample(files: Sequence[Location], settings: Log) -> Sample:
    reading = Reading(None, settings.model_copy(update={"sensors": ()}))
    read = [(file, table) for file in files if (table := _first_rows(file, reading, 1 / len(files)))]
    if not read:
        raise DataError("the log has no rows to look at. Give one that has.")
    read = [(file, _without_metadata(table)) for file, table in read]
    recordings = _by_folder(read) if settings.sensors else {file.name: table for file, table in read}
    tables = _spelt_alike(list(recordings.values()))
    table = _stacked(tables)
    everywhere = set(table.column_names).intersection(*(each.column_names for each in tables))
    cells = {name: table[name].combine_chunks() for name in table.column_names if name in everywhere}
    columns, stray_words = [], {}
    if halves := _halves_among(cells):
        time, half = halves
        cells[time] = whole_times(cells[time], cells.pop(half))
    for name, column in cells.items():
        values, stray_words[name] = _typed(name, column, settings)
        columns.append(Column(name, values))
    numbers = pa.array(np.repeat(np.arange(len(tables)), [len(each) for each in tables]))
    others = [name for name in table.column_names if name not in everywhere]
    return Sample(columns, Column(RECORDING, numbers), list(recordings), stray_words, others, halves)


def _without_metadata(table: pa.Table) -> pa.Table:
    """Among the rows of its sensors, Sensor Logger puts one about the device. It has no time, and `pivot` skips it."""
    if not {"sensor", "time", *names.AXES} <= set(table.column_names) or not is_text(table["sensor"].type):
        return table
    is_metadata = pc.and_(pc.equal(table["sensor"], "Metadata"), table["time"].is_null()).fill_null(False)
    readings = table.filter(pc.invert(is_metadata)) if pc.any(is_metadata).as_py() else table
    return readings if len(readings["sensor"].unique()) > 1 else table


def _halves_among(cells: dict[str, pa.Array]) -> tuple[str, ...]:
    half = other_half_among(cells, set(map(folded, cells)))
    time = half and other_half_among(cells, {folded(half)})
    return (time, half) if time and half else ()


def _first_rows(file: Location, reading: Reading, share: float) -> pa.Table | None:
    tables, rows, size = [], 0, 0
    for span in reading.spans(file):
        if span.chunk is None or not span.chunk.batch.num_rows:
            continue
        tables.append(_flat(pa.table(plain(span.chunk.batch))))
        rows += len(tables[-1])
        size += tables[-1].nbytes
        if (excess := max(rows / _MOST_ROWS, size / _MOST_BYTES) / share) >= 1:
            kept = max(int(rows / excess), 1)
            return _stacked(tables).take(np.arange(kept))  # a slice would hold on to the whole block
    return _stacked(tables) if tables else None


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table.select([place for place, name in enumerate(table.column_names) if name])


def _stacked(tables: Sequence[pa.Table]) -> pa.Table:
    with suppress(pa.ArrowException):
        return pa.concat_tables(tables, promote_options="permissive")
    # Files of several formats agree only as text.
    texts = [
        {name: table[name].cast(pa.string()) for name in table.column_names if not table[name].type.num_fields}
        for table in tables
    ]
    return pa.concat_tables(map(pa.table, texts), promote_options="permissive")


def _spelt_alike(tables: Sequence[pa.Table]) -> list[pa.Table]:
    """With the first table's spelling of each of its names."""
    spellings = {folded(name): name for name in tables[0].column_names}
    if len(spellings) < tables[0].num_columns:
        return list(tables)
    return [each.rename_columns([spellings.get(folded(name), name) for name in each.column_names]) for each in tables]


def _by_folder(read: Sequence[tuple[Location, pa.Table]]) -> dict[str, pa.Table]:
    """The files of each folder as one recording, with their columns called as `log.sensors` has them."""
    recordings = {}
    for _, group in groupby(read, lambda each: PurePath(each[0].name).parent):
        files, tables = zip(*group, strict=True)
        shared = set.intersection(*(set(table.column_names) for table in tables))
        shared = {name for name in shared if names.may_be_time(name) or names.is_called(name, names.PLAIN_LABELS)}
        renamed = [
            table.rename_columns([name if name in shared else f"{file.stem}.{name}" for name in table.column_names])
            for file, table in zip(files, tables, strict=True)
        ]
        recordings[files[0].name] = _stacked(renamed)
    return recordings


class Dates(NamedTuple):
    times: pa.Array
    time_format: str


def as_dates(numbers: pa.Array, settings: Log) -> Dates | None:
    """Times such as 20260314090000, which are dates without their marks and count nothing."""
    wholes = cast_each(numbers, pa.int64())
    if wholes.null_count > numbers.null_count or wholes.null_count == len(wholes):
        return None
    first = str(wholes.drop_null()[0])
    time_format = settings.time_format or _FORMATS_BY_DIGITS.get(len(first))
    if time_format is None or not (settings.time_format or first.startswith(("19", "20"))):
        return None
    conventions = Conventions(settings.model_copy(update={"time_format": time_format}), None)
    converter = ColumnConverter("time", Need("time", "input.time"), conventions)
    if converter.convert(wholes[:: max(1, len(wholes) // _TRIED_ROWS)]).problems:
        return None
    return Dates(converter.convert(wholes).values, time_format)


def _typed(name: str, column: pa.Array, settings: Log) -> tuple[pa.Array, list[str]]:
    """Text as numbers or times, if most of it reads so; and the cells among numbers that do not."""
    if column.type == pa.large_string():
        column = column.cast(pa.string())
    if column.type == pa.large_list(pa.string()):
        column = column.cast(pa.list_(pa.string()))
    if column.type not in (pa.string(), pa.list_(pa.string())):
        return column, []
    if column.type == pa.string() and _is_names(name, column):
        return _trimmed(column), []
    spread = column.drop_null()[:: max(1, len(column) // _TRIED_ROWS) | 1]
    least = _LEAST_SHARE_OF_VALUES if names.is_called(name, names.VALUES) else _LEAST_SHARE
    for need in (Need("numbers", "frames"), Need("time", "input.time")):
        if need.holds == "time" and (column.type != pa.string() or not _has_digits(spread)):
            continue
        converter = Converter({name: need}, Conventions(settings, None, text_file=True))
        try:
            SpellingFinder(converter, insists=True).look_at({name: column if _has_digits(spread) else spread})
        except DataError as error:
            raise DataError(f'column "{name}": {error}') from None
        tried, problems = converter.columns[name].convert(spread)
        read = len(tried) - tried.null_count
        words = _words_among(spread.take(list(problems))) if problems and need.holds == "numbers" else problems
        if read and read >= least * (read + len(words)):
            values, problems = converter.columns[name].convert(column)
            has_strays = problems and need.holds == "numbers" and column.type == pa.string()
            return values, _words_among(_trimmed(column.take(list(problems))).unique()) if has_strays else []
    return _trimmed(column) if column.type == pa.string() else column, []


def _words_among(unread: pa.Array) -> list[str]:
    """An oddly written number is no mark for a missing one, so it is left for the fit to refuse."""
    return [cell for cell in unread.to_pylist() if not _ODD_NUMBER.fullmatch(str(cell))]


def _is_names(name: str, text: pa.Array) -> bool:
    """Whether digits are names and not numbers. 007 is a name, unless it is a padded time or one of many readings."""
    distinct = text.unique()
    if len(distinct) < 10 and pc.match_substring_regex(distinct, r"(?i)^\s*(true|false)\s*$").true_count:
        return True
    is_padded = pc.match_substring_regex(distinct, r"^0\d+$").true_count > 0
    is_id = names.is_called(name, names.KEYS + names.GROUPS + names.LABELS) or "id" in names.words_of(name)
    return bool(
        is_padded and not names.may_be_time(name) and (is_id or Column(name, text).lasting > 4 or len(distinct) < 20)
    )


def _trimmed(text: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(text)
    return only(trimmed, pc.not_equal(trimmed, ""))


def _has_digits(text: pa.Array) -> bool:
    """Whether most cells do, as numbers and times must."""
    return bool(text.type != pa.string() or pc.match_substring_regex(text, r"\d").true_count > len(text) / 2)
