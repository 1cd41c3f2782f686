"""One of aeon's classifiers with its defaults, in a process of its own, as aeon needs an older Numba.

    python classifier.py MultiRocketClassifier

For each path of a problem on its input, it fits, and prints the seconds that took and then its accuracy. A problem is
an .npz of `train`, `test`, `train_labels` and `test_labels`, with cases as (cases, columns, steps).
"""

import sys
import time

import numpy as np
from aeon.classification import convolution_based

_AT_ONCE = 500  # test cases, whose features take 200 KB each

if __name__ == "__main__":
    classifier = getattr(convolution_based, sys.argv[1])
    for columns in (1, 2):  # each has kernels of its own to compile
        classifier().fit(np.random.default_rng(0).normal(size=(8, columns, 20)), np.arange(8) % 2)
    for line in sys.stdin:
        problem = dict(np.load(line.strip()))
        start = time.perf_counter()
        model = classifier(random_state=0).fit(problem["train"], problem["train_labels"])
        seconds = time.perf_counter() - start
        test = problem["test"]
        labels = np.concatenate([model.predict(test[at : at + _AT_ONCE]) for at in range(0, len(test), _AT_ONCE)])
        print(seconds, np.mean(labels == problem["test_labels"]), flush=True)
