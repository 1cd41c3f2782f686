"""Learning on the job: updates against one fit to all the data, or against least squares solved outright."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import framefold as ff
from framefold.parts import Classifying, Scorer

pytestmark = pytest.mark.filterwarnings("ignore:calibration is stale")

RAW = {"calibrate": False, "check_input": False}
ROWS = {"input": {"label": "label"}, "window": {"kind": "row"}, "decision": RAW}
WINDOWS = {"input": {"key": "key", "label": "label"}, "window": {"kind": "sliding", "size": 10}, "decision": RAW}
NUMERIC = {"kind": "numeric", "columns": ["x"]}
WORDS = {"kind": "words", "column": "text"}
TFIDF = {"frames": WORDS, "accumulator": {"kind": "bow", "weighting": "tfidf"}}


def linear(loss="auto", **settings):
    return {"kind": "linear", "loss": loss, **settings}


def log_of(frames, labels, keys=None):
    x = pa.FixedSizeListArray.from_arrays(frames.ravel(), frames.shape[1])
    return pa.table({"x": x, "label": labels, "key": np.arange(len(labels)) if keys is None else keys})


def blobs(count, seed, dims=4, spread=1.0, run=1):
    """Runs of frames about four centres, with noise that is the same in neighbouring columns."""
    centres = np.random.default_rng(0).normal(size=(4, dims)) * 3 / dims**0.4
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=count).repeat(run)
    noise = random.normal(size=(len(labels), dims)) + random.normal(size=(len(labels), 1))
    return log_of(centres[labels] + spread * noise, labels, np.arange(count).repeat(run))


def runs(count, seed):
    return blobs(count, seed, spread=1.5, run=10)


def documents(count, seed, vocabulary=1500):
    """Each class favours its own quarter of the words."""
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=count)
    codes = (vocabulary * random.random((count, 20)) ** 2).astype(int)
    codes = np.where(random.random(codes.shape) < 0.35, codes // 4 * 4 + labels[:, None], codes)
    spelt = str.maketrans("0123456789", "abcdefghij")
    return pa.table({"text": [" ".join(map(str, row)).translate(spelt) for row in codes], "label": labels})


def levels(count, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=count)
    noisy = [np.where(random.random(count) < 0.7, labels, random.integers(labels + 1)) for _ in range(2)]
    return pa.table({"a": noisy[0], "b": noisy[1], "label": labels})


class Squares(Classifying):
    kind = "squares"
    reads = "features"

    def lift(self, fitted, values):
        return np.hstack([values, values**2])


class Nearest(Scorer):
    """It has no `update`."""

    kind = "nearest"

    def fit(self, examples):
        return {"means": np.array([frames.mean(axis=0) for frames in examples.by_class()])}

    def score(self, fitted, frames):
        return -np.square(frames[:, None] - fitted["means"]).sum(axis=2) / 10


class Unweighted(Nearest):
    kind = "unweighted"

    def update(self, arrays, examples, growth):
        return arrays


MEAN = {"frames": NUMERIC, "accumulator": {"kind": "mean"}}
GMM = {"frames": NUMERIC, "scorer": {"kind": "gmm", "components": 2}, "weight": 0.2}
CODEBOOK = {"frames": NUMERIC, "scorer": {"kind": "vq", "codes": 32}, "accumulator": {"kind": "bow"}}
CASES = {
    **{loss: (ROWS | {"frames": NUMERIC, "scorer": linear(loss)}, blobs) for loss in ("logistic", "hinge", "ridge")},
    **{
        f"wide {loss}": (ROWS | {"frames": NUMERIC, "scorer": linear(loss)}, lambda *each: blobs(*each, 600, 1.5))
        for loss in ("auto", "logistic", "hinge")
    },
    "categories": (ROWS | {"frames": {"kind": "categorical", "columns": ["a", "b"]}, "scorer": linear()}, levels),
    "mean": (WINDOWS | MEAN, runs),
    "mean into a Gaussian": (WINDOWS | MEAN | {"accumulator": {"kind": "mean", "classifier": "gaussian"}}, runs),
    "a plugin's vector": (WINDOWS | {"frames": NUMERIC, "accumulator": Squares()}, runs),
    "ensemble": (WINDOWS | {"branches": [MEAN, GMM, CODEBOOK]}, runs),
    "tfidf": (ROWS | TFIDF, documents),
    "tfidf of few words": (ROWS | TFIDF, lambda *each: documents(*each, 200)),
    "logistic tfidf": (
        ROWS | TFIDF | {"accumulator": TFIDF["accumulator"] | {"classifier": linear("logistic")}},
        documents,
    ),
    "bag into naive Bayes": (ROWS | TFIDF | {"accumulator": {"kind": "bow", "classifier": "naive_bayes"}}, documents),
}


def decided(model, log):
    return model.replay(log).read_all()["label"].to_numpy()


def accuracy(model, log):
    truth = log["label"].to_numpy()
    labels = decided(model, log)
    return np.mean(labels == truth[:: len(truth) // len(labels)])


def in_turn(recipe, parts, **options):
    model = ff.fit(recipe, parts[0])
    for part in parts[1:]:
        model = model.update(part, **options)
    return ff.load(model.to_bytes(), model.plugins)


def cut(log, count):
    return [log.slice(start, len(log) // count) for start in range(0, len(log), len(log) // count)]


def of_class(log, *labels):
    return log.filter(np.isin(log["label"].to_numpy(), labels))


@pytest.mark.parametrize("name", CASES)
def test_updates_end_near_one_fit(name):
    recipe, data = CASES[name]
    train, test = data(1200, 1), data(1500, 2)
    whole = accuracy(ff.fit(recipe, train), test)
    assert 0.6 < whole < 0.995
    assert accuracy(in_turn(recipe, cut(train, 12)), test) > whole - 0.025
    assert accuracy(in_turn(recipe, [of_class(train, 0, 2, 3), of_class(train, 1)]), test) > whole - 0.03
    assert accuracy(in_turn(recipe, [of_class(train, label) for label in (2, 0, 3, 1)]), test) > whole - 0.06


@pytest.mark.parametrize("name", CASES)
def test_one_class_or_a_handful_of_rows_leaves_the_others_as_they_were(name):
    recipe, data = CASES[name]
    model, test = ff.fit(recipe, data(1200, 1)), data(1000, 2)
    before = accuracy(model, test)
    assert accuracy(model.update(of_class(data(400, 3), 1)), test) > before - 0.02
    assert np.mean(decided(model.update(data(2, 4)), test) == decided(model, test)) > 0.98


def test_ridge_is_weighted_least_squares_on_all_the_rows():
    first, second = of_class(blobs(200, 1), 0, 1, 3), blobs(100, 2)
    model = ff.fit(ROWS | {"frames": NUMERIC, "scorer": linear("ridge", penalty=30.0)}, first)
    model = model.update(second, weight=3, forget=0.5)

    both = pa.concat_tables([first, second])
    frames, labels = np.array(both["x"].to_pylist()), both["label"].to_numpy()
    weights = np.repeat([0.5, 3], [len(first), len(second)])
    design = np.column_stack([frames / frames[: len(first)].std(axis=0), np.ones(len(frames))])
    weighted = design.T * weights
    solved = np.linalg.solve(weighted @ design + np.diag([30] * 4 + [0]), weighted @ (2 * np.eye(4)[labels] - 1))
    log_odds = model.score_frames(both) + np.log(np.bincount(labels, weights) / weights.sum())
    margins = design @ solved
    np.testing.assert_allclose(log_odds / log_odds.std(), margins / margins.std(), atol=2e-3)


@pytest.mark.parametrize("scorer", ["naive_bayes", "gaussian", "vq", {"kind": "gmm", "components": 1}, "linear"])
def test_a_weight_is_so_many_copies(scorer):
    model, more = ff.fit(ROWS | {"frames": NUMERIC, "scorer": scorer}, blobs(400, 1)), blobs(50, 2, spread=2)
    weighted, copied = model.update(more, weight=3), model.update(pa.concat_tables([more] * 3))
    tolerance = 0.05 if scorer == "linear" else 1e-9
    for field in ("confidence", "label"):
        found, wanted = (each.replay(more).read_all()[field].to_numpy() for each in (weighted, copied))
        np.testing.assert_allclose(found, wanted, atol=tolerance)


def test_a_weight_is_so_many_copies_of_a_text():
    model, more = ff.fit(ROWS | {"frames": WORDS}, documents(50, 1)), documents(20, 2)
    weighted, copied = model.update(more, weight=3), model.update(pa.concat_tables([more] * 3))
    np.testing.assert_allclose(weighted.score_frames(more), copied.score_frames(more))


def person(seed, rows):
    """Four gestures, each a tone in three channels. People differ in pitch and in the strength of each channel."""
    random = np.random.default_rng([seed, rows])
    own = np.random.default_rng(seed)
    pitch, gains = own.lognormal(0, 0.3), own.lognormal(0, 0.4, 3)
    labels = np.arange(4).repeat(rows)
    phases = np.cumsum(pitch * 0.4 * 1.35**labels)[:, None] + np.arange(3)
    return log_of(gains * np.sin(phases) + random.normal(0, 0.5, (len(labels), 3)), labels, 4 * seed + labels)


def test_a_few_windows_from_a_new_person_halve_their_errors():
    filters = {"frames": {"kind": "convolutions", "columns": ["x"], "filters": 128}, "accumulator": {"kind": "mean"}}
    recipe = WINDOWS | {"window": {"kind": "sliding", "size": 50}, "branches": [filters, GMM | {"weight": 0.01}]}
    model = ff.fit(recipe, pa.concat_tables([person(seed, 1000) for seed in range(10)]))
    before = after = 0
    for seed in range(10, 15):
        updated = model.update(person(seed, 500), weight=50)
        before += 1 - accuracy(model, person(seed, 1000))
        after += 1 - accuracy(updated, person(seed, 1000))
    assert 0 <= after < before / 2


@pytest.mark.parametrize(("labels", "learns"), [([0, 1], True), ([0] * 9 + [1], False)])
def test_a_density_sits_a_heavy_update_out_where_one_class_is_the_background(labels, learns):
    branches = [{"frames": NUMERIC, "scorer": scorer} for scorer in ("linear", "gaussian")]
    model, sample = ff.fit(ROWS | {"branches": branches}, shifted(labels * 50)), shifted([0, 1] * 5, 2)
    before, after = (each.score_frames(sample, branch=1) for each in (model, model.update(sample, weight=50)))
    assert np.array_equal(before, after) != learns


def named(log, *names):
    """With its rows dealt among these people."""
    return log.append_column("person", pa.array(np.resize(names, len(log))))


def by_people(scorer, labels):
    recipe = ROWS | {"input": {"label": "label", "group": "person"}, "frames": NUMERIC, "scorer": scorer}
    return ff.fit(recipe, named(shifted(np.resize(labels, 1200)), *"abcd"))


def shifted(labels, by=0.0):
    labels = np.asarray(labels)
    return pa.table({"x": np.random.default_rng(0).normal(labels + by), "label": labels})


def assert_counts(model, log, weight):
    np.testing.assert_allclose(
        model.update(log).score_frames(log), model.update(log, weight=weight).score_frames(log), atol=1e-6
    )


def test_a_short_sample_from_one_new_person_is_a_fifth_of_the_data():
    model, sample = by_people(linear("ridge"), [0, 1, 2]), shifted([0, 1, 2] * 10, 2)
    assert_counts(model, named(sample, "new"), 10)
    assert_counts(model, named(sample[:3], "new"), 50)
    assert model.update(named(sample, "new")).training.rows == 1230


def test_any_other_update_counts_once():
    model, sample = by_people(linear("ridge"), [0, 1, 2]), shifted([0, 1, 2] * 10, 2)
    for log in (
        named(sample, "a"),
        named(sample, "new", "other"),
        named(shifted([0, 1, 2] * 100, 2), "new"),
        named(shifted([0] * 30, 2), "new"),
        named(shifted([0, 1, 2, 3] * 10, 2), "new"),
    ):
        assert_counts(model, log, 1)
    assert_counts(by_people("gaussian", [0, 1, 2]), named(sample, "new"), 1)


def test_a_persons_sample_does_not_make_a_rare_event_common():
    model = by_people(linear("ridge"), [0] * 14 + [1])
    sample = named(shifted([0, 1] * 100), "new")
    assert np.exp(model.update(sample, weight=1).pipeline.log_prior[1]) == pytest.approx(180 / 1400)
    assert np.exp(model.update(sample).pipeline.log_prior[1]) == pytest.approx(1 / 15)


@pytest.mark.parametrize("name", ["logistic", "wide auto", "tfidf"])
def test_forgetting_follows_labels_that_change(name):
    recipe, data = CASES[name]

    def relabelled(log):
        return log.set_column(log.column_names.index("label"), "label", pa.array(3 - log["label"].to_numpy()))

    model, more, test = ff.fit(recipe, data(1200, 1)), relabelled(data(600, 2)), relabelled(data(500, 3))
    fresh = accuracy(ff.fit(recipe, more), test)
    assert accuracy(model.update(more), test) < 0.5
    assert accuracy(model.update(more, forget=0.99), test) > fresh - 0.05


def test_a_half_life_counts_rows_however_they_are_cut():
    def drifting(values):
        return pa.table({"x": values, "label": ["only"] * len(values)})

    first, later = np.random.default_rng(0).normal(size=1000), np.linspace(0, 30, 1000)
    model = ff.fit(ROWS | {"frames": NUMERIC}, drifting(first))
    weights = 0.5 ** (np.minimum(np.arange(2000)[::-1], 1000) / 200)
    expected = np.average(np.append(first, later), weights=weights)
    grid = np.linspace(0, 30, 3001)
    for count in (1, 7, 50):
        updated = model
        for part in np.array_split(later, count):
            updated = updated.update(drifting(part), half_life=200)
        assert grid[updated.score_frames(grid[:, None]).argmax()] == pytest.approx(expected, abs=0.15)


def test_min_count_counts_across_updates():
    recipe = ROWS | TFIDF | {"frames": WORDS | {"min_count": 3}}
    model = ff.fit(recipe, {"text": ["sun", "sun", "sun zebra", "rain", "rain", "rain"], "label": [0, 0, 0, 1, 1, 1]})
    for frames in (0, 1):
        model = ff.load(model.update({"text": ["sun zebra"], "label": [0]}).to_bytes())
        assert model.decide(["zebra"])[0].frames == frames
    assert b"zebra" not in model.to_bytes()


def test_rarity_is_that_of_all_the_documents():
    recipe, train = ROWS | TFIDF, documents(300, 1)
    models = in_turn(recipe, cut(train, 5)), ff.fit(recipe, train)
    np.testing.assert_allclose(*(np.sort(model.pipeline.save()["branch0/accumulator/rarity"]) for model in models))


@pytest.mark.parametrize("projection", ["lsa", "plsa"])
def test_a_projection_stays_and_its_classifier_learns(projection):
    accumulator = TFIDF["accumulator"] | {"projection": {"kind": projection, "topics": 8}, "emit_vector": True}
    train, test = documents(900, 1, 200), documents(400, 2, 200)
    model = ff.fit(ROWS | TFIDF | {"accumulator": accumulator}, of_class(train, 0, 1, 2))
    updated = model.update(of_class(train, 3)).update({"text": ["unheard of b"], "label": [1]})
    assert updated.replay(test).read_all()["vector"] == model.replay(test).read_all()["vector"]
    assert accuracy(updated, of_class(test, 3)) > 0.4
    assert accuracy(updated, test) > accuracy(model, test)


def test_a_column_that_was_constant_can_come_to_matter():
    frames = np.random.default_rng(0).normal(size=(600, 2)) * [1, 0]
    labels = (frames[:, 0] > 0).astype(int)
    frames[400:, 1], labels[400:] = 0.001, 2
    log = log_of(frames, labels)
    assert accuracy(in_turn(ROWS | {"frames": NUMERIC, "scorer": "linear"}, [log[:400], log[400:]]), log) > 0.95


@pytest.mark.filterwarnings("ignore:branches.0 stays as it was")
def test_an_ensemble_learns_in_the_branches_that_can():
    fixed = {"frames": NUMERIC, "accumulator": {"kind": "mean", "classifier": Nearest()}}
    recipe, train, test = WINDOWS | {"branches": [fixed, MEAN]}, runs(800, 1), runs(800, 2)
    with pytest.warns(ff.FramefoldWarning, match='branches.0 stays as it was: the scorer "nearest"'):
        model = in_turn(recipe, [of_class(train, 2, 3), of_class(train, 0), of_class(train, 1)])
    assert accuracy(model, test) > accuracy(ff.fit(WINDOWS | MEAN, train), test) - 0.03
    assert model.explain(of_class(test, 1)[:10]).columns
    with pytest.raises(ff.CannotUpdateError, match="Fit it again"):
        ff.fit(WINDOWS | fixed, train).update(train)


def test_a_bag_of_best_classes_takes_no_new_class():
    model = ff.fit(WINDOWS | CODEBOOK | {"scorer": "gaussian"}, of_class(runs(200, 1), 0, 1))
    assert model.update(of_class(runs(20, 2), 0)).classes == [0, 1]
    with pytest.raises(ff.CannotUpdateError, match="counts the best class"):
        model.update(runs(20, 2))


def test_a_weight_is_refused_where_it_would_be_ignored():
    model = ff.fit(ROWS | {"frames": NUMERIC, "scorer": Unweighted()}, blobs(50, 1))
    with pytest.raises(ff.RecipeError, match='weight: the scorer "unweighted" takes none'):
        model.update(blobs(50, 2), weight=2)


@pytest.mark.parametrize(
    "options", [{"weight": 0}, {"weight": np.nan}, {"weight": "2"}, {"half_life": 0}, {"half_life": "1h"}]
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ff.RecipeError, match=f"{next(iter(options))}: expected"):
        ff.fit(ROWS | {"frames": NUMERIC}, blobs(50, 1)).update(blobs(50, 2), **options)


def test_confidence_holds_after_a_small_update_and_a_heavy_one_says_that_it_is_stale():
    model = ff.fit(ROWS | TFIDF | {"decision": {}}, documents(2000, 1))
    updated = model.update(documents(500, 2))
    assert updated.calibration.startswith("fitted")
    assert updated.evaluate(documents(3000, 3)).calibration_error < 0.04
    assert model.update(documents(100, 2), weight=50).calibration.startswith("stale")


def test_the_summary_of_wide_frames_is_small_and_does_not_span_them():
    frames = np.random.default_rng(0).normal(size=(60, 10_000))
    log = log_of(frames, np.arange(60) % 3)
    model = in_turn(ROWS | {"frames": NUMERIC, "scorer": "linear"}, cut(log, 2))
    assert len(model.to_bytes()) < frames.nbytes / 2
    arrays = model.pipeline.save()
    standard = (frames - arrays["branch0/scorer/centre"]) * arrays["branch0/scorer/scale"]
    kept = np.vstack(
        [arrays["branch0/scorer/summary/directions"], arrays["branch0/scorer/summary/means"].reshape(3, -1)]
    )
    assert len(kept) <= 3 + 60 // 4
    explained = np.square(standard @ np.linalg.qr(kept.T)[0]).sum(axis=1) / np.square(standard).sum(axis=1)
    assert explained.max() < 0.9


@pytest.mark.parametrize("name", ["signals", "texts"])
def test_a_model_of_format_1_learns_in_the_branches_that_can(name):
    folder = Path(__file__).parents[1] / "formats" / "1"
    model, log = ff.load(folder / f"{name}.ffm"), pq.read_table(folder / "rows.parquet")
    with pytest.warns(ff.FramefoldWarning) as caught:
        updated = ff.load(model.update(log).to_bytes())
        assert updated.evaluate(log).accuracy > model.evaluate(log).accuracy - 0.05
    assert any("fitted by framefold 0.1" in str(each.message) for each in caught)
