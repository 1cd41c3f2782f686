"""framefold serve"""

import gc
import logging
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import BadParameter, Option

import framefold as ff
from framefold.cli.options import (
    Changes,
    ModelFile,
    Transforms,
    changed_tables,
    check_output,
    seconds_of,
    transform_tables,
)
from framefold.cli.stopping import stop_request
from framefold.cli.terminal import note

Format = StrEnum("Format", "json arrow")


def serve(
    model: ModelFile,
    source: Annotated[
        str, Option("--from", metavar="URL", help="The rows: mqtt://HOST[:PORT]/TOPIC, kafka:// and so on, or -.")
    ],
    to: Annotated[str, Option(metavar="URL", help="Where decisions go: such a URL, a file of JSON Lines, or -.")],
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Where to keep the state. By default MODEL.state, beside the model.")
    ] = None,
    dead_letter: Annotated[
        str | None, Option(metavar="URL", help="Where unusable messages go. By default a file in the state folder.")
    ] = None,
    format: Annotated[Format, Option(help="How to write decisions. Rows may come in either.")] = Format.json,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="NAME=FIELD", help="Read a column from another field, as in acc_x=acc.x."),
    ] = None,
    close_after: Annotated[
        str | None, Option(metavar="DURATION", help="Close a key that has been silent this long, such as 10m.")
    ] = None,
    silent_after: Annotated[
        str | None, Option(metavar="DURATION", help="Report a key that has been silent this long as faulty.")
    ] = None,
    metrics: Annotated[
        int | None, Option(min=0, max=65535, metavar="PORT", help="Serve Prometheus metrics on 127.0.0.1.")
    ] = None,
    schema_registry: Annotated[
        str | None, Option(metavar="URL", help="The Schema Registry that has the schemas of Avro messages.")
    ] = None,
    changes: Changes = None,
    transforms: Transforms = None,
) -> None:
    """Decide on the rows of a broker's topic or a pipe, until Ctrl-C or SIGTERM."""
    tables = changed_tables(changes, ("window", "limits", "decision", "input", "frames"))
    if not all("=" in column for column in columns or ()):
        raise BadParameter("expected NAME=FIELD, as in acc_x=acc.x.", param_hint="--column")
    with stop_request() as stop, ExitStack() as stack:
        from framefold.connectors.serving import Service

        for output in (to, dead_letter):
            if output and output != "-" and ":" not in output:
                check_output(Path(output), model)
        is_filter = source == "-" and state is None  # as in a shell's pipeline, where no run carries on another
        if is_filter:
            state = Path(stack.enter_context(TemporaryDirectory(prefix="framefold-")))
            dead_letter = dead_letter or "pipe:///stderr"
        service = Service(
            source=source,
            to=to,
            state=state or model.parent / f"{model.name}.state",
            dead_letter=dead_letter,
            format="arrow" if format == Format.arrow else "json",
            close_after=None if close_after is None else seconds_of(close_after),
            silent_after=None if silent_after is None else seconds_of(silent_after),
            metrics_port=metrics,
            schema_registry=schema_registry,
            is_last_run=is_filter,
            model_file=model if model.is_file() else None,  # a pipe cannot be read again
            stream={
                **tables,
                "transforms": transform_tables(transforms),
                "columns": dict(column.split("=", 1) for column in columns or ()),
            },
        )
        log = logging.getLogger("framefold.serve")
        notes = _Notes()
        log.setLevel(logging.INFO)
        log.addHandler(notes)
        try:
            loaded = ff.load(model)
            gc.freeze()  # or the collector would stop the service every so often, to search all of Numba's objects
            service.run(loaded, stop.is_set)
        finally:
            gc.unfreeze()
            log.removeHandler(notes)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        note(prefix + record.getMessage())
