"""Small recipes around a part, and made-up logs that suit them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

import framefold as ff
from framefold._support.recipe_errors import complaint
from framefold.parts import Accumulator, Array, Columns, Frames, Layout, Part, Projection, Rule, Scorer, Transform
from framefold.testing.comparing import gathered

CLASSES = ("a", "b", "c")
KEYS = 12
KEY, TIME, LABEL = "checked_key", "checked_time", "checked_label"
"""The columns of `[input]`, by names that no transform is likely to make."""
_COLUMNS = ("w", "x", "y", "z")
_WORDS = np.array(["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "yew"])
_FRAMES: dict[str, dict[str, Any]] = {
    "numbers": {"kind": "numeric", "columns": _COLUMNS},
    "tokens": {"kind": "words", "column": "text"},
    "categories": {"kind": "categorical", "columns": _COLUMNS[:2]},
}


def example_of(part: type[Part]) -> Part:
    """The part with its defaults, and the first example of each setting that has any."""
    known: dict[str, Any] = {"columns": _COLUMNS, "column": "x"}
    required = {name: field for name, field in part.model_fields.items() if field.is_required()}
    examples = {name: field.examples[0] for name, field in part.model_fields.items() if field.examples}
    try:
        return part.model_validate({name: known[name] for name in required if name in known} | examples)
    except ValidationError as error:
        problems = complaint(error).replace("recipe", f'the {part.role} "{part.kind}"')
        raise ff.PluginError(f"{problems} To check it, give each required setting `Field(examples=[...])`.") from None


@dataclass
class Case:
    """One place for a part in a recipe. `at` is the path to it among the `tables`."""

    name: str
    part: Part
    tables: dict[str, Any]
    at: tuple[str, ...]

    def recipe(self, part: Part | None = None, calibrate: bool = False) -> ff.Recipe:
        """With the part, or with another in its place."""
        given = {"key": KEY, "time": TIME, "label": LABEL}
        calibrate |= isinstance(self.part, Rule)  # rules may learn from calibrated decisions
        tables: dict[str, Any] = {"input": given, "decision": {"calibrate": calibrate}, **self.tables}
        table, *setting = self.at
        placed: Any = (part or self.part,) if self.at[-1] in ("rules", "transforms") else part or self.part
        tables[table] = {**tables[table], setting[0]: placed} if setting else placed
        return ff.Recipe(window=self._window(), **tables)

    def _window(self) -> dict[str, Any]:
        """A sliding one, unless the part needs another."""
        stride = self.part.stride if isinstance(self.part, Frames) else 1
        windows: list[dict[str, Any]] = [
            {"kind": "sliding", "size": 7 * stride, "hop": 3 * stride},
            *({"kind": "sequence", "hop": 3}, {"kind": "sequence"}, {"kind": "row"}),
        ]
        if isinstance(self.part, Rule | Frames):
            for window in windows:
                with suppress(ValueError):
                    self.part.check(window)
                    return window
        return windows[0]

    @cached_property
    def frames(self) -> Frames:
        return self.recipe().branches[0].first_frames

    @cached_property
    def features(self) -> Columns:
        """The columns of the log that the frames are made from."""
        needs = self.recipe().needs().items()
        return {name: "numbers" if need.holds == "numbers" else "text" for name, need in needs if need.is_feature}

    def columns(self, seed: int) -> dict[str, Array]:
        """Interleaved keys, each of one class. The classes overlap, so that decisions waver."""
        random, steps = np.random.default_rng(seed), self.frames.lookback + 40 * self.frames.stride
        step, key = np.divmod(np.arange(steps * KEYS), KEYS)
        truth = key % len(CLASSES)
        columns = {KEY: key, TIME: step.astype("datetime64[s]"), LABEL: np.array(CLASSES, object)[truth]}
        for place, name in enumerate(self.features):
            own = truth == place % len(CLASSES)
            if self.features[name] == "numbers":
                columns[name] = random.normal(0.6 * own, 1 + 0.3 * own)
            elif isinstance(self.part, Transform):  # text may name the column that a reading belongs in
                columns[name] = random.choice(np.array([*self.frames.inputs, *_WORDS[:1]], object), len(key))
            else:
                words = _WORDS[(random.geometric(0.2, (len(key), 3)) + 4 * truth[:, None]) % len(_WORDS)]
                lengths = random.choice([1, 1, 1, 2, 3], len(key))
                columns[name] = np.array([" ".join(each[:n]) for each, n in zip(words, lengths, strict=True)], object)
        columns |= self._drawn_examples(random, truth)
        for name in self.part.inputs if isinstance(self.part, Rule) else ():
            columns.setdefault(name, np.array(CLASSES, object)[key // 2 % len(CLASSES)])
        return columns

    def _drawn_examples(self, random: np.random.Generator, truth: Array) -> dict[str, Array]:
        """The columns that the part has `example_rows` of. Each class favours other rows."""
        examples = self.part.example_rows
        if not examples:
            return {}
        drawn = (random.geometric(min(0.5, 3 / len(examples)), len(truth)) + truth) % len(examples)
        return {
            name: np.array([row.get(name) for row in examples], float if holds == "numbers" else object)[drawn]
            for name, holds in self.features.items()
            if any(name in row for row in examples)
        }

    def fit(self, columns: dict[str, Array] | None = None, **changes: Any) -> ff.Model:
        return ff.fit(self.recipe(**changes), batch_of(columns or self.columns(0)))

    @cached_property
    def model(self) -> ff.Model:
        return self.fit()

    @cached_property
    def log(self) -> Any:
        """Rows that the model has not seen."""
        return batch_of(self.columns(1))

    def reloaded(self, model: ff.Model) -> ff.Model:
        return ff.load(model.to_bytes(), model.plugins)


def batch_of(columns: dict[str, Array]) -> Any:
    return pa.record_batch(columns)


def decided(model: ff.Model, batches: Iterable[Any]) -> Any:
    stream = model.stream()
    return gathered([*map(stream.push, batches), stream.flush()])


def cases_of(part: Part) -> list[Case]:
    """A case for each kind of input that the part takes."""
    numbers, tokens = {"frames": _FRAMES["numbers"]}, {"frames": _FRAMES["tokens"]}
    bow = {"accumulator": {"kind": "bow"}}
    if isinstance(part, Frames):
        return [Case("", part, {}, ("frames",))]
    if isinstance(part, Transform):
        made = part.makes(dict.fromkeys(_COLUMNS, "numbers"))
        columns = [name for name, holds in made.items() if holds == "numbers"]
        frames = {"kind": "numeric", "columns": columns} if columns else {"kind": "categorical", "columns": list(made)}
        return [Case("", part, {"frames": frames}, ("transforms",))]
    if isinstance(part, Projection):
        return [Case("", part, tokens | bow, ("accumulator", "projection"))]
    if isinstance(part, Accumulator):
        kinds = part.accepts if part.reads == "features" else ("numbers", "tokens")
        scorer = {"scorer": {"kind": "vq", "codes": 8}} if part.reads == "codes" else {}
        by_frames = {kind: {"frames": _FRAMES[kind]} | (scorer if kind == "numbers" else {}) for kind in kinds}
        return [Case(kind, part, tables, ("accumulator",)) for kind, tables in by_frames.items()]
    if isinstance(part, Rule):
        return [Case("", part, numbers, ("decision", "rules"))]
    if not isinstance(part, Scorer):
        raise ff.PluginError(f"{type(part).__name__} derives from none of the contracts in framefold.parts.")
    by_kind = dict(_FRAMES)
    if part.classes(Layout("numbers", len(CLASSES), names=CLASSES)):  # its columns are its classes
        by_kind["numbers"] = {"kind": "numeric", "columns": CLASSES}
    cases = [Case(kind, part, {"frames": by_kind[kind]}, ("scorer",)) for kind in part.accepts if kind != "bags"]
    if cases and type(part).code is not Scorer.code:
        cases.append(Case("codes", part, cases[0].tables | bow, ("scorer",)))
    if "bags" in part.accepts:
        cases.append(Case("bags", part, tokens | bow, ("accumulator", "classifier")))
    return cases
