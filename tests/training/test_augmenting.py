"""Altered copies of the training rows: what they are, and that a model then knows a device that is worn otherwise."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.transform import Rotation

import framefold as ff
from framefold.methods.frames.filters import Filters
from framefold.methods.frames.statistics import Statistics
from framefold.parts import Problem, Scorer
from framefold.parts.augment import axes_among

AXES = ["acc_x", "acc_y", "acc_z"]
SPINS = ["gyro_x", "gyro_y", "gyro_z"]
WINDOW = {"kind": "sliding", "size": 8}
ROWS = 256


def given_to_scorers(augment, log, **tables):
    """The examples of each fit, of which the first is the model's own."""
    seen = []

    class Watcher(Scorer):
        kind = "watcher"
        missing = "marginalise"

        def fit(self, examples):
            seen.append(examples)
            return {}

        def score(self, fitted, frames):
            return np.zeros((len(frames), 2))

    recipe = {
        "input": {"key": "key", "label": "label"},
        "frames": {"kind": "numeric", "columns": [name for name in log if name not in ("key", "label")]},
        "scorer": Watcher(),
        "augment": augment,
        "window": WINDOW,
        "decision": {"calibrate": False},
    }
    ff.fit(recipe | tables, log, workers=1)
    return sorted(seen, key=lambda examples: -len(examples.labels))


