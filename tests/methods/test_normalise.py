"""`normalise` against weighted sums over each row's whole past. A model passes what it gives on as scores."""

from functools import cache

import numpy as np
import pytest

import framefold as ff


@cache
def mirror():
    recipe = {
        "input": {"key": "key"},
        "frames": {"kind": "numeric", "columns": ["x", "zero"]},
        "scorer": {"kind": "precomputed"},
        "accumulator": {"kind": "logprob_sum", "cap": False},
        "window": {"kind": "row"},
        "decision": {"calibrate": False, "check_input": False},
    }
    return ff.fit(recipe, {"key": [0] * 4, "x": [1.0, 0, 2, 3], "zero": [0.0, 1, 1, 2]})


def transforms(**settings):
    return [{"kind": "normalise", "columns": ["x"], **settings}]


def normalised(x, keys=0, **settings):
    log = {"key": np.broadcast_to(keys, len(x)), "x": x, "zero": np.zeros(len(x))}
    decisions = mirror().replay(log, transforms=transforms(**settings)).read_all()
    decisions = decisions.sort_by([("key", "ascending"), ("end_row", "ascending")])
    return np.array([scores or [np.nan] * 2 for scores in decisions["scores"].to_pylist()], float) @ [1, -1]


def readings(count=200):
    return 1000 + np.random.default_rng(0).uniform(-1, 1, count)


@pytest.mark.parametrize("half_life", [None, 20])
@pytest.mark.parametrize(("centre", "scale"), [(True, True), (True, False), (False, True)])
def test_it_agrees_with_weighted_averages(half_life, centre, scale):
    x, wanted = readings(), []
    for end in range(2, len(x) + 1):
        weights = 0.5 ** (np.arange(end)[::-1] / (half_life or np.inf))
        past = x[:end] - centre * np.average(x[:end], weights=weights)
        wanted.append(past[-1] / np.sqrt(np.average(past**2, weights=weights)) ** scale)
    np.testing.assert_allclose(normalised(x, half_life=half_life, centre=centre, scale=scale)[1:], wanted, atol=1e-8)


def test_each_key_loses_its_own_offset_and_gain():
    both = np.column_stack([readings(), 50 * readings() - 7]).ravel()
    one, other = np.split(normalised(both, np.arange(len(both)) % 2, half_life=30), 2)
    np.testing.assert_allclose(one, other, atol=1e-8)
    assert one.std() > 0.5


@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e9, -1e300])
def test_a_missing_or_wild_reading_changes_no_other(fault):
    found = normalised(np.insert(readings(), 50, fault))
    np.testing.assert_array_equal(found[-150:], normalised(readings())[-150:])


def test_it_follows_a_step_and_a_constant_gives_zero():
    found = normalised(np.concatenate([readings(), readings(400) + 500, np.full(3000, 0.1)]), half_life=10)
    assert 0.7 < found[500:600].std() < 1.3
    assert not found[-100:].any()


def test_rows_one_by_one_and_across_snapshots_give_the_same_bits():
    stream, found = mirror().stream(transforms=transforms(half_life=9)), []
    for place, x in enumerate(readings(60)):
        found += [np.array(each.scores) @ [1, -1] for each in stream.push_row({"key": 0, "x": x, "zero": 0})]
        stream = mirror().stream(snapshot=stream.snapshot()) if place % 20 == 7 else stream
    np.testing.assert_array_equal(found, normalised(readings(60), half_life=9))
