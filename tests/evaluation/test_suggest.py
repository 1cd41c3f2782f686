import csv
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather

import framefold as ff
from framefold.testing.samples import SENSOR_RECIPE, sensor_log, sensor_model, text_log, text_model

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")

NUMBERS = {"frames": {"kind": "numeric", "columns": ["x", "y", "z"]}, "window": {"kind": "sliding", "size": 20}}


def plant(regimes, seed, visits=24):
    """Regimes of unequal shares and spreads, whose changes fall inside windows."""
    random = np.random.default_rng(seed)
    levels = 4 * np.array([(x, y, z) for x in (0, 1, 3) for y in (0, 1) for z in (0, 2)])[random.permutation(12)]
    order = random.permutation(np.r_[np.arange(regimes), random.geometric(0.4, visits - regimes) % regimes])
    truth = np.repeat(order, random.integers(150, 400, visits))
    readings = levels[truth] + random.normal(size=(len(truth), 3)) * random.uniform(0.5, 1.5, 12)[truth, None]
    return dict(zip("xyz", readings.T, strict=True)), truth


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("regimes", [1, 2, 3, 5, 8])
def test_without_labels_each_regime_is_found_once(regimes, seed):
    log, truth = plant(regimes, seed)
    examples = ff.fit(NUMBERS, log).suggest(log).to_pylist()
    assert max(each["regime"] for each in examples) == regimes
    firsts = [truth[each["from"] : each["to"]] for each in examples[:regimes]]
    assert sorted(np.unique(each).tolist() for each in firsts) == [[regime] for regime in range(regimes)]
    shares = [(truth == each[0]).mean() for each in firsts]
    assert [each["share"] for each in examples[:regimes]] == pytest.approx(shares, abs=0.04)


def test_regimes_that_differ_only_in_frequency_are_told_apart():
    truth = np.arange(12_000) // 1000 % 3
    wave = np.sin(np.cumsum(np.array([0.3, 0.9, 2.0])[truth])) + np.random.default_rng(0).normal(0, 0.2, len(truth))
    model = ff.fit(
        {"frames": {"kind": "numeric", "columns": ["x"]}, "window": {"kind": "sliding", "size": 64}}, {"x": wave}
    )
    examples = model.suggest({"x": wave}, 6).to_pylist()
    assert max(each["regime"] for each in examples) == 3
    assert {truth[each["from"]] for each in examples[:3]} == {0, 1, 2}


def test_states_that_shade_into_each_other_are_told_apart_if_the_log_returns_to_them():
    random = np.random.default_rng(0)
    truth = np.arange(24_000) // 1000 % 2
    levels = truth + random.uniform(0, 1, 1200).repeat(20)  # the windows fill the range from 0 to 2 evenly
    log = dict(zip("xyz", random.normal(levels, 0.05, (3, len(truth))), strict=True))
    examples = ff.fit(NUMBERS, log).suggest(log).to_pylist()
    assert max(each["regime"] for each in examples) == 2
    assert {truth[each["from"]] for each in examples[:2]} == {0, 1}


def test_recordings_in_cells_are_compared_by_the_frames_of_the_model():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=240)
    phases = np.array([0.3, 0.9, 2.0])[truth, None] * np.arange(512) + random.uniform(0, 7, (240, 1))
    log = {"wave": list(np.sin(phases) + random.normal(0, 0.3, phases.shape))}
    recipe = {"frames": {"kind": "spectra", "columns": ["wave"], "size": "list"}, "window": {"kind": "row"}}
    examples = ff.fit(recipe, log).suggest(log, 6).to_pylist()
    assert max(each["regime"] for each in examples) == 3
    assert {truth[each["from"]] for each in examples[:3]} == {0, 1, 2}


@pytest.mark.parametrize("noise", ["constant", "heavy", "drifting"])
def test_noise_is_one_regime(noise):
    random = np.random.default_rng(0)
    readings = {
        "constant": np.ones((3, 8000)),
        "heavy": random.standard_t(3, (3, 8000)),
        "drifting": random.normal(np.linspace(0, 5, 8000), size=(3, 8000)),
    }
    log = dict(zip("xyz", readings[noise], strict=True))
    assert set(ff.fit(NUMBERS, log).suggest(log)["regime"].to_pylist()) == {1}


def test_the_unsure_and_the_strange_come_first_and_differ():
    random = np.random.default_rng(0)
    levels = np.repeat([0.0, 3.0] * 20, 50)
    levels[200:300], levels[1000:1030] = 1.5, 7
    log = {"pump": ["e"] * 2000, "second": np.arange(2000), "vibration": random.normal(levels)}
    table = sensor_model().suggest(log | {"noise": random.normal(size=2000)}, 4).to_pylist()
    found = {(each["why"], levels[int(each["from"])]) for each in table}
    assert {("unsure", 1.5), ("strange", 7)} <= found


