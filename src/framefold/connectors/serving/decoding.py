"""From messages to batches of rows and keys to close, with a dead letter for whatever is neither."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from framefold import Rejection, Stream
from framefold._text import first_few, shortened
from framefold.connectors.serving.arrow_messages import ARROW_FILE, ARROW_STREAM, unpack
from framefold.connectors.serving.framing import FRAMED, Registry, key_cell, unframed
from framefold.connectors.serving.messages import DeadLetter, Messages
from framefold.connectors.serving.stopping import Stopped
from framefold.io.column_names import folded
from framefold.io.logs.readers.sensor_logger import SENSOR, Reading, ids_in, readings_in
from framefold.parts import BrokerError, Transport
from framefold.parts.columns import Need

MOST_ROWS = 1_000_000
"""In one message."""
_BATCH_ROWS = 2**18
_BATCH_BYTES = 2**25
_MOST_COPIED_BYTES = 2**28
_KEYS_CACHED = 2**14
_LONGEST_CACHED_KEY = 256
_SMALL_BYTES = 2**12
"""Up to this, a message may take the fast path."""
_FIELDS_SHOWN = 6
_STARTS_OBJECTS = re.compile(rb"[\s\[]*\{")
_ESCAPED_HALF = re.compile(rb"\\u[dD][89a-fA-F]")

Fields = Mapping[str, str | None]
"""The cells that a message's topic or key gives."""


class DecodedRows(NamedTuple):
    """The rows of consecutive messages, in the model's types."""

    batch: pa.RecordBatch
    originals: Sequence[dict[str, Any]] | None
    """The rows as they came, if they came as JSON or Avro."""
    left_out: list[int]
    """The indices of the rows that did not fit those types, and are not in `batch`."""
    message_ends: Sequence[int]
    """For each message, how many rows had come by its end."""
    origins: Sequence[str]

    def dead_letters(self, rejections: Sequence[Rejection]) -> list[DeadLetter]:
        """For rejections of rows of `batch`."""
        if not rejections:
            return []
        indices = np.delete(np.arange(self.message_ends[-1]), self.left_out)
        return [self.dead_letter(rejection, int(indices[rejection.row])) for rejection in rejections]

    def dead_letter(self, rejection: Rejection, index: int) -> DeadLetter:
        """`index` counts among the rows as they came."""
        row = rejection.values if self.originals is None else self.originals[index]
        origin = self.origins[bisect_right(self.message_ends, index)]
        return DeadLetter(rejection.cause, rejection.problem, origin, row)


class Tombstones(NamedTuple):
    keys: list[str]


@dataclass
class MessageBatch:
    """Messages that are committed together, and what they hold."""

    count: int = 0
    contents: list[DecodedRows | Tombstones] = field(default_factory=list)
    """In order. JSON and Avro messages that follow one another share an entry, and so do tombstones."""
    dead_letters: list[DeadLetter] = field(default_factory=list)

    def add_rows(self, data: pa.Table | list[Any], ends: Sequence[int], origins: Sequence[str], stream: Stream) -> None:
        batch, unfit = stream.conform(data)
        originals = data if isinstance(data, list) else None
        rows = DecodedRows(batch, originals, [rejection.row for rejection in unfit], ends, origins)
        self.contents.append(rows)
        self.dead_letters += [rows.dead_letter(rejection, rejection.row) for rejection in unfit]

    def add_tombstone(self, key: str) -> None:
        if self.contents and isinstance(last := self.contents[-1], Tombstones):
            last.keys.append(key)
        else:
            self.contents.append(Tombstones([key]))


class _Gathered:
    """The rows of JSON and Avro messages that follow one another, which are converted together."""

    def __init__(self) -> None:
        self._rows: list[Any] = []
        self._ends: list[int] = []
        self._origins: list[str] = []

    def add(self, rows: list[Any], origin: str) -> None:
        self._rows += rows
        self._ends.append(len(self._rows))
        self._origins.append(origin)

    def add_single(self, rows: list[Any], origins: list[str]) -> None:
        """Each of these rows was a message."""
        self._ends += range(len(self._rows) + 1, len(self._rows) + len(rows) + 1)
        self._rows += rows
        self._origins += origins[: len(rows)]

    def __len__(self) -> int:
        return len(self._rows)

    def move_to(self, batch: MessageBatch, stream: Stream) -> None:
        if self._rows:
            batch.add_rows(self._rows, self._ends, self._origins, stream)
        self._rows, self._ends, self._origins = [], [], []


