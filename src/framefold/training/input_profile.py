"""Learning what the readings look like, for the check of input."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from framefold._support.steps import Buffer, StepTable
from framefold.engine.grid import Grid
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.schedule import PROGRESS
from framefold.engine.settings import Row, Window
from framefold.engine.slots import offsets_of
from framefold.parts import WINDOW, Array, Arrays, nest
from framefold.pipeline.input_check.examiner import Examiner
from framefold.pipeline.input_check.profile import LARGEST, LEAST_SPAN, MOST_COLUMNS, Limits, Profile
from framefold.pipeline.input_check.summaries import Summaries, describe_readings
from framefold.recipe import Recipe
from framefold.training.augmenting import augmented
from framefold.training.dataset import Dataset
from framefold.training.folds import window_rows
from framefold.training.outliers import extremes_by_class
from framefold.training.passes import one_slot
from framefold.training.regularity import usual_interval

_SAMPLES = 16
"""A longer span is thinned to about this many rows, as more would tell little more."""
_ROWS_FOR_RANGES, _PIECE_ROWS = 2**13, 2**15
_SPANS_PER_COLUMN = 10
_AXIS = re.compile(r"(?i)^[xyz][\W_]+(?=.)|[\W_]*(\d+|[xyz]|\[\d+\])(?=(\s*[(\[].*[)\]])?$)")
"""What tells the columns of one sensor apart, as in acc_x, x_acc, emg3, "Gyro X (rad/s)" and values[2]."""


def profile_arrays(recipe: Recipe, dataset: Dataset, earlier: Profile | None = None) -> Arrays:
    """A model's arrays for the check of input, if it or a rule needs them. An update gives its `earlier` profile."""
    if earlier:
        return _arrays_of(_widened(earlier, dataset, recipe.window))
    is_wanted = recipe.decision.check_input or any(rule.reads_readings for rule in recipe.decision.rules)
    profile = _fitted(recipe, dataset) if is_wanted and recipe.reading_columns else None
    if profile and all(branch.augment for branch in recipe.branches):  # what the model has learnt from is no fault
        for branch in recipe.branches:
            profile = _widened(profile, augmented(dataset, branch, recipe.window).dataset, recipe.window)
    return _arrays_of(profile) if profile else {}


def _arrays_of(profile: Profile) -> Arrays:
    """With ranges rounded outward, as their ends would otherwise be someone's readings."""
    step = np.exp2(np.floor(np.log2(profile.ranges)) - 8)
    rounded = {}
    for name in ("usual", "extremes", "levels"):
        least, greatest = getattr(profile, name) / step
        rounded[name] = np.array([np.floor(least), np.ceil(greatest)]) * step
    return nest("input", profile._replace(**rounded)._asdict())


def _fitted(recipe: Recipe, dataset: Dataset) -> Profile | None:
    """None if no column of readings varies."""
    names = dataset.row_schema.number_names()
    places = dataset.row_schema.places_of(recipe.reading_columns)
    places = places[np.unique(np.linspace(0, len(places) - 1, min(len(places), MOST_COLUMNS)).astype(np.int64))]
    extremes = _extremes(dataset)
    places = places[extremes[1, places] > extremes[0, places]]
    if not len(places):
        return None
    sensor_of = {place: _AXIS.sub("", names[place], count=1) for place in places.tolist()}
    places = np.array(sorted(sensor_of, key=lambda place: list(sensor_of.values()).index(sensor_of[place])))
    sensors = offsets_of(np.array([len(list(own)) for _, own in groupby(places.tolist(), sensor_of.get)]))
    outline = _outline(places, sensors, _sampling(dataset, recipe.window), dataset, extremes[:, places])
    profile = _measured(outline, dataset, recipe.window)
    is_slow = np.isin(places, dataset.row_schema.places_of(recipe.slow_columns.intersection(recipe.reading_columns)))
    return profile._replace(longest_still=np.where(is_slow, np.inf, profile.longest_still))


def _widened(earlier: Profile, dataset: Dataset, window: Window) -> Profile:
    """A profile that also has the readings of an update. It forgets nothing, which errs on the side of a label."""
    outline = _outline(
        earlier.places, earlier.sensors, earlier.sampling, dataset, _extremes(dataset)[:, earlier.places]
    )
    ranges = {name: _union(getattr(earlier, name), getattr(outline, name)) for name in ("usual", "extremes")}
    later = _measured(earlier._replace(counts=outline.counts, **ranges), dataset, window)
    share = later.counts[1] / max(earlier.counts[1] + later.counts[1], 1)
    mean_sizes = earlier.sizes[2] + share * np.nan_to_num(later.sizes[2] - earlier.sizes[2])
    merged = later._replace(
        counts=earlier.counts + later.counts,
        longest_still=np.maximum(earlier.longest_still, later.longest_still),
        levels=_union(earlier.levels, later.levels),
        sizes=np.vstack([_union(earlier.sizes, later.sizes), mean_sizes]),
        intervals=np.append(_union(earlier.intervals, later.intervals), earlier.intervals[2]),
        change_means=earlier.change_means,
        change_covariance=earlier.change_covariance,
    )
    distances = [_greatest_distance(earlier, summaries.changes) for summaries in _summaries(merged, dataset, window)]
    return merged._replace(distance=np.maximum(earlier.distance, max(distances, default=0)) * (earlier.distance > 0))


