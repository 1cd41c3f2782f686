"""Giving the later lines of a log's entry, such as those of a stack trace, the time and the key of its first."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold._support.patterns import Pattern
from framefold.errors import CUT_ROW, DataError, RowError
from framefold.parts import Array

_MOST_LINES = 10_000
_LONGEST_PREFIX = 2_000


def with_prefixes(batches: Iterable[pa.Array], prefix: str) -> Iterator[pa.Array | RowError]:
    """A line that does not begin with `prefix` gets what that matched last. Blank lines are left out.

    No line waits for the next, as it would if the lines of an entry were joined.
    """
    entries = _Entries(prefix)
    for lines in batches:
        yield from entries.completed(lines)
    yield from entries.cut_entry()


class _Entries:
    def __init__(self, prefix: str) -> None:
        self._start = Pattern(f"^(?:{prefix})")
        self._prefix = Pattern(f"^(?P<whole_prefix>{prefix})")
        self._first_line: pa.Array | None = None
        """That of the latest entry, alone in an array."""
        self._later_lines = 0
        self._first_later_line = ""

    def completed(self, lines: pa.Array) -> Iterator[pa.Array | RowError]:
        starts = self._start.found_in(lines)
        firsts = np.flatnonzero(starts)
        others = np.flatnonzero(~starts)
        others = others[pc.binary_length(pc.utf8_trim_whitespace(lines.take(others))).to_numpy() > 0]
        entries = np.searchsorted(firsts, others)  # from 1, where 0 is the entry that was open
        self._count(lines, others[entries == 0])
        if self._first_line is None:
            if not len(firsts):
                return
            yield from self.cut_entry()
            others, entries = others[entries > 0], entries[entries > 0]
        if len(firsts) == len(lines):
            yield lines
        else:
            places = np.where(starts, np.arange(len(lines)), -1)
            places[others] = len(lines) + np.arange(len(others))
            prefixed = self._prefixed(lines.take(others), entries, lines, firsts)
            yield pa.concat_arrays([lines, prefixed]).take(places[places >= 0])
        if len(firsts):
            self._first_line = lines.take(firsts[-1:])
            self._later_lines = 0
            self._count(lines, others[entries == len(firsts)])

    def cut_entry(self) -> Iterator[RowError]:
        """The lines before the first entry, as one row. `tail` and rotation may both cut an entry."""
        if self._first_line is None and self._later_lines:
            found = f"{self._later_lines:,} in all, from {self._first_later_line[:80]!r}"
            yield RowError(0, CUT_ROW, f"no line with log.line_prefix comes before the first lines ({found}).")

    def _count(self, lines: pa.Array, later: Array) -> None:
        if len(later) and not self._later_lines:
            self._first_later_line = lines[later[0]].as_py()
        self._later_lines += len(later)
        if self._later_lines > _MOST_LINES:
            raise DataError(
                f"over {_MOST_LINES:,} lines in a row, from {self._first_later_line[:80]!r}, do not begin as "
                "log.line_prefix says. If the log's format has changed, draft the recipe again with init."
            )

    def _prefixed(self, later: pa.Array, entries: Array, lines: pa.Array, firsts: Array) -> pa.Array:
        """Each entry's prefix is found once, however many lines it has."""
        distinct, owners = np.unique(entries, return_inverse=True)
        first_lines = lines.take(firsts[distinct[distinct > 0] - 1])
        if len(first_lines) < len(distinct):
            first_lines = pa.concat_arrays([self._first_line, first_lines])
        found = self._prefix.matches(first_lines).groups[0].fill_null("")
        prefixes = pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(found, 0, _LONGEST_PREFIX)).cast(later.type)
        return pc.binary_join_element_wise(prefixes.take(owners), later, pa.scalar(" ", later.type))
