"""Structured Streaming. Keys are hashed into buckets, and each bucket's snapshot is a value in Spark's state store.

Rows and decisions go through the stateful operator as serialised Arrow batches. That operator is built on pandas, which
is slow by the row, turns whole numbers with nulls into floats, and moves times through the session's zone.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.streaming.state import GroupState

from framefold import FileError, StreamError
from framefold._support.idle_timer import IdleTimer
from framefold.connectors.arrow_bytes import batch_from_bytes, batch_to_bytes
from framefold.connectors.spark.job import Job, Task
from framefold.parts.durations import nanoseconds

_PACKED_BYTES = 2**25
_PUSHED_ROWS = 2**16
_CALLS_PER_TIMEOUT = 4
_PACKED = pa.schema({"bucket": pa.int64(), "arrow": pa.binary()})


def in_streaming(job: Job, rows: DataFrame, buckets: int, close_after: str | None) -> DataFrame:
    if not isinstance(buckets, int) or buckets < 1:
        raise StreamError(f"buckets: expected a whole number from 1, found {buckets!r}.")
    timeout = None if close_after is None else _seconds(close_after)
    bucket = functions.pmod(functions.xxhash64(*job.keys), functions.lit(buckets)) if job.keys else functions.lit(0)
    packed = rows.withColumn("bucket", bucket.cast("long")).mapInArrow(_pack, "bucket long, arrow binary")
    decided = packed.groupBy("bucket").applyInPandasWithState(
        partial(_decide, job, buckets, timeout),
        "arrow binary",
        "snapshot binary",
        "append",
        "ProcessingTimeTimeout" if timeout else "NoTimeout",
    )
    return decided.mapInArrow(_unpack, job.spark_schema)


def _seconds(close_after: str) -> float:
    try:
        if seconds := nanoseconds(str(close_after)) / 1e9:
            return seconds
        raise ValueError("expected more than zero")
    except ValueError as error:
        raise StreamError(f"close_after: {error}.") from None


def _pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    # Bucket 0 is called in every trigger, so a change of model, window or buckets always meets a stored state.
    yield pa.record_batch([[0], [b""]], schema=_PACKED)
    for group in _in_groups(filter(len, batches)):
        rows = pa.concat_batches(group).sort_by("bucket")
        numbers, starts = np.unique(rows["bucket"].to_numpy(), return_index=True)
        packed = [batch_to_bytes(rows[start:end]) for start, end in pairwise([*starts, len(rows)])]
        yield pa.record_batch([numbers, packed], schema=_PACKED)


def _in_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    held = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= _PACKED_BYTES:
            yield held
            held = []
            size = 0
    if held:
        yield held


def _decide(
    job: Job, buckets: int, timeout: float | None, _: object, chunks: Iterator[pd.DataFrame], state: GroupState
) -> Iterator[pd.DataFrame]:
    try:
        task = Task(job, bytes(state.get[0]) if state.exists else None)
    except FileError as error:
        raise FileError(f"the checkpoint's {error} A new checkpoint folder does that.") from None
    # A snapshot's position is the number of buckets or, where silent keys are closed, a list that starts with it.
    position = task.stream.position or buckets
    earlier_buckets, *timing = position if isinstance(position, list) else [position]
    if earlier_buckets != buckets:
        raise StreamError(f"buckets: the checkpoint has {earlier_buckets}, not {buckets}. Give that number.")
    if parts := [batch_from_bytes(data) for chunk in chunks for data in chunk["arrow"] if data]:
        order = [(name, "ascending") for name in dict.fromkeys(job.keys + job.order)]
        for batch in pa.Table.from_batches(parts).sort_by(order).to_batches(_PUSHED_ROWS):
            yield from map(_as_frame, task.push(batch))
    if not timeout:
        state.update((task.stream.snapshot(position=buckets),))
        return
    idle_since, timing = _advance_timer(timing, timeout, state.getCurrentProcessingTimeMs(), task.stream.stats.rows)
    if idle_since:
        yield from map(_as_frame, task.for_spark(task.stream.close_idle(idle_since)))
    state.update((task.stream.snapshot(position=[buckets, *timing]),))
    if task.stream.stats.keys:
        state.setTimeoutDuration(max(round(1000 * timeout / _CALLS_PER_TIMEOUT), 1))


def _advance_timer(timing: list[Any], timeout: float, milliseconds: int, rows: int) -> tuple[int | None, list[Any]]:
    """What `IdleTimer.advance` gives, and the next `timing`: when the bucket was last called, and its timer.

    The time is the trigger's, which is the same if Spark tries it again.
    """
    timer = IdleTimer(timeout)
    seconds = 0.0
    if timing:
        called_at, saved = timing
        timer.restore(saved)
        # After a stop of the query, a key's rows may only be waiting their turn.
        seconds = min(max(milliseconds - called_at, 0) / 1000, timeout / 2)
    return timer.advance(seconds, lambda: rows), [milliseconds, timer.save()]


def _as_frame(decisions: pa.RecordBatch) -> pd.DataFrame:
    return pd.DataFrame({"arrow": [batch_to_bytes(decisions)]})


def _unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from map(batch_from_bytes, batch["arrow"].to_pylist())
