"""What to say of a cell that cannot be converted."""

import re
import reprlib
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from framefold._support.cut_characters import HALF
from framefold.io.cells.numbers import mark_doubt
from framefold.io.cells.time_formats import is_time_of_day, order_doubt
from framefold.parts.columns import Need

UNDECODED = "\ufdd0"
"""Stands for bytes that are not text in a file's encoding, which matter only in a cell that is needed."""

_EXPECTED = {
    "numbers": "a number",
    "whole": "a whole number of up to 63 bits",
    "flag": "true or false",
    "time": "a time",
    "text": "text",
    "key": "text or a whole number",
    "category": "one category",
    "label": "text, a number, or true or false",
    "any": "a plain value",
}
_SPREADSHEET_DAYS = re.compile(r"\s*[34]\d{4}([.,]\d+)?\s*")  # 1982 to 2036, in days since 1900
_YEARLESS = re.compile(r"\s*[A-Za-z]{3} +\d\d? \d\d:\d\d[\d:.,]*\s*")


def expected(need: Need, kind: pa.DataType | None) -> str:
    if need.holds == "any" and kind is not None:
        return f"{kind}, as in training"
    if need.holds == "numbers" and need.trained is not None:
        return "a list of numbers"
    return _EXPECTED[need.holds]


def complaint(name: str, need: Need, cell: Any, kind: pa.DataType | None, zone: ZoneInfo | None) -> str:
    """`kind` is the type that the column had to end in, if there was one."""
    if isinstance(cell, str) and (doubt := _doubt(need, cell)):
        return f'column "{name}": {doubt}'
    undecodable = isinstance(cell, bytes) or (isinstance(cell, str) and HALF.search(cell))
    if undecodable and need.is_piece and need.is_shared:
        return (
            f'column "{name}": expected whole characters, found {reprlib.repr(cell)}. A piece may be cut inside one '
            "only if nothing else reads its column: not input.keep, a transform, or frames that do not continue."
        )
    if undecodable and need.holds in ("text", "key", "category", "label"):
        return f'column "{name}": expected text in UTF-8, found {reprlib.repr(cell)}. Encode it so at its source.'
    found = f'"{shown(cell)}"' if isinstance(cell, str) else f"{cell}" if isinstance(cell, datetime) else None
    remedy = _remedy(need, cell, zone)
    return f'column "{name}": expected {expected(need, kind)}, found {found or reprlib.repr(cell)}. {remedy}'


def shown(text: str) -> str:
    """The start of some text, for a message."""
    return text[:60].replace(UNDECODED, "\ufffd").encode(errors="replace").decode()


def _doubt(need: Need, cell: str) -> str | None:
    if need.holds == "time" and (doubt := order_doubt(cell)):
        return str(doubt)
    return mark_doubt(cell) if need.holds == "numbers" else None


def _remedy(need: Need, cell: Any, zone: ZoneInfo | None) -> str:
    if need.holds == "numbers":
        if isinstance(cell, str) and not any(map(str.isdigit, cell)):
            return "Correct it, or if it stands for a missing reading, list it in log.missing."
        return "Correct it, or leave it empty for a missing reading."
    if need.holds != "time":
        return "Correct it."
    if isinstance(cell, str) and is_time_of_day(cell.strip()):
        return (
            "It has no date. If another column of a CSV file has that, name both in log.time_columns. "
            'For times within one day, set log.time_format, such as "%H:%M:%S".'
        )
    if isinstance(cell, str) and _YEARLESS.fullmatch(cell):
        return 'It has no year. Set log.year_from to a date shortly before the first, such as "2026-03-01".'
    if isinstance(cell, str) and _SPREADSHEET_DAYS.fullmatch(cell):
        return "If it is a spreadsheet's count of days, format the column as dates. Other numbers need input.time_unit."
    remedy = (
        "Write it in ISO 8601 (years 1696 to 2243), or set log.time_format; "
        "a zone's abbreviation needs log.timezone, and bare numbers need input.time_unit."
    )
    return f"If the clocks of {zone.key} changed then, write its offset. Otherwise: {remedy}" if zone else remedy
