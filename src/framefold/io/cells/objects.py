"""Python values as Arrow arrays. Each type goes alone, as Arrow would let one value change the meaning of another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from framefold._support.bisection import bisect_failures
from framefold.parts import Array

UNREPRESENTABLE = (pa.ArrowException, OverflowError, TypeError, ValueError)
"""What Arrow raises for a value that it cannot hold."""
_KNOWN_TYPES = {float: pa.float64(), str: pa.string()}
_SIMPLE = {type(None), str, float, int, bool, list}


def rows_by_type(cells: Sequence[Any]) -> list[Sequence[int]]:
    """The rows of each type of value. Nulls go with any."""
    types = set(map(type, cells)) - {type(None)}
    if len(types) < 2 and types <= _SIMPLE:
        return [range(len(cells))]
    rows = defaultdict(list)
    for row, cell in enumerate(cells):
        rows[_exact_type(cell)].append(row)
    return list(rows.values())


def as_arrays(cells: Sequence[Any], nan_is_null: bool) -> Iterator[tuple[slice, pa.Array | Exception]]:
    """Values of one type as arrays, and the error of each one that Arrow cannot hold."""
    return bisect_failures(range(len(cells)), lambda part: as_array(cells[part], nan_is_null), UNREPRESENTABLE)


def as_array(cells: Sequence[Any], nan_is_null: bool) -> pa.Array:
    """Values of one type, in the Arrow type that a table would give them."""
    first = first_given(cells)
    if type(first) in _KNOWN_TYPES:  # which is quicker than having Arrow work it out
        return _whole(pa.array(cells, _KNOWN_TYPES[type(first)], from_pandas=nan_is_null))
    if isinstance(first, np.ndarray) and first.dtype != _dtype_for_arrow(first.dtype):
        cells = [cell if cell is None else for_arrow(cell) for cell in cells]
    if isinstance(first, np.ndarray) and first.ndim == 2:  # one channel, as sound libraries give it
        cells = [cell[:, 0] if np.shape(cell)[1:] == (1,) else cell for cell in cells]
    if isinstance(first, np.ma.MaskedArray):  # within a list, Arrow would read the values under the mask
        cells = [cell if cell is None else cell.tolist() for cell in cells]
    if isinstance(first, np.float16 | np.longdouble):  # Arrow can do little with the one, and lacks the other
        return as_array([cell if cell is None else float(cell) for cell in cells], nan_is_null)
    if isinstance(first, UUID):
        return pa.array([cell and cell.bytes for cell in cells], pa.binary(16)).view(pa.uuid())
    if isinstance(first, np.datetime64 | np.timedelta64):
        return pa.array(for_arrow(np.array(cells, first.dtype)), from_pandas=True)
    if isinstance(first, datetime) and getattr(first, "unit", None) == "ns":  # pandas
        zone = getattr(pa.array([first], from_pandas=True).type, "tz", None)
        return pa.array(cells, pa.timestamp("ns", zone), from_pandas=True)
    try:
        array = pa.array(cells, from_pandas=nan_is_null or not isinstance(first, float | np.floating))
    except OverflowError:
        if type(first) is not int:
            raise
        array = pa.array([None if cell is None else str(cell) for cell in cells])  # digits mean the same
    return _whole(array)


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def first_given(cells: Sequence[Any]) -> Any:
    """The first value that is not None, if there is one."""
    for cell in cells:
        if cell is not None:
            return cell
    return None


def for_arrow(values: Array) -> Array:
    """A NumPy array in a type that Arrow takes. It is not copied if it has one already."""
    return values.astype(_dtype_for_arrow(values.dtype), copy=False)


def _dtype_for_arrow(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Arrow has no times as coarse as minutes, no long doubles, and only the machine's own byte order."""
    if dtype.kind in "mM" and np.datetime_data(dtype)[0] in ("Y", "M", "W", "h", "m", "generic"):
        return np.dtype(f"{dtype.kind}8[s]")
    if dtype.type is np.longdouble:
        return np.dtype(np.float64)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _exact_type(cell: Any) -> object:
    if isinstance(cell, datetime):
        return type(cell), cell.tzinfo is None, getattr(cell, "unit", None)
    if isinstance(cell, np.ndarray | np.generic):
        return type(cell), cell.dtype
    return type(cell)