class Decoder:
    """`columns` has the field that each column of the recipe is read from, where that has another name."""

    def __init__(self, transport: Transport, registry: Registry | None, columns: Mapping[str, str]) -> None:
        self._transport = transport
        self._registry = registry
        self._columns = columns
        self._no_fields: Fields = dict.fromkeys(transport.columns)
        self._cached_fields = lru_cache(_KEYS_CACHED)(self._read_fields)

    def decode(self, messages: Messages, stream: Stream) -> MessageBatch:
        """As many of the first messages as make a batch. Its memory is bounded, however small they are as sent."""
        batch = MessageBatch()
        row_bytes = stream.recipe.limits.row_bytes
        gathered = _Gathered()
        gathered.add_single(self._single_rows(messages, min(_SMALL_BYTES, 2 * row_bytes)), messages.origins)
        batch.count = count = len(gathered)
        size = 0
        rest = messages[count:]
        for payload, origin, key in zip(rest.payloads, rest.origins, rest.keys, strict=True):
            if count >= _BATCH_ROWS or size >= _BATCH_BYTES:
                break
            batch.count += 1
            size += len(payload or b"")
            try:
                if payload is None:
                    ended = self._ended_key(key, stream)
                    gathered.move_to(batch, stream)
                    batch.add_tombstone(ended)
                elif len(payload) > 2 * row_bytes:
                    raise ValueError(f"it is over the limit of {2 * row_bytes:,} bytes. Raise limits.row_bytes")
                elif payload.startswith((ARROW_STREAM, ARROW_FILE)):
                    table, unpacked_bytes = _arrow(payload, self._fields(key), stream.needs, 8 * row_bytes)
                    count += len(table)
                    size += unpacked_bytes
                    gathered.move_to(batch, stream)
                    batch.add_rows(table, [len(table)], [origin], stream)
                else:
                    value = unframed(payload, self._registry) if payload.startswith(FRAMED) else _json(payload)
                    if readings := readings_in(value):
                        rows = _as_rows(_needed_rows(readings, stream.needs), {**ids_in(value), **self._fields(key)})
                    else:
                        rows = _as_rows(value, self._fields(key))
                    count += len(rows)
                    gathered.add(rows, origin)
            except (BrokerError, Stopped):  # no fault of the message
                raise
            except Exception as error:  # damaged Arrow or Avro can raise anything, and must not stop the other messages
                problem = f"cannot use the message as {_form(payload)}: {str(error).rstrip('.') or 'it is cut short'}."
                problem += _remedy(payload, stream)
                batch.dead_letters.append(DeadLetter("bad_message", problem, origin, payload or b""))
        gathered.move_to(batch, stream)
        return batch

    def _single_rows(self, messages: Messages, most_bytes: int) -> list[Any]:
        """The fast path: the rows of the first messages, for as long as each is one small JSON object, as most are."""
        rows: list[Any] = []
        with suppress(TypeError, ValueError):
            for payload in messages.payloads[:_BATCH_ROWS]:
                if len(payload) > most_bytes or type(row := from_json(payload)) is not dict:  # type: ignore[arg-type]
                    break
                if "payload" in row and readings_in(row):
                    break
                rows.append(row)
        try:
            for row, key in zip(rows if self._no_fields else (), messages.keys, strict=False):
                row.update(self._fields(key))
        except ValueError:
            return []
        return rows

    def _fields(self, key: bytes | None) -> Fields:
        if key is None or not self._no_fields:
            return self._no_fields
        return self._cached_fields(key) if len(key) <= _LONGEST_CACHED_KEY else self._read_fields(key)

    def _read_fields(self, key: bytes) -> Fields:
        cells = self._transport.fields(key).items()
        return {name: cell if isinstance(cell, str) else key_cell(cell, self._registry) for name, cell in cells}

    def _ended_key(self, key: bytes | None, stream: Stream) -> str:
        """The key that a tombstone closes."""
        names = stream.recipe.input.key
        if key is None or len(names) != 1:
            raise ValueError("it must have a key, and the model must have one column as its key")
        fields = self._fields(key)
        ended = fields.get(self._columns.get(names[0], names[0])) if fields else key_cell(key, self._registry)
        if ended is None:
            raise ValueError(f'its key does not give "{names[0]}", which is the key of the model')
        if not ended.strip():
            raise ValueError("its key is blank")
        return ended