def filled(table, labels):
    return table.set_column(table.column_names.index("label"), "label", pa.array(labels))


SECONDS = np.arange(400)
WAYS_TO_TELL_TIME = {
    "none": ({}, SECONDS),
    "seconds": ({"time": "t", "time_unit": "s"}, SECONDS / 30),
    "nanoseconds": ({"time": "t", "time_unit": "ns"}, SECONDS * 333),
    "since 1970": ({"time": "t", "time_unit": "ms"}, 1_770_000_000_000 + SECONDS * 7),
    "zoned": ({"time": "t"}, pa.array(1_774_745_900 + SECONDS, pa.timestamp("s", "Europe/Berlin"))),
    "fine": ({"time": "t"}, pa.array(1_770_000_000 * 10**9 + SECONDS * 333, pa.timestamp("ns"))),
}


@pytest.mark.parametrize("way", WAYS_TO_TELL_TIME)
@pytest.mark.parametrize("key", [[], ["site"], ["site", "unit"]], ids=len)
def test_the_filled_file_labels_just_the_suggested_rows(way, key, run):
    given, times = WAYS_TO_TELL_TIME[way]
    log = pa.table(
        {
            "t": times,
            "site": ["=1+1"] * 200 + ["-b"] * 200,
            "unit": [7] * 400,
            "x": np.sin(SECONDS // 50 * 2.0) + SECONDS % 3 / 50,
        }
    )
    feather.write_feather(log, "log.arrow")
    recipe = {
        "input": given | {"key": key},
        "frames": {"kind": "numeric", "columns": ["x"]},
        "window": {"kind": "sliding", "size": 10},
    }
    model = ff.fit(recipe, log)
    model.save("m.ffm")
    rows = list(csv.DictReader(io.StringIO(run("suggest m.ffm log.arrow --count 40").out)))
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    with Path("filled.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": f"stretch {number}"} for number, row in enumerate(rows))
    # With so many wanted, the stretches tile the log: no row is left out or labelled twice, and no window is split.
    result = model.evaluate(log, labels="filled.csv")
    assert (result.folds[0].dataset.labels.reshape(40, 10) == result.outcomes["truth"][:, None]).all()
    assert result.windows == 40 and len(set(result.outcomes["truth"])) == len(rows)


@pytest.mark.parametrize(
    ("time", "given", "settings"),
    [
        ("04.03.2026 10:{0:02}:{1:02}", {}, {"time_format": "%d.%m.%Y %H:%M:%S", "timezone": "Europe/Berlin"}),
        ("04.03.2026 10:{0:02}:{1:02}", {}, {}),
        ("2026-03-04 10:{0:02}:{1:02}", {}, {"encoding": "utf-16"}),
        ("{2},25", {"time_unit": "s"}, {"decimal": ","}),
        ("{2},125", {"time_unit": "s"}, {}),
    ],
)
def test_rounds_of_tables_are_read_back_however_the_log_is_spelt(time, given, settings, run):
    lines = [f"{time.format(*divmod(row, 60), row)};{row // 50 % 2 * 3},{row % 7}" for row in range(400)]
    Path("plant.csv").write_text("\n".join(["t;x", *lines]), settings.get("encoding"))
    frames = {"kind": "numeric", "columns": ["x"]}
    recipe = {
        "input": {"time": "t"} | given,
        "log": settings,
        "frames": frames,
        "window": {"kind": "sliding", "size": 10},
    }
    model = ff.fit(recipe, "plant.csv")
    model.save("m.ffm")
    Path("rounds").mkdir()
    for number, earlier in enumerate(["", "--labels rounds"]):
        run(f"suggest m.ffm plant.csv --count 2 -o {number}.csv {earlier}")
        text = Path(f"{number}.csv").read_text(settings.get("encoding"))
        assert " 10:" not in text  # a spreadsheet would round such a time
        Path(f"rounds/{number}.csv").write_text(text.replace(",,", f",round {number},"), settings.get("encoding"))
    labels = model.evaluate("plant.csv", labels="rounds").folds[0].dataset.labels.reshape(40, 10)
    assert (labels == labels[:, :1]).all() and len(np.unique(labels)) == 3


