"""Finding the header of a table: the first line that has the columns which the recipe names."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from framefold.errors import DataError
from framefold.io.cells.messages import UNDECODED, shown
from framefold.io.column_names import folded
from framefold.io.logs.delimited.banner_clock import Clock, banner_clock
from framefold.io.logs.delimited.fields import (
    ALIGNED,
    DELIMITERS,
    GAPS,
    Shape,
    filled_width,
    has_several_values,
    has_values,
    is_comment,
    is_unit,
    shape_of,
    split,
    uncommented,
)
from framefold.io.logs.delimited.first_lines import FirstLines, Line
from framefold.io.logs.delimited.selection import JOINED_TIME, has_columns, numbered_names, unnumbered, value_places
from framefold.io.logs.delimited.sniffing import names_in, sniff
from framefold.io.logs.delimited.wristband import find_wristband
from framefold.io.logs.text import SET_ENCODING, Text
from framefold.parts import LogFile

_MOST_NOTES = 10
_SURE_ROWS = 4
_RULE = re.compile(r"[\s|:+,;]*+([-=_*]{3,}+[\s|:+,;]*+)++")
_SETTING = re.compile(r"\D[^,;\t]*[:=][,;\t ]")
_FAULT = re.compile(r"[^\w(]*\d.*|err(or)?\b.*|fail(ed)?|fault|ovf|timeout", re.IGNORECASE)


class Header(NamedTuple):
    names: list[str]
    """A name for each field of a row, which is empty for one that the header leaves out."""
    delimiter: str
    line: Line | None
    """None if the file has no header, and the names are given or made up."""
    banner: list[Line]
    notes: list[Line]
    """The lines between the header and the rows, such as units."""
    first_row: list[str]
    terminated: bool
    """Whether a semicolon follows the last field of each row."""
    clock: Clock | None = None
    """What gives the rows times, where they have none of their own."""

    @property
    def spaced(self) -> bool:
        """Whether a space follows each delimiter."""
        if self.line is None or self.delimiter in GAPS:
            return False
        return self.line.text.count(f"{self.delimiter} ") >= len(split(self.line.text, self.delimiter)) - 1 > 0


class _Start(NamedTuple):
    """The header, or the first row of a table that has none."""

    place: int
    """Its index among the first lines."""
    delimiter: str
    names: list[str]
    is_header: bool


def find_header(file: LogFile, text: Text) -> Header | None:
    """The header, or None for an empty file. `text` is left at the first row."""
    lines = FirstLines(text, file.settings.skip or 0)
    if lines.get(0) is None:
        return None
    reads_clocks = passes_over_notes(file) and not file.settings.time_columns
    wristband = find_wristband(lines, file.name) if reads_clocks and file.settings.skip is None else None
    clock = wristband.clock if wristband else None
    if wristband:
        if lines.get(wristband.place + 2) is None:
            return None
        lines = _without_clock(file, text, lines, wristband.place)
    start = _named(file, lines)
    if start is None and all(is_comment(line.text) for _, line in lines.searched()):
        return None
    start = start or _sniffed(file, lines)
    first = start.place + start.is_header
    notes = _notes(file, lines, start) if start.is_header and passes_over_notes(file) else []
    row = lines.get(first + len(notes))
    terminated = row is not None and _is_terminated(row.text, start.delimiter)
    cells = [] if row is None else split(row.text.rstrip("; ") if terminated else row.text, start.delimiter)
    names = [*start.names[:-1], start.names[-1].rstrip(";")] if terminated else start.names
    if row and start.is_header:
        names = _with_unnamed(names, cells, row.text, start.delimiter)
    passed = first + len(notes)
    text.ahead = text.ahead[lines.seen[passed - 1].stop if passed else lines.seen[0].start :]
    line = lines.seen[start.place] if start.is_header else None
    banner = lines.seen[: start.place]
    if reads_clocks and not clock:
        clock = banner_clock([each.text for each in banner], names, cells)
    return Header(names, start.delimiter, line, banner, notes, cells, terminated, clock)


def _without_clock(file: LogFile, text: Text, lines: FirstLines, place: int) -> FirstLines:
    """The lines after a start and a rate, and a header that has been put above those."""
    above = lines.seen[place - 1].text if place else ""
    names = {folded(name) for delimiter in DELIMITERS for name in split(uncommented(above), delimiter)}
    if names.isdisjoint(map(folded, file.needs or ())):
        return FirstLines(text, lines.seen[place + 2].number)
    text.ahead = text.ahead[: lines.seen[place].start] + text.ahead[lines.seen[place + 1].stop :]
    return FirstLines(text, lines.seen[place - 1].number)


def passes_over_notes(file: LogFile) -> bool:
    """Whether lines that are not data, such as units and comments, are skipped.

    For a model of format 1 they stay rows, because its checkpoints count them as rows.
    """
    return not file.settings.learnt.text_files_only


def _named(file: LogFile, lines: FirstLines) -> _Start | None:
    """The first line that has every needed column, or that is a row of `log.columns`."""
    settings = file.settings
    if not file.needs:
        return None
    wanted = {folded(unnumbered(name)) for name in (*file.needs, *(settings.time_columns or ()))}
    for index, line in lines.searched():
        folded_line = folded(line.text)
        may_name = any(name in folded_line for name in wanted)
        for delimiter in [settings.delimiter] if settings.delimiter else DELIMITERS:
            if may_name and (names := _needed_names(file, wanted, lines, index, delimiter)):
                return _Start(index, delimiter, names, is_header=True)
            if settings.columns and _is_first_row(file, line.text, delimiter):
                return _Start(index, delimiter, list(settings.columns), is_header=False)
        if settings.skip is not None or (lines.must_wait and _end_in_rows(lines.seen)):
            break
    return None


def _needed_names(file: LogFile, wanted: set[str], lines: FirstLines, index: int, delimiter: str) -> list[str] | None:
    text = lines.seen[index].text
    spellings = [split(each, delimiter) for each in (text, uncommented(text), text.rstrip("; "))]
    if not any(folded(unnumbered(name)) in wanted for names in spellings for name in names):
        return None
    if delimiter not in GAPS:
        return next((names for names in spellings if has_columns(file, names)), None)
    if not any(has_columns(file, names) for names in spellings):
        return None
    # Any sentence may have the names among its words, so the rows under it must fit.
    below = (lines.get(index + step) for step in range(1, _MOST_NOTES + 2))
    rows = (split(line.text, delimiter) for line in below if line and not is_comment(line.text))
    row = next(filter(has_values, rows), None) if value_places(file, spellings[1]) else next(rows, None)
    if row is None:
        return spellings[1] if len(spellings[1]) > 1 else None
    for names in (names_in(text, delimiter, len(row)), spellings[0]):
        padded = _with_unnamed(names, row, "", delimiter)
        omitted = range(len(row), len(padded))
        is_shifted = is_comment(names[0]) and omitted
        fits = len(padded) >= len(row) > 1 and len(omitted) <= 1 and not is_shifted
        is_misparted = delimiter == ALIGNED and any(map(has_several_values, row))
        if fits and not is_misparted and has_columns(file, names):
            return names
    return None


def _is_first_row(file: LogFile, line: str, delimiter: str) -> bool:
    names = file.settings.columns
    cells = split(line.rstrip("; ") if _is_terminated(line, delimiter) else line, delimiter)
    if is_comment(line) or not filled_width(cells) <= len(names) <= len(cells):
        return False
    if file.settings.skip is not None:
        return True
    shapes = [shape_of(cells[place]) for place in value_places(file, names)]
    if shapes[:1] == [Shape.WORD] and not any(map(str.isdigit, cells[0])) and 0 in value_places(file, names):
        return False  # a title
    return any(shape.is_value for shape in shapes) or (any(cells) and Shape.WORD not in shapes)


def _end_in_rows(lines: Sequence[Line]) -> bool:
    """Whether the table has plainly begun, so that it is no use waiting for a header."""
    if len(lines) < _SURE_ROWS or is_comment(lines[-1].text) or _SETTING.match(lines[-1].text):
        return False
    for delimiter in DELIMITERS:
        shapes = {tuple(map(shape_of, split(line.text, delimiter))) for line in lines[-_SURE_ROWS:]}
        if len(shapes) == 1 and sum(shape is not Shape.EMPTY for shape in shapes.pop()) > 1:
            return True
    return False


def _sniffed(file: LogFile, lines: FirstLines) -> _Start:
    """The likeliest start, for when there are no names to look for, or to say which of them is absent."""
    settings = file.settings
    texts = []
    for index, line in lines.searched():
        texts.append(line.text)
        if file.needs and index + 1 == len(lines.seen) >= _SURE_ROWS and lines.must_wait:
            break
    table = sniff(texts, settings.delimiter)
    index, is_header = table.first, table.has_header
    if settings.skip is not None and index:
        index, is_header = 0, not settings.columns
    if not is_header:
        width = max(len(table.shapes), 1)
        return _Start(index, table.delimiter, _given_names(file, width, texts[index]), is_header=False)
    if UNDECODED in texts[index]:
        raise DataError(f'"{shown(texts[index].strip())}" is in another encoding. {SET_ENCODING}')
    names = names_in(texts[index], table.delimiter, len(table.shapes))
    return _Start(index, table.delimiter, list(settings.columns or names), is_header=True)


def _given_names(file: LogFile, width: int, first_row: str) -> list[str]:
    names = list(file.settings.columns or numbered_names(width))
    if not file.settings.columns and not has_columns(file, [*names, JOINED_TIME]):
        raise DataError(
            f'it has no header: its first row is "{shown(first_row.strip())}". '
            f'Name its {width:,} columns in order, as log.columns = ["time", "x", ...].'
        )
    if len(names) < width:
        raise DataError(f"log.columns has {len(names):,} names, and its rows have {width:,} fields. Name each.")
    return names


def _notes(file: LogFile, lines: FirstLines, start: _Start) -> list[Line]:
    """Lines under the header that have no value, and words where the rows have numbers or times."""
    places = value_places(file, start.names)
    candidates, row = [], list[str]()
    for index in range(start.place + 1, start.place + 1 + _MOST_NOTES):
        if (line := lines.get(index)) is None:
            break
        cells = split(uncommented(line.text), start.delimiter)
        is_blank = set(cells) <= ({"", "-"} if places or not file.needs else {""}) and " " not in line.text
        is_remark = len(start.names) > 1 and (is_blank or bool(_RULE.fullmatch(line.text)))
        if not is_remark and file.needs and not places:
            break
        if not is_remark and not is_comment(line.text) and _has_readings(cells):
            row = cells
            break
        candidates.append((line, cells, is_remark))
    if file.needs is None:
        places = [place for place, cell in enumerate(row) if shape_of(cell).is_value]
    notes: list[Line] = []
    for line, cells, is_remark in candidates:
        is_remark = is_remark or (is_comment(line.text) and bool(row) and shape_of(row[0]) is not Shape.WORD)
        if not is_remark and not _is_note(cells, row, places, follows_note=bool(notes)):
            break
        notes.append(line)
    return notes


def _has_readings(cells: list[str]) -> bool:
    """Among units, 1 is that of a ratio."""
    if sum(map(is_unit, cells)) > 1 and set(filter(lambda cell: shape_of(cell).is_value, cells)) == {"1"}:
        return False
    return has_values(cell.rstrip(";") for cell in cells)


def _is_note(cells: list[str], row: list[str], places: Sequence[int], follows_note: bool) -> bool:
    """`row` is the first that has values, and `places` are those of the cells that must be values."""
    if any(cell == below and shape_of(cell) is Shape.WORD for cell, below in zip(cells, row, strict=False)):
        return False  # it has the key or the class of a row
    columns = {*places, *(place for place, cell in enumerate(row) if shape_of(cell).is_value)}
    words = [cells[place] for place in columns if place < len(cells) and shape_of(cells[place]) is Shape.WORD]
    if any(map(is_unit, words)):
        return True
    if not row or any(map(_FAULT.fullmatch, words)):
        return False
    return len(words) > 1 or (follows_note and (bool(words) or any(map(is_unit, cells))))


def _is_terminated(line: str, delimiter: str) -> bool:
    if delimiter == ";" or not line.rstrip().endswith(";") or '"' in line:
        return False
    cells = split(line.rstrip("; ").rstrip(","), delimiter)
    return bool(cells) and shape_of(cells[-1]) is Shape.NUMBER


def _with_unnamed(names: list[str], row: list[str], line: str, delimiter: str) -> list[str]:
    """A row may have fields that the header has not: a row name first, and a time of day that a space parts off."""
    extra = len(row) - len(names)
    if extra < 1 or not row[-1]:
        return names
    if delimiter not in GAPS:
        return ["", *names] if extra == 1 and re.match(r'"\d+"', line) else names
    pairs = enumerate(pairwise(map(shape_of, row)), 1)
    clocks = [place for place, pair in pairs if pair == (Shape.DATE, Shape.CLOCK)][:extra]
    has_row_name = extra == len(clocks) + 1 and row[0] in ("0", "1")
    padded = ["", *names] if has_row_name else list(names)
    for place in clocks:
        padded.insert(place, "")
    return padded if len(padded) == len(row) else names
