"""Where in a text each stretch of the rule `changes` lies.

Of windows that overlap, the label changes once about half of one is past the switch. So two stretches meet at the
start of the frame in the middle of what the last window of one and the first of the other share.
"""

from typing import NamedTuple

from framefold._support.kernels import Doubles2, Flags, Longs, Out
from framefold.parts.compiled import Buffer, DecisionBuffers, StepTable, step

STATE_SIZE = 4
_IS_OPEN, _START, _BEFORE_FLIP, _AFTER_FLIP = range(-STATE_SIZE, 0)
"""At the end of a run's state: the open stretch's start, and the edges on each side of the latest change of label."""


def add_spans(steps: StepTable, flips: Buffer, ends: Buffer, decisions: DecisionBuffers, state: Buffer) -> None:
    """`flips` flags each decision whose following one differs, and `ends` each that ends a stretch."""
    steps.add(_join_spans, flips, ends, decisions.run, decisions, decisions.following, state)


class _Spans(NamedTuple):
    start_char: Out[Longs]
    end_char: Out[Longs]
    cut_char: Longs
    turn: Longs


@step
def _join_spans(flips: Flags, ends: Flags, run: Longs, own: _Spans, following: _Spans, state: Out[Doubles2]) -> None:
    for i in range(len(run)):
        kept = state[run[i]]
        if not kept[_IS_OPEN]:
            kept[_IS_OPEN] = 1.0
            kept[_START] = own.start_char[i]
        if flips[i]:
            is_last = following.turn[i] == own.turn[i]
            kept[_BEFORE_FLIP] = own.end_char[i] if is_last else own.cut_char[i]
            kept[_AFTER_FLIP] = max(following.start_char[i], kept[_BEFORE_FLIP])
        if ends[i]:
            own.start_char[i] = kept[_START]
            own.end_char[i] = max(kept[_BEFORE_FLIP], kept[_START])
            kept[_START] = max(kept[_AFTER_FLIP], kept[_START])
