import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import framefold as ff
from framefold.cli import COMMANDS


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "framefold", "--help"], capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "typer" in imported and all(name in done.stdout for name in COMMANDS)
    assert not imported & {"numba", "numpy", "pyarrow", "pydantic", "pluggy", "rich", "duckdb"}


def test_the_demo_draws(demo_output):
    assert "simulated" in demo_output[1] and "\x1b" not in demo_output[1]
    assert float(re.search(r"([\d.]+)% of", demo_output[1])[1]) > 85


@pytest.mark.parametrize("name", ["recipe.toml", "train.parquet", "model.ffm"])
def test_the_demo_runs_again_but_replaces_no_changed_file(run, name):
    run("demo .")
    Path(name).write_text("# mine")
    assert "would replace" in run("demo .", code=1).err
    assert Path(name).read_text() == "# mine"


def test_inspect_tells_of_the_training_windows_that_format_1_stored(run):
    shutil.copy(Path(__file__).parents[1] / "formats/1/verification.ffm", "gate.ffm")
    assert json.loads(run("inspect gate.ffm --json").out)["stored_windows"] == 6
    assert "readings and labels of 6 training windows" in run("inspect gate.ffm").out
    assert "Holds" not in run("inspect model.ffm").out


def test_update_writes_what_python_gives_and_may_replace_its_model(run):
    wanted = ff.load("model.ffm").update("test.parquet", weight=0.2, forget=0.1, half_life=1e6)
    before = Path("model.ffm").read_bytes()
    assert "weight: expected" in run("update model.ffm test.parquet -o model.ffm --weight 0", code=1).err
    assert "test.parquet" in run("update model.ffm test.parquet -o test.parquet", code=1).err
    assert Path("model.ffm").read_bytes() == before
    done = run("update model.ffm test.parquet -o model.ffm --weight 0.2 --forget 0.1 --half-life 1e6")
    assert "more labelled rows" in done.err
    assert Path("model.ffm").read_bytes() == wanted.to_bytes()


def test_fit_evaluate_and_inspect(run):
    model = ff.load("model.ffm")
    assert (
        json.loads(run("evaluate model.ffm test.parquet --json").out)["accuracy"]
        == model.evaluate("test.parquet").accuracy
    )
    assert json.loads(run("inspect model.ffm --json").out)["classes"] == model.classes
    Path("again.toml").write_text(run("inspect model.ffm").out)
    run("fit again.toml train.parquet -o again.ffm")
    assert Path("again.ffm").read_bytes() == Path("model.ffm").read_bytes()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.toml train.parquet -o out.ffm", "absent.toml: cannot read the recipe"),
        ("fit recipe.toml train.parqet -o out.ffm", 'Did you mean "train.parquet"'),
        ("fit recipe.toml train.parquet -o absent/out.ffm", "no such folder"),
        ("fit recipe.toml train.parquet -o train.parquet", "both an input and the output"),
        ("replay test.parquet model.ffm -o out.csv", "test.parquet: "),
        ("replay model.ffm test.parquet -o test.parquet", "both a log and an output"),
        ("replay model.ffm test.parquet -o out.xlsx", "does not say what to write"),
        ("replay model.ffm test.parquet cut.parquet -o out.csv", "cut.parquet: damaged or cut short"),
        ("replay model.ffm odd.csv -o out.csv", 'odd.csv, row 1: column "acc_x": expected a number, found "\\x1b[2J"'),
        ("replay model.ffm test.parquet --set window.hopp=3", 'Did you mean "hop"'),
        ("replay model.ffm test.parquet --since noon", "expected a time"),
        ("replay model.ffm test.parquet --checkpoint state", "needs an output file"),
        ("update model.ffm odd.csv -o new.ffm", 'no column "label", which input.label names'),
        ("replay model.ffm model.ffm", "model.ffm: not a log in a known format"),
        ("inspect cut.ffm", "cut.ffm: "),
    ],
)
def test_an_error_is_one_message_and_leaves_nothing(command, message, run):
    Path("cut.parquet").write_bytes(Path("test.parquet").read_bytes()[:-100])
    Path("cut.ffm").write_bytes(Path("model.ffm").read_bytes()[:-100])
    Path("odd.csv").write_text("stream,time,acc_x,acc_y,acc_z\na,2026-01-01,\x1b[2J,0,0\n")
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    _, out, err = run(command, code=1)
    assert not out and err.startswith("Error: ") and err.count("\n") == 1 and message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_compare_counts_what_two_replays_show(run):
    recipe = ff.Recipe.read("recipe.toml").replace(
        scorer="naive_bayes", window={"kind": "sliding", "size": 64, "hop": 32}
    )
    ff.fit(recipe, "train.parquet").save("other.ffm")
    one, two = (
        {(row["key"], row["end_row"]): row for row in ff.load(name).replay("test.parquet").read_all().to_pylist()}
        for name in ("model.ffm", "other.ffm")
    )
    differing = [(one[end], two[end]) for end in one if one[end]["label"] != two[end]["label"]]
    result = json.loads(run("compare model.ffm other.ffm test.parquet --json").out)
    assert result["decisions"] == [len(one), len(two)] and len(two) > result["windows"] == len(one)
    assert result["agreement"] == pytest.approx(1 - len(differing) / len(one))
    changes = {(each["from"], each["to"]): each["windows"] for each in result["changes"]}
    assert changes == Counter((a["label"], b["label"]) for a, b in differing)
    assert result["largest"][0]["size"] == max(min(a["confidence"], b["confidence"]) for a, b in differing)
    assert result["accuracy"][0] == ff.load("model.ffm").evaluate("test.parquet").accuracy
    pq.write_table(pq.read_table("test.parquet").drop_columns("label"), "bare.parquet")
    assert f"differ on {len(differing)}" in run("compare model.ffm other.ffm bare.parquet").out


