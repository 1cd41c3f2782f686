"""Smoothing across windows, by a forward filter."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from pydantic import Field

from framefold._support.kernels import Doubles2, Flags, Ints, Longs, Out
from framefold._support.steps.moving import copy_rows
from framefold.errors import DataError, FileError
from framefold.methods.statistics.calibration.curve import Calibration, aged
from framefold.methods.statistics.calibration.fitting import fit_curve
from framefold.parts import Array, Arrays, Growth, HeldOut, Label, nest, stored, unnest
from framefold.parts.compiled import Buffer, CompiledRule, DecisionBuffers, Grows, StepTable, Windows, resized, step

_MOST_CLASSES = 2000
_WEIGHTS = tuple(np.geomspace(8, 1 / 16, 29).tolist())
_FLOORS = (1e-3, 0.1, 0.5)
_PSEUDO_COUNT = 0.01
"""Added to the transitions from each class, so that none is impossible."""
_MOST_WORK = 2e6
"""About the most multiplications that the filter may spend on each setting that is tried."""
_NOT_YET = -1.0
"""Stands for the belief in a class that a swap brought, until the first window in which that class competes."""


class MarkovChain(NamedTuple):
    transitions: Doubles2
    """P(next class | class) over one hop."""
    hop: float
    """In rows or frames."""
    weight: float
    floor: float
    """What is added to a window's probabilities, over all classes, so that no one window can rule a class out."""


class Fitted(NamedTuple):
    chain: MarkovChain
    calibration: Calibration


class Smooth(CompiledRule):
    """Carries a belief from window to window: moved by the learnt rates of change, then weighed by the window.

    It only looks back, so no decision waits. The probabilities are calibrated afresh; the scores stay the window's.
    """

    kind = "smooth"

    weight: float | None = Field(default=None, gt=0, le=8)
    """The power that a window's probabilities are raised to: the lower, the steadier and the slower to change. By
    default, the steadiest weight that still gives half of the best gain in accuracy on held-out data."""

    def fit(self, held: HeldOut) -> Arrays:
        decisions = held.decisions
        classes = len(held.taught)
        hops = np.diff(decisions.windows["end_frame"])[np.diff(decisions.run) == 0]
        arrays = {"counts": _counts(held), "hop": np.array([max(1.0, np.median(hops)) if len(hops) else 1.0])}
        some = np.arange(min(len(decisions), max(500, int(_MOST_WORK / (classes * (classes + 4))))))
        sample, truth = decisions.take(some), held.truth[some]
        judged = (held.truth[some] >= 0) & (decisions.label[some] >= 0)

        def smoothed(setting: tuple[float, float]) -> tuple[Array, Array]:
            chain = _chain(arrays | {"setting": np.array(setting)}, classes)
            steps, block = StepTable(), DecisionBuffers.of(sample)
            state = Buffer(np.zeros((sample.run.max(initial=0) + 1, classes + 1)))
            beliefs = _add_filter(steps, chain, block, state)
            steps.run()
            return block.label.rows, beliefs.rows

        def errors(setting: tuple[float, float]) -> tuple[int, int]:
            label = smoothed(setting)[0]
            wrong = judged & (label != truth)
            changed = (np.diff(label, prepend=0) != 0) & (np.diff(sample.run, prepend=-1) == 0)
            return int((wrong & changed).sum()), int(wrong.sum())

        tried = {each: errors(each) for each in product([self.weight] if self.weight else _WEIGHTS, _FLOORS)}
        fewest = min(wrong for _, wrong in tried.values())
        plain = (judged & (decisions.label[some] != truth)).sum()
        accurate_enough = [each for each, (_, wrong) in tried.items() if wrong <= max(fewest, (fewest + plain) / 2)]
        setting = min(accurate_enough, key=tried.__getitem__)
        beliefs = smoothed(setting)[1]
        curve = fit_curve(beliefs, judged.astype(np.int64), truth, False, False) if classes > 1 else {}
        return arrays | {"setting": np.array(setting)} | nest("calibration", curve)

    def update(self, arrays: Arrays, held: HeldOut, growth: Growth) -> Arrays:
        counts = _counts(held)
        counts[np.ix_(growth.places, growth.places)] += growth.retain * arrays["counts"]
        return arrays | {"counts": counts} | nest("calibration", aged(unnest("calibration", arrays), growth, 0.0))

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> Fitted:
        calibration = Calibration(unnest("calibration", arrays), len(classes), shares=False, summed=False)
        return Fitted(_chain(arrays, len(classes)), calibration)

    def state_size(self, fitted: Fitted) -> int:
        return len(fitted.chain.transitions) + 1

    def swapped_state(self, earlier: Fitted, fitted: Fitted, state: Array, growth: Growth) -> Array:
        return np.column_stack([growth.widen(state[:, :-1], _NOT_YET), state[:, -1]])

    def apply_steps(self, fitted: Fitted, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        beliefs, lengths = _add_filter(steps, fitted.chain, decisions, state), Buffer.empty(np.int64)
        steps.add(_fill_with_ones, beliefs, lengths)
        steps.add(copy_rows, fitted.calibration.add_steps(steps, beliefs, lengths), decisions.probabilities)


def _counts(held: HeldOut) -> Array:
    """How often each class followed each, passing over windows without a label."""
    if (classes := len(held.taught)) > _MOST_CLASSES:
        raise DataError(f'the rule "smooth" takes up to {_MOST_CLASSES:,} classes, and there are {classes:,}.')
    truth = held.truth[held.truth >= 0].astype(np.int64)
    run = held.decisions.run[held.truth >= 0]
    pairs = (truth[:-1] * classes + truth[1:])[np.diff(run) == 0]
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes).astype(np.float64)


