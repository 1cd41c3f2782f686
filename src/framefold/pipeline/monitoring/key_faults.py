"""The latest faults in the rows of single keys, by name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from framefold._text import shortened
from framefold.engine.slots import require

MOST_LISTED = 100
LONGEST_KEY, _LONGEST_PROBLEM = 200, 500


class KeyFault(NamedTuple):
    """A way in which the rows of one key were wrong. As text, it is a sentence that says so."""

    key: str | None
    """The key as text. It is None if the recipe or the row has none."""
    cause: str
    """`missing`, `misspelt`, or the cause of a `Rejection`."""
    column: str | None
    problem: str
    """As of the latest time."""
    times: int
    """How many rows had it or, for `missing`, how often it began."""

    def __str__(self) -> str:
        return self.problem if self.key is None else f"key {self.key!r}: {self.problem}"


class KeyFaults:
    """Lists the `MOST_LISTED` that were seen last."""

    def __init__(self) -> None:
        self._faults: dict[tuple[str | None, str, str | None], KeyFault] = {}

    @property
    def listed(self) -> tuple[KeyFault, ...]:
        return tuple(sorted(self._faults.values(), key=lambda each: (each.key or "", each.cause, each.column or "")))

    def add(self, key: str | None, cause: str, column: str | None, problem: str, times: int = 1) -> None:
        kind = key and shortened(key, LONGEST_KEY), cause, column
        earlier = self._faults.pop(kind, None)
        self._faults[kind] = KeyFault(
            *kind, shortened(problem, _LONGEST_PROBLEM), times + (earlier.times if earlier else 0)
        )
        if len(self._faults) > MOST_LISTED:
            del self._faults[next(iter(self._faults))]

    def save(self) -> list[KeyFault]:
        return list(self._faults.values())

    def restore(self, saved: Sequence[Sequence[Any]]) -> None:
        for key, cause, column, problem, times in saved:
            are_text = all(isinstance(each, str) for each in (key or "", cause, column or "", problem))
            require(are_text and 0 < times < 2**63, "a fault is impossible")
            self.add(key, cause, column, problem, int(times))
