"""Telling the quotes that enclose a field from those that are part of its text."""

import re
from itertools import islice
from typing import NamedTuple

import numpy as np

from framefold.io.logs.text import whole_lines

_QUOTE = ord('"')
_QUOTED = re.compile(rb'"(?:[^"]++|"")*+"')
_LINE = re.compile(rb"[^\r\n]+")
_LINES_COMPARED = 4


class Field(NamedTuple):
    """A field that starts with a quote."""

    start: int
    end: int
    enclosed: bool
    """False if the quote is part of the text."""


class Quotes:
    """A quote opens a field only at its start, and only if another closes it at its end: 5" is five inches.

    Many tab-separated files quote nothing, so there a quote is also text if the lines it would join are whole rows.
    """

    def __init__(self, delimiter: str, fields: int, spaced: bool) -> None:
        self._delimiter, self._fields, self._spaced = delimiter.encode(), fields, spaced
        self._tabs = delimiter == "\t"
        edge = re.escape(self._delimiter) + rb"\r\n"
        self._opening = re.compile(rb'(?<![^%b])%b"' % (edge, b" *" if spaced else b""))
        self._closing = re.compile(rb" *+(?![^%b])" % edge)
        self._rest_of_field = re.compile(rb"[^%b]*" % edge)
        self._may_touch_quote = np.isin(np.arange(256), list(f'{delimiter}\r\n"'.encode()))

    def whole(self, block: bytes) -> int:
        """How many bytes are whole records."""
        end = whole_lines(block)
        if self._are_regular(block, end):
            return end
        fields, open_quote = self._scan(block[:end], final=False)
        if open_quote is None:
            return end
        end = line_start(block, open_quote)
        for field in reversed(fields):  # earlier fields of the same record may have line breaks
            if field.end > end:
                end = line_start(block, field.start)
        return end

    def ends_within_line(self, rest: bytes) -> bool:
        """Whether what is left at the end of a file is one line, cut within quotes."""
        return not self._tabs and not whole_lines(rest) and self.whole(rest + b"\n") <= len(rest)

    def check_end(self, rest: bytes) -> None:
        """Raise if a file ends within quotes. In a tab-separated file, such a quote is text."""
        if not self._tabs and self.whole(rest + b"\n") <= len(rest):
            raise ValueError(f"a quote is never closed, in {rest[:80].decode(errors='replace')!r}")

    def strict(self, block: bytes) -> bytes:
        """Whole records as strict CSV: with quotes that are text escaped, and no space after a delimiter."""
        if self._are_regular(block, len(block)) and not (self._spaced and b'"' in block):
            return self._unspaced(block)
        pieces, done = [], 0
        for field in self._scan(block, final=True)[0]:
            before, text = block[done : field.start], block[field.start : field.end]
            pieces.append(self._unspaced(before).rstrip(b" "))
            pieces.append(text if field.enclosed else b'"%b"' % text.replace(b'"', b'""'))
            done = field.end
        return b"".join([*pieces, self._unspaced(block[done:])])

    def _unspaced(self, unquoted: bytes) -> bytes:
        return unquoted.replace(self._delimiter + b" ", self._delimiter) if self._spaced else unquoted

    def _are_regular(self, block: bytes, end: int) -> bool:
        """The quick test, which most files pass: quotes come in pairs, each around a whole field."""
        if b'"' not in block:
            return True
        data = np.frombuffer(block[:end] + b"\n", np.uint8)  # at the very start, -1 then finds a line's end
        quotes = np.flatnonzero(data == _QUOTE)
        opening, closing = quotes[::2], quotes[1::2]
        if len(quotes) % 2 or not self._may_touch_quote[data[np.concatenate([opening - 1, closing + 1])]].all():
            return False
        if not self._tabs:
            return True
        line_ends = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
        return not (np.searchsorted(quotes, line_ends) % 2).any()

    def _scan(self, block: bytes, final: bool) -> tuple[list[Field], int | None]:
        """The fields that start with a quote, and the place of one that only more of the file can settle."""
        fields, place = list[Field](), 0
        while opening := self._opening.search(block, place):
            start = opening.end() - 1
            quoted = _QUOTED.match(block, start)
            if quoted is None and not final and not self._joins_rows(block, start, len(block), _LINES_COMPARED):
                return fields, start
            closed = quoted and self._closing.match(block, quoted.end())
            if quoted and closed and not self._joins_rows(block, start, quoted.end(), 2):
                fields.append(Field(start, quoted.end(), True))
            else:
                fields.append(Field(start, self._rest_of_field.match(block, start).end(), False))  # type: ignore[union-attr]
            place = fields[-1].end
        return fields, None

    def _joins_rows(self, block: bytes, start: int, end: int, least: int) -> bool:
        """Whether the first lines from `start` to `end`, at least so many, are each a whole tab-separated row."""
        if not self._tabs or self._fields < 2 or _LINE.fullmatch(block, start, end):
            return False
        lines = islice(_LINE.finditer(block, line_start(block, start)), _LINES_COMPARED)
        tabs = [line[0].count(b"\t") for line in lines if line.start() < end]
        return len(tabs) >= least and set(tabs) == {self._fields - 1}


def line_start(block: bytes, place: int) -> int:
    after_newline = block.rfind(b"\n", 0, place) + 1
    return max(after_newline, block.rfind(b"\r", after_newline, place) + 1)
