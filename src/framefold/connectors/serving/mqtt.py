"""MQTT 5 at QoS 1, in a session that the broker keeps while the service is away."""

import socket
import ssl
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.subscribeoptions import SubscribeOptions

from framefold.connectors.serving.addresses import Address
from framefold.connectors.serving.messages import MOST_MESSAGES, PATIENCE, BrokerError, Incoming, Outgoing, log

_VARIABLES = ("USERNAME", "PASSWORD", "CA_FILE", "CERT_FILE", "KEY_FILE", "KEY_PASSWORD", "PLAINTEXT")
_FOR_EVER = 2**32 - 1
_IN_FLIGHT = 4 * MOST_MESSAGES
"""What the broker may send unacknowledged. Left to itself mosquitto stops at 20, and soon drops messages."""
_MOST_BYTES = 64 * 2**20
_REFUSED, _NOT_AUTHORIZED, _TOO_LARGE, _OVER_QUOTA = 0x83, 0x87, 0x95, 0x97


class _Link(Client):
    """A connection that comes back by itself. `_changed` guards all that its thread shares."""

    def __init__(self, address: Address, name: str) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, name, protocol=MQTTv5, manual_ack=True)
        self.connected = False
        self._address, self._changed = address, threading.Condition()
        self._failure, self._accepted, self._closing, self._drops = "", False, False, 0
        self.on_connect, self.on_disconnect = self._after_connect, self._after_disconnect
        self.on_socket_open = lambda _, __, link: link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[attr-defined]
        self.reconnect_delay_set(1, 15)

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self.disconnect()
        self._runner.join(2)

    def _open(self, clean: bool, properties: Properties | None = None) -> None:
        [(host, port)] = self._address.hosts
        try:
            self._secure(host)
            self.connect(host.strip("[]"), port, clean_start=clean, properties=properties)
        except (OSError, UnicodeError) as error:  # the latter is for a name such as a..b
            raise self._error(f"cannot connect: {error}. Check the address, and for mqtts the certificates") from None
        self._runner = threading.Thread(target=self._run, name="framefold-mqtt", daemon=True)
        self._runner.start()
        try:
            if not self._wait(lambda: self.connected, PATIENCE):
                raise self._error("no answer. Check that it speaks MQTT 5 on that port, and whether it needs mqtts")
        except BrokerError:
            self.close()
            raise

    def _secure(self, host: str) -> None:
        given, prefix = self._address.environment(), self._address.prefix
        if unknown := sorted(set(given) - set(_VARIABLES)):
            raise self._error(f"{prefix}{unknown[0]} is not known. After {prefix} come {', '.join(_VARIABLES)}")
        if "USERNAME" in given or "PASSWORD" in given:
            self.username_pw_set(given.get("USERNAME", ""), given.get("PASSWORD"))
        if self._address.scheme == "mqtts":
            context = ssl.create_default_context(cafile=given.get("CA_FILE"))
            if "CERT_FILE" in given:
                context.load_cert_chain(given["CERT_FILE"], given.get("KEY_FILE"), given.get("KEY_PASSWORD", ""))
            self.tls_set_context(context)
        elif "CA_FILE" in given or "CERT_FILE" in given:
            raise self._error("certificates are set, but mqtt:// does not encrypt. Use mqtts://")
        elif "PASSWORD" in given and host not in ("localhost", "127.0.0.1", "[::1]") and given.get("PLAINTEXT") != "1":
            raise self._error(f"mqtt:// would send the password unencrypted. Use mqtts://, or set {prefix}PLAINTEXT=1")

    def _run(self) -> None:
        try:
            self.loop_forever()
        except Exception as error:
            self._fail(f"the connection failed: {error!r}")

    def _wait(self, until: Callable[[], object], seconds: float) -> bool:
        with self._changed:
            reached = self._changed.wait_for(lambda: self._failure or until(), seconds)
        if self._failure:
            raise self._error(self._failure)
        return bool(reached)

    def _fail(self, failure: str) -> None:
        with self._changed:
            self._failure = failure
            self._changed.notify_all()

    def _error(self, problem: str) -> BrokerError:
        return BrokerError(f"{self._address}: {self._address.redacted(problem)}.")

    def _after_connect(self, _: Any, __: Any, flags: Any, reason: Any, properties: Any) -> None:
        if not reason.is_failure:
            self._begin(flags.session_present, properties)
        elif self._accepted:
            log.warning("%s: the broker refused the connection (%s). Trying again.", self._address, reason)
        else:
            self._fail(f"the broker refused the connection ({reason}). Check {self._address.prefix}USERNAME and so on")

    def _begin(self, resumed: bool, properties: Any) -> None:
        raise NotImplementedError

    def _ready(self) -> None:
        if self._accepted:
            log.info("%s: connected again.", self._address)
        with self._changed:
            self.connected = self._accepted = True
            self._changed.notify_all()

    def _after_disconnect(self, _: Any, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        if self.connected and not self._closing:
            log.warning("%s: the connection is lost (%s). Trying again.", self._address, reason)
        with self._changed:
            self.connected, self._drops = False, self._drops + 1


class MqttSource(_Link):
    def __init__(self, address: Address, name: str, position: Any) -> None:
        super().__init__(address, address.options.get("client", name))
        self.position = position
        self._fields = address.fields
        self._queue: deque[tuple[bytes, bytes, tuple[int, int]]] = deque()
        self._queued_bytes, self._warned = 0, False
        self._unacknowledged: list[tuple[int, int]] = []
        self.on_subscribe = self._after_subscribe
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval, properties.ReceiveMaximum = _FOR_EVER, _IN_FLIGHT
        self._open(False, properties)

    def poll(self, seconds: float) -> list[Incoming]:
        self._wait(lambda: self._queue, seconds)
        with self._changed:
            taken = [self._queue.popleft() for _ in range(min(len(self._queue), MOST_MESSAGES))]
            self._queued_bytes -= sum([len(each[1]) for each in taken])
            self._changed.notify_all()
        if not self._warned and not all(number for _, _, (number, _) in taken):
            self._warned = True
            log.warning("Some messages were sent at QoS 0, so a restart can lose them. Publish at QoS 1.")
        return [self._incoming(topic.decode(errors="replace"), payload, receipt) for topic, payload, receipt in taken]

    def pass_over(self, messages: Sequence[Incoming]) -> None:
        self._unacknowledged += [message.receipt for message in messages]

    def acknowledge(self) -> None:
        for number, drops in self._unacknowledged:
            if number and drops == self._drops:  # a number from an earlier connection may now be another message's
                self.ack(number, 1)
        self._unacknowledged.clear()

    def _incoming(self, topic: str, payload: bytes, receipt: tuple[int, int]) -> Incoming:
        levels = topic.split("/")
        fields = {name: levels[at] for name, at in self._fields.items() if at < len(levels)}
        return Incoming(payload, topic, fields, receipt)

    def _begin(self, resumed: bool, properties: Any) -> None:
        if self.position and not resumed:
            log.warning("%s: the broker has lost the session, and any messages that it held for us.", self._address)
        if resumed and not self.position:  # MQTT can list no subscriptions, and a clean start would drop the queue
            log.warning(
                "%s: this new state carries on an earlier session of its client id. If that read another topic, its "
                "messages still come, and any that match both come twice: give another ?client=.",
                self._address,
            )
        self.position = "subscribed"
        fresh_only = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        self.subscribe(self._address.filter, options=fresh_only)

    def _after_subscribe(self, _: Any, __: Any, ___: Any, reasons: Any, ____: Any) -> None:
        if reasons[0].value == 1:
            self._ready()
        else:
            self._fail(f"the broker refused a subscription at QoS 1 ({reasons[0]}). Check its access rules")

    def _handle_publish(self) -> MQTTErrorCode:
        # In place of paho's, which drops the connection over some lawful properties (a U+FEFF in a user's), so that
        # the broker sends that message again for ever. Skipping them unread is also several times quicker.
        packet, qos = bytes(self._in_packet["packet"]), self._in_packet["command"] & 6
        topic_end = 2 + int.from_bytes(packet[:2])
        at = topic_end + 2 * bool(qos)
        payload = packet[at + sum(VariableByteIntegers.decode(packet[at : at + 4])) :]
        with self._changed:
            while self.connected and self._is_full() and not self._closing:
                self._changed.wait()
            self._queue.append((packet[2:topic_end], payload, (int.from_bytes(packet[topic_end:at]), self._drops)))
            self._queued_bytes += len(payload)
            if len(self._queue) == 1:
                self._changed.notify_all()
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _is_full(self) -> bool:
        return len(self._queue) > _IN_FLIGHT or self._queued_bytes > _MOST_BYTES


class MqttSink(_Link):
    def __init__(self, address: Address, name: str) -> None:
        super().__init__(address, name)
        self._answers: dict[int, Any] = {}
        self._window = self._largest = 0
        self.on_publish = self._after_publish
        self.max_inflight_messages = 0  # paho's own window ignores the broker's
        self._open(True)

    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        flying: dict[int, int] = {}
        refused: dict[int, str] = {}
        drops = self._drops
        for place, (key, payload) in enumerate(messages):
            topic = self._address.topic.replace("{key}", _level(key))
            size = len(topic.encode())
            if size >= 2**16 or size + len(payload) + 10 > self._largest:
                refused[place] = "the message, or its topic, is too large for the broker"
                continue
            self._land(flying, self._window - 1, refused, check)
            while not self.connected or drops != self._drops:  # or this would overtake those that are to be sent again
                drops = self._drops
                self._land(flying, 0, refused, check)
                check()
                self._wait(lambda: self.connected, 0.1)
            flying[self.publish(topic, payload, 1).mid] = place
        self._land(flying, 0, refused, check)
        return refused

    def _land(self, flying: dict[int, int], most: int, refused: dict[int, str], check: Callable[[], None]) -> None:
        while len(flying) > most:
            check()
            self._wait(lambda: self._answers, 0.1)
            with self._changed:
                answers, self._answers = self._answers, {}
            for number, reason in answers.items():
                # Where the topic follows the key, one stray key may be all that the broker objects to.
                if reason.value == _OVER_QUOTA or (reason.value == _NOT_AUTHORIZED and not self._address.fields):
                    raise self._error(f"the broker refused a message ({reason}). Check its access rules and quotas")
                place = flying.pop(number)
                if reason.is_failure:
                    refused[place] = f"the broker refused the message ({reason})"

    def _begin(self, resumed: bool, properties: Any) -> None:
        self._window = min(getattr(properties, "ReceiveMaximum", 1000), 1000)
        self._largest = getattr(properties, "MaximumPacketSize", 2**28)
        self._ready()

    def _after_publish(self, _: Any, __: Any, number: int, reason: Any, ___: Any) -> None:
        with self._changed:
            self._answers[number] = reason
            self._changed.notify_all()

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        # mosquitto answers so at its message_size_limit. The standard does not allow it, and paho would reconnect.
        if self._in_packet["packet"][2:3] == bytes([_TOO_LARGE]):
            self._in_packet["packet"][2] = _REFUSED
        return super()._handle_pubackcomp(cmd)


def _level(key: str | None) -> str:
    """A key as one level of a topic, whatever it holds."""
    return "".join([quote(sign, safe="") if sign in "%/+#$" or not sign.isprintable() else sign for sign in key or "-"])
