"""Holding the rows of a log, or if they are too many, a seeded sample of its stretches."""

import numpy as np

from framefold.parts import Array
from framefold.recipe import Recipe
from framefold.windows.pieces import Block
from framefold.windows.schedule import Grid
from framefold.windows.settings import Row

RUN, POSITION, KEY, TIME, LABEL, GROUP = range(6)
"""What is known of each row beside its values."""
_LEAST_STRETCH = 4096


class Sample:
    """Each stretch draws a fixed lot. Whenever the rows outgrow the limit, the share of lots that win is cut."""

    def __init__(self, recipe: Recipe) -> None:
        grid = Grid.of(recipe.window)
        self.rows_read = 0
        self._limit = recipe.limits.training_bytes
        self._stretch = (
            1 if isinstance(recipe.window, Row) else max(_LEAST_STRETCH, 0 if grid.by_time else 8 * grid.size)
        )
        self._parts: list[tuple[Block, Array]] = []
        self._bytes, self._share = 0, 1.0

    def add(self, rows: Block, facts: Array) -> None:
        self.rows_read += rows.count
        self._hold(rows, facts)
        while self._bytes > self._limit and self._share > 1e-12:
            parts, self._parts, self._bytes, self._share = self._parts[::-1], [], 0, self._share * 0.7
            while parts:
                self._hold(*parts.pop())

    def gathered(self) -> tuple[Block, Array]:
        """The rows that were kept, by run."""
        rows, facts = Block.join([part[0] for part in self._parts]), np.hstack([part[1] for part in self._parts])
        self._parts = []
        if (np.diff(facts[RUN]) >= 0).all():
            return rows, facts
        order = np.argsort(facts[RUN].astype(np.min_scalar_type(facts[RUN].max())), kind="stable")  # by radix
        return rows.take(order), facts.take(order, axis=1)

    def _hold(self, rows: Block, facts: Array) -> None:
        if self._share < 1:
            won = np.flatnonzero(_lots(facts[RUN], facts[POSITION] // self._stretch) < self._share)
            rows, facts = rows.take(won), facts.take(won, axis=1)
        if rows.count or not self._parts:
            self._parts.append((rows, facts))
            self._bytes += rows.numbers[0].nbytes + facts.nbytes + sum(cell.nbytes for cell in rows.cells.values())


def _lots(runs: Array, stretches: Array) -> Array:
    """A number from 0 to 1 that depends on nothing but the run and the stretch."""
    mixed = (runs << 32 ^ stretches).astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    lots: Array = mixed / 2.0**64
    return lots
