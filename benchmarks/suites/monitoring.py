"""What the counts behind `stream.stats` cost a push, for the cheapest model, where they weigh most."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import sensors
from timing import Result, race

from framefold.pipeline.monitoring.health import Health
from framefold.pipeline.monitoring.tally import Tally


def measure():
    model, log = sensors.fitted(), sensors.readings(2**20, 1000)
    yield cost("batches", model, log)
    yield cost("batches, a decision for each row", model, log, window={"kind": "row"})
    column = model.recipe.reading_columns[0]
    gappy = pa.array(log[column].to_numpy(), mask=np.random.default_rng(0).random(len(log)) < 0.01)
    yield cost("batches, 1% of a column missing", model, log.set_column(log.column_names.index(column), column, gappy))
    yield cost("push_row", model, log[:50_000].to_pylist())


def cost(work, model, log, **options):
    def nothing(*_):
        pass

    monitored = model.stream(**options)
    with patch.multiple(Health, watch_rows=nothing, watch_windows=nothing), patch.object(Tally, "add_steps", nothing):
        bare = model.stream(**options)
    parts = log if isinstance(log, list) else log.to_batches(65536)

    def pushes(stream):
        push = stream.push_row if isinstance(log, list) else stream.push
        for part in parts:
            push(part)
        stream.flush()

    ours, theirs = (len(log) / each / 1e6 for each in race(partial(pushes, monitored), partial(pushes, bare), rounds=9))
    return Result(f"naive Bayes, 1,000 keys, {work}", ours, "without monitoring", theirs, "M rows/s")
