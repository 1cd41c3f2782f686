"""The first `framefold demo` on a machine, which compiles its kernels."""

import os
import subprocess
import sys
import tempfile
import time

from timing import Result, race

CORES = 2


def measure():
    (peer,) = race(lambda: subprocess.run([sys.executable, "-c", "import sklearn.mixture"], check=True))
    with tempfile.TemporaryDirectory() as folder:
        command, environment = [sys.executable, "-m", "framefold", "demo"], os.environ | {"FRAMEFOLD_CACHE": folder}
        for work in ("the first demo", "the second"):
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            seconds = time.perf_counter() - start
            yield Result(f"{work} ({seconds:.1f} s)", 1 / seconds, "import sklearn.mixture", 1 / peer, "runs/s")
