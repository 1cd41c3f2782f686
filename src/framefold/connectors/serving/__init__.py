"""What `framefold serve` runs: a stream between brokers, which a crash at any moment does not disturb."""

from framefold.connectors.serving.service import Service

__all__ = ["Service"]
