"""Readings that stay missing raise an alarm."""

import numpy as np
import pytest
from plant import alarms_of, log_of, noise, recipe, separate

import framefold as ff


def with_outages(rows, seed, *spans, column=slice(None)):
    readings = noise(rows, seed)
    for start, end in spans:
        readings[start:end, column] = np.nan
    return log_of(readings, speed=np.arange(rows) // 100 % 3 * 1.0)


@pytest.mark.parametrize(
    ("settings", "column"),
    [
        ({}, slice(None)),
        ({"frames": None}, 0),
        ({}, 1),
        ({"frames": "residuals", "baseline": 50}, 2),
        ({"operating": "speed"}, 0),
        ({"frames": "residuals", "baseline": 500}, slice(None)),
        ({"operating": "speed"}, slice(None)),
    ],
)
def test_a_long_outage_is_one_alarm_and_a_short_one_is_none(settings, column):
    model = ff.fit(recipe(false_alarms=0.001, **settings), with_outages(20_000, 0))
    log = with_outages(2000, 1, (200, 220), (1000, 1500), column=column)
    alarms = alarms_of(model, log)
    assert not alarms[:104].any()
    assert alarms[105:150].all()
    assert separate(alarms) == 1
    assert not alarms[160:].any()

    stream, singly = model.stream(), []
    for first in range(0, len(log), 130):
        singly += stream.push(log.slice(first, 130))["alarm"].to_pylist()
        stream = model.stream(snapshot=stream.snapshot())
    assert singly == alarms.tolist()


def test_the_cause_of_an_outage_is_the_column_that_is_missing():
    why = ff.fit(recipe(None), with_outages(5000, 0)).explain(with_outages(10, 1, (0, 10), column=1))
    assert [(each.name, each.weight) for each in why.causes] == [("b", 1.0)]


def test_an_outage_alarms_at_every_budget():
    model = ff.fit(recipe(false_alarms=0.02), with_outages(20_000, 0))
    result = model.evaluate(with_outages(1000, 1, (0, 1000)))
    assert {point.count for point in result.alarms.curve} == {1}


def test_outages_like_those_of_training_are_ordinary():
    nightly = [(start, start + 300) for start in range(500, 20_000, 1000)]
    model = ff.fit(recipe(false_alarms=0.001), with_outages(20_000, 0, *nightly))
    alarms = alarms_of(model, with_outages(3000, 1, (500, 900), (2000, 3000)))
    assert not alarms[:260].any()
    assert alarms[261:].all()


def test_a_blank_window_that_is_judged_alone_alarms_unless_training_had_some():
    tables, log = recipe(false_alarms=0.001, clear_after=0), with_outages(50, 1, (20, 30))
    assert alarms_of(ff.fit(tables, with_outages(20_000, 0)), log).tolist() == [False, False, True, False, False]
    assert not alarms_of(ff.fit(tables, with_outages(20_000, 0, (100, 110))), log).any()


def test_a_sensor_that_was_mostly_off_in_training_neither_alarms_nor_hides_a_dead_one():
    model = ff.fit(recipe(false_alarms=0.001), with_outages(80_000, 0, (0, 60_000), column=2))
    assert not alarms_of(model, with_outages(2000, 1, (0, 2000), column=2)).any()
    assert alarms_of(model, with_outages(2000, 1, (0, 2000), column=slice(1, 3)))[5:].all()
