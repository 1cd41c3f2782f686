"""What passes between the service and a broker, and what the service needs of one."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from framefold import FramefoldError

log = logging.getLogger("framefold.serve")

MOST_MESSAGES = 8192
"""How many messages are taken at once."""
PATIENCE = 10.0
"""Seconds to wait for a broker at start-up. Once it has answered, the service waits for it for ever."""


class BrokerError(FramefoldError):
    """A broker that cannot be named, reached or used as asked."""


class Throttle:
    """Lets each subject into the log once a minute."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._since = time.monotonic()

    def allows(self, subject: str) -> bool:
        if time.monotonic() > self._since + 60:
            self._said, self._since = set(), time.monotonic()
        new = subject not in self._said
        self._said.add(subject)
        return new


class Stopped(Exception):
    """The service was told to stop while a broker was not answering."""


class Incoming(NamedTuple):
    payload: bytes
    origin: str
    """Where it came from, for a dead letter."""
    fields: Mapping[str, Any] | None
    """The columns that its topic or key gives."""
    receipt: tuple[int, int]
    """What its source knows it by."""


class Outgoing(NamedTuple):
    key: str | None
    payload: bytes


class Source(Protocol):
    @property
    def position(self) -> Any:
        """A JSON value from which reading carries on after the messages passed."""

    @property
    def connected(self) -> bool: ...

    def poll(self, seconds: float) -> list[Incoming]:
        """The messages that are there, after waiting this long for the first."""

    def pass_over(self, messages: Sequence[Incoming]) -> None:
        """Move the position past these, the next of those that `poll` has given."""

    def acknowledge(self) -> None:
        """The messages passed are safe."""

    def close(self) -> None: ...


class Sink(Protocol):
    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        """Wait until the broker has them all, calling `check` meanwhile. Gives why, for those it will never take."""

    def close(self) -> None: ...
