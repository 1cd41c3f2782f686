"""What layout a log has, and the `[log]` settings that it needs."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from framefold.errors import DataError
from framefold.io.cells.time_formats import DAY_AND_MONTH, clock_format, order_doubt
from framefold.io.column_names import folded
from framefold.io.logs.delimited.fields import (
    GAPS,
    Shape,
    filled_width,
    has_values,
    is_comment,
    is_unit,
    shape_of,
    split,
)
from framefold.io.logs.delimited.header import Header, find_header
from framefold.io.logs.delimited.selection import date_and_clock
from framefold.io.logs.files import File
from framefold.io.logs.finding import Location
from framefold.io.logs.reading import Reading
from framefold.io.logs.text import Text
from framefold.parts.log_settings import Log

_SAMPLED_BYTES = 1 << 21
_SAMPLED_CELLS = 200_000
_MOST_MARKS = 3
_MOST_WORDS_IN_NAME = 8
_LONGEST_ROW_OF_SENSORS = 100
_PARTS_OF_TIMES = {
    "%Y": ("year", "yyyy", "yy", "yr"),
    "%m": ("month", "mm", "mo"),
    "%d": ("day", "dd", "dy"),
    "%H": ("hour", "hh", "hr"),
    "%M": ("minute", "mm", "min", "mn"),
    "%S": ("second", "ss", "sec"),
}

Rows = Sequence[Sequence[str]]


class Layout(NamedTuple):
    """All but `format`, `settings` and `why_no_draft` is known only of a table of text."""

    format: str
    """The kind of its reader."""
    settings: dict[str, Any]
    """The `[log]` settings to add to those given. What reading finds by itself is left out, as it may differ from one
    file to the next."""
    delimiter: str | None = None
    header_line: int | None = None
    """Counted from 1. None if it has no header."""
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    """One for each name, or none, from a row under the header."""
    banner: tuple[str, ...] = ()
    """The lines above the table."""
    time_columns: tuple[str, ...] = ()
    """The columns that are read as one time."""
    why_no_draft: str | None = None
    """As its reader says."""


def layout_of(log: str | os.PathLike[str] | Location, settings: Log = Log(), plugins: Iterable[object] = ()) -> Layout:  # noqa: B008
    """That of the start of a log's first file. It reads the file, so it uses up a pipe."""
    reading = Reading(None, settings, plugins=tuple(plugins))
    location = log if isinstance(log, Location) else reading.find(log)[0]
    with reading.opened(location) as file:
        reader = reading.reader(file)
        text = Text.of(file) if reader.kind == "csv" else None
        header = text and find_header(file, text)
        if not text or not header:
            return Layout(reader.kind, {}, why_no_draft=reader.why_no_draft)
        lines = text.ahead[:_SAMPLED_BYTES].decode(errors="replace").splitlines()
        lines = lines[: len(lines) - (len(text.ahead) > _SAMPLED_BYTES)][: _SAMPLED_CELLS // len(header.names) + 2]
        rows = [split(line.rstrip(";") if header.terminated else line, header.delimiter) for line in lines]
        rows = [row for row, line in zip(rows, lines, strict=True) if any(row) and not is_comment(line)]
        other = None if settings.format or settings.columns else _other_format(file, header, rows)
    return Layout(other, {"format": other}) if other else _of_table(header, rows, settings)


def _other_format(file: File, header: Header, rows: Rows) -> str | None:
    """Lines of text and series are read as tables unless a setting says otherwise."""
    shapes = list(map(shape_of, header.first_row))
    if file.location.suffix not in (".csv", ".tsv", ".tab") and _is_text(header, rows):
        return "lines"
    is_archived = re.search(r"_(TRAIN|TEST)\.", file.name)
    if header.line or len(shapes) < 4 or not all(shape in (Shape.NUMBER, Shape.MISSING) for shape in shapes):
        return None
    with suppress(ValueError):
        firsts = [float(row[0]) for row in rows]
        has_classes = all(map(float.is_integer, firsts)) and 1 < len(set(firsts)) <= len(firsts) / 2
        is_long = len(shapes) > min(len(rows), _LONGEST_ROW_OF_SENSORS)
        if is_archived or (has_classes and is_long):
            return "series"
    return None


def _is_text(header: Header, rows: Rows) -> bool:
    """Whether commas or spaces only happen to part the lines."""
    if header.delimiter not in (",", *GAPS):
        return False
    shapes = [shape_of(cell) for cell in header.first_row if cell]
    values = sum(shape.is_value for shape in shapes)
    is_even = sum(len(row) == len(header.names) for row in rows) >= 0.9 * len(rows)
    if header.line and all(len(name.split()) <= _MOST_WORDS_IN_NAME for name in header.names):
        return not values and not (is_even and len(shapes) > 1)
    return 2 * shapes.count(Shape.NUMBER) < len(shapes) and not (is_even and 2 * values > len(shapes))


def _of_table(header: Header, rows: Rows, given: Log) -> Layout:
    names = header.names
    widest = max(len(names), len(header.first_row))
    whole = [row for row in rows if len(row) <= widest and (has_values(row) or widest == 1)]
    columns = [[row[place] if place < len(row) else "" for row in whole] for place in range(len(names))]
    pairs = date_and_clock(names, header.first_row)
    found: dict[str, Any] = {} if header.line else {"columns": names}
    if header.line and any(line.text == header.line.text for line in header.banner):
        found["skip"] = header.line.number
    short = sum(len(row) < filled_width(header.first_row) and has_values(row) for row in rows[:-1])
    if short > max(1, len(rows) // 10) and header.delimiter not in GAPS:
        found["short_rows"] = "filled"
    found |= _time_settings(names, columns, pairs) if whole else {}
    if marks := sorted({mark for column in columns for mark in _missing_marks(column)}):
        found["missing"] = marks
    notes = [split(note.text, header.delimiter) for note in header.notes]
    units = next((cells for cells in notes if any(map(is_unit, cells))), [])
    return Layout(
        format="csv",
        settings={name: value for name, value in found.items() if getattr(given, name) is None},
        delimiter=header.delimiter,
        header_line=header.line.number + 1 if header.line else None,
        names=tuple(names),
        units=tuple([*units, *[""] * len(names)][: len(names)]) if units else (),
        banner=tuple(line.text for line in header.banner),
        time_columns=tuple(found.get("time_columns") or (names[place] for pair in pairs[:1] for place in pair)),
    )


def _missing_marks(column: Sequence[str]) -> set[str]:
    """The few words in a column of numbers."""
    shapes = {cell: shape_of(cell) for cell in set(column)}
    words = {cell for cell, shape in shapes.items() if shape is Shape.WORD}
    numbers = sum(shape is Shape.NUMBER for shape in shapes.values())
    is_few = len(words) <= _MOST_MARKS < numbers and not any(map(str.isdigit, "".join(words)))
    return words if is_few else set()


def _time_settings(names: list[str], columns: Rows, pairs: list[tuple[int, int]]) -> dict[str, Any]:
    if parts := dict(_parts_of_time(names, columns)):
        return {"time_columns": list(parts.values()), "time_format": " ".join(parts)}
    shapes = [shape_of(column[0]) for column in columns]
    if pairs:
        times = [f"{date} {clock}" for date, clock in zip(*(columns[place] for place in pairs[0]), strict=True)]
    elif dated := [place for place, shape in enumerate(shapes) if shape in (Shape.TIME, Shape.DATE)]:
        times = list(columns[dated[0]])
    else:
        return {"time_format": clock_format(columns[shapes.index(Shape.CLOCK)][0])} if Shape.CLOCK in shapes else {}
    time_format = _format_by_sequence(times)
    return {"time_format": time_format} if time_format else {}


def _parts_of_time(names: list[str], columns: Rows) -> Iterator[tuple[str, str]]:
    """Each directive and its column, where the year, month, day and so on follow one another."""
    firsts = {folded(name): column[0] for name, column in zip(names, columns, strict=True)}
    if re.fullmatch(r"\d{6}|\d{8}", firsts.get("date", "")) and re.fullmatch(r"\d{6}", firsts.get("time", "")):
        by_folded = {folded(name): name for name in names}
        yield "%y%m%d" if len(firsts["date"]) == 6 else "%Y%m%d", by_folded["date"]
        yield "%H%M%S", by_folded["time"]
        return
    for start in (place for place, name in enumerate(names) if folded(name) in _PARTS_OF_TIMES["%Y"]):
        parts = []
        for (directive, spellings), name, column in zip(
            _PARTS_OF_TIMES.items(), names[start:], columns[start:], strict=False
        ):
            if folded(name) not in spellings or not column[0].isdigit():
                break
            parts.append(("%y" if directive == "%Y" and len(column[0]) == 2 else directive, name))
        if len(parts) >= 3:
            yield from parts
            return


def _format_by_sequence(times: list[str]) -> str | None:
    """Where dates fit two orders, the one in which they follow each other day by day, if one does."""
    days = list({match[0]: time for time in times if (match := DAY_AND_MONTH.match(time))}.values())
    doubt = next(filter(None, map(order_doubt, days)), None)
    if doubt is None:
        return None
    fitting = []
    for time_format in doubt.formats:
        with suppress(ValueError, DataError):
            dates = sorted({datetime.strptime(day, time_format).date() for day in days})
            if any((later - earlier).days == 1 for earlier, later in pairwise(dates)):
                fitting.append(time_format)
    return fitting[0] if len(fitting) == 1 else None
