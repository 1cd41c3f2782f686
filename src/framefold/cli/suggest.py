"""framefold suggest"""

import io
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from typer import Option

import framefold as ff
from framefold.cli.options import (
    Changes,
    Logs,
    ModelFile,
    Rejected,
    Sort,
    Transforms,
    changed_tables,
    check_output,
    transform_tables,
)
from framefold.cli.rejected import rejecting_to
from framefold.cli.terminal import note, status


def suggest(
    model: ModelFile,
    logs: Logs,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A new file for the table. By default, print CSV.")
    ] = None,
    count: Annotated[int, Option("--count", "-n", metavar="N", help="How many stretches to suggest.")] = 20,
    labels: Annotated[
        str | None, Option(metavar="FILE", help="The intervals that are labelled already, so that others are chosen.")
    ] = None,
    rejected: Rejected = None,
    sort: Sort = False,
    changes: Changes = None,
    transforms: Transforms = None,
) -> None:
    """List the stretches to label next, as a table that --labels reads once it is filled in."""
    from framefold._support.atomic import written_whole
    from framefold.io.writing import format_of

    tables = changed_tables(changes)
    added = transform_tables(transforms)
    format = format_of(output) if output else "csv"
    if output:
        check_output(output, model, labels, *logs)
        if output.is_file() and output.stat().st_size:
            raise ff.FileError(f"{output}: it exists, and may hold labels. Delete it, or write to another file.")
    with rejecting_to(rejected, output, model, labels, *logs) as on_rejected, status("Loading the model") as line:
        loaded = ff.load(model)
        table = loaded.suggest(
            logs, count, labels=labels, progress=line, on_rejected=on_rejected, sort=sort, transforms=added, **tables
        )
    encoding = tables.get("log", {}).get("encoding", loaded.recipe.log.encoding)
    with written_whole(output) if output else nullcontext(sys.stdout.buffer) as file:
        _write(table, file, format, encoding)
    if output:
        stretches = f"{len(table):,} stretch{'es' * (len(table) > 1)}"
        note(f"Wrote {output}: {stretches}. Fill in the column label, and give the file to fit or update as --labels.")


def _write(table: Any, file: BinaryIO, format: str, encoding: str | None) -> None:
    """Text is in the log's own `encoding`, if it names one, as tables of labels are read in that."""
    from framefold.io.writing import with_text_times, writer

    [batch] = table.combine_chunks().to_batches()
    if format in ("csv", "tsv"):
        batch = with_text_times(batch)  # a spreadsheet leaves these as they are, and would round any other times
    is_recoded = encoding and format in ("csv", "tsv", "jsonl") and not file.isatty()
    utf8 = io.BytesIO()
    with closing(writer(utf8 if is_recoded else file, format)) as sink:
        sink.write(batch)
    if encoding and is_recoded:
        file.write(utf8.getvalue().decode().encode(encoding, "replace"))