def test_init_takes_no_id_label_or_group_for_a_feature(run):
    log = pq.read_table("test.parquet")
    device, label = (log[name].combine_chunks().dictionary_encode().indices for name in ("stream", "label"))
    columns = {"n": np.arange(len(log)), "deviceId": device, "Subject": device, "ts": log["time"].cast(pa.int64())}
    columns |= {"height": device.to_numpy() * 0.1, "code": label, 'a "b"\n': log["acc_x"], "acc_y": log["acc_y"]}
    pq.write_table(pa.table(columns | {"Activity": log["label"]}), "mine.parquet")
    pa.csv.write_csv(pq.read_table("mine.parquet").drop_columns('a "b"\n'), "mine.csv")
    for name, features in (("mine.parquet", ['a "b"\n', "acc_y"]), ("mine.csv", ["acc_y"])):
        recipe = tomllib.loads(run("init", name).out)
        assert recipe["input"] == {
            "key": "deviceId",
            "time": "ts",
            "time_unit": "us",
            "label": "Activity",
            "group": "Subject",
        }
        assert recipe["frames"]["columns"] == features


AWKWARD = {
    "a date and a time": (lambda log: log.assign(day=log.time.dt.date).iloc[:, ::-1], {}),
    "a key by another name": (lambda log: log.rename(columns={"stream": "mac"}), {"key": "mac"}),
    "keys 07 and 7": (lambda log: log.assign(stream=["0" * n + "7" for n in log.stream.factorize()[0]]), {}),
    "a constant unit and status": (
        lambda log: log.assign(unit="g", status="ok").rename(columns={"stream": "wearer_id", "label": "gesture"}),
        {"key": "wearer_id", "label": "gesture"},
    ),
    "seconds by another name": (
        lambda log: log.assign(time=log.time.astype("int64") / 1e6).rename(columns={"time": "recorded_at"}),
        {"time": "recorded_at", "time_unit": "s"},
    ),
    "a few notes": (lambda log: log.assign(note=("the strap came loose " + log.time.astype(str))[::99]), {}),
    "shuffled rows": (lambda log: log.sample(frac=1, random_state=0), {}),
}


