"""A first recipe for a raw log, which parses its lines into keys, times and events."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from framefold.errors import DataError, suggest
from framefold.io.logs.path_columns import FILE_NAME, FOLDER, RECORDING
from framefold.parts.log_settings import Log
from framefold.training.drafting import method
from framefold.training.drafting.document import Choice, Table, as_toml, values_of
from framefold.training.drafting.event_tables import KEYLESS, extract_table, extracted, input_table, mask_table
from framefold.training.drafting.line_fields import MESSAGES_FOR_FIELDS, Field, fields_in, session_field
from framefold.training.drafting.line_formats import LINE, MESSAGE, TIME, without_sudo_users
from framefold.training.drafting.line_sample import LineSample
from framefold.training.drafting.roles import Wishes
from framefold.training.drafting.sessions import nanoseconds_of, time_unit_of, untimed_window, window_for, year_from
from framefold.training.drafting.survey import ignoring_patterns


def draft_raw_log(sample: LineSample, wishes: Wishes, settings: Log, given: Table) -> str:
    """`given` has the settings for `[log]` that the user chose."""
    form = without_sudo_users(sample.format, sample.entries)
    columns = {LINE: pa.array(sample.entries, pa.large_string())}
    transforms = []
    if form.has_time:
        columns |= extracted(form.pattern, columns[LINE])
        transforms.append(extract_table(LINE, form.pattern))
    messages = columns[form.message_column].fill_null("")
    first_messages = messages[:MESSAGES_FOR_FIELDS].to_pylist()
    fields = {field: values for field, values in fields_in(first_messages).items() if field.column not in columns}
    if wishes.key:
        key_field = _named(wishes.key, fields, columns, "--key")
    else:
        key_field = session_field(fields, len(first_messages), must_be_id=bool(form.keys))
    label_field = _named(wishes.label, fields, columns, "--label") if wishes.label else None
    keys = [key_field.column] if key_field else [wishes.key] if wishes.key else list(form.keys)

    if key_field:
        columns |= extracted(f"^{key_field.pattern}", messages)
        transforms.append(extract_table(form.message_column, f"^{key_field.pattern}") | KEYLESS)
    if label_field:
        transforms.append(extract_table(form.message_column, f"^{label_field.pattern}"))
    phrases = [field.phrase for field in (key_field, label_field) if field and not field.needs_digit]
    transforms.append(mask_table(form.message_column, messages, phrases))

    log = _log(sample, key_field) | given
    time, unit, window = None, None, untimed_window(has_keys=bool(keys))
    if form.has_time:
        time, unit = TIME, time_unit_of(columns[TIME][0].as_py())
        log |= _time_settings(columns[TIME], sample, settings)
        times = nanoseconds_of(columns[TIME], Log.model_validate(values_of(log)), unit)
        window = window_for([columns[key] for key in keys if key in columns], times)
    label = label_field.column if label_field else wishes.label
    parts = method.for_events(form.message_column, has_classes=bool(label or wishes.has_intervals))
    decision = parts.pop("decision", {})
    tables: dict[str, Any] = {"input": input_table(keys, time, unit, label), "transforms": transforms, **parts}
    return as_toml(_opening(sample), tables | {"window": window, "decision": decision, "log": log})


def _time_settings(times: pa.Array, sample: LineSample, settings: Log) -> Table:
    """Those of `[log]` that the times need, and the user has not given."""
    table: Table = {}
    if sample.format.time_format and not settings.time_format:
        table["time_format"] = Choice(sample.format.time_format)
    spelling = settings.time_format or sample.format.time_format
    if not settings.year_from and (since := year_from(times, spelling, sample.written)):
        table["year_from"] = Choice(since.isoformat(), "times have no year; the first is within a year of this")
    return table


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
        comments.append(f"{others}, belong to the entry above them.")
    return comments


def _log(sample: LineSample, key_field: Field | None) -> Table:
    prefix = sample.format.prefix + (key_field.pattern if key_field else "")
    table = {"line_prefix": Choice(re.sub(r"\(\?P<\w+>", "(?:", prefix), "how each entry starts")}
    if sample.other_files:
        table["ignore"] = Choice(ignoring_patterns(sample.other_files, sample.files), "files of another format")
    return table
