"""Rows and batches that skip the conversion give the decisions that they would give through it."""

import copy
import gc
import pickle
import sys
import weakref
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff
from framefold.io.cells.conversion import Converter
from framefold.io.logs.path_columns import RECORDING

ROWS = 240
RANDOM = np.random.default_rng(0)
LEVELS = np.arange(ROWS) % 3
START = datetime(2026, 3, 1, tzinfo=UTC)


def with_nulls(values):
    return [None if RANDOM.random() < 0.1 else value for value in values]


LOG = pa.table(
    {
        "unused": [[{"a": 1}]] * ROWS,
        "key": [("7", "-12", "a name too long for a view")[level] for level in LEVELS],
        "time": [START + timedelta(seconds=row) for row in range(ROWS)],
        "serial": np.arange(ROWS) // 3,
        "end": with_nulls((RANDOM.random(ROWS) < 0.03).tolist()),
        "x": with_nulls((RANDOM.integers(0, 40, ROWS) + 30.0 * LEVELS).tolist()),
        "pair": [with_nulls(pair) for pair in RANDOM.integers(-9, 9, (ROWS, 2)).astype(float).tolist()],
        "text": with_nulls([("red fox", "blue 猫 and a few more words", "")[level] for level in LEVELS]),
        "colour": RANDOM.choice(["red", "green"], ROWS),
        "note": with_nulls(range(ROWS)),
        "label": LEVELS,
    }
)
GIVEN = {"key": "key", "time": "time", "time_unit": "ms", "serial": "serial", "end": "end", "keep": "note"}
BRANCHES = [
    {"frames": {"kind": "numeric", "columns": ["x", "pair"]}},
    {"frames": {"kind": "words", "column": "text"}},
    {"frames": {"kind": "categorical", "columns": ["colour"]}},
]
MILLISECONDS = LOG["time"].cast(pa.timestamp("ms", "UTC")).cast(pa.int64())
ENCODINGS = {
    "as it is": {},
    "wide": {"key": pa.large_string(), "text": pa.large_string(), "pair": pa.large_list(pa.float64())},
    "narrow": {"x": pa.float32(), "serial": pa.int32(), "pair": pa.list_(pa.float32(), 2)},
    "whole": {"x": pa.uint8(), "serial": pa.uint16(), "pair": pa.list_(pa.int8())},
    "views": {"key": pa.string_view(), "text": pa.string_view(), "time": pa.timestamp("ns", "UTC")},
    "dictionaries": {name: pa.dictionary(pa.int8(), pa.string()) for name in ("key", "text", "colour")},
    "whole times": {"time": MILLISECONDS},
    "float times": {"time": MILLISECONDS.cast(pa.float64())},
}


def fitted(log=LOG, branches=BRANCHES, **given):
    window = {"kind": "sliding", "size": 4, "hop": 1}
    recipe = {"input": {**given, "label": "label"}, "branches": branches, "window": window}
    return ff.fit(recipe | {"decision": {"calibrate": False}}, log)


def replaced(log, **columns):
    for name, new in columns.items():
        column = log[name].cast(new) if isinstance(new, pa.DataType) else new
        log = log.set_column(log.schema.get_field_index(name), name, pa.chunked_array(column))
    return log


def one_batch(log):
    return log.combine_chunks().to_batches()[0]


@pytest.fixture(scope="module")
def model():
    return fitted(**GIVEN)


@pytest.fixture
def conversions(monkeypatch):
    """Grows whenever rows are converted."""
    calls, convert = [], Converter.convert
    monkeypatch.setattr(Converter, "convert", lambda *arguments: calls.append(1) or convert(*arguments))
    return calls


def converted(stream, log):
    """A list of dicts always is."""
    return stream.push(log.to_pylist()).to_pylist() + stream.flush().to_pylist(), stream.stats


def in_slices(stream, batch):
    slices = [batch[start : start + 37] for start in range(0, len(batch), 37)]
    return [row for part in slices for row in stream.push(part).to_pylist()] + stream.flush().to_pylist(), stream.stats


def singly(stream, rows):
    return [each.to_dict() for row in rows for each in stream.push_row(row)] + stream.flush().to_pylist(), stream.stats