def _form(payload: bytes | None) -> str:
    if payload is None:
        return "a tombstone"
    if payload.startswith(FRAMED):
        return "a Schema Registry message"
    return "Arrow" if payload.startswith((ARROW_STREAM, ARROW_FILE)) else "JSON"


def _remedy(payload: bytes | None, stream: Stream) -> str:
    """Advice for a message that is a bare line of text or of CSV, which `replay` would take. Otherwise empty."""
    if not payload or _form(payload) != "JSON" or _STARTS_OBJECTS.match(payload):
        return ""
    fields = first_few([f'"{name}": ...' for name in stream.needs], _FIELDS_SHOWN)
    return f" Send each row as an object, such as {{{fields}}}."


def _json(payload: bytes) -> Any:
    """One value, or the list of those that are one to a line."""
    try:
        return _json_value(payload)
    except ValueError:
        lines = payload.removeprefix(b"\xef\xbb\xbf").splitlines()
        return [_json_value(line) for line in lines if line.strip()] or from_json(payload)


def _json_value(text: bytes) -> Any:
    """The quick parser refuses half of a UTF-16 pair, which JavaScript writes where it cuts an emoji."""
    return json.loads(text.decode()) if _ESCAPED_HALF.search(text) else from_json(text)


def _as_rows(value: Any, fields: Fields) -> list[Any]:
    rows = value if type(value) is list else [value]
    if not set(map(type, rows)) <= {dict}:
        raise ValueError("expected an object, or a list of objects")
    _check_count(len(rows), fields)
    if fields:
        for row in rows:
            row.update(fields)
    return rows


def _needed_rows(readings: list[Reading], needs: Mapping[str, Need]) -> list[dict[str, Any]]:
    """Only those of the sensors that the model reads. Others have times of their own, which would make rows late."""
    if SENSOR in needs and (pivoted := needs[SENSOR].selected):
        names = {folded(name): name for name in pivoted}
        rows = [each.long_row(names[folded(each.sensor)]) for each in readings if folded(each.sensor) in names]
    else:
        sensors = {folded(name.partition(".")[0]) for name in needs}
        rows = [each.row() for each in readings if folded(each.sensor) in sensors]
    if rows:
        return rows
    sent = first_few(sorted({shortened(reading.sensor) for reading in readings}), 8)
    raise ValueError(
        f"the model reads none of its sensors: {sent}. Turn on those that it reads, or say where its columns are, "
        "as in --column x=accelerometer.x"
    )


def _arrow(payload: bytes, fields: Fields, needed: Iterable[str], most_bytes: int) -> tuple[pa.Table, int]:
    """The rows, and the bytes that they unpack to."""
    table, unpacked = unpack(payload, most_bytes)
    _check_count(len(table), fields)
    for name, value in fields.items():
        table = table.select([place for place, other in enumerate(table.column_names) if other != name])
        table = table.append_column(name, pa.repeat(value, len(table)))
    while set(needed) - set(table.column_names) and any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table, unpacked


def _check_count(rows: int, fields: Fields) -> None:
    if rows > 1:
        copied = sum(len(value or "") for value in fields.values())  # each row gets a copy
        most = min(MOST_ROWS, _MOST_COPIED_BYTES // max(copied, 1))
        if rows > most:
            raise ValueError(f"its {rows:,} rows are over the limit of {most:,}. Split it")
