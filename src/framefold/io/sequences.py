"""Plain lists of arrays or texts as a log, with a key for each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.errors import DataError
from framefold.io.cells.values import RawColumn
from framefold.io.tables import are_dicts, as_batch, is_table, joined, raw_rows

KEY, LABEL, GROUP = "sequence", "label", "group"


def listed(sequences: Any) -> list[Any]:
    if type(sequences) is list:
        return sequences
    found = f"expected a list of arrays or texts, found one {type(sequences).__name__}."
    if isinstance(sequences, Mapping) or hasattr(sequences, "columns"):  # a loop over one would give its column names
        raise DataError(f"{found} Give its column of texts, or put it in a list, or use replay.")
    if isinstance(sequences, str | bytes) or not hasattr(sequences, "__iter__"):
        raise DataError(f"{found} Put it in a list.")
    return sequences.to_pylist() if hasattr(sequences, "to_pylist") else list(sequences)


def frames_for(sequences: Sequence[Any], kind: object) -> tuple[dict[str, Any], dict[str, int]]:
    """The frames that suit some sequences, and the width of each number column."""
    first = next(filter(_has_items, sequences), None)
    if first is None:
        raise DataError("there is nothing to learn from: give a list of arrays or texts that are not all empty.")
    if isinstance(first, str):
        return {"kind": "words", "column": "text"}, {}
    if has_named_columns(first):
        names = list(first[0]) if are_dicts(first) else as_batch(first, None).schema.names
        return {"kind": "numeric", "columns": names}, dict.fromkeys(names, 1)
    if isinstance(next(iter(first)), str) or kind == "tokens":
        return {"kind": "tokens", "column": "text"}, {}
    return {"kind": "numeric", "columns": ["values"]}, {"values": _matrix(first, 0, None).shape[1]}


def _has_items(sequence: Any) -> bool:
    is_scalar = getattr(sequence, "shape", None) == () and not isinstance(sequence, str)  # NumPy's texts have a shape
    return hasattr(sequence, "__len__") and not is_scalar and len(sequence) > 0


def has_named_columns(sequence: Any) -> bool:
    """Whether it is a table or a list of dicts, rather than an array or a text."""
    return are_dicts(sequence) or (is_table(sequence) and not hasattr(sequence, "dtype"))


def as_log(sequences: Sequence[Any], widths: Mapping[str, int], texts: Sequence[str]) -> dict[str, RawColumn]:
    """A text, or a list of tokens, is a row. An array has a row for each step, with the number columns in order."""
    if not sequences:
        raise DataError("the list of sequences is empty. Give at least one.")
    if any(map(has_named_columns, sequences)):
        return _of_tables(sequences, [*widths, *texts])
    if len(texts) == 1 and not widths:
        try:
            column = pa.array(
                [list(each) if isinstance(each, np.ndarray) else each for each in sequences], from_pandas=True
            )
        except (pa.ArrowException, UnicodeError) as error:
            raise DataError(f"expected all texts, or all lists of tokens: {error}.") from None
        return {KEY: pa.array(np.arange(len(sequences))), texts[0]: column}
    if texts:
        raise DataError(f"this model reads {', '.join([*widths, *texts])}. Give each sequence as a table of them.")
    matrices = [_matrix(each, place, sum(widths.values())) for place, each in enumerate(sequences)]
    columns = np.split(np.concatenate(matrices), np.cumsum(list(widths.values()))[:-1], axis=1)
    keys = np.repeat(np.arange(len(matrices)), [len(matrix) for matrix in matrices])
    return raw_rows({KEY: keys, **dict(zip(widths, columns, strict=True))}, [KEY, *widths]).columns


def readings_in(sequence: Any, widths: Mapping[str, int]) -> Any:
    """(steps, columns). A table's column is missing throughout unless it has a type of number."""
    if not has_named_columns(sequence):
        return _matrix(sequence, 0, None)
    log = _of_tables([sequence], list(widths))
    columns = (np.asarray(log.get(name, ())) for name in widths)
    missing = np.full(len(log[KEY]), np.nan)
    return np.column_stack(
        [each if each.dtype.kind in "fiu" and each.shape == missing.shape else missing for each in columns]
    )


def _of_tables(tables: Sequence[Any], names: list[str]) -> dict[str, RawColumn]:
    if any(isinstance(each, list | tuple) for each in tables):  # the cells of dicts need not be of one type
        parts = [each if isinstance(each, list | tuple) else as_batch(each, names).to_pylist() for each in tables]
        rows = raw_rows([row for part in parts for row in part], names)
        for problem in rows.problems.values():
            raise DataError(problem)
        sizes = list(map(len, parts))
    else:
        batches = [as_batch(each, names) for each in tables]
        rows = raw_rows(joined(batches), names)
        sizes = list(map(len, batches))
    return rows.columns | {KEY: pa.array(np.repeat(np.arange(len(tables)), sizes))}


def are_labels(labels: Any) -> bool:
    """Whether these are a label for each sequence, rather than a table of intervals or its file."""
    if are_dicts(labels):
        return False
    return isinstance(labels, list | tuple | range | pa.Array | pa.ChunkedArray) or hasattr(labels, "dtype")


def with_columns(log: dict[str, RawColumn], count: int, columns: Mapping[str, Any]) -> dict[str, RawColumn]:
    """The log of `count` sequences, with columns that are given as a value for each."""
    for name, given in columns.items():
        if len(values := listed(given)) != count:
            raise DataError(f"there are {count:,} sequences and {len(values):,} {name}s. Give each one.")
        try:
            column = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise DataError(f"the {name}s should all be of one type: {error}.") from None
        log = log | {name: column.take(log[KEY])}
    return log


def after(log: dict[str, RawColumn], earlier: int, groups: Sequence[str]) -> dict[str, RawColumn]:
    """The log with keys that follow those of some earlier sequences, and each sequence in a group of its own."""
    keys = np.asarray(log[KEY]) + earlier
    own_groups = {name: pa.array(np.char.add(f"{KEY} ", keys.astype(str))) for name in groups}
    return log | {KEY: pa.array(keys)} | own_groups


def _matrix(sequence: Any, place: int, width: int | None) -> Any:
    try:
        matrix = np.asarray(sequence, np.float64)
        if isinstance(sequence, np.ma.MaskedArray):
            matrix = np.where(sequence.mask, np.nan, matrix)
    except (TypeError, ValueError) as error:
        raise DataError(f"sequence {place}: expected an array of numbers: {error}.") from None
    if not matrix.size and width:
        return matrix.reshape(0, width)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or width not in (None, matrix.shape[1]):
        raise DataError(
            f"sequence {place}: expected the shape (steps, {width or 'columns'}), found {np.shape(sequence)}. "
            "Give a row for each step."
        )
    return matrix
