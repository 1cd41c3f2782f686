"""Character n-grams."""

from functools import partial
from typing import ClassVar

import numpy as np

from framefold._support.kernels import Ints, Longs
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.text.chunks import add_joined_frames, add_joined_offsets, add_row_offsets, each_chunk
from framefold.methods.text.frames import Lengths, TextFrames
from framefold.methods.text.longest import add_character_numbers, add_longest
from framefold.methods.text.normalising import NormalisedBuffers
from framefold.methods.text.overlaps import Reach
from framefold.methods.text.placing import PlacedBuffers, add_placed_characters
from framefold.methods.text.tokenising import TokenBuffers, add_character_ngrams
from framefold.methods.text.vocabulary import Vocabulary
from framefold.parts.compiled import FrameBuffers, NestedSteps, RowBuffers, TextBuffers


class Characters(TextFrames):
    """A frame for each character n-gram of a text, normalised and case-folded."""

    kind: ClassVar[str] = "characters"

    ngrams: Lengths = (1, 4)
    """The fewest and the most characters in a token."""

    @property
    def reach(self) -> Reach:
        return Reach(0, self.ngrams[1])

    def add_placed(self, steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers) -> PlacedBuffers:
        return add_placed_characters(steps, vocabulary, text, *self.ngrams)

    def add_tokens(self, steps: StepTable, strings: TextBuffers) -> list[TokenBuffers]:
        return [add_character_ngrams(steps, self.add_text(steps, strings), *self.ngrams)]

    def add_numbers(self, steps: StepTable, vocabulary: Vocabulary, text: NormalisedBuffers) -> FrameBuffers:
        return add_character_numbers(steps, vocabulary, text, *self.ngrams)

    def nested_steps(self, fitted: Vocabulary) -> NestedSteps:
        return NestedSteps(fitted.shorter[: len(fitted)], partial(self._add_longest, fitted))

    def _add_longest(self, fitted: Vocabulary, steps: StepTable, rows: RowBuffers) -> tuple[FrameBuffers, Buffer]:
        """The longest known n-gram at each character of each row, and each row's number of frames."""
        settled = self.carry_steps(fitted, steps, rows)
        column = (settled or rows).text[0]
        if settled:
            found = add_longest(steps, fitted, settled.normalised, *self.ngrams)
            longest, frame_offsets = FrameBuffers(found.tokens.like()), found.offsets
            steps.add(_keep_known, found.tokens, found.firsts, longest.values, longest.offsets)
        else:
            with each_chunk(steps, column) as chunk:
                found = add_longest(steps, fitted, self.add_text(steps, column, chunk), *self.ngrams)
                longest = add_joined_frames(steps, chunk, FrameBuffers(found.tokens, found.firsts))
                frame_offsets = add_joined_offsets(steps, chunk, found.offsets)
        add_row_offsets(steps, column, longest.offsets)
        add_row_offsets(steps, column, frame_offsets)
        frame_counts = Buffer.empty(np.int32)
        steps.add(_count_frames, frame_offsets, frame_counts)
        return longest, frame_counts


@step
def _keep_known(tokens: Ints, firsts: Longs, kept_room: Grows[Ints], offset_room: Grows[Longs]) -> None:
    """The characters of an overlap have no token, and are many."""
    kept = resized(kept_room, len(tokens))
    offsets = resized(offset_room, len(firsts))
    offsets[0] = 0
    count = np.uint64(0)
    for index in range(1, len(firsts)):
        for at in range(np.uint64(firsts[index - 1]), np.uint64(firsts[index])):
            kept[count] = tokens[at]
            count += np.uint64(tokens[at] >= 0)
        offsets[index] = count
    resized(kept_room, offsets[-1])


@step
def _count_frames(offsets: Longs, out: Grows[Ints]) -> None:
    counts = resized(out, len(offsets) - 1)
    for row in range(len(counts)):
        counts[row] = offsets[row + 1] - offsets[row]
