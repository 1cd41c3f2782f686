"""Replay is live, with any rules."""

import numpy as np
import pyarrow as pa
import pytest
from walks import SLIDING, fitted, walk

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
GROWING = {"kind": "sequence", "hop": 2, "max_gap": "10s"}
COSTS = {"a": 1, "b": 1, "c": 1, "ask": 0.1}
CASES = {
    "none": (SLIDING, {}),
    "smooth": (SLIDING, {"rules": ["unknown", "smooth", "confidence"]}),
    "stretches": (SLIDING, {"rules": ["smooth", "changes"], "costs": COSTS}),
    "by time": ({"kind": "sliding", "size": "6s", "hop": "2s", "max_gap": "10s"}, {"rules": ["smooth", "changes"]}),
    "starts": (SLIDING, {"rules": [{"kind": "changes", "emit": "started"}]}),
    "early": (GROWING, {"rules": ["early", "changes"]}),
    "verify": ({"kind": "row", "max_gap": "10s", "lateness": "2s"}, {"rules": ["verify", "changes"]}),
}


def by_key(decisions):
    return sorted(decisions, key=lambda decision: decision["key"])


@pytest.mark.parametrize("case", CASES)
def test_cuts_single_rows_other_keys_peeks_and_snapshots_change_nothing(case):
    window, decision = CASES[case]
    model = fitted(window, keep=["note"], **decision)
    log, random = walk(keys=4, rows=90, seed=5, gaps=True), np.random.default_rng(1)
    expected = model.replay(log).read_all().to_pylist()
    assert len(expected) > 8

    log = log.sort_by("time")
    whole = model.replay(log).read_all().to_pylist()
    assert by_key(whole) == by_key(expected)
    stream, found, at = model.stream(), [], 0
    while at < len(log):
        size = int(random.choice([1, 1, 3, 40]))
        if size == 1:
            found += [each.to_dict() for each in stream.push_row(log[at : at + 1].to_pylist()[0])]
        else:
            found += stream.push(log[at : at + size]).to_pylist()
        at += size
        peeked = stream.peek(int(random.integers(4)))
        assert peeked is None or not peeked.complete
        if random.random() < 0.3:
            model = ff.load(model.to_bytes())
            stream = model.stream(snapshot=stream.snapshot())
    assert found + stream.flush().to_pylist() == whole


@pytest.mark.parametrize("case", ["smooth", "stretches", "starts", "early"])
def test_a_run_is_decided_as_if_none_came_before(case):
    window, decision = CASES[case]
    model, first, second = fitted(window, **decision), walk(1, 50, seed=2), walk(1, 50, seed=3, start=1000)
    apart = [each for log in (first, second) for each in model.replay(log).read_all().to_pylist()]
    assert model.replay(pa.concat_tables([first, second])).read_all().to_pylist() == apart


def test_a_held_decision_follows_its_key_when_others_leave():
    model, log = fitted(SLIDING, keep=["note"], rules=["changes"]), walk(3, 40, seed=4)
    stream = model.stream()
    found = stream.push(log).to_pylist() + stream.close(0).to_pylist() + stream.close(2).to_pylist()
    assert by_key(found + stream.flush().to_pylist()) == by_key(model.replay(log).read_all().to_pylist())


@pytest.mark.parametrize("case", CASES)
def test_predict_evaluate_update_and_an_empty_stream_work(case):
    window, decision = CASES[case]
    model = fitted(window, **decision)
    assert model.predict([np.tile([[1.5, 0.0]], (8, 1)), np.tile([[0.0, 1.5]], (8, 1))]) == ["b", "c"]
    assert model.evaluate(walk(6, 60, seed=9).drop_columns("claim")).accuracy > 0.45
    assert model.update(walk(2, 60, seed=8).drop_columns("claim")).classes == ["a", "b", "c"]
    assert model.score_frames(walk(1, 5).select(["x", "y"])).shape == (5, 3)
    assert (model.stream().peek(0), len(model.stream().flush())) == (None, 0)


@pytest.mark.parametrize("case", CASES)
def test_rules_add_no_python_step_but_to_check_the_type_of_claims(case):
    window, decision = CASES[case]
    keep, reading = (["claim"], {"Verify._check_claims"}) if case == "verify" else ([], set())
    plain, ruled = (fitted(window, walk(6, 120), keep, **each).stream() for each in ({}, decision))
    assert set(ruled._ingest.steps.python_steps) - set(plain._ingest.steps.python_steps) == reading
