"""The packets that a client at QoS 1 needs, in MQTT 5 and 3.1.1. Section numbers are those of MQTT 5."""

from typing import NamedTuple

CONNECT, CONNACK, PUBLISH, PUBACK, SUBSCRIBE, SUBACK, PINGREQ, PINGRESP, DISCONNECT = 1, 2, 3, 4, 8, 9, 12, 13, 14
DUP_FLAG = 0b1000
QOS_FLAGS = 0b0110
_QOS_1 = 0b0010

# Properties (2.2.2.2).
SESSION_EXPIRY = 0x11
SERVER_KEEP_ALIVE = 0x13
RECEIVE_MAXIMUM = 0x21
MAXIMUM_QOS = 0x24
MAXIMUM_PACKET_SIZE = 0x27
_NUMBER_BYTES = {0x11: 4, 0x13: 2, 0x21: 2, 0x22: 2, 0x24: 1, 0x25: 1, 0x27: 4, 0x28: 1, 0x29: 1, 0x2A: 1}
"""The sizes of a CONNACK's properties that are numbers. The rest are strings."""
_USER_PROPERTY = 0x26

# Reason codes (2.4). Those from FAILURE up are failures.
FAILURE = 0x80
UNSUPPORTED_VERSION = 0x84
NOT_AUTHORIZED = 0x87
SERVER_BUSY = 0x89
TAKEN_OVER = 0x8E
RATE_TOO_HIGH = 0x96
OVER_QUOTA = 0x97
_REASONS = {
    0x81: "Malformed packet",
    0x82: "Protocol error",
    UNSUPPORTED_VERSION: "Unsupported protocol version",
    0x85: "Client identifier not valid",
    0x86: "Bad user name or password",
    NOT_AUTHORIZED: "Not authorized",
    0x88: "Server unavailable",
    SERVER_BUSY: "Server busy",
    0x8B: "Server shutting down",
    0x8D: "Keep alive timeout",
    TAKEN_OVER: "Session taken over",
    0x8F: "Topic filter invalid",
    0x90: "Topic name invalid",
    0x95: "Packet too large",
    RATE_TOO_HIGH: "Message rate too high",
    OVER_QUOTA: "Quota exceeded",
    0x99: "Payload format invalid",
    0xA2: "Wildcard subscriptions not supported",
}
_OLD_REFUSALS = {1: UNSUPPORTED_VERSION, 2: 0x85, 3: 0x88, 4: 0x86, 5: NOT_AUTHORIZED}
"""What the return codes of a CONNACK in 3.1.1 are called in 5."""
_NO_RETAINED = 0b100000

Packet = tuple[int, bytes]
"""The first byte, which has the type and the flags, and what follows the length."""


class Connack(NamedTuple):
    reason: int
    resumed: bool
    """Whether the broker had a session for this client."""
    properties: dict[int, int]
    """Those that are numbers."""


def described(reason: int) -> str:
    return _REASONS.get(reason, f"reason 0x{reason:02X}")


def packet(kind: int, body: bytes = b"", flags: int = 0) -> bytes:
    return bytes([kind << 4 | flags]) + _variable_integer(len(body)) + body


def connect(
    client: str, login: tuple[str, str | None] | None, keep_alive: int, clean: bool, properties: dict[int, int] | None
) -> bytes:
    """With `properties` it is of version 5, and with None of 3.1.1."""
    flags = clean << 1
    strings = [client]
    for flag, text in zip((0x80, 0x40), login or (), strict=False):
        if text is not None:
            flags |= flag
            strings.append(text)
    header = _string(b"MQTT") + bytes([4 if properties is None else 5, flags]) + keep_alive.to_bytes(2)
    if properties is not None:
        listed = b"".join(bytes([name]) + value.to_bytes(_NUMBER_BYTES[name]) for name, value in properties.items())
        header += _variable_integer(len(listed)) + listed
    return packet(CONNECT, header + b"".join(_string(text.encode(errors="surrogateescape")) for text in strings))


def subscribe(topic_filter: str, is_version_5: bool) -> bytes:
    start, options = (b"\0\1\0", 1 | _NO_RETAINED) if is_version_5 else (b"\0\1", 1)
    return packet(SUBSCRIBE, start + _string(topic_filter.encode()) + bytes([options]), _QOS_1)


def publish(topic: bytes, packet_id: int, payload: bytes, is_version_5: bool) -> bytes:
    return packet(PUBLISH, _string(topic) + packet_id.to_bytes(2) + b"\0" * is_version_5 + payload, _QOS_1)


def pubacks(packet_ids: list[int]) -> bytes:
    return b"".join([(PUBACK << 28 | 2 << 16 | packet_id).to_bytes(4) for packet_id in packet_ids])


def read_connack(body: bytes) -> Connack:
    """A broker that lacks version 5 answers in 3.1.1, so either may come."""
    properties = {}
    at = read_variable_integer(body, 2)[1] if len(body) > 2 else len(body)
    while at < len(body):
        name = body[at]
        at += 1
        if size := _NUMBER_BYTES.get(name):
            properties[name] = int.from_bytes(body[at : at + size])
            at += size
        else:
            for _ in range(2 if name == _USER_PROPERTY else 1):
                at += 2 + int.from_bytes(body[at : at + 2])
    return Connack(_OLD_REFUSALS.get(body[1], body[1]), bool(body[0] & 1), properties)


def split(data: bytes) -> tuple[list[Packet], int, int]:
    """The whole packets at the start of `data`, where they end, and the least bytes that the next one can have."""
    packets: list[Packet] = []
    at = 0
    size = len(data)
    while at + 1 < size:
        length = data[at + 1]
        start = at + 2
        if length > 0x7F:
            try:
                length, start = read_variable_integer(data, at + 1)
            except IndexError:
                break
        end = start + length
        if end > size:
            return packets, at, end - at
        packets.append((data[at], data[start:end]))
        at = end
    return packets, at, 2


def read_variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """The number that starts there, and where it ends (1.5.5)."""
    value = 0
    for shift in (0, 7, 14, 21):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise ConnectionError("what it sent is not MQTT")


def _variable_integer(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _variable_integer(value >> 7)


def _string(text: bytes) -> bytes:
    return len(text).to_bytes(2) + text
