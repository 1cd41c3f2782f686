from typing import ClassVar

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import normalize

import framefold as ff
from framefold.parts import Projection, hookimpl

LINEAR = {"kind": "linear", "loss": "logistic", "penalty": 1, "tolerance": 1e-9}


def documents(vocabulary):
    """A table, and its counts with a column for each token."""
    random = np.random.default_rng(0)
    labels = random.choice(3, 90, p=[0.6, 0.3, 0.1])
    counts = random.poisson(random.gamma(1, 100 / vocabulary, (3, vocabulary))[labels])
    counts[0] += 1
    counts[1, 0] = 70
    tokens = [[f"t{token}" for token in np.repeat(np.arange(vocabulary), row)] for row in counts]
    return pa.table({"tokens": tokens, "label": labels}), counts


def decided(table, plugins=(), **accumulator):
    recipe = {
        "input": {"label": "label"},
        "frames": {"kind": "tokens", "column": "tokens"},
        "accumulator": {"kind": "bow", **accumulator},
        "window": {"kind": "row"},
        "decision": {"calibrate": False},
    }
    return ff.fit(recipe, table, plugins=plugins).replay(table).read_all()


def matrix(column):
    return np.array(column.to_pylist())


@pytest.mark.parametrize("vocabulary", [12, 1500])
@pytest.mark.parametrize("weighting", ["none", "sqrt", "tfidf"])
def test_bags_and_posteriors_are_scikit_learns(vocabulary, weighting):
    table, counts = documents(vocabulary)
    shares, tfidf = normalize(counts, "l1"), TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray()
    bags = {"none": shares, "sqrt": np.sqrt(shares), "tfidf": tfidf}[weighting]
    design = np.column_stack([bags / np.sqrt(np.square(bags).sum(axis=1).mean()), np.ones(len(bags))])
    posteriors = LogisticRegression(fit_intercept=False, tol=1e-10).fit(design, table["label"]).predict_proba(design)
    for emit_vector in False, True:
        decisions = decided(table, weighting=weighting, classifier=LINEAR, emit_vector=emit_vector)
        np.testing.assert_allclose(softmax(matrix(decisions["scores"]), axis=1), posteriors, atol=1e-3)
    np.testing.assert_allclose(np.sort(matrix(decisions["vector"])), np.sort(bags), atol=1e-6)


def test_the_prior_can_be_replaced():
    table, _ = documents(12)
    learned, uniform = (matrix(decided(table, prior=prior)["scores"]) for prior in ("learned", "uniform"))
    np.testing.assert_allclose((learned - uniform)[0], np.log(3 * np.bincount(table["label"]) / 90), atol=1e-5)


@pytest.mark.parametrize("classifier", ["linear", "naive_bayes", "gaussian", {"kind": "vq", "codes": 9}])
def test_any_scorer_classifies_the_bags(classifier):
    table, _ = documents(12)
    assert np.mean(np.equal(decided(table, classifier=classifier)["label"], table["label"])) > 0.95


def test_naive_bayes_is_given_the_counts():
    table, counts = documents(12)
    decisions = decided(table, classifier={"kind": "naive_bayes", "smoothing": 1})
    wanted = MultinomialNB(alpha=1).fit(counts, table["label"]).predict_joint_log_proba(counts)
    np.testing.assert_allclose(matrix(decisions["scores"]), wanted, rtol=1e-5)


class Length(Projection):
    kind: ClassVar[str] = "length"

    def fit(self, bags):
        return {"longest": bags.sum(axis=1).max(keepdims=True)}

    def size(self, fitted):
        return 1

    def project(self, fitted, bags):
        return bags.sum(axis=1)[:, None] / fitted["longest"]


class Plugin:
    def __init__(self, part):
        self.part = part

    @hookimpl
    def framefold_parts(self):
        return [self.part]


def test_a_projection_reads_counts_and_its_vector_is_emitted():
    table, counts = documents(12)
    decisions = decided(table, [Plugin(Length)], weighting="tfidf", projection="length", emit_vector=True)
    np.testing.assert_allclose(matrix(decisions["vector"])[:, 0], counts.sum(axis=1) / counts.sum(axis=1).max(), 1e-6)


def test_a_projection_of_the_wrong_size_is_blamed():
    class Wrong(Length):
        def size(self, fitted):
            return 2

    with pytest.raises(ff.FramefoldError, match=r'"length".*project'):
        decided(documents(12)[0], [Plugin(Wrong)], projection="length")


def test_a_huge_vocabulary_cannot_be_emitted():
    table = pa.table({"tokens": [list(map(str, range(70_000))), ["a"]], "label": [0, 1]})
    with pytest.raises(ff.FramefoldError, match="Set a projection"):
        decided(table, emit_vector=True)


def test_windows_that_are_mostly_unlabelled_are_explained():
    recipe = {
        "input": {"label": "label"},
        "frames": {"kind": "numeric", "columns": ["x"]},
        "accumulator": "bow",
        "window": {"kind": "sliding", "size": 4},
    }
    with pytest.raises(ff.FramefoldError, match="no labelled window"):
        ff.fit(recipe, {"x": [0.0, 1, 2, 3], "label": [0, None, None, None]})


WORDS, NUMBERS = {"kind": "words", "column": "text"}, {"kind": "numeric", "columns": ["x"]}


@pytest.mark.parametrize(
    ("frames", "settings", "wanted"),
    [
        (WORDS, {}, "tfidf"),
        (WORDS, {"projection": "lsa", "emit_vector": True}, "tfidf"),
        (WORDS, {"projection": "lda"}, "none"),
        (WORDS, {"classifier": "naive_bayes"}, "none"),
        (WORDS, {"weighting": "none"}, "none"),
        (NUMBERS, {}, "sqrt"),
        (NUMBERS, {"emit_vector": True}, "none"),
    ],
)
def test_the_default_weighting_suits_the_codes_and_is_written_out(frames, settings, wanted):
    recipe = ff.Recipe(frames=frames, accumulator={"kind": "bow", **settings})
    assert recipe.tables()["accumulator"]["weighting"] == wanted


def test_common_words_do_not_crowd_the_topics_out_of_a_default_lsa():
    random = np.random.default_rng(0)
    labels = np.arange(400) % 4
    common = [
        [f"c{word}" for word in random.integers(12, size=6).repeat(8)] + [f"c{word}" for word in range(12)]
        for _ in labels
    ]
    texts = [
        [*words, *(f"t{label}_{word}" for word in random.integers(6, size=4))]
        for words, label in zip(common, labels, strict=True)
    ]

    def accuracy(**settings):
        bow = {"kind": "bow", "projection": {"kind": "lsa", "topics": 5}, **settings}
        model = ff.fit_sequences(texts[:300], labels[:300], accumulator=bow)
        return np.mean(model.predict(texts[300:]) == labels[300:])

    assert accuracy(weighting="none") < 0.6 and accuracy() > 0.9
