"""Ordering rows by times and serials that are written as text. By their letters, "10" would come before "9"."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import LongType, StructField, StructType

from framefold import Model


def with_parsed(rows: DataFrame, model: Model, options: Mapping[str, Any], parsed: Mapping[str, str]) -> DataFrame:
    """With a column of whole numbers for each of some that the model reads. `parsed` has the name of each new one."""
    schema = StructType([*rows.schema.fields, *(StructField(name, LongType()) for name in parsed.values())])
    return rows.mapInArrow(partial(_parse, model, options, parsed), schema)


def _parse(
    model: Model, options: Mapping[str, Any], parsed: Mapping[str, str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """A cell that cannot be read gives a null, and its row is rejected when it is pushed."""
    stream = model.stream(**options)
    for batch in filter(len, batches):
        cells = {
            name: column if name in parsed or need.holds == "half" else pa.nulls(len(batch))
            for (name, need), column in zip(stream.needs.items(), batch.columns, strict=False)
        }
        conformed, rejections = stream.conform(pa.record_batch(cells))
        is_rejected = np.isin(np.arange(len(batch)), [each.row for each in rejections])
        places = pa.array(np.cumsum(~is_rejected) - 1, mask=is_rejected)
        for name, new_name in parsed.items():
            batch = batch.append_column(new_name, conformed[name].take(places).cast(pa.int64()))
        yield batch
