"""The first and last commands of docs/wearables.md, on recordings as Sensor Logger exports them."""

import json
import re
import shlex
from pathlib import Path

import pytest
from brokers import Serve, eventually
from phone_exports import STEPS_A_SECOND, sensor_logger

import framefold as ff
from framefold.cli import main

GUIDE = Path(__file__).parents[2] / "docs" / "wearables.md"


def test_three_commands_lead_from_recordings_to_live_decisions(mosquitto, tmp_path, monkeypatch, capsys):
    broker = mosquitto()
    monkeypatch.chdir(tmp_path)
    for activity in STEPS_A_SECOND:
        for take in range(3):
            sensor_logger(Path("recordings", activity, f"2026-03-14_09-0{take}-00"), activity, take)
        messages = sensor_logger(Path("held-out", activity, "2026-03-15_09-00-00"), activity, 9)
    first, *_, last = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    fit, evaluate, serve = (
        shlex.split(line.replace("mqtt://localhost/", broker.url(""))) for line in (first + last).splitlines()
    )
    for command in (fit, evaluate):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(command[1:])
    assert "100.0%" in capsys.readouterr().out

    replayed = ff.load("model.ffm").replay("held-out/running").read_all().to_pylist()[:10]
    assert serve[:3] == ["framefold", "serve", "model.ffm"]
    service = Serve(tmp_path, serve[3:], {})
    try:
        service.ready()
        broker.send([("ada", json.dumps(message)) for message in messages], topic="phones/ada")
        eventually(lambda: len(broker.received("decisions")) >= len(replayed))
    finally:
        service.kill()
    live = list(map(json.loads, broker.received("decisions")))[:10]
    assert [(each["key"], each["label"]) for each in live] == [("ada", "running")] * 10
    assert [each["scores"] for each in live] == [each["scores"] for each in replayed]
