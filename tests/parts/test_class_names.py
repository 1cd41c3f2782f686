"""A setting may spell a class in any of the ways that a log may."""

import pytest

import framefold as ff

TEXTS = ["win cash now", "lunch at noon", "win a prize", "see you at lunch"] * 10
RECIPE = {"input": {"label": "label"}, "frames": {"kind": "words", "column": "text"}}
SPELLINGS = {
    "pandas' CSV, named by a bool": (["True", "False"], True, False),
    "bools, named as pandas writes them": ([True, False], "True", "False"),
    "floats, named as whole numbers": (["1.0", "0.0"], 1, 0),
}
USES = {
    "count": lambda bad, good: {"decision": {"rules": [{"kind": "count", "label": bad, "last": 2}]}},
    "costs": lambda bad, good: {"decision": {"costs": {bad: {good: 1}, good: {bad: 9}}}},
    "strongest": lambda bad, good: {"accumulator": {"kind": "strongest", "label": bad}},
    "prior": lambda bad, good: {"accumulator": {"kind": "logprob_sum", "prior": {bad: 1, good: 9}}},
    "any_label": lambda bad, good: {"window": {"kind": "row", "any_label": bad}},
}


def log(labels):
    return {"text": TEXTS, "label": labels * 20}


@pytest.mark.parametrize(("labels", "bad", "good"), SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_recipe_decides_as_with_the_spelling_of_the_log(use, labels, bad, good):
    given, exact = (ff.fit(RECIPE | use(*names), log(labels)) for names in ((bad, good), labels))
    decisions = [model.replay({"text": TEXTS}).read_all() for model in (given, exact)]
    for column in ("label", "probabilities"):
        assert decisions[0][column] == decisions[1][column]


@pytest.mark.parametrize(("labels", "bad", "good"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_class_may_be_so_named_at_run_time(labels, bad, good):
    model = ff.fit(RECIPE, log(labels))
    [decision] = model.stream(decision={"classes": [good]}).push_row({"text": "win cash"})
    assert decision.label == labels[1]
    assert model.explain("see you at lunch", label=bad).label == labels[0]


def test_an_unknown_class_is_refused_with_those_that_there_are():
    with pytest.raises(ff.RecipeError, match=r'decision.count.label: there is no class "x". The classes are: a, b\.'):
        ff.fit(RECIPE, log(["a", "b"])).stream(decision={"count": {"label": "x", "last": 2}})


def test_a_swap_says_when_the_classes_differ_only_in_type():
    stream = ff.fit(RECIPE, log(["True", "False"])).stream()
    with pytest.raises(ff.StreamError, match="it has False in place of 'False'"):
        stream.swap(ff.fit(RECIPE, log([True, False])))
