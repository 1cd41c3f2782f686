"""What the built-in parts share when they offer candidates to `fit(auto=True)`."""

from collections.abc import Iterator
from typing import Any

from framefold.parts import Problem
from framefold.parts.augment import axes_among

_LEAST_RING = 6


def is_signal(problem: Problem) -> bool:
    """Whether the columns are readings over time, which any frames may read."""
    return problem.replaceable and problem.reads == "numbers" and problem.window_rows > 1


def is_text(problem: Problem) -> bool:
    """Whether the column is text, which any frames may cut into tokens."""
    return problem.replaceable and problem.reads == "text"


def vectors(problem: Problem, with_deltas: bool = False) -> Iterator[tuple[Any, int]]:
    """The frames of numbers that a scorer may be tried on, each with its width. The likelier to do well is first."""
    if problem.makes != "numbers" or is_text(problem):
        return
    numeric = {"kind": "numeric", "columns": problem.columns}
    if with_deltas and is_signal(problem):
        yield numeric | {"deltas": 1}, 2 * problem.width
    yield numeric if problem.replaceable else problem.frames, problem.width


def has_axes(problem: Problem) -> bool:
    """Whether the columns are the x, y and z of one sensor after another, by their names or as lists of three."""
    named = [name for axes in axes_among(problem.columns) for name in axes]
    return tuple(named) == problem.columns or set(problem.widths) == {3}


def other_wearings(problem: Problem) -> dict[str, Any] | None:
    """An `augment` that is worth trying on a continuous signal, if its columns suggest a sensor that is worn."""
    if problem.whole_runs:
        return None
    if has_axes(problem):
        return {"mirror": True}
    stems = {name.rstrip("0123456789") for name in problem.columns}
    return {"shift": 1, "rescale": 3} if len(stems) == 1 and problem.width >= _LEAST_RING else None


def text_frames(problem: Problem, kind: str, **settings: Any) -> dict[str, Any]:
    pieces = {"continues": True} if getattr(problem.frames, "continues", False) else {}
    return {"kind": kind, "column": problem.columns[0], **pieces, **settings}


def diagonal_cost(width: int) -> float:
    """The work of one component of a mixture, with its exponential."""
    return 2 * width + 12


def full_cost(width: int) -> float:
    """The work of one Gaussian with a full covariance."""
    return width * (width + 3) / 2
