"""Reading a topic. Partitions are assigned, not shared through a group, as the state of their keys is in one folder."""

import time
from collections.abc import Sequence
from itertools import groupby, repeat
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from framefold.connectors.transports.kafka.connection import Connection
from framefold.connectors.transports.kafka.monitor import ASK_SECONDS, TopicMonitor, TopicState
from framefold.parts import Address, Incoming, Source
from framefold.parts.transport import CONNECT_SECONDS

_STALE_SECONDS = 2 * ASK_SECONDS
"""How long an answer from the cluster shows that it can be heard."""
_DEFAULTS = {"fetch.queue.backoff.ms": 20}
"""With its queue full, librdkafka would otherwise fetch nothing for a second, long after we have emptied it."""


class Reading(NamedTuple):
    group: str | None
    partitions: list[int] | None
    starts_at_end: bool


class KafkaSource(Source):
    """Its position has the ids of the cluster and the topic, and the next offset in each partition."""

    def __init__(self, address: Address, reading: Reading, name: str, position: Any) -> None:
        self._address = address
        self._reading = reading
        self._monitor = TopicMonitor(address, reading.partitions)
        self._state = state = self._monitor.latest
        if position and position["cluster"] != state.cluster:
            raise address.error("the state has the offsets of another Kafka cluster. Give another with --state")
        if absent := set(reading.partitions or ()) - set(state.partitions):
            raise address.error(f"it has no partition {min(absent)}, only {len(state.partitions)} from 0")
        self._topic_id: str | None = position.get("topic") if position else None
        self._next: dict[int, int] = dict(position["offsets"]) if position else {}
        self._reached: dict[int, int] = {}
        """Where each partition was last found to end. That may be past its last message, after a transaction."""
        self._assigned: set[int] = set()
        self._fetched: list[Any] = []
        """Messages and events from librdkafka that have not been taken yet."""
        self._set_aside_at = 0.0
        fixed = {
            "group.id": reading.group or name,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
        }
        self._connection = Connection(address, Consumer, _DEFAULTS, fixed)
        self._consumer = self._connection.client
        try:
            self._start(is_new=position is None)
        except KafkaException as error:
            raise self._connection.unreachable(error) from None
        self._monitor.start()

    def poll(self, seconds: float, most: int) -> Sequence[Incoming]:
        if self._monitor.latest is not self._state:
            self._follow(self._monitor.latest)
        if not self._fetched and (first := self._consumer.poll(seconds)) is not None:
            self._fetched = [first, *self._consumer.consume(most - 1, 0)]
        messages = []
        if self._has_fetched_from_our_topic(seconds):
            messages = self._take(self._fetched[:most])
            del self._fetched[:most]
        self._note_position()
        state = self._state
        leaders_answer = state.ends.keys() >= set(self._reading.partitions or state.partitions)
        self.connected = leaders_answer and time.monotonic() < state.asked_at + _STALE_SECONDS
        self.is_behind = bool(self._fetched) or (self.is_behind and not self._has_reached(state))
        return messages

    def acknowledge(self) -> None:
        """Reading resumes from the state's offsets. The group's only show the lag, and start a new state folder."""
        if places := self._places(self._assigned & self._next.keys()):
            self._consumer.commit(offsets=places, asynchronous=True)

    def close(self) -> None:
        self._monitor.close()
        self._consumer.close()

    def _start(self, is_new: bool) -> None:
        state = self._state
        wanted = self._reading.partitions or state.partitions
        self._consumer.poll(0)  # which fetches an OAuth token
        self._connection.metadata(CONNECT_SECONDS)  # not knowing the leaders, it would start half a second later
        if is_new and self._reading.group:
            committed = self._consumer.committed(self._places(wanted), CONNECT_SECONDS)
            self._next = {place.partition: place.offset for place in committed if place.offset >= 0}
        if is_new and self._reading.starts_at_end:
            if silent := set(wanted) - set(state.ends):
                raise self._address.error(f"partition {min(silent)} has no leader that answers, so its end is unknown")
            self._next = state.ends | self._next
        self._assign(state)
        self._note_position()
        self.is_behind = True

    def _has_fetched_from_our_topic(self, seconds: float) -> bool:
        """librdkafka reads on in silence from the same offset of a topic that has been made again.

        A message does not have its topic's id, so the cluster is asked for that after each fetch. Messages stay
        here until it answers, or the monitor finds the new topic.
        """
        has_messages = any(each.error() is None for each in self._fetched)
        return self._topic_id is None or not has_messages or self._monitor.confirms(self._topic_id, seconds)

    def _take(self, fetched: list[Any]) -> list[Incoming]:
        messages = []
        for is_sound, alike in groupby(fetched, lambda message: message.error() is None):
            if is_sound:
                for partition, run in groupby(alike, Message.partition):
                    messages += self._take_run(partition, list(run))
            else:
                for event in alike:
                    self._note_event(event)
        return messages

    def _take_run(self, partition: int, run: list[Any]) -> list[Incoming]:
        """Messages of one partition. They are read by column, as this is most of the cost of a message."""
        offsets = list(map(Message.offset, run))
        if offsets != sorted(offsets):
            return [each for message in run for each in self._take_run(partition, [message])]
        if not self._goes_on_from(partition, offsets[0]):
            return []
        self._next[partition] = offsets[-1] + 1
        place = f"partition {partition}, offset "
        origins = [f"{place}{offset}" for offset in offsets]
        cells = zip(map(Message.value, run), origins, map(Message.key, run), repeat(0), repeat(False))
        return list(map(tuple.__new__, repeat(Incoming), cells))

    def _note_event(self, event: Any) -> None:
        if event.error().code() != KafkaError._PARTITION_EOF:
            self._address.warn(event.error().str())
            self._connection.note_error(event.error())
        elif self._goes_on_from(event.partition(), event.offset()):
            self._reached[event.partition()] = event.offset()

    def _goes_on_from(self, partition: int, offset: int) -> bool:
        return partition in self._assigned and (
            offset >= self._next.get(partition, 0) or self._goes_back(partition, offset)
        )

    def _goes_back(self, partition: int, offset: int) -> bool:
        """Handle an offset that we have already passed. True if reading goes on from it.

        Otherwise the partition is set aside until the cluster says what happened.

        After a truncation, librdkafka goes back to where the log was cut if it can tell. If not, it goes back to
        the start, as it does when a shorter topic has been made in the place of ours.
        """
        if self._topic_id is None or offset > self._monitor.starts([partition]).get(partition, offset):
            reached = self._next[partition]
            self._address.warn(f"partition {partition} was cut, and we had reached {reached}. Reading from {offset}")
            self._next[partition] = offset
            return True
        self._unassign({partition})
        self._set_aside_at = time.monotonic()
        return False

    def _follow(self, state: TopicState) -> None:
        # Only the earlier answer can be judged: messages have had time to come since then.
        self.is_behind = not self._has_reached(self._state)
        self._state = state
        if state.asked_at > self._set_aside_at:
            self._assign(state)

    def _has_reached(self, state: TopicState) -> bool:
        """Whether every partition's leader answered, and we have read all that it then had."""
        wanted = self._reading.partitions or state.partitions
        return all(
            partition in self._assigned
            and partition in state.ends
            and max(self._next.get(partition, 0), self._reached.get(partition, 0)) >= state.ends[partition]
            for partition in wanted
        )

    def _assign(self, state: TopicState) -> None:
        """Read each partition that is not being read, from an offset that has been checked against the topic."""
        is_same_topic = self._topic_id is not None and self._topic_id == state.topic_id
        if self._topic_id and state.topic_id and not is_same_topic:
            self._address.warn("the topic has been deleted and made again. Reading the new one from its start")
            self._unassign(self._assigned)
            self._fetched.clear()
            self._next.clear()
            self._reached.clear()
        self._topic_id = state.topic_id or self._topic_id
        new = state.ends.keys() - self._assigned
        for partition, start in self._monitor.starts(sorted(new)).items():
            reached, end = self._next.setdefault(partition, start), state.ends[partition]
            if reached < start or reached > max(start, end):
                # Past the end of the same topic, the log was truncated. Without its id, it may as well be a new one.
                self._next[partition] = end if reached > end and is_same_topic else start
                self._address.warn(
                    f"partition {partition} now holds offsets {start} to {end}, and we had reached {reached}. "
                    f"Reading from {self._next[partition]}"
                )
        if new:
            self._assigned |= new
            self._consumer.incremental_assign(self._places(new))

    def _unassign(self, partitions: set[int]) -> None:
        if partitions:
            self._consumer.incremental_unassign(self._places(partitions))
            self._assigned = self._assigned - partitions

    def _places(self, partitions: Any) -> list[Any]:
        return [TopicPartition(self._address.topic, n, self._next.get(n, OFFSET_BEGINNING)) for n in partitions]

    def _note_position(self) -> None:
        self.position = {"cluster": self._state.cluster, "topic": self._topic_id, "offsets": sorted(self._next.items())}
