"""The magnitudes of `numeric`, through a model that passes its frames on as scores."""

import numpy as np
import pytest

import framefold as ff

NUMBERS = np.random.default_rng(0).normal(size=(40, 4))
LOG = dict(zip("abcd", NUMBERS.T, strict=True))


def fitted(**settings):
    recipe = {
        "frames": {"kind": "numeric", "columns": list(LOG), **settings},
        "scorer": "precomputed",
        "accumulator": {"kind": "logprob_sum", "cap": False},
        "window": "row",
        "decision": {"calibrate": False, "check_input": False},
    }
    return ff.fit(recipe, LOG)


def test_magnitudes_are_readings_and_have_changes_too():
    model = fitted(axes=2, deltas=1)
    scores = np.array(model.replay(LOG).read_all()["scores"].to_pylist()[1:])
    scores -= scores[:, [model.classes.index("a")]]
    for name, columns in (("|a, b|", NUMBERS[:, :2]), ("|c, d|", NUMBERS[:, 2:])):
        lengths = np.linalg.norm(columns, axis=1)
        np.testing.assert_allclose(scores[:, model.classes.index(name)], (lengths - LOG["a"])[1:], atol=1e-9)
        changes = np.diff(lengths) - LOG["a"][1:]
        np.testing.assert_allclose(scores[:, model.classes.index(f"Δ{name}")], changes, atol=1e-9)


def test_columns_that_are_not_in_sets_are_refused():
    with pytest.raises(ff.DataError, match="sets of 3 axes"):
        fitted(axes=3)
