"""Thresholds for a range of rates, which let a stream change a rule's rate with no new fit."""

import numpy as np

from framefold.errors import RecipeError
from framefold.parts import Array, Arrays, stored

RATES = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4)
"""A *ladder* has a row of thresholds, a *rung*, for each of these."""


def ladder_of(arrays: Arrays, width: int) -> Array | None:
    """A model of format 1 has none."""
    return stored(arrays, "ladder", np.float64, len(RATES), width) if "ladder" in arrays else None


def thresholds_at(ladder: Array | None, rate: float, setting: str) -> Array:
    """Between two rungs they follow the logarithm of the rate."""
    remedy = "Change it in the recipe, and fit again."
    if ladder is None:
        raise RecipeError(f"decision.{setting}: this model has thresholds for its own value alone. {remedy}")
    if not RATES[0] <= rate <= RATES[-1]:
        raise RecipeError(f"decision.{setting}: the model has thresholds from {RATES[0]} to {RATES[-1]}. {remedy}")
    return np.array([np.interp(np.log(rate), np.log(RATES), column) for column in ladder.T])
