"""Decisions as a table for a person to read."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from rich.cells import cell_len

from framefold._text import printable, shortened, shortened_key
from framefold.recipe.input import SECONDS_COLUMNS
from framefold.replaying import flat_columns, with_text_times

_LEFT_OUT = ("start_time", "probabilities", "scores", "vector", "frames", "reason", "complete")
_TO_MILLISECONDS = len("2026-03-04T09:00:00.000")


# Table libraries lay out a whole table at once, and this one may never end.
class DecisionTable:
    """A `Writer` that prints decisions as they come, in columns that only ever widen."""

    def __init__(self, before_printing: Callable[[], object]) -> None:
        self._before_printing = before_printing
        self._widths: list[int] = []

    def write(self, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        self._before_printing()
        columns = _columns(batch)
        lines = list(zip(*columns.values(), strict=True))
        if not self._widths:
            lines.insert(0, tuple(map(printable, columns)))
            self._widths = [0] * len(columns)
        for column, cells in enumerate(zip(*lines, strict=True)):
            self._widths[column] = max(self._widths[column], *map(cell_len, cells))
        to_right = [name.endswith(("_row", "_frame", "_seconds", "confidence")) for name in columns]
        print("\n".join(self._aligned(line, to_right) for line in lines), flush=True)

    def close(self) -> None:
        pass

    def _aligned(self, cells: Sequence[str], to_right: Sequence[bool]) -> str:
        padded = []
        for cell, width, right in zip(cells, self._widths, to_right, strict=True):
            gap = " " * (width - cell_len(cell))
            padded.append(gap + cell if right else cell + gap)
        return "  ".join(padded).rstrip()


def _columns(batch: pa.RecordBatch) -> dict[str, list[str]]:
    """The cells by column. The last has no name, and says why a window is undecided or that it is partial."""
    left_out = [*_LEFT_OUT, "end_time"] if "end_seconds" in batch.schema.names else _LEFT_OUT
    shown = batch.drop_columns([name for name in left_out if name in batch.schema.names])
    flat = flat_columns(with_text_times(shown))
    columns = {name: [_cell(name, value) for value in values.to_pylist()] for name, values in flat.items()}
    states = zip(batch["reason"].to_pylist(), batch["complete"].to_pylist(), strict=True)
    columns[""] = [printable(reason or ("" if complete else "partial")) for reason, complete in states]
    return columns


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if name == "confidence":
        return f"{value:.1%}"
    if name in SECONDS_COLUMNS and isinstance(value, float):
        return f"{value:.3f}"
    if name == "end_time":
        time = value[:_TO_MILLISECONDS].replace("T", " ")
        zone = value[_TO_MILLISECONDS:].lstrip("0123456789")
        return f"{time}{zone}"
    if name.startswith("key"):
        return shortened_key(printable(value))
    return shortened(printable(value))
