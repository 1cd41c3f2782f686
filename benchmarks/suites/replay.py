"""`framefold replay` as a whole command, from its start to its exit, and a replay in this process beside Polars."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from timeit import timeit
from typing import NamedTuple

import gaussians
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from suites.text import Task
from timing import Result, race

import framefold as ff
from framefold.methods.scorers.gmm import Gmm
from framefold.replaying import Replay

CORES = 2
KEYS, BATCH = 1000, 64_000
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.3f"
FRAMEFOLD = [sys.executable, "-m", "framefold"]

# The least that a program could do: the format's own reader, and push. It writes nothing.
BARE = """
import sys, pyarrow as pa, framefold as ff
model, path = sys.argv[1:]
pa.set_cpu_count(1)
if path.endswith(".csv"):
    import pyarrow.csv
    batches = pa.csv.open_csv(path, pa.csv.ReadOptions(use_threads=False, block_size=1 << 22))
elif path.endswith(".parquet"):
    import pyarrow.parquet as pq
    batches = pq.ParquetFile(path).iter_batches(use_threads=False)
else:
    file = pa.ipc.open_file(pa.memory_map(path))
    batches = map(file.get_batch, range(file.num_record_batches))
stream = ff.load(model).stream()
for batch in batches:
    stream.push(batch)
