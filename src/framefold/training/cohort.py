"""The cohort: statistics of each class's windows, so that an update can see how its new classes score on the old.

It holds no window. An update draws windows of frames from the statistics, and decides those.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold.engine.evidence import Sums
from framefold.engine.pieces import Block
from framefold.engine.settings import Sequence as Whole
from framefold.engine.settings import Window
from framefold.engine.slots import offsets_of
from framefold.engine.windows import EndedWindows
from framefold.errors import FileError
from framefold.methods.statistics.window_model import LEAST_FRAMES, WindowModel, similar_windows
from framefold.parts import WINDOW, Array, Arrays, Decisions, Growth, Ragged, nest, stored, unnest
from framefold.pipeline.branches import FittedBranch
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.tracks import CountingTrack
from framefold.training.dataset import Dataset
from framefold.training.passes import frames_of, windows_of
from framefold.training.rules import HeldDecisions
from framefold.training.truth import Spans

_MOST_BYTES = 2**24  # of the frames that are learnt from
_MOST_FRAMES = 4096  # of one window
_MOST_WINDOWS = 5000
_WINDOWS_PER_TURN = 16  # so that among very many classes, some have enough windows for statistics
_DRAWS_PER_WINDOW = 4


class Cluster(NamedTuple):
    """Some similar windows of one class."""

    label: int
    windows: int
    lengths: Array
    """For each branch, their mean number of frames."""
    models: list[WindowModel]
    """For each branch."""


def clusters_in(pipeline: Pipeline, dataset: Dataset, size: int, window: Window | None = None) -> list[Cluster]:
    """The clusters among up to `size` windows, about as many of each class. There are none for text or tokens."""
    layouts = [branch.fitted_scorer.fitted_frames.layout for branch in pipeline.branches]
    if not size or pipeline.recipe.text_columns or any(layout.kind != "numbers" for layout in layouts):
        return []
    random = np.random.default_rng(0)
    starts, ends, labels = _sample(pipeline, dataset, window or pipeline.recipe.window, size, random)
    by_branch = [_frames_between(branch, dataset, starts, ends) for branch in pipeline.branches]
    labels = np.where(np.all([[len(each) for each in windows] for windows in by_branch], axis=0), labels, -1)
    clusters = []
    for label in np.unique(labels[labels >= 0]).tolist():
        own = np.flatnonzero(labels == label)
        similar = similar_windows(_joined(by_branch[0], own), random)
        for members in (own[similar == each] for each in np.unique(similar)):
            frames = [_joined(windows, members) for windows in by_branch]
            if all(len(each.values) >= LEAST_FRAMES for each in frames):
                lengths = np.array([min(len(each.values) // len(members), _MOST_FRAMES) for each in frames], np.int64)
                clusters.append(
                    Cluster(label, len(members), lengths, [WindowModel.of(each, random) for each in frames])
                )
    return clusters


def save(clusters: list[Cluster], size: int) -> Arrays:
    """The arrays of some clusters. Where updates have brought too many, the classes with the most lose some."""
    labels = np.array([cluster.label for cluster in clusters], np.int64)
    order = _in_turns(labels, 1, np.random.default_rng(0))
    order = order[np.cumsum([clusters[i].windows for i in order]) <= 2 * min(size, _MOST_WINDOWS)]
    kept = [clusters[i] for i in order]
    if not kept:
        return {}
    arrays = {
        "labels": labels[order],
        "windows": np.array([cluster.windows for cluster in kept], np.int64),
        "frames": np.array([cluster.lengths for cluster in kept]),
    }
    for i, cluster in enumerate(kept):
        for branch, model in enumerate(cluster.models):
            arrays |= nest(f"{i}/{branch}", model.named())
    return arrays


def load(arrays: Arrays, pipeline: Pipeline, like: Dataset, growth: Growth, size: int) -> list[Cluster]:
    """An earlier model's clusters, for an update to `pipeline` that has the dataset `like`."""
    if "numbers" in arrays:
        kept = _rows_of_format_1(arrays, like, growth)
        return clusters_in(pipeline, kept, size, Whole()) if len(kept) else []
    if not arrays:
        return []
    labels = _whole_numbers(arrays, "labels", np.int64, 0, len(growth.places) - 1, None)
    windows = _whole_numbers(arrays, "windows", np.int64, 1, _MOST_WINDOWS, len(labels))
    lengths = _whole_numbers(arrays, "frames", np.int64, 1, _MOST_FRAMES, len(labels), len(pipeline.branches))
    dims = [branch.fitted_scorer.fitted_frames.layout.size for branch in pipeline.branches]
    if windows.sum() > 2 * _MOST_WINDOWS:
        raise FileError("model: its cohort is too large. Fit it again.")
    clusters = []
    for i, label in enumerate(growth.places[labels].tolist()):
        models = [WindowModel.read(unnest(f"{i}/{branch}", arrays), each) for branch, each in enumerate(dims)]
        clusters.append(Cluster(label, int(windows[i]), lengths[i], models))
    return clusters