def log_of(names, numbers, keys=1):
    rows = np.arange(len(numbers))
    return {"key": rows * keys // len(rows), "label": rows // 32 % 2, **dict(zip(names, numbers.T, strict=True))}


def stretches(augment, names, numbers):
    """Each stretch of the rows, with its copy."""
    first, copy = np.split(given_to_scorers(augment, log_of(names, numbers))[0].frames, 2)
    np.testing.assert_array_equal(first, numbers)
    return list(zip(np.split(first, len(first) // 64), np.split(copy, len(first) // 64), strict=True))


def noise(columns, rows=ROWS):
    return np.random.default_rng(0).normal(size=(rows, columns))


def test_all_the_sensors_of_a_stretch_are_turned_alike_and_within_the_limit():
    angles = []
    for first, copy in stretches({"rotate": 30}, [*AXES, *SPINS, "heat"], noise(7, 2048)):
        turn, residual = Rotation.align_vectors(copy[:, :6].reshape(-1, 3), first[:, :6].reshape(-1, 3))
        assert residual < 1e-5
        np.testing.assert_array_equal(copy[:, 6], first[:, 6])
        angles.append(np.degrees(turn.magnitude()))
    assert min(angles) < 5 and 25 < max(angles) <= 30


def test_a_mirrored_gyroscope_still_agrees_with_the_motion():
    one, other = np.hsplit(noise(6, 4096), 2)
    names = [*AXES, "vx", "vy", "vz", *SPINS]
    signs = set()
    for first, copy in stretches({"mirror": True}, names, np.hstack([one, other, np.cross(one, other)])):
        np.testing.assert_allclose(copy[:, 6:], np.cross(copy[:, :3], copy[:, 3:6]))
        signs.add(tuple(copy[0, :3] / first[0, :3]))
    assert len(signs) == 8


def test_a_ring_turns_by_up_to_its_shift_and_keeps_its_spread():
    numbers = np.zeros((2048, 8))
    numbers[:, 0] = np.tile([1.0, -1.0], 1024)
    powers = np.array([(copy**2).mean(axis=0) for _, copy in stretches({"shift": 1}, list("abcdefgh"), numbers)])
    np.testing.assert_allclose(powers.sum(axis=1), 1)
    assert (powers.max(axis=0) > 0.5).tolist() == [True, True, *[False] * 5, True]


def test_only_the_named_columns_are_rescaled():
    pairs = stretches({"rescale": 2, "columns": ["b"]}, ["a", "b"], noise(2, 2048))
    factors = np.array([copy / first for first, copy in pairs])
    assert (factors[..., 0] == 1).all() and np.ptp(factors[..., 1], axis=1).max() < 1e-12
    assert 0.5 <= factors.min() < 0.6 and 1.7 < factors.max() <= 2


def test_labels_follow_their_rows_through_a_warp():
    examples = given_to_scorers({"warp": 2, "copies": 3}, log_of(["row"], np.arange(ROWS, dtype=float)[:, None]))[0]
    rows = examples.frames[:, 0]
    assert len(rows) == 4 * ROWS and (examples.labels == np.rint(rows) // 32 % 2).all()
    speeds = np.diff(rows[ROWS:].reshape(-1, 64))
    assert 0.5 <= speeds.min() < 0.7 and 1.4 < speeds.max() <= 2


def test_copies_are_held_out_with_their_rows():
    log = log_of(["a", "number"], np.column_stack([noise(1, 3072), np.arange(3072) // 512]), keys=6)
    whole, *folds = given_to_scorers({"rescale": 2, "columns": ["a"]}, log, decision={"calibrate": True})
    assert len(whole.labels) == 2 * 3072 and len(folds) == 3
    for fold in folds:
        assert np.unique(fold.frames[:, 1], return_counts=True)[1].tolist() == [1024] * 4


def test_a_missing_reading_spoils_no_other_row():
    numbers = noise(4)
    numbers[5, 0] = np.nan
    (_, copy), *_ = stretches({"rotate": 30, "shift": 1, "mirror": True, "columns": AXES}, [*AXES, "heat"], numbers)
    assert np.flatnonzero(np.isnan(copy).any(axis=1)).tolist() == [5]


def wrist(seed, signs=(1, 1, 1)):
    """Gravity lies along one axis or another."""
    labels = np.arange(4096) // 128 % 2
    numbers = np.array([[1.0, 0.2, 0], [0.2, 1, 0]])[labels] + np.random.default_rng(seed).normal(0, 0.1, (4096, 3))
    columns = dict(zip(AXES, (numbers * signs + np.multiply(signs, [0, 0, 1])).T, strict=True))
    return pa.table({"key": np.arange(4096) // 512, "label": labels, **columns})


WRIST = {
    "input": {"key": "key", "label": "label"},
    "frames": [{"kind": "numeric", "columns": AXES, "axes": 3}, {"kind": "filters", "filters": 32}],
    "accumulator": "pooling",
    "window": WINDOW,
}


@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
def test_a_model_of_mirrored_copies_knows_a_device_that_is_upside_down():
    turned = wrist(1, (-1, 1, -1))
    assert ff.fit(WRIST, wrist(0)).evaluate(turned).accuracy < 0.8
    model = ff.fit(WRIST | {"augment": {"mirror": True, "copies": 2}}, wrist(0))
    assert model.training.rows == 4096
    assert model.to_bytes() == ff.fit(model.recipe.tables(), wrist(0), workers=1).to_bytes()
    assert ff.load(model.to_bytes()).evaluate(turned).accuracy > 0.95
    assert model.update(wrist(2), forget=0.999).evaluate(turned).accuracy > 0.95


@pytest.mark.parametrize(
    "names",
    [
        *([form.format(axis) for axis in "xyz"] for form in ("acc_{}", "{}", "a{}", "{}Accel")),
        [f"Gyroscope {axis} (rad/s)" for axis in "XYZ"],
        ["v[0]", "v[1]", "v[2]"],
    ],
    ids=lambda names: names[0],
)
def test_axes_are_found_by_name(names):
    others = ["max", "lux", "tilt_x", "tilt_y", *(f"mfcc[{place}]" for place in range(4))]
    assert axes_among([*others, *reversed(names)]) == [tuple(names)]


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        ({"copies": 2}, "would not differ"),
        ({"rotate": 10}, "no columns are named like"),
        ({"rotate": 10, "axes": [["a", "b", "d"]]}, 'augment.axes: the frames do not read "d"'),
        ({"rotate": 10, "axes": [["a", "b", "a"]]}, "named twice"),
        ({"shift": 1, "columns": ["label"]}, 'augment.columns: the frames do not read "label"'),
    ],
)
def test_what_cannot_be_altered_is_refused(augment, message):
    with pytest.raises(ff.RecipeError, match=message):
        given_to_scorers(augment, log_of(["a", "b", "c"], noise(3)))


def test_text_is_refused():
    with pytest.raises(ff.RecipeError, match="read text"):
        ff.Recipe(frames={"kind": "words", "column": "text"}, augment={"warp": 2})


@pytest.mark.parametrize(
    ("columns", "whole_runs", "wanted"),
    [
        (AXES, False, {"mirror"}),
        ([f"emg{place}" for place in range(8)], False, {"shift", "rescale"}),
        (["heat", "light", "noise"], False, set()),
        (AXES, True, set()),
    ],
)
def test_the_search_is_offered_the_copies_that_suit_the_columns(columns, whole_runs, wanted):
    widths = (1,) * len(columns)
    problem = Problem(None, tuple(columns), "numbers", "numbers", True, len(columns), 0.0, 64, 2, widths, 64)
    for part in Filters, Statistics:
        offers = part.candidates(problem._replace(whole_runs=whole_runs))
        branches = [ff.Recipe.read(offer.tables()).branches[0] for offer in offers]
        assert {name for each in branches if each.augment for name in each.augment.model_fields_set} == wanted


def test_sequences_keep_their_default_parts_and_may_be_of_any_length():
    sequences = [noise(3, rows) for rows in range(1, 13)]
    model = ff.fit_sequences(sequences, [0, 1] * 6, augment={"rotate": 20, "warp": 1.5})
    assert model.recipe.branches[0].accumulator.kind == "pooling"
