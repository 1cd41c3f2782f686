"""P(class), for the accumulators whose scores are log-likelihoods."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat

from framefold.errors import RecipeError
from framefold.parts.accumulator import Summing, TrainingWindows
from framefold.parts.base import Array, Arrays, Growth, Task, label_name, stored
from framefold.parts.class_names import class_index


class WithPrior(Summing):
    """A summing accumulator that has the setting `prior`."""

    prior: Literal["learned", "uniform"] | dict[str | int | bool, NonNegativeFloat] = "learned"
    """P(class): its share of the training windows, the same for all, or a table with a weight for each."""

    @property
    def learns_prior(self) -> bool:
        return self.prior == "learned"

    @property
    def prior_setting(self) -> Any:
        return self.prior

    def with_prior(self, prior: Any) -> Self:
        return self if prior == self.prior else self.model_copy(update={"prior": prior})

    def fit_prior(self, windows: TrainingWindows) -> Arrays:
        """What `fit` must return, among its own arrays, for the prior."""
        if self.prior != "learned":
            return {}
        labelled = windows.labels >= 0
        counts = np.bincount(windows.labels[labelled], windows.weights[labelled], len(windows.task.classes))
        return {"windows": counts.astype(np.float64)}

    def update_prior(self, arrays: Arrays, windows: TrainingWindows, growth: Growth) -> Arrays:
        """The same for `update`."""
        added = self.fit_prior(windows)
        return {name: growth.carry(arrays[name]) + growth.weight * counts for name, counts in added.items()}

    def prepare_prior(self, arrays: Arrays, task: Task) -> Array:
        """The log prior, for `log_prior` to give."""
        if self.prior == "learned":
            counts = stored(arrays, "windows", np.float64, len(task.classes))
            weights = np.where(counts > 0, counts, 0.5)  # a class too brief to fill a window is still possible
        else:
            weights = self._weights(task) if isinstance(self.prior, dict) else np.ones(len(task.classes))
        with np.errstate(divide="ignore"):
            log_prior: Array = np.log(weights / weights.sum())
        return log_prior

    def _weights(self, task: Task) -> Array:
        given = dict(self.prior).items()  # type: ignore[arg-type]
        names = list(map(label_name, task.classes))
        table = {names[class_index(label, task.classes, "accumulator.prior")]: weight for label, weight in given}
        if absent := [name for name in names if name not in table]:
            raise RecipeError(f'accumulator.prior: the class "{absent[0]}" has no weight. Give each class one.')
        if not any(table.values()):
            raise RecipeError("accumulator.prior: every weight is 0. Raise at least one.")
        return np.array([table[name] for name in names], np.float64)
