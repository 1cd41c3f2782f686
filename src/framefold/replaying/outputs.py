"""Where a replay's decisions and rejected rows go: a file that appears whole, or one that grows and can be resumed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from framefold import FileError
from framefold._support.atomic import written_whole
from framefold.io.writing import APPENDABLE, writer
from framefold.replaying.bookmarks import START_AGAIN
from framefold.replaying.fingerprints import edge_hash
from framefold.replaying.position import OutputMark


class AtomicOutput:
    """Nothing is at `path`, or what was there stays, until `finish`."""

    def __init__(self, path: Path, format: str) -> None:
        self._draft = ExitStack()
        self._writer = writer(self._draft.enter_context(written_whole(path)), format)

    def write(self, batch: pa.RecordBatch) -> None:
        try:
            self._writer.write(batch)
        except OSError:
            with self._draft:  # it turns the error into one that names the file
                raise

    def finish(self) -> None:
        with self._draft:
            self._writer.close()

    def close(self) -> None:
        """Delete an unfinished draft.

        The draft is left by raising a stand-in error. The real error is kept from it, as it would report that as a
        failure to write its own file.
        """
        with suppress(InterruptedError, FileError), self._draft:
            raise InterruptedError


class GrowingOutput(ExitStack):
    """Each batch is in the file once it is written. A format with a footer grows as an Arrow stream in `spool`."""

    def __init__(self, path: Path, format: str, spool: Path, mark: OutputMark | None = None) -> None:
        super().__init__()
        self._path = path
        self._format = format
        self._growing = path if format in APPENDABLE else spool
        self._growing_format = format if format in APPENDABLE else "arrows"
        self._length = mark.length if mark else 0
        self._file: BinaryIO | None = None
        if mark and not (self._growing.is_file() and self._read_mark() == mark):
            raise FileError(f"{self._growing}: it is not the output that the checkpoint left. {START_AGAIN}")

    def write(self, batch: pa.RecordBatch) -> None:
        with self._opened() as file:
            writer(file, self._growing_format, begun=self._length > 0).write(batch)
            self._length = file.tell()

    def mark(self) -> OutputMark | None:
        """What to resume from, once all that was written is on the disk."""
        if not self._length:
            return None
        with self._opened() as file:
            os.fsync(file.fileno())
        return self._read_mark()

    def finish(self) -> None:
        with self._opened() as file:
            writer(file, self._growing_format, begun=self._length > 0).close()
        if self._growing != self._path:
            with closing(AtomicOutput(self._path, self._format)) as output, pa.OSFile(str(self._growing)) as spool:
                batches = pa.ipc.open_stream(spool)
                output.write(pa.RecordBatch.from_pylist([], batches.schema))
                for batch in batches:
                    output.write(batch)
                output.finish()

    def _read_mark(self) -> OutputMark:
        with self._growing.open("rb") as file:
            return OutputMark(self._length, edge_hash(file, self._length))

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        """The file, which is not touched until it is needed. If the disk fills, it ends at the last whole batch."""
        try:
            if self._file is None:
                self._file = self.enter_context(self._growing.open("ab"))
                self._file.truncate(self._length)
                self._file.seek(self._length)
            yield self._file
        except OSError as error:
            with suppress(OSError):
                self.close()
            with suppress(OSError):
                os.truncate(self._growing, self._length)
            raise FileError(
                f"{self._growing}: cannot write: {error.strerror}. Check the folder and its space."
            ) from None
