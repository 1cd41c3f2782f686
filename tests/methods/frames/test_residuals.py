"""The frames `residuals`, against an autoregression that is known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from framefold.methods.frames.residuals import Residuals
from framefold.parts import Rows


def residuals_of(training, readings, order=2):
    names = tuple(f"x{i}" for i in range(training.shape[1]))
    part = Residuals(columns=names, order=order)
    arrays = part.fit(Rows(training, ends=np.arange(order, len(training)), runs=np.array([0, len(training)])))
    return part.make(part.prepare(arrays, names), Rows(readings, ends=np.arange(order, len(readings))))


@pytest.mark.parametrize("width", [1, 11])
def test_they_are_the_shocks_of_an_autoregression(width):
    shocks = np.random.default_rng(0).normal(size=(20_000, width))
    readings = 1e9 + lfilter([1], [1, -1.2, 0.5], shocks, axis=0)
    np.testing.assert_allclose(residuals_of(readings, readings), shocks[2:], atol=0.15)


def test_a_wild_or_missing_reading_spoils_only_the_frames_that_read_it_in_its_column():
    training = np.random.default_rng(0).normal(size=(500, 2))
    readings = training[:20].copy()
    readings[[5, 12], 0] = 1e30, np.nan
    missing = np.isnan(residuals_of(training, readings))
    assert (np.flatnonzero(missing[:, 0]) + 2).tolist() == [5, 6, 7, 12, 13, 14]
    assert not missing[:, 1].any()
