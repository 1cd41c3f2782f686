from itertools import groupby

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import log_of, scripted
from walks import fitted, walk

import framefold as ff


def stretches(letters, siren=False, **changes):
    decisions = scripted(siren=siren).replay(log_of(letters), decision={"changes": changes}).read_all()
    return [(each["label"] or "-", each["start_row"], each["end_row"]) for each in decisions.to_pylist()]


def lasting(letters, least):
    """The oracle: each run of `least` equal letters that differs from the stretch before it starts another."""
    starts, row = [], 0
    for letter, run in groupby(letters):
        count = len(list(run))
        if count >= least and (not starts or starts[-1][0] != letter):
            starts.append((letter, row if starts else 0))
        row += count
    starts = starts or [(letters[-1], 0)]
    return [(letter, start, end) for (letter, start), (_, end) in zip(starts, [*starts[1:], (0, row)], strict=True)]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from("abc-"), st.integers(1, 4)), min_size=1, max_size=8), st.integers(1, 4))
def test_only_changes_that_last_count_and_they_count_from_their_start(runs, least):
    letters = "".join(letter * count for letter, count in runs)
    assert stretches(letters, least=least) == lasting(letters, least)


def test_a_duration_and_stretches_given_as_they_start():
    assert stretches("aaaabbbaabbbbc", least="3s") == [("a", 0, 9), ("b", 9, 14)]
    assert stretches("aaaabbbaabbbbc", least="3s", emit="started") == [("a", 0, 4), ("b", 9, 13)]
    with pytest.raises(ff.RecipeError, match="needs a time column"):
        scripted(time=None).stream(decision={"changes": {"least": "3s"}})


def test_an_alarm_is_never_too_short():
    assert stretches("aaaaAaaaa", siren=True, least=3) == [("a", 0, 4), ("a", 4, 5), ("a", 5, 9)]


@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
def test_a_stretch_has_the_columns_of_its_own_windows_however_rows_come():
    model = fitted(costs={"a": 1, "b": 1, "c": 1, "ask": 0.2})
    log, decision = walk(3, 300, seed=5, gaps=False).sort_by("time"), {"changes": {"least": "7s"}}
    windows, whole = model.replay(log).read_all().to_pylist(), model.replay(log, decision=decision).read_all()
    assert 6 < len(whole) < len(model.replay(log, decision={"changes": True}).read_all())
    for stretch in whole.to_pylist():
        same = ("key", "label", "action")
        inside = [each for each in windows if stretch["start_row"] < each["end_row"] <= stretch["end_row"]]
        own = [each for each in inside if all(each[name] == stretch[name] for name in same)]
        assert (stretch["scores"], stretch["expected_loss"]) == (own[-1]["scores"], own[-1]["expected_loss"])
        if stretch["start_row"]:
            assert stretch["probabilities"] == pytest.approx(np.mean([each["probabilities"] for each in own], axis=0))
        assert (stretch["end_time"] - stretch["start_time"]).total_seconds() >= 7

    stream, found = model.stream(decision=decision), []
    for batch in log.to_batches(37):
        found.append(stream.push(batch))
        stream.peek(0)
        stream = model.stream(snapshot=stream.snapshot())
    assert pa.Table.from_batches([*found, stream.flush()]).equals(whole)
