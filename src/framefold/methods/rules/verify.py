"""Checking a claimed identity."""

import warnings
from collections.abc import Mapping
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from framefold._support.kernels import Bytes, Doubles, Flags, Ints, Longs, Out, inline
from framefold.errors import DataError, FramefoldWarning
from framefold.methods.rules.tails import upper_bound
from framefold.parts import Array, Arrays, Decisions, Growth, HeldOut, Label, stored
from framefold.parts.cell_bytes import as_bytes, buffers_of
from framefold.parts.compiled import Buffer, CompiledRule, DecisionBuffers, Grows, StepTable, resized, step
from framefold.parts.decision_buffers import KeptColumns

_NO_CLAIM = -1
_NO_CLASS = -2
_MOST_REFERENCES = 100
_DRAWN_SHORTFALL = 4
"""An update has no earlier windows, so its impostors are *drawn* from the cohort's statistics. Unless some class shows
otherwise, they are taken to pass this many times less often than real ones."""


class Fitted(NamedTuple):
    thresholds: Array
    shortest: float
    """The fewest frames that the thresholds hold for. A shorter window's mean could pass by luck."""
    names: "_Names"


class _Names(NamedTuple):
    """The classes as text, so that the claim 7 matches the class "7". They are sorted by their bytes."""

    data: Bytes
    offsets: Longs
    classes: Longs


