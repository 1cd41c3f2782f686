"""The rule `alarm`: its score, its budget, its hysteresis and its memory."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from plant import COLUMNS, alarms_of, log_of, noise, recipe, separate

import framefold as ff


@cache
def fitted(frames="numeric", **settings):
    return ff.fit(recipe(frames, **settings), log_of(noise(60_000, 0)))


def column(model, log, name, **options):
    return model.replay(log, **options).read_all()[name].to_numpy(zero_copy_only=False)


@pytest.mark.parametrize("frames", [None, "numeric", "residuals"])
def test_anomaly_is_on_one_scale_and_a_share_is_met(frames):
    decisions = fitted(frames, false_alarms=0.02).replay(log_of(noise(300_000, 1))).read_all()
    anomaly = decisions["anomaly"].to_numpy()
    assert [(anomaly > tens).mean() for tens in (1, 2)] == pytest.approx([0.1, 0.01], rel=0.3)
    assert 0.01 < decisions["alarm"].to_numpy().mean() < 0.04


@pytest.mark.parametrize("hop", [10, 1])
def test_a_rate_is_met_on_correlated_heavy_tailed_noise_however_windows_overlap(hop):
    model = ff.fit(recipe(hop=hop, false_alarms="1/h"), log_of(noise(72_000, 0, 0.9, 3)))
    assert 50 < separate(alarms_of(model, log_of(noise(360_000, 1, 0.9, 3)))) < 200


def test_a_budget_that_the_data_cannot_show_is_refused_with_what_it_would_take():
    hours = log_of(noise(7200, 0))
    with pytest.raises(ff.DataError, match=r'takes about 6 days .* there are 2 hours.*allow "3/h"'):
        ff.fit(recipe(false_alarms="1/d"), hours)
    with pytest.raises(ff.DataError, match=r"1e-05 takes about 1\d,\d\d\d healthy windows"):
        ff.fit(recipe(false_alarms=1e-5), hours)
    ff.fit(recipe(false_alarms="3/h"), hours)


@pytest.mark.parametrize("budget", [0, 0.5, True, "1", "0/d", "1/0d", "1/fortnight", "one/d", [1]])
def test_a_budget_must_be_a_rate_or_a_share(budget):
    with pytest.raises(ff.RecipeError, match="false_alarms"):
        ff.Recipe.read(recipe(false_alarms=budget))


def test_a_rate_needs_a_time():
    with pytest.raises(ff.RecipeError, match="time"):
        ff.Recipe.read(recipe(false_alarms="1/d") | {"input": {"key": "key"}})


def test_a_stream_may_set_another_budget():
    model, log = fitted(false_alarms=0.02), log_of(noise(100_000, 1))
    assert 14 <= separate(alarms_of(model, log, decision={"alarm": {"false_alarms": "1/h"}})) <= 56
    with pytest.raises(ff.DataError, match="42 days"):
        model.stream(decision={"alarm": {"false_alarms": "1/week"}})


@pytest.mark.parametrize("frames", [None, "numeric"])
def test_a_fault_that_worsens_is_one_alarm_which_ends_with_it(frames):
    readings = noise(3000, 3)
    readings[1000:2000, 2] += np.linspace(0, 8, 1000)
    alarms = alarms_of(fitted(frames, false_alarms="10/d"), log_of(readings))
    assert separate(alarms) == 1
    assert alarms[170:200].all()
    assert not alarms[:100].any()
    assert not alarms[215:].any()


def test_input_that_is_withheld_alarms_though_it_scores_well():
    readings = noise(3000, 2)
    readings[1000:2000, 2] = 0
    decisions = pa.table(fitted(None, false_alarms="10/d").stream().push(log_of(readings)))
    dead = decisions["reason"].to_numpy() == "dead_sensor"
    assert dead.sum() > 90
    assert decisions["alarm"].to_numpy()[dead].all()
    assert separate(decisions["alarm"].to_numpy()) == 1


@pytest.mark.parametrize("frames", [None, "numeric", "residuals"])
def test_one_wild_reading_is_no_alarm_and_a_silence_ends_none(frames):
    readings = noise(1500, 2)
    readings[205, 0] = 1e30
    readings[500:, 2] *= 6
    readings[1000:1200] = np.nan
    decisions = fitted(frames, false_alarms="10/d").replay(log_of(readings)).read_all()
    alarms = decisions["alarm"].to_numpy()
    assert not alarms[:50].any()
    assert alarms[55:].all()
    assert decisions["anomaly"][101:104].null_count == 3


def test_a_column_that_is_briefly_missing_neither_alarms_nor_blinds_the_others():
    readings = noise(20_000, 2)
    readings[np.arange(20_000) % 40 < 30, 0] = np.nan
    readings[19_000:, 2] += 5
    alarms = alarms_of(fitted(false_alarms=0.02), log_of(readings))
    assert alarms[:1900].mean() < 0.03
    assert alarms[1901:].all()


def test_a_column_that_never_changed_alarms_when_it_does():
    training, later = noise(5000, 0), noise(2000, 1)
    training[:, 0] = later[:, 0] = 0.1
    later[1000:, 0] = 0.2
    alarms = alarms_of(ff.fit(recipe(), log_of(training)), log_of(later))
    assert alarms[:100].mean() < 0.1
    assert alarms[100:].all()


def snapshots(count, seed, fault=0.0, key="m"):
    """Twenty rows every ten minutes, the last of which has an `end` flag."""
    readings = noise(20 * count, seed, 0.0)
    readings[:, 2] += np.repeat(np.broadcast_to(fault, count), 20)
    seconds = np.repeat(600 * np.arange(count), 20) + np.tile(np.arange(20), count)
    return log_of(readings, key, seconds, end=np.tile(np.arange(20) == 19, count))


@cache
def on_snapshots(end, **settings):
    given = {"input": {"key": "key", "time": "time", "end": end}, "window": {"kind": "session", "gap": "1m"}}
    return ff.fit(recipe(**settings) | given, snapshots(2000, 0))


WAVERING = np.r_[np.tile([2.0, 0.4], 10), np.zeros(20)]


@pytest.mark.parametrize("end", [None, "end"])
def test_an_alarm_carries_across_runs_however_they_are_pushed(end):
    model, log = on_snapshots(end, false_alarms="1/d"), snapshots(40, 1, WAVERING)
    expected = alarms_of(model, log)
    assert expected[:20].all()
    assert not expected[-5:].any()
    assert separate(alarms_of(on_snapshots(end, false_alarms="1/d", carry=False), log)[:20]) == 10

    stream, decisions = model.stream(), []
    for first in range(0, len(log), 20):
        decisions += stream.push(log.slice(first, 20)).to_pylist()
        decisions += stream.advance(log["time"][first].as_py() + np.timedelta64(5, "m").item()).to_pylist()
        stream = model.stream(snapshot=stream.snapshot())
    assert [each["alarm"] for each in decisions] == expected.tolist()
    assert stream.stats.keys == 1
    stream.close("m")
    assert stream.stats.keys == 0


def test_a_rate_counts_the_time_between_snapshots():
    assert 20 <= separate(alarms_of(on_snapshots(None, false_alarms="1/d"), snapshots(40 * 144, 1))) <= 80


def test_one_keys_alarm_does_not_pass_to_another():
    log = pa.concat_tables([snapshots(10, 1, 3.0, "faulty"), snapshots(10, 2, 0.0, "sound")]).sort_by("time")
    decisions = on_snapshots(None, false_alarms="1/d").replay(log).read_all().to_pylist()
    assert {(each["key"], each["alarm"]) for each in decisions} == {("faulty", True), ("sound", False)}


def at_speeds(speeds, seed, reads_as=None):
    """A hundred rows at each speed. Level and noise follow the speed, or that which the machine `reads_as`."""
    speed, felt = (np.repeat(np.asarray(each, float), 100) for each in (speeds, reads_as or speeds))
    return log_of(noise(len(speed), seed) * felt[:, None] / 1000 + (felt[:, None] / 300) ** 2, speed=speed)


def test_what_is_normal_depends_on_the_operating_columns():
    speeds = np.random.default_rng(0).choice([900, 1500, 1800], 1000).tolist()
    training = at_speeds(speeds[:500], 0)
    model = ff.fit(recipe(None, operating="speed"), training)
    assert alarms_of(model, at_speeds(speeds[500:], 1)).mean() < 0.02
    assert alarms_of(model, at_speeds([1500] * 100, 1)).mean() < 0.04  # steady for longer than ever in training
    too_rough = at_speeds([900] * 5, 2, reads_as=[1500] * 5)
    assert alarms_of(model, too_rough).all()
    assert alarms_of(ff.fit(recipe(None), training), too_rough).mean() < 0.1


def fleet(keys, seed, fault=0.0):
    logs = []
    for key in range(keys):
        readings = noise(2000, 100 * seed + key) + np.random.default_rng([seed, key]).uniform(-10, 10, 3)
        readings[1500:, 2] += fault
        logs.append(log_of(readings, f"m{key}"))
    return pa.concat_tables(logs)


@pytest.mark.parametrize("baseline", [50, "500s"])
def test_each_key_learns_its_own_normal(baseline):
    model, faulty = ff.fit(recipe(baseline=baseline), fleet(20, 0)), fleet(20, 1, 4.0)
    alarms = alarms_of(model, faulty).reshape(20, 200)
    assert np.isnan(column(model, faulty, "anomaly").reshape(20, 200)).sum(axis=1).tolist() == [50] * 20
    assert alarms[:, :150].mean() < 0.02
    assert alarms[:, 152:].mean() > 0.98
    assert alarms_of(ff.fit(recipe(), fleet(20, 0)), faulty).reshape(20, 200)[:, 152:].mean() < 0.2


def labelled(seed, names=("healthy", "hot")):
    readings, label = noise(40_000, seed), np.arange(40_000) // 1000 % 4 == 3
    readings[label, 0] += 5
    return log_of(readings, label=np.array(names)[label.astype(int)])


@pytest.mark.parametrize("parts", [{"scorer": "gaussian"}, {"accumulator": "mean"}, {"accumulator": "moments"}])
def test_beside_a_classifier_known_and_new_faults_alarm(parts):
    tables = recipe(None) | parts | {"input": {"key": "key", "time": "time", "label": "label"}}
    model, later = ff.fit(tables, labelled(0)), labelled(1)
    decisions, truth = model.replay(later).read_all(), later["label"].to_numpy()[::10]
    assert (decisions["label"].to_numpy() == truth).mean() > 0.97
    assert decisions["alarm"].to_numpy()[truth == "hot"].mean() > 0.98
    assert decisions["alarm"].to_numpy()[np.arange(4000) // 100 % 4 == 1].mean() < 0.03
    assert alarms_of(model, log_of(noise(500, 2) - [0, 0, 5])).all()
    assert "vector" not in decisions.column_names


def test_classes_are_all_healthy_unless_some_are_named_so():
    given = {"input": {"key": "key", "time": "time", "label": "label"}}
    training, hot = labelled(0, ("slow", "fast")), log_of(noise(2000, 2) + np.array([5, 0, 0]))
    assert alarms_of(ff.fit(recipe(None) | given, training), hot).mean() < 0.1
    model = ff.fit(recipe(None, healthy="slow") | given, training)
    assert alarms_of(model, hot).all()
    with pytest.raises(ff.DataError, match='Did you mean "slow"'):
        ff.fit(recipe(None, healthy="sloww") | given, training)
    with pytest.warns(ff.FramefoldWarning, match="stale"):
        updated = model.update(log_of(noise(2000, 3) - 5, label=["cold"] * 2000))
    assert alarms_of(updated, log_of(noise(200, 4) - 5)).all()
    assert alarms_of(updated, log_of(noise(5000, 4))).mean() < 0.05


def lines(count, seed):
    kinds = np.random.default_rng(seed).zipf(2.0, count)
    return pa.table({"event": ["e" + "".join(chr(97 + int(digit)) for digit in str(kind)) for kind in kinds]})


def test_lines_are_judged_alone_and_an_unseen_one_is_strangest():
    tables = {"frames": {"kind": "tokens", "column": "event"}, "window": "row"}
    model = ff.fit(tables | {"decision": {"rules": [{"kind": "alarm", "false_alarms": 0.02}]}}, lines(20_000, 0))
    assert 0.01 < alarms_of(model, lines(20_000, 1)).mean() < 0.03
    assert alarms_of(model, pa.table({"event": ["eb", "never", "eb"]})).tolist() == [False, True, False]
    common, rare, unseen = model.decide([["eb"], ["ej"], ["never"]])
    assert common.anomaly < rare.anomaly < unseen.anomaly


def test_a_loaded_model_with_every_setting_decides_alike_row_by_row():
    log = fleet(6, 0).append_column("speed", pa.array(np.arange(12_000) // 300 % 3 * 1.0))
    model = ff.fit(recipe("residuals", hop=5, operating="speed", baseline=20, clear_after="1m"), log)
    rows = log.slice(1700, 800)
    stream = ff.load(model.to_bytes()).stream()
    singly = [(each.anomaly, each.alarm) for row in rows.to_pylist() for each in stream.push_row(row)]
    batch = model.stream().push(rows)
    assert singly == list(zip(batch["anomaly"].to_pylist(), batch["alarm"].to_pylist(), strict=True))
    assert ff.fit(model.recipe, log).recipe == model.recipe


def test_operating_columns_alone_watch_nothing():
    with pytest.raises(ff.RecipeError, match="nothing is watched"):
        ff.fit(recipe(operating=COLUMNS), log_of(noise(100, 0)))


def test_windows_that_all_tie_raise_no_alarm_until_one_differs():
    model = ff.fit(recipe(), log_of(np.ones((2000, 3))))
    assert alarms_of(model, log_of(np.repeat([[1.0] * 3, [1.1] * 3], 20, axis=0))).tolist() == [0, 0, 1, 1]


def test_a_fault_in_training_is_pointed_out_and_not_learnt():
    training, later = noise(50_000, 0), noise(1000, 1)
    training[20_000:21_500, 2] += 6
    later[500:, 2] += 5
    with pytest.warns(ff.FramefoldWarning, match=r"15\d training windows, the first at 1970-01-01T05:33:20"):
        model = ff.fit(recipe(false_alarms="1/h"), log_of(training))
    assert alarms_of(model, log_of(later))[50:].all()


def test_a_list_of_faults_alone_is_not_taken_for_what_is_normal():
    log, faults = log_of(noise(8000, 0)), [{"key": "m", "from": "1970-01-01", "to": "1970-01-01T00:10", "label": "hot"}]
    with pytest.raises(ff.DataError, match='those such as "hot" are faults'):
        ff.fit(recipe(None), log, labels=faults)
    with pytest.raises(ff.RecipeError, match="cannot tell classes apart"):
        fitted().update(log, labels=faults)


def test_a_peek_changes_no_alarm_and_another_window_is_warned_of():
    stream = on_snapshots(None, false_alarms="1/d").stream()
    stream.push(snapshots(1, 1, 3.0))
    before = stream.snapshot()
    assert stream.peek("m").alarm
    assert stream.snapshot() == before
    with pytest.warns(ff.FramefoldWarning, match="learnt for the recipe's window"):
        fitted().stream(window={"size": 50})


@pytest.mark.parametrize("first", ["alarm", "smooth"])
def test_a_model_with_a_rule_before_verify_can_be_updated(first):
    log = labelled(0)[:8000]
    log = log.append_column("claim", log["label"])
    rules = [first, {"kind": "verify", "column": "claim"}]
    tables = recipe(None) | {"input": {"key": "key", "time": "time", "label": "label"}, "decision": {"rules": rules}}
    accepted = ff.fit(tables, log).update(log[2500:4500]).replay(log).read_all()["accepted"]
    assert accepted.to_numpy().mean() > 0.9


@pytest.mark.filterwarnings("ignore:.*(far from all others|unlike training)")
@pytest.mark.parametrize("frames", [None, "numeric", "residuals"])
def test_recurring_glitches_spend_the_budget_only_in_short_windows(frames):
    training, later = noise(40_000, 0), noise(72_000, 1)
    training[50::400, 0] = later[50::400, 0] = 7777.7
    for size in (5, 10):
        assert (
            separate(alarms_of(ff.fit(recipe(frames, size, false_alarms="2/h"), log_of(training)), log_of(later))) < 80
        )
    with pytest.raises(ff.DataError, match="wild readings"):
        ff.fit(recipe(frames, 0, false_alarms="2/h"), log_of(training))
    model = ff.fit(recipe(frames, 0, false_alarms="12/h"), log_of(training))
    assert separate(alarms_of(model, log_of(later))) < 12 * 20 * 1.25


@pytest.mark.parametrize("names", [(0, 1), (0.0, 1.0), (False, True), ("Good", "bad")], ids=str)
def test_faults_that_are_flagged_are_not_learnt_as_normal(names):
    model = ff.fit(recipe(None) | {"input": {"key": "key", "time": "time", "label": "label"}}, labelled(0, names))
    assert alarms_of(model, log_of(noise(2000, 2) + np.array([5, 0, 0]))).all()
    assert alarms_of(model, log_of(noise(5000, 2))).mean() < 0.05