def drawn_decisions(clusters: list[Cluster], pipeline: Pipeline) -> HeldDecisions | None:
    """The decisions on windows drawn from the clusters, each as a run of its own."""
    if not clusters:
        return None
    random = np.random.default_rng(0)
    blocks = []
    for cluster in clusters:
        count = _DRAWS_PER_WINDOW * cluster.windows
        sums = [
            _sums(branch, [model.draw(length, random) for _ in range(count)])
            for branch, model, length in zip(pipeline.branches, cluster.models, cluster.lengths, strict=True)
        ]
        windows = np.zeros(count, WINDOW)
        windows["fresh"] = windows["complete"] = 1
        windows["end_row"] = windows["end_frame"] = cluster.lengths.max()
        windows["last"] = -1
        sums += [pipeline.branches[i].as_whole(sums[i]) for i in pipeline.whole_tracks]  # drawn frames lack no reading
        blocks.append(pipeline.decide(EndedWindows(windows, sums, {})))
    decisions = Decisions.join(blocks)
    decisions.run = decisions.turn = np.arange(len(decisions))
    truth = np.repeat([cluster.label for cluster in clusters], list(map(len, blocks)))
    return decisions, truth.astype(np.int32)


def _sample(
    pipeline: Pipeline, dataset: Dataset, window: Window, size: int, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The first row, the end and the label of each window to learn from."""
    ended = windows_of(dataset, window, [CountingTrack(pipeline.branches[0].fitted_scorer)])
    spans = Spans.of(dataset, np.concatenate([np.empty(0, WINDOW), *(each.windows for each in ended)]))
    labelled = np.flatnonzero(spans.whole & (spans.truth >= 0))
    per_turn = min(_WINDOWS_PER_TURN, ceil_div(size, _WINDOWS_PER_TURN))
    chosen = labelled[_in_turns(spans.truth[labelled], per_turn, random)[: min(size, _MOST_WINDOWS)]]

    frames = [branch.fitted_scorer.fitted_frames for branch in pipeline.branches]
    starts = spans.start[chosen]
    rows = np.minimum(spans.end[chosen] - starts, _MOST_FRAMES * min(each.stride for each in frames))
    affordable = np.cumsum(rows) * sum(each.example().nbytes / each.stride for each in frames) <= _MOST_BYTES
    return starts[affordable], (starts + rows)[affordable], spans.truth[chosen][affordable]


def _in_turns(labels: Array, per_turn: int, random: np.random.Generator) -> Array:
    """A random order in which the classes take turns, so that any start of it has about as many of each."""
    order = np.lexsort((random.random(len(labels)), labels))
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(ranks // per_turn, kind="stable")]


def _frames_between(branch: FittedBranch, dataset: Dataset, starts: Array, ends: Array) -> list[Array]:
    """The usable frames of each of some stretches of rows."""
    fitted_frames = branch.fitted_scorer.fitted_frames
    wanted = np.zeros(len(dataset), np.bool_)
    for start, end in zip(starts, ends, strict=True):
        wanted[start:end] = True
    blocks = []
    owners = []
    for frames, rows in frames_of(dataset, fitted_frames):
        usable = fitted_frames.usable(frames, branch.fitted_scorer.missing)
        chosen = wanted[rows] if usable is None else wanted[rows] & usable
        blocks.append(frames[chosen])
        owners.append(rows[chosen])
    frames = np.concatenate(blocks)
    rows = np.concatenate(owners)
    return [frames[first:last] for first, last in zip(rows.searchsorted(starts), rows.searchsorted(ends), strict=True)]


def _joined(windows: list[Array], chosen: Array) -> Ragged:
    some = [windows[i] for i in chosen]
    return Ragged(np.concatenate(some), offsets_of(np.array(list(map(len, some)))))


def _sums(branch: FittedBranch, windows: list[Array]) -> Sums:
    frames = _joined(windows, np.arange(len(windows)))
    counts = np.diff(frames.offsets)
    lifted = branch.track.lifted(frames.values)
    if branch.track.retains:
        return Sums(Ragged(lifted, frames.offsets), counts, counts)
    return Sums(branch.track.totals_of(lifted, np.repeat(np.arange(len(counts)), counts), len(counts)), counts, counts)


def _whole_numbers(arrays: Arrays, name: str, dtype: type, least: int, most: int, *shape: int | None) -> Array:
    array = stored(arrays, name, dtype, *shape)
    if ((array < least) | (array > most)).any():
        raise FileError(f'model: the array "cohort/{name}" holds a number that is out of range. Fit it again.')
    return array


def _rows_of_format_1(arrays: Arrays, like: Dataset, growth: Growth) -> Dataset:
    """Format 1 kept the windows' rows. Only fitted frames can turn those into statistics, so it is done here."""
    lengths = _whole_numbers(arrays, "lengths", np.int64, 1, _MOST_FRAMES, None)
    labels = _whole_numbers(arrays, "labels", np.int32, 0, len(growth.places) - 1, len(lengths))
    numbers = stored(arrays, "numbers", np.float64, int(lengths.sum()), like.rows.numbers[0].shape[1])
    zeros = np.zeros(len(numbers), np.int64)
    return replace(
        like,
        rows=Block(len(numbers), (numbers,), {}),
        times=zeros,
        labels=np.repeat(growth.places[labels], lengths).astype(np.int32),
        groups=zeros.astype(np.int32),
        positions=zeros,
        offsets=offsets_of(lengths),
        keys=np.arange(len(lengths)),
        silent=np.zeros(len(lengths), np.bool_),
        frame_store=None,
    )
