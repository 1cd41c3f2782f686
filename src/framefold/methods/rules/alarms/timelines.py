"""What the order and the times of healthy windows show: how alike they are, and how much time each stands for."""

import numpy as np

from framefold.methods.statistics.silences import watched_silence
from framefold.parts import Array


def overlap_of(windows: Array) -> float:
    """How many windows a row is in. Those that grow from the start of a run count as they are."""
    hops = np.diff(windows["start_row"])[windows["fresh"][1:] == 0]
    if not (hops > 0).any():
        return 1.0
    return max(1.0, float(np.median(windows["end_row"] - windows["start_row"]) / np.mean(hops.clip(0))))


def stretches_of(flags: Array, key: Array) -> tuple[Array, Array]:
    """Where each stretch of one key's flagged windows starts, and how many it has."""
    places = np.flatnonzero(flags)
    firsts = np.flatnonzero((np.diff(places, prepend=-2) > 1) | (np.diff(key[places], prepend=-1) != 0))
    return places[firsts], np.diff(firsts, append=len(places))


def alike_in(strangeness: Array, key: Array) -> float:
    """The mean length of a stretch of windows that are among the strangest tenth."""
    lengths = stretches_of(strangeness > np.quantile(strangeness, 0.9, method="higher"), key)[1]
    return float(lengths.mean()) if len(lengths) else 1.0


def pace_of(windows: Array, places: Array) -> float:
    """The mean nanoseconds of a key's time for each window. Regular silences count, as between snapshots."""
    start, end = (windows[name].astype(np.float64) for name in ("start_time", "end_time"))
    same_key, same_run = np.diff(places["key"]) == 0, np.diff(places["run"]) == 0
    follows = same_run & (windows["fresh"][1:] == 0) & (np.diff(places["row"]) <= np.diff(windows["end_row"]))
    pace = float(np.diff(end)[follows].mean()) if follows.any() else float((end - start).mean())
    silences = (start[1:] - end[:-1])[same_key & ~same_run]
    return max(pace + watched_silence(silences) / len(windows), 0.0)
