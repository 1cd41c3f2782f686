"""Character n-grams."""

from typing import ClassVar

from framefold.text.cutting import Cut, cut_characters
from framefold.text.folding import fold
from framefold.text.frames import Lengths, TokenFrames
from framefold.text.strings import Strings


class Characters(TokenFrames):
    """A frame for each short stretch of characters in a text, normalised and case-folded."""

    kind: ClassVar[str] = "characters"

    ngrams: Lengths = (1, 4)
    """The fewest and the most characters in a token."""

    def cut(self, strings: Strings) -> list[Cut]:
        return [cut_characters(fold(strings), *self.ngrams)]
