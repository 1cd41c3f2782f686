"""Texts in pieces beside the same texts whole, n-grams across rows, and where a text changes language."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lingua import IsoCode639_1, LanguageDetectorBuilder
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from timing import Result, race

import framefold as ff

LIVE_TEXTS, BATCH_ROWS, PAIRS = 256, 16_384, 1000
RELATED = ["bs hr", "id ms", "da nb nn sv", "cs sk", "es pt ca", "ru uk bg", "ar fa", "ja zh"]


def splits(name: str) -> list[pa.Table]:
    return [pq.read_table(Path(os.environ["FRAMEFOLD_DATA"]) / name / f"{part}.parquet") for part in ("train", "test")]


def batches_of_pieces(texts: list[str], size: int) -> list[pa.RecordBatch]:
    """The pieces of several texts at a time take turns, and each text's last says that it is."""
    places = sorted((key // LIVE_TEXTS, at, key) for key, text in enumerate(texts) for at in range(0, len(text), size))
    columns = {
        "key": [key for _, _, key in places],
        "text": [texts[key][at : at + size] for _, at, key in places],
        "last": [at + size >= len(texts[key]) for _, at, key in places],
    }
    return pa.table(columns).to_batches(BATCH_ROWS)


def pieces(name: str, kind: str) -> Iterator[Result]:
    """Whole texts go the fastest way: with no key, and frames that do not continue."""
    train, test = splits(name)
    model = ff.fit({"input": {"label": "label"}, "frames": {"kind": kind, "column": "text"}}, train)
    texts, whole = test["text"].to_pylist(), test.select(["text"]).combine_chunks().to_batches()[0]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    plain, batches = model.stream(), batches_of_pieces(texts, 4)
    for when, hop in (("at the end", None), ("every 16 pieces too", 16)):
        continuing = model.stream({"hop": hop}, input={"key": "key", "end": "last"}, frames={"continues": True})
        ours, theirs = race(lambda: list(map(continuing.push, batches)), lambda: plain.push(whole), rounds=9)  # noqa: B023
        work = f"`{kind}` on `{name}`, in pieces of 4 characters, decided {when}"
        yield Result(work, megabytes / ours, "the same texts whole", megabytes / theirs, "MB/s")


def system_calls() -> Iterator[Result]:
    train, test = splits("adfa_ld")
    recipe = {"input": {"key": "stream", "label": "label"}, "frames": {"kind": "tokens", "column": "token"}}
    model = ff.fit(recipe, train, auto=True)

    def traces(table: pa.Table) -> tuple[list[str], list[str]]:
        grouped = table.group_by("stream", use_threads=False).aggregate([("token", "list"), ("label", "first")])
        return [" ".join(calls) for calls in grouped["token_list"].to_pylist()], grouped["label_first"].to_pylist()

    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 3), token_pattern=r"\S+")
    peer, (texts, truth) = make_pipeline(words, LinearSVC()).fit(*traces(train)), traces(test)
    name = "scikit-learn SVM on 1 to 3 calls"
    yield Result(
        "`auto=True` on `adfa_ld`", 100 * model.evaluate(test).accuracy, name, 100 * peer.score(texts, truth), "%"
    )
    rows = test.select(["stream", "token"]).combine_chunks()
    ours, theirs = race(lambda: model.replay(rows).read_all(), lambda: peer.predict(texts))
    yield Result(
        "its decisions, from a row for each call",
        len(rows) / ours / 1e6,
        name,
        len(rows) / theirs / 1e6,
        "M calls/s",
    )


def switches() -> Iterator[Result]:
    """Sentences of unrelated languages are joined in pairs. Lingua's own models are not fitted to this set."""
    train, test = splits("languages")
    texts, labels = test["text"].to_pylist(), test["label"].to_pylist()
    family = {label: next((group for group in RELATED if label in group.split()), label) for label in set(labels)}
    drawn = np.random.default_rng(1).integers(0, len(texts), (2 * PAIRS, 2))
    pairs = [(one, other) for one, other in drawn if family[labels[one]] != family[labels[other]]][:PAIRS]
    joined, truth = [f"{texts[one]} {texts[other]}" for one, other in pairs], [len(texts[one]) + 1 for one, _ in pairs]
    log = pa.table({"stream": list(map(str, range(PAIRS))), "text": joined})
    recipe = {"input": {"key": "stream", "label": "label"}, "frames": {"kind": "characters", "column": "text"}}
    model = ff.fit(recipe | {"window": {"kind": "sliding", "size": 24, "hop": 4, "unit": "frames"}}, train)
    detector = LanguageDetectorBuilder.from_iso_codes_639_1(*map(IsoCode639_1.from_str, model.classes)).build()

    def changes_in(spans: pa.Table) -> list[list[int]]:
        starts: list[list[int]] = [[] for _ in pairs]
        for key, start in zip(spans["key"].to_pylist(), spans["start_char"].to_pylist(), strict=True):
            starts[int(key)].append(start)
        return [each[1:] for each in starts]

    def tidied() -> list[list[int]]:
        return changes_in(model.events(log, tidy=8).stretches)

    def lingua() -> list[list[int]]:
        return [[span.start_index for span in detector.detect_multiple_languages_of(text)[1:]] for text in joined]

    def placed(changes: list[list[int]], most: int) -> float:
        found = zip(changes, truth, strict=True)
        return 100 * np.mean([len(own) <= most and any(abs(at - switch) <= 10 for at in own) for own, switch in found])

    live = changes_in(model.replay(log, window={"size": 100}, decision={"changes": True}).read_all())
    theirs = lingua()
    for work, ours in (("`events(tidy=8)`", tidied()), ("`changes`, live", live)):
        for what, most in (("a change within ten characters of the switch", 1000), ("that change and no other", 1)):
            yield Result(f"{work}: {what}", placed(ours, most), "Lingua", placed(theirs, most), "%")
    seconds = race(tidied, lingua, rounds=1)
    yield Result("`events(tidy=8)` on those pairs", PAIRS / seconds[0], "Lingua", PAIRS / seconds[1], "texts/s")


def measure() -> Iterator[Result]:
    yield from pieces("languages", "characters")
    yield from pieces("topics", "words")
    yield from switches()
    yield from system_calls()
