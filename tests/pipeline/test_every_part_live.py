"""Replay is live for seeded mixes of the built-in frames, scorers, accumulators and windows."""

import random

import numpy as np
import pyarrow as pa
import pytest
from window_oracle import by_key

import framefold as ff

NUMBERS = [
    {"kind": "numeric", "columns": ["x", "y"]},
    {"kind": "numeric", "columns": ["x", "y"], "deltas": 2},
    {"kind": "segments", "columns": ["x", "y"], "size": 4, "hop": 3},
]
TOKENS = [
    {"kind": "words", "column": "text", "ngrams": [1, 2], "characters": [2, 3]},
    {"kind": "characters", "column": "text"},
    {"kind": "tokens", "column": "tokens"},
]
OF_NUMBERS = [
    {"kind": "gmm", "components": 3},
    {"kind": "gmm", "components": 2, "covariance": "full"},
    {"kind": "vq", "codes": 8},
    {"kind": "ubm", "components": 4},
    {"kind": "gaussian", "covariance": "shared"},
    "naive_bayes",
    "linear",
]
OF_TOKENS = ["naive_bayes", "linear", {"kind": "topics", "method": "plsa", "topics": 2}]
ACCUMULATORS = [
    "logprob_sum",
    "majority_vote",
    {"kind": "bow", "weighting": "none"},
    {"kind": "bow", "weighting": "tfidf", "emit_vector": True},
    {"kind": "bow", "classifier": "naive_bayes"},
]
BRANCHES = [
    *({"frames": frames, "scorer": scorer} for frames in NUMBERS for scorer in OF_NUMBERS),
    *({"frames": frames, "scorer": scorer} for frames in TOKENS for scorer in OF_TOKENS),
    *({"frames": frames, "accumulator": "mean"} for frames in NUMBERS),
    *(
        {"frames": frames, "accumulator": {"kind": "bow", "projection": {"kind": "lsa", "topics": 2}}}
        for frames in TOKENS
    ),
    {"frames": {"kind": "convolutions", "columns": ["x", "y"]}, "accumulator": "mean"},
    {"frames": {"kind": "categorical", "columns": ["text", "code"]}, "accumulator": "logprob_sum"},
]
WINDOWS = [
    {"kind": "sliding", "size": 12, "hop": 5, "min_size": 2},
    {"kind": "sliding", "size": 3, "hop": 7},
    {"kind": "sliding", "size": "5s", "hop": "2s"},
    {"kind": "sequence", "hop": "3s"},
    {"kind": "row"},
    {"kind": "session", "gap": "2s"},
]
BY_FRAMES = {"kind": "sliding", "size": 7, "hop": 3, "unit": "frames"}
WORDS = ["aa", "bob", "cat", "猫", "dog", "é", "zed", "q"]