@pytest.mark.parametrize("lateness", [None, "7s"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_slices_of_any_encoding_need_no_conversion(model, conversions, encoding, lateness):
    expected = converted(model.stream(window={"lateness": lateness}), LOG)
    stream, batch = model.stream(window={"lateness": lateness}), one_batch(replaced(LOG, **ENCODINGS[encoding]))
    first = stream.push(LOG[:1].to_pylist()).to_pylist()
    conversions.clear()
    decisions, stats = in_slices(stream, batch[1:])
    assert (first + decisions, stats) == expected
    assert not conversions


@pytest.mark.parametrize("lateness", [None, "7s"])
@pytest.mark.parametrize("time", ["datetime", "whole", "float", "text"])
def test_common_rows_need_no_conversion(conversions, time, lateness):
    model = fitted(**GIVEN | {"keep": ()})
    times = {"whole": MILLISECONDS, "float": MILLISECONDS.cast(pa.float64()), "datetime": LOG["time"]}
    log = replaced(LOG, time=times.get(time) or [[each.isoformat() for each in LOG["time"].to_pylist()]])
    expected = converted(model.stream(window={"lateness": lateness}), log)
    conversions.clear()
    assert singly(model.stream(window={"lateness": lateness}), log.to_pylist()) == expected
    assert len(conversions) == 1


@pytest.mark.parametrize("kind", [pa.int64(), pa.int16(), pa.uint32()])
def test_numbered_keys(kind):
    keys = pa.array(LEVELS * 5000 - (5000 if pa.types.is_signed_integer(kind) else 0)).cast(kind)
    log = replaced(LOG, key=[keys])
    model = fitted(log, key="key")
    assert in_slices(model.stream(), one_batch(log)) == converted(model.stream(), log)
    assert singly(model.stream(), log.to_pylist()) == converted(model.stream(), log)


@pytest.mark.parametrize("key", [["key", "label"], ["label", "colour", "key"]], ids=str)
@pytest.mark.parametrize("encoding", ["as it is", "views", "dictionaries"])
def test_a_key_of_several_columns_needs_no_conversion(conversions, key, encoding):
    log = replaced(LOG, label=[pa.array(LEVELS * 10**12 - 7)])
    model = fitted(log, BRANCHES[:2], key=key)
    expected = converted(model.stream(), log)
    conversions.clear()
    assert in_slices(model.stream(), one_batch(replaced(log, **ENCODINGS[encoding]))) == expected
    assert singly(model.stream(), log.to_pylist()) == expected
    assert len(conversions) == 2
    keys = {tuple(decision["key"].items()) for decision in expected[0]}
    assert keys == {tuple(row.items()) for row in log.select(key).to_pylist()}


@pytest.mark.parametrize("encoding", ["as it is", "wide", "views", "dictionaries"])
def test_kept_text_of_any_encoding_needs_no_conversion(conversions, encoding):
    model = fitted(branches=BRANCHES[:1], key="key", keep=["text", "note"])
    expected = converted(model.stream(), LOG)
    stream = model.stream()
    first = stream.push(LOG[:1].to_pylist()).to_pylist()
    conversions.clear()
    decisions, stats = in_slices(stream, one_batch(replaced(LOG, **ENCODINGS[encoding]))[1:])
    assert (first + decisions, stats) == expected
    assert not conversions


@pytest.mark.parametrize("kind", [pa.int16(), pa.float64(), pa.bool_(), pa.date32()], ids=str)
def test_each_column_of_a_key_comes_back_in_its_own_type(kind):
    log = replaced(LOG, colour=[pa.array(LEVELS, pa.int32()).cast(kind)])
    model = fitted(log, BRANCHES[:1], key=["colour", "key"])
    decisions, stats = in_slices(model.stream(), one_batch(log))
    assert singly(model.stream(), log.to_pylist()) == (decisions, stats)
    keys = {tuple(decision["key"].items()) for decision in decisions}
    assert keys == {tuple(row.items()) for row in log.select(["colour", "key"]).to_pylist()}


def with_bursts(lengths):
    bursts = {name: [with_nulls(RANDOM.integers(0, 99, count).tolist()) for count in lengths] for name in "ab"}
    columns = {name: pa.array(lists, pa.list_(pa.float64())) for name, lists in bursts.items()}
    return LOG.append_column("a", columns["a"]).append_column("b", columns["b"])


BURSTS = with_bursts(RANDOM.integers(0, 12, ROWS))
BURST_BRANCHES = [{"frames": {"kind": "numeric", "columns": ["a", "b"]}}, BRANCHES[0]]


@pytest.fixture(scope="module")
def burst_model():
    return fitted(BURSTS, BURST_BRANCHES, **GIVEN, burst=["a", "b"], sample_rate=2)


@pytest.mark.parametrize("window", [{}, {"size": "4s", "hop": "1s"}, {"size": "4s", "hop": "1s", "lateness": "7s"}])
@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.large_list(pa.int16()), pa.list_(pa.float32(), 8)])
def test_bursts_need_no_conversion(burst_model, conversions, window, kind):
    log = with_bursts([8] * ROWS) if pa.types.is_fixed_size_list(kind) else BURSTS
    expected = converted(burst_model.stream(window=window), log)
    conversions.clear()
    assert in_slices(burst_model.stream(window=window), one_batch(replaced(log, a=kind))) == expected
    assert singly(burst_model.stream(window=window), log.to_pylist()) == expected
    assert len(conversions) == 2


