"""On a cluster of two executor processes, which all of these tests share."""

import json
import os
import shutil
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fleet_rows import RECIPE, fleet

import framefold as ff
from framefold.parts import Scorer

pytestmark = pytest.mark.spark
ACTIVITY = {
    "input": {"key": "stream", "time": "time", "label": "label"},
    "frames": {"kind": "numeric", "columns": [f"{n}_{axis}" for n in ("acc", "gyro") for axis in "xyz"], "deltas": 1},
    "scorer": {"kind": "gmm", "components": 4, "iterations": 5},
    "window": {"kind": "sliding", "size": 128, "hop": 64},
    "decision": {"calibrate": False},
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="the extra spark is not installed")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Java is not installed")
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "3000",
        "spark.sql.warehouse.dir": str(folder),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = sql.SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
        yield session
        session.stop()


@pytest.fixture(scope="module")
def replay(spark):
    from framefold.connectors.spark import replay

    return replay


@pytest.fixture(scope="module")
def activity(data_sets):
    train, test = (pq.read_table(data_sets / f"activity/{split}.parquet") for split in ("train", "test"))
    return ff.fit(ACTIVITY, train[:100_000]), test


def written(table, folder, files, first=0):
    """Files of consecutive rows, each shuffled, in order of the time that they were written."""
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(table)), files), first):
        pq.write_table(table.take(np.random.default_rng(number).permutation(rows)), folder / f"{number}.parquet")
        os.utime(folder / f"{number}.parquet", (1e9 + number, 1e9 + number))
    return str(folder)


def ordered(decisions):
    return sorted(decisions.to_pylist(), key=lambda each: (str(each["key"]), each["start_time"], each["end_row"]))


def run(decisions, folder):
    writer = decisions.writeStream.option("checkpointLocation", str(folder / "checkpoint")).trigger(availableNow=True)
    query = writer.start(str(folder / "decisions"), "parquet")
    assert query.awaitTermination(600)
    return query


def test_batch_equals_replay_bit_for_bit(spark, replay, activity, tmp_path):
    model, rows = activity
    decisions = replay(model, spark.read.parquet(written(rows, tmp_path / "rows", 5)))
    assert ordered(decisions.toArrow()) == ordered(model.replay(rows).read_all())


def test_streaming_equals_a_stream_bit_for_bit_across_a_restart(spark, replay, activity, tmp_path):
    model, rows = activity
    rows, half = rows.sort_by("time"), len(rows) // 2
    folder = written(rows[:half], tmp_path / "rows", 6)
    source = spark.readStream.schema(spark.read.parquet(folder).schema).option("maxFilesPerTrigger", 3).parquet(folder)
    assert len(run(replay(model, source), tmp_path).recentProgress) == 2
    written(rows[half:], tmp_path / "rows", 3, first=6)
    with pytest.raises(Exception, match="the checkpoint has 256, not 1000"):
        run(replay(model, source, buckets=1000), tmp_path)
    run(replay(model, source), tmp_path)
    decisions = ordered(spark.read.parquet(str(tmp_path / "decisions")).toArrow())
    assert decisions == [each for each in ordered(model.replay(rows).read_all()) if each["complete"]]
    shutil.copy(next((tmp_path / "decisions").glob("part-*")), tmp_path / "decisions" / "part-retried.parquet")
    counter = ff.fit(
        {"frames": {"kind": "tokens", "column": "key"}, "input": {"label": "label"}}, pa.Table.from_pylist(decisions)
    )
    with pytest.warns(ff.FramefoldWarning, match="not committed: .*part-retried"):
        assert counter.replay(tmp_path / "decisions").read_all()["end_row"].to_pylist() == [len(decisions)]


def nearest():
    class Nearest(Scorer):  # local, so that it travels to the executors by value
        kind = "nearest"

        def fit(self, examples):
            return {"means": np.stack([frames.mean(axis=0) for frames in examples.by_class()])}

        def score(self, fitted, frames):
            return frames.astype(np.float64) @ fitted["means"].T - (fitted["means"] ** 2).sum(axis=1) / 2

    return Nearest


def test_a_plugin_scorer_agrees_to_rounding(spark, replay, activity, tmp_path):
    rows = activity[1][:40_000]
    model = ff.fit(ACTIVITY | {"scorer": {"kind": "nearest"}}, rows, plugins=[nearest()])
    found = ordered(replay(model, spark.read.parquet(written(rows, tmp_path / "rows", 2))).toArrow())
    expected = ordered(model.replay(rows).read_all())
    assert [each["label"] for each in found] == [each["label"] for each in expected]
    np.testing.assert_allclose([each["scores"] for each in found], [each["scores"] for each in expected], 1e-9)


