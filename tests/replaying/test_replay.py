import csv
import io
import json
import multiprocessing
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import framefold as ff
from framefold.cli import main
from framefold.cli.fleet import simulate
from framefold.pipeline import sorting
from framefold.replaying import Replay, compare

FRAMEFOLD = [sys.executable, "-m", "framefold"]


@pytest.fixture
def model(run):
    return ff.load("model.ffm")


@pytest.fixture
def log(run):
    return pq.read_table("test.parquet")


def as_csv(table, header=True):
    """In float64, whose text reads back as the very same numbers."""
    wide = pa.schema([field.with_type(pa.float64()) if field.type == pa.float32() else field for field in table.schema])
    sink = io.BytesIO()
    pa.csv.write_csv(table.cast(wide), sink, pa.csv.WriteOptions(include_header=header))
    return sink.getvalue()


def rows_in(path):
    if str(path).endswith(".parquet"):
        return pq.read_table(path).to_pylist()
    return (pa.ipc.open_stream if str(path).endswith(".arrows") else pa.ipc.open_file)(path).read_all().to_pylist()


def replayed(model, data, **options):
    return model.replay(data, **options).read_all().to_pylist()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_every_format_holds_the_same_decisions(run, model, log):
    expected = replayed(model, log)
    Path("log.csv").write_bytes(as_csv(log))
    for name in ("out.parquet", "out.arrow", "out.arrows"):
        assert run("replay model.ffm log.csv -o", name).out == ""
        assert rows_in(name) == expected
    lines = [json.loads(line) for line in run("replay model.ffm test.parquet").out.splitlines()]
    times = [{name: datetime.fromisoformat(line[name]) for name in ("start_time", "end_time")} for line in lines]
    assert [line | its for line, its in zip(lines, times, strict=True)] == expected
    for format, delimiter in (("csv", ","), ("tsv", "\t")):
        cells = csv.DictReader(
            io.StringIO(run("replay model.ffm test.parquet --format", format).out), delimiter=delimiter
        )
        assert [(row["label"], float(row["scores.walking"])) for row in cells] == [
            (row["label"], row["scores"][3]) for row in expected
        ]


def test_a_log_with_no_rows_gives_a_file_with_no_rows(run, log):
    Path("log.csv").write_bytes(as_csv(log[:0]))
    run("replay model.ffm log.csv --sort -o out.parquet --rejected bad.csv")
    assert rows_in("out.parquet") == [] and Path("bad.csv").read_text().count("\n") == 1


def test_keys_stay_text(run, log):
    keys = ["=1+1", "-A1", "-7", "[red]\x1b[2J"]
    pq.write_table(log[:4].set_column(0, "stream", pa.array(keys)), "log.parquet")
    cells = csv.DictReader(io.StringIO(run("replay model.ffm log.parquet --format csv").out))
    assert [row["key"] for row in cells] == ["'=1+1", "'-A1", "-7", keys[3]]
    assert "[red]\\x1b[2J" in run("replay model.ffm log.parquet --format table").out
    assert [json.loads(line)["key"] for line in run("replay model.ffm log.parquet").out.splitlines()] == keys


@pytest.mark.parametrize("window", [{}, {"lateness": "1s"}, {"size": "2s", "hop": "1s"}])
def test_workers_change_nothing(model, window):
    log = simulate(range(3), 250)
    pq.write_table(log, "log.parquet")
    Replay(workers=3, changes={"window": window}).run(model, ["log.parquet"], "out.arrow")
    assert rows_in("out.arrow") == replayed(model, log, window=window)


@pytest.mark.parametrize("table", ["windows", "transforms"])
def test_changes_to_an_unknown_table_are_refused(model, table):
    with pytest.raises(ff.RecipeError, match=f'"{table}" cannot be changed. Choose from: window,'):
        Replay(changes={table: {}}).run(model, ["log.parquet"], "out.arrow")


