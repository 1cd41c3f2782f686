"""Logs that are rotated, replaced and deleted, while they are followed and between runs. Each row says which it is."""

import bz2
import gzip
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framefold as ff
from framefold.replaying import Replay, matching, tracking

pytestmark = pytest.mark.filterwarnings("error::framefold.FramefoldWarning")
LIVE = Path("logs/a.csv")


@pytest.fixture(scope="module")
def model():
    recipe = {"input": {"label": "label", "keep": "text"}, "frames": {"kind": "words", "column": "text"}}
    return ff.fit(recipe, {"text": ["win a prize", "see you at lunch"] * 20, "label": ["spam", "ham"] * 20})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tracking, "_POLL_SECONDS", 0.005)
    Path("logs").mkdir()


class Logger:
    def __init__(self):
        self.rows = 0
        self.rotations = 0
        self.path = LIVE

    def write(self, count=5, path=None):
        with (path or self.path).open("a") as file:
            header = "" if file.tell() else "other,text\n"
            file.write(header + "".join(f"0,row {self.rows + number}\n" for number in range(count)))
        self.rows += count

    def shift(self, suffix=""):
        """Make room for a.csv.1."""
        for number in range(self.rotations, 0, -1):
            for path in Path("logs").glob(f"a.csv.{number}{suffix}"):
                path.rename(f"logs/a.csv.{number + 1}{suffix}")
        self.rotations += 1


