"""`check_input` and `cap`: faults put into two test splits, false alarms on all of them, and what the check costs."""

import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import sensors
from suites.decisions import splits
from timing import Result, race

import framefold as ff

WINDOW_ROWS = {
    "activity": 128,
    "wisdm_watch": 100,
    "occupancy": 10,
    "myo_subjects": 52,
    "daphnet": 256,
    "cwru_load": 1024,
    "cwru_bearing": 1024,
    "skab": 30,
    "skab_official": 30,
}
NOT_READINGS = ("stream", "time", "label", "subject", "digit")


def measure():
    warnings.simplefilter("ignore", ff.FramefoldWarning)
    for name, gravity in (("activity", 1.0), ("wisdm_watch", 9.81)):
        yield from faults(name, gravity)
    yield from false_alarms()
    log = sensors.readings(2**20, 1000)
    yield cost("naive Bayes, 1,000 interleaved keys", sensors.fitted(), sensors.readings(30_000, 60), log)


def recipe(name, train):
    columns = [column for column in train.column_names if column not in NOT_READINGS]
    optional = {
        role: column for role, column in (("time", "time"), ("group", "subject")) if column in train.column_names
    }
    rows = WINDOW_ROWS.get(name)
    return {
        "input": {"key": "stream", "label": "label", **optional},
        "frames": {"kind": "numeric", "columns": columns},
        "window": {"kind": "sliding", "size": rows, "hop": rows // 2} if rows else {"kind": "sequence"},
    }


def changed(log, **columns):
    return pa.table({name: columns.get(name, log[name]) for name in log.column_names})


def scaled(log, prefixes, factor):
    return changed(
        log, **{name: log[name].to_numpy() * factor for name in log.column_names if name.startswith(prefixes)}
    )


def faster(log, columns):
    """Four times the sample rate, by interpolation."""
    rows, repeated = np.arange(4 * len(log)), log.take(np.arange(len(log)).repeat(4))
    times = log["time"].to_numpy()
    times = times.repeat(4) + rows % 4 * (np.median(np.diff(times)) // 4)
    return changed(repeated, time=times, **{name: np.interp(rows / 4, rows[: len(log)], log[name]) for name in columns})


def faults(name, gravity):
    train, test = splits(name)
    tables = recipe(name, train)
    columns = tables["frames"]["columns"]
    faulty = [scaled(test, "acc", factor) for factor in (9.81, 1 / 9.81)]
    faulty += [faster(test, columns), test.take(np.arange(0, len(test), 4)), scaled(test, "acc_x", 0)]
    if name == "activity":
        faulty += [scaled(test, "gyro", 180 / np.pi), scaled(test, ("acc_x", "acc_y", "gyro_x", "gyro_y"), -1)]
    spiked = changed(test, acc_x=np.where(np.arange(len(test)) % 500, test["acc_x"], 8 * gravity))
    methods = {
        "GMM": {"scorer": {"kind": "gmm", "components": 16}},
        "convolutions": {"frames": {"kind": "convolutions", "columns": columns, "hop": 2}, "accumulator": "mean"},
    }
    for method, parts in methods.items():
        model = ff.fit(tables | parts, train)
        clean = model.evaluate(test)
        worst = max(surely_wrong(model.evaluate(log)) for log in faulty)
        yield Result(
            f"{name}, {method}: surely wrong, under the worst fault",
            100 * worst,
            "no fault",
            100 * surely_wrong(clean),
            "%",
        )
        accuracy = model.evaluate(spiked).accuracy
        yield Result(f"{name}, {method}: accuracy with spikes", 100 * accuracy, "no spikes", 100 * clean.accuracy, "%")
        yield cost(f"{name}, {method}", model, train, test)


def surely_wrong(evaluation):
    outcomes = evaluation.outcomes
    return float(np.mean((outcomes["label"] >= 0) & ~outcomes["correct"] & (outcomes["confidence"] >= 0.8)))


def false_alarms():
    """The sets in which any label is withheld."""
    data = Path(os.environ["FRAMEFOLD_DATA"])
    archive = sorted(str(path.parent.relative_to(data)) for path in data.glob("archive/*/train.parquet"))
    for name in [*WINDOW_ROWS, "japanese_vowels", "speakers", *archive]:
        train, test = splits(name)
        model = ff.fit(recipe(name, train) | {"decision": {"calibrate": False}}, train)
        labels = model.replay(test).read_all()["label"]
        if labels.null_count:
            yield Result.share(f"{name}: withheld", labels.null_count / len(labels))


def cost(work, model, train, log):
    models = model, ff.fit(model.recipe.replace(decision={"check_input": False}), train)
    batches = log.to_batches(65536)

    def pushes(each):
        stream = each.stream()
        return [stream.push(batch) for batch in batches]

    checked, unchecked = (
        len(log) / seconds / 1e6 for seconds in race(*(partial(pushes, each) for each in models), rounds=9)
    )
    return Result(f"{work}: speed", checked, "without the check", unchecked, "M rows/s")
