from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff
from framefold.training.collecting import collect
from framefold.training.folds import Folds, held_out_fits
from framefold.training.shared_fits import SharedFits


def folded(keys, labels, count=3, **window):
    tables = {"input": {"key": "key", "label": "label"}, "frames": {"kind": "numeric", "columns": ["x"]}}
    recipe = ff.Recipe(**tables, window=window or {"kind": "sequence"})
    corpus = collect(recipe, pa.table({"key": keys, "label": labels, "x": np.arange(len(keys), dtype=float)}))
    return recipe, Folds.of(corpus, recipe.window, count)


def test_groups_stay_whole_and_each_fold_gets_its_share_of_each_class():
    keys = np.repeat(np.arange(33), 5)
    _, folds = folded(keys, np.where(keys < 3, "rare", "common"))
    assert (folds.by, folds.count) == ("groups", 3)
    for fold in range(3):
        held, training = folds.held(fold), folds.training(fold)
        assert not set(held.groups) & set(training.groups)
        assert np.bincount(held.labels).tolist() == [50, 5]


@pytest.mark.parametrize("keys", [np.zeros(2400, int), np.repeat(np.arange(4), 600)])
def test_one_stream_or_one_for_each_class_is_held_out_in_long_stretches(keys):
    _, folds = folded(keys, np.repeat(np.arange(4), 600), kind="sliding", size=20)
    assert folds.by == "stretches"
    for fold in range(3):
        assert set(folds.held(fold).labels) == set(folds.training(fold).labels) == {0, 1, 2, 3}
        assert np.diff(folds.held(fold).offsets).min() >= 80


def test_one_row_cannot_be_split():
    recipe, folds = folded([1], ["a"])
    assert folds.count == 0
    assert held_out_fits(partial(SharedFits(folds.dataset, recipe.limits).learn, recipe), folds) == []


def test_a_trial_says_which_classes_it_never_saw():
    keys = np.repeat(np.arange(7), 4)
    recipe, folds = folded(keys, np.array(list("aaabbbc"))[keys])
    assert sorted(
        held_out_fit.taught.tolist()
        for held_out_fit in held_out_fits(partial(SharedFits(folds.dataset, recipe.limits).learn, recipe), folds)
    ) == [
        [1, 1, 0],
        [1, 1, 1],
        [1, 1, 1],
    ]
