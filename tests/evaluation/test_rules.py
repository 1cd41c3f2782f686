"""Each rule's figures, against those counted from a replay."""

import json

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")

CENTRES = {"a": 0, "b": 1, "c": 2, "far": 40}
ROWS = 12


def log(seed, classes=("a", "b", "c")):
    random = np.random.default_rng(seed)
    labels = np.repeat(random.choice(classes, 150), ROWS)
    x = [CENTRES[label] for label in labels] + random.normal(0, 1.5, len(labels))
    return pa.table({"key": 1000 * seed + np.arange(len(x)) // ROWS, "label": labels, "x": x})


def fitted(train=None, window=None, **decision):
    recipe = {"input": {"key": "key", "label": "label"}, "frames": {"kind": "numeric", "columns": ["x"]}}
    return ff.fit(recipe | {"window": window or {"kind": "sequence"}, "decision": decision}, train or log(0))


def compared(model, test):
    result = model.evaluate(test)
    json.dumps(result.to_dict(), allow_nan=False)
    decisions = model.replay(test).read_all().sort_by("key")
    return result, test["label"].to_numpy()[::ROWS], {name: np.array(c) for name, c in decisions.to_pydict().items()}


def test_a_least_confidence_trades_decisions_for_accuracy():
    result, truth, made = compared(fitted(rules=[{"kind": "confidence", "least": 0.8}]), log(1))
    sure = made["reason"] != "unsure"
    assert 0 < result.undecided == (~sure).mean() and result.reasons == {"unsure": (~sure).sum()}
    assert result.accuracy < result.decided_accuracy == (made["label"] == truth)[sure].mean()


@pytest.mark.parametrize("known", [("a", "b", "c"), ("a",)])
def test_unknown_is_right_for_a_class_that_the_model_lacks(known):
    result, truth, made = compared(
        fitted(log(0, known), rules=[{"kind": "unknown", "rate": 0.2}]), log(1, (*known, "far"))
    )
    unknown = made["reason"] == "unknown"
    assert result.accuracy == np.where(truth == "far", unknown, made["label"] == truth).mean()
    assert result.per_class["far"].recall == 1
    assert result.per_class["far"].precision == pytest.approx((truth[unknown] == "far").mean())


def test_early_decisions_are_judged_as_given():
    model = fitted(window={"kind": "sequence", "hop": 2}, rules=[{"kind": "early", "error": 0.15}])
    result, truth, made = compared(model, log(1))
    assert (result.windows, result.accuracy) == (150, (made["label"] == truth).mean())
    assert 1 > result.rows_used == pytest.approx(made["end_row"].mean() / ROWS)


def test_smoothing_counts_and_emitting_changes_does_not():
    window = {"kind": "sliding", "size": 2}
    plain, smooth, changes = (
        fitted(window=window, rules=rules).evaluate(log(1)) for rules in ([], ["smooth"], ["smooth", "changes"])
    )
    assert changes.to_dict() == smooth.to_dict()
    assert smooth.changes.false_changes < plain.changes.false_changes / 2


def test_verification_errors_are_those_of_replaying_every_claim():
    rules = [{"kind": "confidence", "least": 0.6}, {"kind": "verify", "false_accepts": 0.2}]
    model, test = fitted(rules=rules), log(1, list(CENTRES))
    truth, passed = test["label"].to_numpy()[::ROWS, None], []
    for claim in model.classes:
        made = model.replay(test.append_column("claim", pa.repeat(claim, len(test)))).read_all().sort_by("key")
        passed.append(made["accepted"].to_numpy())
    result, passed, genuine = model.evaluate(test), np.transpose(passed), truth == model.classes
    assert 0 < result.false_accepts == pytest.approx(passed[~genuine].mean())
    assert 0 < result.false_rejects == pytest.approx(1 - passed[genuine].mean())


def test_reasons_keep_their_names_when_verify_is_left_out():
    assert list(fitted(rules=["confidence", "verify"]).evaluate(log(1)).reasons) == ["unsure"]


def test_the_cost_is_that_of_the_actions_taken():
    costs = {"a": 10, "b": 2, "c": 3, "ask": 0.7}
    result, truth, made = compared(fitted(costs=costs), log(1))
    assert set(made["action"]) == set(costs)
    assert result.cost == pytest.approx(
        np.mean([costs[a] * (a != t) for a, t in zip(made["action"], truth, strict=True)])
    )


def test_learned_weights_are_learnt_in_each_fold():
    branch = {"frames": {"kind": "numeric", "columns": ["x"]}, "weight": "learned"}
    recipe = {"input": {"key": "key", "label": "label"}, "branches": [branch, branch | {"scorer": "gaussian"}]}
    assert ff.cross_validate(recipe, log(0), 2).accuracy > 0.7
