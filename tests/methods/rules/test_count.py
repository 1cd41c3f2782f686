"""The rule `count`, against counting by hand."""

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff

WORDS = {"ham": "lunch", "spam": "prize", "other": "weather"}


def chats(seed, rows=300):
    random = np.random.default_rng(seed)
    labels = random.choice(list(WORDS), rows, p=[0.5, 0.3, 0.2])
    texts = [" ".join([WORDS[label]] * random.integers(1, 4)) if random.random() < 0.9 else "" for label in labels]
    return pa.table({"chat": random.integers(0, 4, rows), "text": texts, "label": labels})


@pytest.fixture(scope="module")
def model():
    recipe = {"input": {"label": "label"}, "frames": {"kind": "words", "column": "text"}}
    return ff.fit(recipe | {"decision": {"calibrate": False}}, chats(0))


def counting(least, last, label="spam"):
    return {"input": {"key": "chat"}, "decision": {"count": {"label": label, "least": least, "last": last}}}


@pytest.mark.parametrize(("least", "last"), [(1, 1), (1, 5), (2, 3), (3, 8)])
def test_the_label_is_given_while_enough_of_the_last_had_it(model, least, last):
    plain = model.replay(chats(1), input={"key": "chat"}).read_all().to_pylist()
    counted = model.replay(chats(1), **counting(least, last)).read_all().to_pylist()
    earlier = {}
    for own, found in zip(plain, counted, strict=True):
        recent = earlier[own["key"]] = [*earlier.get(own["key"], []), own][-last:]
        assert (found["label"] == "spam") == (sum(each["label"] == "spam" for each in recent) >= least)
        if "spam" not in (own["label"], found["label"]):
            assert (found["label"], found["reason"]) == (own["label"], own["reason"])
        if found["label"]:
            chances = [each["probabilities"][2] if each["label"] else 0 for each in recent] + [0] * least
            assert found["probabilities"][2] == sorted(chances)[-least]
            assert sum(found["probabilities"]) == pytest.approx(1)
        assert found["label"] or not own["label"]


def test_evaluate_judges_it_by_the_truth_of_the_same_windows(model):
    log = chats(1, 30_000)
    log = log.filter(pa.compute.field("text") != "")
    assert model.evaluate(log, **counting(1, 5)).accuracy == 1


def test_with_no_other_class_left_it_withholds(model):
    tables = counting(2, 2)
    tables["decision"]["classes"] = ["spam"]
    decisions = model.replay({"chat": [1, 1], "text": ["prize"] * 2}, **tables).read_all()
    assert decisions["label"].to_pylist() == [None, "spam"]
    assert decisions["reason"].to_pylist() == ["too_few", None]


def test_impossible_settings_are_refused(model):
    with pytest.raises(ff.RecipeError, match='Did you mean "spam"'):
        model.stream(**counting(1, 5, "spma"))
    with pytest.raises(ff.RecipeError, match="could never be met"):
        model.stream(**counting(6, 5))
