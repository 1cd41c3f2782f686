"""The lines among a table's rows that are no rows: its header or banner again, comments, and a footer."""

import re
from collections.abc import Iterator, Sequence

from framefold.io.column_names import folded
from framefold.io.logs.delimited.fields import GAPS, Shape, has_values, is_comment, shape_of, split
from framefold.io.logs.delimited.header import Header, passes_over_notes
from framefold.io.logs.delimited.quotes import Quotes, line_start
from framefold.io.logs.delimited.selection import value_places
from framefold.io.logs.delimited.sniffing import is_same_header, names_in
from framefold.io.logs.searching import places_of
from framefold.parts import LogFile

_TOTALS = re.compile(r"(?:Grand |GRAND )?(?:Totals?|TOTALS?):?")
_TOTALS_CELL = re.compile(rb'"?%b"?[^\w ]' % _TOTALS.pattern.encode())
_SUMMARY = re.compile(r"(?i)(?:(?:grand |sub)?totals?|sum|average|mean|min(?:imum)?|max(?:imum)?|count):?")
_DATED = (Shape.DATE, Shape.TIME)
_LONGEST_FOOTER = 1 << 12
_COMPARED = 12
"""How many characters at the start of a note are searched for, to find the lines that may repeat it."""
_LINE = re.compile(rb"[^\r\n]*")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Asides:
    """Finds the asides in blocks of a table's lines. `needed` are the places of the needed columns."""

    def __init__(self, file: LogFile, header: Header, needed: Sequence[int], quotes: Quotes) -> None:
        self._header, self._quotes = header, quotes
        values = value_places(file, header.names)
        self._needs_values = has_values(header.first_row) and (bool(values) or file.needs is None)
        first_shape = shape_of(header.first_row[0]) if header.first_row else Shape.WORD
        is_needed_as_text = file.needs is not None and 0 in needed and 0 not in values and first_shape not in _DATED
        self._starts_with_word = is_needed_as_text or first_shape in (Shape.WORD, Shape.MISSING)

        notes = [line.text for line in (*header.banner, *header.notes)] if passes_over_notes(file) else []
        self._notes = set(filter(self._is_unlike_rows, notes))
        # A banner's dates and counts change when it comes again, but the words that begin its lines do not.
        firsts = {cell for note in notes for cell in split(note, header.delimiter)[:1] if shape_of(cell) is Shape.WORD}
        self._first_words = set() if self._starts_with_word else firsts
        starts = b"|".join({re.escape(text[:_COMPARED].encode()) for text in (*self._notes, *self._first_words)})
        self._note_start = re.compile(rb'\n(?:%b)?"?(?:%b)' % (_BYTE_ORDER_MARK, starts)) if starts else None

        self._takes_comments = passes_over_notes(file) and not self._starts_with_word
        self._has_comments = any(map(is_comment, [*notes, header.line.text if header.line else ""]))
        self._folded_names = [max(name.split('"'), key=len) for name in set(map(folded, header.names))]
        delimiter = b"" if header.delimiter in GAPS else re.escape(header.delimiter.encode())
        self._edge = rb'[\s"#%' + _BYTE_ORDER_MARK[-1:] + delimiter + b"]"
        """What may be beside a name."""
        self._name = b""
        """A later header is looked for only where this name is."""
        if header.line and len(header.names) > 1:
            self._name = max((header.names[place] for place in needed), key=len, default="").partition("\n")[0].encode()

    def sections(self, block: bytes) -> Iterator[bytes | list[str]]:
        """The block's rows without the asides, and the names of each header that comes between them."""
        done = checked = 0
        for start in sorted(set(self._suspects(block))):
            stop = _LINE.match(block, start).end()  # type: ignore[union-attr]
            line = block[start:stop].removeprefix(_BYTE_ORDER_MARK).decode(errors="replace")
            names = self._names(line)
            if names is None and not self._is_note(line):
                continue
            checked += self._quotes.whole(block[checked:start] + b"\n")
            if checked < start:  # within quotes
                continue
            yield block[done:start]
            if names is not None:
                yield names
            done = checked = stop
        yield block[done:] if done else block

    def footer_start(self, block: bytes) -> int:
        """Where the last lines begin that would be a footer if no row came after them."""
        start = stop = len(block)
        while stop > max(len(block) - _LONGEST_FOOTER, 0):
            before = block.rfind(b"\n", 0, stop - 1) + 1
            line = block[before:stop].decode(errors="replace").rstrip("\r\n")
            if stop - before > _LONGEST_FOOTER or line.count('"') % 2 or "\r" in line:
                break
            if any(cells := split(line, self._header.delimiter)):
                if not self.is_footer(line) and not _TOTALS.fullmatch(cells[0]):
                    break
                start = before
            stop = before
        return start

    def is_footer(self, line: str) -> bool:
        """Whether the line is plainly no row: a remark on its own, or a summary in the place of a number or time."""
        cells = split(line, self._header.delimiter)
        if not self._needs_values or len(self._header.names) < 2 or shape_of(cells[0]) is not Shape.WORD:
            return False
        if self._starts_with_word:
            return self._is_footer_among_names(cells)
        is_remark = self._header.delimiter in GAPS or not has_values(cells[1:]) or cells[0].endswith(":")
        return bool(_SUMMARY.fullmatch(cells[0])) or (is_remark and not any(map(str.isdigit, cells[0][:5])))

    def _is_footer_among_names(self, cells: list[str]) -> bool:
        """Where rows begin with a key, Total may be one, unless it has no time."""
        usual = self._header.first_row
        if _SUMMARY.fullmatch(cells[0]):
            times = (cell for cell, first in zip(cells, usual, strict=False) if shape_of(first) in _DATED)
            return "" in times
        is_sentence = " " in cells[0] and len(cells[0]) > 2 * len(usual[0])
        return not any(cells[1:]) and (is_sentence or not any(map(str.isalnum, cells[0])))

    def has_totals(self, block: bytes) -> bool:
        """Whether a row's first cell is a word for totals."""
        places = (
            place for word in (b"Total", b"TOTAL") for place in places_of(word, block, rb'[\n" ]', rb"[sS]|[^\w ]")
        )
        starts = (block.rfind(b"\n", max(place - len('"Grand ') - 1, 0), place) + 1 for place in places)
        return any(_TOTALS_CELL.match(block, start) for start in starts)

    def _suspects(self, block: bytes) -> Iterator[int]:
        """Where the lines start that may be asides. This is quick for a block that has none."""
        for place in places_of(self._name, block, self._edge, self._edge) if self._name else ():
            yield line_start(block, place)
        if self._takes_comments and b"#" in block:
            yield from (match.start() for match in re.finditer(rb"\n#", b"\n" + block))
        if self._note_start:
            yield from (match.start() for match in self._note_start.finditer(b"\n" + block))

    def _is_unlike_rows(self, line: str) -> bool:
        cells = split(line, self._header.delimiter)
        has_words = any(shape_of(cell) is Shape.WORD for cell in cells)
        lacks_values = self._needs_values and not has_values(cells)
        return has_words and (lacks_values or len(cells) != len(self._header.first_row))

    def _names(self, line: str) -> list[str] | None:
        """The names of a line that is the header again, perhaps with its columns changed."""
        header = self._header
        if header.line is None:
            return None
        if line == header.line.text:
            return header.names
        folded_line = folded(line)  # a quick test, as rows of text may often have one name among their words
        if sum(name in folded_line for name in self._folded_names) < 2:
            return None
        names = names_in(line, header.delimiter, len(header.names))
        return names if is_same_header(names, header.names) else None

    def _is_note(self, line: str) -> bool:
        if line in self._notes:
            return True
        if self._takes_comments and is_comment(line):  # but a row may begin with an id such as #12
            return self._has_comments or line.startswith("# ") or self._is_unlike_rows(line)
        return bool(self._first_words) and not self._first_words.isdisjoint(split(line, self._header.delimiter)[:1])
