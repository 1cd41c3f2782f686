"""Transforms, through recipes: each against the same change made to the log beforehand."""

import json
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import framefold as ff
from framefold.cli import main
from framefold.cli.scaffold.templates.transform import Mine as Smoothed
from framefold.parts import Transform, Transformed
from framefold.testing import CheckError, checks_for

INPUT = {"key": "key", "time": "time", "time_unit": "s", "label": "label", "keep": "note"}
RECIPE = {
    "input": INPUT,
    "frames": {"kind": "numeric", "columns": ["x", "y"], "deltas": 1},
    "window": {"kind": "sliding", "size": "6s", "hop": "2s", "max_gap": "20s"},
}
PIVOT = {"kind": "pivot", "names": "sensor", "values": "value"}


def wide(seed, rows=600):
    """Three keys, each with a silence that ends its run."""
    random, place = np.random.default_rng(seed), np.arange(rows)
    step, key = np.divmod(place, 3)
    label = step // 25 % 2
    x, y = random.normal(label, size=(2, rows))
    y[random.random(rows) < 0.2] = np.nan
    time = step + 100 * (step > 90)
    return pa.table({"key": key, "time": time, "label": label, "note": place.astype(str), "x": x, "y": y})


def long(table):
    rows = [
        {name: row[name] for name in ("key", "time", "label", "note")} | {"sensor": sensor, "value": row[sensor]}
        for row in table.to_pylist()
        for sensor in "xy"
        if not np.isnan(row[sensor])
    ]
    return pa.Table.from_pylist(rows)


def by_key(batches):
    return pa.Table.from_batches(batches).sort_by("key").to_pylist()


def replayed(model, log):
    return by_key(model.replay(log).read_all().to_batches())


@pytest.mark.filterwarnings("ignore:.*also in training")
def test_scale_is_the_same_as_scaling_the_log():
    def scaled(table):
        return table.set_column(4, "x", pc.multiply(table["x"], -9.81))

    model = ff.fit(RECIPE | {"transforms": [{"kind": "scale", "by": {"x": -9.81}}]}, wide(0))
    plain = ff.fit(RECIPE, scaled(wide(0)))
    assert replayed(ff.load(model.to_bytes()), wide(1)) == replayed(plain, scaled(wide(1)))
    assert model.evaluate(wide(1)).accuracy == plain.evaluate(scaled(wide(1))).accuracy
    assert np.array_equal(model.score_frames(wide(1)), plain.score_frames(scaled(wide(1))))
    assert model.predict([[[1.0, 0.0]]]) == plain.predict([[[-9.81, 0.0]]])
    assert model.explain({"x": [1.0], "y": [0.0]}).margin == plain.explain({"x": [-9.81], "y": [0.0]}).margin
    assert ff.Recipe.read(model.recipe.tables()) == model.recipe


def test_a_transform_with_state_follows_each_run():
    def smoothed(table):
        frame = table.to_pandas()
        runs = frame.groupby([frame["key"], frame["time"] > 150])["x"]
        return frame.assign(x=runs.transform(lambda x: x.ewm(alpha=0.5).mean()))

    model = ff.fit(RECIPE | {"transforms": [Smoothed(columns=["x"])]}, wide(0))
    found, expected = replayed(model, wide(1)), replayed(ff.fit(RECIPE, smoothed(wide(0))), smoothed(wide(1)))
    np.testing.assert_allclose([each["scores"] for each in found], [each["scores"] for each in expected], rtol=1e-4)


@cache
def models():
    return ff.fit(RECIPE | {"transforms": [PIVOT]}, long(wide(0))), ff.fit(RECIPE, wide(0))


@settings(max_examples=15)
@given(st.lists(st.integers(1, 60), min_size=1), st.sampled_from([None, "3s"]))
def test_pivot_gives_the_decisions_of_wide_rows_in_any_batches_and_across_snapshots(sizes, lateness):
    model, plain = models()
    log, stream, batches, start = long(wide(1, 330)), model.stream(window={"lateness": lateness}), [], 0
    for size in sizes:
        batches.append(stream.push(log[start : start + size]))
        stream, start = model.stream(snapshot=stream.snapshot()), start + size
    assert by_key([*batches, stream.push(log[start:]), stream.flush()]) == replayed(plain, wide(1, 330))


