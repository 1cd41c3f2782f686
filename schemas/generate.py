"""Write the files in this folder, and docs/settings.md, from the source: python schemas/generate.py"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from framefold.cli.schemas.decisions import arrow_schema, decision_schema
from framefold.cli.schemas.recipes import manifest_schema, recipe_schema
from framefold.parts.catalog import built_in

ROOT = Path(__file__).resolve().parents[1]
Schema = dict[str, Any]

INTRODUCTION = """\
# Settings

Every table and setting of a recipe. `python schemas/generate.py` writes this page from the source: edit the
docstrings there. For installed plugins' settings, run `framefold plugins list --json`.

A table that holds a part picks it by `kind`. A part that needs no settings can be given as just its kind:
`classifier = "gaussian"`. For completion in an editor, see [schemas](plugins.md#schemas).
"""
ROLES = {
    "transform": "`[[transforms]]`",
    "frames": "`[frames]`",
    "scorer": "`[scorer]`",
    "accumulator": "`[accumulator]`",
    "projection": "Projections",
    "rule": "Rules",
    "reader": "Readers",
}
NOUNS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
MACHINE_LIMIT = 2**63
"""A bound from here up only keeps a number within its type, and is not worth a reader's time."""


def generated() -> dict[str, str]:
    """Each file's text, by its path in the project."""
    recipe = recipe_schema(built_in())
    schemas = {"recipe": recipe, "decision": decision_schema(), "manifest": manifest_schema()}
    texts = {
        f"schemas/{name}.schema.json": json.dumps(schema, indent=2, ensure_ascii=False)
        for name, schema in schemas.items()
    }
    texts["schemas/decision.arrow.txt"] = arrow_schema().to_string(truncate_metadata=False)
    texts["docs/settings.md"] = "\n".join([INTRODUCTION, *Reference(recipe).lines()])
    return {path: text.rstrip() + "\n" for path, text in texts.items()}


class Reference:
    """The schema of recipes as Markdown."""

    def __init__(self, schema: Schema) -> None:
        self.tables, self.definitions = schema["properties"], schema["$defs"]

    def lines(self) -> Iterator[str]:
        for name, table in self.tables.items():
            if name in ROLES:
                yield from self.choices(ROLES[name], table, self.definitions[name])
            elif "oneOf" in table:
                yield from self.choices(f"`[{name}]`", table, table)
            elif name == "transforms":
                yield from self.choices(ROLES["transform"], table | {"default": []}, self.definitions["transform"])
            elif "items" in table:
                yield from self.section(f"## `[[{name}]]`", self.followed(table["items"]))
            else:
                yield from self.section(f"## `[{name}]`", self.followed(table))
        for role, heading in ROLES.items():
            if role not in (*self.tables, "transform") and role in self.definitions:
                yield from self.choices(heading, {}, self.definitions[role])

    def followed(self, schema: Schema) -> Schema:
        return self.definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def choices(self, heading: str, setting: Schema, choice: Schema) -> Iterator[str]:
        default = f"By default {self.default(setting)}." if setting.get("default") else ""
        yield f"## {heading}\n\n{setting.get('description', default)}".rstrip() + "\n"
        for table in (self.followed(each) for each in choice["oneOf"] if "$ref" in each):
            yield from self.section(f"### `{table['properties']['kind']['const']}`", table)

    def section(self, heading: str, table: Schema) -> Iterator[str]:
        prose = re.split(r"\n\s*>>>", table.get("description", ""))[0].strip()
        yield f"{heading}\n\n{prose}".rstrip() + "\n"
        settings = {name: setting for name, setting in table["properties"].items() if name != "kind"}
        if settings:
            yield "| setting | takes | default | meaning |\n|---|---|---|---|"
            for name, setting in settings.items():
                default = "required" if name in table.get("required", ()) else self.default(setting)
                cells = f"`{name}`", self.takes(setting), default, " ".join(setting.get("description", "").split())
                yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
            yield ""

    def default(self, setting: Schema) -> str:
        default = setting.get("default", [])
        default = default.get("kind", default) if isinstance(default, dict) else default
        return "" if default in ([], (), {}) else f"`{json.dumps(default, ensure_ascii=False)}`"

    def takes(self, setting: Schema) -> str:
        if (name := setting.get("$ref", "").rpartition("/")[2]) in ROLES:
            return f"[{name}](#{ROLES[name].strip('`[]').lower()})"
        setting = self.followed(setting)
        if "anyOf" in setting:
            return ", or ".join(dict.fromkeys(map(self.takes, setting["anyOf"])))
        if "enum" in setting or "const" in setting:
            return ", ".join(f"`{json.dumps(value)}`" for value in setting.get("enum") or [setting["const"]])
        if "prefixItems" in setting and "items" in setting:
            return f"list of {self.takes(setting['prefixItems'][0])}"
        if "prefixItems" in setting:
            return f"[{', '.join(map(self.takes, setting['prefixItems']))}]"
        if setting.get("type") == "array":
            return f"list of {self.takes(setting['items'])}"
        if setting.get("type") == "object":
            return "table" + "".join(f" `{name}`" for name in setting.get("properties", ()))
        style = "," if setting.get("type") == "integer" else "g"
        stated = [name for name in BOUNDS if name in setting and setting[name] < MACHINE_LIMIT]
        bounds = " and ".join(f"{BOUNDS[name]} {setting[name]:{style}}" for name in stated)
        return f"{NOUNS.get(setting.get('type', ''), 'anything')} {bounds}".strip()


if __name__ == "__main__":
    for path, text in generated().items():
        (ROOT / path).write_text(text, "utf-8")
