"""The manual's page of commands agrees with `--help`."""

import re
from pathlib import Path

import pytest
import typer

from framefold.cli import application

PAGE = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
COMMANDS = typer.main.get_command(application()).commands
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))


def spellings(command):
    """For each option, the ways to write it."""
    commands = getattr(command, "commands", {"": command}).values()
    return [set(each.opts) for one in commands for each in one.params if each.opts[0].startswith("-")]


def test_each_command_has_a_section():
    assert set(SECTIONS) == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_section_has_the_options_of_its_command_and_no_others(name):
    listed = re.findall(r"^\| (`-.*?) \|", SECTIONS[name], re.MULTILINE)
    documented = set(re.findall(r"`(--?[a-z-]+)", " ".join(listed)))
    options = spellings(COMMANDS[name])
    assert [each for each in options if not each & documented] == []
    assert documented - set().union(*options) == set()
