"""The package that `framefold plugins new` writes."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

import framefold
from framefold.errors import FileError, PluginError


class Start(NamedTuple):
    """A part to start from: its role, and how a recipe picks it."""

    role: str
    recipe: str
    """Empty for a transport, which a URL picks."""


STARTS = {
    "scorer": Start("scorer", '[scorer]\nkind = "$name"'),
    "accumulator": Start("accumulator", '[accumulator]\nkind = "$name"'),
    "reducing": Start("accumulator", '[accumulator]\nkind = "$name"'),
    "frames": Start("frames", '[frames]\nkind = "$name"\ncolumns = ["x", "y"]'),
    "transform": Start("transform", '[[transforms]]\nkind = "$name"\ncolumns = ["x"]'),
    "projection": Start("projection", '[accumulator]\nkind = "bow"\nprojection = { kind = "$name" }'),
    "rule": Start("rule", '[[decision.rules]]\nkind = "$name"'),
    "reader": Start("reader", '[log]\nformat = "$name"  # only for files whose names do not end in .$name'),
    "transport": Start("transport", ""),
}
"""Each has a file of its name in `templates`, with a part of the kind "mine"."""


def write_package(name: str, start: str, parent: Path) -> Path:
    """An installable package in the new folder `parent / name`, with a working part whose kind is `name`."""
    from framefold.parts.catalog import built_in
    from framefold.parts.plugin import CONTRACT

    role, recipe = STARTS[start]
    if not re.fullmatch(r"[a-z]([_-]?[a-z0-9]){0,39}", name):
        raise PluginError(f'"{name}" cannot name a plugin. Use small letters and digits, as in "my_scorer".')
    if (role, name) in built_in().parts:
        raise PluginError(f'framefold has a {role} "{name}" already. Choose another name.')
    folder = parent / name
    module = f"framefold_{name.replace('-', '_')}"
    if folder.exists():
        raise FileError(f"{folder}: this exists already. Choose another name, or move it away.")
    part = re.sub(r"[_-]", "", name.title()) + role.title()
    words = {"name": name, "module": module, "package": module.replace("_", "-"), "part": part, "role": role}
    words |= {"recipe": Template(recipe).substitute(name=name), "version": framefold.__version__}
    words["samples"] = ', samples=[Path(__file__).with_name("sample.' + name + '")]' if role == "reader" else ""
    words["imports"] = "from pathlib import Path\n\n" if role == "reader" else ""
    source = re.sub(r'(?<=[".])mine(?="|://)', name, _template(f"{start}.py").replace("Mine", part))
    contents = {
        f"src/{module}/__init__.py": source.replace("framefold_contract = 1", f"framefold_contract = {CONTRACT}"),
        "pyproject.toml": Template(_template("pyproject.txt")).substitute(words),
        "README.md": Template(_template("readme.txt" if recipe else "transport_readme.txt")).substitute(words),
        f"tests/test_{module}.py": Template(_template("test.txt")).substitute(words),
    }
    if role == "reader":
        contents[f"tests/sample.{name}"] = _template("sample.txt")
    for path, text in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")
    return folder


def _template(name: str) -> str:
    return (files(__name__) / "templates" / name).read_text("utf-8")
