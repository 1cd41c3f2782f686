"""Turning the contents of a snapshot into those that a stream of another model would have written."""

from typing import Any

import numpy as np

from framefold.engine.schedule import CURSOR
from framefold.parts import Arrays, Growth
from framefold.pipeline import newcomers
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.monitoring.drift import rescaled
from framefold.pipeline.monitoring.health import expected_columns
from framefold.pipeline.overrides import Setup
from framefold.pipeline.resuming import recorded
from framefold.pipeline.swapping.branches import carry_branches
from framefold.pipeline.swapping.succession import growth_between, refuse


def carry_state(header: dict[str, Any], arrays: Arrays, earlier: Setup, later: Setup) -> None:
    """Change a snapshot's header and arrays in place. Keys, serials, waiting rows and transforms need no change."""
    old, new = earlier.pipeline, later.pipeline
    growth = growth_between(old.classes, new.classes)
    carry_branches(arrays, old, new)
    _carry_rules(arrays, old, new, growth)
    if "held" in arrays:
        _carry_held(arrays, growth)
    _note_newcomers(header, arrays, growth)
    _carry_monitoring(header, old, new)
    header.pop("layout", None)
    header |= recorded(later)


def _carry_rules(arrays: Arrays, earlier: Pipeline, later: Pipeline, growth: Growth) -> None:
    for place, (old, new) in enumerate(zip(earlier.rules, later.rules, strict=True)):
        if not (old.state_size or new.state_size):
            continue
        state, spans = np.split(arrays[f"rule{place}"], [old.state_size], axis=1)
        is_alike = new.part.state_size(old.fitted) == old.state_size and new.spans_runs == old.spans_runs
        carried = new.part.swapped_state(old.fitted, new.fitted, state.copy(), growth) if is_alike else None
        if carried is None or carried.shape != (len(state), new.state_size):
            refuse(f'the rule "{new.part.kind}" cannot carry its state over to it')
        arrays[f"rule{place}"] = np.concatenate([carried, spans], axis=1)


def _carry_held(arrays: Arrays, growth: Growth) -> None:
    """The decisions that a rule is holding back."""
    arrays["held/scores"] = growth.widen(arrays["held/scores"], -np.inf)
    arrays["held/probabilities"] = growth.widen(arrays["held/probabilities"], 0.0)
    arrays["held/label"] = growth.relabel(arrays["held/label"])


def _note_newcomers(header: dict[str, Any], arrays: Arrays, growth: Growth) -> None:
    """Record the new classes, with how many rows each key's run had when they came.

    Those that earlier swaps brought stay listed for as long as some open window is older than they are.
    """
    rows = arrays["cursors"].view(CURSOR)["rows"]
    rows_before = np.repeat(rows, growth.classes, axis=1)
    rows_before[:, growth.places] = 0
    if earlier := header.get("newcomers"):
        rows_before[:, growth.places[earlier]] = arrays[newcomers.STATE]
    places = np.flatnonzero(rows_before.any(axis=0))
    header["newcomers"], arrays[newcomers.STATE] = places.tolist(), rows_before[:, places]


def _carry_monitoring(header: dict[str, Any], old: Pipeline, new: Pipeline) -> None:
    """Counts carry on by name. What watches each key's readings begins anew if it now watches others."""
    health = header["health"]
    if health["drift"] and old.drift_reference and new.drift_reference:
        names = new.row_schema.number_names()
        health["drift"] = rescaled(health["drift"], old.drift_reference, new.drift_reference, names)
    header["anew"] = []
    if expected_columns(old) != expected_columns(new):
        header["anew"].append("health/missing")
    if _checked(old) != _checked(new):
        header["anew"].append("input/")


def _checked(pipeline: Pipeline) -> list[Any] | None:
    """What gives the state of the check of input its meaning."""
    if not (profile := pipeline.profile):
        return None
    sampling = profile.places.tolist(), profile.sensors.tolist(), profile.sampling[:2].tolist()
    return [pipeline.recipe.decision.check_input, pipeline.describes_readings, *sampling]
