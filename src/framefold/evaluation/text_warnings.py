"""Warnings for a stream of text whose figures would not mean what they seem to."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.engine.grid import Grid
from framefold.engine.settings import Row
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset
from framefold.training.folds import window_rows

_SAMPLED_ROWS = 10_000
_LONGEST_PIECE = 12
_LEAST_SPACED = 0.1
_MOSTLY = 0.75


def text_warnings(recipe: Recipe, dataset: Dataset) -> list[str]:
    frames = [branch.first_frames for branch in recipe.branches if branch.first_frames.reads == "text"]
    if not frames or isinstance(recipe.window, Row):
        return []
    messages = [
        f'The rows of "{column}" look like pieces of longer texts, and each was read as a whole text. '
        "If they are pieces, set frames.continues = true."
        for column in {each.inputs[0]: None for each in frames if vars(each).get("continues") is False}
        if _look_like_pieces(dataset.rows.cells[f"text/{column}"][:_SAMPLED_ROWS])
    ]
    if dataset.any_label is None and not Grid.of(recipe.window).by_frames:
        messages += [
            f'Most rows of "{label}" are outnumbered in their windows, which then count as another class. '
            f'To find windows with any such row, set window.any_label = "{label}".'
            for label in _outnumbered(recipe, dataset)[:1]
        ]
    return messages


def _look_like_pieces(column: pa.Array) -> bool:
    """They are short, and many start or end with a space, as few messages do."""
    if isinstance(column, pa.LargeListArray) or column.null_count == len(column):
        return False
    is_spaced = pc.or_(pc.starts_with(column, " "), pc.ends_with(column, " "))
    return bool(
        pc.mean(pc.utf8_length(column)).as_py() <= _LONGEST_PIECE and pc.mean(is_spaced).as_py() > _LEAST_SPACED
    )


def _outnumbered(recipe: Recipe, dataset: Dataset) -> list[object]:
    """The classes whose rows mostly lie where they make up less than half of a window."""
    rows = window_rows(dataset, recipe.window) or len(dataset)
    labelled = np.flatnonzero(dataset.labels >= 0)
    runs, labels = dataset.runs[labelled], dataset.labels[labelled]
    starts = dataset.offsets[runs]
    windows = starts + (labelled - starts) // rows * rows  # as if they did not overlap; named by their first rows
    pairs, counts = np.unique(windows * len(dataset.classes) + labels, return_counts=True)
    windows, labels = np.divmod(pairs, len(dataset.classes))
    is_minority = 2 * counts < np.bincount(windows, counts)[windows]
    totals, outnumbered = (np.bincount(labels, each, len(dataset.classes)) for each in (counts, counts * is_minority))
    return [dataset.classes[c] for c in np.flatnonzero(outnumbered > _MOSTLY * totals)]
