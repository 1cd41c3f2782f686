"""Running sums over each key's latest readings.

Samples are added to the half span that is `filling`, eight columns at a time. When it is full it becomes a table,
which has a row for every column, then for every sensor, and lastly one for the intervals between samples.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Floats2, Ints, Of, inline, lanes
from framefold._support.kernels.powers import log2
from framefold._support.steps import Grows, resized, step
from framefold.engine.slots import record
from framefold.parts import Array
from framefold.pipeline.input_check.profile import LANES, WILDEST, Bounds, Limits, Picks

COUNT, TOTAL, FAR, STEPS, CHANGE = range(5)
"""A table's sums: of samples, of their values and of the far ones, and for a column also of steps and their log₂."""
SIZES, SIZE, FAR_SIZES, INTERVALS, LAST, STILL, FIELDS = range(5, 12)
"""What `filling` has besides: the sums of each sensor's sizes; those of the intervals; each column's last
sample; and how many in a row have been equal to that."""
HALF, SPAN = range(2)
"""A key's tables: of the last half span and, only if it is summarised, of the last whole one."""
KEY = record(
    "samples",  # in the half span that is filling
    "has_span",  # whether the run has filled a half yet
    "ended",  # whether its run has, so that the next sample starts the sums again
    "last_time",  # of the last sample
    "rows_since",  # how many rows after that one the next sample comes
    "turned_spans",  # for how many more spans a column may count as turned over without plain evidence
    "earlier_fault",  # the run's latest fault, which a long window may still reach back to
    "sound_samples",  # how many there have been in the halves since that fault
    "fault first end amount",  # the latest finding
)
_MOST_SAMPLES = 2**16
_FARTHEST = 1e15


class KeyState(NamedTuple):
    """Each array has a row for each slot."""

    skips: Ints
    """How many rows come before the next sample. It lies apart, as most rows touch nothing else."""
    keys: Annotated[Array, Of(KEY)]
    filling: Annotated[Array, Of(np.float32, 3)]
    tables: Annotated[Array, Of(np.float32, 4)]


@inline
def start_run(state: KeyState, slot: int) -> None:
    key = state.keys[slot]
    key.samples = key.has_span = key.ended = key.fault = key.earlier_fault = key.turned_spans = 0
    _scale(state.filling[slot], FIELDS, 0.0)
    tables = state.tables[slot]
    for part in range(len(tables)):
        for row in range(tables.shape[1]):
            for field in range(5):
                tables[part, row, field] = 0.0


@inline
def _scale(filling: Floats2, fields: int, factor: float) -> None:
    for start in range(0, fields * filling.shape[1], LANES):
        sums = lanes.load_eight(filling, start)
        lanes.store(filling, start, lanes.multiply(sums, lanes.fill(sums, factor)) if factor else lanes.fill(sums, 0))


@inline
def _scaled(readings: Doubles, picks: Picks, index: int) -> Any:
    """Eight picks of a row. One that is not finite gives NaN."""
    picked = lanes.gather_eight(readings, picks.places, index)
    centred = lanes.subtract(picked, lanes.load_eight(picks.centres, index))
    return lanes.fma(centred, lanes.load_eight(picks.scales, index), lanes.subtract(picked, picked))


@inline
def _squared_sizes(readings: Doubles, picks: Picks, first: int) -> Any:
    """Of eight sensors. NaN for one that has no reading at all."""
    zero = lanes.fill(lanes.load_eight(picks.scales, 0), 0)
    squares, unless_any = zero, lanes.fill(zero, np.nan)
    for axis in range(1, len(picks.places)):
        index = axis * picks.places.shape[1] + first
        along = _scaled(readings, picks, index)
        square = lanes.fma(along, along, lanes.fill(zero, 1e-9))  # positive, unless it is missing
        squares = lanes.add(squares, lanes.if_less(zero, square, square, lanes.load_eight(picks.stand_ins, index)))
        unless_any = lanes.if_less(zero, square, zero, unless_any)
    return lanes.add(squares, unless_any)


