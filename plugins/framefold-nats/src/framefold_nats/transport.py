"""The URLs of NATS: their schemes, subjects and settings."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any, ClassVar, Literal

from framefold.parts import Sink, Source, Transport

_FIELD = re.compile(r"\{([^{}]+)\}")
_TOKEN = r"(\*|\{[^{}.]+\}|[^\s*>{}.]+)"


class Nats(Transport):
    """A subject in a JetStream stream."""

    kind = "nats"
    family = "nats"
    port = 4222
    keeps_backlog = True
    is_encrypted: ClassVar[bool] = False

    start: Literal["earliest", "latest"] = "earliest"
    """With `latest`, a new state folder skips what is in the stream already."""

    @property
    def subscription(self) -> str:
        return ".".join("*" if _FIELD.search(token) else token for token in self.address.topic.split("."))

    @property
    def columns(self) -> Sequence[str]:
        return list(self._places)

    def fields(self, key: bytes) -> Mapping[str, str]:
        tokens = key.decode().split(".")
        return {name: tokens[place] for name, place in self._places.items() if place < len(tokens)}

    def check(self) -> None:
        if self.address.reads:
            if not re.fullmatch(rf"({_TOKEN}\.)*(>|{_TOKEN})", self.address.topic):
                raise ValueError("expected a subject with * or {COLUMN} as whole tokens, and > only as the last")
        elif not re.fullmatch(r"([^\s*>{}.]+\.)*[^\s*>{}.]+", self.address.topic.replace("{key}", "key")):
            raise ValueError("expected a subject with no wildcard, no space, and no field but {key}")

    def hears(self, sink: Transport) -> bool:
        for tokens in zip_longest(self.subscription.split("."), sink.subscription.split(".")):
            if None in tokens:
                return False
            if ">" in tokens:
                return True
            if "*" not in tokens and tokens[0] != tokens[1]:
                return False
        return True

    def source(self, name: str, position: Any) -> Source:
        from framefold_nats.connection import Connection
        from framefold_nats.source import NatsSource

        connection = Connection(self.address, name, is_encrypted=self.is_encrypted)
        return NatsSource(connection, self.subscription, position, starts_at_end=self.start == "latest")

    def sink(self, name: str) -> Sink:
        from framefold_nats.connection import Connection
        from framefold_nats.sink import NatsSink

        return NatsSink(Connection(self.address, name, is_encrypted=self.is_encrypted), self.subscription)

    @cached_property
    def _places(self) -> dict[str, int]:
        """The token of the subject that gives each column."""
        matches = map(_FIELD.search, self.address.topic.split("."))
        return {match[1]: place for place, match in enumerate(matches) if match}


class Natss(Nats):
    """A subject in a JetStream stream, over TLS."""

    kind = "natss"
    is_encrypted = True
