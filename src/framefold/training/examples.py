"""What each kind of part is given to learn from."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold.engine.evidence import Sums
from framefold.engine.grid import Grid
from framefold.engine.settings import Window
from framefold.engine.slots import offsets_of
from framefold.errors import DataError
from framefold.methods.statistics.products import Sparse
from framefold.parts import (
    DENSE_CODES,
    WINDOW,
    Accumulator,
    Array,
    Examples,
    Frames,
    Layout,
    Ragged,
    Rows,
    Scorer,
    Stretches,
    Task,
)
from framefold.parts.calling import is_default
from framefold.pipeline.code_counts import counted
from framefold.pipeline.frames import FittedFrames
from framefold.pipeline.scorer import FittedScorer
from framefold.pipeline.tracks import CountingTrack, LiftingTrack
from framefold.training.dataset import Dataset
from framefold.training.memory import even_sample, sample_within
from framefold.training.passes import frames_of, windows_of
from framefold.training.truth import Spans

MOST_FRAME_BYTES = 2**31
"""A scorer learns from an even sample of frames that would take more."""
_TOKEN_BYTES = 96
"""About what each token takes in `Examples`, and in a scorer's own copies of them."""
_BAG_ENTRY_BYTES = 48
"""The same for each distinct code of a window, as it is counted, weighted and given to a classifier."""


def training_rows(dataset: Dataset, frames: Frames, earlier: FittedFrames | None = None) -> Rows:
    """All the rows, or after `earlier` frames, all of those.

    For frames that look back, `ends` has the rows with all their earlier ones in the same run.
    """
    runs = dataset.offsets
    if earlier:
        blocks = list(frames_of(dataset, earlier))
        numbers = np.concatenate([made for made, _ in blocks])
        runs = np.searchsorted(np.concatenate([rows for _, rows in blocks]), runs)
    elif frames.reads == "text":
        texts = tuple(dataset.rows.cells[f"text/{name}"] for name in frames.inputs)
        return Rows(dataset.rows.numbers[0][:, :0], texts, runs=runs)
    else:
        places = dataset.row_schema.places(frames)
        numbers = dataset.rows.numbers[0] if places is None else dataset.rows.numbers[0].take(places, axis=1)
    if frames.lookback <= 0 and frames.stride <= 1:
        return Rows(numbers, runs=runs)
    behind = np.arange(len(numbers)) - np.repeat(runs[:-1], np.diff(runs)) - frames.lookback
    return Rows(numbers, (), np.flatnonzero((behind >= 0) & (behind % max(frames.stride, 1) == 0)), runs)


def examples(dataset: Dataset, fitted_frames: FittedFrames, scorer: Scorer, window: Window) -> Examples:
    wanted = np.full(len(dataset), True) if scorer.learns_unlabelled else dataset.labels >= 0
    if fitted_frames.layout.kind == "tokens":
        if scorer.learns_from_counts:
            return _counted_examples(dataset, fitted_frames)
        wanted = _affordable_rows(dataset, fitted_frames, wanted)
    every = ceil_div(len(dataset) * fitted_frames.example().nbytes, fitted_frames.stride * MOST_FRAME_BYTES)
    blocks, owners = [], []
    for frames, rows in frames_of(dataset, fitted_frames):
        usable = fitted_frames.usable(frames, scorer.missing)
        chosen = np.flatnonzero(wanted[rows] if usable is None else wanted[rows] & usable)[::every]
        blocks.append(frames.take(chosen, axis=0))
        owners.append(rows.take(chosen))
    rows = np.concatenate(owners)
    labels = dataset.labels[rows]
    if not (labels >= 0).any() and scorer.classes(fitted_frames.layout) is None:
        raise _no_frames(fitted_frames)
    task = Task(fitted_frames.layout, dataset.classes)
    documents = _documents(dataset, rows, Grid.of(window))
    weights = None if dataset.weights is None else dataset.weights[rows].astype(np.float64)
    return Examples(np.concatenate(blocks), labels, task, documents, dataset.groups[rows], weights)


