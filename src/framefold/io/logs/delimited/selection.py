"""Which fields of a row make each needed column."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from framefold.errors import DataError
from framefold.io.column_names import folded, matched
from framefold.io.logs.delimited.fields import Shape, shape_of
from framefold.parts import LogFile
from framefold.parts.log_settings import Log

JOINED_TIME = "time"
"""What the column of `log.time_columns`, or of a banner's clock, is called, where no recipe names it."""
_REPEAT_NUMBER = re.compile(r" \(\d+\)$")
_DOTTED_CLOCK = re.compile(r"\d\d?([.-])\d\d\1\d\d")


def numbered_names(count: int) -> list[str]:
    """For the columns of a table that has no header."""
    return [f"column_{number}" for number in range(1, count + 1)]


def unnumbered(name: str) -> str:
    """Without the number that tells a repeated name apart."""
    return _REPEAT_NUMBER.sub("", name) if name.endswith(")") else name


def has_columns(file: LogFile, names: Sequence[str]) -> bool:
    """Whether each needed column is among these, even if it is there twice."""
    offered = list(dict.fromkeys([*names, *_told_apart(names)]))
    try:
        if file.settings.time_columns:
            matched(offered, file.settings.time_columns)
            offered = list(dict.fromkeys([*offered, _time_name(file)]))
        return bool(file.pick(offered))
    except DataError:
        return False


def value_places(file: LogFile, names: Sequence[str]) -> list[int]:
    """Where the recipe needs numbers or times."""
    needs = file.needs or {}
    wanted = {folded(name) for name, need in needs.items() if need.holds in ("numbers", "time", "whole")}
    pairs = zip(names, _told_apart(names), strict=True)
    return [place for place, spellings in enumerate(pairs) if wanted.intersection(map(folded, spellings))]


def select(
    file: LogFile, names: Sequence[str], first_row: Sequence[str], has_clock: bool = False
) -> dict[str, tuple[int, ...]]:
    """The places of each column's fields.

    A time may have several, which are joined with spaces. It has none if the table `has_clock`, as its times then come
    from the start and the rate in its banner.
    """
    names = _told_apart(names)
    _refuse_repeated(file, names)
    places: dict[str, tuple[int, ...]] = {name: (place,) for place, name in enumerate(names) if name}
    if parts := file.settings.time_columns:
        joined = tuple(matched(names, parts).values())
        time = _time_name(file)
        unused = set(joined) if file.needs is None else set()
        others = {name: at for name, at in places.items() if at[0] not in unused and folded(name) != folded(time)}
        places = {time: joined} | others
    elif not file.settings.learnt.text_files_only:
        places = _with_dates_joined(file, places, names, first_row)
    if has_clock:
        places = {JOINED_TIME: (), **places}
    return {name: places[name] for name in file.pick(list(places))}


def date_and_clock(names: Sequence[str], first_row: Sequence[str]) -> list[tuple[int, int]]:
    """The places of each date and time of day that belong together: side by side, or the only ones."""
    shapes = [shape_of(cell) for cell in first_row[: len(names)]]
    for place, (before, cell) in enumerate(pairwise(first_row[: len(names)]), 1):
        if shapes[place - 1] is Shape.DATE and _DOTTED_CLOCK.fullmatch(cell) and not _DOTTED_CLOCK.fullmatch(before):
            shapes[place] = Shape.CLOCK  # 18.00.00, which alone could be a date
    dates = [place for place, shape in enumerate(shapes) if shape is Shape.DATE]
    clocks = [place for place, shape in enumerate(shapes) if shape is Shape.CLOCK]
    if pairs := [(date, date + 1) for date in dates if date + 1 in clocks]:
        return pairs
    return [(dates[0], clocks[0])] if len(dates) == len(clocks) == 1 else []


def may_join(settings: Log) -> bool:
    """Whether a date is joined to its time of day, as it is unless `log.time_format` is that of one half."""
    time_format = settings.time_format or "%d %H"
    return "%d" in time_format.replace("%F", "%d") and any(each in time_format for each in ("%H", "%I", "%T"))


def _with_dates_joined(
    file: LogFile, places: dict[str, tuple[int, ...]], names: Sequence[str], first_row: Sequence[str]
) -> dict[str, tuple[int, ...]]:
    """A time that is named by either of its halves has both."""
    if not may_join(file.settings):
        return places
    places = dict(places)
    for date, clock in date_and_clock(names, first_row):
        halves = [name for name in (names[clock], names[date]) if name]
        if file.needs is None and halves:
            places[halves[0]] = (date, clock)
            for other in halves[1:]:
                del places[other]
        times = {folded(name) for name, need in (file.needs or {}).items() if need.holds == "time"}
        places |= {name: (date, clock) for name in halves if folded(name) in times}
        others = [name for name in halves if folded(name) not in times]
        if len(halves) == 2 and len(others) == 1:
            file.note_half(others[0])
    return places


def _time_name(file: LogFile) -> str:
    return next((name for name, need in (file.needs or {}).items() if need.holds == "time"), JOINED_TIME)


def _told_apart(names: Sequence[str]) -> list[str]:
    """A name that is repeated is numbered: "x (1)", "x (2)"."""
    counts, seen, distinct = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        distinct.append(f"{name} ({seen[name]})" if name and counts[name] > 1 else name)
    return distinct


def _refuse_repeated(file: LogFile, names: Sequence[str]) -> None:
    known = set(map(folded, names))
    for name in file.needs or ():
        if folded(name) not in known and {folded(f"{name} (1)"), folded(f"{name} (2)")} <= known:
            raise DataError(
                f'the column "{name}" is repeated: more than one column is called so. '
                f'Name the one that you mean as "{name} (1)" or "{name} (2)".'
            )
