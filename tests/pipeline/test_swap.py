"""`Stream.swap`. The new class sorts first, so that every earlier one changes its index."""

import threading
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
LEVELS = {"alien": -4.0, "busy": 3.0, "normal": 0.0}
WORDS = {"alien": ["zog", "quux", "blorp"], "busy": ["win", "cash", "now"], "normal": ["see", "you", "later"]}
NUMERIC = {"kind": "numeric", "columns": ["x", "y"]}
WORDY = {"kind": "words", "column": "text"}
BASE = {
    "input": {"key": "key", "time": "time", "time_unit": "s", "serial": "serial", "label": "label"},
    "window": {"kind": "sliding", "size": 12, "hop": 4},
    "decision": {"calibrate": False},
}


def ruled(*rules):
    return {"frames": NUMERIC, "decision": {"rules": list(rules)}}


RECIPES = {
    "sum": {"frames": NUMERIC, "accumulator": {"kind": "logprob_sum", "cap": False}},
    "capped": {"frames": NUMERIC | {"deltas": 1}},
    "vote": {"frames": NUMERIC, "accumulator": "majority_vote"},
    "mean": {"frames": NUMERIC, "accumulator": "mean"},
    "mean of features": {"frames": NUMERIC, "accumulator": {"kind": "mean", "classifier": {"kind": "naive_bayes"}}},
    "cells": {"frames": NUMERIC, "scorer": {"kind": "vq", "codes": 16}, "accumulator": "bow"},
    "pooling": {"frames": {"kind": "filters", "columns": ["x", "y"], "filters": 32}, "accumulator": "pooling"},
    "strongest": {"frames": NUMERIC, "accumulator": {"kind": "strongest", "label": "busy"}},
    "bag": {"frames": WORDY, "accumulator": "bow"},
    "plain bag": {"frames": WORDY, "accumulator": {"kind": "bow", "weighting": "none"}},
    "continues": {"frames": WORDY | {"continues": True}, "window": BASE["window"] | {"unit": "frames"}},
    "ensemble": {"branches": [{"frames": NUMERIC}, {"frames": NUMERIC, "accumulator": "bow"}, {"frames": WORDY}]},
    "unknown": ruled({"kind": "unknown"}),
    "smooth": ruled({"kind": "smooth"}),
    "count": ruled({"kind": "count", "label": "busy", "least": 2, "last": 5}),
    "alarm": ruled({"kind": "alarm", "false_alarms": 0.05, "clear_after": 6, "baseline": 5}),
    "levels": ruled({"kind": "alarm", "false_alarms": 0.05}) | {"frames": {"kind": "categorical", "columns": ["text"]}},
}
STATELESS = list(RECIPES)[:-4]


def log(*stretches, keys="ab", seed=0):
    """The keys take turns, and each goes through the same stretches of (label, rows)."""
    random, rows = np.random.default_rng(seed), []
    for time, label in enumerate(label for label, count in stretches for _ in range(count)):
        for key in keys:
            readings = {
                "x": random.normal(LEVELS[label]),
                "y": random.normal(),
                "text": random.choice(WORDS[label]) + " ",
            }
            rows.append({"key": key, "time": time, "serial": time, "label": label, **readings})
    return pa.Table.from_pylist(rows)


def fitted(recipe, seed=0):
    return ff.fit(BASE | recipe, log(*[("normal", 120), ("busy", 60)] * 2, keys="pqrs", seed=seed))


@cache
def models(name):
    model = fitted(RECIPES[name])
    return model, model.update(log(("alien", 100), ("busy", 30), ("normal", 30), keys="tuv", seed=1))


def decided(stream, rows):
    return stream.push(rows).to_pylist() + stream.flush().to_pylist()


def swapped(name, rows, at, **options):
    old, new = models(name)
    stream = old.stream(**options)
    earlier = stream.push(rows[:at]).to_pylist()
    stream.swap(new)
    return stream, earlier


LIVE = log(("normal", 42), ("alien", 40), ("busy", 30), ("normal", 30), seed=2)