@pytest.mark.parametrize(
    "cells", [(None, [1.0]), (None, None), ([1.0], [1.0, 2.0]), ([1.0] * 32, [2.0] * 32), ([np.inf], [np.nan])]
)
def test_an_uncommon_burst_is_left_to_the_conversion(burst_model, cells):
    rows = BURSTS.to_pylist()
    rows[100]["a"], rows[100]["b"] = cells
    log, results = pa.Table.from_pylist(rows, BURSTS.schema), []
    for way, data in ((converted, log), (in_slices, one_batch(log)), (singly, rows)):
        rejected = []
        result = way(burst_model.stream(on_rejected=rejected.append, limits={"row_bytes": 500}), data)
        results.append((result, [(each.cause, each.problem) for each in rejected]))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("dtype", [">i2", ">f4", "f2", "u8", "longdouble", "bool", "object"])
def test_a_numpy_array_of_any_numbers_is_read_in_every_way(burst_model, dtype):
    log = LOG[:30].drop_columns("pair")
    widths = {"a": 5, "b": 5, "pair": 2}
    arrays = {name: RANDOM.integers(0, 99, (30, width)).astype(dtype) for name, width in widths.items()}
    rows = [row | {name: array[i] for name, array in arrays.items()} for i, row in enumerate(log.to_pylist())]
    as_lists = [row | {name: row[name].astype(float).tolist() for name in arrays} for row in rows]
    expected = burst_model.stream().push(as_lists).to_pylist()
    stream = burst_model.stream()
    assert [decision.to_dict() for row in rows for decision in stream.push_row(row)] == expected
    assert burst_model.stream().push(rows).to_pylist() == expected
    assert burst_model.stream().push(log.to_pydict() | arrays).to_pylist() == expected


@pytest.mark.parametrize("name", ["a", "pair"])
@pytest.mark.parametrize("dtype", ["datetime64[ns]", "timedelta64[ns]", "complex128", "clongdouble"])
def test_a_numpy_array_of_other_values_is_rejected_in_every_way(burst_model, name, dtype):
    first, second = with_bursts([2] * ROWS)[:2].to_pylist()
    second[name] = np.array([1, 2]).astype(dtype)
    rejected = []
    stream = burst_model.stream(on_rejected=rejected.append)
    stream.push_row(first)
    stream.push_row(second)
    stream.push([second])
    assert [each.cause for each in rejected] == ["bad_value", "bad_value"]


