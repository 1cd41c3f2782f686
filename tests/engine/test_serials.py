"""A row is a repeat only when that is certain, and is never used twice."""

import numpy as np
import pyarrow as pa
import pytest
from window_oracle import summing_model

import framefold as ff

LONG = 20_000
"""More rows than a key remembers."""


@pytest.fixture(scope="module")
def timed():
    return summing_model({"kind": "sequence"}, time="t", serial="serial", consecutive=True, max_missing=100)


@pytest.fixture(scope="module")
def untimed():
    return summing_model({"kind": "sequence"}, serial="serial", consecutive=True, max_missing=100)


def rows(serials, times=None, readings=None):
    count = len(serials)
    times = serials if times is None else times
    readings = np.asarray(times if readings is None else readings, float)
    return pa.table({"key": ["k"] * count, "serial": serials, "t": times, "a": readings, "b": np.zeros(count)})


def runs(model, *batches, **options):
    """The length of each run, and the stats."""
    stream = model.stream(on_rejected=id, **options)
    decisions = [*map(stream.push, batches), stream.flush()]
    return [frames for batch in decisions for frames in batch["frames"].to_pylist()], stream.stats


@pytest.mark.parametrize("count", [1000, LONG])
@pytest.mark.parametrize("window", [None, {"reset": "5s"}, {"lateness": "30s"}])
def test_a_reboot_that_restarts_clock_and_counter_starts_a_run(timed, window, count):
    first, second, third = np.arange(count), np.arange(800), np.delete(np.arange(500), range(100, 130))
    boots = rows(first, first * 10), rows(second, second * 10 + 3), rows(third, third * 10 + 7)
    lengths, stats = runs(timed, *boots, boots[2][-200:], window=window)
    assert (lengths, stats.repeated, stats.rejected, stats.gaps) == ([count, 800, 470], 200, 0, 30)


@pytest.mark.parametrize("name", ["timed", "untimed"])
def test_a_counter_that_wraps_loses_nothing(request, name):
    sent = np.delete(np.arange(LONG), [300, 256 * 40, 256 * 50 - 1])
    lengths, stats = runs(request.getfixturevalue(name), rows(sent % 256, sent))
    assert (sum(lengths), stats.repeated, stats.rejected) == (len(sent), 0, 0)


def test_a_counter_may_wrap_anywhere_and_rise_by_more_than_one(untimed):
    assert runs(untimed, rows(np.arange(LONG) * 3 % 100, np.arange(LONG)))[1].used == LONG


def test_one_serial_at_later_times_is_one_run(timed):
    assert runs(timed, rows([0] * 100, range(100)))[0] == [100]


def test_holes_are_gaps_until_they_are_filled(timed, untimed):
    holes, rest = np.r_[100:110, 300:320], np.r_[0:100, 110:300, 320:600]
    assert runs(timed, rows(rest))[1].gaps == 30
    for lengths, stats in (
        runs(untimed, rows(rest), rows(holes)),
        runs(timed, rows(rest), rows(holes), window={"lateness": "10m"}),
        runs(timed, rows(rest), rows(holes, holes + 1000)),
    ):
        assert (lengths, stats.gaps, stats.repeated) == ([600], 0, 0)
    assert runs(timed, rows(rest), rows(holes))[1].rejections == {"late": 30}


@pytest.mark.parametrize("time", [None, "t"])
@pytest.mark.parametrize(
    ("settings", "lengths", "gaps"),
    [
        ({"consecutive": True}, [192, 91], [("k", 17)]),
        ({"consecutive": True, "max_missing": 0}, [100, 92, 91], [("k", 17)]),
        ({"consecutive": False, "max_missing": 0}, [283], []),
    ],
)
def test_a_long_gap_starts_a_run_and_is_counted_by_key(time, settings, lengths, gaps):
    model = summing_model({"kind": "sequence"}, time=time, serial="serial", **settings)
    sent = rows(np.r_[0:100, 108:200, 209:300])
    assert runs(model, sent)[0] == runs(model, *sent.to_batches(1))[0] == lengths
    stream = model.stream()
    stream.push(rows([0, 1]).set_column(0, "key", [["whole"] * 2]))
    stream.push(sent)
    assert stream.gaps() == model.stream(snapshot=stream.snapshot()).gaps() == gaps


