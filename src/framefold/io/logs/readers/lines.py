"""Plain text, a document to a line."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import RowError
from framefold.io.cells.messages import UNDECODED, shown
from framefold.io.logs.chunks import MOST_ROWS
from framefold.io.logs.readers.prefixes import with_prefixes
from framefold.io.logs.text import SET_ENCODING, Text
from framefold.parts import LogFile, Reader

_UNDECODED = UNDECODED.encode()
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")


class Lines(Reader):
    """Each line is a row, even an empty one, so that the n-th decision is about the n-th line."""

    kind = "lines"
    suffixes = (".txt", ".log")

    def read(self, file: LogFile) -> Iterator[dict[str, pa.Array] | RowError]:
        name = text_column(file)
        prefix = file.settings.line_prefix
        for lines in with_prefixes(_lines_of_program(file), prefix) if prefix else lines_of(file):
            yield lines if isinstance(lines, RowError) else {name: lines}


def text_column(file: LogFile) -> str:
    """What the recipe calls the text of a line."""
    return next((name for name, need in (file.needs or {}).items() if need.is_feature), "text")


def lines_of(file: LogFile) -> Iterator[pa.Array | RowError]:
    yield _column(b"")
    for block in Text.of(file).blocks():
        lines, start = _column(block), 0
        undecoded = pc.indices_nonzero(pc.match_substring(lines, UNDECODED)).to_pylist() if _UNDECODED in block else []
        for number in undecoded:
            yield lines[start:number]
            found = shown(lines[number].as_py())
            yield RowError(0, "bad_value", f'expected text in one encoding, found "{found}". {SET_ENCODING}')
            start = number + 1
        yield lines[start:]


def as_plain_text(block: bytes) -> bytes:
    """A program logs whatever bytes it is sent, and may colour its lines for a terminal. Neither spoils a line."""
    if b"\x1b" in block:
        block = _COLOUR.sub(b"", block)
    return block if block.isascii() else block.replace(_UNDECODED, "\ufffd".encode())


def _lines_of_program(file: LogFile) -> Iterator[pa.Array]:
    for block in Text.of(file).blocks():
        lines = _column(as_plain_text(block))
        for start in range(0, len(lines), MOST_ROWS):
            yield lines[start : start + MOST_ROWS]


def _column(block: bytes) -> pa.Array:
    if b"\r" in block or not block.endswith(b"\n"):
        return pa.array(block.splitlines(), pa.binary()).view(pa.string())
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    offsets = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
    return pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(block.replace(b"\n", b"")))
