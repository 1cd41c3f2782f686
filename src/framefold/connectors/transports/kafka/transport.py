"""Kafka's URLs: their topics and settings."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from framefold._support.extras import extra
from framefold.parts import Sink, Source, Transport


class Kafka(Transport):
    """A Kafka cluster. The settings are for reading."""

    kind = "kafka"
    port = 9092
    keeps_backlog = True

    group: str | None = None
    """Where offsets are committed, to show the lag. A new state folder starts from them."""
    key: str | None = None
    """The column that a message's key gives."""
    key_type: Literal["auto", "integer"] = "auto"
    """With `integer`, a key is one of Java's big-endian integers even where its bytes could be text."""
    partitions: str | None = None
    """The only partitions to read, as in 0,1. By default it reads all, and notices new ones."""
    start: Literal["earliest", "latest"] = "earliest"
    """With `latest`, a new state folder skips what is in the topic already."""

    @property
    def columns(self) -> Sequence[str]:
        return [self.key] if self.key else []

    def fields(self, key: bytes) -> Mapping[str, str | bytes]:
        cell = str(int.from_bytes(key, signed=True)) if self.key_type == "integer" and len(key) in (4, 8) else key
        return dict.fromkeys(self.columns, cell)

    def check(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", self.address.topic):
            raise ValueError("expected a topic with letters, digits, ., _ and -")
        if self.model_fields_set and not self.address.reads:
            raise ValueError("after the ? it takes only env, as the other settings are for --from")
        if not re.fullmatch(r"\d{1,9}(,\d{1,9})*", self.partitions or "0"):
            raise ValueError("expected partitions as numbers, such as ?partitions=0,1,2")
        if self.key_type != "auto" and not self.key:
            raise ValueError("key_type is about the column that key names. Add key=COLUMN")

    def source(self, name: str, position: Any) -> Source:
        with extra("kafka"):
            from framefold.connectors.transports.kafka.source import KafkaSource, Reading
        partitions = sorted(set(map(int, self.partitions.split(",")))) if self.partitions else None
        return KafkaSource(self.address, Reading(self.group, partitions, self.start == "latest"), name, position)

    def sink(self, name: str) -> Sink:
        with extra("kafka"):
            from framefold.connectors.transports.kafka.sink import KafkaSink
        return KafkaSink(self.address)
