"""framefold events"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

import framefold as ff
from framefold._text import shortened, shortened_key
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
    transform_tables,
)
from framefold.cli.rejected import rejecting_to
from framefold.cli.replay import Format
from framefold.cli.terminal import counted, note, print_table, status

if TYPE_CHECKING:
    import pyarrow as pa


def events(
    model: ModelFile,
    logs: Logs,
    totals: Annotated[bool, Option("--totals", help="Total the time by key, label and day.")] = False,
    by: Annotated[str | None, Option(metavar="NAMES", help="Total by these instead, as in key,label.")] = None,
    alarms: Annotated[bool, Option("--alarms", help="List only the alarms.")] = False,
    least: Annotated[
        str | None, Option(metavar="LENGTH", help="Merge shorter stretches: a duration, or a number of windows.")
    ] = None,
    tidy: Annotated[bool, Option("--tidy", help="Use later windows to correct earlier ones (Viterbi).")] = False,
    timezone: Annotated[str | None, Option(metavar="ZONE", help="Of times and days, such as Europe/Paris.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to write. By default standard output.")
    ] = None,
    format: Annotated[
        Format | None, Option(help="By default the file's name tells; a terminal gets a table, and a pipe jsonl.")
    ] = None,
    rejected: Rejected = None,
    sort: Sort = False,
    workers: Workers = None,
    changes: Changes = None,
    transforms: Transforms = None,
) -> None:
    """List the stretches of each label in logs, or total their time."""
    tables: dict[str, Any] = changed_tables(changes)
    output = None if str(output) == "-" else output
    if alarms and (totals or by):
        raise BadParameter("it lists alarms. For their time, give --by key,alarm,day alone.", param_hint="--alarms")
    if output and format == "table":
        raise BadParameter("a table is for the terminal. Leave out -o, or choose csv.", param_hint="--format")
    if sort:
        tables.setdefault("log", {})["sort"] = True
    with rejecting_to(rejected, output, model, *logs) as on_rejected, status("Loading the model") as line:
        from framefold._support.cores import cores
        from framefold.io.writing import format_of

        if output:
            check_output(output, model, *logs)
        chosen = format or (format_of(output) if output else "table" if sys.stdout.isatty() else "jsonl")
        loaded = ff.load(model)
        line("Replaying rows")
        found = loaded.events(
            logs,
            least=int(least) if least and least.isdecimal() else least,
            tidy=tidy,
            timezone=timezone,
            on_rejected=on_rejected,
            workers=workers or cores(),
            transforms=transform_tables(transforms),
            **tables,
        )
    if totals or by:
        table, noun = found.totals([name.strip() for name in by.split(",")] if by else None), "total"
    elif alarms:
        table, noun = found.alarms, "alarm"
    else:
        table, noun = found.stretches, "event"
    _write(table, output, str(chosen))
    if output:
        note(f"Wrote {counted(len(table), noun)} to {output}.")
    if found.note:
        note(found.note)


def _write(table: "pa.Table", output: Path | None, format: str) -> None:
    from contextlib import closing, nullcontext

    from framefold._support.atomic import written_whole
    from framefold.io.tables import no_rows
    from framefold.replaying import flat_columns, writer

    batch = next(iter(table.combine_chunks().to_batches()), no_rows(table.schema))
    if format == "table":
        columns = flat_columns(batch)
        if "seconds" in columns:  # a person reads the times, and has no use for the rows
            columns = {name: column for name, column in columns.items() if name not in ("start_row", "end_row")}
        if "end_seconds" in columns:  # times that count from the start are no dates
            columns = {name: column for name, column in columns.items() if name not in ("start_time", "end_time")}
        cells = [[_cell(name, value) for value in _values(column)] for name, column in columns.items()]
        names = ["duration" if name == "seconds" else name for name in columns]
        print_table(names, zip(*cells, strict=True), text_columns=len(names))
        return
    opened = written_whole(output) if output else nullcontext(sys.stdout.buffer)
    with opened as file, closing(writer(file, format)) as written:
        written.write(batch)


def _values(column: "pa.Array") -> list[Any]:
    """Python's times cannot hold nanoseconds."""
    import pyarrow as pa

    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return list(column.to_pylist())


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if name == "seconds":
        minutes, tenths = divmod(round(10 * value), 600)
        return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
    if name in ("start_time", "end_time"):
        return str(value.isoformat(" ", "milliseconds"))
    if name.startswith("key"):
        return shortened_key(value)
    if name == "confidence":
        return f"{value:.1%}"
    return f"{value:.3f}" if isinstance(value, float) else shortened(value)
