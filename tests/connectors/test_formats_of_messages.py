"""Schema Registry framing, Java's keys, tombstones and pipes."""

import base64
import io
import json
import os
import select
import struct
import subprocess
import sys
import threading
from datetime import UTC
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from brokers import eventually, serving
from fleet_rows import RECIPE, as_message, by_key, fleet

import framefold as ff
from framefold.connectors.serving import Service

ROWS = fleet(3, 24)
READINGS = {"type": "record", "name": "fleet.Acc", "fields": [{"name": name, "type": "double"} for name in "xy"]}
ROW = {
    "type": "record",
    "name": "Row",
    "fields": [
        {"name": "time", "type": {"type": "long", "logicalType": "local-timestamp-millis"}},
        {"name": "serial", "type": ["null", "long"]},
        {"name": "acc", "type": "fleet.Acc"},
    ],
}
NOTHINGS = {"type": "array", "items": {"type": "record", "name": "Nothing", "fields": []}}
PAGES = {
    "/schemas/types": ["AVRO", "JSON", "PROTOBUF"],
    "/schemas/ids/1": {"schema": json.dumps(ROW), "references": [{"name": "Acc", "subject": "a/b", "version": 2}]},
    "/subjects/a%2Fb/versions/2": {"schema": json.dumps(READINGS)},
    "/schemas/ids/2": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/3": {"schema": '"string"'},
    "/schemas/ids/4": {"schema": "", "schemaType": "PROTOBUF"},
    "/schemas/ids/5": {"schema": json.dumps(NOTHINGS)},
}


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def avro_long(number):
    zigzag, written = 2 * number, io.BytesIO()
    while zigzag > 127:
        written.write(bytes([zigzag & 127 | 128]))
        zigzag >>= 7
    return written.getvalue() + bytes([zigzag])


def avro_row(row):
    """Written by hand, from Avro's specification."""
    milliseconds = int(row["time"].replace(tzinfo=UTC).timestamp() * 1000)
    return avro_long(milliseconds) + avro_long(1) + avro_long(row["serial"]) + struct.pack("<dd", row["x"], row["y"])


