"""The parts that `fit_sequences` uses where its caller names none, or gives only their settings."""

from collections.abc import Mapping
from typing import Any

from framefold.parts import ByKind, Frames
from framefold.parts.registry import Registry
from framefold.recipe.branch import DEFAULT_ACCUMULATOR

_FOR_CLASSES_OF_ARRAYS = {"frames": "filters", "accumulator": "pooling"}


def with_default_parts(
    tables: Mapping[str, Any], plain_frames: dict[str, Any], has_examples: bool, registry: Registry
) -> dict[str, Any]:
    """The tables, with a kind filled in for each part that lacks one.

    `plain_frames` is the table of the frames that read the sequences as they are. `has_examples` says that the
    sequences are short examples of several classes, which suits `filters`.
    """
    are_arrays = "columns" in plain_frames
    kinds = {"frames": plain_frames["kind"], "scorer": "gmm" if are_arrays else "naive_bayes"}
    kinds["accumulator"] = DEFAULT_ACCUMULATOR
    wants_filters = has_examples or bool(tables["frames"])  # settings that only `filters` have ask for them
    if are_arrays and wants_filters and _suit_filters(tables, plain_frames["kind"], registry):
        kinds = _FOR_CLASSES_OF_ARRAYS
        tables = {"accumulator": {}, **tables}
    elif (usual := _usual_accumulator(tables["frames"], registry)) and "scorer" not in tables:
        kinds["accumulator"] = usual
    elif are_arrays and _lacks_kind(tables.get("accumulator", {})):
        tables = {"scorer": {}, **tables}
    tables = {**tables, "frames": plain_frames | {"kind": kinds["frames"]} | tables["frames"]}
    parts = {role: _with_kind(role, tables[role], kind, registry) for role, kind in kinds.items() if role in tables}
    return tables | parts


def _suit_filters(tables: Mapping[str, Any], plain_kind: str, registry: Registry) -> bool:
    """Whether nothing is given that asks for a mixture. A rule may, as some need the likelihoods that it gives."""
    decision = tables.get("decision")
    rules = decision.get("rules") if isinstance(decision, Mapping) else getattr(decision, "rules", None)
    if rules or tables.keys() - {"decision", "limits", "augment", *_FOR_CLASSES_OF_ARRAYS}:
        return False
    if tables["frames"] and _has_settings("frames", plain_kind, tables["frames"], registry):
        return False
    return all(
        _has_settings(role, kind, tables.get(role, {}), registry) for role, kind in _FOR_CLASSES_OF_ARRAYS.items()
    )


def _usual_accumulator(frames: Mapping[str, Any], registry: Registry) -> str | None:
    part = registry.parts.get(("frames", str(frames.get("kind"))))
    return part.default_accumulator if part and issubclass(part, Frames) else None


def _has_settings(role: str, kind: str, table: Any, registry: Registry) -> bool:
    return _lacks_kind(table) and table.keys() <= registry.find(role, kind).part.model_fields.keys()


def _lacks_kind(table: Any) -> bool:
    return isinstance(table, Mapping) and "kind" not in table


def _with_kind(role: str, table: Any, default: str, registry: Registry) -> Any:
    """A part within the table, such as a `classifier`, gets the kind that its setting has by default."""
    if not isinstance(table, Mapping):
        return table
    table = {"kind": default, **table}
    if not any(isinstance(value, Mapping) for value in table.values()):
        return table
    part = registry.parts.get((role, str(table["kind"])))
    for name, field in (part.model_fields if part else {}).items():
        holds_part = any(isinstance(mark, ByKind) for mark in field.metadata)
        if holds_part and name in table and isinstance(field.default, str):
            table[name] = _with_kind(getattr(field.annotation, "role", ""), table[name], field.default, registry)
    return table
