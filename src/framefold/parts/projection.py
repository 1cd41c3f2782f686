"""The contract of projections, which turn a window's bag into a short dense vector."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

from framefold.parts.base import Array, Arrays, Part


class Projection(Part):
    """Write `fit`, `size` and `project`. A bag's vector must not depend on the other bags in its block.

    Bags come as a SciPy CSR array of float64, (bags, codes), with sorted indices. None is empty.
    """

    role: ClassVar[str] = "projection"
    reads: ClassVar[Literal["counts", "weights"]] = "counts"
    """Whether a bag holds whole counts, or has been through the accumulator's `weighting`."""

    @abstractmethod
    def fit(self, bags: Any) -> Arrays:
        """Learn, repeatably, from the bags of the training windows, labelled or not."""

    def prepare(self, arrays: Arrays, codes: int) -> Any:
        """Check the arrays and load any kernels. The result is the `fitted` of the other methods."""
        return arrays

    @abstractmethod
    def size(self, fitted: Any) -> int:
        """How long the vectors are."""

    @abstractmethod
    def project(self, fitted: Any, bags: Any) -> Array:
        """Finite float64 (bags, size)."""
