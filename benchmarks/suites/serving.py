"""`serve`, beside a bare client that only parses, stores and acknowledges the same messages.

Each is timed over a backlog, from its first message to its last. The bare client commits a batch at a time to SQLite,
with the same syncing as `serve`, and takes as many at once. `serve` also decides, and publishes its decisions.
The delays are from publishing a row to receiving its decision, a row at a time, beside a bare client that stores each
row and then publishes it back.
"""

import gc
import getpass
import json
import logging
import select
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, PacketTypes, Properties
from sensors import fitted, readings
from timing import Result

from framefold.connectors.serving import Service

ROWS, KEYS, ROUNDS, BATCH, PINGS = 60_000, 100, 3, 8192, 1000
QUIET = {"enable.metrics.push": False, "log_level": 3}


def measure() -> Iterator[Result]:
    logging.getLogger("framefold").setLevel(logging.ERROR)
    model = fitted()
    messages = [(row["key"], json.dumps(row, default=str).encode()) for row in readings(ROWS, KEYS).to_pylist()]
    gc.freeze()  # as the command does. A bare client has few objects for the collector to search, too
    with tempfile.TemporaryDirectory() as folder:
        yield from over_kafka(model, messages, Path(folder))
        with mosquitto(Path(folder)) as port:
            yield from over_mqtt(model, messages, port, Path(folder))
            yield from delays(model, messages[:PINGS], port, Path(folder))


class BareStore:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript("pragma journal_mode = wal; pragma synchronous = full; create table rows (row)")

    def keep(self, payloads: Sequence[bytes]) -> None:
        for payload in payloads:
            json.loads(payload)
        with self._database:
            self._database.executemany("insert into rows values (?)", zip(payloads))


def served(model: Any, broker: str, state: Path, ends: int) -> float:
    """Seconds to work through a backlog, each part of which ends in a message that becomes a dead letter."""
    letters, times = state / "dead-letters.jsonl", []

    def is_done() -> bool:
        """It is first asked once the service is connected, and then after each batch."""
        times.append(time.perf_counter())
        return (letters.read_bytes().count(b"\n") if letters.exists() else 0) >= ends

    Service(f"{broker}/rows", f"{broker}/decisions", state).run(model, is_done)
    return times[-1] - times[0]


def over_kafka(model: Any, messages: list[Any], folder: Path) -> Iterator[Result]:
    producer = Producer({"test.mock.num.brokers": 1, **QUIET})
    [broker] = producer.list_topics(timeout=30).brokers.values()
    server, partitions = f"{broker.host}:{broker.port}", producer.list_topics("rows", 30).topics["rows"].partitions
    for key, payload in messages:
        producer.produce("rows", payload, key)
    producer.flush()
    for partition in partitions:
        producer.produce("rows", b'"end"', partition=partition)
    producer.flush()

    def bare(number: int) -> float:
        store, left = BareStore(folder / f"bare-kafka-{number}"), len(messages) + len(partitions)
        settings = {"bootstrap.servers": server, "group.id": "peer", "enable.auto.commit": False, **QUIET}
        with closing(Consumer(settings)) as consumer:
            consumer.list_topics("rows", 30)
            consumer.assign([TopicPartition("rows", partition, 0) for partition in partitions])
            start = time.perf_counter()
            while left:
                batch = [consumer.poll(30), *consumer.consume(BATCH - 1, 0)]
                store.keep([message.value() for message in batch])
                consumer.commit(asynchronous=True)
                left -= len(batch)
            return time.perf_counter() - start

    rounds = [
        (served(model, f"kafka://{server}", folder / f"kafka-{n}", len(partitions)), bare(n)) for n in range(ROUNDS)
    ]
    ours, theirs = len(messages) / np.min(rounds, axis=0)
    yield Result("serve, Kafka, JSON", ours, "confluent-kafka, json and SQLite", theirs, "messages/s")


