"""MQTT's URLs: their schemes, topics and settings."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from framefold.parts import Sink, Source, Transport

if TYPE_CHECKING:
    from framefold.connectors.transports.mqtt.connection import Connection

_FIELD = re.compile(r"\{([^{}]+)\}")
_LEVEL = r"(\+|\{[^{}/]+\}|[^+#{}/]*)"


class Mqtt(Transport):
    """An MQTT broker."""

    kind = "mqtt"
    family = "mqtt"
    port = 1883
    is_encrypted: ClassVar[bool] = False

    client: str | None = Field(None, max_length=1000)
    """The client id. By default, one made up for the state folder."""
    version: Literal["5", "3.1.1"] = "5"
    """The version of MQTT to speak."""

    @property
    def subscription(self) -> str:
        return "/".join("+" if _FIELD.search(level) else level for level in self.address.topic.split("/"))

    @property
    def columns(self) -> Sequence[str]:
        return list(self._levels)

    def fields(self, key: bytes) -> Mapping[str, str]:
        levels = key.decode(errors="replace").split("/")
        return {name: levels[level] for name, level in self._levels.items() if level < len(levels)}

    def check(self) -> None:
        topic = self.address.topic
        if len(self.address.hosts) > 1:
            raise ValueError(f"expected one MQTT broker, found {len(self.address.hosts)}")
        if not self.address.reads:
            if re.search("[+#{}]", topic.replace("{key}", "")):
                raise ValueError("expected a topic with no wildcard, and no field but {key}")
        elif not re.fullmatch(rf"({_LEVEL}/)*(#|{_LEVEL})", topic) or topic.startswith("$share/"):
            raise ValueError(
                "expected a topic with + or {COLUMN} as whole levels, # only as the last, and no $share, which would "
                "split a key's rows"
            )

    def hears(self, sink: Transport) -> bool:
        for levels in zip_longest(self.subscription.split("/"), sink.subscription.split("/")):
            if "#" in levels:
                return True
            if None in levels or ("+" not in levels and levels[0] != levels[1]):
                return False
        return True

    def source(self, name: str, position: Any) -> Source:
        from framefold.connectors.transports.mqtt.source import MqttSource

        return MqttSource(self._connection(name), self.subscription, position)

    def sink(self, name: str) -> Sink:
        from framefold.connectors.transports.mqtt.sink import MqttSink

        return MqttSink(self._connection(name))

    @property
    def _websocket_path(self) -> str | None:
        return None

    @cached_property
    def _levels(self) -> dict[str, int]:
        """The level of the topic that gives each column."""
        matches = map(_FIELD.search, self.address.topic.split("/"))
        return {match[1]: level for level, match in enumerate(matches) if match}

    def _connection(self, name: str) -> "Connection":
        from framefold.connectors.transports.mqtt.connection import Connection, Route

        route = Route(self.is_encrypted, self._websocket_path, is_version_5=self.version == "5")
        return Connection(self.address, route, self.client or name)


class Mqtts(Mqtt):
    """An MQTT broker, over TLS."""

    kind = "mqtts"
    port = 8883
    is_encrypted = True


class Ws(Mqtt):
    """An MQTT broker, over a WebSocket."""

    kind = "ws"
    port = 80

    path: str = Field("/mqtt", pattern=r"^/[!-~]*$")
    """The path of the WebSocket on the server."""

    @property
    def _websocket_path(self) -> str | None:
        return self.path


class Wss(Ws):
    """An MQTT broker, over a WebSocket and TLS."""

    kind = "wss"
    port = 443
    is_encrypted = True
