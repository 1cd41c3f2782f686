"""A model over a Spark DataFrame, in batch or in Structured Streaming."""

from collections.abc import Mapping, Sequence
from typing import Any

from framefold import Model
from framefold._support.extras import extra

with extra("spark"):
    from pyspark.sql import DataFrame

    from framefold.connectors.spark.batch import in_batch, in_place
    from framefold.connectors.spark.job import plan
    from framefold.connectors.spark.streaming import in_streaming

__all__ = ["replay"]


def replay(
    model: Model,
    dataframe: DataFrame,
    *,
    order_by: str | Sequence[str] = (),
    window: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    limits: Mapping[str, Any] | None = None,
    transforms: Sequence[Mapping[str, Any]] | None = None,
    decision: Mapping[str, Any] | None = None,
    input: Mapping[str, Any] | None = None,
    frames: Mapping[str, Any] | None = None,
    rejected: bool = False,
    buckets: int = 256,
    close_after: str | None = None,
) -> DataFrame:
    """A DataFrame of the decisions that `Model.replay` makes, in no order. It is streaming if `dataframe` is.

    `order_by` names the columns that give each key's rows their order: by default the recipe's time and serial.
    With `rejected`, a row that cannot be used gives a row that has only a `rejection`, rather than failing the job.
    A streaming query spreads its keys over `buckets` streams, a number that its checkpoint fixes.
    With `close_after`, such as "10m", it closes and frees a key that has had no row for that long.

        replay(model, spark.read.parquet("logs/")).write.parquet("decisions/")
    """
    options: dict[str, Any] = {"window": window, "columns": columns, "limits": limits, "decision": decision or {}}
    options |= {
        name: table for name, table in (("input", input), ("frames", frames), ("transforms", transforms)) if table
    }
    job, rows = plan(model, dataframe, options, [order_by] if isinstance(order_by, str) else list(order_by), rejected)
    if job.independent:
        return in_place(job, rows)
    return in_streaming(job, rows, buckets, close_after) if dataframe.isStreaming else in_batch(job, rows)
