import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

import framefold as ff
from framefold.methods.scorers import landmarks
from framefold.methods.scorers.landmarks import Landmarks
from framefold.parts import Examples, Growth, Layout, Task

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.normal(size=(1500, 4))
LABELS = (POINTS[:, 0] * POINTS[:, 1] > 0).astype(np.int32)
LABELS[POINTS[:, 2] > 1] = 2
TRAIN, TEST = np.arange(1000), np.arange(1000, 1500)


def examples(points, labels, classes=3):
    places = np.arange(len(labels))
    return Examples(points, labels, Task(Layout("numbers", 4), tuple(range(classes))), places, places)


def log_odds(arrays, points):
    scorer, counts = Landmarks(), arrays["counts"]
    fitted = scorer.prepare(arrays, Task(Layout("numbers", 4), tuple(range(len(counts)))))
    return scorer.score(fitted, points) + np.log(counts / counts.sum())


def accuracy(arrays):
    return np.mean(log_odds(arrays, POINTS[TEST]).argmax(axis=1) == LABELS[TEST])


def test_its_margins_are_near_those_of_ridge_with_the_whole_kernel():
    arrays = Landmarks().fit(examples(POINTS[TRAIN], LABELS[TRAIN]))
    centred = POINTS - POINTS[TRAIN].mean(axis=0)
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    kernel = np.exp(directions @ directions[TRAIN].T) + 1000  # the constant frees the offsets
    oracle = KernelRidge(0.2, kernel="precomputed").fit(kernel[TRAIN], 2 * np.eye(3)[LABELS[TRAIN]] - 1)
    margins = log_odds(arrays, POINTS[TEST]) / arrays["factor"]
    assert np.abs(margins - oracle.predict(kernel[TEST])).mean() < 0.02
    assert accuracy(arrays) > 0.87


def test_no_landmark_is_a_training_frame_however_often_it_is_repeated():
    points = np.vstack([POINTS[:60], np.tile(POINTS[60:62], (20, 1))])
    arrays = Landmarks().fit(examples(points, np.append(LABELS[:60] % 2, [2] * 40).astype(np.int32)))
    centred = points - arrays["centre"]
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    assert len(arrays["landmarks"]) > 5
    assert np.linalg.norm(directions[:, None] - arrays["landmarks"], axis=2).min() > 0.02


def test_an_update_learns_a_new_class_and_keeps_the_others():
    old, new = TRAIN[LABELS[TRAIN] < 2], TRAIN[LABELS[TRAIN] == 2]
    first = Landmarks().fit(examples(POINTS[old], LABELS[old], 2))
    updated = Landmarks().update(first, examples(POINTS[new], LABELS[new]), Growth(np.arange(2), 3))
    assert accuracy(updated) > accuracy(Landmarks().fit(examples(POINTS[TRAIN], LABELS[TRAIN]))) - 0.05
    assert accuracy(updated) > accuracy(first) + 0.05


def test_updates_stop_adding_landmarks_at_twice_the_count():
    scorer, given = Landmarks(count=8), examples(POINTS[TRAIN], LABELS[TRAIN])
    arrays = scorer.fit(given)
    for _ in range(4):
        arrays = scorer.update(arrays, given, Growth.among(3))
    assert len(arrays["landmarks"]) == 16


def test_a_sample_keeps_a_rare_class_and_the_classes_shares(monkeypatch):
    monkeypatch.setattr(landmarks, "_MOST_VALUES", 200 * 2052)
    labels = np.append([2] * 3, LABELS[3:] % 2).astype(np.int32)
    counts = Landmarks().fit(examples(POINTS, labels))["counts"]
    assert counts[2] == 3
    np.testing.assert_allclose(counts, np.bincount(labels), rtol=0.2)


@pytest.mark.parametrize(("name", "value"), [("weights", np.inf), ("counts", -1), ("landmarks", np.inf)])
def test_arrays_out_of_range_are_refused(name, value):
    arrays = Landmarks().fit(examples(POINTS[:50], LABELS[:50]))
    arrays[name].flat[0] = value
    with pytest.raises(ff.FileError, match="out of range"):
        log_odds(arrays, POINTS[:1])