@inline
def add_sample(state: KeyState, slot: int, readings: Doubles, time: int, limits: Limits) -> None:
    key, filling, picks = state.keys[slot], state.filling[slot], limits.picks
    for first in range(0, len(limits.columns), LANES):
        _add_levels(filling, first, lanes.to_float32(_scaled(readings, picks, first)), limits.bounds)
    for first in range(0, len(limits.sensors), LANES):
        _add_sizes(filling, first, lanes.to_float32(_squared_sizes(readings, picks, first)), limits.bounds)

    sampling = limits.sampling[0]
    if sampling.usual_interval and (key.samples or key.has_span):
        interval = max(0.0, min(float(time) - float(key.last_time), sampling.longest_interval))
        filling[INTERVALS, COUNT] += key.rows_since / sampling.stride
        filling[INTERVALS, TOTAL] += interval / sampling.usual_interval
    key.last_time = time
    key.samples += 1
    if key.samples >= _MOST_SAMPLES:
        _scale(filling, LAST, 0.5)  # float32 would stop counting in an endless run
        key.samples //= 2


@inline
def _get(array: Floats2, row: int, first: int) -> Any:
    return lanes.load_eight(array, row * array.shape[1] + first)


@inline
def _put(array: Floats2, row: int, first: int, values: Any) -> None:
    lanes.store(array, row * array.shape[1] + first, values)


@inline
def _add_where(filling: Floats2, field: int, first: int, flags: Any, values: Any) -> None:
    zero = lanes.fill(flags, 0)
    _put(filling, field, first, lanes.add(_get(filling, field, first), lanes.if_less(zero, flags, values, zero)))


@inline
def _outside(values: Any, low: Any, high: Any) -> Any:
    one = lanes.fill(values, 1)
    return lanes.if_less(values, low, one, lanes.if_less(high, values, one, lanes.fill(values, 0)))


@inline
def is_ordinary(readings: Doubles, limits: Limits) -> bool:
    """Whether a lone sample is sure to show no fault. Most are, and this is far quicker than examining one."""
    bounds, is_outside = limits.bounds, False
    for first in range(0, len(limits.columns), LANES):
        level = lanes.to_float32(_scaled(readings, limits.picks, first))
        low, high = _get(bounds, Bounds.ORDINARY_LOW, first), _get(bounds, Bounds.ORDINARY_HIGH, first)
        is_outside |= lanes.any_positive(_outside(level, low, high))
    for first in range(0, len(limits.sensors), LANES):
        squares = lanes.to_float32(_squared_sizes(readings, limits.picks, first))
        low, high = _get(bounds, Bounds.ORDINARY_LOW_SQUARE, first), _get(bounds, Bounds.ORDINARY_HIGH_SQUARE, first)
        is_outside |= lanes.any_positive(_outside(lanes.add(squares, lanes.fill(squares, 1)), low, high))
    return not is_outside


@inline
def _add_levels(filling: Floats2, first: int, level: Any, bounds: Floats2) -> None:
    zero, one = lanes.fill(level, 0), lanes.fill(level, 1)
    level = lanes.maximum(lanes.fill(level, -_FARTHEST), lanes.minimum(lanes.fill(level, _FARTHEST), level))
    present = lanes.if_less(level, lanes.fill(level, np.inf), one, zero)
    within_reach = lanes.minimum(_get(bounds, Bounds.HIGHEST, first), level)
    within_reach = lanes.maximum(_get(bounds, Bounds.LOWEST, first), within_reach)
    is_far = _outside(level, _get(bounds, Bounds.FAR_LOW, first), _get(bounds, Bounds.FAR_HIGH, first))
    _add_where(filling, COUNT, first, present, one)
    _add_where(filling, TOTAL, first, present, within_reach)
    _add_where(filling, FAR, first, is_far, one)

    last, still = _get(filling, LAST, first), _get(filling, STILL, first)
    step = lanes.maximum(lanes.subtract(level, last), lanes.subtract(last, level))
    change = log2(lanes.add(step, _get(bounds, Bounds.LEAST_STEP, first)))
    change = lanes.add(lanes.minimum(change, lanes.fill(level, WILDEST)), _get(bounds, Bounds.LOG_RANGE, first))
    has_step = lanes.multiply(present, still)
    _add_where(filling, STEPS, first, has_step, one)
    _add_where(filling, CHANGE, first, has_step, change)
    still_now = lanes.if_less(zero, step, one, lanes.add(still, one))
    _put(filling, STILL, first, lanes.if_less(zero, present, still_now, still))
    _put(filling, LAST, first, lanes.if_less(zero, present, level, last))


