import json
import random
import re
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from datetime import date
from typing import ClassVar
from urllib.request import ProxyHandler, build_opener

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from brokers import Kafka, eventually, serving
from fleet_rows import RECIPE, as_message, by_key, fleet
from phones import INPUT, METHODS, SLIDING, phones

import framefold as ff
from framefold.cli import main
from framefold.connectors.arrow_bytes import batch_to_bytes
from framefold.connectors.serving import Service
from framefold.methods.scorers.naive_bayes import NaiveBayes

ROWS = fleet(3, 24)
MESSAGES = [(row["device"], as_message(row)) for row in ROWS.to_pylist()]
PASSWORD = "correct-horse"


@pytest.fixture
def between(tmp_path):
    def service(broker, source="rows", to="decisions", **options):
        return Service(broker.url(source), broker.url(to), tmp_path / "state", broker.url("dead"), **options)

    return service


def awaited(broker, topic, count):
    eventually(lambda: len(broker.received(topic)) >= count)
    return list(map(json.loads, broker.received(topic)))


def test_the_log_shows_control_characters_as_text(mosquitto, between, model, caplog):
    broker, controls = mosquitto(), "\u202e\x1b[2J\x9b\n"
    with serving(between(broker, "rows/#"), model, caplog):
        broker.send([("d0", as_message(ROWS.to_pylist()[0] | {"x": controls}))], topic="rows/\u202e")
        [letter] = awaited(broker, "dead", 1)
    assert letter["row"]["x"] == controls
    assert any("rows/\\u202e" in message for message in caplog.messages)
    assert all(message.isprintable() for message in caplog.messages)


def test_a_bare_line_is_told_what_a_message_looks_like(mosquitto, between, model, caplog):
    broker = mosquitto()
    with serving(between(broker), model, caplog):
        broker.send([("d0", b"d0,2026-03-04T00:00:00,1,0.5,2"), ("d0", b'{"device": "d0"')])
        bare, cut = awaited(broker, "dead", 2)
    assert 'Send each row as an object, such as {"device": ...' in bare["problem"]
    assert "Send each row" not in cut["problem"]


def test_bad_messages_become_dead_letters_and_spoil_no_others(broker, between, model, caplog):
    good = {"device": "other", "time": "2026-03-04T00:00:00", "serial": 1, "x": 1, "y": 2}
    table = batch_to_bytes(ROWS.to_batches()[0])
    unreadable = [b"", b"\xfe\xff\0", b"{", b"null", b"[1]", b"[" * 5000, b'{"a": 1} x', table[:200], table + table]
    unreadable.append(batch_to_bytes(pa.record_batch({"device": ["a"]})))
    changes = [{"x": "warm"}, {"x": [1, 2]}, {"y": {"a": 1}}, {"time": 5}, {"time": "noon"}, {"serial": 1.5}]
    changes += [{"serial": 10**30}, {"device": ["a"]}, {"time": "9999-01-01T00:00:00"}]
    bad = [("bad_value", good | change) for change in changes] + [("bad_value", {"status": "online"})]
    bad += [(f"no_{noun}", good | {name: None}) for noun, name in [("key", "device"), ("time", "time")]]
    mixed = [("d0", payload) for payload in unreadable + [as_message(row) for _, row in bad]]
    late = ROWS.to_pylist()[0] | {"serial": 1000}
    with serving(between(broker), model, caplog):
        broker.send([*mixed[::2], *MESSAGES[:30], *mixed[1::2], ("d0", as_message(late)), *MESSAGES[30:]])
        decisions, letters = awaited(broker, "decisions", 15), awaited(broker, "dead", len(mixed) + 1)
    assert by_key(decisions) == by_key(model.replay(ROWS).read_all())
    assert sum(letter["cause"] == "bad_message" for letter in letters) == len(unreadable)
    rows = [(letter["cause"], letter["row"]) for letter in letters if "row" in letter]
    assert sorted(rows, key=str) == sorted([*bad, ("late", json.loads(as_message(late)))], key=str)
    assert {"/v8A"} < {letter.get("message_base64") for letter in letters}
    assert caplog.text.count("Dead letter (bad_value") == 1


