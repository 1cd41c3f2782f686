"""What calibration is fitted to: held-out scores in the recipe's window, and in windows of other lengths."""

import math
from typing import NamedTuple

import numpy as np

from framefold.engine.grid import Grid
from framefold.engine.settings import Row, Sliding, Window
from framefold.methods.statistics.calibration.curve import preceded_by
from framefold.methods.statistics.calibration.fitting import fit_curve
from framefold.parts import Array, Arrays, Decisions
from framefold.parts.durations import length
from framefold.pipeline.fitted import Pipeline
from framefold.training.dataset import Dataset
from framefold.training.folds import HeldOutFit, row_time, window_rows
from framefold.training.passes import side_by_side
from framefold.training.truth import Spans

_MOST_OWN, _MOST_OTHER = 8000, 1500
"""How many windows are wanted of the recipe's kind, and of each other length."""
_RATIO, _LONGER = 4, 3
"""The other lengths of window are `_RATIO` times apart, and `_LONGER` of them are longer than the recipe's."""
_FEW = 100
_STARTS = (3 / 4, 1 / 2, 1 / 4, 1 / 16)
"""For a model of whole runs: the lengths of the other windows, as shares of the usual run."""
_NEARLY_WHOLE = 0.9


class Scored(NamedTuple):
    """Held-out windows with evidence, whose truth the model could have known."""

    scores: Array
    frames: Array
    truth: Array
    rows: Array
    own: Array
    """Whether each is of the recipe's kind."""


def scored(held_out_fit: HeldOutFit, window: Window, rows: int) -> Scored:
    """Score a sample of one fold's held-out windows, of every length. `rows` is how many all the folds hold out."""
    dataset, pipeline = held_out_fit.held, held_out_fit.pipeline
    windows = [_thinned(window), *_other_windows(dataset, pipeline, window, rows)]
    most = [max(1, (_MOST_OTHER if i else _MOST_OWN) * len(dataset) // rows) for i in range(len(windows))]
    blocks: list[list[Decisions]] = [[pipeline.no_decisions()] for _ in windows]
    random, shares, counts = np.random.default_rng(0), np.ones(len(windows)), np.zeros(len(windows), np.int64)
    for i, decisions in side_by_side(dataset, windows, pipeline):
        wanted = (random.random(len(decisions)) < shares[i]) & (decisions.frames > 0)
        blocks[i].append(decisions.take(wanted & (decisions.windows["complete"] > 0) if i else wanted))
        counts[i] += len(blocks[i][-1])
        while counts[i] > 2 * most[i]:
            blocks[i] = [(whole := _joined(blocks[i])).take(random.random(len(whole)) < 0.5)]
            shares[i], counts[i] = shares[i] / 2, len(blocks[i][0])
    parts = []
    for i, decisions in enumerate(map(_joined, blocks)):
        spans = Spans.of(dataset, decisions.windows)
        known = (spans.truth >= 0) & held_out_fit.taught[spans.truth]
        arrays = decisions.scores, decisions.frames, spans.truth, spans.end - spans.start, np.full(len(known), i == 0)
        parts.append([array[known] for array in arrays])
    return Scored(*map(np.concatenate, zip(*parts, strict=True)))


def calibration_from(parts: list[Scored], rows: int, dataset: Dataset, pipeline: Pipeline) -> Arrays:
    """Fit the calibration.

    If the recipe's own windows are many, the others are used only for lengths that they lack.
    """
    scores, frames, truth, spanned, own = map(np.concatenate, zip(*parts, strict=True))
    # Windows that overlap, or are cut from the same few sequences, are not so many separate trials.
    separate = own.sum() * min(1.0, rows / max(spanned[own].sum(), 1))

    def curve_of(used: Array) -> Arrays:
        trials = max(separate, min(used.sum(), _FEW) / 4)
        return fit_curve(scores[used], frames[used], truth[used], pipeline.shares, pipeline.context.summed, trials)

    if is_for_whole_runs(pipeline) and own.any():
        # The model does so much worse on part of a run that one smooth curve would be too unsure of whole runs.
        least_rows = _NEARLY_WHOLE * np.quantile(np.diff(dataset.offsets), 0.05)
        shortest = least_rows * np.median(frames[own] / spanned[own])
        arrays = preceded_by(curve_of(own & (frames >= shortest)), curve_of(frames < shortest), shortest)
    elif own.sum() >= _FEW:
        shortest, longest = np.quantile(frames[own], [0.05, 0.95])
        arrays = curve_of(own | (frames < shortest) | (frames > longest))
    else:
        arrays = curve_of(np.full(len(own), True))
    if not arrays["windows"][0]:
        return arrays
    most_rows = arrays["lengths"][-1] * np.median(spanned / frames)
    return arrays | {"reach": np.array([arrays["lengths"][-1], most_rows, most_rows * row_time(dataset)])}


def is_for_whole_runs(pipeline: Pipeline) -> bool:
    """Whether the model decides whole runs, and has learnt where in a run things happen."""
    has_positions = any(track.frames.layout.ends_with_position for track in pipeline.tracks)
    return has_positions and not Grid.of(pipeline.recipe.window).size


def _joined(blocks: list[Decisions]) -> Decisions:
    """The first may be the empty block that stands for none."""
    return Decisions.join([block for block in blocks if len(block)] or blocks[:1])


def _thinned(window: Window) -> Window:
    """Windows that overlap by more than three quarters would add little but time."""
    if not isinstance(window, Sliding) or 4 * length(window.hop or window.size) >= length(window.size):
        return window
    hop = length(window.size) // 4
    return window.model_copy(update={"hop": f"{hop}ns" if isinstance(window.size, str) else hop})


def _other_windows(dataset: Dataset, pipeline: Pipeline, window: Window, rows: int) -> list[Window]:
    """The other windows to calibrate on, from one row to well above the recipe's size.

    Documents get none, as they already differ in length.
    """
    if isinstance(window, Row) and pipeline.recipe.text_columns:
        return []
    unit, lengths = getattr(window, "unit", "rows"), np.diff(dataset.offsets)
    if is_for_whole_runs(pipeline):  # a shorter sequence is like the start of a run, and like no other part of it
        starts = {math.ceil(share * np.median(lengths)) for share in _STARTS}
        return [Sliding(size=size, hop=int(lengths.max())) for size in sorted(starts)]
    usual = window_rows(dataset, window) or (int(np.median(lengths)) if unit == "rows" else 1)
    sizes = {max(1, round(usual * float(_RATIO) ** step)) for step in range(-8, _LONGER + 1)}
    sizes = {size for size in sizes if unit == "frames" or size <= lengths.max()} - {getattr(window, "size", 0)}
    return [Sliding(size=size, hop=max(size, rows // _MOST_OTHER), unit=unit) for size in sorted(sizes)]  # type: ignore[arg-type]
