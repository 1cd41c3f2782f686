"""The rule `alarm` keeps to its budget where data is thin, tied or new to it, and says when that leaves it deaf."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pytest
from plant import alarms_of, log_of, noise, recipe

import framefold as ff


def visits(count, seed):
    """Sessions of a shop. They take few forms, so that many tie."""
    random, sessions = np.random.default_rng(seed), []
    for _ in range(count):
        looks = [event for _ in range(random.integers(1, 5)) for event in ("search", *["view"] * random.integers(1, 4))]
        buys = ["cart", "address", *["declined"] * random.integers(0, 2), "pay"] if random.random() < 0.6 else []
        sessions.append(["login", *looks, *buys, "logout"])
    return {"session": np.arange(count).repeat(list(map(len, sessions))), "event": np.concatenate(sessions)}


@pytest.mark.parametrize("ngrams", [[1, 2], [1, 5]])
def test_sessions_that_tie_keep_to_the_budget(ngrams):
    tables = {"input": {"key": "session"}, "frames": {"kind": "tokens", "column": "event", "ngrams": ngrams}}
    later = visits(3000, 99)
    for seed in range(6):
        model = ff.fit(tables | {"decision": {"rules": ["alarm"]}}, visits(2000, seed))
        assert alarms_of(model, later).mean() < 0.02


def records(count, seed):
    random = np.random.default_rng(seed)
    return {"user": random.choice(["ann", "bob"], count), "verb": random.choice(["get", "put"], count, p=[0.8, 0.2])}


def on_levels(columns, log, window="row"):
    frames = {"kind": "categorical", "columns": columns}
    return ff.fit({"frames": frames, "window": window, "decision": {"rules": ["alarm"]}}, log)


@pytest.mark.parametrize("columns", [["verb"], ["user", "verb"]])
def test_an_unseen_level_alarms_and_is_named(columns):
    model = ff.load(on_levels(columns, records(3000, 0)).to_bytes())
    log = pa.table({"user": ["ann"] * 3, "verb": ["get", "drop", "put"]})
    assert alarms_of(model, log).tolist() == [False, True, False]
    stream = model.stream()
    assert [each.alarm for row in log.to_pylist() for each in stream.push_row(row)] == [False, True, False]
    assert model.explain({"user": "ann", "verb": "drop"}).causes[0].name == "verb"


def test_a_missing_level_is_not_an_unseen_one():
    model = on_levels(["user", "verb"], records(3000, 0))
    assert not alarms_of(model, pa.table({"user": ["ann"] * 2, "verb": [None, ""]})).any()


def test_unseen_levels_alarm_among_known_ones_and_across_a_snapshot():
    model, verbs = on_levels(["verb"], records(20_000, 0), {"kind": "sliding", "size": 10}), ["get"] * 30
    verbs[22:24] = "drop", "drop"
    stream = model.stream()
    before = stream.push({"verb": verbs[:25]})["alarm"].to_pylist()
    after = model.stream(snapshot=stream.snapshot()).push({"verb": verbs[25:]})["alarm"].to_pylist()
    assert before + after == [False, False, True]


def test_levels_that_are_often_new_spend_no_more_than_the_budget():
    def users(seed):
        return {"user": np.random.default_rng(seed).zipf(1.5, 3000).astype(str)}

    assert alarms_of(on_levels(["user"], users(0)), users(1)).mean() < 0.02


WIDE = {
    "input": {"key": "key"},
    "frames": {"kind": "numeric", "columns": ["bands"]},
    "accumulator": "moments",
    "window": "row",
    "decision": {"rules": [{"kind": "alarm", "operating": "rpm"}], "check_input": False},
}


def machines(speeds, seed, fault=0.0):
    """A row of `speeds` for each. Forty bands follow the speed, in a way that is partly each machine's own."""
    random, bands = np.random.default_rng(seed), []
    usual = 5 * np.random.default_rng(0).normal(size=(3, 40))
    for own in speeds:
        bands += list((usual + 0.6 * random.normal(size=(3, 40)))[own] + random.normal(size=(len(own), 40)) + fault)
    rpm = np.array([900.0, 1500.0, 1800.0])[np.ravel(speeds)]
    return pa.table({"key": np.arange(len(speeds)).repeat(len(speeds[0])), "bands": bands, "rpm": rpm})


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_speed_that_one_machine_showed_keeps_to_the_budget_on_new_ones(seed):
    speeds = np.tile(np.arange(100) // 25 % 2, (8, 1))
    speeds[0, :20] = 2
    model = ff.fit(WIDE, machines(speeds, seed))
    assert alarms_of(model, machines(np.full((40, 20), 2), 100)).mean() < 0.02
    assert alarms_of(model, machines(np.full((10, 20), 2), 101, fault=5.0)).mean() > 0.9
    assert alarms_of(model, machines(np.full((10, 20), 1), 102, fault=2.0)).mean() > 0.9


def test_a_fit_that_can_hardly_hear_says_how_much_data_would_help():
    with pytest.warns(ff.FramefoldWarning, match=r"hardly hear.* only 40 healthy windows.* about \d\d\d windows"):
        ff.fit(recipe(), log_of(noise(400, 0, 0.7, 3)))
    with warnings.catch_warnings(action="error"):
        ff.fit(recipe(), log_of(noise(8000, 0, 0.7, 3)))


def pumps(*levels):
    return pa.concat_tables(log_of(noise(4000, key) + level, f"m{key}") for key, level in enumerate(levels))


def test_two_keys_that_differ_are_warned_of_as_a_third_may_break_the_budget():
    unlike = pumps([0, 0, 0], [0, 0, 3])
    with pytest.warns(ff.FramefoldWarning, match="only two keys, and they differ.* baseline"):
        model = ff.fit(recipe(), unlike)
    assert alarms_of(model, pumps([3, 0, 0])).mean() > 0.5
    with warnings.catch_warnings(action="error"):
        ff.fit(recipe(), pumps(0, 0))
        assert alarms_of(ff.fit(recipe(baseline=100), unlike), pumps([3, 0, 0])).mean() < 0.03


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(far stranger|hardly hear|far from all others)")
def test_the_least_share_that_is_accepted_holds_on_long_memory_and_heavy_tails():
    tables, later, spent = recipe(None, 1, false_alarms=0.1), log_of(noise(2_000_000, 50, 0.95, 3), key=0), []
    tables["decision"]["check_input"] = False
    for seed in range(10):
        model = ff.fit(tables, log_of(noise(2000, seed, 0.95, 3), key=0))
        with pytest.raises(ff.DataError, match="or allow") as refusal:
            model.stream(decision={"alarm": {"false_alarms": 1e-9}})
        least = float(re.search(r"allow (\S+)\.$", str(refusal.value))[1])
        spent.append(alarms_of(model, later, decision={"alarm": {"false_alarms": least}}).mean() / least)
    assert np.sum(np.array(spent) > 2) <= 1
