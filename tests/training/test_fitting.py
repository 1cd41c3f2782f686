"""Labels, priors, sequences, samples and recipes, through `fit`."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import norm

import framefold as ff

RANDOM = np.random.default_rng(0)
TRUTH = np.repeat([0, 1, 0, 2, 1, 2], [40, 20, 40, 20, 40, 40])
LOG = pa.table({"key": np.repeat(["x", "y"], 100), "t": np.tile(np.arange(100), 2), "x": RANDOM.normal(TRUTH * 5.0)})
RECIPE = {
    "input": {"key": "key", "label": "label", "time": "t", "time_unit": "s"},
    "frames": {"kind": "numeric", "columns": ["x"]},
    "window": {"kind": "sliding", "size": 10},
    "decision": {"calibrate": False},
}


def labelled(labels):
    return LOG.append_column("label", pa.array(labels))


def prior(model):
    silent = {"key": ["k"], "t": [0], "x": [None]}
    return np.exp(model.replay(silent).read_all()["scores"][0].as_py())


@pytest.mark.parametrize("names", [["b", "a", "c"], [10, 9, 100], [2.5, 0.5, 1.0]])
def test_classes_are_sorted_and_keep_their_type(names, tmp_path):
    log = labelled([names[label] for label in TRUTH])
    ff.fit(RECIPE, log).save(tmp_path / "m.ffm")
    model = ff.load(tmp_path / "m.ffm")
    assert [(label, type(label)) for label in model.classes] == [(label, type(label)) for label in sorted(names)]
    assert model.replay(log).read_all()["label"].to_pylist() == [names[label] for label in TRUTH[::10]]


def test_the_learned_prior_is_the_share_of_windows_and_null_labels_teach_nothing():
    unknown = (np.arange(200) < 26) | (np.arange(200) % 10 == 9)
    model = ff.fit(RECIPE, labelled(pa.array(TRUTH, mask=unknown)))
    assert prior(model) == pytest.approx(np.array([5, 6, 6]) / 17)
    readings = LOG["x"].to_numpy()
    fitted = [norm(*norm.fit(readings[(label == TRUTH) & ~unknown])).logpdf(readings) for label in range(3)]
    assert model.score_frames({"x": readings}) == pytest.approx(np.transpose(fitted), rel=1e-4, abs=1e-4)


def test_a_prior_can_be_a_table():
    accumulator = {"kind": "logprob_sum", "prior": {"0": 2, "1": 1, "2": 1}}
    assert prior(ff.fit(RECIPE | {"accumulator": accumulator}, labelled(TRUTH))) == pytest.approx([0.5, 0.25, 0.25])
    with pytest.raises(ff.RecipeError, match='"2" has no weight'):
        ff.fit(RECIPE | {"accumulator": accumulator | {"prior": {"0": 1, "1": 1}}}, labelled(TRUTH))


@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
def test_intervals_label_as_a_column_does():
    intervals = {
        "key": ["x", "x", "x", "y", "y", "y", "absent"],
        "from": [0, 40, 60, 0, 20, 60, 0],
        "to": [40, 60, 100, 20, 60, 100, 9],
        "label": [0, 1, 0, 2, 1, 2, 1],
    }
    with pytest.warns(ff.FramefoldWarning, match='in no row of the log: "absent"'):
        model = ff.fit(RECIPE, LOG, labels=intervals)
    assert model.fingerprint == ff.fit(RECIPE, labelled(TRUTH)).fingerprint
    assert model.evaluate(LOG, labels=intervals).accuracy == 1
    with pytest.raises(ff.DataError, match=r"row 2.*overlaps"):
        ff.fit(RECIPE, LOG, labels=intervals | {"to": [41, 60, 100, 20, 60, 100, 9]})


def test_fit_is_repeatable_however_the_log_is_cut_or_interleaved(tmp_path):
    recipe, log = RECIPE | {"scorer": {"kind": "gmm", "components": 2}, "decision": {}}, labelled(TRUTH)
    pq.write_table(log.sort_by("t"), tmp_path / "log.parquet", row_group_size=7)
    assert ff.fit(recipe, tmp_path / "log.parquet").to_bytes() == ff.fit(recipe, log).to_bytes()


def test_a_log_over_the_limit_is_sampled_and_says_so():
    labels = np.arange(400_000) // 1000 % 2
    log = pa.table(
        {"key": np.zeros(400_000, int), "t": np.arange(400_000), "x": RANDOM.normal(labels), "label": labels}
    )
    with pytest.warns(ff.FramefoldWarning, match="sample of .* 400,000 rows"):
        model = ff.fit(RECIPE | {"limits": {"training_bytes": 5_000_000}}, log)
    assert 30_000 < model.training.rows < 100_000
    assert model.score_frames({"x": [0.0]})[0] == pytest.approx(norm.logpdf([0, 1]), abs=0.03)


def test_an_update_adds_a_class_and_leaves_the_model_as_it_was():
    log = labelled(TRUTH)
    first = ff.fit(RECIPE, log.filter(pa.array(TRUTH > 0)))
    updated, whole = first.update(log.filter(pa.array(TRUTH == 0))), ff.fit(RECIPE, log)
    assert (first.classes, updated.classes) == ([1, 2], [0, 1, 2])
    assert updated.score_frames(log) == pytest.approx(whole.score_frames(log), rel=1e-5)
    assert prior(updated) == pytest.approx(prior(whole))


def test_sequences_need_no_recipe():
    arrays = [RANDOM.normal(label * 4, size=(RANDOM.integers(5, 30), 3)) for label in [0, 1] * 10]
    model = ff.fit_sequences(arrays, ["still", "moving"] * 10)
    assert model.predict([np.full((4, 3), 4.0), np.empty((0, 3)), np.zeros((9, 3))]) == ["moving", None, "still"]
    with pytest.raises(ff.DataError, match=r"sequence 1: expected the shape \(steps, 3\), found \(3, 9\)"):
        model.predict([np.zeros((9, 3)), np.zeros((3, 9))])
    texts = ff.fit_sequences(["win cash now", "lunch at noon", "cash prize"], np.array([True, False, True]))
    assert texts.predict(["CASH", None, "noon", "unheard"]) == [True, None, False, None]


def test_predict_takes_whole_sequences_whatever_the_window():
    assert ff.fit(RECIPE, labelled(TRUTH)).predict([np.full(25, 10.0), [0.1]]) == [2, 0]


@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
@pytest.mark.parametrize("scorer", ["gmm", "naive_bayes", "vq"])
@pytest.mark.parametrize("accumulator", ["logprob_sum", "majority_vote", "bow"])
def test_each_classic_scorer_works_with_each_classic_accumulator(scorer, accumulator):
    log = labelled(TRUTH)
    assert ff.fit(RECIPE | {"scorer": scorer, "accumulator": accumulator}, log).evaluate(log).accuracy == 1


def test_branches_of_numbers_and_categories_are_mixed_naive_bayes():
    log = labelled(TRUTH).append_column("c", pa.array(RANDOM.binomial(2, (TRUTH + 1) / 4)))
    tables = {name: table for name, table in RECIPE.items() if name != "frames"}
    kinds = [RECIPE["frames"], {"kind": "categorical", "columns": ["c"]}]
    alone = [ff.fit(tables | {"frames": frames}, log) for frames in kinds]
    uncapped = {"kind": "logprob_sum", "cap": False}
    both = ff.fit(tables | {"branches": [{"frames": frames, "accumulator": uncapped} for frames in kinds]}, log)
    expected = sum(model.score_frames(log) for model in alone).reshape(20, 10, 3).sum(axis=1) + np.log([0.4, 0.3, 0.3])
    assert both.replay(log).read_all()["scores"].to_pylist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scorer": {"kind": "gm"}}, 'recipe, scorer.kind: no scorer "gm". Did you mean "gmm"'),
        ({"scorer": {"kind": "gmm", "component": 2}}, 'scorer.component: no such setting. Did you mean "components"'),
        ({"frame": {}}, 'frame: no such setting. Did you mean "frames"'),
        ({"window": {"kind": "sliding", "size": 0}}, "window.size: expected more than zero"),
        ({"window": {"kind": "sliding", "size": "2s", "hop": 1}}, "all whole numbers or all durations"),
        ({"window": {"kind": "sliding", "size": "2 weeks"}}, "expected a duration"),
        ({"window": {"kind": "session", "gap": "1s"}, "input": {}}, "needs a time column"),
        ({"window": {"size": 3}}, "window.kind"),
        ({"frames": {"kind": "words", "column": "x"}, "scorer": "gmm"}, 'scorer "gmm" takes numbers'),
        ({"frames": {"kind": "numeric", "columns": ["label"]}}, "both the label and a feature"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_place(change, message):
    with pytest.raises(ff.RecipeError, match=message):
        ff.Recipe.read(RECIPE | change)


def test_a_recipe_file_reads_back_and_its_errors_name_it(tmp_path):
    recipe, path = ff.Recipe(**RECIPE), tmp_path / "recipe.toml"
    path.write_text(recipe.to_toml(), "utf-8-sig")
    assert ff.Recipe.read(path) == recipe
    path.write_text("[frames]\nkind = numeric")
    with pytest.raises(ff.RecipeError, match=r"recipe\.toml.*line 2"):
        ff.Recipe.read(path)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (labelled(TRUTH)[:0], "no rows"),
        (labelled([None] * 200), "every label is null"),
        (labelled([[1]] * 200), 'column "label": expected text, a number'),
        (labelled(TRUTH).set_column(2, "x", pa.nulls(200, pa.float64())), "no labelled row gave a frame"),
    ],
)
def test_data_that_teaches_nothing_is_refused(log, message):
    with pytest.raises(ff.DataError, match=message):
        ff.fit(RECIPE, log)
