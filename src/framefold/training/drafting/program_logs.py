"""A first recipe for a log that a program wrote as fields, as in JSON Lines: a time, a level, a message and an id."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from framefold.io.cells import values
from framefold.io.cells.times import instants
from framefold.io.column_names import folded, matched
from framefold.training.drafting import method, names
from framefold.training.drafting.columns import Column
from framefold.training.drafting.document import Table, as_toml
from framefold.training.drafting.event_tables import KEYLESS, extract_table, extracted, input_table, mask_table
from framefold.training.drafting.line_fields import MESSAGES_FOR_FIELDS, Field, fields_in, session_field
from framefold.training.drafting.roles import Wishes
from framefold.training.drafting.sessions import time_unit_of, window_for

# Each has the likeliest first. A template, where a logger writes one, is better than the message that it makes.
_MESSAGES = ("@mt", "messagetemplate", "message", "msg", "@m", "@message", "event", "body", "textpayload", "log")
_LEVELS = ("level", "levelname", "lvl", "loglevel", "log_level", "severity", "severitytext", "severity_text", "@l")
_SIGNS = {"stream": "stdout|stderr", "__realtime_timestamp": ".+", "s": r"[FEWI]|D\d?"}
"""Docker, the journal and MongoDB have no level that is a word, and are known by these fields."""
_TIMES = (
    *("__realtime_timestamp", "@timestamp", "timestamp", "time", "ts", "@t"),
    *("asctime", "datetime", "date", "$date", "t"),
)
_LEVEL = r"(?i)trace|debug|info(rmation)?|notice|warn(ing)?|err(or)?|fatal|crit(ical)?|[1-6]0"
_MOST_ROWS = 100_000
_MADE_KEY = "session_key"


class ProgramLog(NamedTuple):
    time: Column
    message: Column
    key: Column | None
    label: Column | None


def program_log_in(columns: Sequence[Column], wishes: Wishes) -> ProgramLog | None:
    """None for any other table. The levels tell it from a chat, and labelled messages with no key are documents."""
    columns = [Column(column.name, column.values[:_MOST_ROWS]) for column in columns]
    time = next((each for each in _called(columns, _TIMES) if each.is_instant or each.is_number), None)
    message = next((each for each in _called(columns, _MESSAGES) if each.is_text), None)
    if not (time and message and _is_of_program(columns)):
        return None
    if not {folded(name) for name in (wishes.key, wishes.label) if name} <= {folded(each.name) for each in columns}:
        return None
    key = _named(columns, wishes.key) if wishes.key else _session(columns)
    label = _named(columns, wishes.label) if wishes.label else None
    if not (label or wishes.no_label or wishes.has_intervals):
        label = next((each for each in columns if each.called(names.PLAIN_LABELS)), None)
    is_documents = label and (key is None or not label.fixed_by(key))
    return None if is_documents else ProgramLog(time, message, key, label)


def draft_program_log(log: ProgramLog, wishes: Wishes, given: Table) -> str:
    """`given` has the settings for `[log]`."""
    messages = _text(log.message).fill_null("")
    transforms, keys, phrases = [], {}, []
    if log.key:  # a program's next start will write lines that belong to no session, even if these have none
        keys = {_MADE_KEY: _text(log.key)}
        transforms.append(extract_table(log.key.name, f"^(?P<{_MADE_KEY}>.+)") | KEYLESS)
    elif field := _session_in(messages):
        keys = extracted(f"^{field.pattern}", messages)
        transforms.append(extract_table(log.message.name, f"^{field.pattern}") | KEYLESS)
        phrases = [] if field.needs_digit else [field.phrase]
    transforms.append(mask_table(log.message.name, messages, phrases))

    timed = log.time.has_value
    times = log.time.values.filter(timed)
    unit = time_unit_of(str(times[0])) if log.time.is_number else None
    sessions = [key.filter(timed) for key in keys.values()]
    window = window_for(sessions, instants(times, log.time.name, unit).nanoseconds)
    parts = method.for_events(log.message.name, has_classes=bool(log.label or wishes.has_intervals))
    decision = parts.pop("decision", {})
    ordering = input_table(list(keys), log.time.name, unit, log.label.name if log.label else None)
    tables: dict[str, Any] = {"input": ordering, "transforms": transforms, **parts}
    opening = f"A first recipe, guessed from {len(log.time):,} entries of a program's log."
    return as_toml([opening], tables | {"window": window, "decision": decision, "log": given})


def _called(columns: Sequence[Column], meanings: Sequence[str]) -> Iterator[Column]:
    """A field of an inner object goes by its own name, as "log.level" does."""
    return (each for meaning in meanings for each in columns if each.name.lower().rpartition(".")[2] == meaning)


def _named(columns: Sequence[Column], name: str) -> Column:
    return columns[matched([column.name for column in columns], [name])[name]]


def _is_of_program(columns: Sequence[Column]) -> bool:
    signs = dict.fromkeys(_LEVELS, _LEVEL) | _SIGNS
    return any(_mostly_fits(column, pattern) for name, pattern in signs.items() for column in _called(columns, [name]))


def _mostly_fits(column: Column, pattern: str) -> bool:
    if not column.is_discrete:
        return False
    cells = _text(column).drop_null().unique().to_pylist()
    return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) > len(cells) / 2


def _session(columns: Sequence[Column]) -> Column | None:
    fields = {Field(column.name.lstrip("@_"), "="): column for column in columns if column.is_discrete}
    cells = {field: _text(column).drop_null().to_pylist() for field, column in fields.items()}
    found = session_field(cells, len(columns[0]), must_be_id=False)
    return fields[found] if found else None


def _session_in(messages: pa.Array) -> Field | None:
    first_messages = messages[:MESSAGES_FOR_FIELDS].to_pylist()
    return session_field(fields_in(first_messages), len(first_messages), must_be_id=False)


def _text(column: Column) -> pa.Array:
    return values.text(column.values, column.name)