@contextmanager
def mosquitto(folder: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = [f"listener {port} 127.0.0.1", f"user {getpass.getuser()}", "allow_anonymous true", "log_dest none"]
    (folder / "mosquitto.conf").write_text("\n".join([*settings, "max_queued_messages 0", "set_tcp_nodelay true", ""]))
    program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    with subprocess.Popen([program, "-c", folder / "mosquitto.conf"]) as broker:
        try:
            time.sleep(1)
            yield port
        finally:
            broker.terminate()


def paho_client(port: int, name: str, topic: str | None = None) -> Any:
    """Connected, with a session that lasts and the same window as `serve` asks for."""
    client, properties = Client(CallbackAPIVersion.VERSION2, name, protocol=MQTTv5), Properties(PacketTypes.CONNECT)
    properties.SessionExpiryInterval, properties.ReceiveMaximum = 3600, 4 * BATCH
    client.connect("127.0.0.1", port, clean_start=False, properties=properties)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    answers: list[Any] = []
    if topic:
        client.on_subscribe = lambda *_: answers.append(topic)
        client.subscribe(topic, 1)
        while not answers:
            client.loop()
    return client


def take(client: Any, store: BareStore, total: int, pass_on: Callable[[bytes], object] = lambda _: None) -> None:
    """The bare client. It commits when it has a batch, or has read all that has come."""
    batch: list[Any] = []
    client.manual_ack_set(True)
    client.on_message = lambda _, __, message: batch.append(message)
    while total:
        before = len(batch)
        if not batch:
            select.select([client.socket()], [], [], 1)
            client.loop_misc()
            client.loop_write()
        client.loop_read()
        if batch and (len(batch) >= BATCH or len(batch) == before):
            store.keep([message.payload for message in batch])
            for message in batch:
                pass_on(message.payload)
                client.ack(message.mid, 1)
            total -= len(batch)
            batch.clear()


def over_mqtt(model: Any, messages: list[Any], port: int, folder: Path) -> Iterator[Result]:
    url = f"mqtt://127.0.0.1:{port}"
    for number in range(ROUNDS):  # so that the broker keeps a backlog for each
        served(model, url, folder / f"mqtt-{number}", 0)
        paho_client(port, f"peer-{number}", "rows").disconnect()
    sender, sent = paho_client(port, "sender"), count(1)
    sender.on_publish = lambda *_: next(sent) > len(messages) and sender.disconnect()
    for _, payload in [*messages, (None, b'"end"')]:
        sender.publish("rows", payload, 1)
    sender.loop_forever()

    def bare(number: int) -> float:
        store, client = BareStore(folder / f"bare-mqtt-{number}"), paho_client(port, f"peer-{number}")
        start = time.perf_counter()
        take(client, store, len(messages) + 1)
        client.disconnect()
        return time.perf_counter() - start

    rounds = [(served(model, url, folder / f"mqtt-{number}", 1), bare(number)) for number in range(ROUNDS)]
    ours, theirs = len(messages) / np.min(rounds, axis=0)
    yield Result("serve, MQTT, JSON", ours, "paho-mqtt, json and SQLite", theirs, "messages/s")


def delays(model: Any, messages: list[Any], port: int, folder: Path) -> Iterator[Result]:
    answers: SimpleQueue[float] = SimpleQueue()
    client = paho_client(port, "device", "pongs")
    client.on_message = lambda *_: answers.put(time.perf_counter())
    client.loop_start()

    def round_trips(topic: str) -> Any:
        seconds = []
        for _, payload in messages:
            time.sleep(0.002)
            start = time.perf_counter()
            client.publish(topic, payload, 1)
            seconds.append(answers.get(timeout=60) - start)
        return np.percentile(seconds, [50, 99])

    url, is_ready, stop = f"mqtt://127.0.0.1:{port}", threading.Event(), threading.Event()
    window = {"kind": "sliding", "size": 50, "hop": 1, "min_size": 1}
    service = Service(f"{url}/pings", f"{url}/pongs", folder / "pings", stream={"window": window})
    thread = threading.Thread(target=service.run, args=(model, lambda: is_ready.set() or stop.is_set()))
    thread.start()
    try:
        is_ready.wait(60)
        ours = round_trips("pings")
    finally:
        stop.set()
        thread.join()

    peer = paho_client(port, "echo", "echoes")

    def echo() -> None:
        take(peer, BareStore(folder / "echoes"), len(messages), lambda payload: peer.publish("pongs", payload, 1))

    threading.Thread(target=echo, daemon=True).start()
    theirs = round_trips("echoes")
    client.loop_stop()
    for name, our, their in zip(("median", "p99"), ours, theirs, strict=True):
        work = f"serve, MQTT, row to decision: {name} {1000 * our:.2f} ms"
        yield Result(work, 1 / our, f"paho-mqtt and SQLite, echoing: {1000 * their:.2f} ms", 1 / their, "round trips/s")
