"""Converting a stream of samples to another rate, in a way that can be saved and carried on."""

import math

import numpy as np

from framefold.parts import Array

_LEAD = 512
"""How early a converter starts, in samples at the lower rate. It is well over the reach of soxr's filter."""
NO_SAMPLES = np.empty(0, np.float32)


class Resampler:
    """The same samples give the same result, bit for bit, in any chunks.

    soxr's state cannot be saved. So each second of the result comes from a new converter, which starts a little
    early. `kept` and `given` are then all the state that there is.
    """

    def __init__(self, from_rate: int, to_rate: int, kept: Array = NO_SAMPLES, given: int = 0) -> None:
        self._from_rate = from_rate
        self._to_rate = to_rate
        self.kept = kept
        """The samples since the current converter's start."""
        self.given = given
        """How many samples it has given."""
        # A converter must start at an instant that has a sample at both rates.
        instants = math.gcd(from_rate, to_rate)
        self._lead = math.ceil(_LEAD * instants / min(from_rate, to_rate)) * (from_rate // instants)
        self._restart()

    def push(self, samples: Array, last: bool) -> Array:
        """The resampled samples that these complete. If they are the `last`, all that remain."""
        self.kept = np.concatenate([self.kept, samples])
        parts = []
        while True:
            end_of_second = (self.given // self._to_rate + 1) * self._to_rate
            piece = self.kept[self._fed : self._fed + self._from_rate // 4]
            self._fed += len(piece)
            is_all_fed = self._fed == len(self.kept)
            made = self._converter.resample_chunk(piece, last and is_all_fed)
            parts.append(made[self.given - self._next_made : end_of_second - self._next_made])
            self._next_made += len(made)
            self.given += len(parts[-1])
            if self.given == end_of_second:
                self.kept = self.kept[self._start() - self._first_kept :]
                self._restart()
            elif is_all_fed:
                return np.concatenate(parts)

    def _start(self) -> int:
        """The sample at which the converter of the current second starts."""
        return max(self.given // self._to_rate * self._from_rate - self._lead, 0)

    def _restart(self) -> None:
        import soxr

        self._converter = soxr.ResampleStream(self._from_rate, self._to_rate, 1)
        self._first_kept = self._start()
        self._fed = 0
        self._next_made = self._first_kept * self._to_rate // self._from_rate
