from collections import Counter
from functools import cache
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pyarrow as pa
import pytest
from scripted import log_of, scripted
from walks import fitted, walk

from framefold.testing.samples import sensor_model

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
TRAINING = walk(30, 240).drop_columns("claim")


@cache
def model():
    return fitted(log=TRAINING, rules=[{"kind": "confidence", "least": 0.7}])


def changed(log, **columns):
    return pa.table({name: columns.get(name, log[name]) for name in log.column_names})


def troubled():
    """Key 1 has no y from its 30th row on, key 2 has other units, and key 3 has no readings at all."""
    log = walk(5, 120, seed=4)
    key, x, y = (log[name].to_numpy() for name in ("key", "x", "y"))
    y = np.where((key == 1) & (log["time"].to_numpy() > 30), np.nan, y)
    factor = np.select([key == 2, key == 3], [1000.0, np.nan], 1.0)
    return changed(log, x=x * factor, y=y * factor).sort_by("time")


def test_decisions_are_counted_by_label_reason_and_confidence():
    stream = model().stream()
    decisions = stream.push(troubled()).to_pylist()
    stream.peek(0)
    stats, sure = stream.stats, [each["confidence"] for each in decisions if each["label"]]
    assert stats.labels == Counter(each["label"] for each in decisions if each["label"])
    assert stats.reasons == Counter(each["reason"] for each in decisions if each["reason"])
    assert len(stats.reasons) >= 3
    assert stats.confidence.mean == pytest.approx(np.mean(sure), abs=1e-6)
    assert list(stats.confidence.counts) == np.histogram(sure, 20, (0, 1))[0].tolist()


def test_faulty_keys_are_named_while_they_are_faulty():
    stream = model().stream()
    stream.push(troubled())
    faulty = stream.stats.faulty_keys
    assert faulty == {"missing": (2, ("1", "3")), "no_evidence": (1, ("3",)), "wrong_scale": (1, ("2",))}
    stream.push(walk(3, 120, seed=6, start=120))
    stream.close(3)
    assert stream.stats.faulty_keys == {}
    faults = [(each.key, each.cause, each.column, each.times) for each in stream.stats.key_faults]
    assert faults == [("1", "missing", "y", 1), ("3", "missing", "x", 1), ("3", "missing", "y", 1)]


def test_readings_that_are_missing_now_and_then_or_were_in_training_are_no_fault():
    log, rows = walk(1, 600), np.arange(len(TRAINING))
    stream = model().stream()
    stream.push(changed(log, y=np.where(rows[:600] % 10, np.nan, log["y"])))
    sparse = fitted(log=changed(TRAINING, y=np.where(rows % 30, np.nan, TRAINING["y"]))).stream()
    sparse.push(changed(log, y=np.where(rows[:600] % 30, np.nan, log["y"])))
    assert stream.stats.key_faults == sparse.stats.key_faults == ()


def test_a_key_is_named_though_resampling_makes_nothing_of_its_rows():
    resampling = fitted(parts={"transforms": [{"kind": "resample", "rate": 1}]})
    log, stream = troubled(), resampling.stream()
    assert 3 not in stream.push(log)["key"].to_pylist()
    assert "key '3': 10 rows in a row have no reading at all" in str(stream.stats.key_faults[-1])
    stream = resampling.stream(snapshot=stream.snapshot())
    assert stream.stats.faulty_keys["missing"].names == ("1", "3")
    stream.push(walk(5, 30, start=120))
    assert "missing" not in stream.stats.faulty_keys


def test_the_stats_are_the_same_however_the_rows_come():
    log, whole = troubled(), model().stream(workers=2)
    whole.push(log)
    stream = model().stream()
    for batch in log.to_batches(97):
        for row in batch[:40].to_pylist():
            stream.push_row(row)
        stream.push(batch[40:])
        stream = model().stream(snapshot=stream.snapshot())
    assert vars(stream.stats) | {"input_faults": ()} == vars(whole.stats) | {"input_faults": ()}


