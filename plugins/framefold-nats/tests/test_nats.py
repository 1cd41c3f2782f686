"""Against a nats-server that the tests start, with nats-py's own JetStream client on the other side."""

import asyncio
import json
import os
import random
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import nats
import numpy as np
import pytest
import trustme

import framefold as ff
from framefold.connectors.serving import Service
from framefold.parts import Outgoing
from framefold.parts.urls import parse_url
from framefold.testing import checks_for
from framefold_nats import Nats, Natss

KILLS = 4
RECIPE = {
    "input": {"key": "device", "label": "label"},
    "frames": {"kind": "numeric", "columns": ["x"]},
    "scorer": {"kind": "naive_bayes"},
    "window": {"kind": "sliding", "size": 8, "hop": 4},
    "decision": {"calibrate": False},
}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


def fleet(count):
    readings = np.random.default_rng(0).normal(size=count).tolist()
    return [{"device": f"d{n % 3}", "x": x + n // 60 % 2, "label": "ab"[n // 60 % 2]} for n, x in enumerate(readings)]


def by_key(decisions):
    return {key: [(d["end_row"], d["scores"]) for d in decisions if d["key"] == key] for key in ("d0", "d1", "d2")}


class Server:
    def __init__(self, folder, *options):
        program = shutil.which("nats-server", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if not program:
            pytest.skip("nats-server is not installed")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.command = [program, "-a", "127.0.0.1", "-p", str(self.port), "-js", "-sd", folder / "nats", *options]
        self.log = folder / "nats.log"
        self.login = {}
        self.start()

    def start(self):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(self.command, stderr=log)
        eventually(lambda: "Server is ready" in self.log.read_text())

    def close(self):
        self.process.terminate()
        self.process.wait(30)

    def url(self, subject, scheme="nats"):
        return f"{scheme}://127.0.0.1:{self.port}/{subject}"

    def call(self, work):
        async def run():
            client = await nats.connect(f"nats://127.0.0.1:{self.port}", allow_reconnect=False, **self.login)
            try:
                return await work(client.jetstream())
            finally:
                await client.close()

        return asyncio.run(run())

    def add_streams(self, **options):
        for name in ("rows", "decisions"):
            self.call(lambda js, name=name: js.add_stream(name=name, subjects=[f"{name}.>"], **options))

    def send(self, rows):
        async def publish(js):
            for row in rows:
                await js.publish(f"rows.{row['device']}", json.dumps({"x": row["x"]}).encode())

        self.call(publish)

    def messages(self, stream="decisions"):
        async def read(js):
            state = (await js.stream_info(stream)).state
            return [await js.get_msg(stream, n) for n in range(max(state.first_seq, 1), state.last_seq + 1)]

        return self.call(read)

    def decisions(self):
        return [json.loads(data) for data in dict.fromkeys(message.data for message in self.messages())]


@pytest.fixture
def server(tmp_path):
    with closing(Server(tmp_path)) as started:
        yield started


@pytest.fixture(scope="module")
def model():
    return ff.fit(RECIPE, fleet(600))


@contextmanager
def serving(server, model, folder, caplog):
    caplog.set_level("INFO", "framefold.serve")
    service = Service(server.url("rows.{device}"), server.url("decisions.{key}"), folder / "state", plugins=(Nats,))
    stop, starts = threading.Event(), caplog.text.count("Serving")
    thread = threading.Thread(target=service.run, args=(model, stop.is_set))
    thread.start()
    try:
        eventually(lambda: caplog.text.count("Serving") > starts)
        yield
    finally:
        stop.set()
        thread.join(60)


def assert_decided(server, model, rows):
    expected = model.stream().push(rows).to_pylist()
    eventually(lambda: len(server.decisions()) >= len(expected))
    assert by_key(server.decisions()) == by_key(expected)


def opened(url, option="--to", part=Nats, position=None):
    transport = parse_url(url, option, lambda _: part)
    return closing(transport.source("test", position) if option == "--from" else transport.sink("test"))


def test_conformance(server):
    server.add_streams()
    assert [check() for check in checks_for(Nats, url=server.url("rows.checks"))] == [None] * 5


def test_killed_at_random_it_gives_the_decisions_of_replay(server, model, tmp_path):
    server.add_streams()
    model.save(tmp_path / "model.ffm")
    command = [sys.executable, "-m", "framefold", "serve", "model.ffm"]
    command += ["--from", server.url("rows.{device}"), "--to", server.url("decisions.{key}")]
    rows, chance = fleet(600 * KILLS), random.Random(0)

    @contextmanager
    def process():
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as started:
            try:
                assert "Serving" in started.stderr.readline()
                yield started
            finally:
                started.kill()

    for start in range(0, len(rows), 600):
        with process() as started:
            alike = ff.fit(RECIPE | {"limits": {"keys": 10 + start}}, fleet(600))  # another file, with the same scores
            alike.save(tmp_path / "model.ffm")
            if start % 1200:  # or else the next start makes the swap
                assert any("has taken over" in line for line in started.stderr)
            killer = threading.Timer(chance.uniform(0.02, 0.15), started.kill)
            killer.start()
            server.send(rows[start : start + 600])
            killer.join()
    with process():
        assert_decided(server, model, rows)
    assert sorted(each["decision_id"] for each in server.decisions()) == list(range(len(server.decisions())))
    assert server.decisions()[-1]["model"] == alike.fingerprint


def test_it_outlasts_a_restart_of_the_server(server, model, tmp_path, caplog):
    server.add_streams()
    rows = fleet(120)
    with serving(server, model, tmp_path, caplog):
        server.send(rows[:50])
        assert_decided(server, model, rows[:50])
        server.close()
        eventually(lambda: "connection is lost" in caplog.text)
        server.start()
        server.send(rows[50:])
        assert_decided(server, model, rows)
    assert "made again" not in caplog.text


def test_a_stream_that_is_made_again_is_read_from_its_start(server, model, tmp_path, caplog):
    server.add_streams()
    rows = fleet(120)
    with serving(server, model, tmp_path, caplog):
        server.send(rows[:30])
        assert_decided(server, model, rows[:30])
    server.call(lambda js: js.delete_stream("rows"))
    server.add_streams()
    server.send(rows[30:])
    with serving(server, model, tmp_path, caplog):
        assert_decided(server, model, rows)
    assert "deleted and made again" in caplog.text


@pytest.mark.parametrize("has_read", [True, False])
def test_an_older_stream_on_another_server_is_read_from_its_start(server, tmp_path, caplog, has_read):
    (tmp_path / "other").mkdir()
    with closing(Server(tmp_path / "other")) as other:
        for each, count in ((other, 20), (server, 5)):
            each.add_streams()
            each.send(fleet(count))
        with opened(server.url("rows.*" if has_read else "rows.*?start=latest"), "--from") as source:
            read(source, 5 * has_read)
        with opened(other.url("rows.*"), "--from", position=source.position) as moved:
            assert len(read(moved, 20)) == 20
    assert "another server" in caplog.text


def test_a_stream_that_has_the_last_message_read_is_read_on(server, caplog):
    server.add_streams()
    server.send(fleet(5))
    with opened(server.url("rows.*"), "--from") as source:
        read(source, 5)
    server.send(fleet(1))
    with opened(server.url("rows.*"), "--from", position=source.position | {"created": "before a backup"}) as again:
        assert len(read(again, 1)) == 1
    server.call(lambda js: js.delete_msg("rows", 5))
    assert not caplog.text
    with opened(server.url("rows.*"), "--from", position=source.position | {"created": "before a backup"}) as again:
        assert len(read(again, 5)) == 5


def test_it_says_when_limits_removed_what_it_had_not_read(server, model, tmp_path, caplog):
    server.add_streams(max_msgs=50)
    with serving(server, model, tmp_path, caplog):
        server.send(fleet(30))
        assert_decided(server, model, fleet(30))
    server.send(fleet(100))
    with serving(server, model, tmp_path, caplog):
        assert "now starts at message 81, and we had reached 30" in caplog.text


def test_no_key_or_size_jams_the_sink(server):
    server.add_streams(max_msg_size=1000)
    keys = ["a.b *>\r\n", None, "k" * 5000, "large", "huge", "last"]
    payloads = [b"1", b"2", b"3", b"4" * 2000, b"5" * 2**21, b"6"]
    with opened(server.url("decisions.{key}")) as sink:
        assert list(sink.send(list(map(Outgoing, keys, payloads)), lambda: None)) == [2, 3, 4]
    subjects = ["decisions.a%2Eb%20%2A%3E%0D%0A", "decisions.-", "decisions.last"]
    assert [message.subject for message in server.messages()] == subjects


def test_a_backlog_of_large_messages_comes_whole(server):
    server.add_streams()
    payloads = [bytes([number]) * 900_000 for number in range(30)]
    with opened(server.url("rows.a")) as sink:
        sink.send([Outgoing(None, payload) for payload in payloads], lambda: None)
    with opened(server.url("rows.a"), "--from") as source:
        assert [message.payload for message in read(source, 30)] == payloads


def read(source, count, most=1000):
    messages = []
    eventually(lambda: messages.extend(source.poll(0.1, most)) or len(messages) >= count, 8)
    return messages


def test_a_pull_that_is_filled_keeps_the_connection(server, caplog):
    """A current server says so with a status. Version 2.9 says nothing."""
    server.add_streams()
    server.send(fleet(100))
    with opened(server.url("rows.*"), "--from") as source:
        assert len(read(source, 100, most=10)) == 100
    assert not caplog.text


def test_a_subject_that_is_not_utf_8_does_not_jam_the_source(server):
    server.add_streams()
    with socket.create_connection(("127.0.0.1", server.port)) as device, device.makefile("rb") as answers:
        device.sendall(b'CONNECT {"verbose": false}\r\nPUB rows.k\xfchler 1\r\n1\r\nPING\r\n')
        assert b"PONG\r\n" in answers
    server.send(fleet(1))
    with opened(server.url("rows.{device}"), "--from") as source:
        assert [message.origin for message in read(source, 2)] == ["rows.k%FChler", "rows.d0"]


@pytest.mark.parametrize(("count", "is_lost"), [(30, False), (100, True)])
def test_it_says_when_limits_remove_messages_while_it_is_connected(server, caplog, count, is_lost):
    server.add_streams(max_msgs=50)
    with opened(server.url("rows.d0"), "--from") as source:
        server.send(fleet(3))
        read(source, 1, most=1)
        server.send(fleet(count))
        read(source, 10)
    assert ("now starts at message 54, and we had reached 1" in caplog.text) == bool(caplog.text) == is_lost


def test_streams_that_cannot_serve_are_named(server):
    with pytest.raises(ff.FramefoldError, match="one JetStream stream must hold the subject, and 0 do"):
        opened(server.url("rows.a"))
    server.add_streams(retention="workqueue")
    with pytest.raises(ff.FramefoldError, match="deletes messages as they are read"):
        opened(server.url("rows.a"), "--from")


def test_tls_and_passwords_come_from_the_environment(tmp_path, monkeypatch):
    authority, password = trustme.CA(), "correct-horse"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    with closing(
        Server(tmp_path, "--tls", "--tlscert", pem, "--tlskey", pem, "--user", "me", "--pass", password)
    ) as server:
        server.login = {
            "user": "me",
            "password": password,
            "tls": ssl.create_default_context(cafile=tmp_path / "ca.pem"),
        }
        server.add_streams()
        url = server.url("decisions.a", "natss")
        monkeypatch.setenv("FRAMEFOLD_NATS_USERNAME", "me")
        monkeypatch.setenv("FRAMEFOLD_NATS_PASSWORD", f"in{password}")
        with pytest.raises(ff.FramefoldError, match="certificate verify failed"):
            opened(url, part=Natss)
        monkeypatch.setenv("FRAMEFOLD_NATS_CA_FILE", str(tmp_path / "ca.pem"))
        # The server hangs up at once, so nats-py may fail to write before it has read the reason.
        with pytest.raises(ff.FramefoldError, match=r"Authorization Violation|Broken pipe|reset by peer") as refusal:
            opened(url, part=Natss)
        assert password not in str(refusal.value)
        monkeypatch.setenv("FRAMEFOLD_NATS_PASSWORD", password)
        with opened(url, part=Natss) as sink:
            assert sink.send([Outgoing(None, b"1")], lambda: None) == {}
        assert [message.data for message in server.messages()] == [b"1"]
