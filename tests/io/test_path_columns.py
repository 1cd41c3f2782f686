"""Files as streams that carry their class. The oracle is the same rows in one table, with ordinary columns."""

import gzip
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import framefold as ff
from framefold.replaying import Replay

RECIPE = {
    "input": {"key": "recording", "label": "folder", "time": "time", "time_unit": "s"},
    "frames": {"kind": "numeric", "columns": ["x"]},
    "window": {"kind": "sliding", "size": 4},
}
pytestmark = pytest.mark.filterwarnings("ignore:.*(also in training|fewer than 3)")


def with_input(**settings):
    return RECIPE | {"input": RECIPE["input"] | settings}


def take(level, seed, rows=42):
    return pa.table({"time": np.arange(rows) / 10, "x": np.random.default_rng(seed).normal(level, 0.2, rows).round(2)})


def save(path, table):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith(".jsonl"):
        Path(path).write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    else:
        (pq.write_table if path.endswith(".parquet") else csv.write_csv)(table, path)


def with_columns(table, **values):
    for name, value in values.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


@pytest.fixture(autouse=True)
def takes(tmp_path, monkeypatch):
    """Each file's rows, by its path."""
    monkeypatch.chdir(tmp_path)
    tables = {
        f"data/{label}/take{number}.{suffix}": take(level, 10 * level + number)
        for label, level in (("busy", 3), ("idle", 1))
        for number, suffix in enumerate(("csv", "jsonl", "parquet"))
    }
    for path, table in tables.items():
        save(path, table)
    return tables


@pytest.fixture
def model():
    return ff.load(ff.fit(RECIPE, "data").to_bytes())


def decided(model, data, **options):
    return model.replay(data, **options).read_all().to_pylist()


def by_key(decisions):
    return sorted(decisions, key=lambda decision: decision["key"])