def test_disorder_is_refused_with_the_lateness_that_covers_it(run, model, log):
    order = np.arange(len(log))
    order[[400, 404, 20_000, 20_600]] = 404, 400, 20_600, 20_000  # by one row of a device, and by 150
    pq.write_table(log.take(order), "log.parquet")
    message = run("replay model.ffm log.parquet -o out.arrow", code=1).err
    assert "log.parquet, row 405:" in message and "--set window.lateness=3s" in message
    run("replay model.ffm log.parquet -o out.arrow --set window.lateness=2.99s", code=1)
    run("replay model.ffm log.parquet -o out.arrow --set window.lateness=3s")
    assert sorted(map(repr, rows_in("out.arrow"))) == sorted(map(repr, replayed(model, log)))


def test_the_lateness_that_is_advised_is_that_of_the_worst_row_of_any_key_in_any_file(model, log):
    random = np.random.default_rng(0)
    log = log.take(np.argsort(np.arange(6000) + random.exponential(60, 6000)))
    newest, worst = {}, timedelta(0)
    for key, moment in zip(log["stream"].to_pylist(), log["time"].to_pylist(), strict=True):
        newest[key] = max(newest.get(key, moment), moment)
        worst = max(worst, newest[key] - moment)
    Path("logs").mkdir()
    for start in range(0, 6000, 50):
        pq.write_table(log[start : start + 50], f"logs/{start}.parquet")
    for replay in (lambda: Replay().run(model, ["logs"], "out.arrow"), lambda: compare(model, model, ["logs"])):
        with pytest.raises(ff.RowError, match=f"--set window.lateness={worst.total_seconds():g}s"):
            replay()


def test_the_lateness_that_is_advised_leaves_out_times_in_the_future(model):
    log = simulate(range(1), 20)
    times = log["time"].to_numpy().copy()
    times[[100, 101]] += np.timedelta64(1000, "D")
    times[[400, 401]] = times[[401, 400]]
    pq.write_table(log.drop_columns("time").append_column("time", [times]), "log.parquet")
    with pytest.raises(ff.RowError, match=r"--set window\.lateness=0\.02s"):
        Replay().run(model, ["log.parquet"], "out.arrow")


def test_sort_spans_files_and_places_rejected_rows(run, model, log):
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    pq.write_table(shuffled[:9000], "a.parquet")
    Path("b.csv").write_bytes(as_csv(shuffled[9000:]) + b",2026-03-04 09:00:01,,0,0,0\nx,soon,,0,0,0\n")
    run("replay model.ffm a.parquet b.csv --sort -o out.arrow --rejected bad.arrow")
    assert rows_in("out.arrow") == replayed(model, shuffled.sort_by("time"))
    rejected = {(row["source"], row["row"], row["cause"]) for row in rows_in("bad.arrow")}
    assert rejected == {("b.csv", 15_001, "no_key"), ("b.csv", 15_002, "bad_value")}


def test_sort_merges_many_runs_and_counts_each_row_once(run, model, log, monkeypatch):
    for name, value in {"_RUN_BYTES": 1, "_BLOCK_BYTES": 3000, "_BLOCK_BYTES_PER_COLUMN": 1, "_MERGE_BYTES": 1}.items():
        monkeypatch.setattr(sorting, name, value)
    log = log[:4000]
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    Path("parts").mkdir()
    for part in range(8):
        Path(f"parts/{part}.csv").write_bytes(as_csv(shuffled[500 * part : 500 * part + 500]) + b"a,no time,a,1,2,3\n")
    assert "on 4,008 rows" in run("replay model.ffm parts --sort -o sorted.arrow --rejected bad.csv").err
    in_order = shuffled.sort_by("time")
    assert rows_in("sorted.arrow") == replayed(model, in_order)


def test_sort_does_not_merge_keys_of_different_types(run, log):
    pq.write_table(log[:1].set_column(0, "stream", pa.array([7])), "a.parquet")
    Path("b.csv").write_bytes(as_csv(log[:1].set_column(0, "stream", pa.array(["007"]))))
    assert "one type" in run("replay model.ffm a.parquet b.csv --sort", code=1).err


