"""framefold replay"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

import framefold as ff
from framefold._text import repeats_and_gaps
from framefold.cli.options import (
    Changes,
    Logs,
    ModelFile,
    Rejected,
    Sort,
    Transforms,
    Workers,
    changed_tables,
    check_output,
    seconds_of,
    transform_tables,
)
from framefold.cli.rejected import note_rejected
from framefold.cli.stopping import stop_request
from framefold.cli.terminal import counted, note, status

if TYPE_CHECKING:
    from framefold.replaying import Writer

Format = StrEnum("Format", "table jsonl csv tsv arrow arrows parquet")


def replay(
    model: ModelFile,
    logs: Logs,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to write. By default standard output.")
    ] = None,
    format: Annotated[
        Format | None, Option(help="By default the file's name tells; a terminal gets a table, and a pipe jsonl.")
    ] = None,
    rejected: Rejected = None,
    sort: Sort = False,
    since: Annotated[str | None, Option(metavar="TIME", help="Leave out decisions that end before this.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Leave out rows from this time on.")] = None,
    checkpoint: Annotated[Path | None, Option(metavar="DIR", help="Save progress here, and resume from it.")] = None,
    checkpoint_every: Annotated[float, Option(min=0, metavar="SECONDS", help="How often to save progress.")] = 5,
    follow: Annotated[bool, Option("--follow", help="Keep reading a growing file or folder, until Ctrl-C.")] = False,
    close_after: Annotated[
        str | None,
        Option(metavar="DURATION", help="On a pipe or with --follow, close a key that has been silent this long."),
    ] = None,
    workers: Workers = None,
    changes: Changes = None,
    transforms: Transforms = None,
) -> None:
    """Write the decisions that a model makes over logs."""
    tables = changed_tables(changes)
    output = None if str(output) == "-" else output
    if output and format == "table":
        raise BadParameter("a table is for the terminal. Leave out -o, or choose csv.", param_hint="--format")
    for path in filter(None, (output, rejected)):
        check_output(path, model)
    stoppable = stop_request() if follow and "-" not in logs else nullcontext()
    with status("Loading the model") as line, stoppable as stop:
        from framefold.replaying import Replay

        how = Replay(
            format=format and format.value,
            changes=tables,
            transforms=transform_tables(transforms),
            rejected=rejected,
            sort=sort,
            since=since,
            until=until,
            checkpoint=checkpoint,
            checkpoint_seconds=checkpoint_every,
            follow=stop,
            close_after=None if close_after is None else seconds_of(close_after),
            workers=workers,
            progress=line.rows,
        )
        loaded = ff.load(model)
        line("Sorting" if sort else "Replaying rows")
        target = output or _printer(format, line.stop)
        summary = how.run(loaded, logs, target)
        if not isinstance(target, Path):
            target.close()
    if output:
        resumed = "" if summary.resumed_at is None else f", resuming after row {summary.resumed_at:,}"
        note(f"Wrote {counted(summary.decisions, 'decision')} on {counted(summary.rows, 'row')} to {output}{resumed}.")
    note_rejected(summary.rejected, rejected)
    for sentence in repeats_and_gaps(summary.repeated, summary.gaps):
        note(sentence)


def _printer(format: str | None, stop_progress: Callable[[], None]) -> "Writer":
    from framefold.replaying import writer

    format = format or ("table" if sys.stdout.isatty() else "jsonl")
    if format == "table":
        from framefold.cli.decisions import DecisionTable

        return DecisionTable(stop_progress)
    if sys.stdout.isatty():
        if format in ("arrow", "arrows", "parquet"):
            raise BadParameter(f"{format} is not for a terminal. Add -o, or a pipe.", param_hint="--format")
        stop_progress()
    return writer(sys.stdout.buffer, format)
