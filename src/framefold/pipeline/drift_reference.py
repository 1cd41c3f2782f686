"""The means and deviations of training, against which a stream measures drift."""

from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Longs
from framefold.errors import FileError
from framefold.parts import Arrays, stored

_MOST_SCORE = 1e100


class DriftReference(NamedTuple):
    """Of some number columns in training. A model stores these arrays."""

    places: Longs
    """Where each column lies among the numbers of a row."""
    means: Doubles
    deviations: Doubles
    """0 for a column that hardly varied, which has no drift."""
    bounds: Doubles2
    """(2, columns): readings are cut to these, so that a wild one counts for little."""
    present: Doubles
    """The share of the rows that had a reading."""
    rows: Doubles
    """How many there were, and after how many more a recent one counts for half."""

    @classmethod
    def load(cls, arrays: Arrays, width: int) -> "DriftReference":
        places = stored(arrays, "places", np.int64, None)
        shapes = dict.fromkeys(("means", "deviations", "present"), (len(places),))
        shapes |= {"bounds": (2, len(places)), "rows": (2,)}  # type: ignore[dict-item]
        reals = {name: stored(arrays, name, np.float64, *shape) for name, shape in shapes.items()}
        reference = cls(places, **reals)
        is_finite = all(np.isfinite(each).all() for each in reals.values())
        are_places = ((places >= 0) & (places < width)).all()
        if not (is_finite and are_places and (reference.rows >= 1).all() and reference._has_finite_scores()):
            raise FileError("its means of the training readings are impossible")
        return reference

    def _has_finite_scores(self) -> bool:
        """Whether the standard scores of readings within the bounds can be squared and summed."""
        varied = self.deviations > 0
        with np.errstate(all="ignore"):
            scores = (self.bounds[:, varied] - self.means[varied]) * (1 / self.deviations[varied])
        return bool((np.abs(scores) < _MOST_SCORE).all())
