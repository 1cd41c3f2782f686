"""A decision for each document: Arrow in and Arrow out for framefold, a list of strings for its peers."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fasttext
import numpy as np
import pyarrow.parquet as pq
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from timing import Result, race

import framefold as ff

WORDS, CHARACTERS = {"kind": "words"}, {"kind": "characters", "ngrams": [1, 4]}
LINEAR = {"accumulator": {"kind": "bow", "weighting": "tfidf"}}


class Task:
    def __init__(self, name: str) -> None:
        folder = Path(os.environ["FRAMEFOLD_DATA"]) / name
        self.name, self.train, test = name, *(pq.read_table(folder / f"{part}.parquet") for part in ("train", "test"))
        self.batch, self.truth = test.select(["text"]).combine_chunks().to_batches()[0], test["label"].to_pylist()
        self.texts = [" ".join(text.split()) for text in test["text"].to_pylist()]
        self.training = self.train["text"].to_pylist(), self.train["label"].to_pylist()

    def fit(self, frames: dict, **tables: dict) -> ff.Model:
        recipe = {"input": {"label": "label"}, "frames": {"column": "text", **frames}, "decision": {"calibrate": False}}
        return ff.fit(recipe | tables, self.train)

    def fit_calibrated(self, frames: dict, **tables: dict) -> ff.Model:
        return self.fit(frames, decision={}, **tables)

    def against(self, model: ff.Model, work: str, peer: str, predict, every: int = 1) -> Result:
        """A slow peer is timed on every so many texts, as its speed does not depend on how many there are."""
        stream, texts = model.stream(), self.texts[::every]
        ours, theirs = race(lambda: stream.push(self.batch), lambda: predict(texts))
        found = stream.push(self.batch)["label"].to_pylist(), predict(self.texts)
        right = [f"{100 * np.mean(np.array(labels, object) == self.truth):.1f}% right" for labels in found]
        rates = megabytes(self.texts) / ours, megabytes(texts) / theirs
        return Result(f"{work} on `{self.name}` ({right[0]})", rates[0], f"{peer} ({right[1]})", rates[1], "MB/s")

    def fasttext(self, **settings: float):
        model = self.fasttext_model(**settings)
        return lambda texts: [best[0][9:] for best in model.predict([text.lower() for text in texts])[0]]

    def fasttext_model(self, **settings: float):
        with tempfile.TemporaryDirectory() as folder:
            lines = [
                f"__label__{label} {' '.join(text.lower().split())}\n"
                for text, label in zip(*self.training, strict=True)
            ]
            np.random.default_rng(0).shuffle(lines)
            Path(folder, "train").write_text("".join(lines), "utf-8")
            return fasttext.train_supervised(f"{folder}/train", thread=1, verbose=0, **settings)


def megabytes(texts: list[str]) -> float:
    return sum(len(text.encode()) for text in texts) / 1e6


def sklearn_bayes(**settings: object):
    return make_pipeline(CountVectorizer(dtype=np.float32, **settings), MultinomialNB(alpha=0.1))


def measure() -> Iterator[Result]:
    topics, spam, languages = map(Task, ("topics", "sms_spam", "languages"))
    for task in (topics, spam):
        peer = sklearn_bayes().fit(*task.training)
        yield task.against(task.fit(WORDS), "`words` + naive Bayes", "scikit-learn", peer.predict)
    ours, theirs = race(lambda: topics.fit(WORDS), lambda: sklearn_bayes().fit(*topics.training), rounds=2)
    size = megabytes(topics.training[0])
    yield Result("fitting `words` + naive Bayes on `topics`", size / ours, "scikit-learn", size / theirs, "MB/s")

    model, work = languages.fit(CHARACTERS), "`characters` + naive Bayes"
    peer = sklearn_bayes(analyzer="char", ngram_range=(1, 4)).fit(*languages.training)
    # Without this, every call would copy the whole table.
    peer[-1].feature_log_prob_ = np.asfortranarray(peer[-1].feature_log_prob_, np.float32)
    yield languages.against(model, work, "scikit-learn", peer.predict, every=3)
    langid = LanguageIdentifier.from_model_file(MODEL_FILE)
    langid.set_languages({*model.classes, "no"} & set(langid.nb_classes))
    named = lambda texts: [langid.classify(text)[0].replace("no", "nb") for text in texts]  # noqa: E731
    yield languages.against(model, work, "py3langid", named, every=3)

    # Small vectors, which make fastText faster than its default of 100 dimensions.
    peer = languages.fasttext(dim=16, minn=2, maxn=4, epoch=15, lr=1.0, bucket=500_000)
    yield languages.against(model, work, "fastText", peer)
    peer = topics.fasttext(dim=10, epoch=25, lr=1.0)
    yield topics.against(topics.fit(WORDS, **LINEAR), "`words` + TF-IDF + `linear`", "fastText", peer)
