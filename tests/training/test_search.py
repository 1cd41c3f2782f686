"""`auto=True`, and learned weights."""

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
RECIPE = {
    "input": {"key": "key", "label": "label"},
    "frames": {"kind": "numeric", "columns": ["x", "y"]},
    "window": {"kind": "row"},
}


def clouds(seed, count=600, apart=0.0, tilt=0.0):
    """Two classes, whose means are `apart` and whose columns go together or against each other by `tilt`."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    x, noise = random.normal(size=(2, count))
    y = tilt * (2 * labels - 1) * x + np.sqrt(1 - tilt**2) * noise
    return pa.table({"key": np.arange(count) // 20, "label": labels, "x": x + apart * labels, "y": y})


def test_it_finds_a_method_that_the_recipe_lacks_and_stores_it(tmp_path):
    train, test = clouds(0, tilt=0.99), clouds(1, tilt=0.99)
    assert ff.fit(RECIPE, train).evaluate(test).accuracy < 0.6
    model = ff.fit(RECIPE, train, auto=True)
    assert model.evaluate(test).accuracy > 0.9
    (winner,) = [standing for standing in model.leaderboard if standing.chosen]
    assert winner.accuracy == pytest.approx(1 - np.arccos(0.99) / np.pi, abs=0.03)  # the best possible
    assert (model.recipe.input, model.recipe.window) == (ff.Recipe(**RECIPE).input, ff.Recipe(**RECIPE).window)

    (tmp_path / "won.toml").write_text(ff.load(model.to_bytes()).recipe.to_toml())
    again = ff.fit(tmp_path / "won.toml", train)
    assert again.replay(test).read_all()["scores"].equals(model.replay(test).read_all()["scores"])


def test_it_prefers_the_cheaper_of_equals():
    (branch,) = ff.fit(RECIPE, clouds(0, apart=40), auto=True).recipe.branches
    assert branch.scorer.kind == "linear"


def test_its_accuracy_is_on_groups_that_it_did_not_learn_from():
    random, keys = np.random.default_rng(0), np.arange(1200) // 20
    x, y = random.normal(size=(2, 60))[:, keys] + random.normal(scale=0.001, size=(2, 1200))
    model = ff.fit(RECIPE, {"key": keys, "label": keys % 2, "x": x, "y": y}, auto=True)
    assert max(standing.accuracy for standing in model.leaderboard) < 0.8


def test_a_spent_budget_still_gives_a_model_and_says_what_was_left():
    model = ff.fit(RECIPE, clouds(0, apart=4), auto=True, budget=0)
    assert len(model.leaderboard) == 1
    assert "no time for" in str(model.leaderboard)


def test_it_searches_text_too():
    random = np.random.default_rng(0)
    stems = ["".join(random.choice(list("abcdefgh"), 8)) for _ in range(120)]
    texts = [stem + ("ing" if place % 2 else "ung") for place, stem in enumerate(stems)]
    model = ff.fit_sequences(texts[:100], [0, 1] * 50, auto=True)
    assert model.predict(texts[100:]) == [0, 1] * 10


def test_learned_weights_count_a_doubled_branch_once_and_a_fixed_one_as_given():
    x, y = ({"frames": {"kind": "numeric", "columns": [name]}} for name in "xy")
    log = clouds(0, 4000, apart=1.5)
    branches = [x | {"weight": "learned"}, x | {"weight": "learned"}, y | {"weight": 0.25}]
    model = ff.fit({"input": RECIPE["input"], "window": RECIPE["window"], "branches": branches}, log)
    first, second, fixed = (branch.weight for branch in model.recipe.branches)
    assert (first + second, fixed) == (pytest.approx(1, abs=0.15), 0.25)


def test_too_little_data_is_refused():
    with pytest.raises(ff.DataError, match="at least two classes"):
        ff.fit(RECIPE, clouds(0)[:1], auto=True)


def test_it_finds_a_scorer_that_can_tell_what_is_unknown():
    model = ff.fit(RECIPE | {"decision": {"rules": ["unknown"]}}, clouds(0, 200, apart=40), auto=True)
    wild = {"key": [0, 0, 0], "x": [0, 500, -300], "y": [0, 0, 0]}
    assert model.replay(wild).read_all()["reason"].to_pylist() == [None, "unknown", "unknown"]


def test_it_verifies_against_a_background():
    model = ff.fit(RECIPE | {"decision": {"rules": ["verify"]}}, clouds(0, 200, apart=40), auto=True)
    assert [branch.scorer.kind for branch in model.recipe.branches] == ["ubm"]


def test_it_keeps_the_prior():
    recipe = RECIPE | {"accumulator": {"kind": "logprob_sum", "prior": {0: 1, 1: 1e9}}, "window": "row"}
    model = ff.fit(recipe, clouds(0, 200, apart=1), auto=True)
    assert set(model.replay(clouds(1, 200, apart=1)).read_all()["label"].to_pylist()) == {1}


def branches_with(*priors, **settings):
    frames = [{"kind": "numeric", "columns": [name]} for name in "xy"]
    accumulators = [{"kind": "logprob_sum", "prior": prior} for prior in priors]
    branches = [{"frames": f, "accumulator": a, **settings} for f, a in zip(frames, accumulators, strict=True)]
    return {"input": RECIPE["input"], "window": "row", "branches": branches}


def test_any_branch_may_give_the_prior_but_two_may_not_differ():
    log, prior = clouds(0, 200, apart=1), {0: 1, 1: 9}
    usual, tilted = (
        np.array(ff.fit(branches_with("learned", each), log).replay(log).read_all()["scores"].to_pylist())
        for each in ("learned", prior)
    )
    assert np.allclose(tilted - usual, np.log([0.2, 1.8]))
    with pytest.raises(ff.RecipeError, match="different priors"):
        ff.Recipe.read(branches_with("uniform", prior))


def test_learned_weights_do_not_undo_the_prior():
    usual, tilted = (
        [b.weight for b in ff.fit(branches_with(prior, prior, weight="learned"), clouds(0, apart=1)).recipe.branches]
        for prior in ("learned", {0: 1, 1: 99})
    )
    assert usual == tilted


def test_plain_sequences_take_a_budget():
    assert len(ff.fit_sequences(["a b", "c d"] * 10, [0, 1] * 10, auto=True, budget=0).leaderboard) == 1


@pytest.mark.parametrize("budget", ["1m", -1, float("nan")])
def test_a_budget_is_seconds(budget):
    with pytest.raises(ff.RecipeError, match="number of seconds"):
        ff.fit(RECIPE, clouds(0), auto=True, budget=budget)


@pytest.mark.parametrize("useful", ["x", "kind"])
def test_a_winner_that_drops_columns_streams_saves_and_explains(useful):
    log = clouds(0, 100, apart=40 * (useful == "x"))
    log = log.append_column("kind", [log["label"].to_numpy() * (useful == "kind")])
    frames = [("numeric", "y"), ("numeric", "x"), ("categorical", "kind")]
    branches = [{"frames": {"kind": kind, "columns": [name]}} for kind, name in frames]
    model = ff.fit({"input": RECIPE["input"], "window": "row", "branches": branches}, log, auto=True)
    needed = log.select(["key", "label", useful])
    for each in (model, ff.load(model.to_bytes())):
        assert each.replay(needed).read_all()["label"].to_pylist() == log["label"].to_pylist()
        assert each.evaluate(needed).accuracy == 1
        assert [column.name for column in each.explain(needed[:1]).columns] == [useful]


def test_a_window_of_frames_gets_one_branch():
    window = {"kind": "sliding", "size": 4, "unit": "frames"}
    log = clouds(0, 200, apart=0.5, tilt=0.5).sort_by("label")
    model = ff.fit(RECIPE | {"window": window}, log, auto=True)
    assert {len(standing.recipe.branches) for standing in model.leaderboard} == {1}


@pytest.mark.parametrize("burst", [True, ["x", "y"]])
def test_branches_over_bursts_are_searched_together(burst):
    log = clouds(0, 200, apart=40).sort_by("label")
    bursts = {name: log[name].to_numpy().reshape(-1, 4).tolist() for name in "xy"}
    bursts |= {"key": np.arange(50) // 5, "label": log["label"].to_numpy()[::4]}
    recipe = branches_with("learned", "learned") | {"input": RECIPE["input"] | {"burst": burst}}
    model = ff.load(ff.fit(recipe, bursts, auto=True, budget=0).to_bytes())
    assert (model.recipe.burst_columns, model.evaluate(bursts).accuracy) == (("x", "y"), 1)


def test_a_part_within_a_part_is_named_without_its_defaults():
    accumulator = {"kind": "mean", "classifier": {"kind": "gaussian", "covariance": "shared"}}
    (standing,) = ff.fit(RECIPE | {"accumulator": accumulator}, clouds(0, 100), auto=True, budget=0).leaderboard
    assert standing.name == "numeric → mean(classifier=gaussian(covariance=shared))"


def test_a_winner_no_better_than_chance_comes_with_a_warning():
    random = np.random.default_rng(0)
    log = {
        "key": np.arange(2400) // 20,
        "label": random.integers(2, size=120).repeat(20),
        "x": random.normal(size=2400),
    }
    recipe = {"input": {"key": "key", "label": "label"}, "frames": {"kind": "numeric", "columns": ["x"]}}
    with pytest.warns(ff.FramefoldWarning, match="no method did clearly better than chance"):
        ff.fit(recipe, log, auto=True, budget=2)


def test_filters_and_their_mirrored_copies_are_tried_before_all_else():
    random, keys = np.random.default_rng(0), np.arange(4800) // 400
    readings = {name: random.normal(size=4800) * (1 + keys % 2) for name in ("acc_x", "acc_y", "acc_z")}
    recipe = RECIPE | {
        "frames": {"kind": "numeric", "columns": list(readings)},
        "window": {"kind": "sliding", "size": 20},
    }
    stages = []

    def stop_at_the_third(stage, *_):
        stages.extend([stage] if stage.startswith("Trying") else [])
        if len(stages) == 3:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        ff.fit(recipe, readings | {"key": keys, "label": keys % 2}, auto=True, progress=stop_at_the_third)
    assert [("filters" in stage, "mirror" in stage) for stage in stages] == [
        (True, False),
        (True, True),
        (False, False),
    ]
