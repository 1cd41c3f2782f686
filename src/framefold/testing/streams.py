"""The checks of a part that is fitted and streamed."""

from itertools import pairwise
from typing import Any

import numpy as np

from framefold.errors import RecipeError
from framefold.testing.comparing import EXACT, ROUNDED, CheckError, agreement, gathered
from framefold.testing.trials import CLASSES, KEYS, Trial, batch_of, decided
from framefold.testing.watching import watched

_PURE = "A result must depend only on `fitted` and its own input: not on the rest of its block, or on earlier calls."
_SAVED = "Return all that is learnt from `fit`, and keep nothing on the part, its class or its module."


def _labelled(decisions: Any) -> set[int]:
    """The keys that got a label, or would have if no rule had withheld it."""
    rows = decisions.select(["key", "reason"]).to_pylist()
    return {row["key"] for row in rows if row["reason"] not in ("no_evidence", "impossible")}


def decides(trial: Trial) -> None:
    """It fits, with calibration, and gives some decisions a label."""
    if not _labelled(decided(trial.fit(calibrate=True), [trial.log])):
        raise CheckError("no decision has a label, although no row lacks anything.")


def batch_cuts(trial: Trial) -> str:
    """The decisions are the same however the rows are cut into batches, or mixed with other keys'."""
    log, whole = trial.log, decided(trial.model, [trial.log])
    sizes = np.random.default_rng(0).choice([1, 1, 2, 3, 7, 17, 64], len(log)) * trial.frames.stride
    edges = np.unique(np.minimum(np.cumsum([0, 1, *sizes]), len(log)))
    ways = {
        "cut into small batches": [log.slice(start, end - start) for start, end in pairwise(edges)],
        "given one key at a time": [log.take(np.arange(key, len(log), KEYS)) for key in range(KEYS)],
    }
    found = [agreement(whole, decided(trial.model, way), f"with the rows {how}", _PURE) for how, way in ways.items()]
    return ROUNDED if ROUNDED in found else EXACT


def inputs_unchanged(trial: Trial) -> None:
    """No method writes to the arrays that it is given, which may be the caller's, or shared between threads."""
    changes: list[str] = []
    decided(trial.fit(part=watched(trial.part, changes)), [batch_of(trial.columns(1))])
    if changes:
        raise CheckError(f"`{changes[0]}` changed an array that it was given. Work on a copy.")


def save_and_load(trial: Trial) -> str:
    """A loaded model decides as the fitted one did, whatever has been fitted since."""
    model = trial.fit()
    expected = decided(model, [trial.log])
    trial.fit(trial.columns(2))
    return agreement(expected, decided(trial.reloaded(model), [trial.log]), "after saving and loading", _SAVED)


def snapshot_and_restore(trial: Trial) -> str:
    """A stream that is restored in mid-window, under a freshly loaded model, carries on as it would have."""
    cut = len(trial.log) * 2 // 3 + 1
    stream, rest = trial.reloaded(trial.model).stream(), trial.log.slice(cut)
    stream.push(trial.log.slice(0, cut))
    snapshot = stream.snapshot()
    expected = gathered([stream.push(rest), stream.flush()])
    restored = trial.reloaded(trial.model).stream(snapshot=snapshot)
    return agreement(expected, gathered([restored.push(rest), restored.flush()]), "after a restore", _PURE)


def empty_input(trial: Trial) -> None:
    """An empty batch, a run of one row, an empty text and a class without frames are all ordinary."""
    for rows in (0, 1):
        decided(trial.model, [trial.log.slice(0, rows)])
    columns = trial.columns(0)
    for name in trial.frames.inputs:
        columns[name][columns["label"] == CLASSES[1]] = np.nan if trial.frames.reads == "numbers" else None
        if trial.frames.reads == "text":
            columns[name][columns["key"] == 0] = ""
    decided(trial.fit(columns), [batch_of(columns), trial.log.slice(0, 0)])


def missing_values(trial: Trial) -> None:
    """Null, NaN and infinite readings spoil only their own frames, and a key that has nothing else is undecided."""
    columns, random = trial.columns(0), np.random.default_rng(0)
    holes: list[Any] = [np.nan, np.inf, -np.inf] if trial.frames.reads == "numbers" else [None]
    for name in trial.frames.inputs:
        where = np.flatnonzero(random.random(len(columns[name])) < 0.03 / (1 + trial.frames.lookback))
        columns[name][where] = np.resize(holes, len(where))
        columns[name][columns["key"] == 0] = holes[0]
    labelled = _labelled(decided(trial.fit(columns), [batch_of(columns)]))
    if 0 in labelled:
        raise CheckError("a key whose readings are all missing got a label. A frame made of them should be missing.")
    if not labelled:
        raise CheckError("a few missing readings in training left no decision with a label.")


def awkward_numbers(trial: Trial) -> None:
    """A column that was constant in training, and a reading of 1e30, give no NaN and leave other windows decided."""
    if trial.frames.reads == "numbers":
        training, streamed = trial.columns(0), trial.columns(1)
        training[trial.frames.inputs[0]][:] = 5.0
        streamed[trial.frames.inputs[0]][streamed["key"] % 2 == 0] = 5.0
        streamed[trial.frames.inputs[-1]][len(streamed["key"]) // 2 :][:2] = 1e30, -1e30
        if not _labelled(decided(trial.fit(training), [batch_of(streamed)])):
            raise CheckError("a column that was constant in training left no decision with a label.")


def repeatable_fit(trial: Trial) -> None:
    """The same rows give the same model, bit for bit."""
    if trial.fit().to_bytes() != trial.model.to_bytes():
        raise CheckError("two fits of the same rows gave different models. Seed all randomness, from a setting.")


def update(trial: Trial) -> None:
    """An update that brings a new class works, or is refused with a `RecipeError`."""
    columns = trial.columns(2)
    columns["label"][columns["label"] == CLASSES[0]] = "added"
    try:
        updated = trial.model.update(batch_of(columns))
    except RecipeError:
        return
    decided(trial.reloaded(updated), [trial.log])


CHECKS = (
    decides,
    batch_cuts,
    inputs_unchanged,
    save_and_load,
    snapshot_and_restore,
    empty_input,
    missing_values,
    awkward_numbers,
    repeatable_fit,
    update,
)
