"""docs/wearables.md, followed as it is written. tests/connectors/test_phone_guide.py serves its model."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest

import framefold as ff
from framefold.cli import main

GUIDE = (Path(__file__).parents[2] / "docs" / "wearables.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", GUIDE, re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
def test_the_guide_goes_from_recordings_to_a_model_for_one_person_and_his_totals(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python")[0], {})
    recipe, augment = blocks("toml")
    Path("recipe.toml").write_text(recipe)
    assert ff.Recipe.read(tomllib.loads(recipe + augment)).branches[0].augment.mirror
    for command in "".join(blocks("sh")[:-1]).splitlines():
        capsys.readouterr()
        with pytest.raises(SystemExit, match=r"^0$"):
            main(shlex.split(command)[1:])

    totals = {each["label"]: each["seconds"] for each in map(json.loads, capsys.readouterr().out.splitlines())}
    assert totals == pytest.approx({"sitting": 30, "walking": 70, "running": 20}, abs=3)
    assert ff.load("model.ffm").evaluate("held-out").accuracy == pytest.approx(5 / 6, abs=0.05)
    assert ff.load("gus.ffm").evaluate("held-out/*/gus").accuracy > 0.95
