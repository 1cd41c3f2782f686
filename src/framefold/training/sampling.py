"""Holding the rows of a log or, if they are too many, a seeded sample of its stretches."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.engine.grid import Grid
from framefold.engine.pieces import Block
from framefold.engine.settings import Row
from framefold.io.cells.values import TEXT, TEXTS, as_lists
from framefold.parts import Array
from framefold.recipe import Recipe

RUN, POSITION, KEY, TIME, LABEL, GROUP = range(6)
"""The *facts* of a row: what is known of it beside its values. An array of facts has a column for each row."""
_LEAST_STRETCH = 4096
_CUT = 0.7
_RESERVED = 0.25
"""The share of the limit that is divided equally among the classes, so that rare ones keep their rows."""


class Sample:
    """Bottom-k sampling: each stretch has a hash, and those with the lowest hashes are kept, as many as fit the limit.

    Given `class_of`, it is stratified: a rare class has a higher threshold than the rest, and never loses all its rows.
    """

    def __init__(self, recipe: Recipe, class_of: Callable[[Array], Array] | None = None) -> None:
        """`class_of` takes an array of facts, and gives each row's class, or -1 for none."""
        grid = Grid.of(recipe.window)
        self.rows_read = 0
        self._limit, self._class_of = recipe.limits.training_bytes, class_of
        self._stretch = (
            1 if isinstance(recipe.window, Row) else max(_LEAST_STRETCH, 0 if grid.by_time else 8 * grid.size)
        )
        self._parts: list[tuple[Block, Array]] = []
        self._bytes = 0
        self._common_threshold = 1.0
        self._thresholds = np.ones(1)
        self._dropped = np.zeros(1, np.int64)
        """For each stratum: the hash that its stretches must be under, and how many of its rows were not."""

    def add(self, rows: Block, facts: Array) -> None:
        self.rows_read += rows.count
        self._hold(rows, facts)
        while self._bytes > self._limit and self._lower_thresholds():
            parts, self._parts, self._bytes = self._parts[::-1], [], 0
            while parts:
                self._hold(*parts.pop())

    def gathered(self) -> tuple[Block, Array]:
        """The rows that were kept, by run."""
        blocks = [part[0] for part in self._parts]
        for name in blocks[0].cells:
            for block, column in zip(blocks, _alike([block.cells[name] for block in blocks]), strict=True):
                block.cells[name] = column
        rows, facts = Block.join(blocks), np.hstack([part[1] for part in self._parts])
        del blocks
        self._parts = []
        if (np.diff(facts[RUN]) >= 0).all():
            return rows, facts
        order = np.argsort(facts[RUN].astype(np.min_scalar_type(facts[RUN].max())), kind="stable")  # by radix
        return rows.take(order), facts.take(order, axis=1)

    def weights(self, facts: Array) -> Array | None:
        """How many rows of the log each kept row stands for, if the sample is stratified."""
        if self._class_of is None or not self._dropped.any():
            return None
        strata = self._strata(facts)
        kept = np.bincount(strata, minlength=len(self._dropped))
        weights: Array = (1 + self._dropped / np.maximum(kept, 1)).astype(np.float32)[strata]
        return weights

    def _strata(self, facts: Array) -> Array:
        strata = np.zeros(facts.shape[1], np.int64) if self._class_of is None else self._class_of(facts) + 1
        new = max(0, int(strata.max(initial=0)) + 1 - len(self._thresholds))
        self._thresholds = np.append(self._thresholds, np.ones(new))
        self._dropped = np.append(self._dropped, np.zeros(new, np.int64))
        return strata

    def _hashes(self, facts: Array) -> Array:
        return _hashes(facts[RUN], facts[POSITION] // self._stretch)

    def _hold(self, rows: Block, facts: Array) -> None:
        if self._common_threshold < 1:
            strata = self._strata(facts)
            is_kept = self._hashes(facts) < self._thresholds[strata]
            self._dropped += np.bincount(strata[~is_kept], minlength=len(self._dropped))
            kept = np.flatnonzero(is_kept)
            rows, facts = rows.take(kept), facts.take(kept, axis=1)
        if rows.count or not self._parts:
            self._parts.append((rows, facts))
            self._bytes += rows.numbers[0].nbytes + facts.nbytes + sum(cell.nbytes for cell in rows.cells.values())
            # Text counts twice, to leave room for its tokens.
            self._bytes += sum(cell.nbytes for name, cell in rows.cells.items() if name.startswith("text/"))

    def _lower_thresholds(self) -> bool:
        """Lower the thresholds of the strata that hold more than their reserve.

        False if none can lose another stretch.
        """
        strata = np.concatenate([self._strata(facts) for _, facts in self._parts])
        hashes = np.concatenate([self._hashes(facts) for _, facts in self._parts])
        rows = np.bincount(strata, minlength=len(self._thresholds))
        lowest = np.ones(len(rows))
        np.minimum.at(lowest, strata, hashes)
        least = np.nextafter(lowest, 1)  # which keeps one stretch
        reserve = _RESERVED * self._limit / np.count_nonzero(rows) / (self._bytes / len(strata))
        can_lose = (rows > reserve) & (self._thresholds > least)
        # A class that came late catches up first, so that the common ones keep their proportions.
        if not (behind := can_lose & (self._thresholds > self._common_threshold)).any():
            self._common_threshold *= _CUT
            behind = can_lose
        lowered = np.maximum(np.maximum(self._thresholds * _CUT, self._common_threshold), least)
        self._thresholds[behind] = np.minimum(lowered, self._thresholds)[behind]
        return bool(can_lose.any())


def _alike(columns: list[Any]) -> list[Any]:
    """Parts of a column in one type: those that had only nulls, or no lists, did not show it."""
    kinds = {column.type for column in columns} - {pa.null()}
    if kinds == {TEXT, TEXTS}:
        return list(map(as_lists, columns))
    kind = kinds.pop() if kinds else pa.null()
    return [column if column.type == kind else column.cast(kind) for column in columns]


def _hashes(runs: Array, stretches: Array) -> Array:
    """A number from 0 to 1 that depends on nothing but the run and the stretch."""
    mixed = (runs << 32 ^ stretches).astype(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    hashes: Array = mixed / 2.0**64
    return hashes
