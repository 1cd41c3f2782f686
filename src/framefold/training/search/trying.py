"""Trying candidates on held-out folds, for as long as the budget lasts."""

import time
from collections.abc import Sequence

import numpy as np

from framefold.errors import DataError
from framefold.recipe import Recipe
from framefold.training.collecting import Progress
from framefold.training.folds import Folds
from framefold.training.search.candidates import Contender
from framefold.training.search.choosing import Entry, Trial, best_of
from framefold.training.search.heldout import held_out
from framefold.training.search.leaderboard import described
from framefold.training.shared_fits import SharedFits

_LEAST_SHARE = 0.25
"""A candidate is expected to take at least this share of a dearer one's time. Costs are those of deciding, and are only
a rough guide to fitting."""


class Trials:
    """The first candidate is tried however long it takes."""

    def __init__(
        self, recipe: Recipe, fits: SharedFits, folds: Folds, deadline: float, progress: Progress | None
    ) -> None:
        self._recipe = recipe
        self._fits = fits
        self._folds = folds
        self._deadline = deadline
        self._progress = progress
        self._seconds: list[tuple[Contender, float]] = []
        self.entries: list[Entry] = []
        self.leaders: dict[str, Entry] = {}
        """The best of each family."""
        self.untried = 0
        """How many there was no time for."""
        self.failures: dict[str, DataError] = {}
        """The first that each family met, such as runs that are too short for its frames."""

    def try_each(self, contenders: Sequence[Contender]) -> None:
        for place, contender in enumerate(contenders):
            if self.entries and time.monotonic() + self._expected(contender) + self._last_fit() > self._deadline:
                self.untried += 1
                continue
            if self._progress:
                self._progress(f"Trying {described(contender.branch)}", place, len(contenders))
            try:
                self._try(contender)
            except DataError as error:
                self.failures.setdefault(contender.family, error)

    def _try(self, contender: Contender) -> None:
        start = time.monotonic()
        held = held_out(self._recipe, contender.branch, self._folds, self._fits)
        self._seconds.append((contender, time.monotonic() - start))
        entry = Entry.of([Trial(contender, held)])
        self.entries.append(entry)
        earlier = self.leaders.get(contender.family, entry)
        self.leaders[contender.family] = leader = best_of([earlier, entry])
        for each in (earlier, entry):
            if each is not leader:
                self._free(each.trials[0])

    def _free(self, trial: Trial) -> None:
        """Only leaders are fused, and the fits of the others take memory."""
        trial.held.held_out_fits.clear()
        self._fits.forget(trial.contender.branch)

    def _expected(self, contender: Contender) -> float:
        """The seconds that a candidate may take, by the nearest one so far: of its own family, if there is one."""
        kin = [each for each in self._seconds if each[0].family == contender.family] or self._seconds
        nearest, seconds = min(kin, key=lambda each: abs(np.log(each[0].cost / contender.cost)))
        return float(seconds * max(_LEAST_SHARE, contender.cost / nearest.cost))

    def _last_fit(self) -> float:
        """The seconds to keep back for fitting and calibrating the winner, if it has the two slowest branches."""
        slowest = sorted(seconds for _, seconds in self._seconds)[-2:]
        return 2 * sum(slowest) / max(self._folds.count - 1, 1)
