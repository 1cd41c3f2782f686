"""Scoring frames under each class's mixture."""

import numpy as np

from framefold.errors import DataError
from framefold.kernels import preload
from framefold.mixtures import diagonal, full
from framefold.mixtures.packing import Mixtures, pack
from framefold.parts import Array

REACH = 250.0
"""Within this reach, float32 keeps log densities right to 1e-4."""
NO_FRAMES = "no class has a frame to learn from. Check that the labelled rows are not empty."
_SMALL = 256  # single Gaussians with no more terms than this in all are about as fast in float64


class Density:
    """Mixtures, ready to give the log density of the readings that each frame has."""

    def __init__(self, mixtures: Mixtures, reach: float = REACH) -> None:
        self.mixtures = mixtures
        self.classes, components, self.dims = mixtures.means.shape
        edges = np.concatenate([[0], (mixtures.weights > 0).sum(1).cumsum()])
        if not edges[-1]:
            raise DataError(NO_FRAMES)
        packed = pack(mixtures, 0 if components == 1 and mixtures.covariances.size <= _SMALL else reach)
        self._kernel = (full if mixtures.full else diagonal).score[packed.terms.dtype]
        self._arguments = (
            packed.columns,
            packed.offset,
            edges,
            packed.terms.ravel(),
            packed.across,
            *packed.precisions,
        )
        preload(self._kernel)

    def score(self, frames: Array) -> Array:
        """float64 (frames, classes)."""
        out = np.empty((len(frames), self.classes))
        self._kernel(checked(frames, self.dims), *self._arguments, out)
        return out


def checked(frames: Array, dims: int) -> Array:
    """Frames that a kernel can read."""
    if frames.shape[1:] != (dims,):
        raise DataError(f"expected frames of {dims} numbers, found a block of shape {frames.shape}.")
    return np.ascontiguousarray(frames, np.float64)
