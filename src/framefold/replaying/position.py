"""What a checkpoint holds beside the stream's state: the job, and how far the logs and the outputs have got."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from framefold.replaying.fingerprints import FileStatus, Fingerprint


@dataclass(frozen=True)
class Bookmark:
    """How much of one file has been replayed."""

    path: str
    """Where it was last seen."""
    status: FileStatus
    """While the file still has this status, it has nothing new and need not be opened."""
    content: Fingerprint
    """Of the bytes as they were read, so what was written later is never taken for read."""
    rows: int | None
    """None if it is not known, as for the finished files in a checkpoint of format 1."""
    state: Literal["reading", "waiting", "finished"]
    """`waiting` is at the end of a followed file, where the reader may still hold half a line."""
    took_open_line: bool = False
    """Whether the last row came from a line that had no line ending."""
    gone: bool = False
    """Whether the file is no longer among the logs."""
    first_name: str | None = None
    """What it was called when it was begun. As a key, it keeps that name however it is named later."""


@dataclass(frozen=True)
class LogPosition:
    bookmarks: tuple[Bookmark, ...] = ()
    """In the order in which their files were begun."""
    older_rotations: tuple[str, ...] | None = None
    """Hashes of the files that had been rotated away from a named log before the replay began. They are not read."""
    sorted_rows: int | None = None
    """In a sorted replay, how many rows have been replayed. The bookmarks are then those of the whole input."""


@dataclass(frozen=True)
class OutputMark:
    """How much of an output belongs to the checkpoint."""

    length: int
    edges: str


@dataclass(frozen=True)
class OutputFile:
    path: str
    format: str


class Job(BaseModel):
    """What must stay the same for a replay to be resumed."""

    model: str
    window: dict[str, Any]
    log: dict[str, Any]
    sort: bool
    since: int | None
    until: int | None
    outputs: dict[str, OutputFile]
    transforms: list[dict[str, Any]] = []
    decision: dict[str, Any] = {}
    regrouping: dict[str, Any] = {}


class Position(BaseModel):
    """The `position` of a checkpoint's snapshot."""

    format: Literal[2] = 2
    job: Job
    logs: LogPosition = LogPosition()
    rows: int = 0
    decisions: int = 0
    rejected: int = 0
    outputs: dict[str, OutputMark | None] = {}
