"""A file of JSON Lines in the place of a topic."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from framefold.errors import FileError
from framefold.parts import Outgoing, Sink, Transport


class File(Transport):
    """A file of JSON Lines, for decisions or dead letters."""

    kind = "file"
    carries_bytes = False

    def sink(self, name: str) -> Sink:
        return _FileSink(Path(self.address.topic))


class _FileSink(Sink):
    """The file is opened for each batch, so it can be rotated by renaming it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise FileError(f"{path}: expected a URL, or a file in a folder that exists. Check the path.")

    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        if messages:
            try:
                with self._path.open("a+b") as file:
                    file.seek(max(file.tell() - 1, 0))
                    torn = file.read(1) not in (b"", b"\n")  # a crash cut that line, and it is being sent again
                    file.write(b"\n" * torn + b"".join([message.payload + b"\n" for message in messages]))
                    file.flush()
                    os.fsync(file.fileno())
            except OSError as error:
                raise FileError(f"{self._path}: cannot write: {error.strerror}. Check the folder's space.") from None
        return {}
