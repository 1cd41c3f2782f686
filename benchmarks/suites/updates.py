"""Learning on the job: a few seconds from a new person, and a text model that grows by many small updates.

The model is the one that `auto=True` finds on the training split. For each person of the test split, it is updated with
their first ten seconds of each class, and judged on the rest of their rows, before and after. Those are later rows of
the same recordings, with the sensor in the same place; `myo_subjects` and `activity` have other recordings of each
person too, which the lines "other recordings" judge alone.

Set AUTO_MODELS to a folder to keep the models there, or to use those that it has, and AUTO_SETS to run only some sets.
"""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from suites.decisions import splits
from timing import Result

import framefold as ff

CORES = 2
SECONDS, UPDATES = 10, 40
NOT_READINGS = ("stream", "time", "label", "subject")


class Signal(NamedTuple):
    rate: int
    size: int
    hop: int


SIGNALS = {
    "myo_subjects": Signal(200, 52, 52),
    "wisdm_watch": Signal(20, 100, 50),
    "activity": Signal(50, 128, 64),
    "daphnet": Signal(64, 256, 64),
    "skab": Signal(1, 30, 5),
}


def measure():
    warnings.simplefilter("ignore", ff.FramefoldWarning)
    for name in os.environ.get("AUTO_SETS", " ".join([*SIGNALS, "topics"])).split():
        yield from new_people(name) if name in SIGNALS else many_updates(name)


def recipe(name, train):
    columns = [column for column in train.column_names if column not in NOT_READINGS]
    return {
        "input": {"key": "stream", "label": "label", "group": "subject"},
        "frames": {"kind": "numeric", "columns": columns},
        "window": {"kind": "sliding", "size": SIGNALS[name].size, "hop": SIGNALS[name].hop},
    }


def found_model(name, train):
    folder = os.environ.get("AUTO_MODELS")
    path = folder and Path(folder) / f"{name}.ffm"
    if path and path.exists():
        return ff.load(path)
    model = ff.fit(recipe(name, train), train, auto=True)
    if path:
        model.save(path)
    return model


class Person(NamedTuple):
    """Each stretch of rows is a key of its own, so that no window spans a cut."""

    update: pa.Table
    rest: pa.Table
    other_recordings: pa.Table


def people(log, signal):
    """A class gives at least one window's rows, as ten seconds of `skab` are less; and at most half of its rows."""
    wanted = max(SECONDS * signal.rate, signal.size)
    subjects = log["subject"].to_numpy()
    for subject in np.unique(subjects):
        own = log.filter(subjects == subject)
        labels = own["label"].combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
        streams = np.unique(own["stream"].to_numpy(), return_inverse=True)[1]
        given = np.full(len(own), False)
        for label in range(labels.max() + 1):
            rows = np.flatnonzero(labels == label)
            given[rows[: min(wanted, len(rows) // 2)]] = True
        stretches = np.cumsum(np.diff(2 * streams + given, prepend=-1) != 0)
        keys = pa.array(stretches).cast(log["stream"].type)
        own = own.set_column(own.column_names.index("stream"), "stream", keys)
        yield Person(own.filter(given), own.filter(~given), own.filter(~np.isin(streams, streams[given])))


def errors(model, log):
    """How many windows are wrong or undecided, how many there are, and their calibration error times that."""
    result = model.evaluate(log)
    return np.array([1 - result.accuracy, 1, result.calibration_error]) * result.windows


def new_people(name):
    train, test = splits(name)
    model = found_model(name, train)
    totals = {"rest": np.zeros((2, 3)), "other_recordings": np.zeros((2, 3))}
    for person in people(test, SIGNALS[name]):
        updated = model.update(person.update)
        for part, total in totals.items():
            if len(log := getattr(person, part)):
                total += errors(model, log), errors(updated, log)
    for part, total in totals.items():
        if total.any():
            (before, _, miscalibrated), (after, _, now_miscalibrated) = (total / total[:, 1:2]).tolist()
            work = (
                f"{name}, {part.replace('_', ' ')}: errors before an update; "
                f"calibration error {miscalibrated:.3f}, and {now_miscalibrated:.3f} after"
            )
            yield Result(work, 100 * before, "errors after it", 100 * after, "%")


def many_updates(name):
    train, test = splits(name)
    tables = {
        "input": {"label": "label"},
        "frames": {"kind": "words", "column": "text"},
        "accumulator": {"kind": "bow", "weighting": "tfidf"},
        "window": {"kind": "row"},
    }
    whole = 100 * ff.fit(tables, train).evaluate(test).accuracy
    orders = {"the file's order": np.arange(len(train)), "order of class": np.argsort(train["label"], kind="stable")}
    for order, rows in orders.items():
        first, *later = (train.take(part) for part in np.array_split(rows, 1 + UPDATES))
        model = ff.fit(tables, first)
        for part in later:
            model = model.update(part)
        work = f"{name}: accuracy after {UPDATES} updates, in {order}"
        yield Result(work, 100 * model.evaluate(test).accuracy, "one fit", whole, "%")