@pytest.mark.parametrize("name", RECIPES)
def test_a_swap_to_the_same_model_changes_nothing(name):
    model = models(name)[1]
    stream, found = model.stream(), []
    for start in range(0, len(LIVE), 101):
        found += stream.push(LIVE[start : start + 101]).to_pylist()
        stream.swap(model)
    assert found + stream.flush().to_pylist() == decided(model.stream(), LIVE)


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "continues"])
def test_a_new_class_competes_only_in_windows_begun_after_the_swap(name):
    new = models(name)[1]
    stream, earlier = swapped(name, LIVE, 2 * 50)
    restored = new.stream(snapshot=stream.snapshot())
    assert stream.peek("a").scores[0] == -np.inf
    later = decided(stream, LIVE[2 * 50 :])
    assert later == restored.push(LIVE[100:103]).to_pylist() + decided(restored, LIVE[103:])
    fresh = decided(new.stream(), LIVE)[len(earlier) :]
    assert [(each["start_row"], each["end_row"]) for each in later] == [(e["start_row"], e["end_row"]) for e in fresh]
    for each, wanted in zip(later, fresh, strict=True):
        if each["start_row"] < 50:
            assert each["label"] != "alien"
            assert each["scores"][0] == -np.inf
            assert each["probabilities"][0] == 0
        else:
            assert each["scores"] == wanted["scores"]
            assert name not in STATELESS or each == wanted
    assert name == "strongest" or any(each["label"] == "alien" for each in later)


def test_a_word_may_straddle_the_swap():
    old, new = models("continues")
    text = "see you later " * 3 + "win ca" + "sh now " + "zog quux blorp " * 8
    rows = [{"key": "a", "time": at, "serial": at, "text": text[at : at + 4]} for at in range(0, len(text), 4)]
    options = {"decision": {"changes": True}, "window": {"size": 3, "hop": 3}}
    stream = old.stream(**options)
    found = stream.push(rows[:12]).to_pylist()
    stream.swap(new)
    found += decided(stream, rows[12:])
    spans = [(each["label"], text[each["start_char"] : each["end_char"]].split()[:3]) for each in found]
    assert spans == [(label, WORDS[label]) for label in ("normal", "busy", "alien")]


def test_a_detector_of_unlabelled_readings_takes_on_a_named_fault():
    recipe = BASE | RECIPES["alarm"] | {"input": BASE["input"] | {"label": None}}
    old = ff.fit(recipe, log(("normal", 400), keys="pqrs").drop_columns("label"))
    fault = pa.table({"key": ["t"], "from": [50], "to": [100], "label": ["alien"]})
    new = old.update(log(("normal", 50), ("alien", 50), keys="t").drop_columns("label"), labels=fault)
    stream = old.stream()
    assert stream.push(LIVE[:104])["alarm"][-1].as_py()
    stream.swap(new)
    later = stream.push(LIVE[104:160]).to_pylist()
    assert all(each["alarm"] for each in later)
    assert (later[-1]["label"], stream.stats.alarms) == ("alien", 2)


def test_rows_keep_the_scores_of_the_model_that_took_them():
    old, new = models("sum")
    rows = log(("busy", 40), keys="a", seed=3)
    stream, _ = swapped("sum", rows, 18)
    scores = np.vstack([old.score_frames(rows)[:18], new.score_frames(rows)[18:, 1:]])
    prior = np.log(np.array([480 + 90, 960 + 90]) / 1920)
    for each in decided(stream, rows[18:]):
        assert each["scores"][1:] == pytest.approx(scores[each["start_row"] : each["end_row"]].sum(0) + prior, abs=0.1)


@pytest.mark.parametrize("name", ["vote", "mean", "pooling", "plain bag", "strongest"])
def test_a_window_that_ends_at_the_swap_has_the_old_scores(name):
    old, new = models(name)
    rows, window = log(("busy", 7), ("normal", 3), keys="a", seed=3), {"size": 12, "hop": 12}
    [found], [wanted] = swapped(name, rows, 10, window=window)[0].flush().to_pylist(), decided(old.stream(window), rows)
    priors = [0 if each.pipeline.log_prior is None else each.pipeline.log_prior[-2:] for each in (new, old)]
    assert np.subtract(found["scores"][1:], priors[0]) == pytest.approx(np.subtract(wanted["scores"], priors[1]))


