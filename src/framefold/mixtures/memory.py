"""What a scorer keeps of each class's frames, so that it can learn more without them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from framefold.mixtures.moments import Moments
from framefold.mixtures.spread import Spread
from framefold.parts import Array, Arrays, Growth
from framefold.threads import in_parallel


class Memory(NamedTuple):
    columns: Moments
    """(classes, dims): the moments of the readings that each column has."""
    components: Moments
    """(classes, components, dims). There are no components where the columns say all."""

    @classmethod
    def empty(cls, classes: int, components: int, dims: int, full: bool) -> "Memory":
        return cls(Moments(*np.zeros((3, classes, dims))), Moments.empty(classes, components, dims, full=full))

    @classmethod
    def read(cls, arrays: Arrays, classes: int, components: int, dims: int, full: bool) -> "Memory":
        columns = Moments.read(arrays, "columns", classes, dims, by_column=True)
        return cls(columns, Moments.read(arrays, "components", classes, components, dims, full=full))

    def named(self) -> Arrays:
        return self.columns.named("columns") | self.components.named("components")

    def carried(self, growth: Growth) -> "Memory":
        return Memory(self.columns.carried(growth), self.components.carried(growth))

    def taught(
        self, columns: Moments, by_class: list[Array], learn: Callable[[Array, Spread, Moments], Moments]
    ) -> "Memory":
        """With more frames, whose moments are `columns`. `learn` adds a class's frames to its components."""
        columns = self.columns.merged(columns)
        spread = Spread.of(columns)
        earlier = self._filled(spread)
        learnt = in_parallel(lambda c: learn(by_class[c], spread.at(c), earlier.at(c)), range(len(by_class)))
        return Memory(columns, Moments.stack(learnt))

    def _filled(self, spread: Spread) -> Moments:
        """The components, taken to be like their whole class in the columns that it had no reading of."""
        (counts, means, scatter), unseen = self.components, self.columns.counts[:, None] == 0
        kept, assumed = ~unseen, counts * unseen * (spread.variances * spread.used)[:, None]
        if self.components.full:
            kept, assumed = kept[..., None] & kept[..., None, :], assumed[..., None] * np.eye(len(spread.used))
        return Moments(counts, np.where(unseen, spread.means[:, None], means), scatter * kept + assumed)
