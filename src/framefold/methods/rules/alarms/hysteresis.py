"""From how strange each window is to alarms that stay on until a fault is over."""

from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Ints, Longs, Out
from framefold._support.steps import Buffer, Grows, StepTable, computed, resized, step
from framefold.methods.rules.alarms.timelines import stretches_of
from framefold.parts import Array

STATE_SIZE = 1
"""The last column of the state: 0, or how many more calm windows it takes to clear the alarm that is on."""


class Hysteresis(NamedTuple):
    threshold: float
    """A window that is stranger than this raises an alarm. One that is at most half as strange is calm."""
    clear_after: int
    """How many calm windows in a row clear it. With 0, each window is judged alone, and there is no state."""

    @property
    def state_size(self) -> int:
        return STATE_SIZE if self.clear_after else 0

    def add_steps(self, steps: StepTable, strangeness: Buffer, run: Buffer, state: Buffer) -> Buffer:
        """1 where the alarm is on, and else 0. A strangeness of NaN leaves it as it was."""
        alarms = Buffer.empty(np.int32)
        steps.add(_follow, self, strangeness, run, state, alarms)
        return alarms

    def alarms(self, strangeness: Array, run: Array) -> Array:
        """Whether each window is in one, where every run starts anew."""
        return computed(self.add_steps, strangeness, run, np.zeros((run[-1] + 1, STATE_SIZE))).astype(np.bool_)

    def counts(self, strangeness: Array, run: Array) -> tuple[Array, int]:
        """The greatest strangeness in each alarm, and how many windows are in them. A run's windows lie together."""
        on = self.alarms(strangeness, run)
        lengths = stretches_of(on, run)[1]
        return np.maximum.reduceat(strangeness[on], lengths.cumsum() - lengths), int(lengths.sum())


@step
def _follow(settings: Hysteresis, strangeness: Doubles, run: Longs, state: Out[Doubles2], out: Grows[Ints]) -> None:
    alarms = resized(out, len(strangeness))
    last = state.shape[1] - 1
    calm_level = min(settings.threshold / 2, settings.threshold)
    for i in range(len(strangeness)):
        is_raised = strangeness[i] > settings.threshold
        if not settings.clear_after:
            alarms[i] = is_raised
            continue
        to_go = state[run[i], last]
        if is_raised or (to_go > 0 and strangeness[i] > calm_level):
            to_go = settings.clear_after
        elif to_go > 0 and strangeness[i] <= calm_level:
            to_go -= 1
        state[run[i], last] = to_go
        alarms[i] = to_go > 0
