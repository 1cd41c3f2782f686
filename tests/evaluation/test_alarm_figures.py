import json
import re
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from plant import alarms_of, log_of, noise, recipe, separate
from scipy.stats import chi2

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")

DAY = 86_400


@pytest.fixture(scope="module")
def model():
    return ff.fit(recipe(false_alarms="1/h", size=20, hop=10), log_of(noise(DAY, 0)))


def with_faults(key, seed, names=("ok", "leak")):
    """Faults of all sizes, from none to plain."""
    readings, faulty = noise(40_000, seed), np.zeros(40_000, bool)
    for start, size in zip(range(1003, 39_000, 3000), np.linspace(0, 4, 13), strict=True):
        readings[start : start + 150] += size
        faulty[start : start + 150] = True
    return log_of(readings, key, state=np.where(faulty, names[1], names[0]))


def by_hand(model, log, **options):
    """False alarms, healthy seconds, and each fault's delay or None, from a replay."""
    false_alarms, seconds, delays = 0, 0, []
    decisions = model.replay(log, **options).read_all().to_pylist()
    for key in log["key"].unique().to_pylist():
        faulty = (log["state"].to_numpy()[log["key"].to_numpy() == key] == "leak").tolist()
        was_on, is_false, last_row, true_alarms = False, False, 0, []
        for each in (each for each in decisions if each["key"] == key):
            is_healthy = not any(faulty[each["start_row"] : each["end_row"]])
            if each["alarm"] and not was_on:
                is_false = is_healthy
                false_alarms += is_false
            true_alarms += [each] * (each["alarm"] and not is_false)
            seconds += (each["end_row"] - 1 - last_row) * is_healthy
            was_on, last_row = each["alarm"], each["end_row"] - 1
        for rows in (list(rows) for is_fault, rows in groupby(range(len(faulty)), faulty.__getitem__) if is_fault):
            ends = [
                each["end_row"] for each in true_alarms if each["end_row"] > rows[0] and each["start_row"] <= rows[-1]
            ]
            delays.append(ends[0] - 1 - rows[0] if ends else None)
    return false_alarms, seconds, delays


def test_with_no_labels_every_alarm_is_false(model):
    log = log_of(noise(2 * DAY + 1, 1)[:-1])
    alarms, expected = model.evaluate(log).alarms, separate(alarms_of(model, log))
    assert alarms.count == alarms.false_alarms == expected > 10
    assert alarms.false_per_day == pytest.approx(expected / 2, 1e-4)
    assert alarms.false_per_day_interval == pytest.approx(
        chi2.ppf([0.025, 0.975], [2 * expected, 2 * expected + 2]) / 4, 1e-4
    )
    assert (alarms.faults, alarms.delay, alarms.f1) == (0, None, None)


def test_the_figures_and_the_curve_are_those_of_replays(model):
    log = pa.concat_tables([with_faults("p", 1), with_faults("q", 2)]).sort_by("time")
    result = model.evaluate(log, label="state")
    alarms = result.alarms
    assert result.accuracy is None and (alarms.faults, alarms.fault_labels) == (26, ["leak"])
    assert len({point.caught for point in alarms.curve}) > 2
    for point in [alarms, *alarms.curve[::2]]:
        false_alarms, seconds, delays = by_hand(model, log, decision={"alarm": {"false_alarms": point.budget}})
        caught = [delay for delay in delays if delay is not None]
        assert (point.false_alarms, point.caught, point.delay) == (false_alarms, len(caught), np.median(caught))
        assert point.false_per_day == pytest.approx(false_alarms * DAY / seconds)


@pytest.mark.parametrize(
    "names", [("normal", "x"), (0, 1), (False, True), (0.0, 1.0), (None, "x"), ("OK", "x")], ids=str
)
def test_the_usual_ways_to_label_health_agree(model, names):
    expected = model.evaluate(with_faults("p", 1), label="state").alarms
    log = with_faults("p", 1)
    log = log.set_column(5, "state", pa.array([names[state == "leak"] for state in log["state"].to_pylist()]))
    found = model.evaluate(log, label="state").alarms
    assert (found.false_alarms, found.caught, found.faults) == (expected.false_alarms, expected.caught, 13)