class Verify(CompiledRule):
    """Accepts the class that a column claims, if the window's mean score for it is above that class's threshold."""

    kind = "verify"
    verifies = True
    reasons = ("rejected", "no_claim", "unknown_claim", "too_short")
    judged = False

    column: str = "claim"
    """The column with the claimed class, read from a window's last row. Fitting does not need it."""
    false_accepts: float = Field(default=0.01, gt=0, lt=1)
    """The share of other classes' windows that may pass for a class."""
    impostors: int = Field(default=1000, ge=0, le=100_000)
    """How many windows of numbers the model keeps statistics of, for the thresholds of classes that `update` enrols."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def cohort(self) -> int:
        return self.impostors

    def fit(self, held: HeldOut) -> Arrays:
        frames = held.decisions.frames[held.truth >= 0]
        shortest = np.array([np.quantile(frames, 0.05) / 2 if len(frames) else 0.0])
        unset, every_class = np.full(len(held.taught), np.inf), np.full(len(held.taught), True)
        return self._set(unset, every_class, held) | {"shortest": shortest}

    def update(self, arrays: Arrays, held: HeldOut, growth: Growth) -> Arrays:
        thresholds = np.full(growth.classes, np.inf)
        thresholds[growth.places] = arrays["thresholds"]
        return arrays | self._set(thresholds, held.taught | (growth.retain < 1) | (thresholds == np.inf), held)

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> Fitted:
        thresholds = stored(arrays, "thresholds", np.float64, len(classes))
        written = as_bytes(pa.array(classes))
        order = pc.sort_indices(written).to_numpy().astype(np.int64)
        names = buffers_of(written.take(order))
        shortest = float(stored(arrays, "shortest", np.float64, 1)[0])
        return Fitted(thresholds, shortest, _Names(names.values, names.offsets, order))

    def columns(self, fitted: Fitted) -> Mapping[str, tuple[Label, ...] | None]:
        return {"accepted": (False, True)}

    def apply_steps(self, fitted: Fitted, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        claimed, accepted = Buffer.empty(np.int32), Buffer.empty(np.int32)
        assert decisions.kept
        steps.add(self._check_claims, decisions.kept)
        claims, places = decisions.kept.texts[self.column], decisions.kept.places
        steps.add(_look_up_claims, claims.data, claims.starts, claims.ends, places, fitted.names, claimed)
        refusals = {reason: Buffer.empty(np.bool_) for reason in _Refusals._fields}
        scores = decisions.add_mean_scores(steps, claimed)
        steps.add(
            _refuse, claimed, decisions.frames, scores, fitted.thresholds, fitted.shortest, SimpleNamespace(**refusals)
        )
        for reason, where in refusals.items():
            decisions.withhold(steps, where, reason)
        steps.add(_accept, claimed, decisions.label, accepted)
        if {"action", "expected_loss"} <= decisions.added.keys():
            steps.add(_cancel_actions, accepted, decisions.added["action"], decisions.added["expected_loss"])
        decisions.added["accepted"] = accepted

    def _check_claims(self, kept: KeptColumns) -> None:
        if pa.types.is_nested(kind := kept.types[self.column]):
            raise DataError(f'column "{self.column}": expected a class, found {kind}. Convert it.')

    def accepted_claims(self, fitted: Fitted, decisions: Decisions) -> Array:
        checkable = (decisions.label >= 0) & (decisions.frames >= fitted.shortest)
        accepted: Array = (decisions.mean_scores() > fitted.thresholds) & checkable[:, None]
        return accepted

    def _set(self, thresholds: Array, changed: Array, held: HeldOut) -> Arrays:
        """The thresholds, with those of the `changed` classes set anew."""
        scores = held.decisions.mean_scores()
        usable = (held.truth >= 0) & (held.decisions.frames > 0)
        drawn = usable & (held.decisions.windows["last"] < 0)

        def impostors(windows: Array, c: int) -> Array:
            # A class scores -inf throughout a fold that held all its rows, which says nothing of its impostors.
            found: Array = scores[windows & (held.truth != c) & (scores[:, c] > -np.inf), c]
            return found

        # The classes that stay as they were show best how drawn windows differ from real ones.
        known = np.isfinite(thresholds)
        references = np.flatnonzero(known & ~changed if (known & ~changed).any() else known)[:_MOST_REFERENCES].tolist()
        rate, margin = self._correction([(impostors(drawn, c), thresholds[c]) for c in references])
        for c in np.flatnonzero(changed).tolist():
            thresholds[c] = upper_bound(impostors(usable, c), self.false_accepts, caution=1.0)
            if len(theirs := impostors(drawn, c)):
                thresholds[c] = max(thresholds[c], np.quantile(theirs, 1 - rate) + margin)
        if barred := np.flatnonzero(thresholds == np.inf).tolist():
            warnings.warn(
                f'verify: every claim to be "{held.decisions.context.classes[barred[0]]}" will be rejected, as there '
                "are no windows of other classes to set its threshold by. Add some to the data.",
                FramefoldWarning,
                stacklevel=2,
            )
        return {"thresholds": thresholds}

    def _correction(self, references: list[tuple[Array, float]]) -> tuple[float, float]:
        """Where a threshold must lie among the scores of drawn impostors, whose tail is thinner than real ones have.

        Each reference is a class's scores for them, and its threshold, which real windows set. This gives the share
        that pass those thresholds and, where next to none do, how far the thresholds lie beyond them.
        """
        references = [(scores, threshold) for scores, threshold in references if len(scores)]
        if not references:
            return self.false_accepts / _DRAWN_SHORTFALL, 0.0
        rate = float(np.mean([np.mean(scores > threshold) for scores, threshold in references]))
        if rate * len(references[0][0]) >= 1:
            return rate, 0.0
        margin = np.median([threshold - np.quantile(scores, 1 - rate) for scores, threshold in references])
        return rate, max(float(margin), 0.0)


class _Refusals(NamedTuple):
    """A flag for each decision, under each reason. The first that holds is given."""

    no_claim: Grows[Flags]
    unknown_claim: Grows[Flags]
    too_short: Grows[Flags]
    rejected: Grows[Flags]


@inline
def _compare(claim: Bytes, name: Bytes) -> int:
    """Negative if the claim sorts first, and 0 if they are equal."""
    for at in range(min(len(claim), len(name))):
        if claim[at] != name[at]:
            return -1 if claim[at] < name[at] else 1
    return len(claim) - len(name)


@inline
def _class_of(claim: Bytes, names: _Names) -> int:
    """By binary search."""
    low = 0
    high = len(names.classes)
    while low < high:
        middle = (low + high) // 2
        order = _compare(claim, names.data[names.offsets[middle] : names.offsets[middle + 1]])
        if order == 0:
            return int(names.classes[middle])
        if order < 0:
            high = middle
        else:
            low = middle + 1
    return _NO_CLASS


@step
def _look_up_claims(data: Bytes, starts: Longs, ends: Longs, places: Longs, names: _Names, out: Grows[Ints]) -> None:
    claimed = resized(out, len(places))
    for i in range(len(places)):
        end = ends[places[i]]
        claimed[i] = _NO_CLAIM if end < 0 else _class_of(data[starts[places[i]] : end], names)


@step
def _refuse(
    claimed: Ints, frames: Longs, scores: Doubles, thresholds: Doubles, shortest: float, refusals: _Refusals
) -> None:
    no_claim = resized(refusals.no_claim, len(claimed))
    unknown_claim = resized(refusals.unknown_claim, len(claimed))
    too_short = resized(refusals.too_short, len(claimed))
    rejected = resized(refusals.rejected, len(claimed))
    for i in range(len(claimed)):
        no_claim[i] = claimed[i] == _NO_CLAIM
        unknown_claim[i] = claimed[i] == _NO_CLASS
        too_short[i] = frames[i] < shortest
        rejected[i] = scores[i] <= thresholds[max(claimed[i], 0)]


@step
def _accept(claimed: Ints, label: Out[Ints], results: Grows[Ints]) -> None:
    accepted = resized(results, len(label))
    for i in range(len(label)):
        accepted[i] = label[i] >= 0
        if accepted[i]:
            label[i] = claimed[i]


@step
def _cancel_actions(accepted: Ints, action: Out[Ints], loss: Out[Doubles]) -> None:
    """Costs come first, and a refused claim must not be acted on."""
    for i in range(len(accepted)):
        if not accepted[i]:
            action[i] = -1
            loss[i] = np.nan
