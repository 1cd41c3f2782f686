"""Turning sound into rows. Files and live chunks both go through this, so they give the same rows."""

import base64
from typing import Any, Self

import numpy as np
import pyarrow as pa

from framefold import DataError
from framefold.parts import Array
from framefold_audio.rates import column_at
from framefold_audio.resampling import NO_SAMPLES, Resampler

TIME, LAST = "time", "last"
_TIMED_ROWS_A_SECOND = 100
_MOST_CHANNELS = 64


def mono(chunk: Any) -> Array:
    """float32 samples from -1 to 1, given (samples,) or (samples, channels) of floats or of integer PCM."""
    if isinstance(chunk, bytes | bytearray):
        raise DataError(
            'expected an array of samples, found bytes. Say how they are coded: np.frombuffer(chunk, "<i2").'
        )
    samples = np.asarray(chunk)
    if samples.dtype.name not in ("float16", "float32", "float64", "uint8", "int8", "int16", "int32"):
        raise DataError(
            f"expected samples as floats, int16, int32, int8 or uint8, found {samples.dtype}. Convert them."
        )
    if samples.ndim != 1 and not (samples.ndim == 2 and 0 < samples.shape[1] <= _MOST_CHANNELS):
        raise DataError(f"expected the shape (samples,) or (samples, channels), found {samples.shape}. Transpose it.")
    floats = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        full_scale = 2 ** (8 * samples.itemsize - 1)
        zero = full_scale if samples.dtype.kind == "u" else 0
        floats = (floats - zero) / full_scale
    return floats if floats.ndim == 1 else np.ascontiguousarray(floats).mean(axis=1, dtype=np.float32)


class Recording:
    """One stream of sound, as rows at `rate`.

    The time of a sample is worked out from that of its row, and rounded. So `timed` rows start at fixed samples,
    whatever the chunks. Otherwise each chunk is a row.
    """

    def __init__(self, own_rate: int, rate: int, timed: bool) -> None:
        self._own_rate = own_rate
        self._rate = rate
        self._timed = timed
        self._resampler = Resampler(own_rate, rate) if own_rate != rate else None
        self._waiting = NO_SAMPLES
        """The samples that are left over, being too few for a row."""
        self._given = 0

    def rows(self, samples: Array, last: bool) -> dict[str, pa.Array]:
        """The rows that these samples complete. If they are the `last`, there is at least one row."""
        if self._resampler:
            samples = self._resampler.push(samples, last)
        samples = np.concatenate([self._waiting, samples])
        if self._timed:
            edges = np.arange(0, len(samples) + 1, self._rate // _TIMED_ROWS_A_SECOND)
            edges = np.append(edges, len(samples)) if last else edges
        else:
            edges = np.array([0, len(samples)])
        times = (self._given + edges[:-1]) / self._rate
        is_last = np.zeros(len(times), np.bool_)
        is_last[-1:] = last
        self._waiting = samples[edges[-1] :].copy()
        self._given += int(edges[-1])
        bursts = pa.LargeListArray.from_arrays(edges, samples)
        return {column_at(self._rate): bursts, TIME: pa.array(times), LAST: pa.array(is_last)}

    def save(self) -> dict[str, Any]:
        """Its state, as JSON."""
        kept = self._resampler.kept if self._resampler else NO_SAMPLES
        return {"given": self._given, "waiting": _encoded(self._waiting), "kept": _encoded(kept)}

    def restore(self, saved: dict[str, Any]) -> Self:
        self._given = int(saved["given"])
        self._waiting = _decoded(saved["waiting"])
        if self._resampler:
            resampled = self._given + len(self._waiting)
            self._resampler = Resampler(self._own_rate, self._rate, _decoded(saved["kept"]), resampled)
        return self


def _encoded(samples: Array) -> str:
    return base64.b64encode(samples.astype("<f4").tobytes()).decode()


def _decoded(text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), "<f4")
