"""The generated schemas are fresh, and agree with what framefold itself accepts and writes."""

import json
import re
import runpy
import struct
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import framefold as ff
from framefold.cli import main
from framefold.cli.schemas.decisions import decision_schema
from framefold.cli.schemas.recipes import manifest_schema, recipe_schema
from framefold.parts.catalog import built_in
from framefold.testing.cases import cases_of, example_of

ROOT = Path(__file__).parents[2]
FRAMES = {"frames": {"kind": "numeric", "columns": ["x"]}}


def validator(schema):
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.fixture(scope="module")
def recipes():
    return validator(recipe_schema(built_in()))


def meaning_of(path, text):
    """Versions of pydantic differ on 0 and 0.0, and on whether to state the default of `additionalProperties`."""

    def without_default(table):
        return {name: value for name, value in table.items() if (name, value) != ("additionalProperties", True)}

    return json.loads(text, object_hook=without_default) if path.endswith(".json") else text


def test_the_generated_files_are_fresh():
    generated = runpy.run_path(str(ROOT / "schemas/generate.py"))["generated"]()
    stored = {path: (ROOT / path).read_text("utf-8") for path in generated}
    stale = [path for path in generated if meaning_of(path, stored[path]) != meaning_of(path, generated[path])]
    assert not stale, "run: python schemas/generate.py"


def test_every_setting_is_described(recipes):
    tables = recipes.schema["$defs"]
    settings = {
        f"{name}.{s}": each for name, table in tables.items() for s, each in table.get("properties", {}).items()
    }
    assert not [name for name, each in settings.items() if "description" not in each and not name.endswith(".kind")]


def test_the_full_recipe_of_every_part_is_valid(recipes):
    for part in built_in().parts.values():
        if part.role not in ("reader", "transport"):
            recipes.validate(cases_of(example_of(part))[0].recipe().tables())


def test_the_recipes_in_the_docs_are_valid(recipes):
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    tables = [tomllib.loads(block) for block in re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)]
    whole = [each for each in tables if "frames" in each or "branches" in each]
    assert whole
    for each in whole:
        recipes.validate(each)


@pytest.mark.parametrize(
    ("tables", "valid"),
    [
        (FRAMES | {"input": {"key": "a", "keep": ["b", "c"]}, "scorer": "gmm"}, True),
        (FRAMES | {"accumulator": {"kind": "bow", "classifier": "gaussian", "projection": {"kind": "lsa"}}}, True),
        (FRAMES | {"input": {"time": "t"}, "window": {"kind": "sliding", "size": "2s", "hop": "1s"}}, True),
        ({"branches": [FRAMES, FRAMES | {"weight": 2}]}, True),
        ({}, False),
        (FRAMES | {"branches": [FRAMES]}, False),
        (FRAMES | {"windows": {}}, False),
        (FRAMES | {"window": {"size": 4}}, False),
        (FRAMES | {"window": {"kind": "sliding"}}, False),
        (FRAMES | {"scorer": {"kind": "gm"}}, False),
        (FRAMES | {"scorer": {"kind": "gmm", "components": 0}}, False),
        (FRAMES | {"scorer": {"kind": "gmm", "codes": 4}}, False),
        (FRAMES | {"accumulator": {"kind": "bow", "classifier": {"kind": "lsa"}}}, False),
        ({"frames": "numeric"}, False),
    ],
)
def test_the_schema_and_framefold_agree(recipes, tables, valid):
    assert recipes.is_valid(tables) == valid
    if valid:
        ff.Recipe(**tables)
    else:
        with pytest.raises(ff.RecipeError):
            ff.Recipe(**tables)


def test_real_decisions_and_manifests_are_valid(tmp_path):
    log, path, out = (str(tmp_path / name) for name in ("log.csv", "model.ffm", "out.jsonl"))
    Path(log).write_text("k,t,a,b,label\n1,0,-1,-inf,a\n2,0,-3,-1,b\n3,0,,,b\n")
    recipe = {
        "input": {"key": "k", "time": "t", "time_unit": "s", "label": "label"},
        "frames": {"kind": "numeric", "columns": ["a", "b"]},
        "scorer": "precomputed",
        "decision": {"calibrate": False},
    }
    ff.fit(recipe, log).save(path)
    contents = Path(path).read_bytes()
    validator(manifest_schema()).validate(json.loads(contents[16:][: struct.unpack_from("<I", contents, 12)[0]]))
    with pytest.raises(SystemExit):
        main(["replay", path, log, "-o", out])
    decisions, schema = list(map(json.loads, Path(out).read_text().splitlines())), validator(decision_schema())
    assert [each["label"] for each in decisions] == ["a", "b", None]
    for each in decisions:
        schema.validate(each)
        assert set(each) <= set(schema.schema["properties"])
    assert not schema.is_valid(decisions[0] | {"frames": "one"})
