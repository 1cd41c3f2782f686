"""A block of decisions in buffers, which is how compiled rules see them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np

from framefold._support.kernels import Bytes, Doubles, Doubles2, Flags, Ints, Longs, Of, Out
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, rows_of, step
from framefold._support.steps.moving import move_row
from framefold.parts.base import Array
from framefold.parts.buffers import TextBuffers, longs
from framefold.parts.cell_bytes import as_text_bytes, from_stored_bytes
from framefold.parts.decisions import ARRAYS, WINDOW, Context, Decisions

Windows = Annotated[Array, Of(WINDOW)]


@dataclass(slots=True)
class KeptColumns:
    """The kept columns of some decisions, with each value as its bytes (`cell_bytes`)."""

    types: Mapping[str, Any]
    """Of the columns in Arrow. They may change between the runs of a table, as a stream's first rows show them."""
    texts: dict[str, TextBuffers]
    places: Buffer
    """Each decision's row in `texts`. A rule moves these, and leaves the values where they are."""

    @classmethod
    def empty(cls, types: Mapping[str, Any]) -> Self:
        return cls(types, {name: TextBuffers() for name in types}, longs())

    def get(self) -> dict[str, Any]:
        places = self.places.rows
        return {name: from_stored_bytes(text.get().take(places), self.types[name]) for name, text in self.texts.items()}

    def set(self, columns: dict[str, Any]) -> None:
        for name, text in self.texts.items():
            text.set(as_text_bytes(columns[name]))
            self.places.rows = np.arange(len(columns[name]))


@dataclass(slots=True)
class DecisionBuffers:
    """The fields of `Decisions`. A field that is None when the table is built stays None."""

    context: Context
    windows: Buffer
    frames: Buffer
    offered: Buffer
    scores: Buffer
    probabilities: Buffer
    label: Buffer
    reason: Buffer
    vector: Buffer | None = None
    run: Buffer = None  # type: ignore[assignment]
    turn: Buffer = None  # type: ignore[assignment]
    kept: KeptColumns | None = None
    added: dict[str, Buffer] = field(default_factory=dict)
    whole: Buffer | None = None
    readings: Buffer | None = None
    rarities: Buffer | None = None
    start_char: Buffer | None = None
    end_char: Buffer | None = None
    cut_char: Buffer | None = None
    following: "DecisionBuffers | None" = None

    @classmethod
    def of(cls, decisions: Decisions) -> Self:
        """Buffers with a copy of these decisions."""
        arrays = {name: array for name in ARRAYS if (array := getattr(decisions, name)) is not None}
        buffers = cls(decisions.context, **{name: Buffer(array.copy()) for name, array in arrays.items()})  # type: ignore[arg-type]
        buffers.added = {name: Buffer(array.copy()) for name, array in decisions.added.items()}
        if decisions.kept:
            buffers.kept = KeptColumns.empty({name: column.type for name, column in decisions.kept.items()})
            buffers.kept.set(decisions.kept)
        if decisions.following is not None:
            buffers.following = cls.of(decisions.following)
        return buffers

    def __len__(self) -> int:
        return len(self.label)

    def __bool__(self) -> bool:
        return True

    def as_now(self) -> Self:
        """The same buffers, without any column that a later rule adds. A Python step must hold on to this."""
        return replace(self, added=dict(self.added))

    def named(self) -> dict[str, Buffer]:
        """Those of the `ARRAYS` that are present."""
        return {name: buffer for name in ARRAYS if (buffer := getattr(self, name))}

    def all_buffers(self) -> list[Buffer]:
        """Each has a row for each decision. Those of `following` are not among them."""
        return [*self.named().values(), *self.added.values(), *([self.kept.places] if self.kept else [])]

    def keep(self, steps: StepTable, wanted: Buffer) -> None:
        """Add the steps that drop each decision whose flag is false."""
        places = Buffer.empty(np.int64)
        with steps.when(_drops_any, wanted, self.label, places):
            for buffer in self.all_buffers():
                steps.add(_keep_places, places, wanted, buffer)

    def withhold(self, steps: StepTable, where: Buffer, reason: str) -> None:
        """Add the step that leaves undecided, for one of the rule's `reasons`, each whose flag is true.

        One that is undecided already keeps its reason.
        """
        if reason not in self.context.reasons[1:]:
            raise ValueError(f'"{reason}" is not among the rule\'s `reasons`')
        steps.add(_withhold, where, self.context.reasons.index(reason), self.label, self.reason)

    def add_mean_scores(self, steps: StepTable, classes: Buffer) -> Buffer:
        """As `Decisions.mean_scores`, for one class (int32) of each decision. It is NaN where that is no class."""
        means = Buffer.empty(np.float64)
        steps.add(_mean_scores, self.scores, self.frames, classes, self.context.log_prior, self.context.summed, means)
        return means

    def get(self) -> Decisions:
        """A copy."""
        return Decisions(
            self.context,
            **{name: buffer.copy() for name, buffer in self.named().items()},
            kept=self.kept.get() if self.kept else {},
            added={name: buffer.copy() for name, buffer in self.added.items()},
            following=self.following.get() if self.following else None,
        )

    def set(self, decisions: Decisions) -> None:
        """Take a copy of some decisions, which have all the arrays that these buffers do."""
        for name, buffer in self.named().items():
            buffer.rows = getattr(decisions, name).copy()
        for name, buffer in self.added.items():
            buffer.rows = decisions.added[name].copy()
        if self.kept:
            self.kept.set(decisions.kept)


@step
def _withhold(where: Flags, code: int, label: Out[Ints], reason: Out[Bytes]) -> None:
    if len(where) != len(label) or len(reason) != len(label):
        raise ValueError("`withhold` takes a flag for each decision")
    for i in range(len(where)):
        is_withheld = where[i] & (label[i] >= 0)
        reason[i] = code if is_withheld else reason[i]
        label[i] = -1 if is_withheld else label[i]


@step
def _drops_any(wanted: Flags, label: Ints, results: Grows[Longs]) -> bool:
    """Also lists the places of those that stay."""
    if len(wanted) != len(label):
        raise ValueError("`keep` takes a flag for each decision")
    places = resized(results, len(wanted))
    count = 0
    for i in range(len(wanted)):
        places[count] = i
        count += 1 if wanted[i] else 0
    resized(results, count)
    return count < len(wanted)


@step
def _keep_places(places: Longs, wanted: Flags, buffer: Grows[RowBytes]) -> None:
    if len(rows_of(buffer)) != len(wanted):
        raise ValueError("before `keep`, each column should have a row for each decision")
    rows = resized(buffer, len(wanted))
    for to in range(len(places)):
        move_row(rows, to, rows, places[to])
    resized(buffer, len(places))


@step
def _mean_scores(
    scores: Doubles2, frames: Longs, classes: Ints, log_prior: Doubles, summed: bool, results: Grows[Doubles]
) -> None:
    if len(classes) != len(scores) or len(frames) != len(scores):
        raise ValueError("`add_mean_scores` takes a class for each decision")
    means = resized(results, len(classes))
    for i in range(len(classes)):
        c = classes[i]
        score = scores[i, c] - log_prior[c] if 0 <= c < len(log_prior) else np.nan
        means[i] = score / max(frames[i], 1) if summed else score
