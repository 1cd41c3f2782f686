"""A text that `continues` gives the same decisions however it is cut, and windows say where in it they lie."""

from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import text_oracle

import framefold as ff
from framefold.io.archive import SNAPSHOT
from framefold.methods.frames.tokens import Tokens
from framefold.methods.frames.words import Words
from framefold.testing import checks_for

FRAGMENTS = [
    *("the", "Quick", "fox", "Straße", "ﬁne", "café", "cafe\u0301", "a\u0323\u0307", "İ", "ᾳ", "½", "¨", "_", "привет"),
    *(" ", " ", " ", " ", "  ", "\n", "\u00a0", "\u200b", "\u00ad", ".", ", ", "!", "-", "/", ":", "(", '"', "<"),
    *("今日は", "中", "ｶﾞ", "か\u3099", "ภาษาไทย", "น้ำ", "हिन्दी", "\u1112\u1161\u11ab", "한", "ﷺ", "\u0338"),
    *("👍🏽", "👩\u200d💻", "£", "$", "12", "345", "٣", "www.", "@", "AB12CD", "::"),
    *("+44 (0)20 7946-0958", "ada@example.org", "https://example.org/a?b=1"),
]
FRAMES = {
    "words": {"kind": "words"},
    "pairs": {"kind": "words", "ngrams": [1, 3], "mask": False},
    "characters": {"kind": "characters"},
    "letters": {"kind": "characters", "ngrams": [1, 1]},
    "mixed": {"kind": "words", "ngrams": [1, 2], "characters": [2, 5]},
}
WINDOWS = {
    "whole": {"kind": "sequence"},
    "growing": {"kind": "sequence", "hop": 7, "unit": "frames"},
    "sliding": {"kind": "sliding", "size": 6, "hop": 2, "unit": "frames"},
}
EACH_FRAME = {"kind": "sliding", "size": 1, "unit": "frames"}


def texts(seed, count=150):
    random = np.random.default_rng(seed)
    return ["".join(random.choice(FRAGMENTS, random.integers(1, 25))) for _ in range(count)]


def whole(some):
    return pa.table({"key": range(len(some)), "text": some, "label": ["abc"[key % 3] for key in range(len(some))]})


def cut(some, seed, longest=6):
    """In pieces of random lengths, some of them empty, with the keys interleaved."""
    random, rows = np.random.default_rng(seed), []
    for key, text in enumerate(some):
        edges = np.append(0, random.integers(0, longest + 1, 2 * len(text) + 9).cumsum())
        edges = [*edges[edges < max(len(text), 1)], len(text)]
        rows += [(step, key, text[start:end]) for step, (start, end) in enumerate(pairwise(edges))]
    _, keys, pieces = zip(*sorted(rows), strict=True)
    return pa.table({"key": keys, "text": pieces, "label": ["abc"[key % 3] for key in keys]})


def fit(name, log, continues=True, **tables):
    frames = FRAMES[name] | {"column": "text", "continues": continues}
    given = {"key": "key", "label": "label"}
    return ff.fit({"input": given, "frames": frames, "decision": {"calibrate": False}, **tables}, log)


@cache
def model_of(name, continues=True):
    return fit(name, whole(texts(0)), continues)


def decided(model, log, window=None, **more):
    table = model.replay(log, window=window, **more).read_all()
    return table.drop_columns(["start_row", "end_row"]).sort_by("key").to_pylist()


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("name", FRAMES)
def test_any_cutting_gives_the_bits_of_the_whole_text(name, window):
    unbroken = [
        "x" * 1500,
        "1 2 " * 400,
        "a" + " !" * 200 + " fox the",
        "é" * 700 + " a",
        "中" + "\u0301" * 300 + "中",
        "",
    ]
    model, some = model_of(name), [*texts(1), *unbroken]
    wanted = decided(model, whole(some), WINDOWS[window])
    for longest in (1, 6, 40):
        assert decided(model, cut(some, longest, longest), WINDOWS[window]) == wanted


