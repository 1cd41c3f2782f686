"""Where each window of frames lies in its run's text: from the start of its first frame to the furthest end."""

import numpy as np

from framefold._support.kernels import Doubles2, Longs, Longs2
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.evidence import Evidence
from framefold.engine.schedule import Plan
from framefold.engine.slots import Slots
from framefold.engine.soundness import MOST_COUNT
from framefold.engine.totals import Totals
from framefold.parts.buffers import longs


class CharacterSpans:
    """Both ends are maxima, once starts are negated, so totals keep them."""

    def __init__(self, slots: Slots, panes: int) -> None:
        self._totals = Totals(slots, "characters/totals", panes, width=2, maxima=2)

    def add_lifting(self, steps: StepTable, spans: Buffer) -> Evidence:
        """From the start and the end of each frame of a piece."""
        evidence = Evidence(Buffer.empty(np.float64, 2))
        steps.add(_lift, spans, evidence.values)
        return evidence

    def add_steps(self, steps: StepTable, plan: Plan, slots: Buffer, evidence: Evidence) -> tuple[Buffer, Buffer]:
        """The start and the end of each window of a plan."""
        spans = longs(), longs()
        steps.add(_finish, self._totals.add_steps(steps, plan, slots, evidence, False).totals, *spans)
        return spans


@step
def _lift(spans: Longs2, results: Grows[Doubles2]) -> None:
    values = resized(results, len(spans))
    for frame in range(len(spans)):
        values[frame, 0] = -spans[frame, 0]
        values[frame, 1] = spans[frame, 1]


@step
def _finish(totals: Doubles2, start_room: Grows[Longs], end_room: Grows[Longs]) -> None:
    """A window with no frames is from 0 to 0."""
    starts = resized(start_room, len(totals))
    ends = resized(end_room, len(totals))
    for window in range(len(totals)):
        start = -totals[window, 0]
        end = totals[window, 1]
        is_span = 0 <= start <= end <= MOST_COUNT
        starts[window] = int(start) if is_span else 0
        ends[window] = int(end) if is_span else 0
