"""From pieces of ordered elements to decisions: the window engine, a pipeline, and the state of its rules."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from framefold._support.steps import StepTable
from framefold._support.steps.moving import has_rows
from framefold.engine.evidence import Evidence
from framefold.engine.frame_feed import Feed, FrameInput, feeds_for, lookbacks_of
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.settings import Window
from framefold.engine.slots import Slots
from framefold.engine.text_feed import Wanted
from framefold.engine.windows import WindowEngine
from framefold.parts import Arrays
from framefold.parts.decision_buffers import DecisionBuffers
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.input_check.log import InputFault
from framefold.pipeline.monitoring.health import Health
from framefold.pipeline.newcomers import Newcomers
from framefold.pipeline.ruling import Ruling
from framefold.pipeline.withholding import InputCheck, KeyText


def locates(pipeline: Pipeline, window: Window) -> bool:
    """Whether decisions have `start_char` and `end_char`."""
    return getattr(window, "unit", None) == "frames" and pipeline.tracks[0].frames.locates


class Decider:
    """The second half of a stream: from pieces to windows, and through the check of input and the rules.

    It holds the state. Its steps may be added to several tables, of which one at a time may then change that.
    """

    def __init__(
        self,
        slots: Slots,
        pipeline: Pipeline,
        window: Window,
        feeds: Sequence[Feed] | None = None,
        key_text: KeyText | None = None,
        health: Health | None = None,
        newcomers: Sequence[int] = (),
        kept: dict[str, pa.DataType] | None = None,
    ) -> None:
        """`feeds` is for a caller who has some frames already. `key_text` names keys, for the log of input faults.

        `newcomers` are the indices of the classes that came by a swap, after some of the open windows had begun.
        `kept` has the type of each kept column that the rows have, if they are not as in training.
        """
        self._pipeline, self._tracks = pipeline, pipeline.tracks_for_rules
        self._slots, self._locates = slots, feeds is None and locates(pipeline, window)
        if kept is None:
            kept = {name: pipeline.row_schema.types[f"keep/{name}"] for name in pipeline.recipe.kept_columns}
        self._kept = kept
        self.engine = WindowEngine(slots, window, self._tracks, kept, self._locates)
        wanted = Wanted(self._locates, whole_runs=not (self.engine.grid.hop or self._locates))
        self._feeds = feeds or feeds_for(slots, [track.frames for track in self._tracks], wanted)
        self.input_check = InputCheck.of(slots, pipeline, window, key_text)
        self._ruling = Ruling(slots, pipeline, self._locates, health) if pipeline.rules else None
        self._health = health
        self.newcomers = Newcomers(slots, newcomers, len(pipeline.classes)) if newcomers else None

    def set_types(self, types: Mapping[str, pa.DataType]) -> None:
        self._kept |= {name: types[f"keep/{name}"] for name in self._kept}

    @contextmanager
    def each_block(self, steps: StepTable, piece: PieceBuffers, peeking: bool = False) -> Iterator[DecisionBuffers]:
        """All the steps for a piece. What is added within runs for each block of the decisions that it completes.

        With `peeking`, the piece is one PEEK element.
        """
        evidence = self.add_scoring(steps, self.add_feeding(steps, piece))
        with self.each_scored_block(steps, piece, evidence, peeking) as decisions:
            yield decisions

    def add_feeding(self, steps: StepTable, piece: PieceBuffers) -> list[FrameInput]:
        inputs = {feed: feed.add_steps(steps, piece) for feed in dict.fromkeys(self._feeds)}  # tracks may share a feed
        return [inputs[feed] for feed in self._feeds]

    def add_scoring(self, steps: StepTable, inputs: Sequence[FrameInput]) -> list[Evidence]:
        """The costly steps. They touch no state, so pieces may go through them side by side."""
        by_frames = bool(self.engine.grid.by_frames)
        return [track.add_steps(steps, given, by_frames) for track, given in zip(self._tracks, inputs, strict=True)]

    @contextmanager
    def each_scored_block(
        self, steps: StepTable, piece: PieceBuffers, evidence: Sequence[Evidence], peeking: bool = False
    ) -> Iterator[DecisionBuffers]:
        progress, health = self.engine.schedule.progress, None if peeking else self._health
        with self.engine.each_plan(steps, piece, evidence) as ended:
            penalties = self.newcomers.add_penalties(steps, ended.plan, peeking) if self.newcomers else None
            decisions = self._pipeline.add_steps(steps, ended.plan.windows, ended.sums, penalties)
            decisions.kept = ended.kept
            decisions.start_char, decisions.end_char, decisions.cut_char = ended.characters or (None, None, None)
            if self.input_check:
                self.input_check.add_steps(steps, piece, decisions, progress, peeking)
            if health:
                health.watch_windows(steps, decisions)
            if self._ruling:
                decisions = self._ruling.add_steps(steps, ended.plan, decisions, peeking)
            with steps.when(has_rows, decisions.label):
                if health:
                    health.tally.add_steps(steps, decisions)
                yield decisions
        if self.input_check:
            self.input_check.add_finishing(steps, piece, progress)

    @property
    def input_faults(self) -> tuple[InputFault, ...]:
        return self.input_check.log.faults if self.input_check else ()

    def convert_saved(self, arrays: Arrays) -> None:
        """Finish the migration of a snapshot's arrays, where that needs the model."""
        for lookback in lookbacks_of(self._feeds):
            lookback.convert_saved(arrays)
        if self._locates and "characters/seen" not in arrays:  # its spans count from here on
            for name, empty in self._slots.save().items():
                if name.startswith(("characters/", "held/start_char", "held/end_char", "held/cut_char")):
                    arrays[name] = np.zeros((len(arrays["cursors"]), *empty.shape[1:]), empty.dtype)
            for i, rule in enumerate(self._pipeline.rules):
                arrays[f"rule{i}"] = np.pad(arrays[f"rule{i}"], ((0, 0), (0, rule.part.span_state_size)))

    def check_restored(self, keys: int, types: Mapping[str, pa.DataType]) -> None:
        for lookback in lookbacks_of(self._feeds):
            lookback.check_restored(keys)
        self.engine.check_restored(keys, types)
        if self.input_check:
            self.input_check.check_restored()
        if self._ruling:
            self._ruling.check_restored(self.engine.schedule.seen, types)
