"""`fit(auto=True)` with no labels, and with an alarm beside a classifier."""

import numpy as np
import pyarrow as pa
import pytest
from plant import alarms_of, log_of, noise, recipe

import framefold as ff


def wandering(rows, seed):
    readings = noise(rows, seed)
    readings[:, 2] = 0.05 * readings[:, 2] + np.arange(rows) / 1000
    return readings


@pytest.mark.filterwarnings("ignore:.*hardly hear")
def test_a_level_that_drifts_on_is_no_fault_and_the_rule_is_added():
    readings = wandering(9000, 0)
    model = ff.fit(recipe(None, size=20) | {"decision": {}}, log_of(readings[:4000]), auto=True)
    assert [rule.kind for rule in model.recipe.decision.rules] == ["alarm"]
    assert [each.recipe for each in model.leaderboard if each.chosen] == [model.recipe]
    assert "made-up faults caught" in str(model.leaderboard)
    readings[8000:, 0] += 3
    alarms = alarms_of(ff.load(model.to_bytes()), log_of(readings[4000:]))
    assert alarms[:200].mean() < 0.1
    assert alarms[201:].all()
    assert alarms_of(ff.fit(recipe(None, size=20), log_of(readings[:4000])), log_of(readings[7000:8000])).mean() > 0.5


def ringing(count, seed, knock=0.0):
    signal = np.random.default_rng(seed).normal(size=(count, 512))
    signal += knock * np.sin(np.arange(512) * 0.7)
    return pa.table({"wave": list(signal), "rpm": 1000 + 500.0 * (np.arange(count) // 7 % 3)})


@pytest.mark.parametrize("settings", [{}, {"operating": "rpm"}])
def test_waveforms_get_spectra(settings):
    tables = {"frames": {"kind": "numeric", "columns": ["wave", "rpm"]}, "window": "row"}
    model = ff.fit(tables | {"decision": {"rules": [{"kind": "alarm", **settings}]}}, ringing(600, 0), auto=True)
    assert model.recipe.branches[0].first_frames.kind == "spectra"
    assert alarms_of(model, ringing(500, 1)).mean() < 0.03
    assert alarms_of(model, ringing(50, 2, 1.5)).mean() > 0.9


def test_text_keeps_a_method_that_gives_likelihoods():
    random = np.random.default_rng(0)
    log = pa.table({"text": [" ".join(random.choice(["disk", "is", "up", "link", "ok"], 4)) for _ in range(600)]})
    model = ff.fit({"frames": {"kind": "words", "column": "text"}}, log, auto=True)
    assert [each.alarm for each in model.decide(["link is up ok", "kernel panic now"])] == [False, True]


@pytest.mark.filterwarnings("ignore:.*hardly hear")
def test_too_few_rows_for_trials_get_the_best_in_general():
    model = ff.fit(recipe(None, false_alarms=0.1), log_of(noise(170, 0)), auto=True)
    assert model.recipe.branches[0].first_frames.kind == "residuals"


@pytest.mark.slow
def test_a_classifier_is_searched_for_beside_the_detector():
    readings, label = noise(6000, 0), np.arange(6000) // 500 % 3 == 2
    speed = np.arange(6000) // 130 % 2 * 1.0
    readings += np.column_stack([4 * label, speed, 3 * speed])
    log = log_of(readings, label=np.where(label, "hot", "normal"), speed=speed)
    tables = recipe("residuals", operating="speed") | {"input": {"key": "key", "time": "time", "label": "label"}}
    model = ff.load(ff.fit(tables, log, auto=True, budget=0).to_bytes())
    assert [branch.first_frames.kind for branch in model.recipe.branches[-2:]] == ["residuals", "numeric"]
    decisions = model.replay(log).read_all()
    assert (decisions["label"].to_numpy() == log["label"].to_numpy()[::10]).mean() > 0.95
    assert decisions["alarm"].to_numpy()[label[::10]].mean() > 0.8
