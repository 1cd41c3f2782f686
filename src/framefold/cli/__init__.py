"""The `framefold` command.

To add a command, write a file with a function of the same name, and list it in `COMMANDS`. Every file is imported
for `--help`, so it imports NumPy, Arrow, rich and the rest of framefold inside its function. `cli.options` has the
arguments that commands share, and `cli.terminal` the progress bar and safe printing. Raise `FramefoldError` to fail.
"""

import atexit
import gc
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer

import framefold
from framefold._support.compile_pool import on_all_cores
from framefold._support.cores import cores
from framefold.cli.terminal import note

COMMANDS = [
    "demo",
    "init",
    "fit",
    "update",
    "replay",
    "events",
    "serve",
    "evaluate",
    "suggest",
    "compare",
    "inspect",
    "warm",
    "topics",
    "plugins",
    "schema",
]
"""Each is a function, or a `typer.Typer` of subcommands."""

_USED_BY_MOST_RECIPES = tuple(
    f"framefold.{package}"
    for package in ("engine", "io", "methods.statistics.calibration", "parts", "pipeline", "training")
)
"""Idle cores compile these packages' kernels before they are asked for."""

_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_PLAIN: dict[str, Any] = {"rich_markup_mode": None, "pretty_exceptions_enable": False, "add_completion": False}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"framefold {framefold.__version__}")
        raise typer.Exit


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Decisions over sliding windows of sensor or token streams. Start with: framefold demo"""
    # A service must have all its kernels before its first message, and `warm` opens a pool of its own.
    if context.invoked_subcommand not in ("serve", "warm"):
        context.with_resource(on_all_cores(likely=_USED_BY_MOST_RECIPES))


def application() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}, **_PLAIN)
    app.callback()(_root)
    for name in COMMANDS:
        command = getattr(import_module(f"{__name__}.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _collect_garbage_seldom() -> None:
    """Imports make objects that last. Looking them over at the start and at exit is a third of a short command."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit: with 1 after an error, 2 after wrong arguments and 130 after Ctrl-C."""
    # Arrow and BLAS size their own pools by this when they are imported, and otherwise ignore a CPU quota.
    os.environ.setdefault("OMP_NUM_THREADS", str(cores()))
    if arguments is None:  # the process is ours
        _collect_garbage_seldom()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        try:
            try:
                application()(arguments, prog_name="framefold")
            finally:
                sys.stdout.flush()
        except framefold.FramefoldError as error:
            note(f"Error: {error}")
            sys.exit(1)
        except OSError as error:
            if not isinstance(error, BrokenPipeError):  # a reader such as `head` may close the pipe early
                note(f"Error: {error.filename or 'the output'}: {error.strerror or error}.")
            if error.filename is None:  # standard output failed, and Python would fail again to flush it at exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except MemoryError:
            note("Error: out of memory. Lower limits.training_bytes or limits.state_bytes, or use a smaller model.")
            sys.exit(1)
