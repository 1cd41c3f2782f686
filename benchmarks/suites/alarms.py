"""The rule `alarm`: a real pump, budgets on simulated noise, simulated vibration, and speed beside two peers."""

import os
import runpy
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from river import anomaly
from scipy.signal import lfilter
from sklearn.ensemble import IsolationForest
from suites.decisions import splits
from timing import Result, race

import framefold as ff

RATES = {"1/h": 3600, "1/6h": 6 * 3600, "1/d": 86400, "1/w": 7 * 86400}
"""With the seconds between alarms."""


def measure():
    warnings.simplefilter("ignore", ff.FramefoldWarning)
    for figures in (pump, budgets, vibration, speed):
        yield from figures()


def alarms_of(model, log, **options):
    return model.replay(log, **options).read_all()["alarm"].to_numpy()


def separate(alarms):
    return int((np.diff(alarms.astype(int), prepend=0) > 0).sum())


def pump():
    """The leaderboard's way: a model for each experiment from its first 400 rows, judged row by row on the rest.

    The setting was chosen on those first rows alone, with made-up faults. No label is read until the scoring.
    The other budgets show the curve; none of them is a result, as it would be picked on the test rows.
    """
    train, test = splits("skab_official")
    columns = [name for name in train.column_names if name not in ("stream", "time", "label", "subject")]
    recipe = {
        "frames": {"kind": "residuals", "columns": columns},
        "accumulator": "moments",
        "window": {"kind": "sliding", "size": 10, "hop": 1},
        "decision": {"rules": [{"kind": "alarm", "false_alarms": 0.02, "clear_after": 0}]},
    }
    found, truth = {budget: [] for budget in (0.02, 0.01, 0.03, 0.05, 0.1)}, []
    for experiment in train["stream"].unique():
        first, rest = (log.filter(pc.equal(log["stream"], experiment)) for log in (train, test))
        model, whole = ff.fit(recipe, first.select(columns)), pa.concat_tables([first, rest]).select(columns)
        for budget, alarms in found.items():
            alarms.append(alarms_of(model, whole, decision={"alarm": {"false_alarms": budget}})[-len(rest) :])
        truth.append(rest["label"].to_numpy() != "normal")
    truth = np.concatenate(truth)
    for budget, parts in found.items():
        alarms = np.concatenate(parts)
        f1, false = 2 * (alarms & truth).sum() / (alarms.sum() + truth.sum()), alarms[~truth].mean()
        work = "skab_official" if budget == 0.02 else f"skab_official, the curve at {budget}"
        yield Result(f"{work}: F1", 100 * f1, "the leaderboard's best", 78, "%")
        yield Result(f"{work}: normal rows in an alarm", 100 * false, "the leaderboard's best", 14, "%")


def noise(days, seed, memory, freedom):
    """Four columns, every ten seconds. Each is like its own past and like the others, and has Student's tails."""
    rows = days * 8640
    shocks = np.random.default_rng(seed).standard_t(freedom, (rows, 4))
    readings = lfilter([1], [1, -memory], shocks + 0.5 * shocks.sum(axis=1, keepdims=True), axis=0)
    return pa.table(
        {"time": (10 * np.arange(rows)).astype("datetime64[s]"), **dict(zip("abcd", readings.T, strict=True))}
    )


def budgets():
    """Each model is fitted to 50 days and to 7, and the false alarms are counted over another 700."""
    for frames, memory, freedom in (("residuals", 0.9, 3), ("numeric", 0.9, 3), ("numeric", 0.5, 5)):
        later = noise(700, 0, memory, freedom)
        for days in (50, 7):
            recipe = {
                "input": {"time": "time"},
                "frames": {"kind": frames, "columns": list("abcd")},
                "accumulator": "moments" if frames == "residuals" else "logprob_sum",
                "window": {"kind": "sliding", "size": "1m", "hop": "1m"},
                "decision": {"rules": [{"kind": "alarm", "false_alarms": "1/h"}]},
            }
            model = ff.fit(recipe, noise(days, days, memory, freedom))
            for rate, seconds in RATES.items():
                try:
                    alarms = alarms_of(model, later, decision={"alarm": {"false_alarms": rate}})
                except ff.DataError:
                    continue  # refused
                ratio = separate(alarms) * seconds / (700 * 86400)
                work = f"{frames}, memory {memory}, t({freedom}), {days} days, {rate}: false alarms"
                yield Result.alone(work, ratio, "of the budget")