def log(count, seed, jitter=0):
    draw = np.random.default_rng(seed)
    keys = draw.integers(0, 4, count)
    labels = (np.arange(count) // 60 + keys) % 3
    steps = draw.choice([0, 100, 200, 20_000], count, p=[0.1, 0.6, 0.29, 0.01])
    tokens = [
        None if draw.random() < 0.05 else [WORDS[(2 * label + i) % 8] for i in draw.integers(0, 4, draw.integers(14))]
        for label in labels
    ]
    return pa.table(
        {
            "key": keys,
            "t": steps.cumsum() + draw.integers(0, jitter + 1, count),
            "x": np.where(draw.random(count) < 0.03, np.nan, draw.normal(labels)),
            "y": np.where(draw.random(count) < 0.01, np.inf, draw.normal(0, 1 + labels)),
            "text": [None if each is None else " ".join(each) for each in tokens],
            "tokens": tokens,
            "code": draw.integers(0, 3, count),
            "end": draw.random(count) < 0.005,
            "label": labels,
        }
    )


def live(model, rows, draw):
    stream, decisions, at = model.stream(), [], 0
    while at < len(rows):
        batch = rows[at : at + draw.choice([0, 1, 2, 5, 17])]
        at += len(batch)
        if draw.random() < 0.5:
            decisions += [decision.to_dict() for row in batch.to_pylist() for decision in stream.push_row(row)]
        else:
            decisions += stream.push(batch).to_pylist()
        if draw.random() < 0.3:
            stream.peek(draw.randrange(5))
        if draw.random() < 0.1:
            stream = model.stream(snapshot=stream.snapshot())
    return decisions + stream.flush().to_pylist()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
@pytest.mark.parametrize("seed", range(2 * len(BRANCHES)))
def test_cuts_single_rows_interleaving_peeks_and_snapshots_change_nothing(seed):
    draw = random.Random(seed)
    chosen = [BRANCHES[seed % len(BRANCHES)], *draw.sample(BRANCHES[:-2], seed // len(BRANCHES) % 2)]
    window = draw.choice(WINDOWS + [BY_FRAMES] * (len(chosen) == 1))
    window = window | draw.choice([{}, {"max_gap": "10s"}, {"lateness": "1s"}])
    extra = draw.choice([{}, {"end": "end"}, {"keep": ["tokens", "text"]}])
    recipe = {
        "input": {"key": "key", "time": "t", "time_unit": "ms", "label": "label", **extra},
        "branches": [{"accumulator": draw.choice(ACCUMULATORS), **branch} for branch in chosen],
        "window": window,
        "decision": {"calibrate": draw.random() < 0.3},
    }
    model, rows = ff.fit(recipe, log(600, 0)), log(130, seed + 1, 900 if "lateness" in window else 0)
    expected = model.replay(rows).read_all().to_pylist()
    assert expected
    shuffled = rows.sort_by("key") if seed % 3 else rows
    assert by_key(live(ff.load(model.to_bytes()), shuffled, draw)) == by_key(expected)


TRANSFORMS = [
    [{"kind": "scale", "by": {"x": 3}}, {"kind": "magnitude", "columns": ["x", "y"], "into": "y"}],
    [{"kind": "filter", "high_pass": 0.2, "rate": 5}, {"kind": "envelope", "low_pass": 1, "rate": 5}],
    [{"kind": "resample", "rate": 3}],
    [{"kind": "normalise", "half_life": 5}],
    [{"kind": "pivot", "names": "sensor", "values": "x"}],
    [{"kind": "pivot", "names": "sensor", "values": "x"}, {"kind": "resample", "every": "400ms"}],
    [{"kind": "extract", "column": "line", "pattern": r"(?P<label>\d):(?P<x>.*)"}],
]


def with_sensors_and_lines(rows):
    lines = [f"{row['label']}:{row['x']}" for row in rows.to_pylist()]
    sensors = np.array(["x", "y", "z"])[rows["code"].to_numpy()]
    return rows.append_column("line", [lines]).append_column("sensor", [sensors])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
@pytest.mark.parametrize("seed", range(3 * len(TRANSFORMS)))
def test_nor_do_they_with_transforms_that_text_and_lists_pass_by(seed):
    draw = random.Random(seed)
    extra = draw.choice([{}, {"end": "end"}, {"keep": ["tokens", "text"]}])
    recipe = {
        "input": {"key": "key", "time": "t", "time_unit": "ms", "label": "label", **extra},
        "transforms": TRANSFORMS[seed % len(TRANSFORMS)],
        "branches": [
            {"frames": frames, "scorer": "naive_bayes"} for frames in (NUMBERS[1], TOKENS[seed // len(TRANSFORMS)])
        ],
        "window": draw.choice(WINDOWS) | draw.choice([{}, {"max_gap": "10s"}]),
        "decision": {"calibrate": False},
    }
    model, rows = ff.fit(recipe, with_sensors_and_lines(log(600, 0))), with_sensors_and_lines(log(130, seed + 1))
    expected = model.replay(rows).read_all().to_pylist()
    assert expected
    assert by_key(live(ff.load(model.to_bytes()), rows.sort_by("key"), draw)) == by_key(expected)
