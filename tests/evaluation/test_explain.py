from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import norm
from sklearn.naive_bayes import MultinomialNB

import framefold as ff
from framefold.parts import Reducing, Scorer

RAW = {"decision": {"calibrate": False}}
TEXTS = ["win cash now", "win win prize", "lunch at noon", "see you at lunch", "cash for lunch"]
KINDS = ["spam", "spam", "ham", "ham", "ham"]


class Nearest(Scorer):
    kind: ClassVar[str] = "nearest"

    def fit(self, examples):
        return {"means": np.array([frames.mean(axis=0) for frames in examples.by_class()])}

    def score(self, fitted, frames):
        return -np.abs(frames[:, None] - fitted["means"]).sum(axis=2)


class Median(Reducing):
    kind: ClassVar[str] = "median"

    def reduce(self, fitted, windows):
        return np.array([np.median(windows[i], axis=0) for i in range(len(windows))])


def sensors(seed=0):
    """Only `x` tells the classes apart."""
    random, labels = np.random.default_rng(seed), np.repeat(np.arange(24) % 2, 20)
    columns = {"x": 3 * labels + random.normal(size=480), "y": 101325 + random.normal(size=480)}
    return pa.table({"key": np.arange(480) // 20, "label": np.array(["low", "high"])[labels], **columns})


def fitted(frames=None, **tables):
    frames = (frames or {"kind": "numeric"}) | {"columns": ["x", "y"]}
    recipe = {"input": {"key": "key", "label": "label"}, **RAW, **tables}
    return ff.fit(recipe if "branches" in tables else recipe | {"frames": frames}, sensors(), plugins=[Nearest, Median])


def margin(model, rows):
    """Of "high" over "low", by the engine."""
    high, low = model.replay(rows).read_all()["scores"][0].as_py()
    return high - low


def weights(listed):
    return {each.name: each.weight for each in listed}


WINDOW = sensors(1).slice(20, 20)


def test_tokens_weigh_their_log_odds():
    model = ff.fit_sequences(TEXTS, KINDS, scorer={"kind": "naive_bayes", "smoothing": 1.0}, **RAW)
    words = sorted({word for text in TEXTS for word in text.split()})
    peer = MultinomialNB().fit([[text.split().count(word) for word in words] for text in TEXTS], KINDS)
    odds = dict(zip(words, np.diff(peer.feature_log_prob_, axis=0)[0], strict=True))
    why = model.explain("Win win lunch, zebra")
    assert (why.label, why.against, why.exact) == ("spam", "ham", True)
    assert why.tokens == [("win", pytest.approx(2 * odds["win"]), 2), ("lunch", pytest.approx(odds["lunch"]), 1)]
    assert why.base == pytest.approx(np.log(2 / 3))
    assert why.margin == pytest.approx(why.base + sum(weights(why.tokens).values()))
    assert why.confidence == pytest.approx(1 / (1 + np.exp(-why.margin)))
    assert model.explain("Win win lunch", "ham").margin == pytest.approx(-why.margin)
    assert repr(why).startswith("'spam' rather than 'ham'") and "'lunch'" in repr(why)
    assert model.explain("zebra").label is None and "Undecided" in repr(model.explain(""))


def test_an_impossible_class_spoils_no_other_weight():
    model = ff.fit_sequences(TEXTS, KINDS, scorer={"kind": "naive_bayes", "smoothing": 0}, **RAW)
    why = model.explain("win cash")
    assert weights(why.tokens) == {"win": np.inf, "cash": pytest.approx(np.log(10 / 6))}
    assert "inf" in repr(why) and "nan" not in why._repr_html_()
    assert model.explain("win lunch").reason == "impossible"
    assert weights(model.explain("win lunch", "spam", "ham").tokens) == {"win": np.inf, "lunch": -np.inf}


def test_columns_and_frames_of_naive_bayes_are_its_log_densities():
    train, odds = sensors().to_pandas().groupby("label"), {}
    for name in "xy":
        high, low = (norm(part[name].mean(), part[name].std(ddof=0)).logpdf(WINDOW[name]) for _, part in train)
        odds[name] = high - low
    why = fitted(accumulator={"kind": "logprob_sum", "cap": False}).explain(WINDOW)
    assert weights(why.columns) == pytest.approx({name: each.sum() for name, each in odds.items()}, rel=1e-2, abs=1e-2)
    expected = {range(row, row + 1): weight for row, weight in enumerate(odds["x"] + odds["y"])}
    assert weights(why.frames) == pytest.approx(expected, rel=1e-2, abs=1e-2)


NUMERIC = {"kind": "numeric", "columns": ["x", "y"]}


@pytest.mark.parametrize(
    "tables",
    [
        {"scorer": "nearest"},
        {"accumulator": "majority_vote"},
        {"accumulator": "mean"},
        {"accumulator": {"kind": "bow", "weighting": "none"}, "scorer": {"kind": "vq", "codes": 8}},
        {"frames": {"kind": "numeric", "deltas": 1}},
        {"frames": {"kind": "segments", "size": 4, "hop": 2}},
        {"branches": [{"frames": NUMERIC, "weight": 0.5}, {"frames": NUMERIC, "scorer": "nearest"}]},
    ],
    ids=str,
)
def test_the_weights_of_sums_add_up_to_the_engines_margin(tables):
    model = fitted(**tables)
    why = model.explain(WINDOW)
    assert (why.label, why.exact, why.columns[0].name) == ("high", True, "x")
    assert why.margin == pytest.approx(margin(model, WINDOW))
    assert why.base + sum(each.weight for each in why.frames) == pytest.approx(why.margin)
    assert abs(why.columns[1].weight) < why.columns[0].weight / 3


@pytest.mark.parametrize(
    "tables",
    [
        {"scorer": "nearest", "accumulator": "median"},
        {"accumulator": {"kind": "bow", "weighting": "sqrt"}, "scorer": {"kind": "vq", "codes": 8}},
        {"accumulator": {"kind": "mean", "classifier": "naive_bayes"}},
    ],
    ids=str,
)
def test_other_weights_are_what_a_replay_loses_without_the_row(tables):
    model = fitted(**tables)
    why, whole = model.explain(WINDOW), margin(model, WINDOW)
    losses = {range(row, row + 1): whole - margin(model, WINDOW.filter(np.arange(20) != row)) for row in range(20)}
    assert not why.exact
    assert weights(why.frames) == pytest.approx(losses, abs=1e-6)


def test_tokens_of_a_wide_weighted_bag_are_left_out_in_turn():
    texts = [*TEXTS, " ".join(f"w{i}" for i in range(1100))]
    model = ff.fit_sequences(texts, [*KINDS, "ham"], accumulator={"kind": "bow", "weighting": "tfidf"}, **RAW)
    why = model.explain("win win cash lunch", "spam")
    for token, rest in {"win": "cash lunch", "cash": "win win lunch", "lunch": "win win cash"}.items():
        assert weights(why.tokens)[token] == pytest.approx(
            why.margin + margin(model, {"sequence": [0], "text": [rest]})
        )


def test_a_bag_under_naive_bayes_is_explained():
    model = ff.fit_sequences(TEXTS, KINDS, accumulator={"kind": "bow", "classifier": "naive_bayes"}, **RAW)
    why = model.explain("win cash lunch", "spam")
    assert weights(why.tokens)["win"] == pytest.approx(
        why.margin + margin(model, {"sequence": [0], "text": ["cash lunch"]})
    )


def test_frames_may_read_a_column_twice():
    log = {"x": [0.0, 1.0, 5.0, 6.0], "y": [0.0, 1.0, 0.0, 1.0], "label": list("aabb")}
    recipe = {"input": {"label": "label"}, "frames": {"kind": "numeric", "columns": ["x", "y", "x"]}, "window": "row"}
    why = ff.fit(recipe | RAW, log).explain({"x": 0.5, "y": 0.5})
    assert weights(why.columns) == pytest.approx({"x": why.margin, "y": 0}, abs=1e-4)


def test_categories_weigh_by_column():
    log = {"sky": list("sssrrr"), "wind": list("ynnyyn"), "label": list("aabbbb")}
    frames, scorer = {"kind": "categorical", "columns": ["sky", "wind"]}, {"kind": "naive_bayes", "smoothing": 0}
    model = ff.fit(
        {"input": {"label": "label"}, "frames": frames, "scorer": scorer, "window": {"kind": "row"}} | RAW, log
    )
    why = model.explain({"sky": "s", "wind": "y"})
    assert (why.label, why.base) == ("a", pytest.approx(np.log(1 / 2)))
    assert weights(why.columns) == pytest.approx({"sky": np.log(4), "wind": 0})


def test_rows_come_in_any_form(tmp_path):
    model, bare = fitted(), WINDOW.select(["x", "y"])
    pq.write_table(WINDOW, tmp_path / "rows.parquet")
    forms = [bare, bare.to_pandas(), bare.to_pylist(), bare.to_pydict(), np.array(bare), str(tmp_path / "rows.parquet")]
    assert all(model.explain(rows) == model.explain(WINDOW) for rows in forms)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([sensors()], "one key, and these have 24"),
        ([WINDOW, "hihg"], 'Did you mean "high"'),
        ([WINDOW.slice(0, 0)], "no rows"),
        ([WINDOW.drop(["y"])], 'no column "y"'),
        ([np.zeros((100_001, 2))], "at most 100,000 rows"),
    ],
)
def test_bad_rows_are_refused(arguments, message):
    with pytest.raises(ff.DataError, match=message):
        fitted().explain(*arguments)


def test_rows_may_come_as_several_batches():
    model = ff.fit_sequences(["win cash", "lunch now"] * 3, [1, 0] * 3)
    table = pa.table({"text": ["win", "cash", "now"]})
    assert model.explain(table.to_batches(2)) == model.explain(table)
