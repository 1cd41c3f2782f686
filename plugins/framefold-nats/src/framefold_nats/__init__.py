"""NATS JetStream as a transport for `framefold serve`."""

from framefold.parts import Part, hookimpl
from framefold_nats.transport import Nats, Natss

__all__ = ["Nats", "Natss"]

framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Nats, Natss]
