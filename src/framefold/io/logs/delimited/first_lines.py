"""The first lines of a text file, read no further than they are asked for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from framefold.errors import DataError
from framefold.io.logs.text import Text

_MOST_LINES, _MOST_BYTES = 1000, 1 << 20
_LEAST_LINES = 4
_LINES_IN_QUOTES = 20
_LINE = re.compile(rb"[^\r\n]*+(\r\n?|\n)?")
_OPEN_QUOTE = re.compile(rb'(?:^|[,;\t|])"(?:[^"]++|"")*+\Z')
_CLOSED_QUOTE = re.compile(rb'(?:[^"]++|"")*+"(?![^,;\t|\r\n])')


class Line(NamedTuple):
    """A line that is not blank, with the lines that a quoted field joins to it."""

    number: int
    """How many lines come before it."""
    start: int
    stop: int
    text: str


class FirstLines:
    """The lines after the first `skip`.

    They are read one at a time, so that the layout which is found does not depend on how much of the file has arrived.
    """

    def __init__(self, text: Text, skip: int) -> None:
        self._text = text
        self.seen: list[Line] = []
        self._place = self._number = 0
        for _ in range(skip):
            self._place, self._number = self._end_of_line(self._place), self._number + 1
        self._first_place = self._place
        if skip and self.get(0) is None and text.ahead.strip():
            raise DataError(f"log.skip is {skip}, which passes over every line. Lower it.")

    def get(self, index: int) -> Line | None:
        while index >= len(self.seen):
            if not self._read_line():
                return None
        return self.seen[index]

    def searched(self) -> Iterator[tuple[int, Line]]:
        """The lines among which a header is looked for, each with its index."""
        for index in range(_MOST_LINES):
            line = self.get(index)
            if line is None or (index >= _LEAST_LINES and line.start - self._first_place > _MOST_BYTES):
                return
            yield index, line

    @property
    def must_wait(self) -> bool:
        """Whether the next line has yet to be read from the file."""
        return self._text.ahead.find(b"\n", self._place) < 0

    def _read_line(self) -> bool:
        start, number = self._place, self._number
        stop = self._end_of_line(start)
        if stop == start:
            return False
        stop, lines = self._end_of_record(start, stop)
        self._place, self._number = stop, number + lines
        if (text := self._text.ahead[start:stop].decode(errors="replace").rstrip("\r\n")).strip():
            self.seen.append(Line(number, start, stop, text))
        return True

    def _end_of_record(self, start: int, end_of_line: int) -> tuple[int, int]:
        """Where a record ends, and how many lines it has. A quote that is not soon closed at a field's end is text."""
        stop = end_of_line
        for lines in range(1, _LINES_IN_QUOTES):
            if not self._text.ahead.count(b'"', start, stop) % 2:
                return stop, lines
            if lines == 1 and not _OPEN_QUOTE.search(self._text.ahead[start:stop]):
                break
            earlier, stop = stop, self._end_of_line(stop)
            added = self._text.ahead[earlier:stop]
            if not added or (added.count(b'"') % 2 and not _CLOSED_QUOTE.match(added)):
                break
        return end_of_line, 1

    def _end_of_line(self, start: int) -> int:
        while True:
            match = _LINE.match(self._text.ahead, start)
            assert match is not None
            may_go_on = match.end() == len(self._text.ahead) and match[1] in (None, b"\r")
            if not may_go_on or not self._text.read_ahead():
                return match.end()