def _sampling(dataset: Dataset, window: Window) -> Array:
    """The stride, the span, and the fewest samples that will be summarised."""
    lengths = np.diff(dataset.offsets)
    if isinstance(window, Row):
        return np.ones(3, np.int64)
    rows = int(np.median(lengths))
    if Grid.of(window).size:
        rows = min(rows, window_rows(dataset, window))
    stride = max(1, rows // _SAMPLES)
    span = max(rows // stride, LEAST_SPAN)
    return np.array([stride, span, max(1, min(span // 2, int(np.quantile(lengths, 0.25)) // stride))])


def _extremes(dataset: Dataset) -> Array:
    extremes = np.vstack(extremes_by_class(dataset.rows.numbers[0], np.zeros(len(dataset), np.int32)))
    return np.where(np.isfinite(extremes), extremes.clip(-LARGEST, LARGEST), extremes)


def _outline(places: Array, sensors: Array, sampling: Array, dataset: Dataset, extremes: Array) -> Profile:
    """The fields of a profile that are needed to make summaries. `_measured` fills in the rest."""
    numbers, count, stride = dataset.rows.numbers[0], len(places), int(sampling[0])
    rows = np.linspace(0, len(numbers) - 1, min(len(numbers), _ROWS_FOR_RANGES)).astype(np.int64)
    readings, earlier = (numbers.take(each, axis=0).T[places] for each in (rows, np.maximum(rows - stride, 0)))
    usual, least_steps = _no_range(count), np.full(count, 1e-300)
    for c in range(count):
        present = np.isfinite(readings[c])
        if present.any():
            usual[:, c] = _ranked(readings[c, present].clip(-LARGEST, LARGEST), [0.001, 0.999])
        both = present & np.isfinite(earlier[c])
        steps = abs(readings[c, both].clip(-LARGEST, LARGEST) - earlier[c, both].clip(-LARGEST, LARGEST))
        if steps.any():
            least_steps[c] = _ranked(steps[steps > 0], [0.02])[0]
    interval = (usual_interval(dataset) or (0.0,))[0] * stride if sampling[1] > 1 else 0.0
    groups = np.count_nonzero(np.bincount(dataset.groups)) if sampling[1] > 1 else len(dataset)
    return Profile(
        places=places,
        sensors=sensors,
        sampling=sampling,
        counts=np.array([len(dataset), 0, groups], np.float64),
        usual=np.where(np.isfinite(usual), usual, extremes),
        extremes=extremes,
        least_steps=least_steps,
        longest_still=np.zeros(count),
        levels=_no_range(count),
        sizes=np.zeros((3, len(sensors) - 1)),
        change_means=np.zeros(count),
        change_covariance=np.zeros((count, count)),
        distance=np.zeros(1),
        intervals=np.full(3, interval),
    )


def _ranked(values: Array, shares: list[float]) -> Array:
    """Quantiles by sorting, which is several times as fast as `np.quantile`."""
    ranked: Array = np.sort(values)[np.round(np.multiply(shares, len(values) - 1)).astype(np.int64)]
    return ranked


def _measured(outline: Profile, dataset: Dataset, window: Window) -> Profile:
    """The outline, with the range of each summary over the spans of a dataset."""
    count, sensors, usual = len(outline.places), len(outline.sensors) - 1, outline.intervals[2]
    levels, sizes, intervals = _no_range(count), _no_range(sensors), _no_range(1)
    size_totals, size_counts, spans = np.zeros(sensors), np.zeros(sensors), 0
    changes, longest_still = [np.empty((0, count))], np.zeros(count)
    for summaries in _summaries(outline, dataset, window, longest_still):
        levels = _union(levels, _range_of(summaries.levels))
        sizes = _union(sizes, _range_of(summaries.sizes))
        intervals = _union(intervals, _range_of(summaries.intervals[:, None]))
        size_totals += np.nansum(summaries.sizes, axis=0)
        size_counts += np.isfinite(summaries.sizes).sum(axis=0)
        changes.append(summaries.changes[np.isfinite(summaries.changes).all(axis=1)])
        spans += len(summaries.samples)
    # What training never showed is not checked.
    levels, sizes = (np.where(each[0] <= each[1], each, [[-np.inf], [np.inf]]) for each in (levels, sizes))
    profile = outline._replace(
        counts=np.array([outline.counts[0], spans, outline.counts[2]]),
        longest_still=longest_still,
        levels=levels * outline.ranges + outline.usual.mean(axis=0),
        sizes=np.vstack([sizes, size_totals / np.maximum(size_counts, 1)]),
        intervals=np.append(intervals * usual, usual) if usual else np.zeros(3),
    )
    if len(whole := np.concatenate(changes)) < _SPANS_PER_COLUMN * max(count, 3):
        return profile
    centred = whole - whole.mean(axis=0)
    covariance = np.einsum("ij,ik->jk", centred, centred) / len(whole)
    profile = profile._replace(change_means=whole.mean(axis=0), change_covariance=covariance)
    return profile._replace(distance=np.array([_greatest_distance(profile, whole)]))


def _summaries(
    profile: Profile, dataset: Dataset, window: Window, longest_still: Array | None = None
) -> Iterator[Summaries]:
    """A summary wherever a stream would examine one: at each half span and at the end of each run."""
    stride, span, least = profile.sampling.tolist()
    lengths = np.diff(dataset.offsets)
    apart = 1 if isinstance(window, Row) else max(span // 2 * stride, 1) if Grid.of(window).size else len(dataset)
    counts = -(-lengths // max(apart, 1))
    runs = np.repeat(np.arange(len(lengths)), counts)
    ends = np.minimum((np.arange(len(runs)) - offsets_of(counts)[runs] + 1) * apart, lengths[runs])
    limits = profile.limits()
    examiner = Examiner(one_slot(), limits, window, summarises=True)
    last_rows, done = dataset.offsets[runs] + ends - 1, 0
    first_rows = np.maximum(last_rows + 1 - span * stride, dataset.offsets[runs])
    is_unlabelled = (dataset.labels[first_rows] < 0) | (dataset.labels[last_rows] < 0)
    for table in _summaries_at(examiner, dataset, last_rows):
        summaries = Summaries.of(table, limits)
        # Between labelled stretches a device is handled and turned, which says nothing of how it is worn.
        summaries.levels[is_unlabelled[done : done + len(summaries.samples)]] = np.nan
        done += len(summaries.samples)
        enough = summaries.samples >= least
        yield summaries if enough.all() else Summaries(*(each[enough] for each in summaries))
    if longest_still is not None:
        longest_still[:] = examiner.longest_still


def readings_of(limits: Limits, dataset: Dataset, window: Window, windows: Array) -> Array:
    """What `decisions.readings` would be for some windows of a dataset, which are in order."""
    examiner = Examiner(one_slot(), limits, window, summarises=True)
    steps, readings = StepTable(), Buffer.empty(np.float64, 2 * len(limits.columns))
    steps.add(
        describe_readings, np.concatenate(list(_summaries_at(examiner, dataset, windows["last"]))), limits, readings
    )
    steps.run()
    return readings.rows


def _summaries_at(examiner: Examiner, dataset: Dataset, last_rows: Array) -> Iterator[Array]:
    steps, buffers = StepTable(), PieceBuffers(dataset.rows.numbers[0].shape[1], ())
    ending, progress = Buffer.empty(WINDOW), np.zeros(1, PROGRESS)
    summaries = examiner.add_examining(steps, buffers, ending, progress).summaries
    examiner.add_finishing(steps, buffers, progress)
    first = 0
    for piece in dataset.pieces(_PIECE_ROWS):
        start, end = np.searchsorted(last_rows, [first, first + piece.rows.count])
        windows = np.zeros(end - start, WINDOW)
        windows["last"] = last_rows[start:end]
        buffers.set(piece)
        ending.rows, progress["seen"] = windows, first
        steps.run()
        yield summaries.copy()
        first += piece.rows.count


def _greatest_distance(profile: Profile, changes: Array) -> float:
    return float(np.fmax.reduce(profile.distances(changes), initial=0.0))


def _no_range(count: int) -> Array:
    return np.repeat([[np.inf], [-np.inf]], count, axis=1)


def _range_of(values: Array) -> Array:
    """The least and the greatest finite value of each column."""
    columns = np.ascontiguousarray(values.T)
    finite = np.isfinite(columns)
    if finite.all():
        return np.array([columns.min(axis=1, initial=np.inf), columns.max(axis=1, initial=-np.inf)])
    return np.array(
        [columns.min(axis=1, initial=np.inf, where=finite), columns.max(axis=1, initial=-np.inf, where=finite)]
    )


def _union(first: Array, second: Array) -> Array:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])
