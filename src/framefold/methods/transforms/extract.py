"""Columns from a line of text."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

from framefold._support.pattern_syntax import MOST_PATTERN, group_names
from framefold._support.patterns import Pattern
from framefold.errors import DataError
from framefold.parts import Columns, Rows, Transform, Transformed


class Extract(Transform):
    """Makes a column from each named group of a pattern. A line that does not match is a rejected row.

    The columns are converted as those of a CSV file are, so the key, the time and the label may be among them.
    """

    kind = "extract"
    rejects_rows = True
    example_rows = tuple({"line": f"valve is {word}"} for word in ("open", "shut", "stuck", "moving"))
    column: str = Field(examples=["line"])
    """The column of lines."""
    pattern: str = Field(max_length=MOST_PATTERN, examples=[r"is (?P<state>\w+)"])
    """A regular expression in RE2's syntax, with groups such as `(?P<time>\\S+)`. It may match anywhere in a line. A
    group that matches nothing is null, as is each group of a null line."""
    default: str | None = None
    """The value of such a group in place of null, so that a line with no key is not rejected."""

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        if not group_names(pattern):
            raise ValueError("it has no named group. Put each column's part of the line in (?P<name>...)")
        return pattern

    def reads(self, wanted: Columns) -> Columns:
        return {self.column: "text"}

    def makes(self, wanted: Columns) -> Columns:
        return dict.fromkeys(group_names(self.pattern), "text")

    def prepare(self, read: Mapping[str, int], made: Mapping[str, int]) -> Pattern:
        return Pattern(self.pattern)

    def apply(self, fitted: Pattern, rows: Rows) -> Transformed:
        (lines,) = rows.text
        if pa.types.is_nested(lines.type):
            raise DataError(f'column "{self.column}": extract expected one line in each row, found lists.')
        found, columns = fitted.matches(lines)
        if self.default is not None:
            columns = tuple(column.fill_null(self.default) for column in columns)
        unmatched = [row for row in np.flatnonzero(~found).tolist() if lines[row].is_valid]
        return Transformed(text=columns, problems={row: self._problem(lines[row].as_py()) for row in unmatched})

    def _problem(self, line: str) -> str:
        return (
            f'column "{self.column}": expected a line that matches the pattern of "extract", found {line[:80]!r}. '
            "Widen the pattern, or set such rows aside with on_rejected or --rejected."
        )
