"""Input that is unlike any class."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from pydantic import Field

from framefold._support.kernels import Bytes, Doubles, Doubles2, Flags, Ints, Longs, Out
from framefold._support.steps import computed
from framefold.errors import FileError, FramefoldWarning
from framefold.methods.rules.fits import (
    KNOWN_TOKENS,
    READINGS,
    SCORE,
    add_known_shares,
    add_lengths,
    add_score_fits,
    measure_for,
)
from framefold.methods.rules.ladders import RATES, ladder_of, thresholds_at
from framefold.methods.rules.lengths import Lengths
from framefold.methods.rules.reading_distance import ReadingModel, contiguous_folds
from framefold.methods.rules.tails import upper_bound
from framefold.parts import Array, Arrays, Context, Decisions, Growth, HeldOut, Label, stored
from framefold.parts.compiled import Buffer, CompiledRule, DecisionBuffers, Grows, StepTable, leader_of, resized, step

_POOLED = 10
"""How many windows' worth of the spread of all classes each class's spread starts from."""
_BEYOND = 3
"""How many of a class's windows must lie beyond a threshold for it to have its own."""
_ANY_LENGTH = Lengths(1.0, 1.0, 1.0)


class Norms(NamedTuple):
    centres: Doubles
    """The usual fit of the windows that each class is chosen for."""
    margins: Doubles
    """How far below that a window of the usual length may be."""
    penalty: float
    """What an unseen token scores."""
    lengths: Lengths


class Fitted(NamedTuple):
    norms: Norms
    measure: int
    """What a window's fit is: one of `SCORE`, `READINGS` and `KNOWN_TOKENS`."""
    readings: ReadingModel | None
    ladder: Array | None
    """The margins at other rates."""


