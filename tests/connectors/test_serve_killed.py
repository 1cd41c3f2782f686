"""`framefold serve` as a process: killed at random, and stopped cleanly."""

import json
import random
import threading
import time

import pytest
from brokers import eventually
from fleet_rows import RECIPE, as_message, by_key, fleet

import framefold as ff

pytestmark = pytest.mark.slow
KILLS = 8


@pytest.mark.parametrize(
    ("broker", "serial"), [("kafka", None), ("mqtt", None), ("mqtt", "serial")], indirect=["broker"]
)
def test_killed_at_random_it_gives_the_decisions_of_replay(broker, serial, serve, tmp_path):
    model = ff.fit(RECIPE | {"input": RECIPE["input"] | {"serial": serial}}, fleet(6, 200, seed=0))
    model.save(tmp_path / "model.ffm")
    rows = fleet(9, 100 * KILLS)
    messages = [(row["device"], as_message(row)) for row in rows.to_pylist()]
    messages[5::500] = [(key, b"[%s]" % payload) for key, payload in messages[5::500]]
    arguments = "--from", broker.url("rows"), "--to", broker.url("decisions"), "--dead-letter", broker.url("dead")
    chance, share = random.Random(3), len(messages) // KILLS
    for turn in range(KILLS):
        service = serve(*arguments).ready()
        part = [*messages[turn * share : (turn + 1) * share], ("d0", b"broken %d" % turn)]
        killed_at = chance.randrange(100, share, 10)
        for start in range(0, len(part), 10):
            if start == killed_at:
                killer = threading.Timer(chance.uniform(0, 0.01), service.kill)
                killer.start()
            broker.send(part[start : start + 10])
            time.sleep(0.002)
        killer.join()

    service = serve(*arguments).ready()
    expected = model.stream().push(rows)
    eventually(lambda: len(set(broker.received("decisions"))) >= len(expected))
    eventually(lambda: len(set(broker.received("dead"))) >= KILLS)
    assert service.stop() == 0
    assert "serial" not in service.log.replace('"serial": ...', "")  # a dead letter's advice lists the columns
    distinct = [json.loads(payload) for payload in dict.fromkeys(broker.received("decisions"))]
    assert by_key(distinct) == by_key(model.replay(rows).read_all())
    assert sorted(decision["decision_id"] for decision in distinct) == list(range(len(expected)))
    assert {json.loads(letter)["message"] for letter in broker.received("dead")} == {
        f"broken {n}" for n in range(KILLS)
    }


def test_a_key_closed_for_silence_stays_closed_after_a_kill(kafka, serve, model):
    rows = fleet(1, 16)
    messages = [("d0", as_message(row)) for row in rows.to_pylist()]
    arguments = "--from", kafka.url("rows"), "--to", kafka.url("decisions")
    kafka.send(messages[:6])
    service = serve(*arguments, "--close-after", "0.3s", "--set", "window.hop=2").ready()
    eventually(lambda: kafka.received("decisions"))
    service.kill()
    kafka.send(messages[6:])
    serve(*arguments, "--set", "window.hop=2").ready()

    stream = model.stream(window={"hop": 2})
    expected = stream.push(rows[:6]).to_pylist() + stream.close("d0").to_pylist() + stream.push(rows[6:]).to_pylist()
    eventually(lambda: len(set(kafka.received("decisions"))) >= len(expected))
    assert by_key(list(map(json.loads, dict.fromkeys(kafka.received("decisions"))))) == by_key(expected)


def test_sigterm_stops_it_while_the_broker_is_away_and_nothing_is_lost(kafka, mosquitto, serve, model):
    broker, rows = mosquitto(), fleet(3, 20)
    arguments = "--from", kafka.url("rows"), "--to", broker.url("decisions/{key}")
    service = serve(*arguments).ready()
    broker.stop()
    eventually(lambda: "connection is lost" in service.log)
    kafka.send([("d0", b"\x1b[2J\n"), ("d0", as_message(rows.to_pylist()))])
    eventually(lambda: "Dead letter" in service.log)
    time.sleep(1)
    assert service.stop() == 0
    assert "are kept" in service.log
    broker.start()
    serve(*arguments).ready()
    eventually(lambda: len(broker.received("decisions")) >= 12)
    assert by_key(list(map(json.loads, broker.received("decisions")))) == by_key(model.stream().push(rows))


def test_transforms_from_the_command_line_outlast_a_restart(mosquitto, serve, model, tmp_path):
    broker, transforms = mosquitto(), tmp_path / "device.toml"
    transforms.write_text(
        '[[transforms]]\nkind = "scale"\nby = { x = 0.5 }\n[[transforms]]\nkind = "resample"\nrate = 1\n'
    )
    rows = fleet(2, 60).to_pylist()
    apart = [  # each channel in a message of its own, and x in another unit
        {"device": row["device"], "time": row["time"], "serial": 2 * row["serial"] + place, name: factor * row[name]}
        for row in rows
        for place, (name, factor) in enumerate([("x", 2), ("y", 1)])
    ]
    expected = model.stream().push(fleet(2, 60)[:104])  # later points still wait for the filter
    arguments = "--from", broker.url("rows"), "--to", broker.url("decisions"), "--transforms", str(transforms)
    for part, count in [(apart[:101], 8), (apart[101:], len(expected))]:
        service = serve(*arguments).ready()
        broker.send([(row["device"], as_message(row)) for row in part])
        eventually(lambda count=count: len(set(broker.received("decisions"))) >= count)
        assert service.stop() == 0
    found = by_key(list(map(json.loads, dict.fromkeys(broker.received("decisions")))))
    for key, decisions in by_key(expected).items():
        assert [each["end_time"] for each in found[key]] == [each["end_time"] for each in decisions]
        for each, wanted in zip(found[key], decisions, strict=True):
            assert each["scores"] == pytest.approx(wanted["scores"], rel=1e-4)