@pytest.mark.parametrize("wraps", [256, 2**32])
@pytest.mark.parametrize(("name", "window"), [("untimed", None), ("timed", None), ("timed", {"reset": "5s"})])
@pytest.mark.parametrize("start", [0, 1, 5000])
def test_a_file_sent_again_is_repeats_as_far_as_they_can_be_checked(request, name, window, wraps, start):
    log = rows(np.arange(LONG + 10) % wraps, np.arange(LONG + 10))
    lengths, stats = runs(request.getfixturevalue(name), log[:LONG], log[start:LONG], log[LONG:], window=window)
    assert sum(lengths) == LONG + 10
    assert stats.repeated >= 4096 + (start == 0)
    assert stats.rejections == {"too_old": LONG - start - stats.repeated}


@pytest.mark.parametrize("lost", [range(6140, 6152), range(6000, 6040), range(9000, 9200)])
def test_a_short_counter_with_no_times_recovers_from_lost_rows(untimed, lost):
    sent = np.delete(np.arange(LONG), lost)
    stats = runs(untimed, rows(sent % 256, sent))[1]
    assert (stats.repeated, stats.rejected <= 40) == (0, True)


@pytest.mark.parametrize("name", ["timed", "untimed"])
@pytest.mark.parametrize(
    ("before", "first"),
    [
        (np.arange(6000), 1),
        (np.arange(20_000, 30_000), 0),
        (np.delete(np.arange(1000), 3), 5),
        (np.arange(LONG) * 9, 50),
    ],
)
def test_a_reboot_costs_few_rows_whichever_were_lost(request, name, before, first):
    after = np.arange(first, 3000)
    stats = runs(request.getfixturevalue(name), rows(before, before * 10), rows(after, after * 10 + 3))[1]
    assert (stats.repeated, stats.rejected <= 64) == (0, True)


def test_old_rows_that_seem_to_go_on_from_the_latest_are_soon_found_out(untimed):
    log = rows(np.arange(LONG) % 256, np.arange(LONG))
    twice = [runs(untimed, log, log[start:])[1].used - LONG for start in range(1000, 1256, 8)]
    assert np.count_nonzero(twice) <= 2
    assert max(twice) <= 64


def test_a_row_too_old_to_check_names_the_remedy_and_the_remedy_works(timed):
    log, stream = rows(np.arange(LONG)), timed.stream()
    stream.push(log)
    with pytest.raises(ff.RowError, match=r"last 4,096.*limits\.remembered_rows") as caught:
        stream.push(log)
    assert caught.value.cause == "too_old"
    assert runs(timed, log, log, limits={"remembered_rows": LONG})[1].repeated == LONG


def test_rows_that_still_wait_are_checked_however_many_they_are(timed):
    log = rows(np.arange(LONG))
    lengths, stats = runs(timed, log, log, window={"lateness": "1d"})
    assert (lengths, stats.repeated) == ([LONG], LONG)


def test_state_grows_with_a_keys_rows_only_up_to_the_limit(timed):
    stream, sizes = timed.stream(), []
    for start, end in ((0, 1), (1, 101), (101, LONG), (LONG, 2 * LONG)):
        stream.push(rows(np.arange(start, end)))
        sizes.append(stream.stats.state_bytes)
    assert sizes[1] - sizes[0] == 100 * 8
    assert all(4095 * 8 <= size - sizes[0] <= 4096 * 12 for size in sizes[2:])


def test_with_no_times_cells_match_by_value_whatever_their_types(untimed):
    stream, first = untimed.stream(), rows([1, 2], readings=[0.5, np.nan])
    stream.push(first)
    stream.push(first.set_column(3, "a", pa.array([0.5, None], pa.float32())))
    stream.push_row({"key": "k", "serial": 3, "a": None, "b": 0})
    stream.push(rows([3, 3], readings=[-np.nan, 0.25]))
    assert (stream.stats.used, stream.stats.repeated) == (4, 3)


@pytest.mark.parametrize("texts", [["a b", "b", "a"], [["a", "b"], ["ab"], ["b", "a"]]])
def test_with_no_times_text_tells_rows_apart(texts):
    recipe = {"input": {"serial": "n", "label": "y"}, "frames": {"kind": "tokens", "column": "text"}}
    stream = ff.fit(recipe, {"n": range(3), "y": [0, 1, 0], "text": texts}).stream()
    stream.push({"n": [7, 7], "text": texts[:2]})
    for text in texts:
        stream.push_row({"n": 7, "text": text})
    assert (stream.stats.used, stream.stats.repeated) == (3, 2)