def test_nested_json_and_keys_from_the_topic(mosquitto, between, model, caplog):
    broker = mosquitto()
    service = between(broker, "site/{device}/#", "decisions/{key}", stream={"columns": {"x": "acc.x", "y": "acc.y"}})
    with serving(service, model, caplog):
        for row in ROWS.to_pylist():
            nested = {"device": "ignored", "time": row["time"], "serial": str(row["serial"]), "acc": row}
            broker.send([(None, as_message(nested))], f"site/{row['device']}/acc")
        assert by_key(awaited(broker, "decisions", 15)) == by_key(model.replay(ROWS).read_all())
    assert broker.topics() == {"decisions/d0", "decisions/d1", "decisions/d2"}


@pytest.mark.parametrize(("columns", "key"), [({}, "unnamed"), ({"recording": "device"}, "d0")])
def test_a_model_of_files_serves_rows_that_have_none(mosquitto, between, caplog, tmp_path, columns, key):
    pq.write_table(fleet(1, 100), path := tmp_path / "take.parquet")
    model, broker, rows = (
        ff.fit(RECIPE | {"input": RECIPE["input"] | {"key": "recording"}}, path),
        mosquitto(),
        fleet(1, 24),
    )
    with serving(between(broker, stream={"columns": columns}), model, caplog):
        broker.send([("d0", as_message(row)) for row in rows.to_pylist()])
        decisions = awaited(broker, "decisions", 5)
    pq.write_table(rows, path)
    assert by_key(decisions) == by_key([each | {"key": key} for each in model.replay(path).read_all().to_pylist()])


def test_arrow_both_ways_and_keys_from_kafka(kafka, between, model, caplog):
    for device in ("d0", "d1", "d2"):
        rows = ROWS.filter(pa.compute.field("device") == device).drop_columns("device")
        kafka.send([(device, batch_to_bytes(batch)) for batch in rows.to_batches(10)])

    def decisions():
        return [row for each in kafka.received("decisions") for row in pa.ipc.open_stream(each).read_all().to_pylist()]

    with serving(between(kafka, "rows?key=device&group=ours", format="arrow"), model, caplog):
        eventually(lambda: len(decisions()) >= 15)
    assert by_key(decisions()) == by_key(model.replay(ROWS).read_all())
    assert kafka.keys() == {b"d0", b"d1", b"d2"}
    assert kafka.committed("ours") == 9


def test_it_reads_only_its_partitions_and_can_start_at_the_end(kafka, between, model, caplog):
    kafka.send(MESSAGES[0::3], partition=0)
    with serving(between(kafka, "rows?partitions=0,2&start=latest"), model, caplog):
        pass
    kafka.send(MESSAGES[1::3], partition=1)
    kafka.send(MESSAGES[2::3], partition=2)
    with serving(between(kafka, "rows?partitions=0,2&start=latest"), model, caplog):
        awaited(kafka, "decisions", 5)
    assert "after 24 messages" in caplog.text
    assert set(by_key(awaited(kafka, "decisions", 5))) == {"d2"}


@pytest.mark.parametrize("limit", ["message_size_limit 5000", "max_packet_size 5000"])
def test_no_key_or_property_can_jam_the_connection(mosquitto, between, model, caplog, tmp_path, limit):
    from paho.mqtt.client import PacketTypes, Properties

    broker, properties = mosquitto(limit), Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "\ufeffsaved by an editor")
    keys = ["a/+/#", "\0\uffff", "$", "k" * 4800, "last"]
    with serving(between(broker, to="decisions/{key}", stream={"window": {"size": 1, "hop": 1}}), model, caplog):
        rows = [ROWS.to_pylist()[0] | {"device": key} for key in keys]
        broker.send([(None, as_message(row)) for row in rows], properties=properties)
        assert [decision["key"] for decision in awaited(broker, "decisions", 4)] == keys[:3] + keys[4:]
    [letter] = map(json.loads, (tmp_path / "state/dead-letters.jsonl").read_text().splitlines())
    assert (letter["cause"], json.loads(letter["message"])["key"]) == ("undeliverable", keys[3])
    assert "decisions/a%2F%2B%2F%23" in broker.topics()
    assert "connection is lost" not in caplog.text


