"""docs/machines.md, followed as it is written."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pytest

from framefold.cli import main

GUIDE = (Path(__file__).parents[2] / "docs" / "machines.md").read_text()
FAULTS = {("P1", 5): "bearing", ("P2", 9): "blockage", ("P3", 13): "bearing", ("P1", 17): "blockage"}
"""By pump and day of April."""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", GUIDE, re.DOTALL | re.MULTILINE)


def run(command):
    with pytest.raises(SystemExit) as end:
        main(shlex.split(command)[1:])
    assert not end.value.code


def served(command, messages):
    """Through pipes, in the place of the broker."""
    piped = [sys.executable, "-m", *shlex.split(re.sub(r"'mqtt:\S+'", "-", command))]
    return subprocess.run(piped, input=messages, capture_output=True, text=True, check=True).stdout.splitlines()


def rows_of(path):
    return pyarrow.csv.read_csv(path).to_pylist()


def long_ones(stretches):
    return [each for each in stretches if each["seconds"] > 20 * 3600]


def place_of(stretch):
    return stretch["key"], (stretch["start_time"] + (stretch["end_time"] - stretch["start_time"]) / 2).day


@pytest.mark.slow
def test_the_guide_goes_from_an_export_to_live_alarms_and_named_faults(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python")[0], {})
    run("framefold init march.csv --no-label")
    assert '"alarm"' in capsys.readouterr().out
    fit, evaluate, events, serve, suggest, fit_again, named_events = "".join(blocks("sh")).splitlines()
    Path("pumps.toml").write_text(blocks("toml")[0])
    for command in (fit, evaluate, events, suggest):
        run(command)
    alarms = rows_of("alarms.csv")
    assert sorted(map(place_of, long_ones(alarms))) == sorted(FAULTS)
    assert len(alarms) - len(FAULTS) <= 18
    explaining, first_fault = {}, alarms.index(long_ones(alarms)[0])
    exec(blocks("python no-run")[0].replace("to_pylist()[0]", f"to_pylist()[{first_fault}]"), explaining)
    cause = {"bearing": "vibration", "blockage": "flow"}[FAULTS[place_of(explaining["alarm"])]]
    assert explaining["why"].causes[0].name == cause
    assert Path("april.html").stat().st_size > 10_000
    assert FAULTS.keys() & {(each["key"], each["from"].day) for each in rows_of("next.csv")}

    messages = "".join(json.dumps(row, default=str) + "\n" for row in rows_of("april.csv"))
    raised = [decision for decision in map(json.loads, served(serve, messages)) if decision["alarm"]]
    assert len(raised) == len(alarms)

    Path("found.csv").write_text(blocks("csv")[0])
    Path("pumps.toml").write_text(blocks("toml")[0].replace('columns = ["flow"', 'columns = ["rpm", "flow"'))
    run(f"{fit_again} --budget 0")  # the first candidate alone
    run(named_events)
    alarmed = long_ones(each for each in rows_of("stretches.csv") if each["alarm"])
    assert {place_of(each): each["label"] for each in alarmed} == FAULTS
