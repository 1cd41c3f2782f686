"""One time as people write it: in ISO 8601, in one of the usual spellings, or as `log.time_format` says."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from framefold.errors import DataError
from framefold.io.cells.zones import utc_offset

DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([/-])(\d\d?)\2(\d{4}|\d\d(?!\d))")
"""The start of a date in which either the day or the month may come first."""

A_LEAP_YEAR = 2000

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_BEFORE_CLOCK = r"(?:,? +(?:at |- |@ )?|[T_]|(?<=\d{4}):)"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:(?::|(?P<dot>[-.])(?=\d\d[-.]\d\d))(?P<minute>\d\d)"
    r"(?:(?(dot)(?P=dot)|:)(?P<second>\d\d)(?:(?:[.,]|:(?=\d{3}))(?P<fraction>\d+))?)?)"
    r"\s?(?:(?P<half>[AP])\.?M\.?)? ?(?P<utc>Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>[0-5]\d)?(?: \(.*\)| [A-Z]{3,5})?)?"
)
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
    rf"(?P<one>\d\d?)(?P<mark>[/-])(?P<other>\d\d?)(?P=mark){_YEAR}",
    rf"{_DAY}\.?[ /-]?{_NAME},?[ /-]?{_YEAR}",
    rf"{_NAME}[ /-] *{_DAY},?[ /-]{_YEAR}",
    rf"(?P<year>\d{{4}})[ /-]{_NAME}[ /-]{_DAY}",
)
_USUAL = [
    *(re.compile(rf"{_WEEKDAY}{day}(?:{_BEFORE_CLOCK}{_CLOCK})?", re.IGNORECASE) for day in _DATES),
    re.compile(rf"{_WEEKDAY}{_NAME} +{_DAY} {_CLOCK} ?(?P<year>\d{{4}})", re.IGNORECASE),  # as C's ctime has it
]
_YEARLESS = re.compile(rf"{_NAME} +{_DAY} {_CLOCK}", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.,]*\s?([AP]M)?", re.IGNORECASE)
_FIRST_YEAR = 1969
"""Of the hundred that two digits stand for, as in strptime."""
_SHORTHANDS = {"%T": "%H:%M:%S", "%F": "%Y-%m-%d", "%R": "%H:%M", "%e": "%d", "%g": "%f", "%n": "%f"}
_ZONE_NAME = re.compile(r"[A-Za-z]+(?:/[\w+-]+)*")
_REST_OF_HOUR = timedelta(minutes=59, seconds=59)


def usual_time(text: str, first: str | None) -> datetime:
    """`first` is "day" or "month", for dates such as 03/04/2026. Raises ValueError."""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    match = _usual_match(text)
    if match is None:
        raise ValueError(text)
    fields = match.groupdict()
    month, day = _month_and_day(fields, first)
    hour, minute, second = (int(fields[name] or 0) for name in ("hour", "minute", "second"))
    if fields["half"]:
        if hour > 12:
            raise ValueError(text)
        hour = hour % 12 + (12 if fields["half"].upper() == "P" else 0)
    microsecond = int((fields["fraction"] or "")[:6].ljust(6, "0"))
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year = _FIRST_YEAR + (year - _FIRST_YEAR) % 100
    return datetime(year, month, day, hour, minute, second, microsecond, _written_offset(fields))


def lacks_year(text: str) -> bool:
    """Whether it is written as in syslog: Mar 14 09:00:00."""
    return bool(_YEARLESS.fullmatch(text))


def time_in_year(text: str, time_format: "TimeFormat | None", year: int) -> datetime:
    """For a text that has no year. Raises ValueError."""
    return time_format.parse(text, year) if time_format else usual_time(f"{text} {year}", None)


def is_date(text: str) -> bool:
    match = _usual_match(text)
    return match is not None and match["hour"] is None


def is_date_and_time(text: str) -> bool:
    match = _usual_match(text)
    return match is not None and match["hour"] is not None


def is_time_of_day(text: str) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(text))


def _usual_match(text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(text) for pattern in _USUAL)), None)


class OrderDoubt(NamedTuple):
    """A date that can be read two ways."""

    cell: str
    other: str
    """What may come first, if the day does not."""
    formats: list[str]

    def __str__(self) -> str:
        return (
            f'in "{self.cell:.60}" the day may come first, or the {self.other}. '
            f'Set log.time_format to "{self.formats[0]}" or "{self.formats[1]}".'
        )


def order_doubt(cell: str) -> OrderDoubt | None:
    match = DAY_AND_MONTH.match(cell)
    if not match:
        return None
    year = "%Y" if len(match[4]) == 4 else "%y"
    if _year_may_be_first(match[1], match[3], match[4]):
        other, other_order = "year", "%y/%m/%d"
    elif int(match[1]) != int(match[3]) and max(int(match[1]), int(match[3])) <= 12:
        other, other_order = "month", f"%m/%d/{year}"
    else:
        return None
    clock = clock_format(cell[match.end() :].rstrip())
    formats = [f"{order.replace('/', match[2])}{clock:.40}" for order in (f"%d/%m/{year}", other_order)]
    return OrderDoubt(cell.strip(), other, formats)


def clock_format(clock: str) -> str:
    """The format of a time of day such as 9:05:30 PM."""
    twelve_hour = re.search("[AP]M", clock, re.IGNORECASE)
    for directive in ("%I" if twelve_hour else "%H", "%M", "%S", "%f"):
        clock = re.sub(r"(?<![+\-\d])\d+", directive, clock, count=1)
    return re.sub(r"[+-]\d\d:?\d*$|Z$", "%z", re.sub("(?i)[AP]M", "%p", clock))


def _year_may_be_first(first: str, second: str, third: str) -> bool:
    """26/03/14 is in 2014 to a spreadsheet, and in 2026 to many a logger."""
    return len(third) == 2 and int(first) > 12 >= int(second) and int(third) <= 31


class TimeFormat:
    """`log.time_format`. `zone` is that of `log.timezone`, which says what an abbreviation under %Z stands for."""

    def __init__(self, spelling: str, zone: ZoneInfo | None) -> None:
        self.spelling = re.sub("%-?(.)", lambda match: _SHORTHANDS.get(f"%{match[1]}", f"%{match[1]}"), spelling)
        self._zone = zone
        self._directives = set(re.findall("%(.)", self.spelling))
        if unknown := self._directives - set("aAbBcdfGHIjmMpSuUVwWxXyYzZ%"):
            raise DataError(f'log.time_format cannot be used: "%{min(unknown)}" stands for nothing. Correct it.')

    @property
    def lacks_year(self) -> bool:
        return bool(self._directives & set("bBdjm")) and not self._directives & set("cGxyY")

    def parse(self, text: str, year: int | None = None) -> datetime:
        """`year` is for a format that lacks one. Raises ValueError."""
        text, spelling = (f"{year} {text}", f"%Y {self.spelling}") if year else (text, self.spelling)
        if "z" in self._directives:
            text = re.sub(r"(:\d\d(?:[.,]\d+)? ?[+-]\d\d)$", r"\g<1>00", text)  # strptime wants an offset's minutes
        if "Z" not in self._directives:
            return self._strptime(text, spelling)
        for name in _ZONE_NAME.findall(text)[-8:]:
            with suppress(ValueError):  # strptime itself knows few names, and ignores those
                moment = self._strptime(text, spelling.replace("%Z", name))
                return moment if moment.tzinfo else moment.replace(tzinfo=self._named_offset(name, moment))
        raise ValueError(text)

    def _strptime(self, text: str, spelling: str) -> datetime:
        try:
            return datetime.strptime(text, spelling)
        except re.error:
            raise DataError("log.time_format cannot be used: it has a field twice. Correct it.") from None

    def _named_offset(self, name: str, local: datetime) -> tzinfo:
        """An abbreviation counts only in a zone that uses it at that time, as CST alone has three meanings."""
        if name.upper() in ("UTC", "GMT", "Z"):
            return UTC
        named = None
        with suppress(LookupError, OSError):
            named = ZoneInfo(name)
        for zone in filter(None, (self._zone, named)):
            for moment in (local.replace(tzinfo=zone, fold=fold) for fold in (0, 1)):
                if moment.tzname() == name:
                    return timezone(moment.utcoffset() or timedelta())
        if named and "/" in name:
            offset = utc_offset(local, named)
            hour_end = local.replace(minute=0, second=0) + _REST_OF_HOUR  # the caller may have taken the minutes out
            if offset is not None and offset == utc_offset(hour_end, named):
                return timezone(timedelta(seconds=offset))
        raise ValueError(name)


def _month_and_day(fields: dict[str, str], first: str | None) -> tuple[int, int]:
    if "name" in fields:
        return _MONTHS.get(fields["name"].lower(), 0), int(fields["day"])
    if "month" in fields:
        return int(fields["month"]), int(fields["day"])
    one, other = int(fields["one"]), int(fields["other"])
    if _year_may_be_first(fields["one"], fields["other"], fields["year"]):
        raise ValueError("the year may be first or last")
    if first is None and one != other and max(one, other) <= 12:
        raise ValueError("either may be the month")
    day_first = first == "day" if first else one > 12
    return (other, one) if day_first else (one, other)


def _written_offset(fields: dict[str, str]) -> tzinfo | None:
    if not fields["sign"]:
        return UTC if fields["utc"] else None
    offset = timedelta(hours=int(fields["hours"]), minutes=int(fields["minutes"] or 0))
    return timezone(-offset if fields["sign"] == "-" else offset)
