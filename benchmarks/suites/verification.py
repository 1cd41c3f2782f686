"""Scoring alone: a background model with many classes, full and shared covariances, and missing readings."""

import numpy as np
from gaussians import as_in_a_stream, examples_of, fastest, fitted, in_blocks, scikit_learn, simulate
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from timing import Result, race

from framefold.methods.scorers.gaussian import Gaussian
from framefold.methods.scorers.gmm import Gmm
from framefold.methods.scorers.ubm import Ubm

FRAMES = 32_768


def measure():
    yield shortlist(dims=20, classes=100, components=512, window=32)
    for dims, classes, components in ((6, 6, 8), (20, 10, 8)):
        yield from full_mixtures(dims, classes, components)
    yield single("full", 10, QuadraticDiscriminantAnalysis(), "decision_function")
    yield single("shared", 100, LinearDiscriminantAnalysis(), "predict_log_proba")
    yield single("diagonal", 10, GaussianNB(), "predict_joint_log_proba")


def compare(work, ours, peer, theirs, frames):
    mine, others = (frames / seconds / 1e6 for seconds in race(ours, theirs, rounds=2))
    return Result(work, mine, peer, others, "M frames/s")


def shortlist(dims, classes, components, window):
    labels = np.arange(classes).repeat(2000)
    examples = examples_of(simulate(labels, dims, components, seed=1), labels)
    short, exact = (Ubm(components=components, iterations=3, shortlist=count) for count in ("auto", "all"))
    arrays = short.fit(examples)
    few, every = (scorer.prepare(arrays, examples.task) for scorer in (short, exact))
    frames = simulate(np.arange(classes).repeat(6 * window), dims, components, seed=2).astype(float)
    found, expected = (
        scores.reshape(-1, window, classes).sum(1).argmax(1)
        for scores in (short.score(few, frames), exact.score(every, frames))
    )
    agreement = f"the same best class in {np.mean(found == expected):.1%} of {len(found)} windows of {window}"
    work, frames = f"ubm: {dims} dims, {classes} classes, {components} components; {agreement}", frames[:4096]
    return compare(work, lambda: short.score(few, frames), "exact scoring", lambda: exact.score(every, frames), 4096)


def full_mixtures(dims, classes, components):
    labels = np.arange(FRAMES) % classes
    frames = simulate(labels, dims, components, seed=1)
    density = fitted(Gmm(components=components, covariance="full", iterations=3), frames, labels)
    peer = scikit_learn(density.mixtures, frames[:16384])
    np.testing.assert_allclose(density.score(frames[:100]), peer(frames[:100]), rtol=1e-4)
    work = f"full gmm: {dims} dims, {classes} classes, {components} components"
    yield compare(work, lambda: density.score(frames), "scikit-learn", lambda: peer(frames), FRAMES)
    gappy = np.where(np.random.default_rng(0).random(frames.shape) < 0.05, np.nan, frames)
    work += "; 5% missing"
    yield compare(work, lambda: density.score(gappy), "scikit-learn, none missing", lambda: peer(frames), FRAMES)


def single(covariance, classes, peer, method):
    labels = np.arange(FRAMES) % classes
    frames = simulate(labels, 20, 1, seed=1)
    density, score = fitted(Gaussian(covariance=covariance), frames, labels), getattr(peer.fit(frames, labels), method)
    _, theirs = fastest({size: in_blocks(score, size) for size in (1024, 4096, 16384)}, frames)
    ours, work = in_blocks(as_in_a_stream(density), 1024), f"gaussian, {covariance}: 20 dims, {classes} classes"
    return compare(work, lambda: ours(frames), type(peer).__name__, lambda: theirs(frames), FRAMES)
