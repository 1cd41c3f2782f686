"""From pieces of ordered steps to decisions: the window engine, a pipeline, and the state of its rules."""

from collections.abc import Iterable, Iterator

import numpy as np

from framefold.parts import Array, Decisions
from framefold.pipeline import Pipeline
from framefold.threads import in_turn
from framefold.windows.engine import Engine
from framefold.windows.pieces import Piece
from framefold.windows.settings import Window
from framefold.windows.slots import Slots
from framefold.windows.totals import Evidence

Weighed = list[tuple[Evidence, Array]]


class Folder:
    def __init__(self, slots: Slots, pipeline: Pipeline, window: Window) -> None:
        self.engine = Engine(slots, window, pipeline.tracks, pipeline.recipe.kept_columns)
        self._pipeline = pipeline
        self._states = [
            slots.array(f"rule{i}", np.float64, rule.state_size(fitted))
            for i, (rule, fitted) in enumerate(pipeline.rules)
        ]

    def weighed(self, pieces: Iterable[Piece], workers: int) -> Iterator[tuple[Piece, Weighed]]:
        """Each piece with its evidence, which threads work out a few pieces ahead."""
        engine = self.engine
        fed = ((piece, engine.feed(piece)) for piece in pieces)
        return ((piece, weighed) for (piece, _), weighed in in_turn(lambda each: engine.weigh(each[1]), fed, workers))

    def fold(self, piece: Piece, weighed: Weighed | None = None) -> Iterator[Decisions]:
        for due in self.engine.fold(piece, weighed):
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
