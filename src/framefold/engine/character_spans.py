"""Where each window of frames lies in its run's text: from the start of its first frame to the furthest end."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles2, Ints, Longs, Longs2, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.evidence import Evidence
from framefold.engine.grid import Grid
from framefold.engine.schedule import EMIT, END, Plan, PlanArrays
from framefold.engine.slots import Slots
from framefold.engine.soundness import MOST_COUNT
from framefold.engine.totals import Totals
from framefold.parts.buffers import longs


class CharacterSpans:
    """Both ends are maxima, once starts are negated, so totals keep them."""

    def __init__(self, slots: Slots, grid: Grid) -> None:
        self._totals = Totals(slots, "characters/totals", grid.panes, width=2, maxima=2)
        self._middles = None
        if grid.panes:
            back = (grid.size - grid.hop + 1) // 2
            counts = slots.array("characters/frames", np.int64)
            starts = slots.array("characters/middles", np.int64, back // grid.hop + 1)
            self._middles = SimpleNamespace(size=grid.size, hop=grid.hop, back=back, counts=counts, starts=starts)

    def add_lifting(self, steps: StepTable, spans: Buffer) -> Evidence:
        """From the start and the end of each frame of a piece."""
        evidence = Evidence(Buffer.empty(np.float64, 2))
        steps.add(_lift, spans, evidence.values)
        return evidence

    def add_steps(self, steps: StepTable, plan: Plan, slots: Buffer, evidence: Evidence) -> tuple[Buffer, ...]:
        """The start, the end and the cut of each window of a plan."""
        starts, ends, cuts = longs(), longs(), longs()
        steps.add(_finish, self._totals.add_steps(steps, plan, slots, evidence, False).totals, starts, ends, cuts)
        if self._middles:
            steps.add(_cut_at_middles, plan, slots, evidence.values, self._middles, starts, cuts)
        return starts, ends, cuts


class _Middles(NamedTuple):
    """A window's middle frame is the one in the middle of those that it shares with the next."""

    size: int
    hop: int
    back: int
    """How many frames before a window's end that is."""
    counts: Out[Longs]
    """How many frames each key's run has had."""
    starts: Out[Longs2]
    """For each key, a ring of where its latest middle frames start."""


@step
def _lift(spans: Longs2, results: Grows[Doubles2]) -> None:
    values = resized(results, len(spans))
    for frame in range(len(spans)):
        values[frame, 0] = -spans[frame, 0]
        values[frame, 1] = spans[frame, 1]


@step
def _finish(totals: Doubles2, start_room: Grows[Longs], end_room: Grows[Longs], cut_room: Grows[Longs]) -> None:
    """A window with no frames is from 0 to 0."""
    starts = resized(start_room, len(totals))
    ends = resized(end_room, len(totals))
    cuts = resized(cut_room, len(totals))
    for window in range(len(totals)):
        start = -totals[window, 0]
        end = totals[window, 1]
        is_span = 0 <= start <= end <= MOST_COUNT
        starts[window] = int(start) if is_span else 0
        ends[window] = int(end) if is_span else 0
        cuts[window] = ends[window]


@step
def _cut_at_middles(
    plan: PlanArrays, slots: Ints, lifted: Doubles2, middles: _Middles, starts: Longs, cuts: Out[Longs]
) -> None:
    """Move the cut of each window that has its full size, from its end to the start of its middle frame."""
    size, hop, back, counts, ring = middles
    events = plan.events
    unit = plan.progress[0].first_unit
    window = 0
    for next_event in range(len(events) + 1):
        stop = events[next_event].at if next_event < len(events) else plan.progress[0].unit
        while unit < stop:
            slot = slots[unit]
            if (counts[slot] + back - size) % hop == 0:
                ring[slot, counts[slot] // hop % ring.shape[1]] = -lifted[unit, 0]
            counts[slot] += 1
            unit += 1
        if next_event == len(events):
            break
        slot = events[next_event].slot
        if events[next_event].what == EMIT:
            middle = ring[slot, (counts[slot] - back) // hop % ring.shape[1]]
            if counts[slot] >= size and starts[window] <= middle < cuts[window]:
                cuts[window] = middle
            window += 1
        elif events[next_event].what == END:
            counts[slot] = 0
