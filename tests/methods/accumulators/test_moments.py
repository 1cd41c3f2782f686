"""The accumulator `moments`, as a rule is given it, against NumPy."""

from typing import ClassVar

import numpy as np
import pytest

import framefold as ff
from framefold.parts import Rule


class Seeing(Rule):
    kind = "seeing"
    seen: ClassVar[list] = []

    def apply(self, fitted, decisions, state):
        self.seen.append(dict(zip(decisions.context.features, decisions.readings[0], strict=True)))
        return decisions


@pytest.mark.parametrize("width", [3, 11])
def test_a_window_is_described_by_the_readings_that_are_neither_missing_nor_wild(width):
    names = [f"x{i}" for i in range(width)]
    training = 1e6 + np.random.default_rng(0).normal(size=(width, 1000))
    recipe = {
        "frames": {"kind": "numeric", "columns": names},
        "accumulator": "moments",
        "window": {"kind": "sliding", "size": 20},
        "decision": {"rules": [Seeing()]},
    }
    model = ff.fit(recipe, dict(zip(names, training, strict=True)))
    window = training[:, :20].copy()
    window[0, 1:], window[1, 4], window[-1, 7] = np.nan, np.nan, 1e30
    model.stream().push(dict(zip(names, window, strict=True)))
    window[-1, 7] = np.nan

    floors = abs(np.diff(training)).mean(axis=1) / 4
    means, spreads = np.nanmean(window, axis=1), np.log(np.hypot(np.nanstd(window, axis=1), floors))
    means[0] = spreads[0] = np.nan  # it has too few readings
    features = Seeing.seen[-1]
    np.testing.assert_allclose([features[name] for name in names], means, rtol=0, atol=1e-8)
    np.testing.assert_allclose([features[f"spread of {name}"] for name in names], spreads, rtol=0, atol=1e-6)
