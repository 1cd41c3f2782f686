"""The features of the scorer `landmarks`: a frame's direction, and a function of its cosine with each landmark."""

import math

import numpy as np

from framefold._support.steps import computed
from framefold.methods.statistics.kmeans import kmeans
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.products import DenseProduct, check_size
from framefold.parts import Array
from framefold.parts.compiled import Buffer, Doubles, Doubles2, Grows, StepTable, resized, step

_FRAMES_PER_LANDMARK = 4
_LEAST_FRAMES = 3  # the mean of fewer would give a training frame away
_ROUNDS = 4
_JITTER = 1e-4  # keeps the landmarks' Gram matrix invertible where two of them coincide
_BLOCK = 1024


class Features:
    """A frame's direction x from the centre, and then bend(x · landmark), where bend(c) = exp(c) - 1 - c."""

    def __init__(self, centre: Array, landmarks: Array) -> None:
        self.centre = centre
        self.landmarks = directions(landmarks, np.zeros(len(centre)))
        self.size = len(centre) + len(landmarks)
        self._cosines = DenseProduct(np.zeros(len(centre)), self.landmarks.T, np.zeros(len(landmarks)))

    def add_steps(self, steps: StepTable, frames: Buffer) -> Buffer:
        return self._add_bends(steps, _add_directions(steps, frames, self.centre))

    def _add_bends(self, steps: StepTable, points: Buffer) -> Buffer:
        features = Buffer.empty(np.float64, self.size)
        steps.add(_append_bends, points, self._cosines.add_steps(steps, points), features)
        return features

    def of_directions(self, points: Array) -> Array:
        """float32 (points, size + 1), with a 1 for the offsets."""
        features = np.ones((len(points), self.size + 1), np.float32)
        for start in range(0, len(points), _BLOCK):
            features[start : start + _BLOCK, :-1] = computed(self._add_bends, points[start : start + _BLOCK])
        return features

    def whitening(self) -> Array:
        """What the bends are multiplied by so that their inner products approximate bend(cosine): Nyström's method."""
        from scipy.linalg import cholesky, solve_triangular

        identity = np.eye(len(self.landmarks))
        gram = self.of_directions(self.landmarks)[:, len(self.centre) : -1] + _JITTER * identity
        inverse: Array = solve_triangular(cholesky(gram), identity)
        return inverse.astype(np.float32)


def directions(frames: Array, centre: Array) -> Array:
    """From the centre, with a length of 1; or of 0, for a frame that lies on it."""
    found: Array = computed(lambda steps, given: _add_directions(steps, given, centre), frames.astype(np.float64))
    return found


def cluster_means(points: Array, labels: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """Up to `most` means of clusters of one class, by k-means, and the weight that each stands for."""
    share = min(1 / _FRAMES_PER_LANDMARK, most / len(points))
    means, sizes = [], []
    for label in np.unique(labels):
        distinct = np.array(list({point.tobytes(): point for point in points[labels == label]}.values()))
        centres = np.random.default_rng(0).permutation(distinct)[: max(1, int(share * len(distinct)))]
        members = np.bincount(kmeans(distinct, centres, 0, _ROUNDS), minlength=len(centres))
        kept = members >= _LEAST_FRAMES
        means.append(centres[kept])
        sizes.append(members[kept] / len(distinct) * weights[labels == label].sum())
    largest = np.sort(np.argsort(-np.concatenate(sizes), kind="stable")[:most])
    return np.concatenate(means)[largest].astype(np.float32), np.concatenate(sizes)[largest]


def _add_directions(steps: StepTable, frames: Buffer, centre: Array) -> Buffer:
    check_size(frames, len(centre))
    points = Buffer.empty(np.float64, len(centre))
    steps.add(_find_directions, frames, centre, points)
    return points


@step
def _find_directions(frames: Doubles2, centre: Doubles, results: Grows[Doubles2]) -> None:
    points = resized(results, len(frames))
    for row in range(len(frames)):
        squares = 0.0
        for d in range(len(centre)):
            points[row, d] = max(-LARGEST, min(LARGEST, frames[row, d] - centre[d]))
            squares += points[row, d] ** 2
        scale = 1 / math.sqrt(squares) if squares > LARGEST**-2 else 0.0
        for d in range(len(centre)):
            points[row, d] *= scale


@step
def _append_bends(points: Doubles2, cosines: Doubles2, results: Grows[Doubles2]) -> None:
    features = resized(results, len(points))
    size = points.shape[1]
    for row in range(len(points)):
        for d in range(size):
            features[row, d] = points[row, d]
        for landmark in range(cosines.shape[1]):
            c = cosines[row, landmark]
            # The series up to c⁵ is near enough, is a kernel itself, and needs no call.
            features[row, size + landmark] = c * c * (1 / 2 + c * (1 / 6 + c * (1 / 24 + c * (1 / 120))))
