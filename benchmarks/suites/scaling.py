"""Each command on a log, and on one of ten times the rows: seconds from start to exit, and the peak of memory."""

import sys
import tempfile
from pathlib import Path
from timeit import default_timer

import numpy as np
import pyarrow.parquet as pq
from sensors import fitted, readings
from suites.replay import FRAMEFOLD, PEAK, command
from timing import Result

CORES = 2
ROWS, KEYS = 500_000, 600
COMMANDS = {
    "init": "init {log}",
    "fit": "fit {recipe} {log} -o {out}.ffm",
    "update": "update {model} {log} -o {out}.ffm",
    "evaluate": "evaluate {model} {log}",
    "evaluate --report": "evaluate {model} {log} --report {out}.html",
    "replay": "replay {model} {log} -o {out}.parquet",
    "replay --sort": "replay {model} {shuffled} --sort -o {out}.parquet",
    "replay --checkpoint": "replay {model} {log} -o {out}.parquet --checkpoint {out}",
    "events": "events {model} {log} -o {out}.csv",
    "compare": "compare {model} {model} {log}",
    "suggest": "suggest {model} {unlabelled}",
}


def paths_for(rows, folder):
    log, paths = readings(rows, KEYS), {}
    shuffled = log.take(np.random.default_rng(0).permutation(rows))
    for name, table in (("log", log), ("shuffled", shuffled), ("unlabelled", log.drop_columns("label"))):
        paths[name] = folder / f"{name}-{rows}.parquet"
        pq.write_table(table, paths[name], row_group_size=100_000)
    return paths


def seconds_and_megabytes(words):
    start = default_timer()
    peak = float(command(sys.executable, "-c", PEAK, *FRAMEFOLD, *words)().stdout)
    return default_timer() - start, peak


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), fitted()
        given = {"model": folder / "model.ffm", "recipe": folder / "recipe.toml"}
        model.save(given["model"])
        given["recipe"].write_text(model.recipe.to_toml())
        usual, large = paths_for(ROWS, folder), paths_for(10 * ROWS, folder)
        for number, (work, line) in enumerate(COMMANDS.items()):
            _, small, big = (  # the first run fills the cache of kernels
                seconds_and_megabytes(line.format(**given, **paths, out=folder / f"out-{number}-{turn}").split())
                for turn, paths in enumerate((usual, usual, large))
            )
            for unit, ours, tenth in zip(("s", "MB"), big, small, strict=True):
                yield Result(f"`{work}`, {10 * ROWS:,} rows", ours, "a tenth of them", tenth, unit)
