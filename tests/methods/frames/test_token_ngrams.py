"""N-grams of tokens across a key's rows, against those made by hand."""

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff

EVENTS = ["login", "browse", "search", "cart", "pay", "logout"]


def by_hand(tokens, shortest, longest):
    marked = ["^", *tokens, "$"]
    grams = [marked[at : at + size] for size in range(shortest, longest + 1) for at in range(len(marked) - size + 1)]
    return [" ".join(gram) for gram in grams if gram not in (["^"], ["$"])]


def sessions(seed, count=40):
    random = np.random.default_rng(seed)
    drawn = [list(random.choice(EVENTS, random.integers(2, 9))) for _ in range(count)]
    return [sorted(each) if number % 2 else each for number, each in enumerate(drawn)]


def as_rows(runs, ends=False):
    """A row for each token, with the keys interleaved."""
    places = sorted((step, key) for key, run in enumerate(runs) for step in range(len(run)))
    columns = {
        "key": [key for _, key in places],
        "event": [str(runs[key][step]) for step, key in places],
        "label": ["sorted" if key % 2 else "any" for _, key in places],
        "x": [float(key % 2 + step % 3) for step, key in places],
    }
    return pa.table(columns | ({"last": [step == len(runs[key]) - 1 for step, key in places]} if ends else {}))


def as_lists(runs):
    labels = ["sorted" if key % 2 else "any" for key in range(len(runs))]
    return pa.table({"key": range(len(runs)), "event": [list(map(str, run)) for run in runs], "label": labels})


def fitted(log, ngrams, given=(), **tables):
    frames = {"kind": "tokens", "column": "event", "ngrams": ngrams}
    recipe = {"input": {"key": "key", "label": "label", **dict(given)}, "decision": {"calibrate": False}}
    return ff.fit(recipe | (tables if "branches" in tables else {"frames": frames} | tables), log)


def replayed(model, log):
    return model.replay(log).read_all().sort_by("key")


@pytest.mark.parametrize("ngrams", [(1, 2), (2, 2), (1, 4), (3, 4)])
@pytest.mark.parametrize("accumulator", ["logprob_sum", {"kind": "bow", "classifier": "naive_bayes"}])
def test_ngrams_score_as_those_made_by_hand(ngrams, accumulator):
    train, test = sessions(0), sessions(1)
    model = fitted(as_rows(train), ngrams, accumulator=accumulator)
    oracle = fitted(as_lists([by_hand(run, *ngrams) for run in train]), (1, 1), accumulator=accumulator)
    found, wanted = replayed(model, as_rows(test)), replayed(oracle, as_lists([by_hand(run, *ngrams) for run in test]))
    assert found["frames"] == wanted["frames"]
    assert found["end_row"].to_pylist() == list(map(len, test))
    np.testing.assert_allclose(found["scores"].to_pylist(), wanted["scores"].to_pylist(), rtol=1e-5)


def test_lists_single_rows_end_flags_and_snapshots_give_the_same_bits():
    runs = sessions(1)
    wanted = replayed(fitted(as_rows(sessions(0)), (1, 3)), as_rows(runs))["scores"]
    assert replayed(fitted(as_lists(sessions(0)), (1, 3)), as_lists(runs))["scores"] == wanted
    model = fitted(as_rows(sessions(0), ends=True), (1, 3), {"end": "last"})
    stream, scores = model.stream(), {}
    for number, row in enumerate(as_rows(runs, ends=True).to_pylist()):
        scores |= {decision.key: decision.scores for decision in stream.push_row(row)}
        stream = stream if number % 50 else model.stream(snapshot=stream.snapshot())
    assert [scores[key] for key in range(len(runs))] == wanted.to_pylist()


def test_other_branches_get_nothing_from_the_end_of_a_run():
    train, test = as_rows(sessions(0)), as_rows(sessions(1))
    branches = [
        {"frames": {"kind": "numeric", "columns": ["x"]}},
        {"frames": {"kind": "tokens", "column": "event", "ngrams": (2, 2)}},
        {"frames": {"kind": "tokens", "column": "event"}},
    ]
    alone = [np.array(replayed(fitted(train, None, branches=[each]), test)["scores"].to_pylist()) for each in branches]
    together = replayed(fitted(train, None, branches=branches), test)["scores"].to_pylist()
    np.testing.assert_allclose(together, sum(alone) - 2 * np.log(0.5))


@pytest.mark.parametrize("accumulator", ["logprob_sum", "bow"])
def test_a_window_of_one_row_has_the_ngrams_that_end_in_it(accumulator):
    model = fitted(as_rows(sessions(0, 400)), (1, 3), window="row", accumulator=accumulator)
    runs = sessions(0, 400)[:5]
    assert replayed(model, as_rows(runs))["frames"].to_pylist() == [
        2 + (at > 0) for run in runs for at in range(len(run))
    ]


def test_a_null_is_passed_over_and_an_explanation_names_ngrams():
    model = fitted(as_rows(sessions(0, 400)), (2, 2))
    names = {weight.name for weight in model.explain({"event": ["login", None, "pay"]}).tokens}
    assert names == {"<start> → login", "login → pay", "pay → <end>"}


def test_an_update_learns_new_ngrams():
    runs = sessions(0)
    first, second = (
        as_rows(runs).filter(pa.compute.field("key") < 20),
        as_rows(runs).filter(pa.compute.field("key") >= 20),
    )
    updated, whole = fitted(first, (1, 3)).update(second), fitted(as_rows(runs), (1, 3))
    scores = [replayed(model, as_rows(sessions(1)))["scores"].to_pylist() for model in (updated, whole)]
    np.testing.assert_allclose(*scores, rtol=1e-5)


def test_auto_finds_that_order_matters():
    def shuffled(seed):
        random = np.random.default_rng(seed)
        return [EVENTS if key % 2 else list(np.roll(EVENTS, random.integers(1, 6))) for key in range(60)]

    recipe = {"input": {"key": "key", "label": "label"}, "frames": {"kind": "tokens", "column": "event"}}
    model = ff.fit(recipe, as_rows(shuffled(0)), auto=True)
    assert replayed(model, as_rows(shuffled(1)))["label"].to_pylist() == ["any", "sorted"] * 30
