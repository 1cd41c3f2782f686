"""A log is read for a fit as a stream would read it."""

import numpy as np
import pytest

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")


@pytest.mark.parametrize("transforms", [[], [{"kind": "filter", "columns": ["x"], "low_pass": 5, "rate": 50}]])
def test_a_fit_cuts_runs_at_the_gaps_in_serials_that_its_streams_cut_at(transforms):
    rows = np.arange(2000)
    log = {"n": rows + rows // 100 * 20, "x": np.sin(rows) + rows // 100, "state": rows // 500 % 2}
    recipe = {"transforms": transforms, "frames": {"kind": "numeric", "columns": ["x"], "deltas": 1}}
    recipe["window"] = {"kind": "sliding", "size": 30}
    given = {"serial": "n", "label": "state"}
    learnt = ff.fit(recipe | {"input": given}, log)
    assert learnt.training.shortest_run == 100
    assert learnt.to_bytes() == ff.fit(recipe | {"input": given | {"consecutive": True}}, log).to_bytes()
    assert ff.cross_validate(recipe | {"input": given}, log, 2).windows <= learnt.evaluate(log).windows == 60


def test_ctrl_c_in_a_fit_is_not_turned_into_another_error(press_ctrl_c):
    rows = np.arange(4000)
    log = {"key": [f"{row:02000}" for row in rows], "x": np.sin(rows), "state": rows % 2}
    recipe = {"input": {"key": "key", "label": "state"}, "frames": {"kind": "numeric", "columns": ["x"]}}
    ff.fit(recipe, log)
    for delay in np.linspace(0.001, 0.04, 40):
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c(delay)
            for _ in range(100):
                ff.fit(recipe, log)
