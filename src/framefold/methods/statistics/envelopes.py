"""The features of the frames `spectra`. Signals are tapered, padded to a power of two, and analysed eight at once."""

import math
from typing import NamedTuple

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold._support.kernels import Doubles, Doubles2, Doubles3, Flags, Longs, inline
from framefold._support.kernels.lanes import fill, fma, load_eight, multiply, store
from framefold._support.kernels.tiles import aligned_zeros
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.statistics.products import check_size
from framefold.methods.statistics.ranges import Range
from framefold.methods.statistics.signals import SILENCE, SUMMARY, mend, summarise
from framefold.methods.statistics.spectra import SIGNALS, Fourier, band_power, demodulate, power_at, transform

_THINNING = 4  # samples of a signal for each of an envelope, as the highest octave has a quarter of the frequencies
_LOWEST = 1.5  # cycles in a segment: below this, the taper has smeared the mean
_HIGHEST_IN_ENVELOPE = 1 / 16  # cycles a sample
_LEAST_SHARE = 1e-9  # of a signal's power, that a band is taken to have
_STILLNESS = math.sqrt(SILENCE)


class Placing(NamedTuple):
    """Where the samples of a segment lie among the numbers of its rows."""

    samples: int
    rows: int
    signal_step: int
    sample_step: int


class _Resolution(NamedTuple):
    """What signals of one length are analysed with."""

    fourier: Fourier
    taper: Doubles
    edges: Doubles
    """Of the bands at the usual speed, in cycles of the padded length."""


class _Constants(NamedTuple):
    placing: Placing
    scale: Doubles
    ordinary: Range
    usual_speed: float
    """0 if there is no speed."""
    octaves: int
    whole: _Resolution
    envelope: _Resolution


class _Scratch(NamedTuple):
    """For the signals in hand."""

    signals: Doubles2
    points: Doubles3
    envelopes: Doubles2
    envelope_points: Doubles3
    summary: Doubles2
    speeds: Doubles2
    """One column, with a row for each of a segment's."""
    scales: Doubles
    speed_ratios: Doubles
    """Each one's speed, as a multiple of the usual one."""
    is_present: Flags
    means: Doubles
    features: Doubles2


def _edges(highest: float, per_octave: int) -> Doubles:
    """In cycles of a segment. The last band is the first to reach `highest`."""
    edges = [_LOWEST]
    while edges[-1] < highest:
        edges.append(max(edges[-1] + 1, edges[-1] * 2 ** (1 / per_octave)))
    return np.array(edges)


