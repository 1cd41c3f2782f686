"""Models and snapshots of every released format still open, and decide as they did."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import framefold as ff
from framefold.cli import main
from framefold.io.archive import MODEL, SNAPSHOT
from framefold.methods import framefold_parts
from framefold.parts import Summing
from framefold.testing.samples import sensor_model

HERE = Path(__file__).parent
MODELS = sorted([*HERE.glob("*/*.ffm"), *HERE.glob("*/bursts/*.ffm")])


@pytest.mark.parametrize("path", MODELS, ids=lambda path: str(path.relative_to(HERE)))
def test_a_stored_model_and_snapshot_decide_as_they_did(path):
    stream = ff.load(path).stream(snapshot=path.with_suffix(".snapshot").read_bytes())
    assert stream.position == {"row": 84}
    decisions = stream.push(pq.read_table(path.with_name("rows.parquet"))).to_pylist() + stream.flush().to_pylist()
    expected = pq.read_table(path.with_suffix(".parquet")).to_pylist()
    assert len(decisions) == len(expected) > 0
    for found, wanted in zip(decisions, expected, strict=True):
        for name, value in wanted.items():  # another processor rounds differently
            assert found[name] == (pytest.approx(value, 1e-3, 1e-4) if isinstance(value, float | list) else value)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: str(path.relative_to(HERE)))
def test_a_stored_model_keeps_its_fingerprint_when_it_is_saved_again(path):
    assert ff.load(ff.load(path).to_bytes()).fingerprint == path.read_bytes()[-16:].hex()


def test_each_format_has_samples():
    for version in range(1, max(MODEL.version, SNAPSHOT.version) + 1):
        assert any((HERE / str(version)).glob("*.ffm"))


def kinds_in(table):
    if isinstance(table, dict):
        return {table.get("kind")}.union(*map(kinds_in, table.values()))
    return set().union(*map(kinds_in, table)) if isinstance(table, list | tuple) else set()


def test_each_built_in_part_is_in_a_sample():
    stored = kinds_in([ff.load(path).recipe.model_dump() for path in MODELS])
    assert {part.kind for part in framefold_parts()} <= stored


def test_rows_sent_again_after_a_snapshot_of_format_1_are_not_used_twice():
    """Its keys have had serials 0 to 20, a second apart. Those from 18 on still wait."""
    folder, rejected = HERE / "1" / "bursts", []
    model = ff.load(folder / "bursts.ffm")
    stream = model.stream(snapshot=(folder / "bursts.snapshot").read_bytes(), on_rejected=rejected.append)
    for serial in range(22):
        stream.push_row({"key": 0, "t": serial, "serial": serial, "x": [0.0] * 4, "heat": 0.0})
    stream.flush()
    assert [(each.values["serial"], each.cause) for each in rejected] == [(i, "too_old") for i in range(1, 18)]
    assert (stream.stats.used, stream.stats.repeated) == (84 + 1, 4)


def inspected(path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(path)])
    return capsys.readouterr().out


def test_inspect_says_what_a_new_fit_would_add(capsys, tmp_path):
    path = HERE / "1" / "signals.ffm"
    assert "a new fit would add: no label for input that is unlike training" in inspected(path, capsys)
    assert not ff.load(path).recipe.decision.check_input

    sensor_model().save(tmp_path / "new.ffm")
    assert "a new fit" not in inspected(tmp_path / "new.ffm", capsys)


class Halved(Summing):
    """As 0.1.0 let a part be written: it sums without saying so, and each branch has its own prior."""

    kind = "halved"
    favoured: int = 0

    def finish(self, fitted, totals, frames):
        return totals / 2

    def log_prior(self, fitted):
        return np.log(np.where(np.arange(2) == self.favoured, 0.9, 0.1))


def test_a_plugin_of_format_1_keeps_the_sums_and_the_prior_that_it_was_fitted_under():
    folder = HERE / "1" / "plugin"
    model = ff.load(folder / "model.ffm", plugins=[Halved])
    found = model.replay(folder / "rows.parquet", window={"size": 16}).read_all().to_pydict()
    expected = pq.read_table(folder / "decisions.parquet").to_pydict()
    assert (found["label"], found["reason"]) == (expected["label"], expected["reason"])
    for name in ("scores", "probabilities"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5)
