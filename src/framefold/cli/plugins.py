"""framefold plugins"""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option, Typer

from framefold._text import printable
from framefold.cli.options import Json
from framefold.cli.scaffold import STARTS, write_package
from framefold.cli.terminal import counted, note, print_json, print_table, status
from framefold.errors import PluginError, suggest

if TYPE_CHECKING:
    from framefold.parts import Part

plugins = Typer(rich_markup_mode=None)
Start = Enum("Start", {name: name for name in STARTS}, type=str)  # type: ignore[misc]


@plugins.callback(invoke_without_command=True)
def _plugins(context: Context, json: Json = False) -> None:
    """List, start and check plugins."""
    if context.invoked_subcommand is None:
        list_parts(json)


@plugins.command("list")
def list_parts(json: Json = False) -> None:
    """Show every part that a recipe may name, and any plugin that is broken."""
    import framefold
    from framefold.cli.schemas.recipes import settings_of
    from framefold.parts.catalog import installed

    registry = installed()
    parts = []
    for (role, kind), part in sorted(registry.parts.items()):
        plugin = registry.find(role, kind).plugin
        origin = {"package": plugin.package or "framefold", "version": plugin.version or framefold.__version__}
        settings = settings_of(part) if json else ", ".join(part.model_fields)
        parts.append({"role": role, "kind": kind, **origin, "settings": settings})
    faults = [(plugin, fault) for plugin in registry.plugins for fault in registry.faults(plugin) if plugin.package]
    if json:
        broken = [{"plugin": p.name, "package": p.package, "version": p.version, "fault": fault} for p, fault in faults]
        print_json({"parts": parts, "faults": broken})
        return
    rows = [list(part.values()) for part in parts]
    print_table(["role", "kind", "package", "version", "settings"], rows, text_columns=5)
    for plugin, fault in faults:
        print(printable(f"Broken: {plugin} {fault}."))


@plugins.command()
def new(
    name: Annotated[str, Argument(metavar="NAME", help="The kind that recipes will name it by.")],
    kind: Annotated[
        Start, Option(help="What to start from. An accumulator sums; a reducing one sees whole windows.")
    ] = Start("scorer"),  # noqa: B008
) -> None:
    """Write ./NAME: an installable package with a working part, a README and tests."""
    folder = write_package(name, kind.value, Path())
    [source] = folder.glob("src/*/__init__.py")
    note(f"Wrote {folder}. The part is in {source}. Next:")
    note(f"  pip install -e './{folder}[test]'\n  pytest {folder}\n  framefold plugins check {name}")


@plugins.command()
def check(
    name: Annotated[str, Argument(metavar="NAME", help="An installed plugin, its package, or the kind of a part.")],
    sample: Annotated[
        list[Path] | None, Option(metavar="FILE", exists=True, dir_okay=False, help="A sound file, for a reader.")
    ] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="A topic to test on, for a transport.")] = None,
) -> None:
    """Run the conformance checks, and say whether batch cuts leave decisions exact."""
    from framefold.testing import EXACT, ROUNDED, CheckError, checks_for

    parts, faults = _named(name)
    outcomes: list[str | None] = []
    checks = checks_for(*parts, samples=sample or (), url=url)
    if unchecked := [part.kind for part in parts if not any(type(each.part) is part for each in checks)]:
        note(f"To check {', '.join(unchecked)}, give a topic on a broker that is there for tests, with --url.")
        if not checks:
            raise Exit(1)
    for each in checks:
        try:
            with status(str(each)):
                outcomes.append(each())
        except CheckError as error:
            faults.append(f"{each}: {error}")
            print(printable(f"FAILED  {each}"), flush=True)
        else:
            print(printable(f"passed  {each}" + (f" ({outcomes[-1]})" if outcomes[-1] else "")), flush=True)
    if not sample and any(part.role == "reader" for part in parts):
        note("To check a reader on a real file too, give one with --sample.")
    if faults:
        note("\n".join([f"{counted(len(faults), 'fault')}:", *faults]))
        raise Exit(1)
    verdict = ""
    if ROUNDED in outcomes:
        verdict = f" Decisions agree {ROUNDED}."
    elif EXACT in outcomes:
        verdict = f" Decisions are {EXACT}."
    print(f"All {len(outcomes)} checks passed.{verdict}")


def _named(name: str) -> tuple[list[type["Part"]], list[str]]:
    """The parts that a name stands for, and the faults of their plugin."""
    from framefold.parts.catalog import installed

    registry = installed()
    if found := [plugin for plugin in registry.plugins if name in (plugin.name, plugin.package)]:
        faults = [f"{plugin} {fault}." for plugin in found if plugin.package for fault in registry.faults(plugin)]
        return [part for plugin in found for part in plugin.parts], faults
    if parts := [part for plugin in registry.plugins for part in plugin.parts if part.kind == name]:
        return parts, []
    names = [plugin.name for plugin in registry.plugins] + [kind for _, kind in registry.parts]
    raise PluginError(f'no plugin or part "{name}" is installed.{suggest(name, names)} See: framefold plugins list')
