"""The standard input and output, with a message on each line."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from queue import Empty, Queue
from typing import Any

from framefold.parts import Incoming, Outgoing, Sink, Source, Transport

_READ_BYTES = 2**20
_LONGEST_LINE = 2**28
"""Input with no line ends is cut here, and so becomes dead letters instead of filling the memory."""


class Pipe(Transport):
    """The standard input or output, which `-` stands for. `pipe:///stderr` is the standard error."""

    kind = "pipe"
    keeps_backlog = True
    carries_bytes = False

    def check(self) -> None:
        if self.address.topic not in (("/-",) if self.address.reads else ("/-", "/stderr")):
            raise ValueError("expected - for the standard input or output, or pipe:///stderr")

    def hears(self, sink: Transport) -> bool:
        return False

    def source(self, name: str, position: Any) -> Source:
        return _PipeSource(sys.stdin.fileno())

    def sink(self, name: str) -> Sink:
        return _PipeSink((sys.stderr if self.address.topic == "/stderr" else sys.stdout).fileno())

    def __str__(self) -> str:
        names = {"/-": "input" if self.address.reads else "output", "/stderr": "error"}
        return f"the standard {names[self.address.topic]}"


class _PipeSource(Source):
    """A thread reads, as not every system can wait on a pipe for a limited time."""

    def __init__(self, descriptor: int) -> None:
        self._chunks: Queue[bytes | OSError] = Queue(4)
        self._unfinished = bytearray()
        self._lines: list[Incoming] = []
        self._count = 0
        self._is_read = False
        threading.Thread(target=self._read, args=(descriptor,), name="framefold-pipe", daemon=True).start()

    def poll(self, seconds: float, most: int) -> Sequence[Incoming]:
        try:
            while len(self._lines) < most and not self._is_read:
                self._split(self._chunks.get(timeout=seconds))
                seconds = 0
                if len(self._unfinished) > _READ_BYTES:
                    break
        except Empty:
            pass
        messages = self._lines[:most]
        del self._lines[:most]
        self.ended = self._is_read and not self._lines
        return messages

    def _read(self, descriptor: int) -> None:
        try:
            while chunk := os.read(descriptor, _READ_BYTES):
                self._chunks.put(chunk)
            self._chunks.put(b"")
        except OSError as error:
            self._chunks.put(error)

    def _split(self, chunk: bytes | OSError) -> None:
        if isinstance(chunk, OSError):
            raise chunk
        self._is_read = not chunk
        self._unfinished += chunk
        takes_all = self._is_read or len(self._unfinished) > _LONGEST_LINE
        if takes_all or b"\n" in chunk:
            lines = bytes(self._unfinished).split(b"\n")
            self._unfinished = bytearray(b"" if takes_all else lines.pop())
            numbered = enumerate(lines, self._count + 1)
            self._lines += [Incoming(line, f"line {number}") for number, line in numbered if line.strip()]
            self._count += len(lines)


class _PipeSink(Sink):
    """A thread writes, so that the service can stop while the reader is stalled."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        lines = memoryview(b"".join([message.payload + b"\n" for message in messages]))
        written = Future[None]()
        threading.Thread(target=self._write, args=(lines, written), name="framefold-pipe", daemon=True).start()
        while not wait([written], 0.1).done:
            check()
        written.result()
        return {}

    def _write(self, lines: memoryview, written: Future[None]) -> None:
        try:
            while lines:  # a signal cuts a write short
                lines = lines[os.write(self._descriptor, lines) :]
            written.set_result(None)
        except OSError as error:
            written.set_exception(error)
