"""The contract of rules, which see each key's decisions in order and may change them."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from framefold.parts.base import Array, Arrays, Label, Part


@dataclass(slots=True)
class Decisions:
    """A block of decisions of many keys, as arrays. Those of one key are in order."""

    windows: Array
    """Records with the fields slot (the key's row of state), fresh (the first decision of its run),
    complete, start_row, end_row, start_frame, end_frame, start_time and end_time (nanoseconds)."""
    frames: Array
    """int64: how many frames gave evidence."""
    offered: Array
    """int64: how many frames there were, counting unknown tokens and missing frames."""
    scores: Array
    """float64 (decisions, classes): raw, with the prior."""
    probabilities: Array
    label: Array
    """int32: an index among the classes, or -1 if undecided."""
    confidence: Array
    reason: Array
    """uint8: 0 if decided, and otherwise an index among the model's reasons."""
    vector: Array | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    """An Arrow array for each kept column: its value in each window's last row."""


class Rule(Part):
    """Write `apply`."""

    role: ClassVar[str] = "rule"

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> Any:
        """Check the arrays and load any kernels. The result is the `fitted` of the other methods."""
        return arrays

    def state_size(self, fitted: Any) -> int:
        """How many float64 the engine keeps for each key."""
        return 0

    @abstractmethod
    def apply(self, fitted: Any, decisions: Decisions, state: Array) -> Decisions:
        """The decisions to pass on. A key's state is `state[decisions.windows["slot"][i]]`."""
