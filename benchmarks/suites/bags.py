"""`vq` + `bow` against faiss and NumPy, and fitting `linear` against scikit-learn."""

import faiss
import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import LinearSVC
from timing import Result, race

import framefold as ff
from framefold.methods.scorers.linear import Linear
from framefold.parts import Examples, Layout, Task

DIMS, CODES, CLASSES, KEYS, SIZE, HOP = 20, 256, 10, 1000, 128, 32
ROWS, BATCH = 1_024_000, 64_000


def log(random):
    keys = np.arange(ROWS) % KEYS
    readings = random.normal(size=(CLASSES, DIMS))[keys % CLASSES] / 4 + random.normal(size=(ROWS, DIMS))
    vectors = pa.FixedSizeListArray.from_arrays(readings.astype(np.float32).ravel(), DIMS)
    names = pa.array([f"device-{key}" for key in range(KEYS)]).take(keys)
    return pa.table({"key": names, "label": keys % CLASSES, "x": vectors})


def with_faiss(table, index, weights, weighting):
    """The whole log at once, with no state to keep, and relying on every key having as many rows."""
    readings = table["x"].chunk(0).values.to_numpy().reshape(-1, DIMS)
    codes = np.concatenate([index.search(readings[at : at + BATCH], 1)[1][:, 0] for at in range(0, ROWS, BATCH)])
    keys = table["key"].chunk(0).dictionary_encode().indices.to_numpy()
    codes = codes[np.argsort(keys.astype(np.uint16), kind="stable")]
    panes = np.bincount(np.arange(ROWS) // HOP * CODES + codes, minlength=ROWS // HOP * CODES)
    panes, each = panes.astype(np.float32).reshape(KEYS, -1, CODES), SIZE // HOP
    if weighting == "none":
        panes = panes @ weights
    totals = sum(panes[:, at : panes.shape[1] - each + 1 + at] for at in range(each)) / SIZE
    scores = totals if weighting == "none" else np.sqrt(totals) @ weights
    return pa.array(scores.argmax(axis=2).ravel())


def recipe_for(weighting):
    return {
        "input": {"key": "key", "label": "label"},
        "frames": {"kind": "numeric", "columns": ["x"]},
        "scorer": {"kind": "vq", "codes": CODES},
        "accumulator": {"kind": "bow", "weighting": weighting},
        "window": {"kind": "sliding", "size": SIZE, "hop": HOP},
    }


def streaming(random):
    table, index = log(random), faiss.IndexFlatL2(DIMS)
    index.add(random.normal(size=(CODES, DIMS)).astype(np.float32) / 2)
    weights = random.normal(size=(CODES, CLASSES)).astype(np.float32)
    for weighting in "none", "sqrt":
        model = ff.fit(recipe_for(weighting), table[: SIZE * KEYS])

        def ours(model=model):
            stream = model.stream()
            return [stream.push(batch) for batch in table.to_batches(BATCH)]

        seconds = race(ours, lambda weighting=weighting: with_faiss(table, index, weights, weighting))
        own, theirs = (ROWS / each / 1e6 for each in seconds)
        work = f"vq + bow, {DIMS} dims, {CODES} codes, weighting {weighting}"
        yield Result(work, own, "faiss + NumPy", theirs, "M rows/s")


def fitting(work, frames, labels, kind, name, peer):
    each, task = np.arange(len(labels)), Task(Layout(kind, frames.shape[1]), tuple(range(labels.max() + 1)))
    examples = Examples(frames, labels.astype(np.int32), task, each, each)
    own, theirs = race(lambda: Linear().fit(examples), lambda: peer.fit(frames, labels), rounds=1)
    return Result(work, len(labels) / own / 1e3, name, len(labels) / theirs / 1e3, "k examples/s")


def measure():
    random = np.random.default_rng(0)
    yield from streaming(random)

    labels = random.integers(12, size=6000)
    frames = random.normal(size=(12, 1024))[labels] / 10 + random.normal(size=(6000, 1024))
    peer = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 5, 6)))
    yield fitting("fit ridge and its penalty, 1,024 numbers", frames, labels, "numbers", "RidgeClassifierCV", peer)

    labels, words = random.integers(33, size=8000), random.zipf(1.2, size=(8000, 300))
    words = (words + labels[:, None] * 3001 * (random.random(words.shape) < 0.2)) % 100_000
    offsets = np.arange(0, words.size + 1, 300, dtype=np.int32)
    bags = csr_array((np.ones(words.size), words.ravel().astype(np.int32), offsets), shape=(8000, 100_000))
    bags.sum_duplicates()
    bags = normalize(bags.log1p())
    yield fitting("fit hinge, 100,000 tokens, 33 classes", bags, labels, "bags", "LinearSVC", LinearSVC())
