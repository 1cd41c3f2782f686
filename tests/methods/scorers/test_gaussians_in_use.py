"""The Gaussian scorers and naive Bayes, through models and streams."""

import tomllib
from pathlib import Path

import pyarrow as pa
import pytest
from densities import assert_close, clusters, with_gaps

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore:.*fewer than 3 keys", "ignore:.*also in training")

EXAMPLES = Path(__file__).parents[3] / "examples"
SCORERS = [
    {"kind": "naive_bayes"},
    {"kind": "gaussian", "covariance": "shared"},
    {"kind": "gmm", "components": 3},
    {"kind": "gmm", "components": 3, "covariance": "full"},
    {"kind": "ubm", "components": 16, "shortlist": 4},
]


def recipe_with(scorer, accumulator="logprob_sum"):
    return {
        "input": {"key": "key", "label": "label"},
        "frames": {"kind": "numeric", "columns": list("abcde")},
        "scorer": scorer,
        "accumulator": {"kind": accumulator},
        "window": {"kind": "sliding", "size": 16, "hop": 4},
        "decision": {"calibrate": False},
    }


def log_of(frames, labels):
    return pa.table({"key": labels, "label": labels, **dict(zip("abcde", frames.T, strict=True))})


def test_the_weather_table_errs_only_on_its_sixth_day():
    days = EXAMPLES / "weather.csv"
    decisions = ff.fit(EXAMPLES / "weather.toml", days).replay(days).read_all()
    truth = [line.rpartition(",")[2] for line in days.read_text().split()[1:]]
    assert [day for day, label in enumerate(decisions["label"].to_pylist(), 1) if label != truth[day - 1]] == [6]
    no, yes = 5 / 14 * 3 * 2 * 4 * 2 / 5**4, 9 / 14 * 2 * 2 * 3 * 6 / 9**4
    assert decisions["confidence"][0].as_py() == pytest.approx(no / (no + yes))


@pytest.mark.parametrize("scorer", SCORERS, ids=str)
def test_a_saved_model_decides_row_by_row_as_the_fitted_one_does_at_once(scorer):
    frames, labels = clusters(0, classes=6, per_class=2)
    log = log_of(with_gaps(frames), labels)
    model = ff.fit(recipe_with(scorer), log)
    stream = ff.load(model.to_bytes()).stream()
    singly = [list(decision.scores) for row in log.to_pylist() for decision in stream.push_row(row)]
    assert singly == model.stream().push(log)["scores"].to_pylist()
    assert model.evaluate(log).accuracy > 0.95


@pytest.mark.parametrize("scorer", SCORERS, ids=str)
def test_an_update_adds_a_class(scorer):
    frames, labels = clusters(1)
    model = ff.fit(recipe_with(scorer), log_of(frames[labels != 1], labels[labels != 1]))
    model = model.update(log_of(frames[labels == 1], labels[labels == 1]))
    assert model.classes == [0, 1, 2]
    assert model.evaluate(log_of(frames, labels)).accuracy > 0.95


@pytest.mark.parametrize("accumulator", ["majority_vote", "bow"])
@pytest.mark.parametrize("scorer", SCORERS[::2], ids=str)
def test_each_works_with_the_other_accumulators(scorer, accumulator):
    log = log_of(*clusters(2))
    assert ff.fit(recipe_with(scorer, accumulator), log).evaluate(log).accuracy > 0.95


def test_an_update_of_words_equals_learning_all_at_once():
    recipe = recipe_with({"kind": "naive_bayes"}) | {"input": {"label": "label"}, "window": {"kind": "row"}}
    recipe["frames"] = {"kind": "words", "column": "text"}
    log = pa.table({"text": ["red red fox", "blue fox", "green owl", "red owl"], "label": ["c", "a", "b", "c"]})
    assert_close(
        ff.fit(recipe, log[:2]).update(log[2:]).score_frames(log), ff.fit(recipe, log).score_frames(log), 1e-12
    )


@pytest.mark.parametrize(
    ("example", "least"),
    [("japanese_vowels_ubm", 0.975), ("japanese_vowels_bayesian", 0.952), ("occupancy_gaussian", 0.978)],
)
def test_the_examples_are_accurate(data_sets, example, least):
    recipe = tomllib.loads((EXAMPLES / f"{example}.toml").read_text()) | {"decision": {"calibrate": False}}
    folder = data_sets / example.rpartition("_")[0]
    assert ff.fit(recipe, folder / "train.parquet").evaluate(folder / "test.parquet").accuracy >= least
