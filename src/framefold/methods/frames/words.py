"""Words, their n-grams, and optionally character n-grams too."""

from typing import ClassVar, NamedTuple

import numpy as np

from framefold._support.kernels import Ints, Longs
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.text.frames import Lengths, TextFrames
from framefold.methods.text.longest import add_character_numbers
from framefold.methods.text.normalising import NormalisedBuffers
from framefold.methods.text.overlaps import Reach
from framefold.methods.text.placing import PlacedBuffers, add_merging, add_placed_characters, add_placed_words
from framefold.methods.text.tokenising import TokenBuffers, add_character_ngrams, add_word_ngrams
from framefold.methods.text.vocabulary import Vocabulary
from framefold.parts.buffers import FrameBuffers, TextBuffers


class Words(TextFrames):
    """A frame for each word of a text, normalised and case-folded. An emoji or a currency sign is a word.

    In scripts written without spaces, each character is a word, and so is each pair of neighbours.
    """

    kind: ClassVar[str] = "words"

    ngrams: Lengths = (1, 1)
    """The fewest and the most words in a token: `[1, 2]` adds pairs of words."""
    characters: Lengths | None = None
    """The shortest and longest character n-grams to make as well, such as `[2, 5]`."""

    @property
    def reach(self) -> Reach:
        return Reach(self.ngrams[1], self.characters[1] if self.characters else 0)

    def add_placed(self, steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers) -> PlacedBuffers:
        words = add_placed_words(steps, vocabulary, text, *self.ngrams)
        if self.characters is None:
            return words
        characters = add_placed_characters(steps, vocabulary, text, *self.characters)
        return add_merging(steps, words, characters, by_place=self.continues)

    def add_tokens(self, steps: StepTable, strings: TextBuffers) -> list[TokenBuffers]:
        text = self.add_text(steps, strings)
        words = add_word_ngrams(steps, text, *self.ngrams)
        return [words, add_character_ngrams(steps, text, *self.characters)] if self.characters else [words]

    def add_numbers(self, steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers) -> FrameBuffers:
        if text.limits:
            return self.add_placed(steps, vocabulary, text).frames
        batch = add_word_ngrams(steps, text, *self.ngrams)
        words = FrameBuffers(vocabulary.add_numbers(steps, batch), batch.offsets)
        if self.characters is None:
            return words
        characters = add_character_numbers(steps, vocabulary, text, *self.characters)
        both = FrameBuffers(Buffer.empty(np.int32))
        steps.add(_interleave, words, characters, both.values, both.offsets)
        return both


class _Numbers(NamedTuple):
    values: Ints
    offsets: Longs


@step
def _interleave(left: _Numbers, right: _Numbers, values_out: Grows[Ints], offsets_out: Grows[Longs]) -> None:
    """Each string's tokens from `left`, and then its tokens from `right`."""
    values = resized(values_out, len(left.values) + len(right.values))
    offsets = resized(offsets_out, len(left.offsets))
    offsets[0] = 0
    for index in range(len(offsets) - 1):
        lefts = left.offsets[index + 1] - left.offsets[index]
        rights = right.offsets[index + 1] - right.offsets[index]
        move_bytes(values, offsets[index], left.values, left.offsets[index], values.itemsize * lefts)
        move_bytes(values, offsets[index] + lefts, right.values, right.offsets[index], values.itemsize * rights)
        offsets[index + 1] = offsets[index] + lefts + rights
