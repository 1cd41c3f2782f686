"""The same values give the same decisions, however Arrow holds them."""

from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from window_oracle import summing_model, sums

import framefold as ff

RANDOM = np.random.default_rng(0)
LOG = pa.table(
    {
        "key": RANDOM.choice(["x", "yy", "é", "a key of more than sixteen bytes"], 200).tolist(),
        "a": pa.array(RANDOM.integers(-9, 9, 200).astype(float), mask=RANDOM.random(200) < 0.1),
        "b": RANDOM.integers(0, 9, 200).astype(float),
    }
)
PLAIN = {"decision": {"calibrate": False}}


@pytest.fixture(scope="module")
def model():
    return summing_model({"kind": "sliding", "size": 5, "hop": 2})


def retyped(name, kind):
    return LOG.set_column(LOG.schema.get_field_index(name), name, LOG[name].cast(kind))


FORMS = {
    "sliced": lambda: pa.concat_tables([LOG[:3], LOG]).combine_chunks().to_batches()[0][3:],
    "small chunks": lambda: pa.Table.from_batches(LOG.to_batches(3)),
    "reordered": lambda: LOG.select(["b", "key", "a"]).append_column("other", LOG["a"]),
    "large_string": lambda: retyped("key", pa.large_string()),
    "string_view": lambda: retyped("key", pa.string_view()),
    "changing dictionaries": lambda: pa.Table.from_batches(
        [batch.set_column(0, "key", batch["key"].dictionary_encode()) for batch in LOG.to_batches(7)]
    ),
    "int8": lambda: retyped("a", pa.int8()),
    "uint64": lambda: retyped("b", pa.uint64()),
    "float16": lambda: retyped("a", pa.float16()),
    "decimal": lambda: retyped("a", pa.decimal128(9, 2)),
    "dictionary of numbers": lambda: LOG.set_column(1, "a", LOG["a"].dictionary_encode()),
    "pandas": LOG.to_pandas,
    "polars": lambda: pl.from_arrow(LOG),
    "duckdb": lambda: duckdb.from_arrow(LOG),
    "dict": LOG.to_pydict,
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_table_makes_no_difference(model, form):
    expected, stream = model.replay(LOG).read_all(), model.stream()
    assert model.replay(FORMS[form]()).read_all().equals(expected)
    assert pa.Table.from_batches([stream.push(FORMS[form]()), stream.flush()]).equals(expected)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.int16()), pa.list_(pa.float64(), 2)])
def test_a_list_column_stays_aligned_past_slices_and_nulls(kind):
    column = pa.array([[9, 9], [1, 2], None, [3, None], [5, 6]], kind)[1:]
    recipe = {
        "frames": {"kind": "numeric", "columns": ["v"]},
        "scorer": {"kind": "precomputed"},
        "window": {"kind": "row"},
    }
    decisions = ff.fit(recipe | PLAIN, {"v": column}).replay({"v": column}).read_all().to_pylist()
    assert [sums(decision) for decision in decisions] == [
        pytest.approx(each) for each in ([1, 2], [0, 0], [0, 0], [5, 6])
    ]
    assert [decision["reason"] for decision in decisions] == [None, "no_evidence", "no_evidence", None]


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([7, -1], pa.int16()),
        pa.array([-(2**63), 2**63 - 1]),
        pa.array([2**64 - 1, 0], pa.uint64()),
        pa.array([b"\xff\x00", b"ab"], pa.binary(2)),
        pa.array([date(2026, 1, 2), date(1960, 1, 1)]),
        pa.array([True, False]),
    ],
)
def test_keys_keep_their_type(model, keys):
    stream = model.stream()
    stream.push({"key": keys.take([0, 1] * 50), "a": np.ones(100), "b": np.ones(100)})
    stream.push_row({"key": keys[1].as_py(), "a": 1, "b": 2})
    closed = model.stream(snapshot=stream.snapshot()).close(keys[0].as_py())
    assert closed["key"].equals(keys[:1])


