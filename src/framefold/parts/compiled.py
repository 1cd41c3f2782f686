"""The contracts of compiled parts, which add steps to a stream's table, where other parts are called from Python.

A part writes a method such as `score_steps`, and inherits a `score` that runs those steps. The `*_steps` method is
called once for each table, so it may make buffers for scratch. It must not change the buffers that it is given, except
for state and a rule's decisions, but it may return one of them. Its steps may be run on no rows at all.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from framefold._support.kernels import (
    Bytes,
    Doubles,
    Doubles2,
    Flags,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Longs,
    Of,
    Out,
    inline,
)
from framefold._support.steps import Buffer, Grows, StepTable, resized, rows_of, step
from framefold.parts import checks
from framefold.parts.accumulator import Finished, Summing
from framefold.parts.base import Array, Ragged
from framefold.parts.buffers import BagBuffers, FrameBuffers, RowBuffers, TextBuffers, TransformedBuffers, block_buffers
from framefold.parts.decision_buffers import DecisionBuffers, Windows
from framefold.parts.decisions import Decisions
from framefold.parts.frames import Frames, Nested, Rows
from framefold.parts.projection import Projection
from framefold.parts.rule import Rule
from framefold.parts.scorer import ANY_BLOCK, Scorer
from framefold.parts.transform import Transform, Transformed

__all__ = [
    "BagBuffers",
    "Buffer",
    "Bytes",
    "CompiledFrames",
    "CompiledProjection",
    "CompiledRule",
    "CompiledScorer",
    "CompiledSumming",
    "CompiledTransform",
    "DecisionBuffers",
    "Doubles",
    "Doubles2",
    "FinishedBuffers",
    "Flags",
    "Floats",
    "Floats2",
    "FrameBuffers",
    "FusedSteps",
    "Grows",
    "Ints",
    "Ints2",
    "Longs",
    "NestedSteps",
    "Of",
    "Out",
    "RowBuffers",
    "StateArrays",
    "StepTable",
    "TextBuffers",
    "TransformedBuffers",
    "Windows",
    "inline",
    "resized",
    "rows_of",
    "state_start",
    "step",
]

FusedSteps: TypeAlias = Callable[[StepTable, RowBuffers], Buffer]


class NestedSteps(NamedTuple):
    """As `Nested`."""

    implied: Array
    make_steps: Callable[[StepTable, RowBuffers], tuple[FrameBuffers, Buffer]]
    """The second buffer is int32."""


class FinishedBuffers(NamedTuple):
    """As `Finished`."""

    scores: Buffer
    vector: Buffer | None = None
    tiebreak: Buffer | None = None

    def get(self) -> Finished:
        return Finished(self.scores.rows, *(buffer.rows if buffer else None for buffer in self[1:]))


def _run(add_steps: Callable[..., Any], *buffers: Any) -> Any:
    steps = StepTable()
    result = add_steps(steps, *buffers)
    steps.run()
    return result


class CompiledTransform(Transform):
    """Write `apply_steps`. With state, take the rows in turn, and find each one's state by `state_start`."""

    @abstractmethod
    def apply_steps(self, fitted: Any, steps: StepTable, rows: RowBuffers) -> TransformedBuffers: ...

    def apply(self, fitted: Any, rows: Rows) -> Array | Transformed:
        result: Transformed = _run(partial(self.apply_steps, fitted), RowBuffers.of(rows)).get()
        return result.numbers if result.numbers is not None and result.source is None and not result.text else result


class StateArrays(NamedTuple):
    """The state in a transform's `RowBuffers`, as a step takes it."""

    state: Doubles2
    run: Longs
    starts: Flags


@inline
def state_start(keys: StateArrays, row: int) -> int:
    """The flat index at which a row's state starts. If the row starts a run, that state is first zeroed."""
    if keys.starts[row]:
        for at in range(keys.state.shape[1]):
            keys.state[keys.run[row], at] = 0.0
    return keys.run[row] * keys.state.shape[1]  # type: ignore[no-any-return]


