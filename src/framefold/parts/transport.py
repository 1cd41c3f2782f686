"""The contract of transports, which carry messages between `serve` and a broker.

A transport only moves bytes. Storing messages, knowing repeats, decoding, dead letters and metrics are the core's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import PrivateAttr

from framefold.parts.address import Address
from framefold.parts.base import Part

CONNECT_SECONDS = 10.0
"""How long to wait for a broker at start-up. Once it has answered, it is waited for without end."""
MOST_UNACKNOWLEDGED = 2**15
"""Of messages that have a `delivery_id`, how many a source may leave unacknowledged."""


class Incoming(NamedTuple):
    payload: bytes | None
    """None is a tombstone: word that its key has ended."""
    origin: str
    """Where it came from, for a dead letter."""
    key: bytes | None = None
    """What the broker says of its sender, such as its key or topic. `Transport.fields` reads it."""
    delivery_id: int = 0
    """A 64-bit number above 0 that it has again if the broker sends it again. A source that can seek needs none."""
    redelivered: bool = False
    """Whether the broker says that it may have sent it before."""


class Outgoing(NamedTuple):
    key: str | None
    payload: bytes


class Source(ABC):
    """The core polls, stores the messages with `position`, and then acknowledges them. It makes one call at a time.

    After a crash, a new source is given the last position that was stored. It must give every later message, in order.
    Any earlier one that it gives again must be marked `redelivered`, and have the `delivery_id` that it had.
    """

    position: Any = None
    """A JSON value from which reading carries on after all that `poll` has given. Replace it, rather than change it."""
    connected: bool = True
    is_behind: bool = False
    """Whether the broker has messages that are slow to come. While so, or not `connected`, no key counts as silent."""
    ended: bool = False
    """Whether all messages have been given and none can follow, as at the end of a pipe."""
    lost: int = 0
    """How many messages the broker is known to have dropped since this source was made, for the metrics."""

    @abstractmethod
    def poll(self, seconds: float, most: int) -> Sequence[Incoming]:
        """Up to `most` messages, after waiting this long for the first. A lost connection is mended here."""

    def acknowledge(self) -> None:  # noqa: B027
        """Tell the broker that all the messages that `poll` has given are safely stored."""

    def close(self) -> None:  # noqa: B027
        pass


class Sink(ABC):
    @abstractmethod
    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        """Wait until the broker has them all, each key's in order. Gives why any can never be taken, by index.

        Call `check` several times a second while waiting. It raises if the service must stop.
        """

    def keep_alive(self) -> None:  # noqa: B027
        """Is called about once a second between sends, to answer the broker. It must not wait."""

    def close(self) -> None:  # noqa: B027
        pass


class Transport(Part):
    """Write `source` and `sink`. `kind` is the scheme of its URLs, and its settings are what follows the ? in one.

    Import the broker's library within those two, so that listing parts does not need it.
    """

    role: ClassVar[str] = "transport"
    family: ClassVar[str] = ""
    """The kind of which this is another scheme, as mqtts is of mqtt. They share their variables and their states."""
    port: ClassVar[int] = 0
    """That of a URL which gives none. With 0, its URLs have no host."""
    keeps_backlog: ClassVar[bool] = False
    """Whether the broker keeps unread messages however many they are. If not, the core takes them as fast as it can."""
    carries_bytes: ClassVar[bool] = True
    """False if a message must be one line of text."""
    example_url: ClassVar[str | None] = None
    """For the conformance checks, if it needs no server. `{folder}` stands for an empty folder."""
    _address: Address = PrivateAttr()

    @classmethod
    def at(cls, address: Address, settings: Mapping[str, str]) -> Self:
        transport = cls.model_validate(dict(settings))
        transport._address = address
        return transport

    @property
    def address(self) -> Address:
        return self._address

    @property
    def subscription(self) -> str:
        """What it reads, without the names of any columns. A state folder serves only one."""
        return self.address.topic

    @property
    def columns(self) -> Sequence[str]:
        """Those that `fields` gives."""
        return ()

    def fields(self, key: bytes) -> Mapping[str, str | bytes]:
        """The cells that a message's `key` gives to each of its rows. The core reads bytes as it does a Kafka key."""
        return {}

    def check(self) -> None:
        """Raise `ValueError`, without connecting, if the address or the settings cannot work."""

    def hears(self, sink: Self) -> bool:
        """Whether it would read what is written to another address on the same broker."""
        return self.subscription == sink.address.topic

    def source(self, name: str, position: Any) -> Source:
        """Connect, or raise `address.error(...)`. `name` is made up for the state folder, and stays the same.

        `position` is None for a new state. Whatever is published after this returns must be read.
        """
        raise self.address.error(f"the {self.kind} transport cannot be read from")

    def sink(self, name: str) -> Sink:
        """Connect, or raise `address.error(...)`. `name` is as for a source, but is this sink's own."""
        raise self.address.error(f"the {self.kind} transport cannot be written to")

    def __str__(self) -> str:
        return str(self.address)
