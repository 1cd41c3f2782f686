"""The statistics, as functions of plain arrays."""

from typing import NamedTuple

import numpy as np

from framefold.parts import Array

BINS = 15
_RESAMPLES = 2000


class Reliability(NamedTuple):
    """For each bin of confidence that has any decisions."""

    confidence: Array
    accuracy: Array
    windows: Array

    @classmethod
    def of(cls, confidence: Array, right: Array) -> "Reliability":
        """The bins are equally wide, and each includes its upper edge."""
        bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidence)
        windows = np.bincount(bins)
        used = windows > 0
        claimed, earned = (np.bincount(bins, each)[used] / windows[used] for each in (confidence, right))
        return cls(claimed, earned, windows[used])

    @property
    def error(self) -> float | None:
        return share(np.abs(self.confidence - self.accuracy) @ self.windows, self.windows.sum())


class Tradeoff(NamedTuple):
    """Both errors of verification as the threshold rises, from accepting all to accepting none: a DET curve."""

    false_accepts: Array
    false_rejects: Array

    @classmethod
    def of(cls, genuine: Array, impostor: Array) -> "Tradeoff":
        genuine, impostor = np.sort(genuine), np.sort(impostor)
        # Between two genuine scores only the false accepts change, so the corners of the curve are all here.
        thresholds = np.unique(genuine)
        rejected, turned_away = (
            np.stack([np.searchsorted(scores, thresholds, side) for side in ("left", "right")], 1).ravel() / len(scores)
            for scores in (genuine, impostor)
        )
        return cls(np.r_[1, 1 - turned_away, 0], np.r_[0, rejected, 1])

    @property
    def equal_error_rate(self) -> float:
        return float(np.interp(0, self.false_rejects - self.false_accepts, self.false_rejects))


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def log_loss(probabilities: Array) -> float | None:
    """Of the probabilities that the true classes got. Zero counts as 2⁻⁵², so that the loss is finite."""
    return share(0.0 - np.log(np.maximum(probabilities, 2.0**-52)).sum(), len(probabilities))


def resampled_interval(units: Array, right: Array, most_trials: float) -> tuple[float, float]:
    """A 95% interval for the accuracy, where only windows of different units are independent.

    Resampling whole units tells how many independent trials the windows are worth. The interval is Wilson's for so
    many, with Student's t. Percentiles of the resamples would be too narrow with few units, and empty at 100%.
    """
    from scipy.special import stdtrit

    windows, hits = np.bincount(units), np.bincount(units, right).astype(np.int64)
    base = windows.max() + 1
    kinds, alike = np.unique((windows * base + hits)[windows > 0], return_counts=True)  # far fewer than the units
    count, accuracy, random = int(alike.sum()), float(right.mean()), np.random.default_rng(0)
    if count < 2:
        return 0.0, 1.0
    draws = (random.multinomial(count, alike / count, 50) for _ in range(_RESAMPLES // 50))
    accuracies = np.concatenate([(drawn @ (kinds % base)) / (drawn @ (kinds // base)) for drawn in draws])
    variance, of_one = accuracies.var() * count / (count - 1), accuracy * (1 - accuracy)
    pull = stdtrit(count - 1, 0.975) ** 2 * max(variance / of_one if of_one else 0, 1 / most_trials)
    middle, reach = accuracy + pull / 2, np.sqrt(pull * of_one + pull**2 / 4)
    low, high = np.clip(np.array([middle - reach, middle + reach]) / (1 + pull), [0, accuracy], [accuracy, 1])
    return float(low), float(high)
