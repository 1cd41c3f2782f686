"""The branches that a search tries: those that the parts offer for the recipe's columns, and the recipe's own."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from framefold.engine.grid import Grid
from framefold.errors import RecipeError
from framefold.io.cells.values import text_bytes
from framefold.parts import Candidate, Problem
from framefold.parts.catalog import installed
from framefold.parts.faults import blame, parts_in
from framefold.recipe import Branch, Recipe
from framefold.training.dataset import Dataset
from framefold.training.window_sizes import usual_window

_LONG_LIST = 64
_PAUSE_SAMPLES = 100
_SAMPLED_ROWS = 256
_SLOW_CHANGE = 0.01  # of a reading, from one row to the next


class Contender(NamedTuple):
    """A candidate, checked. Its family also names its columns."""

    family: str
    branch: Branch
    cost: float
    leads: bool = False


def contenders(recipe: Recipe, dataset: Dataset, plugins: Iterable[object]) -> tuple[list[Contender], list[Contender]]:
    """The first of each family with any others that lead, and then the variations.

    Those that lead come first, so that any budget has time for them; then the recipe's own; then the cheapest.
    """
    # The bursts say what a row is, so a branch that may stand alone must read them all.
    given = [branch for branch in recipe.branches if set(recipe.burst_columns) <= set(branch.first_frames.inputs)]
    handed = [*plugins, *map(type, parts_in(recipe))]
    offered: dict[str, Contender] = {}
    for problem in _problems(given, recipe, dataset):
        for contender in _offers(problem, handed):
            offered.setdefault(contender.branch.model_dump_json(), contender)
    typical_cost = float(np.median([each.cost for each in offered.values()] or [1.0]))
    own = []
    for place, branch in enumerate(given):
        plain = branch.model_copy(update={"weight": None}).with_prior("learned")
        own.append(offered.pop(plain.model_dump_json(), Contender(f"given {place}", plain, typical_cost)))
    firsts: dict[str, Contender] = {}
    early, variations = [], []
    for each in sorted(_suited_to_rules([*own, *offered.values()], recipe), key=lambda each: not each.leads):
        first = firsts.setdefault(each.family, each)
        if first is each or each.leads:
            early.append(each)
        else:
            variations.append(each._replace(leads=first.leads))

    def urgency(contender: Contender) -> tuple[bool, bool, float]:
        return not contender.leads, contender not in own, contender.cost

    return sorted(early, key=urgency), sorted(variations, key=urgency)


def _suited_to_rules(queue: list[Contender], recipe: Recipe) -> list[Contender]:
    """The candidates whose scores give what the recipe's rules need, which accuracy would not show."""
    if all(branch.first_frames.closes_runs for branch in recipe.branches):  # its rows are pieces of one text
        queue = [each for each in queue if each.branch.first_frames.closes_runs]
    for rule in recipe.decision.rules:
        if rule.needs_likelihoods and not (rule.reads_readings and recipe.reading_columns):
            queue = [each for each in queue if each.branch.gives_likelihoods] or queue
        if rule.verifies:
            queue = [each for each in queue if each.branch.gives_ratios] or queue
    return queue


def _problems(given: list[Branch], recipe: Recipe, dataset: Dataset) -> Iterator[Problem]:
    widths, classes = dataset.row_schema.frame_widths, len(dataset.classes)
    rows, whole_runs, counts_frames, runs = usual_window(dataset, recipe.window)
    segment_rows = _segment_rows(recipe, dataset, rows)

    def described(problem: Problem) -> Problem:
        if problem.reads == "text":
            return problem._replace(whole_runs=whole_runs, counts_frames=counts_frames)
        return problem._replace(
            widths=tuple(widths[name] for name in problem.columns),
            segment_rows=segment_rows,
            whole_runs=whole_runs,
            runs=runs,
            sample_rate=recipe.input.sample_rate,
            slow_columns=_slow_columns(problem.columns, recipe, dataset),
        )

    if not given:
        width = sum(widths.values())
        yield described(Problem(None, tuple(widths), "numbers", "numbers", True, width, 0.0, rows, classes))
    distinct = {(*(part.kind for part in branch.chain), branch.first_frames.inputs): branch for branch in given}
    for branch in distinct.values():
        first = branch.first_frames
        text = dataset.rows.cells[f"text/{first.inputs[0]}"] if first.reads == "text" else None
        problem = Problem(
            frames=branch.frames,
            columns=first.inputs,
            reads=first.reads,
            makes=branch.last_frames.makes,
            replaceable=not counts_frames and all(part.replaceable for part in branch.chain),
            width=len(dataset.row_schema.names(first)),
            text_bytes=0.0 if text is None else float(text_bytes(text).mean()),
            window_rows=rows,
            classes=classes,
        )
        yield described(problem)


def _segment_rows(recipe: Recipe, dataset: Dataset, window_rows: int) -> int:
    """A segment must fit in a window, and in a run, or a stretch of bursts with no pause between them."""
    edges = dataset.offsets
    if rate := recipe.input.sample_rate:
        pauses = np.flatnonzero(np.diff(dataset.times) > 1e9 * max(1.0, _PAUSE_SAMPLES / rate)) + 1
        edges = np.union1d(edges, pauses)
        if (grid := Grid.of(recipe.window)).by_time and grid.size:
            window_rows = max(1, round(grid.size / 1e9 * rate))  # the mean time of a row would count the pauses
    lengths = np.diff(edges)
    if lengths.min() == lengths.max():
        return min(window_rows, int(lengths[0]))
    # Some that are yet to come will be shorter than any in training.
    return max(1, min(window_rows, int(np.quantile(lengths, 0.05)) // 2))


def _slow_columns(columns: tuple[str, ...], recipe: Recipe, dataset: Dataset) -> tuple[str, ...]:
    """Beside bursts or long lists, the single numbers. Otherwise, those that change little from row to row."""
    widths = dataset.row_schema.frame_widths
    slow = [name for name in columns if widths[name] == 1 and name not in recipe.burst_columns]
    if slow and not recipe.burst_columns and max(widths[name] for name in columns) < _LONG_LIST:
        rows = np.linspace(0, len(dataset) - 1, _SAMPLED_ROWS).astype(np.int64)
        numbers, places = dataset.rows.numbers[0], dataset.row_schema.places_of(slow)
        readings, earlier = (numbers[each[:, None], places] for each in (rows, np.maximum(rows - 1, 0)))
        with np.errstate(all="ignore"):
            is_steady = np.abs(readings - earlier) <= _SLOW_CHANGE * np.abs(readings)
        slow = [name for name, share in zip(slow, is_steady.mean(axis=0), strict=True) if share > 0.9]
    return tuple(slow) if len(slow) < len(columns) else ()


def _offers(problem: Problem, handed: list[object]) -> Iterator[Contender]:
    for part in installed(handed).parts.values():
        try:
            yield from [_checked(candidate, problem, handed) for candidate in part.candidates(problem)]
        except Exception as error:
            raise blame(part.model_construct(), "candidates", f"failed: {str(error).rstrip('.')}") from error


def _checked(candidate: Candidate, problem: Problem, handed: list[object]) -> Contender:
    if not 0 < candidate.cost < np.inf:
        raise RecipeError(f"expected a cost above 0, found {candidate.cost!r}.")
    (branch,) = Recipe.read(candidate.tables(), handed).branches
    return Contender(f"{candidate.family} of {', '.join(problem.columns)}", branch, candidate.cost, candidate.leads)
