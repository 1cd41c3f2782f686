"""What a snapshot records of its stream's setup, and carrying on from one under a setup that may differ."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from framefold.engine.slots import Slots
from framefold.errors import FileError, RecipeError
from framefold.io.archive import SNAPSHOT
from framefold.parts import Arrays
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.overrides import Overrides, Setup
from framefold.pipeline.rules import FittedRule

_OF_RULES = ("rule", "held")
"""How the names of the arrays of `Ruling` begin."""


class _StateLayout(NamedTuple):
    """What a pipeline's rules decide about a snapshot's arrays, as JSON. Equal layouts can share state."""

    windows: list[Any]
    """What windows gather for the rules."""
    checks_input: bool
    rules: list[Any]
    """For each rule, what gives its state a meaning."""
    held: list[Any] | None
    """What a decision is made of, if a rule holds some back."""

    @classmethod
    def of(cls, pipeline: Pipeline) -> "_StateLayout":
        windows = [pipeline.recipe.kept_columns, len(pipeline.tracks_for_rules), pipeline.describes_readings]
        rules = list(map(_identity, pipeline.rules))
        held = None
        if pipeline.rules and pipeline.rules[-1].part.looks_ahead:
            held = [rules[-1], pipeline.reasons, [rule.columns for rule in pipeline.rules if rule.columns]]
        checks_input = pipeline.recipe.decision.check_input or pipeline.describes_readings
        return cls(*json.loads(json.dumps([windows, checks_input, rules, held])))


def _identity(rule: FittedRule) -> list[Any]:
    settings = rule.part.model_dump(mode="json", exclude=set(rule.part.tunable))
    return [rule.part.kind, settings, rule.state_size]


def recorded(setup: Setup) -> dict[str, Any]:
    """For a snapshot's header."""
    header = {
        "window": setup.recipe.window.model_dump(mode="json", exclude_none=True),
        "transforms": [each.settings() for each in setup.recipe.transforms],
        **setup.regrouping,
    }
    if "window" in setup.named:
        header["names_window"] = True
    if (decision := setup.decision) or setup.regrouping:
        return header | {"decision": decision, "layout": _StateLayout.of(setup.pipeline)._asdict()}
    return header


def setup_for(snapshot: bytes, given: Overrides, own: Pipeline, fingerprint: str, plugins: Iterable[object]) -> Setup:
    """What is not given is as it was in the snapshot's stream. Refuses what its state cannot follow."""
    if not isinstance(snapshot, bytes | bytearray | memoryview):
        raise FileError(f"snapshot: expected the bytes that `snapshot()` gave, found {type(snapshot).__name__}.")
    with SNAPSHOT.opened(snapshot, "snapshot") as (header, arrays):
        transforms = list(header.get("transforms", []))
        earlier = None
        if header["model"] == fingerprint:
            added = transforms[: len(transforms) - len(own.recipe.transforms)]
            earlier = Overrides(dict(header["window"]), transforms=added, decision=dict(header.get("decision", {})))
            regrouping: dict[str, Any] = {name: dict(header[name]) for name in ("input", "frames") if name in header}
            earlier = replace(earlier, **regrouping)
            left = {name: value for name, value in vars(earlier).items() if getattr(given, name) is None}
            layout = _saved_layout(header, own)
            holds_decisions = bool(layout.held and arrays["held"].any())
            try:  # a fault here is the file's, and one in what was given is the caller's
                window = own.recipe.with_rules(()).adjusted(input=earlier.input, window=earlier.window).window
                inherited = replace(Overrides(**left), window=earlier.window if "decision" in left else None)
                inherited.applied_to(own, plugins)
            except RecipeError as error:
                raise FileError(str(error).rstrip(".")) from None
    if earlier is None:
        _refuse("another model")
    setup = replace(given, **left).applied_to(own, plugins)
    if "window" in left and not header.get("names_window"):
        setup = setup._replace(named=setup.named - {"window"})
    if transforms != [each.settings() for each in setup.recipe.transforms]:
        _refuse("another list of transforms")
    if setup.regrouping != regrouping:
        _refuse("another setting of input or frames")
    if setup.recipe.window != window:
        _refuse("another window")
    wanted = _StateLayout.of(setup.pipeline)
    if wanted.windows != layout.windows:
        _refuse("another list of rules, for which its open windows gathered other things")
    if holds_decisions and wanted.held != layout.held:
        _refuse("another list of rules, which is still holding decisions back")
    return setup


def adapt_saved_state(header: Mapping[str, Any], arrays: Arrays, setup: Setup, slots: Slots) -> None:
    """Change a snapshot's arrays for a stream whose `slots` are still empty.

    A rule that was there before keeps its state, even under other thresholds. Any other begins as at a run's start.
    So does the state whose names a swap has listed as "anew".
    """
    arrays |= _blank(slots, tuple(header.get("anew", ())), len(arrays["clocks"]))
    earlier, wanted = _saved_layout(header, setup.own), _StateLayout.of(setup.pipeline)
    if earlier == wanted:
        return
    saved = {name: arrays.pop(name) for name in list(arrays) if name.startswith(_OF_RULES)}
    blank = _OF_RULES if earlier.checks_input else (*_OF_RULES, "input/")
    arrays |= _blank(slots, blank, len(arrays["clocks"]))
    unused = dict(enumerate(earlier.rules))
    for place, rule in enumerate(wanted.rules):
        if (before := next((at for at, other in unused.items() if other == rule), None)) is not None:
            del unused[before]
            arrays[f"rule{place}"] = saved[f"rule{before}"]
    if wanted.held == earlier.held:
        arrays |= {name: array for name, array in saved.items() if name.startswith("held")}


def _blank(slots: Slots, prefixes: tuple[str, ...], keys: int) -> Arrays:
    """The arrays whose names begin so, for keys that have no such state yet."""
    return {
        name: empty if name.endswith("/bytes") else np.zeros((keys, *empty.shape[1:]), empty.dtype)
        for name, empty in slots.save().items()
        if name.startswith(prefixes)
    }


def _saved_layout(header: Mapping[str, Any], own: Pipeline) -> _StateLayout:
    return _StateLayout(**header["layout"]) if "layout" in header else _StateLayout.of(own)


def _refuse(difference: str) -> NoReturn:
    raise FileError(f"snapshot: it was taken with {difference}. Restore it with that one, or start a new stream.")
