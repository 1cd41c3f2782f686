"""Each feature for streams of numbers, through each way in: with 100,000 live keys, and with one.

The rows that are pushed or served come from 1,000 of those keys, so that their windows fill. In the log for `replay`,
every key fills a window. The first lines have the rates of other tools on the plainest recipe. They have none of the
later features, so that is the most that they could reach with any.
"""

import json
import logging
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path
from timeit import timeit
from unittest.mock import patch

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import river.naive_bayes
from rolling import decide
from sklearn.naive_bayes import GaussianNB
from timing import Result, race

import framefold as ff
from framefold.connectors.serving import Service
from framefold.replaying import Replay

LIVE_KEYS, BUSY_KEYS, CLASSES = 100_000, 1000, 4
COLUMNS = ["x", "y", "z"]
ROUNDS = 2
REPLAYED_ROWS, SERVED_ROWS = 32 * LIVE_KEYS, 2 * LIVE_KEYS
WAYS_IN = {"large batches": (32_000, 32_000), "batches of 100": (100, 2000), "`push_row`": (1, 200)}
"""How many rows go in one call, and how many in one round."""
PLAIN = {
    "input": {"key": "key", "time": "time", "label": "label"},
    "frames": {"kind": "numeric", "columns": COLUMNS},
    "window": {"kind": "sliding", "size": 32, "hop": 8},
    "decision": {"folds": 2},
}


def transform(kind, **settings):
    return {"transforms": [{"kind": kind, **settings}]}


def frames(kind, **settings):
    return {"frames": {"kind": kind, **settings}}


def scorer(kind, **settings):
    return {"scorer": {"kind": kind, **settings}}


def rule(kind, **settings):
    return {"decision": {"rules": [{"kind": kind, **settings}]}}


def window(**settings):
    return {"stream": {"window": settings}}


BURSTS = {"input": {"burst": True, "sample_rate": 400}, "frames": {"columns": ["samples"]}}
FEATURES = {
    "naive Bayes alone": {},
    "no `check_input`": {"decision": {"check_input": False}},
    "`envelope`": transform("envelope", rate=100, low_pass=5),
    "`filter`": transform("filter", rate=100, low_pass=20),
    "`magnitude`": transform("magnitude", columns=COLUMNS) | {"frames": {"columns": ["x", "magnitude"]}},
    "`normalise`": transform("normalise", half_life=50),
    "`pivot`": transform("pivot", names="sensor", values="x") | {"frames": {"columns": ["left", "right"]}},
    "`resample`": transform("resample", rate=80),
    "`scale`": transform("scale", by={"x": 0.1}),
    "`deltas`": frames("numeric", deltas=2),
    "`categorical`": frames("categorical", columns=["sensor", "note"]),
    "`convolutions` and `mean`": frames("convolutions", filters=64, dilations=[1, 3]) | {"accumulator": "mean"},
    "`filters` and `pooling`": frames("filters", filters=64, reach=32),
    "`residuals`": frames("residuals"),
    "`segments`": frames("segments", size=16, hop=8),
    "`spectra`": frames("spectra", size=32, hop=8),
    "`statistics`": frames("statistics", size=16, hop=8),
    "`gaussian`": scorer("gaussian"),
    "`gmm`": scorer("gmm", components=8, iterations=3),
    "`landmarks`": scorer("landmarks", count=64),
    "`linear`": scorer("linear"),
    "`precomputed`": scorer("precomputed") | {"frames": {"columns": [*COLUMNS, "w"]}},
    "`topics`": scorer("topics", topics=8, codes=64, iterations=5),
    "`trees`": scorer("trees", trees=20, leaves=64),
    "`ubm`": scorer("ubm", components=16, iterations=3),
    "`vq`": scorer("vq", codes=64, iterations=3),
    "`bow`": scorer("vq", codes=64, iterations=3) | {"accumulator": "bow"},
    "`majority_vote`": {"accumulator": "majority_vote"},
    "`mean`": {"accumulator": "mean"},
    "`strongest`": {"accumulator": "strongest"},
    "two branches": {"frames": None, "branches": [{"frames": PLAIN["frames"] | {"deltas": d}} for d in (0, 1)]},
    "`alarm`": rule("alarm", healthy=[0], false_alarms=0.05),
    "`alarm` with a `baseline`": rule("alarm", healthy=[0], false_alarms=0.05, baseline=8),
    "`alarm` with `operating`": rule("alarm", healthy=[0], false_alarms=0.05, operating=["w"]),
    "`changes`": rule("changes"),
    "`confidence`": rule("confidence"),
    "`costs`": rule("costs", table={"stop": {"0": 5, "*": 1}, "go": 2}),
    "`count`": rule("count", label=1, least=3, last=10),
    "`early`": rule("early") | {"window": {"kind": "sequence", "size": None}},
    "`smooth`": rule("smooth"),
    "`unknown`": rule("unknown"),
    "`verify`": rule("verify"),
    "hop 1": window(hop=1),
    "`row` windows": window(kind="row"),
    "`sequence` windows": window(kind="sequence", hop=8),
    "`session` windows": window(kind="session", gap="1h"),
    "windows by time": window(size="320ms", hop="80ms"),
    "windows by frames": window(unit="frames"),
    "`lateness`": window(lateness="100ms"),
    "serials": {"input": {"serial": "serial"}},
    "serials with no time": {"input": {"serial": "serial", "time": None}},
    "an `end` flag": {"input": {"end": "end"}},
    "a key of two columns": {"input": {"key": ["key", "label"]}},
    "kept columns": {"input": {"keep": ["note", "w"]}},
    "kept columns and `lateness`": {"input": {"keep": ["note", "w"]}} | window(lateness="100ms"),
    "kept columns and `changes`": {"input": {"keep": ["note", "w"]}} | rule("changes"),
    "bursts of 4": BURSTS,
    "bursts of 4 and windows by time": BURSTS | window(size="320ms", hop="80ms"),
    "a transform and a rule set at run time": {"stream": transform("scale", by={"x": 1.1}) | rule("confidence")},
}


