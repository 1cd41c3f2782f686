"""What Kafka clusters do that librdkafka's mock does not, by way of a relay."""

import base64
import json
import time
from contextlib import closing

import pytest
from brokers import Kafka, eventually
from relays import FETCH, LIST_OFFSETS, METADATA, KafkaRelay

import framefold as ff
from framefold.connectors.transports.kafka import monitor
from framefold.parts import Outgoing
from framefold.parts.catalog import built_in
from framefold.parts.urls import transport_of


@pytest.fixture(autouse=True)
def ask_often(monkeypatch):
    monkeypatch.setattr(monitor, "ASK_SECONDS", 0.2)
    monkeypatch.setenv("FRAMEFOLD_KAFKA_FETCH_WAIT_MAX_MS", "20")


def source(place, position=None):
    return closing(transport_of(place.url("rows"), "--from", built_in()).source("source", position))


def sink(place):
    return closing(transport_of(place.url("decisions"), "--to", built_in()).sink("sink"))


def send(kafka, word, count):
    payloads = [b"%s %d" % (word, number) for number in range(count)]
    kafka.send([(None, payload) for payload in payloads], partition=0)
    return payloads


def read(opened, until):
    payloads = []
    eventually(lambda: payloads.extend(each.payload for each in opened.poll(0.05, 100)) or until(payloads), 30)
    return payloads


@pytest.mark.parametrize(("is_running", "count"), [(False, 36), (True, 36), (True, 5)])
def test_a_topic_that_is_made_again_is_read_from_its_start(kafka, caplog, monkeypatch, is_running, count):
    monkeypatch.setattr(monitor, "ASK_SECONDS", 2)  # so that the new topic's messages come before the news of it
    with KafkaRelay(kafka) as relay, Kafka() as later:
        send(kafka, b"old", 24)
        new = send(later, b"new", count)
        with source(relay) as first:
            read(first, lambda payloads: len(payloads) == 24)
            if is_running:
                relay.lead_to(later, same_topic=False)
                assert read(first, lambda payloads: len(payloads) >= count) == new
                assert read(first, lambda _: first.connected and not first.is_behind) == []
        if not is_running:
            relay.lead_to(later, same_topic=False)
            with source(relay, first.position) as second:
                assert read(second, lambda payloads: len(payloads) >= count) == new
    assert "deleted and made again" in caplog.text


def test_messages_wait_while_the_cluster_does_not_say_which_topic_it_has(kafka, monkeypatch, caplog):
    monkeypatch.setattr(monitor, "_LONGEST_ANSWER", 0.3)
    with KafkaRelay(kafka) as relay, source(relay) as opened:
        first = send(kafka, b"first", 3)
        assert read(opened, lambda payloads: len(payloads) >= 3) == first
        position = opened.position
        relay.unanswered = {METADATA}
        second = send(kafka, b"second", 3)
        assert read(opened, lambda _: "messages wait until the topic's id" in caplog.text) == []
        assert opened.is_behind
        assert opened.position == position
        relay.unanswered = set()
        assert read(opened, lambda payloads: len(payloads) >= 3) == second


def test_a_topic_that_is_made_again_is_not_read_while_no_controller_can_tell(kafka, monkeypatch):
    monkeypatch.setattr(monitor, "_LONGEST_ANSWER", 1)
    with KafkaRelay(kafka) as relay, Kafka() as later, source(relay) as opened:
        send(kafka, b"old", 24)
        new = send(later, b"new", 36)
        read(opened, lambda payloads: len(payloads) == 24)
        relay.has_controller = False
        relay.lead_to(later, same_topic=False)
        until = time.monotonic() + 2
        early = read(opened, lambda _: time.monotonic() > until)
        relay.has_controller = True
        assert early + read(opened, lambda payloads: len(early + payloads) >= 36) == new


@pytest.mark.parametrize("is_running", [False, True])
def test_a_truncated_partition_is_not_read_again(kafka, caplog, is_running):
    with KafkaRelay(kafka) as relay, Kafka() as truncated:
        send(kafka, b"old", 24)
        send(truncated, b"old", 20)

        def check(opened):
            assert read(opened, lambda _: "we had reached 24. Reading from 20" in caplog.text) == []
            new = send(truncated, b"new", 2)
            assert read(opened, lambda payloads: len(payloads) >= 2) == new

        with source(relay) as first:
            read(first, lambda payloads: len(payloads) == 24)
            if is_running:
                relay.lead_to(truncated, same_topic=True)
                check(first)
        if not is_running:
            relay.lead_to(truncated, same_topic=True)
            with source(relay, first.position) as second:
                check(second)


