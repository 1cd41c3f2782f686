"""Drafts for whole exports, each of which must fit and replay as it is."""

import json
import tomllib
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from phone_exports import STEPS_A_SECOND, jittered, motion, save, sensor_logger

import framefold as ff
from framefold.replaying import Replay, compare
from framefold.training.drafting import Wishes, draft

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")

START = datetime(2026, 3, 14, 9)
ACTIVITIES = sorted(STEPS_A_SECOND)


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def worked(log, wishes=Wishes()):  # noqa: B008
    """The draft, its model and the model's decisions on the same log."""
    recipe = tomllib.loads(draft(log, wishes))
    model = ff.fit(recipe, log)
    decisions = model.replay(log).read_all()
    assert decisions["label"].null_count < 0.2 * len(decisions)
    return recipe, model, decisions


def kinds(recipe):
    return [transform["kind"] for transform in recipe.get("transforms", [])]


def take(path, activity, random, seconds=None, header="time,x,y,z"):
    seconds = np.arange(400) / 50 if seconds is None else seconds
    save(path, header, np.column_stack([seconds, motion(activity, seconds, random)]).tolist())


@pytest.mark.parametrize(
    "path",
    [
        "data/{activity}/take{n}.csv",
        "data/{activity}_{n}.csv",
        "data/subject{n}/{activity}.csv",
        "data/subject{n}_{activity}_01.csv",
        "data/training/{activity}.{n}f3k9a.csv",
        "data/{activity}-2026-03-1{n}_09-00-00/Raw Data.csv",
        "data/{activity}/2026-03-1{n}/Raw Data.csv",
    ],
)
def test_the_class_is_found_in_a_path(path, random):
    for activity in ACTIVITIES:
        for n in range(2):
            take(path.format(activity=activity, n=n), activity, random)
    recipe, model, decisions = worked("data")
    assert model.classes == ACTIVITIES
    assert all(each["label"] in each["key"] for each in decisions.to_pylist() if each["complete"])
    assert (recipe["frames"]["kind"], recipe["window"]["kind"], kinds(recipe)) == ("filters", "sliding", [])


@pytest.mark.parametrize("path", ["data/2026-03-1{n}/log.csv", "data/take{n}.csv", "data/subject{n}/a.csv"])
def test_dates_and_numbers_in_paths_are_no_classes(path, random):
    for n in range(3):
        take(path.format(n=n), "walking", random)
    recipe, _, _ = worked("data")
    assert "label" not in recipe["input"] and recipe["input"]["key"] == "recording"


def test_files_that_follow_one_another_are_one_stream(random):
    for n in range(3):
        take(f"data/part{n}.csv", "walking", random, 8 * n + np.arange(400) / 50)
    assert "key" not in worked("data")[0]["input"]


def test_wishes_overrule_guesses(random):
    for activity in ACTIVITIES:
        for person in ("ada", "bo"):
            take(f"data/{activity}/{person}.csv", activity, random)
    assert worked("data", Wishes(label="file_name"))[1].classes == ["ada", "bo"]
    assert "label" not in worked("data", Wishes(no_label=True))[0]["input"]


def test_notes_beside_recordings_are_passed_over(random):
    header = '"Time (s)","Acceleration x (m/s^2)","Acceleration y (m/s^2)","Acceleration z (m/s^2)"'
    for activity in ACTIVITIES:
        take(f"data/{activity}/Raw Data.csv", activity, random, header=header)
        save(f"data/{activity}/meta/device.csv", "property,value", [("version", "1.1"), ("brand", "none")])
        save(f"data/{activity}/meta/time.csv", "event,experiment time", [("START", 0.0), ("PAUSE", 8.0)])
    _, model, _ = worked("data")
    assert (model.classes, model.training.rows) == (ACTIVITIES, 1200)


def test_a_file_for_each_sensor_is_merged():
    for activity in ACTIVITIES:
        for n in range(2):
            sensor_logger(Path(f"data/{activity}-2026-03-1{n}_09-00-00"), activity, n, length=10)
    recipe, model, _ = worked("data")
    assert sorted(recipe["frames"]["columns"]) == [
        f"{s}.{axis}" for s in ("Accelerometer", "Gyroscope") for axis in "xyz"
    ]
    assert (recipe["transforms"][0]["rate"], model.evaluate("data").accuracy) == (50, 1)


