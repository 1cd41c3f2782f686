"""Where the time goes in the streams that are least ahead of their peers: the share of each module's steps."""

import time
import warnings
from collections import Counter
from unittest.mock import patch

import numpy as np
from suites import bags, mixtures, wide
from timing import Result

import framefold as ff
from framefold._support.steps import StepTable

LEAST_SHARE = 0.03


class Stopwatch:
    """Puts a Python step before each step of a table. That costs a microsecond, so batches must be large."""

    def __init__(self):
        self.seconds, self._module, self._since = Counter(), None, 0.0

    def switch_to(self, module):
        self.seconds[self._module] += time.perf_counter() - self._since
        self._module, self._since = module, time.perf_counter()

    def stream_of(self, model):
        append = StepTable._append

        def timed(table, action, arguments):
            module = getattr(getattr(action, "py_func", action), "__module__", None) or "python"
            entry = append(table, self.switch_to, (module.removeprefix("framefold."),))
            table._open_ends = [(entry, "if_false")]
            return append(table, action, arguments)

        with patch.object(StepTable, "_append", timed):
            return model.stream()


def shares(work, model, log):
    watch = Stopwatch()
    stream = watch.stream_of(model)
    for _ in range(2):  # the first round makes room in the buffers
        watch.seconds.clear()
        for batch in log.to_batches(2**16):
            stream.push(batch)
        stream.flush()
        watch.switch_to(None)
    del watch.seconds[None]
    for module, seconds in watch.seconds.most_common():
        if seconds >= LEAST_SHARE * watch.seconds.total():
            yield Result.share(f"{work}: {module}", seconds / watch.seconds.total())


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
