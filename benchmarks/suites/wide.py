"""Ways in, shapes and scorers beside their peers, on data that nothing was tuned on.

A peer that is not "+ Polars" only scores frames: it keeps no keys and makes no windows, which is to its advantage.
"""

import warnings
from functools import cache, partial

import numpy as np
import polars as pl
import pyarrow as pa
from rolling import decide
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import classification_report
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from timing import Result, race

import framefold as ff

ROWS = 100_000
WINDOW = {"kind": "sliding", "size": 100, "hop": 25}


@cache
def signals(dims=5, classes=7, keys=49, rows=ROWS, dtype="f4", missing=0.0):
    """A log with a column for each dimension, and the same readings as a matrix."""
    random = np.random.default_rng(dims + classes)
    key = np.arange(rows) % keys
    label = key % classes if keys >= classes else np.arange(rows) * classes // rows
    matrix = (100 * (random.normal(size=(classes, dims))[label] / 2 + random.standard_t(9, (rows, dims)))).astype(dtype)
    if missing:
        matrix[random.random(matrix.shape) < missing] = np.nan
    columns = {"key": pa.array(key * 7919).cast(pa.string()), "time": (np.arange(rows) // keys * 10).astype("M8[ms]")}
    columns |= {"label": label, "claim": label, **{f"x{d}": matrix[:, d].copy() for d in range(dims)}}
    return pa.table(columns), matrix


def recipe_for(log, **tables):
    frames = {"kind": "numeric", "columns": [name for name in log.column_names if name.startswith("x")]}
    given = {"key": "key", "time": "time", "label": "label"}
    return {"input": given, "window": WINDOW, **tables, "frames": frames | tables.get("frames", {})}


def streamed(model, batches):
    stream = model.stream()
    return lambda: ([stream.push(batch) for batch in batches], stream.flush())


def compared(work, rows, ours, peer, theirs):
    mine, other = race(ours, theirs, rounds=2)
    return Result(work, rows / mine / 1e3, peer, rows / other / 1e3, "k rows/s")


def rolled(score, log):
    """scikit-learn refuses missing readings, so it gets zeros."""
    columns, whole = recipe_for(log)["frames"]["columns"], not any(np.isnan(column).any() for column in log.columns[4:])
    scored = score if whole else lambda matrix: score(np.nan_to_num(matrix))
    return partial(decide, scored, log, columns, WINDOW["size"], WINDOW["hop"])


def bayes(log, matrix):
    return GaussianNB().fit(np.nan_to_num(matrix), log["label"].to_numpy())


def ways_in():
    log, matrix = signals()
    model, peer = ff.fit(recipe_for(log), log), bayes(log, matrix)

    def against(work, rows, ours, blocks):
        return compared(work, rows, ours, "GaussianNB", lambda: [peer.predict_proba(each) for each in blocks])

    for size, rows in ((1, 1000), (100, 50_000), (ROWS, ROWS)):
        blocks = np.split(matrix[:rows], rows // size)
        yield against(f"push, batches of {size:,}", rows, streamed(model, log[:rows].to_batches(size)), blocks)
    for name, table in (("pandas", log.to_pandas()), ("Polars", pl.from_arrow(log))):
        yield against(f"push, {name}", ROWS, streamed(model, [table]), [matrix])
    stream, rows = model.stream(), log[:10_000].to_pylist()
    singly = [matrix[i : i + 1] for i in range(500)]
    mine, other = race(
        lambda: ([stream.push_row(row) for row in rows], stream.flush()),
        lambda: [peer.predict_proba(row) for row in singly],
    )
    yield Result("push_row", len(rows) / mine / 1e3, "GaussianNB", len(singly) / other / 1e3, "k rows/s")


def shapes():
    for work, shape in {
        "1 dim, 2 classes": {"dims": 1, "classes": 2},
        "200 dims": {"dims": 200, "rows": 20_000},
        "1,000 classes": {"classes": 1000, "keys": 1000, "rows": 20_000},
        "one key": {"keys": 1},
        "a million keys, one row each": {"keys": 1_000_000, "rows": 1_000_000},
        "float64 columns": {"dtype": "f8"},
        "int16 columns": {"dtype": "i2"},
        "5% missing readings": {"missing": 0.05},
    }.items():
        log, matrix = signals(**shape)
        model, peer = ff.fit(recipe_for(log, decision={"folds": 2}), log[:ROWS]), bayes(log, matrix)
        ours, theirs = streamed(model, log.to_batches(2**16)), rolled(peer.predict_joint_log_proba, log)
        yield compared(f"naive_bayes, {work}", len(log), ours, "GaussianNB + Polars", theirs)


def scorers():
    log, matrix = signals()
    labels, batches = log["label"].to_numpy(), log.to_batches()
    for components, kind in ((3, "diag"), (13, "diag"), (5, "full")):
        scorer = {"kind": "gmm", "components": components, "covariance": {"diag": "diagonal"}.get(kind, kind)}
        mixture = partial(GaussianMixture, components, covariance_type=kind, max_iter=3)
        peers = [mixture().fit(matrix[labels == label]) for label in range(7)]
        model = ff.fit(recipe_for(log, scorer=scorer | {"iterations": 3}), log[:30_000])
        work = f"gmm, {components} {scorer['covariance']} components"
        yield compared(work, ROWS, streamed(model, batches), "GaussianMixture", partial(_scored, peers, matrix))
    model, peer = ff.fit(recipe_for(log, scorer="linear"), log[:30_000]), LogisticRegression().fit(matrix, labels)
    yield compared(
        "linear", ROWS, streamed(model, batches), "LogisticRegression + Polars", rolled(peer.decision_function, log)
    )

    levels = np.char.add("level", (np.abs(matrix) // 30).astype(int).clip(0, 9).astype(str))
    table = log.select(["key", "time", "label"])
    for d in range(5):
        table = table.append_column(f"x{d}", pa.array(levels[:, d]))
    model = ff.fit(recipe_for(table, frames={"kind": "categorical"}), table)
    peer = make_pipeline(OrdinalEncoder(), CategoricalNB()).fit(levels, labels)
    theirs = partial(peer.predict_proba, levels)
    yield compared("categorical", ROWS, streamed(model, table.to_batches()), "CategoricalNB", theirs)


def _scored(mixtures, matrix):
    return [mixture.score_samples(matrix) for mixture in mixtures]


def learning():
    log, matrix = signals()
    labels, recipe = log["label"].to_numpy(), recipe_for(log, decision={"calibrate": False})
    model, peer = ff.fit(recipe, log), bayes(log, matrix)
    yield compared("fit", ROWS, partial(ff.fit, recipe, log), "GaussianNB.fit", partial(bayes, log, matrix))
    calibrated = partial(ff.fit, recipe_for(log), log)
    yield compared("fit and calibrate", ROWS, calibrated, "fit alone", partial(ff.fit, recipe, log))
    theirs = partial(peer.partial_fit, matrix, labels)
    yield compared("update", ROWS, partial(model.update, log), "GaussianNB.partial_fit", theirs)

    def report():
        return classification_report(labels, peer.predict(matrix))

    yield compared("evaluate", ROWS, lambda: model.evaluate(log).to_dict(), "classification_report", report)


def texts():
    random = np.random.default_rng(0)
    for work, letters, words, count in (
        ("words, 100 KB documents", range(97, 123), 15_000, 12),
        ("words, Cyrillic with capitals", range(0x410, 0x450), 30, 3000),
        ("words, Devanagari", range(0x915, 0x939), 30, 3000),
    ):
        vocabulary = np.array(
            ["".join(map(chr, random.choice(letters, random.integers(2, 10)))) for _ in range(20_000)]
        )
        documents = [" ".join(vocabulary[random.zipf(1.3, words) % 20_000]) for _ in range(count)]
        labels = np.arange(count) % 3
        model = ff.fit_sequences(documents, labels)
        peer = make_pipeline(CountVectorizer(), MultinomialNB()).fit(documents, labels)
        batch = pa.record_batch({"sequence": np.arange(count), "text": documents})
        yield compared(work, count, streamed(model, [batch]), "MultinomialNB", partial(peer.predict_proba, documents))
    stream, rows = model.stream(), batch[:300].to_pylist()
    yield compared(
        "words, push_row",
        len(rows),
        lambda: [stream.push_row(row) for row in rows],
        "MultinomialNB",
        lambda: [peer.predict_proba([row["text"]]) for row in rows],
    )


def measure():
    warnings.simplefilter("ignore")
    for group in (ways_in, shapes, scorers, learning, texts):
        yield from group()
