"""From pieces of ordered steps to decisions: the window engine, a pipeline, and the state of its rules."""

from collections.abc import Iterator

import numpy as np

from framefold.parts import Decisions
from framefold.pipeline import Pipeline
from framefold.windows.engine import Engine
from framefold.windows.pieces import Piece
from framefold.windows.settings import Window
from framefold.windows.slots import Slots


class Folder:
    def __init__(self, slots: Slots, pipeline: Pipeline, window: Window) -> None:
        self.engine = Engine(slots, window, pipeline.tracks, pipeline.recipe.kept_columns)
        self._pipeline = pipeline
        self._states = [
            slots.array(f"rule{i}", np.float64, rule.state_size(fitted))
            for i, (rule, fitted) in enumerate(pipeline.rules)
        ]

    def fold(self, piece: Piece) -> Iterator[Decisions]:
        for due in self.engine.fold(piece):
            if len(due.tape.windows):
                decisions = self._pipeline.decide(due)
                yield self._pipeline.apply_rules(decisions, [state.rows for state in self._states])

    def peek(self, piece: Piece) -> list[Decisions]:
        """The decision for one PEEK step, leaving the rules as they were."""
        before = [state.rows[piece.slots] for state in self._states]
        try:
            return list(self.fold(piece))
        finally:
            for state, rows in zip(self._states, before, strict=True):
                state.rows[piece.slots] = rows
