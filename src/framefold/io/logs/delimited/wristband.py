"""Empatica's first two rows, which have the start in UTC and then the rate, once for each column.

A spreadsheet takes them for readings, and so may save them in any spelling.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePath
from typing import NamedTuple

from framefold.errors import DataError
from framefold.io.cells.messages import shown
from framefold.io.cells.time_formats import is_date_and_time, usual_time
from framefold.io.cells.times import THIS_CENTURY
from framefold.io.logs.delimited.banner_clock import Clock
from framefold.io.logs.delimited.fields import SPACES, Shape, shape_of, split
from framefold.io.logs.delimited.first_lines import FirstLines

_SECOND = 10**9
_MOST_LINES_ABOVE = 20
_LONGEST_LINE = 300
_OWN_RATES = {"HR": 1, "EDA": 4, "TEMP": 4, "ACC": 32, "BVP": 64}
_PLAIN = re.compile(r"\d+(?:[.,]\d+)?(?:E[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"(?P<whole>\d(?P<mark>[.,' ])\d{3}(?:(?P=mark)\d{3}){2})(?P<fraction>(?!(?P=mark))[.,]\d+)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{0,8})?E\+?0?9", re.IGNORECASE)
_WITHOUT_POINT = re.compile(r"\d([.,]?)(?:\d{3}\1){3}000(?:\1)000|\d[.,]\d+E\+?15", re.IGNORECASE)
_RATE_WITHOUT_POINT = re.compile(r"(\d\d?)[.,]?000[.,]?000")
_SPREADSHEET_DAYS = re.compile(r"4\d{4}[.,]\d{4,}")


class Wristband(NamedTuple):
    place: int
    """That of the start among the first lines. The rate is in the next."""
    clock: Clock


def find_wristband(lines: FirstLines, file_name: str) -> Wristband | None:
    """The two rows may be under a title or a header, but not under other rows."""
    _refuse_lost_start(lines, file_name)
    for place in range(_MOST_LINES_ABOVE):
        is_there = place < len(lines.seen) or not lines.must_wait  # a pipe's first row must not wait for a second
        line = lines.get(place) if is_there else None
        if line is None:
            return None
        for delimiter in (";", "\t", "|", ",", SPACES):
            cells = _cells(line.text, delimiter)
            starts = _starts_among(cells)
            below = lines.get(place + 1) if starts else None
            rate = below and _rate(_cells(below.text, delimiter), len(cells))
            if not rate:
                continue
            is_sure = len(cells) > 1 or rate in _OWN_RATES.values()
            if not is_sure and (place or _start(starts[0]) is None):
                return None
            return Wristband(place, Clock(_exact_start(starts[0], line.number), _SECOND / rate))
        if line.text.lstrip(" \"'-")[:1].isdigit() and not re.search(r"[^\W\deE]{2}", line.text):
            return None
    return None


def _refuse_lost_start(lines: FirstLines, file_name: str) -> None:
    """With no start above it, a rate is known only by Empatica's spelling of it, or by the name of its file."""
    line = lines.get(0)
    if line and line.number == 0 and all(shape_of(cell) is Shape.MISSING for cell in _cells(line.text, ",")):
        line = lines.get(1)
    if line is None or line.number != 1:
        return
    cells = _cells(line.text, ";" if ";" in line.text else ",")
    words = re.findall("[A-Z]+", PurePath(file_name).name.upper())
    is_spelt = all(cell.endswith(".000000") for cell in cells)
    if _rate(cells, 1) in [rate for name, rate in _OWN_RATES.items() if is_spelt or name in words]:
        raise DataError(
            "line 2 looks like a rate, as Empatica writes it, but line 1 has lost the start. Use the file as it was "
            "exported, or set log.skip to 2 to read the rows without times. If line 2 is a row, set it to 1."
        )


def _cells(line: str, delimiter: str) -> list[str]:
    cells = split(unicodedata.normalize("NFKC", line[:_LONGEST_LINE]), delimiter)
    return list(filter(None, (cell.strip("'") for cell in cells)))


def _starts_among(cells: list[str]) -> list[str]:
    """The cells that hold a start, or none if they disagree. A cell with no value, such as #N/A, is ignored."""
    starts = [cell for cell in cells if _start(cell) or _loss(cell)]
    has_readings = any(shape_of(cell) not in (Shape.MISSING, Shape.WORD) for cell in cells if cell not in starts)
    return [] if has_readings or len({_start(cell) or cell for cell in starts}) > 1 else starts


def _rate(cells: list[str], count: int) -> float | None:
    cells = [match[1] if (match := _RATE_WITHOUT_POINT.fullmatch(cell)) else cell for cell in cells]
    rates = set(map(_number, cells))
    rate = rates.pop() if len(rates) == 1 and len(cells) >= count else None
    return rate if rate and rate.is_integer() and rate < 1000 else None


def _number(cell: str) -> float | None:
    if grouped := _GROUPED.fullmatch(cell):
        cell = grouped["whole"].replace(grouped["mark"], "") + (grouped["fraction"] or "")
    return float(cell.replace(",", ".")) if _PLAIN.fullmatch(cell) else None


def _start(cell: str) -> datetime | None:
    if _loss(cell):
        return None
    seconds = _number(cell)
    if seconds and THIS_CENTURY.start <= seconds * _SECOND < THIS_CENTURY.stop:
        return datetime.fromtimestamp(seconds, UTC)
    if not is_date_and_time(cell):
        return None
    start = usual_time(cell, None)
    return start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)


def _loss(cell: str) -> str | None:
    """What a spreadsheet has done to a start that can no longer be read exactly."""
    if _ROUNDED.fullmatch(cell):
        return "has been rounded"
    if _WITHOUT_POINT.fullmatch(cell):
        return "has lost its decimal point, as the readings may have"
    if _SPREADSHEET_DAYS.fullmatch(cell):
        return "has become a count of days"
    if not is_date_and_time(cell):
        return None
    if not re.search(r"\d([:.-])\d\d\1\d\d", cell[len("1/1/26") :]):
        return "has lost its seconds"
    with suppress(ValueError):
        usual_time(cell, None)
        return None
    return "does not show which is its day and which its month"


def _exact_start(cell: str, line_number: int) -> datetime:
    if start := _start(cell):
        return start
    raise DataError(
        f"lines {line_number + 1} and {line_number + 2} look like a start and a rate, as Empatica writes them, but the "
        f'start "{shown(cell)}" {_loss(cell)}. Use the file as it was exported, or set log.skip to {line_number + 2} '
        f"to read the rows without times. If these lines are rows, set it to {line_number}."
    )
