"""A model that was fitted on single texts, given a key, a time or pieces at run time."""

import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framefold as ff

MESSAGES = {
    "text": ["win a prize", "free prize now", "see you at lunch", "lunch is late"],
    "label": ["s", "s", "h", "h"],
}
PIECES = {"input": {"key": "reply"}, "frames": {"continues": True}}


@pytest.fixture(scope="module")
def model():
    return ff.fit({"input": {"label": "label"}, "frames": {"kind": "words", "column": "text"}}, MESSAGES)


def test_a_key_and_a_time_make_sessions(model):
    times = [datetime(2026, 1, 1, 9, minute) for minute in (0, 1, 2, 40)]
    log = pa.table({"user": [7, 8, 7, 7], "at": times, "id": list("wxyz"), "text": ["win", "lunch", "prize", "lunch"]})
    tables = {"input": {"key": "user", "time": "at", "keep": "id"}, "window": {"kind": "session", "gap": "10m"}}
    stream = model.stream(**tables)
    stream.push(log[:3])
    stream = model.stream(snapshot=stream.snapshot())
    found = [*stream.push(log[3:]).to_pylist(), *stream.flush().to_pylist()]
    assert found == model.replay(log, **tables).read_all().to_pylist()
    summary = sorted((each["key"], each["id"], each["frames"], each["label"]) for each in found)
    assert summary == [(7, "y", 2, "s"), (7, "z", 1, "h"), (8, "x", 1, "h")]


def test_pieces_give_the_decision_of_the_whole_text(model):
    stream = model.stream(**PIECES)
    stream.push({"reply": ["r"] * 2, "text": ["wi", "n a pri"]})
    stream = model.stream(snapshot=stream.snapshot(), **json.loads(json.dumps(stream.overrides)))
    stream.push_row({"reply": "r", "text": "ze"})
    [found], [wanted] = stream.flush().to_pylist(), model.decide(["win a prize"])
    assert (found["frames"], found["scores"]) == (3, pytest.approx(wanted.scores, rel=1e-5))


@pytest.mark.parametrize("other", [{"input": {"key": "user"}}, {"frames": {}}])
def test_a_snapshot_refuses_another_key_or_other_frames(model, other):
    with pytest.raises(ff.FileError, match="another setting of input or frames"):
        model.stream(snapshot=model.stream(**PIECES).snapshot(), **other)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"input": "user"}, "input: expected a table"),
        ({"input": {"kye": "user"}}, 'Did you mean "key"'),
        ({"input": {"sample_rate": 5}}, "settled by the fit"),
        ({"input": {"key": "user", "keep": "label"}}, "which decisions have already"),
        ({"frames": {"ngrams": [1, 2]}}, "only continues = true"),
        ({"frames": {"continues": True}, "window": {"kind": "row"}}, "how the text is cut"),
    ],
)
def test_what_cannot_be_set_is_refused(model, tables, message):
    with pytest.raises(ff.RecipeError, match=message):
        model.stream(**tables)


def test_the_commands_take_them(model, run):
    model.save("spam.ffm")
    pq.write_table(
        pa.table({"reply": [1, 2, 1], "text": ["pri", "lunch", "ze"], "label": list("shs")}), "pieces.parquet"
    )
    settings = "--set input.key=reply --set frames.continues=true"
    run(f"replay spam.ffm pieces.parquet {settings} -o out.parquet")
    assert pq.read_table("out.parquet").sort_by("key")["label"].to_pylist() == ["s", "h"]
    assert "100.0%" in run(f"evaluate spam.ffm pieces.parquet {settings}").out
