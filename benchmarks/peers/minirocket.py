"""aeon's MiniRocket and a linear classifier, in a process of its own, as aeon needs an older Numba.

    python minirocket.py ROWS.npy

For each line "SIZE HOP" on its input, it classifies those windows of the rows and prints how many there were.
"""

import sys

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket

CLASSES = 12


def windows_of(rows, size, hop):
    return np.ascontiguousarray(np.lib.stride_tricks.sliding_window_view(rows, size, axis=0)[::hop])


if __name__ == "__main__":
    rows, transform = np.load(sys.argv[1]).astype(np.float32), None
    for line in sys.stdin:
        windows = windows_of(rows, *map(int, line.split()))
        if transform is None:
            transform = MiniRocket(random_state=0).fit(windows)
            # The time does not depend on the weights. Standardising is taken to be folded into them.
            weights = np.ones((transform.transform(windows[:1]).shape[1], CLASSES), np.float32)
        print(len((transform.transform(windows) @ weights).argmax(axis=1)), flush=True)
