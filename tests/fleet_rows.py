"""Rows of a few devices, and decisions in a form that can be compared wherever they came from."""

import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

RECIPE = {
    "input": {"key": "device", "time": "time", "serial": "serial", "label": "label"},
    "frames": {"kind": "numeric", "columns": ["x", "y"]},
    "scorer": {"kind": "naive_bayes"},
    "window": {"kind": "sliding", "size": 8, "hop": 4},
    "decision": {"calibrate": False},
}


def fleet(devices, length, seed=1):
    random = np.random.default_rng(seed)
    serial = np.repeat(np.arange(length), devices)
    moving = serial // 25 % 2
    return pa.table(
        {
            "device": [f"d{number}" for number in range(devices)] * length,
            "time": [datetime(2026, 3, 4) + timedelta(seconds=int(second)) for second in serial],
            "serial": serial,
            "label": np.where(moving, "moving", "still"),
            "x": random.normal(moving),
            "y": random.normal(0, 1 + moving),
        }
    )


def as_message(row):
    return json.dumps(row, default=datetime.isoformat).encode()


def by_key(decisions):
    """Each key's decisions in order, from Arrow or from parsed messages."""
    grouped = {}
    for decision in decisions if isinstance(decisions, list) else decisions.to_pylist():
        times = {name: datetime.fromisoformat(str(decision[name])) for name in ("start_time", "end_time")}
        values = {name: value for name, value in decision.items() if name not in ("decision_id", "model", "classes")}
        grouped.setdefault(decision["key"], []).append(values | times)
    return grouped
