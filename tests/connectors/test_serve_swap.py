"""`serve` when its model's file is replaced."""

import json
import random
import threading
import time

import pytest
from brokers import eventually, serving
from fleet_rows import RECIPE, as_message, by_key, fleet

import framefold as ff
from framefold.connectors.serving import Service

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")


def taught(model, label):
    rows = fleet(2, 50, seed=len(model.classes))
    return model.update(rows.drop_columns("label").append_column("label", [[label] * len(rows)]))


def messages_of(rows):
    return [(row["device"], as_message(row)) for row in rows.to_pylist()]


def received(broker):
    return [json.loads(payload) for payload in dict.fromkeys(broker.received("decisions"))]


def test_it_swaps_while_running_and_at_a_start_and_keeps_its_model_past_bad_files(mosquitto, model, caplog, tmp_path):
    broker, path, rows = mosquitto(), tmp_path / "model.ffm", fleet(2, 40)
    second = taught(model, "falling")
    third = taught(second, "jumping")
    service = Service(broker.url("rows"), broker.url("decisions"), tmp_path / "state", model_file=path)
    stream, expected, makers = model.stream(), [], []

    def send(part, maker):
        stream.swap(maker)
        expected.extend(decisions := stream.push(part).to_pylist())
        makers.extend([(maker.fingerprint, maker.classes)] * len(decisions))
        broker.send(messages_of(part))
        eventually(lambda: len(received(broker)) >= len(expected))

    model.save(path)
    with serving(service, model, caplog):
        send(rows[:16], model)
        path.write_bytes(second.to_bytes()[:-9])
        eventually(lambda: "cut short" in caplog.text)
        ff.fit(RECIPE | {"window": {"kind": "sliding", "size": 9}}, rows).save(path)
        eventually(lambda: "cannot take over" in caplog.text)
        send(rows[16:32], model)
        second.save(path)
        eventually(lambda: "has taken over" in caplog.text)
        send(rows[32:56], second)
    third.save(path)
    with serving(service, third, caplog):
        send(rows[56:], third)
    assert [(each["model"], each["classes"]) for each in received(broker)] == makers
    assert by_key(received(broker)) == by_key(as_in_json(expected))


def as_in_json(decisions):
    """JSON has no -inf."""
    return [each | {"scores": [None if s == float("-inf") else s for s in each["scores"]]} for each in decisions]


@pytest.mark.slow
def test_killed_among_swaps_it_cuts_no_window_and_decides_each_once(broker, serve, model, tmp_path):
    """Where a swap falls is up to chance, so each decision is checked against the model that it names."""
    turns, rows, chance, models = 5, fleet(3, 1000), random.Random(4), [model]
    messages, share = messages_of(rows), len(rows) // turns
    arguments = "--from", broker.url("rows"), "--to", broker.url("decisions")
    for turn in range(turns):
        models.append(taught(models[-1], f"new {turn}"))
        service = serve(*arguments).ready()
        part = messages[turn * share : (turn + 1) * share]
        broker.send(part[:100])
        eventually(lambda: any(each["model"] == models[-2].fingerprint for each in received(broker)))
        models[-1].save(tmp_path / "model.ffm")

        def kill(service=service, waits=turn % 2 == 0):  # just after the swap, or else at any time around it
            eventually(lambda: not waits or "has taken over" in service.log)
            time.sleep(chance.uniform(0, 0.02 if waits else 0.6))
            service.kill()

        (killer := threading.Thread(target=kill)).start()
        for start in range(100, len(part), 10):
            broker.send(part[start : start + 10])
            time.sleep(0.015)
        killer.join()

    service = serve(*arguments).ready()
    alone = {each.fingerprint: by_key(each.stream().push(rows)) for each in models}
    count = len(model.stream().push(rows))
    eventually(lambda: len(received(broker)) >= count)
    assert service.stop() == 0
    decisions = sorted(received(broker), key=lambda each: each["decision_id"])
    assert [each["decision_id"] for each in decisions] == list(range(count))
    order = [list(alone).index(each["model"]) for each in decisions]
    assert order == sorted(order)
    assert len(set(order)) >= turns
    for key, found in by_key(decisions).items():
        makers = [each["model"] for each in decisions if each["key"] == key]
        for place, (each, maker) in enumerate(zip(found, makers, strict=True)):
            wanted = alone[maker][key][place]
            assert (each["start_row"], each["frames"]) == (wanted["start_row"], 8)
            if makers[max(place - 2, 0)] == maker:  # it began after that model took over
                assert each == wanted