@pytest.mark.parametrize("name", FRAMES)
def test_the_tokens_are_those_of_a_text_that_does_not_continue(name):
    some = [*texts(0), *texts(1, 1000)]
    found, wanted = decided(model_of(name), cut(some, 0)), decided(model_of(name, False), whole(some))
    assert [each["frames"] for each in found] == [each["frames"] for each in wanted]
    np.testing.assert_allclose([each["scores"] for each in found], [each["scores"] for each in wanted], rtol=1e-5)


@pytest.mark.parametrize("name", ["pairs", "characters"])
def test_learning_from_pieces_is_learning_from_the_whole(name):
    test = whole(texts(1))
    assert decided(fit(name, cut(texts(0), 0)), test) == decided(model_of(name), test)


def test_a_bag_takes_pieces():
    model = fit("mixed", whole(texts(0)), accumulator={"kind": "bow", "weighting": "tfidf"})
    assert decided(model, cut(texts(1), 0)) == decided(model, whole(texts(1)))


@pytest.mark.parametrize("window", [{"kind": "sequence", "hop": 1}, WINDOWS["sliding"], WINDOWS["whole"]])
def test_single_rows_snapshots_and_workers_give_the_same_decisions(window):
    model, log = model_of("mixed"), cut(texts(1, 12), 0)
    stream, found = model.stream(window=window), []
    for number, row in enumerate(log.to_pylist()):
        found += [decision.to_dict() for decision in stream.push_row(row)]
        stream = stream if number % 40 else model.stream(snapshot=stream.snapshot())
    assert [*found, *stream.flush().to_pylist()] == model.replay(log, window=window).read_all().to_pylist()
    many = cut(texts(2, 1500), 0, 4)
    assert model.replay(many, workers=2).read_all() == model.replay(many).read_all()


def test_batches_leave_the_state_that_single_rows_do():
    model, log = model_of("mixed"), cut([*texts(1, 12), "1 2 " * 400, "x" * 1500], 0)
    by_rows, by_batches = model.stream(), model.stream()
    for batch in log.to_batches(300):
        by_batches.push(batch)
        for row in batch.to_pylist():
            by_rows.push_row(row)
        assert by_batches.snapshot() == by_rows.snapshot()


def test_a_piece_may_end_inside_a_character():
    text, model = "café 今日は 👍🏽 fox", model_of("characters")
    pieces = pa.array([bytes([byte]) for byte in text.encode()], pa.binary()).view(pa.string())
    assert decided(model, pa.table({"key": [0] * len(pieces), "text": pieces})) == decided(model, whole([text]))


@pytest.mark.parametrize("window", ["row", {"kind": "sliding", "size": 5}])
def test_a_window_that_depends_on_the_cutting_is_refused(window):
    with pytest.raises(ff.RecipeError, match="does not depend on how the text is cut"):
        fit("words", whole(texts(0)), window=window)


def spans(model, log, text):
    return [text[each["start_char"] : each["end_char"]] for each in decided(model, log, EACH_FRAME)]


@pytest.mark.parametrize("continues", [False, True])
def test_spans_are_in_the_text_as_it_came(continues):
    words = [
        "Straße",
        "ﬁne",
        "cafe\u0301",
        "+44 (0)20 7946-0958",
        "👍🏽",
        "ada@example.org",
        "\u1112\u1161\u11ab",
        "हिन्दी",
        "x",
    ]
    text = "\n  " + " ,\u00ad\t ".join(words)
    assert spans(model_of("words", continues), cut([text], 0) if continues else whole([text]), text) == words
    assert spans(model_of("characters", continues), whole(["Aé  b"]), "Aé  b")[:5] == ["A", "Aé", "Aé", "A", "Aé"]


def test_the_span_of_each_word_holds_that_word():
    some = [text for text in texts(3, 400) if not {*text} & {*"½ﷺᾳ¨น"}]  # those become several words, or parts of two
    model = ff.fit(
        {**model_of("words").recipe.tables(), "frames": {"kind": "words", "column": "text", "mask": False}}, whole(some)
    )
    found = [
        some[each["key"]][each["start_char"] : each["end_char"]] for each in decided(model, whole(some), EACH_FRAME)
    ]
    assert list(map(text_oracle.normalised, found)) == [word for text in some for word in text_oracle.words(text)]