def test_whole_number_keys_are_the_same_keys_as_their_text(model):
    keys = RANDOM.integers(-(10 ** RANDOM.integers(0, 19, 50_000)), 10 ** RANDOM.integers(0, 19, 50_000))
    log = {"key": np.tile(keys, 2), "a": RANDOM.normal(size=100_000), "b": np.zeros(100_000)}
    numbers, texts = (model.replay(log | {"key": key}).read_all() for key in (log["key"], log["key"].astype(str)))
    assert numbers.set_column(0, "key", numbers["key"].cast(pa.string())).equals(texts)


def test_several_key_columns_make_a_struct():
    recipe = {"input": {"key": ["site", "unit"]}, "frames": {"kind": "numeric", "columns": ["a"]}}
    log = {"site": ["a", "a1", "a"], "unit": [11, 1, 11], "a": [1.0, 2.0, 3.0]}
    stream = ff.fit(recipe | PLAIN, log).stream()
    stream.push(log)
    stream.push_row({"site": "a", "unit": 11, "a": 1.0})
    assert [(d["key"], d["frames"]) for d in stream.close(("a", 11)).to_pylist()] == [({"site": "a", "unit": 11}, 3)]
    assert stream.close({"site": "a1", "unit": 1})["frames"].to_pylist() == [1]


KEPT = [
    [0.1, None, 1e300],
    [-0.0, 1e-5, 12_345_678_901.0],
    [-(2**63), None, 7],
    ["", None, " é "],
    [datetime(2026, 1, 2, 3), None, datetime(1, 1, 1)],
    [[1, 2], None, []],
    [[[0.5, None], None, []], [[]], [None]],
    [["null", ""], [None, ""], [""]],
    [[b"\xfd", b"\xfe1"], [b"\xfe2"], [b"\xffnull\xff"]],
    [{"n": 1}, None, {"n": None}],
    [{"at": {"x": 1.5}, "tags": ["a"]}, {"at": None, "tags": None}, {"at": {"x": None}, "tags": []}],
    [True, None, False],
    [Decimal("1.10"), None, Decimal("-3.00")],
    [[Decimal("1.10")], None, [None]],
    [b"\xff", None, b""],
]


@pytest.mark.parametrize("values", KEPT)
def test_a_kept_value_comes_back_by_each_way_in(values):
    model = summing_model({"kind": "row"}, keep="note")
    rows = [{"key": "x", "a": 1.0, "b": 0.0, "note": value} for value in values]
    stream, batch = model.stream(), pa.RecordBatch.from_pylist(rows)
    for _ in range(2):  # the first settles the type
        assert repr(stream.push(batch)["note"].to_pylist()) == repr(values)
    assert repr([decision["note"] for row in rows for decision in stream.push_row(row)]) == repr(values)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([[1, 2], None, [3, None]], pa.list_(pa.float32(), 2)),
        pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int8())),
        pa.array([[1], [2, 3], None], pa.large_list(pa.field("element", pa.date32(), nullable=False))),
    ],
    ids=lambda values: str(values.type),
)
def test_a_kept_column_keeps_its_nested_type(values):
    log = pa.record_batch({"key": ["x"] * 3, "a": [1.0] * 3, "b": [0.0] * 3, "note": values})
    stream = summing_model({"kind": "row"}, keep="note").stream()
    assert stream.push(log)["note"].equals(values)
    assert stream.push(log[1:])["note"].equals(values[1:])


def test_a_kept_number_is_stored_alike_by_each_way_in():
    random = np.random.default_rng(0)
    numbers = [*(random.normal(size=500) * 10.0 ** random.integers(-8, 14, 500)).tolist(), 1e-4, 1e10, 3.0, np.nan]
    rows = [{"key": f"k{at}", "a": 1.0, "b": 0.0, "note": number} for at, number in enumerate(numbers)]
    model = summing_model({"kind": "sequence"}, keep="note")
    singly, together = model.stream(), model.stream()
    for row in rows:
        singly.push_row(row)
    together.push(pa.RecordBatch.from_pylist(rows))
    assert singly.snapshot() == together.snapshot()


@pytest.mark.parametrize("values", KEPT)
def test_kept_columns_survive_waiting_and_snapshots(values):
    model = summing_model({"kind": "sequence", "lateness": "5s"}, time="t", keep="note")
    stream = model.stream()
    stream.push({"key": ["x", "y", "z"], "t": [0, 0, 0], "a": [1, 1, 1], "b": [0, 0, 0], "note": values})
    stream = model.stream(snapshot=stream.snapshot())
    stream.advance(9, ["x", "y"])
    assert model.stream(snapshot=stream.snapshot()).flush()["note"].to_pylist() == values


