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
        self._first_cut_line = ""

    def completed(self, lines: pa.Array) -> Iterator[pa.Array | RowError]:
        starts = self._start.found_in(lines)
        if not starts.all():
            is_kept = starts.copy()
            is_kept[~starts] = pc.binary_length(pc.utf8_trim_whitespace(lines.filter(~starts))).to_numpy() > 0
            lines, starts = lines.filter(is_kept), starts[is_kept]
        firsts = np.flatnonzero(starts)
        leading = int(firsts[0]) if len(firsts) else len(lines)
        self._count(leading, lines)
        if self._first_line is None:
            if not len(firsts):
                return
            yield from self.cut_entry()
            lines, starts, firsts = lines[leading:], starts[leading:], firsts - leading
        yield lines if starts.all() else self._prefixed(lines, starts)
        if len(firsts):
            self._first_line = lines.take(firsts[-1:])
            self._later_lines = 0
            self._count(len(lines) - int(firsts[-1]) - 1, lines[firsts[-1] + 1 :])

    def cut_entry(self) -> Iterator[RowError]:
        """The lines before the first entry, as one row. `tail` and rotation may both cut an entry."""
        if self._first_line is None and self._later_lines:
            found = f"{self._later_lines:,} in all, from {self._first_cut_line[:80]!r}"
            yield RowError(0, CUT_ROW, f"no line with log.line_prefix comes before the first lines ({found}).")

    def _count(self, later_lines: int, lines: pa.Array) -> None:
        if later_lines and not self._later_lines:
            self._first_cut_line = lines[0].as_py()
        self._later_lines += later_lines
        if self._later_lines > _MOST_LINES:
            raise DataError(
                f"over {_MOST_LINES:,} lines in a row, from {self._first_cut_line[:80]!r}, do not begin as "
                "log.line_prefix says. If the log's format has changed, draft the recipe again with init."
            )

    def _prefixed(self, lines: pa.Array, starts: Array) -> pa.Array:
        earlier = lines[:1] if self._first_line is None else self._first_line
        first_of_each = np.maximum.accumulate(np.where(starts, np.arange(1, len(lines) + 1), 0))
        firsts, owners = np.unique(first_of_each[~starts], return_inverse=True)
        found = self._prefix.matches(pa.concat_arrays([earlier, lines]).take(firsts)).groups[0].fill_null("")
        prefixes = pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(found, 0, _LONGEST_PREFIX)).cast(lines.type)
        later = pc.binary_join_element_wise(prefixes.take(owners), lines.filter(~starts), pa.scalar(" ", lines.type))
        return pc.replace_with_mask(lines, pa.array(~starts), later)
