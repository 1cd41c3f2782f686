"""The steps of `resample`.

A position is a time in periods of the grid, from a point near the start of the key's latest rows. A knot is the mean of
a column's readings of one instant. Knots that are close enough to interpolate between make a curve.
"""

from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Doubles2, Doubles3, Flags, Longs, Of, Out, inline
from framefold._support.kernels.records import Record, record_at
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.transforms.corners import DENSE, EVEN, PHASES, TAPS, corrections
from framefold.parts import END_OF_RUN, Array
from framefold.parts.buffers import RowBuffers, TransformedBuffers, longs
from framefold.parts.compiled import StateArrays, state_start
from framefold.parts.time_grid import TimeGrid, time_of_point

REACH = 7.0
"""The most periods between two knots of one curve."""
_USUAL_INTERVALS = 3.0
"""How many of its usual intervals a column may be silent for."""
_LONGEST_FILL = 100.0
"""The most periods of silence that are filled, unless `max_gap` is set."""
_AFTER = TAPS // 2
_RING = 16
"""More than the points that can be unfinished: those within `REACH` of the latest knot, and `_AFTER` either side."""
_UNSEEN, _IN_CURVE, _STOPPED = range(3)

_KEY = np.dtype(
    [
        ("is_started", np.int64),
        ("origin_time", np.int64),  # of position 0
        ("latest", np.float64),  # the position of the latest reading
        ("point", np.int64),  # the next to give
        ("point_time", np.int64),
    ]
)
"""A key's state has this, and then a `_COLUMN` for each number of a row."""
_COLUMN = np.dtype(
    [
        ("total", np.float64),  # of the readings at the key's latest position
        ("readings", np.int64),
        ("status", np.int64),
        ("first_point", np.int64),  # of the curve
        ("usual_interval", np.float64),  # 0 until there are two knots
        # The latest knot, and the line that leads to it:
        ("position", np.float64),
        ("value", np.float64),
        ("interval", np.float64),
        ("slope", np.float64),
        ("points", np.float64, _RING),  # the unfinished ones, as a ring
    ]
)
_KEY_SIZE, _COLUMN_SIZE = _KEY.itemsize // 8, _COLUMN.itemsize // 8
_PROGRESS = np.dtype([("taken", np.int64), ("given", np.int64), ("lacking", np.int64)])
_ROUNDING = np.dtype([("position", np.float64), ("evenness", np.float64), ("corrections", np.float64, TAPS)])
"""The corrections for the latest corner. They are kept because the other columns of a row mostly need the same ones."""


class Settings(NamedTuple):
    grid: TimeGrid
    period: float
    """In nanoseconds."""
    max_gap: float
    """In periods, or 0 to follow the readings."""


class _Filter(NamedTuple):
    table: Doubles3
    rounding: Annotated[Array, Of(_ROUNDING)]


class _Taken(NamedTuple):
    numbers: Doubles2
    times: Longs


class _Room(NamedTuple):
    numbers: Grows[Doubles2]
    source: Grows[Longs]
    times: Grows[Longs]
    watermarks: Grows[Longs]


def state_size(width: int) -> int:
    return _KEY_SIZE + width * _COLUMN_SIZE


def add_steps(steps: StepTable, rows: RowBuffers, settings: Settings, is_held: Array) -> TransformedBuffers:
    given = TransformedBuffers(Buffer.empty(np.float64, len(is_held)), (), longs(), longs(), longs())
    low_pass = _Filter(corrections(), np.full(1, np.nan, _ROUNDING))
    with steps.loop(_resample, rows, rows, settings, is_held, low_pass, np.zeros(1, _PROGRESS), given):
        pass
    return given


@inline
def _column_at(keys: StateArrays, start: int, place: int) -> Record:
    return record_at(keys.state, start + _KEY_SIZE + place * _COLUMN_SIZE, _COLUMN)


@inline
def _position_of(time: int, origin_time: int, settings: Settings) -> float:
    position = np.float64(np.uint64(time - origin_time)) / settings.period if time > origin_time else 0.0
    if settings.grid.points > 1 and abs(position - np.rint(position)) * settings.period < 1:
        return np.rint(position)  # type: ignore[no-any-return]  # as near to the point as whole nanoseconds come
    return position


