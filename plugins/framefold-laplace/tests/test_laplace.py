import numpy as np
import pytest
from scipy import stats

import framefold as ff
from framefold.testing import checks_for
from framefold_laplace import Laplace, TrimmedMean

READINGS = np.random.default_rng(0).laplace(np.repeat([0, 2], 100), np.repeat([1, 3], 100))
LOG = {"x": READINGS, "label": np.repeat(["a", "b"], 100)}


@pytest.fixture(scope="module")
def model():
    recipe = {
        "input": {"label": "label"},
        "frames": {"kind": "numeric", "columns": ["x"]},
        "scorer": {"kind": "laplace"},
        "accumulator": {"kind": "trimmed_mean", "trim": 0.2},
        "window": {"kind": "sliding", "size": 23, "hop": 10},
    }
    return ff.load(ff.fit(recipe, LOG).to_bytes())


@pytest.mark.parametrize("check", checks_for(Laplace, TrimmedMean, exact=True), ids=str)
def test_conformance(check):
    check()


def test_scores_are_scipys_log_densities(model):
    expected = [stats.laplace(*stats.laplace.fit(own)).logpdf(READINGS) for own in np.split(READINGS, 2)]
    np.testing.assert_allclose(model.score_frames(LOG), np.transpose(expected), rtol=1e-12)


def test_a_window_scores_scipys_trimmed_mean(model):
    frames, decisions = model.score_frames(LOG), model.replay(LOG).read_all().to_pylist()
    assert len(decisions) > 15
    for each in decisions:
        np.testing.assert_allclose(each["scores"], stats.trim_mean(frames[each["start_row"] : each["end_row"]], 0.2))


def test_the_model_records_this_package(model):
    assert {(each.kind, each.package) for each in model.requires} == {
        ("laplace", "framefold-laplace"),
        ("trimmed_mean", "framefold-laplace"),
    }