@pytest.mark.parametrize("name", ["x", "pair", "a"])
@pytest.mark.parametrize(
    ("value", "is_number"),
    [
        *[(kind(3), True) for kind in (np.float16, np.longdouble, np.uint64, np.int8, np.bool_, Decimal, str)],
        *[(kind(3), False) for kind in (np.complex128, np.complex64, complex, Fraction)],
        *[(Decimal(digits), True) for digits in ("Infinity", "1e100", "1e-100", "NaN")],
        (np.timedelta64(3, "ns"), False),
        (np.datetime64(3, "ns"), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_reading_is_a_number_in_every_way_or_in_none(burst_model, name, value, is_number):
    rows = with_bursts([2] * ROWS)[:9].to_pylist()
    rows[4][name] = value if name == "x" else [value, None]
    results = []
    for push in (lambda stream: stream.push(rows), lambda stream: [stream.push_row(row) for row in rows]):
        rejected = []
        stream = burst_model.stream(on_rejected=rejected.append)
        push(stream)
        results.append((stream.flush().to_pylist(), [(each.cause, each.problem) for each in rejected]))
    assert results[0] == results[1]
    assert [cause for cause, _ in results[0][1]] == ([] if is_number else ["bad_value"])


@pytest.mark.parametrize(("samples", "causes"), [(20, []), (21, ["row_limit"])])
def test_a_burst_whose_kept_value_would_be_copied_too_often_is_rejected(samples, causes):
    log = with_bursts([2] * 50 + [samples] + [2] * (ROWS - 51))
    log = replaced(log, note=[["n" * 400] * ROWS])
    model = fitted(log, BURST_BRANCHES, key="key", keep="note", burst=["a", "b"])
    results = []
    for way, data in ((converted, log), (in_slices, one_batch(log)), (singly, log.to_pylist())):
        rejected = []
        results.append(way(model.stream(on_rejected=rejected.append, limits={"row_bytes": 500}), data))
        assert [each.cause for each in rejected] == causes
        assert all("limit of 8,000 bytes" in each.problem for each in rejected)
    assert results[0] == results[1] == results[2]


def test_with_no_times_a_repeated_burst_is_known_whichever_way_it_comes():
    stream = fitted(BURSTS, BURST_BRANCHES, key="key", serial="serial", burst=["a", "b"]).stream()
    stream.push(BURSTS.to_pylist())
    assert not stream.push(one_batch(BURSTS))
    assert not [decision for row in BURSTS.to_pylist() for decision in stream.push_row(row)]
    assert stream.stats.repeated == 2 * ROWS


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("key", value) for value in (None, "", " 7", "e\u0301", "k" * 300, "k" * 501)],
        *[("time", value) for value in (None, datetime(2250, 1, 1, tzinfo=UTC), START)],
        *[("pair", value) for value in (None, [], [1.0, 2.0, 3.0])],
        *[("colour", value) for value in (None, " red", "True")],
        ("serial", None),
        ("text", "long " * 101),
        ("x", -9999.0),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_uncommon_value_is_left_to_the_conversion(model, name, value):
    rows = LOG.to_pylist()
    rows[100][name] = value
    log, results = pa.Table.from_pylist(rows, LOG.schema), []
    for way, data in ((converted, log), (in_slices, one_batch(log)), (singly, rows)):
        rejected = []
        result = way(model.stream(on_rejected=rejected.append, limits={"row_bytes": 500}), data)
        results.append((result, [(each.cause, each.problem, each.values[name]) for each in rejected]))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("lists", [False, True])
def test_with_no_times_a_repeat_is_known_by_its_cells_whichever_way_it_comes(lists):
    log = replaced(LOG, text=[[(text and text.split()) or [] for text in LOG["text"].to_pylist()]]) if lists else LOG
    branches = [BRANCHES[0], {"frames": {"kind": "tokens", "column": "text"}}]
    stream = fitted(log, branches, key="key", serial="serial").stream()
    stream.push(log.to_pylist())
    assert not stream.push(one_batch(log))
    assert not [decision for row in log.to_pylist() for decision in stream.push_row(row)]
    assert stream.stats.repeated == 2 * ROWS


@pytest.mark.parametrize("tokens", [["a", "b"], ("a", "é"), [], None, [7, 8], ["a", 7], ["a", None], "a"], ids=str)
def test_lists_of_tokens(tokens):
    log = replaced(LOG, text=[[[("a", "b", "7")[level], "é"] for level in LEVELS]])
    model = fitted(log, [{"frames": {"kind": "tokens", "column": "text"}}])
    rows = [{"text": ["b"]}, {"text": tokens}, {"text": ["7"]}, {"text": tokens}]
    stream = model.stream()
    expected = [each for row in rows for each in stream.push([row]).to_pylist()] + stream.flush().to_pylist()
    assert singly(model.stream(), rows)[0] == expected


def test_a_row_may_lack_a_key_that_training_took_from_paths(tmp_path, conversions):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("x,label\n" + "1,low\n9,high\n" * 20)
    recipe = {"input": {"key": RECORDING, "label": "label"}, "frames": {"kind": "numeric", "columns": ["x"]}}
    stream = ff.fit(recipe | {"window": {"kind": "row"}, "decision": {"calibrate": False}}, tmp_path).stream()
    (first,) = stream.push_row({"x": 1})
    conversions.clear()
    rows = [{"x": 1}, {"x": 1, RECORDING: None}, {"x": 1, RECORDING: "c"}, {"x": 1}]
    assert [stream.push_row(row)[0].key for row in rows] == [first.key, first.key, "c", first.key]
    assert not conversions
    assert stream.push_row({"x": 1, RECORDING.upper(): "d"})[0].key == "d"


@pytest.mark.parametrize("lateness", [None, "7s"])
def test_keys_that_come_and_go_and_rows_that_wait_seldom_need_python(lateness):
    model = fitted(branches=BRANCHES[:2], key="key", time="time", end="end")
    stream, calls = model.stream(window={"lateness": lateness}), []
    rows = [
        row
        | {"key": f"{row['key']}{turn}" if not lateness else row["key"], "end": place >= ROWS - 3}
        | {"time": row["time"] + timedelta(seconds=turn * ROWS)}
        for turn in range(8)
        for place, row in enumerate(LOG.to_pylist())
    ]
    for row in rows:
        calls.append(0)
        sys.setprofile(lambda _, event, __: calls.append(calls.pop() + (event == "call")))
        try:
            stream.push_row(row)
        finally:
            sys.setprofile(None)
    assert np.quantile(calls, 0.95) < 15
    assert lateness or (calls[-1] < 15 and not stream.stats.keys)


@pytest.mark.parametrize("refused", [False, True])
def test_a_batch_is_let_go_of_after_its_push(refused):
    stream = fitted(branches=[{"frames": {"kind": "numeric", "columns": ["x"]}}], key="key").stream(limits={"keys": 2})
    for turn in range(2):  # the first is converted
        readings = np.ones(100)
        batch = pa.record_batch({"key": ["a", "b" + "b" * turn * refused] * 50, "x": readings})
        held = weakref.ref(readings)
        if refused and turn:
            with pytest.raises(ff.RowError, match="limit of 2"):
                stream.push(batch)
        else:
            stream.push(batch)
        del readings, batch
        gc.collect()
        assert held() is None


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_stream_cannot_be_copied(model, copier):
    with pytest.raises(TypeError, match="snapshot"):
        copier(model.stream())


def test_a_masked_reading_is_a_missing_one():
    model = fitted(branches=BRANCHES[:1])
    masked = np.ma.array(RANDOM.normal(size=(6, 3)), mask=np.eye(6, 3))
    with_nans = masked.filled(np.nan)
    expected = model.stream().push({"x": with_nans[:, 0], "pair": with_nans[:, 1:]}).to_pylist()
    rows, stream = [{"x": row[0], "pair": row[1:]} for row in masked], model.stream()
    assert model.stream().push({"x": masked[:, 0], "pair": masked[:, 1:]}).to_pylist() == expected
    assert model.stream().push(rows).to_pylist() == expected
    assert [decision.to_dict() for row in rows for decision in stream.push_row(row)] == expected
    assert model.decide([masked]) == model.decide([with_nans])


def test_an_empty_list_is_taken_at_any_time(model):
    stream = model.stream()
    assert len(stream.push([])) == 0
    first = stream.push(LOG)
    assert len(stream.push([])) == 0
    assert first.equals(model.stream().push(LOG))
