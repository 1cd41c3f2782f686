"""How far each column's recent readings, over all keys, lie from those of training."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Longs, Of, Out
from framefold._support.steps import Buffer, StepTable, step
from framefold.engine.hashing import MULTIPLIER
from framefold.engine.slots import record, require
from framefold.parts import Array
from framefold.pipeline.drift_reference import DriftReference

_MEAN_GAP = 32
"""One row in about this many is a sample."""
_FIRST_ROWS = 256
"""These are all samples, so that a new stream soon has something to show."""
_SAMPLING = record("samples", "gap", "skip")
"""How many there have been; how many rows lie between the last and the next; and how many of those are to come."""
_WEIGHT, _SUM, _SQUARES = range(3)


class Drift(NamedTuple):
    """Of one column. Readings like those of training give about 0 and 1."""

    shift: float
    """The recent mean less that of training, in standard deviations of training."""
    spread: float
    """The recent standard deviation over that of training."""


class _Columns(NamedTuple):
    places: Longs
    means: Doubles
    scales: Doubles
    bounds: Doubles2
    decays: Doubles
    """What a sample's weight is multiplied by, as each number of rows passes."""


class DriftMeter:
    """Keeps sums of standard scores over a sample of the rows, in which the older ones fade."""

    def __init__(self, reference: DriftReference, names: Sequence[str]) -> None:
        varied = reference.deviations > 0
        self._names = [names[place] for place in reference.places[varied]]
        self._columns = _Columns(
            reference.places[varied],
            reference.means[varied],
            1 / reference.deviations[varied],
            np.ascontiguousarray(reference.bounds[:, varied]),
            0.5 ** (np.arange(2 * _MEAN_GAP + 1) / reference.rows[1]),
        )
        self._sampling, self._sums = np.zeros(1, _SAMPLING), np.zeros((len(self._names), 3))

    def add_steps(self, steps: StepTable, numbers: Buffer) -> None:
        steps.add(_sample, numbers, self._columns, self._sampling, self._sums)

    @property
    def drift(self) -> dict[str, Drift]:
        """A column that has had no reading is left out."""
        found = {}
        for name, (weight, total, squares) in zip(self._names, self._sums.tolist(), strict=True):
            if weight > 0:
                mean = total / weight
                found[name] = Drift(mean, math.sqrt(max(squares / weight - mean * mean, 0.0)))
        return found

    def save(self) -> dict[str, Any]:
        return {"sampling": self._sampling.item(), "sums": dict(zip(self._names, self._sums.tolist(), strict=True))}

    def restore(self, saved: Mapping[str, Any]) -> None:
        samples, gap, skip = map(int, saved["sampling"])
        self._sampling[0] = samples, gap, skip
        for sums, name in zip(self._sums, self._names, strict=True):
            sums[:] = saved["sums"].get(name, 0.0)
        is_sound = 0 <= samples < 2**62 and 0 <= skip <= gap < 2 * _MEAN_GAP and np.isfinite(self._sums).all()
        require(bool(is_sound), "its sums of recent readings are impossible")


def rescaled(
    saved: Mapping[str, Any], earlier: DriftReference, later: DriftReference, names: Sequence[str]
) -> dict[str, Any]:
    """What a meter saved, with the same readings as standard scores of another reference."""
    before = {int(place): (mean, deviation) for place, mean, deviation in zip(*earlier[:3], strict=True)}
    sums = {}
    for place, mean, deviation in zip(later.places.tolist(), later.means, later.deviations, strict=True):
        if deviation > 0 and names[place] in saved["sums"]:
            weight, total, squares = saved["sums"][names[place]]
            shift, scale = (before[place][0] - mean) / deviation, before[place][1] / deviation
            squares = scale**2 * squares + 2 * scale * shift * total + shift**2 * weight
            sums[names[place]] = [weight, scale * total + shift * weight, squares]
    return {**saved, "sums": sums}


@step
def _sample(
    numbers: Doubles2, columns: _Columns, samplings: Out[Annotated[Array, Of(_SAMPLING)]], sums: Out[Doubles2]
) -> None:
    sampling = samplings[0]
    row = sampling.skip
    while row < len(numbers):
        weight = sampling.gap + 1
        decay = columns.decays[weight]
        for c in range(len(columns.places)):
            reading = numbers[row, np.uint64(columns.places[c])]
            if abs(reading) < np.inf:
                within = min(max(reading, columns.bounds[0, c]), columns.bounds[1, c])
                score = (within - columns.means[c]) * columns.scales[c]
                sums[c, _WEIGHT] = decay * sums[c, _WEIGHT] + weight
                sums[c, _SUM] = decay * sums[c, _SUM] + weight * score
                sums[c, _SQUARES] = decay * sums[c, _SQUARES] + weight * score * score
        sampling.samples += 1
        # Even gaps could keep step with keys that take turns, or with a period of the signal.
        uneven = ((np.uint64(sampling.samples) * MULTIPLIER) >> np.uint64(32)) * np.uint64(2 * _MEAN_GAP - 1)
        sampling.gap = np.int64(uneven >> np.uint64(32)) if sampling.samples >= _FIRST_ROWS else 0
        row += sampling.gap + 1
    sampling.skip = row - len(numbers)
