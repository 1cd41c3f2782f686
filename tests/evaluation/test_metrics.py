import json
import warnings

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import brentq
from sklearn import metrics
from xxhash import xxh3_64_intdigest

import framefold as ff
from framefold.evaluation import predictions
from framefold.testing.samples import SENSOR_RECIPE, sensor_log, sensor_model

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")


def noisy(keys, seed, classes="abc", rows=6):
    random = np.random.default_rng(seed)
    truth = np.repeat(random.integers(len(classes), size=len(keys)), rows)
    columns = {"x": truth + random.normal(0, 1.6, len(truth)), "label": np.array(list(classes))[truth]}
    return pa.table({"key": np.repeat(keys, rows), **columns})


def recipe(window=None, **given):
    return {
        "input": {"key": "key", "label": "label", **given},
        "frames": {"kind": "numeric", "columns": ["x"]},
        "window": window or {"kind": "sequence"},
        "decision": {"calibrate": False},
    }


def scripted(truth, said, window=None, keys=None, seconds=None):
    """The evaluation of a model whose frames vote as `said` spells. A dot is no label, or no reading."""

    def log(truth, said, keys):
        x = [{"a": 0.0, "b": 10.0, ".": None}[letter] for letter in said]
        columns = {"key": keys or [0] * len(x), "x": pa.array(x, pa.float64()), "t": np.arange(len(x)) * (seconds or 1)}
        return pa.table({**columns, "label": [None if letter == "." else letter for letter in truth]})

    timed = {"time": "t", "time_unit": "s"} if seconds else {}
    model = ff.fit(recipe(window or {"kind": "sliding", "size": 1}, **timed), log("aaaabbbb", "aaaabbbb", None))
    return model.evaluate(log(truth, said, keys))


@pytest.fixture(scope="module")
def judged():
    model, test = ff.fit(recipe(), noisy(np.arange(100), 0)), noisy(np.arange(100, 500), 1)
    decisions = model.replay(test).read_all().sort_by("key").to_pydict()
    return model, test, model.evaluate(test), np.array(test["label"].to_pylist()[::6]), decisions


def test_figures_agree_with_scikit_learn(judged):
    model, _, result, truth, decisions = judged
    said = decisions["label"]
    assert 0.5 < result.accuracy == metrics.accuracy_score(truth, said) < 0.9
    assert result.macro_f1 == pytest.approx(metrics.f1_score(truth, said, average="macro"))
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, decisions["probabilities"]))
    assert (result.confusion[:, :-1] == metrics.confusion_matrix(truth, said)).all()
    precision, recall, f1, windows = metrics.precision_recall_fscore_support(truth, said)
    assert list(result.per_class) == model.classes
    assert np.allclose(list(result.per_class.values()), np.transpose([windows, precision, recall, f1]))
    assert (result.changes, result.warnings, result.resampled) == (None, [], "keys")


def test_calibration_error_is_the_mean_gap_in_15_bins(judged):
    _, _, result, truth, decisions = judged
    confidence, right = np.array(decisions["confidence"]), truth == decisions["label"]
    bins = [(confidence > k / 15) & (confidence <= (k + 1) / 15) for k in range(15)]
    assert result.calibration_error == pytest.approx(sum(abs((confidence - right)[b].sum()) for b in bins) / 400)


