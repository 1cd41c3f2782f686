"""The search with no labels: each detector learns from the earlier rows, and must find faults put into the later ones.

One that takes a later healthy stretch for a fault, as where a level drifts, has a higher bar to clear.
"""

import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from framefold._text import text_table
from framefold.errors import DataError, FramefoldWarning
from framefold.io.row_schema import RowSchema
from framefold.parts import Array
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Branch, Recipe
from framefold.training.branches import UNLABELLED
from framefold.training.collecting import Progress
from framefold.training.dataset import Dataset
from framefold.training.detectors import can_describe, describing, with_alarm, with_detectors, without_conditions
from framefold.training.made_up_faults import faulty_copies
from framefold.training.passes import decision_blocks
from framefold.training.pipeline import fit_pipeline
from framefold.training.search.candidates import Contender, contenders
from framefold.training.search.leaderboard import Leaderboard, Standing, described
from framefold.training.search.search import Found, check_budget, search
from framefold.training.shared_fits import SharedFits
from framefold.training.window_sizes import usual_window, with_frames_for_window

_LATER_SHARE = 1 / 3
_LEAST_WINDOWS = 12
"""Keys with fewer are held out whole."""
_MOST_NUMBERS, _MOST_WINDOWS = 2**22, 20_000
"""A longer log is thinned for the trials."""
_MOST_WIDTH = 256
"""A wider row is taken to be a waveform, whose samples mean nothing one by one."""
_ONE_IN_100 = 2.0
"""The anomaly that one healthy window in a hundred should pass."""
_WORTH_A_CHANGE, _LUCKY_WINDOWS = 0.03, 2
"""To replace one that comes before it, a detector must do better in this share of the windows, and in so many more."""


@dataclass(frozen=True)
class DetectorBoard(Leaderboard):
    """A standing's `accuracy` is the share of the windows with made-up faults that were stranger than 99% of the
    healthy ones. Its `loss` is the share of the later healthy windows with an anomaly above 2, which should be 1%."""

    def __str__(self) -> str:
        rows = [
            ["*" * each.chosen, f"{each.accuracy:.1%}", f"{each.loss:.1%}", f"{each.rows_per_second:,.0f}", each.name]
            for each in self
        ]
        table = text_table(["", "made-up faults caught", "healthy, asked 1%", "rows/s", "detector"], rows, "<>>><")
        untried = f"\nThe budget left no time for {self.untried} more. Raise it to try them."
        return table + untried * bool(self.untried)


class _Split(NamedTuple):
    earlier: Dataset
    healthy: Dataset
    """The later rows or, for a rule that learns from each key's start, all of them."""
    is_later: Array
    """For each row of that."""


def search_with_detectors(
    recipe: Recipe, fits: SharedFits, budget: float, plugins: Iterable[object], progress: Progress | None
) -> Found:
    """A detector for data of one class. For more, a classifier, beside which the recipe's detectors stay."""
    dataset, detects = fits.dataset, any(rule.detects for rule in recipe.decision.rules)
    if len(dataset.classes) == 1 and (detects or (dataset.classes == (UNLABELLED,) and not recipe.input.label)):
        check_budget(budget)
        won, leaderboard = _search(with_alarm(recipe), dataset, time.monotonic() + budget, plugins, progress)
    else:
        kept = tuple(branch for branch in without_conditions(recipe) if branch.accumulator.describes)
        scoring = tuple(branch for branch in recipe.branches if not branch.accumulator.describes)
        found = search(recipe.model_copy(update={"branches": scoring}), fits, budget, plugins, progress)
        won = found.recipe.model_copy(update={"branches": found.recipe.branches + kept})
        won, leaderboard = with_frames_for_window(with_detectors(won, True), dataset), found.leaderboard
        if won.branches == found.recipe.branches:
            return found
    if not recipe.transforms and (names := RowSchema.number_columns(won)) != list(dataset.row_schema.widths):
        fits = SharedFits(dataset.with_numbers(names), recipe.limits)
    return Found(won, fits, leaderboard, [])


def _search(
    recipe: Recipe, dataset: Dataset, deadline: float, plugins: Iterable[object], progress: Progress | None
) -> tuple[Recipe, Leaderboard]:
    watching = without_conditions(recipe)
    numeric = tuple(branch for branch in watching if branch.last_frames.makes == "numbers")
    # Beside readings, the search is for their detector, and the branches of tokens and levels stay as they are.
    kept = tuple(branch for branch in watching if branch not in numeric) if numeric else ()
    branches = _detectors(recipe.model_copy(update={"branches": numeric}) if kept else recipe, dataset, plugins)
    teams = [team + kept for team in _teams(branches, recipe, dataset)]
    recipes = [with_detectors(recipe.model_copy(update={"branches": team}), False) for team in teams]
    window_rows = max(usual_window(dataset, recipe.window).rows, 1)
    split = _split(_thinned(dataset, window_rows), recipe, window_rows)
    columns = [name for name in dataset.row_schema.frame_widths if name not in recipe.operating_columns]
    faulty = list(faulty_copies(split.healthy, np.flatnonzero(split.is_later), window_rows, columns))
    standings: list[Standing] = []
    untried, slowest = 0, 0.0
    for place, each in enumerate(recipes):
        start = time.monotonic()
        if standings and start + 2 * slowest > deadline:
            untried += 1
            continue
        if progress:
            progress(f"Trying {described(each.branches[0])}", place, len(recipes))
        if standing := _tried(each, split, faulty):
            standings.append(standing)
        slowest = max(slowest, time.monotonic() - start)
    if not standings:  # too few rows to hold some out, so the best in general must do
        return recipes[0], DetectorBoard((), 1, "stretches", 0)
    winner, margin = standings[0], _WORTH_A_CHANGE + _LUCKY_WINDOWS * window_rows / split.is_later.sum()
    for standing in standings:
        winner = standing if standing.accuracy - standing.loss > winner.accuracy - winner.loss + margin else winner
    ranked = sorted((each._replace(chosen=each is winner) for each in standings), key=lambda each: -each.accuracy)
    return winner.recipe, DetectorBoard(tuple(ranked), 1, "stretches", untried)


