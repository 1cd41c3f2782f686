"""Reading gzip as it arrives. Python's own reader waits for a full buffer, which would hold back a pipe's rows."""

import io
import zlib
from typing import Any

_PACKED_BYTES = 1 << 18
_GZIP = zlib.MAX_WBITS | 16


class Gunzipping(io.RawIOBase):
    """The file may have several members, and zeros after any of them."""

    def __init__(self, packed: Any) -> None:
        self._read = getattr(packed, "read1", packed.read)
        self._member = zlib.decompressobj(_GZIP)
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (unpacked := self._unpack(len(buffer))):
            self._pending = self._pending or self._read(_PACKED_BYTES)
            if self._pending:
                continue
            if self._member.eof:
                return 0
            raise EOFError("the compressed data ends too soon")
        buffer[: len(unpacked)] = unpacked
        return len(unpacked)

    def _unpack(self, most: int) -> bytes:
        if self._member.eof:
            self._pending = self._pending.lstrip(b"\0")
            if not self._pending:
                return b""
            self._member = zlib.decompressobj(_GZIP)
        unpacked = self._member.decompress(self._pending, most)
        self._pending = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
        return unpacked
