"""Each sample of a burst lands in the windows that cover its own time."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from window_oracle import by_key, summing_model

import framefold as ff

RATE = 4
SCHEMA = pa.schema(
    {"key": pa.string(), "t": pa.float64(), "a": pa.list_(pa.float64()), "b": pa.float64(), "note": pa.string()}
)


@pytest.fixture(scope="module")
def models():
    given = {"key": "key", "time": "t", "time_unit": "s", "keep": "note", "burst": ["a"], "sample_rate": RATE}
    recipe = {
        "input": given,
        "frames": {"kind": "numeric", "columns": ["a", "b"]},
        "scorer": {"kind": "precomputed"},
        "accumulator": {"kind": "logprob_sum", "prior": "uniform"},
        "decision": {"calibrate": False},
    }
    first = pa.Table.from_pylist([{"key": "k", "t": 0.0, "a": [0.0], "b": 0.0, "note": "n"}], SCHEMA)
    return ff.fit(recipe, first), summing_model({"kind": "sequence"}, time="t", keep="note")


def messages_from(random):
    times = np.cumsum(random.choice([0, 1, 5, 8, 12, 90], 60, p=[0.05, 0.1, 0.3, 0.3, 0.2, 0.05])) / 8
    return [
        {"key": f"k{random.integers(2)}", "t": time, "a": random.normal(size=random.integers(1, 14)).tolist()}
        | {"b": float(i), "note": f"n{i}"}
        for i, time in enumerate(times)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_overlapping_bursts_equal_their_samples_in_order_of_time(models, seed):
    bursts, flat = models
    random = np.random.default_rng(seed)
    window = [{"kind": "sliding", "size": "2s", "hop": "750ms"}, {"kind": "sequence", "hop": "1s"}][seed % 2]
    window |= [{}, {"max_gap": "4s"}, {"max_gap": "4s", "lateness": "2s"}][seed % 3]
    messages = messages_from(random)
    samples = [each | {"t": each["t"] + i / RATE, "a": a} for each in messages for i, a in enumerate(each["a"])]
    samples.sort(key=lambda sample: sample["t"])
    expected = flat.replay(pa.Table.from_pylist(samples), window=window).read_all().to_pylist()
    if "lateness" in window:
        delays = {each["t"]: 2 * random.random() for each in messages}
        messages.sort(key=lambda each: each["t"] + delays[each["t"]])
    whole = bursts.replay(pa.Table.from_pylist(messages, SCHEMA), window=window).read_all().to_pylist()
    assert by_key(whole) == by_key(expected)

    stream, decisions = bursts.stream(window=window), []
    for part in np.split(np.array(messages), np.flatnonzero(random.random(len(messages)) < 0.4)):
        decisions += stream.push(pa.Table.from_pylist(list(part), SCHEMA)).to_pylist()
        if random.random() < 0.3:
            stream = bursts.stream(snapshot=stream.snapshot())
    assert decisions + stream.flush().to_pylist() == whole


def test_advance_lets_waiting_samples_go(models):
    stream = models[0].stream(window={"kind": "sliding", "size": "1s"})
    assert stream.push_row({"key": "k", "t": 0.0, "a": [1.0] * 10, "b": 0.0, "note": "n"}) == []
    assert stream.advance(2)["frames"].to_pylist() == [4, 4]
    assert stream.flush()["frames"].to_pylist() == [2]


def slow_and_fast(messages, samples, seed):
    """The slow column tells the classes apart only weakly, and the burst does so surely."""
    random, labels = np.random.default_rng(seed), np.arange(messages) % 2
    bursts = random.normal(labels[:, None] / 2, size=(messages, samples))
    columns = {"key": np.arange(messages) // 10, "t": np.arange(messages) * 100, "y": labels}
    return pa.table(columns | {"x": bursts.tolist(), "heat": random.normal(labels / 2)})


def test_a_long_kept_value_is_copied_for_the_samples_of_few_messages_at_once():
    log = slow_and_fast(100, 300, 0).append_column("note", pa.array(["n" * 10_000] * 100))
    stream = ff.fit(two_branches(300, keep="note"), log[:4]).stream()
    tracemalloc.start()
    notes = [note for half in (log[:50], log[50:]) for note in stream.push(half)["note"].to_pylist()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert notes == log["note"].to_pylist()
    assert peak < 10 * 300 * 10_000


def two_branches(samples, transforms=(), **given):
    return {
        "input": {"key": "key", "label": "y", "time": "t", "time_unit": "s", "burst": ["x"], "sample_rate": 100}
        | given,
        "transforms": transforms,
        "branches": [{"frames": {"kind": "numeric", "columns": [name]}} for name in ("x", "heat")],
        "window": {"kind": "sliding", "size": samples},
        "decision": {"calibrate": False},
    }


@pytest.mark.parametrize("transforms", [[], [{"kind": "scale", "by": {"x": 2, "heat": 3}}]])
def test_a_slow_column_counts_once_for_each_message(transforms):
    train, test = slow_and_fast(200, 600, 0), slow_and_fast(100, 600, 1)
    decisions = ff.fit(two_branches(600, transforms), train).replay(test).read_all()
    assert decisions["label"].to_pylist() == test["y"].to_pylist()

    # The branches are those that one row for each message, and the bursts alone, would give.
    margins = np.zeros(len(test))
    for place, given, window in ((0, {}, {}), (1, {"burst": False}, {"window": "row"})):
        recipe = two_branches(600, **given) | window
        recipe["branches"] = [recipe["branches"][place]]
        margins += np.diff(ff.fit(recipe, train).replay(test).read_all()["scores"].to_pylist()).ravel()
    assert np.diff(decisions["scores"].to_pylist()).ravel() == pytest.approx(margins, abs=0.01)


def test_slow_frames_look_back_over_messages_in_any_batches():
    recipe = two_branches(10)
    recipe["branches"][1]["frames"]["deltas"] = 1
    log = slow_and_fast(60, 25, 0)
    model = ff.fit(recipe, log)
    assert len(model.score_frames(log, branch=1)) == len(log)
    assert model.explain(log[:2])
    for window in ({"kind": "sliding", "size": 10}, {"kind": "sliding", "size": "100ms", "hop": "50ms"}):
        stream = model.stream(window=window)
        singly = [decision.to_dict() for row in log.to_pylist() for decision in stream.push_row(row)]
        assert singly + stream.flush().to_pylist() == model.replay(log, window=window).read_all().to_pylist()
