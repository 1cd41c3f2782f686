"""Decisions as arrays, which is how rules see them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold.parts.base import Array, Label

_EDGES = [f"{edge}_{unit}" for unit in ("row", "frame", "time") for edge in ("start", "end")]
WINDOW = np.dtype([(name, np.int64) for name in ("slot", "fresh", "complete", *_EDGES, "last")])
"""`slot` is the key's, and `last` the number of the window's last row among all that the stream has seen."""


class Context(NamedTuple):
    """What is true of all of a model's decisions."""

    classes: tuple[Label, ...]
    reasons: tuple[str | None, ...]
    """Why a window may be undecided. The first is None."""
    log_prior: Array
    """What the scores have for each class before any frame."""
    summed: bool
    """Whether scores grow with the window, as a sum does and a mean does not."""
    tokens: bool
    """Whether a frame without evidence is a token that training never had, rather than a gap in the data."""
    likelihoods: bool = True
    """Whether the scores of every branch fall for a window that is unlike every class."""
    input_faults: tuple[int, ...] = ()
    """The reasons that the check of input gives, as indices among `reasons`. They are the last."""
    ruled_out: tuple[int, ...] = ()
    """The classes that this stream may not choose, as indices. Their scores are -inf."""
    features: tuple[str, ...] = ()
    """The name of each of the `readings`, where branches describe the windows."""

    @property
    def allowed(self) -> Array:
        """For each class, whether it may be chosen."""
        return np.isin(np.arange(len(self.classes)), self.ruled_out, invert=True)


@dataclass(slots=True)
class Decisions:
    """A block of decisions of many keys, as arrays. Those of one key are in order."""

    context: Context
    windows: Array
    """Records with the fields fresh (the first window of its run), complete, start_row, end_row, start_frame,
    end_frame, start_time and end_time (nanoseconds); and slot and last, which are the engine's."""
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
    """uint8: 0 if decided, and otherwise an index among `context.reasons`."""
    vector: Array | None = None
    run: Array = None  # type: ignore[assignment]
    """int64, for rules alone: the run that each belongs to, which is its row of the rule's state."""
    turn: Array = None  # type: ignore[assignment]
    """int64, for rules alone: a number that rises through the block."""
    kept: dict[str, Any] = field(default_factory=dict)
    """An Arrow array for each kept column: its value in each window's last row."""
    added: dict[str, Array] = field(default_factory=dict)
    """The columns that rules have added."""
    whole: Array | None = None
    """For a rule that `needs_likelihoods`, where frames can lack some readings: `mean_scores` over the frames that
    lack none, less a few wild ones, and in a last column how many those are."""
    readings: Array | None = None
    """For a rule that `reads_readings`, where the model reads numbers and gives no likelihoods: (decisions, features)
    that describe the latest readings, with each column's mean and the mean log₂ of its steps. NaN is missing.
    Where branches describe the windows, it has their vectors instead."""
    rarities: Array | None = None
    """Where the model reads numbers too, these columns for each branch of tokens or levels: under each class, minus
    the mean log-likelihood of the known ones, or NaN; and then the share of them that training never had."""
    start_char: Array | None = None
    end_char: Array | None = None
    """int64, in a stream whose windows count frames of text: where each lies in its run's text, as that came."""
    cut_char: Array | None = None
    """With those: where the frame starts that is in the middle of what a window shares with the next, or its end."""
    following: "Decisions | None" = None
    """For a rule that `looks_ahead`: the next decision of each one's run, or itself (the same `turn`) if none."""

    def __len__(self) -> int:
        return len(self.label)

    @property
    def confidence(self) -> Array:
        """The probability of each label; meaningless where undecided."""
        confidence: Array = self.probabilities[np.arange(len(self.label)), self.label]
        return confidence

    def mean_scores(self) -> Array:
        """(decisions, classes): what an average frame scores, without the prior."""
        scores: Array = self.scores - self.context.log_prior
        return scores / np.maximum(self.frames, 1)[:, None] if self.context.summed else scores

    def withhold(self, where: Array, reason: str) -> "Decisions":
        """Leave undecided, for one of the rule's `reasons`, those that are marked and are not so already."""
        if np.count_nonzero(where):
            where = where & (self.label >= 0)
            self.label[where], self.reason[where] = -1, self.context.reasons.index(reason)
        return self

    def take(self, where: Array) -> "Decisions":
        """The decisions at some indices, or where a mask is true."""
        places = np.flatnonzero(where) if where.dtype == np.bool_ else where
        return _each([self], lambda arrays: arrays[0].take(places, axis=0), lambda columns: columns[0].take(places))

    @staticmethod
    def join(blocks: Sequence["Decisions"]) -> "Decisions":
        """At least one block of decisions, one after another."""
        return blocks[0] if len(blocks) == 1 else _each(blocks, _joined, pa.concat_arrays)


ARRAYS = (
    "windows",
    "frames",
    "offered",
    "scores",
    "probabilities",
    "label",
    "reason",
    "vector",
    "run",
    "turn",
    "whole",
    "readings",
    "rarities",
    "start_char",
    "end_char",
    "cut_char",
)


def _joined(arrays: list[Array]) -> Array:
    dtype = arrays[0].dtype
    if not dtype.names:
        return np.concatenate(arrays)
    # NumPy would copy records field by field.
    return np.concatenate([array.view((np.void, dtype.itemsize)) for array in arrays]).view(dtype)


def _each(
    blocks: Sequence[Decisions], of_arrays: Callable[[list[Any]], Any], of_columns: Callable[[list[Any]], Any]
) -> Decisions:
    """New decisions, made field by field: each function is given that field of all the blocks, as a list."""
    first = blocks[0]
    present = [name for name in ARRAYS if getattr(first, name) is not None]
    return Decisions(
        first.context,
        **{name: of_arrays([getattr(block, name) for block in blocks]) for name in present},
        kept={name: of_columns([block.kept[name] for block in blocks]) for name in first.kept},
        added={name: of_arrays([block.added[name] for block in blocks]) for name in first.added},
    )