class CompiledFrames(Frames):
    """Write `make_steps`."""

    @abstractmethod
    def make_steps(self, fitted: Any, steps: StepTable, rows: RowBuffers) -> FrameBuffers: ...

    def carry_steps(self, fitted: Any, steps: StepTable, rows: RowBuffers) -> RowBuffers | None:
        """For frames that close runs: optionally, the steps that use the state, split from the rest.

        The other methods are then given the result, which has as many rows and may be a subclass of `RowBuffers`. As
        they use no state, `workers` can run them in parallel.
        """
        return None

    def locate_steps(self, fitted: Any, steps: StepTable, rows: RowBuffers) -> tuple[FrameBuffers, Buffer]:
        """For frames of text, if you write it: the frames, and int64 (frames, 2) with the characters at which each
        starts and ends in its run's text. `rows.positions` has how many characters come before each row."""
        raise NotImplementedError

    def fuse_steps(self, fitted: Any, weights: Array, offsets: Array) -> FusedSteps | None:
        return None

    def nested_steps(self, fitted: Any) -> NestedSteps | None:
        return None

    def make(self, fitted: Any, rows: Rows) -> Array | Ragged:
        made: FrameBuffers = _run(partial(self.make_steps, fitted), self._buffers(fitted, rows))
        return made.get()

    def fuse(self, fitted: Any, weights: Array, offsets: Array) -> Callable[[Rows], Array] | None:
        fused = self.fuse_steps(fitted, weights, offsets)
        return (lambda rows: _run(fused, self._buffers(fitted, rows)).rows) if fused else None

    def nested(self, fitted: Any) -> Nested | None:
        if (nested := self.nested_steps(fitted)) is None:
            return None

        def make(rows: Rows) -> tuple[Ragged, Array]:
            tokens, offered = _run(nested.make_steps, self._buffers(fitted, rows))
            return tokens.get(), offered.rows

        return Nested(nested.implied, make)

    def _buffers(self, fitted: Any, rows: Rows) -> RowBuffers:
        width = rows.numbers.shape[1]
        if rows.taps is None and rows.ends is not None and (taps := checks.taps(self, self.taps(fitted), width)):
            rows = rows._replace(taps=taps.of(rows.numbers, rows.ends))
        return RowBuffers.of(rows)


class CompiledScorer(Scorer):
    """Write `fit` and `score_steps`. Frames come as one buffer, unless they are bags."""

    block = ANY_BLOCK

    @abstractmethod
    def score_steps(self, fitted: Any, steps: StepTable, frames: Any) -> Buffer: ...

    def code_steps(self, fitted: Any, steps: StepTable, frames: Any) -> Buffer:
        return add_best_classes(steps, self.score_steps(fitted, steps, frames))

    def score(self, fitted: Any, frames: Any) -> Array:
        scores: Buffer = _run(partial(self.score_steps, fitted), block_buffers(frames))
        return scores.rows

    def code(self, fitted: Any, frames: Any) -> Array:
        codes: Buffer = _run(partial(self.code_steps, fitted), block_buffers(frames))
        return codes.rows


class CompiledSumming(Summing):
    """Write `lift_steps`, `finish_steps` or both. Totals come as one buffer, unless they are sparse counts."""

    @property
    def sums(self) -> bool:
        keeps_totals = type(self).finish_steps is CompiledSumming.finish_steps
        return self.scale == "log" and keeps_totals and type(self).finish is CompiledSumming.finish

    def lift_steps(self, fitted: Any, steps: StepTable, values: Buffer) -> Buffer:
        return values

    def finish_steps(self, fitted: Any, steps: StepTable, totals: Any, frames: Buffer) -> FinishedBuffers:
        return FinishedBuffers(totals)

    def lift(self, fitted: Any, values: Array) -> Array:
        lifted: Buffer = _run(partial(self.lift_steps, fitted), block_buffers(values))
        return lifted.rows

    def finish(self, fitted: Any, totals: Any, frames: Array) -> Array | Finished:
        counts = Buffer(np.asarray(frames, np.int64))
        finished: Finished = _run(partial(self.finish_steps, fitted), block_buffers(totals), counts).get()
        return finished.scores if finished.vector is None and finished.tiebreak is None else finished


class CompiledProjection(Projection):
    """Write `fit`, `size` and `project_steps`."""

    @abstractmethod
    def project_steps(self, fitted: Any, steps: StepTable, bags: BagBuffers) -> Buffer: ...

    def project(self, fitted: Any, bags: Any) -> Array:
        vectors: Buffer = _run(partial(self.project_steps, fitted), BagBuffers.of(bags))
        return vectors.rows


class CompiledRule(Rule):
    """Write `apply_steps`."""

    @abstractmethod
    def apply_steps(self, fitted: Any, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        """Change the decisions in place. Put a buffer in `decisions.added` for a column.

        `decisions.withhold` takes labels away, and `decisions.keep` drops decisions.
        """

    def apply(self, fitted: Any, decisions: Decisions, state: Array) -> Decisions:
        buffers = DecisionBuffers.of(decisions)
        _run(partial(self.apply_steps, fitted), buffers, Buffer(state))
        buffers.following = None
        return buffers.get()


def add_best_classes(steps: StepTable, scores: Buffer) -> Buffer:
    """The index of each row's greatest score; of equal ones, the first."""
    codes = Buffer.empty(np.int32)
    steps.add(_find_best, scores, codes)
    return codes


@inline
def leader_of(scores: Doubles2, i: int) -> int:
    """The index of a row's greatest score; of equal ones, the first."""
    leader = 0
    best = scores[i, 0]
    for c in range(1, scores.shape[1]):
        leader = c if scores[i, c] > best else leader
        best = max(best, scores[i, c])
    return leader


@step
def _find_best(scores: Doubles2, codes: Grows[Ints]) -> None:
    best_classes = resized(codes, len(scores))
    for i in range(len(scores)):
        best_classes[i] = leader_of(scores, i)
