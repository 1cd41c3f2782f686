"""Tokens and levels raise alarms beside readings."""

import numpy as np
import pytest
from plant import COLUMNS, alarms_of, log_of, noise, recipe

import framefold as ff

FRAMES = {
    "levels": {"kind": "categorical", "columns": ["state"]},
    "tokens": {"kind": "words", "column": "state"},
}


def log(rows, seed, shift=0.0, state=None):
    """A fault, if any, is in rows 1,000 to 1,200."""
    readings = noise(rows, seed)
    states = np.random.default_rng(seed).choice(["running", "waiting", "washing"], rows, p=[0.8, 0.19, 0.01])
    readings[1000:1200, 2] += shift
    states[1000:1200] = state or states[1000:1200]
    return log_of(readings, state=states)


@pytest.fixture(scope="module", params=FRAMES)
def model(request):
    plain = recipe(false_alarms=0.01, clear_after=0)
    readings = {name: plain.pop(name) for name in ("frames", "accumulator")}
    return ff.fit(plain | {"branches": [readings, {"frames": FRAMES[request.param]}]}, log(40_000, 0))


def test_the_budget_is_shared_by_both(model):
    assert 0.003 < alarms_of(model, log(100_000, 1)).mean() < 0.02


@pytest.mark.parametrize("fault", [{"shift": 6.0}, {"state": "jammed"}, {"state": "washing"}], ids=str)
def test_a_fault_in_either_alarms_and_is_explained(model, fault):
    faulty = log(2000, 2, **fault)
    assert alarms_of(ff.load(model.to_bytes()), faulty)[100:120].all()
    cause = model.explain(faulty[1100:1110]).causes[0].name
    assert cause == COLUMNS[2] if "shift" in fault else cause in ("state", fault["state"])
