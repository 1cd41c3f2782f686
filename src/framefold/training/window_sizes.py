"""How long the windows are in training, for the frames whose settings follow that."""

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold.engine.grid import Grid
from framefold.engine.settings import Window
from framefold.parts import UsualWindow
from framefold.recipe import Branch, Recipe
from framefold.training.dataset import Dataset
from framefold.training.folds import window_rows

LEAST_RECORDING = 1000
"""In rows. A class's only run is taken for a recording of many examples from this length on, and otherwise for one."""


def usual_window(dataset: Dataset, window: Window) -> UsualWindow:
    lengths = np.diff(dataset.offsets)
    counts_frames = bool(Grid.of(window).by_frames)
    if not (rows := window_rows(dataset, window)):
        return UsualWindow(int(np.median(lengths)), True, counts_frames, len(lengths))
    return UsualWindow(rows, bool(2 * lengths[lengths <= rows].sum() > lengths.sum()), counts_frames, len(lengths))


def with_frames_for_window(recipe: Recipe, dataset: Dataset) -> Recipe:
    usual = usual_window(dataset, recipe.window)
    return recipe.model_copy(update={"branches": tuple(_for_window(branch, usual) for branch in recipe.branches)})


def _for_window(branch: Branch, usual: UsualWindow) -> Branch:
    chain = []
    for frames in branch.chain:
        chain.append(frames.for_window(usual))
        usual = usual._replace(rows=ceil_div(usual.rows, max(chain[-1].stride, 1)))
    return branch.model_copy(update={"frames": tuple(chain) if isinstance(branch.frames, tuple) else chain[0]})
