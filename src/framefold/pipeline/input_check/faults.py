"""Holding a key's sums against the limits, and saying what is wrong.

Every test allows for one wild reading among several, which is no reason to withhold a label.
"""

import math
from typing import Any

import numpy as np

from framefold._support.kernels import Doubles, Floats, Floats2, inline
from framefold.pipeline.input_check.profile import DISTANCE_MARGIN, Limits
from framefold.pipeline.input_check.summaries import CHANGE, COUNT, FAR, STEPS, TOTAL

SOUND, DEAD_SENSOR, WRONG_RATE, WRONG_SCALE, WRONG_ORIENTATION, OUT_OF_RANGE = range(6)
REASONS = ("dead_sensor", "wrong_rate", "wrong_scale", "wrong_orientation", "out_of_range")
"""The `reason` of a decision, for each fault in turn."""
PER_DOUBLING = 1024
"""A finding's `amount` is log₂ of a factor, times this."""
_LEAST_INTERVALS = 7  # between samples, to judge the rate by
_LEAST_STILL = 12  # equal samples in a row, to call a sensor dead
_SWEEPS = 12  # of Gauss-Seidel
_FEW_SAMPLES = 12  # among more, one wild reading moves the mean by less than the margin
_LEAST_SHIFT = 2.0  # doublings: a smaller shift of some columns is no change of units


def described(fault: int, column: str, amount: int) -> str:
    factor = 2.0 ** np.clip(amount / PER_DOUBLING, -60, 60)
    times = np.format_float_positional(factor, 2, fractional=False, trim="-")
    return {
        DEAD_SENSOR: f"{column} has stayed constant for longer than it ever did in training",
        WRONG_RATE: f"{column} shows about {times} times the sample rate of training",
        WRONG_SCALE: f"{column} is about {times} times its range in training",
        WRONG_ORIENTATION: f"{column} has the opposite sign to training, as when a sensor is turned over",
        OUT_OF_RANGE: f"{column} is far outside its range in training",
    }[fault]


@inline
def _found(finding: Any, fault: int, first: int, end: int, doublings: float) -> bool:
    finding.fault = fault
    finding.first = first
    finding.end = end
    finding.amount = np.int64(doublings * PER_DOUBLING)
    return True


@inline
def examine(sums: Floats2, still: Floats, limits: Limits, scratch: Doubles, finding: Any) -> None:
    """Replace the key's last `finding` with the first fault that is found. The surest signs are looked for first."""
    # Two faults are held on to until the readings are plainly sound again, so note what was found last time.
    turned = finding.first if finding.fault == WRONG_ORIENTATION and finding.turned_spans > 0 else -1
    was_scaled = finding.fault == WRONG_SCALE
    finding.fault = SOUND
    if _is_dead(still, limits, finding) or _has_wrong_rate(sums, limits, finding):
        return
    has_changes = _weigh_changes(sums, limits, scratch)
    shifted = has_changes and _has_shifted_columns(sums, limits, scratch, was_scaled, finding)
    if shifted and still[finding.first] + 1 >= sums[finding.first, COUNT] > 0:  # it does not move at all
        is_dead = still[finding.first] >= _LEAST_STILL
        finding.fault = DEAD_SENSOR if is_dead else SOUND
        shifted = has_changes = False
        if is_dead:
            return
    if _has_wrong_size(sums, still, limits, scratch, has_changes, shifted, finding):
        return
    if not shifted:
        _has_wrong_level(sums, limits, turned, finding)


@inline
def _is_dead(still: Floats, limits: Limits, finding: Any) -> bool:
    columns = limits.columns
    for first in range(len(columns)):
        if still[first] >= columns[first].dead_after:
            end = first + 1
            while end < len(columns) and still[end] >= columns[end].dead_after:
                end += 1
            return _found(finding, DEAD_SENSOR, first, end, 0.0)
    return False


@inline
def _has_wrong_rate(sums: Floats2, limits: Limits, finding: Any) -> bool:
    sampling, count, total = limits.sampling[0], sums[len(sums) - 1, COUNT], sums[len(sums) - 1, TOTAL]
    if count < max(_LEAST_INTERVALS, sampling.least - 1) or not total > 0:
        return False
    rate = math.log2(count / total)
    one_gap = sampling.longest_interval / sampling.usual_interval
    without_gap = math.log2(count / max(total - one_gap, 1e-9))
    if rate > sampling.high_rate or without_gap < sampling.low_rate:
        return _found(finding, WRONG_RATE, 0, 1, rate)
    return False


@inline
def _has_change(sums: Floats2, limits: Limits, c: int) -> bool:
    return bool(sums[c, STEPS] >= max(limits.sampling[0].least - 1, 1) and limits.columns[c].dead_after < np.inf)


