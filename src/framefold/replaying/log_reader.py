"""Reading the files of some logs once, from the start to the end."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from framefold import FileError
from framefold.io.logs.finding import Location, MissingLog
from framefold.io.logs.reading import Reading
from framefold.io.logs.rotation import LogName
from framefold.pipeline.replay import LogBatch
from framefold.replaying.closing import WatchedPipe
from framefold.replaying.fingerprints import FileStatus
from framefold.replaying.position import LogPosition

PathLike: TypeAlias = str | os.PathLike[str]


class PositionedBatch(NamedTuple):
    batch: LogBatch
    position: LogPosition | None = None
    """Where to resume after this batch, if a replay can be resumed there."""
    from_open_line: bool = False
    """Whether it comes from the very end of the logs, and that has no line ending."""


class LogReader:
    """Reads the files of some logs in order. `outputs` are the files that the replay writes, which must not be logs."""

    def __init__(
        self, reading: Reading, logs: Sequence[PathLike], outputs: Sequence[Path] = (), *, may_be_empty: bool = False
    ) -> None:
        self.reading = reading
        self.logs = logs
        self._outputs = {str(output.resolve()) for output in outputs}
        self._may_be_empty = may_be_empty
        self.files = [file for log in logs for file in self._find_at_start(log)]
        self.pipes = [file for file in self.files if file.is_pipe]
        self.total_bytes = 0 if self.pipes else sum(map(_size, self.files))
        self.earlier_bytes = 0
        """The size of the files before the one that is being read."""

    def find(self, log: PathLike) -> list[Location]:
        files = self.reading.find(log, may_be_empty=self._may_be_empty)
        for file, path in zip(files, whole_paths(files), strict=True):
            if path in self._outputs:
                raise FileError(f"{file.name}: this is both a log and an output. Write the output somewhere else.")
        return files

    def _find_at_start(self, log: PathLike) -> list[Location]:
        try:
            return self.find(log)
        except MissingLog:
            path = Path(os.path.expanduser(log))  # noqa: PTH111 (Path's own fails on an unknown user)
            is_rotated = any(LogName.parse(file.name).live == path.name for file in path.parent.glob("*"))
            if self._may_be_empty and is_rotated:  # the logger has not made the next file yet
                return []
            raise

    def batches(self, on_idle: Callable[[], None] | None = None) -> Iterator[PositionedBatch]:
        """`on_idle` is called again and again while a pipe has nothing new."""
        self.earlier_bytes = 0
        for file in self.files:
            size = _size(file) if self.total_bytes else 0
            with WatchedPipe(file, on_idle) if on_idle and file in self.pipes else nullcontext() as opened:
                for span in self.reading.spans(file, opened):
                    yield PositionedBatch(LogBatch.of(span.chunk, span.errors))
            self.earlier_bytes += size

    def share_read(self) -> float | None:
        """None where the size of the logs is not known."""
        if not self.total_bytes or self.reading.current is None:
            return None
        return min((self.earlier_bytes + self.reading.current.bytes_read()) / self.total_bytes, 1.0)


def whole_paths(files: Iterable[Location]) -> Iterator[str]:
    """Each file's path with links resolved, or its URI. A folder is resolved once, as that is slow."""
    resolved = cache(os.path.realpath)
    for file in files:
        if file.system is not None or file.path is None:
            yield file.name
        elif os.path.islink(file.path):  # noqa: PTH114
            yield resolved(file.path)
        else:
            folder, name = os.path.split(file.path)
            yield os.path.join(resolved(folder), name)  # noqa: PTH118


def _size(file: Location) -> int:
    try:
        return FileStatus.at(file).size
    except OSError:  # reading it will say why
        return 0
