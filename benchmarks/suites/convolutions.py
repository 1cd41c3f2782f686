"""`convolutions` + `mean`, and `filters` + `pooling`, against aeon's MiniRocket, on 6 columns and 12 classes.

aeon holds Numba to an older version. Install it in another environment, and set $AEON_PYTHON to that one's python.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from timing import Result, race

import framefold as ff

COLUMNS, CLASSES, SIZE = [f"x{column}" for column in range(6)], 12, 128
ROWS, PEER_ROWS, BATCH = 512_000, 8_192, 64_000
FILTERS = {"kind": "convolutions", "columns": COLUMNS, "hop": 2, "dilations": [1, 3, 9, 27, 81]}
SEGMENTS = {"kind": "segments", "columns": COLUMNS, "size": 64, "hop": 16}
CONVOLVED = [{"frames": FILTERS, "accumulator": "mean"}, {"frames": SEGMENTS, "scorer": "linear"}]
POOLED = [{"frames": {"kind": "filters", "columns": COLUMNS}, "accumulator": "pooling"}]
MAGNITUDES = {"kind": "numeric", "columns": COLUMNS, "axes": 3}
STATISTICS = {"kind": "statistics", "columns": COLUMNS, "size": 128, "hop": 64, "axes": 3}
CHOSEN = [
    {"frames": [MAGNITUDES, {"kind": "filters", "columns": ["frame"]}], "accumulator": "pooling"},
    {"frames": STATISTICS, "scorer": {"kind": "linear", "loss": "ridge"}},
]
"""What the search picks for `activity`."""
FLEET, FLEET_BATCH = 10_000, 1_000
PEER = Path(__file__).parents[1] / "peers" / "minirocket.py"


def log(readings, keys):
    rows = np.arange(len(readings))
    names = pa.array([f"device-{key}" for key in range(keys)]).take(rows % keys)
    return pa.table({"key": names, "label": rows // 1024 % CLASSES, **dict(zip(COLUMNS, readings.T, strict=True))})


def replay(model, table, hop):
    stream = model.stream(window={"kind": "sliding", "size": SIZE, "hop": hop})
    return [stream.push(batch) for batch in table.to_batches(BATCH)]


def measure():
    readings = np.random.default_rng(0).normal(size=(ROWS, len(COLUMNS))).astype(np.float32)
    recipe = {
        "input": {"key": "key", "label": "label"},
        "branches": CONVOLVED,
        "window": {"kind": "sliding", "size": SIZE, "hop": 64},
    }
    model = ff.fit(recipe, log(readings[:24_576], 1))
    pooled = ff.fit(recipe | {"branches": POOLED}, log(readings[:24_576], 1))
    chosen = ff.fit(recipe | {"branches": CHOSEN}, log(readings[:24_576], 1))
    yield from fleet(model, readings)
    yield pooled_state(pooled, readings)
    with tempfile.TemporaryDirectory() as folder:
        np.save(rows := Path(folder, "rows.npy"), readings[:PEER_ROWS])
        command = [os.environ.get("AEON_PYTHON", sys.executable), PEER, rows]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            models = {
                "convolutions and segments": model,
                "filters and pooling": pooled,
                "filters and statistics": chosen,
            }
            yield from races(models, {"one key": log(readings, 1), "1,000 interleaved keys": log(readings, 1000)}, peer)


def pooled_state(model, readings):
    stream = model.stream()
    stream.push(log(readings[:BATCH], 1000))
    key_bytes = stream.stats.state_bytes / 1000
    return Result.alone("filters and pooling, state", key_bytes, "bytes a key")


def fleet(model, readings):
    """Small batches from many keys, in a random order, once every key has all the rows that its filters read."""
    order = np.random.default_rng(0).permutation(ROWS)
    tables = log(readings, 1), log(readings, FLEET).take(order)
    streams = model.stream(), model.stream()
    while streams[1].stats.used < FLEET * 8 * max(FILTERS["dilations"]):
        streams[1].push(tables[1])

    def push_batches(stream, table):
        for batch in table.to_batches(FLEET_BATCH):
            stream.push(batch)

    alone, many = race(*(partial(push_batches, *pair) for pair in zip(streams, tables, strict=True)))
    work = f"convolutions and segments, {FLEET:,} keys"
    yield Result(f"{work}, batches of {FLEET_BATCH:,}", ROWS / many / 1e3, "one key", ROWS / alone / 1e3, "k rows/s")
    key_bytes = streams[1].stats.state_bytes / FLEET
    yield Result.alone(f"{work}, state", key_bytes, "bytes a key")


def races(models, tables, peer):
    for hop in (64, 8):
        windows = []

        def theirs(hop=hop, windows=windows):
            print(SIZE, hop, file=peer.stdin, flush=True)
            if not (answer := peer.stdout.readline()):
                sys.exit("MiniRocket did not run. Set AEON_PYTHON to a python that has aeon.")
            windows.append(int(answer))

        works = {
            f"{method}, {SIZE}/{hop}, {keys}": partial(replay, model, table, hop)
            for method, model in models.items()
            for keys, table in tables.items()
        }
        *ours, seconds = race(*works.values(), theirs, rounds=2)
        for work, own in zip(works, ours, strict=True):
            yield Result(work, ROWS / own / 1e3, "aeon MiniRocket", windows[-1] * hop / seconds / 1e3, "k rows/s")
