"""Finding the fields that a sender has misspelt, among rows that came as dicts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from framefold.io.column_names import folded

_LEAST_LIKENESS = 0.75
_MOST_FIELDS, _LONGEST_FIELD = 256, 100
"""A row with more, or with a longer one, is not looked at. That bounds the work and what is cached."""


def misspelt(rows: Sequence[Any], names: Collection[str]) -> Iterator[tuple[Mapping[Any, Any], str, str]]:
    """Each row that lacks one of the `names` and has another field much like it, with that name and that field."""
    wanted = tuple(names)
    found: dict[tuple[Any, ...], tuple[tuple[str, str], ...]] = {}
    for row in rows:
        if type(row) is not dict:
            continue
        fields = tuple(row)
        if (pairs := found.get(fields)) is None:
            is_small = len(fields) <= _MOST_FIELDS and all(len(str(each)) <= _LONGEST_FIELD for each in fields)
            pairs = found[fields] = _near_misses(fields, wanted) if is_small else ()
        for name, field in pairs:
            yield row, name, field


@lru_cache(maxsize=256)
def _near_misses(fields: tuple[Any, ...], names: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    given = {folded(field): field for field in fields if isinstance(field, str)}
    # A name such as "acc.x" may lie inside the field "acc".
    read = {folded(name): name for name in names} | {
        folded(name.partition(".")[0]): "" for name in names if "." in name
    }
    absent = [name for name in read if name not in given and not ("." in name and name.partition(".")[0] in given)]
    pairs = []
    for field in given.keys() - read.keys() if absent else ():
        pairs += [
            (read[name], given[field]) for name in get_close_matches(field, absent, 1, _LEAST_LIKENESS) if read[name]
        ]
    return tuple(sorted(pairs))
