"""Finding the columns that a recipe names, among a table's columns or a dict's fields."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from framefold.errors import DataError, suggest

_LISTED_COLUMNS = 20
_LONGEST_CACHED = 100


def matched(columns: Sequence[str], names: Collection[str] | None) -> dict[str, int]:
    """Where each name is among `columns`. Failing an exact match, case, spaces and hyphens do not count."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, column in enumerate(columns):
        exact.setdefault(column, []).append(place)
        if names is not None and column not in names:
            loose.setdefault(folded(column), []).append(place)
    found = {name: exact.get(name) or loose.pop(folded(name), []) for name in (columns if names is None else names)}
    absent = [name for name, places in found.items() if not places and not has_default(name, names)]
    channels = [name for name in found if isinstance(names, Mapping) and getattr(names[name], "is_channel", False)]
    if not any(found[name] for name in channels):
        absent += channels
    if absent:
        setting = getattr(names[absent[0]], "setting", None) if isinstance(names, Mapping) else None
        more = f" (nor {_listed(absent[1:])})" if absent[1:] else ""
        raise DataError(
            f'no column "{absent[0]}"{more}, which {setting or "the recipe"} names.{suggest(absent[0], columns)} '
            f"The columns are: {_listed(columns) or 'none'}."
        )
    if repeated := [name for name, places in found.items() if places[1:]]:
        raise DataError(f'more than one column is called "{repeated[0]}". Rename or remove the others.')
    return {name: places[0] for name, places in found.items() if places}


def has_default(name: str, names: Collection[str] | None) -> bool:
    """Whether rows may lack this column, which conversion then fills in. Only a mapping of `Need`s can say so."""
    return isinstance(names, Mapping) and getattr(names[name], "is_optional", False)


def fields_of(row: Mapping[Any, Any], names: Collection[str]) -> dict[str, Any]:
    """Those of the names that a dict has, matched as columns are. "acc.x" also reaches into an inner dict."""
    found = {name: row[name] for name in names if name in row}
    absent = {folded(name): name for name in names if name not in found}
    if not absent:
        return found
    candidates: dict[str, list[tuple[str, Any]]] = {}
    for field, value in _paths(row, "", max(name.count(".") for name in absent)):
        if field not in found and (name := absent.get(folded(field))):
            candidates.setdefault(name, []).append((field, value))
    for name, fields in candidates.items():
        chosen = [value for field, value in fields if field == name][:1] or [value for _, value in fields]
        if len(chosen) > 1:
            raise DataError(f'more than one column is called "{name}". Rename or remove the others.')
        found[name] = chosen[0]
    return found


def _paths(row: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        yield f"{prefix}{name}", value
        if depth and isinstance(value, Mapping):
            yield from _paths(value, f"{prefix}{name}.", depth - 1)


def folded(name: str) -> str:
    """What is left of a name when case, spaces and hyphens do not count."""
    return _fold(name) if len(name) <= _LONGEST_CACHED else _fold.__wrapped__(name)


@lru_cache(4096)
def _fold(name: str) -> str:
    return "_".join(unicodedata.normalize("NFC", name).casefold().replace("-", " ").replace("_", " ").split())


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{name[:60]}"' for name in names[:_LISTED_COLUMNS])
    return shown + (f" and {len(names) - _LISTED_COLUMNS:,} more" if names[_LISTED_COLUMNS:] else "")


def renamed(needed: Sequence[str], renames: Mapping[str, str]) -> dict[str, str]:
    """What the data calls each needed column. A rename that only makes sense the other way round is taken so."""
    if not isinstance(renames, Mapping) or not all(isinstance(n, str) for n in (*renames, *renames.values())):
        raise DataError(f"columns: expected a dict from the recipe's names to the data's, found {renames!r:.80}.")
    names = {name: name for name in needed}
    for first, second in renames.items():
        if first not in names and second not in names:
            raise DataError(f'columns: the recipe reads no column "{first}".{suggest(first, needed)}')
        names.update({first: second} if first in names else {second: first})
    return names


def names_time_of_day(name: object) -> bool:
    """Whether a column of this name, beside one of dates, has their times of day and not, say, the times of laps."""
    return folded(str(name)) in ("time", "time_of_day", "clock", "local_time", "utc_time", "time_utc")
