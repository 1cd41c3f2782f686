"""From messages to one batch of rows, and a dead letter for whatever is not a row."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from framefold import Rejection, Stream
from framefold.connectors.serving.messages import Incoming

MOST_ROWS = 1_000_000
"""In one message."""
_ARROW_FILE, _ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"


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


def decode(messages: Sequence[Incoming], stream: Stream, letters: list[Letter]) -> Iterator[Rows]:
    """The rows in order: a batch for each stretch of JSON messages, and for each Arrow message."""
    most_bytes = 2 * stream.recipe.limits.row_bytes
    for is_arrow, alike in groupby(messages, lambda message: message.payload.startswith((_ARROW_STREAM, _ARROW_FILE))):
        rows: list[Any] = []
        ends, origins = [], []
        for message in alike:
            try:
                if len(message.payload) > most_bytes:
                    raise ValueError(f"it is over the limit of {most_bytes:,} bytes. Raise limits.row_bytes")
                if is_arrow:
                    table = _arrow(message, stream.needs)
                    yield _conformed(table, [len(table)], [message.origin], stream, letters)
                else:
                    rows += _json(message)
                    ends.append(len(rows))
                    origins.append(message.origin)
            except Exception as error:  # damaged Arrow can fail in any way, and must fail alone
                problem = f"cannot use the message as {'Arrow' if is_arrow else 'JSON'}: {str(error).rstrip('.')}."
                letters.append(Letter("bad_message", problem, message.origin, message.payload))
        if rows:
            yield _conformed(rows, ends, origins, stream, letters)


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


def _arrow(message: Incoming, needed: Iterable[str]) -> Any:
    source, options = pa.BufferReader(message.payload), pa.ipc.IpcReadOptions(use_threads=False)
    if message.payload.startswith(_ARROW_FILE):
        table = pa.ipc.open_file(source, options=options).read_all()
    else:
        table = pa.ipc.open_stream(source, options=options).read_all()
        if source.tell() < len(message.payload):
            raise ValueError("more follows the end of its stream. Send one stream in each message")
    _check_count(len(table), message)
    table.validate(full=True)
    for name, value in (message.fields or {}).items():
        table = table.select([place for place, other in enumerate(table.column_names) if other != name])
        table = table.append_column(name, pa.repeat(value, len(table)))
    while set(needed) - set(table.column_names) and any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _check_count(rows: int, message: Incoming) -> None:
    if rows > 1:
        copied = sum(len(value or "") for value in (message.fields or {}).values())  # into every row
        if rows > (most := min(MOST_ROWS, 2**28 // max(copied, 1))):
            raise ValueError(f"its {rows:,} rows are over the limit of {most:,}. Split it")
