"""Adding a part's method to a table: its own steps if it has them, or else a call. Either result is checked."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from framefold._support.kernels import Doubles2, Ints, Ints2, Longs
from framefold._support.steps import Buffer, RowBytes, StepTable, step
from framefold.parts import checks
from framefold.parts.accumulator import Summing
from framefold.parts.base import Array, Layout, Part
from framefold.parts.buffers import BagBuffers, FrameBuffers, RowBuffers, block_of
from framefold.parts.checks import all_below_infinity, all_within
from framefold.parts.compiled import CompiledFrames, CompiledScorer, CompiledSumming, add_best_classes
from framefold.parts.faults import blame
from framefold.parts.frames import Frames
from framefold.parts.projection import Projection
from framefold.parts.scorer import Scorer

_CONTRACTS = (Frames, CompiledFrames, Scorer, CompiledScorer, Summing, CompiledSumming)
_CACHED_NUMBERS, _LEAST_BLOCK = 2**16, 512


def is_compiled(part: Part, method: str) -> bool:
    """Whether the part has a `*_steps` form of a method, which no subclass has overridden with the plain form."""
    for base in type(part).__mro__:
        if f"{method}_steps" in vars(base):
            return True
        if method in vars(base):
            return False
    return False


def is_default(part: Part, method: str) -> bool:
    """Whether a method is left as its contract has it."""
    name = f"{method}_steps" if is_compiled(part, method) else method
    return next(base for base in type(part).__mro__ if name in vars(base)) in _CONTRACTS


def add_scores(steps: StepTable, scorer: Scorer, fitted: Any, frames: Buffer | BagBuffers, classes: int) -> Buffer:
    if is_compiled(scorer, "score") and isinstance(scorer, CompiledScorer):
        return checked_scores(steps, scorer, "score", scorer.score_steps(fitted, steps, frames), frames, classes)

    def score(block: Any) -> Array:
        return checks.scores(scorer, "score", scorer.score(fitted, block), block.shape[0], classes)

    return add_call(steps, score, frames, Buffer.empty(np.float64, classes), _block_rows(scorer, frames, classes))


def add_codes(steps: StepTable, scorer: Scorer, fitted: Any, frames: Buffer, classes: int, codes: int) -> Buffer:
    if is_default(scorer, "code"):  # from checked scores, or NaN could be the best
        best = add_best_classes(steps, add_scores(steps, scorer, fitted, frames, classes))
        return best if codes >= classes else checked_codes(steps, scorer, "code", best, frames, 0, codes)
    if is_compiled(scorer, "code") and isinstance(scorer, CompiledScorer):
        return checked_codes(steps, scorer, "code", scorer.code_steps(fitted, steps, frames), frames, 0, codes)

    def code(block: Array) -> Array:
        return checks.codes(scorer, "code", scorer.code(fitted, block), (len(block),), 0, codes)

    return add_call(steps, code, frames, Buffer.empty(np.int32), _block_rows(scorer, frames, classes))


def add_projection(steps: StepTable, projection: Projection, fitted: Any, bags: BagBuffers, size: int) -> Buffer:
    if is_compiled(projection, "project"):
        vectors = projection.project_steps(fitted, steps, bags)  # type: ignore[attr-defined]
        return checked_scores(steps, projection, "project", vectors, bags, size)

    def project(block: Any) -> Array:
        return checks.scores(projection, "project", projection.project(fitted, block), block.shape[0], size)

    return add_call(steps, project, bags, Buffer.empty(np.float64, size))


def add_call(
    steps: StepTable, function: Callable[[Any], Array], given: Buffer | BagBuffers, result: Buffer, most_rows: int = 0
) -> Buffer:
    """A Python step that fills `result`. The function gets at least one row at a time, and at most `most_rows`."""

    def call() -> None:
        count = len(given)
        if not count:
            result.clear()
        elif isinstance(given, Buffer) and 0 < most_rows < count:
            rows, results = given.rows, np.empty((count, *result.shape), result.dtype)
            for at in range(0, count, most_rows):
                results[at : at + most_rows] = function(rows[at : at + most_rows].copy())
            result.rows = results
        else:
            result.rows = function(block_of(given))

    steps.add(call)
    return result


def _block_rows(scorer: Scorer, frames: Buffer | BagBuffers, classes: int) -> int:
    """The most frames to give a Python scorer at once, so that its arrays stay in the cache. 0 is no limit."""
    if scorer.block or not isinstance(frames, Buffer) or frames.dtype != np.float64:
        return scorer.block or 0
    return max(_LEAST_BLOCK, _CACHED_NUMBERS // (frames.shape[0] * classes))


def checked_buffer(part: Part, method: str, buffer: Any, dtype: type, *shape: int | None) -> Buffer:
    """What a part's steps fill, if it has this type and its rows this shape. None is any length."""
    has_type = isinstance(buffer, Buffer) and buffer.dtype == dtype and len(buffer.shape) == len(shape)
    if has_type and all(wanted in (None, found) for wanted, found in zip(shape, buffer.shape, strict=True)):
        return cast(Buffer, buffer)
    found = f"one of {buffer.dtype} {buffer.shape}" if isinstance(buffer, Buffer) else type(buffer).__name__
    raise blame(part, f"{method}_steps", f"should return a Buffer of {np.dtype(dtype)} {shape}, and returned {found}")


