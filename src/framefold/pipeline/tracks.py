"""The first half of a fitted branch: from rows to the evidence that the engine adds up or retains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from framefold._support.steps import Buffer, StepTable, computed
from framefold.engine.evidence import Evidence
from framefold.engine.frame_feed import FrameInput
from framefold.parts import DENSE_CODES, Accumulator, Array, Summing, checks
from framefold.parts.buffers import FrameBuffers, longs
from framefold.parts.calling import add_call, checked_codes, checked_scores
from framefold.pipeline.code_counts import counted
from framefold.pipeline.scorer import FittedScorer
from framefold.pipeline.shortcuts import fused_steps, nested_steps
from framefold.pipeline.token_table import TokenTable
from framefold.pipeline.usable_frames import add_selecting

Affine: TypeAlias = tuple[Array, Array]
"""Weights and offsets."""


@dataclass(frozen=True)
class CompiledLift:
    """A lift that has steps, and so need not be called."""

    add_steps: Callable[[StepTable, Buffer], Buffer]

    def __call__(self, values: Array) -> Array:
        return computed(self.add_steps, values)


class CountingTrack:
    """The simplest of the engine's tracks: it only counts the frames that give evidence."""

    def __init__(self, fitted_scorer: FittedScorer) -> None:
        self.fitted_scorer, self.frames = fitted_scorer, fitted_scorer.fitted_frames
        self.example: Array = np.empty((1, 0))
        self.width = self.maxima = 0
        self.cap = 0.0
        self.retains = self.adds_scores = False
        self._fuse((np.zeros((self.frames.layout.size, 1)), np.zeros(1)))

    def _fuse(self, affine: Affine | None) -> None:
        """Have the frames apply this affine map themselves if they can, so that they are never written out."""
        frames = self.frames
        self._fused = fused_steps(frames, *affine) if affine and not self.fitted_scorer.part else None
        self._fused_width = len(affine[1]) if affine else 0
        made = self._fused_width if self._fused else frames.example().size
        tapped = len(frames.taps.lags) * frames.width // 2 if frames.taps else 0  # they are float32
        self.row_numbers = max(made, tapped // frames.stride, frames.first.width)

    def add_steps(self, steps: StepTable, given: FrameInput, by_frames: bool) -> Evidence:
        """What a piece's rows add. The steps touch no state, so pieces may go through them side by side."""
        if self._fused and given.rows is not None:
            frames = FrameBuffers(self._fused(steps, given.rows), given.offsets or longs())
            add_evidence = partial(add_selecting, missing="impossible")
        else:
            frames, add_evidence = self.frames.add_steps(steps, given), self._add_evidence  # type: ignore[assignment]
        if by_frames:
            evidence = add_evidence(steps, FrameBuffers(frames.values))
            return replace(evidence, first_frames=frames.offsets, characters=given.characters)
        return add_evidence(steps, frames)

    def _add_evidence(self, steps: StepTable, frames: FrameBuffers) -> Evidence:
        return add_selecting(steps, frames, self.fitted_scorer.missing)


class LiftingTrack(CountingTrack):
    """A track that totals what a lift makes of each frame or, with no lift, retains what the accumulator reads."""

    def __init__(
        self,
        fitted_scorer: FittedScorer,
        accumulator: Accumulator,
        lift: Callable[[Array], Array] | None,
        affine: Affine | None = None,
        cap: float = 0.0,
        adds_scores: bool = False,
    ) -> None:
        super().__init__(fitted_scorer)
        self._fuse(affine)
        self._accumulator, self._lift = accumulator, lift
        self.adds_scores = adds_scores
        task = fitted_scorer.task(accumulator.reads)
        read = fitted_scorer.read(self.frames.example(), accumulator.reads)
        example = read if lift is None else lift(read)
        self._lifts_codes = getattr(example, "ndim", 2) == 1 and example.dtype.kind in "iu"
        if self._lifts_codes:
            self.width = task.layout.size if task.layout.kind == "tokens" else max(task.layout.size, len(task.classes))
        else:
            self.width = checks.matrix(accumulator, "lift", example, 1, None).shape[1]
        if self._fused and self._fused_width != self.width:
            raise checks.blame(accumulator, "affine", f"should be {self.width} wide, as `lift` is")
        maxima = accumulator.maxima(self.width) if lift and isinstance(accumulator, Summing) else 0
        if maxima not in range(1 if self._lifts_codes else self.width + 1):
            raise checks.blame(accumulator, "maxima", f"should count some of the columns of `lift`, and is {maxima!r}")
        self.maxima, self.cap = int(maxima), cap
        self.example = self.lifted(self.frames.example())
        self.retains = lift is None or (self._lifts_codes and self.width > DENSE_CODES)
        scores = len(task.classes) if accumulator.reads == "scores" else 0
        self.row_numbers = max(self.row_numbers, self.example.size, scores)
        sums_rows = lift is not None and not (self._lifts_codes or maxima or cap)
        self._tabulates = self.frames.layout.kind == "tokens" and sums_rows
        self._nested = nested_steps(self.frames) if self._tabulates else None
        if self._nested:
            implied = checks.implied(self.frames.part, self._nested.implied, self.frames.layout.size)
            self._nested_table = self._new_table(implied)
        elif self._tabulates:
            self._table  # noqa: B018  (made now, so that no stream waits for it)

    @cached_property
    def _table(self) -> TokenTable:
        return self._new_table(None)

    def _new_table(self, implied: Array | None) -> TokenTable:
        """Frames that close runs give the same tokens however those are cut into rows, so sums must not differ."""
        return TokenTable(self.lifted, self.frames.layout.size, self.width, implied, self.frames.part.closes_runs)

    def add_steps(self, steps: StepTable, given: FrameInput, by_frames: bool) -> Evidence:
        if self._nested is None or by_frames or given.rows is None or given.offsets is not None:
            return super().add_steps(steps, given, by_frames)
        return self._nested_table.add_steps(steps, *self._nested.make_steps(steps, given.rows))

    def lifted(self, frames: Array) -> Array:
        """What each of some usable frames adds."""
        return computed(self._add_lifting, frames)

    def _add_evidence(self, steps: StepTable, frames: FrameBuffers) -> Evidence:
        if self._tabulates:
            return self._table.add_steps(steps, frames)
        usable = super()._add_evidence(steps, frames)
        return replace(usable, values=self._add_lifting(steps, usable.values))

    def _add_lifting(self, steps: StepTable, frames: Buffer) -> Buffer:
        values = self.fitted_scorer.add_steps(steps, frames, self._accumulator.reads)
        if self._lift is None:
            return values
        if not isinstance(self._lift, CompiledLift):
            lifted = Buffer.empty(np.int32) if self._lifts_codes else Buffer.empty(np.float64, self.width)
            return add_call(steps, self._call_lift, values, lifted)
        lifted = self._lift.add_steps(steps, values)
        if lifted is values:  # checked already
            return lifted
        if self._lifts_codes:
            return checked_codes(steps, self._accumulator, "lift", lifted, values, 0, self.width)
        return checked_scores(steps, self._accumulator, "lift", lifted, values, self.width)

    def _call_lift(self, values: Array) -> Array:
        assert self._lift is not None
        lifted = self._lift(values)
        if self._lifts_codes:
            return checks.codes(self._accumulator, "lift", lifted, (len(values),), 0, self.width)
        if lifted is values:  # checked already
            return checks.matrix(self._accumulator, "lift", lifted, len(values), self.width)
        return checks.scores(self._accumulator, "lift", lifted, len(values), self.width)

    def totals(self, added: Any) -> Any:
        """What `finish` takes, from what the engine gives: codes that were too many to total are counted here."""
        if not self.retains or self._lift is None:
            return added
        return counted(added, self.width)

    def totals_of(self, lifted: Array, sets: Array, count: int) -> Array:
        """What the engine would give for a window of each of `count` sets, from each lifted frame and its set."""
        totals = np.zeros((count, self.width))
        if self._lifts_codes:
            np.add.at(totals, (sets, lifted), 1.0)
            return totals
        sums = self.width - self.maxima
        totals[:, sums:] = -np.inf
        np.add.at(totals[:, :sums], sets, lifted[:, :sums])
        np.maximum.at(totals[:, sums:], sets, lifted[:, sums:])
        return totals
