"""Transforms over 1,000 interleaved keys. Our side is a whole stream, which also orders rows and decides on windows."""

import warnings

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.signal import butter, sosfilt
from timing import Result, race

import framefold as ff

KEYS, INSTANTS, BATCH = 1000, 300, 10_000
SENSORS = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]
MERGING = [{"kind": "pivot", "names": "sensor", "values": "value"}, {"kind": "resample", "rate": 50}]


def wide(instants, rate):
    """With jitter."""
    random = np.random.default_rng(0)
    instant, key = np.divmod(np.arange(instants * KEYS), KEYS)
    times = ((instant + random.uniform(0, 0.5, len(key))) * 1e6 / rate).astype("datetime64[us]")
    readings = {name: random.normal(key % 2) for name in SENSORS}
    return pa.table({"key": key, "time": times, "label": key % 2, **readings})


def long(table):
    rows = table.select(["key", "time"]).take(np.arange(len(table)).repeat(len(SENSORS)))
    values = np.column_stack([table[name] for name in SENSORS]).ravel()
    return rows.append_column("sensor", [SENSORS * len(table)]).append_column("value", [values])


def streamed(model, transforms, batches):
    stream = model.stream(transforms=transforms)
    for batch in batches:
        stream.push(batch)
    return stream


def merged_by_polars(frame):
    """It takes the mean of each period, which is a cheaper filter than ours."""
    pivoted = frame.pivot("sensor", index=["key", "time"], values="value")
    return pivoted.group_by_dynamic("time", every="20ms", group_by="key").agg(pl.col(SENSORS).mean())


def filtered_by_scipy(batches):
    sections = butter(4, 10, fs=50, output="sos")
    states = np.zeros((KEYS, len(sections), 2, len(SENSORS)))
    for batch in batches:
        keys = batch["key"].to_numpy()
        order = np.argsort(keys, kind="stable")
        readings = np.column_stack([batch[name] for name in SENSORS])[order]
        present, starts = np.unique(keys[order], return_index=True)
        for key, rows in zip(present, np.split(readings, starts[1:]), strict=True):
            _, states[key] = sosfilt(sections, rows, axis=0, zi=states[key])


def measure():
    warnings.simplefilter("ignore", ff.FramefoldWarning)
    recipe = {
        "input": {"key": "key", "time": "time", "label": "label"},
        "frames": {"kind": "numeric", "columns": SENSORS},
        "window": {"kind": "sliding", "size": 128, "hop": 64},
        "decision": {"calibrate": False, "check_input": False},
    }
    model = ff.fit(recipe, wide(30, 50))

    rows = long(wide(INSTANTS, 119))
    batches, frame = rows.to_batches(BATCH), pl.from_arrow(rows)
    ours, theirs = race(lambda: streamed(model, MERGING, batches), lambda: merged_by_polars(frame))
    yield Result("pivot + resample, 119 to 50 Hz", len(rows) / ours, "Polars", len(rows) / theirs, "rows/s")

    tenth, whole = (
        streamed(model, MERGING, part).stats.state_bytes for part in (batches[: len(batches) // 10], batches)
    )
    yield Result("state after a tenth of that log", tenth, "after all of it", whole, "bytes")

    rows, low_pass = wide(100, 50), [{"kind": "filter", "low_pass": 10, "rate": 50}]
    batches = rows.to_batches(BATCH)
    ours, theirs = race(lambda: streamed(model, low_pass, batches), lambda: filtered_by_scipy(batches))
    yield Result("filter, order 4", len(rows) / ours, "sosfilt for each key", len(rows) / theirs, "rows/s")