def vibration():
    """Fitted to the healthy snapshots of eight machines, and judged on others."""
    simulator = runpy.run_path(str(Path(os.environ["FRAMEFOLD_DATA"]) / "simulate_vibration.py"))

    def healthy(machines):
        fleet = simulator["fleet"](machines, strikes={}, each=100)
        return fleet.filter(pc.equal(fleet["label"], "healthy")).drop_columns("label")

    recipe = {
        "input": {"key": "stream", "time": "time"},
        "frames": {"kind": "spectra", "columns": ["vibration"], "size": "list"},
        "accumulator": "moments",
        "window": "row",
        "decision": {"rules": [{"kind": "alarm", "false_alarms": 0.01, "operating": "rpm"}]},
    }
    model = ff.fit(recipe, healthy(range(8)))
    yield Result.share("vibration: healthy snapshots in an alarm", alarms_of(model, healthy(range(8, 28))).mean())
    caught, raised = [], []
    for machine in range(28, 38):
        log = simulator["fleet"]([machine])
        for fault in ("outer", "inner", "ball", "imbalance"):  # each alone, after the healthy snapshots
            alarms = alarms_of(model, log.filter(pc.is_in(log["label"], pa.array(["healthy", fault]))))[24:]
            caught.append(alarms.mean())
            raised.append(separate(alarms))
    yield Result.share("vibration: faulty snapshots in an alarm", np.mean(caught))
    yield Result.share("vibration: faults that raise just one alarm", np.mean(np.equal(raised, 1)))


def speed():
    """Eight columns, and a score for every row. The peers keep their defaults. HalfSpaceTrees learns as it goes."""
    names = [f"x{i}" for i in range(8)]
    readings = np.random.default_rng(0).normal(0.5, 0.1, (220_000, 8))
    training, readings = readings[:20_000], readings[20_000:]
    log = pa.table(dict(zip(names, readings.T, strict=True)))
    batches, rows = log.to_batches(65536), log.slice(0, 5000).to_pylist()
    trees, forest = anomaly.HalfSpaceTrees(seed=0), IsolationForest(random_state=0).fit(training)
    for row in training[:1000]:
        trees.learn_one(dict(zip(names, row, strict=True)))
    detectors = {
        "each row": {"frames": {"kind": "numeric", "columns": names}, "window": "row"},
        "residuals of 20 rows, for each row": {
            "frames": {"kind": "residuals", "columns": names},
            "accumulator": "moments",
            "window": {"kind": "sliding", "size": 20, "hop": 1},
        },
    }
    for name, tables in detectors.items():
        model = ff.fit(tables | {"decision": {"rules": ["alarm"]}}, dict(zip(names, training.T, strict=True)))
        stream = model.stream()
        ours, learning, scoring = race(
            lambda stream=stream: [decision.alarm for row in rows for decision in stream.push_row(row)],
            lambda: [(trees.score_one(row), trees.learn_one(row)) for row in rows],
            lambda: [trees.score_one(row) for row in rows],
        )
        for peer, theirs in (("HalfSpaceTrees", learning), ("the same, only scoring", scoring)):
            yield Result(f"{name}: push_row", len(rows) / ours, peer, len(rows) / theirs, "rows/s")
        ours, theirs = race(
            lambda stream=stream: [stream.push(batch) for batch in batches], lambda: forest.score_samples(readings)
        )
        yield Result(f"{name}: batches", len(log) / ours, "IsolationForest", len(log) / theirs, "rows/s")
