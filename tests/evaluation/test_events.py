import json
import subprocess
import sys
from collections import Counter
from datetime import UTC, date, datetime
from itertools import groupby, product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scripted import log_of, scripted
from walks import fitted, walk

import framefold as ff
from framefold.evaluation.events.tidying import likeliest_labels
from framefold.testing.samples import sensor_log, sensor_model, text_model

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
WINDOWS = [
    {"kind": "row"},
    {"kind": "sliding", "size": 4},
    {"kind": "sliding", "size": 6, "hop": 2},
    {"kind": "sliding", "size": 6, "hop": 2, "min_size": 2},
    {"kind": "sliding", "size": "4s"},
    {"kind": "sliding", "size": "6s", "hop": "2s"},
]


def listed(table, *names):
    """Each row's values, with times as seconds."""
    rows = [[row[name] for name in names] for row in table.to_pylist()]
    since = datetime(1970, 1, 1)
    return [tuple((v - since).total_seconds() if isinstance(v, datetime) else v for v in row) for row in rows]


@pytest.mark.parametrize(("window", "max_gap"), list(product(WINDOWS, [None, "10s"])), ids=str)
def test_time_is_counted_once_and_silences_not_at_all(window, max_gap):
    seconds = np.r_[0:80, 1000:1080]
    log = pa.concat_tables([log_of("a" * 40 + "b" * 80 + "a" * 40, seconds), log_of("c" * 30, key="other")])
    events = scripted().events(log.sort_by("time"), window=window | {"max_gap": max_gap})
    found = listed(events.stretches, "key", "label", "start_time", "end_time")
    expected = [("k", "a", 0, 40), ("k", "b", 40, 80), ("k", "b", 1000, 1040), ("k", "a", 1040, 1080)]
    assert found == [*expected, ("other", "c", 0, 30)]
    totals = listed(events.totals(["key", "label"]), "key", "label", "seconds", "stretches")
    assert totals == [("k", "a", 80, 2), ("k", "b", 80, 2), ("other", "c", 30, 1)]
    assert events.note == "Silences of 920.0 s in all belong to no stretch."


@pytest.mark.parametrize(("window", "max_gap"), list(product(WINDOWS, [None, "10s"])), ids=str)
def test_silences_anywhere_leave_the_time_of_the_rows(window, max_gap):
    random = np.random.default_rng(3)
    steps = np.ones(400)
    steps[[41, 97, 150, 222, 301, 353]] = random.integers(30, 5000, 6)
    events = scripted().events(log_of("a" * 400, steps.cumsum()), window=window | {"max_gap": max_gap})
    assert events.totals([]).to_pylist() == [{"seconds": 400, "stretches": 7}]


def test_uneven_rows_have_no_silences():
    seconds = np.random.default_rng(0).exponential(size=2000).cumsum()
    events = scripted().events(log_of("a" * 2000, seconds), window={"kind": "sliding", "size": 16, "hop": 8})
    assert events.stretches["seconds"].to_pylist() == [pytest.approx(seconds[-1] - seconds[0], abs=2)]


@pytest.mark.parametrize(
    ("zone", "first", "hours"),
    [
        (None, datetime(2026, 3, 28, 22), [2, 24, 24]),
        ("Europe/Paris", datetime(2026, 3, 28, 22), [1, 23, 24, 2]),
        ("Europe/Paris", datetime(2040, 10, 27, 21), [1, 25, 24]),
        ("America/Sao_Paulo", datetime(2018, 11, 4, 2), [1, 23, 24, 2]),  # a day with no midnight
        ("+05:30", datetime(2026, 3, 28, 18), [0.5, 24, 24, 1.5]),
    ],
)
def test_days_are_those_of_the_time_zone(zone, first, hours):
    log = log_of("a" * 300, 600 * np.arange(300), start=first.replace(tzinfo=UTC).timestamp())
    events = scripted().events(log, timezone=zone)
    totals = events.totals()
    assert totals.column_names == ["key", "label", "day", "seconds", "stretches"]
    assert totals["seconds"].to_pylist() == [3600 * each for each in hours]
    assert totals["day"][0].as_py() == date(first.year, first.month, first.day - (zone == "America/Sao_Paulo"))
    assert events.stretches["start_time"].type.tz == zone


def test_a_log_of_local_times_has_its_own_days():
    log = log_of("a" * 12, 600 * np.arange(12), start=datetime(2026, 7, 1, 23, tzinfo=UTC).timestamp())
    log = log.set_column(1, "time", log["time"].cast(pa.string()))
    events = scripted().events(log, log={"timezone": "Asia/Tokyo"})
    assert listed(events.totals("day"), "day", "seconds") == [(date(2026, 7, 1), 3600), (date(2026, 7, 2), 3600)]


def test_short_stretches_join_the_one_before_as_the_rule_has_it():
    log, expected = log_of("cbaaaabbaaa-bbbbbca"), [("a", 0, 12), ("b", 12, 19)]
    for options in ({"least": 3}, {"least": "3s"}, {"decision": {"changes": {"least": 3}}}):
        assert listed(scripted().events(log, **options).stretches, "label", "start_row", "end_row") == expected
    assert listed(scripted().events(log_of("a--b")).stretches, "label", "reason")[1] == (None, "no_evidence")


