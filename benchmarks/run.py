"""Print framefold's speed beside its peers, as ratios from this one run.

    python benchmarks/run.py [SUITE ...]

A suite is a file in `suites/` whose `measure()` yields `Result`s. Each runs in a process of its own, on one
core unless it sets `CORES`. Real data is read from $FRAMEFOLD_DATA.
"""

import ast
import importlib
import os
import subprocess
import sys
from pathlib import Path

SUITES = Path(__file__).parent / "suites"


def cores_of(suite: str) -> int:
    for statement in ast.parse((SUITES / f"{suite}.py").read_text()).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "CORES":
            return ast.literal_eval(statement.value)
    return 1


def figure(value: float) -> str:
    """To four significant figures, with no exponent."""
    return f"{float(f'{value:.4g}'):,.12g}"


def run_here(suite: str) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores_of(suite) :])
    for result in importlib.import_module(f"suites.{suite}").measure():
        cells = [result.work, f"{figure(result.ours)} {result.unit}".strip(), "", "", ""]
        if result.peer is not None:
            ratio = f"{result.ours / result.theirs:.2f}×" if result.theirs else ""
            cells[2:] = result.peer, figure(result.theirs), ratio
        print("|", " | ".join(cells), "|", flush=True)


def run_apart(suite: str) -> int:
    # These two settings hold OpenBLAS to an old processor, which would flatter us.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
    environment |= dict.fromkeys(threads, str(cores_of(suite)))
    print(f"\n### {suite}\n\n| work | framefold | peer | its figure | ratio |", flush=True)
    print("|---|--:|---|--:|--:|", flush=True)
    return subprocess.run([sys.executable, __file__, "--here", suite], env=environment).returncode


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        run_here(sys.argv[2])
    else:
        sys.exit(max(run_apart(suite) for suite in sys.argv[1:] or sorted(p.stem for p in SUITES.glob("*.py"))))
