"""Fitted frames, with the checks on what they make."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from framefold._support.kernels import preload
from framefold._support.steps import StepTable, computed
from framefold.engine.frame_feed import FrameInput, add_chaining
from framefold.errors import DataError
from framefold.io.row_schema import RowSchema
from framefold.parts import Array, Arrays, Frames, Layout, Ragged, Rows, checks, unnest
from framefold.parts.buffers import FrameBuffers, RowBuffers, longs
from framefold.parts.calling import check_length, checked_buffer, checked_frames, is_compiled, is_default
from framefold.parts.compiled import CompiledFrames
from framefold.pipeline.usable_frames import add_marking


def array_prefixes(chain: Sequence[Frames]) -> list[str]:
    """Where each of a chain's frames keep their arrays among those of the branch."""
    return [*(f"frames{place}" for place in range(len(chain) - 1)), "frames"]


class FittedFrames:
    def __init__(
        self, part: Frames, arrays: Arrays, row_schema: RowSchema, earlier: "FittedFrames | None" = None
    ) -> None:
        """After `earlier` frames, these read what those make rather than the columns of a row."""
        preload(checks.all_below_infinity, checks.all_within)
        checks.whole(part, "lookback", part.lookback, 0)
        checks.whole(part, "stride", part.stride, 1)
        names = earlier.feature_names if earlier else row_schema.names(part)
        self.part, self.arrays, self.earlier = part, arrays, earlier
        self.places = None if earlier else row_schema.places(part)
        self.width = len(names)
        self.once_a_message = not earlier and bool(part.inputs) and row_schema.slow_columns.issuperset(part.inputs)
        self.fitted = part.prepare(arrays, names)
        self.state_size = part.state_size(self.fitted)
        checks.state_size(part, self.state_size)
        can_close_runs = part.reads == "text" and self.state_size
        if (part.closes_runs and not can_close_runs) or (earlier and earlier.part.closes_runs):
            raise checks.blame(earlier.part if earlier else part, "closes_runs", "needs text, state and no chain")
        self.taps = checks.taps(part, part.taps(self.fitted), self.width)
        self.layout = part.layout(self.fitted) or self._found_layout()
        if not self.layout.size or not all(self.layout.levels):
            raise DataError(f'the frames "{part.kind}" found nothing in {", ".join(names)}. Check the columns.')
        blank, _ = self._made(self._blank_row())  # so that a fault, or a kernel to load, shows before any push
        self.dtype = blank.dtype
        """What the frames can be stored as, with no loss."""

    @classmethod
    def load(cls, chain: Sequence[Frames], arrays: Arrays, row_schema: RowSchema) -> "FittedFrames":
        """The last of a chain, from the arrays of its branch."""
        fitted = None
        for part, prefix in zip(chain, array_prefixes(chain), strict=True):
            fitted = cls(part, unnest(prefix, arrays), row_schema, fitted)
        assert fitted is not None
        return fitted

    @property
    def first(self) -> "FittedFrames":
        """Those of its chain that read the columns."""
        return self.earlier.first if self.earlier else self

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.layout.names or tuple(f"{self.part.kind}[{place}]" for place in range(self.layout.size))

    @property
    def stride(self) -> int:
        """How many rows lie between one frame and the next."""
        return self.part.stride * (self.earlier.stride if self.earlier else 1)

    @property
    def reach(self) -> int:
        """How many earlier rows a frame looks back on."""
        return self.earlier.reach + self.part.lookback * self.earlier.stride if self.earlier else self.part.lookback

    @property
    def reads_rows_alone(self) -> bool:
        """Whether a row's frames depend on no other row."""
        alone = not self.part.lookback and self.part.stride == 1 and not self.state_size
        return alone and (self.earlier is None or self.earlier.reads_rows_alone)

    @property
    def locates(self) -> bool:
        """Whether they can say where each frame lies in the text."""
        part = self.part
        has_method = is_compiled(part, "locate") and not is_default(part, "locate") and is_compiled(part, "make")
        return has_method and part.reads == "text" and (part.closes_runs or not self.state_size)

    def with_unseen(self) -> "FittedFrames | None":
        """As `Frames.with_unseen`."""
        if (fitted := self.part.with_unseen(self.fitted)) is None:
            return None
        other = copy(self)
        other.fitted, other.layout = fitted, replace(self.layout, levels=tuple(n + 1 for n in self.layout.levels))
        return other

    def example(self) -> Array:
        """One frame."""
        shape = (1,) if self.layout.kind == "tokens" else (1, self.layout.size)
        return np.zeros(shape, np.float64 if self.layout.kind == "numbers" else np.int32)

    def add_steps(self, steps: StepTable, given: FrameInput) -> FrameBuffers:
        """The frames of a piece's rows."""
        rows, offsets, values, _ = given
        if rows is None:
            assert values is not None
            return FrameBuffers(values, offsets or longs())
        if isinstance(self.part, CompiledFrames) and is_compiled(self.part, "make"):
            made = self.part.make_steps(self.fitted, steps, rows)
            checked_frames(steps, self.part, "make", made, rows, self.layout)
        else:
            made = FrameBuffers.empty(self.layout)
            steps.add(self._make, rows, made)
        return FrameBuffers(made.values, add_chaining(steps, offsets, made.offsets))

    def add_carrying(self, steps: StepTable, rows: RowBuffers) -> FrameInput:
        """All the steps that use the state, for frames that close runs."""
        part = self.part
        is_all_steps = all(is_compiled(part, method) for method in ("make", "fuse", "nested"))
        if (
            isinstance(part, CompiledFrames)
            and is_all_steps
            and (carried := part.carry_steps(self.fitted, steps, rows))
        ):
            check_length(steps, part, "carry", carried.numbers, rows.numbers)
            return FrameInput(carried, None)
        made = self.add_steps(steps, FrameInput(rows, None))
        return FrameInput(None, made.offsets, made.values)

    def add_locating(self, steps: StepTable, rows: RowBuffers) -> FrameInput:
        part = self.part
        assert isinstance(part, CompiledFrames)
        made, characters = part.locate_steps(self.fitted, steps, rows)
        checked_frames(steps, part, "locate", made, rows, self.layout)
        check_length(steps, part, "locate", checked_buffer(part, "locate", characters, np.int64, 2), made.values)
        return FrameInput(None, made.offsets, made.values, characters)

    def _make(self, rows: RowBuffers, made: FrameBuffers) -> None:
        if len(rows.each_frame):
            made.set(*self._made(rows.get()))
        else:
            made.set(self.example()[:0], None)

    def _made(self, rows: Rows) -> tuple[Array, Array | None]:
        return checks.frames(self.part, self.part.make(self.fitted, rows), frame_count(rows), self.layout)

    def usable(self, frames: Array, missing: str) -> Array | None:
        """Which frames give evidence to a scorer that treats missing values so; None if all do."""
        usable = computed(partial(add_marking, missing=missing), frames)
        return None if usable.all() else usable

    def _blank_row(self) -> Rows:
        part = self.part
        if part.reads == "text":
            rows = Rows(np.empty((1, 0)), (pa.array(["a"], pa.large_string()),) * self.width)
        else:
            ends = np.array([part.lookback]) if part.lookback or part.stride > 1 else None
            rows = Rows(np.zeros((part.lookback + 1, self.width)), (), ends)
        if self.taps:
            rows = rows._replace(taps=np.zeros((1, len(self.taps.lags), self.width), np.float32))
        if not self.state_size:
            return rows
        return rows._replace(
            times=np.zeros(1, np.int64), state=np.zeros((1, self.state_size)), run=np.zeros(1, np.int64)
        )

    def _found_layout(self) -> Layout:
        """Frames of numbers need not say how many they make."""
        if self.part.makes != "numbers":
            raise checks.blame(self.part, "layout", f"must be written for frames that make {self.part.makes}")
        made = self.part.make(self.fitted, self._blank_row())
        made = made.values if isinstance(made, Ragged) else made
        return Layout("numbers", checks.matrix(self.part, "make", made, len(np.atleast_1d(made)), None).shape[1])


def frame_count(rows: Rows) -> int:
    """How many frames are asked for."""
    return len(rows.numbers if rows.ends is None else rows.ends)