@pytest.fixture
def registry():
    pytest.importorskip("fastavro", reason="the extra avro is not installed")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            status = 200 if self.path in PAGES else 404
            if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:correct-horse").decode():
                status = 401
            elif server.asked.count(self.path) == 1 and self.path == "/schemas/ids/1":
                status = 503
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(PAGES[self.path] if status == 200 else {"error_code": status * 100}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def received(kafka, topic, count):
    eventually(lambda: len(kafka.received(topic)) >= count)
    return list(map(json.loads, kafka.received(topic)))


def between(kafka, tmp_path, source="rows?key=device", **options):
    return Service(kafka.url(source), kafka.url("decisions"), tmp_path / "state", kafka.url("dead"), **options)


def test_avro_and_json_in_registry_framing(kafka, registry, model, caplog, tmp_path, monkeypatch):
    service = between(kafka, tmp_path, schema_registry=registry.url, stream={"columns": {"x": "acc.x", "y": "acc.y"}})
    with pytest.raises(ff.FramefoldError, match="401 Unauthorized"):
        service.run(model, lambda: True)
    monkeypatch.setenv("FRAMEFOLD_REGISTRY_USERNAME", "me")
    monkeypatch.setenv("FRAMEFOLD_REGISTRY_PASSWORD", "correct-horse")
    rows = ROWS.to_pylist()
    bad = {
        "does not have it": framed(9, b"a"),
        "lacks the id of a schema": framed(2**31, b"a"),
        "it is PROTOBUF": framed(4, b"a"),
        "items hold nothing": framed(5, avro_long(2**60)),
        "longer than its schema": framed(1, avro_row(rows[0]) + b"more"),
        "does not fit its schema": framed(1, avro_row(rows[0])[:-3]),
    }
    kafka.send([("d0", payload) for payload in [*bad.values(), framed(9, b"again")]], partition=0)
    for row in rows:
        key = framed(3, avro_long(2) + row["device"].encode())  # which has the eight bytes of a Long
        payload = framed(1, avro_row(row)) if row["serial"] % 2 else framed(2, as_message(row | {"acc": row}))
        kafka.client.produce("rows", payload, key, partition=0)
    kafka.send([])
    with serving(service, model, caplog):
        assert by_key(received(kafka, "decisions", 15)) == by_key(model.replay(ROWS).read_all())
        letters = received(kafka, "dead", 7)
    assert all(words in letter["problem"] for words, letter in zip(bad, letters, strict=False))
    assert [registry.asked.count(f"/schemas/ids/{number}") for number in (1, 2, 9)] == [2, 1, 1]
    assert "correct-horse" not in caplog.text


@pytest.mark.parametrize(("query", "last"), [("", "abcd"), ("&key_type=integer", str(0x61626364))])
def test_keys_of_java_and_framed_json_need_no_registry(kafka, model, caplog, tmp_path, query, last):
    keys = {(7).to_bytes(8): "7", (-2).to_bytes(4, signed=True): "-2", framed(3, b'"one"'): "one", b"abcd": last}
    row = as_message(ROWS.to_pylist()[0])
    kafka.send(
        [*((key, framed(2, row)) for key in keys), (b"\xff\xfe\xfd", row), ("d0", framed(1, b"\2"))], partition=0
    )
    service = between(kafka, tmp_path, f"rows?key=device{query}", stream={"window": {"size": 1, "hop": 1}})
    with serving(service, model, caplog):
        assert {decision["key"] for decision in received(kafka, "decisions", 4)} == set(keys.values())
        problems = sorted(letter["problem"] for letter in received(kafka, "dead", 2))
    assert "neither text nor an integer" in problems[0] and "Give --schema-registry" in problems[1]


@pytest.mark.parametrize("source", ["rows", "rows?key=device"])
def test_a_tombstone_closes_its_key_in_its_turn(kafka, model, caplog, tmp_path, source):
    messages = [(row["device"], as_message(row)) for row in ROWS.to_pylist()]
    tombstones = [("d1", None), ("unknown", None), ("", None), (" ", None)]
    kafka.send([*messages[:30], *tombstones, *messages[30:], (None, None)], partition=0)
    stream = model.stream()
    batches = stream.push(ROWS[:30]), stream.close("d1"), stream.push(ROWS[30:])
    expected = [decision for batch in batches for decision in batch.to_pylist()]
    with serving(between(kafka, tmp_path, source), model, caplog):
        empty, blank, keyless = [letter["problem"] for letter in received(kafka, "dead", 3)]
        assert by_key(received(kafka, "decisions", len(expected))) == by_key(expected)
    assert "its key is blank" in empty and "its key is blank" in blank
    assert "as a tombstone: it must have a key" in keyless


def test_a_kept_column_keeps_the_name_model(mosquitto, caplog, tmp_path):
    rows, broker = fleet(3, 50).append_column("model", [["TX-2"] * 150]), mosquitto()
    model = ff.fit(RECIPE | {"input": RECIPE["input"] | {"keep": "model"}}, rows)
    with serving(Service(broker.url("rows"), broker.url("decisions"), tmp_path / "state"), model, caplog):
        broker.send([(None, as_message(rows.to_pylist()))])
        decision = received(broker, "decisions", 1)[0]
    assert (decision["model"], decision["decision_model"]) == ("TX-2", model.fingerprint)
    assert decision["classes"] == ["moving", "still"]


def test_a_pipe_is_decided_on_as_it_comes_and_its_end_closes_the_keys(model, tmp_path):
    model.save(tmp_path / "model.ffm")
    lines = [as_message(row) + b"\r\n" for row in ROWS[:66].to_pylist()]
    command = [sys.executable, "-m", "framefold", "serve", "model.ffm", "--from", "-", "--to", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, bufsize=0, **pipes) as process:
        process.stdin.write(b"\xef\xbb\xbf" + b"".join(lines[:22]) + b"\nbroken\n" + lines[22][:9])
        first = process.stdout.readline()
        rest, said = process.communicate(b"".join([lines[22][9:], *lines[23:]]).rstrip(), 60)
    assert process.returncode == 0
    decisions = [json.loads(line) for line in [first, *rest.splitlines()]]
    assert by_key(decisions) == by_key(model.replay(ROWS[:66]).read_all())
    [letter] = [json.loads(line) for line in said.splitlines() if line.startswith(b"{")]
    assert (letter["origin"], letter["message"]) == ("line 24", "broken")
    assert [path.name for path in tmp_path.iterdir()] == ["model.ffm"]


def test_stopping_a_pipe_that_keeps_no_state_closes_its_keys(model, tmp_path):
    model.save(tmp_path / "model.ffm")
    command = [sys.executable, "-m", "framefold", "serve", "model.ffm", "--from", "-", "--to", "-"]
    with subprocess.Popen(command, cwd=tmp_path, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(as_message(ROWS[:66].to_pylist()) + b"\n")
        first = process.stdout.readline()
        process.terminate()
        decisions = [json.loads(line) for line in [first, *process.stdout.readall().splitlines()]]
    assert by_key(decisions) == by_key(model.replay(ROWS[:66]).read_all())


@pytest.mark.parametrize("reads_on", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_stop_while_the_reader_of_a_pipe_is_stalled_loses_no_decision(model, tmp_path, reads_on):
    model.save(tmp_path / "model.ffm")
    rows = fleet(3, 2000)
    command = [sys.executable, "-m", "framefold", "serve", "model.ffm", "--from", "-", "--to", "-", "--state", "state"]
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "env": os.environ | {"PYTHONUNBUFFERED": "1"}}
    with subprocess.Popen(command, stdin=subprocess.PIPE, **options) as process:
        process.stdin.write(as_message(rows.to_pylist()) + b"\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 300)[0]  # the decisions are far more than a pipe holds
        process.terminate()
        if not reads_on:
            assert process.wait(30) == 0
        lines = process.stdout.read().split(b"\n")[:-1]
    lines += subprocess.run(command, stdin=subprocess.DEVNULL, check=True, **options).stdout.splitlines()
    assert by_key(list(map(json.loads, dict.fromkeys(lines)))) == by_key(model.replay(rows).read_all())


def test_a_closed_key_has_its_gap_reported_and_stays_closed_after_a_crash(kafka, model, caplog, tmp_path, monkeypatch):
    rows = fleet(1, 30)
    before, after = rows.take([0, 1, 2, 6, 7]), rows[8:]
    stream, service = model.stream(), between(kafka, tmp_path)
    batches = stream.push(before), stream.close("d0"), stream.push(after)
    expected = [decision for batch in batches for decision in batch.to_pylist()]
    kafka.send([("d0", as_message(before.to_pylist())), ("d0", None)])
    with monkeypatch.context() as patch:
        patch.setattr("framefold.connectors.serving.loop.Loop._stop", lambda _: None)  # which leaves the journal
        with serving(service, model, caplog):
            received(kafka, "decisions", 1)
    assert "The serials of key 'd0' show 3 missing rows" in caplog.text
    kafka.send([("d0", as_message(after.to_pylist()))])
    with serving(service, model, caplog):
        eventually(lambda: len(set(kafka.received("decisions"))) >= len(expected))
    assert by_key(list(map(json.loads, dict.fromkeys(kafka.received("decisions"))))) == by_key(expected)
