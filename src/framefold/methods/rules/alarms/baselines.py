"""Each key's own normal, which it learns from its first healthy windows."""

import math
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Flags, Ints, Longs, Out
from framefold._support.steps import step
from framefold.errors import FileError
from framefold.parts import Array, Arrays, stored

_PRIOR_WINDOWS = 10
"""How many separate windows' worth of the spread of all keys each key's spread starts from."""
_COUNT, _MEAN, _SQUARES, _FIELDS = range(4)
"""What a key keeps of each feature, after how many windows it has learnt from. Once it has learnt from them all, the
last holds what its features are multiplied by."""


class Baseline(NamedTuple):
    windows: int
    """How many a key learns from."""
    overlap: float
    """How many windows count as one."""
    centres: Doubles2
    """(classes, features): what is taken off first, so that a key may be in any healthy class."""
    spreads: Doubles
    """The standard deviation of each feature within a key."""
    fleet: Doubles
    """That, over the standard deviation among all keys."""

    @classmethod
    def load(cls, arrays: Arrays, classes: int, size: int) -> "Baseline":
        windows, overlap = int(stored(arrays, "windows", np.int64)), float(stored(arrays, "overlap", np.float64))
        spreads, fleet = (stored(arrays, name, np.float64, size) for name in ("spreads", "fleet"))
        if windows < 1 or overlap < 1 or not (spreads > 0).all():
            raise FileError('the baseline of the rule "alarm" is impossible')
        return cls(windows, overlap, stored(arrays, "centres", np.float64, classes, size), spreads, fleet)

    @property
    def state_size(self) -> int:
        return 1 + _FIELDS * len(self.spreads)

    def complete(self, state: Array) -> None:
        """Have a key that is still learning stand for the whole fleet."""
        if state[0] < self.windows:
            state[0] = self.windows
            fields = state[1 : self.state_size].reshape(-1, _FIELDS)
            fields[:, _COUNT], fields[:, _MEAN], fields[:, _SQUARES] = 1, 0, self.fleet


@step
def compare_with_baseline(
    baseline: Baseline,
    label: Ints,
    may_teach: Flags,
    run: Longs,
    state: Out[Doubles2],
    features: Out[Doubles2],
) -> None:
    """The features become each one's difference from its key's mean, or NaN while the key is still learning.

    The baseline has the first columns of the state.
    """
    size = features.shape[1]
    for i in range(len(features)):
        own = state[run[i]]
        is_learning = not own[0] >= baseline.windows
        taught = False
        for j in range(size):
            at = 1 + _FIELDS * j
            offset = features[i, j] - baseline.centres[label[i], j] - own[at + _MEAN]
            features[i, j] = np.nan if is_learning or not own[at + _COUNT] else offset * own[at + _SQUARES]
            if is_learning and may_teach[i] and abs(offset) < 1e150:  # Welford's method
                own[at + _COUNT] += 1
                own[at + _MEAN] += offset / own[at + _COUNT]
                own[at + _SQUARES] += offset * offset * (1 - 1 / own[at + _COUNT])
                taught = True
        own[0] += taught
        if taught and own[0] >= baseline.windows:
            for j in range(size):
                at = 1 + _FIELDS * j
                own_weight = own[at + _SQUARES] / baseline.spreads[j] ** 2 / baseline.overlap
                weight = max(own[at + _COUNT] / baseline.overlap - 1, 0.0)
                own[at + _SQUARES] = math.sqrt((weight + _PRIOR_WINDOWS) / (own_weight + _PRIOR_WINDOWS))
