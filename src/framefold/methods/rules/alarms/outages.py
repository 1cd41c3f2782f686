"""An outage is a stretch of windows that lack the readings to be judged by. A long one is a fault."""

import math
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Flags, Longs, Out, inline
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.rules.alarms.timelines import stretches_of
from framefold.parts import Array

NEVER = -1
"""The patience where no outage is a fault."""
_LEAST_ROWS = 32
_MARGIN = 2
"""An outage may be this many times as long as the longest in training."""


class Outages(NamedTuple):
    patience: int
    """How many such windows in a row are ordinary. Only a patience above 0 needs a count."""
    column: int
    """Of that count, in the state."""
    strangeness: float
    """What the windows after those get."""

    @property
    def state_size(self) -> int:
        return int(self.patience > 0)

    def add_steps(self, steps: StepTable, blank: Buffer, run: Buffer, state: Buffer, strangeness: Buffer) -> None:
        if self.patience != NEVER:
            steps.add(_raise_long_outages, self, blank, run, state, strangeness)


def patience_for(blank: Array, windows: Array, run: Array, are_alone: bool) -> int:
    """From which healthy windows were blank. Those that `are_alone` are judged with no memory of the ones before."""
    if are_alone:
        return NEVER if blank.any() else 0
    is_first = np.diff(run, prepend=-1) != 0
    new_rows = np.diff(windows["end_row"], prepend=0)
    new_rows = np.where(is_first | (new_rows <= 0), windows["end_row"] - windows["start_row"], new_rows)
    longest = int(stretches_of(blank, run)[1].max(initial=0))
    return max(_MARGIN * longest, math.ceil(_LEAST_ROWS / max(np.median(new_rows), 1)))


def add_blank_flags(steps: StepTable, features: Buffer) -> Buffer:
    """Whether each window lacks all its features."""
    blank = Buffer.empty(np.bool_)
    steps.add(_find_blank, features, blank)
    return blank


@inline
def is_blank(features: Doubles2, window: int) -> bool:
    first = 0
    while first < features.shape[1] and np.isnan(features[window, np.uint64(first)]):
        first += 1
    return bool(first == features.shape[1])


@step
def _find_blank(features: Doubles2, results: Grows[Flags]) -> None:
    blank = resized(results, len(features))
    for i in range(len(features)):
        blank[i] = is_blank(features, i)


@step
def _raise_long_outages(
    outages: Outages, blank: Flags, run: Longs, state: Out[Doubles2], strangeness: Out[Doubles]
) -> None:
    for i in range(len(blank)):
        in_a_row = 1.0 if blank[i] else 0.0
        if outages.patience:
            in_a_row = state[run[i], outages.column] + 1 if blank[i] else 0.0
            state[run[i], outages.column] = in_a_row
        if in_a_row > outages.patience:
            strangeness[i] = outages.strangeness
