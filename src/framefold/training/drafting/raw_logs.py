"""A first recipe for a raw log, which parses its lines into keys, times and events."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from framefold._support.patterns import Pattern
from framefold.errors import DataError, suggest
from framefold.io.logs.path_columns import FILE_NAME, FOLDER, RECORDING
from framefold.parts.log_settings import Log
from framefold.training.drafting import method
from framefold.training.drafting.document import Choice, Table, as_toml
from framefold.training.drafting.event_tables import KEYLESS, extract_table, input_table, mask_table
from framefold.training.drafting.line_fields import Field, fields_in, session_field
from framefold.training.drafting.line_formats import LINE, MESSAGE, TIME, without_sudo_users
from framefold.training.drafting.line_sample import LineSample
from framefold.training.drafting.roles import Wishes
from framefold.training.drafting.sessions import nanoseconds_of, time_unit_of, window_for, year_from
from framefold.training.drafting.survey import ignoring_patterns

_MESSAGES_FOR_FIELDS = 10_000


def draft_raw_log(sample: LineSample, wishes: Wishes, settings: Log, given: Table) -> str:
    """`given` has the settings for `[log]` that the user chose."""
    form = without_sudo_users(sample.format, sample.entries)
    columns = {LINE: pa.array(sample.entries, pa.large_string())}
    columns |= _extracted(form.pattern, columns[LINE])
    messages = columns[form.message_column].fill_null("")
    first_messages = messages[:_MESSAGES_FOR_FIELDS].to_pylist()
    fields = {field: values for field, values in fields_in(first_messages).items() if field.column not in columns}
    if wishes.key:
        key_field = _named(wishes.key, fields, columns, "--key")
    else:
        key_field = session_field(fields, len(first_messages), must_be_id=bool(form.keys))
    label_field = _named(wishes.label, fields, columns, "--label") if wishes.label else None
    keys = [key_field.column] if key_field else [wishes.key] if wishes.key else list(form.keys)

    transforms = [extract_table(LINE, form.pattern)]
    if key_field:
        columns |= _extracted(f"^{key_field.pattern}", messages)
        transforms.append(extract_table(form.message_column, f"^{key_field.pattern}") | KEYLESS)
    if label_field:
        transforms.append(extract_table(form.message_column, f"^{label_field.pattern}"))
    phrases = [field.phrase for field in (key_field, label_field) if field and not field.needs_digit]
    transforms.append(mask_table(form.message_column, messages, phrases))

    log = _log(sample, key_field) | given
    if not settings.year_from and (since := year_from(columns[TIME], sample.written)):
        log["year_from"] = Choice(since.isoformat(), "times have no year; the first is within a year of this")
        settings = settings.model_copy(update={"year_from": since})
    unit = time_unit_of(columns[TIME][0].as_py())
    window = window_for([columns[key] for key in keys if key in columns], nanoseconds_of(columns[TIME], settings, unit))
    label = label_field.column if label_field else wishes.label
    parts = method.for_events(form.message_column, has_classes=bool(label or wishes.has_intervals))
    decision = parts.pop("decision", {})
    tables: dict[str, Any] = {"input": input_table(keys, TIME, unit, label), "transforms": transforms, **parts}
    return as_toml(_opening(sample), tables | {"window": window, "decision": decision, "log": log})


def _extracted(pattern: str, lines: pa.Array) -> dict[str, pa.Array]:
    matcher = Pattern(pattern)
    return dict(zip(matcher.names, matcher.matches(lines).groups, strict=True))


def _named(name: str, fields: Mapping[Field, object], columns: Mapping[str, object], option: str) -> Field | None:
    """None for a part of each line's prefix, or of its file's path."""
    field = next((field for field in fields if name in (field.name, field.column)), None)
    parts = [column for column in columns if column not in (LINE, TIME, MESSAGE)] + [FOLDER, FILE_NAME, RECORDING]
    if field is None and name not in parts:
        known = list(dict.fromkeys([*parts, *(field.name for field in fields)]))[:20]
        choice = f"Choose from: {', '.join(known)}."
        raise DataError(f'{option}: the lines have no field "{name}".{suggest(name, known)} {choice}')
    return field


def _opening(sample: LineSample) -> list[str]:
    comments = [f"A first recipe, guessed from {len(sample.entries):,} entries of {sample.format.name}."]
    if sample.other_lines:
        others = f"{sample.other_lines:,} more lines, such as those of stack traces"
        comments.append(f"{others}, take the time and the key of the entry above them.")
    return comments


def _log(sample: LineSample, key_field: Field | None) -> Table:
    prefix = sample.format.prefix + (key_field.pattern if key_field else "")
    table = {"line_prefix": Choice(re.sub(r"\(\?P<\w+>", "(?:", prefix), "how each entry starts")}
    if sample.other_files:
        table["ignore"] = Choice(ignoring_patterns(sample.other_files, sample.files), "files of another format")
    return table
