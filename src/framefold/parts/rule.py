"""The contract of rules, which see each key's decisions in order and may change them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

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
    reason: Array
    """uint8: 0 if decided, and otherwise an index among the model's reasons."""
    vector: Array | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    """An Arrow array for each kept column: its value in each window's last row."""

    def __len__(self) -> int:
        return len(self.label)

    @property
    def confidence(self) -> Array:
        """The probability of each label; meaningless where undecided."""
        confidence: Array = self.probabilities[np.arange(len(self.label)), self.label]
        return confidence

    def take(self, where: Array) -> "Decisions":
        """The decisions at some indices."""
        arrays = {name: None if (array := getattr(self, name)) is None else array[where] for name in _ARRAYS}
        return Decisions(**arrays, kept={name: column.take(where) for name, column in self.kept.items()})  # type: ignore[arg-type]

    @staticmethod
    def join(blocks: Sequence["Decisions"]) -> "Decisions":
        """At least one block of decisions, one after another."""
        if len(blocks) == 1:
            return blocks[0]
        present = [name for name in _ARRAYS if getattr(blocks[0], name) is not None]
        kept = {name: pa.concat_arrays([block.kept[name] for block in blocks]) for name in blocks[0].kept}
        return Decisions(**{name: np.concatenate([getattr(b, name) for b in blocks]) for name in present}, kept=kept)


_ARRAYS = [each.name for each in fields(Decisions) if each.name != "kept"]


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
