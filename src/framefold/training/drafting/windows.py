"""The window that suits how long labels and runs last, and how fast rows come."""

import math
from typing import NamedTuple

import numpy as np

from framefold.parts import Array
from framefold.training.drafting.document import Choice, Table, duration
from framefold.training.drafting.pacing import SECOND, Pace
from framefold.training.drafting.roles import Roles
from framefold.training.drafting.timeline import Timeline

_LONGEST_SEQUENCE, _LONGEST_EVENT = 2000, 3 * SECOND
_USUAL_SIZE, _WIDEST_SIZE, _SLOW_SIZE = 128, 1024, 16
_USUAL_SPAN = 2.5 * SECOND
"""Of a window over a signal. It holds a few steps or turns of the hand."""
_SLOW_PERIOD = 5 * SECOND
_GAP_TICKS = 10


class DraftWindow(NamedTuple):
    table: Table
    rows: int
    """About how many a window has."""


def window_of(roles: Roles, timeline: Timeline, pace: Pace, from_files: bool) -> DraftWindow:
    """A stream that is a file has no end once it is live, so it gets a sliding window however short it is."""
    rows = max(int(_typical_stretch(roles, timeline, pace) * pace.rows_for_each), 1)
    if roles.end:
        return DraftWindow({"kind": Choice("sequence", "a decision for each series")}, rows)
    if rows < 4:
        reason = "the label changes from row to row" if roles.label else "a stream has only a few rows"
        return DraftWindow({"kind": Choice("row", reason)}, 1)
    is_one_event = rows <= _LONGEST_SEQUENCE and (
        not pace.period or pace.period >= SECOND or rows * pace.period <= _LONGEST_EVENT
    )
    if roles.keys and not from_files and roles.label and roles.label.fixed_by(roles.streams) and is_one_event:
        return DraftWindow(
            {"kind": Choice("sequence", "a decision for each key, as each is short and has one label")}, rows
        )
    size = max(min(_usual_size(pace), 2 ** int(math.log2(rows / 4))), 2)
    span = f", or {float(f'{size * pace.period / SECOND:.3g}'):,.10g} s" if pace.period else ""
    table = {
        "kind": Choice("sliding", "the recording is continuous"),
        "size": Choice(size, f"rows{span}; a {'label' if roles.label else 'run'} lasts about {rows:,} rows"),
        "hop": Choice(size // 2, "windows overlap by half"),
    }
    if pace.tick and pace.period:
        gap = math.ceil(max(size * pace.period, _GAP_TICKS * pace.tick) / SECOND) * SECOND
        if count := int(np.count_nonzero(_gaps(timeline, gap))):
            table["max_gap"] = Choice(duration(gap), f"no window spans a longer silence; {count:,} seen")
    return DraftWindow(table, size)


def is_signal(pace: Pace) -> bool:
    """Whether rows come fast enough for their order to have a shape. With no times, they are taken to."""
    return pace.period is None or pace.period < _SLOW_PERIOD


def _usual_size(pace: Pace) -> int:
    if pace.period is None:
        return _USUAL_SIZE
    return int(np.clip(2 ** round(math.log2(_USUAL_SPAN / pace.period)), _SLOW_SIZE, _WIDEST_SIZE))


def _gaps(timeline: Timeline, longest: float) -> Array:
    assert timeline.times is not None
    gaps: Array = timeline.follows & (np.diff(timeline.times) > longest)
    return gaps


def _typical_stretch(roles: Roles, timeline: Timeline, pace: Pace) -> float:
    """For how many rows a label lasts within a run. The median is over rows, so that flickers count little."""
    breaks = ~timeline.follows
    if pace.tick and pace.period:
        breaks |= _gaps(timeline, max(_usual_size(pace) * pace.period, _GAP_TICKS * pace.tick))
    labels = roles.label.codes[timeline.order] if roles.label else np.zeros(roles.rows, np.int32)
    starts = np.flatnonzero(np.append(True, breaks | (np.diff(labels) != 0)))
    lengths = np.diff(starts, append=roles.rows)[labels[starts] >= 0]
    return float(np.median(np.repeat(lengths, lengths))) if len(lengths) else 1.0