def _counted_examples(dataset: Dataset, fitted_frames: FittedFrames) -> Examples:
    """A bag for each class, with the counts of all its tokens. It takes no more memory for more text."""
    from scipy.sparse import csr_array

    size = fitted_frames.layout.size
    classes = len(dataset.classes)
    counts = np.zeros((size + 1) * (classes + 1), np.int64)  # by token and then class, each counted from -1
    for tokens, rows in frames_of(dataset, fitted_frames):
        cells = (tokens + np.int64(1)) * (classes + 1)
        cells += dataset.labels[rows] + 1
        np.add.at(counts, cells, 1)
    filled = np.flatnonzero(counts > 0)
    tokens, labels = np.divmod(filled, classes + 1)
    known = (tokens > 0) & (labels > 0)
    if not known.any():
        raise _no_frames(fitted_frames)
    bags = csr_array((counts[filled[known]], (labels[known] - 1, tokens[known] - 1)), (classes, size), np.float64)
    each = np.arange(classes, dtype=np.int32)
    return Examples(bags, each, Task(Layout("bags", size), dataset.classes), each, each)


def _affordable_rows(dataset: Dataset, fitted_frames: FittedFrames, wanted: Array) -> Array:
    """Those of the wanted rows whose tokens a scorer has room to learn from."""
    tokens = np.zeros(len(dataset), np.int64)
    for _, rows in frames_of(dataset, fitted_frames):
        np.add.at(tokens, rows, 1)
    costs = tokens[wanted] * (_TOKEN_BYTES + 4 * len(dataset.classes))
    affordable = np.zeros_like(wanted)
    affordable[wanted] = sample_within(dataset.spare_bytes, costs, dataset.labels[wanted], "rows")
    return affordable


def _compact(bags: Any) -> Any:
    """A copy of CSR bags that has no spare room."""
    return Sparse.of(bags).to_scipy(bags.shape[1]).copy()


def _no_frames(fitted_frames: FittedFrames) -> DataError:
    columns = ", ".join(fitted_frames.first.part.inputs)
    return DataError(
        f'no labelled row gave a frame of "{fitted_frames.part.kind}" from {columns}. '
        "Check that the columns are filled, and that runs are long enough."
    )