def test_advance_releases_the_row_that_pivot_holds():
    stream = models()[0].stream()
    assert stream.push_row({"key": 0, "time": 1, "note": "only", "sensor": "x", "value": 0.5}) == []
    (decision,) = stream.advance(6).to_pylist()
    assert (decision["frames"], decision["note"]) == (1, "only")


def test_pivot_makes_a_column_of_each_sensor_and_value():
    def by_sensor(table):
        rows = []
        for row in table.to_pylist():
            rows.append(row | {"sensor": "acc", "u": 7.0, "v": row["x"]})
            rows.append(row | {"sensor": "unread", "u": 8.0, "v": 9.0})
            rows.append(row | {"sensor": "left.gyro", "u": row["y"], "v": row["x"] * row["x"]})
        return pa.Table.from_pylist(rows)

    def squared(table):
        return table.append_column("z", pc.multiply(table["x"], table["x"]))

    def reading(*columns):
        return RECIPE | {"frames": RECIPE["frames"] | {"columns": columns}}

    pivot = {"transforms": [PIVOT | {"values": ["v", "u"]}]}
    model = ff.fit(reading("left.gyro.u", "acc.v", "left.gyro.v") | pivot, by_sensor(wide(0)))
    plain = ff.fit(reading("y", "x", "z"), squared(wide(0)))
    assert replayed(ff.load(model.to_bytes()), by_sensor(wide(1))) == replayed(plain, squared(wide(1)))
    with pytest.raises(ff.RecipeError, match=r'cannot make "acc\.w"'):
        ff.fit(reading("acc.w") | pivot, by_sensor(wide(0)))


def test_pivot_passes_over_the_words_of_a_sensor_that_nothing_reads():
    rows = [row | {"value": repr(row["value"])} for row in long(wide(1)).to_pylist()]
    mixed = [each for row in rows for each in (row | {"sensor": "lamp", "value": "on"}, row)]
    model, plain = models()
    assert replayed(model, pa.Table.from_pylist(mixed)) == replayed(plain, wide(1))
    stream = model.stream()
    assert stream.conform(mixed)[1] == []
    assert stream.push_row(mixed[0]) == []
    with pytest.raises(ff.DataError, match='"on"'):
        stream.push_row(mixed[0] | {"sensor": " x"})


