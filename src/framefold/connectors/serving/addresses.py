"""Where a broker is, and the credentials for it. No error repeats a URL, which may hold a password by mistake."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, zip_longest
from typing import Self
from urllib.parse import parse_qsl, unquote

from framefold.connectors.serving.messages import BrokerError

_URL = re.compile(r"(mqtts?|kafka)://([^/?]*)/([^?]+)(?:\?(.*))?")
_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\])(?::(\d{1,5}))?")
_PORTS = {"mqtt": 1883, "mqtts": 8883, "kafka": 9092}
_SOURCE_OPTIONS = {"mqtt": ("client",), "kafka": ("group", "key", "partitions", "start")}
_SECRET = re.compile("PASSWORD|PASSPHRASE|SECRET|USERNAME|PEM|OAUTHBEARER_CONFIG")
_FIELD = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True)
class Address:
    option: str
    """The option that gave it, for messages."""
    scheme: str
    hosts: tuple[tuple[str, int], ...]
    topic: str
    options: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str, option: str) -> Self:
        if "@" in url:
            raise BrokerError(
                f"{option}: a URL may not hold credentials, as other users can see a command line. Set "
                "FRAMEFOLD_MQTT_PASSWORD or FRAMEFOLD_KAFKA_SASL_PASSWORD, and so on. In a topic, write @ as %40."
            )
        match = _URL.fullmatch(url)
        hosts = [_HOST.fullmatch(host) for host in match[2].split(",")] if match else []
        places = tuple((host[1], int(host[2] or _PORTS[match[1]])) for host in hosts if match and host)
        if not match or len(places) < len(hosts) or not all(0 < port < 2**16 for _, port in places):
            raise BrokerError(f"{option}: expected mqtt://HOST[:PORT]/TOPIC, or the same with mqtts:// or kafka://.")
        address = cls(option, match[1], places, unquote(match[3]), dict(parse_qsl(match[4], keep_blank_values=True)))
        address._check()
        return address

    def _check(self) -> None:
        reads = self.option == "--from"
        allowed = ("env", *(_SOURCE_OPTIONS[self.kind] if reads else ()))
        if set(self.options) - set(allowed) or "" in self.options.values():
            raise BrokerError(f"{self.option}: after the ? it takes only {', '.join(allowed)}, each as NAME=VALUE.")
        if self.kind == "kafka":
            fits, rule = bool(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", self.topic)), "letters, digits, ., _ and -"
        elif reads:
            level = r"(\+|\{[^{}/]+\}|[^+#{}/]*)"
            fits = bool(re.fullmatch(rf"({level}/)*(#|{level})", self.topic)) and not self.topic.startswith("$share/")
            rule = "+ or {COLUMN} as whole levels, # only as the last, and no $share, which would split a key's rows"
        else:
            fits, rule = not re.search("[+#{}]", self.topic.replace("{key}", "")), "no wildcard, and no field but {key}"
        if not (fits and self.topic.isprintable() and len(self.topic) < 10_000):
            raise BrokerError(f"{self.option}: expected a topic with {rule}.")
        if self.kind == "mqtt" and len(self.hosts) > 1:
            raise BrokerError(f"{self.option}: expected one MQTT broker, found {len(self.hosts)}.")

    @property
    def kind(self) -> str:
        return self.scheme.removesuffix("s")

    @property
    def servers(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.hosts)

    @property
    def filter(self) -> str:
        """The topic, with a wildcard for each field."""
        return "/".join("+" if _FIELD.search(level) else level for level in self.topic.split("/"))

    @property
    def fields(self) -> dict[str, int]:
        """The columns that a message's topic or key gives, each with its level of the topic."""
        levels = {match[1]: at for at, level in enumerate(self.topic.split("/")) if (match := _FIELD.search(level))}
        return levels | ({self.options["key"]: 0} if "key" in self.options else {})

    @property
    def prefix(self) -> str:
        return self.options.get("env", f"FRAMEFOLD_{self.kind.upper()}").removesuffix("_") + "_"

    def environment(self) -> dict[str, str]:
        """Its variables, without their prefix."""
        return {name[len(self.prefix) :]: value for name, value in os.environ.items() if name.startswith(self.prefix)}

    def secrets(self) -> list[str]:
        return [value for name, value in self.environment().items() if value and _SECRET.search(name)]

    def redacted(self, said: object) -> str:
        """What a library or a broker said, less any secret or part of one that it quotes."""
        parts = {part for secret in self.secrets() for part in re.split(r"[\s=,]+", secret) if len(part) > 3}
        hidden = sorted({*self.secrets(), *parts}, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, hidden)), "***", str(said)) if hidden else str(said)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.servers}/{self.topic}"


def check_together(source: Address, sinks: Sequence[Address]) -> None:
    for sink in sinks:
        if (sink.kind, sink.hosts) == (source.kind, source.hosts) and _overlap(source.filter, sink.filter):
            raise BrokerError(f"{sink.option}: --from would read what is sent here, without end. Use another topic.")
    for one, other in combinations([source, *sinks], 2):
        alike = (one.scheme, set(one.hosts)) == (other.scheme, set(other.hosts))
        if not alike and one.prefix == other.prefix and "env" not in other.options and one.secrets():
            raise BrokerError(
                f"{other.option}: it is not the broker of {one.option}, and would be sent the same credentials. "
                "Add ?env=PREFIX to name the variables that it is to use."
            )


def _overlap(one: str, other: str) -> bool:
    for levels in zip_longest(one.split("/"), other.split("/")):
        if "#" in levels:
            return True
        if None in levels or ("+" not in levels and levels[0] != levels[1]):
            return False
    return True
