"""Stretches of the training data that look like faults."""

import warnings

import numpy as np

from framefold.errors import FramefoldWarning
from framefold.methods.rules.alarms.hysteresis import Hysteresis
from framefold.methods.rules.alarms.timelines import stretches_of
from framefold.parts import Array

_STRANGE = 2.3
"""Five spreads above the median."""
_LASTING = 10
"""In windows that do not overlap."""


def suspects_in(strangeness: Array, key: Array, overlap: float) -> Array:
    """Which windows are in a long stretch that is mostly far stranger than the rest."""
    suspects = np.zeros(len(key), np.bool_)
    starts, lengths = stretches_of(Hysteresis(_STRANGE, round(overlap)).alarms(strangeness, key), key)
    is_long = lengths >= _LASTING * overlap
    for start, end in zip(starts[is_long], (starts + lengths)[is_long], strict=True):
        suspects[start:end] = np.mean(strangeness[start:end] > _STRANGE) > 0.5
    return suspects


def warn_of(suspects: Array, windows: Array, has_times: bool) -> None:
    start = np.datetime64(int(windows["start_time"][suspects.argmax()]), "ns").astype("datetime64[s]")
    warnings.warn(
        f"alarm: {suspects.sum():,} training windows{f', the first at {start},' * has_times} are in stretches that are "
        "far stranger than the rest. They are not learnt as normal, but they spend the budget of false alarms. "
        "If they are faults, leave them out or label them.",
        FramefoldWarning,
        stacklevel=2,
    )