stream.flush()
"""
# A child's peak counts the process that it was forked from, so a small one starts it.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)"
)


class Peer(NamedTuple):
    """The fastest other tool that scores these columns."""

    name: str
    score: Callable
    columns: list[str]


def batch_of(dims: int, classes: int) -> pa.RecordBatch:
    random = np.random.default_rng(0)
    keys = np.arange(BATCH) % KEYS
    values = random.normal(size=(dims, BATCH)) + random.normal(size=(dims, classes))[:, keys % classes]
    columns = {f"x{dim}": row for dim, row in enumerate(values.round(4).astype(np.float32))}
    return pa.record_batch({"key": [f"device-{key}" for key in keys], "label": keys % classes, **columns})


def fitted(batch: pa.RecordBatch, components: int, path: Path) -> Path:
    recipe = {
        "input": {"key": "key", "label": "label"},
        "frames": {"kind": "numeric", "columns": batch.schema.names[2:]},
        "scorer": {"kind": "gmm", "components": components, "iterations": 2},
        "window": {"kind": "sliding", "size": 128, "hop": 32},
        "decision": {"calibrate": False},
    }
    ff.fit(recipe, batch).save(path)
    return path


def written(batch: pa.RecordBatch, times: int, path: Path) -> Path:
    batch = batch.drop_columns("label")
    parquet = partial(pq.ParquetWriter, use_dictionary=["key"])
    opener = {".arrow": pa.ipc.new_file, ".parquet": parquet, ".csv": pa.csv.CSVWriter}[path.suffix]
    with opener(path, batch.schema) as writer:
        for _ in range(times):
            writer.write_batch(batch)
    return path


def command(*words: object) -> partial:
    return partial(subprocess.run, list(map(str, words)), check=True, capture_output=True)


def sensor_rows(count: int) -> tuple[pa.Table, dict, Peer]:
    """With the recipe for them."""
    rows = pa.Table.from_batches([batch_of(6, 6)] * (count // BATCH))
    times = pa.array(1_767_225_600_000 + np.arange(count) // KEYS * 20, pa.timestamp("ms"))
    scorer, columns = Gmm(components=8, iterations=2), rows.schema.names[2:]
    recipe = {
        "input": {"key": "key", "label": "label", "time": "time"},
        "frames": {"kind": "numeric", "columns": columns},
        "scorer": scorer.settings(),
    }
    frames = np.column_stack([rows[:BATCH][name] for name in columns])
    mixtures = gaussians.fitted(scorer, frames, rows[:BATCH]["label"].to_numpy()).mixtures
    return rows.append_column("time", times), recipe, Peer(*gaussians.hand_tuned(mixtures, frames[:8192]), columns)


def text_rows(count: int) -> tuple[pa.Table, dict, Peer]:
    messages = pq.read_table(Path(os.environ["FRAMEFOLD_DATA"], "sms_spam", "train.parquet"), columns=["text", "label"])
    rows = messages.take(np.arange(count) % len(messages))
    recipe = {
        "input": {"key": "key", "label": "label"},
        "frames": {"kind": "words", "column": "text"},
        "scorer": {"kind": "naive_bayes"},
    }
    fasttext = Task("sms_spam").fasttext_model(dim=10, epoch=25, lr=1.0)

    def score(cells: np.ndarray) -> np.ndarray:
        labels, shares = fasttext.predict([text.lower().replace("\n", " ") for text in cells[:, 0]])
        is_spam, share = np.array(labels) == "__label__spam", np.array(shares)
        return np.log(np.maximum(np.where(np.hstack([~is_spam, is_spam]), share, 1 - share), 1e-6))

    keys = pa.array([f"user-{row % KEYS}" for row in range(count)])
    return rows.append_column("key", keys), recipe, Peer("fastText", score, ["text"])


def beside_polars(kind: str, rows: pa.Table, recipe: dict, peer: Peer, folder: Path) -> Iterator[Result]:
    """Polars is told the types. Alone, it is handed the decisions to write. All sides wait for the disk."""
    import polars as pl
    from rolling import decide

    model = ff.fit(recipe | {"window": {"kind": "row"}, "decision": {"calibrate": False}}, rows[:BATCH])
    frame, output = pl.DataFrame(rows.drop_columns("label")), folder / "out.jsonl"
    as_text = frame.with_columns(pl.col(pl.Datetime).dt.to_string(TIME_FORMAT))
    as_text.write_csv(folder / "rows.csv")
    as_text.write_ndjson(folder / "rows.jsonl")
    # It parses times faster after reading than as it reads.
    schema = {name: pl.String if name == "time" else kind for name, kind in frame.schema.items()}
    times = [pl.col("time").str.to_datetime(TIME_FORMAT)] if "time" in schema else []

    windows = {"hop 32": {"kind": "sliding", "size": 128, "hop": 32}, "a decision for each row": {"kind": "row"}}
    for (log, read), (often, window) in product(
        [(folder / "rows.csv", pl.read_csv), (folder / "rows.jsonl", pl.read_ndjson)], windows.items()
    ):
        stream = model.stream(window=window)
        decisions = pl.DataFrame(pa.Table.from_batches([stream.push(rows), stream.flush()])).rechunk()

        def by_peer(rows: pl.DataFrame, window: dict = window) -> pl.DataFrame:
            size, hop = window.get("size", 1), window.get("hop", 1)
            return pl.DataFrame(decide(peer.score, rows, peer.columns, size, hop))

        def theirs(decided: Callable, log: Path = log, read: Callable = read) -> None:
            output.unlink(missing_ok=True)
            with output.open("wb") as file:
                decided(read(log, schema=schema).with_columns(times)).write_ndjson(file)
                os.fsync(file)

        def ours(log: Path = log, window: dict = window) -> None:
            output.unlink(missing_ok=True)
            Replay(changes={"window": window}, workers=1).run(model, [log], output)

        contenders = ours, partial(theirs, by_peer), partial(theirs, lambda _, given=decisions: given)
        rates = [len(rows) / seconds / 1e6 for seconds in race(*contenders, rounds=2)]
        work = f"{kind}, {log.suffix} to .jsonl, {often}, one core"
        yield Result(work, rates[0], f"Polars and {peer.name}", rates[1], "M rows/s")
        yield Result(work, rates[0], "Polars only reading and writing", rates[2], "M rows/s")


@contextmanager
def one_core() -> Iterator[None]:
    """Polars must be first imported within this."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    if cores:
        os.sched_setaffinity(0, [max(cores)])
    yield
    if cores:
        os.sched_setaffinity(0, cores)


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with one_core():
            yield from beside_polars("sensor rows", *sensor_rows(16 * BATCH), folder)
            yield from beside_polars("text", *text_rows(8 * BATCH), folder)

        def replay(model: Path, log: Path, workers: int = 1) -> list[object]:
            return [*FRAMEFOLD, "replay", model, log, "-o", folder / "out.arrows", "--workers", workers]

        batch = batch_of(6, 6)
        model = fitted(batch, 8, folder / "small.ffm")
        tiny = written(batch[:2000], 1, folder / "tiny.parquet")
        sklearn = command(sys.executable, "-c", "import sklearn.mixture")
        helped, small, peer = race(command(*FRAMEFOLD, "--help"), command(*replay(model, tiny)), sklearn, rounds=2)
        yield Result("--help", 1 / helped, "import sklearn.mixture", 1 / peer, "runs/s")
        yield Result("replay of 2,000 rows", 1 / small, "import sklearn.mixture", 1 / peer, "runs/s")

        for suffix, times in ((".parquet", 100), (".csv", 40), (".arrow", 150)):
            log, rows = written(batch, times, folder / f"log{suffix}"), times * BATCH / 1e6
            ours, bare = race(command(*replay(model, log)), command(sys.executable, "-c", BARE, model, log), rounds=1)
            yield Result(f"{rows:g}M rows of {suffix}", rows / ours, "bare reading and push", rows / bare, "M rows/s")

        tenth = written(batch, times // 10, folder / "tenth.arrow")
        [short] = race(command(*replay(model, tenth)), rounds=1)
        yield Result("ten times the rows", rows / ours, "a tenth of them", rows / 10 / short, "M rows/s")
        peaks = [float(command(sys.executable, "-c", PEAK, *replay(model, each))().stdout) for each in (log, tenth)]
        yield Result("peak memory at ten times the rows", peaks[0], "a tenth of them", peaks[1], "MB")

        batch = batch_of(39, 10)
        model = fitted(batch, 256, folder / "large.ffm")
        log, rows = written(batch, 32, folder / "wide.arrow"), 32 * BATCH / 1e6
        command(*replay(model, written(batch[:2000], 1, folder / "warm.arrow")))()
        two, one = (timeit(command(*replay(model, log, workers)), number=1) for workers in (2, 1))  # too long to repeat
        yield Result("two workers; gmm 39, 10, 256", rows / two, "one worker", rows / one, "M rows/s")
