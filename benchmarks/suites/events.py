"""How near the time that `events` gives each person and class is to the truth, and what finding it adds to a replay."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from suites.decisions import at_most, splits
from timing import Result, race

import framefold as ff

RECIPE = Path(__file__).parents[2] / "examples" / "activity_filters.toml"
MAIN_CLASSES = ("standing", "sitting", "laying", "walking", "walking_downstairs", "walking_upstairs")
ROWS_A_SECOND = 50


def measure():
    train, test = splits("activity")
    model = ff.fit(ff.Recipe.read(RECIPE).adjusted(input={"time": "time"}), train)
    log = test.filter(pc.is_valid(test["label"]))
    person_of = dict(zip(log["stream"].to_pylist(), log["subject"].to_pylist(), strict=True))
    rows = Counter(zip(log["subject"].to_pylist(), log["label"].to_pylist(), strict=True))
    for tidy in (False, True):
        seconds = Counter()
        for total in model.events(log, tidy=tidy).totals(["key", "label"]).to_pylist():
            seconds[person_of[total["key"]], total["label"]] += total["seconds"]
        errors = [abs(seconds[pair] * ROWS_A_SECOND / rows[pair] - 1) for pair in rows if pair[1] in MAIN_CLASSES]
        yield at_most(f"activity{', tidied' * tidy}: mean error of a person's time in a class", np.mean(errors), 0.05)
    timed = race(lambda: model.events(test, tidy=True).totals(), lambda: model.replay(test).read_all())
    ours, theirs = (len(test) / each / 1e6 for each in timed)
    yield Result("activity: tidied totals", ours, "a replay alone", theirs, "M rows/s")
