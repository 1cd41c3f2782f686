"""From messages to one batch of rows, and a dead letter for whatever is not a row."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from framefold import Rejection, Stream
from framefold.connectors.serving.expansion import ARROW_FILE, ARROW_STREAM, unpack
from framefold.connectors.serving.messages import Incoming

MOST_ROWS = 1_000_000
"""In one message."""
_TURN_ROWS, _TURN_BYTES = 2**18, 2**25


class Letter(NamedTuple):
    """A dead letter: a row, a message that holds none, or a decision that the broker would not take."""

    cause: str
    problem: str
    origin: str | None
    content: Any
    """A row, or the bytes of a message."""


class Rows(NamedTuple):
    """Conformed rows that know their messages."""

    batch: Any
    originals: Sequence[Any] | None
    """The rows as they came, if they came as JSON."""
    left_out: list[int]
    ends: list[int]
    origins: list[str]

    def letters(self, rejections: Sequence[Rejection], conformed: bool = True) -> Iterator[Letter]:
        places: Any = np.delete(np.arange(self.ends[-1]), self.left_out if conformed else []) if rejections else []
        for each in rejections:
            place = int(places[each.row])
            row = each.values if self.originals is None else self.originals[place]
            yield Letter(each.cause, each.problem, self.origins[bisect_right(self.ends, place)], row)


@dataclass
class Turn:
    """What is committed together."""

    messages: list[Incoming] = field(default_factory=list)
    rows: list[Rows] = field(default_factory=list)
    """In order: a batch for each stretch of JSON messages, and for each Arrow message."""
    letters: list[Letter] = field(default_factory=list)


def decode(messages: Sequence[Incoming], stream: Stream) -> Turn:
    """The first of the messages, as many as make a turn. However small they are as sent, its memory is bounded."""
    turn, row_bytes = Turn(), stream.recipe.limits.row_bytes
    count = size = 0
    for is_arrow, alike in groupby(messages, lambda message: message.payload.startswith((ARROW_STREAM, ARROW_FILE))):
        rows: list[Any] = []
        ends, origins = [], []
        for message in alike:
            turn.messages.append(message)
            size += len(message.payload)
            try:
                if len(message.payload) > 2 * row_bytes:
                    raise ValueError(f"it is over the limit of {2 * row_bytes:,} bytes. Raise limits.row_bytes")
                if is_arrow:
                    table, unpacked = _arrow(message, stream.needs, 8 * row_bytes)
                    count, size = count + len(table), size + unpacked
                    turn.rows.append(_conformed(table, [len(table)], [message.origin], stream, turn.letters))
                else:
                    rows += (more := _json(message))
                    count += len(more)
                    ends.append(len(rows))
                    origins.append(message.origin)
            except Exception as error:  # damaged Arrow can fail in any way, and must fail alone
                problem = f"cannot use the message as {'Arrow' if is_arrow else 'JSON'}: {str(error).rstrip('.')}."
                turn.letters.append(Letter("bad_message", problem, message.origin, message.payload))
            if full := count >= _TURN_ROWS or size >= _TURN_BYTES:
                break
        if rows:
            turn.rows.append(_conformed(rows, ends, origins, stream, turn.letters))
        if full:
            break
    return turn


def _conformed(data: Any, ends: list[int], origins: list[str], stream: Stream, letters: list[Letter]) -> Rows:
    batch, unfit = stream.conform(data)
    rows = Rows(batch, data if isinstance(data, list) else None, [each.row for each in unfit], ends, origins)
    letters += rows.letters(unfit, conformed=False)
    return rows


def _json(message: Incoming) -> list[Any]:
    """An object, a list of them, or one to a line."""
    try:
        value = from_json(message.payload)
    except ValueError:
        lines = message.payload.removeprefix(b"\xef\xbb\xbf").splitlines()
        value = [from_json(line) for line in lines if line.strip()] or from_json(message.payload)
    rows = value if type(value) is list else [value]
    if not set(map(type, rows)) <= {dict}:
        raise ValueError("expected an object, or a list of objects")
    _check_count(len(rows), message)
    if message.fields:
        for row in rows:
            row.update(message.fields)
    return rows


def _arrow(message: Incoming, needed: Iterable[str], most_bytes: int) -> tuple[Any, int]:
    """The rows, and the bytes that they unpack to."""
    table, unpacked = unpack(message.payload, most_bytes)
    _check_count(len(table), message)
    for name, value in (message.fields or {}).items():
        table = table.select([place for place, other in enumerate(table.column_names) if other != name])
        table = table.append_column(name, pa.repeat(value, len(table)))
    while set(needed) - set(table.column_names) and any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table, unpacked


def _check_count(rows: int, message: Incoming) -> None:
    if rows > 1:
        copied = sum(len(value or "") for value in (message.fields or {}).values())  # into every row
        if rows > (most := min(MOST_ROWS, 2**28 // max(copied, 1))):
            raise ValueError(f"its {rows:,} rows are over the limit of {most:,}. Split it")
