"""Decisions as a table for a person to read."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
from rich.cells import cell_len

from framefold.cli.terminal import aligned, inert
from framefold.replaying import flat_columns, with_text_times

_LEFT_OUT = ("start_time", "probabilities", "scores", "vector", "frames", "reason", "complete")
_WIDEST = 40


class DecisionTable:
    """A `Writer` that prints as decisions come, so its columns only ever widen. `before` is called ahead of that."""

    def __init__(self, before: Callable[[], object]) -> None:
        self._before = before
        self._widths: list[int] = []

    def write(self, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        self._before()
        shown = flat_columns(with_text_times(batch.drop_columns([n for n in _LEFT_OUT if n in batch.schema.names])))
        columns = {name: [_cell(name, value) for value in values.to_pylist()] for name, values in shown.items()}
        states = zip(batch["reason"].to_pylist(), batch["complete"].to_pylist(), strict=True)
        columns[""] = [inert(reason or ("" if complete else "partial")) for reason, complete in states]
        lines = [*([] if self._widths else [tuple(map(inert, columns))]), *zip(*columns.values(), strict=True)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        self._widths = list(map(max, widths, self._widths or widths))
        to_right = [name.endswith(("_row", "_frame", "confidence")) for name in columns]
        print("\n".join(aligned(line, self._widths, to_right) for line in lines), flush=True)

    def close(self) -> None:
        pass


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if name == "confidence":
        return f"{value:.1%}"
    text = inert(value)
    if name == "end_time":
        return text[:23].replace("T", " ") + text[23:].lstrip("0123456789")
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"
