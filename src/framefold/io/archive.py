"""The container of models and snapshots: a JSON header and plain arrays, versioned and checksummed.

    magic (8 bytes) | version (u32) | header length (u32) | header | arrays, each on 8 bytes | XXH3-128 of the rest

Numbers are little-endian. Nothing in it is code, or names any.
"""

import json
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from framefold.errors import FileError, PluginError
from framefold.io.migrations import models, snapshots
from framefold.parts import Array, Arrays

_PREAMBLE = struct.Struct("<8sII")
_CHECKSUM = 16
_MOST_AXES = 32
_UNSOUND = (FileError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""What code raises when it is given contents that no framefold wrote."""
STORABLE = "biuf"
"""The kinds of NumPy type that an archive holds."""


Migration = Callable[[dict[str, Any], Arrays], None]
"""Changes a header and its dict of arrays in place."""


class Format(NamedTuple):
    noun: str
    magic: bytes
    migrations: tuple[Migration, ...]
    """The first takes format 1 to format 2, and so on."""
    remedy: str

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def pack(self, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> list[Any]:
        """The archive as buffers to be joined or written in turn. The last is the checksum."""
        plain = {name: np.require(array, array.dtype.newbyteorder("<"), ("C",)) for name, array in arrays.items()}
        index = {name: [array.dtype.str, array.shape] for name, array in plain.items()}
        text = json.dumps({**header, "arrays": index}, allow_nan=False).encode()
        text += b" " * (-len(text) % 8)
        buffers: list[Any] = [_PREAMBLE.pack(self.magic, self.version, len(text)), text]
        for array in plain.values():
            buffers += [array.reshape(-1).view(np.uint8), bytes(-array.nbytes % 8)]
        checksum = xxhash.xxh3_128()
        for buffer in buffers:
            checksum.update(buffer)
        return [*buffers, checksum.digest()]

    def contents(self, path: Path) -> bytes:
        """A file's bytes, for `opened`."""
        try:
            with path.open("rb") as file:
                start = file.read(len(self.magic))  # so that a huge log given by mistake is refused unread
                return start + file.read() if start == self.magic else start
        except OSError as error:
            raise FileError(f"{path}: cannot read the {self.noun}: {error.strerror}. Check the path.") from None

    @contextmanager
    def opened(self, data: bytes, place: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
        """Give the header and the read-only arrays. An error within the `with` block is blamed on the contents."""
        view = memoryview(data)
        if view[:8] != self.magic:
            raise FileError(f"{place}: not a framefold {self.noun}. {self.remedy}")
        if len(view) < _PREAMBLE.size + _CHECKSUM or xxhash.xxh3_128_digest(view[:-_CHECKSUM]) != view[-_CHECKSUM:]:
            raise FileError(f"{place}: the {self.noun} is damaged or cut short (its checksum fails). {self.remedy}")
        _, version, length = _PREAMBLE.unpack_from(view)
        if not 1 <= version <= self.version:
            raise FileError(
                f"{place}: the {self.noun} has format {version}, and this framefold reads up to {self.version}. "
                "Upgrade framefold."
            )
        try:
            header_end = _PREAMBLE.size + length
            header = json.loads(bytes(view[_PREAMBLE.size : header_end]))
            arrays = _arrays(header.pop("arrays"), view[header_end:-_CHECKSUM])
            for migrate in self.migrations[version - 1 :]:
                migrate(header, arrays)
            yield header, arrays
        except PluginError as error:
            raise PluginError(f"{place}: {error}") from error
        except _UNSOUND as error:
            raise FileError(f"{place}: the {self.noun} is not sound: {error}. {self.remedy}") from error


def _arrays(index: Mapping[str, Any], data: memoryview) -> Arrays:
    arrays = {}
    offset = 0
    for name, (dtype, shape) in index.items():
        if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or np.dtype(dtype).kind not in STORABLE:
            raise FileError(f'the array "{name}" is not a plain one')
        array = np.frombuffer(data, dtype, prod(shape), offset).reshape(shape)
        arrays[name] = array
        offset += array.nbytes + -array.nbytes % 8
    return arrays


def version_of(data: bytes) -> int:
    """The format of an archive that has been opened."""
    return int(_PREAMBLE.unpack_from(data)[1])


MODEL = Format("model", b"FFMODEL\n", (models.from_format_1,), "Use a good copy, or make one with `framefold fit`.")
SNAPSHOT = Format(
    "snapshot", b"FFSTATE\n", (snapshots.from_format_1,), "Use an earlier snapshot, or start a new stream."
)