class Thinned(Transform):
    kind = "thinned"
    changes_rows = True
    columns: tuple[str, ...]

    def apply(self, fitted, rows):
        source = np.flatnonzero(rows.times // 10**9 % 2 == 0)
        return Transformed(rows.numbers[source], source=source)


def test_transforms_chain_and_may_drop_rows():
    def thinned(table):
        return table.filter(table["time"].to_numpy() % 2 == 0)

    model = ff.fit(RECIPE | {"transforms": [PIVOT, Thinned(columns=["x"])]}, long(wide(0)))
    assert replayed(model, long(wide(1))) == replayed(ff.fit(RECIPE, thinned(wide(0))), thinned(wide(1)))


@pytest.mark.parametrize(
    "result",
    [
        lambda rows: rows.numbers[1:],
        lambda rows: Transformed(rows.numbers, source=np.arange(len(rows.numbers))[::-1]),
        lambda rows: Transformed(rows.numbers, source=np.arange(len(rows.numbers)) + 1),
        lambda rows: Transformed(rows.numbers, source=np.arange(len(rows.numbers)), times=rows.times),
        lambda rows: 1 / 0,
    ],
)
def test_a_wrong_result_names_its_transform(result):
    class Spoilt(Thinned):
        def apply(self, fitted, rows):
            return result(rows)

    with pytest.raises(ff.PluginError, match='the transform "thinned"'):
        ff.fit(RECIPE | {"transforms": [Spoilt(columns=["x"])]}, wide(0))


def test_the_checks_catch_state_that_ignores_runs_and_ticks_that_are_taken_for_rows():
    class Shared(Smoothed):
        def apply(self, fitted, rows):
            return super().apply(fitted, rows._replace(run=np.zeros_like(rows.run)))

    class Ticking(Thinned):
        holds_rows = True

        def apply(self, fitted, rows):
            source = np.flatnonzero(rows.times < 2**62)
            return Transformed(np.nan_to_num(rows.numbers[source]), source=source)

    for part, name in ((Shared, "fresh_runs"), (Ticking, "ticks")):
        with pytest.raises(CheckError):
            next(check for check in checks_for(part) if check.name == name)()


class Unpack(Transform):
    """Lines such as "7 2024-05-01T00:00:03 1 0.25" as a key, a time, a label and a reading."""

    kind = "unpack"

    def reads(self, wanted):
        return {"line": "text"}

    def makes(self, wanted):
        return {"key": "text", "time": "text", "label": "text", "x": "numbers"}

    def apply(self, fitted, rows):
        key, time, label, x = zip(*(line.split() for line in rows.text[0].to_pylist()), strict=True)
        return Transformed(np.array(x, float)[:, None], (key, time, label))


UNPACKED = RECIPE | {"input": {"key": "key", "time": "time", "label": "label"}}


def unpacked(seed):
    table = wide(seed)
    times = np.datetime_as_string(np.datetime64("2024-05-01T00:00:00") + table["time"].to_numpy())
    texts = {name: table[name].cast(pa.string()) for name in ("key", "label")}
    return pa.table(texts | {"time": times, "x": table["x"], "y": table["y"]})


def packed(table):
    lines = [f"{row['key']} {row['time']} {row['label']} {row['x']!r}" for row in table.to_pylist()]
    return pa.table({"line": lines, "y": table["y"]})


@pytest.mark.filterwarnings("ignore:.*also in training")
def test_a_transform_may_make_the_key_the_time_and_the_label(tmp_path):
    scale = {"kind": "scale", "by": {"x": 3}}
    model = ff.fit(UNPACKED | {"transforms": [Unpack(), scale]}, packed(unpacked(0)))
    plain = ff.fit(UNPACKED | {"transforms": [scale]}, unpacked(0))
    log, expected = packed(unpacked(1)), replayed(plain, unpacked(1))
    assert set(model.stream().needs) == {"line", "y"}
    assert replayed(model, log) == expected
    log.to_pandas().to_csv(tmp_path / "log.csv", index=False)
    assert replayed(model, tmp_path / "log.csv") == expected
    assert model.evaluate(log).accuracy == plain.evaluate(unpacked(1)).accuracy
    assert np.array_equal(model.score_frames(log), plain.score_frames(unpacked(1)))
    assert model.predict([[[1.0, 0.0]]]) == plain.predict([[[1.0, 0.0]]])
    assert model.explain(log[:30:3]).margin == plain.explain(unpacked(1)[:30:3]).margin

    stream = model.stream(columns={"line": "raw"})
    rows = log.rename_columns(["raw", "y"]).to_pylist()
    found = [decision for row in rows[:300] for decision in stream.push_row(row)]
    stream = model.stream(columns={"line": "raw"}, snapshot=stream.snapshot())
    later = [*stream.push(stream.conform(rows[300:])[0]).to_pylist(), *stream.flush().to_pylist()]
    assert sorted(
        [(each.key, each.start_row, each.label) for each in found]
        + [(each["key"], each["start_row"], each["label"]) for each in later]
    ) == sorted((each["key"], each["start_row"], each["label"]) for each in expected)


def test_a_transform_that_makes_the_key_comes_first():
    with pytest.raises(ff.RecipeError, match=r'makes "key" for \[input\], so it must come before "scale"'):
        ff.Recipe.read(UNPACKED | {"transforms": [{"kind": "scale", "by": {"y": 3}}, Unpack()]})


class Doubles(Transform):
    kind = "doubles"

    def apply(self, fitted, rows):
        return 2 * rows.numbers


class DoublesOne(Doubles):
    column: str


def test_a_transform_names_its_columns_as_frames_do():
    one = ff.fit(RECIPE | {"transforms": [DoublesOne(column="x")]}, wide(0))
    scaled = ff.fit(RECIPE | {"transforms": [{"kind": "scale", "by": {"x": 2}}]}, wide(0))
    assert replayed(one, wide(1)) == replayed(scaled, wide(1))
    with pytest.raises(ff.PluginError, match=r'"doubles": `reads` must be written.*"columns" or "column"'):
        ff.fit(RECIPE | {"transforms": [Doubles()]}, wide(0))


def test_a_missing_column_is_traced_to_the_part_that_names_it():
    with pytest.raises(ff.DataError, match='no column "xx", which the transform "scale" names'):
        ff.fit(RECIPE | {"transforms": [{"kind": "scale", "by": {"xx": 2}}]}, wide(0))
    with pytest.raises(ff.DataError, match='no column "y", which frames names'):
        ff.fit(RECIPE | {"transforms": [{"kind": "scale", "by": {"x": 2}}]}, wide(0).drop_columns("y"))
    with pytest.raises(ff.DataError, match=f'no column "line", which the transform "{Unpack.kind}" names'):
        ff.fit(UNPACKED | {"transforms": [Unpack()]}, unpacked(0))


def test_built_in_transforms_need_no_python_step():
    transforms = [PIVOT, {"kind": "resample", "rate": 1}, {"kind": "filter", "low_pass": 0.2}]
    model = ff.fit(RECIPE | {"input": INPUT | {"keep": []}}, wide(0))
    adapted, plain = (model.stream(transforms=each)._ingest.steps.python_steps for each in (transforms, None))
    assert set(adapted) == set(plain)


def exit_code(arguments):
    with pytest.raises(SystemExit) as stopped:
        main(arguments)
    return stopped.value.code


@pytest.mark.filterwarnings("ignore:.*also in training")
def test_commands_take_transforms_and_a_checkpoint_refuses_others(tmp_path, capsys):
    model, log, output = (str(tmp_path / name) for name in ("model.ffm", "long.parquet", "out.parquet"))
    models()[1].save(model)
    pq.write_table(long(wide(1)), log)
    (tmp_path / "pivot.toml").write_text('[[transforms]]\nkind = "pivot"\nnames = "sensor"\nvalues = "value"\n')
    pivot = ["--transforms", str(tmp_path / "pivot.toml")]
    replay = ["replay", model, log, "-o", output, "--checkpoint", str(tmp_path / "state"), *pivot]
    assert not exit_code(replay)
    assert not exit_code(replay)
    assert by_key(pq.read_table(output).select(["key", "label"]).to_batches()) == [
        {"key": each["key"], "label": each["label"]} for each in replayed(models()[1], wide(1))
    ]
    assert exit_code([*replay, "--transforms", '{kind = "scale", by = {x = 2}}'])
    assert "another list of transforms" in " ".join(capsys.readouterr().err.split())
    assert not exit_code(["evaluate", model, log, "--json", *pivot])
    assert json.loads(capsys.readouterr().out)["accuracy"] == models()[1].evaluate(wide(1)).to_dict()["accuracy"]
    assert not exit_code(["compare", model, model, log, "--json", *pivot])
    assert json.loads(capsys.readouterr().out)["agreement"] == 1


def test_a_model_that_resamples_takes_bursts_of_each_channel_and_plain_arrays():
    given = {"key": "key", "time": "time", "time_unit": "s", "label": "label"}
    recipe = RECIPE | {"transforms": [{"kind": "resample", "rate": 1}], "window": {"kind": "sliding", "size": 6}}
    rows = wide(0).filter(pc.field("time") < 90).sort_by("key").to_pylist()
    bursts = [
        {name: rows[at][name] for name in ("key", "time", "label")}
        | {"x": None, "y": None, channel: [row[channel] for row in rows[at : at + 5]]}
        for at in range(0, len(rows), 5)
        for channel in "xy"
    ]
    plain = ff.fit(recipe | {"input": given}, rows)
    model = ff.fit(recipe | {"input": given | {"burst": True, "sample_rate": 1}}, bursts)
    assert replayed(model, bursts) == replayed(plain, rows)
    assert plain.predict([np.zeros((9, 2)), np.ones((9, 2))]) == [0, 1]
