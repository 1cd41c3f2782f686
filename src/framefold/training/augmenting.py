"""A dataset with altered copies of its rows, as a branch's `augment` asks."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from framefold.engine.settings import Window
from framefold.engine.slots import offsets_of
from framefold.errors import RecipeError, suggest
from framefold.parts import Array
from framefold.parts.augment import Augment, axes_among
from framefold.recipe import Branch
from framefold.training.dataset import Dataset
from framefold.training.folds import window_rows

# Each copied stretch becomes a run of its own, so it must be long enough that few of its windows are near its start.
_WINDOWS_PER_STRETCH, _REACHES_PER_STRETCH, _LEAST_STRETCH = 8, 4, 64
_ROW_BYTES = 48  # besides its numbers
_SEEDING_ROWS = 256
_GYROSCOPE = re.compile(r"(?i)gyr|angular|rotation.?rate|^g_?[xyz]$")


class Augmented(NamedTuple):
    dataset: Dataset
    """The rows as they were, and then the copies, which keep their keys and groups."""
    sources: Array
    """For each row, the one of the first dataset that it stands for. It must be held out with that one."""


class _Places(NamedTuple):
    """Where the numbers that change are, among those of a row."""

    columns: Array
    axes: Array
    """(sensors, 3)."""
    spins: Array
    """For each sensor, whether it measures turning."""


def augmented(dataset: Dataset, branch: Branch, window: Window) -> Augmented:
    """The dataset with its copies. If those would not fit in its spare memory, only a sample of stretches is copied."""
    settings, numbers = branch.augment, dataset.rows.numbers[0]
    if settings is None or not len(dataset):
        return Augmented(dataset, np.arange(len(dataset)))
    places = _places(settings, branch, dataset)
    # The rows seed it too, or each of many small updates would get the same changes.
    random = np.random.default_rng([settings.seed, xxh3_64_intdigest(_first_readings(numbers, places))])
    edges = _stretch_edges(dataset, branch, window)
    starts, lengths = np.tile(edges[:-1], settings.copies), np.tile(np.diff(edges), settings.copies)
    room = dataset.spare_bytes // 2 // (numbers[:1].nbytes + _ROW_BYTES)
    order = random.permutation(len(starts))
    kept = np.sort(order[np.cumsum(lengths[order]) <= room])
    starts, lengths = starts[kept], lengths[kept]

    offsets = offsets_of(lengths)
    positions = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    sources = np.append(np.arange(len(dataset)), starts.repeat(lengths) + positions)
    rows, labels = dataset.rows.take(sources), dataset.labels[sources]
    with np.errstate(all="ignore"):  # a missing reading gives missing ones
        for start, end in pairwise((len(dataset) + offsets).tolist()):
            _alter(rows.numbers[0][start:end], labels[start:end], settings, places, random)
    grown = replace(
        dataset,
        rows=rows,
        labels=labels,
        times=dataset.times[sources],
        groups=dataset.groups[sources],
        positions=np.append(dataset.positions, positions),
        offsets=np.append(dataset.offsets, len(dataset) + offsets[1:]),
        keys=np.append(dataset.keys, dataset.keys[dataset.runs[starts]]),
        silent=np.append(dataset.silent, np.full(len(starts), False)),
        weights=None if dataset.weights is None else dataset.weights[sources],
        frame_store=None,
        origins=None,
    )
    return Augmented(grown, sources)


def _first_readings(numbers: Array, places: _Places) -> bytes:
    return np.nan_to_num(numbers[:_SEEDING_ROWS, places.columns]).tobytes()


def _places(settings: Augment, branch: Branch, dataset: Dataset) -> _Places:
    schema, frames = dataset.row_schema, branch.first_frames
    names = schema.names(frames)
    _check_read("columns", settings.columns or (), frames.inputs)
    _check_read("axes", (name for axes in settings.axes or () for name in axes), names)
    sensors = settings.axes or axes_among(names)
    if (settings.rotate or settings.mirror) and not sensors:
        raise RecipeError(
            "augment.axes: rotate and mirror need a sensor's three axes, and no columns are named like acc_x, acc_y "
            'and acc_z. Name them, as in axes = [["forward", "sideways", "up"]].'
        )
    place_of = dict(zip(names, schema.places_of(frames.inputs).tolist(), strict=True))
    return _Places(
        schema.places_of(settings.columns or frames.inputs),
        np.array([[place_of[name] for name in axes] for axes in sensors], np.int64).reshape(-1, 3),
        np.array([bool(_GYROSCOPE.search(axes[0])) for axes in sensors], np.bool_),
    )


def _check_read(setting: str, named: Iterable[str], read: tuple[str, ...]) -> None:
    for name in named:
        if name not in read:
            raise RecipeError(f'augment.{setting}: the frames do not read "{name}".{suggest(name, read)}')


def _stretch_edges(dataset: Dataset, branch: Branch, window: Window) -> Array:
    """Where each stretch starts, and the last ends. A run that is decided whole is not cut."""
    size = window_rows(dataset, window)
    if not size:
        return dataset.offsets
    reach, stride = 0, 1
    for frames in branch.chain:
        reach += frames.lookback * stride
        stride *= frames.stride
    least = max(_WINDOWS_PER_STRETCH * size, _REACHES_PER_STRETCH * reach, _LEAST_STRETCH)
    length = size * math.ceil(least / size)
    within = np.arange(len(dataset)) - dataset.offsets[dataset.runs]
    left = np.diff(dataset.offsets)[dataset.runs] - within
    return np.union1d(dataset.offsets, np.flatnonzero((within % length == 0) & (2 * left >= length)))


def _alter(numbers: Array, labels: Array, settings: Augment, places: _Places, random: np.random.Generator) -> None:
    """Change a stretch in place."""
    if settings.warp > 1:
        _warp(numbers, labels, settings.warp ** random.uniform(-1, 1))
    if settings.mirror:
        signs = random.choice([-1.0, 1.0], 3)
        # In a mirror, a turn about a reversed axis keeps its sense, and turns about the other two change theirs.
        numbers[:, places.axes] *= signs * np.where(places.spins, signs.prod(), 1)[:, None]
    if settings.rotate:
        numbers[:, places.axes] = numbers[:, places.axes] @ _rotation(settings.rotate, random)
    if settings.shift:
        numbers[:, places.columns] = _shifted(numbers[:, places.columns], settings.shift * random.uniform(-1, 1))
    if settings.rescale > 1:
        numbers[:, places.columns] *= settings.rescale ** random.uniform(-1, 1)


def _warp(numbers: Array, labels: Array, speed: float) -> None:
    """The first part runs at `speed` and the rest at its inverse, so that the stretch keeps its length and times."""
    last = len(numbers) - 1
    knee = last / (1 + speed)
    read = np.interp(np.arange(len(numbers)), [0, knee, last], [0, knee * speed, last])
    before, after = numbers[np.floor(read).astype(np.int64)], numbers[np.ceil(read).astype(np.int64)]
    numbers[:] = before + (read % 1)[:, None] * (after - before)
    labels[:] = labels[np.rint(read).astype(np.int64)]


def _rotation(most_degrees: float, random: np.random.Generator) -> Array:
    """Rodrigues' formula, for a random direction and angle."""
    direction = random.normal(size=3)
    cross = np.cross(np.eye(3), direction / np.linalg.norm(direction))
    angle = math.radians(most_degrees) * random.random()
    matrix: Array = np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross
    return matrix


def _shifted(ring: Array, places: float) -> Array:
    """A sensor that comes to lie between two places gets a mix of both, which keeps their level and their spread."""
    whole, share = math.floor(places), places % 1
    mixed = (1 - share) * np.roll(ring, whole, axis=1) + share * np.roll(ring, whole + 1, axis=1)
    is_present = np.isfinite(mixed)
    level = np.where(is_present, mixed, 0).sum(axis=0) / np.maximum(is_present.sum(axis=0), 1)
    shifted: Array = level + (mixed - level) / math.hypot(share, 1 - share)
    return shifted
