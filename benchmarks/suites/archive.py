"""`fit_sequences`, with no options and with `auto`, on problems of the UCR and UEA archives, against MultiRocket.

Set ARCHIVE_SETS to a list of names to run only those.
"""

import os
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from cases import Outcome, Split, aeon
from timing import Result

import framefold as ff

PEER = "aeon MultiRocket"


def read(path: Path) -> Split:
    log = pq.read_table(path)
    streams = log["stream"].to_numpy()
    starts = np.flatnonzero(streams[1:] != streams[:-1]) + 1
    readings = np.column_stack([column.to_numpy() for column in log.drop_columns(["stream", "label"]).columns])
    return Split(np.split(readings, starts), np.array(log["label"].take([0, *starts]).to_pylist()))


def ours(train: Split, test: Split, auto: bool) -> Outcome:
    """A case that gets no label counts as wrong."""
    start = time.perf_counter()
    model = ff.fit_sequences(train.cases, train.labels, auto=auto)
    seconds = time.perf_counter() - start
    return Outcome(seconds, np.mean(np.array(model.predict(test.cases), object) == test.labels))


def measure():
    archive = Path(os.environ["FRAMEFOLD_DATA"]) / "archive"
    names = os.environ.get("ARCHIVE_SETS", "").split() or sorted(p.parent.name for p in archive.glob("*/train.parquet"))
    labels = np.arange(30) % 2
    steps = Split(list(np.random.default_rng(0).normal(size=(30, 300)) + labels[:, None]), labels)
    ours(steps, steps, auto=True)  # to load the kernels
    outcomes = []
    with aeon("MultiRocketClassifier") as theirs:
        for name in names:
            train, test = read(archive / name / "train.parquet"), read(archive / name / "test.parquet")
            plain, auto, other = ours(train, test, False), ours(train, test, True), theirs(train, test)
            outcomes.append([plain, auto, other])
            work = f"{name}, auto (no options: {plain.accuracy:.1%})"
            yield Result(work, 100 * auto.accuracy, PEER, 100 * other.accuracy, "%")
    plain, auto, other = (Outcome(*means) for means in np.mean(outcomes, axis=0).tolist())
    for how, own in ("no options", plain), ("auto", auto):
        yield Result(f"mean of {len(names)} problems, {how}", 100 * own.accuracy, PEER, 100 * other.accuracy, "%")
        yield Result(f"fitting them, {how}", 60 / own.seconds, PEER, 60 / other.seconds, "problems/min")
