"""Spark beside the same job with an empty function, and the figures that the sizing guide in docs/spark.md names."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from sensors import fitted, readings
from timing import Result, race

from framefold.connectors.spark import replay

CORES = 2
ROWS, KEYS, MANY_KEYS, BUCKETS = 3_000_000, 1000, 300_000, 64


def measure() -> Iterator[Result]:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": "3g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.sql.shuffle.partitions": str(CORES),
            "spark.sql.warehouse.dir": folder,
        }
        with SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate() as spark:
            model = fitted()
            yield from batch(spark, model, Path(folder))
            yield from streaming(spark, model, Path(folder))


def batch(spark: Any, model: Any, folder: Path) -> Iterator[Result]:
    def empty(batches: Iterator[Any]) -> Iterator[Any]:
        for _ in batches:
            pass
        yield from ()

    pq.write_table(readings(ROWS, KEYS).drop_columns("label"), folder / "log.parquet", row_group_size=ROWS // 8)
    rows = spark.read.parquet(str(folder / "log.parquet"))
    jobs = replay(model, rows), rows.repartition("key").sortWithinPartitions("key", "time").mapInArrow(empty, "x int")
    seconds = race(*(job.write.format("noop").mode("append").save for job in jobs), rounds=2)
    ours, theirs = (ROWS / each / CORES for each in seconds)
    yield Result("batch (R)", ours, "an empty function", theirs, "rows/s/core")
    yield Result(
        "batch, a billion rows a second (a projection)", 1e9 / ours, "an empty function", 1e9 / theirs, "cores"
    )


def streaming(spark: Any, model: Any, folder: Path) -> Iterator[Result]:
    """Each file is a trigger, and the costs are the differences between triggers."""
    few, many, wide = (KEYS, KEYS), (ROWS // 2, KEYS), (MANY_KEYS, MANY_KEYS)
    triggers = [many, few, few, many, wide, few, few]
    (folder / "rows").mkdir()
    for number, shape in enumerate(triggers):
        pq.write_table(readings(*shape, number * ROWS), path := folder / f"rows/{number}.parquet", row_group_size=10**5)
        os.utime(path, (1e9 + number, 1e9 + number))
    source = spark.readStream.schema(spark.read.parquet(str(path)).schema).option("maxFilesPerTrigger", 1)
    writer = replay(model, source.parquet(str(path.parent)), buckets=BUCKETS).writeStream.format("noop")
    query = writer.option("checkpointLocation", str(folder / "checkpoint")).trigger(availableNow=True).start()
    query.awaitTermination()
    costs = [CORES * each.durationMs["triggerExecution"] / 1000 for each in query.recentProgress]
    fixed = min(costs[1:3])

    stream, rows, keys = model.stream(), readings(*many), readings(*wide)
    stream.push(keys)
    alone = race(lambda: model.stream().push(rows), lambda: model.stream(snapshot=stream.snapshot()), rounds=1)
    rate, engine = many[0] / (costs[3] - fixed), many[0] / alone[0]
    yield Result("streaming (S)", rate, "the engine alone", engine, "rows/s/core")
    yield Result(
        "streaming, a billion rows a second (a projection)", 1e9 / rate, "the engine alone", 1e9 / engine, "cores"
    )
    carried = MANY_KEYS / (min(costs[5:]) - fixed)
    yield Result("streaming, live keys (K)", carried, "snapshot and restore alone", MANY_KEYS / alone[1], "keys/s/core")
    yield Result("a nearly empty trigger (F)", fixed / CORES, f"one of {many[0]:,} rows", costs[3] / CORES, "s")
    in_memory = stream.stats.state_bytes / MANY_KEYS
    yield Result("state of a key (B)", len(stream.snapshot()) / MANY_KEYS, "in memory", in_memory, "bytes")
