"""The recipes that `init` drafts for logs that could mislead it."""

import tomllib
from datetime import datetime, timedelta

import numpy as np
import pytest

import framefold as ff
from framefold.training.drafting import draft

START = datetime(2026, 3, 14, 9)
X = np.random.default_rng(0).normal(np.arange(120) // 40 * 5).round(2)
LABELS = np.repeat(["sit", "walk", "run"], 40)


@pytest.fixture
def saved(tmp_path):
    def save(columns, header=True):
        lines = [columns] * header + list(zip(*columns.values(), strict=True))
        (tmp_path / "log.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
        return tmp_path / "log.csv"

    return save


def drafted(path):
    return tomllib.loads(draft(path))


@pytest.mark.parametrize(
    "times",
    [
        np.arange(120) % 40 / 50,
        (np.arange(120) * 25 + 15) % 1000,
        np.arange(120) % 40 * 20 + np.repeat([500, 300, 350], 40),
        [START + timedelta(minutes=int(row % 40) + 20 * (row // 40)) for row in range(120)],
    ],
    ids=["restarts", "wraps", "restarts anywhere", "is put back"],
)
def test_recordings_are_not_shuffled_when_their_clock(times, saved):
    path = saved({"time": times, "x": X, "label": LABELS})
    recipe = drafted(path)
    assert "lateness" not in recipe["window"]
    window = {"kind": "sequence", "reset": recipe["window"]["reset"]}
    decisions = ff.fit(recipe, path).replay(path, window=window).read_all()
    assert (decisions["label"].to_pylist(), decisions["frames"].to_pylist()) == (["sit", "walk", "run"], [40] * 3)


@pytest.mark.parametrize(
    "order", [np.arange(120) ^ 1, np.r_[0:50, 60:70, 50:60, 70:120]], ids=["jitter", "a late batch"]
)
def test_late_rows_are_not_taken_for_a_restart(order, saved):
    window = drafted(saved({"time": order, "x": X[order], "label": LABELS[order]}))["window"]
    assert "reset" not in window
    assert window["lateness"] == f"{(np.maximum.accumulate(order) - order).max()}s"


@pytest.mark.parametrize("rows", [[0], [50], [50, 51], range(50, 70), [30, 90]])
@pytest.mark.parametrize(("swapped", "lateness"), [([], None), ([100, 101], "1s")])
def test_times_in_the_future_need_no_lateness(rows, swapped, lateness, saved):
    times = 1_773_478_800 + np.arange(120)
    times[list(rows)] += 10**8
    times[swapped] = times[swapped[::-1]]
    assert drafted(saved({"time": times, "x": X, "label": LABELS}))["window"].get("lateness") == lateness


@pytest.mark.parametrize(
    ("name", "first", "step", "unit"),
    [
        ("time", 1_773_478_800, 1, "s"),
        ("time", 1_773_478_800_000, 20, "ms"),
        ("time", 0, 20, "ms"),
        ("time", 0, 0.02, "s"),
        ("timestamp", 49_105_962_326_000, 50_000_000, "ns"),
        ("micros", 0, 500, "us"),
        ("Time (s)", 0, 30, "s"),
    ],
)
def test_the_unit_of_bare_times(name, first, step, unit, saved):
    given = drafted(saved({name: first + step * np.arange(120), "x": X, "label": LABELS}))["input"]
    assert (given["time"], given["time_unit"]) == (name, unit)


def test_a_date_without_its_marks_is_no_count(saved):
    times = [START + timedelta(seconds=second) for second in range(120)]
    path = saved({"time": [f"{time:%Y%m%d%H%M%S}" for time in times], "x": X, "label": LABELS})
    assert ff.fit(drafted(path), path).replay(path, window={"kind": "row"}).read_all()["end_time"].to_pylist() == times


def test_a_date_is_not_taken_for_the_time_beside_it(saved):
    clocks = [f"{START + timedelta(seconds=second):%H:%M:%S}" for second in range(120)]
    path = saved({"Date": [f"{START:%m/%d/%Y}"] * 120, "Time": clocks, "x": X, "label": LABELS})
    decisions = ff.fit(drafted(path), path).replay(path, window={"kind": "row"}).read_all()
    assert decisions["end_time"].to_pylist() == [START + timedelta(seconds=second) for second in range(120)]


@pytest.mark.parametrize(("labels", "is_told"), [(["läuft", "gestört"], True), (["runs", "stuck"], False)])
def test_a_code_page_is_named_if_the_recipe_reads_its_letters(labels, is_told, tmp_path):
    lines = [f"{np.sin(row):.3f},{labels[row // 50 % 2]},Süd\n" for row in range(400)]
    (tmp_path / "log.csv").write_text("x,label,remark\n" + "".join(lines), "cp1252")
    assert ("log.encoding" in draft(tmp_path / "log.csv")) == is_told
    assert labels[0] in draft(tmp_path / "log.csv", log={"encoding": "cp1252"})


def test_a_row_of_numbers_is_not_taken_for_a_header(saved):
    path = saved({"x": X, "y": X[::-1], "label": np.arange(120) // 40}, header=False)
    assert ff.fit(drafted(path), path).training.rows == 120


def test_stray_words_do_not_make_numbers_categories(saved):
    path = saved({"x": ["unavailable" if row % 10 == 3 else x for row, x in enumerate(X)], "label": LABELS})
    recipe = drafted(path)
    assert recipe["frames"]["kind"] == "filters"
    assert ff.fit(recipe, path).training.rows == 120
    path = saved({"x": ["fault" if row % 10 == 3 else x for row, x in enumerate(X)], "label": LABELS})
    assert drafted(path)["log"] == {"missing": ["fault"]}
    assert ff.fit(drafted(path), path).training.rows == 120


def test_a_second_annotation_is_neither_the_label_nor_a_feature(saved):
    flags = {"anomaly": (np.arange(120) >= 60) * 1.0, "changepoint": (np.arange(120) == 60) * 1.0}
    recipe = drafted(saved({"x": X, **flags}))
    assert (recipe["input"]["label"], recipe["frames"]["columns"]) == ("anomaly", ["x"])


@pytest.mark.parametrize("has_holes", [False, True])
@pytest.mark.filterwarnings("ignore:.*hardly hear")
def test_unlabelled_readings_get_an_alarm_that_works(has_holes, saved):
    x, y = np.random.default_rng(0).normal(size=(2, 800)).round(2)
    y[:500] = np.nan if has_holes else y[:500]
    times = [START + timedelta(minutes=2 * row) for row in range(800)]
    path = saved({"time": times, "x": x, "y": y})
    assert "e+" not in draft(path)
    recipe = drafted(path)
    assert [rule["kind"] for rule in recipe["decision"]["rules"]] == ["alarm"]
    later = {"time": times, "x": x + 4 * (np.arange(800) // 200 == 1), "y": y}
    alarms = ff.fit(recipe, path).replay(later).read_all()["alarm"].to_numpy(zero_copy_only=False)
    assert alarms[:22].mean() < 0.3
    assert alarms[27:48].all()


@pytest.mark.parametrize("flags", [(False, True), (0, 1)])
@pytest.mark.parametrize("name", ["is_spam", "needs_review"])
def test_the_label_of_a_chat_is_its_flag_and_not_its_author(name, flags, saved):
    rows = range(120)
    chat = {
        "author": [f"user{row % 7}" for row in rows],
        "created_at": [START + timedelta(minutes=row) for row in rows],
        "content": [f"see you at gate {row}" for row in rows],
    }
    assert drafted(saved(chat | {name: [flags[row % 3 == 0] for row in rows]}))["input"]["label"] == name
    assert drafted(saved(chat))["input"]["label"] == "author"
