"""What `auto=True` reaches on the test split of each public set, having seen only the training split.

Beside it is the best of several other tools on that split. They see each window alone, while our filters and segments
also read the rows before it. Set AUTO_MODELS to a folder to keep the models there, and AUTO_SETS to a list of names to
run only those.
"""

import os
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from cases import Split, aeon
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from suites.trees import peer_accuracy, plain_features
from timing import Result

import framefold as ff

CORES = 2
EXAMPLES = Path(__file__).parents[2] / "examples"
SETS = "japanese_vowels speakers occupancy activity wisdm_watch myo_subjects sms_spam topics languages"


def measure():
    data = Path(os.environ["FRAMEFOLD_DATA"])
    with aeon("MiniRocketClassifier") as minirocket:
        for name in os.environ.get("AUTO_SETS", SETS).split():
            train, test = (data / name / f"{split}.parquet" for split in ("train", "test"))
            recipe = ff.Recipe.read(EXAMPLES / f"{name}.toml")
            start = time.perf_counter()
            model = ff.fit(recipe, train, auto=True)
            seconds = time.perf_counter() - start
            if folder := os.environ.get("AUTO_MODELS"):
                model.save(Path(folder) / f"{name}.ffm")
            result = model.evaluate(test)
            (chosen,) = (standing.name for standing in model.leaderboard if standing.chosen)
            facts = f"{seconds:.0f} s, {model.leaderboard.untried} untried; calibration {result.calibration_error:.3f}"
            if recipe.text_columns:
                others = text_peers(train, test)
            else:
                others = signal_peers(cases_of(train, recipe), cases_of(test, recipe), minirocket)
            best = max(others, key=others.get)
            yield Result(f"{name}: {chosen}; {facts}", 100 * result.accuracy, best, others[best], "%")


def text_peers(train, test):
    words = TfidfVectorizer(sublinear_tf=True)
    characters = TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(1, 4), min_df=2)
    counts = CountVectorizer(analyzer="char", ngram_range=(1, 4))
    peers = {
        "scikit-learn SVM on words": make_pipeline(words, LinearSVC()),
        "scikit-learn SVM on words and characters": make_pipeline(make_union(words, characters), LinearSVC()),
        "scikit-learn naive Bayes on characters": make_pipeline(counts, MultinomialNB(alpha=0.01)),
    }
    train, test = (pq.read_table(path, columns=["text", "label"]).to_pydict().values() for path in (train, test))
    return {name: 100 * peer.fit(*train).score(*test) for name, peer in peers.items()}


def signal_peers(train, test, minirocket):
    peers = {"aeon MiniRocket": 100 * minirocket(train, test).accuracy}
    if len({len(case) for case in train.cases}) > 1:
        return peers | {"scikit-learn mixtures": mixture_accuracy(train, test)}
    examples = [(plain_features(np.array(split.cases).mT), split.labels) for split in (train, test)]
    return peers | {"scikit-learn boosting on SciPy features": peer_accuracy(*examples)}


def mixture_accuracy(train, test):
    classes = np.unique(train.labels)
    scores = []
    for label in classes:
        frames = np.concatenate([train.cases[place] for place in np.flatnonzero(train.labels == label)])
        mixture = GaussianMixture(16, covariance_type="diag", random_state=0).fit(frames)
        scores.append([mixture.score(case) for case in test.cases])
    return 100 * np.mean(classes[np.argmax(scores, axis=0)] == test.labels)


def cases_of(path, recipe):
    """Each stream, or each of its complete windows, with its commonest label. Those with no label are left out."""
    columns = recipe.branches[0].first_frames.inputs
    cases, labels = [], []
    for _, stream in pq.read_table(path).to_pandas().groupby("stream"):
        readings = np.column_stack([np.stack(stream[name]) for name in columns]).astype(float)
        codes, names = stream["label"].factorize(use_na_sentinel=False)
        size, hop = getattr(recipe.window, "size", len(stream)), getattr(recipe.window, "hop", 1)
        windows = sliding_window_view(readings, size, axis=0)[::hop].mT
        for window, truths in zip(windows, sliding_window_view(codes, size)[::hop], strict=True):
            if isinstance(label := names[np.bincount(truths).argmax()], str):
                cases.append(window)
                labels.append(label)
    return Split(cases, np.array(labels))
