"""Mel-frequency cepstral coefficients."""

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from framefold import DataError
from framefold.parts import Array, Arrays, Frames, Layout, Rows, stored
from framefold_audio.levels import are_heard, at_full_scale, learnt_range
from framefold_audio.rates import HIGHEST, LOWEST, column_at

_SILENCE = float(np.finfo(np.float64).eps)  # the least energy, so that silence has a logarithm


class Fitted(NamedTuple):
    taper: Array
    filters: Array
    """(filters, frequencies)."""
    cosines: Array
    """(coefficients, filters): the DCT, liftered."""
    heard: Array | None
    """The least and greatest level of a frame that gives evidence, in dB. None takes every frame as it is."""


class Mfcc(Frames):
    """Pre-emphasis, a Hamming taper, triangular mel filters, a logarithm and a DCT. Coefficient 0 is the log energy.

    It reads the column `audio_RATE`, such as `audio_16000`, with a sample from -1 to 1 in each row. Pre-emphasis
    needs the sample before, so a run's first frame starts at its second sample. A silent frame is missing.
    """

    kind = "mfcc"

    sample_rate: int = Field(16_000, ge=LOWEST, le=HIGHEST)
    """Samples a second. Recordings at other rates are resampled as they are read."""
    size_ms: float = Field(25, ge=4, le=200)
    """How long a frame is, in milliseconds."""
    hop_ms: float = Field(10, ge=1, le=1000)
    """How far apart frames are, in milliseconds."""
    coefficients: int = Field(13, ge=1)
    """How many to keep."""
    filters: int = Field(26, ge=1, le=256)
    """How many mel filters cover the frequencies up to half the sample rate."""
    pre_emphasis: float = Field(0.97, ge=0, le=1)
    """The share of the sample before that is taken off each."""
    lifter: int = Field(22, ge=0)
    """Coefficient n is multiplied by 1 + lifter / 2 × sin(πn / lifter). With 0 it is left alone."""
    silence_db: Annotated[float, Field(ge=-200, le=0)] | Literal["learned", "none"] = "learned"
    """A frame under this level, in dB of full scale, gives no evidence. By default 15 dB under the quiet recordings
    in training."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.coefficients > self.filters:
            raise ValueError(f"coefficients ({self.coefficients}) is above filters ({self.filters}). Lower it")
        if not self._mel_filters().any(axis=1).all():
            raise ValueError("some filters are narrower than one frequency. Lower filters, or raise size_ms")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        return (column_at(self.sample_rate),)

    @property
    def waveform_rate(self) -> int:
        return self.sample_rate

    @property
    def lookback(self) -> int:
        return int(self.size_ms * self.sample_rate / 1000 + 0.5)

    @property
    def stride(self) -> int:
        return int(self.hop_ms * self.sample_rate / 1000 + 0.5)

    @property
    def _points(self) -> int:
        """The length of the Fourier transform."""
        return 1 << (self.lookback - 1).bit_length()

    def _mel_filters(self) -> Array:
        hertz = np.geomspace(700, 700 + self.sample_rate / 2, self.filters + 2) - 700  # even on the mel scale
        edges = np.floor((self._points + 1) * hertz / self.sample_rate)[:, None]
        low, peak, high, frequency = edges[:-2], edges[1:-1], edges[2:], np.arange(self._points // 2 + 1)
        rising, falling = (frequency - low) / np.maximum(peak - low, 1), (high - frequency) / np.maximum(high - peak, 1)
        filters: Array = np.maximum(np.where(frequency < peak, rising, falling), 0)
        return filters

    def fit(self, rows: Rows) -> Arrays:
        silence, loudest = learnt_range(rows, self.lookback) or (-np.inf, np.inf)
        if self.silence_db != "learned":
            silence = -np.inf if self.silence_db == "none" else self.silence_db
        return {"heard": np.array([silence, loudest], np.float64)}

    def update(self, arrays: Arrays, rows: Rows) -> Arrays:
        """The range widens, so that a quieter speaker can be enrolled."""
        found = learnt_range(rows, self.lookback)
        if not arrays or not found:
            return arrays
        silence, loudest = arrays["heard"]
        silence = min(silence, *found) if self.silence_db == "learned" else silence
        return {"heard": np.array([silence, max(loudest, *found)])}

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Fitted:
        if len(names) != 1:
            raise DataError(f'column "{self.inputs[0]}" holds lists of samples. Set input.burst = true.')
        order = np.arange(self.coefficients)[:, None]
        cosines = np.sqrt(2 / self.filters) * np.cos(np.pi * order * (np.arange(self.filters) + 0.5) / self.filters)
        lift = 1 + self.lifter / 2 * np.sin(np.pi * order / max(self.lifter, 1))
        heard = stored(arrays, "heard", np.float64, 2) if arrays else None
        return Fitted(np.hamming(self.lookback), self._mel_filters(), cosines * lift, heard)

    def layout(self, fitted: Fitted) -> Layout:
        return Layout("numbers", self.coefficients, names=tuple(f"mfcc {n}" for n in range(self.coefficients)))

    def make(self, fitted: Fitted, rows: Rows) -> Array:
        spans = rows.spans(self.lookback + 1)[:, :, 0]
        if fitted.heard is None:
            return self._cepstra(fitted, spans)
        spans = at_full_scale(spans)
        is_heard = are_heard(spans, *fitted.heard)
        frames = np.full((len(spans), self.coefficients), np.nan)
        frames[is_heard] = self._cepstra(fitted, spans[is_heard])
        return frames

    def _cepstra(self, fitted: Fitted, spans: Array) -> Array:
        # NumPy transforms signals several at a time, and those left over by other code that may round differently.
        # Padding to a multiple of 8 leaves none over, so a frame comes out the same in any block.
        signals = np.zeros((len(spans) + -len(spans) % 8, self._points))
        with np.errstate(invalid="ignore", over="ignore"):  # a missing sample gives a missing frame
            signals[: len(spans), : self.lookback] = (spans[:, 1:] - self.pre_emphasis * spans[:, :-1]) * fitted.taper
            spectra = np.fft.rfft(signals)
            power = (spectra.real**2 + spectra.imag**2) / self._points
            # einsum is used for the same reason: with BLAS, the rounding depends on the size of the block.
            bands = np.log(np.maximum(np.einsum("nf,bf->nb", power, fitted.filters), _SILENCE))
            frames: Array = np.einsum("nb,cb->nc", bands, fitted.cosines)
            frames[:, 0] = np.log(np.maximum(power.sum(axis=1), _SILENCE))
        return frames[: len(spans)]
