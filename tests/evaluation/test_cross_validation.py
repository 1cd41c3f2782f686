import numpy as np
import pyarrow as pa
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import framefold as ff

RECIPE = {
    "input": {"key": "key", "label": "label"},
    "frames": {"kind": "numeric", "columns": ["x"]},
    "window": {"kind": "row"},
    "decision": {"calibrate": False},
}


def test_a_fold_for_each_group_agrees_with_scikit_learn():
    random, keys = np.random.default_rng(0), np.arange(300) // 50
    labels = random.integers(2, size=300)
    x = labels + random.normal(size=6)[keys] + random.normal(size=300)
    with pytest.warns(ff.FramefoldWarning, match="only enough groups for 6 folds"):
        result = ff.cross_validate(RECIPE, pa.table({"key": keys, "label": labels, "x": x}), 10)
    said = cross_val_predict(GaussianNB(), x[:, None], labels, groups=keys, cv=LeaveOneGroupOut())
    assert result.confusion[:, :2].ravel().tolist() == np.bincount(2 * labels + said).tolist()


@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
def test_a_model_that_only_knows_its_keys_is_found_out():
    keys = np.repeat(np.arange(60), 4)
    log = pa.table({"key": keys, "label": keys % 2, "text": [f"hello k{key}" for key in keys]})
    recipe = RECIPE | {"frames": {"kind": "words", "column": "text"}}
    assert ff.fit(recipe, log).evaluate(log).accuracy == 1
    assert ff.cross_validate(recipe, log).accuracy == 0.5


def test_one_key_is_split_into_stretches_and_says_so():
    labels = np.arange(800) // 50 % 2
    log = pa.table({"key": np.zeros(800, int), "label": labels, "x": labels * 9.0 + np.arange(800) % 3})
    with pytest.warns(ff.FramefoldWarning) as raised:
        result = ff.cross_validate(RECIPE, log, 4)
    assert "stretches of the same keys" in str(raised[-1].message)
    assert (result.windows, result.accuracy) == (800, 1)


@pytest.mark.parametrize(("rows", "folds", "message"), [(9, 1, "from 2 to"), (9, 2.5, "whole"), (1, 2, "too short")])
def test_impossible_folds_are_refused(rows, folds, message):
    with pytest.raises(ff.FramefoldError, match=message):
        ff.cross_validate(RECIPE, {"key": [0] * rows, "label": ["a"] * rows, "x": [1.0] * rows}, folds)
