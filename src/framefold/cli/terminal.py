"""What commands show. Results go to standard output; notes and progress go to standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(value: object) -> str:
    """A user's text on one line, with any character that a terminal would obey spelt out."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], str(value))


def note(message: str) -> None:
    print("\n".join(map(inert, message.split("\n"))), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2, default=str))


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the rest right."""
    from rich.cells import cell_len

    lines = [list(map(inert, line)) for line in (names, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(aligned(line, widths, [place >= text_columns for place in range(len(names))]))


def aligned(cells: Sequence[str], widths: Sequence[int], to_right: Sequence[bool]) -> str:
    from rich.cells import cell_len

    gaps = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
    padded = (gap + cell if right else cell + gap for cell, gap, right in zip(cells, gaps, to_right, strict=True))
    return "  ".join(padded).rstrip()


class Status:
    """One line of progress. Call it with a stage, and how many of how many things are done."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._stage = ""
        self._compiled, self._depth = 0, 0

    def __call__(self, stage: str, done: int = 0, total: float | None = None) -> None:
        self._stage = stage
        if self._bar is not None:
            [task] = self._bar.tasks
            task.total = total and max(total, done + 1)  # a bar that has once been full stops its clock
            self._bar.update(task.id, description=stage, completed=done, count=f"{done:,}" if done else "")

    def rows(self, done: int, share: float | None) -> None:
        self("Replaying rows", done, done / share if share else None)

    def start(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        text, count = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[count]}")
        columns = SpinnerColumn(), text, BarColumn(16), count, TimeElapsedColumn()
        self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._bar.add_task(self._stage, total=None, count="")
        self._bar.start()

    def stop(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def compiling(self, change: int) -> None:
        self._depth += change
        self._compiled += not self._depth
        if self._bar is not None:
            stage = f"Compiling kernel {self._compiled + 1} (first run only)"
            self._bar.update(self._bar.task_ids[0], description=stage if self._depth else self._stage)


@contextmanager
def status(stage: str) -> Iterator[Status]:
    """A status line if standard error is a terminal. It also says when kernels are being compiled."""
    line = Status()
    line(stage)
    if not sys.stderr.isatty():
        yield line
        return
    line.start()
    try:
        from numba.core import event

        class Listener(event.Listener):  # type: ignore[misc]
            def on_start(self, _: object) -> None:
                line.compiling(1)

            def on_end(self, _: object) -> None:
                line.compiling(-1)

        with event.install_listener("numba:compile", Listener()):
            yield line
    finally:
        line.stop()
