"""Reading a topic, in a session that the broker keeps while the service is away."""

import time
from collections.abc import Sequence
from typing import Any

from framefold._support.serve_log import Throttle
from framefold.connectors.transports.mqtt import packets
from framefold.connectors.transports.mqtt.connection import Connection, Lost
from framefold.connectors.transports.mqtt.losses import IdCounter
from framefold.connectors.transports.mqtt.packets import DUP_FLAG, PUBLISH, QOS_FLAGS, Connack, Packet
from framefold.parts import Incoming, Source
from framefold.parts.transport import CONNECT_SECONDS, MOST_UNACKNOWLEDGED

_FOR_EVER = 2**32 - 1
_PROPERTIES = {packets.SESSION_EXPIRY: _FOR_EVER, packets.RECEIVE_MAXIMUM: MOST_UNACKNOWLEDGED}
"""Left to itself mosquitto sends only 20 messages unacknowledged, and soon drops the rest."""
_PACKET_IDS = 2**16
_RETAIN_FLAG = 1
_BROKER_PACKETS = 1000
"""How many packets mosquitto holds for a socket that is full, by default."""
_QUIET_SECONDS = 0.5
_FLAPPING_SECONDS = 60


class MqttSource(Source):
    """Its position has the count of its sessions, since packet ids mean something only within one, and the last id.

    While our socket is full, mosquitto from 2.0.16 discards packets, yet counts their messages as sent. It sends them
    again only on a new connection. So after a backlog long enough for that, a jump in its packet ids, or silence,
    makes us connect again.
    """

    def __init__(self, connection: Connection, topic_filter: str, position: Any) -> None:
        session, *counted = position if isinstance(position, list) else [int(bool(position))]  # format 1 has a word
        self._session: int = session
        self._ids = IdCounter(*counted)
        self._reported_loss = 0
        self._throttle = Throttle()
        self.connected = False
        self._connection = connection
        self._address = connection.address
        self._filter = topic_filter
        self._ready: list[Incoming] = []
        """Received on this connection, and not yet given."""
        self._unacknowledged: list[int] = []
        self._warned_of_qos = False
        self._last_id = 0
        self._streak = 0
        """How many messages have come with ids in turn, since the socket was last found empty."""
        self._may_have_missed = False
        self._must_reconnect = False
        self._heard_at = 0.0
        self._lost_at = float("-inf")
        self._start_session(connection.open(_PROPERTIES, clean=False))
        try:
            self._await_subscription()
        except BaseException:
            connection.close()
            raise

    def poll(self, seconds: float, most: int) -> Sequence[Incoming]:
        if not self._ready:
            self._receive(seconds)
        messages = self._ready[:most]
        del self._ready[:most]
        for message in messages:
            if message.delivery_id:
                packet_id = message.delivery_id % _PACKET_IDS
                self._unacknowledged.append(packet_id)
                self.lost += self._ids.skipped_before(packet_id, message.redelivered)
        if self.lost > self._reported_loss and self._throttle.allows("loss"):
            self._report_loss()
        self._note_position()
        return messages

    def acknowledge(self) -> None:
        self._connection.write(packets.pubacks(self._unacknowledged))
        self._connection.flush()
        self._unacknowledged.clear()

    def close(self) -> None:
        if self.lost > self._reported_loss:
            self._report_loss()
        self._connection.close()

    def _note_position(self) -> None:
        self.position = [self._session, self._ids.last_id, self._ids.in_turn]

    def _report_loss(self) -> None:
        self._reported_loss = self.lost
        remedy = "Raise its max_queued_messages"
        if not self._connection.is_version_5:
            remedy += " and max_inflight_messages, or use MQTT 5"
        self._address.warn(f"the broker's packet ids show that it has dropped {self.lost:,} messages so far. {remedy}")

    def _await_subscription(self) -> None:
        """A backlog may come before the answer. It is then plain enough that the session has its subscription."""
        deadline = time.monotonic() + CONNECT_SECONDS
        while not self.connected and not self._ready:
            if time.monotonic() > deadline:
                raise self._address.error("the broker did not answer our subscription. Check its access rules")
            self._receive(0.1)

    def _receive(self, seconds: float) -> None:
        connection = self._connection
        if self._must_reconnect or not connection.is_open:
            self.connected = False
            self._must_reconnect = False
            answer = (
                connection.renew(_PROPERTIES)
                if connection.is_open
                else connection.reopen(seconds, _PROPERTIES, clean=False)
            )
            if answer:
                self._start_session(answer)
            return
        try:
            received = connection.exchange(0) or self._after_backlog(seconds)
        except Lost as lost:
            self._note_loss(lost)
        else:
            self._take(received)

    def _after_backlog(self, seconds: float) -> list[Packet]:
        self._streak = 0
        received = self._connection.exchange(seconds)
        if self._may_have_missed and not received and time.monotonic() > self._heard_at + _QUIET_SECONDS:
            self._must_reconnect = True
        return received

    def _take(self, received: list[Packet]) -> None:
        """The properties of a message are skipped unread, so that none can be a cause to refuse it."""
        is_version_5 = self._connection.is_version_5
        first_id = self._session * _PACKET_IDS
        for first, body in received:
            if first >> 4 != PUBLISH:
                if first >> 4 == packets.SUBACK:
                    self._note_subscription(body[-1])
                continue
            at = 2 + (body[0] << 8 | body[1])
            topic = body[2:at]
            delivery_id = 0
            if first & QOS_FLAGS:
                packet_id = body[at] << 8 | body[at + 1]
                if not self._is_in_turn(packet_id):
                    return
                delivery_id = first_id + packet_id
                at += 2
            elif not self._warned_of_qos:
                self._warned_of_qos = True
                self._address.warn("some messages were sent at QoS 0, so a restart can lose them. Publish at QoS 1")
            if is_version_5:
                length, at = packets.read_variable_integer(body, at) if body[at] else (0, at + 1)
                at += length
            # A message from before we subscribed, which 3.1.1 cannot decline, counts as an empty list of rows.
            payload = b"[]" if first & _RETAIN_FLAG else body[at:]
            origin = topic.decode(errors="replace")
            self._ready.append(Incoming(payload, origin, topic, delivery_id, first & DUP_FLAG > 0))
        if received:
            self._heard_at = time.monotonic()

    def _is_in_turn(self, packet_id: int) -> bool:
        """False if earlier messages may have been discarded. This one then waits, to come again after them."""
        if packet_id == self._last_id % (_PACKET_IDS - 1) + 1:
            self._streak += 1
            self._may_have_missed |= self._streak >= _BROKER_PACKETS
        elif self._may_have_missed:
            self._must_reconnect = True
            return False
        else:
            self._streak = 0
        self._last_id = packet_id
        return True

    def _start_session(self, answer: Connack) -> None:
        address = self._address
        self._unacknowledged.clear()  # an id from an earlier connection may now be another message's
        self._streak = 0
        self._may_have_missed = False
        if self._session and not answer.resumed:
            address.warn("the broker has lost the session, and any messages that it held for us")
        if answer.resumed and not self._session:  # we cannot list its subscriptions, and a clean start drops its queue
            address.warn(
                "this new state carries on an earlier session of its client id. If that read another topic, its "
                "messages still come, and any that match both come twice: give another ?client="
            )
        if (expiry := answer.properties.get(packets.SESSION_EXPIRY, _FOR_EVER)) < _FOR_EVER:
            address.warn(f"the broker keeps our session for only {expiry:,} s. A longer stop loses the messages in it")
        if not answer.resumed or not self._session:
            self._session += 1
            self._ids = IdCounter()
        self._note_position()
        self._connection.write(packets.subscribe(self._filter, self._connection.is_version_5))

    def _note_subscription(self, granted: int) -> None:
        if granted != 1:
            answer = packets.described(granted) if granted else "it grants only QoS 0"
            raise self._address.error(f"the broker refused a subscription at QoS 1 ({answer}). Check its access rules")
        self.connected = True

    def _note_loss(self, lost: Lost) -> None:
        """A broker need not say why it hangs up, and in 3.1.1 it cannot."""
        self.connected = False
        if not lost.reason and time.monotonic() < self._lost_at + _FLAPPING_SECONDS:
            self._address.warn(
                "the broker keeps closing the connection, as it does when another client has the same id. The two "
                "would then share the rows. If so, stop one, or give each its own ?client= and --state"
            )
        self._lost_at = time.monotonic()
