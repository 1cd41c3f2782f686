"""Driving a scorer by its contract, and a float64 SciPy oracle for Gaussian mixtures."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import Covariance, multivariate_normal

from framefold.parts import Examples, Growth, Layout, Task


class Trained:
    def __init__(self, scorer, frames, labels, classes=None, layout=None, earlier=None, places=None, retain=1.0):
        if layout is None:
            frames = np.array(frames, float).reshape(len(labels), -1)
            layout = Layout("numbers", frames.shape[1])
        self.scorer, self.task = scorer, Task(layout, tuple(range(classes or max(labels) + 1)))
        order = np.arange(len(labels))
        examples = Examples(frames, np.array(labels, np.int32), self.task, order, order)
        if earlier is None:
            self.arrays = scorer.fit(examples)
        else:
            places = np.arange(len(earlier.task.classes)) if places is None else np.array(places)
            self.arrays = scorer.update(earlier.arrays, examples, Growth(places, len(self.task.classes), retain))
        self.fitted = scorer.prepare(self.arrays, self.task)

    def updated(self, frames, labels, classes=None, **options):
        classes = classes or max(len(self.task.classes), max(labels) + 1)
        return Trained(self.scorer, frames, labels, classes, earlier=self, **options)

    def score(self, frames):
        if self.task.layout.kind == "numbers":
            frames = np.array(frames, float).reshape(-1, self.task.layout.size)
        return self.scorer.score(self.fitted, frames)

    def best(self, frames):
        return self.score(frames).argmax(1).tolist()


def log_densities(mixtures, frames):
    """(frames, classes): each class's density of the readings that a frame has."""
    out, present = np.empty((len(frames), len(mixtures.weights))), np.isfinite(frames) & mixtures.used
    for seen in np.unique(present, axis=0):
        rows = (present == seen).all(1)
        for c, (weights, means, covariances) in enumerate(zip(*mixtures[:3], strict=True)):
            terms = []
            for weight, mean, covariance in zip(weights, means, covariances, strict=True):
                if weight > 0:
                    covariance = (covariance if covariance.ndim == 2 else np.diag(covariance))[np.ix_(seen, seen)]
                    normal = multivariate_normal(mean[seen], Covariance.from_cholesky(np.linalg.cholesky(covariance)))
                    terms.append(np.log(weight) + np.atleast_1d(normal.logpdf(frames[rows][:, seen])))
            out[rows, c] = logsumexp(terms, axis=0)
    return out


def assert_close(found, expected, tolerance=1e-4):
    """Relative above 1, and absolute below."""
    assert found.shape == np.shape(expected)
    assert (np.abs(found - expected) / np.maximum(1, np.abs(expected))).max() <= tolerance


def clusters(seed, frames=600, dims=5, classes=3, per_class=3, apart=3.0):
    """Frames and labels, with a few correlated clusters in each class."""
    random = np.random.default_rng(seed)
    cluster = np.arange(frames) % (classes * per_class)
    centres = apart * random.normal(size=(classes * per_class, dims))
    shapes = np.eye(dims) + 0.3 * random.normal(size=(classes * per_class, dims, dims))
    noise = np.einsum("nij,nj->ni", shapes[cluster], random.normal(size=(frames, dims)))
    return centres[cluster] + noise, cluster % classes


def with_gaps(frames, share=0.1):
    """A copy that lacks this share of its readings, but never a frame's first."""
    random = np.random.default_rng(1)
    gaps = (random.random(frames.shape) < share) & (np.arange(frames.shape[1]) > 0)
    return np.where(gaps, random.choice([np.nan, np.inf, -np.inf], frames.shape), frames)
