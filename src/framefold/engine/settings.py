"""The `[window]` and `[limits]` tables of a recipe."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from framefold.parts import Settings
from framefold.parts.durations import Duration, Extent, Span, length

MOST_PANES = 10_000_000


class _Timing(Settings):
    kind: str
    lateness: Duration | None = None
    """A row this far behind its key's newest is still put in its place. Decisions wait as long."""
    max_gap: Span | None = None
    """A longer silence starts a new run."""
    reset: Span | None = None
    """A step back of more than this starts a new run, rather than being rejected."""
    any_label: str | int | bool | None = None
    """In `fit` and `evaluate`, a window in which any row has this label is of that class. The truth of any other is its
    commonest label."""

    @model_validator(mode="after")
    def _check_reset(self) -> Self:
        if self.reset and length(self.reset) < length(self.lateness):
            raise ValueError(f"reset ({self.reset}) is less than lateness ({self.lateness}). Raise it")
        return self

    @property
    def longest_gap(self) -> int:
        """The longest silence inside a run, in nanoseconds, or 0 for any."""
        return length(self.max_gap)

    def durations(self) -> list[str]:
        """The settings that need a time column."""
        return [name for name, value in self if isinstance(value, str) and name not in ("kind", "unit", "any_label")]


class Sliding(_Timing):
    """Windows of one size, a hop apart."""

    kind: Literal["sliding"] = "sliding"
    size: Extent
    """Rows (or frames) of one key, or a duration."""
    hop: Extent | None = None
    """How far apart windows start. By default the size, so that they do not overlap."""
    min_size: Extent | None = None
    """At the start of a run, decide on each hop from this size on, before the window is full."""
    unit: Literal["rows", "frames"] = "rows"
    """What a whole-number size counts."""

    @model_validator(mode="after")
    def _check_extents(self) -> Self:
        if len({type(extent) for extent in (self.size, self.hop, self.min_size) if extent is not None}) > 1:
            raise ValueError("size, hop and min_size must be all whole numbers or all durations")
        if isinstance(self.size, str) and self.unit == "frames":
            raise ValueError('unit = "frames" needs a whole-number size, not a duration')
        if length(self.min_size) > length(self.size):
            raise ValueError(f"min_size ({self.min_size}) is above size ({self.size}). Lower it")
        if length(self.size) // length(self.hop or self.size) > MOST_PANES:
            raise ValueError(f"size is over the limit of {MOST_PANES:,} hops. Raise hop")
        return self


class Sequence(_Timing):
    """All of a key's rows, until it is closed."""

    kind: Literal["sequence"] = "sequence"
    hop: Extent | None = None
    """Also give a growing decision this often."""
    unit: Literal["rows", "frames"] = "rows"
    """What a whole-number hop counts."""

    @model_validator(mode="after")
    def _check_unit(self) -> Self:
        if isinstance(self.hop, str) and self.unit == "frames":
            raise ValueError('unit = "frames" needs a whole-number hop, not a duration')
        return self


class Row(_Timing):
    """Each row, such as a document, alone."""

    kind: Literal["row"] = "row"


class Session(_Timing):
    """A key's rows until it falls silent."""

    kind: Literal["session"] = "session"
    gap: Span
    """A longer silence ends the session."""

    @property
    def longest_gap(self) -> int:
        return min(length(self.gap), length(self.max_gap or self.gap))


Window = Annotated[Sliding | Sequence | Row | Session, Field(discriminator="kind")]


ByteCount = Annotated[PositiveInt, AfterValidator(lambda count: min(count, 2**62))]  # so that a step can hold it


class Limits(Settings):
    """What one stream may hold. A row that would take it past a limit is refused."""

    keys: Annotated[int, Field(gt=0, lt=2**30)] = 10_000_000
    """Live keys."""
    state_bytes: ByteCount = 8 * 2**30
    """Bytes of state, over all keys."""
    buffered_rows: Annotated[int, Field(gt=0, lt=2**63)] = 10_000_000
    """Rows waiting for `lateness` to pass, over all keys."""
    remembered_rows: Annotated[int, Field(ge=64, le=2**20)] = 4096
    """How many of each key's latest rows are remembered, at up to 12 bytes each, so that a repeat of one is known. Only
    with `input.serial`."""
    row_bytes: ByteCount = 16 * 2**20
    """Bytes of text, or of a burst, in one row."""
    training_bytes: PositiveInt = 2**30
    """Bytes of rows that fit and evaluate hold. From a larger log they take a seeded sample of stretches."""
