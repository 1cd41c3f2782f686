"""A text that `continues` may be cut between the bytes of a character, or between its halves in UTF-16."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff

TEXTS = ["good 😀 café 👍🏽👍🏽 fine", "bad😡😡 今日は 𠮷野家 💩", "𝐁𝐨𝐥𝐝 👩\u200d💻 12 😀", "😡"]
LABELS = ["a", "b", "a", "b"]
WINDOW = {"kind": "sliding", "size": 2, "hop": 1, "unit": "frames"}
WHOLE = [{"key": key, "text": text, "label": LABELS[key], "t": 0} for key, text in enumerate(TEXTS)]


def fit(kind, log):
    frames = {"kind": kind, "column": "text", "continues": True}
    return ff.fit({"input": {"key": "key", "label": "label"}, "frames": frames, "decision": {"calibrate": False}}, log)


@cache
def model_of(kind):
    return fit(kind, WHOLE)


def in_halves(text, size):
    units = [chr(unit) for unit in np.frombuffer(text.encode("utf-16-le"), "<u2")]
    return ["".join(units[at : at + size]) for at in range(0, len(units), size)]


def in_bytes(text, size):
    return [text.encode()[at : at + size] for at in range(0, len(text.encode()), size)]


def rows_of(cut, size):
    rows = [row | {"text": piece, "t": at} for row in WHOLE for at, piece in enumerate(cut(row["text"], size))]
    return sorted(rows, key=lambda row: row["t"])


def essence(decisions):
    found = [(int(each["key"]), *map(each.get, ("frames", "start_char", "end_char", "scores"))) for each in decisions]
    return sorted(found, key=lambda each: each[0])


def replayed(model, log, **more):
    return essence(model.replay(log, window=WINDOW, **more).read_all().to_pylist())


@pytest.mark.parametrize("cut", [in_halves, in_bytes])
@pytest.mark.parametrize("kind", ["words", "characters"])
def test_every_way_in_gives_the_decisions_of_the_whole_text(kind, cut):
    model = model_of(kind)
    wanted = replayed(model, WHOLE)
    for size in (1, 2, 3, 5):
        rows = rows_of(cut, size)
        assert replayed(model, rows) == wanted
        stream = model.stream(window=WINDOW)
        assert essence([*stream.push(rows).to_pylist(), *stream.flush().to_pylist()]) == wanted
        stream, found = model.stream(window=WINDOW), []
        for row in rows:
            found += [decision.to_dict() for decision in stream.push_row(row)]
            stream = model.stream(snapshot=stream.snapshot()) if size == 3 else stream
        assert essence([*found, *stream.flush().to_pylist()]) == wanted
        in_pieces, whole = (model.replay(log).read_all().sort_by("key") for log in (rows, WHOLE))
        assert in_pieces["scores"] == whole["scores"]


@pytest.mark.parametrize("cut", [in_halves, in_bytes])
@pytest.mark.parametrize("in_lists", [False, True])
def test_cut_characters_wait_for_late_rows_across_a_snapshot(cut, in_lists):
    model, rows = model_of("words"), rows_of(cut, 1)
    rows = [row | {"text": [row["text"]]} for row in rows] if in_lists else rows
    stream = model.stream(window=WINDOW | {"lateness": "1h"}, input={"time": "t", "time_unit": "s"})
    found = stream.push(rows[::-1]).to_pylist()
    found += model.stream(snapshot=stream.snapshot()).flush().to_pylist()
    assert essence(found) == replayed(model, WHOLE)


@pytest.mark.filterwarnings("ignore:.* keys")
@pytest.mark.parametrize("cut", [in_halves, in_bytes])
def test_fitting_and_evaluating_take_them_too(cut):
    model, rows = model_of("words"), rows_of(cut, 1)
    assert replayed(fit("words", rows), WHOLE) == replayed(model, WHOLE)
    assert model.evaluate(rows).accuracy == model.evaluate(WHOLE).accuracy
    assert TEXTS[0] in str(model.suggest(rows).to_pylist())


@pytest.mark.parametrize("kind", ["words", "characters"])
def test_halves_that_are_never_completed_count_the_same_however_they_are_cut(kind):
    random, model = np.random.default_rng(0), model_of(kind)
    texts = ["".join(random.choice(["\ud83d", "\ude21", " ", "bad", "é", "😀"], 12)) for _ in range(200)]
    whole = [{"key": key, "text": text} for key, text in enumerate(texts)]
    cut = [row | {"text": character} for row in whole for character in row["text"]]
    found, wanted = (model.replay(log).read_all().sort_by("key") for log in (cut, whole))
    assert found["scores"] == wanted["scores"]


def test_files_of_pieces_may_be_the_keys(tmp_path):
    for key, text in enumerate(TEXTS):
        rows = [{"text": piece, "label": LABELS[key]} for piece in in_halves(text, 1)]
        (tmp_path / f"{key}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    model = ff.fit(model_of("words").recipe.adjusted(input={"key": "recording"}), tmp_path)
    assert [decision.label for decision in model.decide(TEXTS)] == LABELS


def test_json_has_halves_and_arrow_has_bytes(tmp_path):
    model = model_of("words")
    wanted, log = replayed(model, WHOLE), tmp_path / "pieces.jsonl"
    assert replayed(model, pa.Table.from_pylist(rows_of(in_bytes, 1))) == wanted
    log.write_text("".join(json.dumps(row) + "\n" for row in rows_of(in_halves, 1)))
    assert replayed(model, log) == wanted
    model.save(tmp_path / "model.ffm")
    command = [sys.executable, "-m", "framefold", "serve", "model.ffm", "--from", "-", "--to", "-"]
    spoilt = json.dumps({"key": "\ud83d", "text": "x"}).encode()
    served = subprocess.run(command, cwd=tmp_path, input=log.read_bytes() + spoilt, capture_output=True, check=True)
    frames = {int(each["key"]): each["frames"] for each in map(json.loads, served.stdout.splitlines())}
    assert frames == {each["key"]: each["frames"] for each in model.replay(WHOLE).read_all().to_pylist()}
    assert b"expected text in UTF-8" in served.stderr


@pytest.mark.parametrize("piece", [b"caf\xe9 au lait", b"\xff", b"\x80\x80\x80\x80", b"\xed\xa0\xbd", b"\xe9\n"])
def test_bytes_that_no_cutting_of_utf_8_gives_are_rejected(piece):
    stream = model_of("words").stream()
    stream.push_row({"key": 0, "text": "good"})
    with pytest.raises(ff.DataError, match="expected text in UTF-8"):
        stream.push_row({"key": 0, "text": piece})


@pytest.mark.parametrize("piece", ["\ud83d", b"\xf0\x9f"])
def test_a_column_with_another_use_needs_whole_characters(piece):
    with pytest.raises(ff.DataError, match=r"expected whole characters.*input\.keep"):
        model_of("words").stream(input={"keep": ["text"]}).push([{"key": 0, "text": piece}])
