"""framefold fit"""

import re
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import framefold as ff
from framefold.cli.init import drafted, is_pipe, rereadable
from framefold.cli.options import (
    Changes,
    Key,
    Label,
    Labels,
    NoLabel,
    Rejected,
    Sort,
    Workers,
    changed_tables,
    check_output,
)
from framefold.cli.rejected import rejecting_to
from framefold.cli.terminal import counted, note, status
from framefold.training.search import BUDGET

_RECIPE_LINE = re.compile(
    rb"^\W{0,3}\s*(\[+\s*(input|frames|branches|window)\s*[\].]|(frames|branches)\s*[=.])", re.MULTILINE
)
_RECIPE_BYTES = 1 << 16


def fit(
    paths: Annotated[
        list[str],
        Argument(
            metavar="[RECIPE] LOG...",
            help="A TOML file, such as init prints; then files, folders, globs or URIs. - is standard input.",
            show_default=False,
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to write the model.")],
    labels: Labels = None,
    auto: Annotated[
        bool, Option("--auto", help="Keep the input, columns and window, and search for the rest.")
    ] = False,
    budget: Annotated[float, Option(min=0, metavar="SECONDS", help="About how long --auto may take.")] = BUDGET,
    label: Label = None,
    no_label: NoLabel = False,
    key: Key = None,
    rejected: Rejected = None,
    sort: Sort = False,
    workers: Workers = None,
    changes: Changes = None,
) -> None:
    """Fit a recipe to logs. With no recipe, draft one as init does."""
    tables = changed_tables(changes, ("window", "limits", "log"))
    recipe, logs = (paths[0], paths[1:]) if _is_recipe(paths[0], has_more=len(paths) > 1) else (None, paths)
    if not logs:
        raise BadParameter(f"{recipe} is a recipe. Name a log after it.", param_hint="LOG")
    if recipe and (label or no_label or key):
        raise BadParameter("they are for a fit with no recipe. Change its [input].", param_hint="--label and --key")
    check_output(output, labels, *paths)
    with ExitStack() as stack:
        on_rejected = stack.enter_context(rejecting_to(rejected, output, labels, *paths))
        if recipe is None:
            logs = stack.enter_context(rereadable(logs))
            text = drafted(logs, label, no_label, key, labels, tables.pop("log", None))
            note(text)
        line = stack.enter_context(status("Reading the recipe"))
        wanted = ff.Recipe.read(recipe or tomllib.loads(text)).adjusted(**tables)
        model = ff.fit(
            wanted,
            logs,
            labels=labels,
            auto=auto,
            budget=budget,
            progress=line,
            workers=workers,
            on_rejected=on_rejected,
            sort=sort,
        )
        model.save(output)
    if model.leaderboard:
        print(model.leaderboard)
    rows = counted(model.training.labelled_rows, "labelled row" if labels or model.recipe.input.label else "row")
    classes = counted(len(model.classes), "class")
    note(f"Wrote {output}: {classes}, from {rows}.")


def _is_recipe(name: str, has_more: bool) -> bool:
    """By its suffix, or else its text. A pipe cannot be looked at twice, so it is one if logs follow it."""
    path = Path(name)
    if path.suffix.lower() == ".toml":
        return True
    if not path.is_file():
        return has_more and is_pipe(name)
    with path.open("rb") as file:
        return bool(_RECIPE_LINE.search(file.read(_RECIPE_BYTES)))