def test_it_says_when_kafka_has_dropped_what_it_had_not_read(kafka, between, model, caplog):
    with serving(between(kafka), model, caplog):
        kafka.send([("d0", b"?")], partition=0)
        awaited(kafka, "dead", 1)
    kafka.send([("d0", b"[]" + b" " * 500_000)] * 14 + MESSAGES, partition=0)  # more than the mock keeps
    with serving(between(kafka), model, caplog):
        awaited(kafka, "decisions", 15)
    assert "we had reached 1." in caplog.text


def test_a_decision_too_large_for_kafka_is_kept(kafka, between, model, caplog, tmp_path):
    rows = [ROWS.to_pylist()[0] | {"device": key} for key in ("k" * 600_000, "last")]
    kafka.send([("d0", as_message(row)) for row in rows])
    with serving(between(kafka, stream={"window": {"size": 1, "hop": 1}}), model, caplog):
        assert awaited(kafka, "decisions", 1)[0]["key"] == "last"
        assert awaited(kafka, "dead", 1)[0]["cause"] == "undeliverable"


class Touchy(NaiveBayes):
    kind: ClassVar[str] = "touchy"

    def score(self, fitted, frames):
        if (abs(frames) > 1000).any():
            raise ArithmeticError("too hot")
        return super().score(fitted, frames)


def test_a_row_that_makes_a_plugin_fail_is_set_aside(kafka, between, caplog):
    model = ff.fit(RECIPE | {"scorer": {"kind": "touchy"}}, fleet(6, 200, seed=0), plugins=[Touchy])
    hot = ROWS.to_pylist()[0] | {"device": "hot", "x": 1e9}
    with serving(between(kafka), model, caplog):
        kafka.send(MESSAGES[:30], partition=0)
        awaited(kafka, "decisions", 3)
        kafka.send([*MESSAGES[30:50], ("hot", as_message(hot)), *MESSAGES[50:]], partition=0)
        decisions, [letter] = awaited(kafka, "decisions", 15), awaited(kafka, "dead", 1)
    assert by_key(decisions) == by_key(model.replay(ROWS).read_all())
    assert (letter["cause"], letter["origin"]) == ("failure", "partition 0, offset 50")
    assert "too hot" in letter["problem"]


def test_a_restart_keeps_open_windows_unless_the_new_model_cannot_take_over(mosquitto, between, model, caplog):
    broker, newer = mosquitto(), ff.fit(RECIPE | {"accumulator": "majority_vote"}, fleet(6, 200, seed=5))
    for messages, serves, count in [(MESSAGES[:18], model, 0), (MESSAGES[18:30], model, 3), (MESSAGES[30:], newer, 12)]:
        with serving(between(broker), serves, caplog):
            broker.send([*messages, (None, b"end %d" % count)])
            eventually(lambda count=count: b"end %d" % count in b"".join(broker.received("dead")))
            decisions = awaited(broker, "decisions", count)
    expected = model.replay(ROWS[:30]).read_all().to_pylist() + newer.stream().push(ROWS[30:]).to_pylist()
    assert by_key(decisions) == by_key(expected)


@pytest.mark.slow
def test_it_outlasts_a_restart_of_the_broker(mosquitto, between, model, caplog):
    broker = mosquitto()
    with serving(between(broker, close_after=1.0), model, caplog):
        broker.send(MESSAGES[:30])
        awaited(broker, "decisions", 3)
        broker.stop()
        eventually(lambda: "connection is lost" in caplog.text)
        time.sleep(1.5)  # longer than close_after, but the devices could not be heard
        broker.start()
        broker.send(MESSAGES[30:])
        eventually(lambda: len(set(broker.received("decisions"))) >= 15)
    decisions = list(map(json.loads, dict.fromkeys(broker.received("decisions"))))
    assert by_key(decisions) == by_key(model.replay(ROWS).read_all())


def test_repeats_and_gaps_are_in_the_log_and_the_metrics(mosquitto, between, model, caplog):
    pytest.importorskip("prometheus_client", reason="the extra metrics is not installed")
    broker = mosquitto()
    with serving(between(broker, metrics_port=0), model, caplog):
        broker.send([*MESSAGES[:15], *MESSAGES[13:15], *MESSAGES[16:30]])
        address = re.search(r"http://127\.0\.0\.1:\S+", caplog.text)[0]

        def page():
            return build_opener(ProxyHandler({})).open(address).read().decode()

        eventually(lambda: "framefold_rows_total 31.0" in page())
        assert "framefold_repeated_rows_total 2.0" in page()
        assert "framefold_gaps 1.0" in page()
    assert "Left out 2 repeated rows. Gaps in the serials show 1 missing row." in caplog.text


