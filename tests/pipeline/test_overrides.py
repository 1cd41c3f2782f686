"""Rules, costs and classes that are set at run time. The oracle is a model that was fitted with them."""

import json
from functools import cache

import numpy as np
import pytest
from walks import fitted, walk

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
LOG = walk(keys=3, rows=150, seed=5).sort_by("time")
COSTS = {"a": 1, "b": 1, "c": 1, "ask": 0.1}
SURE = {"kind": "confidence", "least": 0.7}


@cache
def model_with(*rules):
    return fitted(rules=rules)


def replayed(model, **options):
    return model.replay(LOG, **options).read_all().to_pylist()


@pytest.mark.parametrize(
    ("own", "given", "whole"),
    [
        ((), {"rules": [SURE, "changes"]}, {"rules": [SURE, "changes"]}),
        ((), {"changes": True, "confidence": {"least": 0.7}}, {"rules": [SURE, "changes"]}),
        ((), {"costs": COSTS}, {"costs": COSTS}),
        (("smooth", "confidence"), {"confidence": {"least": 0.7}}, {"rules": ["smooth", SURE]}),
        (("smooth", "confidence"), {"confidence": False}, {"rules": ["smooth"]}),
        (("smooth", "confidence"), {"rules": []}, {}),
        (("unknown",), {"unknown": {"rate": 0.2}}, {"rules": [{"kind": "unknown", "rate": 0.2}]}),
    ],
)
def test_it_decides_as_a_model_that_was_fitted_so(own, given, whole):
    model, oracle = model_with(*own), fitted(**whole)
    before = replayed(model)
    assert replayed(model, decision=given) == replayed(oracle) != before
    assert replayed(model) == before
    assert model.evaluate(LOG, decision=given).to_dict() == oracle.evaluate(LOG).to_dict()


def test_the_error_of_early_decisions_can_be_set():
    growing, log = {"kind": "sequence", "hop": 2}, walk(300, 30)
    model, oracle = (fitted(growing, log, rules=[{"kind": "early", "error": error}]) for error in (0.02, 0.2))
    assert replayed(model, decision={"early": {"error": 0.2}}) == replayed(oracle) != replayed(model)


@pytest.mark.parametrize("updated", [False, True])
def test_a_rate_between_those_that_were_fitted_is_met(updated):
    model = model_with("unknown").update(walk(20, 240, seed=3, classes="d")) if updated else model_with("unknown")
    log = walk(60, 240, seed=7, classes="abcd" if updated else "abc")
    reasons = model.replay(log, decision={"unknown": {"rate": 0.15}}).read_all()["reason"].to_pylist()
    assert reasons.count("unknown") / len(reasons) == pytest.approx(0.15, abs=0.04)
    with pytest.raises(ff.RecipeError, match=r"thresholds from 0\.0001 to 0\.4"):
        model.stream(decision={"unknown": {"rate": 1e-6}})


def test_a_subset_of_the_classes_takes_the_best_of_those():
    model = model_with()
    for free, bound in zip(replayed(model), replayed(model, decision={"classes": ["a", "c"]}), strict=True):
        assert bound["label"] == ("a" if free["scores"][0] > free["scores"][2] else "c")
        assert bound["probabilities"][1] == 0
        assert sum(bound["probabilities"]) == pytest.approx(1)


@pytest.mark.parametrize("more", [{}, {"costs": COSTS}, {"changes": True}])
def test_no_rule_brings_back_a_class_that_is_left_out(more):
    decisions = replayed(model_with("smooth", "confidence"), decision={"classes": ["a", "c"], **more})
    assert {each["label"] for each in decisions} - {None} == {"a", "c"}
    assert all(each.get("action") != "b" and each["probabilities"][1] == 0 for each in decisions)
    assert np.isfinite([each["probabilities"] for each in decisions]).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"smooth": True}, "learns from data"),
        ({"confidense": {"least": 0.5}}, 'Did you mean "confidence"'),
        ({"confidence": {"least": 2}}, "decision.confidence.least"),
        ({"confidence": 0.8}, "expected a table of the rule's settings"),
        ({"classes": ["a", "z"]}, 'no class "z"'),
        ({"classes": []}, "at least one"),
        ({"calibrate": False}, "fit again"),
        ({"rules": ["changes", "confidence"]}, "must be the last"),
        ({"costs": {"go": {"z": 1}}}, '"z"'),
        ("confidence", "expected a table"),
    ],
)
def test_what_cannot_be_set_is_refused(given, message):
    with pytest.raises(ff.RecipeError, match=message):
        model_with().stream(decision=given)


def test_a_snapshot_remembers_what_was_set():
    model, given = model_with("smooth", "confidence"), {"changes": True, "classes": ["a", "b"], "costs": COSTS}
    stream = model.stream(decision=given)
    found = stream.push(LOG[:200]).to_pylist()
    restored = model.stream(snapshot=stream.snapshot())
    assert restored.overrides == stream.overrides == json.loads(json.dumps(stream.overrides))
    found += restored.push(LOG[200:]).to_pylist() + restored.flush().to_pylist()
    assert found == replayed(model, decision=given) == replayed(model, **stream.overrides)


@pytest.mark.parametrize("given", [{"confidence": {"least": 0.7}}, {"confidence": False}, {"costs": COSTS}])
def test_a_restored_stream_takes_other_rules_and_keeps_its_windows_and_beliefs(given):
    model = model_with("smooth", "confidence")
    stream = model.stream()
    earlier = len(stream.push(LOG[:200]))
    restored = model.stream(snapshot=stream.snapshot(), decision=given)
    rest = restored.push(LOG[200:]).to_pylist() + restored.flush().to_pylist()
    assert rest == replayed(model, decision=given)[earlier:]


def test_a_stretch_that_is_held_back_is_never_dropped():
    stream = model_with().stream(decision={"changes": True})
    stream.push(LOG[:200])
    with pytest.raises(ff.FileError, match="holding decisions back"):
        model_with().stream(snapshot=stream.snapshot(), decision={})


def test_the_commands_set_rules(run):
    sure = "--set", "decision.confidence.least=0.99"
    found = [json.loads(line) for line in run("replay model.ffm test.parquet", *sure).out.splitlines()]
    expected = ff.load("model.ffm").replay("test.parquet", decision={"confidence": {"least": 0.99}}).read_all()
    assert [each["reason"] for each in found] == expected["reason"].to_pylist()
    assert "unsure" in expected["reason"].to_pylist()
    assert run("evaluate model.ffm test.parquet --json", *sure).out != run("evaluate model.ffm test.parquet --json").out
    resumable = "replay model.ffm test.parquet -o out.jsonl --checkpoint state"
    run(resumable, *sure)
    run(resumable, *sure)
    assert "another [decision] table" in run(resumable, code=1).err
