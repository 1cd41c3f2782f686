"""`trees` against scikit-learn's own prediction; and `statistics` and `spectra` against boosting on plain features.

Each model is fitted to a training split and judged on the complete windows of the test split. The peer sees each window
alone, where segments that overlap and convolutions also read rows from before it. Set TREE_SETS to run only some sets.
"""

import os
import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from timing import Result, race

import framefold as ff

ROWS, SINGLE_ROWS, WIDTH, CLASSES = 20_000, 100, 100, 6
SETS = {  # the frames, and the size and hop of a window
    "myo_subjects": ("statistics", 52, 52),
    "wisdm_watch": ("statistics", 100, 50),
    "cwru_load": ("spectra", 2048, 1024),
    "cwru_bearing": ("spectra", 2048, 1024),
}
PEER = "scikit-learn boosting on SciPy features"


def measure():
    yield from speed()
    data = Path(os.environ["FRAMEFOLD_DATA"])
    for name in os.environ.get("TREE_SETS", " ".join([*SETS, "simulated"])).split():
        yield from simulated(data) if name == "simulated" else accuracy(data / name, *SETS[name])


def speed():
    """The same forest on both sides. Ours is timed from rows to decisions, and the library's from an array."""
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=ROWS)
    readings = (random.normal(size=(ROWS, WIDTH)) + random.normal(0, 0.5, (CLASSES, WIDTH))[labels]).astype(np.float32)
    log = pa.table({"x": pa.FixedSizeListArray.from_arrays(readings.ravel(), WIDTH), "label": labels})
    recipe = {
        "input": {"label": "label"},
        "frames": {"kind": "numeric", "columns": ["x"]},
        "scorer": {"kind": "trees"},
        "window": {"kind": "row"},
        "decision": {"calibrate": False},
    }
    stream = ff.fit(recipe, log).stream()
    forest = ExtraTreesClassifier(100, max_leaf_nodes=512, min_samples_leaf=2, random_state=0).fit(readings, labels)
    ours, theirs = race(lambda: stream.push(log), lambda: forest.predict_proba(readings), rounds=5)
    yield Result("trees, large batches", ROWS / ours / 1e3, "scikit-learn", ROWS / theirs / 1e3, "k rows/s")
    rows = log.select(["x"]).slice(0, SINGLE_ROWS).to_pylist()
    ours, theirs = race(
        lambda: [stream.push_row(row) for row in rows],
        lambda: [forest.predict_proba(row[None]) for row in readings[:SINGLE_ROWS]],
    )
    yield Result("trees, one row at a time", SINGLE_ROWS / ours, "scikit-learn", SINGLE_ROWS / theirs, "rows/s")


def plain_features(windows):
    """Of (windows, columns, rows): moments, quantiles, band powers of the signal and its envelope, and correlations."""
    centred = windows - windows.mean(axis=2, keepdims=True)
    deviations = windows.std(axis=2)
    units = centred / (deviations[:, :, None] + 1e-9)
    features = [windows.mean(axis=2), deviations, (units**3).mean(axis=2), (units**4).mean(axis=2)]
    features += [
        np.abs(np.diff(windows)).mean(axis=2),
        *np.quantile(windows, [0, 0.1, 0.25, 0.5, 0.75, 0.9, 1], axis=2),
    ]
    size = windows.shape[2]
    edges = np.unique(np.geomspace(1, size // 2, 8 if size < 256 else 64).astype(int))
    for each in (centred, np.abs(signal.hilbert(centred))):
        features.append(np.add.reduceat(np.abs(np.fft.rfft(each)) ** 2, edges, axis=2))
    first, second = np.triu_indices(windows.shape[1], 1)
    features.append((units @ units.mT)[:, first, second])
    return np.hstack([each.reshape(len(windows), -1) for each in features])


def peer_accuracy(training, test):
    boosted = HistGradientBoostingClassifier(max_features=0.2, random_state=0).fit(*training)
    return 100 * boosted.score(*test)


def peer_examples(path, columns, size, hop):
    """Every stream of these sets has one label."""
    features, labels = [], []
    for _, stream in pq.read_table(path).to_pandas().groupby("stream"):
        windows = sliding_window_view(stream[columns].to_numpy(float), size, axis=0)[::hop]
        features.append(plain_features(windows))
        labels += [stream["label"].iloc[0]] * len(windows)
    return np.concatenate(features), labels


def accuracy(folder, kind, size, hop):
    training, test = folder / "train.parquet", folder / "test.parquet"
    columns = [name for name in pq.read_schema(training).names if name not in ("stream", "time", "label", "subject")]
    frames = {"kind": kind, "columns": columns, "size": size, "hop": size // 2}
    if kind == "spectra":
        choices = {"spectra, trees": [{"frames": frames, "scorer": {"kind": "trees", "feature_share": 0.25}}]}
    else:
        frames |= {"axes": 3} if len(columns) == 3 else {}
        trees = {"frames": frames, "scorer": "trees"}
        gaussian = {"frames": frames, "scorer": {"kind": "gaussian", "covariance": "shared"}}
        filters = {"frames": {"kind": "convolutions", "columns": columns}, "accumulator": "mean"}
        choices = {
            "statistics, trees": [trees],
            "statistics, gaussian": [gaussian],
            "both, fused with convolutions": [each | {"weight": "learned"} for each in (trees, gaussian, filters)],
        }
    theirs = peer_accuracy(*(peer_examples(path, columns, size, hop) for path in (training, test)))
    recipe = {
        "input": {"key": "stream", "label": "label", "group": "subject"},
        "window": {"kind": "sliding", "size": size, "hop": hop},
        "decision": {"calibrate": False, "check_input": False},
    }
    for name, branches in choices.items():
        ours = 100 * ff.fit(recipe | {"branches": branches}, training).evaluate(test).accuracy
        yield Result(f"{folder.name}: {name}", ours, PEER, theirs, "%")


def simulated(data):
    """The search is not told which column is the speed."""
    fleet = runpy.run_path(str(data / "simulate_vibration.py"))["fleet"]
    training, test = fleet(range(4)), fleet(range(4, 7))

    def examples(table):
        features = plain_features(np.stack(table["vibration"].to_numpy())[:, None].astype(float))
        return np.column_stack([features, table["rpm"].to_numpy()]), table["label"].to_pylist()

    recipe = {
        "input": {"key": "stream", "time": "time", "label": "label"},
        "frames": {"kind": "numeric", "columns": ["vibration", "rpm", "temperature"]},
        "window": {"kind": "row"},
    }
    model = ff.fit(recipe, training, auto=True, budget=30)
    (chosen,) = (standing.name for standing in model.leaderboard if standing.chosen)
    ours, theirs = 100 * model.evaluate(test).accuracy, peer_accuracy(examples(training), examples(test))
    yield Result(f"simulated vibration, auto: {chosen}", ours, PEER, theirs, "%")
