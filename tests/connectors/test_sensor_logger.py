"""A model that was fitted on Sensor Logger's exports reads the messages that the app sends."""

import json
import subprocess
import sys
import tomllib
from itertools import groupby

import pytest
from phone_exports import STEPS_A_SECOND, sensor_logger

import framefold as ff
from framefold.training.drafting import draft

SECOND = 10**9


def as_sent(rows):
    """A message a second, which lists one sensor after another."""
    for number, (_, own) in enumerate(groupby(rows, lambda row: row["time"] // SECOND)):
        payload = [
            {"name": sensor.lower(), "time": row["time"], "values": values, "accuracy": 3}
            for row in own
            for sensor, values in row.items()
            if sensor != "time"
        ]
        payload.sort(key=lambda reading: reading["name"])
        yield {"messageId": number, "sessionId": "walk", "deviceId": "ada", "payload": payload}


def with_old_position(message):
    position = {"name": "location", "time": message["payload"][0]["time"] - 5 * SECOND, "values": {"latitude": 48.9}}
    return message | {"payload": [*message["payload"], position]}


def served(model, messages, *options):
    command = [sys.executable, "-m", "framefold", "serve", model, "--from", "-", "--to", "-", *options]
    lines = "".join(json.dumps(message) + "\n" for message in messages)
    done = subprocess.run(command, input=lines, capture_output=True, text=True, check=True)
    return list(map(json.loads, done.stdout.splitlines())), done.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phone")
    for activity in STEPS_A_SECOND:
        for take in range(2):
            sensor_logger(folder / "recordings" / activity / f"2026-03-14_09-0{take}-00", activity, take, length=10)
    recipe = tomllib.loads(draft(folder / "recordings"))
    ff.fit(recipe, folder / "recordings").save(folder / "model.ffm")
    return folder


@pytest.fixture(scope="module")
def messages(folder):
    return list(as_sent(sensor_logger(folder / "outing", "running", 9)))


@pytest.fixture(scope="module")
def scores(folder, messages):
    return ff.load(folder / "model.ffm").replay(folder / "outing").read_all()["scores"].to_pylist()


def test_messages_give_the_decisions_of_the_export(folder, messages, scores):
    sent = list(map(with_old_position, messages))
    sent.insert(3, {"payload": sent[3]["payload"][-1:]})
    live, log = served(folder / "model.ffm", sent, "--column", "recording=deviceId")
    assert len(live) > 10
    assert [(each["key"], each["scores"]) for each in live] == [("ada", each) for each in scores]
    assert "reads none of its sensors: location" in log
    assert "late" not in log


def test_messages_give_the_decisions_of_the_json_export(tmp_path):
    def exported(activity, take, path):
        rows = sensor_logger(tmp_path / "csv" / f"{activity}{take}", activity, take, length=10)
        sensors = [(row["time"], name, values) for row in rows for name, values in row.items() if name != "time"]
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps([{"sensor": name, "time": str(time), **values} for time, name, values in sensors]))
        return rows

    for activity in STEPS_A_SECOND:
        exported(activity, 0, tmp_path / "recordings" / f"{activity}.json")
    model = ff.fit(tomllib.loads(draft(tmp_path / "recordings")), tmp_path / "recordings")
    model.save(tmp_path / "model.ffm")
    sent = as_sent(exported("running", 9, tmp_path / "outing.json"))
    live, _ = served(tmp_path / "model.ffm", map(with_old_position, sent), "--column", "recording=deviceId")
    assert len(live) > 3
    assert [each["scores"] for each in live] == model.replay(tmp_path / "outing.json").read_all()["scores"].to_pylist()


def test_a_file_of_messages_gives_them_too(folder, messages, scores):
    (folder / "heard.jsonl").write_text("".join(json.dumps(message) + "\n" for message in messages))
    assert ff.load(folder / "model.ffm").replay(folder / "heard.jsonl").read_all()["scores"].to_pylist() == scores
