"""The one conversion: raw columns, from any source, as the typed columns that a recipe needs.

Converting a converted column changes nothing, so rows that were read from a log can be pushed to a stream.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from framefold._support.kernels import preload
from framefold.io.cells.columns import ColumnConverter
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.messages import shown
from framefold.io.cells.names import surely_normal
from framefold.io.cells.time_halves import bare_dates, whole_times
from framefold.io.cells.time_text import zero_minutes
from framefold.io.cells.values import RawColumn
from framefold.parts.columns import Need

_BLANKS = "".join(map(chr, range(ord(" ") + 1)))
"""The space and the control characters."""


class Converter:
    """Converts the columns of some rows. `types` has the one type that each column must end in, if there is one."""

    def __init__(
        self, needs: Mapping[str, Need], conventions: Conventions, types: Mapping[str, pa.DataType] | None = None
    ) -> None:
        self.conventions = conventions
        self.columns = {
            name: ColumnConverter(name, need, conventions, (types or {}).get(name)) for name, need in needs.items()
        }
        self.required = [name for name, need in needs.items() if not need.is_optional]
        """The columns that rows must have."""
        self.half = next((name for name, need in needs.items() if need.holds == "half"), "")
        """Where a date and its time of day come in two columns: the one that is not `input.time`. Otherwise empty."""
        self.time = next((name for name, need in needs.items() if need.holds == "time"), "")
        self._selectors = {name: need.selected for name, need in needs.items() if need.selected is not None}
        self._optional = needs.keys() - self.required
        self._converted = {name: _converted_classes(column) for name, column in self.columns.items()}

    def load_kernels(self) -> None:
        """Load the kernels that conversion uses, so that no push has to wait for them."""
        held = {column.need.holds for column in self.columns.values()}
        if held & {"key", "category"}:
            preload(surely_normal)
        if "time" in held:
            preload(zero_minutes)

    def with_whole_times(self, columns: Mapping[str, RawColumn]) -> Mapping[str, RawColumn]:
        """Where the time's other half is a column of its own, that is moved into the time."""
        if not self.half or self.half not in columns or self.time not in columns:
            return columns
        times = whole_times(columns[self.time], columns[self.half])
        return {**columns, self.time: times, self.half: pa.nulls(len(times), pa.string())}

    def convert(self, columns: Mapping[str, RawColumn]) -> tuple[dict[str, pa.Array], dict[int, str]]:
        """The columns, and the first problem of each row that has one. A column that is not needed is left."""
        if self._optional and columns and not self._optional <= columns.keys():
            count = len(next(iter(columns.values())))
            kinds = {name: pa.null() if each.need.is_channel else pa.string() for name, each in self.columns.items()}
            columns = {
                name: columns[name] if name in columns else pa.nulls(count, kind)
                for name, kind in kinds.items()
                if name in self._optional or name in columns
            } | {**columns}
        columns = self.with_whole_times(columns)
        converted, problems = dict(columns), dict[int, str]()
        for name, column in columns.items():
            if name in self._converted and type(column) not in self._converted[name]:
                converted[name], found = self.columns[name].convert(column)
                if found and self.columns[name].need.is_selective:
                    found = {row: found[row] for row in self._selected_among(list(found), columns)}
                problems = found | problems if found else problems
        if self.half and self.time in columns and not self.conventions.time_format:
            problems = self._lacking_time_of_day(columns[self.time]) | problems
        return converted, problems

    def _lacking_time_of_day(self, times: RawColumn) -> dict[int, str]:
        """Where training had a time of day beside each date, midnight would be a guess."""
        remedy = f'Give "{self.time}" and "{self.half}" as in training, or a whole time in "{self.time}".'
        return {
            row: f'column "{self.time}": expected a date and a time of day, found only "{shown(date)}". {remedy}'
            for row, date in bare_dates(times).items()
        }

    def asides(self, converted: Mapping[str, pa.Array]) -> set[int]:
        """The rows that nothing reads and that have no time, such as an export's note on its device."""
        if not self._selectors or self.time not in converted or not converted[self.time].null_count:
            return set()
        timeless = pc.indices_nonzero(converted[self.time].is_null()).to_pylist()
        return set(timeless) - set(self._selected_among(timeless, converted))

    def _selected_among(self, rows: list[int], columns: Mapping[str, RawColumn]) -> list[int]:
        for name in self._selectors.keys() & columns.keys():
            cells = self.columns[name].convert(columns[name]).values.take(pa.array(rows, pa.int64())).to_pylist()
            named = zip(rows, cells, strict=True)
            rows = [row for row, cell in named if str(cell).strip(_BLANKS) in self._selectors[name]]
        return rows


def _converted_classes(column: ColumnConverter) -> tuple[type, ...]:
    """The classes of Arrow array that this column's conversion would leave as they are, so that it can be skipped."""
    holds, conventions = column.need.holds, column.conventions
    if column.kind is not None or column.need.default is not None:
        return ()
    if holds == "numbers":
        return (pa.FloatArray, pa.DoubleArray) if column.need.trained is None else ()
    if holds == "whole" or (holds == "key" and not conventions.text_file):
        return (pa.Int64Array,)
    if holds == "time" and conventions.zone is None:
        return (pa.TimestampArray,)
    return (pa.StringArray, pa.LargeStringArray) if holds in ("text", "any") and not column.normaliser else ()