@pytest.mark.parametrize("name", ["mean of features", "cells", "bag"])
def test_totals_of_features_are_judged_by_the_new_model(name):
    rows = log(("busy", 9), ("normal", 21), seed=3)
    stream, earlier = swapped(name, rows, 2 * 14)
    fresh = decided(models(name)[1].stream(), rows)[len(earlier) :]
    for each, wanted in zip(decided(stream, rows[2 * 14 :]), fresh, strict=True):
        assert each["scores"][1:] == pytest.approx(wanted["scores"][1:], rel=1e-3)


def test_a_new_run_and_a_second_swap_each_know_their_own_classes():
    second = models("sum")[1]
    third = second.update(log(("busy", 50)).drop_columns("label").append_column("label", [["b"] * 100]))
    stream, _ = swapped("sum", LIVE, 3, window={"kind": "sequence"})
    stream.close("b")
    stream.push(LIVE[3:6])
    stream.swap(third)
    stream.push(log(("busy", 2), keys="c"))
    out = {
        key: [c for c, s in zip(third.classes, stream.peek(key).scores, strict=True) if s == -np.inf] for key in "abc"
    }
    assert out == {"a": ["alien", "b"], "b": ["b"], "c": []}
    stream, _ = swapped("sum", LIVE, 6, window={"max_gap": "5s"})
    assert [each["label"] for each in decided(stream, LIVE[100:124])] == ["normal"] * 2 + ["alien"] * 2


@pytest.mark.parametrize("emit", ["ended", "started"])
@pytest.mark.parametrize("least", [None, 3])
def test_stretches_go_on_across_a_swap(emit, least):
    rows = log(("normal", 40), ("busy", 8), ("normal", 40), ("busy", 40), keys="a", seed=4)
    options = {"decision": {"changes": {"emit": emit, "least": least}}, "window": {"size": 4, "hop": 4}}

    def outline(decisions):
        return [(e["label"], e["start_row"], e["end_row"], e["scores"][-1] > e["scores"][-2]) for e in decisions]

    wanted = decided(models("sum")[0].stream(**options), rows)
    for at in (22, 46, 50, 94, 98, 110):
        stream, earlier = swapped("sum", rows, at, **options)
        found = earlier + decided(stream, rows[at:])
        assert outline(found) == outline(wanted)
        assert [each["confidence"] for each in found] == pytest.approx([e["confidence"] for e in wanted], abs=0.05)


def test_alarms_counts_and_beliefs_go_on():
    rows = log(("normal", 60), ("alien", 12), ("normal", 60), keys="a", seed=5)
    stream, earlier = swapped("alarm", rows, 84)
    assert earlier[-1]["alarm"]
    assert [each["alarm"] for each in stream.push(rows[84:92]).to_pylist()] == [True, True]
    assert stream.stats.alarms == 1
    rows = log(("busy", 40), ("normal", 40), keys="a", seed=5)
    for name in ("count", "smooth"):
        stream, earlier = swapped(name, rows, 50)
        wanted = [each["label"] for each in decided(models(name)[0].stream(), rows)]
        assert [each["label"] for each in earlier + decided(stream, rows[50:])] == wanted


@pytest.mark.parametrize("restored", [False, True])
def test_a_choice_of_all_the_classes_keeps_new_ones_out(restored):
    old, new = models("sum")
    stream = old.stream(decision={"classes": old.classes})
    stream = old.stream(snapshot=stream.snapshot()) if restored else stream
    stream.swap(new)
    labels = stream.push(LIVE)["label"].to_pylist()
    assert labels == new.stream(decision={"classes": old.classes}).push(LIVE)["label"].to_pylist()
    assert "alien" in set(new.stream().push(LIVE)["label"].to_pylist()) - set(labels)


def test_smoothing_keeps_a_new_class_out_of_a_first_window_that_began_before_it():
    stream, _ = swapped("smooth", LIVE, 2 * 6)
    shares = [each["probabilities"][0] for each in decided(stream, LIVE[2 * 6 :]) if each["key"] == "a"]
    assert shares[:2] == [0, 0] and min(shares[2:]) > 0