@inline
def _add_sizes(filling: Floats2, first: int, squares: Any, bounds: Floats2) -> None:
    squares = lanes.minimum(lanes.fill(squares, _FARTHEST**2), lanes.add(squares, lanes.fill(squares, 1)))
    size = lanes.fma(log2(squares), lanes.fill(squares, 0.5), _get(bounds, Bounds.LEAST_SIZE, first))
    _add_where(filling, SIZES, first, squares, lanes.fill(squares, 1))  # NaN is no flag
    _add_where(filling, SIZE, first, squares, lanes.minimum(size, _get(bounds, Bounds.TOP_SIZE, first)))
    is_far = _outside(size, _get(bounds, Bounds.LOW_SIZE, first), _get(bounds, Bounds.HIGH_SIZE, first))
    _add_where(filling, FAR_SIZES, first, squares, is_far)


@inline
def tabulate(filling: Floats2, columns: int, table: Floats2) -> None:
    for c in range(columns):
        for field in range(5):
            table[c, field] = filling[field, c]
    for s in range(len(table) - columns - 1):
        table[columns + s, COUNT] = filling[SIZES, s]
        table[columns + s, TOTAL] = filling[SIZE, s]
        table[columns + s, FAR] = filling[FAR_SIZES, s]
    for field in range(3):
        table[len(table) - 1, field] = filling[INTERVALS, field]


@inline
def end_half(state: KeyState, slot: int, columns: int, span: Floats2) -> None:
    """Write the table of the `span` that this half completes."""
    tables = state.tables[slot]
    tabulate(state.filling[slot], columns, span)
    _scale(state.filling[slot], LAST, 0.0)
    for row in range(len(span)):
        for field in range(5 if row < columns else 3):
            earlier = tables[HALF, row, field]
            tables[HALF, row, field] = span[row, field]
            span[row, field] += earlier
            if len(tables) > SPAN:
                tables[SPAN, row, field] = span[row, field]
    state.keys[slot].samples = 0
    state.keys[slot].has_span = 1


class Summaries(NamedTuple):
    """The latest readings of each window's key. NaN stands where there were none. Intervals are over the usual one."""

    samples: Array
    levels: Array
    changes: Array
    sizes: Array
    intervals: Array

    @classmethod
    def of(cls, table: Array, limits: Limits) -> "Summaries":
        """From the rows that `write_summary` wrote."""
        columns = len(limits.columns)
        means, changes = table[:, 1:-columns], table[:, -columns:]
        return cls(table[:, 0], means[:, :columns], changes, means[:, columns:-1], means[:, -1])


def summary_width(limits: Limits) -> int:
    return 2 + 2 * len(limits.columns) + len(limits.sensors)


@inline
def write_summary(state: KeyState, slot: int, columns: int, filling: Floats2, summary: Doubles) -> None:
    """The number of samples, each row's mean, and each column's change: over the last span and all since."""
    span = state.tables[slot, SPAN]
    tabulate(state.filling[slot], columns, filling)
    summary[0] = 0.0
    for row in range(len(span)):
        count = span[row, COUNT] + filling[row, COUNT]
        summary[0] = max(summary[0], count)
        summary[1 + row] = (span[row, TOTAL] + filling[row, TOTAL]) / count
    for c in range(columns):
        summary[1 + len(span) + c] = (span[c, CHANGE] + filling[c, CHANGE]) / (span[c, STEPS] + filling[c, STEPS])


@step
def describe_readings(summaries: Doubles2, limits: Limits, results: Grows[Doubles2]) -> None:
    """Some summaries as rules get them: each column's level in its own units, and then its change."""
    readings = resized(results, len(summaries))
    columns = len(limits.columns)
    for i in range(len(summaries)):
        for c in range(columns):
            readings[i, c] = summaries[i, 1 + c] / limits.columns[c].scale + limits.columns[c].centre
            readings[i, columns + c] = summaries[i, summaries.shape[1] - columns + c]