class Unknown(CompiledRule):
    """Leaves a window undecided, as `unknown`, where it fits its class worse than nearly all held-out windows did.

    Under a scorer that models each class, such as `gmm` or `naive_bayes`, the fit is the mean score of a frame, with
    unseen tokens counting against it. Under any other method it is how near the readings are to those of the class,
    or the share of the tokens that are known. It also serves a model with one class, fitted on normal data alone.
    """

    kind = "unknown"
    reasons = ("unknown", "unchecked")
    novel_reasons = ("unknown",)
    needs_likelihoods = True
    reads_readings = True
    tunable = ("rate",)

    rate: float = Field(default=0.02, gt=0, lt=0.5)
    """The share of ordinary windows that may be called unknown."""

    def fit(self, held: HeldOut) -> Arrays:
        classes, measure = len(held.taught), measure_for(held.decisions.context, held.decisions.readings is not None)
        decisions = _ordinary(held, measure)
        if len(decisions) < 2:
            warnings.warn("unknown: there are too few windows to learn from. Add data.", FramefoldWarning, stacklevel=2)
            norms = Norms(np.zeros(classes), np.full(classes, np.inf), 0.0, _ANY_LENGTH)
            return _named(Fitted(norms, SCORE, None, None))
        # An unseen token is taken to be as unlikely as three usual ones together.
        typical = float(np.median(_of(decisions, lambda steps, block: add_score_fits(steps, block, block.label, 0.0))))
        norms = Norms(np.zeros(classes), np.zeros(classes), typical - 2 * abs(typical), _ANY_LENGTH)
        unlearnt = Fitted(norms, measure, None, np.zeros((len(RATES), classes)))
        return _named(self._learnt(unlearnt, decisions, np.full(classes, True)))

    def update(self, arrays: Arrays, held: HeldOut, growth: Growth) -> Arrays:
        """Classes that are new, or have enough new windows, get new norms. A new one with none is never unknown."""
        norms, measure, readings, ladder = _fitted(arrays, len(growth.places))
        if (norms.margins == np.inf).all():
            return self.fit(held)
        decisions, carry = _ordinary(held, measure), growth._replace(retain=1.0).carry
        margins = np.full(growth.classes, np.inf)
        margins[growth.places] = norms.margins
        counts = np.bincount(decisions.label, minlength=growth.classes)
        changed = np.where(margins == np.inf, counts > 1, held.taught & (counts * self.rate >= 1))
        readings = readings and readings._replace(means=carry(readings.means), scales=carry(readings.scales))
        ladder = None if ladder is None else np.where(margins == np.inf, np.inf, carry(ladder.T).T)
        grown = Fitted(norms._replace(centres=carry(norms.centres), margins=margins), measure, readings, ladder)
        return _named(self._learnt(grown, decisions, changed) if changed.any() else grown)

    def retune(self, arrays: Arrays) -> Arrays:
        ladder = ladder_of(arrays, len(arrays["margins"]))
        return arrays | {"margins": thresholds_at(ladder, self.rate, "unknown.rate")}

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> Fitted:
        return _fitted(arrays, len(classes))

    def apply_steps(self, fitted: Fitted, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        reasons = _Reasons.of(decisions.context)
        label, unchecked, far = Buffer.empty(np.int32), Buffer.empty(np.bool_), Buffer.empty(np.bool_)
        steps.add(_pick_classes, decisions, reasons.first_fault, label)
        lengths = add_lengths(steps, decisions, fitted.measure)
        fits = _add_fits(steps, decisions, label, fitted)
        widths = fitted.norms.lengths.add_widths(steps, lengths)
        steps.add(_judge, fitted.norms.centres, fitted.norms.margins, label, fits, lengths, widths, unchecked, far)
        steps.add(_rename_strange, decisions, far, reasons)
        decisions.withhold(steps, unchecked, "unchecked")
        decisions.withhold(steps, far, "unknown")

    def _learnt(self, fitted: Fitted, decisions: Decisions, changed: Array) -> Fitted:
        """With new norms for the classes that are `changed`."""
        if fitted.measure == READINGS:
            readings, fits = _learnt_readings(fitted.readings, decisions, changed)
            fitted = fitted._replace(readings=readings)
        else:
            fits = _of(decisions, lambda steps, block: _add_fits(steps, block, block.label, fitted))
        norms, label, frames = fitted.norms, decisions.label, _counted(decisions, fitted.measure)
        members = [np.flatnonzero(label == c) for c in range(len(changed))]
        centres = np.array([np.median(fits[own] if len(own) else fits) for own in members])
        shortfalls = centres[label] - fits
        if changed.all():
            norms = norms._replace(lengths=Lengths.fit(frames, shortfalls))
        shortfalls /= norms.lengths.widths(frames)
        sizes = np.minimum(abs(shortfalls), np.quantile(abs(shortfalls), 0.99))
        spreads = np.array([(sizes[own].sum() + _POOLED * sizes.mean()) / (len(own) + _POOLED) for own in members])
        spreads = np.maximum(spreads, 1e-12 * (1 + abs(centres)))

        def margins_at(rate: float) -> Array:
            margins: Array = spreads * max(upper_bound(shortfalls / spreads[label], rate), 1.0)
            for c, own in enumerate(members):
                if len(own) * rate >= _BEYOND:
                    margins[c] = max(upper_bound(shortfalls[own], rate), spreads[c])
            return margins

        if fitted.ladder is not None:
            fitted = fitted._replace(ladder=np.where(changed, [margins_at(rate) for rate in RATES], fitted.ladder))
        centres, margins = np.where(changed, [centres, margins_at(self.rate)], [norms.centres, norms.margins])
        return fitted._replace(norms=norms._replace(centres=centres, margins=margins))


def _ordinary(held: HeldOut, measure: int) -> Decisions:
    decisions = held.decisions
    return decisions.take((held.truth >= 0) & (decisions.label >= 0) & (_counted(decisions, measure) > 0))


def _of(decisions: Decisions, add_steps: Callable[[StepTable, DecisionBuffers], Buffer]) -> Array:
    return computed(lambda steps: add_steps(steps, DecisionBuffers.of(decisions)))


def _counted(decisions: Decisions, measure: int) -> Array:
    return _of(decisions, lambda steps, block: add_lengths(steps, block, measure))


def _add_fits(steps: StepTable, decisions: DecisionBuffers, label: Buffer, fitted: Fitted) -> Buffer:
    if fitted.measure == KNOWN_TOKENS:
        return add_known_shares(steps, decisions)
    if fitted.readings is None:
        return add_score_fits(steps, decisions, label, fitted.norms.penalty)
    if decisions.readings is None or decisions.readings.shape != fitted.readings.means.shape[1:]:
        raise FileError('model: the rule "unknown" does not match the profile of the readings. Fit it again.')
    return fitted.readings.add_fits(steps, decisions.readings, label)


def _learnt_readings(earlier: ReadingModel | None, decisions: Decisions, changed: Array) -> tuple[ReadingModel, Array]:
    """The model of the readings, and each window's fit under one that has not seen that window or its neighbours."""
    readings, label, classes = decisions.readings, decisions.label, len(changed)
    assert readings is not None

    def learn(chosen: Array) -> ReadingModel:
        learnt = ReadingModel.fit(readings[chosen], label[chosen], classes)
        if earlier is None:
            return learnt
        means, scales = (np.where(changed[:, None], new, old) for new, old in zip(learnt[:2], earlier[:2], strict=True))
        return earlier._replace(means=means, scales=scales)

    fits = np.empty(len(label))
    for held in contiguous_folds(label):
        fits[held] = computed(learn(~held).add_fits, readings[held], label[held])
    return learn(np.full(len(label), True)), fits


def _named(fitted: Fitted) -> Arrays:
    norms = fitted.norms
    arrays = {"centres": norms.centres, "margins": norms.margins, "shape": np.array([norms.penalty, *norms.lengths])}
    arrays |= {} if fitted.ladder is None else {"ladder": fitted.ladder}
    return arrays | {"measure": np.array(fitted.measure)} | (fitted.readings._asdict() if fitted.readings else {})


def _fitted(arrays: Arrays, classes: int) -> Fitted:
    centres, margins = (stored(arrays, name, np.float64, classes) for name in ("centres", "margins"))
    penalty, *lengths = stored(arrays, "shape", np.float64, 4).tolist()
    norms = Norms(centres, margins, penalty, Lengths(*lengths))
    measure = int(stored(arrays, "measure", np.int64))
    is_sound = norms.lengths.are_sound and abs(penalty) < np.inf
    if not is_sound or measure not in (SCORE, READINGS, KNOWN_TOKENS):
        raise FileError('the arrays of the rule "unknown" are impossible')
    readings = ReadingModel.load(arrays, classes) if measure == READINGS else None
    return Fitted(norms, measure, readings, ladder_of(arrays, classes))


class _Reasons(NamedTuple):
    """As indices among the context's."""

    unknown: int
    impossible: int
    no_evidence: int
    """-1 unless frames are tokens."""
    first_fault: int
    """From this on, they are those of the check of input."""

    @classmethod
    def of(cls, context: Context) -> "_Reasons":
        index = context.reasons.index
        no_evidence = index("no_evidence") if context.tokens else -1
        return cls(index("unknown"), index("impossible"), no_evidence, min(context.input_faults, default=255))


class _Decisions(NamedTuple):
    offered: Longs
    scores: Doubles2
    label: Ints
    reason: Out[Bytes]


@step
def _pick_classes(decisions: _Decisions, first_fault: int, results: Grows[Ints]) -> None:
    """A window that the check of input withheld is judged too, as "unknown" is the reason that wins."""
    label = resized(results, len(decisions.label))
    for i in range(len(label)):
        label[i] = leader_of(decisions.scores, i) if decisions.reason[i] >= first_fault else max(decisions.label[i], 0)


@step
def _judge(
    centres: Doubles,
    margins: Doubles,
    label: Ints,
    fits: Doubles,
    lengths: Longs,
    widths: Doubles,
    unchecked: Grows[Flags],
    far: Grows[Flags],
) -> None:
    is_unchecked = resized(unchecked, len(label))
    is_far = resized(far, len(label))
    for i in range(len(label)):
        shortfall = (centres[label[i]] - fits[i]) / widths[i]
        is_unchecked[i] = lengths[i] == 0
        is_far[i] = lengths[i] > 0 and shortfall > margins[label[i]]


@step
def _rename_strange(decisions: _Decisions, far: Flags, reasons: _Reasons) -> None:
    """Of the windows that are undecided already, some are so because they are like no class."""
    for i in range(len(far)):
        reason = decisions.reason[i]
        has_only_unseen_tokens = reason == reasons.no_evidence and decisions.offered[i] > 0
        if reason == reasons.impossible or has_only_unseen_tokens or (reason >= reasons.first_fault and far[i]):
            decisions.reason[i] = reasons.unknown
