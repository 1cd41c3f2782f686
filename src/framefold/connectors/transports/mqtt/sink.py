"""Publishing at QoS 1, through throttling, lost connections, and messages that a broker hangs up over."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote

from framefold.connectors.transports.mqtt import packets
from framefold.connectors.transports.mqtt.connection import Connection, Lost
from framefold.connectors.transports.mqtt.packets import Connack
from framefold.parts import Outgoing, Sink

_MOST_IN_FLIGHT = 1000
_PACKET_IDS = 2**16 - 1
_LARGEST_PACKET = 2**28 - 1
_PUBLISH_BYTES = 10
"""The most that a packet has besides its topic and payload."""
_THROTTLED = (packets.OVER_QUOTA, packets.RATE_TOO_HIGH, packets.SERVER_BUSY)
_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 5.0
_MOST_HANG_UPS = 3
"""How often a broker may close the connection over a message that is sent alone, before that counts as refused."""


class _Batch:
    """How far the messages of one `send` have got. They are known by their indices."""

    def __init__(self, messages: Sequence[Outgoing]) -> None:
        self.messages = messages
        self.waiting = deque(range(len(messages)))
        self.in_flight: dict[int, int] = {}
        """By packet id."""
        self.throttled: list[int] = []
        self.refused: dict[int, str] = {}
        self.hang_ups = 0
        """Since a message was last answered."""

    def put_back(self) -> None:
        """Make those that must be sent again the next to go."""
        self.waiting.extendleft(sorted([*self.in_flight.values(), *self.throttled], reverse=True))
        self.in_flight.clear()
        self.throttled.clear()


class MqttSink(Sink):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._address = connection.address
        self._last_id = 0
        self._window = _MOST_IN_FLIGHT
        """How many messages may be in flight. It is 1 after a setback, and grows by one with each that is taken."""
        self._pause = _SHORTEST_PAUSE
        self._note_limits(connection.open({}, clean=True))

    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        batch = _Batch(messages)
        while batch.waiting or batch.in_flight or batch.throttled:
            check()
            if not self._connection.is_open:
                if answer := self._connection.reopen(0.1, {}, clean=True):
                    self._note_limits(answer)
            elif batch.throttled and not batch.in_flight:
                self._wait_out_throttling(check)
                batch.put_back()
            else:
                try:
                    self._publish(batch)
                    self._read_answers(batch)
                except Lost as lost:
                    self._note_loss(batch, lost)
        return batch.refused

    def keep_alive(self) -> None:
        if self._connection.is_open:
            with suppress(Lost):
                self._connection.exchange(0)

    def close(self) -> None:
        self._connection.close()

    def _note_limits(self, answer: Connack) -> None:
        self._most_in_flight = min(answer.properties.get(packets.RECEIVE_MAXIMUM) or _MOST_IN_FLIGHT, _MOST_IN_FLIGHT)
        self._most_bytes = min(answer.properties.get(packets.MAXIMUM_PACKET_SIZE, _LARGEST_PACKET), _LARGEST_PACKET)

    def _publish(self, batch: _Batch) -> None:
        written = []
        window = min(self._window, self._most_in_flight)
        while batch.waiting and len(batch.in_flight) < window and not batch.throttled:
            index = batch.waiting.popleft()
            key, payload = batch.messages[index]
            topic = _topic(self._address.topic, key)
            if len(topic) >= 2**16 or len(topic) + len(payload) + _PUBLISH_BYTES > self._most_bytes:
                batch.refused[index] = "the message, or its topic, is too large for the broker"
                continue
            self._last_id = self._last_id % _PACKET_IDS + 1
            batch.in_flight[self._last_id] = index
            written.append(packets.publish(topic, self._last_id, payload, self._connection.is_version_5))
        if written:
            self._connection.write(b"".join(written))

    def _read_answers(self, batch: _Batch) -> None:
        for first, body in self._connection.exchange(0.1) if batch.in_flight else ():
            index = batch.in_flight.pop(int.from_bytes(body[:2]), None) if first >> 4 == packets.PUBACK else None
            if index is None:
                continue
            batch.hang_ups = 0
            reason = body[2] if len(body) > 2 else 0
            if reason in _THROTTLED:
                batch.throttled.append(index)
            elif reason >= packets.FAILURE:
                self._refuse(batch, index, reason, "refused the message")
            elif not batch.throttled:
                self._window += 1
                self._pause = _SHORTEST_PAUSE
            elif batch.messages[index].key in {batch.messages[each].key for each in batch.throttled}:
                batch.throttled.append(index)  # it has overtaken one of its key, and must come after that too

    def _refuse(self, batch: _Batch, index: int, reason: int, what: str) -> None:
        problem = f"the broker {what}" + (f" ({packets.described(reason)})" if reason else "")
        # Where the topic follows the key, one stray key may be all that the broker objects to.
        if reason == packets.NOT_AUTHORIZED and "{key}" not in self._address.topic:
            raise self._address.error(f"{problem}. Check its access rules")
        batch.refused[index] = problem

    def _wait_out_throttling(self, check: Callable[[], None]) -> None:
        self._address.warn("the broker is throttling us, so messages are sent more slowly. Check its quotas")
        self._window = 1
        deadline = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        while time.monotonic() < deadline:
            check()
            self.keep_alive()
            time.sleep(_SHORTEST_PAUSE)

    def _note_loss(self, batch: _Batch, lost: Lost) -> None:
        if self._window == 1 and batch.in_flight and lost.reason not in _THROTTLED:
            batch.hang_ups += 1
        if batch.hang_ups >= _MOST_HANG_UPS:
            batch.hang_ups = 0
            self._connection.retry_soon()
            self._refuse(batch, batch.in_flight.popitem()[1], lost.reason, "closes the connection over the message")
        self._window = 1
        batch.put_back()


@lru_cache(maxsize=1024)
def _topic(pattern: str, key: str | None) -> bytes:
    """With the key as one level, whatever it holds."""
    level = "".join(
        [quote(sign, safe="") if sign in "%/+#$" or not sign.isprintable() else sign for sign in key or "-"]
    )
    return pattern.replace("{key}", level).encode()