def test_an_alarm_is_one_stretch_across_labels_and_silences():
    events = scripted(siren=True).events(log_of("aaAABBbbbBb", np.r_[0:5, 9000:9006]), least=2)
    assert listed(events.alarms, "start_time", "end_time", "seconds", "anomaly") == [
        (2, 9001, 4, 6),
        (9004, 9005, 1, 10),
    ]
    assert listed(events.totals("alarm"), "alarm", "seconds") == [(False, 6), (True, 5)]


def test_without_times_it_counts_rows_and_totals_by_kept_columns():
    events = scripted(time=None, keep=("loud",)).events(log_of("aaabB"))
    assert listed(events.stretches, "label", "rows") == [("a", 3), ("b", 2)]
    assert listed(events.totals("loud"), "loud", "rows") == [(0, 4), (5, 1)]
    with pytest.raises(ff.RecipeError, match='no "day"'):
        events.totals("day")


def test_windows_of_frames_give_stretches_of_frames():
    text = "see you at lunch " * 3 + "win a cash prize " * 3
    window = {"kind": "sliding", "unit": "frames", "size": 3, "hop": 1}
    found = text_model().events([{"text": text}], window=window).stretches
    assert listed(found, "label", "start_frame", "end_frame") == [("ham", 0, 12), ("spam", 12, 24)]


@pytest.mark.parametrize("letters", ["", "a"])
def test_the_shortest_logs(letters):
    events = scripted(siren=True).events(log_of("ab")[: len(letters)], least=2, tidy=True)
    assert len(events.stretches) == len(events.totals()) == len(letters)
    assert not len(events.alarms)


@pytest.mark.parametrize("options", [{"least": "soon"}, {"least": 0}, {"timezone": "Mars/Olympus"}])
def test_bad_settings_are_refused_before_the_log_is_read(options):
    with pytest.raises(ff.RecipeError, match=f"^{next(iter(options))}: "):
        scripted().events("absent.csv", **options)


def test_viterbi_finds_the_best_of_all_paths():
    random = np.random.default_rng(0)
    for probabilities in random.dirichlet([0.5] * 3, (20, 6)):
        evidence = np.log(probabilities + 1e-3)
        paths = product(range(3), repeat=6)
        best = max(paths, key=lambda path: evidence[range(6), path].sum() - 1.5 * len(list(groupby(path))))
        assert tuple(likeliest_labels(probabilities, probabilities.argmax(axis=1), np.arange(6) == 0, 1.0)) == best


def test_tidying_is_nearer_the_truth_and_says_what_it_did():
    model, log = fitted(), walk(6, 600, seed=9)
    raw, tidied = model.events(log), model.events(log, tidy=True)

    def accuracy(events):
        lengths = np.subtract(events.stretches["end_row"], events.stretches["start_row"])
        return np.mean(np.repeat(events.stretches["label"].to_pylist(), lengths) == log["label"].to_numpy())

    assert accuracy(tidied) > accuracy(raw) and len(tidied.stretches) < len(raw.stretches)
    assert tidied.tidied and "later windows" in tidied.note and not raw.note


def test_the_command(run):
    events = ff.load("model.ffm").events("test.parquet", least="5s", tidy=True)
    outcome = run("events model.ffm test.parquet --least 5s --tidy -o events.parquet")
    assert pq.read_table("events.parquet").equals(events.stretches) and "later windows" in outcome.err
    totals = map(json.loads, run("events model.ffm test.parquet --least 5s --tidy --by label").out.splitlines())
    expected = Counter()
    for label, seconds in listed(events.stretches, "label", "seconds"):
        expected[label] += seconds
    assert {each["label"]: each["seconds"] for each in totals} == pytest.approx(expected)
    assert "duration" in run("events model.ffm test.parquet --totals --format table").out
    assert "raises no alarms" in run("events model.ffm test.parquet --alarms", code=1).err


def uneven_log(offset):
    """Times in nanoseconds. Some rows are lost, so that an edge between windows falls on no round time."""
    seconds = np.flatnonzero(np.arange(200) % 7 != 3)
    level = (seconds // 30 % 2).astype(float)
    readings = level + np.random.default_rng(0).normal(0, 0.1, len(level))
    return pa.table({"time": pa.array(seconds * 10**9 + offset, pa.timestamp("ns")), "x": readings, "label": level})


UNEVEN = {
    "input": {"time": "time", "label": "label"},
    "frames": {"kind": "numeric", "columns": ["x"]},
    "window": {"kind": "sliding", "size": 16, "hop": 8},
}


def test_edges_have_no_nanoseconds_unless_the_log_has():
    stretches = ff.fit(UNEVEN, uneven_log(0)).events(uneven_log(0)).stretches
    edges = stretches["start_time"].cast(pa.int64()).to_numpy()
    assert (edges % 10**6).any()
    assert not (edges % 1000).any()


def test_the_table_shows_times_with_nanoseconds_without_pandas(tmp_path):
    pq.write_table(uneven_log(123), tmp_path / "log.parquet")
    ff.fit(UNEVEN, uneven_log(123)).save(tmp_path / "model.ffm")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "framefold", "events", "model.ffm", "log.parquet", "--format", "table"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "1970-01-01 00:00:00.000" in shown


def test_a_model_without_the_rule_does_not_seem_to_have_had_no_alarm():
    with pytest.raises(ff.RecipeError, match="raises no alarms"):
        _ = sensor_model().events(sensor_log("e")).alarms