@cache
def log(keys, rows, first_turn=0, spacing=1):
    """Keys take turns, and each has a row every 10 ms."""
    random = np.random.default_rng(first_turn)
    key, turn = np.arange(rows) % keys * spacing, np.arange(rows) // keys + first_turn
    label = key // spacing % CLASSES
    columns = {name: random.standard_t(9, rows) + (label + i) % CLASSES for i, name in enumerate([*COLUMNS, "w"])}
    samples = (random.normal(size=(rows, 4)) + label[:, None]).ravel()
    return pa.record_batch(
        {
            "key": pa.array(key + 10**6).cast(pa.string()),
            "time": (1_700_000_000_000 + 10 * turn).astype("M8[ms]"),
            "label": label,
            "claim": label,
            "serial": turn,
            "end": turn % 50 == 49,
            "sensor": pa.array(["left", "right"]).take(turn % 2),
            "note": pa.array(["indoors", "outdoors", "unknown"]).take(key % 3),
            "samples": pa.ListArray.from_arrays(np.arange(0, 4 * rows + 1, 4), samples),
            **columns,
        }
    )


def fitted(feature):
    """The feature's settings go on top of the plain ones, and None takes one away."""
    recipe = dict(PLAIN)
    for name, table in feature.items():
        if name in PLAIN and table:
            table = {setting: value for setting, value in (PLAIN[name] | table).items() if value is not None}
        recipe[name] = table
    return ff.fit({name: table for name, table in recipe.items() if table and name != "stream"}, log(16, 8000))


