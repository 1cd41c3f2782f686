"""Labels that are spelt in several ways, and tables of intervals."""

import json
import warnings
from datetime import datetime

import pytest

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
RECIPE = {"frames": {"kind": "numeric", "columns": ["x"]}, "window": "row", "decision": {"calibrate": False}}
LABELLED = RECIPE | {"input": {"label": "y"}}
X = [0.0, 1.0, 8.0, 9.0]


@pytest.mark.parametrize("trained", [["0", "0.0", "1", "1.00"], ["0.0", "0", "1.0", "1"], [0, 0, 1, 1]])
@pytest.mark.parametrize("tested", [["0.0", None, "1.0", "1"], [0, 0, 1, 1], [0.0, float("nan"), 1.0, 1.0]])
def test_a_whole_number_is_one_class_however_it_is_written(trained, tested):
    model = ff.fit(LABELLED, {"x": X, "y": trained})
    assert model.classes == [trained[0], trained[2]]
    assert model.evaluate({"x": X, "y": tested}).accuracy == 1
    assert model.update({"x": X, "y": tested}).classes == model.classes


def test_other_numbers_stay_apart_and_truths_do_not():
    assert len(ff.fit(LABELLED, {"x": X, "y": ["1.1", "1.10", "01", "1"]}).classes) == 4
    model = ff.fit(LABELLED, {"x": X, "y": ["False", "FALSE", "True", "true"]})
    assert model.evaluate({"x": X, "y": [False, False, True, True]}).accuracy == 1


def test_labels_that_differ_in_case_need_a_setting():
    log = {"x": X, "y": ["idle", "idle", "busy", "Busy"]}
    with pytest.raises(ff.DataError, match=r'"busy" and "Busy".*log\.label_case'):
        ff.fit(LABELLED, log)
    assert ff.fit(LABELLED | {"log": {"label_case": "ignored"}}, log).classes == ["busy", "idle"]
    assert ff.fit(LABELLED | {"log": {"label_case": "matters"}}, log).classes == ["Busy", "busy", "idle"]
    with pytest.raises(ff.DataError, match='"busy" and "BUSY"'):
        ff.fit(LABELLED, log | {"y": ["idle", "idle", "busy", "busy"]}).evaluate({"x": [9.0], "y": ["BUSY"]})


@pytest.mark.parametrize(
    ("key", "label", "message"),
    [("02", "idle", 'row 3: the key "02".*which has "2"'), ("9", "new", 'the key "9".*class would not be learnt')],
)
def test_intervals_of_an_unmatched_key_do_not_vanish(key, label, message):
    labels = {"key": ["10", "10", key], "from": [0, 1, 0], "to": [1, 2, 2], "label": ["idle", "busy", label]}
    with pytest.raises(ff.DataError, match=message):
        ff.fit(RECIPE | {"input": {"key": "k"}}, {"k": [10, 10, 2, 2], "x": X}, labels=labels)


def test_local_times_in_labels_are_not_silently_taken_as_utc():
    log = {"t": [f"2026-01-05T{hour:02}:30:00+01:00" for hour in range(9, 13)], "x": X}
    edges = [f"2026-01-05 {hour:02}:00" for hour in (9, 11, 13)]
    local = {"from": edges[:2], "to": edges[1:], "label": ["low", "high"]}
    recipe = RECIPE | {"input": {"time": "t"}}
    with pytest.warns(ff.FramefoldWarning, match="taken as UTC.* log.timezone"):
        ff.fit(recipe, log, labels=local)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*taken as UTC")
        model = ff.fit(recipe | {"log": {"timezone": "Europe/Paris"}}, log, labels=local)
        ff.fit(recipe, log, labels=local | {edge: [f"{each}+01:00" for each in local[edge]] for edge in ("from", "to")})
        ff.fit(recipe, log | {"t": [each.removesuffix("+01:00") for each in log["t"]]}, labels=local)
    assert model.predict([[x] for x in X]) == ["low", "low", "high", "high"]


