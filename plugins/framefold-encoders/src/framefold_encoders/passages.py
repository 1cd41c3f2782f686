"""Cutting a text into passages that are short enough for an encoder, with nothing left out."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

from framefold import RecipeError

Passage: TypeAlias = tuple[int, ...]
"""The ids of its tokens, with those that the encoder expects at its start and end."""

_BREAKS = (re.compile(r"(?<=[.!?])\s|(?<=[。！？])|\n"), re.compile(r"\s"))
"""Where to cut, best first: after a sentence, and between words."""
_LEEWAY = 0.2
"""How far a cut may move to reach a break, as a share of a passage."""


class Passages:
    def __init__(self, tokenizer: Any, prefix: str, most_tokens: int) -> None:
        self._tokenizer, self._prefix = tokenizer, prefix
        self._empty_length = len(self._tokenised(""))
        self._room = most_tokens - self._empty_length
        if self._room < most_tokens // 2:
            raise RecipeError('the frames "encoder": the prefix takes most of a passage. Shorten it, or raise tokens.')

    def of_all(self, texts: list[str]) -> list[Passage]:
        return [passage for text in texts for passage in self._of(text)]

    def _of(self, text: str) -> Iterator[Passage]:
        """A text's passages, which are of about equal length since each counts as one frame. An empty text has none."""
        passage = self._tokenised(text.strip())
        length = len(passage) - self._empty_length
        if length > self._room and len(text) > 1:
            for piece in _pieces(text, min(math.ceil(length / self._room * (1 + _LEEWAY)), len(text))):
                yield from self._of(piece)
        elif length > 0:
            yield passage

    def _tokenised(self, text: str) -> Passage:
        """A "[SEP]" in the text is treated as text.

        Padding and truncation are off, whatever the tokenizer's file says.
        """
        encoding = self._tokenizer.encode(
            self._prefix + text, encode_special_tokens=True, padding=None, truncation=None
        )
        return tuple(encoding.ids)


def _pieces(text: str, count: int) -> list[str]:
    """Cut a text into `count` pieces at nearby breaks.

    Each is shorter than the text, so cutting again comes to an end.
    """
    reach = int(_LEEWAY * len(text) / count)
    cuts = [_break_near(text, len(text) * i // count, reach) for i in range(1, count)]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _break_near(text: str, place: int, reach: int) -> int:
    for pattern in _BREAKS:
        if breaks := [match.start() for match in pattern.finditer(text, place - reach, place + reach)]:
            return min(breaks, key=lambda each: abs(each - place))
    return place
