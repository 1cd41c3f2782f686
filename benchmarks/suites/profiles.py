"""Where the time goes in the streams that are least ahead of their peers: the share of each module's steps."""

import tempfile
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from suites import bags, features, mixtures, wide
from timing import Result

import framefold as ff
from framefold._support.steps import StepTable

LEAST_SHARE = 0.03
OUTSIDE = "outside the steps"


class Stopwatch:
    """Puts a Python step before each step of a table. That costs a microsecond, so batches must be large."""

    def __init__(self):
        self.seconds, self._module, self._since = Counter(), OUTSIDE, time.perf_counter()

    def switch_to(self, module):
        self.seconds[self._module] += time.perf_counter() - self._since
        self._module, self._since = module, time.perf_counter()

    @contextmanager
    def running(self):
        """Only tables that are made within are timed step by step."""
        append, run = StepTable._append, StepTable.run

        def timed_append(table, action, arguments):
            module = getattr(getattr(action, "py_func", action), "__module__", None) or "python"
            entry = append(table, self.switch_to, (module.removeprefix("framefold."),))
            table._open_ends = [(entry, "if_false")]
            return append(table, action, arguments)

        def timed_run(table, at=0):
            paused = run(table, at)
            self.switch_to(OUTSIDE)
            return paused

        with patch.object(StepTable, "_append", timed_append), patch.object(StepTable, "run", timed_run):
            yield

    def shares(self, work, run):
        run()  # which makes room in the buffers
        self.switch_to(OUTSIDE)
        self.seconds.clear()
        run()
        self.switch_to(OUTSIDE)
        for module, seconds in self.seconds.most_common():
            if seconds >= LEAST_SHARE * self.seconds.total():
                yield Result.share(f"{work}: {module}", seconds / self.seconds.total())


def shares(work, model, log):
    def push_all():
        for batch in log.to_batches(2**16):
            stream.push(batch)
        stream.flush()

    watch = Stopwatch()
    with watch.running():
        stream = model.stream()
        yield from watch.shares(work, push_all)


def shares_of_features():
    """In `replay` with 100,000 keys, which is where they are slowest against their peer."""
    with tempfile.TemporaryDirectory() as folder:
        path = next(features.whole_logs(Path(folder)))
        for name, feature in features.FEATURES.items():
            replay = partial(features.replayed, features.fitted(feature), feature.get("stream", {}), path)
            watch = Stopwatch()
            with watch.running():
                yield from watch.shares(f"`replay` of {name}", replay)


def measure():
    warnings.simplefilter("ignore")
    for work, shape, tables in (
        ("naive_bayes, 1 dim, 2 classes", {"dims": 1, "classes": 2}, {}),
        ("naive_bayes, a million keys", {"keys": 10**6}, {"decision": {"folds": 2}}),
        ("linear", {}, {"scorer": "linear"}),
    ):
        log, _ = wide.signals(rows=10**6, **shape)
        yield from shares(work, ff.fit(wide.recipe_for(log, **tables), log[: wide.ROWS]), log)

    log = bags.log(np.random.default_rng(0))
    yield from shares("vq + bow", ff.fit(bags.recipe_for("sqrt"), log[: bags.SIZE * bags.KEYS]), log)

    frames, labels = mixtures.training(39, 10, 64)
    log = mixtures.table(frames, labels, label=labels)
    recipe = mixtures.recipe_for(39, {"kind": "gmm", "components": 64, "iterations": 3})
    yield from shares("gmm, 39 dims", ff.fit(recipe, log), log.take(np.arange(30 * len(log)) % len(log)))

    yield from shares_of_features()
