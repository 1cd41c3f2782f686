"""The tutorial, whose code `test_docs` runs, stays true to its package and to the checks."""

import ast
from pathlib import Path

from framefold.parts import compiled
from framefold.testing import files, steps, streams

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/plugins.md").read_text("utf-8")


def test_the_tutorial_has_the_source_of_its_package():
    source = (ROOT / "plugins/framefold-laplace/src/framefold_laplace/__init__.py").read_text("utf-8")
    for statement in ast.parse(source).body[1:]:
        assert ast.get_source_segment(source, statement) in PAGE


def test_every_check_is_documented():
    for check in (*streams.CHECKS, *steps.CHECKS, *files.OF_READERS, *files.OF_SAMPLES):
        assert f"`{check.__name__}`" in PAGE


def test_every_name_for_compiled_parts_is_documented():
    page = (ROOT / "docs/contracts.md").read_text("utf-8")
    assert [name for name in compiled.__all__ if f"`{name}`" not in page] == []
