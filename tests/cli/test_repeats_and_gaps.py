"""Every command says how many rows were repeats, and how many never came."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framefold as ff
from framefold.replaying import Replay

RECIPE = {
    "input": {"key": "key", "serial": "serial", "label": "label"},
    "frames": {"kind": "numeric", "columns": ["x"]},
    "window": {"kind": "sliding", "size": 5},
}


def log(serials):
    serials = np.asarray(serials)
    labels = serials // 50 % 2
    return pa.table({"key": serials // 1000, "serial": serials, "label": labels, "x": labels + np.sin(serials)})


FAULTY = log([*range(100), *range(107, 300), *range(280, 300)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serials")
    ff.fit(RECIPE, log(range(300))).save(folder / "model.ffm")
    (folder / "recipe.toml").write_text(ff.Recipe.read(RECIPE).to_toml())
    pq.write_table(FAULTY, folder / "log.parquet")
    pq.write_table(FAULTY.drop_columns("label"), folder / "unlabelled.parquet")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "fit recipe.toml log.parquet -o other.ffm",
        "evaluate model.ffm log.parquet",
        "replay model.ffm log.parquet",
        "compare model.ffm model.ffm log.parquet",
        "compare model.ffm model.ffm unlabelled.parquet --json",
    ],
)
def test_a_command_reports_both(folder, command):
    done = subprocess.run(
        [sys.executable, "-m", "framefold", *command.split()], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert done.stderr.count("20 repeated rows") == done.stderr.count("7 missing rows") == 1
    if "--json" in command:
        assert json.loads(done.stdout).items() >= {"repeated": 20, "gaps": 7}.items()


def test_a_replays_summary_has_both(folder):
    summary = Replay().run(ff.load(folder / "model.ffm"), [folder / "log.parquet"], folder / "out.jsonl")
    assert (summary.rows, summary.repeated, summary.gaps) == (313, 20, 7)


@pytest.mark.parametrize(("step", "said", "gaps"), [(1, None, 7), (3, None, 0), (3, True, 7), (1, False, 0)])
@pytest.mark.filterwarnings("ignore:Gaps in the serials")
def test_gaps_are_counted_where_serials_rose_by_one_or_the_recipe_says_so(step, said, gaps):
    model = ff.fit(RECIPE | {"input": RECIPE["input"] | {"consecutive": said}}, log(range(0, 300, step)))
    stream = ff.load(model.to_bytes()).stream()
    stream.push(FAULTY)
    assert stream.stats.gaps == gaps


@pytest.mark.parametrize("keys", [2, 10])
def test_line_numbers_of_keys_that_take_turns_split_no_sequence(keys):
    lines = np.arange(keys * 100)
    key = lines // 20 % keys
    turns = pa.table({"key": key, "serial": lines, "label": key % 2, "x": key % 2 + np.sin(lines)})
    model = ff.fit(RECIPE | {"window": "sequence"}, turns)
    assert model.replay(turns).read_all()["frames"].to_pylist() == [100] * keys
