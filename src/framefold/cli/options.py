"""The arguments that several commands take."""

import glob
import os
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from framefold.errors import FileError

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that fit wrote.", show_default=False)]
Logs = Annotated[
    list[str],
    Argument(metavar="LOG...", help="Files, folders, globs or URIs; - is standard input.", show_default=False),
]
Labels = Annotated[
    str | None, Option(metavar="FILE", help="A table of (key, from, to, label) intervals, if the log has no labels.")
]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of classes, or folder or file_name, in place of a guess.")
]
NoLabel = Annotated[bool, Option("--no-label", help="Take no column or path for the classes.")]
Key = Annotated[str | None, Option(metavar="COLUMN", help="The column that tells streams apart, in place of a guess.")]
Rejected = Annotated[
    Path | None, Option(metavar="FILE", help="Collect unusable rows here, with their causes, and go on.")
]
Sort = Annotated[bool, Option("--sort", help="Put the rows in time order first, on disk if need be.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Workers = Annotated[int | None, Option(min=1, max=1024, metavar="N", help="Threads to use. By default, every core.")]
Changes = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="TABLE.NAME=VALUE",
        help="Change a setting for this run, as in window.lateness=5s or decision.confidence.least=0.8.",
    ),
]
Transforms = Annotated[
    list[str] | None,
    Option(
        "--transforms",
        metavar="FILE|TABLE",
        help="Run these first: a TOML file of transforms, or one such as '{kind = \"resample\", rate = 50}'.",
    ),
]
CHANGEABLE = ("window", "limits", "log", "decision", "input", "frames")
"""The tables that can be changed without fitting again."""


def changed_tables(changes: Iterable[str] | None, tables: Collection[str] = CHANGEABLE) -> dict[str, dict[str, Any]]:
    """What `--set` was given, by table. A value is TOML, or else text."""
    changed: dict[str, dict[str, Any]] = {}
    for change in changes or ():
        setting, equals, text = change.partition("=")
        table, _, name = setting.strip().partition(".")
        if not (equals and name and table in tables):
            expected = f"expected TABLE.NAME=VALUE, where TABLE is one of {', '.join(tables)}; found {change!r}."
            raise BadParameter(expected, param_hint="--set")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        settings = changed.setdefault(table, {})
        if table == "decision" and "." in name:
            settings, name = _of_rule(settings, name)
        settings[name] = value
    return changed


def _of_rule(decision: dict[str, Any], path: str) -> tuple[dict[str, Any], str]:
    """The table and the name for a path such as confidence.least."""
    kind, _, name = path.partition(".")
    if kind == "costs":  # one cost alone would replace all the others
        remedy = "give the whole table, as in 'decision.costs={stop = 1, wait = {fault = 50, \"*\" = 0}}'."
        raise BadParameter(remedy, param_hint="--set")
    if not isinstance(decision.get(kind), dict):
        decision[kind] = {}
    return decision[kind], name


def transform_tables(given: Iterable[str] | None) -> list[Any]:
    """What `--transforms` was given, in order. Each is a file with [[transforms]], or inline TOML."""
    tables = []
    for text in given or ():
        is_inline = text.lstrip().startswith(("{", "["))
        try:
            found = tomllib.loads(f"transforms = {text}" if is_inline else Path(text).read_text("utf-8-sig"))
        except OSError as error:
            raise FileError(f"{text}: cannot read the transforms: {error.strerror}. Check the path.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise BadParameter(f"{text!r} is not TOML: {error}.", param_hint="--transforms") from None
        if list(found) != ["transforms"]:
            raise BadParameter(f"{text} should have [[transforms]] and nothing else.", param_hint="--transforms")
        tables += found["transforms"] if isinstance(found["transforms"], list) else [found["transforms"]]
    return tables


def check_output(output: Path, *inputs: str | Path | None) -> None:
    """Refuse, before any work is done, an output that has no folder or that would replace an input."""
    if not output.parent.is_dir() or output.is_dir():
        cause = "it is a folder" if output.is_dir() else "no such folder"
        raise FileError(f"{output}: cannot write: {cause}. Check the path.")
    if any(_is_among(output, str(source)) for source in inputs if source):
        raise FileError(f"{output}: this is both an input and the output. Write the output somewhere else.")


def _is_among(output: Path, source: str) -> bool:
    """Whether a file, folder or glob takes in the output. A model or a report may be kept beside logs."""
    target = output.resolve()
    if not target.is_file() or output.suffix in (".ffm", ".html"):
        return Path(source).resolve() == target
    matches = [source, *glob.glob(os.path.expanduser(source), recursive=True)]  # noqa: PTH111, PTH207
    return any(target.is_relative_to(Path(match).resolve()) for match in matches)


def seconds_of(duration: str) -> float:
    """The seconds in a duration that was given to --close-after."""
    from framefold.parts.durations import nanoseconds

    try:
        if seconds := nanoseconds(duration) / 1e9:
            return seconds
        raise ValueError("expected more than zero")
    except ValueError as error:
        raise BadParameter(f"{error}.", param_hint="--close-after") from None
