"""Structured Streaming. Keys are hashed into buckets, and each bucket's snapshot is a value in Spark's state store.

Rows and decisions pass the stateful step as parcels of Arrow bytes. That step is built on pandas, which is slow by the
row, turns whole numbers with nulls into floats, and moves times through the session's zone.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions

from framefold import FileError, StreamError
from framefold.connectors.parcels import as_arrow, from_arrow
from framefold.connectors.spark.job import Job, Task

_GATHERED_BYTES = 2**25
_PUSHED_ROWS = 2**16
_PARCELS = pa.schema({"bucket": pa.int64(), "parcel": pa.binary()})


def in_streaming(job: Job, rows: Any, buckets: int) -> Any:
    if not isinstance(buckets, int) or buckets < 1:
        raise StreamError(f"buckets: expected a whole number from 1, found {buckets!r}.")
    bucket = functions.pmod(functions.xxhash64(*job.keys), functions.lit(buckets)) if job.keys else functions.lit(0)
    parcels = rows.withColumn("bucket", bucket.cast("long")).mapInArrow(_pack, "bucket long, parcel binary")
    decided = parcels.groupBy("bucket").applyInPandasWithState(
        partial(_decide, job, buckets), "parcel binary", "snapshot binary", "append", "NoTimeout"
    )
    return decided.mapInArrow(_unpack, job.spark_schema)


def _pack(batches: Iterator[Any]) -> Iterator[Any]:
    # Bucket 0 hears of every trigger, so it always has a state against which a change of job shows.
    yield pa.record_batch([[0], [b""]], schema=_PARCELS)
    for gathered in _gathered(filter(len, batches)):
        rows = pa.concat_batches(gathered).sort_by("bucket")
        numbers, starts = np.unique(rows["bucket"].to_numpy(), return_index=True)
        parcels = [as_arrow(rows[start:end]) for start, end in pairwise([*starts, len(rows)])]
        yield pa.record_batch([numbers, parcels], schema=_PARCELS)


def _gathered(batches: Iterable[Any]) -> Iterator[list[Any]]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= _GATHERED_BYTES:
            yield held
            held, size = [], 0
    if held:
        yield held


def _decide(job: Job, buckets: int, _: Any, chunks: Iterator[Any], state: Any) -> Iterator[Any]:
    try:
        task = Task(job, bytes(state.get[0]) if state.exists else None)
    except FileError as error:
        raise FileError(f"the checkpoint's {error} A new checkpoint folder does that.") from None
    if task.stream.position not in (None, buckets):
        raise StreamError(f"buckets: the checkpoint has {task.stream.position}, not {buckets}. Give that number.")
    if parts := [from_arrow(parcel) for chunk in chunks for parcel in chunk["parcel"] if parcel]:
        order = [(name, "ascending") for name in dict.fromkeys(job.keys + job.order)]
        for batch in pa.Table.from_batches(parts).sort_by(order).to_batches(_PUSHED_ROWS):
            for decisions in task.push(batch):
                yield pd.DataFrame({"parcel": [as_arrow(decisions)]})
    state.update((task.stream.snapshot(position=buckets),))


def _unpack(batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        yield from map(from_arrow, batch["parcel"].to_pylist())
