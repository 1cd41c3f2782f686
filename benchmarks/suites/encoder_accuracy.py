"""What `auto=True` reaches with a pretrained encoder on each test split, beside the same search without one."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from timing import Result

import framefold as ff

CORES = 2
SETS = ("banking77", "trec6", "sst2", "tweet_emotion")
SEEDS = 3


def fitted(kind: str, train: pa.Table) -> ff.Model:
    return ff.fit({"input": {"label": "label"}, "frames": {"kind": kind, "column": "text"}}, train, auto=True)


def compared(work: str, train: pa.Table, test: pa.Table) -> Result:
    start = time.perf_counter()
    model = fitted("encoder", train)
    seconds = time.perf_counter() - start
    result, plain = model.evaluate(test), fitted("words", train).evaluate(test)
    (chosen,) = (standing.name for standing in model.leaderboard if standing.chosen)
    facts = f"{seconds:.0f} s, {model.leaderboard.untried} untried; calibration {result.calibration_error:.3f}"
    return Result(f"{work}: {chosen}; {facts}", 100 * result.accuracy, "with no encoder", 100 * plain.accuracy, "%")


def ten_of_each(train: pa.Table, seed: int) -> pa.Table:
    order = np.random.default_rng(seed).permutation(len(train))
    labels = np.array(train["label"].to_pylist())[order]
    return train.take(np.concatenate([order[labels == label][:10] for label in np.unique(labels)]))


def splits(name: str) -> list[pa.Table]:
    return [pq.read_table(Path(os.environ["FRAMEFOLD_DATA"], name, f"{split}.parquet")) for split in ("train", "test")]


def measure() -> Iterator[Result]:
    for name in SETS:
        yield compared(name, *splits(name))
    train, test = splits("banking77")
    for seed in range(SEEDS):
        yield compared(f"banking77, ten examples a class, draw {seed + 1}", ten_of_each(train, seed), test)
