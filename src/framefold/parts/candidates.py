"""What a part is told of the data when `fit(auto=True)` asks for its candidates, and what it answers."""

from typing import Any, Literal, NamedTuple


class Problem(NamedTuple):
    """The form of the data that one branch of the recipe reads. It has no names and no values to tune to."""

    frames: Any
    """The recipe's frames, to be put in a candidate as they are."""
    columns: tuple[str, ...]
    reads: Literal["numbers", "text"]
    """What the columns hold."""
    makes: str
    """What the recipe's frames make: numbers, tokens or categories."""
    replaceable: bool
    """Whether a candidate may read the columns with frames of its own."""
    width: int
    """How many numbers a row of the columns has."""
    text_bytes: float
    """The mean length of a row's text."""
    window_rows: int
    """About how many rows a window has."""
    classes: int
    widths: tuple[int, ...] = ()
    """How many numbers each of the columns has, if they hold numbers."""
    segment_rows: int = 1
    """The most rows that a frame can read, if nearly every window is to have one."""
    sample_rate: float | None = None
    """Rows a second, if the recipe says."""
    slow_columns: tuple[str, ...] = ()
    """Single numbers that stay nearly the same while other columns swing, as a machine's speed does."""
    whole_runs: bool = False
    """Whether a window is usually all of its run."""
    counts_frames: bool = False
    """Whether its size is given in frames, so that more frames for a row would change what it covers."""
    runs: int = 1
    """How many runs there are to learn from."""


class Candidate(NamedTuple):
    """A branch that is worth trying. Each part is a table as in a recipe, just a kind, or a part itself."""

    family: str
    """An ensemble takes at most one of a family. Its first is always tried, and the others if that did well."""
    cost: float
    """Roughly the multiplications for a row. It orders the search and settles ties, repeatably."""
    frames: Any
    scorer: Any = None
    accumulator: Any = None
    """By default, the recipe's default."""
    leads: bool = False
    """Whether its family is the best in general on such data. It is then tried first, and left only on evidence."""
    augment: Any = None
    """The branch's table of that name, if it is to learn from altered copies too."""

    def tables(self) -> dict[str, Any]:
        """The branch, as the tables of a recipe."""
        parts = {"frames": self.frames, "scorer": self.scorer, "accumulator": self.accumulator, "augment": self.augment}
        return {name: part for name, part in parts.items() if part is not None}
