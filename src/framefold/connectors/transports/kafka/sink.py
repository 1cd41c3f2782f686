"""Writing to a topic."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from framefold.connectors.transports.kafka.connection import Connection
from framefold.parts import Address, Outgoing, Sink
from framefold.parts.transport import CONNECT_SECONDS

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_REFUSALS = (*_TOO_LARGE, KafkaError.INVALID_RECORD)
"""The errors that are about the messages. A broker refuses a whole batch with them, for the sake of one."""
_GROUP_BYTES = 900_000
_GROUP_MESSAGES = 10_000
"""Within these, librdkafka makes one batch of a partition's messages, so that none overtakes a refused one."""
_RECORD_BYTES = 20
"""About what a batch adds to each message."""
_DEFAULTS = {"partitioner": "murmur2_random"}
_FIXED = {
    "enable.idempotence": True,  # keeps a key's messages in order across retries, and waits for every replica
    "message.timeout.ms": 0,
    "linger.ms": 1000,  # a group is sent whole, when it is flushed
}


class KafkaSink(Sink):
    """Messages go in groups. What is refused of a group is halved and sent again, until the one at fault is alone."""

    def __init__(self, address: Address) -> None:
        self._address = address
        connection = Connection(address, Producer, _DEFAULTS, _FIXED)
        self._producer = connection.client
        self._group_bytes = _GROUP_BYTES
        """It shrinks to fit the topic's limit."""
        try:
            self._producer.poll(0)  # which fetches an OAuth token
            connection.metadata(CONNECT_SECONDS)
        except KafkaException as error:
            raise connection.unreachable(error) from None

    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        refused: dict[int, str] = {}
        for group in self._groups(messages):
            refused |= self._send_group(messages, group, check)
        return refused

    def keep_alive(self) -> None:
        self._producer.poll(0)

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)

    def _groups(self, messages: Sequence[Outgoing]) -> Iterator[range]:
        start = 0
        size = 0
        for index, message in enumerate(messages):
            size += _size(message)
            if index > start and (size > self._group_bytes or index - start == _GROUP_MESSAGES):
                yield range(start, index)
                start = index
                size = _size(message)
        yield range(start, len(messages))

    def _send_group(
        self, messages: Sequence[Outgoing], group: Sequence[int], check: Callable[[], None]
    ) -> dict[int, str]:
        errors = self._produce(messages, group, check)
        for error in errors.values():
            if error.code() not in _REFUSALS:
                raise self._address.error(f"a message was refused: {error.str()}. Check the topic and its access rules")
        if len(group) == 1 or not errors:
            return {index: error.str() for index, error in errors.items()}
        failed = sorted(errors)
        if any(error.code() in _TOO_LARGE for error in errors.values()):
            self._group_bytes = min(self._group_bytes, sum(_size(messages[index]) for index in failed) // 2)
        half = len(failed) // 2
        return self._send_group(messages, failed[:half], check) | self._send_group(messages, failed[half:], check)

    def _produce(self, messages: Sequence[Outgoing], group: Sequence[int], check: Callable[[], None]) -> dict[int, Any]:
        errors: dict[int, Any] = {}

        def note(index: int, error: Any, _: Any = None) -> None:
            if error:
                errors[index] = error

        topic = self._address.topic
        for index in group:
            key, payload = messages[index]
            while True:
                try:
                    self._producer.produce(topic, payload, key or "", on_delivery=partial(note, index))
                except BufferError:
                    check()
                    self._producer.flush(0.1)
                    continue
                except KafkaException as error:
                    note(index, error.args[0])
                break
        while self._producer.flush(0.1):
            check()
        return errors


def _size(message: Outgoing) -> int:
    return len(message.payload) + len(message.key or "") + _RECORD_BYTES