def test_drift_is_in_deviations_of_training_and_follows_recent_rows():
    stream, usual = model().stream(), walk(100, 240, seed=1).sort_by("time")
    stream.push(changed(usual, x=np.where(np.arange(len(usual)) % 3000, usual["x"], 1e300)))
    assert stream.stats.drift == {name: pytest.approx((0, 1), abs=0.25) for name in "xy"}
    later, x, y = walk(100, 240, seed=2, start=240).sort_by("time"), TRAINING["x"].to_numpy(), TRAINING["y"].to_numpy()
    moved = {"x": later["x"].to_numpy() + 2 * x.std(), "y": (later["y"].to_numpy() - y.mean()) / 2 + y.mean()}
    stream.push(changed(later, **moved))
    assert stream.stats.drift == {"x": pytest.approx((2, 1), abs=0.25), "y": pytest.approx((0, 0.5), abs=0.15)}


def test_an_update_moves_what_drift_is_measured_against():
    shifted = changed(TRAINING, x=TRAINING["x"].to_numpy() + 3)
    stream = model().update(shifted).stream()
    stream.push(shifted.sort_by("time"))
    deviation = np.r_[TRAINING["x"], shifted["x"]].std()
    assert stream.stats.drift["x"].shift == pytest.approx(1.5 / deviation, abs=0.15)


def test_alarms_are_counted_as_they_are_raised_even_if_their_stretch_is_held_back():
    stream = scripted(siren=True).stream(decision={"changes": True})
    stream.push(pa.concat_tables([log_of("aAAaBB"), log_of("AAa", key="other")]))
    assert (stream.stats.alarms, stream.stats.faulty_keys) == (3, {"alarm": (1, ("k",))})


@pytest.mark.parametrize("way", ["conform", "push", "push_row"])
def test_a_key_that_misspells_a_field_is_named_at_its_first_row(way):

    good = {"pump": "a", "second": 0, "vibration": 0.5, "noise": 0.1, "firmware": 3}
    bad = {"pump": "b", "second": 0, "vibraton": 0.5, "noise": 0.1}
    stream = sensor_model().stream(on_rejected=lambda _: None)
    for rows in [good, bad] if way == "push_row" else [[good, bad]]:
        getattr(stream, way)(rows)
    [fault] = stream.stats.key_faults
    assert fault.key == "b" and '"vibraton"' in str(fault) and '"vibration"' in str(fault)


def test_prometheus_gets_few_series_for_many_faulty_keys():
    parser = pytest.importorskip("prometheus_client.parser", reason="the extra metrics is not installed")
    from framefold.connectors.serving.metrics import exposed

    log, stream = walk(1000, 12), model().stream()
    names = [f'"{key}"\n\\' for key in log["key"].to_pylist()]
    stream.push(changed(log, key=names, y=np.full(len(log), np.nan)))
    stats = stream.stats
    service = dict.fromkeys(
        ["messages", "lost_messages", "repeated_rows", "waiting_rows", "waiting_messages", "connected"], 0
    )
    with exposed(0, lambda: vars(stats) | service | {"dead_letters": {}}) as port:
        page = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = [sample for family in parser.text_string_to_metric_families(page) for sample in family.samples]
    found = {(each.name.removeprefix("framefold_"), *each.labels.values()): each.value for each in samples}
    assert len(found) == len(samples) < 200
    assert found["faulty_keys", "missing"] == 1000 and found["faulty_key", "missing", names[0]] == 1
    assert found["labels_total", "b"] == stats.labels["b"] > 0
    assert found["confidence_count",] == sum(stats.labels.values())
    assert found["drift_shift", "x"] == stats.drift["x"].shift


def test_a_silent_key_is_named_until_its_next_row_and_keeps_its_window():
    log, stream = walk(3, 120, seed=4).sort_by("time"), model().stream()
    decisions = stream.push(log[:150]).to_pylist()
    mark = stream.stats.rows
    decisions += stream.push(log[150:151]).to_pylist()
    stream.mark_silent(mark)
    assert stream.stats.faulty_keys["silent"] == (2, ("1", "2"))
    decisions += stream.push(log[151:]).to_pylist()
    assert "silent" not in stream.stats.faulty_keys
    assert decisions == model().stream().push(log).to_pylist()
