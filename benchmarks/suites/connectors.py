"""asyncio and `serve`, beside what one would write by hand. The brokers share the one core.

The hand-written services give each row to River. They keep no windows and no durable state, publish nothing, and are
timed from their first message, where `serve` is timed from its start to its stop.
"""

import asyncio
import getpass
import json
import logging
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition
from paho.mqtt.client import CallbackAPIVersion, Client
from river.naive_bayes import GaussianNB
from sensors import COLUMNS, fitted, readings
from timing import Result, race

from framefold.connectors.aio import AsyncStream
from framefold.connectors.serving import Service

ROWS, KEYS, PEER_ROWS, ROUNDS = 60_000, 100, 5000, 2


def measure() -> Iterator[Result]:
    logging.getLogger("framefold").setLevel(logging.ERROR)
    model, river, rows = fitted(), GaussianNB(), readings(ROWS, KEYS).to_pylist()
    for row in rows[:1000]:
        river.learn_one({name: row[name] for name in COLUMNS}, row["label"])

    def by_river(row: dict[str, Any]) -> Any:
        return river.predict_proba_one({name: row[name] for name in COLUMNS})

    yield from in_asyncio(model, rows, by_river)
    messages = [(row["key"], json.dumps(row, default=str).encode()) for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        yield from over_kafka(model, messages, by_river, Path(folder))
        yield from over_mqtt(model, messages[: ROWS // 2], by_river, Path(folder))


def in_asyncio(model: Any, rows: list[Any], by_river: Callable[[Any], Any]) -> Iterator[Result]:
    async def source(length: int) -> AsyncIterator[Any]:
        for row in rows[:length]:
            yield row

    async def decide() -> None:
        async for _ in AsyncStream(model.stream()).decide(source(ROWS)):
            pass

    async def river_loop() -> None:
        async for row in source(PEER_ROWS):
            by_river(row)

    async def handlers(push_row: Callable[[Any], Any], length: int) -> None:
        async def handle(key: int) -> None:
            for row in rows[key:length:KEYS]:
                await push_row(row)

        await asyncio.gather(*map(handle, range(KEYS)))

    def on_threads() -> Any:
        stream = model.stream()
        return handlers(lambda row: asyncio.to_thread(stream.push_row, row), PEER_ROWS)

    works = decide, river_loop, lambda: handlers(AsyncStream(model.stream()).push_row, ROWS), on_threads
    seconds = race(*(lambda work=work: asyncio.run(work()) for work in works), rounds=ROUNDS)
    ours, river, shared, threaded = (length / each for length, each in zip([ROWS, PEER_ROWS] * 2, seconds, strict=True))
    yield Result("asyncio, a source of rows", ours, "River in an async loop", river, "rows/s", 2)
    yield Result(f"asyncio, {KEYS} handlers", shared, "River in an async loop", river, "rows/s", 2)
    yield Result(f"asyncio, {KEYS} handlers", shared, "push_row by asyncio.to_thread", threaded, "rows/s", 2)


def served(model: Any, broker: str, state: Path, ends: int) -> float:
    """Seconds to work through a backlog, each part of which ends in a message that becomes a dead letter."""
    letters, start = state / "dead-letters.jsonl", time.perf_counter()
    service = Service(f"{broker}/rows", f"{broker}/decisions", state)
    service.run(model, lambda: (letters.read_bytes().count(b"\n") if letters.exists() else 0) >= ends)
    letters.unlink(missing_ok=True)
    return time.perf_counter() - start


def over_kafka(model: Any, messages: list[Any], by_river: Callable[[Any], Any], folder: Path) -> Iterator[Result]:
    quiet = {"enable.metrics.push": False, "log_level": 3}
    producer = Producer({"test.mock.num.brokers": 1, **quiet})
    [broker] = producer.list_topics(timeout=30).brokers.values()
    server, partitions = f"{broker.host}:{broker.port}", producer.list_topics("rows", 30).topics["rows"].partitions
    for key, payload in messages:
        producer.produce("rows", payload, key)
    producer.flush()
    for partition in partitions:
        producer.produce("rows", b"end", partition=partition)
    producer.flush()
    ours = min(served(model, f"kafka://{server}", folder / f"kafka-{n}", len(partitions)) for n in range(ROUNDS))

    consumer = Consumer({"bootstrap.servers": server, "group.id": "peer", **quiet})
    consumer.assign([TopicPartition("rows", partition, 0) for partition in partitions])
    consumer.poll(30)
    [theirs] = race(lambda: [by_river(json.loads(each.value())) for each in consumer.consume(PEER_ROWS // 2)])
    consumer.close()
    peer = "confluent-kafka, json and River"
    yield Result("serve, Kafka, JSON", len(messages) / ours, peer, PEER_ROWS // 2 / theirs, "messages/s", 2)


def over_mqtt(model: Any, messages: list[Any], by_river: Callable[[Any], Any], folder: Path) -> Iterator[Result]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = [f"listener {port} 127.0.0.1", f"user {getpass.getuser()}", "allow_anonymous true", "log_dest none"]
    (folder / "mosquitto.conf").write_text("\n".join([*settings, "max_queued_messages 0", "set_tcp_nodelay true", ""]))
    broker = subprocess.Popen([shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", folder / "mosquitto.conf"])
    try:
        time.sleep(1)
        url, states = f"mqtt://127.0.0.1:{port}", [folder / f"mqtt-{n}" for n in range(ROUNDS)]
        for state in states:
            served(model, url, state, 0)  # so that the broker keeps a backlog for it
        peer = Client(CallbackAPIVersion.VERSION2, "peer", clean_session=False)
        peer.on_subscribe = lambda *_: peer.disconnect()
        peer.connect("127.0.0.1", port)
        peer.subscribe("rows", 1)
        peer.loop_forever()

        sender, sent = Client(CallbackAPIVersion.VERSION2), count(1)
        sender.on_publish = lambda *_: next(sent) > len(messages) and sender.disconnect()
        sender.connect("127.0.0.1", port)
        for _, payload in [*messages, (None, b"end")]:
            sender.publish("rows", payload, 1)
        sender.loop_forever()
        ours = min(served(model, url, state, 1) for state in states)

        times = []
        peer.on_message = lambda _, __, message: (
            by_river(json.loads(message.payload)),
            times.append(time.perf_counter()),
        )
        peer.reconnect()
        while len(times) < PEER_ROWS:
            peer.loop()
        theirs = (len(times) - 1) / (times[-1] - times[0])
        yield Result("serve, MQTT, JSON", len(messages) / ours, "paho-mqtt, json and River", theirs, "messages/s", 2)
    finally:
        broker.terminate()
        broker.wait()
