"""A replay checkpoint and a `serve` state folder of every released format carry on as if never stopped."""

import gzip
import json
import shutil
from contextlib import closing
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from brokers import Mosquitto, eventually, serving
from resumable_samples import FIRST_ROWS, ROOT, flat_rows, messages_of, move_checkpoint, replay_in

import framefold as ff
from framefold.connectors.serving import Service

FORMATS = sorted(path.parent for path in Path(__file__).parent.glob("*/unbroken.parquet"))
every_format = pytest.mark.parametrize("samples", FORMATS, ids=lambda path: path.name)


def assert_same(found, expected):
    def place(decision):
        return str(decision["key"]), decision["end_row"]

    assert len(found) == len(expected) > 0
    for one, other in zip(sorted(found, key=place), sorted(expected, key=place), strict=True):
        assert place(one) == place(other)
        assert [one[name] for name in ("start_row", "frames", "label", "reason")] == [
            other[name] for name in ("start_row", "frames", "label", "reason")
        ]
        assert one["probabilities"] == pytest.approx(other["probabilities"], 1e-3, 1e-4)  # processors round differently


@every_format
def test_a_checkpoint_carries_on_after_its_logs_have_grown(samples, tmp_path):
    folder = shutil.copytree(samples / "checkpoint", tmp_path.resolve() / "replay")
    move_checkpoint(folder, ROOT, folder)
    rest = flat_rows(samples)[FIRST_ROWS:]
    with (folder / "logs" / "day-2.csv").open("ab") as log:
        pyarrow.csv.write_csv(rest[:12], log, pyarrow.csv.WriteOptions(include_header=False))
    pyarrow.csv.write_csv(rest[12:], folder / "logs" / "day-3.csv")

    summary = replay_in(folder, ff.load(samples / "signals.ffm"))

    assert (summary.resumed_at, summary.rejected) == (FIRST_ROWS + 1, 1)
    found = [json.loads(line) for line in (folder / "decisions.jsonl").read_text().splitlines()]
    assert_same(found, pq.read_table(samples / "unbroken.parquet").to_pylist())
    assert json.loads((folder / "rejected.jsonl").read_text())["cause"] == "late"


@every_format
def test_a_checkpoint_carries_on_after_its_logs_were_rotated_and_deleted(samples, tmp_path):
    folder = shutil.copytree(samples / "checkpoint", tmp_path.resolve() / "replay")
    move_checkpoint(folder, ROOT, folder)
    rest = flat_rows(samples)[FIRST_ROWS:]
    live = folder / "logs" / "day-2.csv"
    with live.open("ab") as log:
        pyarrow.csv.write_csv(rest[:12], log, pyarrow.csv.WriteOptions(include_header=False))
    live.with_name("day-2.csv.1.gz").write_bytes(gzip.compress(live.read_bytes()))
    pyarrow.csv.write_csv(rest[12:], live)
    (folder / "logs" / "day-1.csv").unlink()

    replay_in(folder, ff.load(samples / "signals.ffm"))

    found = [json.loads(line) for line in (folder / "decisions.jsonl").read_text().splitlines()]
    assert_same(found, pq.read_table(samples / "unbroken.parquet").to_pylist())


@every_format
def test_a_service_sends_what_was_left_and_carries_on(samples, tmp_path, caplog):
    state, output = shutil.copytree(samples / "service", tmp_path / "state"), tmp_path / "decisions.jsonl"
    rest = flat_rows(samples)[FIRST_ROWS:]
    with closing(Mosquitto(tmp_path, [])) as broker:
        service = Service(broker.url("rows"), output, state)
        with serving(service, ff.load(samples / "signals.ffm"), caplog):
            broker.send([*messages_of(rest), (None, b"the end")])
            eventually(lambda: "the end" in (state / "dead-letters.jsonl").read_text())
        # Another model closes every key under the copy of the old one that the state holds.
        with serving(service, ff.load(samples / "early.ffm"), caplog):
            pass

    found = [json.loads(line) for line in output.read_text().splitlines()]
    assert [decision["decision_id"] for decision in found] == list(range(len(found)))
    assert_same(found, pq.read_table(samples / "unbroken.parquet").to_pylist())
