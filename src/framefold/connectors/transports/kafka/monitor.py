"""What the cluster says of a topic. It is asked on a connection of its own, where no answer waits behind a fetch."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from framefold.connectors.transports.kafka.connection import Connection
from framefold.parts import Address, BrokerError
from framefold.parts.transport import CONNECT_SECONDS

ASK_SECONDS = 2.0
"""How often the cluster is asked."""
_LONGEST_ANSWER = 5.0


class TopicState(NamedTuple):
    asked_at: float
    cluster: str
    topic_id: str | None
    """A topic that is deleted and made again has another. It is None before Kafka 2.8."""
    partitions: list[int]
    ends: dict[int, int]
    """For each partition whose leader answered, the offset after its last message."""


class TopicMonitor:
    def __init__(self, address: Address, partitions: Sequence[int] | None) -> None:
        self._connection = Connection(address, AdminClient, {}, {})
        self._partitions = partitions
        self._closing = threading.Event()
        self._question: Future[Any] | None = None
        self._connection.client.poll(0)  # which fetches an OAuth token
        try:
            self.latest = self._ask(CONNECT_SECONDS)
        except KafkaException as error:
            raise self._connection.unreachable(error) from None
        self._thread = threading.Thread(target=self._keep_asking, name="framefold-kafka", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()

    def starts(self, partitions: Sequence[int]) -> dict[int, int]:
        """The offset of the oldest message, for each of these whose leader answers."""
        return self._offsets(partitions, OffsetSpec.earliest(), CONNECT_SECONDS)

    def confirms(self, topic_id: str, seconds: float) -> bool:
        """Whether the cluster gives no other id for the topic. False comes only after so many seconds.

        A question that has no answer by then stays open for the next call.
        """
        question = self._question = self._question or self._describe(_LONGEST_ANSWER)
        if not wait([question], seconds).done:
            return False
        self._question = None
        try:
            if _id_in(question.result()) in (topic_id, None):
                return True
        except KafkaException as error:
            self._connection.address.warn(f"messages wait until the topic's id can be checked: {error.args[0].str()}")
        time.sleep(seconds)
        return False

    def _keep_asking(self) -> None:
        while not self._closing.wait(ASK_SECONDS):
            with suppress(KafkaException, BrokerError):  # a broker that is starting may not know the topic yet
                self._connection.client.poll(0)
                self.latest = self._ask(_LONGEST_ANSWER)

    def _ask(self, seconds: float) -> TopicState:
        asked_at = time.monotonic()
        cluster = self._connection.metadata(seconds)
        partitions = sorted(cluster.topics[self._connection.address.topic].partitions)
        wanted = [each for each in partitions if self._partitions is None or each in self._partitions]
        ends = self._offsets(wanted, OffsetSpec.latest(), seconds)
        has_controller = cluster.controller_id in cluster.brokers  # librdkafka asks it for the id, and would wait
        topic_id = _id_in(self._describe(seconds).result()) if has_controller else None
        return TopicState(asked_at, cluster.cluster_id, topic_id, partitions, ends)

    def _describe(self, seconds: float) -> Future[Any]:
        topic = self._connection.address.topic
        answers = self._connection.client.describe_topics(TopicCollection([topic]), request_timeout=seconds)
        answer: Future[Any] = answers[topic]
        return answer

    def _offsets(self, partitions: Sequence[int], which: OffsetSpec, seconds: float) -> dict[int, int]:
        asked = {TopicPartition(self._connection.address.topic, partition): which for partition in partitions}
        answers = self._connection.client.list_offsets(asked, request_timeout=seconds) if asked else {}
        offsets = {
            place.partition: answer.result().offset for place, answer in answers.items() if not answer.exception()
        }
        return {partition: offset for partition, offset in offsets.items() if offset >= 0}


def _id_in(description: Any) -> str | None:
    return str(description.topic_id) if description.topic_id.get_most_significant_bits() else None
