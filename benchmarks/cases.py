"""Time series as lists of cases, and aeon's classifiers fitted to them.

aeon holds Numba to an older version. Install it in another environment, and set $AEON_PYTHON to that one's python.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

_PEER = Path(__file__).parent / "peers" / "classifier.py"


class Split(NamedTuple):
    cases: list[np.ndarray]
    """Each is (steps, columns)."""
    labels: np.ndarray


class Outcome(NamedTuple):
    seconds: float
    """To fit."""
    accuracy: float


@contextmanager
def aeon(classifier: str) -> Iterator[Callable[[Split, Split], Outcome]]:
    """Gives a function that fits the classifier to one split and judges it on another."""
    command = [os.environ.get("AEON_PYTHON", sys.executable), _PEER, classifier]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def judge(train: Split, test: Split) -> Outcome:
            steps = max(map(len, train.cases + test.cases))
            cases = {"train": _padded(train, steps), "test": _padded(test, steps)}
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "problem.npz")
                np.savez(path, **cases, train_labels=train.labels, test_labels=test.labels)
                print(path, file=peer.stdin, flush=True)
                if not (answer := peer.stdout.readline()):
                    sys.exit(f"{classifier} did not run. Set AEON_PYTHON to a python that has aeon.")
            return Outcome(*map(float, answer.split()))

        yield judge


def _padded(split: Split, steps: int) -> np.ndarray:
    """aeon takes cases of one length with no gaps, so they are filled with zeros."""
    return np.nan_to_num([np.pad(case.T, ((0, 0), (0, steps - len(case)))) for case in split.cases]).astype(float)