def test_a_list_of_faults_is_enough_and_other_names_can_be_given(model):
    log = with_faults("p", 1, ("running", "leak"))
    starts = np.arange(1003, 39_000, 3000).astype("datetime64[s]")
    listed = model.evaluate(log, labels={"from": starts, "to": starts + 150, "label": ["leak"] * 13}).alarms
    named = model.evaluate(log, label="state", healthy="running").alarms
    assert listed == named and named.faults == 13
    with pytest.warns(ff.FramefoldWarning, match="No window is healthy"):
        model.evaluate(log, label="state")
    with pytest.raises(ff.DataError, match='Did you mean "running"'):
        model.evaluate(log, label="state", healthy=["runing"])


def test_an_alarm_that_was_on_already_catches_nothing(model):
    log = log_of(noise(3000, 1) + 9, state=["ok"] * 2000 + ["leak"] * 1000)
    alarms = model.evaluate(log, label="state").alarms
    assert (alarms.false_alarms, alarms.caught, alarms.masked, alarms.healthy_share) == (1, 0, 1, 1)


def test_a_fault_over_many_snapshots_is_one_and_their_schedule_is_time():
    def snapshots(count, seed, **others):
        rows = np.arange(20 * count)
        return log_of(
            noise(len(rows), seed) + 9 * others.pop("faulty", 0), seconds=rows // 20 * 600 + rows % 20, **others
        )

    settings = recipe(false_alarms="1/d") | {"window": {"kind": "session", "gap": "1m"}}
    faulty = np.arange(20 * 288) >= 20 * 144
    log = snapshots(288, 1, faulty=faulty[:, None], state=faulty)
    alarms = ff.fit(settings, snapshots(1500, 0)).evaluate(log, label="state").alarms
    assert (alarms.faults, alarms.caught, alarms.delay, alarms.count - alarms.false_alarms) == (1, 1, 19, 1)
    assert alarms.healthy_days == pytest.approx(1, 0.01)


def test_beside_a_classifier_both_are_judged():
    settings = recipe(None) | {"input": {"key": "key", "time": "time", "label": "state"}}
    result = ff.fit(settings, with_faults("p", 1)).evaluate(with_faults("q", 2))
    assert result.accuracy > 0.9 and result.alarms.faults == 13 and result.alarms.caught >= 8


def test_a_healthy_log_can_be_cross_validated():
    log = pa.concat_tables([log_of(noise(10_000, seed), f"k{seed}") for seed in range(4)])
    alarms = ff.cross_validate(recipe(false_alarms=0.02), log, folds=2).alarms
    assert alarms.healthy_days == pytest.approx(40_000 / DAY, 0.01) and 0.007 < alarms.healthy_share < 0.05


def test_the_report_names_the_column_that_caused_an_alarm(model, tmp_path):
    readings = noise(3000, 1)
    readings[2000:2100, 2] += 5
    model.evaluate(log_of(readings)).save_report(tmp_path / "r.html")
    assert re.search(r"<article>.*?<td.*?>(.*?)<", (tmp_path / "r.html").read_text("utf-8"))[1] == "c"


def test_the_terminal_json_and_report_agree(model, run):
    model.save("plant.ffm")
    pq.write_table(with_faults("p", 1, ("running", "leak")), "plant.parquet")
    command = "evaluate plant.ffm plant.parquet --label state --healthy running"
    alarms = json.loads(run(f"{command} --json --report r.html").out)["alarms"]
    for shown in (run(command).out, Path("r.html").read_text("utf-8")):
        assert f"{alarms['caught']} of 13" in shown and f"{alarms['false_per_day']:.3g}" in shown
        assert "1/h (now)" in shown
    assert "raises no alarms" in run("evaluate model.ffm test.parquet --healthy resting", code=1).err


@pytest.mark.parametrize("healthy", [None, "NORMAL"])
def test_a_log_may_spell_normal_its_own_way(model, healthy):
    log = with_faults("p", 1, ("NORMAL", "BROKEN"))
    assert model.evaluate(log, label="state", healthy=healthy).alarms.fault_labels == ["BROKEN"]


def test_a_column_of_labels_that_was_asked_for_must_be_there(model):
    with pytest.raises(ff.DataError, match='no labels in a column "stat"'):
        model.evaluate(with_faults("p", 1), label="stat")