def _chain(arrays: Arrays, classes: int) -> MarkovChain:
    counts = stored(arrays, "counts", np.float64, classes, classes)
    weight, floor = stored(arrays, "setting", np.float64, 2)
    (hop,) = stored(arrays, "hop", np.float64, 1)
    if not (((counts >= 0) & (counts < 1e18)).all() and 0 < weight <= 8 and 1e-9 < floor < 1 and 1 <= hop < 1e300):
        raise FileError('the arrays of the rule "smooth" are impossible')
    transitions = counts + np.eye(classes) + _PSEUDO_COUNT / classes
    return MarkovChain(transitions / transitions.sum(axis=1, keepdims=True), float(hop), float(weight), float(floor))


def _add_filter(steps: StepTable, chain: MarkovChain, decisions: DecisionBuffers, state: Buffer) -> Buffer:
    """The log beliefs. The labels are changed in place."""
    beliefs = decisions.probabilities.like()
    steps.add(_filter, chain, decisions, decisions.context.allowed, state, beliefs)
    return beliefs


@step
def _fill_with_ones(beliefs: Doubles2, results: Grows[Longs]) -> None:
    lengths = resized(results, len(beliefs))
    for i in range(len(lengths)):
        lengths[i] = 1


class _Decisions(NamedTuple):
    windows: Windows
    frames: Longs
    scores: Doubles2
    probabilities: Doubles2
    label: Out[Ints]
    run: Longs


@step
def _filter(
    chain: MarkovChain, decisions: _Decisions, allowed: Flags, state: Out[Doubles2], results: Grows[Doubles2]
) -> None:
    """A run's state is its belief in each class, and then where its latest window ended."""
    windows, frames, scores, probabilities, label, run = decisions
    beliefs = resized(results, len(run))
    classes = len(chain.transitions)
    for i in range(len(run)):
        belief = state[run[i]][:classes]
        latest_end = state[run[i], classes]
        total = 0.0
        # A stream with a shorter hop than training had sees less change, and less that is new, in each.
        hops = min(max(windows[i].end_frame - latest_end, 1.0) / chain.hop, 1.0)
        for c in range(classes):
            beliefs[i, c] = (1.0 - hops) * max(belief[c], 0.0)
        for before in range(classes):
            moving = hops * max(belief[before], 0.0)
            for c in range(classes):
                beliefs[i, c] += moving * chain.transitions[before, c]
        for c in range(classes):
            likelihood = probabilities[i, c] + chain.floor / classes if frames[i] else 1.0
            if latest_end:
                beliefs[i, c] *= likelihood ** (chain.weight * math.sqrt(hops))
            else:
                beliefs[i, c] = likelihood**chain.weight
            if not allowed[c] or (belief[c] == _NOT_YET and scores[i, c] == -np.inf):
                beliefs[i, c] = 0.0
            total += beliefs[i, c]
        for c in range(classes):
            share = beliefs[i, c] / total
            beliefs[i, c] = math.log(share)
            if share > 0.0 or belief[c] != _NOT_YET:
                belief[c] = share
        state[run[i], classes] = max(windows[i].end_frame, 0.5)  # 0 means that the run has had no window
        if label[i] < 0:
            continue
        for c in range(classes):
            if beliefs[i, c] > beliefs[i, label[i]]:
                label[i] = c