def test_spans_count_on_through_the_rows_of_a_run():
    rows = ["the fox", None, "", " café"]
    log = pa.table({"key": [0] * 4, "text": rows})
    assert spans(model_of("words", False), log, "the fox café") == ["the", "fox", "café"]


@pytest.mark.parametrize("name", ["characters", "mixed"])
def test_damaged_state_gives_decisions_all_the_same(name):
    model, random = model_of(name), np.random.default_rng(0)
    stream = model.stream(window=WINDOWS["sliding"])
    stream.push(cut(texts(1, 30), 0))
    with SNAPSHOT.opened(stream.snapshot(), "snapshot") as (header, saved):
        arrays = dict(saved)
        damaged = random.integers(0, 256, arrays["branch0/state"].nbytes, np.uint8)
        arrays["branch0/state"] = damaged.view(np.float64).reshape(arrays["branch0/state"].shape)
        snapshot = b"".join(SNAPSHOT.pack(header, arrays))
    stream = model.stream(snapshot=snapshot)
    assert set(stream.push(cut(texts(2, 30), 0))["key"].to_pylist()) | set(stream.flush()["key"].to_pylist()) == {
        *range(30)
    }


@pytest.mark.parametrize("least", [None, 3])
@pytest.mark.parametrize("size", [1, 5])
def test_changes_gives_spans_that_meet_at_each_switch(size, least):
    model = fit("words", whole(["ash elm oak", "red tan blue", "cat dog owl"]))
    parts = ["Ash  elm oak " * 9, "red tan blue " * 2000, "cat dog owl " * 9]
    text, window = "".join(parts), {"kind": "sliding", "size": size, "hop": 1, "unit": "frames"}
    found = decided(model, whole([text]), window, decision={"changes": {"least": least}})
    assert found == decided(model, cut([text], 0), window, decision={"changes": {"least": least}})
    assert [each["label"] for each in found] == ["a", "b", "c"]
    edges = np.cumsum([0, *map(len, parts)])
    spans = [(each["start_char"], each["end_char"]) for each in found]
    np.testing.assert_allclose(spans, list(pairwise(edges)), atol=1 if size == 1 else 2)
    assert all(before[1] <= after[0] for before, after in pairwise(spans))


@pytest.mark.parametrize(("size", "hop"), [(2, 1), (4, 1), (7, 2), (9, 4), (12, 6)])
def test_changes_cuts_no_word(size, hop):
    model = fit("words", whole(["a ox", "extraordinarily internationalisation"]))
    text = "  " + ("a ox " * 10 + "extraordinarily internationalisation " * 10) * 2
    window = {"kind": "sliding", "size": size, "hop": hop, "unit": "frames"}
    found = decided(model, whole([text]), window, decision={"changes": True})
    assert found == decided(model, cut([text], 0), window, decision={"changes": True})
    spans = [text[each["start_char"] : each["end_char"]].split() for each in found]
    assert [word for span in spans for word in span] == text.split()
    np.testing.assert_allclose(list(map(len, spans)), [20] * 4, atol=hop)


def test_a_snapshot_without_spans_carries_on():
    model, tables = model_of("words", False), {"window": WINDOWS["sliding"], "decision": {"changes": True}}
    stream = model.stream(**tables)
    stream.push(whole(texts(1, 9)))
    with SNAPSHOT.opened(stream.snapshot(), "snapshot") as (header, saved):
        arrays = {name: array for name, array in saved.items() if "char" not in name} | {
            "rule0": saved["rule0"][:, :-4]
        }
        restored = model.stream(snapshot=b"".join(SNAPSHOT.pack(header, arrays)))
    found, wanted = (
        each.push(whole(texts(2, 9))).drop_columns(["start_char", "end_char"]) for each in (restored, stream)
    )
    assert len(found) and found == wanted


def test_plain_sequences_take_frames_that_continue():
    model = ff.fit_sequences(["ash elm", "red tan"], ["tree", "colour"], frames={"continues": True})
    assert model.predict(["tan", "ash"]) == ["colour", "tree"]


@pytest.mark.slow
@pytest.mark.parametrize("part", [Words(column="x", continues=True), Tokens(column="x", ngrams=(1, 3))], ids=repr)
def test_frames_that_close_runs_conform(part):
    for check in checks_for(part, exact=True):
        check()