@inline
def _held_value(column: Record, point: int, is_held: bool, max_gap: float) -> float:
    """For a point after the latest knot."""
    is_fresh = point - column.position <= max(_USUAL_INTERVALS * column.usual_interval, max_gap)
    is_known = column.status != _UNSEEN and (is_held or is_fresh or column.usual_interval == 0)
    return column.value if is_known else np.nan


@inline
def _round_corner(column: Record, low_pass: _Filter, next_slope: float, next_interval: float) -> None:
    """At the latest knot. Beyond either end of a curve, the line is level and the interval is 0."""
    evenness = min((column.interval or next_interval) * (next_interval or column.interval), 1.0)
    below = np.int64(np.floor(column.position))
    rounding = low_pass.rounding[0]
    if rounding.position != column.position or rounding.evenness != evenness:
        rounding.position = column.position
        rounding.evenness = evenness
        place = (column.position - below) * PHASES
        phase = np.int64(place) & (PHASES - 1)
        share = place - phase
        table = low_pass.table
        for tap in range(TAPS):
            dense = table[phase, DENSE, tap] * (1 - share) + table[phase + 1, DENSE, tap] * share
            even = table[phase, EVEN, tap] * (1 - share) + table[phase + 1, EVEN, tap] * share
            rounding.corrections[tap] = dense * (1 - evenness) + even * evenness
    bend = next_slope - column.slope
    first_point = column.first_point
    for tap in range(TAPS):
        point = below + 1 - _AFTER + tap
        if point >= first_point:
            column.points[point & (_RING - 1)] += bend * rounding.corrections[tap]


@inline
def _add_knot(column: Record, key: Record, low_pass: _Filter, is_held: bool, max_gap: float) -> None:
    """From the readings at the key's latest position."""
    value = column.total / column.readings if column.readings > 1 else column.total
    position = key.latest
    interval = position - column.position
    column.readings = 0
    if column.status == _IN_CURVE and interval <= 0:
        return
    if column.status == _IN_CURVE and interval <= REACH:
        slope = (value - column.value) / interval
        _round_corner(column, low_pass, slope, interval)
        for point in range(np.int64(np.floor(column.position)) + 1, np.int64(np.floor(position)) + 1):
            column.points[point & (_RING - 1)] += value - slope * (position - point)
        column.slope = slope
        column.interval = interval
    else:
        for point in range(key.point, key.point + _RING):
            if point >= position:
                column.points[point & (_RING - 1)] = value if point == position else 0.0
            elif point > column.position or column.status == _UNSEEN:
                column.points[point & (_RING - 1)] = _held_value(column, point, is_held, max_gap)
        column.first_point = np.int64(np.ceil(position))
        column.slope = 0.0
        column.interval = 0.0
    if column.status != _UNSEEN:
        usual = column.usual_interval or interval  # which one silence, or one repeat, can only double or halve
        column.usual_interval = max(min(max(interval, usual / 2), 2 * usual), 1.0)
    column.status = _STOPPED if is_held else _IN_CURVE
    column.position = position
    column.value = value


@inline
def _move_on(keys: StateArrays, start: int, now: float, is_held: Flags, low_pass: _Filter, max_gap: float) -> float:
    """Take it that no more readings come before a position. Gives the position up to which points are finished."""
    key = record_at(keys.state, start, _KEY)
    reach = min(REACH, max_gap or REACH)
    finished = np.inf
    for place in range(len(is_held)):
        column = _column_at(keys, start, place)
        if column.readings:
            _add_knot(column, key, low_pass, is_held[place], max_gap)
        if column.status == _IN_CURVE and now - column.position > reach:
            _round_corner(column, low_pass, 0.0, 0.0)
            column.status = _STOPPED
        if column.status == _IN_CURVE:
            finished = min(finished, column.position - _AFTER)
    return finished