def test_labelled_stretches_are_not_suggested_again():
    log = sensor_log("ef").drop_columns("state")
    first = sensor_model().suggest(log, 15)
    second = sensor_model().suggest(log, 100, labels=filled(first, ["idle"] * 15))
    places = [(each["key"], each["from"]) for each in first.to_pylist() + second.to_pylist()]
    assert len(places) == len(set(places)) == 40
    assert sensor_model().suggest(log, 15) == first == sensor_model().suggest(sensor_log("ef"), 15)


def test_documents_are_quoted_and_their_labels_update_the_model():
    log = pa.concat_tables([text_log().select(["text"]), pa.table({"text": ["see a cash lunch", "zebra quartz"]})])
    table = text_model().suggest(log, 3)
    assert {"see a cash lunch", "zebra quartz"} <= set(table["text"].to_pylist())
    assert table["text"].to_pylist() == log["text"].take(table["from"]).to_pylist()
    assert text_model().update(log, filled(table, ["odd", None, None])).classes == ["ham", "odd", "spam"]


def test_a_hint_is_never_read_as_the_label():
    recipe = SENSOR_RECIPE | {"input": SENSOR_RECIPE["input"] | {"label": "guess"}}
    model = ff.fit(recipe, sensor_log().rename_columns({"state": "guess"}))
    table = model.suggest(sensor_log("e"), 2)
    assert model.update(sensor_log("e"), filled(table, ["new", "new"])).classes == ["busy", "idle", "new"]
    with pytest.raises(ff.DataError, match="no interval has a label"):
        model.update(sensor_log("e"), table)


def test_runs_that_intervals_cannot_tell_apart_are_refused():
    twice = pa.concat_tables([sensor_log("e")] * 2)
    with pytest.raises(ff.DataError, match="start again"):
        sensor_model().suggest(twice, window={"reset": "10s"})
    with pytest.warns(ff.FramefoldWarning, match="left out"):
        table = sensor_model().suggest(pa.concat_tables([twice, sensor_log("f")]), window={"reset": "10s"})
    assert set(table["key"].to_pylist()) == {"f"}


@pytest.mark.parametrize("rows", [1, 10, 25])
def test_a_tiny_log_gives_what_it_has(rows):
    log = sensor_log("e")[:rows]
    unlabelled = ff.fit(SENSOR_RECIPE | {"input": {"key": "pump"}}, sensor_log())
    assert len(sensor_model().suggest(log)) == len(unlabelled.suggest(log)) == max(1, rows // 10)


@pytest.mark.parametrize("count", [0, 2.5, 10**6])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ff.RecipeError, match="count: expected"):
        sensor_model().suggest(sensor_log("e"), count)


def test_the_command_never_replaces_a_table_that_may_be_filled_in(run):
    assert "20 stretches" in run("suggest model.ffm test.parquet -o next.csv").err
    assert "may hold labels" in run("suggest model.ffm test.parquet -o next.csv", code=1).err


@pytest.mark.parametrize("label", [None, "idle"])
def test_a_stretch_that_was_left_empty_is_not_suggested_again(label):
    log = sensor_log("efgh").drop_columns("state")
    first = sensor_model().suggest(log, 10).to_pylist()
    first[0]["label"] = label
    second = sensor_model().suggest(log, 100, labels=first).to_pylist()
    assert len(second) == 70
    assert not {(each["key"], each["from"]) for each in first} & {(each["key"], each["from"]) for each in second}


@pytest.mark.parametrize("seed", range(3))
def test_the_examples_of_a_regime_reach_its_sparse_parts(seed):
    """A machine that mostly rests near one point, and drifts from there to many others and back."""
    random = np.random.default_rng(seed)
    distance = np.tile(np.r_[np.zeros(1400), np.sin(np.linspace(0, np.pi, 600))], 6)
    wander = np.cumsum(random.normal(size=(len(distance), 3)), axis=0) / 60
    readings = distance[:, None] * np.repeat(random.normal(0, 8, (6, 3)), 2000, axis=0) + wander
    log = dict(zip("xyz", (readings + random.normal(0, 0.02, readings.shape)).T, strict=True))
    examples = [each for each in ff.fit(NUMBERS, log).suggest(log, 20).to_pylist() if each["why"] == "regime 1"]
    assert any(distance[each["from"]] > 0.5 for each in examples)


def test_it_takes_the_settings_that_a_stream_does():
    model, log = sensor_model(), sensor_log("ef").drop_columns("state")
    key = model.recipe.input.key[0]
    renamed = log.rename_columns({key: "unit"})
    assert model.suggest(renamed, 4, input={"key": "unit"})["from"] == model.suggest(log, 4)["from"]
    assert set(model.suggest(log, 8, decision={"classes": ["idle"]})["guess"].to_pylist()) == {"idle"}
