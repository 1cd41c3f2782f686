"""Brokers on 127.0.0.1, each with a client that sends and listens, and `framefold serve` between them."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Closing:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Mosquitto(Closing):
    """The client has a listener of its own, so that lines about passwords and TLS apply to the service alone."""

    def __init__(self, folder, lines):
        paho = pytest.importorskip("paho.mqtt.client", reason="the extra mqtt is not installed")
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if not self._program:
            pytest.skip("mosquitto is not installed")
        self.port, self._own_port, self._settings = free_port(), free_port(), folder / "mosquitto.conf"
        # With per_listener_settings, mosquitto from 2.0.12 queues nothing for a client that is away.
        is_guarded = any(line.startswith(("password_file", "acl_file")) for line in lines)
        common = [f"per_listener_settings {str(is_guarded).lower()}", f"user {getpass.getuser()}", "log_dest none"]
        common += [] if "set_tcp_nodelay false" in lines else ["set_tcp_nodelay true"]
        listeners = [f"listener {port} 127.0.0.1\nallow_anonymous true" for port in (self._own_port, self.port)]
        kept = ["persistence true", f"persistence_location {folder}/"]
        self._settings.write_text("\n".join([*common, *kept, *listeners, *lines, ""]))
        self._messages = []
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, "tests", protocol=paho.MQTTv5)
        self.client.on_message = lambda _, __, message: self._messages.append((message.topic, message.payload))
        subscribed = threading.Event()
        self.client.on_subscribe = lambda *_: subscribed.set()
        properties = paho.Properties(paho.PacketTypes.CONNECT)
        properties.SessionExpiryInterval, properties.ReceiveMaximum = 600, 30_000
        self.start()
        self.client.connect("127.0.0.1", self._own_port, clean_start=False, properties=properties)
        self.client.subscribe([("decisions/#", 1), ("dead", 1)])
        self.client.loop_start()
        assert subscribed.wait(30)

    def start(self):
        self._process = subprocess.Popen([self._program, "-c", self._settings], stderr=subprocess.DEVNULL)
        eventually(lambda: listening(self.port))

    def stop(self):
        self._process.terminate()
        self._process.wait(30)

    def url(self, topic):
        return f"mqtt://127.0.0.1:{self.port}/{topic}"

    def send(self, messages, topic="rows", **options):
        """`messages` are pairs of a key and a payload."""
        eventually(self.client.is_connected)
        for sent in [self.client.publish(topic, payload, 1, **options) for _, payload in messages]:
            sent.wait_for_publish(30)

    def flood(self, payloads, in_flight=20):
        """Publish to "rows" at QoS 1, far faster than paho can. The packets are those of MQTT 3.1.1."""
        packets = []
        for number, payload in enumerate(payloads):
            body = b"\0\4rows" + (number % 65535 + 1).to_bytes(2) + payload
            length = bytes([len(body)]) if len(body) < 128 else bytes([len(body) % 128 + 128, len(body) // 128])
            packets.append(b"\x32" + length + body)
        with socket.create_connection(("127.0.0.1", self._own_port), 60) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.sendall(b"\x10\x11\0\4MQTT\4\2\0\x3c\0\5flood")
            assert link.recv(4) == b"\x20\2\0\0"
            sent = answered_bytes = 0
            while answered_bytes < 4 * len(packets):
                allowed = answered_bytes // 4 + in_flight
                link.sendall(b"".join(packets[sent:allowed]))
                sent = allowed
                answers = link.recv(2**16)
                assert answers, "the broker hung up"
                answered_bytes += len(answers)

    def received(self, topic):
        return [payload for there, payload in list(self._messages) if there.split("/")[0] == topic]

    def topics(self):
        return {topic for topic, _ in list(self._messages)}

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
        self.stop()


class Kafka(Closing):
    """librdkafka's mock cluster, which lives as long as the producer that asks for it."""

    def __init__(self):
        self._library = kafka = pytest.importorskip("confluent_kafka", reason="the extra kafka is not installed")
        quiet = {"enable.metrics.push": False, "log_level": 3}
        self.client = kafka.Producer({"test.mock.num.brokers": 1, "enable.idempotence": True, **quiet})
        [broker] = self.client.list_topics(timeout=30).brokers.values()
        assert broker.host == "127.0.0.1"
        self.server, self._messages = f"{broker.host}:{broker.port}", []
        settings = {"bootstrap.servers": self.server, "group.id": "tests", "fetch.wait.max.ms": 10, **quiet}
        self._consumer = kafka.Consumer(settings | {"enable.auto.commit": False})
        topics = {name: self.client.list_topics(name, 30).topics[name] for name in ("rows", "decisions", "dead")}
        places = [(name, partition) for name in ("decisions", "dead") for partition in topics[name].partitions]
        self._consumer.assign([kafka.TopicPartition(*place, 0) for place in places])

    def url(self, topic):
        return f"kafka://{self.server}/{topic}"

    def send(self, messages, **options):
        for key, payload in messages:
            self.client.produce("rows", payload, key, **options)
        assert self.client.flush(30) == 0

    def received(self, topic):
        self._messages += self._consumer.consume(100_000, 0)
        return [message.value() for message in self._messages if message.topic() == topic]

    def keys(self):
        return {message.key() for message in self._messages}

    def committed(self, group):
        consumer = self._library.Consumer({"bootstrap.servers": self.server, "group.id": group})
        places = consumer.committed([self._library.TopicPartition("rows", number) for number in range(4)], 30)
        consumer.close()
        return sum(max(place.offset, 0) for place in places)

    def close(self):
        self._consumer.close()
        del self.client


class Serve:
    def __init__(self, folder, arguments, environment):
        command = [sys.executable, "-m", "framefold", "serve", "model.ffm", *arguments]
        self._log = folder / f"serve-{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, cwd=folder, stderr=log, env=os.environ | environment)

    @property
    def log(self):
        return self._log.read_text()

    def ready(self):
        eventually(lambda: "Serving" in self.log or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait(60)


@contextmanager
def serving(service, model, caplog):
    """The service on a thread, which starts much sooner than a process. Its error is raised on the way out."""
    stop, errors = threading.Event(), []

    def run():
        try:
            service.run(model, stop.is_set)
        except BaseException as error:
            errors.append(error)

    caplog.set_level("INFO", "framefold.serve")
    started = caplog.text.count("Serving")
    thread = threading.Thread(target=run)
    thread.start()
    try:
        eventually(lambda: errors or caplog.text.count("Serving") > started, 300)
        if not errors:
            yield thread
    finally:
        stop.set()
        thread.join(60)
        assert not thread.is_alive()
        if errors:
            raise errors[0]
