"""The checks of what only some parts do or declare. Each applies to the parts that `ABILITIES` picks for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

import framefold as ff
from framefold.parts import Accumulator, Frames, Part, Problem, Scorer, Summing, Transform
from framefold.parts.calling import is_default
from framefold.testing.cases import CLASSES, KEYS, TIME, Case, batch_of, decided
from framefold.testing.comparing import CheckError, agreement, gathered

_STATE = "Keep all that is remembered in `rows.state`, and read a row's through `rows.run`."


def fresh_runs(case: Case) -> str:
    """A key's next run is decided as if it were the first, although it comes in the same batch."""
    later = case.columns(1)
    later[TIME] = later[TIME] + np.timedelta64(1, "D")
    stream = case.model.stream(window={"max_gap": "1h"})
    found = gathered([stream.push(pa.concat_batches([batch_of(case.columns(2)), batch_of(later)])), stream.flush()])
    second_run = found.filter(found["start_time"].to_numpy() >= later[TIME][0])
    return agreement(decided(case.model, [batch_of(later)]), second_run, "in a key's second run", _STATE)


def ticks(case: Case) -> str:
    """Being told that time has passed changes when a held row is given, and not what it holds."""
    stream, batches = case.model.stream(), []
    for start in range(0, len(case.log), KEYS):
        rows = case.log.slice(start, KEYS)
        batches += [stream.advance(rows[TIME][0].as_py()), stream.push(rows)]
    remedy = "A tick is no row: give what is due by its time, and change nothing else."
    return agreement(decided(case.model, [case.log]), gathered([*batches, stream.flush()]), "with ticks", remedy)


def chains(case: Case) -> str:
    """Frames decide alike whether they read columns, or frames that are those columns."""
    frames = case.frames
    following = {name: value for name, value in frames.settings().items() if name not in ("column", "columns")}
    tables = case.recipe().tables() | {"frames": [{"kind": "numeric", "columns": frames.inputs}, following]}
    chained = ff.fit(tables, batch_of(case.columns(0)), plugins=[type(frames)])
    remedy = "Take the columns from `rows.numbers`, and their names from `prepare`, rather than from the settings."
    return agreement(decided(case.model, [case.log]), decided(chained, [case.log]), "after other frames", remedy)


def default_window(case: Case) -> None:
    """A recipe with no window fits, and gives a decision for each row or each key, as the frames declare."""
    tables = {name: table for name, table in case.recipe().tables().items() if name != "window"}
    model = ff.fit(tables, batch_of(case.columns(0)), plugins=[type(case.part)])
    expected = len(case.log) if case.frames.default_window == "row" and not case.frames.closes_runs else KEYS
    if (found := len(decided(model, [case.log]))) != expected:
        raise CheckError(f"with its default window, there are {found} decisions in place of {expected}.")


def shortcuts(case: Case) -> None:
    """`fuse` and `nested` give what `make` would."""
    kind = type(case.part)
    plain: Any = type(
        kind.__name__, (kind,), {"__module__": kind.__module__, "fuse": Frames.fuse, "nested": Frames.nested}
    )
    accumulator = {"accumulator": "mean"} if case.frames.makes == "numbers" else {}
    models = [
        ff.fit(case.recipe(part).replace(scorer=None, **accumulator), batch_of(case.columns(0)))
        for part in (plain.model_construct(**dict(case.part)), case.part)
    ]
    expected, found = (decided(model, [case.log]).select(["frames", "scores"]) for model in models)
    agreement(expected, found, "by `fuse` or `nested`", "Each must come to what `make` does.")


def window_totals(case: Case) -> None:
    """Sums and maxima over the panes of a sliding window are those of its rows taken alone."""
    rows = case.log.take(np.arange(0, len(case.log), KEYS))
    sliding = decided(case.model, [rows])
    stream, alone = case.model.stream(window={"kind": "sequence"}), []
    for start, end in zip(sliding["start_row"].to_pylist(), sliding["end_row"].to_pylist(), strict=True):
        alone += [stream.push(rows[start:end]), stream.flush()]
    remedy = "`lift` must give each frame what it would in any other window."
    agreement(sliding.select(["scores"]), gathered(alone).select(["scores"]), "with each window alone", remedy)


