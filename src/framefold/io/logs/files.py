"""One file of a log, opened: on a disk, behind a URI or in a pipe, compressed or not."""

import bz2
import io
import lzma
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from framefold.errors import DataError
from framefold.io.cells.messages import UNDECODED
from framefold.io.column_names import matched
from framefold.io.logs.finding import Location
from framefold.io.logs.gunzipping import Gunzipping
from framefold.io.logs.path_columns import PathColumns, beside
from framefold.io.logs.text import SET_ENCODING, Text
from framefold.parts import LogFile
from framefold.parts.columns import Need
from framefold.parts.log_settings import Log

_UNPACKERS: dict[bytes | tuple[bytes, ...], Callable[[Any], Any]] = {
    b"\x1f\x8b": Gunzipping,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    b"\xfd7zXZ\0": lzma.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
}
_BUFFER_BYTES = 1 << 21


def decompressor(start: bytes) -> Callable[[Any], Any] | None:
    """What opens a file that begins so, if it is compressed."""
    return next((unpack for signature, unpack in _UNPACKERS.items() if start.startswith(signature)), None)


class File(ExitStack):
    """The `LogFile` that readers get. It reads from `opened`, if the caller has opened the file itself."""

    def __init__(
        self, location: Location, needs: Mapping[str, Need] | None, settings: Log, opened: io.RawIOBase | None
    ) -> None:
        super().__init__()
        self.location, self.name, self.needs, self.settings = location, location.name, needs, settings
        self.path_columns: PathColumns = {}
        self.time_half: str | None = None
        self.is_pipe = location.is_pipe
        self._raw = opened or self._open()
        self._stream: io.BufferedReader = io.BufferedReader(_Arriving(self._raw), _BUFFER_BYTES)
        unpack = decompressor(self.begins())
        self._plain = unpack is None
        if unpack:
            self._stream = io.BufferedReader(unpack(self._stream), _BUFFER_BYTES)

    def _open(self) -> Any:
        _, path, system = self.location
        if path is None:
            return sys.stdin.buffer
        return self.enter_context(system.open_input_file(path) if system else Path(path).open("rb", buffering=0))

    def note_half(self, column: str) -> None:
        self.time_half = column

    def begins(self) -> bytes:
        """The first bytes, which are still there to read."""
        return self._stream.peek(8)

    def bytes_read(self) -> int:
        """About how far reading has got, where that is known."""
        with suppress(OSError, ValueError):  # a pipe, or closed since
            return int(self._raw.tell())
        return 0

    def stream(self) -> io.BufferedReader:
        return self._stream

    def lines(self) -> Iterator[list[str]]:
        for block in Text.of(self).blocks():
            if UNDECODED.encode() in block:
                raise DataError(f"expected text in one encoding. {SET_ENCODING}")
            yield [line.decode() for line in block.splitlines()]

    def seekable(self) -> Any:
        if self._plain and self.location.path is not None and self._raw.seekable():
            self._raw.seek(0)
            return self._raw
        copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self._stream, copy)
        copy.seek(0)
        return copy

    def pick(self, columns: Sequence[str]) -> list[str]:
        if self.needs is None:
            return list(matched([name for name in columns if name], None))
        offered = [*columns, *beside(columns, self.path_columns)]
        places = [place for place in matched(offered, self.needs).values() if place < len(columns)]
        return [columns[place] for place in places] or list(columns[:1])  # some column must count the rows


class WithSettings:
    """A file as it is read under other settings."""

    def __init__(self, file: LogFile, **changes: object) -> None:
        self.name, self.needs, self.settings = file.name, file.needs, file.settings.model_copy(update=changes)
        self.stream, self.seekable, self.pick = file.stream, file.seekable, file.pick
        self.lines, self.note_half = file.lines, file.note_half


class _Arriving(io.RawIOBase):
    """Gives what has arrived, without waiting for a full buffer, so that a slow pipe's rows are not held back."""

    def __init__(self, source: Any) -> None:
        self._read = getattr(source, "readinto1", source.readinto)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return int(self._read(buffer))
