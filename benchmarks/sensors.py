"""A log of six readings from many devices, and a model of it, for the suites that measure what surrounds the engine."""

import numpy as np
import pyarrow as pa

import framefold as ff

COLUMNS, CLASSES = [f"x{number}" for number in range(6)], 6


def readings(rows: int, keys: int, first_second: int = 0) -> pa.Table:
    """The keys take turns, and each has a row a second."""
    turn, key = np.divmod(np.arange(rows), keys)
    values = np.random.default_rng(0).normal(size=(len(COLUMNS), rows)) + key % CLASSES
    names = pa.array([f"device-{number}" for number in range(keys)])
    times = pa.array((first_second + turn) * 10**6, pa.timestamp("us"))
    table = {"key": names.take(key), "time": times, "label": key % CLASSES}
    return pa.table(table | dict(zip(COLUMNS, values.astype(np.float32), strict=True)))


def fitted() -> ff.Model:
    recipe = {
        "input": {"key": "key", "time": "time", "label": "label"},
        "frames": {"kind": "numeric", "columns": COLUMNS},
        "scorer": {"kind": "naive_bayes"},
        "window": {"kind": "sliding", "size": 128, "hop": 32},
    }
    return ff.fit(recipe, readings(30_000, 60))
