"""The strongest stretch, against trying every stretch."""

import numpy as np
import pytest

import framefold as ff

CLASSES = ["a", "b", "c"]


def scored(accumulator):
    recipe = {"input": {"key": "key"}, "frames": {"kind": "numeric", "columns": CLASSES}, "scorer": "precomputed"}
    log = {"key": [0, 1], "a": [0.0, -1.0], "b": [-1.0, 0.0], "c": [-2.0, -2.0]}
    return ff.fit(recipe | {"accumulator": accumulator, "decision": {"calibrate": False, "check_input": False}}, log)


def test_the_label_scores_its_strongest_stretch_against_the_best_other_class():
    scores = np.log(np.random.default_rng(0).dirichlet(np.ones(3), 60))
    model = scored({"kind": "strongest", "label": "b", "cost": 0.5})
    log = {"key": [0] * 60, **dict(zip(CLASSES, scores.T, strict=True))}
    for decision in model.replay(log, window={"kind": "sliding", "size": 12, "hop": 5}).read_all().to_pylist():
        window = scores[decision["start_row"] : decision["end_row"]]
        sums = window.sum(axis=0)
        rival = 0 if sums[0] > sums[2] else 2
        leads = window[:, 1] - window[:, rival]
        strength = max(leads[start:end].sum() for end in range(len(window) + 1) for start in range(end + 1))
        wanted = [sums[0] - sums[rival], strength - 0.5 * np.log(1 + len(window)), sums[2] - sums[rival]]
        assert decision["scores"] == pytest.approx(wanted)


def test_it_learns_the_rarest_class_and_keeps_it_through_an_update():
    texts, labels = ["see you at lunch"] * 6 + ["win a free prize"] * 3, ["ham"] * 6 + ["spam"] * 3
    model = ff.fit_sequences(texts, labels, accumulator="strongest")
    hidden = "see you at lunch " * 20 + "win a free prize " + "see you at lunch " * 20
    assert model.predict([hidden, "see you at lunch " * 40]) == ["spam", "ham"]
    updated = model.update({"sequence": [0], "text": ["rain again"], "label": ["forecast"]})
    assert updated.predict([hidden, "rain again"]) == ["spam", "forecast"]


def test_an_absent_class_is_refused():
    with pytest.raises(ff.RecipeError, match='label: there is no class "d"'):
        scored({"kind": "strongest", "label": "d"})
