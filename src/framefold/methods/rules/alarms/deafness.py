"""The warning that too little data has set the threshold so high that only gross faults can raise an alarm."""

import math
import warnings

from framefold.errors import FramefoldWarning
from framefold.methods.rules.alarms.budgets import Exposure, rounded_up

_ENOUGH_PASSING = 4
"""With this many separate windows beyond the threshold in training, more data would lower it little."""
_DEAF_SPREADS = 4.5
"""For each power of ten in the share. With plenty of data and light tails, the threshold is at about half of that."""


def warn_if_deaf(budget: float | str, threshold: float, exposure: Exposure) -> None:
    """A rate needs no warning, as it is refused unless training had room for several alarms."""
    if isinstance(budget, str) or budget * exposure.separate >= _ENOUGH_PASSING:
        return
    spreads = math.sinh(threshold)
    if spreads <= _DEAF_SPREADS * max(-math.log10(budget), 2):
        return
    needed = rounded_up(_ENOUGH_PASSING / budget * exposure.windows / exposure.separate)
    warnings.warn(
        f"alarm: it can hardly hear, and may miss all but gross faults. To keep to false_alarms = {budget:g} with "
        f"only {exposure.windows:,.0f} healthy windows, it needs a window to be {spreads:,.0f} times as far from the "
        f"usual as healthy ones vary. Give it about {needed:,.0f} windows, of every key and operating condition, or "
        "allow more false alarms.",
        FramefoldWarning,
        stacklevel=2,
    )
