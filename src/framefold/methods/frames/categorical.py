"""Columns of categories."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from pydantic import Field

from framefold._support.kernels import Ints, Ints2, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold._support.steps.moving import has_rows
from framefold.errors import DataError
from framefold.methods.text.counting import TokenCounter
from framefold.methods.text.strings import Strings, chunks_of
from framefold.methods.text.tokenising import TokenBuffers
from framefold.methods.text.vocabulary import Vocabulary
from framefold.parts import Arrays, FrameKind, Layout, Rows, nest, unnest
from framefold.parts.compiled import CompiledFrames, FrameBuffers, RowBuffers, TextBuffers


class Fitted(NamedTuple):
    levels: list[Vocabulary]
    """Of each column."""
    numbers_unseen: bool = False


class Categorical(CompiledFrames):
    """A frame for each row, with the level of each column. A null or a level never seen is missing."""

    kind: ClassVar[str] = "categorical"
    cheap = True
    reads: ClassVar[Literal["numbers", "text"]] = "text"
    makes: ClassVar[FrameKind] = "categories"

    columns: tuple[str, ...] = Field(min_length=1)
    """Columns of strings, whole numbers or booleans. Spaces around a level do not count, and 1.0 is 1."""

    def fit(self, rows: Rows) -> Arrays:
        return self._learn([Vocabulary.empty()] * len(self.columns), rows)

    def update(self, arrays: Arrays, rows: Rows) -> Arrays:
        return self._learn(self.prepare(arrays, self.columns).levels, rows)

    def _learn(self, known: list[Vocabulary], rows: Rows) -> Arrays:
        arrays: Arrays = {}
        for place, (levels, name, column) in enumerate(zip(known, self.columns, rows.text, strict=True)):
            if isinstance(column, pa.LargeListArray):
                _refuse_lists(name)
            counter = TokenCounter(levels)
            strings = TextBuffers()
            for owners in chunks_of(column, strings):
                counter.add(TokenBuffers(strings).view(), owners)
            arrays |= nest(str(place), counter.arrays())
        return arrays

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Fitted:
        return Fitted([Vocabulary(unnest(str(place), arrays)) for place in range(len(self.columns))])

    def with_unseen(self, fitted: Fitted) -> Fitted:
        return fitted._replace(numbers_unseen=True)

    def layout(self, fitted: Fitted) -> Layout:
        return Layout("categories", len(self.columns), tuple(map(len, fitted.levels)), self.columns)

    def vocabulary(self, fitted: Fitted) -> Sequence[Any]:
        return fitted.levels

    def make_steps(self, fitted: Fitted, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        block = Buffer.empty(np.int32, len(self.columns))
        for place, (levels, name, column) in enumerate(zip(fitted.levels, self.columns, rows.text, strict=True)):
            with steps.when(has_rows, column.lists):
                steps.add(_refuse_lists, name)
            cells = TokenBuffers(column)
            numbers = levels.add_numbers(steps, cells)
            if fitted.numbers_unseen:
                steps.add(_number_unseen, cells.tokens, len(levels), numbers)
            steps.add(_set_column, numbers, place, block)
        return FrameBuffers(block)


def _refuse_lists(name: str) -> NoReturn:
    raise DataError(f'column "{name}": expected one category in each row, found lists. Use the frames "tokens".')


@step
def _number_unseen(cells: Strings, unseen: int, levels: Out[Ints]) -> None:
    """A null or an empty cell stays missing."""
    for row in range(len(levels)):
        if levels[row] < 0 and cells.ends[row] > cells.starts[row]:
            levels[row] = unseen


@step
def _set_column(levels: Ints, place: int, out: Grows[Ints2]) -> None:
    block = resized(out, len(levels))
    for row in range(len(levels)):
        block[row, np.uint64(place)] = levels[row]
