"""The built-in transports. A broker's library is imported only when it is connected to."""

from framefold.connectors.transports.file import File
from framefold.connectors.transports.kafka import Kafka
from framefold.connectors.transports.mqtt import Mqtt, Mqtts, Ws, Wss
from framefold.connectors.transports.pipe import Pipe
from framefold.parts import Part, hookimpl


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Mqtt, Mqtts, Ws, Wss, Kafka, Pipe, File]
