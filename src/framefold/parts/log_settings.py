"""The `[log]` table of a recipe."""

import codecs
import re
import zoneinfo
from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, field_validator

from framefold._support.pattern_syntax import MOST_PATTERN, group_names
from framefold.parts.base import Settings
from framefold.parts.by_kind import ByKind
from framefold.parts.reader import Reader


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


PathPattern = Annotated[str, AfterValidator(_compiles)]


class Spelling(Settings):
    """How numbers and dates are written, which settles the cells that can be read two ways."""

    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    thousands: bool = False
    """Whether the other mark stands between thousands."""
    first_in_dates: Literal["day", "month"] | None = None
    """What 03 is in 03/04/2026."""


class Learnt(Spelling):
    """What `fit` worked out from its log, so that a cell means the same in a message. Each fit replaces it."""

    dated: bool = False
    """Whether times were dates of this century, so that a date counted in another unit is a fault."""
    sentinels: tuple[float, ...] = ()
    """The numbers that stand for a missing reading."""
    real_down_to: dict[str, float] = Field(default_factory=dict)
    """For each column whose readings came near a sentinel, the lowest sentinel that is a real reading there."""
    path_columns: tuple[str, ...] = ()
    """The columns of the key, the group and `keep` that files' paths gave. Rows that have no file may lack them."""
    time_half: str | None = None
    """Where a date and a time of day were in two columns, the one that `input.time` does not name."""
    text_files_only: bool = False
    """Set in models of format 1: only CSV and JSON Lines are trimmed and read by these settings."""


class Log(Settings):
    """How to read files and cells, where that cannot be told from the data."""

    format: str | None = None
    """The reader for text files, and others that have no signature: csv, jsonl, json, lines, fasttext, series, xlsx,
    or a plugin's. By default the file's name and first lines tell."""
    delimiter: Annotated[str, Field(pattern=r"^([\t -!#-~]|spaces|aligned)$")] | None = None
    """What parts the fields of a CSV file: a character, "spaces" for any run of them, or "aligned" for two or more.
    By default it is found from the file."""
    skip: NonNegativeInt | None = None
    """How many lines come before the header of a CSV file, or before its rows if it has none. By default it is found
    from the file."""
    columns: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """A name for each column of a file that has no header, in order. By default column_1, column_2 and so on."""
    time_columns: Annotated[tuple[str, ...], Field(min_length=2)] | None = None
    """The columns of a CSV file that make `input.time` when joined with spaces. A date and a time of day are found
    with no setting."""
    short_rows: Literal["filled"] | None = None
    """Set it if rows of a CSV file leave out their last fields when those are empty. By default only remarks may be
    left out, and columns that the first row has nothing in."""
    line_prefix: Annotated[str, Field(min_length=1, max_length=MOST_PATTERN)] | None = None
    """For the log of a program: a pattern, in RE2's syntax, for the start of each entry. The file is read as `lines`,
    and a line that starts otherwise, as those of a stack trace do, is given the latest prefix."""
    missing: tuple[str, ...] | None = None
    """Words that stand for a missing reading, beside the usual ones such as NA."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only if the numbers leave it open, as 1,234 does."""
    encoding: str | None = None
    """The encoding of text files. By default UTF-8. A byte-order mark at the start of a file overrules it."""
    time_format: str | None = None
    """How times are spelt, as for strptime: "%d/%m/%Y %H:%M:%S". Needed only if they leave it open."""
    year_from: Annotated[date, Field(ge=date(1970, 1, 1), le=date(2200, 1, 1), strict=False)] | None = None
    """Times that have no year, as in syslog, start within twelve months of this date. Later years follow."""
    timezone: str | None = None
    """Where times that have no offset were written, such as "Europe/Paris". By default they count as UTC."""
    sentinels: tuple[float, ...] | None = None
    """Numbers that stand for a missing reading, or [] for none. By default `fit` takes well-known ones, such as
    -9999, in the columns whose other readings are far from them."""
    label_case: Literal["matters", "ignored"] | None = None
    """Whether Busy and busy are two classes or one. Needed only if labels differ in nothing else."""
    path_pattern: PathPattern | None = None
    """A regular expression to find in each file's path. Each named group is a column of the file's rows."""
    ignore: tuple[Annotated[str, Field(pattern=r"[^./]")], ...] = ()
    """Files among the logs that are not logs, as globs for the ends of their paths: "meta/*", "notes.csv"."""
    sensors: tuple[str, ...] = ()
    """Where a recording is a folder with a file for each sensor, their names without the suffix. Their rows are merged
    by time, and `x` in Gyroscope.csv is the column `Gyroscope.x`. Other files are passed over."""
    sort: bool = False
    """Whether `fit`, `update`, `evaluate`, `replay` and `compare` put a log in time order first, as with `--sort`.
    Streams, and replays of what may have no end, take rows as they come."""
    readers: tuple[Annotated[Reader, ByKind()], ...] = ()
    """Settings for the readers of plugins, each a table with its `kind`."""
    learnt: Learnt = Learnt()
    """What `fit` worked out from its log, so that a cell means the same in a message. Each fit replaces it."""

    @property
    def spelling(self) -> Spelling:
        """What is set, or else what was learnt."""
        return self.learnt.model_copy(update={"decimal": self.decimal, "thousands": True} if self.decimal else {})

    @field_validator("delimiter", mode="before")
    @classmethod
    def _spelt_tab(cls, delimiter: object) -> object:
        return "\t" if delimiter in ("\\t", "tab") else delimiter

    @field_validator("line_prefix")
    @classmethod
    def _check_line_prefix(cls, pattern: str | None) -> str | None:
        if pattern:
            group_names(pattern)
        return pattern

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            codecs.encode("", name or "utf-8").decode(name or "utf-8")
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f'no encoding "{name}". Give a name such as "utf-8" or "cp1250"') from None
        return name

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str | None) -> str | None:
        try:
            return name and zoneinfo.ZoneInfo(name).key
        except (LookupError, ValueError, OSError):
            raise ValueError(f'no time zone "{name}". Give a name such as "Europe/Paris"') from None
