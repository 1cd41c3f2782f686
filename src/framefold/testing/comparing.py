"""Whether two tables of decisions say the same."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.parts import Array

EXACT, ROUNDED = "exact", "to rounding"


class CheckError(AssertionError):
    """A part failed a conformance check."""


def gathered(batches: Iterable[Any]) -> Any:
    """Decisions by key, and in order within each. None may hold NaN."""
    table = pa.Table.from_batches(list(batches)).sort_by("key")
    for name in table.column_names:
        if (floats := _floats(table[name])) is not None and np.isnan(floats).any():
            raise CheckError(f'the decisions have NaN in "{name}".')
    return table


def agreement(expected: Any, found: Any, when: str, remedy: str) -> str:
    """`EXACT` or `ROUNDED`, which allows for float32. Otherwise the check fails."""
    if found.equals(expected):
        return EXACT
    if len(found) != len(expected):
        raise CheckError(f"{when}, there are {len(found)} decisions in place of {len(expected)}. {remedy}")
    for name in expected.column_names:
        ours, theirs = _floats(expected[name]), _floats(found[name])
        if ours is None or theirs is None:
            same = found[name].equals(expected[name])
        else:
            same = ours.shape == theirs.shape and np.allclose(theirs, ours, rtol=1e-4, atol=1e-5)
        if not same:
            raise CheckError(f'{when}, the decisions differ in "{name}". {remedy}')
    return ROUNDED


def _floats(column: Any) -> Array | None:
    values = column.combine_chunks()
    values = values.flatten() if hasattr(values.type, "value_field") else values
    return np.asarray(values.drop_null()) if pa.types.is_floating(values.type) else None
