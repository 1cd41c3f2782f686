"""Which numbers of a single row may be packed as they are.

Python would make a float of other values too, by dropping a complex number's imaginary part or a duration's unit.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

WHOLES = (int, np.int64, np.int32)
_NUMPY_TYPES = [np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]]
are_numbers = frozenset([float, int, bool, Decimal, *_NUMPY_TYPES]).issuperset
"""Takes the types of some readings."""


def whole(number: Any) -> int:
    if type(number) not in WHOLES or not -(2**63) <= number < 2**63:
        raise TypeError
    return int(number)


def with_nans(readings: Sequence[Any]) -> list[Any]:
    """NaN in the place of each None. Raises an error if any other reading is not a number."""
    filled = [np.nan if reading is None else reading for reading in readings]
    if not are_numbers(map(type, filled)):
        raise TypeError
    return filled


def numbers_in(cell: Any, count: int) -> Any:
    """The items of a cell. Raises an error unless it is a list, a tuple or an array of numbers, of this length."""
    if type(cell) is np.ndarray and cell.dtype.kind in "fiubO":  # `tolist` would turn times into numbers too
        cell = cell.tolist()
    if type(cell) not in (list, tuple) or len(cell) != count:
        raise TypeError
    return cell
