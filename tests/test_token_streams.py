"""Whole jobs on token streams: spam in chats, sessions out of order, text in pieces, and changes of language."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framefold as ff

TEXT = {"column": "text"}
LAST_FIVE = {"kind": "sliding", "size": 5, "hop": 1, "min_size": 1}
RELATED = ["bs hr", "id ms", "da nb nn sv", "cs sk", "es pt ca", "ru uk bg", "ar fa", "ja zh"]


def splits(folder):
    return [pq.read_table(folder / f"{split}.parquet") for split in ("train", "test")]


def as_chats(messages, first_key=0):
    """Shuffled into chats of twenty, with whether each message or one of the four before it is spam."""
    messages = messages.take(np.random.default_rng(0).permutation(len(messages))[: len(messages) // 20 * 20])
    is_spam = np.array(messages["label"].to_pylist()).reshape(-1, 20) == "spam"
    has_spam = [chat[max(at - 4, 0) : at + 1].any() for chat in is_spam for at in range(20)]
    return messages.append_column("chat", pa.array(first_key + np.arange(len(messages)) // 20)), np.array(has_spam)


def check_flags(model, chats, has_spam, least_caught, most_false, **tables):
    flagged = np.array(model.replay(chats, **tables).read_all()["label"].to_pylist()) == "spam"
    assert flagged[has_spam].mean() >= least_caught
    assert flagged[~has_spam].mean() <= most_false
    return flagged


def test_a_model_of_single_messages_flags_chats_with_spam_in_the_last_five(data_sets):
    train, test = splits(data_sets / "sms_spam")
    model = ff.fit({"input": {"label": "label"}, "frames": {"kind": "words", **TEXT}}, train)
    chats, has_spam = as_chats(test)
    tables = {"input": {"key": "chat"}, "decision": {"count": {"label": "spam", "last": 5}}}
    flagged = check_flags(model, chats, has_spam, 0.9, 0.04, **tables)
    assert model.evaluate(chats, **tables).accuracy == pytest.approx((flagged == has_spam).mean(), abs=0.002)
    with pytest.warns(ff.FramefoldWarning, match='set window.any_label = "spam"'):
        model.evaluate(chats, input={"key": "chat"}, window=LAST_FIVE)


def test_the_strongest_stretch_flags_them_too(data_sets):
    train, test = splits(data_sets / "sms_spam")
    recipe = {"input": {"key": "chat", "label": "label"}, "frames": {"kind": "words", **TEXT}}
    recipe |= {"accumulator": {"kind": "strongest", "label": "spam"}, "window": LAST_FIVE | {"any_label": "spam"}}
    model = ff.fit(recipe, as_chats(train, first_key=1000)[0])
    chats, has_spam = as_chats(test)
    is_right = check_flags(model, chats, has_spam, 0.9, 0.1) == has_spam
    assert model.evaluate(chats).accuracy == pytest.approx(is_right.reshape(-1, 20)[:, 4:].mean(), abs=0.002)


def test_a_classifier_of_windows_learns_whether_any_row_has_a_label():
    def chats(seed):
        labels = np.random.default_rng(seed).choice(["ham", "spam"], 2000, p=[0.93, 0.07])
        texts = np.where(labels == "spam", "free prize", "see you later")
        return {"chat": 1000 * seed + np.arange(2000) // 20, "text": texts, "label": labels}

    recipe = {"input": {"key": "chat", "label": "label"}, "frames": {"kind": "words", **TEXT}, "accumulator": "bow"}
    model = ff.fit(recipe | {"window": {"kind": "sliding", "size": 5, "any_label": "spam"}}, chats(0))
    wanted = np.where((chats(1)["label"].reshape(-1, 5) == "spam").any(axis=1), "spam", "ham")
    assert model.replay(chats(1)).read_all()["label"].to_pylist() == wanted.tolist()
    with pytest.raises(ff.RecipeError, match='no class "Spam"'):
        model.evaluate(chats(1), window={"any_label": "Spam"})


def shop_session(random):
    visit = [
        str(event) for _ in range(random.integers(1, 5)) for event in ("search", *["view"] * random.integers(1, 4))
    ]
    bought = ["cart", "address", *["declined"] * random.integers(0, 2), "pay"] if random.random() < 0.6 else []
    return ["login", *visit, *bought, "logout"]


def reordered(session, random):
    """With two neighbours swapped, where no ordinary session could have them so."""
    places = [at for at in range(len(session) - 1) if {*session[at : at + 2]} - {"search", "view"}]
    at = random.choice([at for at in places if session[at : at + 2] != ["view", "search"]])
    return [*session[:at], session[at + 1], session[at], *session[at + 2 :]]


def test_sessions_out_of_order_raise_an_alarm():
    random = np.random.default_rng(0)
    train, normal, odd = ([shop_session(random) for _ in range(count)] for count in (2000, 1000, 200))
    odd = [reordered(session, random) for session in odd]

    def log(sessions):
        keys = np.arange(len(sessions)).repeat([len(session) for session in sessions])
        return {"session": keys, "event": np.concatenate(sessions)}

    recipe = {"input": {"key": "session"}, "frames": {"kind": "tokens", "column": "event", "ngrams": [1, 2]}}
    model = ff.fit(recipe | {"decision": {"rules": [{"kind": "alarm", "false_alarms": 0.002}]}}, log(train))
    assert all(model.replay(log(odd)).read_all()["alarm"].to_pylist())
    assert np.mean(model.replay(log(normal)).read_all()["alarm"].to_pylist()) < 0.01


def in_pieces(table, size=4):
    texts = table["text"].to_pylist()
    places = sorted((at, row) for row, text in enumerate(texts) for at in range(0, len(text), size))
    pieces = pa.array([texts[row][at : at + size] for at, row in places])
    return table.drop_columns("text").take([row for _, row in places]).append_column("text", pieces)


@pytest.mark.parametrize(("name", "kind"), [("topics", "words"), ("sms_spam", "characters")])
def test_four_character_pieces_give_the_bits_of_whole_texts(data_sets, name, kind):
    train, test = splits(data_sets / name)
    recipe = {"input": {"key": "stream", "label": "label"}, "window": "sequence"}
    model = ff.fit(recipe | {"frames": {"kind": kind, "continues": True, **TEXT}}, train)
    whole, pieces = (model.replay(log).read_all().sort_by("key") for log in (test, in_pieces(test)))
    assert pieces.drop_columns("end_row") == whole.drop_columns("end_row")
    ordinary = ff.fit(recipe | {"frames": {"kind": kind, **TEXT}}, train)
    assert pieces["label"] == ordinary.replay(test).read_all().sort_by("key")["label"]
    with pytest.warns(ff.FramefoldWarning) as caught:
        ordinary.evaluate(in_pieces(test[:100]))
    assert any("set frames.continues = true" in str(each.message) for each in caught)


@pytest.mark.slow
def test_early_stops_a_text_long_before_its_end(data_sets):
    train, test = splits(data_sets / "topics")
    recipe = {"input": {"key": "stream", "label": "label"}, "frames": {"kind": "words", "continues": True, **TEXT}}
    recipe |= {"window": {"kind": "sequence", "hop": 5, "unit": "frames"}, "decision": {"rules": ["early"]}}
    decisions = ff.fit(recipe, train).replay(in_pieces(test)).read_all().sort_by("key")
    test = test.sort_by("stream")
    assert np.mean(np.array(decisions["label"].to_pylist()) == test["label"].to_pylist()) > 0.94
    assert sum(decisions["end_char"].to_pylist()) < 0.6 * sum(map(len, test["text"].to_pylist()))


@pytest.mark.slow
def test_switches_of_language_are_placed_within_ten_characters(data_sets):
    train, test = splits(data_sets / "languages")
    texts, labels = test["text"].to_pylist(), test["label"].to_pylist()
    family = {label: next((group for group in RELATED if label in group.split()), label) for label in set(labels)}
    pairs = np.random.default_rng(0).integers(0, len(texts), (500, 2))
    pairs = [(one, other) for one, other in pairs if family[labels[one]] != family[labels[other]]]
    log = {
        "stream": list(map(str, range(len(pairs)))),
        "text": [f"{texts[one]} {texts[other]}" for one, other in pairs],
    }
    recipe = {"input": {"key": "stream", "label": "label"}, "frames": {"kind": "characters", **TEXT}}
    model = ff.fit(recipe | {"window": {"kind": "sliding", "size": 24, "hop": 4, "unit": "frames"}}, train)
    starts = [[] for _ in pairs]
    for stretch in model.events(log, tidy=8).stretches.to_pylist():
        starts[int(stretch["key"])].append(stretch["start_char"])
    found = zip(starts, pairs, strict=True)
    assert np.mean([len(own) == 2 and abs(own[1] - len(texts[one]) - 1) <= 10 for own, (one, _) in found]) >= 0.9


@pytest.mark.slow
def test_ngrams_of_system_calls_find_attacks_as_well_as_in_scikit_learn(data_sets):
    train, test = splits(data_sets / "adfa_ld")
    recipe = {"input": {"key": "stream", "label": "label"}, "decision": {"calibrate": False}}
    recipe |= {"frames": {"kind": "tokens", "column": "token", "ngrams": [1, 3]}}
    bag = {"kind": "bow", "classifier": {"kind": "linear", "loss": "logistic"}}
    assert ff.fit(recipe | {"accumulator": bag}, train).evaluate(test).accuracy >= 0.961


def test_count_goes_with_the_default_window_of_texts():
    log = {"text": ["free prize", "see you later", "see you", "later"] * 5, "label": ["spam", "ham", "ham", "ham"] * 5}
    recipe = {"input": {"label": "label"}, "frames": {"kind": "words", **TEXT}}
    recipe |= {"decision": {"rules": [{"kind": "count", "label": "spam", "last": 2}]}}
    assert ff.fit(recipe, log).replay(log).read_all()["label"].to_pylist() == ["spam", "spam", "ham", "ham"] * 5
    with pytest.raises(ff.RecipeError, match="a sequence window gives one"):
        ff.Recipe.read(recipe | {"frames": {"kind": "tokens", **TEXT}})