def test_the_reason_to_resample_is_true_of_channels_that_share_their_times(random):
    rows = [(n / 50, random.normal(), random.normal() if n % 4 else "") for n in range(2000)]
    save("log.csv", "time,x,y", rows)
    assert 'kind = "resample" # many rows lack some channels' in draft("log.csv")


def test_a_draft_says_that_a_date_is_joined_with_its_time_of_day(random):
    times = [START + timedelta(minutes=n) for n in range(2000)]
    columns = {"date": [each.date() for each in times], "clock": [each.time() for each in times]}
    pq.write_table(pa.table(columns | {"x": random.normal(size=2000)}), "log.parquet")
    assert 'time = "date" # joined with the column "clock"' in draft("log.parquet")
    assert worked("log.parquet")[2]["start_time"][0].as_py() == START


def test_assets_that_follow_one_another_are_keys(random):
    save("log.csv", "time,Asset,x", [(n, f"pump-{n // 100}", random.normal()) for n in range(400)])
    assert tomllib.loads(draft("log.csv"))["input"]["key"] == "Asset"


def test_edge_impulse_samples(random):
    for activity in ACTIVITIES:
        for n in range(2):
            values = motion(activity, np.arange(600) / 60, random).tolist()
            sensors = [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"]
            payload = {"device_name": f"phone{n}", "interval_ms": 1000 / 60, "sensors": sensors, "values": values}
            Path(f"{activity}.{n}ab.json").write_text(json.dumps({"protected": {"ver": "v1"}, "payload": payload}))
    recipe, model, _ = worked(".")
    assert (model.classes, recipe["frames"]["columns"]) == (ACTIVITIES, ["accX", "accY", "accZ"])
    assert (recipe["input"]["key"], recipe["input"]["time_unit"]) == ("recording", "ms")


@pytest.mark.parametrize("how", ["jitter", "two rates"])
def test_uneven_rows_are_resampled(how, random):
    for activity in ACTIVITIES:
        for rate in (50, 50 if how == "jitter" else 100):
            seconds = jittered(rate, 8, random) if how == "jitter" else np.arange(8 * rate) / rate
            take(f"data/{activity}/{rate}-{random.integers(999)}.csv", activity, random, seconds)
    assert worked("data")[0]["transforms"] == [{"kind": "resample", "rate": 50}]


def test_rows_stamped_in_bunches_keep_every_reading(random):
    rows = [(START + timedelta(seconds=row // 50), *axes) for row, axes in enumerate(random.normal(size=(1500, 2)))]
    save("log.csv", "time,x,y", rows)
    assert worked("log.csv")[1].training.rows == 1500


def test_no_window_spans_a_gap(random):
    take("log.csv", "walking", random, np.r_[0:1000, 4000:5000] / 50)
    recipe, _, decisions = worked("log.csv")
    assert "max_gap" in recipe["window"]
    assert max(np.subtract(decisions["end_seconds"], decisions["start_seconds"])) < 3


def test_channels_in_separate_rows(random):
    rows = []
    for place, activity in enumerate(ACTIVITIES):
        fast, slow = 20 * place + jittered(50, 20, random), 20 * place + jittered(26, 20, random)
        rows += [(time, x, "", activity) for time, x in zip(fast, motion(activity, fast, random)[:, 0], strict=True)]
        rows += [(time, "", x, activity) for time, x in zip(slow, motion(activity, slow, random)[:, 0], strict=True)]
    save("log.csv", "time,acc,gyro,label", sorted(rows, key=lambda row: row[0]))
    recipe, model, _ = worked("log.csv")
    assert kinds(recipe) == ["resample"] and model.evaluate("log.csv").accuracy > 0.9


def test_long_rows_that_come_a_sensor_at_a_time(random):
    rows = [
        ("", "_result", table, f"{START + timedelta(seconds=10 * row):%FT%TZ}", round(random.normal(9), 2), field, host)
        for table, (host, field) in enumerate(
            (host, field) for host in ("north", "south") for field in ("amps", "temp")
        )
        for row in range(100)
    ]
    save("log.csv", ",result,table,_time,_value,_field,host", rows)
    recipe, model, _ = worked("log.csv")
    assert recipe["input"] == {"key": "host", "time": "_time"}
    assert recipe["log"]["sort"] and "lateness" not in recipe["window"]
    assert (kinds(recipe), recipe["frames"]["columns"], model.training.rows) == (["pivot"], ["amps", "temp"], 200)


def test_rows_that_each_have_the_axes_of_one_sensor(random):
    for activity in ACTIVITIES:
        rows = [{"sensor": "Battery", "time": "1773478800000000000", "batteryLevel": "0.5"}]
        for sensor in ("Accelerometer", "Gyroscope", "Magnetometer"):
            seconds = jittered(50, 12, random)
            for second, axes in zip(seconds, motion(activity, seconds, random), strict=True):
                time = 1_773_478_801 * 10**9 + int(second * 1e9)
                rows.append({"sensor": sensor, "time": str(time), **dict(zip("zyx", map(str, axes), strict=True))})
        Path(f"{activity}.json").write_text(json.dumps([*rows, {"sensor": "Metadata", "device name": "phone"}]))
    recipe, model, _ = worked(".")
    assert (kinds(recipe), recipe["input"]["key"]) == (["pivot", "resample"], "recording")
    assert recipe["frames"]["columns"] == [f"{s}.{axis}" for s in ("Accelerometer", "Gyroscope") for axis in "zyx"]
    assert model.evaluate(".").accuracy > 0.9


def test_sensors_that_report_changes(random):
    def history(entity, count, state):
        times = np.sort(random.uniform(0, 36_000, count))
        return [(entity, state(), f"{START + timedelta(seconds=time):%FT%T.%fZ}") for time in times]

    rows = history("sensor.power", 600, lambda: "unavailable" if random.random() < 0.02 else random.integers(90, 200))
    rows += history("sensor.warmth", 60, lambda: round(random.normal(20), 1))
    rows += history("switch.lamp", 20, lambda: random.choice(["on", "off"]))
    save("log.csv", "entity_id,state,last_changed", rows)
    recipe, _, _ = worked("log.csv")
    assert (kinds(recipe), recipe["frames"]["columns"]) == (["pivot", "resample"], ["sensor.power", "sensor.warmth"])


def test_no_header_and_a_clock_that_jumps_about(random):
    rows = []
    for user in (33, 7):
        for activity in ACTIVITIES:
            times = int(random.integers(10**12, 10**13)) + 50_000_000 * np.arange(600)
            times[300:305] = 0
            axes = motion(activity, np.arange(600) / 20, random)
            rows += [(user, activity, time, x, y, f"{z};") for time, (x, y, z) in zip(times, axes, strict=True)]
    save("log.txt", "", rows)
    recipe, model, _ = worked("log.txt")
    assert [recipe["input"][role] for role in ("key", "label", "time")] == ["column_1", "column_2", "column_3"]
    assert (model.classes, model.training.rows) == (ACTIVITIES, 3600)


def test_no_header_numbered_classes_and_a_slow_channel(random):
    for subject in (101, 102):
        axes = np.concatenate([motion(activity, np.arange(1500) / 100, random) for activity in ACTIVITIES])
        pulses = ["NaN" if row % 11 else random.integers(60, 120) for row in range(4500)]
        rows = [(f"{8 + row / 100:.2f}", row // 1500, pulses[row], *axes[row]) for row in range(4500)]
        save(f"data/subject{subject}.dat", "", rows, " ")
    recipe, model, _ = worked("data")
    assert (recipe["input"]["label"], recipe["transforms"][0]["hold"]) == ("column_2", ["column_3"])
    assert model.evaluate("data").accuracy > 0.9


def test_counters_and_leaks_are_no_features(random):
    row = np.arange(1200)
    columns = {"x": random.normal(size=1200), "wrapping": row % 256, "total": row // 7, "lat": random.normal(size=1200)}
    columns |= {"phase": row // 200, "setting": row // 400 * 0.5, "label": np.array(ACTIVITIES)[row // 400]}
    save("log.csv", ",".join(columns), zip(*columns.values(), strict=True))
    assert worked("log.csv")[0]["frames"]["columns"] == ["x"]


@pytest.mark.parametrize("step", [timedelta(minutes=1), timedelta(milliseconds=20)])
def test_newest_rows_first_are_sorted_and_no_live_decision_waits(step, random):
    rows = [(f"{START - row * step:%F %T.%f}", random.normal()) for row in range(300)]
    save("log.csv", "time,x", rows)
    recipe, model, decisions = worked("log.csv")
    assert (recipe["log"], model.training.rows) == ({"sort": True}, 300)
    live = model.stream().push([{"time": time, "x": x} for time, x in reversed(rows)])
    assert live["end_time"].to_pylist() == decisions.filter(decisions["complete"])["end_time"].to_pylist() != []
    assert Replay().run(model, ["log.csv"], "decisions.csv").decisions == len(decisions)
    assert compare(model, model, ["log.csv"]).windows == len(decisions)


def test_a_folder_of_documents_for_each_class():
    for kind, line in (("fine", "valve {} opened in good time"), ("stuck", "motor {} stalled, and is hot")):
        save(f"data/{kind}/app.log", "", [[line.format(row)] for row in range(30)])
    assert worked("data")[2]["label"].to_pylist() == ["fine"] * 30 + ["stuck"] * 30


def test_sensors_files_that_are_each_named_are_read_once():
    for activity in ACTIVITIES:
        sensor_logger(Path("data", activity), activity, 0, length=10)
    recipe, model, decisions = worked(sorted(map(str, Path("data").glob("*/*.csv"))))
    assert recipe["log"]["sensors"] == ["Accelerometer", "Gyroscope"]
    assert decisions.equals(model.replay("data").read_all())
    Path("data/walking/Gyroscope.csv").unlink()
    with pytest.raises(ff.FileError, match=r"walking/Gyroscope\.csv"):
        model.replay("data").read_all()


def test_a_channel_that_soon_stops_is_left_out(random):
    rows = [(row / 50, random.normal(), random.normal() if row < 500 else "") for row in range(3000)]
    save("log.csv", "time,x,y", rows)
    assert worked("log.csv")[0]["frames"]["columns"] == ["x"]


def test_a_clock_that_falls_back_to_1970(random):
    times = np.r_[1_773_478_800 + np.arange(300), np.arange(300)]
    save("log.csv", "time,x", zip(times, random.normal(size=600), strict=True))
    assert worked("log.csv")[2]["start_row"].to_pylist().count(0) == 2


def test_files_of_two_sensors_that_name_their_axes_alike_are_not_mixed(random):
    for activity in ACTIVITIES:
        for number in range(2):
            take(f"log/{activity}/{activity}{number}_accelerometer.csv", activity, random)
            take(f"log/{activity}/{activity}{number}_gyroscope.csv", activity, random, np.arange(300) / 50)
    recipe, _, decisions = worked("log")
    assert recipe["log"]["ignore"] == ["*gyroscope*"]
    assert all("accelerometer" in key for key in decisions["key"].to_pylist())


def test_files_that_share_no_reading_are_not_fitted_on_their_ids(random):
    for number, activity in enumerate(ACTIVITIES * 2):
        for name in ("flow", "heat"):
            rows = [[f"p{number}", step / 50, activity, random.normal()] for step in range(200)]
            save(f"log/{name}{number}.csv", f"dev,time,label,{name}", rows)
    with pytest.raises(ff.DataError, match=r'some files lack "flow".*"resample"'):
        draft("log")


@pytest.mark.parametrize("negative", ["({})", "{}-"])
@pytest.mark.parametrize("mean", [0, 1.5])
def test_negatives_that_cannot_be_read_are_refused_and_not_taken_for_missing(negative, mean, random):
    readings = random.normal(mean, 1, 300).round(2).tolist()
    cells = [negative.format(-each) if each < 0 else each for each in readings]
    save("log.csv", "time,x,y", [[step / 50, random.normal(), cell] for step, cell in enumerate(cells)])
    with pytest.raises(ff.DataError, match='column "y": expected a number'):
        worked("log.csv")


def test_a_spreadsheets_days_are_not_taken_for_seconds(random):
    take("days.csv", ACTIVITIES[0], random, 46_095.375 + np.arange(400) * 10 / 86_400)
    with pytest.raises(ff.DataError, match="count of days"):
        draft("days.csv")
    take("seconds.csv", ACTIVITIES[0], random, 46_095.375 + np.arange(400) / 100)
    assert tomllib.loads(draft("seconds.csv"))["input"]["time_unit"] == "s"
