"""What `tokens`, `words` and `characters` have in common: all but how they split a string."""

import warnings
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, Field

from framefold.errors import DataError, FramefoldWarning
from framefold.methods.text.chunks import add_joined_frames, add_one_chunk, add_row_offsets, each_chunk
from framefold.methods.text.counting import TokenCounter
from framefold.methods.text.masking import add_masking, masked_share
from framefold.methods.text.normalising import NormalisedBuffers, add_normalised
from framefold.methods.text.origins import add_character_spans, add_first_characters, add_masked_origins, add_origins
from framefold.methods.text.overlaps import Reach, add_overlaps
from framefold.methods.text.placing import PlacedBuffers
from framefold.methods.text.segments import add_segments
from framefold.methods.text.strings import chunks_of, strings_in, whole_texts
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

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return {name: arrays[name] for name in ("text", "lengths", "families", "hashes")}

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


@dataclass(slots=True)
class SettledRows(RowBuffers):
    """Pieces of texts, as the segments that each completes."""

    normalised: NormalisedBuffers = field(kw_only=True)
    """Each segment, after its overlap."""


class TextFrames(TokenFrames):
    """Frames that normalise their text. Write `reach`, `add_tokens`, `add_numbers` and `add_placed`."""

    default_window = "row"
    replaceable = True

    continues: bool = False
    """Whether the rows of a key's run are pieces of one text. It may then be cut anywhere, even inside a word."""

    @property
    @abstractmethod
    def reach(self) -> Reach: ...

    @property
    def closes_runs(self) -> bool:
        return self.continues

    def state_size(self, fitted: Vocabulary) -> int:
        return self.reach.state_size if self.continues else 0

    def check(self, window: Mapping[str, Any]) -> None:
        if self.continues and window["kind"] in ("row", "sliding") and window.get("unit") != "frames":
            raise ValueError(
                "frames.continues needs a window that does not depend on how the text is cut. "
                'Set window.kind = "sequence", or "sliding" with window.unit = "frames"'
            )

    def spellings(self, word: str) -> Collection[str]:
        return word, normalised(word).strip(), f"[{normalised(word)}]"

    @abstractmethod
    def add_numbers(self, steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers) -> FrameBuffers:
        """The numbers of the tokens that `add_tokens` would give."""

    @abstractmethod
    def add_placed(self, steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers) -> PlacedBuffers:
        """The same, with their places."""

    def count(self, counter: TokenCounter, rows: Rows) -> None:
        super().count(counter, self._as_texts(rows))

    def tokens_in(self, fitted: Vocabulary, rows: Rows) -> dict[int, str]:
        return super().tokens_in(fitted, self._as_texts(rows))

    def _as_texts(self, rows: Rows) -> Rows:
        return rows._replace(text=(whole_texts(rows),)) if self.continues else rows

    def fit(self, rows: Rows) -> Arrays:
        arrays = super().fit(rows)
        first_chunk = TextBuffers()
        next(chunks_of(self._as_texts(rows).text[0], first_chunk))
        if self.mask and masked_share(strings_in(first_chunk)) > _MOSTLY:
            warnings.warn(
                f'column "{self.column}" is mostly numbers, addresses or ids, of which the model learns only the '
                "shapes. If their spelling tells the classes apart, set frames.mask = false.",
                FramefoldWarning,
                stacklevel=2,
            )
        return arrays

    def make_steps(self, fitted: Vocabulary, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        if settled := self.carry_steps(fitted, steps, rows):
            frames = self.add_numbers(steps, fitted, settled.normalised)
            add_row_offsets(steps, settled.text[0], frames.offsets)
            return frames
        column = rows.text[0]
        with each_chunk(steps, column) as chunk:
            numbers = self.add_numbers(steps, fitted, self.add_text(steps, column, chunk))
            frames = add_joined_frames(steps, chunk, numbers)
        add_row_offsets(steps, column, frames.offsets)
        return frames

    def carry_steps(self, fitted: Vocabulary, steps: StepTable, rows: RowBuffers) -> SettledRows | None:
        """None for rows that are whole texts."""
        if isinstance(rows, SettledRows):
            return rows
        if rows.state is None:
            return None
        segments = add_segments(steps, rows, self.mask)
        if rows.positions is None:
            text = self.add_text(steps, segments.text)
        else:
            text = self._add_text_with_origins(steps, segments.text, segments.firsts)
        overlapping = add_overlaps(steps, text, segments.about, rows.state, self.reach)
        return SettledRows(rows.numbers, (segments.text,), normalised=overlapping)

    def locate_steps(self, fitted: Vocabulary, steps: StepTable, rows: RowBuffers) -> tuple[FrameBuffers, Buffer]:
        assert rows.positions is not None
        if settled := self.carry_steps(fitted, steps, rows):
            column, text = settled.text[0], settled.normalised
        else:
            column, text = rows.text[0], self._add_text_with_origins(steps, rows.text[0], rows.positions)
        placed = self.add_placed(steps, fitted, text)
        add_row_offsets(steps, column, placed.offsets)
        return placed.frames, add_character_spans(steps, text, placed.starts, placed.ends)

    def _add_text_with_origins(self, steps: StepTable, strings: TextBuffers, positions: Buffer) -> NormalisedBuffers:
        """As `add_text`. `positions` has the place of each row's first character."""
        text = add_normalised(steps, strings, add_one_chunk(steps, strings))
        text.origins = add_origins(steps, strings, add_first_characters(steps, strings, positions), text)
        if self.mask:
            text.origins = add_masked_origins(steps, text.origins, add_masking(steps, text), text)
        return text
