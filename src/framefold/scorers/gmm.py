"""A mixture of Gaussians for each class, fitted by EM."""

from framefold.mixtures.density import Density
from framefold.mixtures.learning import Learning, fenced_columns
from framefold.mixtures.memory import Memory
from framefold.mixtures.moments import Moments
from framefold.mixtures.spread import Spread
from framefold.parts import Array, Arrays, Examples, Growth, Scorer, Task


class Gmm(Learning, Scorer):
    """log Σ weight × N(frame; mean, covariance), over the components of each class."""

    kind = "gmm"
    missing = "marginalise"

    def fit(self, examples: Examples) -> Arrays:
        task = examples.task
        return self._teach(Memory.empty(len(task.classes), *self._shape(task)), examples)

    def update(self, arrays: Arrays, examples: Examples, growth: Growth) -> Arrays:
        return self._teach(
            Memory.read(arrays, len(growth.places), *self._shape(examples.task)).carried(growth), examples
        )

    def prepare(self, arrays: Arrays, task: Task) -> Density:
        memory = Memory.read(arrays, len(task.classes), *self._shape(task))
        return Density(self.estimate(memory.components, Spread.of(memory.columns)))

    def score(self, fitted: Density, frames: Array) -> Array:
        return fitted.score(frames)

    def _shape(self, task: Task) -> tuple[int, int, bool]:
        return self.components, task.layout.size, self.covariance == "full"

    def _teach(self, memory: Memory, examples: Examples) -> Arrays:
        by_class = examples.by_class()
        return memory.taught(Moments.stack([fenced_columns(each) for each in by_class]), by_class, self.learn).named()