class Analyser:
    def __init__(
        self,
        placing: Placing,
        width: int,
        scale: Doubles,
        ordinary: Range,
        usual_speed: float | None,
        per_octave: int,
        octaves: int,
    ) -> None:
        """A row has `width` numbers. With a `usual_speed`, the last is the speed, which is last in `ordinary` too."""
        size = placing.samples
        padded = 1 << (size - 1).bit_length()
        edges = _edges(size / 2, per_octave) / size
        envelope_edges = _edges(size * _HIGHEST_IN_ENVELOPE, per_octave) / size
        self.frequencies = (edges[:-1] + edges[1:]) / 2
        """The middle of each band at the usual speed, in cycles a sample."""
        self.envelope_frequencies = (envelope_edges[:-1] + envelope_edges[1:]) / 2
        taper = np.hanning(size)
        whole = _Resolution(Fourier.of(padded), taper, edges * padded)
        envelope = _Resolution(Fourier.of(padded // _THINNING), taper[::_THINNING].copy(), envelope_edges * padded)
        self._width = width
        self._constants = _Constants(placing, scale, ordinary, usual_speed or 0.0, octaves, whole, envelope)

    def add_steps(self, steps: StepTable, numbers: Buffer, ends: Buffer) -> Buffer:
        def lanes(rows: int) -> Doubles2:
            return aligned_zeros(rows * SIGNALS, np.float64).reshape(rows, SIGNALS)

        check_size(numbers, self._width)
        constants = self._constants
        per_signal = 1 + len(self.frequencies) + constants.octaves * (2 + len(self.envelope_frequencies))
        scratch = _Scratch(
            signals=lanes(constants.placing.samples),
            points=constants.whole.fourier.empty_points(),
            envelopes=lanes(ceil_div(constants.placing.samples, _THINNING)),
            envelope_points=constants.envelope.fourier.empty_points(),
            summary=lanes(len(SUMMARY)),
            speeds=np.zeros((constants.placing.rows, 1)),
            scales=np.zeros(SIGNALS),
            speed_ratios=np.ones(SIGNALS),
            is_present=np.zeros(SIGNALS, np.bool_),
            means=np.zeros(SIGNALS),
            features=np.zeros((SIGNALS, per_signal)),
        )
        frames = Buffer.empty(np.float64, len(constants.scale) * per_signal + bool(constants.usual_speed))
        steps.add(_analyse, numbers, ends, constants, scratch, frames)
        return frames


@inline
def _mean_speed(rows: Doubles2, ordinary: Range, speeds: Doubles2) -> float:
    """Of the readings that there are, whichever way the machine turns. Speed is often read less often than samples."""
    count = 0
    for row in range(len(rows)):
        speeds[count, 0] = rows[row, -1]
        count += math.isfinite(rows[row, -1])
    if not count:
        return np.nan
    mend(speeds[:count, 0], ordinary.low[-1], ordinary.high[-1])
    total = 0.0
    for row in range(count):
        total += abs(speeds[row, 0])
    return total / count


@inline
def _write_bands(
    resolution: _Resolution, points: Doubles3, lane: int, speed_ratio: float, whole: float, features: Doubles
) -> None:
    """Each band's log share of the power `whole`. A frequency that an edge cuts is shared in proportion."""
    fourier = resolution.fourier
    size = len(fourier.places)
    for band in range(len(resolution.edges) - 1):
        if math.isnan(speed_ratio):
            features[band] = np.nan
            continue
        # Frequency k is taken to cover k - 1/2 to k + 1/2.
        low = min(resolution.edges[band] * speed_ratio + 0.5, size // 2 + 1.0)
        high = min(resolution.edges[band + 1] * speed_ratio + 0.5, size // 2 + 1.0)
        power = 0.0
        for frequency in range(int(low), math.ceil(high)):
            power += power_at(fourier, points, lane, frequency) * (min(high, frequency + 1) - max(low, frequency))
        features[band] = math.log(power / (size * size * whole) + _LEAST_SHARE)


@inline
def _write_spectra(whole: _Resolution, scratch: _Scratch, lanes: int) -> None:
    for row in range(len(scratch.signals)):
        samples = load_eight(scratch.signals, row * SIGNALS)
        store(scratch.signals, row * SIGNALS, multiply(samples, fill(samples, whole.taper[row])))
    transform(whole.fourier, scratch.signals, scratch.points)
    for lane in range(lanes):
        power = band_power(whole.fourier, scratch.points, lane, 0, len(whole.fourier.places) // 2 + 1) + SILENCE
        scratch.features[lane, 0] = math.log(power)
        _write_bands(whole, scratch.points, lane, scratch.speed_ratios[lane], power, scratch.features[lane, 1:])


@inline
def _write_envelopes(constants: _Constants, scratch: _Scratch, lanes: int, octave: int) -> None:
    """An envelope has its signal's taper, so its mean is taken off in that shape."""
    envelope, envelopes, points = constants.envelope, scratch.envelopes, scratch.envelope_points
    size = len(constants.whole.fourier.places)
    stop = size // 2 >> octave
    demodulate(constants.whole.fourier, scratch.points, stop // 2, stop, envelope.fourier, points)
    for lane in range(lanes):
        total = weight = 0.0
        for row in range(len(envelopes)):
            envelopes[row, lane] = math.sqrt(power_at(envelope.fourier, points, lane, row)) / size
            total += envelopes[row, lane]
            weight += envelope.taper[row]
        scratch.means[lane] = total / weight
    means = load_eight(scratch.means, 0)
    for row in range(len(envelopes)):
        levels = load_eight(envelopes, row * SIGNALS)
        store(envelopes, row * SIGNALS, fma(means, fill(means, -envelope.taper[row]), levels))
    transform(envelope.fourier, envelopes, points)
    for lane in range(lanes):
        features = scratch.features[lane, len(constants.whole.edges) + octave * (1 + len(envelope.edges)) :]
        level = scratch.means[lane] + _STILLNESS
        swing = band_power(envelope.fourier, points, lane, 0, len(envelope.fourier.places) // 2 + 1)
        features[0] = math.log(level)
        features[1] = math.log(swing / (level * level) + _LEAST_SHARE)
        _write_bands(envelope, points, lane, scratch.speed_ratios[lane], level * level, features[2:])


@step
def _analyse(numbers: Doubles2, ends: Longs, constants: _Constants, scratch: _Scratch, out: Grows[Doubles2]) -> None:
    frames = resized(out, len(ends))
    placing, ordinary = constants.placing, constants.ordinary
    signals = len(constants.scale)
    per_signal = scratch.features.shape[1]
    for first in range(0, len(ends) * signals, SIGNALS):
        lanes = min(SIGNALS, len(ends) * signals - first)
        for lane in range(lanes):
            segment, signal = divmod(first + lane, signals)
            rows = numbers[ends[segment] - placing.rows + 1 : ends[segment] + 1]
            for sample in range(placing.samples):
                scratch.signals[sample, lane] = rows.flat[signal * placing.signal_step + sample * placing.sample_step]
            scratch.is_present[lane] = mend(scratch.signals[:, lane], ordinary.low[signal], ordinary.high[signal])
            scratch.scales[lane] = constants.scale[signal]
            if constants.usual_speed:
                frames[segment, -1] = _mean_speed(rows, ordinary, scratch.speeds)
                scratch.speed_ratios[lane] = frames[segment, -1] / constants.usual_speed
        summarise(scratch.signals, scratch.scales, scratch.summary)
        _write_spectra(constants.whole, scratch, lanes)
        for octave in range(constants.octaves):
            _write_envelopes(constants, scratch, lanes, octave)
        for lane in range(lanes):
            segment, signal = divmod(first + lane, signals)
            for place in range(per_signal):
                feature = scratch.features[lane, place]
                frames[segment, signal * per_signal + place] = feature if scratch.is_present[lane] else np.nan