def _documents(dataset: Dataset, rows: Array, grid: Grid) -> Array:
    """The number of each frame's document. That is its run, cut into windows if those have a fixed size."""
    if len(rows) > len(dataset) and not grid.by_frames:  # a text has many frames, which are all of one document
        repeats = np.bincount(rows)
        return _documents(dataset, np.flatnonzero(repeats), grid).repeat(repeats[repeats > 0])
    runs = dataset.runs[rows]
    starts = np.diff(runs, prepend=-1) != 0
    if grid.size:
        if grid.by_frames:
            position = np.arange(len(rows)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]
        else:
            position = (dataset.times if grid.by_time else dataset.positions)[rows]
        starts[1:] |= np.diff(position // grid.size) != 0
    documents: Array = np.cumsum(starts) - 1
    return documents


class Windows:
    """The `TrainingWindows` of a dataset."""

    def __init__(self, dataset: Dataset, window: Window, fitted_scorer: FittedScorer, accumulator: Accumulator) -> None:
        self.task = fitted_scorer.task(accumulator.reads)
        self._dataset = dataset
        self._window = window
        self._fitted_scorer = fitted_scorer
        self._accumulator = accumulator

    @cached_property
    def _found(self) -> tuple[Spans, Array]:
        """All the windows, and which of them are learnt from."""
        windows, frames = [np.empty(0, WINDOW)], [np.empty(0, np.int64)]
        for due in windows_of(self._dataset, self._window, [CountingTrack(self._fitted_scorer)]):
            windows.append(due.windows)
            frames.append(due.sums[0].frames)
        spans = Spans.of(self._dataset, np.concatenate(windows))
        self._frames = np.concatenate(frames)
        return spans, spans.whole & (self._frames > 0)

    @property
    def labels(self) -> Array:
        spans, chosen = self._found
        labels: Array = spans.truth[chosen]
        return labels

    @property
    def weights(self) -> Array:
        spans, chosen = self._found
        weights, middle = self._dataset.weights, (spans.start[chosen] + spans.end[chosen] - 1) // 2
        return np.ones(len(middle)) if weights is None else weights[middle].astype(np.float64)

    @property
    def groups(self) -> Array:
        spans, chosen = self._found
        groups: Array = spans.group[chosen]
        return groups

    def totals(self, lift: Callable[[Array], Array]) -> tuple[Any, Array]:
        track = LiftingTrack(self._fitted_scorer, self._accumulator, lift)
        if track.retains:
            from scipy.sparse import vstack

            # Codes are counted a block at a time, as they take far more room until they are.
            blocks = [(_compact(track.totals(block)), np.diff(block.offsets)) for block in self._retained_blocks(track)]
            return vstack([bags for bags, _ in blocks], "csr"), np.concatenate([frames for _, frames in blocks])
        totals, frames, at = np.empty((len(self.labels), track.width)), np.empty(len(self.labels), np.int64), 0
        for sums, chosen in self._sums(track):
            end = at + int(chosen.sum())
            totals[at:end], frames[at:end], at = sums.totals[chosen], sums.frames[chosen], end
        return totals, frames

    def frames(self) -> Iterator[Array] | None:
        fitted_frames = self._fitted_scorer.fitted_frames
        if not is_default(fitted_frames.part, "fuse"):
            return None
        return (frames for frames, _ in frames_of(self._dataset, fitted_frames))

    def stretches(self) -> Iterator[Stretches]:
        spans, chosen = self._found
        starts, ends = spans.start[chosen], spans.end[chosen]
        is_needed = np.isin(self._dataset.runs, spans.run[chosen])
        needed_rows = np.flatnonzero(is_needed)
        dataset = self._dataset if is_needed.all() else self._dataset.select(is_needed)
        fitted_frames = self._fitted_scorer.fitted_frames
        for frames, places in frames_of(dataset, fitted_frames):
            rows = needed_rows[places]
            if (usable := fitted_frames.usable(frames, "skip")) is not None:
                frames, rows = frames[usable], rows[usable]
            if len(rows):
                windows = np.flatnonzero((starts <= rows[-1]) & (ends > rows[0]))
                yield Stretches(frames, windows, rows.searchsorted(starts[windows]), rows.searchsorted(ends[windows]))

    def retained(self) -> Ragged:
        blocks = list(self._retained_blocks(LiftingTrack(self._fitted_scorer, self._accumulator, None)))
        lengths = np.concatenate([np.diff(block.offsets) for block in blocks])
        return Ragged(np.concatenate([block.values for block in blocks]), offsets_of(lengths))

    def sample(self, most: int) -> "Windows":
        """Rare classes keep all their windows, and the others an equal number each. Bags must fit in memory too."""
        sample = self._keeping(even_sample(self.labels, most))
        if self.task.layout.kind != "tokens":
            return sample
        return sample._keeping(sample_within(self._dataset.spare_bytes, sample._bag_bytes(), sample.labels, "windows"))

    def within(self, rows: Array) -> tuple["Windows", Array]:
        """The windows that lie wholly among the marked `rows` of the dataset, and a mask of which those are."""
        spans, chosen = self._found
        outside = np.append(0, np.cumsum(~rows))
        kept = outside[spans.end[chosen]] == outside[spans.start[chosen]]
        return self._keeping(kept), kept

    def _keeping(self, kept: Array) -> "Windows":
        spans, chosen = self._found
        fewer = np.zeros_like(chosen)
        fewer[chosen] = kept
        sample = copy(self)
        sample._found = spans, fewer
        return sample

    def _bag_bytes(self) -> Array:
        """What each window's bag takes. Its distinct codes are counted only if their upper bound is too many."""
        codes = self.task.layout.size
        costs: Array = _BAG_ENTRY_BYTES * np.minimum(self._frames[self._found[1]], codes)
        if codes <= DENSE_CODES:
            return costs + 8 * codes
        if costs.sum() <= self._dataset.spare_bytes:
            return costs
        blocks = self._retained_blocks(LiftingTrack(self._fitted_scorer, self._accumulator, None))
        entries = np.concatenate([np.diff(counted(block, codes).indptr) for block in blocks], dtype=np.int64)
        return _BAG_ENTRY_BYTES * entries

    def _retained_blocks(self, track: LiftingTrack) -> Iterator[Ragged]:
        yield Ragged(track.example[:0], np.zeros(1, np.int64))
        for sums, chosen in self._sums(track):
            yield Ragged(sums.totals.values[np.repeat(chosen, sums.frames)], offsets_of(sums.frames[chosen]))

    def _sums(self, track: LiftingTrack) -> Iterator[tuple[Sums, Array]]:
        chosen, at = self._found[1], 0
        for due in windows_of(self._dataset, self._window, [track]):
            yield due.sums[0], chosen[at : at + len(due.windows)]
            at += len(due.windows)