def test_rejected_rows_are_collected_in_order(run, model, log):
    late, short, unreadable = b"device-13,2026-03-04 09:00:00,,1,2,3\n", b"device-13\n", b"a,2026-03-04,,x,2,3\n"
    Path("log.csv").write_bytes(as_csv(log[:1000]) + late + unreadable + short + as_csv(log[1000:], header=False))
    assert "Rejected 3 rows" in run("replay model.ffm log.csv -o out.arrow --rejected bad.arrow").err
    assert rows_in("out.arrow") == replayed(model, log)
    rejected = rows_in("bad.arrow")
    assert [(row["row"], row["cause"]) for row in rejected] == [(1001, "late"), (1002, "bad_value"), (1003, "bad_row")]
    assert json.loads(rejected[0]["values"])["acc_z"] == 3


def test_a_period_has_the_windows_of_a_full_replay(run, model, log):
    since, end = datetime(2026, 3, 4, 9, 0, 30), datetime(2026, 3, 4, 9, 1)
    run("replay model.ffm test.parquet -o out.arrow --since", since, "--until", end)
    rows = rows_in("out.arrow")
    assert [row for row in rows if row["complete"]] == [
        row for row in replayed(model, log) if since <= row["end_time"] < end
    ]
    assert rows[0]["start_time"] < since and max(row["end_time"] for row in rows) < end


def split_up(log, parts):
    Path("logs").mkdir()
    size = len(log) // parts
    for part in range(parts):
        Path(f"logs/part-{part}.csv").write_bytes(as_csv(log[part * size :][:size]) + b"half a row\n")


@pytest.mark.parametrize(
    ("name", "sort"), [("out.parquet", False), pytest.param("out.csv", True, marks=pytest.mark.slow)]
)
def test_an_interrupted_replay_resumes(model, name, sort):
    log = simulate(range(4), 400 if sort else 20)  # sorted rows come 65,536 at a time
    split_up(log, 4)
    Replay(rejected="bad.jsonl", sort=sort).run(model, ["logs"], name)
    read = Path.read_bytes if name.endswith("csv") else rows_in
    expected = read(Path(name)), Path("bad.jsonl").read_text()
    calls, resumed = [], []

    def interrupt(rows, share):
        calls.append(rows)
        if len(calls) in (2, 8):
            raise KeyboardInterrupt

    how = Replay(rejected="bad.jsonl", sort=sort, checkpoint="state", checkpoint_seconds=0, progress=interrupt)
    for _ in range(4):
        try:
            resumed.append(how.run(model, ["logs"], name).resumed_at)
        except KeyboardInterrupt:
            continue
        assert (read(Path(name)), Path("bad.jsonl").read_text()) == expected
    assert 0 < resumed[0] < resumed[1] == len(log) + 4


def test_a_checkpoint_follows_growth_and_refuses_change(run, model, log):
    command = "replay model.ffm log.csv -o out.arrows --checkpoint state"
    Path("log.csv").write_bytes(as_csv(log[:5001]))
    run(command)
    Path("log.csv").write_bytes(as_csv(log))
    assert "resuming after row 5,001" in run(command).err
    assert rows_in("out.arrows") == replayed(model, log)
    assert "another [window] table" in run(command, "--set", "window.hop=16", code=1).err
    Path("out.arrows").rename("moved.arrows")
    assert "not the output that the checkpoint left" in run(command, code=1).err
    Path("log.csv").write_bytes(as_csv(log).replace(b"device-13", b"device-31"))
    assert "log.csv: it has changed" in run(command, code=1).err
    model.update(log).save("model.ffm")
    assert "another model" in run(command, code=1).err


def test_a_checkpoint_is_not_begun_where_it_could_not_resume(run):
    assert "would be taken for a log" in run("replay model.ffm . -o out.csv --checkpoint state", code=1).err
    assert not Path("out.csv").exists()


