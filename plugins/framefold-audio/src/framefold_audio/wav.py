"""WAV files whose header has the wrong length. libsndfile would read them short without complaint.

A recorder writes the lengths last, or now and then. If it is killed, they are 0 or too small.
"""

import os
from typing import BinaryIO, Literal, NamedTuple

_OPEN_ENDED = 0x7FFF_0000  # a recorder that writes to a pipe declares a length of about 2 or 4 GB
_FIRST_CHUNK = 12
_RF64_LENGTH_AT = 28  # RF64 keeps the length of its samples in its first chunk, in 8 bytes
_MOST_CHUNKS = 1000
_MOST_PADDING = 4096
_TAGS = (b"ID3", b"TAG", b"APETAGEX")


class _Samples(NamedTuple):
    start: int
    length: int
    """In bytes, as the header has it."""
    length_field: slice
    """Where the header has it."""


def with_true_length(file: BinaryIO) -> "BinaryIO | _Patched":
    """The file, as if its header had been finished. Raises ValueError if it is cut short. Other formats pass."""
    size = file.seek(0, os.SEEK_END)
    magic = _read(file, 0, 4)
    order: Literal["big", "little"] = "big" if magic == b"RIFX" else "little"
    samples = _find_samples(file, magic, order) if magic in (b"RIFF", b"RIFX", b"RF64") else None
    is_unfinished = samples is not None and _more_samples_follow(file, samples, size, order)
    file.seek(0)
    if samples is None:
        return file

    length = size - samples.start
    width = samples.length_field.stop - samples.length_field.start
    if samples.length > length and (width == 8 or samples.length < _OPEN_ENDED):
        raise ValueError(f"its header promises {samples.length:,} bytes of samples, and it has {length:,}")
    if not is_unfinished:
        return file
    if length >= 256**width:
        raise ValueError("it has more than the 4 GB that a WAV header can count. Convert it to FLAC or RF64")
    return _Patched(file, samples.length_field.start, length.to_bytes(width, order))


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)


def _find_samples(file: BinaryIO, magic: bytes, order: Literal["big", "little"]) -> _Samples | None:
    at = _FIRST_CHUNK
    for _ in range(_MOST_CHUNKS):
        header = _read(file, at, 8)
        if len(header) < 8:
            break
        length = int.from_bytes(header[4:], order)
        if header.startswith(b"data") and magic == b"RF64":
            length = int.from_bytes(_read(file, _RF64_LENGTH_AT, 8), order)
            return _Samples(at + 8, length, slice(_RF64_LENGTH_AT, _RF64_LENGTH_AT + 8))
        if header.startswith(b"data"):
            return _Samples(at + 8, length, slice(at + 4, at + 8))
        at += 8 + length + length % 2
    return None


def _more_samples_follow(file: BinaryIO, samples: _Samples, size: int, order: Literal["big", "little"]) -> bool:
    """Whether the declared samples are followed by something other than padding, a tag or another chunk."""
    end = samples.start + samples.length
    if end >= size:
        return False
    rest = _read(file, end, _MOST_PADDING + 1)
    if len(rest) <= _MOST_PADDING and not any(rest):
        return False
    if samples.length % 2 and not rest[0]:  # chunks start on even bytes, though some writers forget
        rest = rest[1:]
    is_named = all(0x20 <= byte < 0x7F for byte in rest[:4])
    is_chunk = is_named and len(rest) >= 8 and end + 8 + int.from_bytes(rest[4:8], order) <= size
    return not is_chunk and not rest.startswith(_TAGS)


class _Patched:
    """A file that is read as if some of its bytes were others."""

    def __init__(self, file: BinaryIO, at: int, patch: bytes) -> None:
        self._file = file
        self._patch = dict(enumerate(patch, at))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def read(self, size: int = -1) -> bytes:
        start = self._file.tell()
        data = bytearray(self._file.read(size))
        for at, byte in self._patch.items():
            if start <= at < start + len(data):
                data[at - start] = byte
        return bytes(data)
