"""framefold update"""

from pathlib import Path
from typing import Annotated

from typer import Option

import framefold as ff
from framefold.cli.options import Labels, Logs, ModelFile, Rejected, Sort, check_output
from framefold.cli.rejected import rejecting_to
from framefold.cli.terminal import counted, note, status


def update(
    model: ModelFile,
    logs: Logs,
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="Where to write the new model. It may replace the old.")
    ],
    labels: Labels = None,
    weight: Annotated[
        float | None,
        Option(
            metavar="TIMES",
            help="How many times each new row counts. By default once, or more for a short sample from one new person.",
        ),
    ] = None,
    forget: Annotated[
        float, Option(metavar="SHARE", help="The share of its weight that all earlier data loses.")
    ] = 0.0,
    half_life: Annotated[
        float | None, Option(metavar="ROWS", help="A row loses half its weight for each so many that follow it.")
    ] = None,
    rejected: Rejected = None,
    sort: Sort = False,
) -> None:
    """Have a model learn from more labelled logs, without the old ones."""
    check_output(output, labels, *logs)
    with rejecting_to(rejected, output, model, labels, *logs) as on_rejected, status("Updating"):
        earlier = ff.load(model)
        updated = earlier.update(logs, labels, forget, on_rejected, weight=weight, half_life=half_life, sort=sort)
        updated.save(output)
    rows = counted(updated.training.labelled_rows - earlier.training.labelled_rows, "more labelled row")
    classes = counted(len(updated.classes), "class")
    added = len(updated.classes) - len(earlier.classes)
    note(f"Wrote {output}: {classes}{f' ({added:,} new)' if added else ''}, from {rows}.")
