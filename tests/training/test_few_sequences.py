"""Sets with a handful of sequences for each class, where little can be held out."""

import numpy as np
import pytest

import framefold as ff
from framefold.methods.frames.words import Words
from framefold.parts import Candidate


def tones(each, seed, classes=4, noise=1.0):
    random = np.random.default_rng(seed)
    labels = list(range(classes)) * each
    waves = np.sin([(0.3 + 0.2 * label) * np.arange(64) + random.uniform(0, 7) for label in labels])
    return waves + random.normal(0, noise, waves.shape), labels


def accuracy_and_confidence(model, sequences, labels):
    decisions = model.decide(sequences)
    are_right = [decision.label == label for decision, label in zip(decisions, labels, strict=True)]
    return np.mean(are_right), np.mean([decision.confidence for decision in decisions])


@pytest.mark.parametrize("each", [6, 10])
def test_confidence_is_near_the_accuracy_on_whole_sequences_and_falls_on_their_starts(each):
    sequences, labels = tones(30, seed=99)
    models = [ff.fit_sequences(*tones(each, seed)) for seed in range(4)]
    accuracy, confidence = np.mean([accuracy_and_confidence(model, sequences, labels) for model in models], axis=0)
    assert confidence == pytest.approx(accuracy, abs=0.08)
    _, on_starts = np.mean([accuracy_and_confidence(model, sequences[:, :12], labels) for model in models], axis=0)
    assert on_starts < 0.6


def test_with_too_few_to_calibrate_the_model_says_so_and_is_not_too_sure():
    model = ff.fit_sequences(*tones(2, seed=0))
    accuracy, confidence = accuracy_and_confidence(model, *tones(30, seed=99))
    assert "cautious default" in model.calibration
    assert 1 / 4 < confidence < accuracy + 0.05


@pytest.mark.parametrize("each", [1, 2])
def test_a_search_on_one_or_two_sequences_of_each_class_is_as_good_as_no_search(each):
    training, test = tones(each, seed=0, classes=10, noise=0.5), tones(10, seed=99, classes=10, noise=0.5)
    plain = accuracy_and_confidence(ff.fit_sequences(*training), *test)[0]
    model = ff.fit_sequences(*training, auto=True)
    assert accuracy_and_confidence(model, *test)[0] >= plain - 0.03
    if each == 2:  # each fold then has one sequence of every class
        assert model.leaderboard.folds == 2


def test_one_long_recording_of_each_class_teaches_short_clips():
    random = np.random.default_rng(0)
    spreads = [1.0, 1.5, 2.2]
    model = ff.fit_sequences([random.normal(0, spread, (2000, 2)) for spread in spreads], [0, 1, 2])
    clips = [random.normal(0, spread, (100, 2)) for spread in spreads * 20]
    assert accuracy_and_confidence(model, clips, [0, 1, 2] * 20)[0] > 0.95


class Leading(Words):
    kind = "leading"

    @classmethod
    def candidates(cls, problem):
        if isinstance(problem.frames, cls):
            yield Candidate("leading", 1e6, problem.frames, leads=True)


@pytest.mark.parametrize("kind", ["leading", "characters"])
@pytest.mark.parametrize("classes", [3, 12])
def test_with_one_text_of_each_class_a_search_keeps_the_frames_that_lead_or_are_named(kind, classes):
    random = np.random.default_rng(0)
    words = ["my", "card", "is", "lost", "where", "money", "the", "rate", "please", "top", "up"]
    log = {"text": [" ".join(random.choice(words, 6)) for _ in range(classes)], "label": list(range(classes))}
    recipe = {"input": {"label": "label"}, "frames": {"kind": kind, "column": "text"}}
    model = ff.fit(recipe, log, auto=True, plugins=[Leading])
    assert [branch.first_frames.kind for branch in model.recipe.branches] == [kind]
    assert len(model.leaderboard) == 1


@pytest.mark.parametrize("lengths", [(2000, 2000, 2000), (1200, 2000, 3100)])
def test_a_few_long_recordings_of_each_class_teach_short_clips(lengths):
    random = np.random.default_rng(0)
    spreads = [1.0, 1.3, 1.7]
    recordings = [random.normal(0, spread, (rows, 2)) for rows in lengths for spread in spreads]
    clips = [random.normal(0, spread, (100, 2)) for spread in spreads * 20]
    assert accuracy_and_confidence(ff.fit_sequences(recordings, [0, 1, 2] * 3), clips, [0, 1, 2] * 20)[0] > 0.95
    tables = [{"x": each[:, 0], "y": each[:, 1]} for each in recordings]
    assert ff.fit_sequences(tables, [0, 1, 2] * 3).recipe.branches[0].first_frames.kind == "numeric"
    by_choice = ff.fit_sequences(recordings, [0, 1, 2] * 3, frames={"filters": 32})
    assert by_choice.recipe.branches[0].first_frames.kind == "filters"


def test_a_few_long_cases_that_differ_in_their_course_are_decided_whole_and_a_clip_is_warned_of():
    labels = [0, 1] * 8
    bumps = [np.exp(-(((np.arange(1000) - 300 - 400 * label) / 40) ** 2)) for label in labels]
    cases = bumps + np.random.default_rng(0).normal(0, 0.1, (16, 1000))
    model = ff.load(ff.fit_sequences(cases[:6], labels[:6]).to_bytes())
    assert model.predict(cases[6:]) == labels[6:]
    with pytest.warns(ff.FramefoldWarning, match="whole sequences of 1,000 rows"):
        model.predict(cases[6:, :200])
