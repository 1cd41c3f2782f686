"""Logs and models for the tests of the report."""

import numpy as np
import pyarrow as pa

import framefold as ff

HOSTILE = ["</script><script>alert(1)</script>", '"><img src=x onerror=1>', r"$$\frac{$x$$ @x", "歩く हिन्दी مشي"]


def fleet(classes, keys, rows, seed, column="x"):
    random = np.random.default_rng(seed)
    truth = np.repeat(random.integers(len(classes), size=2 * len(keys)), rows // 2)
    columns = {"label": np.array(classes)[truth], column: truth + random.normal(0, 1.5, len(truth))}
    return pa.table({"key": np.repeat(keys, rows), **columns})


def fitted(log, size=8, **tables):
    frames = {"kind": "numeric", "columns": log.column_names[-1:]}
    recipe = {"input": {"key": "key", "label": "label"}, "frames": frames, "window": {"kind": "sliding", "size": size}}
    return ff.fit(recipe | {"decision": {"calibrate": False}} | tables, log)