def staggered(rows):
    """The busy keys start at different turns, or their windows would all end together."""
    busy = log(BUSY_KEYS, rows + 8 * BUSY_KEYS, 1, LIVE_KEYS // BUSY_KEYS)
    turn, key = np.divmod(np.arange(len(busy)), BUSY_KEYS)
    return busy.filter(turn >= key % 8)


def rates(stream, rows):
    """Rows a second through each way in. Every round has new rows, as time must go on."""
    rows = rows.select(list(stream.needs))
    for size, count in WAYS_IN.values():
        parts = [rows.slice(count * turn, count) for turn in range(ROUNDS + 1)]
        rows = rows.slice(count * len(parts))
        if size == 1:
            push, rounds = stream.push_row, [part.to_pylist() for part in parts]
        else:
            push, rounds = stream.push, [[part.slice(at, size) for at in range(0, count, size)] for part in parts]
        (seconds,) = race(lambda push=push, rounds=rounds: [push(each) for each in rounds.pop(0)], rounds=ROUNDS)
        yield count / seconds


def whole_logs(folder):
    """The paths of one with many keys, and one with a single key. Each is there as Parquet and as JSON Lines."""
    crowd = [log(LIVE_KEYS, LIVE_KEYS), log(BUSY_KEYS, SERVED_ROWS - LIVE_KEYS, 1, LIVE_KEYS // BUSY_KEYS)]
    for name, keys, messages in (("many", LIVE_KEYS, crowd), ("one", 1, [log(1, SERVED_ROWS)])):
        pq.write_table(pa.table(log.__wrapped__(keys, REPLAYED_ROWS)), folder / f"{name}.parquet")
        pl.from_arrow(pa.Table.from_batches(messages)).write_ndjson(folder / f"{name}.jsonl")
        yield folder / name


def replayed(model, settings, path):
    changes = {name: table for name, table in settings.items() if name != "transforms"}
    replay = Replay(changes=changes, transforms=settings.get("transforms"))
    replay.run(model, [path.with_suffix(".parquet")], path.with_suffix(".arrows"))


def served(model, settings, path):
    """From a pipe to a file, with every message and decision committed to the state folder."""
    with tempfile.TemporaryDirectory() as state, path.with_suffix(".jsonl").open() as pipe, patch("sys.stdin", pipe):
        Service("-", f"{state}/decisions.jsonl", Path(state), stream=settings).run(model, lambda: False)


def ways_in(name, feature, paths):
    model, settings = fitted(feature), feature.get("stream", {})
    rows = (ROUNDS + 1) * sum(count for _, count in WAYS_IN.values())
    lone, crowded = model.stream(**settings), model.stream(**settings)
    crowded.push(log(LIVE_KEYS, LIVE_KEYS))
    one, many = rates(lone, log(1, rows, 1)), rates(crowded, staggered(rows))
    for way, ours, baseline in zip(WAYS_IN, many, one, strict=True):
        yield Result(f"{name}, {way}", ours / 1e3, "one key", baseline / 1e3, "k rows/s")
    for way, run, count in (("`replay`", replayed, REPLAYED_ROWS), ("`serve`", served, SERVED_ROWS)):
        many, one = (count / timeit(partial(run, model, settings, path), number=1) for path in paths)
        yield Result(f"{name}, {way}", many / 1e3, "one key", one / 1e3, "k rows/s")


def other_tools(path):
    """They only score the rows of a small batch or a message, and keep no window."""
    rows = log(BUSY_KEYS, 32_000, 1)
    matrix, labels = np.column_stack([rows[name] for name in COLUMNS]), rows["label"].to_numpy()
    bayes, online = GaussianNB().fit(matrix, labels), river.naive_bayes.GaussianNB()
    singly = rows.select(COLUMNS)[:2000].to_pylist()
    for row, label in zip(singly, labels, strict=False):
        online.learn_one(row, label)
    windows = partial(decide, bayes.predict_joint_log_proba, columns=COLUMNS, size=32, hop=8)
    messages = path.with_suffix(".jsonl").read_text().splitlines()[:2000]

    def from_file():
        decisions = windows(pl.read_parquet(path.with_suffix(".parquet"), columns=["key", *COLUMNS]))
        pl.from_arrow(decisions).write_ipc_stream(path.with_suffix(".arrows"))

    def from_messages():
        return [online.predict_one({name: row[name] for name in COLUMNS}) for row in map(json.loads, messages)]

    for work, count, run in (
        ("GaussianNB + Polars, large batches", len(rows), partial(windows, pa.table(rows))),
        ("GaussianNB, batches of 100", 2000, lambda: [bayes.predict(part) for part in np.split(matrix[:2000], 20)]),
        ("River, a row at a time", len(singly), lambda: [online.predict_one(row) for row in singly]),
        ("GaussianNB + Polars, from a file to a file", REPLAYED_ROWS, from_file),
        ("River, from JSON messages", len(messages), from_messages),
    ):
        yield Result.alone(work, count / race(run)[0] / 1e3, "k rows/s")


def measure():
    warnings.simplefilter("ignore", ff.FramefoldWarning)  # of fits on so few rows
    logging.getLogger("framefold").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        paths = list(whole_logs(Path(folder)))
        yield from other_tools(paths[0])
        for name, feature in FEATURES.items():
            yield from ways_in(name, feature, paths)