def test_a_position_of_format_1_carries_on_and_learns_the_topics_id(kafka):
    payloads = send(kafka, b"row", 5)
    with KafkaRelay(kafka) as relay:
        position = {"cluster": kafka.client.list_topics(timeout=30).cluster_id, "offsets": [[0, 3]]}
        with source(relay, position) as opened:
            assert read(opened, lambda found: len(found) >= 2) == payloads[3:]
    assert opened.position["topic"]


def test_a_topics_limit_refuses_only_the_message_that_is_over_it(kafka):
    messages = [Outgoing("key", b"%0100d" % number) for number in range(9950)]
    messages[5000] = Outgoing("key", bytes(300_000))
    with KafkaRelay(kafka, most_bytes=2**18) as relay, sink(relay) as opened:
        assert list(opened.send(messages, lambda: None)) == [5000]
        refused_at_first = relay.refused_batches
        assert opened.send(messages[:5000], lambda: None) == {}
        assert 0 < refused_at_first == relay.refused_batches
    expected = [message.payload for message in messages[:5000] + messages[5001:] + messages[:5000]]
    eventually(lambda: len(kafka.received("decisions")) >= len(expected))
    assert kafka.received("decisions") == expected


def test_a_cluster_that_gives_only_metadata_is_not_being_heard(kafka, monkeypatch):
    monkeypatch.setattr("framefold.connectors.transports.kafka.source._STALE_SECONDS", 1)
    with KafkaRelay(kafka) as relay, source(relay) as opened:
        read(opened, lambda _: opened.connected and not opened.is_behind)
        relay.unanswered = {FETCH}
        time.sleep(0.1)
        send(kafka, b"unheard", 1)
        assert read(opened, lambda _: opened.is_behind) == []
        relay.unanswered = {FETCH, LIST_OFFSETS}
        read(opened, lambda _: not opened.connected)


def test_variables_of_kubernetes_are_passed_over_and_ignored_ones_are_named(kafka, monkeypatch, caplog):
    for name in ("SERVICE_HOST", "SERVICE_PORT_TCP", "PORT", "PORT_9092_TCP_ADDR", "UI_SERVICE_PORT", "GROUP_ID"):
        monkeypatch.setenv(f"FRAMEFOLD_KAFKA_{name}", "1")
    with source(kafka):
        [warning] = caplog.messages
    assert "sets group.id, which is ignored" in warning


@pytest.mark.parametrize("variable", ["TOKEN_FILE", "OAUTH_CALLBACK"])
def test_oauth(kafka, monkeypatch, tmp_path, caplog, variable):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 600}).encode()).decode().rstrip("=")
    token, value = f"e30.{claims}.c2ln", str(tmp_path / "token")
    if variable == "OAUTH_CALLBACK":
        token, value = "from-plant", "tokens_for_tests:token"
        monkeypatch.setenv("FRAMEFOLD_KAFKA_SASL_OAUTHBEARER_CONFIG", "plant")
        monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(f"FRAMEFOLD_KAFKA_{variable}", value)
    monkeypatch.setenv("FRAMEFOLD_KAFKA_SECURITY_PROTOCOL", "sasl_plaintext")
    with KafkaRelay(kafka, token=token) as relay:
        with pytest.raises(ff.FramefoldError, match=f"{variable} gave no token"):
            source(relay)
        (tmp_path / "token").write_text(token + "\n")
        (tmp_path / "tokens_for_tests.py").write_text("import time\ntoken = lambda c: (f'from-{c}', time.time() + 600)")
        monkeypatch.syspath_prepend(tmp_path)
        rows = send(kafka, b"row", 3)
        with source(relay) as opened, sink(relay) as writer:
            assert read(opened, lambda payloads: len(payloads) >= 3) == rows
            assert writer.send([Outgoing(None, b"decision")], lambda: None) == {}
    assert token not in caplog.text