@inline
def _weigh_changes(sums: Floats2, limits: Limits, weighted: Doubles) -> bool:
    """Write precision × (changes − their means). False if no column has enough steps, here or in training."""
    columns, lacking = limits.columns, 0
    if limits.sampling[0].distance == np.inf:
        return False
    for c in range(len(columns)):
        weighted[c] = 0.0
    for c in range(len(columns)):
        if _has_change(sums, limits, c):
            _add_column(limits, c, sums[c, CHANGE] / sums[c, STEPS] - columns[c].change, weighted)
        else:
            lacking += 1
    # A column that lacks a change is given the likeliest one, which makes its own entry 0, by Gauss-Seidel sweeps.
    for _ in range(_SWEEPS if 0 < lacking < len(columns) else 0):
        for c in range(len(columns)):
            if not _has_change(sums, limits, c):
                _add_column(limits, c, -weighted[c] / limits.precision[c, c], weighted)
    return lacking < len(columns)


@inline
def _add_column(limits: Limits, c: int, factor: float, weighted: Doubles) -> None:
    for other in range(len(weighted)):
        weighted[other] += limits.precision[c, other] * factor


@inline
def _shift(limits: Limits, weighted: Doubles, first: int, end: int) -> tuple[float, float]:
    """The common shift of these columns' changes that best explains them, and how much of the distance² it does."""
    along = stiffness = 0.0
    for c in range(first, end):
        along += weighted[c]
        for other in range(first, end):
            stiffness += limits.precision[c, other]
    return along / stiffness, along * along / stiffness


@inline
def _has_shifted_columns(sums: Floats2, limits: Limits, weighted: Doubles, was_scaled: bool, finding: Any) -> bool:
    """Whether one sensor or column moves far more, or far less, than the others would have it.

    A key that already had wrong units must come back within training itself, with no margin.
    """
    columns, squared = limits.columns, 0.0
    for c in range(len(columns)):
        if _has_change(sums, limits, c):
            squared += weighted[c] * (sums[c, CHANGE] / sums[c, STEPS] - columns[c].change)
    if not squared > (limits.sampling[0].distance / (DISTANCE_MARGIN if was_scaled else 1.0)) ** 2:
        return False
    best, best_first, best_end, best_shift = 0.0, 0, 0, 0.0
    for sensor in limits.sensors:
        for first in range(sensor.first, sensor.end):
            for end in (first + 1, min(first + 3, sensor.end), sensor.end):  # one axis, three, or all the rest
                if sensor.low > -np.inf and end - first == sensor.end - sensor.first:
                    continue  # its size would have shown other units
                shift, explained = _shift(limits, weighted, first, end)
                if explained > best:
                    best, best_first, best_end, best_shift = explained, first, end, shift
    return abs(best_shift) >= _LEAST_SHIFT and _found(finding, WRONG_SCALE, best_first, best_end, best_shift)


@inline
def _has_wrong_size(
    sums: Floats2, still: Floats, limits: Limits, weighted: Doubles, has_changes: bool, shifted: bool, finding: Any
) -> bool:
    for s in range(len(limits.sensors)):
        sensor, count = limits.sensors[s], sums[len(limits.columns) + s, COUNT]
        if not count:
            continue
        size = sums[len(limits.columns) + s, TOTAL] / count
        most_are_far = 2 * sums[len(limits.columns) + s, FAR] > count
        if count >= limits.sampling[0].least:
            is_wrong = most_are_far and not sensor.low <= size <= sensor.high
        else:
            is_wrong = most_are_far and size > sensor.high_reading
        if not is_wrong or (size < sensor.low and count <= still[sensor.first] < _LEAST_STILL):  # too soon to call dead
            continue
        if shifted and sensor.first <= finding.first and finding.end - finding.first < sensor.end - sensor.first:
            return True  # only some of the sensor's columns are at fault, and those have been found
        doublings = size - sensor.usual
        if has_changes and not sensor.steady:  # the other sensors tell what its size should have been
            shift = _shift(limits, weighted, sensor.first, sensor.end)[0]
            doublings = shift if shift * doublings > 0 else doublings
        return _found(finding, WRONG_SCALE, sensor.first, sensor.end, doublings)
    return False


@inline
def _has_wrong_level(sums: Floats2, limits: Limits, turned: int, finding: Any) -> bool:
    """Whether a column's level is turned over, or far out of range.

    Some postures look alike either way up. So the column that was `turned` last time stays so while its mirrored level
    fits, for up to as many spans as it was plainly turned. `finding.turned_spans` counts those.
    """
    for c in range(len(limits.columns)):
        column, count = limits.columns[c], sums[c, COUNT]
        if count and count >= limits.sampling[0].least:
            level = sums[c, TOTAL] / count
            mirrored = -level - 2 * column.centre * column.scale
            margin = column.margin + (column.reach / count if 1 < count < _FEW_SAMPLES else 0.0)
            is_outside = not column.low_level - margin <= level <= column.high_level + margin
            mirror_fits = column.low_level - column.margin / 4 <= mirrored <= column.high_level + column.margin / 4
            if mirror_fits and (is_outside or c == turned):
                finding.turned_spans += (1 if is_outside else -1) * finding.has_span
                return _found(finding, WRONG_ORIENTATION, c, c + 1, 0.0)
        if 2 * sums[c, FAR] > count:
            return _found(finding, OUT_OF_RANGE, c, c + 1, 0.0)
    return False