@pytest.mark.parametrize("how", AWKWARD)
def test_init_sees_through_awkward_columns(how, run):
    change, expected = AWKWARD[how]
    change(pq.read_table("test.parquet")[:8000].to_pandas()).to_csv("mine.csv", index=False)
    recipe = tomllib.loads(run("init mine.csv").out)
    assert recipe["input"] == {"key": "stream", "time": "time", "label": "label"} | expected
    assert sorted(recipe["frames"]["columns"]) == ["acc_x", "acc_y", "acc_z"]
    assert recipe["window"]["kind"] == "sliding"


def test_init_names_the_columns_of_a_header_that_is_absent_or_repeats_a_name(run):
    Path("bare.csv").write_text("0.5,a\n4.5,b\n0.7,a\n4.2,b\n0.4,a\n")
    assert 'label = "column_2"' in run("init bare.csv").out
    Path("twice.csv").write_text("x,x,label\n1.5,2.5,a\n3.5,4.5,b\n1.4,2.4,a\n3.4,4.4,b\n")
    assert '"x (2)"' in run("init twice.csv").out


def test_fit_takes_settings_and_replaces_no_log(run):
    before = Path("train.parquet").read_bytes()
    for logs in ("tr*.parquet", "."):
        assert "both an input and the output" in run("fit recipe.toml", logs, "-o", "train.parquet", code=1).err
    assert Path("train.parquet").read_bytes() == before
    run("fit recipe.toml test.parquet -o mine.ffm --workers 1 --set log.time_format=%d/%m/%Y")
    assert ff.load("mine.ffm").recipe.log.time_format == "%d/%m/%Y"
    assert "Wrote 740" in run("replay mine.ffm test.parquet -o a.csv --since 04/03/2026 --until 2026-03-05").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("japanese_vowels", 0.9),
        ("activity", 0.85),
        ("speakers", 0.9),
        ("occupancy", 0.9),
        ("sms_spam", 0.95),
        ("topics", 0.9),
        ("languages", 0.85),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fewer than 3 keys")
def test_init_works_unedited(name, least, data_sets, run):
    train, test = data_sets / name / "train.parquet", data_sets / name / "test.parquet"
    Path("first.toml").write_text(run("init", train).out)
    recipe = ff.Recipe.read("first.toml")
    features = set(pq.read_schema(train).names) - {"stream", "time", "label", "subject", "digit"}
    assert set(recipe.branches[0].frames.inputs) == features and recipe.input.label == "label"
    assert ff.fit(recipe, train).evaluate(test).accuracy > least


@pytest.mark.slow
def test_after_warm_a_replay_compiles_nothing(run):
    environment = os.environ | {"FRAMEFOLD_CACHE": "cache"}
    subprocess.run([sys.executable, "-m", "framefold", "warm", "model.ffm"], env=environment, check=True)
    cached = set(Path("cache").iterdir())
    replay = [sys.executable, "-X", "importtime", "-m", "framefold", "replay", "model.ffm", "test.parquet"]
    imports = subprocess.run(replay, env=environment, check=True, capture_output=True, text=True).stderr
    assert cached and set(Path("cache").iterdir()) == cached and "scipy.linalg" not in imports


def test_fit_with_no_recipe_fits_what_init_prints(run):
    pq.write_table(pq.read_table("test.parquet")[:6000], "mine.parquet")
    recipe = run("init mine.parquet").out
    Path("drafted").write_text(recipe)
    assert recipe in run("fit mine.parquet -o one.ffm").err
    run("fit drafted mine.parquet -o two.ffm")
    assert run("replay one.ffm mine.parquet").out == run("replay two.ffm mine.parquet").out
    assert "Name a log" in run("fit drafted -o three.ffm", code=2).err


def test_fit_with_no_recipe_reads_a_pipe(tmp_path):
    log = "x,label\n" + "0.5,a\n4.5,b\n0.7,a\n4.2,b\n" * 5
    command = [sys.executable, "-m", "framefold", "fit", "-", "-o", tmp_path / "model.ffm"]
    subprocess.run(command, input=log, text=True, check=True, capture_output=True)
    assert ff.load(tmp_path / "model.ffm").training.rows == 20