def _detectors(recipe: Recipe, dataset: Dataset, plugins: Iterable[object]) -> list[Branch]:
    """Of the branches that parts offer: their frames, described; and those whose scores are likelihoods."""
    given = recipe.model_copy(update={"branches": tuple(without_conditions(recipe))})
    firsts, variations = contenders(given.with_rules(()), dataset, plugins)
    offers: list[Contender] = [*firsts, *variations]
    branches = [each.branch for each in offers if each.leads and each.branch.accumulator.describes]
    branches += [describing(each.branch.frames) for each in offers if can_describe(each.branch)]
    if not branches or not any(rule.needs_description for rule in recipe.decision.rules):
        branches += [each.branch for each in offers if each.branch.gives_likelihoods]

    def reads_samples(branch: Branch) -> bool:
        frames, widths = branch.first_frames, dataset.row_schema.frame_widths
        return frames.cheap and sum(widths.get(name, 0) for name in frames.inputs) > _MOST_WIDTH

    branches = [each for each in branches if not reads_samples(each)] or list(given.branches)
    settled = with_frames_for_window(recipe.model_copy(update={"branches": tuple(branches)}), dataset).branches
    return list({branch.model_dump_json(): branch for branch in settled}.values())


def _teams(detectors: list[Branch], recipe: Recipe, dataset: Dataset) -> list[tuple[Branch, ...]]:
    """The branches of each recipe to try. Where they describe the windows, they watch every narrow column."""
    widths = dataset.row_schema.frame_widths
    narrow = [name for name in widths if widths[name] <= _MOST_WIDTH and name not in recipe.operating_columns]

    def with_levels(branch: Branch, columns: list[str]) -> tuple[Branch, ...]:
        is_wanted = columns and branch.accumulator.describes
        return (branch, describing({"kind": "numeric", "columns": columns})) if is_wanted else (branch,)

    teams = [with_levels(each, [n for n in narrow if n not in each.first_frames.inputs]) for each in detectors]
    # What foresees a slow signal well is deaf to its level, so the leader is also tried beside the readings themselves.
    if detectors[0].first_frames.cheap and detectors[0].first_frames.lookback and detectors[0].accumulator.describes:
        teams.insert(1, with_levels(detectors[0], narrow))
    return teams


def _thinned(dataset: Dataset, window_rows: int) -> Dataset:
    """A long dataset with only one stretch in every few kept."""
    most = min(_MOST_NUMBERS // max(dataset.rows.numbers[0].shape[1], 1), _MOST_WINDOWS * window_rows)
    every = len(dataset) // max(most, 200 * window_rows) + 1
    return dataset.select(np.arange(len(dataset)) // max(most // 16, 12 * window_rows) % every == 0)


def _split(dataset: Dataset, recipe: Recipe, window_rows: int) -> _Split:
    key = np.unique(dataset.keys, return_inverse=True)[1][dataset.runs]
    sizes = np.bincount(key)
    if np.median(sizes) < _LEAST_WINDOWS * window_rows and len(sizes) > 2:
        is_later = key >= (1 - _LATER_SHARE) * len(sizes)
    else:
        position = np.empty(len(key), np.int64)
        position[np.argsort(key, kind="stable")] = np.arange(len(key)) - np.repeat(sizes.cumsum() - sizes, sizes)
        is_later = position >= (1 - _LATER_SHARE) * sizes[key]
    if any(rule.warms_up for rule in recipe.decision.rules):
        return _Split(dataset.select(~is_later), dataset, is_later)
    return _Split(dataset.select(~is_later), dataset.select(is_later), is_later[is_later])


def _tried(recipe: Recipe, split: _Split, faulty: list[Dataset]) -> Standing | None:
    """None if the rows are too few for it."""
    rule = next(rule for rule in recipe.decision.rules if rule.detects)
    trial = recipe.with_rules([rule.for_trials()], costs=None, check_input=False)
    if not len(split.earlier) or not len(split.healthy):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=FramefoldWarning):
            pipeline = fit_pipeline(trial, SharedFits(split.earlier, recipe.limits))
    except DataError:
        return None
    start = time.thread_time()
    healthy = _anomalies(pipeline, split.healthy, split.is_later)
    seconds = max(time.thread_time() - start, 1e-9)
    judged = np.isfinite(healthy)
    if not judged.any():
        return None
    bar = max(_ONE_IN_100, float(np.quantile(healthy[judged], 0.99)))
    caught = np.mean([_anomalies(pipeline, each, split.is_later)[judged] > bar for each in faulty])
    cried_wolf = np.mean(healthy[judged] > _ONE_IN_100)
    return Standing(recipe, float(caught), float(cried_wolf), len(split.healthy) / seconds, False)


def _anomalies(pipeline: Pipeline, dataset: Dataset, is_later: Array) -> Array:
    """Of the windows that end among the later rows."""
    blocks = decision_blocks(dataset, pipeline, pipeline.recipe.window)
    return np.concatenate([np.empty(0), *(block.added["anomaly"][is_later[block.windows["last"]]] for block in blocks)])
