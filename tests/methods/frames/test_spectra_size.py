"""With no `size`, the segments of `spectra` follow the window."""

import numpy as np
import pytest

import framefold as ff


def hums(count, rows, seed):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    phases = (0.5 + labels[:, None]) * np.arange(rows) + random.uniform(0, 7, (count, 1))
    return np.sin(phases) + random.normal(0, 0.5, phases.shape), labels.tolist()


def test_sequences_somewhat_shorter_than_those_in_training_have_a_segment():
    model = ff.fit_sequences(*hums(40, 256, seed=0), frames="spectra")
    sequences, labels = hums(10, 150, seed=1)
    assert ff.load(model.to_bytes()).predict(sequences) == labels


@pytest.mark.parametrize(("rows", "size"), [(100, 100), (8, 32), (1, "list")])
def test_the_size_follows_the_window(rows, size):
    waves = hums(60, 64, seed=0)[0]
    recipe = {"frames": {"kind": "spectra", "columns": ["x"]}, "window": {"kind": "sliding", "size": rows}}
    model = ff.fit(recipe, {"x": list(waves) if size == "list" else waves.ravel()})
    assert model.recipe.branches[0].first_frames.size == size
