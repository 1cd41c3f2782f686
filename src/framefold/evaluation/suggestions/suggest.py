"""Choosing stretches that are unsure, strange or typical of a regime, and unlike each other."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.errors import RecipeError
from framefold.evaluation.suggestions.candidates import Candidates
from framefold.evaluation.suggestions.coverage import Coverage
from framefold.evaluation.suggestions.points import points_of
from framefold.evaluation.suggestions.regimes import find_regimes
from framefold.evaluation.suggestions.table import table_of
from framefold.parts import Array
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset

MOST_SUGGESTIONS = 2000
_STRANGE_EVERY = 8
_STRANGE_SHARE = 0.02
_UNSURE = 0.05
_LEAST_WEIGHT = 0.02
"""A model can be sure of a kind of window that it has never seen, so every window counts for something."""
_ALIKE_FOR_CLASSES, _ALIKE_FOR_REGIMES = 0.01, 0.1
"""The share of all pairs of windows that count as alike. It is larger for regimes, where there is no doubt to guide the
choice, and a small share would pick only from the densest parts."""
_NEIGHBOURS = 2
"""An example of a regime takes in up to this many windows on each side."""


def check_count(count: Any) -> None:
    if not hasattr(count, "__index__") or not 1 <= count <= MOST_SUGGESTIONS:
        raise RecipeError(f"count: expected a whole number from 1 to {MOST_SUGGESTIONS:,}, found {count!r}.")


def suggest(pipeline: Pipeline, recipe: Recipe, dataset: Dataset, count: int, listed: Array | None) -> pa.Table:
    """`recipe` is the pipeline's, with the settings of this run. Rows that are `listed` are not suggested again."""
    candidates = Candidates.of(pipeline, dataset, recipe, listed)
    points = points_of(pipeline, dataset, candidates)
    if len(pipeline.classes) > 1:
        return _for_classes(pipeline, recipe, dataset, candidates, points, count)
    return _for_regimes(recipe, dataset, candidates, points, count)


def _for_classes(
    pipeline: Pipeline, recipe: Recipe, dataset: Dataset, candidates: Candidates, points: Array, count: int
) -> pa.Table:
    windows = candidates.windows
    strangeness = _strangeness(windows, points, windows["guess"])
    strange = strangeness > 0
    coverage = Coverage(points, candidates.labelled, windows["doubt"] ** 2 + _LEAST_WEIGHT, strange, _ALIKE_FOR_CLASSES)
    reasons: dict[int, str] = {}
    while len(reasons) < count and coverage.free.any():
        if len(reasons) % _STRANGE_EVERY == 1 and (coverage.free & strange).any():
            reasons[coverage.choose_by(strangeness)] = "strange"
            continue
        chosen = coverage.choose(coverage.free)
        reasons[chosen] = "unsure" if windows["doubt"][chosen] > _UNSURE else "unlike the others"
    chosen_windows = windows[list(reasons)]
    hints = {
        "why": pa.array(reasons.values()),
        "guess": pa.array(pipeline.classes).take(chosen_windows["guess"]),
        "confidence": pa.array(chosen_windows["confidence"].round(3)),
    }
    return table_of(recipe, dataset, chosen_windows["start"], chosen_windows["end"], hints)


def _for_regimes(recipe: Recipe, dataset: Dataset, candidates: Candidates, points: Array, count: int) -> pa.Table:
    """The regimes take turns, largest first, and what is strange has a turn after them."""
    windows = candidates.windows
    regimes, is_typical = find_regimes(points, candidates.has_next)
    shares = np.bincount(regimes) / len(regimes)
    strangeness = _strangeness(windows, points, regimes)
    strange = strangeness > 0
    turns = [(f"regime {regime + 1}", (regimes == regime) & is_typical) for regime in range(len(shares))]
    turns.append(("strange", strange))
    weights = 1 / shares[regimes]
    coverage = Coverage(points, candidates.labelled, weights, strange, _ALIKE_FOR_REGIMES)
    taken: Counter[str] = Counter()
    examples: list[tuple[str, int, int, int]] = []
    while len(examples) < count and coverage.free.any():
        open_turns = [turn for turn in turns if (turn[1] & coverage.free).any()]
        why, among = min(open_turns, key=lambda turn: taken[turn[0]], default=("unlike the others", coverage.free))
        taken[why] += 1
        chosen = coverage.choose_by(strangeness) if among is strange else coverage.choose(among)
        first, last = _widened(chosen, among & coverage.free & ~strange, candidates.has_next)
        coverage.free[first : last + 1] = False
        examples.append((why, chosen, first, last))
    reasons, middles, firsts, lasts = map(list, zip(*examples, strict=True))
    hints = {
        "why": pa.array(reasons),
        "regime": pa.array(regimes[middles] + 1),
        "share": pa.array(shares[regimes[middles]].round(4)),
    }
    return table_of(recipe, dataset, windows["start"][firsts], windows["end"][lasts], hints)


def _widened(chosen: int, alike: Array, has_next: Array) -> tuple[int, int]:
    """The first and last window of an example. One more on each side is alike too, so no change falls inside it."""

    def reach(step: int) -> int:
        for distance in range(1, _NEIGHBOURS + 2):
            place = chosen + step * distance
            if not (0 <= place < len(alike) and alike[place] and has_next[min(place, place - step)]):
                return max(0, distance - 2)
        return _NEIGHBOURS

    return chosen - reach(-1), chosen + reach(1)


def _strangeness(windows: Array, points: Array, kinds: Array) -> Array:
    """Above 0 for those that the model flags, and for the few that fit worst.

    Fit is by the model's measure if it has one, and otherwise by distance from the middle of a window's kind.
    """
    misfit = windows["misfit"]
    if np.isnan(misfit).all():
        misfit = np.empty(len(points))
        for kind in np.unique(kinds):
            own = points[kinds == kind]
            misfit[kinds == kind] = np.linalg.norm(own - np.median(own, axis=0), axis=1)
    misfit = np.nan_to_num(misfit, posinf=1e300, neginf=-1e300)
    excess = np.log1p((misfit - np.quantile(misfit, 1 - _STRANGE_SHARE, method="lower")).clip(min=0))
    strangeness: Array = windows["flagged"] + excess / (excess.max() or 1)
    return strangeness
