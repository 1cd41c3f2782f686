"""A model whose decisions a test dictates: the reading `x` names the class, and the reading `loud` raises an alarm."""

from functools import cache

import numpy as np
import pyarrow as pa

import framefold as ff
from framefold.parts import Rule

LEVELS = {"a": 0.0, "b": 10.0, "c": 20.0, "-": np.nan}


class Siren(Rule):
    """Raises an alarm while the column `loud` is above 0."""

    kind = "siren"

    @property
    def inputs(self):
        return ("loud",)

    def columns(self, fitted):
        return {"anomaly": None, "alarm": (False, True)}

    def apply(self, fitted, decisions, state):
        loud = decisions.kept["loud"].to_numpy().astype(np.float64)
        decisions.added |= {"anomaly": loud, "alarm": (loud > 0).astype(np.int32)}
        return decisions


def log_of(letters, seconds=None, key="k", start=0):
    """A row for each letter, one a second. A capital is loud, and "-" is a missing reading."""
    seconds = np.arange(len(letters)) if seconds is None else np.asarray(seconds)
    columns = {
        "key": [key] * len(letters),
        "time": pa.array(np.rint((start + seconds) * 1e6).astype(np.int64), pa.timestamp("us")),
        "x": [LEVELS[letter.lower()] for letter in letters],
        "loud": [float(row + 1 if letter.isupper() else 0) for row, letter in enumerate(letters)],
        "label": list(letters.lower()),
    }
    return pa.table(columns)


@cache
def scripted(time="time", siren=False, keep=()):
    """Each row is a window."""
    log = log_of("abc" * 100)
    log = log.set_column(2, "x", pa.array(log["x"].to_numpy() + np.random.default_rng(0).normal(0, 2.5, len(log))))
    recipe = {
        "input": {"key": "key", "time": time, "label": "label", "keep": keep},
        "frames": {"kind": "numeric", "columns": ["x"]},
        "window": {"kind": "row", "max_gap": time and "1h"},
        "decision": {"check_input": False, "calibrate": False, "rules": ["siren"] * siren},
    }
    return ff.fit(recipe, log, plugins=[Siren])
