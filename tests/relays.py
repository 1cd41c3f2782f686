"""Relays on 127.0.0.1 that make a broker of ours do what other brokers do."""

import socket
import struct
import threading
from contextlib import suppress

from brokers import Closing


def read_exactly(link, count):
    data = link.recv(count, socket.MSG_WAITALL) if count else b""
    if len(data) < count:
        raise ConnectionError
    return data


class Relay(Closing):
    """`carry(client, broker)` runs on a thread for each connection."""

    def __init__(self, port):
        self.broker_port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._links = []
        threading.Thread(target=self._accept, daemon=True).start()

    def hang_up(self, *links):
        for link in links or list(self._links):
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.hang_up(self._listener, *self._links)
        for link in (self._listener, *self._links):
            link.close()

    def start(self, work, client, broker):
        def run():
            with suppress(OSError):
                work(client, broker)
            self.hang_up(client, broker)

        threading.Thread(target=run, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                links = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self.broker_port))
                for link in links:
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._links += links
                self.start(self.carry, *links)


class MqttRelay(Relay):
    """`on_publish(topic, payload)` gives None to pass a message on, a reason code to answer with, or "hang up"."""

    def __init__(self, port, on_publish=lambda *_: None, connack=None):
        self.on_publish, self.connack = on_publish, connack
        super().__init__(port)

    def url(self, topic):
        return f"mqtt://127.0.0.1:{self.port}/{topic}"

    def carry(self, client, broker):
        self.start(self._answer, client, broker)
        while True:
            header, body = self._packet(client)
            end = 2 + int.from_bytes(body[:2])
            answer = self.on_publish(body[2:end].decode(), body[end + 3 :]) if header[0] >> 4 == 3 else None
            if answer == "hang up":
                return
            if answer:
                client.sendall(b"\x40\x03" + body[end : end + 2] + bytes([answer]))
            else:
                broker.sendall(header + body)

    def _answer(self, client, broker):
        while True:
            header, body = self._packet(broker)
            client.sendall(self.connack if header[0] == 0x20 and self.connack else header + body)

    @staticmethod
    def _packet(link):
        header = read_exactly(link, 2)
        while header[-1] > 127:
            header += read_exactly(link, 1)
        return header, read_exactly(link, sum((byte & 127) << 7 * place for place, byte in enumerate(header[1:])))


PRODUCE, FETCH, LIST_OFFSETS, METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 0, 1, 2, 3, 17, 18, 36


class KafkaRelay(Relay):
    """Gives the mock cluster a controller, a limit on batches, SASL, and a topic "rows" that can be made again."""

    def __init__(self, kafka, most_bytes=None, token=None):
        self.most_bytes, self.token = most_bytes, token
        self.unanswered = set()
        """The kinds of request that get no answer."""
        self.refused_batches = 0
        self.has_controller = True
        self._first_cluster = kafka.client.list_topics(timeout=30).cluster_id.encode()
        self._first_id = self._topic_id(kafka)
        self._edits = {}
        """For each mock's port, what it says and what is shown instead."""
        super().__init__(0)
        self.lead_to(kafka, same_topic=True)

    def url(self, topic):
        return f"kafka://127.0.0.1:{self.port}/{topic}"

    def lead_to(self, kafka, same_topic):
        """Another mock passes for the same cluster. Its "rows" is a new topic, or else the old one, truncated."""
        port, topic_id = int(kafka.server.rpartition(":")[2]), self._topic_id(kafka)
        cluster = kafka.client.list_topics(timeout=30).cluster_id.encode()
        self._edits[port] = [
            (b"127.0.0.1" + port.to_bytes(4), b"127.0.0.1" + self.port.to_bytes(4)),
            (cluster + bytes(4), self._first_cluster + (1).to_bytes(4)),  # with the controller's id
            (topic_id, self._first_id if same_topic else topic_id),
        ]
        self.broker_port = port
        self.hang_up()

    def carry(self, client, broker):
        is_known, edits = self.token is None, self._edits[broker.getpeername()[1]]
        while True:
            request = self._frame(client)
            kind, version, number = struct.unpack_from(">hh4s", request)
            if kind == SASL_HANDSHAKE:
                answer = number + b"\0\0\0\0\0\1\0\x0bOAUTHBEARER"
            elif kind == SASL_AUTHENTICATE:
                is_known = b"auth=Bearer %s\1" % self.token.encode() in request
                answer = number + (b"\0\0\xff\xff" if is_known else b"\0\x3a\0\x09bad token") + bytes(4)
            elif kind in self.unanswered:
                continue
            elif not is_known and kind != API_VERSIONS:
                return
            elif kind == PRODUCE and self.most_bytes and len(request) > self.most_bytes:
                self.refused_batches += 1
                answer = number + self._too_large(request)
            else:
                request = request.replace(*reversed(edits[-1]))
                broker.sendall(len(request).to_bytes(4) + request)
                answer = self._edited(kind, version, self._frame(broker), edits)
                if not self.has_controller:
                    answer = answer.replace(self._first_cluster + (1).to_bytes(4), self._first_cluster + b"\xff" * 4)
            client.sendall(len(answer).to_bytes(4) + answer)

    @staticmethod
    def _edited(kind, version, answer, edits):
        if kind == API_VERSIONS and version == 0:
            more = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
            return answer[:6] + (int.from_bytes(answer[6:10]) + 2).to_bytes(4) + more + answer[10:]
        for real, shown in edits:
            answer = answer.replace(real, shown)
        return answer

    @staticmethod
    def _too_large(request):
        """A Produce response of version 10, for a request about one partition of "decisions"."""
        topic = b"\x0adecisions\x02"
        partition = request.partition(topic)[2][:4]
        return b"\0\2" + topic + partition + struct.pack(">hqqq", 10, -1, -1, -1) + b"\1\0\0" + b"\0" + bytes(5)

    @staticmethod
    def _frame(link):
        return read_exactly(link, int.from_bytes(read_exactly(link, 4)))

    def _topic_id(self, kafka):
        """From a Metadata request of version 10."""
        request = struct.pack(">hhih", METADATA, 10, 1, 0) + b"\0\2" + bytes(16) + b"\5rows\0" + bytes(4)
        with socket.create_connection(("127.0.0.1", int(kafka.server.rpartition(":")[2]))) as link:
            link.sendall(len(request).to_bytes(4) + request)
            return self._frame(link).partition(b"\5rows")[2][:16]
