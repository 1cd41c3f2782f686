"""Finding the class that a setting names, which may be spelt in any of the ways that a log may spell it."""

import re
from collections.abc import Sequence

from framefold._text import first_few
from framefold.errors import RecipeError, suggest
from framefold.parts.base import Label, label_name

_WHOLE_WITH_POINT = re.compile(r"(-?[0-9]+)\.0+")
_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_MOST_LISTED = 10


def plain_spelling(name: str) -> str:
    """One spelling for a whole number or a boolean: 1.0 becomes 1, and True becomes true."""
    if name.endswith("0") and (whole := _WHOLE_WITH_POINT.fullmatch(name)):
        return whole[1]
    return _TRUTHS.get(name, name)


def class_name(label: object, classes: Sequence[Label]) -> str:
    """The name of the class that `label` matches in any spelling. With no match, the name of `label` itself."""
    name, names = label_name(label), list(map(label_name, classes))
    if name in names:
        return name
    return next((each for each in names if plain_spelling(each) == plain_spelling(name)), name)


def class_index(label: object, classes: Sequence[Label], setting: str) -> int:
    """`setting` is named in the error, if `label` means none of the classes."""
    name, names = class_name(label, classes), list(map(label_name, classes))
    if name not in names:
        listed = first_few(names, _MOST_LISTED)
        raise RecipeError(f'{setting}: there is no class "{name}".{suggest(name, names)} The classes are: {listed}.')
    return names.index(name)