@pytest.mark.parametrize("renames", [{"a": "alpha"}, {"alpha": "a"}])
def test_columns_can_be_renamed(model, renames):
    renamed = LOG.rename_columns({"a": "alpha"})
    assert model.replay(renamed, columns=renames).read_all().equals(model.replay(LOG).read_all())


def test_an_empty_log_gives_the_schema_and_no_decisions(model):
    assert model.replay(LOG[:0]).read_all().equals(model.replay(LOG).read_all()[:0])


@pytest.mark.parametrize("first", [-1e18, -np.inf])
def test_no_score_outlives_its_window(model, first):
    log = {"key": ["k"] * 4, "a": [first, -1, -2, -3], "b": [0] * 4}
    decisions = model.replay(log, window={"size": 2, "hop": 1}).read_all().to_pylist()
    assert decisions[-1]["scores"][0] == -5 + np.log(0.5)
    assert decisions[0]["probabilities"] == [0, 1]


def test_the_raw_posterior_is_stable_and_impossible_windows_are_undecided(model):
    log = {"key": ["x", "y", "z"], "a": [-2000, -np.inf, 3.69], "b": [-2001, -np.inf, np.inf]}
    likely, impossible, missing = model.replay(log).read_all().to_pylist()
    assert likely["probabilities"] == pytest.approx([0.7310586, 0.2689414])
    assert (impossible["label"], impossible["reason"], impossible["confidence"]) == (None, "impossible", None)
    assert (impossible["probabilities"], missing["reason"]) == ([0.5, 0.5], "no_evidence")


@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"]])
def test_a_tied_vote_goes_to_the_higher_summed_score(names):
    model = summing_model({"kind": "sequence"}, "majority_vote")
    log = {"key": ["k"] * 2, names[0]: [-1.0, -3.0], names[1]: [-9.0, -2.0]}
    (decision,) = model.replay(log).read_all().to_pylist()
    assert (decision["label"], decision["scores"]) == (names[0], [0.5, 0.5])


@pytest.mark.parametrize(("size", "hop"), [(5, 2), (3, 1), (2, 7), (4, 4)])
@pytest.mark.parametrize("accumulator", ["logprob_sum", "bow"])
def test_windows_by_frames_equal_windows_over_a_row_for_each_token(size, hop, accumulator):
    random = np.random.default_rng(size)
    lists = [[f"w{word}" for word in random.integers(0, 1500, random.choice([0, 1, 3, 900]))] for _ in range(40)]
    keys = random.choice(["x", "y"], 40).tolist()
    recipe = {
        "input": {"key": "key", "label": "key"},
        "frames": {"kind": "tokens", "column": "w"},
        "accumulator": accumulator,
    }
    model = ff.fit(recipe | PLAIN | {"window": {"kind": "row"}}, {"key": keys[:20], "w": lists[:20]})
    window = {"kind": "sliding", "size": size, "hop": hop}
    by_frames = model.replay({"key": keys, "w": lists}, window=window | {"unit": "frames"}).read_all()
    owners = [(key, keys[:i].count(key)) for i, key in enumerate(keys) for _ in lists[i]]
    flat = {"key": [key for key, _ in owners], "w": [word for words in lists for word in words]}
    by_rows = model.replay(flat, window=window).read_all()
    same = ["key", "frames", "complete", "scores"]
    assert (
        by_frames.select([*same, "start_frame", "end_frame"])
        .sort_by("key")
        .equals(
            by_rows.select([*same, "start_row", "end_row"])
            .rename_columns([*same, "start_frame", "end_frame"])
            .sort_by("key")
        )
    )
    rows_of = {key: [row for owner, row in owners if owner == key] for key in "xy"}
    for d in by_frames.filter(by_frames["complete"]).to_pylist():
        rows = rows_of[d["key"]]
        assert (d["start_row"], d["end_row"]) == (rows[d["start_frame"]], rows[d["end_frame"] - 1] + 1)
