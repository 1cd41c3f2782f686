"""The window engine inside a service: time, long windows, a million keys, and memory."""

import itertools
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from timing import Result, race

import framefold as ff

COLUMNS = [f"x{i}" for i in range(6)]
CLASSES = 6
BATCH = 65_536
RANDOM = np.random.default_rng(0)


def log(rows, keys, first_key=0):
    """Keys take turns, in an order that changes each turn, and each sends a row every 20 ms."""
    turns = -(-rows // keys)
    key = RANDOM.permuted(np.tile(np.arange(keys), (turns, 1)), axis=1).reshape(-1)[:rows]
    label = key % CLASSES
    names = pc.binary_join_element_wise("device-", pa.array(key + first_key).cast(pa.string()), "")
    readings = {name: (RANDOM.normal(size=rows) + label).astype(np.float32) for name in COLUMNS}
    times = pa.array(np.arange(rows) // keys * 20_000, pa.timestamp("us"))
    return pa.table({"key": names, "time": times, "label": label, **readings})


def model(**given):
    recipe = {
        "input": {"key": "key", "label": "label", **given},
        "frames": {"kind": "numeric", "columns": COLUMNS},
        "scorer": {"kind": "naive_bayes"},
        "window": {"kind": "sliding", "size": 128, "hop": 32},
    }
    return ff.fit(recipe, log(12_000, 24).append_column("end", pa.repeat(False, 12_000)))


def pushing(make_stream, table):
    batches = table.to_batches(BATCH)

    def work():
        stream = make_stream()
        for batch in batches:
            stream.push(batch)

    return work


def against_itself(work, rows, ours, baseline, other):
    mine, theirs = race(ours, other)
    return Result(work, rows / mine / 1e6, baseline, rows / theirs / 1e6, "M rows/s")


def million_keys(ours):
    few, many = log(1_000_000, 1000), log(1_000_000, 1_000_000)
    small, large = ours.stream(), ours.stream()
    shuffled = [many.take(RANDOM.permutation(len(many))) for _ in range(2)]
    turns = itertools.cycle([pushing(lambda: large, table) for table in shuffled])
    before = resident()
    pushing(lambda: large, many)()
    for _ in range(31):
        next(turns)()
    each = (resident() - before) / 1e6
    # 32 turns of the million keys are one hop, so that both sides make as many decisions for each row.
    start = time.perf_counter()
    for _ in range(32):
        next(turns)()
    mine = (time.perf_counter() - start) / 32
    (theirs,) = race(pushing(lambda: small, few))
    work = f"a million keys ({large.stats.state_bytes / 1e6:.0f} B of state and {each:.0f} B resident for each)"
    yield Result(work, 1 / mine, "1,000 keys", 1 / theirs, "M rows/s")

    snapshot = large.snapshot()
    mine, theirs = race(
        lambda: ours.stream(snapshot=large.snapshot()),
        lambda: xxhash.xxh3_128_digest(bytearray(snapshot)),
        rounds=2,
    )
    size = len(snapshot) / 1e6
    yield Result("their snapshot and restore", size / mine, "one copy and checksum", size / theirs, "MB/s")


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def come_and_go():
    """Each key sends 200 rows, the last with its end flag, and 1,000 are live at a time."""
    stream, table, marks = model(end="end").stream(), log(200_000, 1000), []
    table = table.append_column("end", pa.array(np.arange(len(table)) >= len(table) - 1000))
    for turn in range(500):
        names = pc.binary_join_element_wise(table["key"], str(turn), "/")
        pushing(lambda: stream, table.set_column(0, "key", names))()
        marks.append(resident() / 1e6)
    work = "resident memory after 10 million rows of keys that come and go"
    return Result(work, marks[49], "after 100 million", marks[-1], "MB")


def measure():
    warnings.simplefilter("ignore", ff.FramefoldWarning)  # of confidence in windows far longer than were fitted
    plain, timed = model(), model(time="time")
    yield come_and_go()  # first, so that what the others leave does not hide any growth
    table = log(2_000_000, 1000)
    by_time = pushing(lambda: timed.stream(window={"size": "2.56s", "hop": "640ms"}), table)
    yield against_itself("windows by time", len(table), by_time, "by rows", pushing(plain.stream, table))
    table = log(4_000_000, 4)
    long, short = (pushing(lambda size=size: plain.stream(window={"size": size}), table) for size in (100_000, 100))
    yield against_itself("window 100,000", len(table), long, "window 100", short)
    yield from million_keys(plain)
