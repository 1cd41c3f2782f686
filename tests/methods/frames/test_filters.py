import numpy as np
import pytest

import framefold as ff
from framefold.errors import FileError
from framefold.methods.accumulators.pooling_features import Places
from framefold.methods.frames.filters import Filters
from framefold.parts import Layout, Problem, Rows, UsualWindow


def walk(count=300, columns=3):
    return np.random.default_rng(0).normal(size=(count, columns)).cumsum(axis=0)


def learnt(numbers, **settings):
    part = Filters(**{"columns": ["x"], "filters": 100, "reach": 60, **settings})
    arrays = part.fit(Rows(numbers))
    return part, arrays, part.prepare(arrays, ("x",) * numbers.shape[1])


def frames_of(part, fitted, numbers):
    return part.make(fitted, Rows(numbers, (), np.arange(len(numbers))))


def fitted_frames(window, run_rows, **settings):
    rows = np.arange(4 * run_rows)
    log = {"key": rows // run_rows, "label": rows // run_rows % 2, "x": walk(len(rows), 1)[:, 0]}
    recipe = {
        "input": {"key": "key", "label": "label"},
        "frames": {"kind": "filters", "columns": ["x"], **settings},
        "accumulator": "pooling",
        "window": window,
        "decision": {"calibrate": False},
    }
    return ff.load(ff.fit(recipe, log).to_bytes()).recipe.branches[0].frames


@pytest.mark.parametrize("columns", [1, 3, 40])
@pytest.mark.parametrize("aligned", [False, True])
def test_frames_are_the_responses_of_the_filters(columns, aligned):
    numbers, positions = walk(columns=columns), np.arange(300)
    part, arrays, fitted = learnt(numbers, aligned=aligned, filters=333)
    standard = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
    taps = standard[np.maximum(positions[:, None, None] - arrays["lags"], 0), arrays["columns"]]
    wanted = (taps * arrays["weights"]).sum(axis=2) * (positions[:, None] >= arrays["first_positions"])
    wanted = np.column_stack([wanted, positions]) if aligned else wanted
    np.testing.assert_allclose(frames_of(part, fitted, numbers), wanted, atol=2e-4)
    assert arrays["first_positions"].any() == aligned
    assert set(arrays["columns"].ravel()) == set(range(columns))
    assert 60 - 8 < arrays["lags"].max() <= 60


def test_filters_of_differences_do_not_see_an_offset():
    part, _, fitted = learnt(walk())
    moved = np.abs(frames_of(part, fitted, walk() + 10) - frames_of(part, fitted, walk())).max(axis=0)
    groups = np.array(part.layout(fitted).groups)
    assert moved[groups == 1].max() < 1e-3 < moved[groups == 0].max()


def test_only_a_row_with_no_reading_gives_a_missing_frame():
    numbers = walk()
    part, _, fitted = learnt(numbers)
    numbers[99:102] = numbers[99]
    numbers[:, 2] = walk()[:, 2].mean()
    wanted = frames_of(part, fitted, numbers)
    numbers[:, 2] = numbers[100, 0] = np.nan
    np.testing.assert_allclose(frames_of(part, fitted, numbers), wanted, atol=1e-6)
    numbers[100] = np.nan
    assert np.flatnonzero(np.isnan(frames_of(part, fitted, numbers)).any(axis=1)).tolist() == [100]


@pytest.mark.parametrize(
    ("window", "run_rows", "settings", "wanted"),
    [
        ({"kind": "sequence"}, 100, {}, (1024, 99, True, 1)),
        ({"kind": "sequence"}, 2, {}, (1024, 9, True, 1)),
        ({"kind": "sequence"}, 12_800, {}, (1024, 8192, True, 10)),
        ({"kind": "sliding", "size": 100}, 100, {}, (1024, 99, True, 1)),
        ({"kind": "sliding", "size": 64, "hop": 32}, 500, {}, (512, 192, False, 2)),
        ({"kind": "sliding", "size": 64, "hop": 32, "unit": "frames"}, 500, {}, (512, 192, False, 1)),
        ({"kind": "sequence"}, 100, {"filters": 5, "reach": 20, "aligned": False, "hop": 3}, (5, 20, False, 3)),
    ],
)
def test_settings_that_are_not_given_follow_the_window(window, run_rows, settings, wanted):
    frames = fitted_frames(window, run_rows, **settings)
    assert (frames.filters, frames.reach, frames.aligned, frames.hop) == wanted


def test_a_filter_that_reads_past_its_reach_is_refused():
    part, arrays, _ = learnt(walk())
    with pytest.raises(FileError, match="not there"):
        part.prepare(arrays | {"lags": arrays["lags"] + 8}, ("x",) * 3)


def test_a_lone_wild_reading_has_its_neighbour_s_value_and_several_are_clipped():
    numbers = walk()
    part, arrays, fitted = learnt(numbers)
    numbers[99:102] = numbers[99]
    numbers[200:205, 1] = arrays["high"][1]
    wanted = frames_of(part, fitted, numbers)
    numbers[100, 0], numbers[201:204, 1] = -1e9, 1e300
    np.testing.assert_allclose(frames_of(part, fitted, numbers), wanted, atol=1e-3)


def test_named_alone_they_are_pooled():
    frames = {"kind": "filters", "columns": ["x"]}
    assert ff.Recipe(frames=frames).branches[0].accumulator.kind == "pooling"
    assert ff.Recipe(frames=frames, scorer="gaussian").branches[0].accumulator.kind == "logprob_sum"
    signals = np.random.default_rng(0).normal(size=(8, 20))
    model = ff.fit_sequences(signals, [0, 1] * 4, frames={"kind": "filters", "filters": 32})
    assert model.recipe.branches[0].accumulator.kind == "pooling"


@pytest.mark.parametrize("runs", [100, 1171, 1172, 2000, 3515, 3516, 6500])
def test_there_are_never_so_many_filters_that_some_runs_go_unlearnt(runs):
    problem = Problem(None, ("x",), "numbers", "numbers", True, 1, 0.0, 50, 3, whole_runs=True, runs=runs)
    searched = next(Filters.candidates(problem)).frames
    plain = Filters(columns=("x",)).for_window(UsualWindow(50, True, runs=runs))
    for frames, peaks in (searched, 256), (plain, 48):
        features = Places.of(Layout("numbers", frames.filters + 1, ends_with_position=True), 2, peaks).size
        assert 8 * features * runs <= 256 * 2**20
    assert searched.filters >= plain.filters >= 512
