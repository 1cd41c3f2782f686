"""A pipe whose start can be looked at before it is read."""

import io
import os
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from framefold.io.logs.finding import STANDARD_INPUT, Location

_BYTES_IN_MEMORY = 16 << 20


class RewindablePipe(io.RawIOBase):
    """It keeps a copy of what it gives, until it is rewound for the last time."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._files = ExitStack()
        self._copy = self._files.enter_context(tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY))  # noqa: SIM115
        self._keeps = True

    @classmethod
    def named(cls, log: str | os.PathLike[str]) -> "RewindablePipe | None":
        """None if the log is no pipe."""
        name = os.fspath(log)
        location = Location(STANDARD_INPUT, None) if name == "-" else Location(name, name)
        return cls(location) if location.is_pipe and not os.path.isdir(name) else None  # noqa: PTH112

    def from_start(self, is_last: bool = False) -> "RewindablePipe":
        self._copy.seek(0)
        self._keeps = not is_last
        return self

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._copy.readinto(buffer):
            return size
        size = self._pipe.readinto1(buffer)
        if self._keeps:
            self._copy.write(buffer[:size])
        return int(size)

    def close(self) -> None:
        self._files.close()
        super().close()

    @cached_property
    def _pipe(self) -> Any:
        path = self.location.path
        return sys.stdin.buffer if path is None else self._files.enter_context(Path(path).open("rb"))
