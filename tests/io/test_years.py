"""Times that have no year, in a log that runs for longer than one."""

from datetime import date, datetime, timedelta

import pytest

import framefold as ff

START = datetime.combine(date.today(), datetime.min.time()) - timedelta(days=40, hours=-9)
YEARS = [START + timedelta(days=day) for day in range(1500)]


def lines_at(times, host="a"):
    return [{"line": f"{time:%b %e %T} {host} up"} for time in times]


def ends(decisions):
    return decisions["end_time"].to_pylist()


@pytest.fixture(scope="module")
def model():
    recipe = {
        "input": {"key": "host", "time": "time"},
        "transforms": [{"kind": "extract", "column": "line", "pattern": r"(?P<time>.{15}) (?P<host>\w+) (?P<x>.*)"}],
        "frames": {"kind": "tokens", "column": "x"},
        "window": "row",
        "log": {"year_from": START.date() - timedelta(days=30)},
    }
    return ff.fit(recipe, lines_at(YEARS[:20]))


@pytest.mark.parametrize("days_apart", [1, 31, 88])
def test_a_stream_follows_the_years(days_apart, model):
    times = YEARS[::days_apart]
    assert ends(model.stream().push(lines_at(times))) == times


def test_rows_one_by_one_and_snapshots_follow_them_too(model):
    stream, found = model.stream(), []
    for row in lines_at(YEARS[::61]):
        found += [decision.end_time for decision in stream.push_row(row)]
        stream = model.stream(snapshot=stream.snapshot())
    assert found == YEARS[::61]


@pytest.mark.parametrize("days_wrong", [-170, -20, 60, 182, 300, 330])
def test_a_wrong_clock_does_not_change_the_year_of_other_hosts(days_wrong, model):
    times, wrong = YEARS[:800:10], timedelta(days=days_wrong)
    rows = [row for time in times for row in lines_at([time]) + lines_at([time + wrong] * 2, "b")]
    decisions = model.stream(on_rejected=lambda _: None).push(rows).to_pylist()
    assert [row["end_time"] for row in decisions if row["key"] == "a"] == times


def test_a_refused_batch_leaves_the_year_as_it_was(model):
    stream, times = model.stream(), YEARS[::50]
    with pytest.raises(ff.DataError):
        stream.push([*lines_at(times), {"line": "?"}])
    assert ends(stream.push(lines_at(times))) == times


def test_a_column_of_times_follows_the_years_from_file_to_file(tmp_path):
    recipe = {"input": {"time": "t"}, "frames": {"kind": "tokens", "column": "x"}, "window": "row"}
    recipe["log"] = {"time_format": "%m%d %H:%M:%S", "year_from": START.date()}
    for part in range(3):
        rows = [f"{time:%m%d %T},up\n" for time in YEARS[500 * part : 500 * (part + 1)]]
        (tmp_path / f"{part}.csv").write_text("t,x\n" + "".join(rows))
    assert ends(ff.fit(recipe, tmp_path).replay(tmp_path).read_all()) == YEARS


def test_a_new_stream_warns_if_its_first_time_may_be_of_a_later_year(model):
    with pytest.warns(ff.FramefoldWarning, match="first on 2020-03-05.*log.year_from"):
        model.replay(lines_at([datetime(2020, 3, 5)]), log={"year_from": "2020-01-01"}).read_all()