def test_nested_columns_several_keys_zones_and_rejected_rows(spark, replay):
    rows = fleet(40, 100)
    rows = rows.set_column(1, "time", rows["time"].cast(pa.timestamp("us", "UTC")))
    rows = rows.append_column("a.`b", pa.array(np.arange(len(rows)) % 2 + 2**60))
    rows = rows.append_column("note", pa.array([None, 2**60 + 1] * (len(rows) // 2)))
    model = ff.fit(RECIPE | {"input": RECIPE["input"] | {"key": ["device", "a.`b"], "keep": "note"}}, rows)
    log = pa.concat_tables([rows, pa.Table.from_pylist([rows.to_pylist()[0] | {"device": None}], rows.schema)])
    log = log.append_column("acc", log.select(["x"]).to_struct_array()).drop_columns("x")
    found = replay(model, spark.createDataFrame(log), columns={"x": "acc.x"}, rejected=True).toArrow()
    [rejection] = found["rejection"].drop_null().to_pylist()
    assert (rejection["cause"], json.loads(rejection["row"])["serial"]) == ("no_key", 0)
    decisions = found.filter(found["rejection"].is_null()).drop_columns("rejection")
    assert ordered(decisions) == ordered(model.replay(rows).read_all())


def test_padded_keys_and_local_times_mean_what_they_do_in_a_stream(spark, replay):
    rows = [{"k": ["a", " a\u00a0", "a b "][i % 3], "t": f"2026-07-01 12:00:{i:02}", "x": 1.0} for i in range(9)]
    recipe = {"input": {"key": "k", "time": "t"}, "frames": {"kind": "numeric", "columns": ["x"]}}
    model = ff.fit(recipe | {"log": {"timezone": "Europe/Paris"}, "decision": {"calibrate": False}}, rows)
    decisions = replay(model, spark.createDataFrame(rows)).toArrow()
    columns = ["key", "frames", "end_time"]
    expected = model.replay(rows).read_all().select(columns).sort_by("key").to_pylist()
    assert decisions.select(columns).sort_by("key").to_pylist() == expected
    assert [each["frames"] for each in expected] == [6, 3]


def test_an_order_that_is_not_known_is_refused(spark, replay):
    rows = fleet(2, 60).set_column(1, "time", pa.array(np.arange(120) // 4, pa.timestamp("us", "UTC")))
    model = ff.fit(RECIPE | {"input": RECIPE["input"] | {"serial": None}}, rows)
    frame = spark.createDataFrame(rows[::-1])
    with pytest.raises(Exception, match="two rows are both at"):
        replay(model, frame).toArrow()
    assert ordered(replay(model, frame, order_by="serial").toArrow()) == ordered(model.replay(rows).read_all())
    with pytest.raises(ff.DataError, match="Give order_by"):
        replay(model, frame, window={"reset": "1h"})
    with pytest.raises(ff.DataError, match='no column "y"'):
        replay(model, frame.drop("y"))


def test_rows_that_share_a_serial_and_have_no_time_must_be_repeats(spark, replay):
    rows = fleet(2, 60)
    model = ff.fit(RECIPE | {"input": RECIPE["input"] | {"time": None}}, rows)
    found = replay(model, spark.createDataFrame(pa.concat_tables([rows, rows[:9]]))).toArrow()
    by_place = [("key", "ascending"), ("end_row", "ascending")]
    assert found.sort_by(by_place).to_pylist() == model.replay(rows).read_all().sort_by(by_place).to_pylist()
    with pytest.raises(Exception, match="two rows are both at"):
        replay(model, spark.createDataFrame(pa.concat_tables([rows, fleet(2, 9, seed=2)]))).toArrow()


def test_documents_are_decided_where_they_lie(spark, replay):
    rows = pa.table({"id": range(40), "text": ["win a prize", "see you at noon"] * 20, "label": ["spam", "ham"] * 20})
    model = ff.fit({"input": {"label": "label", "keep": "id"}, "frames": {"kind": "words", "column": "text"}}, rows)
    found = replay(model, spark.createDataFrame(rows).repartition(3)).toArrow().sort_by("id")
    assert found.to_pylist() == model.replay(rows).read_all().drop_columns(["start_row", "end_row"]).to_pylist()


def test_times_and_serials_written_as_text_are_ordered_by_value(spark, replay, tmp_path):
    rows = fleet(2, 60)
    texts = [f"2026-03-04T09:00:{n // 4:02}{['', '.25', '.5', '.75'][n % 4]}Z" for n in rows["serial"].to_pylist()]
    rows = rows.set_column(1, "time", [texts]).set_column(2, "serial", rows["serial"].cast(pa.string()))
    broken = pa.Table.from_pylist([rows.to_pylist()[0] | {"time": "soon", "serial": "x"}], rows.schema)
    frame = spark.read.parquet(written(pa.concat_tables([rows, broken]), tmp_path / "rows", 2))
    by_place = [("key", "ascending"), ("end_row", "ascending")]
    for lacking in ("time", "serial"):
        model = ff.fit(RECIPE | {"input": RECIPE["input"] | {lacking: None}}, rows)
        found = replay(model, frame, rejected=True).toArrow()
        assert len(found["rejection"].drop_null()) == 1
        found = found.filter(found["rejection"].is_null()).drop_columns("rejection")
        assert found.sort_by(by_place).to_pylist() == model.replay(rows).read_all().sort_by(by_place).to_pylist()
    source = spark.readStream.schema(frame.schema).parquet(written(rows, tmp_path / "live", 2))
    run(replay(model, source), tmp_path)
    assert ordered(spark.read.parquet(str(tmp_path / "decisions")).toArrow()) == ordered(model.stream().push(rows))


@pytest.mark.parametrize(
    "change",
    [
        {"frames": RECIPE["frames"] | {"deltas": 1}},
        {"transforms": [{"kind": "normalise", "columns": ["x", "y"], "half_life": 20}]},
    ],
)
def test_rows_with_no_key_are_kept_in_order_where_a_part_remembers(spark, replay, change, tmp_path):
    rows = fleet(1, 200)
    model = ff.fit(RECIPE | {"input": {"time": "time", "label": "label"}, "window": {"kind": "row"}} | change, rows)
    found = replay(model, spark.read.parquet(written(rows, tmp_path / "rows", 3))).toArrow().sort_by("end_time")
    assert found.to_pylist() == model.replay(rows).read_all().to_pylist()


def test_rules_and_transforms_that_are_set_at_run_time(spark, replay, tmp_path):
    recipe = RECIPE | {
        "transforms": [{"kind": "normalise", "columns": ["y"], "half_life": 50}],
        "decision": {"rules": [{"kind": "alarm", "false_alarms": 0.05, "healthy": "still", "baseline": 3}]},
    }
    model, rows = ff.fit(recipe, fleet(8, 400, seed=0)), fleet(40, 200)
    options = {
        "transforms": [{"kind": "scale", "by": {"x": 2}}],
        "decision": {"count": {"label": "moving", "least": 2, "last": 3}, "changes": {"least": "8s"}},
    }
    frame = spark.read.parquet(written(rows, tmp_path / "rows", 2))
    expected = model.replay(rows, **options).read_all()
    assert set(expected["alarm"].to_pylist()) == {False, True}
    assert ordered(replay(model, frame, **options).toArrow()) == ordered(expected)
    source = spark.readStream.schema(frame.schema).option("maxFilesPerTrigger", 1).parquet(str(tmp_path / "rows"))
    run(replay(model, source, buckets=3, **options), tmp_path)
    found = spark.read.parquet(str(tmp_path / "decisions")).toArrow()
    assert ordered(found) == ordered(model.stream(**options).push(rows))


def test_a_model_of_documents_follows_masked_conversations_in_pieces(spark, replay):
    lines = pa.table({"text": ["win 5000 now", "see you at 12:30"] * 20, "label": ["spam", "ham"] * 20})
    recipe = {"input": {"label": "label"}, "frames": {"kind": "words", "column": "text"}}
    text = "see you at noon see you win now win now see you at noon"
    pieces = [{"chat": chat, "n": n, "text": text[n : n + 5]} for chat in "ab" for n in range(0, len(text), 5)]
    model, window = ff.fit(recipe, lines), {"kind": "sliding", "unit": "frames", "size": 2, "hop": 1}
    options = {"input": {"key": "chat"}, "frames": {"continues": True}, "window": window, "decision": {"changes": True}}
    found = replay(model, spark.createDataFrame(pieces[::-1]), order_by="n", **options).toArrow()
    by_place = [("key", "ascending"), ("start_char", "ascending")]
    assert (
        found.sort_by(by_place).to_pylist() == model.replay(pieces, **options).read_all().sort_by(by_place).to_pylist()
    )

    masked = ff.fit(recipe | {"transforms": [{"kind": "mask", "column": "text"}]}, lines)
    decision = {"confidence": {"least": 0.6}}
    found = replay(masked, spark.createDataFrame(lines), decision=decision).toArrow()
    expected = masked.replay(lines, decision=decision).read_all()
    assert sorted(found["scores"].to_pylist()) == sorted(expected["scores"].to_pylist())


def test_timers_close_silent_keys_with_no_further_row(spark, replay, model, tmp_path):
    rows = fleet(3, 10)
    folder = written(rows, tmp_path / "rows", 1)
    source = spark.readStream.schema(spark.read.parquet(folder).schema).parquet(folder)
    with pytest.raises(ff.StreamError, match="close_after: expected a duration"):
        replay(model, source, close_after="soon")
    writer = replay(model, source, buckets=2, close_after="1s").writeStream.format("memory").queryName("closed")
    query = writer.option("checkpointLocation", str(tmp_path / "checkpoint")).trigger(processingTime="1 second").start()
    expected, deadline = model.replay(rows).read_all(), time.monotonic() + 120
    try:
        while query.isActive and spark.table("closed").count() < len(expected) and time.monotonic() < deadline:
            time.sleep(1)
        assert query.exception() is None
        assert ordered(spark.table("closed").toArrow()) == ordered(expected)
    finally:
        query.stop()
