"""A projection for framefold."""

from typing import Any

import numpy as np
from pydantic import Field

from framefold.parts import Array, Arrays, Part, Projection, hookimpl


class Mine(Projection):
    """A random projection of each bag's weighted counts."""

    kind = "mine"
    reads = "weights"

    dimensions: int = Field(32, ge=1, le=1024)
    """How long the vectors are."""
    seed: int = Field(0, ge=0)
    """Seeds the directions."""

    def fit(self, bags: Any) -> Arrays:
        """`bags` is a SciPy CSR array, (bags, codes)."""
        return {"directions": np.random.default_rng(self.seed).normal(size=(bags.shape[1], self.dimensions))}

    def size(self, fitted: Arrays) -> int:
        return self.dimensions

    def project(self, fitted: Arrays, bags: Any) -> Array:
        vectors: Array = bags @ fitted["directions"]
        return vectors


framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Mine]
