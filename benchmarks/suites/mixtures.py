"""Gaussian mixtures: streaming decisions, EM, and the share of the core's arithmetic that scoring uses."""

import warnings
from functools import partial

import numpy as np
import pyarrow as pa
from gaussians import examples_of, fitted, hand_tuned, scikit_learn, simulate
from rolling import decide
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from timing import Result, race

import framefold as ff
from framefold._support.kernels import Floats, Out, kernel
from framefold._support.kernels.lanes import WIDTH, add, fma, load, load_wide, store, widen
from framefold.methods.scorers.gmm import Gmm

KEYS, SIZE, HOP = 1000, 128, 32
ROWS, BATCH = 192 * KEYS, 64 * KEYS


def measure():
    yield from streaming(6, 6, 8, scikit_learn_too=True)
    yield from streaming(20, 10, 32, scikit_learn_too=True)
    yield from streaming(39, 10, 64, scikit_learn_too=False)
    yield em(20, 64, "diagonal")
    yield em(12, 16, "full")
    yield share_of_peak(39, 10, 64)
    yield share_of_peak(60, 2, 512)


def training(dims, classes, components):
    labels = np.arange(classes).repeat(max(1024, 16 * components))
    return simulate(labels, dims, components, seed=1), labels


def table(frames, keys, **more):
    names = pa.array([f"device-{key:04}" for key in range(keys.max() + 1)])
    return pa.table({"key": names.take(keys), **more, **{f"x{d}": column for d, column in enumerate(frames.T)}})


def recipe_for(dims, scorer):
    return {
        "input": {"key": "key", "label": "label"},
        "frames": {"kind": "numeric", "columns": [f"x{d}" for d in range(dims)]},
        "scorer": scorer,
        "accumulator": {"kind": "logprob_sum", "prior": "uniform"},
        "window": {"kind": "sliding", "size": SIZE, "hop": HOP},
        "decision": {"calibrate": False},
    }


def streaming(dims, classes, components, scikit_learn_too):
    scorer = Gmm(components=components, iterations=3)
    recipe = recipe_for(dims, scorer.settings())
    columns = recipe["frames"]["columns"]
    frames, labels = training(dims, classes, components)
    training_log = table(frames, labels, label=labels)
    model, mixtures = ff.fit(recipe, training_log), fitted(scorer, frames, labels).mixtures
    keys = np.random.default_rng(0).permuted(np.tile(np.arange(KEYS), (ROWS // KEYS, 1)), axis=1).ravel()
    frames = simulate(keys % classes, dims, components, seed=2)
    log = table(frames, keys)
    batches, stream = log.to_batches(BATCH), model.stream()

    def ours():
        return pa.Table.from_batches([stream.push(batch) for batch in batches])

    name, score = hand_tuned(mixtures, frames[:8192])
    peers = [(name, score)]
    if scikit_learn_too:
        peers.append(("scikit-learn", scikit_learn(mixtures, frames[:16384])))
    order = [("key", "ascending"), ("end_row", "ascending")]
    # The peers have no cap. So the results are compared without it, and framefold is timed with it.
    uncapped = recipe | {"accumulator": recipe["accumulator"] | {"cap": False}}
    plain = ff.fit(uncapped, training_log).stream().push(log)
    found, expected = pa.table(plain).sort_by(order), decide(score, log, columns, SIZE, HOP).sort_by(order)
    likelihoods = np.array(found["scores"].to_pylist())[:, 0] + np.log(classes)
    np.testing.assert_allclose(likelihoods, expected["column_0"], rtol=1e-4)
    mine, *theirs = race(
        ours, *(lambda score=score: decide(score, log, columns, SIZE, HOP) for _, score in peers), rounds=2
    )
    work = f"diagonal gmm: {dims} dims, {classes} classes, {components} components"
    for (name, _), seconds in zip(peers, theirs, strict=True):
        yield Result(work, ROWS / mine / 1e6, f"{name} + Polars", ROWS / seconds / 1e6, "M rows/s")


def em(dims, components, covariance):
    """What more rounds add to a fit of one round, so that neither side's way of starting counts."""
    labels, rounds = np.zeros(40_000, int), 12
    frames = simulate(labels, dims, components, seed=1)
    examples, kind = examples_of(frames, labels), {"diagonal": "diag", "full": "full"}[covariance]
    fits = []
    for count in (1, 1 + rounds):
        scorer = Gmm(components=components, covariance=covariance, iterations=count, tolerance=0)
        peer = GaussianMixture(components, covariance_type=kind, max_iter=count, tol=0, random_state=0)
        fits += [partial(scorer.fit, examples), partial(peer.set_params(init_params="random_from_data").fit, frames)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        short, long = np.reshape(race(*fits, rounds=2), (2, 2))
    mine, theirs = (len(frames) * rounds / (long - short) / 1e6).tolist()
    work = f"EM, {covariance}: {dims} dims, {components} components"
    return Result(work, mine, "GaussianMixture", theirs, "M frame-iterations/s")


@kernel
def twelve_chains(numbers: Out[Floats], rounds: int):
    """Nothing but fused multiply-adds, on enough registers that none waits for another."""
    a, b, c = load_wide(numbers, 0), load_wide(numbers, 4 * WIDTH), load_wide(numbers, 8 * WIDTH)
    x = widen(load(numbers, 12 * WIDTH))
    for _ in range(rounds):
        a, b, c = fma(x, x, a), fma(x, x, b), fma(x, x, c)
    store(numbers, 0, add(a, add(b, c)))


def share_of_peak(dims, classes, components):
    """Only the two multiply-adds of each column of each component count: the exponentials are overhead."""
    frames, labels = training(dims, classes, components)
    density, frames = fitted(Gmm(components=components, iterations=1), frames, labels), frames[:8192].astype(float)
    numbers, rounds = np.zeros(13 * WIDTH, np.float32), 8_000_000
    mine, peak = race(lambda: density.score(frames), lambda: twelve_chains(numbers, rounds), rounds=7)
    operations = 4 * frames.size * int(np.count_nonzero(density.mixtures.weights))
    work = f"scoring alone: {dims} dims, {classes} classes, {components} components"
    return Result(work, operations / mine / 1e9, "the core's FMA peak", 24 * WIDTH * rounds / peak / 1e9, "GFLOP/s")
