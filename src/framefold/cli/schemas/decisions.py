"""The schemas of decisions, read off real streams so that they cannot drift from what streams give."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic.json_schema import JsonSchemaValue

import framefold as ff
from framefold.cli.schemas.recipes import DIALECT

_MEANINGS = {
    "key": "As in the input, where the recipe has one. Several columns make an object.",
    "start_row": "The window's first row among those of its run, counted from 0.",
    "end_row": "The row after its last.",
    "start_frame": "Its first frame, where the window's unit is frames.",
    "end_frame": "The frame after its last.",
    "start_char": "Its first character in its run's text, where those are frames of words or characters.",
    "end_char": "The character after its last.",
    "start_time": "When it starts, where the recipe has a time column.",
    "end_time": "When it ends.",
    "frames": "How many frames gave evidence.",
    "complete": "False for a window still growing, or a sliding one cut short by the end of its run.",
    "label": "The class, in the type of the training labels; null if undecided.",
    "reason": "Why it is undecided; otherwise null.",
    "confidence": "The probability of the label; null if undecided.",
    "probabilities": "One for each class, in the order of the model's classes.",
    "scores": "Raw scores, in the same order. In JSON, null stands for -inf: a class that is ruled out.",
    "vector": "The bag or its projection, with emit_vector.",
}
_JSON: dict[str, JsonSchemaValue] = {
    "key": {},
    "label": {"type": ["string", "number", "boolean", "null"]},
    "reason": {"type": ["string", "null"]},
    "confidence": {"type": ["number", "null"], "minimum": 0, "maximum": 1},
    "scores": {"type": "array", "items": {"type": ["number", "null"]}},
}
"""Where the Arrow type does not say all."""


def _columns(**tables: Any) -> Any:
    log = {
        "key": ["k"] * 4,
        "time": np.arange(4).astype("datetime64[us]"),
        "token": list("xyxy"),
        "label": list("aabb"),
    }
    recipe = {"frames": {"kind": "words", "column": "token"}, "decision": {"calibrate": False}, **tables}
    return ff.fit(recipe, log).stream().schema


def arrow_schema() -> Any:
    """With every optional column, for text keys and labels, two classes, and a vector of two."""
    columns = _columns(
        input={"key": "key", "time": "time", "label": "label"},
        accumulator={"kind": "bow", "emit_vector": True},
        window={"kind": "sliding", "size": 2, "unit": "frames"},
    )
    fields = [field.with_metadata({"meaning": _MEANINGS[field.name]}) for field in columns]
    return pa.schema(fields, columns.metadata | {b"fingerprint": b"the model's, as 32 hex digits"})


def decision_schema() -> JsonSchemaValue:
    """A decision as a line of JSON Lines."""
    return {
        "$schema": DIALECT,
        "title": "framefold decision",
        "description": "One decision. Kept columns and rules add more properties.",
        "type": "object",
        "properties": {
            field.name: {"description": _MEANINGS[field.name], **_JSON.get(field.name, _json_type(field.type))}
            for field in arrow_schema()
        },
        "required": _columns(input={"label": "label"}).names,
    }


def _json_type(kind: Any) -> JsonSchemaValue:
    if pa.types.is_fixed_size_list(kind):
        return {"type": "array", "items": _json_type(kind.value_type)}
    return {"type": {pa.int64(): "integer", pa.float64(): "number", pa.bool_(): "boolean"}.get(kind, "string")}