def add_blame(steps: StepTable, part: Part, method: str, problem: str) -> None:
    steps.fail(lambda: blame(part, f"{method}_steps", problem))


def _counted(given: Buffer | BagBuffers) -> tuple[Buffer, int]:
    """A buffer, and how many more rows it has than there are frames."""
    return (given, 0) if isinstance(given, Buffer) else (given.indptr, 1)


def checked_scores(
    steps: StepTable, part: Part, method: str, scores: Any, given: Buffer | BagBuffers, width: int | None
) -> Buffer:
    """As `checks.scores`, for a row of scores for each of those `given`."""
    checked = checked_buffer(part, method, scores, np.float64, width)
    with steps.when(_are_bad_scores, checked, *_counted(given)):
        add_blame(steps, part, method, "gave NaN or +inf, or not a row for each that it took")
    return checked


def checked_codes(
    steps: StepTable, part: Part, method: str, codes: Any, given: Buffer, least: int, count: int
) -> Buffer:
    """As `checks.codes`, for a code for each of the rows `given`."""
    checked = checked_buffer(part, method, codes, np.int32)
    with steps.when(are_bad_codes, checked, given, least, count):
        add_blame(steps, part, method, f"gave a code outside {least} to {count - 1}, or not one for each frame")
    return checked


def checked_frames(
    steps: StepTable, part: Part, method: str, made: Any, rows: RowBuffers, layout: Layout
) -> FrameBuffers:
    """As `checks.frames`."""
    if not isinstance(made, FrameBuffers):
        raise blame(part, f"{method}_steps", f"should return FrameBuffers, and returned {type(made).__name__}")
    if layout.kind == "tokens":
        checked_codes(steps, part, method, made.values, made.values, -1, layout.size)
    else:
        checked_buffer(part, method, made.values, np.float64 if layout.kind == "numbers" else np.int32, layout.size)
    if layout.kind == "categories":
        with steps.when(_are_bad_levels, made.values, np.array(layout.levels, np.int64)):
            add_blame(steps, part, method, "gave a level that its layout does not have")
    offsets = checked_buffer(part, method, made.offsets, np.int64)
    with steps.when(_are_bad_offsets, offsets, made.values, rows.each_frame):
        add_blame(steps, part, method, "should give a frame for each row, or offsets that rise from 0 to their number")
    return made


def check_length(steps: StepTable, part: Part, method: str, result: Buffer, given: Buffer) -> None:
    with steps.when(_differ_in_length, result, given):
        add_blame(steps, part, method, "did not give a row for each that it took")


@step
def _differ_in_length(first: RowBytes, second: RowBytes) -> bool:
    return len(first) != len(second)


@step
def _are_bad_scores(scores: Doubles2, given: RowBytes, extra_rows: int) -> bool:
    return len(scores) != len(given) - extra_rows or not all_below_infinity(scores)


@step
def are_bad_codes(codes: Ints, given: RowBytes, least: int, count: int) -> bool:
    return len(codes) != len(given) or not all_within(codes, least, count)


@step
def _are_bad_offsets(offsets: Longs, values: RowBytes, given: RowBytes) -> bool:
    if not len(offsets):
        return len(values) != len(given)
    are_sound = len(offsets) == len(given) + 1 and offsets[0] == 0 and offsets[len(given)] == len(values)
    for i in range(len(offsets) - 1):
        are_sound &= offsets[i] <= offsets[i + 1]
    return not are_sound


@step
def _are_bad_levels(frames: Ints2, levels: Longs) -> bool:
    are_sound = True
    for i in range(len(frames)):
        for column in range(len(levels)):
            are_sound &= (frames[i, column] >= -1) & (frames[i, column] < levels[column])
    return not are_sound