@pytest.mark.parametrize("remade", ["not", "from a snapshot", "from its overrides"])
@pytest.mark.parametrize("is_set", [True, False])
def test_what_was_set_to_the_old_models_own_value_is_kept(remade, is_set):
    def model(least, keys, hop):
        rules = {"calibrate": False, "rules": [{"kind": "confidence", "least": least}]}
        return fitted(RECIPES["sum"] | {"decision": rules, "limits": {"keys": keys}, "window": BASE["window"] | hop})

    old = model(0.6, 10, {})
    options = {"decision": {"confidence": {"least": 0.6}}, "limits": {"keys": 10}, "window": {"hop": 4}}
    stream = old.stream(**options) if is_set else old.stream()
    if remade == "from a snapshot":
        stream = old.stream(snapshot=stream.snapshot(), limits=stream.overrides["limits"])
    elif remade == "from its overrides":
        stream = old.stream(**stream.overrides)
    stream.swap(model(0.9, 20, {"hop": 6} if is_set else {}))
    found = stream.recipe.decision.rules[0].least, stream.recipe.limits.keys, stream.recipe.window.hop
    assert found == ((0.6, 10, 4) if is_set else (0.9, 20, 4))
    if not is_set:
        with pytest.raises(ff.StreamError, match=r"window\.hop"):
            stream.swap(model(0.9, 20, {"hop": 6}))


def test_serials_settings_and_counts_go_on():
    old, new = models("sum")
    renamed, rejected = LIVE.rename_columns({"x": "level"}), []
    options = {"columns": {"x": "level"}, "limits": {"keys": 2}, "transforms": [{"kind": "scale", "by": {"y": 2}}]}
    stream, fresh = old.stream(on_rejected=rejected.append, **options), new.stream(**options)
    stream.push(renamed[:80]), fresh.push(renamed[:80])
    before = stream.stats
    stream.swap(new)
    assert stream.stats.labels == before.labels | {"alien": 0}
    assert (stream.stats.rows, stream.stats.confidence) == (80, before.confidence)
    assert stream.stats.drift["x"] == pytest.approx(fresh.stats.drift["x"], abs=0.02)
    assert stream.schema.metadata == fresh.schema.metadata
    stream.push([*renamed[:80].to_pylist(), renamed.to_pylist()[0] | {"key": "c"}])
    assert (stream.stats.repeated, len(rejected)) == (80, 1)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("sum", {"window": {"kind": "sliding", "size": 20, "hop": 4}}, "window.size is 20, and the stream's is 12"),
        ("sum", {"input": BASE["input"] | {"serial": None}}, "input.serial"),
        ("sum", {"frames": NUMERIC | {"deltas": 1}}, "other settings for its frames"),
        ("sum", {"accumulator": "mean"}, "adds up its windows in another way"),
        ("sum", {"decision": {"rules": [{"kind": "smooth"}]}}, "list of rules"),
        ("cells", {}, "other codes"),
        ("pooling", {}, "other frames"),
        ("alarm", {}, "branches.1 has learnt to add up other features"),
    ],
)
def test_a_model_that_cannot_take_over_is_refused_and_nothing_changes(name, change, cause):
    model = models(name)[0]
    stream = model.stream()
    earlier = stream.push(LIVE[:61]).to_pylist()
    with pytest.raises(ff.StreamError, match=cause):
        stream.swap(fitted(RECIPES[name] | change, seed=9))
    assert earlier + decided(stream, LIVE[61:]) == decided(model.stream(), LIVE)


def test_a_lost_class_and_a_path_are_refused():
    old, new = models("sum")
    with pytest.raises(ff.StreamError, match='lacks the class "alien"'):
        new.stream().swap(old)
    with pytest.raises(ff.StreamError, match="expected a model, found str"):
        old.stream().swap("model.ffm")


def test_documents_need_no_likeness_of_branches():
    recipe, rows = {"input": {"label": "label"}, "frames": WORDY}, log(("busy", 20), ("normal", 20))
    other = ff.fit(recipe | {"frames": WORDY | {"ngrams": [1, 2]}, "accumulator": "bow"}, rows)
    stream = ff.fit(recipe, rows).stream()
    stream.push(rows)
    stream.swap(other)
    assert stream.push(rows)["scores"] == other.stream().push(rows)["scores"]


def test_a_push_that_waits_for_a_swap_is_not_lost():
    stream = models("sum")[0].stream()
    pusher = threading.Thread(target=lambda: [stream.push(LIVE[row : row + 1]) for row in range(len(LIVE))])
    pusher.start()
    while pusher.is_alive():
        stream.swap(models("sum")[1])
        pusher.join(0.001)
    assert stream.stats.used == len(LIVE)
