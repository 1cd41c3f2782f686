"""Where some rows of a dataset lie, and what they say, in words."""

import numpy as np

from framefold.recipe import Recipe
from framefold.training.dataset import Dataset

_MOST_QUOTED_ROWS = 50


def key_name(dataset: Dataset, key: int) -> str:
    name = dataset.key_text(int(key))
    return "the log" if name is None else name


def quotation(recipe: Recipe, dataset: Dataset, start: int, end: int) -> str:
    """The start of the rows' text, with a bar between columns."""
    rows = np.arange(start, min(end, start + _MOST_QUOTED_ROWS))
    columns = (dataset.rows.cells[f"text/{name}"].take(rows).to_pylist() for name in recipe.text_columns)
    return " | ".join(" ".join(str(cell) for cell in cells if cell is not None) for cells in columns)
