"""Kafka, through librdkafka."""

from framefold.connectors.transports.kafka.transport import Kafka

__all__ = ["Kafka"]
