"""What `auto=True` reaches on the test split of each public set, having seen only the training split.

Set AUTO_MODELS to a folder to keep the models there, and AUTO_SETS to a list of names to run only those.
"""

import os
import time
from pathlib import Path

from timing import Result

import framefold as ff

CORES = 2
EXAMPLES = Path(__file__).parents[2] / "examples"
SETS = {  # the best that another tool reached, the least that is wanted, and the most calibration error
    "japanese_vowels": (98.4, 98.0, 0.04),
    "occupancy": (98.8, 98.5, 0.04),
    "sms_spam": (99.0, 98.7, 0.02),
    "speakers": (100.0, 99.6, 0.04),
    "topics": (97.4, 97.6, 0.02),
    "activity": (93.9, 94.0, 0.04),
    "languages": (95.6, 96.0, 0.02),
}


def measure():
    data = Path(os.environ["FRAMEFOLD_DATA"])
    for name in os.environ.get("AUTO_SETS", " ".join(SETS)).split():
        other, least, most = SETS[name]
        start = time.perf_counter()
        model = ff.fit(EXAMPLES / f"{name}.toml", data / name / "train.parquet", auto=True)
        seconds = time.perf_counter() - start
        if folder := os.environ.get("AUTO_MODELS"):
            model.save(Path(folder) / f"{name}.ffm")
        result = model.evaluate(data / name / "test.parquet")
        (chosen,) = (standing.name for standing in model.leaderboard if standing.chosen)
        calibration = f"calibration error {result.calibration_error:.3f}" + " missed" * (
            result.calibration_error > most
        )
        work = f"{name}: {chosen}; {seconds:.0f} s, {model.leaderboard.untried} untried; {calibration}"
        yield Result(work, 100 * result.accuracy, "best other tool, as recorded", other, "%", least / other)
