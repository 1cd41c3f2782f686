"""What single cells mean: times and their zones, spellings, sentinels and keys."""

import json
import random
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framefold as ff

PLAIN = {"frames": {"kind": "numeric", "columns": ["x"]}, "window": "row", "decision": {"calibrate": False}}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).write_text(content, "utf-8")
        return tmp_path / name

    return save


def timed(**log):
    return ff.fit(PLAIN | {"input": {"time": "t"}, "log": log}, {"t": [datetime(2026, 1, 1, tzinfo=UTC)], "x": [0.0]})


def times_of(model, cells):
    """Each cell's instant, or None if it is rejected. A batch and single rows must agree."""
    batch, unfit = model.stream().conform([{"t": cell, "x": 0.0} for cell in cells])
    times = batch["t"].to_pylist()
    for each in unfit:
        times.insert(each.row, None)
    for cell, time in zip(cells, times, strict=True):
        stream = model.stream(on_rejected=lambda _: None)
        stream.push_row({"t": datetime(1700, 1, 1, tzinfo=UTC), "x": 0.0})
        assert [each.end_time for each in stream.push_row({"t": cell, "x": 0.0})] == ([time] if time else [])
    return times


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


@pytest.mark.parametrize("name", ["Europe/Paris", "America/Sao_Paulo", "Australia/Lord_Howe"])
def test_local_times_agree_with_the_standard_library_before_and_after_2037(name):
    zone, chance = ZoneInfo(name), random.Random(0)
    cells = [datetime(1990, 1, 1) + timedelta(seconds=chance.randrange(4 * 10**9)) for _ in range(100)]
    changes = [datetime(2040, 3, 25), datetime(2040, 10, 28), datetime(2018, 2, 17, 22), datetime(2040, 4, 1)]
    cells += [day + timedelta(minutes=20 * step) for day in changes for step in range(12)]
    readings = [{cell.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)} for cell in cells]
    expected = [each.pop() if len(each) == 1 else None for each in readings]
    assert None in expected
    model = timed(timezone=name)
    assert times_of(model, cells) == times_of(model, list(map(str, cells))) == expected


def test_bare_numbers_are_instants_whatever_the_zone():
    recipe = PLAIN | {"input": {"time": "t", "time_unit": "s"}, "log": {"timezone": "Europe/Paris"}}
    rows = [{"t": 0, "x": 0}, {"t": 1.5, "x": 0}]
    model = ff.fit(recipe, rows[:1])
    for log in (rows, model.stream().conform(rows)[0]):
        assert model.replay(log).read_all()["end_time"].to_pylist() == [
            utc(1970, 1, 1),
            utc(1970, 1, 1, 0, 0, 1, 500_000),
        ]


def test_a_named_zone_is_applied_once():
    model = timed(timezone="Europe/Paris", time_format="%Y-%m-%d %H:%M:%S %Z")
    cells = [f"2026-10-25 02:30:10 {zone}" for zone in ("UTC", "CEST", "CET", "Asia/Tokyo", "CST")]
    hours = [utc(2026, 10, 25, 2, 30, 10) - timedelta(hours=offset) for offset in (0, 2, 1, 9)]
    assert times_of(model, cells) == [*hours, None]


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%b/%Y:%H:%M:%S %z",
        "%a %b %d %H:%M:%S %Y",
        "%d:%m:%Y %H:%M:%S",
        "%H:%M:%S.%f %d.%m.%y",
        "%Y%m%d%H%M%S",
        "%Y-%m-%d %I:%M %p",
        "%Y-%j %H:%M:%S:%f",
    ],
)
def test_a_format_is_read_as_strptime_reads_it(spelling):
    chance = random.Random(0)
    moments = [utc(2001, 1, 1) + timedelta(microseconds=chance.randrange(10**15)) for _ in range(40)]
    cells = [moment.strftime(spelling) for moment in moments]
    expected = [datetime.strptime(cell, spelling).replace(tzinfo=UTC) for cell in cells]
    assert times_of(timed(time_format=spelling), [*cells, "2026-03-04T10:15Z"]) == [*expected, utc(2026, 3, 4, 10, 15)]


