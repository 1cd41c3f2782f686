"""The replay checkpoint and the `serve` state folder among the samples: how they are made, and how they are moved."""

import json
import os
import shutil
import sqlite3
import struct
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import xxhash
from brokers import Mosquitto, Serve, eventually

import framefold as ff
from framefold.replaying import Replay

ROOT = "/samples"
"""Stands for the folder of a stored checkpoint, which names its files by their whole paths."""
FIRST_ROWS = 168
"""How many rows of `rows.parquet` had been taken when the work was stopped."""
_WRITTEN_AT = 1_772_614_800


def move_checkpoint(folder, old, new):
    """Change the paths in a checkpoint's header. Its format version and its arrays stay as they are."""
    file = folder / "state" / "replay.snapshot"
    content = file.read_bytes()
    magic, version, length = struct.unpack_from("<8sII", content)
    header = content[16 : 16 + length].rstrip().replace(str(old).encode(), str(new).encode())
    header += b" " * (-len(header) % 8)
    body = struct.pack("<8sII", magic, version, len(header)) + header + content[16 + length : -16]
    file.write_bytes(body + xxhash.xxh3_128_digest(body))
    _set_times(folder)


def _set_times(folder):
    """A checkpoint knows when its logs were written, which git does not keep."""
    for log in (folder / "logs").iterdir():
        os.utime(log, (_WRITTEN_AT, _WRITTEN_AT))


def replay_in(folder, model):
    with chdir(folder):
        return Replay(checkpoint="state", rejected="rejected.jsonl").run(model, ["logs"], "decisions.jsonl")


def write_checkpoint(samples, rows):
    """A replay of one finished log, and of one that will grow. One of their rows is late."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        (folder / "logs").mkdir()
        pyarrow.csv.write_csv(rows[:48], folder / "logs" / "day-1.csv")
        late = rows[:1].set_column(1, "time", pa.array([0])).set_column(2, "serial", pa.array([1]))
        pyarrow.csv.write_csv(pa.concat_tables([rows[48:FIRST_ROWS], late]), folder / "logs" / "day-2.csv")
        _set_times(folder)
        replay_in(folder, ff.load(samples / "signals.ffm"))
        move_checkpoint(folder, folder, ROOT)
        shutil.copytree(folder, samples / "checkpoint", ignore=shutil.ignore_patterns(".lock"))


def messages_of(rows):
    return [(None, json.dumps(row).encode()) for row in rows.to_pylist()]


def write_service_state(samples, rows):
    """A service that was stopped once and then killed, so that it has a snapshot, a journal and unsent decisions."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(samples / "signals.ffm", folder / "model.ffm")
        with closing(Mosquitto(folder, [])) as source, tempfile.TemporaryDirectory() as other:
            sink = Mosquitto(Path(other), [])
            arguments = "--from", source.url("rows"), "--to", sink.url("decisions"), "--state", "state"
            service = Serve(folder, arguments, {}).ready()
            source.send([*messages_of(rows[:48]), (None, b"broken")])
            eventually(lambda: "bad_message" in service.log)
            service.stop()
            service = Serve(folder, arguments, {}).ready()
            sink.close()
            source.send([(None, json.dumps(rows[48:FIRST_ROWS].to_pylist()).encode())])
            eventually(lambda: b"decision_id" in (folder / "state" / "state.sqlite-wal").read_bytes())
            service.kill()
        with closing(sqlite3.connect(folder / "state" / "state.sqlite")) as database:
            database.execute("vacuum")
        shutil.copytree(folder / "state", samples / "service")


def flat_rows(samples):
    """Without the columns that a CSV file cannot hold."""
    rows = pq.read_table(samples / "rows.parquet")
    return rows.select([field.name for field in rows.schema if not pa.types.is_nested(field.type)])


def write_all(samples):
    """Both samples, and the decisions of an unbroken run, which carrying either on must give."""
    rows = flat_rows(samples)
    write_checkpoint(samples, rows)
    write_service_state(samples, rows)
    pq.write_table(ff.load(samples / "signals.ffm").replay(rows).read_all(), samples / "unbroken.parquet")
