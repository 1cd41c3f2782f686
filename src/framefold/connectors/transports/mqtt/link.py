"""Bytes to and from a broker. Any failure is an `OSError`."""

import selectors
import socket
import ssl
from contextlib import suppress

from framefold.parts.transport import CONNECT_SECONDS

_READ_BYTES = 2**20
_WRITE_BYTES = 2**16
_MOST_READ = 2**22
"""In one exchange."""
_MUST_WAIT = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)
"""Only Linux has it. mosquitto holds a small packet back until the last is acknowledged, which can take 40 ms."""


class Link:
    """A TCP connection, perhaps with TLS. Only `exchange` touches the network."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        name = host.strip("[]")
        self._socket = socket.create_connection((name, port), CONNECT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=name)
        self._socket.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._unsent = bytearray()
        self._sending = b""
        """The part that is being written. TLS must be given the same bytes again when it could not take them."""
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self.sent_bytes = 0

    def write(self, data: bytes) -> None:
        self._unsent += data

    def exchange(self, seconds: float) -> bytes:
        """Send what can be sent, and give what has come, after waiting this long for either to be possible."""
        self.flush()
        self._selector.modify(self._socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if self._sending else 0))
        return self._read() if self._selector.select(seconds) else b""

    def flush(self) -> None:
        """Send as much as can be sent without waiting."""
        with suppress(*_MUST_WAIT):
            while self._sending or self._unsent:
                if not self._sending:
                    self._sending = bytes(self._unsent[:_WRITE_BYTES])
                    del self._unsent[:_WRITE_BYTES]
                sent = self._socket.send(self._sending)
                self._sending = self._sending[sent:]
                self.sent_bytes += sent

    def close(self) -> None:
        self._selector.close()
        self._socket.close()

    def _read(self) -> bytes:
        received = bytearray()
        try:
            while len(received) < _MOST_READ:
                count = self._socket.recv_into(self._buffer)
                if not count:
                    raise ConnectionResetError("the broker closed it")
                received += self._buffer[:count]
        except _MUST_WAIT:
            if _QUICK_ACK:
                self._socket.setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)
        except OSError:
            if not received:  # otherwise that may hold the broker's reason, and the next read fails anyway
                raise
        return bytes(received)
