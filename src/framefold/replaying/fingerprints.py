"""Knowing a file by its content, which survives the renaming, copying and compression that rotation does."""

import lzma
import os
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from framefold.io.logs.files import decompressor
from framefold.io.logs.finding import Location

EDGE_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 21
_HEAD_LINES = (2, 4, 8, 16, 32, 64)
"""The first line is left out, as files that have nothing else in common share a header."""


@dataclass(frozen=True)
class FileStatus:
    size: int
    modified_ns: int
    inode: int = 0
    """0 where it is not known, as in an object store."""

    @classmethod
    def of(cls, status: os.stat_result) -> "FileStatus":
        return cls(status.st_size, status.st_mtime_ns, status.st_ino)

    @classmethod
    def at(cls, location: Location) -> "FileStatus":
        if location.system is None:
            return cls.of(os.stat(location.path or ""))  # noqa: PTH116 (quicker, for each of many files)
        info = location.system.get_file_info(location.path)
        return cls(info.size or 0, info.mtime_ns or 0)


@dataclass(frozen=True)
class Fingerprint:
    """Hashes of the first `length` bytes of a file, after decompression."""

    length: int
    edges: str
    """Of the first and the last 64 kB."""
    digest: str | None = None
    """Of all the bytes, if they were read in order. A Parquet file's are not."""
    heads: tuple[str, ...] = ()
    """Of the first 2, 4, 8 and more lines."""

    def shares_head(self, heads: tuple[str, ...]) -> bool:
        """Whether another file has the same first lines, as far as both go."""
        common = min(len(self.heads), len(heads))
        return common > 0 and self.heads[:common] == heads[:common]


class Hasher:
    """Makes the fingerprint of the bytes that it is given."""

    def __init__(self) -> None:
        self.length = 0
        self.start = b""
        self.end = b""
        self._digest = xxhash.xxh3_64()
        self._fingerprint: Fingerprint | None = None

    def update(self, data: bytes) -> None:
        self.length += len(data)
        self.start += data[: EDGE_BYTES - len(self.start)]
        self.end = (self.end + data[-EDGE_BYTES:])[-EDGE_BYTES:]
        self._digest.update(data)
        self._fingerprint = None

    def fingerprint(self) -> Fingerprint:
        if self._fingerprint is None:
            edges = hash_of(self.start + self.end)
            self._fingerprint = Fingerprint(self.length, edges, self._digest.hexdigest(), head_hashes(self.start))
        return self._fingerprint


class Content(ExitStack):
    """A file's bytes, decompressed."""

    def __init__(self, location: Location) -> None:
        super().__init__()
        if location.system is None:
            self.file = self.enter_context(Path(location.path or "").open("rb", buffering=0))  # noqa: SIM115
        else:
            self.file = self.enter_context(location.system.open_input_file(location.path))
        decompress = decompressor(self.file.read(16))
        self.file.seek(0)
        self.is_compressed = decompress is not None
        self.damage: Exception | None = None
        """What stopped decompression. A file that is still being written looks damaged."""
        self._stream: Any = decompress(self.file) if decompress else self.file

    def read(self, size: int) -> bytes:
        """Fewer bytes only at the end, or at damage."""
        if not self.is_compressed:
            return bytes(self.file.read(size))
        # A plain `read` would drop what it had decompressed when it met the damage.
        read_some = getattr(self._stream, "read1", self._stream.read)
        blocks = []
        try:
            while size and self.damage is None and (block := read_some(size)):
                blocks.append(block)
                size -= len(block)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            self.damage = error
        return b"".join(blocks)

    def fingerprint(self, length: int) -> Fingerprint:
        """Reads the next `length` bytes, or as many as there are."""
        hasher = Hasher()
        while block := self.read(min(_BLOCK_BYTES, length - hasher.length)):
            hasher.update(block)
        return hasher.fingerprint()


def first_bytes(location: Location) -> bytes:
    with Content(location) as content:
        return content.read(EDGE_BYTES)


def is_empty(location: Location) -> bool:
    with Content(location) as content:
        return not content.read(1) and content.damage is None


def edge_hash(file: BinaryIO, length: int) -> str:
    """`Fingerprint.edges` of a file as it is stored, without reading what lies between them."""
    size = min(length, EDGE_BYTES)
    file.seek(0)
    start = file.read(size)
    file.seek(length - size)
    return hash_of(start + file.read(size))


def head_hashes(start: bytes) -> tuple[str, ...]:
    whole_lines = start.split(b"\n", _HEAD_LINES[-1])[:-1]
    return tuple(hash_of(b"\n".join(whole_lines[:count])) for count in _HEAD_LINES if count <= len(whole_lines))


def hash_of(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)
