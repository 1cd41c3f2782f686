"""Each key's clock: whether a row is on time, is late, or shows that the clock must start again."""

from typing import Annotated, NamedTuple

from framefold._support.kernels import Longs, Of, inline
from framefold.engine.causes import LATE, REPEAT, TAKEN, TOO_OLD
from framefold.engine.slots import Record, record, typed
from framefold.parts import Array
from framefold.parts.durations import LONGEST, NANOSECONDS

LATEST = 2**63 - 2**59
"""Times are nanoseconds within this of 1970, from 1696 to 2243, so that adding durations cannot overflow."""
NO_TIME = -LATEST - 1

RESTART, OUTLIER = 254, 255
"""Two more verdicts, for a row that is taken though it is behind its key's time, and starts a new run.

RESTART: the device's clock has gone back. OUTLIER: the key's newest time was a lone one, far in the future.
"""

# A lone time is an outlier if it leads the next row by this many of the key's usual intervals, and by this long.
_OUTLIER_INTERVALS = 20
_OUTLIER_LEAD = NANOSECONDS["s"]
_OUTLIER_LEAD_AT_START = 30 * NANOSECONDS["m"]
"""For a key whose interval is not known yet."""
_CALM_INTERVALS = 16
"""A key with no late row for this long is taken to send its rows in order."""
_LONGEST_BACKLOG = NANOSECONDS["d"]
"""Late rows within a jump of up to this may well be a backlog from an outage."""
PATIENCE = typed(32)
"""How many rows may come in order behind a key's watermark, with no other between, before its clock follows them."""

CLOCK = record(
    "arrival",  # the number of the key's last row, among all that have arrived
    "known",  # whether there is anything to remember of the key; if not, it is freed
    "running",  # whether a run is open
    "newest",  # the latest time taken
    "second_newest",  # the latest other time that has come, or NO_TIME
    "interval",  # a moving average of the steps of `second_newest`, or 0
    "rows",  # how many have been taken
    "before_jump",  # the two ends of the latest long step forward. The key's first time is one, from NO_TIME
    "after_jump",
    "stragglers",  # how many late rows have come in a row, each later than the one before
    "last_straggler",  # the time of the latest, or NO_TIME
    "floor",  # earlier times are ruled out, whatever the lateness
    "last_sample",  # the latest time passed on
    "heap",  # during a call, the root of the key's waiting rows
)
Clocks = Annotated[Array, Of(CLOCK)]


class Timing(NamedTuple):
    """Durations are nanoseconds, and 0 where the recipe has none."""

    lateness: int
    gap: int
    reset: int
    grain: int
    """Windows by time end only on multiples of this."""
    most_waiting: int
    floor: Longs
    """One number: what `advance` has ruled out for every key."""


@inline
def watermark(clock: Record, timing: Timing) -> int:
    """No row before this time is taken any more."""
    return int(max(clock.newest - timing.lateness, clock.floor))


@inline
def time_reached(clock: Record, timing: Timing) -> int:
    return int(max(clock.newest, clock.floor) if clock.known else timing.floor[0])


@inline
def _newest_is_outlier(clock: Record, time: int, timing: Timing) -> bool:
    """Whether a row is late only because of the key's newest time, and that lies far ahead of all the others."""
    if time < clock.second_newest - timing.lateness:
        return False
    usual = float(clock.interval)  # in floats, as two times can be further apart than an int64 holds
    step = 0.0 if clock.second_newest == NO_TIME else float(time) - float(clock.second_newest)
    lead = float(clock.newest - timing.lateness) - float(time)
    # A step of two intervals suggests that the newest row belonged in between, and was given a wrong time.
    took_a_place = 1.5 * usual < step < 2.5 * usual
    is_calm = clock.last_straggler < time - _CALM_INTERVALS * usual
    if took_a_place and is_calm and lead > usual:
        return True
    interval = max(usual, step)
    return lead > (max(_OUTLIER_INTERVALS * interval, _OUTLIER_LEAD) if interval else _OUTLIER_LEAD_AT_START)


@inline
def _undoes_jump(clock: Record, time: int, timing: Timing) -> bool:
    """Whether a row comes just when it would have, had the key's clock never made its latest jump."""
    margin = _OUTLIER_INTERVALS * float(clock.interval)
    step = float(time) - float(clock.before_jump) - (float(clock.newest) - float(clock.after_jump))
    lead = float(clock.after_jump - timing.lateness) - float(time)
    left_places_empty = 1.25 * clock.interval < step < margin  # a straggler from before a silence leaves none
    return bool(not clock.stragglers and left_places_empty and lead > max(margin, _OUTLIER_LEAD))


@inline
def comes_back(clock: Record, time: int, timing: Timing) -> bool:
    """Whether a row shows that the key's latest times were in the future."""
    return _newest_is_outlier(clock, time, timing) or _undoes_jump(clock, time, timing)


