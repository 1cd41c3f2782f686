"""What the built-in parts share when they offer candidates to `fit(auto=True)`."""

from collections.abc import Iterator
from typing import Any

from framefold.parts import Problem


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


def text_frames(problem: Problem, kind: str, **settings: Any) -> dict[str, Any]:
    return {"kind": kind, "column": problem.columns[0], **settings}


def diagonal_cost(width: int) -> float:
    """The work of one component of a mixture, with its exponential."""
    return 2 * width + 12


def full_cost(width: int) -> float:
    """The work of one Gaussian with a full covariance."""
    return width * (width + 3) / 2