@inline
def _is_gap(keys: StateArrays, start: int, silence: float, width: int, max_gap: float) -> bool:
    """Whether a key's silence is too long to fill. By default that is so if it is unusual for its fastest column."""
    if max_gap or silence <= REACH:
        return silence > (max_gap or REACH)
    fastest = np.inf
    for place in range(width):
        fastest = min(fastest, _column_at(keys, start, place).usual_interval or np.inf)
    return fastest == np.inf or silence > _LONGEST_FILL or silence > _USUAL_INTERVALS * fastest


@inline
def _start_after_gap(keys: StateArrays, start: int, time: int, width: int, settings: Settings) -> None:
    """Count positions from near a time, so that they stay precise, and skip the points before it."""
    key = record_at(keys.state, start, _KEY)
    origin_time = time - time % settings.grid.cycle
    shift = _position_of(origin_time, key.origin_time, settings)
    for place in range(width):
        _column_at(keys, start, place).position -= shift
    key.is_started = 1
    key.origin_time = origin_time
    key.latest = _position_of(time, origin_time, settings)
    key.point = np.int64(np.ceil(key.latest))
    key.point_time = origin_time + time_of_point(settings.grid, key.point)


@step
def _resample(
    taken: _Taken,
    keys: StateArrays,
    settings: Settings,
    is_held: Flags,
    low_pass: _Filter,
    progresses: Out[Annotated[Array, Of(_PROGRESS)]],
    room: _Room,
) -> bool:
    """True if it stopped for want of room, and must be run again."""
    progress = progresses[0]
    count = progress.given + max(progress.lacking, progress.given, len(taken.times)) + _RING
    numbers = resized(room.numbers, count)
    source = resized(room.source, count)
    times = resized(room.times, count)
    watermarks = resized(room.watermarks, len(taken.times))
    width = len(is_held)
    most_filled = max(settings.max_gap, _LONGEST_FILL)
    given = progress.given
    for row in range(progress.taken, len(taken.times)):
        time = taken.times[row]
        start = state_start(keys, row)
        key = record_at(keys.state, start, _KEY)
        if not -2 < key.latest - key.point < _RING or abs(key.latest) > 2.0**53:  # only in a damaged snapshot
            key.is_started = 0
        has_readings = False
        for place in range(width):
            has_readings |= np.isfinite(taken.numbers[row, place])
        now = np.inf if time == END_OF_RUN else _position_of(time, key.origin_time, settings)

        is_gap = not key.is_started
        if key.is_started and now > key.latest:
            most_given = np.int64(min(now - key.latest, most_filled)) + _RING + 1
            if given + most_given > count:
                progress.taken = row
                progress.given = given
                progress.lacking = most_given
                return True
            finished = _move_on(keys, start, now, is_held, low_pass, settings.max_gap)
            is_gap = _is_gap(keys, start, now - key.latest, width, settings.max_gap)
            if is_gap or not has_readings:  # a silence is filled only once it has ended
                finished = min(finished, key.latest)
            while key.point <= finished and key.point < now:
                for place in range(width):
                    column = _column_at(keys, start, place)
                    if column.status != _UNSEEN and key.point <= column.position:
                        numbers[given, place] = column.points[key.point & (_RING - 1)]
                    else:
                        numbers[given, place] = _held_value(column, key.point, is_held[place], settings.max_gap)
                    column.points[key.point & (_RING - 1)] = 0.0
                source[given] = row
                times[given] = key.point_time
                given += 1
                key.point += 1
                key.point_time = key.origin_time + time_of_point(settings.grid, key.point)

        if has_readings:
            if is_gap:
                _start_after_gap(keys, start, time, width, settings)
            else:
                key.latest = max(key.latest, now)
            for place in range(width):
                reading = taken.numbers[row, place]
                if np.isfinite(reading):
                    column = _column_at(keys, start, place)
                    is_first = not column.readings or is_held[place]
                    column.total = reading if is_first else column.total + reading
                    column.readings = 1 if is_first else column.readings + 1
        watermarks[row] = time if is_gap and not has_readings else min(time, key.point_time)
    resized(room.numbers, given)
    resized(room.source, given)
    resized(room.times, given)
    progress.taken = 0
    progress.given = 0
    progress.lacking = 0
    return False