def test_times_without_a_year_are_refused(saved):
    path = saved("t,x\nDec 31 23:59:59,1\nJan 01 00:00:00,2\n")
    for log in ({}, {"time_format": "%b %d %H:%M:%S"}):
        with pytest.raises(ff.DataError, match="has no year"):
            ff.fit(PLAIN | {"input": {"time": "t"}, "log": log}, path)


def test_int96_times_do_not_wrap_or_lose_digits(tmp_path):
    model = ff.fit(PLAIN | {"input": {"time": "t", "keep": "until"}}, {"t": ["2026-01-01"], "x": [0], "until": [None]})
    far = pa.array([datetime(2026, 1, 1), datetime(2700, 1, 1)])
    fine = pa.array([1_773_478_800_000_000_001, 1_773_478_800_000_000_002], pa.timestamp("ns"))

    def replayed(times, rejected):
        table = pa.table({"t": times, "x": [0, 0], "until": far})
        pq.write_table(table, tmp_path / "log.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
        return model.replay(tmp_path / "log.parquet", on_rejected=rejected.append).read_all().combine_chunks()

    rejected = []
    decisions = replayed(fine, rejected)
    assert decisions["end_time"].chunk(0).equals(fine)
    assert decisions["until"].chunk(0).equals(far)
    assert replayed(far, rejected)["end_time"].to_pylist() == [datetime(2026, 1, 1)]
    assert [(each.row, "1696 to 2243" in each.problem) for each in rejected] == [(1, True)]


def test_a_date_in_another_unit_is_refused_only_where_training_had_dates():
    recipe, seconds = PLAIN | {"input": {"time": "t", "time_unit": "ms"}}, {"t": 1_773_478_800, "x": 0.0}
    dated = ff.fit(recipe, {"t": [1_773_478_800_000], "x": [0.0]}).stream()
    assert dated.push_row({"t": 5, "x": 0.0})
    for push, rows in ((dated.push_row, seconds), (dated.push, [seconds]), (dated.advance, seconds["t"])):
        with pytest.raises(ff.DataError, match=r'a date in "s", but input\.time_unit is "ms"'):
            push(rows)
    with pytest.raises(ff.RowError, match=r'row 1 .*a date in "s"'):
        ff.fit(recipe, {"t": [1_773_478_800, 1_773_478_801_000, 1_773_478_802_000], "x": [0, 0, 0]})
    assert ff.fit(recipe, {"t": [20], "x": [0.0]}).stream().push_row(seconds)


def readings(model, log):
    return model.replay(log).read_all()["x"].to_pylist()


def test_what_fit_saw_settles_a_message_and_a_file(saved):
    recipe = PLAIN | {"input": {"time": "t", "keep": "x"}}
    model = ff.load(ff.fit(recipe, saved("t;x\n14/03/2026;1,5\n")).to_bytes())
    (decision,) = model.stream().push_row({"t": "03/04/2026", "x": "1,234"})
    assert (decision.end_time, decision.x) == (datetime(2026, 4, 3), 1.234)
    for row, setting in (({"t": "03/04/2026", "x": "1.234"}, r"log\.decimal"), ({"t": "03/14/2026", "x": 1}, "time")):
        with pytest.raises(ff.RowError, match=setting):
            model.stream().push_row(row)

    left_open = model.replay(saved("t;x\n03/04/2026;1,234\n")).read_all()
    assert (left_open["end_time"][0].as_py(), left_open["x"].to_pylist()) == (datetime(2026, 4, 3), [1.234])


def test_a_setting_is_never_overruled_and_a_new_fit_forgets_what_was_learnt(saved):
    recipe = PLAIN | {"input": {"keep": "x"}}
    model = ff.fit(recipe | {"log": {"decimal": ","}}, saved('x\n"1,5"\n'))
    assert readings(model, saved("x\n1.234\n2.5\n")) == [1234, 2.5]
    refitted = ff.fit(ff.fit(recipe, saved('x\n"1,5"\n')).recipe, {"x": [1.0]})
    with pytest.raises(ff.RowError, match=r"log\.decimal"):
        refitted.stream().push_row({"x": "1,234"})


@pytest.mark.parametrize("sentinel", [-9999.0, -999.9, np.float32(-999.9)])
def test_a_sentinel_is_a_missing_reading_in_training_and_live(sentinel):
    x, recipe = np.array([0, 1, 2, 7, 8, 9], type(sentinel)), PLAIN | {"input": {"label": "y"}}
    gaps = [np.append(x, np.array(gap, x.dtype)) for gap in (sentinel, np.nan)]
    marked, blank = (ff.fit(recipe, {"x": each, "y": list("aaabbba")}) for each in gaps)
    assert marked.replay({"x": gaps[0]}).read_all().to_pylist() == blank.replay({"x": gaps[1]}).read_all().to_pylist()
    stream = blank.stream()
    assert [stream.push_row({"x": each})[0].reason for each in (1, sentinel, sentinel)] == [None, *["no_evidence"] * 2]
    assert stream.stats.missing_readings == 2


@pytest.mark.filterwarnings("ignore:.*lie far from all others")
def test_a_sentinel_among_real_readings_is_one_of_them():
    def missing(training, **log):
        stream = ff.fit(PLAIN | {"log": log}, training).stream()
        return [(stream.push({"x": [each]}), stream.stats.missing_readings)[1] for each in (-999, -9999, 65535)]

    upright, turned = {"x": np.arange(990.0, 1010)}, {"x": np.arange(-1010.0, -990)}
    assert missing(upright) == [1, 2, 2]
    assert missing([upright, {"x": np.arange(9000.0) % 9}, turned]) == [0, 1, 1]
    assert missing(upright, sentinels=[]) == [0, 0, 0]
    assert missing(upright, sentinels=[65535]) == [0, 0, 1]


def test_a_very_low_score_is_no_sentinel():
    recipe = PLAIN | {"frames": {"kind": "numeric", "columns": ["a", "b"]}, "scorer": "precomputed"}
    (decision,) = ff.fit(recipe, {"a": [0.0], "b": [0.0]}).stream().push_row({"a": -9999, "b": -1})
    assert decision.label == "b"


def keyed(key="k", **more):
    return ff.fit(PLAIN | {"input": {"key": key, **more}, "window": "sequence"}, {"k": ["a"], "n": [1], "x": [0.0]})


def test_uuids_come_back_as_uuids_and_their_text_is_the_same_key():
    first, second = uuid.UUID(int=2**127 + 5), uuid.UUID(int=6)
    ids = pa.array([second.bytes, first.bytes, second.bytes], pa.binary(16)).view(pa.uuid())[1:]
    model = keyed(keep="n")
    stream = model.stream()
    stream.push(pa.table({"k": ids, "n": ids, "x": [0, 0]}))
    stream.push_row({"k": first, "n": first, "x": 0})
    stream = model.stream(snapshot=stream.snapshot())
    stream.push([{"k": str(first), "n": second, "x": 0}])
    assert stream.peek(second).key == second
    assert [(each["key"], each["frames"], each["n"]) for each in stream.close(first).to_pylist()] == [
        (first, 3, second)
    ]
    assert stream.conform([{"k": first, "x": 0}])[0]["k"].to_pylist() == [str(first)]
    pairs = keyed(["k", "n"]).replay({"k": ids, "n": [1, 2], "x": [0, 0]}).read_all()
    assert pairs["key"].to_pylist() == [{"k": first, "n": 1}, {"k": second, "n": 2}]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_uuids_are_written_as_their_text(run, name, tmp_path):
    key = uuid.UUID(int=2**127 + 5)
    keyed().save("keyed.ffm")
    pq.write_table(pa.table({"k": pa.array([key.bytes], pa.binary(16)).view(pa.uuid()), "x": [0]}), "ids.parquet")
    run(f"replay keyed.ffm ids.parquet -o {name}")
    assert f'"{key}"' in (tmp_path / name).read_text()


def test_a_key_that_is_not_utf8_is_rejected_by_name():
    model, rejected = keyed(), []
    stream = model.stream(on_rejected=rejected.append)
    stream.push({"k": pa.array([b"a", b"b\xff"]).view(pa.string()), "x": [0, 0]})
    stream.push({"k": pa.array([b"a", b"b\xff"]), "x": [0, 0]})
    stream.push_row({"k": "b\udcff", "x": 0})
    rejected += stream.conform([{"k": b"b\xff", "x": 0}])[1]
    assert ['column "k": expected text in UTF-8' in each.problem for each in rejected] == [True] * 4
    assert [(each["key"], each["frames"]) for each in stream.flush().to_pylist()] == [("a", 2)]


def test_text_does_not_become_another_key_in_a_stream_of_numbers():
    rejected = []
    stream = keyed().stream(on_rejected=rejected.append)
    stream.push({"k": [7], "x": [0]})
    stream.push({"k": ["007", " 7", "x"], "x": [0, 0, 0]})
    assert [each.row for each in rejected] == [0, 2]
    assert (len(stream.close("007")), stream.close(" 7 ")["frames"].to_pylist()) == (0, [2])


def test_advance_reads_its_time_and_keys_as_cells():
    recipe = PLAIN | {"input": {"key": "k", "time": "t"}, "log": {"timezone": "Europe/Paris"}}
    row = {"k": "a", "t": "14.07.2026 12:00:10", "x": 0}
    stream = ff.fit(recipe | {"window": {"kind": "sliding", "size": "1m"}}, [row]).stream()
    stream.push_row(row)
    assert not stream.advance("14.07.2026 12:00:59", " a")
    assert stream.advance(datetime(2026, 7, 14, 12, 1), "a ")["end_time"].to_pylist() == [utc(2026, 7, 14, 10, 1)]


def test_a_field_is_found_however_each_row_spells_it(saved):
    recipe = PLAIN | {"input": {"keep": "acc.x"}, "frames": {"kind": "numeric", "columns": ["acc.x", "gyro_z"]}}
    rows = [{"acc.x": 1.0, "gyro_z": 1.0}, {"acc": {"x": 2.0}, "Gyro Z": 2.0}, {"ACC": {"X": 3.0}, "gyro-z": 3.0}]
    model = ff.fit(recipe, rows)
    expected = model.replay({"acc.x": [1.0, 2.0, 3.0], "gyro_z": [1.0, 2.0, 3.0]}).read_all().to_pylist()
    stream = model.stream()
    assert [stream.push_row(row)[0].to_dict() for row in rows] == expected
    assert (
        model.replay(saved("".join(json.dumps(row) + "\n" for row in rows), "log.jsonl")).read_all().to_pylist()
        == expected
    )
    assert (
        model.replay(pa.table({"acc": [{"x": x} for x in (1.0, 2.0, 3.0)], "gyro_z": [1, 2, 3]})).read_all().to_pylist()
        == expected
    )
    with pytest.raises(ff.DataError, match='no column "gyro_z"'):
        stream.push([{"acc.x": 1.0, "gyro": 1.0}])


def test_a_field_that_changes_its_case_late_in_a_file_is_not_lost(saved):
    model = ff.fit(PLAIN | {"input": {"keep": "x"}}, {"x": [0.0]})
    assert readings(model, saved('{"x":1}\n' * 1500 + '{"X":2}\n{}\n', "log.jsonl"))[-3:] == [1, 2, None]


def outcomes(model, cells, saved, **options):
    """By each way in, the readings that are taken and the rows that are rejected."""
    rows = [{"x": cell} for cell in cells]
    logs = {
        "dicts": rows,
        "csv": saved("x;y\n" + "".join(f"{cell};0\n" for cell in cells)),
        "jsonl": saved("".join(json.dumps(row) + "\n" for row in rows), "log.jsonl"),
    }
    found = {}
    for way, log in logs.items():
        rejected = []
        taken = model.replay(log, on_rejected=rejected.append, **options).read_all()["x"].to_pylist()
        assert all("log.decimal" in each.problem for each in rejected)
        found[way] = taken, [each.row for each in rejected]
    stream = model.stream(on_rejected=lambda _: None, **options)
    singly = [stream.push_row(row) for row in rows]
    found["push_row"] = [each[0].x for each in singly if each], [row for row, each in enumerate(singly) if not each]
    return found


@pytest.mark.parametrize(
    ("trained_on", "cells", "log", "expected"),
    [
        (1.5, [5, "1,234"], None, ([5], [1])),
        (1.5, ["0,5", "1.234,5"], None, ([0.5, 1234.5], [])),
        (1.5, ["0,5", "1,234", "1.234"], {"decimal": ","}, ([0.5, 1.234, 1234], [])),
        ("1.5", [15, "1,234"], None, ([15], [1])),
        ("1,5", ["0,5", "1,234"], None, ([0.5, 1.234], [])),
        ("1,234.5", [0.5, "1,234"], None, ([0.5, 1234], [])),
    ],
)
def test_the_model_or_a_setting_settles_a_two_way_number_by_every_way_in(trained_on, cells, log, expected, saved):
    model = ff.fit(PLAIN | {"input": {"keep": "x"}}, {"x": [trained_on]})
    found = outcomes(model, cells, saved, log=log)
    assert found == dict.fromkeys(found, expected)


@pytest.mark.parametrize(
    ("trained_on", "cells", "expected"),
    [
        (1.5, ["0,5", "1,234"], [0.5, 1.234]),
        (1.5, ["0,5", "1.234"], [0.5, 1234]),
        ("1,234.5", ["0,5", "1,234"], [0.5, 1.234]),
        ("1,5", ["0.5", "1,234"], [0.5, 1234]),
    ],
)
def test_a_file_that_shows_another_spelling_is_read_by_it(trained_on, cells, expected, saved):
    model = ff.fit(PLAIN | {"input": {"keep": "x"}}, {"x": [trained_on]})
    assert (
        model.replay(saved("x;y\n" + "".join(f"{cell};0\n" for cell in cells))).read_all()["x"].to_pylist() == expected
    )


def test_a_two_way_date_that_nothing_settles_is_rejected(saved):
    model = ff.fit(PLAIN | {"input": {"time": "t"}}, {"t": [datetime(2026, 3, 14)], "x": [0.0]})
    shown = model.replay(saved("t,x\n03/04/2026,0\n03/14/2026,0\n")).read_all()
    assert [time.day for time in shown["end_time"].to_pylist()] == [4, 14]
    log = saved("t,x\n03/04/2026,0\n03/11/2026,0\n")
    with pytest.raises(ff.RowError, match=r"log\.csv, row 1\b.*log\.time_format"):
        model.replay(log)
    settled = model.replay(log, log={"time_format": "%m/%d/%Y"}).read_all()
    assert [time.day for time in settled["end_time"].to_pylist()] == [4, 11]


def test_a_key_is_the_same_alone_in_a_batch_as_among_others():
    model = ff.fit(PLAIN | {"input": {"key": "k"}}, {"k": ["a"], "x": [0.0]})
    keys = pa.array([b"a", b" a", "e\u0301".encode(), b"", None, b"\xff"]).view(pa.string())
    batch = pa.record_batch({"k": keys, "x": [0.0] * len(keys)})
    for batches in ([batch], [batch[row : row + 1] for row in range(len(batch))]):
        rejected = []
        stream = model.stream(on_rejected=rejected.append)
        assert [key for each in batches for key in stream.push(each)["key"].to_pylist()] == ["a", "a", "é"]
        assert [each.cause for each in rejected] == ["no_key", "no_key", "bad_value"]
