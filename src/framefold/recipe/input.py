"""The `[input]` table of a recipe."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, NonNegativeInt, PositiveFloat, model_validator

from framefold.parts import Settings

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: (names,) if isinstance(names, str) else names, str | tuple[str, ...])
]
DECISION_COLUMNS = (
    *("key", "start_row", "end_row", "start_frame", "end_frame", "start_time", "end_time", "frames", "complete"),
    *("label", "reason", "confidence", "probabilities", "scores", "vector", "start_char", "end_char"),
)
"""The columns that decisions may have already, which a kept column therefore cannot be called."""
SECONDS_COLUMNS = {"start_seconds": "start_time", "end_seconds": "end_time"}
"""The columns that `elapsed` adds to decisions, each with the column of times that it gives in seconds."""


class Input(Settings):
    """The columns that are not features."""

    key: Names = ()
    """The column, or columns, that tell streams apart. Without it the log is one stream."""
    time: str | None = None
    """The column of event times."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """What times that are bare numbers count, since 1970."""
    elapsed: bool = False
    """Whether times count from the start of a recording. Decisions then also have `start_seconds` and `end_seconds`."""
    label: str | None = None
    """The column of true classes, read by fit and evaluate only. Null means not annotated."""
    group: Names = ()
    """The columns whose values are never on both sides of a split. By default the key."""
    keep: Names = ()
    """Columns copied to each decision from its last row."""
    serial: str | None = None
    """A number that rises with each row of a key. It breaks ties in time and marks repeats."""
    consecutive: bool | None = None
    """Whether the serial rises by one, so that a skipped number is counted as a gap. By default, `fit` sees whether it
    did in training."""
    max_missing: NonNegativeInt = 8
    """With `consecutive`, the most rows that may be missing at once within a run. A longer gap starts a new run."""
    end: str | None = None
    """A flag that closes its key after its row."""
    burst: bool | Names = False
    """The list columns that run along time, a sample to an item; true for all that the frames read."""
    sample_rate: PositiveFloat | None = None
    """Samples a second within a burst. The row's time is that of its first sample."""
    slow_columns: Literal["once", "every_sample"] = "once"
    """With `burst`, for a branch that reads no burst column: one frame for each message, or one for each sample."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.elapsed and not self.time:
            raise ValueError("elapsed is about the time, and there is none. Set time, or remove elapsed")
        if self.elapsed and (clashes := [name for name in self.keep if name in SECONDS_COLUMNS]):
            raise ValueError(f'keep names "{clashes[0]}", which elapsed gives decisions. Rename the column')
        if len(set(self.key)) < len(self.key):
            raise ValueError("key names a column twice. Name each once")
        if self.consecutive and not self.serial:
            raise ValueError("consecutive is about the serial, and there is none. Set serial, or remove consecutive")
        if clashes := [name for name in self.keep if name in DECISION_COLUMNS]:
            raise ValueError(f'keep names "{clashes[0]}", which decisions have already. Rename the column')
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        single = (self.time, self.label, self.serial, self.end)
        return (*self.key, *self.group, *self.keep, *filter(None, single))
