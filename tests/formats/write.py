"""Write the samples of the current format version, once, when it is released:

PYTHONPATH=tests python tests/formats/write.py
"""

import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import resumable_samples

import framefold as ff
from framefold.io.archive import MODEL

NUMBERS, WORDS = {"kind": "numeric", "columns": ["x", "y"]}, {"kind": "words", "column": "text"}
TOPICS = {"topics": 2}
SENSORS = ["left", "middle", "right"]
SLIDING = {"kind": "sliding", "size": 6, "hop": 2}
INPUT = {"key": "key", "time": "time", "time_unit": "s", "serial": "serial", "label": "label", "keep": "level"}
RECIPES = {
    "signals": {
        "branches": [
            {"frames": NUMBERS | {"deltas": 1}, "scorer": {"kind": "gmm", "components": 2}},
            {"frames": NUMBERS, "scorer": {"kind": "gmm", "components": 2, "covariance": "full"}},
            {"frames": NUMBERS, "scorer": "gaussian", "accumulator": "majority_vote"},
            {"frames": NUMBERS, "scorer": {"kind": "vq", "codes": 4}, "accumulator": "bow"},
            {"frames": NUMBERS | {"kind": "segments", "size": 4, "hop": 2}, "scorer": "linear"},
            {"frames": NUMBERS | {"kind": "convolutions", "filters": 8, "dilations": [1]}, "accumulator": "mean"},
        ],
        "window": {"kind": "sliding", "size": "8s", "hop": "3s", "lateness": "2s", "max_gap": "1m"},
        "decision": {"rules": ["smooth", "unknown", {"kind": "confidence", "least": 0.4}, "changes"]},
    },
    "texts": {
        "branches": [
            {"frames": WORDS},
            {"frames": WORDS | {"kind": "characters"}, "accumulator": {"kind": "bow", "weighting": "tfidf"}},
            {"frames": WORDS, "scorer": {"kind": "topics", **TOPICS}},
            {"frames": {"kind": "tokens", "column": "level"}},
            {"frames": {"kind": "categorical", "columns": ["level"]}},
            *(
                {"frames": WORDS, "accumulator": {"kind": "bow", "projection": {"kind": kind, **TOPICS}}}
                for kind in ("lsa", "plsa", "lda")
            ),
        ],
        "window": {"kind": "sliding", "size": 5, "hop": 2, "lateness": "2s"},
    },
    "verification": {
        "frames": NUMBERS,
        "scorer": {"kind": "ubm", "components": 2},
        "window": {"kind": "sliding", "size": 6},
        "decision": {"rules": [{"kind": "verify", "column": "claim", "impostors": 6}]},
    },
    "early": {"frames": NUMBERS, "window": {"kind": "sequence", "hop": 5}, "decision": {"rules": ["early"]}},
    "transforms": {
        "transforms": [
            {"kind": "resample", "rate": 2, "columns": ["x", "y"]},
            {"kind": "scale", "by": {"x": 2}},
            {"kind": "magnitude", "columns": ["x", "y"]},
            {"kind": "filter", "columns": ["x"], "low_pass": 0.5},
            {"kind": "envelope", "columns": ["y"], "low_pass": 0.5},
            {"kind": "normalise", "columns": ["magnitude"], "half_life": 20},
        ],
        "frames": NUMBERS | {"columns": ["x", "y", "magnitude"]},
        "window": SLIDING,
        "decision": {"rules": [{"kind": "count", "label": 1, "least": 2, "last": 3}]},
    },
    "long_rows": {
        "transforms": [{"kind": "pivot", "names": "sensor", "values": "x"}],
        "frames": NUMBERS | {"columns": SENSORS},
        "scorer": {"kind": "precomputed", "labels": [0, 1, 2]},
        "window": SLIDING,
        "decision": {"rules": [{"kind": "costs", "table": {"stop": {"0": 3, "*": 0}, "go": {"0": 0, "*": 1}}}]},
    },
    "shapes": {
        "branches": [
            {
                "frames": [NUMBERS | {"axes": 2}, {"kind": "filters", "filters": 32, "reach": 9}],
                "accumulator": {"kind": "pooling", "peaks": 4},
            },
            {"frames": NUMBERS | {"kind": "statistics", "size": 4}, "scorer": {"kind": "trees", "trees": 3}},
            {"frames": {"kind": "spectra", "columns": ["x"], "size": 32, "hop": 2}, "scorer": "naive_bayes"},
            {"frames": NUMBERS, "accumulator": {"kind": "mean", "classifier": {"kind": "landmarks", "count": 16}}},
        ],
        "window": SLIDING,
        "decision": {"rules": [{"kind": "changes", "least": "4s"}]},
    },
    "alarms": {
        "branches": [
            {"frames": NUMBERS | {"kind": "residuals"}, "accumulator": "moments"},
            {"frames": {"kind": "categorical", "columns": ["level"]}},
        ],
        "window": {"kind": "sliding", "size": 3, "hop": 1},
        "decision": {"rules": [{"kind": "alarm", "false_alarms": 0.1, "healthy": [0]}]},
    },
    "lines": {
        "transforms": [
            {"kind": "extract", "column": "line", "pattern": r"(?P<source>\w+): (?P<message>.*)"},
            {"kind": "mask", "column": "message"},
        ],
        "frames": {"kind": "tokens", "column": "message", "ngrams": [1, 2]},
        "window": SLIDING,
    },
    "nested": {
        "input": INPUT | {"keep": "note"},
        "frames": NUMBERS,
        "window": SLIDING | {"lateness": "2s"},
        "decision": {"rules": ["changes"]},
    },
    "pieces": {
        "frames": WORDS | {"continues": True},
        "accumulator": {"kind": "strongest", "label": 1},
        "window": {"kind": "sequence", "hop": 4},
    },
}


def log(rows, seed):
    random, place = np.random.default_rng(seed), np.arange(rows)
    labels = (place + place // 240) % 3
    x, y = random.normal(labels / 2, size=(2, rows)).round(2)
    words = np.array(["".join(letters) for letters in random.choice(list("abcdefgh"), (80, 5))])
    texts = [" ".join(words[random.integers(20 * label, 20 * label + 40, 3)]) for label in labels]
    given = {"key": place % 12, "time": place // 12, "serial": place, "label": labels, "claim": place % 3}
    levels = random.binomial(3, (labels + 1) / 4)
    cells = {
        "x": x,
        "y": y,
        "text": texts,
        "level": levels,
        "note": [{"row": row, "tags": ["new", None][: row % 3]} for row in range(rows)],
        "sensor": np.take(SENSORS, place // 12 % 3),
        "line": [f"pump: {('idle', 'started', 'stopped', 'failed')[level]} after {5 * level}s" for level in levels],
    }
    return pa.table(given | cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FramefoldWarning)
    folder = Path(__file__).parent / str(MODEL.version)
    folder.mkdir()
    rows = log(960, 0)
    pq.write_table(rows[84:300], folder / "rows.parquet")
    for name, tables in RECIPES.items():
        print(name)
        model = ff.fit({"input": INPUT, **tables}, rows)
        model.save(folder / f"{name}.ffm")
        stream = model.stream()
        stream.push(rows[:84] if name != "early" else rows[60:84])
        (folder / f"{name}.snapshot").write_bytes(stream.snapshot({"row": 84}))
        pq.write_table(pa.Table.from_batches([stream.push(rows[84:300]), stream.flush()]), folder / f"{name}.parquet")
    resumable_samples.write_all(folder)
