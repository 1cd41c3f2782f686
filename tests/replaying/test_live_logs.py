"""Pipes and followed files give their decisions while they are still open."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import framefold as ff
from framefold.cli.scaffold.templates.reader import Mine
from framefold.replaying import Replay

PATIENCE = 120
SESSIONS = {
    "input": {"key": "user", "time": "at", "time_unit": "s"},
    "transforms": [{"kind": "extract", "column": "line", "pattern": r"(?P<at>\d+) (?P<user>\w+) (?P<event>\w+)"}],
    "frames": {"kind": "tokens", "column": "event"},
    "window": {"kind": "session", "gap": "1m"},
}


@pytest.fixture(scope="module")
def model():
    return ff.fit(SESSIONS, {"line": ["1 ann open", "2 ann shut", "3 bob open"]})


class Collected(queue.Queue):
    def write(self, batch):
        for decision in batch.to_pylist():
            self.put((decision["key"], decision["frames"]))


@contextmanager
def running(work, stop):
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        try:
            yield
        finally:
            stop()
        result.result(PATIENCE)


@pytest.fixture
def pipe(tmp_path):
    """Its path, and its open end for writing."""
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "pipe").open("r+b", buffering=0) as file:
        yield tmp_path / "pipe", file


def test_the_command_decides_on_a_session_while_its_pipe_is_open(model, tmp_path):
    model.save(tmp_path / "model.ffm")
    command = [sys.executable, "-m", "framefold", "replay", tmp_path / "model.ffm", "-", "--close-after", "300ms"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            for user in ("ann", "bob"):
                process.stdin.write(f"1 {user} open\n2 {user} shut\n".encode())
                decision = json.loads(pool.submit(process.stdout.readline).result(PATIENCE))
                assert (decision["key"], decision["frames"]) == (user, 2)
        finally:
            process.stdin.close()
        assert process.stdout.read() == b""
    assert process.returncode == 0


def test_a_silent_key_is_closed_while_another_keeps_the_pipe_busy(model, pipe):
    (path, file), decisions, sent = pipe, Collected(), 0
    with running(lambda: Replay(close_after=1).run(model, [path], decisions), file.close):
        file.write(b"1 ann open\n")
        while decisions.empty() and sent < 100 * PATIENCE:
            sent += bool(file.write(b"1 bob open\n"))
            time.sleep(0.01)
        assert decisions.get_nowait() == ("ann", 1)
    assert list(decisions.queue) == [("bob", sent)]


def test_a_key_that_was_closed_while_following_stays_closed_on_resuming(model, tmp_path):
    log, output, stop = tmp_path / "app.log", tmp_path / "out.jsonl", threading.Event()
    log.write_text("1 ann open\n2 ann shut\n")
    replay = Replay(follow=stop, close_after=0.3, checkpoint=tmp_path / "state", checkpoint_seconds=0)
    with running(lambda: replay.run(model, [log], output), stop.set):
        deadline = time.monotonic() + PATIENCE
        while not (output.exists() and output.read_text()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    with log.open("a") as file:
        file.write("3 ann open\n")
    Replay(checkpoint=tmp_path / "state").run(model, [log], output)
    assert [json.loads(line)["frames"] for line in output.read_text().splitlines()] == [2, 1]


def test_a_finished_file_has_no_use_for_the_wall_clock(model, tmp_path):
    (tmp_path / "app.log").write_text("1 ann open\n")
    with pytest.raises(ff.StreamError, match="Add --follow"):
        Replay(close_after=1).run(model, [tmp_path / "app.log"], Collected())


@pytest.mark.parametrize(
    ("format", "first", "rest"),
    [
        ("csv", b"key,x\na,1\n", b""),
        ("jsonl", b'{"key": "a", "x": 1}\n', b""),
        ("json", b'[{"key": "a", "x": 1}', b"]"),
        ("mine", b"key=a x=1\n", b""),
    ],
    ids=["csv", "jsonl", "json", "scaffold"],
)
def test_a_reader_passes_on_a_single_row(format, first, rest, pipe):
    recipe = {"input": {"key": "key"}, "frames": {"kind": "numeric", "columns": ["x"]}, "window": "row"}
    numbers = ff.fit(recipe, {"key": ["a"] * 3, "x": [0.0, 1.0, 2.0]}, plugins=[Mine])
    (path, file), decisions = pipe, Collected()

    def replay():
        for batch in numbers.replay(path, log={"format": format}):
            decisions.write(batch)

    with running(replay, file.close):
        file.write(first)
        assert decisions.get(timeout=PATIENCE) == ("a", 1)
        file.write(rest)
