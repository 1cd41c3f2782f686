"""A stream as a guest in someone else's process."""

import gc
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from window_oracle import by_key

import framefold as ff
from framefold.testing.samples import text_model

RANDOM = np.random.default_rng(0)
LABELS = np.arange(8000) % 4
LOG = pa.table({"key": LABELS.astype(str), "label": LABELS, "t": np.arange(8000), "x": RANDOM.normal(LABELS)})
RECIPE = {
    "input": {"key": "key", "label": "label", "time": "t", "time_unit": "s"},
    "frames": {"kind": "numeric", "columns": ["x"], "deltas": 1},
    "scorer": {"kind": "gmm", "components": 2},
    "window": {"kind": "sliding", "size": 16, "hop": 4},
}


@pytest.fixture(scope="module")
def model():
    return ff.fit(RECIPE, LOG)


def test_one_model_serves_many_threads(model):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: model.replay(LOG.to_batches(100)).read_all(), range(4)))
    assert all(result.equals(model.replay(LOG).read_all()) for result in results)


def test_workers_change_no_decision(model):
    log = pa.concat_tables([LOG.set_column(2, "t", pa.array(np.arange(8000) + 8000 * turn)) for turn in range(6)])
    assert model.replay(log, workers=2).read_all().equals(model.replay(log).read_all())


def test_threads_take_turns_on_one_stream(model):
    stream = model.stream()

    def push_key(key):
        rows = LOG.filter(pa.array(key == LABELS))
        singly = [decision.to_dict() for row in rows[:500].to_pylist() for decision in stream.push_row(row)]
        return singly + [decision for batch in rows[500:].to_batches(50) for decision in stream.push(batch).to_pylist()]

    with ThreadPoolExecutor(4) as pool:
        decisions = [decision for each in pool.map(push_key, range(4)) for decision in each]
    assert by_key(decisions) == by_key(model.replay(LOG).read_all().to_pylist())


def test_a_model_can_be_sent_to_another_process(model):
    assert pickle.loads(pickle.dumps(model)).replay(LOG).read_all().equals(model.replay(LOG).read_all())


GUEST = """
import logging, os, signal, sys, threading
import framefold as ff
from numba.core import event

handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
model = ff.load(sys.argv[1])
streams = [model.stream(), model.stream(window={"lateness": "3s"})]
with event.install_recorder("numba:compiler_lock") as compiling:
    for stream in streams:
        stream.push({"key": ["a"] * 99, "t": range(99), "x": [None, 1.0, 2.0] * 33})
        for time in range(99, 120):
            stream.push_row({"key": "a", "t": time, "x": 0.5})
        stream.peek("a"), stream.advance(200), stream.snapshot(), stream.stats, stream.close("a"), stream.flush()
assert not compiling.buffer, "a kernel was loaded after the stream was made"
assert threading.active_count() == 1 and not logging.getLogger().handlers
assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

log = {"key": ["a"] * 99, "t": range(99), "x": range(99)}
expected = model.replay(log).read_all()
if not os.fork():
    os._exit(0 if model.replay(log).read_all().equals(expected) else 1)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def run_guest(model, tmp_path, **environment):
    model.save(tmp_path / "model.ffm")
    command = [sys.executable, "-c", GUEST, tmp_path / "model.ffm"]
    guest = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert guest.returncode == 0, guest.stderr


def test_a_stream_loads_its_kernels_up_front_leaves_the_host_alone_and_survives_a_fork(model, tmp_path):
    run_guest(model, tmp_path)


@pytest.mark.slow
def test_it_works_with_nowhere_to_cache_kernels(model, tmp_path):
    (tmp_path / "a file").touch()
    run_guest(model, tmp_path, FRAMEFOLD_CACHE=str(tmp_path / "a file" / "cannot be a folder"))


def test_a_dropped_stream_gives_its_memory_back_at_once(model):
    rows = {"key": np.arange(20_000).astype(str), "t": np.zeros(20_000, int), "x": np.ones(20_000)}
    gc.disable()
    tracemalloc.start()
    try:
        stream = model.stream()
        stream.push(rows)
        held = tracemalloc.get_traced_memory()[0]
        del stream
        assert tracemalloc.get_traced_memory()[0] < held / 20
    finally:
        tracemalloc.stop()
        gc.enable()


def test_workers_keep_no_memory_after_huge_texts():
    stream = text_model().stream(workers=2)
    huge = pa.table({"text": ["win a cash prize " * 300_000] * 4})
    tracemalloc.start()
    try:
        assert stream.push(huge)["label"].to_pylist() == ["spam"] * 4
        held, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < most / 10


@pytest.mark.parametrize(("workers", "transforms"), [(1, []), (2, []), (1, [{"kind": "scale", "by": {"x": 2}}])])
def test_a_stream_lets_go_of_the_kept_columns_of_a_batch(workers, transforms):
    recipe = RECIPE | {"input": RECIPE["input"] | {"keep": "note"}, "transforms": transforms}
    log = LOG.append_column("note", pa.repeat("n" * 1000, len(LOG)))
    stream = ff.fit(recipe, log).stream(workers=workers)
    gc.collect()
    before = pa.total_allocated_bytes()
    assert set(stream.push(log)["note"].to_pylist()) == {"n" * 1000}
    assert pa.total_allocated_bytes() - before < log.nbytes / 100


def test_a_row_that_cannot_be_read_leaves_the_stream_usable(model):
    class Detached(dict):
        def __getitem__(self, name):
            raise RuntimeError("the connection is closed")

    stream, rows = model.stream(), LOG[:100].to_pylist()
    for row in rows[:2]:
        stream.push_row(row)
    with pytest.raises(RuntimeError, match="connection"):
        stream.push_row(Detached(rows[2]))
    assert stream.push(rows[2:]).equals(model.stream().push(rows))


def test_ctrl_c_in_a_kernel_is_not_turned_into_another_error(press_ctrl_c):
    recipe = RECIPE | {"input": RECIPE["input"] | {"keep": "note"}, "window": RECIPE["window"] | {"lateness": "2000s"}}
    log = LOG.append_column("note", pa.repeat("n" * 2000, len(LOG)))
    model, batches = ff.fit(recipe, log), log.to_batches(500)
    for delay in np.linspace(0.001, 0.01, 60):
        stream = model.stream(on_rejected=id)
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c(delay)
            for batch in batches * 100:
                stream.push(batch)
