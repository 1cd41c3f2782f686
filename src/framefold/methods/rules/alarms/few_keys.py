"""The warning that training has two keys which differ, and so says little of a third."""

import warnings

import numpy as np

from framefold.errors import FramefoldWarning
from framefold.methods.rules.alarms.normal_fitting import Healthy, fit_normal

_USUAL = 0.99
"""A key's strangeness is usual up to this quantile."""
_UNLIKE = 0.2
"""Two keys differ if this share of one's windows are stranger than is usual for the other."""


def warn_if_two_keys_differ(healthy: Healthy, operating: tuple[str, ...]) -> None:
    """From three keys on, whole keys are held out, so the threshold allows for how they differ."""
    keys = healthy.key[-1] + 1  # they are numbered from 0, in order
    if keys != 2 or len(healthy.classes) > 1:
        return
    in_longer = healthy.key == np.bincount(healthy.key).argmax()
    _, strangeness = fit_normal(healthy._replace(teaches=in_longer), operating, baseline=0)
    judged = np.isfinite(strangeness)
    own, other = strangeness[judged & in_longer], strangeness[judged & ~in_longer]
    if not len(own) or not len(other) or np.mean(other > np.quantile(own, _USUAL)) < _UNLIKE:
        return
    warnings.warn(
        "alarm: training has only two keys, and they differ. The budget holds for those two, but a new key may raise "
        "far more false alarms. If there will be others, fit on more keys, or give the rule a baseline.",
        FramefoldWarning,
        stacklevel=2,
    )
