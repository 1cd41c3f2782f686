"""What MQTT brokers do besides passing messages on."""

import json
import re
import signal
import socket
import ssl
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from brokers import eventually, serving
from fleet_rows import as_message, by_key, fleet
from relays import MqttRelay

import framefold as ff
from framefold.connectors.serving import Service
from framefold.connectors.transports.mqtt.losses import IdCounter
from framefold.parts import Outgoing
from framefold.parts.catalog import built_in
from framefold.parts.urls import transport_of

ROWS = fleet(3, 24)
MESSAGES = [(None, as_message(row)) for row in ROWS.to_pylist()]
NUMBERED = [Outgoing(f"k{number % 3}", b"%d" % number) for number in range(60)]


def sent(url, messages):
    with closing(transport_of(url, "--to", built_in()).sink("sink")) as sink:
        return sink.send(messages, lambda: None)


def decisions_in(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def test_large_messages_stay_whole_on_a_slow_link(mosquitto):
    broker, messages = mosquitto(), [Outgoing(None, bytes([number]) * 300_000) for number in range(60)]
    with MqttRelay(broker.port, lambda *_: time.sleep(0.003)) as relay:
        assert sent(relay.url("decisions"), messages) == {}
    eventually(lambda: len(broker.received("decisions")) >= 60)
    assert broker.received("decisions") == [message.payload for message in messages]


def test_throttling_is_waited_out_and_each_key_ends_in_order(mosquitto, caplog):
    broker, answers = mosquitto(), iter([None] * 5 + [0x97] * 4 + [None] * 11 + [0x97])
    with MqttRelay(broker.port, lambda *_: next(answers, None)) as relay:
        assert sent(relay.url("decisions/{key}"), NUMBERED) == {}
    eventually(lambda: b"59" in broker.received("decisions"))
    last_seen = list(dict.fromkeys(map(int, reversed(broker.received("decisions")))))[::-1]
    assert [[n for n in last_seen if n % 3 == key] for key in range(3)] == [list(range(key, 60, 3)) for key in range(3)]
    assert "throttling" in caplog.text


def test_a_message_that_the_broker_hangs_up_over_is_refused_and_the_rest_go(mosquitto):
    broker = mosquitto()
    with MqttRelay(broker.port, lambda _, payload: "hang up" if payload == b"7" else None) as relay:
        assert sent(relay.url("decisions"), NUMBERED) == {7: "the broker closes the connection over the message"}
    eventually(lambda: b"59" in broker.received("decisions"))
    assert list(dict.fromkeys(map(int, broker.received("decisions")))) == [n for n in range(60) if n != 7]


def test_a_connection_that_is_lost_now_and_then_refuses_nothing(mosquitto):
    broker, answers = mosquitto(), iter([None, "hang up", "hang up", None, None, None, "hang up"])
    with MqttRelay(broker.port, lambda *_: next(answers, None)) as relay:
        assert sent(relay.url("decisions"), NUMBERED) == {}
    eventually(lambda: len(set(broker.received("decisions"))) == 60)


def test_it_says_how_soon_the_broker_drops_its_session(mosquitto, caplog):
    properties = b"\x26\0\1a\0\1b" + b"\x11" + (3600).to_bytes(4)
    connack = bytes([0x20, 3 + len(properties), 0, 0, len(properties)]) + properties
    with MqttRelay(mosquitto().port, connack=connack) as relay:
        transport_of(relay.url("rows"), "--from", built_in()).source("source", None).close()
    assert "keeps our session for only 3,600 s" in caplog.text


def test_a_broker_without_version_5_is_named(mosquitto):
    with MqttRelay(mosquitto().port, connack=b"\x20\2\0\1") as relay, pytest.raises(ff.FramefoldError) as refusal:
        sent(relay.url("decisions"), [])
    assert "Unsupported protocol version" in str(refusal.value) and "?version=3.1.1" in str(refusal.value)


def test_the_sinks_client_id_can_be_set(mosquitto, tmp_path):
    (tmp_path / "rules").write_text("pattern readwrite %c\n")
    broker = mosquitto(f"acl_file {tmp_path / 'rules'}")
    with pytest.raises(ff.FramefoldError, match="Not authorized"):
        sent(broker.url("decisions"), NUMBERED)
    assert sent(broker.url("decisions?client=decisions"), NUMBERED) == {}


@pytest.mark.parametrize("query", ["client=ours", "client=ours&version=3.1.1"])
def test_two_services_with_one_client_id_do_not_share_rows_unseen(mosquitto, model, caplog, tmp_path, query):
    first = Service(mosquitto().url(f"rows?{query}"), tmp_path / "out.jsonl", tmp_path / "first")
    second = replace(first, state=tmp_path / "second")
    try:
        with serving(first, model, caplog) as thread, serving(second, model, caplog):
            eventually(lambda: not thread.is_alive() or "another client has the same id" in caplog.text, 20)
    except ff.FramefoldError as error:  # where the broker says why it hangs up
        assert 'another client has connected with the id "ours"' in str(error)
    assert "an earlier session" in caplog.text


def test_a_service_whose_session_is_taken_over_stops(mosquitto):
    with MqttRelay(mosquitto().port, connack=b"\x20\3\0\0\0" + b"\xe0\1\x8e") as relay:
        transport = transport_of(relay.url("rows?client=ours"), "--from", built_in())
        with pytest.raises(ff.FramefoldError, match='another client has connected with the id "ours"'):
            transport.source("source", None)


def test_version_3_1_1_skips_retained_messages(mosquitto, model, caplog, tmp_path):
    broker = mosquitto()
    broker.send([(None, b"old")], retain=True)
    service = Service(broker.url("rows?version=3.1.1"), broker.url("decisions?version=3.1.1"), tmp_path / "state")
    with serving(service, model, caplog):
        broker.send(MESSAGES)
        eventually(lambda: len(broker.received("decisions")) >= 15)
    assert by_key(list(map(json.loads, broker.received("decisions")))) == by_key(model.replay(ROWS).read_all())
    assert "with 0 dead letters" in caplog.text


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_websockets(mosquitto, model, caplog, tmp_path, monkeypatch, scheme):
    """Not every build of mosquitto has them, so a server in front of it does. It cuts packets across its frames."""
    import trustme
    from websockets.exceptions import ConnectionClosed
    from websockets.sync.server import serve

    broker, context = mosquitto(), None
    if scheme == "wss":
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("FRAMEFOLD_MQTT_CA_FILE", str(tmp_path / "ca.pem"))

    def carry(websocket):
        def answer():
            with suppress(OSError, ConnectionClosed):
                while data := link.recv(100):
                    websocket.send(data)
            websocket.close()

        with socket.create_connection(("127.0.0.1", broker.port)) as link, suppress(OSError, ConnectionClosed):
            threading.Thread(target=answer, daemon=True).start()
            for data in websocket:
                link.sendall(data)

    def route(connection, request):
        return None if request.path == "/in" else connection.respond(404, "")

    with serve(carry, "127.0.0.1", 0, subprotocols=["mqtt"], ssl=context, process_request=route) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"{scheme}://127.0.0.1:{server.socket.getsockname()[1]}"
        with pytest.raises(ff.FramefoldError, match="404"):
            sent(f"{url}/decisions", [])
        with serving(Service(f"{url}/rows?path=/in", f"{url}/decisions?path=/in", tmp_path / "state"), model, caplog):
            broker.send(MESSAGES)
            eventually(lambda: len(broker.received("decisions")) >= 15)
    assert by_key(list(map(json.loads, broker.received("decisions")))) == by_key(model.replay(ROWS).read_all())


def test_messages_are_taken_while_the_sink_is_away(mosquitto, model, caplog, tmp_path):
    """The queue of this broker would hold only 25 of them."""
    broker, rows = mosquitto("max_queued_messages 5"), fleet(3, 100)
    with MqttRelay(broker.port, lambda *_: 0x97) as relay:
        service = Service(broker.url("rows?version=3.1.1"), relay.url("decisions"), tmp_path / "state")
        with serving(service, model, caplog):
            for row in rows.to_pylist():
                broker.send([(None, as_message(row))])
                time.sleep(0.003)
            assert not broker.received("decisions")
            relay.on_publish = lambda *_: None
            eventually(lambda: len(set(broker.received("decisions"))) >= 72)
    found = list(map(json.loads, dict.fromkeys(broker.received("decisions"))))
    assert by_key(found) == by_key(model.replay(rows).read_all())


@pytest.mark.slow
def test_a_burst_loses_nothing_with_the_default_settings(mosquitto, serve, model, tmp_path):
    broker, rows = mosquitto("set_tcp_nodelay false"), fleet(10, 10_000)
    service = serve("--from", broker.url("rows"), "--to", "out.jsonl", "--set", "window.hop=8").ready()
    broker.flood([as_message(row) for row in rows.to_pylist()], in_flight=500)
    eventually(lambda: (tmp_path / "out.jsonl").read_bytes().count(b"\n") >= 12_500)
    assert service.stop() == 0
    assert by_key(decisions_in(tmp_path / "out.jsonl")) == by_key(model.stream(window={"hop": 8}).push(rows))
    assert "Warning" not in service.log and "after 100000 messages" in service.log


@pytest.mark.slow
def test_what_mosquitto_discards_during_a_stall_is_fetched_again(mosquitto, serve, model, tmp_path):
    broker, rows = mosquitto(), fleet(10, 3000)
    service = serve("--from", broker.url("rows"), "--to", "out.jsonl").ready()
    service.process.send_signal(signal.SIGSTOP)
    broker.flood([as_message(row | {"note": "-" * 300}) for row in rows.to_pylist()], in_flight=500)
    service.process.send_signal(signal.SIGCONT)
    eventually(lambda: (tmp_path / "out.jsonl").exists() and (tmp_path / "out.jsonl").read_bytes().count(b"\n") >= 7490)
    assert service.stop() == 0
    assert by_key(decisions_in(tmp_path / "out.jsonl")) == by_key(model.stream().push(rows))
    assert "Warning" not in service.log


@pytest.mark.parametrize("length", [400, pytest.param(10_000, marks=pytest.mark.slow)])
def test_what_was_lost_during_a_stop_is_reported_by_key_and_starts_a_run(mosquitto, model, caplog, tmp_path, length):
    broker, rows, output = mosquitto(), fleet(10, length + 8), tmp_path / "out.jsonl"
    messages = [as_message(row) for row in rows.to_pylist()]
    service = Service(broker.url("rows"), output, tmp_path / "state", stream={"window": {"kind": "sliding", "size": 8}})
    with serving(service, model, caplog):
        broker.flood(messages[:85])
        eventually(lambda: len(decisions_in(output)) == 10)
        time.sleep(0.1)
    broker.flood(messages[85:-80], in_flight=500)
    with serving(service, model, caplog):
        eventually(lambda: len(decisions_in(output)) == 130)  # the broker kept 1,000
        broker.flood(messages[-80:])
        eventually(lambda: len(re.findall("The serials of", caplog.text)) == 10)
    reported = dict(re.findall(r"The serials of key '(d\d)' show ([\d,]+) missing rows", caplog.text))
    assert reported == {f"d{device}": f"{length - 108 - (device < 5):,}" for device in range(10)}
    assert f"show {10 * length - 1085:,} missing rows." in caplog.text
    assert f"has dropped {(10 * length - 1085) % 65535:,} messages" in caplog.text
    stream = model.stream(**service.stream)
    expected = [*stream.push(rows[:1085]).to_pylist(), *stream.push(rows[-80:]).to_pylist()]
    assert by_key(decisions_in(output)) == by_key(expected)
    assert [decisions[-1]["start_row"] for decisions in by_key(expected).values()] == [0] * 10


def test_a_burst_that_overflows_in_3_1_1_is_counted_without_serials(mosquitto, caplog):
    broker, payloads = mosquitto(), []

    def read_until(condition):
        def read():
            payloads.extend(message.payload for message in source.poll(0.05, 1000))
            source.acknowledge()
            return condition()

        eventually(read)

    with closing(transport_of(broker.url("rows?version=3.1.1"), "--from", built_in()).source("source", None)) as source:
        broker.flood([b"{}"] * 5000, in_flight=500)
        read_until(lambda: len(payloads) >= 1000)
        broker.flood([b"last"])
        read_until(lambda: payloads[-1] == b"last")
    assert source.lost == 5001 - len(payloads) > 3000
    assert f"has dropped {source.lost:,} messages so far" in caplog.text and "max_inflight_messages" in caplog.text


@pytest.mark.parametrize(
    ("ids", "lost"),
    [
        ([*range(65_500, 65_536), 1, 2, 5], 2),
        ([*range(1, 30), *range(-20, -30, -1), 30], 0),
        ([*range(1, 30), 1, 2, 1, 1], 0),
        ([7, 900, 31, 4000], 0),
    ],
    ids=["wrapping", "sent again", "lowest free", "random"],
)
def test_only_a_broker_that_counts_is_taken_to_have_skipped_ids(ids, lost):
    """A negative id is that of a message which is sent again."""
    counter = IdCounter()
    assert sum(counter.skipped_before(abs(each), each < 0) for each in ids) == lost