@inline
def lies_in_jump(clock: Record, time: int) -> bool:
    return bool(clock.before_jump < time < clock.after_jump)


@inline
def keeps_coming(clock: Record, time: int, patience: int) -> bool:
    """Whether a row behind the watermark goes on from so many others, that the key's clock must be what is wrong."""
    return bool(clock.stragglers >= patience and time > clock.last_straggler and time >= clock.floor)


@inline
def judge_time(clock: Record, time: int, timing: Timing) -> int:
    """TAKEN, LATE, RESTART or OUTLIER."""
    if time >= (watermark(clock, timing) if clock.known else timing.floor[0]):
        return TAKEN
    if clock.known and time >= clock.floor:
        if _newest_is_outlier(clock, time, timing):
            return OUTLIER
        # Rows that are sent again keep coming too, but at times that the key has had, and no more than it has had.
        jumped_far = clock.after_jump > clock.before_jump + _LONGEST_BACKLOG
        were_skipped = lies_in_jump(clock, clock.last_straggler) and lies_in_jump(clock, time)
        are_new = (jumped_far and were_skipped) or clock.stragglers >= clock.rows
        if _undoes_jump(clock, time, timing) or (are_new and keeps_coming(clock, time, PATIENCE)):
            return RESTART
    if timing.reset and time < time_reached(clock, timing) - timing.reset:
        return RESTART
    return LATE


@inline
def start_clock(clock: Record, time: int, timing: Timing) -> None:
    floor = max(clock.floor, timing.floor[0]) if clock.known else timing.floor[0]
    clock.rows = clock.rows if clock.known else 0
    clock.known = 1
    clock.newest = time
    clock.second_newest = NO_TIME
    clock.interval = 0
    clock.before_jump = NO_TIME
    clock.after_jump = time
    clock.last_straggler = NO_TIME
    clock.floor = floor if time >= floor else -LATEST


@inline
def _forget_outlier(clock: Record, time: int) -> None:
    """Go back to the time before the outlier. Rows that were late then still are."""
    clock.newest = max(clock.second_newest, time)
    clock.second_newest = clock.newest  # else a log in reverse order would be nothing but outliers
    clock.after_jump = min(clock.after_jump, clock.newest)


@inline
def note_time(clock: Record, time: int) -> None:
    """Note the time of a row that is taken or late. A late one can only be the second newest."""
    if time > clock.newest:
        # The step to `newest` counts only now that a later row has borne it out.
        if clock.second_newest != NO_TIME:
            step = min(clock.newest, clock.second_newest + LONGEST) - clock.second_newest
            if clock.interval:
                step = min(step, 4 * clock.interval)  # so that one silence moves the average little
                clock.interval += (step - clock.interval) >> 3
            else:
                clock.interval = step
        if (time >> 4) - (clock.newest >> 4) > clock.interval:  # 16 intervals, in a way that cannot overflow
            if clock.after_jump != clock.newest:  # two jumps in a row are one
                clock.before_jump = clock.newest
            clock.after_jump = time
        clock.second_newest = clock.newest
        clock.newest = time
    elif clock.second_newest < time < clock.newest:
        clock.second_newest = time


@inline
def note_refused(clock: Record, time: int, verdict: int, timing: Timing) -> None:
    """Note a row that is not taken."""
    if verdict == REPEAT:
        clock.stragglers = 0
    if verdict not in (LATE, TOO_OLD) or not clock.known or time >= clock.newest:
        return
    if verdict == LATE:
        note_time(clock, time)
    if not clock.stragglers or time < clock.last_straggler - timing.lateness:
        clock.stragglers = 1
        clock.last_straggler = time
    elif time > clock.last_straggler:
        clock.stragglers += 1
        clock.last_straggler = time


@inline
def note_taken(clock: Record, time: int, verdict: int, timing: Timing) -> None:
    if verdict == OUTLIER:
        _forget_outlier(clock, time)
    elif verdict == RESTART or not clock.known:
        start_clock(clock, time, timing)
    else:
        note_time(clock, time)
    clock.rows += 1
    clock.stragglers = 0


@inline
def continues_run(clock: Record, time: int, timing: Timing) -> bool:
    """Whether a row simply goes on with its key's run, as most do. Only for a stream with no lateness."""
    in_order = clock.running and time >= clock.newest and time >= clock.floor
    return bool(in_order and (not timing.gap or time <= clock.last_sample + timing.gap))


@inline
def continue_run(clock: Record, time: int, span: int) -> None:
    """Take a row that `continues_run`."""
    note_time(clock, time)
    clock.rows += 1
    clock.stragglers = 0
    clock.last_sample = max(clock.last_sample, time + span)