def test_silent_keys_are_closed_and_metrics_tell(mosquitto, between, model, caplog):
    pytest.importorskip("prometheus_client", reason="the extra metrics is not installed")
    broker = mosquitto()
    with serving(between(broker, close_after=0.4, metrics_port=0), model, caplog):
        broker.send([*MESSAGES[:15], (None, b"?")])
        assert by_key(awaited(broker, "decisions", 3)) == by_key(model.replay(ROWS[:15]).read_all())
        page = build_opener(ProxyHandler({})).open(re.search(r"http://127\.0\.0\.1:\S+", caplog.text)[0]).read()
    lines = {"messages_total 16.0", "rows_total 15.0", "keys 0.0", 'dead_letters_total{cause="bad_message"} 1.0'}
    assert lines <= {line.removeprefix("framefold_") for line in page.decode().splitlines()}


def test_damaged_arrow_and_impossible_dates_stop_nothing(kafka, between, caplog):
    rows = ROWS.append_column("day", pa.array([0] * len(ROWS), pa.date32()))
    model = ff.fit(
        RECIPE | {"input": RECIPE["input"] | {"keep": "day"}}, fleet(3, 50).append_column("day", [[date.min] * 150])
    )
    chance, whole, damaged = random.Random(0), batch_to_bytes(rows[:6].to_batches()[0]), []
    for _ in range(300):
        damaged.append(bytearray(whole))
        damaged[-1][chance.randrange(4, len(whole))] = chance.choice([0, 1, 127, 128, 255])
    last = rows.drop_columns(["device", "day"])[::3].append_column("day", pa.array([2**31 - 1] * 24, pa.date32()))
    last = last.append_column("device", [["last"] * 24]).set_column(3, "x", pa.nulls(24))
    kafka.send([("d0", bytes(each)) for each in [*damaged, batch_to_bytes(last.to_batches()[0])]])
    with serving(between(kafka), model, caplog):
        eventually(lambda: sum(b'"last"' in each for each in kafka.received("decisions")) == 5)
    assert len(awaited(kafka, "dead", 50)) >= 50
    assert caplog.text.count('Rows lack "x"') == 1


@pytest.mark.parametrize("same_bytes", [False, True])
def test_what_mqtt_sends_again_counts_once_without_a_serial(mosquitto, between, caplog, monkeypatch, same_bytes):
    model = ff.fit(RECIPE | {"input": {"key": "device", "label": "label"}}, fleet(6, 50))
    rows = ROWS.take([0] * len(ROWS)) if same_bytes else ROWS
    messages = [(None, as_message(row)) for row in rows.to_pylist()]
    broker = mosquitto()
    with monkeypatch.context() as patch:
        patch.setattr("framefold.connectors.transports.mqtt.source.MqttSource.acknowledge", lambda _: None)
        with serving(between(broker), model, caplog):
            broker.send([*messages[:40], (None, b"first end")])
            awaited(broker, "dead", 1)
    with serving(between(broker), model, caplog):
        broker.send([*messages[40:], (None, b"second end")])
        eventually(lambda: b"second end" in broker.received("dead")[-1])
    assert len(broker.received("dead")) == 2
    expected = model.stream().push(rows).to_pylist()
    about = {"model": model.fingerprint, "classes": ["moving", "still"]}
    assert awaited(broker, "decisions", 1) == [each | about | {"decision_id": n} for n, each in enumerate(expected)]


def test_a_state_from_before_a_setting_existed_keeps_its_windows_open(mosquitto, between, model, caplog, tmp_path):
    broker = mosquitto()
    with serving(between(broker), model, caplog):
        broker.send(MESSAGES[:30])
        awaited(broker, "decisions", 3)
    with closing(sqlite3.connect(tmp_path / "state" / "state.sqlite")) as database, database:
        without = "json_remove(value, '$.window.unit', '$.limits.keys')"
        database.execute(f"update facts set value = {without} where name = 'options'")
    with serving(between(broker), model, caplog):
        broker.send(MESSAGES[30:])
        assert by_key(awaited(broker, "decisions", 15)) == by_key(model.replay(ROWS).read_all())


