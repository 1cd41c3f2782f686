"""An affine classifier of `pooling`'s features, applied to each frame, so that the features are never written out.

A frame adds a number for each class or, if frames have positions, `_TERMS` for each. Its peaks and bounds follow, as
maxima. `pooling_marks` defines these terms.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Doubles, Doubles2, Floats2, Floats3, Longs
from framefold._support.kernels.lanes import WIDTH, add, broadcast, fill, fma, load, store
from framefold._support.kernels.tiles import aligned
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.accumulators.pooling_features import Places
from framefold.methods.accumulators.pooling_marks import BOUNDS, RIVALS, MarkBuffers, bowl, ramp, span_of
from framefold.methods.statistics.level_tables import LEVEL_BLOCK, LevelTable
from framefold.methods.statistics.products import check_size
from framefold.parts import Array, Growth

_TERMS = 6
_PLAIN, _RAMP, _RAMP_BY_POSITION, _BOWL, _BOWL_BY_POSITION, _BOWL_BY_SQUARE = range(_TERMS)


class _Parts(NamedTuple):
    """What each frame's marks give each class."""

    shares: Doubles2
    """With positions, the classes come three times: for the shares, the ramps and the bowls."""
    excesses: Floats2
    winners: Doubles2
    maxima: Doubles2


class _Finishing(NamedTuple):
    peak_ceilings: Doubles
    peak_weights: Doubles2
    offsets: Doubles


