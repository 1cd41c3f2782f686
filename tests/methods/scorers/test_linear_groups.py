import numpy as np
import pytest

import framefold as ff
from framefold.methods.scorers.linear import Linear
from framefold.parts import Examples, Layout, Task

GROUPS = (0,) * 10 + (1,) * 990


def drawn(count, seed):
    """Only the ten features of the first group tell the classes apart."""
    labels = np.arange(count, dtype=np.int32) % 3
    frames = np.random.default_rng(seed).normal(size=(count, len(GROUPS)))
    frames[:, :9] += 1.5 * (labels[:, None] == np.arange(9) % 3)
    return frames, labels


def accuracy(groups, frames, labels, owners):
    task = Task(Layout("numbers", len(GROUPS), groups=groups), ("a", "b", "c"))
    part = Linear()
    fitted = part.prepare(part.fit(Examples(frames, labels, task, np.arange(len(labels)), owners)), task)
    unseen, truth = drawn(900, 1)
    return np.mean(part.score(fitted, unseen).argmax(axis=1) == truth)


@pytest.mark.parametrize("count", [60, 600])
def test_a_group_of_noise_does_not_drown_a_useful_one(count):
    given = *drawn(count, 0), np.arange(count)
    assert accuracy(GROUPS, *given) > 0.88 > accuracy((), *given)


def test_features_that_only_tell_people_apart_get_little_weight():
    """Leaving out single examples would trust them, as each person's other examples give the class away."""
    frames, labels = drawn(300, 0)
    people = np.arange(300) % 30
    frames[:, 10:] = np.random.default_rng(2).normal(size=(30, 990))[people]
    weights = []
    for owners in (people, np.arange(300)):
        task = Task(Layout("numbers", len(GROUPS), groups=GROUPS), ("a", "b", "c"))
        learnt = Linear().fit(Examples(frames, labels, task, np.arange(300), owners))["weights"]
        weights.append(np.linalg.norm(learnt[:10]) / np.linalg.norm(learnt[10:]))
    assert weights[0] > 10 * weights[1]


def test_one_recording_of_each_class_is_enough():
    frames, labels = drawn(90, 0)
    assert accuracy(GROUPS, frames, labels, labels) > 0.88


def test_hundreds_of_classes_do_not_mask_each_other_after_a_fit_or_an_update():
    """Each class is a random walk under white noise, so most lie among others. The nearest mean is then best."""
    random = np.random.default_rng(0)
    labels = np.arange(800) % 200
    sequences = random.normal(0, 1 / 3, (200, 50)).cumsum(axis=1)[labels] + random.normal(0, 0.6, (800, 50))
    means = sequences[:600].reshape(3, 200, 50).mean(axis=0)
    by_nearest = np.mean(np.linalg.norm(sequences[600:, None] - means, axis=2).argmin(axis=1) == labels[600:])

    settings = {"frames": {"filters": 256}, "decision": {"calibrate": False}}
    whole = ff.fit_sequences(sequences[:600], labels[:600], **settings)
    early, late = np.flatnonzero(labels[:600] < 180), np.flatnonzero(labels[:600] >= 180)
    earlier = ff.load(ff.fit_sequences(sequences[early], labels[early], **settings).to_bytes())
    for model in (whole, earlier.update(sequences[late], labels=labels[late])):
        assert np.mean(model.predict(sequences[600:]) == labels[600:]) > by_nearest - 0.15
