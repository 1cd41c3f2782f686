"""A link within a WebSocket."""

import ssl
import time

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from framefold.connectors.transports.mqtt.link import Link
from framefold.parts.transport import CONNECT_SECONDS


class WebSocketLink(Link):
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None, path: str) -> None:
        super().__init__(host, port, tls)
        uri = parse_uri(f"{'wss' if tls else 'ws'}://{host}:{port}{path.replace('#', '%23')}")
        self._protocol = ClientProtocol(uri, subprotocols=[Subprotocol("mqtt")], max_size=2**28 + 5)
        self._protocol.send_request(self._protocol.connect())
        self._pass_on()
        deadline = time.monotonic() + CONNECT_SECONDS
        try:
            while self._protocol.state is State.CONNECTING:
                if time.monotonic() > deadline:
                    raise TimeoutError("no answer to the request for a WebSocket")
                self.exchange(0.1)
        except OSError:
            self.close()
            raise

    def write(self, data: bytes) -> None:
        if self._protocol.state is State.OPEN:  # otherwise the next exchange fails
            self._protocol.send_binary(data)
            self._pass_on()

    def exchange(self, seconds: float) -> bytes:
        if self._protocol.state in (State.CLOSING, State.CLOSED):
            raise ConnectionResetError("the WebSocket was closed")
        self._protocol.receive_data(super().exchange(seconds))
        if self._protocol.handshake_exc:
            raise ConnectionRefusedError(f"no WebSocket: {self._protocol.handshake_exc}")
        self._pass_on()
        frames = [event for event in self._protocol.events_received() if isinstance(event, Frame)]
        return b"".join([frame.data for frame in frames if frame.opcode in (Opcode.BINARY, Opcode.CONT)])

    def _pass_on(self) -> None:
        super().write(b"".join(self._protocol.data_to_send()))
