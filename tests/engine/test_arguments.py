"""Natural spellings work, and a wrong argument is named."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from window_oracle import summing_model

import framefold as ff

PLAIN = {"decision": {"calibrate": False}}
ROW = {"key": "k", "t": 0, "a": 0.0, "b": 1.0}
LOG = {name: [value] for name, value in ROW.items()}


@pytest.fixture(scope="module")
def model():
    return summing_model({"kind": "sliding", "size": 2}, time="t")


def after_a_row(model):
    stream = model.stream()
    stream.push_row(ROW)
    return stream


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.stream(on_rejected="skip"), "on_rejected: expected a function"),
        (lambda model: model.replay(LOG, on_rejected=[]), "on_rejected: expected a function"),
        (lambda model: model.stream(columns=["a"]), "columns: expected a dict"),
        (lambda model: model.stream(workers=None), "workers: expected a whole number of 1 or more"),
        (lambda model: model.stream().close_idle(1.5), "since: expected a whole number"),
        (lambda model: model.stream().advance(pd.NaT), "the time is null"),
        (lambda model: after_a_row(model).push_row(np.zeros(4)), "expected a dict"),
        (lambda model: model.score_frames(LOG, branch=1), "branch: expected a whole number from 0 to 0"),
        (lambda model: model.update(LOG, forget=None), "forget: expected a share"),
        (lambda model: model.save(io.BytesIO()), "expected a path"),
        (lambda model: ff.load(io.BytesIO(model.to_bytes())), "expected a model's path or its bytes"),
        (lambda model: model.stream(window=4), "expected a table such as"),
        (lambda model: ff.fit({1: 2}, LOG), "1: no such setting"),
        (lambda model: model.recipe.replace(window={"gap": "1s"}), "window.kind: this is required"),
    ],
)
def test_a_wrong_argument_is_named(model, call, message):
    with pytest.raises(ff.FramefoldError, match=message):
        call(model)


@pytest.mark.parametrize(
    ("short", "whole"),
    [
        (None, {"kind": "sequence"}),
        ({"kind": "sliding", "size": 4, "lateness": 0}, {"kind": "sliding", "size": 4, "lateness": "0s"}),
    ],
)
def test_short_spellings_of_a_window(model, short, whole):
    assert model.recipe.replace(window=short) == model.recipe.replace(window=whole)


def test_a_replay_takes_its_types_from_the_first_rows_that_are_used(model):
    rejected = []
    decisions = model.replay([LOG | {"key": [None]}, LOG | {"key": [7]}], on_rejected=rejected.append).read_all()
    assert (decisions["key"].to_pylist(), len(rejected)) == ([7], 1)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_a_table_is_not_taken_for_a_list_of_its_column_names(table):
    model = ff.fit_sequences(["some text", "lunch"], ["spam", "ham"], **PLAIN)
    texts = table({"text": ["lunch", "some"]})
    assert model.predict(texts["text"]) == ["ham", "spam"]
    with pytest.raises(ff.DataError, match="Give its column of texts"):
        model.predict(texts)


def test_a_model_of_sequences_takes_sequences_everywhere():
    arrays = list(np.random.default_rng(0).normal(size=(6, 20, 2)) + 9 * np.arange(6)[:, None, None] // 18 * 9)
    labels = ["a", "a", "b", "b", "c", "c"]
    how = {"scorer": "naive_bayes", **PLAIN}
    model = ff.fit_sequences(arrays[:4], labels[:4], groups=[0, 1, 0, 1], **how)
    with pytest.warns(ff.FramefoldWarning) as caveats:
        assert model.evaluate(arrays, labels).accuracy == pytest.approx(4 / 6)
    assert not any("also in training" in str(caveat.message) for caveat in caveats)
    updated, whole = model.update(arrays[4:], np.array(labels[4:])), ff.fit_sequences(arrays, labels, **how)
    assert updated.predict(arrays) == labels
    assert updated.score_frames(arrays[0]) == pytest.approx(whole.score_frames({"values": arrays[0]}), rel=1e-4)


def test_sequences_of_numbered_tokens():
    model = ff.fit_sequences([[1, 2, 3], np.array([4, 5])], ["a", "b"], frames="tokens", **PLAIN)
    assert model.predict([[5], [1, 1], [9]]) == ["b", "a", None]


ALONE = {"frames": {"kind": "numeric", "columns": ["x"]}, "window": {"kind": "row"}, **PLAIN}


@pytest.mark.parametrize(
    ("tables", "log", "message"),
    [
        ({"input": {"label": "x2"}}, {"x": np.zeros(100_001), "x2": np.arange(100_001)}, "over 100,000 labels"),
        ({}, {"x": np.zeros((1, 1_000_001))}, "over the limit of 1,000,000"),
        ({"scorer": "gaussian"}, {"x": np.eye(2, 2049)}, "up to 2,048 numbers"),
        ({"scorer": {"kind": "gmm", "covariance": "full"}}, {"x": np.eye(2, 2049)}, "up to 2,048 numbers"),
    ],
)
def test_data_past_a_fixed_limit_is_refused(tables, log, message):
    with pytest.raises(ff.DataError, match=message):
        ff.fit(ALONE | tables, log)


def test_a_log_may_start_with_nulls_that_have_no_type():
    recipe = ALONE | {"input": {"label": "label", "keep": "note"}, "frames": {"kind": "tokens", "column": "x"}}
    parts = [{"x": [None], "note": [None], "label": [0]}, {"x": [["a"], ["b"]], "note": ["n", "m"], "label": [0, 1]}]
    decisions = ff.fit(recipe, parts).replay(parts).read_all().to_pydict()
    assert (decisions["label"], decisions["note"]) == ([None, 0, 1], [None, "n", "m"])

    blind = ff.fit(recipe, parts[1] | {"note": [None, None]})
    with pytest.raises(ff.DataError, match='column "note": it had only nulls'):
        blind.replay(parts).read_all()
