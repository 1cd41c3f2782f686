"""Decisions and dead letters as messages."""

import base64
import json
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.connectors.arrow_bytes import batch_to_bytes
from framefold.connectors.serving.messages import DeadLetter
from framefold.io.json_text.lines import json_lines
from framefold.io.json_text.values import as_json
from framefold.io.tables import row_of
from framefold.io.writing import with_text_times
from framefold.parts import Outgoing

_ARROW_BYTES = 2**19
"""About the most in an Arrow message: half of what Kafka takes by default."""
_FEW_DECISIONS = 32
"""Up to this many, writing them one by one is faster than writing by column."""


def decision_messages(decisions: pa.RecordBatch, first_id: int, format: str) -> list[Outgoing]:
    """In JSON, a message for each decision. In Arrow, one for each key, so that keys keep to their partitions."""
    if not len(decisions):
        return []
    decisions = decisions.append_column("decision_id", pa.array(np.arange(first_id, first_id + len(decisions))))
    keys = list(map(_key, decisions["key"].to_pylist())) if "key" in decisions.schema.names else [None] * len(decisions)
    if format == "json":
        ending = _about_model(decisions.schema)
        return list(map(Outgoing, keys, [text[:-1] + ending for text in _as_objects(with_text_times(decisions))]))
    places: dict[str | None, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    rows_per_message = max(1, _ARROW_BYTES * len(decisions) // decisions.nbytes)
    return [
        Outgoing(key, batch_to_bytes(decisions.take(rows[start : start + rows_per_message])))
        for key, rows in places.items()
        for start in range(0, len(rows), rows_per_message)
    ]


def dead_letter_message(letter: DeadLetter) -> Outgoing:
    content = {"row": letter.content}
    if isinstance(letter.content, bytes):
        try:
            content = {"message": letter.content.decode()}
        except UnicodeDecodeError:
            content = {"message_base64": base64.b64encode(letter.content).decode()}
    about = {"cause": letter.cause, "problem": letter.problem, "origin": letter.origin}
    try:
        return Outgoing(letter.cause, as_json(about | content))
    except (ValueError, RuntimeError):  # nested too deeply, or not a value that JSON has
        return Outgoing(letter.cause, as_json(about | {"message": ascii(letter.content)}))


def _about_model(schema: pa.Schema) -> bytes:
    """The last fields of each JSON decision, and its closing brace. Arrow has the same in its schema's metadata."""
    about = {"model": schema.metadata[b"fingerprint"].decode(), "classes": json.loads(schema.metadata[b"classes"])}
    # A kept column may have one of these names, as "model" for the kind of a device.
    fields = {f"decision_{name}" if name in schema.names else name: value for name, value in about.items()}
    return b"," + as_json(fields).removeprefix(b"{")


def _as_objects(batch: pa.RecordBatch) -> list[bytes]:
    """The JSON of each row."""
    try:
        if len(batch) <= _FEW_DECISIONS:
            return list(map(as_json, batch.to_pylist()))
        return [line for lines in json_lines(batch) for line in bytes(lines).splitlines()]
    except (OverflowError, ValueError):  # a kept value that Python cannot hold
        return [as_json(row_of(batch, place)) for place in range(len(batch))]


def _key(key: Any) -> str:
    return ",".join(map(str, key.values())) if isinstance(key, dict) else str(key)
