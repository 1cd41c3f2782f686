"""The JSON Schemas of recipes and of models' manifests."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from framefold.cli.schemas.docstrings import setting_docstrings
from framefold.parts import Part, Settings, Transport
from framefold.parts.registry import Registry
from framefold.recipe import Branch, Recipe
from framefold.training.manifest import Manifest

DIALECT = GenerateJsonSchema.schema_dialect
ROLE = "x-role"
"""Marks a setting that holds a part."""


_CHAIN = "x-chain"


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        table = super().model_schema(schema)
        docstrings = setting_docstrings(schema["cls"])
        for name in docstrings.keys() & table.get("properties", {}).keys():
            table["properties"][name].setdefault("description", docstrings[name])
        return table

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        """A plugin's setting that JSON Schema cannot describe may be anything."""
        role = schema.get("metadata", {}).get("role")
        if schema.get("metadata", {}).get("chain"):
            return {ROLE: role, _CHAIN: True}
        return {ROLE: role} if role else {}


class _ForToml(_Plain):
    """TOML has no null: such a setting is left out instead."""

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        default = schema.get("default")
        if isinstance(default, Part):
            return self.generate_inner(schema["schema"]) | {"default": default.settings()}
        if default is None or isinstance(default, Settings):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


def settings_of(part: type[Part]) -> JsonSchemaValue:
    """The schema of each of a part's settings, with whether it is required."""
    schema = part.model_json_schema(schema_generator=_ForToml)
    return {
        name: each | {"required": name in schema.get("required", ())} for name, each in schema["properties"].items()
    }


def manifest_schema() -> JsonSchemaValue:
    schema = Manifest.model_json_schema(schema_generator=_Plain)
    index = {"type": "array", "prefixItems": [{"type": "string"}, {"type": "array", "items": {"type": "integer"}}]}
    schema["properties"]["arrays"] = {
        "description": "The NumPy type and the shape of each array that follows the header, in order.",
        "type": "object",
        "additionalProperties": index,
    }
    return {"$schema": DIALECT, **schema, "title": "framefold model manifest"}


def recipe_schema(registry: Registry) -> JsonSchemaValue:
    """Each part is defined as `ROLE.KIND`, and each role as the choice among those."""
    parts = {name: part for name, part in sorted(registry.parts.items()) if not issubclass(part, Transport)}
    models: list[type[Settings]] = [Recipe, Branch, *parts.values()]
    references, whole = models_json_schema([(model, "validation") for model in models], schema_generator=_ForToml)
    definitions = whole["$defs"]
    names = {model: references[model, "validation"]["$ref"].rpartition("/")[2] for model in models}
    for (role, kind), part in parts.items():
        table = {**definitions.pop(names[part]), "title": kind}
        definitions[f"{role}.{kind}"] = table
        needed = table.get("required", [])
        table.update(properties={"kind": {"const": kind}, **table["properties"]}, required=["kind", *needed])
        choices = definitions.setdefault(role, {"oneOf": [{"type": "string", "enum": []}]})["oneOf"]
        if not needed:  # such a part can be given by its kind alone
            choices[0]["enum"].append(kind)
        choices.append({"$ref": f"#/$defs/{role}.{kind}"})

    recipe = definitions.pop(names[Recipe])
    branch = definitions[names[Branch]]["properties"]
    window = recipe["properties"]["window"]
    del window["discriminator"]  # an OpenAPI keyword, which JSON Schema lacks
    for choice in window["oneOf"]:
        table = definitions[choice["$ref"].rpartition("/")[2]]
        table["required"] = ["kind", *table.get("required", [])]
    one_branch = {name: table for name, table in branch.items() if name != "weight"}
    schema = {
        "$schema": DIALECT,
        "title": "framefold recipe",
        "description": recipe["description"].partition("\n\n")[0],
        "type": "object",
        "properties": {"input": recipe["properties"].pop("input"), **one_branch, **recipe["properties"]},
        "additionalProperties": False,
        "anyOf": [{"required": ["frames"]}, {"required": ["branches"]}],
        "dependentSchemas": {"branches": {"properties": dict.fromkeys(one_branch, False)}},
        "$defs": definitions,
    }
    linked: JsonSchemaValue = _linked(schema, definitions)
    return linked


def _linked(value: Any, definitions: JsonSchemaValue) -> Any:
    """With each setting that holds a part pointing at its role. A role that has no parts allows nothing."""
    if isinstance(value, list):
        return [_linked(item, definitions) for item in value]
    if not isinstance(value, dict):
        return value
    linked = {name: _linked(item, definitions) for name, item in value.items() if name not in (ROLE, _CHAIN)}
    if ROLE not in value:
        return linked
    if _CHAIN in value:  # only the first of a chain names columns, so the others are checked by their kind alone
        first = {"$ref": f"#/$defs/{value[ROLE]}"}
        later = {"type": ["object", "string"], "required": ["kind"]}
        return {**linked, "anyOf": [first, {"type": "array", "prefixItems": [first], "items": later, "minItems": 1}]}
    return {**linked, "$ref": f"#/$defs/{value[ROLE]}"} if value[ROLE] in definitions else {**linked, "not": {}}
