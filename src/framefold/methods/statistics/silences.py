"""How much of the time between a key's runs counts as watched, for a rate of alarms."""

import numpy as np

from framefold.parts import Array

_LEAST_SILENCES = 8
"""With fewer between runs, they are taken to be outages rather than a schedule."""
_LONGEST_SILENCE = 4
"""Times the median."""


def watched_silence(silences: Array) -> float:
    """Their sum if they are regular, as between snapshots."""
    if len(silences) < _LEAST_SILENCES:
        return 0.0
    silences = silences.astype(np.float64).clip(0)
    return float(np.minimum(silences, _LONGEST_SILENCE * np.median(silences)).sum())
