"""What Kafka's serializers write: values in Schema Registry framing, and keys of several kinds.

A framed value is a zero byte, the id of its schema in four bytes, and then Avro, JSON or Protobuf.
"""

from contextlib import suppress
from typing import Any, Protocol

from pydantic_core import from_json

FRAMED = b"\0"
_HEADER_BYTES = 5
_GREATEST_ID = 2**31 - 1
"""Ids are signed. A registry may answer a greater one with an error that would pass for its being away."""
_INTEGER_BYTES = (4, 8)
"""Those of Java's Integer and Long."""


class Registry(Protocol):
    def read(self, schema_id: int, body: bytes) -> Any:
        """The value that all of `body` holds. Raises `ValueError` if there is none."""


def unframed(framed: bytes, registry: Registry | None) -> Any:
    """JSON needs no schema, so it can be read without a registry."""
    schema_id, body = int.from_bytes(framed[1:_HEADER_BYTES]), framed[_HEADER_BYTES:]
    if not 0 < schema_id <= _GREATEST_ID or not body:
        raise ValueError("it lacks the id of a schema, or a value")
    if registry:
        return registry.read(schema_id, body)
    if body.lstrip().startswith((b"{", b"[", b'"')):
        with suppress(ValueError):
            return from_json(body)
    raise ValueError(f"it is not JSON, so it needs the schema {schema_id}. Give --schema-registry")


def key_cell(key: bytes, registry: Registry | None) -> str:
    """A key as text, whether it was written as text, in framing, or as one of Java's integers."""
    with suppress(UnicodeDecodeError):
        if (text := key.decode()).isprintable() or (len(key) not in _INTEGER_BYTES and not key.startswith(FRAMED)):
            return text
    if key.startswith(FRAMED):
        try:
            return _only_cell(unframed(key, registry))
        except ValueError as error:
            if len(key) not in _INTEGER_BYTES:
                raise ValueError(f"its key is in Schema Registry framing, and {error}") from None
    if len(key) not in _INTEGER_BYTES:
        raise ValueError("its key is neither text nor an integer")
    return str(int.from_bytes(key, signed=True))


def _only_cell(value: Any) -> str:
    """Kafka Connect wraps a key in a record."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    if isinstance(value, dict | list | bytes | float | None):
        raise ValueError("it is not one text or whole number")
    return str(value)