class PooledScores:
    def __init__(self, places: Places, weights: Array, offsets: Array, peak_ceilings: Array) -> None:
        """`weights` is (features, classes)."""
        self._classes = classes = len(offsets)
        pools = places.excesses // places.ramps
        by_column = weights[: places.excesses].reshape(pools, -1, places.columns, classes).transpose(2, 1, 0, 3)
        self._shares = LevelTable.of_thresholds(
            by_column.reshape(places.columns, -1, pools * classes), np.zeros(pools * classes)
        )
        winners = weights[places.winners : places.peaks].reshape(-1, RIVALS, classes)
        self._winners = LevelTable(winners, np.zeros(classes))
        padding = (0, -places.columns % LEVEL_BLOCK), (0, -classes % WIDTH)
        excesses = np.pad(weights[places.excesses : places.winners].astype(np.float32), padding)
        self._excess_weights = aligned(excesses.reshape(len(excesses), -1, WIDTH).transpose(1, 0, 2))
        peak_weights = np.array(weights[places.peaks :], np.float64, order="C")
        self._finishing = _Finishing(peak_ceilings, peak_weights, np.array(offsets, np.float64))
        self._width = classes * (1 if pools == 1 else _TERMS) + len(peak_ceilings) + BOUNDS

    def add_lifting(self, steps: StepTable, marks: MarkBuffers) -> Buffer:
        parts = SimpleNamespace(
            shares=self._shares.add_steps(steps, marks.levels),
            excesses=Buffer.empty(np.float32, len(self._excess_weights) * WIDTH),
            winners=self._winners.add_steps(steps, marks.winners),
            maxima=marks.maxima,
        )
        steps.add(_weigh_excesses, marks.excesses, self._excess_weights, parts.excesses)
        lifted = Buffer.empty(np.float64, self._width)
        steps.add(_join, parts, lifted)
        return lifted

    def carried(self, earlier: "PooledScores", totals: Array, frames: Array, growth: Growth) -> Array:
        """Totals (keys, parts, width) of another classifier, for this one to finish.

        Sums make sense only with the offsets and the weights of peaks that were fitted beside them. So each frame so
        far also gets the difference that those make, for its key's peaks so far.
        """
        sums, maxima = np.split(totals, [totals.shape[-1] - len(self._finishing.peak_ceilings) - BOUNDS], axis=-1)
        peaks = maxima[..., :-BOUNDS].max(axis=1, where=frames[..., None] > 0, initial=-np.inf)
        with np.errstate(invalid="ignore"):  # a key may have no frame, and a class an offset of -inf
            shift = earlier._added_at_finish(peaks) - self._added_at_finish(peaks)[:, growth.places]
        terms = np.split(sums, sums.shape[-1] // len(growth.places), axis=-1)
        terms[_PLAIN] = terms[_PLAIN] + frames[..., None] * np.where(np.isfinite(shift), shift, 0.0)[:, None]
        return np.concatenate([*map(growth.widen, terms), maxima], axis=-1)

    def _added_at_finish(self, peaks: Array) -> Array:
        ceilings, weights, offsets = self._finishing
        added: Array = np.einsum("kp,pc->kc", np.minimum(peaks, ceilings), weights) + offsets  # BLAS would vary by size
        return added

    def add_finishing(self, steps: StepTable, totals: Buffer, frames: Buffer) -> Buffer:
        check_size(totals, self._width)
        scores = Buffer.empty(np.float64, self._classes)
        steps.add(_finish, totals, frames, self._finishing, scores)
        return scores


@step
def _weigh_excesses(excesses: Floats2, weights: Floats3, out: Grows[Floats2]) -> None:
    """`weights` is (blocks of classes, columns, WIDTH). Four sums run side by side, to hide the latency of each."""
    scores = resized(out, len(excesses))
    blocks, columns, _ = weights.shape
    for frame in range(len(excesses)):
        for block in range(blocks):
            a = b = c = d = fill(weights, 0)
            for column in range(0, columns, 4):
                excess = frame * columns + column
                at = (block * columns + column) * WIDTH
                a = fma(broadcast(excesses, excess), load(weights, at), a)
                b = fma(broadcast(excesses, excess + 1), load(weights, at + WIDTH), b)
                c = fma(broadcast(excesses, excess + 2), load(weights, at + 2 * WIDTH), c)
                d = fma(broadcast(excesses, excess + 3), load(weights, at + 3 * WIDTH), d)
            store(scores, (frame * blocks + block) * WIDTH, add(add(a, b), add(c, d)))


@step
def _join(parts: _Parts, out: Grows[Doubles2]) -> None:
    lifted = resized(out, len(parts.shares))
    classes = parts.winners.shape[1]
    maxima = parts.maxima.shape[1]
    sums = np.uint64(lifted.shape[1] - maxima)
    for frame in range(len(lifted)):
        position = parts.maxima[frame, maxima - BOUNDS]
        for c in range(classes):
            lifted[frame, c] = parts.shares[frame, c] + parts.excesses[frame, c] + parts.winners[frame, c]
        for c in range(classes if sums > classes else 0):
            of_ramps = parts.shares[frame, classes + c]
            of_bowls = parts.shares[frame, 2 * classes + c]
            lifted[frame, _RAMP * classes + c] = of_ramps
            lifted[frame, _RAMP_BY_POSITION * classes + c] = of_ramps * position
            lifted[frame, _BOWL * classes + c] = of_bowls
            lifted[frame, _BOWL_BY_POSITION * classes + c] = of_bowls * position
            lifted[frame, _BOWL_BY_SQUARE * classes + c] = of_bowls * position**2
        for column in range(np.uint64(maxima)):
            lifted[frame, sums + column] = parts.maxima[frame, column]


@step
def _finish(totals: Doubles2, frames: Longs, finishing: _Finishing, out: Grows[Doubles2]) -> None:
    scores = resized(out, len(totals))
    peaks, classes = finishing.peak_weights.shape
    sums = totals.shape[1] - peaks - BOUNDS
    for window in range(len(totals)):
        row = totals[window]
        span = span_of(totals, window)
        for c in range(classes):
            total = row[_PLAIN * classes + c]
            if sums > classes:
                total += ramp(span, row[_RAMP * classes + c], row[_RAMP_BY_POSITION * classes + c])
                by_position = row[_BOWL_BY_POSITION * classes + c]
                total += bowl(span, row[_BOWL * classes + c], by_position, row[_BOWL_BY_SQUARE * classes + c])
            scores[window, c] = total / frames[window] + finishing.offsets[c]
        for peak in range(peaks):
            height = min(row[sums + peak], finishing.peak_ceilings[peak])
            for c in range(classes):
                scores[window, c] += height * finishing.peak_weights[peak, c]
