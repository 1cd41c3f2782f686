"""framefold plugins, and framefold schema."""

import json
import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from jsonschema import Draft202012Validator

import framefold as ff
from framefold.cli import main
from framefold.cli.scaffold import STARTS, write_package

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def source(tmp_path):
    """That of a new scorer, "mine"."""
    return (write_package("mine", "scorer", tmp_path / "made") / "src/framefold_mine/__init__.py").read_text()


def test_list_shows_parts_and_broken_plugins(run, install, source):
    install("mine", source, "2.5")
    install("bad", "raise RuntimeError('no licence \\x1b[2J')")
    install("usurper", source.replace('"mine"', '"gmm"'))
    code, out, _ = run("plugins", "list")
    assert code == 0 and "\x1b" not in out
    assert ["scorer", "mine", "framefold-mine", "2.5", "sharpness"] in [line.split() for line in out.splitlines()]
    assert 'the plugin "bad" (framefold-bad 1.0) failed to load: RuntimeError: no licence' in out
    listed = json.loads(run("plugins", "list", "--json")[1])
    parts = {part["kind"]: part for part in listed["parts"]}
    assert parts["mine"]["settings"]["sharpness"]["default"] == 0.5
    assert parts["gmm"]["package"] == "framefold"
    assert [fault["plugin"] for fault in listed["faults"]] == ["bad", "usurper"]


def test_the_schema_has_installed_plugins(run, install, source):
    install("mine", source)
    validator = Draft202012Validator(json.loads(run("schema")[1]))
    frames = {"frames": {"kind": "numeric", "columns": ["x"]}}
    assert validator.is_valid(frames | {"scorer": {"kind": "mine", "sharpness": 2}})
    assert not validator.is_valid(frames | {"scorer": {"kind": "mine", "sharpness": -2}})


def test_check_says_what_failed(run, install, source):
    install("mine", source.replace("(frames[:, None, :]", "(frames[:, None, :] - frames.mean()"))
    install("bad", "import no_such_module")
    code, out, err = run("plugins", "check", "mine")
    assert code == 1 and "FAILED  mine-batch_cuts" in out and "passed  mine-repeatable_fit" in out
    assert "not on the rest of its block" in err
    code, _, err = run("plugins", "check", "bad")
    assert code == 1 and "no_such_module" in err
    code, _, err = run("plugins", "check", "mien")
    assert code == 1 and 'Did you mean "mine"' in err


def test_an_exception_in_a_plugin_is_one_line(run, install, source):
    install("mine", source.replace('fitted["spread"]', 'fitted["sprd"]'))
    Path("log.csv").write_text("x,label\n1,a\n2,b\n")
    Path("recipe.toml").write_text(
        'input.label = "label"\nframes = {kind = "numeric", columns = ["x"]}\nscorer = "mine"'
    )
    code, _, err = run("fit", "recipe.toml", "log.csv", "-o", "model.ffm")
    [line] = err.splitlines()
    assert code == 1 and line.startswith(
        """Error: the scorer "mine": `score` raised KeyError: 'sprd' (framefold_mine"""
    )


@pytest.mark.parametrize("name", ["../up", "Mine", "9lives", "a b", "gmm", "taken", "trailing-"])
def test_new_refuses_a_name_that_cannot_work(run, name, tmp_path):
    (tmp_path / "taken").mkdir()
    assert run("plugins", "new", name)[0] == 1
    assert list(tmp_path.rglob("*")) == [tmp_path / "taken"]


@pytest.mark.parametrize("start", [pytest.param(s, marks=() if s == "scorer" else pytest.mark.slow) for s in STARTS])
def test_each_new_package_passes_its_own_tests(run, install, start):
    assert run("plugins", "new", "my-own", "--kind", start)[0] == 0
    project = tomllib.loads(Path("my-own/pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"framefold": {"my-own": "framefold_my_own"}}
    install("my_own", Path("my-own/src/framefold_my_own/__init__.py").read_text())
    tests = runpy.run_path("my-own/tests/test_framefold_my_own.py")
    assert {(check.part.role, check.part.kind) for check in tests["CHECKS"]} == {(STARTS[start].role, "my-own")}
    for check in tests["CHECKS"]:
        assert check() in (None, "exact")
    if start == "transport":
        return
    tables = tomllib.loads(Path("my-own/README.md").read_text().split("```toml")[1].split("```")[0])
    ff.Recipe(**{"frames": {"kind": "numeric", "columns": ["x"]}} | tables)


def test_help_imports_neither_numba_nor_a_plugin(install, source):
    install("mine", source)
    command = [sys.executable, "-X", "importtime", "-c", "from framefold.cli import main; main(['--help'])"]
    environment = os.environ | {"PYTHONPATH": sys.path[0]}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment, timeout=60)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "plugins" in done.stdout and "typer" in imported
    assert not imported & {"numba", "numpy", "pluggy", "framefold_mine"}


@pytest.mark.slow
def test_a_new_plugin_works_untouched_from_a_built_wheel(tmp_path, data_sets):
    def call(program, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            [program, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    uv, tools = (sys.executable, "-m", "uv"), tmp_path / "venv/bin"
    call(*uv, "build", "--wheel", "--out-dir", "dist", ROOT)
    call(*uv, "venv", "--python", sys.executable, "venv")
    call(*uv, "pip", "install", "--python", "venv", *tmp_path.glob("dist/*.whl"), "pytest")
    call(tools / "framefold", "plugins", "new", "mine")
    call(*uv, "pip", "install", "--python", "venv", "./mine")
    assert "10 passed" in call(tools / "pytest", "mine")
    assert "Decisions are exact." in call(tools / "framefold", "plugins", "check", "mine")

    vowels, columns = data_sets / "japanese_vowels", [f"lpc{i:02}" for i in range(1, 13)]
    (tmp_path / "recipe.toml").write_text(
        f'input = {{key = "stream", label = "label"}}\nframes = {{kind = "numeric", columns = {columns}}}\n'
        'scorer = {kind = "mine"}'
    )
    call(tools / "framefold", "fit", "recipe.toml", vowels / "train.parquet", "-o", "model.ffm")
    call(tools / "framefold", "replay", "model.ffm", vowels / "test.parquet", "-o", "out.parquet")
    truth = {row["stream"]: row["label"] for row in pq.read_table(vowels / "test.parquet").to_pylist()}
    right = [truth[row["key"]] == row["label"] for row in pq.read_table(tmp_path / "out.parquet").to_pylist()]
    assert len(right) == 370 and sum(right) > 0.8 * 370