def test_a_state_serves_one_process_and_one_topic(mosquitto, between, model, caplog):
    broker = mosquitto()
    with serving(between(broker), model, caplog), pytest.raises(ff.FileError, match="another serve"):
        between(broker).run(model, lambda: True)
    with pytest.raises(ff.FileError, match="state is of the mqtt topic rows"):
        between(broker, "others").run(model, lambda: True)


def test_it_says_when_a_new_state_inherits_a_session(mosquitto, between, model, caplog, tmp_path):
    service = between(mosquitto(), "rows?client=ours")
    for folder, warned in [("first", False), ("first", False), ("second", True)]:
        with serving(replace(service, state=tmp_path / folder), model, caplog):
            assert ("an earlier session" in caplog.text) == warned


def test_the_offsets_of_one_cluster_are_not_used_on_another(kafka, between, model, caplog):
    with serving(between(kafka), model, caplog):
        pass
    with closing(Kafka()) as other, pytest.raises(ff.FramefoldError, match="another Kafka cluster"):
        between(other).run(model, lambda: True)


def test_tls_and_passwords_come_from_the_environment(mosquitto, between, model, caplog, tmp_path, monkeypatch):
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, identity in (("broker", "127.0.0.1"), ("client", "client")):
        authority.issue_cert(identity).private_key_and_cert_chain_pem.write_to_path(tmp_path / f"{name}.pem")
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "service", PASSWORD], check=True)
    files = {"cafile": "ca.pem", "certfile": "broker.pem", "keyfile": "broker.pem", "password_file": "users"}
    broker = mosquitto(*(f"{name} {tmp_path / file}" for name, file in files.items()), "require_certificate true")
    secure = {"source": broker.url("rows"), "to": broker.url("decisions")}
    service = replace(between(broker), dead_letter=None, **{k: v.replace("mqtt", "mqtts") for k, v in secure.items()})
    monkeypatch.setenv("FRAMEFOLD_MQTT_USERNAME", "service")
    monkeypatch.setenv("FRAMEFOLD_MQTT_PASSWORD", f"in{PASSWORD}")
    monkeypatch.setenv("FRAMEFOLD_MQTT_CERT_FILE", str(tmp_path / "client.pem"))
    with pytest.raises(ff.FramefoldError, match="certificate verify failed"):
        service.run(model, lambda: True)
    monkeypatch.setenv("FRAMEFOLD_MQTT_CA_FILE", str(tmp_path / "ca.pem"))
    with pytest.raises(ff.FramefoldError, match="Not authorized") as refusal:
        service.run(model, lambda: True)
    monkeypatch.setenv("FRAMEFOLD_MQTT_PASSWORD", PASSWORD)
    with serving(service, model, caplog):
        broker.send(MESSAGES)
        awaited(broker, "decisions", 15)
    assert PASSWORD not in caplog.text + str(refusal.value)
    assert not any(PASSWORD.encode() in file.read_bytes() for file in service.state.iterdir())


def test_a_topic_that_it_may_not_write_stops_it_with_nothing_lost(mosquitto, between, model, caplog, tmp_path):
    (tmp_path / "rules").write_text("topic read rows\ntopic write decisions/allowed\n")
    broker = mosquitto(f"acl_file {tmp_path / 'rules'}")
    with pytest.raises(ff.FramefoldError, match="Not authorized"), serving(between(broker), model, caplog) as thread:
        broker.send(MESSAGES)
        thread.join(30)
    with serving(between(broker, to="decisions/allowed"), model, caplog):
        assert by_key(awaited(broker, "decisions", 15)) == by_key(model.replay(ROWS).read_all())


