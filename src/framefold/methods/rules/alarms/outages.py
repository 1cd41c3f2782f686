"""An outage is a stretch of windows that lack all their readings, or a usual one. A long one is a fault."""

import math
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Flags, Longs, Out, inline
from framefold._support.steps import Buffer, Grows, StepTable, computed, resized, step
from framefold.errors import FileError
from framefold.methods.rules.alarms.timelines import stretches_of
from framefold.parts import Array, Arrays, Decisions, stored
from framefold.parts.compiled import DecisionBuffers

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
    """The least that the windows after those get."""

    @property
    def state_size(self) -> int:
        return int(self.patience > 0)

    def add_steps(self, steps: StepTable, blank: Buffer, run: Buffer, state: Buffer, strangeness: Buffer) -> None:
        if self.patience != NEVER:
            steps.add(_raise_long_outages, self, blank, run, state, strangeness)


class DeadSensors(NamedTuple):
    """Outages of some readings, while the window can be judged by the others."""

    expected: Flags
    """For each reading, whether most healthy windows had it."""
    outages: Outages

    @staticmethod
    def fit(healthy: Decisions, run: Array, are_alone: bool, by_tokens: bool) -> Arrays:
        """`by_tokens` if those are all that is watched."""
        if healthy.readings is None or by_tokens:
            return {"expected": np.zeros(0, np.bool_), "patience": np.array(NEVER, np.int64)}
        expected = np.isfinite(healthy.readings).mean(axis=0) > 1 / 2
        lacking = computed(lambda steps, readings: _add_lacking_flags(steps, readings, expected), healthy.readings)
        patience = patience_for(lacking, healthy.windows, run, are_alone)
        return {"expected": expected, "patience": np.array(patience, np.int64)}

    @classmethod
    def load(cls, arrays: Arrays, column: int, strangeness: float) -> "DeadSensors":
        patience = max(NEVER, int(stored(arrays, "patience", np.int64)))
        return cls(stored(arrays, "expected", np.bool_, None), Outages(patience, column, strangeness))

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers, state: Buffer, strangeness: Buffer) -> None:
        if self.outages.patience == NEVER:
            return
        if decisions.readings is None or decisions.readings.shape != self.expected.shape:
            raise FileError('model: the rule "alarm" expects other readings than its windows have. Fit it again.')
        lacking = _add_lacking_flags(steps, decisions.readings, self.expected)
        self.outages.add_steps(steps, lacking, decisions.run, state, strangeness)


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


def _add_lacking_flags(steps: StepTable, readings: Buffer, expected: Array) -> Buffer:
    """Whether each window lacks some of the expected readings, but not all. That would make it blank."""
    lacking = Buffer.empty(np.bool_)
    steps.add(_find_lacking, readings, expected, lacking)
    return lacking


@step
def _find_lacking(readings: Doubles2, expected: Flags, results: Grows[Flags]) -> None:
    lacking = resized(results, len(readings))
    for i in range(len(readings)):
        lacks_one = has_one = False
        for j in range(len(expected)):
            is_present = math.isfinite(readings[i, j])
            lacks_one |= expected[j] and not is_present
            has_one |= is_present
        lacking[i] = lacks_one and has_one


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
        if in_a_row > outages.patience and not strangeness[i] > outages.strangeness:
            strangeness[i] = outages.strangeness