def test_following_a_folder_across_a_restart(model, log):
    Path("logs").mkdir()
    text, seen = as_csv(log[:12_000]), [0]
    half = text.index(b"\n", len(text) // 2) - 3  # within a row's last number

    def follow(*changes):
        stop = threading.Event()
        how = Replay(follow=stop, checkpoint="state", progress=lambda rows, _: seen.append(rows))
        with ThreadPoolExecutor() as pool:
            done = pool.submit(how.run, model, ["logs"], "out.arrows")
            try:
                for name, more, rows in changes:
                    with Path("logs", name).open("ab") as file:
                        file.write(more)
                    until(lambda rows=rows: seen[-1] == rows or done.done())
            finally:
                stop.set()
            done.result()

    follow(("1.csv", text[:half], text[:half].count(b"\n") - 1))
    follow(("1.csv", text[half:], 12_000), ("2.csv", as_csv(log[12_000:]), len(log)))
    assert rows_in("out.arrows") == model.stream().push(log).to_pylist()


@pytest.mark.slow
def test_a_full_disk_or_a_closed_pipe_loses_no_earlier_output(run, log):
    split_up(log, 8)
    command = [*FRAMEFOLD, "replay", "model.ffm", "logs", "--rejected", "bad.csv"]
    whole = subprocess.run(command, capture_output=True, check=True).stdout
    resumable = [*command, "-o", "out.jsonl", "--checkpoint", "state", "--checkpoint-every", "0"]
    limit = (len(whole) // 2,) * 2
    full = subprocess.run(
        resumable, capture_output=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert full.returncode == 1 and full.stderr.startswith(b"Error: out.jsonl: cannot write")
    kept = Path("out.jsonl").read_bytes()
    assert kept.endswith(b"}\n") and whole.startswith(kept)
    subprocess.run(resumable, capture_output=True, check=True)
    assert Path("out.jsonl").read_bytes() == whole
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as piped:
        assert whole.startswith(piped.stdout.readline())
        piped.stdout.close()
        assert piped.stderr.read() == b""


@pytest.mark.slow
def test_killed_twenty_times_and_resumed_equals_unbroken(run):
    split_up(simulate(range(8), 600), 200)
    command = "replay model.ffm logs -o out.csv --rejected bad.csv"
    run(command)
    expected = Path("out.csv").read_bytes(), Path("bad.csv").read_bytes()
    Path("out.csv").write_bytes(b"")
    random, context = np.random.default_rng(1), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["framefold.cli", "framefold.replaying"])  # to import once, not twenty times
    resumable = [*command.split(), "--checkpoint", "state", "--checkpoint-every", "0"]
    for share in np.linspace(0, 0.85, 20) + random.uniform(0, 0.02, 20):
        process = context.Process(target=main, args=[resumable])
        process.start()
        until(lambda share=share: Path("out.csv").stat().st_size > share * len(expected[0]))
        time.sleep(random.uniform(0, 0.01))
        process.kill()
        process.join()
        assert process.exitcode == -9
    assert "resuming" in run("", *resumable).err
    assert (Path("out.csv").read_bytes(), Path("bad.csv").read_bytes()) == expected


@pytest.mark.slow
def test_a_hundred_million_rows_take_under_500_mb(run):
    block = simulate(range(100), 20).drop_columns("label").combine_chunks().to_batches()[0]
    command = [*FRAMEFOLD, "replay", "model.ffm", "-", "-o", "out.parquet", "--set", "window.hop=128"]
    # Started by a small process, as a child's peak memory counts what it was forked from.
    measuring = (
        "import resource, subprocess, sys; "
        "print(subprocess.call(sys.argv[1:]), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", measuring, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        with pa.ipc.new_stream(process.stdin, block.schema) as writer:
            for number in range(1000):
                times = pc.add(block["time"], pa.scalar(20 * number, pa.duration("s")))
                writer.write_batch(block.set_column(1, "time", times))
        code, kilobytes = map(int, process.communicate()[0].split())
    assert code == 0 and kilobytes < 500_000
    assert pq.read_metadata("out.parquet").num_rows == 100 * -(-1_000_000 // 128)
