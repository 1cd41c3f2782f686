"""What `explain` says caused an alarm."""

import numpy as np
import pyarrow as pa
import pytest
from plant import COLUMNS, log_of, noise, recipe

import framefold as ff

UNITS = np.array([1e-3, 1, 1e4])


@pytest.mark.parametrize("parts", [{}, {"scorer": "gaussian"}, {"accumulator": "moments"}])
@pytest.mark.parametrize("culprit", range(3))
def test_the_faulty_column_comes_first_whatever_its_units(parts, culprit):
    model = ff.fit(recipe(None) | parts, log_of(noise(5000, 0) * UNITS))
    readings = noise(10, 1)
    readings[:, culprit] += 4
    rows = log_of(readings * UNITS)
    why = model.explain(rows)
    assert why.causes[0].name == why.columns[0].name == COLUMNS[culprit]
    assert why.causes[0].weight > 2 * why.causes[1].weight
    assert why.anomaly == pytest.approx(model.replay(rows).read_all()["anomaly"][0].as_py())
    assert repr(why).startswith(f"Anomaly {why.anomaly:.1f}")


@pytest.mark.filterwarnings("ignore:.*hardly hear")
def test_features_say_how_a_column_is_strange():
    readings = noise(30, 1)
    readings[:, 2] *= 4
    why = ff.fit(recipe("residuals", size=30), log_of(noise(9000, 0))).explain(log_of(readings))
    assert (why.causes[0].name, why.features[0].name) == ("c", "spread of residual of c")


@pytest.mark.filterwarnings("ignore:.*hardly hear")
def test_a_dead_sensor_is_named_though_it_scores_well():
    readings = noise(60, 1)
    readings[:, 1] = 0
    assert ff.fit(recipe(None, size=60), log_of(noise(9000, 0))).explain(log_of(readings)).causes[0].name == "b"


@pytest.mark.parametrize("frames", ["numeric", "residuals"])
def test_a_missing_column_is_named_unless_it_was_mostly_missing_in_training(frames):
    training, readings = noise(20_000, 0), noise(10, 1)
    training[:12_000, 0] = np.nan
    readings[:, :2] = np.nan
    model = ff.fit(recipe(frames) | {"accumulator": "moments"}, log_of(training))
    weights = {each.name: each.weight for each in model.explain(log_of(readings)).causes}
    assert max(weights, key=weights.get) == "b"
    assert weights["b"] > weights.get("a", 0) + 1


def test_beside_a_classifier_the_label_and_the_alarm_are_both_explained():
    readings, is_hot = noise(8000, 0), np.arange(8000) // 500 % 2
    readings[:, 0] += 5 * is_hot
    tables = recipe(None, healthy=["a", "b"]) | {"input": {"key": "key", "time": "time", "label": "label"}}
    model = ff.fit(tables | {"accumulator": "mean"}, log_of(readings, label=np.array(["a", "b"])[is_hot]))
    why = model.explain(log_of(noise(10, 1) + np.array([5, 0, 5])))
    assert (why.label, why.columns[0].name, why.causes[0].name) == ("b", "a", "c")
    assert "causes" in repr(why)


def test_a_keys_first_rows_give_its_baseline():
    offsets = np.random.default_rng(0).normal(size=(12, 3)) * [3, 3, 30]
    training = pa.concat_tables(log_of(noise(1000, key) + offsets[key], f"m{key}") for key in range(12))
    model = ff.fit(recipe(baseline="5m"), training)
    readings = noise(500, 99) + np.array([4, 0, 0])
    readings[-10:, 2] += 6
    why = model.explain(log_of(readings))
    assert why.causes[0].name == "c"
    assert why.anomaly == pytest.approx(model.replay(log_of(readings)).read_all()["anomaly"][-1].as_py())
    assert model.explain(log_of(readings[-10:])).anomaly < 2


@pytest.mark.parametrize("settings", [{}, {"min_count": 2}])
def test_unseen_and_rare_tokens_are_named(settings):
    words = np.random.default_rng(0).choice(["disk", "is", "up", "slow"], (2000, 5), p=[0.33, 0.33, 0.33, 0.01])
    tables = {"frames": {"kind": "words", "column": "text", **settings}, "decision": {"rules": ["alarm"]}}
    model = ff.fit(tables, pa.table({"text": list(map(" ".join, words))}))
    why = model.explain("disk is slow panic up")
    assert [each.name for each in why.causes[:2]] == ["panic", "slow"]
    assert why.causes[-1].weight < 0
    assert why.anomaly == pytest.approx(model.decide(["disk is slow panic up"])[0].anomaly)
    assert model.explain("panic").causes[0].name == "panic"


def test_a_rare_level_is_named_and_records_are_judged_alone():
    random = np.random.default_rng(0)
    log = {"user": random.choice(["ann", "bob"], 3000), "verb": random.choice(["get", "drop"], 3000, p=[0.998, 0.002])}
    frames = {"kind": "categorical", "columns": list(log)}
    model = ff.fit({"frames": frames, "window": "row", "decision": {"rules": ["alarm"]}}, log)
    assert model.explain({"user": "ann", "verb": "drop"}).causes[0].name == "verb"
    decisions = model.replay({"user": ["ann"] * 2, "verb": ["drop", "get"]}).read_all()
    assert decisions["alarm"].to_pylist() == [True, False]


def test_rows_need_not_have_the_kept_columns():
    kept = recipe() | {"input": {"key": "key", "time": "time", "keep": ["site"]}}
    model = ff.fit(kept, log_of(noise(5000, 0), site=np.full(5000, "north")))
    assert model.explain(log_of(noise(10, 1) + np.array([0, 0, 6]))).causes[0].name == "c"
