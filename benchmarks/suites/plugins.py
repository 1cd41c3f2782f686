"""What the engine adds to a NumPy plugin: a stream's rate, beside that of the plugin's own bare `score` calls."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pyarrow as pa
from timing import Result, race

import framefold as ff
from framefold.parts import Scorer

ROWS, BATCH = 2**19, 2**15


class Nearest(Scorer):
    kind = "nearest"

    def fit(self, examples):
        return {"means": np.array([frames.mean(axis=0) for frames in examples.by_class()])}

    def score(self, fitted, frames):
        return -np.abs(frames[:, None, :] - fitted["means"]).sum(axis=2)


def compare(columns: int, classes: int, keys: int) -> Result:
    random = np.random.default_rng(0)
    truth = np.arange(ROWS) // 1024 % classes
    frames = random.normal(size=(ROWS, columns)) + random.normal(size=(classes, columns))[truth]
    readings = {f"x{place}": frames[:, place].copy() for place in range(columns)}
    log = pa.record_batch({"key": random.integers(keys, size=ROWS), "label": truth, **readings})
    recipe = {
        "input": {"key": "key", "label": "label"},
        "frames": {"kind": "numeric", "columns": list(readings)},
        "scorer": {"kind": "nearest"},
        "window": {"kind": "sliding", "size": 128, "hop": 64},
    }
    model = ff.fit(recipe, log.slice(0, BATCH), plugins=[Nearest])
    part, fitted = Nearest(), {"means": random.normal(size=(classes, columns))}

    def streamed() -> None:
        stream = model.stream()
        for start in range(0, ROWS, BATCH):
            stream.push(log.slice(start, BATCH))

    def bare(block: int) -> None:
        for start in range(0, ROWS, block):
            part.score(fitted, frames[start : start + block])

    ours, *theirs = race(streamed, lambda: bare(512), lambda: bare(2048), lambda: bare(8192))
    each = min(theirs) / ROWS
    work = f"NumPy scorer, {columns} columns, {classes} classes, " + (
        f"{keys:,} interleaved keys" if keys > 1 else "one key"
    )
    peer = f"its bare calls, in their best block size ({each * 1e6:.2f} µs a frame)"
    return Result(work, ROWS / ours / 1e6, peer, 1e-6 / each, "M rows/s")


def measure() -> Iterator[Result]:
    for (columns, classes), keys in product([(3, 4), (6, 6), (12, 9)], [1, 1000]):
        yield compare(columns, classes, keys)
