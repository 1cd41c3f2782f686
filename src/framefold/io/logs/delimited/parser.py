"""Whole records as batches of text, with an error in the place of each that does not fit its header."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import RowError
from framefold.io.column_names import folded
from framefold.io.logs.delimited.fields import GAPS, has_values, split, tabbed
from framefold.io.logs.delimited.header import Header
from framefold.io.logs.delimited.quotes import Quotes
from framefold.io.logs.delimited.selection import value_places
from framefold.io.logs.delimited.uniform import uniform_fields
from framefold.io.logs.text import cut_row
from framefold.io.tables import as_batch
from framefold.parts import Array, LogFile

_REMARKS = re.compile(r"(?i)(comments?|notes?|remarks?|annotations?|events?|markers?|tags?)\b.*")
_PADDING = re.compile(rb"(?<![^\r\n])\0++|(?<!\0)\0++(?=[,;\t|\r\n])")
"""The NULs that a power cut leaves before a row, and those that fill a field of fixed width."""


class _Ragged(NamedTuple):
    """A record that has another number of fields than it was parsed for."""

    row: int
    width: int
    text: str


class Parser:
    """`columns` has the places of each column's fields. One that has none is null."""

    def __init__(self, file: LogFile, header: Header, columns: Mapping[str, tuple[int, ...]]) -> None:
        self.header, self.columns = header, columns
        self._delimiter = "\t" if header.delimiter in GAPS else header.delimiter
        self._named = len(header.names)
        self._places = sorted({place for places in columns.values() for place in places})
        self._least_width = _least_width(file, header)
        # Where the last field is often empty, one more empty field is what a stray delimiter gives.
        self._takes_padding = len(header.first_row) > self._named or all(header.first_row[-1:])
        first_width = len(header.first_row)
        self._width = first_width if self._fits(first_width) else self._named
        """That of most rows, which are parsed at once."""
        self._has_values = has_values(header.first_row)
        self.quotes = Quotes(" " if header.delimiter in GAPS else self._delimiter, self._named, header.spaced)
        self._parsed_quotes = Quotes(self._delimiter, self._named, header.spaced)

    def rows(self, block: bytes, is_open: bool = False) -> Iterator[pa.RecordBatch | RowError]:
        """The block `is_open` if it is the end of the file, and has no line ending."""
        if not block.strip():
            return
        if self._has_values and b"\0" in block:
            block = _PADDING.sub(b"", block)
        if self.header.terminated:
            block = block.replace(b";", b"\n")
        if self.header.delimiter in GAPS:
            block = tabbed(block, self.header.delimiter)
        block = self._parsed_quotes.strict(block)
        fields, numbers, misfits = self._fields(block, self._places)
        blank = _blank(fields)
        if blank is not None:  # a row is empty only if the columns that are not needed are empty too
            blank = _blank(self._fields(block, range(self._named))[0])
        batch = pa.record_batch({name: _joined(fields, places) for name, places in self.columns.items()})
        start = 0
        for misfit in [*misfits, None]:
            stop = batch.num_rows if misfit is None else int(np.searchsorted(numbers, misfit.row))
            if stop > start:
                yield batch[start:stop] if blank is None else batch[start:stop].filter(~blank[start:stop])
            start = stop
            if misfit is not None and misfit.text.strip(f' \t"{self._delimiter}'):
                yield self._complaint(misfit, is_open)

    def _fits(self, width: int) -> bool:
        return self._least_width <= width <= self._named or (width > self._named and self._takes_padding)

    def _fields(self, block: bytes, places: Sequence[int]) -> tuple[pa.RecordBatch, Array, list[_Ragged]]:
        """These fields of the records that fit, the numbers of those records, and the others."""
        batch, overflows, ragged = self._parsed(block, self._width, places)
        numbers = np.arange(batch.num_rows + len(ragged))
        if not ragged and overflows is None:
            return batch, numbers, []
        groups = [(batch, overflows, np.delete(numbers, [each.row for each in ragged]), self._width)]
        misfits = [each for each in ragged if not self._fits(each.width)]
        fitting = sorted((each for each in ragged if self._fits(each.width)), key=lambda each: each.width)
        for width, group in groupby(fitting, lambda each: each.width):
            alike = list(group)
            batch, overflows, _ = self._parsed("\n".join(each.text for each in alike).encode(), width, places)
            groups.append((batch, overflows, np.array([each.row for each in alike]), width))
        self._width = max(groups, key=lambda group: len(group[2]))[3]
        batches, kept = [], []
        for batch, overflows, rows, width in groups:
            fits = np.ones(len(rows), np.bool_) if overflows is None else ~overflows
            misfits += [_Ragged(int(row), width, "…") for row in rows[~fits]]
            batches.append(batch.filter(fits))
            kept.append(rows[fits])
        numbers = np.concatenate(kept)
        order = np.argsort(numbers, kind="stable")
        return pa.concat_batches(batches).take(order), numbers[order], sorted(misfits)

    def _parsed(
        self, block: bytes, width: int, places: Sequence[int]
    ) -> tuple[pa.RecordBatch, Array | None, list[_Ragged]]:
        """The records of this width; which of them have a value past the last name, if any do; and the others."""
        if width == self._named and (batch := uniform_fields(block, self._delimiter, width, places)):
            return batch, None, []

        from pyarrow import csv

        ragged: list[_Ragged] = []

        def note(row: csv.InvalidRow) -> str:
            ragged.append(_Ragged(row.number - 1, row.actual_columns, row.text))
            return "skip"

        wanted, extra = list(map(str, places)), list(map(str, range(self._named, width)))
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=list(map(str, range(width)))),
            csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=note),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys([*wanted, *extra], pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                include_columns=[*wanted, *extra],
                include_missing_columns=True,
            ),
        )
        filled = [pc.not_equal(pc.ascii_trim_whitespace(table[name]), "").fill_null(False).to_numpy() for name in extra]
        overflows = np.logical_or.reduce(filled) if any(each.any() for each in filled) else None
        return as_batch(table, wanted), overflows, ragged

    def _complaint(self, row: _Ragged, is_open: bool) -> RowError:
        source = "the header has" if self.header.line else "there are columns"
        found = f"expected {self._named} fields, as {source}, found {row.width}: {row.text[:80]!r}"
        if row.width < self._named and is_open:
            return cut_row(row.text)
        if self._has_values and not has_values(split(row.text, self._delimiter)) and row.width < self._named:
            remedy = "It looks like a message among the rows. Delete it."
        elif row.width < self._named:
            remedy = 'The row was cut short. If rows just leave out their last fields, set log.short_rows = "filled".'
        elif self.header.delimiter in GAPS:
            remedy = "Mend the row; a field that holds spaces needs quotes."
        else:
            remedy = f"Two rows have run together, or a field that holds {self._delimiter!r} needs quotes."
        return RowError(0, "bad_row", f"{found}. {remedy}")