def compress(path, to, module=gzip):
    """In two steps, as a follower may see it."""
    packed = module.compress(Path(path).read_bytes())
    with Path(to).open("wb", buffering=0) as file:
        file.write(packed[: len(packed) // 2])
        time.sleep(0.02)
        file.write(packed[len(packed) // 2 :])
    time.sleep(0.02)
    Path(path).unlink()


def rename_and_create(logger):
    logger.shift()
    LIVE.rename("logs/a.csv.1")
    time.sleep(0.02)
    LIVE.touch()
    time.sleep(0.02)
    logger.write(3, Path("logs/a.csv.1"))  # it has not reopened its file yet


def copy_and_truncate(logger):
    logger.shift()
    Path("logs/a.csv.1").write_bytes(LIVE.read_bytes()[:30])
    time.sleep(0.02)
    with Path("logs/a.csv.1").open("ab") as file:
        file.write(LIVE.read_bytes()[30:])
    time.sleep(0.02)
    logger.write(2, Path("logs/a.csv.1"))  # as if written and copied between two looks at the log
    os.truncate(LIVE, 0)
    logger.write(40)  # past the place that had been read


def replace_by_longer_copy(logger):
    shutil.copy(LIVE, "logs/.a.csv.Xy12ab")
    logger.write(4, Path("logs/.a.csv.Xy12ab"))
    Path("logs/.a.csv.Xy12ab").replace(LIVE)


def overwrite_with_longer_copy(logger):
    content = LIVE.read_bytes()
    with LIVE.open("wb", buffering=0) as file:
        time.sleep(0.02)
        file.write(content)
    logger.write(4)


def rename_to_a_date(logger):
    logger.rotations += 1
    LIVE.rename(f"logs/a_2026-03-{logger.rotations:02}.csv")


def date_and_compress(logger):
    logger.rotations += 1
    compress(LIVE, f"logs/a.csv-202603{logger.rotations:02}.bz2", bz2)


def rename_and_compress(logger):
    logger.shift(".gz")
    LIVE.rename("logs/a.csv.1")
    logger.write()
    compress("logs/a.csv.1", "logs/a.csv.1.gz")


def start_a_new_name(logger):
    logger.rotations += 1
    logger.path = Path(f"logs/b-2026-03-{logger.rotations:02}.csv")


ROTATIONS = [
    rename_and_create,
    copy_and_truncate,
    replace_by_longer_copy,
    overwrite_with_longer_copy,
    rename_to_a_date,
    date_and_compress,
    rename_and_compress,
    start_a_new_name,
]
every_rotation = pytest.mark.parametrize(
    ("rotate", "log"),
    [
        (rotate, log)
        for rotate in ROTATIONS
        for log in ("logs", "logs/*.csv", "logs/a.csv")
        if (rotate, log) != (start_a_new_name, "logs/a.csv")
    ],
)


def decided():
    return [json.loads(line)["text"] for line in Path("out.jsonl").read_text().splitlines()]


def expected(logger):
    return [f"row {number}" for number in range(logger.rows)]


def resume(model, log="logs", **options):
    return Replay(checkpoint="state", **options).run(model, [log], "out.jsonl")


@contextmanager
def following(model, log="logs", **options):
    """Gives a function that waits until so many rows have been replayed."""
    stop = threading.Event()
    seen = [0]
    replay = Replay(follow=stop, progress=lambda rows, _: seen.append(rows), **options)

    def wait_for(rows):
        deadline = time.monotonic() + 30
        while seen[-1] < rows and not done.done():
            assert time.monotonic() < deadline, f"{seen[-1]} of {rows} rows"
            time.sleep(0.002)

    with ThreadPoolExecutor() as pool:
        done = pool.submit(replay.run, model, [log], "out.jsonl")
        try:
            yield wait_for
            time.sleep(0.05)  # for any row that would be repeated
        finally:
            stop.set()
        done.result()


@every_rotation
@pytest.mark.parametrize("checkpoint", [None, "state"])
def test_rotation_while_following(model, rotate, log, checkpoint):
    logger = Logger()
    logger.write()
    with following(model, log, checkpoint=checkpoint) as wait_for:
        for _ in range(3):
            wait_for(logger.rows)
            logger.write()
            rotate(logger)
            logger.write()
        wait_for(logger.rows)
    assert decided() == expected(logger)


def test_a_log_that_is_replaced_while_it_is_compared_with_its_copy(model, monkeypatch):
    logger, first_bytes = Logger(), matching.first_bytes
    replaced = threading.Event()

    def replace_and_read(location):
        if Path(location.path) == LIVE and not replaced.is_set():
            LIVE.unlink()
            logger.write()
            replaced.set()
        return first_bytes(location)

    logger.write()
    with following(model, LIVE) as wait_for:
        wait_for(logger.rows)
        Path("logs/a.csv-20260301.gz").write_bytes(gzip.compress(LIVE.read_bytes()))
        time.sleep(0.1)  # so that the copy has been listed before
        monkeypatch.setattr(matching, "first_bytes", replace_and_read)
        assert replaced.wait(30)
        wait_for(logger.rows)
    assert decided() == expected(logger)


@every_rotation
@pytest.mark.parametrize("follow", [False, True])
def test_rotation_between_runs(model, rotate, log, follow):
    logger = Logger()
    logger.write()
    for rotations in (0, 1, 2):
        for _ in range(rotations):
            logger.write()
            rotate(logger)
            logger.write()
        if follow:
            with following(model, log, checkpoint="state") as wait_for:
                wait_for(logger.rows)
        else:
            resume(model, log)
        assert decided() == expected(logger)


@pytest.mark.parametrize("rotate", [rename_and_create, rename_and_compress, replace_by_longer_copy, rename_to_a_date])
def test_a_logger_that_does_not_wait_for_a_follower_that_restarts(model, rotate):
    logger = Logger()
    logger.write()
    random = np.random.default_rng(0)
    for _ in range(5):
        with following(model, checkpoint="state", checkpoint_seconds=0):
            for _ in range(6):
                logger.write(int(random.integers(3, 400)))
                if random.random() < 0.5:
                    rotate(logger)
                    logger.write()
                time.sleep(random.uniform(0, 0.01))
    resume(model)
    assert decided() == expected(logger)


def test_rows_that_truncation_left_in_no_file_are_not_lost_and_the_copy_is_not_repeated(model):
    logger = Logger()
    logger.write()
    with following(model) as wait_for:
        shutil.copy(LIVE, "logs/a.csv.1")
        logger.write()
        wait_for(logger.rows)
        os.truncate(LIVE, 0)
        logger.write()
        wait_for(logger.rows)
    assert decided() == expected(logger)


def test_a_writer_that_is_slow_to_leave_the_rotated_file_loses_no_row(model):
    logger = Logger()
    logger.write()
    with following(model) as wait_for:
        wait_for(logger.rows)
        LIVE.rename("logs/a.csv.1")
        for path in (LIVE, Path("logs/a.csv.1"), LIVE):
            logger.write(5, path)
            wait_for(logger.rows)
    assert decided() == expected(logger)


def test_a_file_that_is_moved_out_of_sight_is_read_to_its_end(model):
    logger = Logger()
    logger.write()
    with following(model) as wait_for:
        wait_for(logger.rows)
        LIVE.rename("elsewhere.csv")
        logger.write(5, Path("elsewhere.csv"))
        logger.write()
        wait_for(logger.rows)
    assert decided() == expected(logger)


def test_naming_a_log_leaves_out_what_was_rotated_before(model):
    Path("logs/a.csv.1").write_text("other,text\n0,old\n0,older\n")
    logger = Logger()
    logger.write()
    resume(model, LIVE)
    compress("logs/a.csv.1", "logs/a.csv.2.gz")
    logger.write()
    LIVE.rename("logs/a.csv.1")
    logger.write()
    resume(model, LIVE)
    assert decided() == expected(logger)


def test_a_named_log_is_resumed_before_its_next_file_is_made(model):
    logger = Logger()
    logger.write()
    resume(model, LIVE)
    logger.write()
    LIVE.rename("logs/a.csv.1")
    resume(model, LIVE)
    assert decided() == expected(logger)
    with pytest.raises(ff.FileError, match="no such file"):
        resume(model, "logs/b.csv")


@pytest.mark.parametrize("numbers", [(3, 2, 1), (1, 2, 3)], ids=["rotated", "counted up"])
def test_with_no_live_file_the_ages_of_numbered_files_give_their_order(model, numbers):
    logger = Logger()
    for age, number in enumerate(numbers):
        logger.write(5, Path(f"logs/a.csv.{number}"))
        os.utime(f"logs/a.csv.{number}", (1e9 + age, 1e9 + age))
    with following(model) as wait_for:
        wait_for(logger.rows)
    assert decided() == expected(logger)


def test_two_files_that_grow_side_by_side_are_both_read(model):
    logger = Logger()
    with following(model) as wait_for:
        for _ in range(40):
            logger.write(3)
            logger.write(3, Path("logs/b.csv"))
            time.sleep(0.002)
        wait_for(logger.rows)
    assert sorted(decided()) == sorted(expected(logger))


@pytest.mark.parametrize("log", ["logs", LIVE])
def test_a_file_that_logrotate_sets_aside_is_read(model, log):
    logger = Logger()
    logger.write()
    resume(model, log)
    for _ in range(2):
        logger.shift()
        LIVE.rename("logs/a.csv.1")
        logger.write()  # before logrotate has made the new file
        LIVE.replace("logs/a.csv-2026030409.backup")
        logger.write()
        resume(model, log)
    assert decided() == expected(logger)


def test_retention_may_delete_every_finished_log(model):
    logger = Logger()
    for _ in range(3):
        start_a_new_name(logger)
        logger.write()
        resume(model)
        logger.path.unlink()
        assert resume(model).resumed_at == logger.rows
    assert decided() == expected(logger)


def test_a_log_that_is_moved_away_and_comes_back_is_not_repeated(model):
    logger = Logger()
    logger.write()
    resume(model)
    LIVE.rename("away.csv")
    resume(model)
    shutil.copy("away.csv", LIVE)
    logger.write()
    resume(model)
    assert decided() == expected(logger)


@pytest.mark.parametrize("names", [("1.csv", "2.csv", "3.csv"), ("a.csv", "b.csv", "c.csv")])
def test_files_with_the_same_rows_are_still_different_files(model, names):
    for name in names[:2]:
        Path("logs", name).write_text("other,text\n0,same\n0,same\n")
    resume(model)
    time.sleep(0.02)
    Path("logs", names[0]).unlink()
    Path("logs", names[2]).write_text("other,text\n0,same\n0,same\n")
    assert resume(model).rows == 6


def test_a_log_that_was_deleted_half_read_is_refused(model):
    pq.write_table(pa.table({"text": ["a"] * 30}), "logs/a.parquet", row_group_size=10)

    def interrupt(rows, _):
        if rows > 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        resume(model, checkpoint_seconds=0, progress=interrupt)
    Path("logs/a.parquet").rename("a.parquet")
    with pytest.raises(ff.FileError, match="only 10 of its rows were read"):
        resume(model)
    Path("a.parquet").rename("logs/a.parquet")
    assert resume(model).rows == len(decided()) == 30


def test_an_edit_in_the_middle_of_a_large_log_is_refused(model):
    logger = Logger()
    logger.write(20_000)
    resume(model)
    LIVE.write_bytes(LIVE.read_bytes().replace(b"row 10000\n", b"row 1000O\n"))
    logger.write()
    with pytest.raises(ff.FileError, match="it has changed"):
        resume(model)


def test_truncation_with_no_copy_in_sight_is_an_error(model, monkeypatch):
    monkeypatch.setattr(tracking, "_GRACE_SECONDS", 0.05)
    logger = Logger()
    logger.write()
    with pytest.raises(ff.FileError, match="no log has its earlier rows"), following(model) as wait_for:
        wait_for(logger.rows)
        os.truncate(LIVE, 0)
        logger.write()
        wait_for(logger.rows)


def test_rows_that_are_written_during_a_run_are_left_for_the_next(model):
    logger = Logger()
    logger.write()
    logger.write(5, Path("logs/b.csv"))
    resume(model, workers=1, progress=lambda rows, _: rows == 10 and logger.write())
    resume(model)
    assert decided() == expected(logger)


@pytest.mark.parametrize("follow", [False, True])
def test_a_last_line_that_proves_unfinished_is_read_again(model, follow):
    LIVE.write_text("other,text\n0,one\n0,two\n0,thr")
    resume(model)
    assert decided() == ["one", "two", "thr"]
    if follow:
        with following(model, checkpoint="state") as wait_for, LIVE.open("ab", buffering=0) as file:
            time.sleep(0.2)
            file.write(b"ee\n0,four\n")
            wait_for(4)
    else:
        LIVE.write_text("other,text\n0,one\n0,two\n0,three\n0,four\n")
        resume(model)
    assert decided() == ["one", "two", "three", "four"]


def test_a_last_line_with_no_ending_survives_the_deletion_of_its_file(model):
    LIVE.write_text("other,text\n0,one\n0,two\n0,three")
    resume(model)
    LIVE.unlink()
    Path("logs/b.csv").write_text("other,text\n0,four")
    resume(model)
    assert decided() == ["one", "two", "three", "four"]


def test_parquet_files_that_arrive_are_followed(model):
    with following(model, checkpoint="state") as wait_for:
        for number in range(3):
            pq.write_table(pa.table({"text": [str(number)]}), "new.parquet")
            Path("new.parquet").rename(f"logs/{number}.parquet")
            wait_for(number + 1)
    assert decided() == ["0", "1", "2"]


def test_a_checkpoint_on_a_uri_resumes(model):
    logger = Logger()
    for _ in range(3):
        logger.write()
        resume(model, Path("logs").resolve().as_uri())
        logger.write()
        rename_and_compress(logger)
    resume(model, Path("logs").resolve().as_uri())
    assert decided() == expected(logger)
