"""What a service asks of a stream beyond pushing."""

import random
from datetime import datetime

import pyarrow as pa
import pytest
from fleet_rows import fleet

import framefold as ff

ODD = [None, 7, -1.5, True, "7", "", "x", 2**70, [1, 2], ["a"], [], [None], [[1]], {"a": 1}, {}, b"\xff", 1e300]
ODD += ["2026-03-04T10:00:00", "2026-03-04T10:00:00+02:00", "2026-03-04 10:00:00.123456789", [1.5, "2"], "\ud800"]


@pytest.fixture(scope="module")
def wide():
    log = fleet(2, 60).to_pydict()
    log |= {"v": [[x, 1.0] for x in log["y"]], "words": [[label] for label in log["label"]], "end": [False] * 120}
    log |= {"note": log["label"], "count": log["serial"], "tags": log["words"]}
    branches = [
        {"frames": {"kind": "numeric", "columns": ["x", "v"]}},
        {"frames": {"kind": "tokens", "column": "words"}},
    ]
    given = {"key": "device", "time": "time", "time_unit": "s", "serial": "serial", "end": "end", "label": "label"}
    recipe = {"input": given | {"keep": ["note", "count", "tags"]}, "decision": {"calibrate": False}}
    return ff.fit(recipe | {"branches": branches}, log), pa.table(log).drop_columns(["y", "label"])


def test_a_row_fares_the_same_whatever_its_neighbours(wide):
    model, log = wide
    chance, rejected = random.Random(0), []
    rows = [log.to_pylist()[0] | {name: odd} for name in log.column_names for odd in ODD] + [None, 5]
    chance.shuffle(rows)
    stream = model.stream(on_rejected=rejected.append)
    together, unfit = stream.conform(rows)
    alone = [stream.conform([row]) for row in rows]
    assert str(together.to_pylist()) == str(pa.concat_batches([batch for batch, _ in alone]).to_pylist())
    assert [each.row for each in unfit] == [place for place, (_, faults) in enumerate(alone) if faults]
    assert 50 < len(unfit) < len(rows) - 50
    stream.push(together)
    assert stream.stats.rows + len(unfit) == len(rows)


def test_conformed_rows_give_the_same_decisions(wide):
    model, log = wide
    respelt = [
        row | {"time": (row["time"] - datetime(1970, 1, 1)).total_seconds(), "words": row["words"][0], "end": 0}
        if place % 3
        else row | {"time": row["time"].isoformat(), "x": repr(row["x"]), "serial": float(row["serial"])}
        for place, row in enumerate(log.to_pylist())
    ]
    for rows in (log, respelt):
        batch, unfit = model.stream().conform(rows)
        assert not unfit
        assert model.replay(batch).read_all().to_pylist() == model.replay(log).read_all().to_pylist()


def test_close_idle_closes_just_the_keys_not_heard_since(model):
    rows, stream = fleet(3, 5), model.stream()
    stream.push(rows[:12])
    mark = stream.stats.rows
    stream.push(rows[13:14])
    stream = model.stream(snapshot=stream.snapshot())
    assert stream.close_idle(0).num_rows == 0
    assert stream.close_idle(mark)["key"].to_pylist() == ["d0", "d2"]
    assert stream.flush()["key"].to_pylist() == ["d1"]


@pytest.mark.parametrize(("start", "stop"), [(0, 30), (9, 40)])
def test_a_slice_of_a_column_of_structs_gives_only_its_own_rows(model, start, stop):
    rows = fleet(3, 24)
    structs, expected = rows.to_struct_array()[start:stop], model.stream().push(rows[start:stop])
    assert model.stream().push(structs).equals(expected)
    assert model.stream().conform(structs)[0]["x"].to_pylist() == rows["x"][start:stop].to_pylist()