def _least_width(file: LogFile, header: Header) -> int:
    """Rows may leave out the last columns if those are remarks, or flags that the first row does not all have."""
    if file.settings.short_rows == "filled":
        return 1
    names = header.names
    # Among gaps, an empty field shifts those after it, so a short row does not show which is absent.
    first_row = [] if header.delimiter in GAPS else [*header.first_row, *[""] * len(names)][: len(names)]
    has_flags = bool(header.first_row) and first_row[-1:] == [""]
    needed = set(map(folded, file.needs or ()))

    def is_optional(place: int) -> bool:
        if _REMARKS.fullmatch(names[place]) or not names[place]:
            return True
        is_flag = not has_values(first_row[place : place + 1]) and folded(names[place]) not in needed
        return has_flags and (is_flag or not first_row[place])

    required = max(value_places(file, names), default=0) + 1
    return next((place + 1 for place in reversed(range(required, len(names))) if not is_optional(place)), required)


def _joined(fields: pa.RecordBatch, places: tuple[int, ...]) -> pa.Array:
    parts = [fields[str(place)] for place in places] or [pa.nulls(fields.num_rows, pa.string())]
    return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*map(pc.ascii_trim_whitespace, parts), " ")


def _blank(batch: pa.RecordBatch) -> Array | None:
    """Which rows have no value, or None if all have."""
    if not all(column.null_count for column in batch.columns):
        return None
    blank: Array = np.logical_and.reduce([column.is_null().to_numpy(zero_copy_only=False) for column in batch.columns])
    return blank
