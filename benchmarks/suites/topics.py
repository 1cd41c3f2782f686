"""Topic models on the words of the `topics` set."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import tomotopy
from scipy.sparse import csr_array
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer
from timing import Result, race

from framefold.methods.topics.gibbs import Chain
from framefold.methods.topics.lda import Lda
from framefold.methods.topics.lsa import Lsa
from framefold.methods.topics.mixing import padded

TOPICS, SWEEPS = 50, 200


def perplexity(words: np.ndarray, mixes: np.ndarray, unseen: csr_array) -> float:
    pairs = unseen.tocoo()
    probabilities = np.einsum("nz,nz->n", words[pairs.col], mixes[pairs.row])
    return float(np.exp(-pairs.data @ np.log(probabilities) / pairs.data.sum()))


def measure() -> Iterator[Result]:
    folder = Path(os.environ["FRAMEFOLD_DATA"]) / "topics"
    train, test = (
        [text.split() for text in pq.read_table(folder / f"{part}.parquet")["text"].to_pylist()]
        for part in ("train", "test")
    )
    peer = tomotopy.LDAModel(k=TOPICS, seed=0)
    for document in train:
        peer.add_doc(document)
    peer.train(SWEEPS, workers=1)
    counter = CountVectorizer(analyzer=list, vocabulary=list(peer.used_vocabs), dtype=np.float64)
    bags = csr_array(counter.transform(train))
    lda = Lda(topics=TOPICS, iterations=SWEEPS)
    arrays = lda.fit(bags)
    fitted = lda.prepare(arrays, bags.shape[1])

    # Each test document's mix is inferred from every other word, and judged on the words between.
    known = set(peer.used_vocabs)
    test = [words for document in test if len(words := [word for word in document if word in known]) > 1]
    seen, unseen = (csr_array(counter.transform([words[half::2] for words in test])) for half in (0, 1))

    def infer() -> np.ndarray:
        return np.array(peer.infer([peer.make_doc(words[::2]) for words in test], workers=1, together=True)[0])

    its_words = np.array([peer.get_topic_word_dist(topic) for topic in range(TOPICS)]).T
    ours = perplexity(arrays["words"], lda.project(fitted, seen), unseen)
    its_topics = fitted._replace(words=padded(its_words), prior=peer.alpha.astype(float))
    rivals = {
        "tomotopy": infer(),
        "tomotopy's topics, our inference": lda.project(its_topics, seen),
    }
    for name, mixes in rivals.items():
        theirs = perplexity(its_words, mixes, unseen)
        work = f"LDA, held-out perplexity {ours:.0f}"
        yield Result(work, 1000 / ours, f"{name}, {theirs:.0f}", 1000 / theirs, "‰ a word")

    ours, theirs = race(lambda: lda.project(fitted, seen), infer, rounds=1)
    yield Result("LDA, inference", len(test) / ours, "tomotopy", len(test) / theirs, "documents/s")

    chain, peer.optim_interval = Chain(bags, arrays["prior"], 0.01, np.random.default_rng(0)), 0
    for _ in range(20):
        chain.sweep()
    ours, theirs = race(lambda: [chain.sweep() for _ in range(10)], lambda: peer.train(10, workers=1))
    sweeps = 10 * float(bags.sum()) / 1e6
    yield Result(f"LDA, a Gibbs sweep at {TOPICS} topics", sweeps / ours, "tomotopy", sweeps / theirs, "M tokens/s")

    ours, theirs = race(
        lambda: Lsa(topics=100).fit(bags), lambda: TruncatedSVD(100, random_state=0).fit(bags), rounds=1
    )
    yield Result("LSA, fitting 100 topics exactly", 1 / ours, "scikit-learn, randomised", 1 / theirs, "fits/s")
