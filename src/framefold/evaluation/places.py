"""Where some rows of a dataset lie, and what they say, in words."""

import numpy as np
import pyarrow as pa

from framefold._support.cut_characters import readable
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset

_MOST_QUOTED_ROWS = 50


def key_name(dataset: Dataset, key: int) -> str:
    name = dataset.key_text(int(key))
    return "the log" if name is None else name


def quotation(recipe: Recipe, dataset: Dataset, start: int, end: int) -> str:
    """The start of the rows' text, with a bar between columns."""
    rows = np.arange(start, min(end, start + _MOST_QUOTED_ROWS))
    pieces = {name for name, need in recipe.needs().items() if need.is_piece}
    columns = {name: dataset.rows.cells[f"text/{name}"].take(rows) for name in recipe.text_columns}
    return " | ".join(_quoted(column, name in pieces) for name, column in columns.items())


def _quoted(column: pa.Array, are_pieces: bool) -> str:
    if are_pieces:
        return readable(column.flatten() if isinstance(column, pa.LargeListArray) else column)
    return " ".join(str(cell) for cell in column.to_pylist() if cell is not None)
