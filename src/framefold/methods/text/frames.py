"""What `tokens`, `words` and `characters` have in common: all but how they split a string."""

import warnings
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, Field

from framefold.errors import DataError, FramefoldWarning
from framefold.methods.text.chunks import add_joined_frames, add_one_chunk, add_row_offsets, each_chunk
from framefold.methods.text.counting import TokenCounter
from framefold.methods.text.masking import add_masking, masked_share
from framefold.methods.text.normalising import NormalisedBuffers, add_normalised
from framefold.methods.text.strings import chunks_of, strings_in
from framefold.methods.text.tokenising import TokenBuffers, Tokenised
from framefold.methods.text.unicode import normalised
from framefold.methods.text.vocabulary import Vocabulary, spelling
from framefold.methods.text.waiting import Waiting
from framefold.parts import Array, Arrays, FrameKind, Layout, Rows
from framefold.parts.compiled import Buffer, CompiledFrames, FrameBuffers, RowBuffers, StepTable, TextBuffers

_MOSTLY = 2 / 3


def _in_order(lengths: tuple[int, int]) -> tuple[int, int]:
    if lengths[0] > lengths[1]:
        raise ValueError(f"expected the shortest length and then the longest: write {sorted(lengths)}")
    return lengths


_Length = Annotated[int, Field(ge=1, le=16)]
Lengths = Annotated[tuple[_Length, _Length], AfterValidator(_in_order)]


class TokenFrames(CompiledFrames):
    """Write `add_tokens`, for learning, and `make_steps`. A frame is a token's number in the vocabulary, or -1."""

    reads: ClassVar[Literal["numbers", "text"]] = "text"
    makes: ClassVar[FrameKind] = "tokens"
    cheap = True

    column: str
    """The column to read."""
    min_count: int = Field(1, ge=1)
    """How often a token must occur to be learnt, in the fit and all updates together."""
    max_vocabulary: int = Field(1_000_000, ge=1, le=100_000_000)
    """The most tokens to learn. The commonest are kept."""
    mask: bool = True
    """Whether long numbers, addresses and ids become their shapes, such as `<number>`, before they are counted."""

    @abstractmethod
    def add_tokens(self, steps: StepTable, strings: TextBuffers) -> list[TokenBuffers]:
        """The tokens of each string, in one family or several."""

    def fit(self, rows: Rows) -> Arrays:
        arrays = self._learn(Vocabulary.empty(), Waiting.empty(), rows)
        if not len(arrays["lengths"]):
            if self.min_count > 1:
                raise DataError(f'column "{self.column}": no token occurs {self.min_count} times. Lower min_count.')
            raise DataError(f'column "{self.column}": there are no {self.kind} to learn from. Is it the right column?')
        return arrays

    def update(self, arrays: Arrays, rows: Rows) -> Arrays:
        return self._learn(Vocabulary(arrays), Waiting.read(arrays), rows)

    def _learn(self, known: Vocabulary, waiting: Waiting, rows: Rows) -> Arrays:
        counter = TokenCounter(known, self.min_count, self.max_vocabulary, waiting)
        self.count(counter, rows)
        return counter.arrays()

    def count(self, counter: TokenCounter, rows: Rows) -> None:
        for batch, owners in self.tokenised(rows.text[0]):
            counter.add(batch, owners)

    def tokenised(self, column: pa.Array) -> Iterator[tuple[Tokenised, Array]]:
        """Batches of tokens, each with the rows that its strings are from. The next batch may overwrite it."""
        steps = StepTable()
        strings = TextBuffers()
        families = self.add_tokens(steps, strings)
        for owners in chunks_of(column, strings):
            steps.run()
            for family in families:
                yield family.view(), owners

    def add_text(self, steps: StepTable, strings: TextBuffers, chunk: Buffer | None = None) -> NormalisedBuffers:
        """The strings of a chunk, or else all of them, normalised and perhaps masked."""
        text = add_normalised(steps, strings, chunk or add_one_chunk(steps, strings))
        if self.mask:
            add_masking(steps, text)
        return text

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Vocabulary:
        return Vocabulary(arrays)

    def layout(self, fitted: Vocabulary) -> Layout:
        return Layout("tokens", len(fitted))

    def vocabulary(self, fitted: Vocabulary) -> Sequence[str | None]:
        return fitted

    def tokens_in(self, fitted: Vocabulary, rows: Rows) -> dict[int, str]:
        found = {}
        for (tokens, _, family), _ in self.tokenised(rows.text[0]):
            numbers, firsts = np.unique(fitted.find(tokens, family), return_index=True)
            for number, first in zip(numbers.tolist(), firsts, strict=True):
                found[number] = spelling(tokens, first, family)
        found.pop(-1, None)
        return found


class TextFrames(TokenFrames):
    """Frames that normalise their text. Write `add_tokens` and `add_numbers`."""

    default_window = "row"
    replaceable = True

    def spellings(self, word: str) -> Collection[str]:
        return word, normalised(word).strip(), f"[{normalised(word)}]"

    @abstractmethod
    def add_numbers(self, steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers) -> FrameBuffers:
        """The numbers of the tokens that `add_tokens` would give."""

    def fit(self, rows: Rows) -> Arrays:
        arrays = super().fit(rows)
        first_chunk = TextBuffers()
        next(chunks_of(rows.text[0], first_chunk))
        if self.mask and masked_share(strings_in(first_chunk)) > _MOSTLY:
            warnings.warn(
                f'column "{self.column}" is mostly numbers, addresses or ids, of which the model learns only the '
                "shapes. If their spelling tells the classes apart, set frames.mask = false.",
                FramefoldWarning,
                stacklevel=2,
            )
        return arrays

    def make_steps(self, fitted: Vocabulary, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        column = rows.text[0]
        with each_chunk(steps, column) as chunk:
            numbers = self.add_numbers(steps, fitted, self.add_text(steps, column, chunk))
            frames = add_joined_frames(steps, chunk, numbers)
        add_row_offsets(steps, column, frames.offsets)
        return frames