def test_a_label_table_shares_the_spelling_and_zone_of_its_log_but_not_its_layout(tmp_path):
    rows = "".join(f"03/04/2026 {hour}:30;{x}\n" for hour, x in zip(range(9, 13), X, strict=True))
    (tmp_path / "log.csv").write_text(f"t;x\nbench 2;\nt;x\n{rows}14/04/2026 9:00;5\n")
    (tmp_path / "labels.csv").write_text(
        "from,to,label\n03/04/2026 9:00,03/04/2026 11:00,low\n03/04/2026 11:00,03/04/2026 13:00,high\n"
    )
    recipe = RECIPE | {"input": {"time": "t"}, "log": {"timezone": "Europe/Paris", "skip": 2, "delimiter": ";"}}
    hours = [datetime(2026, 4, 3, hour) for hour in (9, 11, 13)]
    dicts = [{"from": hours[i], "to": str(hours[i + 1]), "label": label} for i, label in enumerate(["low", "high"])]
    for labels in (tmp_path / "labels.csv", dicts):
        assert ff.fit(recipe, tmp_path / "log.csv", labels=labels).predict([[x] for x in X]) == [
            "low",
            "low",
            "high",
            "high",
        ]


def region(start, end, label):
    return {"start": start, "end": end, "instant": False, "timeserieslabels": [label]}


REGIONS = [region(0, 2000, "idle"), region(2000, 4000, "busy")]
WRONG = [{"result": [{"value": region(0, 4000, "other")}]}]
TASK = {
    "data": {"csv": "/data/upload/1/0a1b2c3d-log.csv"},
    "annotations": [{"result": [{"value": each} for each in REGIONS]}, WRONG[0] | {"was_cancelled": True}],
    "predictions": WRONG,
}
TABLES = {
    "audacity.txt": "0.000000\t2.000000\tidle\n\\\t100.0\t900.0\n2.000000\t4.000000\tbusy\n3.5\t3.5\tclick\n",
    "prefixed.csv": "label,label_start,label_end\nidle,0,2000\nbusy,2000,4000\n",
    "units.tsv": "Begin Time (s)\tEnd Time (s)\tAnnotation\n0\t2\tidle\n2\t4\tbusy\n",
    "durations.tsv": "onset\tduration\ttrial_type\n0\t2000\tidle\n2000\t2000\tbusy\n",
    "studio.json": json.dumps([TASK]),
    "studio-min.json": json.dumps([{"csv": "log.csv", "label": REGIONS}], indent=2),
    "studio.csv": 'csv,id,label\nlog.csv,1,"{}"\n'.format(json.dumps(REGIONS).replace('"', '""')),
}


@pytest.mark.parametrize("key", [(), "recording"])
@pytest.mark.parametrize("name", TABLES)
def test_label_tables_of_other_tools(name, key, tmp_path):
    (tmp_path / "log.csv").write_text("".join(f"{1000 * n},{x}\n" for n, x in enumerate(X)))
    (tmp_path / name).write_text(TABLES[name])
    recipe = RECIPE | {"input": {"key": key, "time": "t", "time_unit": "ms"}, "log": {"columns": ["t", "x"]}}
    model = ff.fit(recipe, tmp_path / "log.csv", labels=tmp_path / name)
    assert model.classes == ["busy", "idle"]
    assert model.predict([[x] for x in X]) == ["idle", "idle", "busy", "busy"]


def test_a_table_with_no_keys_is_refused_for_a_log_of_several():
    labels = {"from": [0, 1], "to": [1, 2], "label": ["idle", "busy"]}
    with pytest.raises(ff.DataError, match='no column "k"'):
        ff.fit(RECIPE | {"input": {"key": "k"}}, {"k": [1, 1, 2, 2], "x": X}, labels=labels)
