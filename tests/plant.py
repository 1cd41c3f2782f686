"""Made-up logs of healthy machines, for the tests of alarms."""

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter

COLUMNS = ["a", "b", "c"]


def noise(rows, seed, memory=0.7, freedom=np.inf):
    """Three columns with a variance near 1, each like its own past and the first two like each other."""
    random = np.random.default_rng(seed)
    shocks = random.normal(size=(rows, 3)) if freedom == np.inf else random.standard_t(freedom, (rows, 3))
    shocks[:, 1] = 0.8 * shocks[:, 0] + 0.6 * shocks[:, 1]
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)


def log_of(readings, key="m", seconds=None, **others):
    seconds = np.arange(len(readings)) if seconds is None else seconds
    columns = {"key": np.broadcast_to(key, len(readings)), "time": seconds.astype("datetime64[s]")}
    return pa.table(columns | dict(zip(COLUMNS, readings.T, strict=True)) | others)


def recipe(frames="numeric", size=10, hop=None, **settings):
    """`frames` of None gives the default scorer's likelihood, and any other kind its moments."""
    parts = {"frames": {"kind": frames or "numeric", "columns": COLUMNS}}
    return {
        "input": {"key": "key", "time": "time"},
        **parts,
        **({"accumulator": "moments"} if frames else {}),
        "window": {"kind": "sliding", "size": size, "hop": hop or size} if size else {"kind": "row"},
        "decision": {"rules": [{"kind": "alarm", **settings}]},
    }


def alarms_of(model, log, **options):
    return model.replay(log, **options).read_all()["alarm"].to_numpy(zero_copy_only=False)


def separate(alarms):
    return int((np.diff(alarms.astype(int), prepend=0) > 0).sum())