def declared_sums(case: Case) -> None:
    """Where an accumulator says that it `sums`, four times the rows give about four times the scores."""
    once = case.log.take(np.arange(0, len(case.log), KEYS))
    short, long = (_whole_scores(case, once.take(np.repeat(np.arange(len(once)), times))) for times in (1, 4))
    if np.ptp(long) < 2 * np.ptp(short):
        raise CheckError("it says that it `sums`, but its scores do not grow with the window. Make `sums` False.")


def declared_likelihoods(case: Case) -> None:
    """Where a scorer gives likelihoods, they fall for readings far from all of training."""
    columns = case.columns(1)
    usual = case.model.score_frames(batch_of(columns)).max(axis=1)
    for name in case.features:
        columns[name] = columns[name] * 1000
    if np.median(case.model.score_frames(batch_of(columns)).max(axis=1)) >= usual.min():
        raise CheckError("its scores do not fall for readings 1,000 deviations out. Leave `only_compares` True.")


def candidates(case: Case) -> None:
    """Each candidate that it offers for a signal or a text makes a sound recipe."""
    signal = Problem({"kind": "numeric", "columns": ["x"]}, ("x",), "numbers", "numbers", True, 1, 0, 128, len(CLASSES))
    text = Problem({"kind": "words", "column": "x"}, ("x",), "text", "tokens", True, 1, 80, 1, len(CLASSES))
    for problem in (signal, text, signal._replace(replaceable=False), text._replace(replaceable=False)):
        for candidate in case.part.candidates(problem):
            ff.Recipe.read(candidate.tables(), [type(case.part)])
            if not problem.replaceable and candidate.frames != problem.frames:
                raise CheckError("it offers other frames where `problem.replaceable` is False. Use `problem.frames`.")


def _whole_scores(case: Case, rows: pa.RecordBatch) -> Any:
    stream = case.model.stream(window={"kind": "sequence"})
    stream.push(rows)
    scores = np.array(stream.flush()["scores"][0].as_py())
    return scores[np.isfinite(scores)]


def _overrides(part: Part, contract: type[Part], method: str) -> bool:
    own, default = getattr(type(part), method), getattr(contract, method)
    return getattr(own, "__func__", own) is not getattr(default, "__func__", default)


def _has_state(case: Case) -> bool:
    contract = Frames if isinstance(case.part, Frames) else Transform
    return isinstance(case.part, contract) and _overrides(case.part, contract, "state_size")


def _has_shortcuts(case: Case) -> bool:
    return isinstance(case.part, Frames) and not all(is_default(case.part, name) for name in ("fuse", "nested"))


def _gives_likelihoods(case: Case) -> bool:
    """One whose columns are its classes passes on another system's scores, which need not follow the readings."""
    declares = isinstance(case.part, Scorer) and not case.part.only_compares
    return declares and case.name == "numbers" and not _overrides(case.part, Scorer, "classes")


ABILITIES: dict[Callable[[Case], str | None], Callable[[Case], bool]] = {
    fresh_runs: _has_state,
    ticks: lambda case: isinstance(case.part, Transform) and case.part.holds_rows,
    chains: lambda case: (
        isinstance(case.part, Frames) and case.part.reads == "numbers" and not _overrides(case.part, Frames, "inputs")
    ),
    default_window: lambda case: isinstance(case.part, Frames),
    shortcuts: _has_shortcuts,
    window_totals: lambda case: isinstance(case.part, Summing),
    declared_sums: lambda case: isinstance(case.part, Accumulator) and case.part.sums,
    declared_likelihoods: _gives_likelihoods,
    candidates: lambda case: _overrides(case.part, Part, "candidates"),
}