def test_equal_error_rate_is_where_the_roc_of_mean_scores_crosses(judged, monkeypatch):
    model, test, *_ = judged
    test = test.filter(np.arange(2400) % 6 <= np.arange(2400) // 6 % 6)  # so that lengths differ
    keys, scores = test["key"].to_numpy(), model.score_frames(test)
    means = np.array([scores[keys == key].mean(axis=0) for key in np.unique(keys)])
    accepts, hits, _ = metrics.roc_curve((judged[3][:, None] == model.classes).ravel(), means.ravel())
    expected = brentq(lambda rate: 1 - rate - np.interp(rate, accepts, hits), 0, 1)
    assert model.evaluate(test).equal_error_rate == pytest.approx(expected)
    monkeypatch.setattr(predictions, "_MOST_IMPOSTORS", 700)
    sampled = model.evaluate(test)
    assert len(sampled.folds[0].impostors) < 700
    assert sampled.equal_error_rate == pytest.approx(expected, abs=0.03)


def test_undecided_is_wrong_and_unlabelled_is_left_out():
    result = scripted("aaabb.c", "ab.bbba")
    assert result.confusion.tolist() == [[1, 1, 0, 1], [0, 2, 0, 0], [1, 0, 0, 0]]
    assert (result.windows, result.accuracy, result.decided_accuracy) == (6, 1 / 2, 3 / 5)
    assert (result.undecided, result.reasons) == (1 / 6, {"no_evidence": 1})
    assert result.per_class["c"] == (1, None, 0, 0)
    assert 'The model never learnt "c", which the log has.' in result.warnings


def test_json_has_no_nan_even_if_nothing_is_decided():
    figures = json.loads(json.dumps(scripted("aab", "...").to_dict(), allow_nan=False))
    assert (figures["accuracy"], figures["undecided"], figures["changes"]["missed"]) == (0, 1, 1)
    assert figures["calibration_error"] is figures["equal_error_rate"] is figures["changes"]["delay"] is None


def test_nothing_to_judge_is_an_error():
    with pytest.raises(ff.DataError, match="nothing to evaluate"):
        scripted("a...", "aaaa", {"kind": "sequence"})


def test_delay_and_false_changes_by_hand():
    #        late by 2, late by 1, missed, on time; a wrong "b" in row 1, and again in row 15 after a silence
    truth = "aaaabbbb..aaabaaa"
    said = "abaaaabbbbbaaaa.b"
    changes = scripted(truth, said, seconds=60).changes
    assert (changes.true_changes, changes.missed, changes.delay, changes.delay_unit) == (4, 1, 60, "seconds")
    assert (changes.false_changes, changes.false_changes_per_hour) == (2, pytest.approx(2 / (14 / 60)))
    untimed = scripted(truth, said).changes
    assert (untimed.delay, untimed.delay_unit, untimed.false_changes_per_hour) == (1, "rows", None)


def test_no_change_crosses_keys():
    changes = scripted("aabbaa", "aaaabb", keys=[0, 0, 1, 1, 2, 2]).changes
    assert (changes.true_changes, changes.false_changes) == (0, 0)


def test_it_warns_of_training_keys_after_saving_and_updating(judged):
    model = ff.load(judged[0].update(noisy([700, 701], 2)).to_bytes())
    with pytest.warns(ff.FramefoldWarning, match="11 of the log's 51 keys were also in training"):
        model.evaluate(noisy([*range(90, 140), 700], 3))


def test_it_warns_of_training_groups_and_holds_no_name():
    def log(keys, seed):
        table = noisy(keys, seed)
        return table.append_column("who", pa.array([f"person-{key // 10}" for key in table["key"].to_pylist()]))

    model = ff.fit(recipe(group="who"), log(np.arange(0, 100, 2), 0))
    assert b"person-" not in model.to_bytes()
    result = model.evaluate(log(np.arange(81, 181, 2), 1))
    assert result.resampled == "groups"
    assert result.warnings[0].startswith("2 of the log's 10 groups were also")


def test_trying_every_phone_number_does_not_reveal_a_key():
    model = ff.fit(recipe(), noisy([f"0770090{number:04}" for number in range(200)], 0))
    remembered = model.training.memory.keys
    strangers = [f"0161{number:07}" for number in range(200_000)]
    # Were the hashes whole, no stranger would match, and whoever tried every number would find just the keys.
    hashes = np.array([xxh3_64_intdigest(name.encode()) for name in strangers], np.uint64)
    assert np.isin(hashes >> np.uint64(42) << np.uint64(42), remembered).sum() > 3
    assert model.evaluate(noisy(strangers, 1, rows=1)).warnings == []


def test_many_keys_are_remembered_by_a_bounded_sample():
    model = ff.fit(recipe(), noisy(np.arange(20_000), 0, rows=1))
    assert len(model.to_bytes()) < 40_000
    assert model.evaluate(noisy(np.arange(20_000, 40_000), 1, rows=1)).warnings == []
    assert "of a sample of" in model.evaluate(noisy(np.arange(19_900, 21_000), 1, rows=1)).warnings[0]


def test_a_recipe_with_no_key_is_not_said_to_have_learnt_its_keys():
    model = ff.fit(recipe({"kind": "sliding", "size": 3}) | {"input": {"label": "label"}}, noisy(np.arange(50), 0))
    with pytest.warns(ff.FramefoldWarning, match="names no key or group, so the log counts as one key"):
        assert len(model.evaluate(noisy(np.arange(50), 1)).warnings) == 1


def test_it_warns_of_scarce_classes_and_of_a_sample():
    train = pa.concat_tables([noisy(np.arange(50), 0, "ab"), noisy([60, 61], 0, "c")])
    model = ff.fit(recipe() | {"limits": {"training_bytes": 50_000}}, train)
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        sample, scarce = model.evaluate(noisy(np.arange(100, 1100), 1)).warnings
    assert [str(each.message) for each in raised] == [sample, scarce]
    assert "of the log's 6,000 rows" in sample
    assert 'In training, "c" came from fewer than 3 keys' in scarce


@pytest.mark.parametrize("absent", [True, False], ids=["no column", "all null"])
def test_a_log_with_no_labels_has_its_decisions_counted(absent):
    log = sensor_log("ef").drop_columns("state")
    log = log if absent else log.append_column("state", pa.nulls(len(log), pa.string()))
    with pytest.warns(ff.FramefoldWarning, match='no labels in a column "state"'):
        result = sensor_model().evaluate(log)
    assert (result.windows, result.decided) == (40, {"busy": 20, "idle": 20})
    figures = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert figures["accuracy"] is figures["interval"] is figures["macro_f1"] is figures["changes"] is None
    assert "40 windows" in repr(result) and "50.0%" in result._repr_html_()


def test_a_log_that_lacks_its_groups_says_so():
    log = sensor_log()
    model = ff.fit(
        ff.Recipe.read(SENSOR_RECIPE).adjusted(input={"group": "site"}), log.append_column("site", log["pump"])
    )
    with pytest.warns(ff.FramefoldWarning, match='no groups in a column "site"'):
        assert model.evaluate(sensor_log("efgh")).clusters == 1
    assert model.evaluate(sensor_log("efgh"), input={"group": "pump"}).clusters == 4
