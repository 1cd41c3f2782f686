"""A DataFrame that has an end."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from framefold.connectors.spark.job import Job, Task


def in_batch(job: Job, rows: Any) -> Any:
    return in_order(job, rows).mapInArrow(partial(_in_sequence, job), job.spark_schema)


def in_order(job: Job, rows: Any) -> Any:
    # `applyInArrow` would lose the order, and would hold all of a key's rows at once.
    spread = rows.repartition(*job.keys) if job.keys else rows.repartition(1)
    return spread.sortWithinPartitions(*job.keys, *job.order)


def in_place(job: Job, rows: Any) -> Any:
    """For rows that do not depend on one another: no shuffle, and no state."""
    return rows.mapInArrow(partial(_each_alone, job), job.spark_schema)


def _in_sequence(job: Job, batches: Iterator[Any]) -> Iterator[Any]:
    task, before = Task(job), 0
    for batch in filter(len, batches):
        yield from task.push(batch)
        # A new key has begun, so those of earlier batches are over, and memory need not follow their number.
        if any(batch[key][0] != batch[key][-1] for key in job.keys):
            yield from task.shaped(task.stream.close_idle(before))
        before += len(batch)
    yield from task.shaped(task.stream.flush())


def _each_alone(job: Job, batches: Iterator[Any]) -> Iterator[Any]:
    task = Task(job)
    for batch in batches:
        if job.order:
            batch = batch.sort_by([(name, "ascending") for name in job.order])
        yield from task.push(batch)
        yield from task.shaped(task.stream.flush())
