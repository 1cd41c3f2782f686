"""A connection to an MQTT broker. It has no thread: all is done within the calls of the source or sink that owns it."""

import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from framefold._support.extras import extra
from framefold._support.serve_log import log
from framefold.connectors.transports.mqtt import packets
from framefold.connectors.transports.mqtt.link import Link
from framefold.connectors.transports.mqtt.packets import Connack, Packet
from framefold.parts import Address
from framefold.parts.transport import CONNECT_SECONDS

_VARIABLES = ("USERNAME", "PASSWORD", "CA_FILE", "CERT_FILE", "KEY_FILE", "KEY_PASSWORD", "PLAINTEXT")
_KEEP_ALIVE_SECONDS = 60
_SHORTEST_PAUSE = 0.1
_LONGEST_PAUSE = 15.0
_PING = packets.packet(packets.PINGREQ)


class Route(NamedTuple):
    is_encrypted: bool
    websocket_path: str | None
    is_version_5: bool


class Lost(ConnectionError):
    """The connection has ended. `reason` is the broker's code, or 0 if it gave none."""

    def __init__(self, problem: str, reason: int = 0) -> None:
        super().__init__(problem)
        self.reason = reason


class Connection:
    def __init__(self, address: Address, route: Route, client: str) -> None:
        self.address = address
        self.is_version_5 = route.is_version_5
        self._route = route
        self._client = client
        self._link: Link | None = None
        self._unread = bytearray()
        self._wanted = 0
        """How many unread bytes it takes to make a packet."""
        self._keep_alive = _KEEP_ALIVE_SECONDS
        self._written_at = 0.0
        self._heard_at = 0.0
        self._pinged_at: float | None = None
        self._opened_at = 0.0
        self._retry_at = 0.0
        self._pause = _SHORTEST_PAUSE
        self._is_lost = False

    @property
    def is_open(self) -> bool:
        return self._link is not None

    def open(self, properties: dict[int, int], *, clean: bool) -> Connack:
        """For start-up, when a failure is an error."""
        try:
            return self._open(properties, clean)
        except Lost as lost:
            if lost.reason > packets.FAILURE and lost.reason != packets.UNSUPPORTED_VERSION:
                raise self.address.error(f"{lost}. Check {self.address.prefix}USERNAME and so on") from None
            remedy = "Check whether it needs TLS. If it lacks MQTT 5, add ?version=3.1.1"
            raise self.address.error(f"cannot connect: {lost}. {remedy}") from None
        except (OSError, UnicodeError) as error:  # the latter is for a name such as a..b
            remedy = "Check the address, and for TLS the certificates"
            raise self.address.error(f"cannot connect: {error}. {remedy}") from None

    def reopen(self, seconds: float, properties: dict[int, int], *, clean: bool) -> Connack | None:
        """Try again, if the pause since the last failure is over within this long."""
        time.sleep(min(max(self._retry_at - time.monotonic(), 0), seconds))
        if time.monotonic() < self._retry_at:
            return None
        try:
            answer = self._open(properties, clean)
        except OSError as error:
            self.address.warn(f"cannot connect: {error}. Trying again")
            self._start_pause()
            return None
        if self._is_lost:
            self._is_lost = False
            log.info("%s: connected again.", self.address)
        return answer

    def renew(self, properties: dict[int, int]) -> Connack | None:
        """Connect again before hanging up, so that the session is never without a connection."""
        old, self._link = self._link, None
        self._retry_at = 0.0
        try:
            return self.reopen(0, properties, clean=False)
        finally:
            if old:
                old.close()

    def retry_soon(self) -> None:
        """The cause of the last failures is gone, so the pauses between tries start again from the shortest."""
        self._pause = _SHORTEST_PAUSE
        self._start_pause()

    def write(self, data: bytes) -> None:
        """It is sent at the next `exchange` or `flush`."""
        if self._link:
            self._link.write(data)
            self._written_at = time.monotonic()

    def flush(self) -> None:
        if self._link:
            with suppress(OSError):  # the next exchange finds that out
                self._link.flush()

    def exchange(self, seconds: float) -> list[Packet]:
        """The packets that have come, after waiting this long. Raises `Lost`, with the connection closed."""
        try:
            return self._exchange(seconds)
        except OSError as error:
            lost = error if isinstance(error, Lost) else Lost(str(error))
        self._drop()
        if lost.reason == packets.TAKEN_OVER:
            raise self.address.error(
                f'another client has connected with the id "{self._client}", and the broker now gives this session '
                "to it. Stop one of the two, or give each its own ?client= and --state"
            )
        self.address.warn(f"the connection is lost ({lost}). Trying again")
        self._is_lost = True
        if time.monotonic() > self._opened_at + _LONGEST_PAUSE:
            self._pause = _SHORTEST_PAUSE
        self._start_pause()
        raise lost

    def close(self) -> None:
        """Wait a moment for the broker to hang up. Closing with input unread could discard what was last written."""
        self.write(packets.packet(packets.DISCONNECT))
        deadline = time.monotonic() + 1
        with suppress(OSError):
            while self._link and time.monotonic() < deadline:
                self._link.exchange(0.1)
        self._drop()

    def _start_pause(self) -> None:
        self._retry_at = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _drop(self) -> None:
        if self._link:
            self._link.close()
        self._link = None

    def _open(self, properties: dict[int, int], clean: bool) -> Connack:
        given = self.address.environment(*_VARIABLES)
        login = (given.get("USERNAME", ""), given.get("PASSWORD")) if {"USERNAME", "PASSWORD"} & set(given) else None
        self._link = self._new_link(self._tls(given))
        self._unread = bytearray()
        self._wanted = 0
        self._pinged_at = None
        self._opened_at = self._heard_at = time.monotonic()
        asked = properties if self.is_version_5 else None
        self.write(packets.connect(self._client, login, _KEEP_ALIVE_SECONDS, clean, asked))
        try:
            answer = self._await_connack(self._link.exchange)
        except OSError as error:
            self._drop()
            raise error if isinstance(error, Lost) else Lost(str(error)) from None
        if answer.properties.get(packets.MAXIMUM_QOS) == 0:
            self.close()
            raise self.address.error("the broker allows only QoS 0, at which messages can be lost. Allow QoS 1")
        self._keep_alive = answer.properties.get(packets.SERVER_KEEP_ALIVE) or _KEEP_ALIVE_SECONDS
        return answer

    def _await_connack(self, receive: Callable[[float], bytes]) -> Connack:
        """Whatever follows it stays unread."""
        while time.monotonic() < self._opened_at + CONNECT_SECONDS:
            self._unread += receive(0.1)
            if self._unread and self._unread[0] != packets.CONNACK << 4:
                raise Lost("its answer is not MQTT")
            with suppress(IndexError):
                length, start = packets.read_variable_integer(bytes(self._unread[:5]), 1)
                if len(self._unread) >= start + length:
                    answer = packets.read_connack(bytes(self._unread[start : start + length]))
                    del self._unread[: start + length]
                    if answer.reason:
                        refusal = f"the broker refused the connection ({packets.described(answer.reason)})"
                        raise Lost(refusal, answer.reason)
                    return answer
        raise Lost("no answer")

    def _tls(self, given: dict[str, str]) -> ssl.SSLContext | None:
        address = self.address
        if self._route.is_encrypted:
            context = ssl.create_default_context(cafile=given.get("CA_FILE"))
            if "CERT_FILE" in given:
                context.load_cert_chain(given["CERT_FILE"], given.get("KEY_FILE"), given.get("KEY_PASSWORD", ""))
            return context
        plain, secure = f"{address.scheme}://", f"{address.scheme}s://"
        if "CA_FILE" in given or "CERT_FILE" in given:
            raise address.error(f"certificates are set, but {plain} does not encrypt. Use {secure}")
        if "PASSWORD" in given and not address.is_local and given.get("PLAINTEXT") != "1":
            remedy = f"Use {secure}, or set {address.prefix}PLAINTEXT=1"
            raise address.error(f"{plain} would send the password unencrypted. {remedy}")
        return None

    def _new_link(self, tls: ssl.SSLContext | None) -> Link:
        [(host, port)] = self.address.hosts
        if self._route.websocket_path is None:
            return Link(host, port, tls)
        with extra("mqtt"):
            from framefold.connectors.transports.mqtt.websocket import WebSocketLink
        return WebSocketLink(host, port, tls, self._route.websocket_path)

    def _exchange(self, seconds: float) -> list[Packet]:
        assert self._link
        sent_before = self._link.sent_bytes
        has_packet = len(self._unread) >= max(self._wanted, 2)
        received = b"" if has_packet else self._link.exchange(seconds)
        # On a slow link, a ping waits behind a large message. That the message moves shows that the broker is there.
        if received or self._link.sent_bytes > sent_before + 2**10:
            self._heard_at = time.monotonic()
            self._pinged_at = None
        self._check_alive()
        self._unread += received
        if len(self._unread) < self._wanted:
            return []
        whole, end, self._wanted = packets.split(bytes(self._unread))
        self._wanted = max(self._wanted, len(self._unread) - end + 1)
        del self._unread[:end]
        if whole and whole[-1][0] == packets.DISCONNECT << 4:
            farewell = whole.pop()[1]
            if not whole:
                reason = farewell[0] if farewell else 0
                raise Lost(packets.described(reason), reason)
            self._unread[:0] = packets.packet(packets.DISCONNECT, farewell)  # for the next call
            self._wanted = 0
        return whole

    def _check_alive(self) -> None:
        now = time.monotonic()
        if self._pinged_at is not None and now > self._pinged_at + self._keep_alive:
            raise Lost("no answer")
        if self._pinged_at is None and now > min(self._written_at, self._heard_at) + self._keep_alive / 2:
            self._pinged_at = now
            self.write(_PING)
            self.flush()