def test_files_decide_as_the_same_rows_with_columns_do(model, takes):
    parts = [with_columns(rows, recording=path, folder=Path(path).parent.name) for path, rows in takes.items()]
    plain = ff.fit(RECIPE, pa.concat_tables(parts))
    assert model.classes == ["busy", "idle"]
    # In the order of the files, as each ends when the next begins.
    assert decided(model, "data") == by_key(decided(plain, pa.concat_tables(parts)))
    assert {each["key"] for each in decided(model, "data")} == set(takes)
    assert model.evaluate("data").accuracy == 1
    Replay().run(model, ["data"], "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == decided(model, "data")


def test_a_model_is_the_same_wherever_its_files_lay(model, tmp_path):
    shutil.copytree("data", moved := tmp_path / "private-place")
    for recipe in (RECIPE, with_input(group="recording"), with_input(key=["recording", "folder"], keep="recording")):
        assert ff.fit(recipe, moved).to_bytes() == ff.fit(recipe, "data").to_bytes()
    assert b"take" not in model.to_bytes()
    with pytest.raises(ff.DataError, match='no column "recording"'):
        ff.fit(with_input(key=(), label="recording"), moved)


def test_training_files_are_known_by_their_rows_and_not_their_names(model):
    shutil.copytree("data", "copy")
    assert any("6 of the log's 6 keys were also in training" in each for each in model.evaluate("copy").warnings)
    save("data/busy/take0.csv", take(3, 99))
    assert not any("also in training" in each for each in model.evaluate("data/busy/take0.csv").warnings)


def test_the_class_can_be_in_the_name(takes):
    save("flat/busy.csv", take(3, 0))
    save("plain.csv", take(1, 1))
    Path("flat/idle.csv.gz").write_bytes(gzip.compress(Path("plain.csv").read_bytes()))
    assert ff.fit(with_input(label="file_name"), "flat").classes == ["busy", "idle"]

    for path, rows in takes.items():
        save(f"named/{Path(path).stem}_{Path(path).parent.name}.csv", rows)
    recipe = with_input(label="state") | {"log": {"path_pattern": r"_(?P<state>[a-z]+)\.csv$"}}
    model = ff.fit(recipe, "named")
    assert model.classes == ["busy", "idle"]
    assert {each["label"] for each in decided(model, "plain.csv")} == {"idle"}  # replay needs no class
    with pytest.raises(ff.DataError, match=r"plain\.csv: its path does not match"):
        model.evaluate("plain.csv")
    with pytest.raises(ff.RecipeError, match="not a regular expression"):
        ff.fit(RECIPE | {"log": {"path_pattern": "("}}, "named")


def test_the_folder_is_known_from_inside_it(model, monkeypatch):
    monkeypatch.chdir("data/idle")
    assert model.evaluate("take0.csv").accuracy == 1


def test_a_files_own_column_comes_first(model):
    rows = with_columns(take(1, 5), Recording="own", Folder="idle")
    save("data/busy/a.csv", rows[:21])
    save("data/busy/b.csv", rows[21:])
    assert decided(model, "data/busy/[ab].csv") == decided(model, rows)
    assert model.evaluate("data/busy/[ab].csv").accuracy == 1


def test_documents_in_a_folder_for_each_class():
    for path, text in {"ad/1": "win cash\nwin, win", "ad/2": "cash prize", "ok/1": "see you", "ok/2": "lunch"}.items():
        Path("mail", path).parent.mkdir(parents=True, exist_ok=True)
        Path("mail", f"{path}.txt").write_text(text)
    recipe = {"input": {"key": "recording", "label": "folder"}, "frames": {"kind": "words", "column": "text"}}
    model = ff.fit(recipe | {"window": "sequence"}, "mail")
    assert [(each["key"], each["label"]) for each in decided(model, "mail/*/1.txt")] == [
        ("mail/ad/1.txt", "ad"),
        ("mail/ok/1.txt", "ok"),
    ]


@pytest.mark.parametrize("command", ["replay", "events"])
def test_the_table_shows_the_end_of_a_long_path(model, run, command):
    model.save("takes.ffm")
    shutil.copytree("data", folder := "long" * 20)
    assert f"long{os.sep}idle{os.sep}take2.parquet" in run(f"{command} takes.ffm --format table", folder).out


@pytest.mark.parametrize("command", ["replay", "events"])
def test_the_table_shows_no_dates_for_times_that_count_from_the_start(run, command):
    ff.fit(with_input(elapsed=True), "data").save("takes.ffm")
    shown = run(f"{command} takes.ffm data --format table").out
    assert "end_seconds" in shown
    assert "1970" not in shown


def test_a_name_that_is_not_utf8(model):
    shutil.copy("data/idle/take0.csv", name := os.fsdecode(b"caf\xe9.csv"))
    assert {each["key"] for each in decided(model, name)} == {"caf\\xe9.csv"}


def test_rows_with_no_file_are_one_stream(model, takes):
    rows = takes["data/busy/take0.csv"]
    expected = [each | {"key": "unnamed"} for each in decided(model, "data/busy/take0.csv")]
    forms = (rows, rows.to_batches()[0], rows.to_pydict(), rows.to_pylist(), rows.to_pandas())
    for form in forms:
        stream = model.stream()
        assert stream.push(form).to_pylist() + stream.close().to_pylist() == expected == decided(model, form)
    for form in (rows, rows.to_pylist()):
        stream = model.stream()
        assert stream.push(stream.conform(form)[0]).to_pylist() == expected[:-1]
    stream = model.stream()
    assert [each.to_dict() for row in rows.to_pylist() for each in stream.push_row(row)] == expected[:-1]
    assert stream.peek().label == "busy"
    assert model.evaluate(with_columns(rows, folder="busy")).accuracy == 1


def test_live_rows_can_name_their_stream(model):
    rows = pa.concat_tables([with_columns(take(3, 7), phone="a"), with_columns(take(1, 8), phone="b")]).sort_by("time")
    found = model.stream(columns={"recording": "phone"}).push(rows).to_pylist()
    assert {(each["key"], each["label"]) for each in found} == {("a", "busy"), ("b", "idle")}
    assert model.stream().push(rows.rename_columns(["time", "x", "recording"])).to_pylist() == found
    with pytest.raises(ff.DataError, match='no column "fone"'):
        model.stream(columns={"recording": "fone"}).push(rows)


def test_a_key_that_training_read_from_a_column_is_still_needed():
    model = ff.fit(RECIPE, with_columns(take(1, 0), recording="a", folder="idle"))
    with pytest.raises(ff.DataError, match='no column "recording"'):
        model.stream().push(take(1, 0))


def test_a_resumed_file_keeps_its_key(model, tmp_path):
    rows = take(1, 3)
    save("logs/a.csv", rows[:18])
    save("logs/b.csv", take(3, 4))
    Replay(checkpoint="state").run(model, ["logs"], "out.parquet")
    save("logs/a.csv", rows)
    Replay(checkpoint="state").run(model, [tmp_path / "logs"], "out.parquet")
    assert by_key(pq.read_table("out.parquet").to_pylist()) == decided(model, "logs")


def test_folds_hold_whole_files():
    """Each file's readings are its own, and say nothing of its class. Only a fold that split it could know it."""
    for number in range(8):
        parts = [with_columns(take(0, 0), hand=hand, mark=f"file {number}") for hand in ("left", "right")]
        save(f"marked/{'ab'[number % 2]}/{number}.csv", pa.concat_tables(parts))
    recipe = with_input(key=["recording", "hand"]) | {"frames": {"kind": "categorical", "columns": ["mark"]}}
    assert ff.fit(recipe, "marked").evaluate("marked").accuracy == 1
    assert ff.cross_validate(recipe, "marked", 4).accuracy == 0


def test_intervals_name_a_file_by_the_end_of_its_path():
    recipe = with_input(label=None)
    labels = {"key": ["busy/take0.csv", "idle\\take1"], "from": [0, 0], "to": [2, 1], "label": ["on", "off"]}
    assert ff.fit(recipe, Path("data").resolve(), labels=labels).training.labelled_rows == 30
    with pytest.raises(ff.DataError, match=r"may be data/busy/take0\.csv or data/idle/take0\.csv"):
        ff.fit(recipe, "data", labels=labels | {"key": ["take0.csv", "idle/take1"]})


def test_files_that_are_taken_for_one_stream_are_explained():
    with pytest.raises(ff.RowError, match=r'put "recording" in input\.key, .* input\.label = "folder"'):
        ff.fit(with_input(key=(), label=None), iter(["data"]))  # which cannot be read again
    with pytest.warns(ff.FramefoldWarning, match='put "recording" in input.key'):
        ff.fit(RECIPE | {"input": {"label": "folder"}}, "data")
