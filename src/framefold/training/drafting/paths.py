"""Classes that the folders or the names of files give."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from framefold.io.logs.finding import Location
from framefold.io.logs.path_columns import FILE_NAME, FOLDER
from framefold.training.drafting import names

_MOST_LEVELS, _MOST_PARTS, _MOST_CLASSES = 4, 6, 200
_WORD = r"[^\W\d_]+"
_MARK, _PART = r"[-_. ]+", r"[^-_. /]+"


class PathClasses(NamedTuple):
    column: str
    pattern: str | None
    """The `log.path_pattern` that makes the column, if it needs one."""
    classes: list[str]
    """That of each file."""


def whole_names(paths: Sequence[str]) -> list[PathClasses]:
    """The columns that every path gives."""
    folders = [PurePath(_whole(path)).parent.name for path in paths]
    stems = [Location(path, path).stem for path in paths]
    return [PathClasses(FOLDER, None, folders), PathClasses(FILE_NAME, None, stems)]


def by_pattern(paths: Sequence[str], pattern: str, column: str = "label") -> PathClasses | None:
    matches = [re.search(pattern, path) or re.search(pattern, _whole(path)) for path in paths]
    classes = [match.groupdict().get(column) for match in matches if match]
    found = list(filter(None, classes))
    return PathClasses(column, pattern, found) if len(found) == len(paths) else None


def classes_in(paths: Sequence[str]) -> PathClasses | None:
    """The likeliest part of the paths to be a class, if any is likely."""
    likely = [each for each in _candidates(paths) if each and _are_classes(each)]
    return max(likely, key=_merit, default=None)  # of equals, the first


def _candidates(paths: Sequence[str]) -> Iterator[PathClasses | None]:
    folders, stems = whole_names(paths)
    yield folders
    for level in (*range(1, _MOST_LEVELS), 0):
        below = "/[^/]+" * level + "$"
        if level > 1:
            yield by_pattern(paths, rf"(?P<label>[^/]+){below}")
        elif not level:
            yield stems
        end = r"(?=[-_ ]*\d|\.|/)" if level else r"(?=[-_ ]*\d|\.)"
        yield by_pattern(paths, rf"(?:^|/)(?P<label>{_WORD}(?:[-_ ]{_WORD})*){end}[^/]*{below}")
        for place in range(_MOST_PARTS):
            before = f"(?:{_PART}{_MARK}){{{place}}}" if place else ""
            yield by_pattern(paths, rf"(?:^|/){before}(?P<label>{_WORD})[^/]*{below}")


def _are_classes(candidate: PathClasses) -> bool:
    distinct = set(candidate.classes)
    if not 1 < len(distinct) <= _MOST_CLASSES or len({name.casefold() for name in distinct}) < len(distinct):
        return False
    if any("=" in name or re.search(r"\d{4}", name) or (len(name) == 1 and candidate.pattern) for name in distinct):
        return False  # partitions, dates, and the first letters of ids
    if all(map(str.isdigit, distinct)):
        return candidate.column == FOLDER and not any(name.startswith("0") and name != "0" for name in distinct)
    if any(name[-1].isdigit() for name in distinct):  # takes are numbered, and so are a few classes
        is_numbered_class = all(names.words_of(name)[:1] in (["class"], ["label"]) for name in distinct)
        is_mostly_words = sum(name[-1].isdigit() for name in distinct) <= len(distinct) / 2
        if not (candidate.column == FOLDER and (is_numbered_class or is_mostly_words)):
            return False
    others = {*names.NOT_CLASSES, *names.SENSORS}
    are_mostly_others = sum(others.issuperset(names.words_of(name)) for name in distinct) > len(distinct) / 2
    is_train_and_test = any(
        set(names.words_of(name)) & {"train", "training"} and set(names.words_of(other)) & {"test", "testing"}
        for name in distinct
        for other in distinct - {name}
    )
    return not (are_mostly_others or is_train_and_test)


def _merit(candidate: PathClasses) -> tuple[bool, bool]:
    """Words that are often classes come first, and then a class that has several recordings."""
    distinct = set(candidate.classes)
    has_likely_word = any(word in names.LIKELY_CLASSES for name in distinct for word in names.words_of(name))
    return has_likely_word, len(distinct) < len(candidate.classes)


def _whole(path: str) -> str:
    return path if "://" in path else PurePath(os.path.abspath(path)).as_posix()  # noqa: PTH100 (keeps links)