@pytest.mark.parametrize(
    ("source", "to", "environment", "message"),
    [
        (f"mqtt://me:{PASSWORD}@HERE/rows", "out.jsonl", {}, "may not hold credentials"),
        ("mqtt://HERE/rows", f"kafka://me:{PASSWORD}/x@HERE/out", {}, "may not hold credentials"),
        (f"mqtt://me:{PASSWORD}/rows", "out.jsonl", {}, "expected mqtt://HOST"),
        ("mqt://HERE/rows", "out.jsonl", {}, 'no transport "mqt". Did you mean "mqtt"?'),
        ("mqtt://HERE/rows?version=4", "out.jsonl", {}, "version: Input should be '5' or '3.1.1'"),
        ("file:///rows.jsonl", "out.jsonl", {}, "cannot be read from"),
        (f"mqtt://HERE/rows?password={PASSWORD}", "out.jsonl", {}, "takes only env, client"),
        ("mqtt://HERE/rows", f"me:{PASSWORD}@HERE/out", {}, "may not hold credentials"),
        ("mqtt://HERE/rows", "HERE", {}, "expected mqtt://HOST"),
        ("mqtt://.HERE/rows", "out.jsonl", {}, "cannot connect"),  # fails as it is encoded, before any look-up
        ("mqtt://HERE/#", "mqtt://HERE/out/{key}", {}, "without end"),
        ("mqtt://HERE/#", "mqtt://NAME/out/{key}", {}, "without end"),
        ("kafka://HERE,ALIAS/rows", "kafka://ALIAS,HERE/rows", {}, "without end"),
        ("mqtt://HERE/a/#/b", "out.jsonl", {}, "# only as the last"),
        ("mqtt://HERE/{devise}", "out.jsonl", {}, 'Did you mean "device"'),
        ("mqtt://HERE/rows", "model.ffm", {}, "both an input and the output"),
        ("mqtt://HERE/rows", "mqtts://HERE/out", {"MQTT_PASSWORD": PASSWORD}, "the same credentials"),
        ("kafka://HERE/rows", "kafka://ALIAS/out", {"KAFKA_TOKEN_FILE": "token"}, "the same credentials"),
        ("kafka://HERE/rows", "kafka://ALIAS/out", {"KAFKA_OAUTH_CALLBACK": "mine:token"}, "the same credentials"),
        ("mqtt://HERE/rows", "out.jsonl", {"MQTT_PASSWORD": PASSWORD}, "Connection refused"),
        ("mqtt://HERE/rows", "out.jsonl", {"MQTT_PASWORD": PASSWORD}, "PASWORD is not known"),
        ("mqtt://HERE/rows", "out.jsonl", {"MQTT_CA_FILE": "ca.pem"}, "does not encrypt"),
        ("mqtt://ALIAS/rows", "out.jsonl", {"MQTT_PASSWORD": PASSWORD}, "unencrypted"),
        ("kafka://HERE/rows", "out.jsonl", {"KAFKA_SASL_PASWORD": PASSWORD}, "No such configuration property"),
        ("kafka://HERE/rows", "out.jsonl", {"KAFKA_ACKS": PASSWORD, "KAFKA_SASL_PASSWORD": PASSWORD}, "Invalid value"),
    ],
)
def test_mistakes_are_named_and_passwords_are_not(
    model, tmp_path, monkeypatch, capfd, source, to, environment, message
):
    pytest.importorskip("paho" if source.startswith("mqtt") else "confluent_kafka")
    monkeypatch.chdir(tmp_path)
    model.save("model.ffm")
    for name, value in environment.items():
        monkeypatch.setenv(f"FRAMEFOLD_{name}", value)
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        for word, host in {"HERE": "127.0.0.1", "ALIAS": "127.1", "NAME": "localhost"}.items():
            source, to = (url.replace(word, f"{host}:{port}") for url in (source, to))
        with pytest.raises(SystemExit, match="1"):
            main(["serve", "model.ffm", "--from", source, "--to", to])
    said = capfd.readouterr().err
    assert message in said
    assert PASSWORD not in said


def test_the_log_names_input_that_is_unlike_training(mosquitto, between, caplog):
    model = ff.fit({"input": INPUT, "window": SLIDING, **METHODS["naive_bayes"]}, phones(6))
    rows, broker = phones(1, seed=1)[:100].to_pylist(), mosquitto()
    with serving(between(broker), model, caplog):
        broker.send([("0", json.dumps(row | {"gyro_y": 0.01}).encode()) for row in rows])
        decisions = awaited(broker, "decisions", 3)
    assert {each["reason"] for each in decisions} == {"dead_sensor"}
    assert sum("key '0': gyro_y has stayed constant" in message for message in caplog.messages) == 1
