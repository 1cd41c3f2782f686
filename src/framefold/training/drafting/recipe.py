"""The commented text of a first recipe."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from pydantic import ValidationError

from framefold._support.recipe_errors import complaint
from framefold.errors import DataError, RecipeError
from framefold.io.cells.messages import UNDECODED, shown
from framefold.io.logs.layout import Layout
from framefold.io.logs.text import SET_ENCODING
from framefold.parts.cell_bytes import is_text
from framefold.parts.durations import NANOSECONDS
from framefold.parts.log_settings import Log
from framefold.training.drafting import method
from framefold.training.drafting.columns import Column
from framefold.training.drafting.document import Choice, Table, as_toml, values_of
from framefold.training.drafting.features import features_of
from framefold.training.drafting.line_sample import line_sample
from framefold.training.drafting.pacing import Pace, pace_of
from framefold.training.drafting.program_logs import draft_program_log, program_log_in
from framefold.training.drafting.raw_logs import draft_raw_log
from framefold.training.drafting.roles import Roles, Wishes, guess
from framefold.training.drafting.sample import Sample, as_dates, sample
from framefold.training.drafting.survey import survey
from framefold.training.drafting.timeline import Timeline, timeline_of
from framefold.training.drafting.windows import is_signal, window_of

_CLASSES_SHOWN = 4


def draft(
    logs: str | os.PathLike[str] | Sequence[str],
    wishes: Wishes = Wishes(),  # noqa: B008 (frozen)
    log: Mapping[str, Any] | None = None,
) -> str:
    """A recipe, as TOML, for files that can be read more than once. `log` has settings for its `[log]` table."""
    log_table = {name: Choice(value) for name, value in (log or {}).items()}
    names = [os.fspath(logs)] if isinstance(logs, str | os.PathLike) else logs
    if lines := line_sample(names, _settings(log_table)):
        return draft_raw_log(lines, wishes, _settings(log_table), log_table)
    found = survey(names, _settings(log_table))
    if found.layout.why_no_draft:
        raise DataError(f"no recipe can be drafted for {found.files[0].name}. {found.layout.why_no_draft}")
    log_table |= found.settings
    settings = _settings(log_table)
    rows = sample(found.files, settings)
    if program_log := program_log_in(rows.columns, wishes):
        return draft_program_log(program_log, wishes, log_table)
    roles = guess(rows, wishes, found.layout.format == "series", settings.path_pattern)
    if roles.time and roles.time.is_number and (dates := as_dates(roles.time.values, settings)):
        log_table["time_format"] = Choice(dates.time_format, "the times are dates without their marks")
        roles.time = Column(roles.time.name, dates.times)
    timeline = timeline_of(roles, _unit_of(roles.time, found.layout), is_merged=bool(settings.sensors))
    features = features_of(roles, timeline, rows)
    pace = pace_of(features.channels, timeline, roles.long_rows)
    has_classes = wishes.has_intervals or (roles.label is not None and roles.label.distinct > 1)
    window = window_of(roles, timeline, pace, from_files=rows.recordings in roles.keys)
    window_table = window.table | timeline.settings
    if features.channels:
        columns = [channel.name for channel in pace.channels]
        parts = method.for_numbers(
            columns,
            window_rows=window.rows,
            is_signal=is_signal(pace),
            has_holes=pace.has_holes,
            has_classes=has_classes,
            rows=int(len(timeline.order) * pace.rows_for_each),
        )
    else:
        text = features.texts[0]
        is_documents = text.is_prose or text.is_tokens
        parts = method.for_text(features.texts, is_documents=is_documents, has_classes=has_classes)
        if is_documents:
            window_table = {"kind": Choice("row", "a decision for each document")}
            roles.keys = [key for key in roles.keys if key is not rows.recordings]
            if not wishes.has_intervals:
                roles.time = None
    decision = parts.pop("decision", {})
    log_table |= _more_settings(roles, rows, pace, settings)
    if timeline.needs_sorting and roles.time and "sort" not in log_table:
        log_table["sort"] = Choice(True, "the rows are not in time order, so logs are sorted first, as with --sort")
    left_out = features.left_out | pace.left_out | dict.fromkeys(rows.not_everywhere, "some files lack it")
    comments = _opening(rows, roles, found.layout, wishes)
    comments += [f'Left out "{name}": {reason}.' for name, reason in left_out.items()]
    if undecoded := [each.name for each in rows.columns if each.name not in left_out and _is_undecoded(each)]:
        comments += [f'Some letters in "{undecoded[0]}" are in another encoding, so those rows are rejected.']
        comments += [SET_ENCODING]
    given = _input(roles, rows, timeline)
    last = {"window": window_table, "decision": decision, "log": log_table}
    return as_toml(comments, {"input": given, "transforms": pace.transforms, **parts, **last})


def _settings(table: Table) -> Log:
    try:
        return Log.model_validate(values_of(table))
    except ValidationError as error:
        raise RecipeError(complaint(error).replace("recipe, ", "log.")) from None


def _unit_of(time: Column | None, layout: Layout) -> str:
    """What a row of units says of the time."""
    return dict(zip(layout.names, layout.units, strict=False)).get(time.name, "") if time else ""


def _is_undecoded(column: Column) -> bool:
    return is_text(column.values.type) and bool(pc.any(pc.match_substring(column.values, UNDECODED)).as_py())


def _opening(rows: Sample, roles: Roles, layout: Layout, wishes: Wishes) -> list[str]:
    files = f" of {len(rows.paths):,} recordings" if len(rows.paths) > 1 else ""
    comments = [f"A first recipe, guessed from {roles.rows:,} rows{files}. Check each column's part in it."]
    if layout.header_line and layout.header_line > 1:
        comments.append(f"The header is on line {layout.header_line:,}.")
    if not (roles.label or wishes.has_intervals or wishes.no_label):
        comments.append("No label was found. Name a column with --label, or give a table of intervals with --labels.")
        if layout.settings.get("format") == "lines":
            comments.append("The lines are in no known format of log, so each is judged alone, as a document.")
            comments.append('To judge sessions of events, parse them with the transforms "extract" and "mask".')
    return comments


def _input(roles: Roles, rows: Sample, timeline: Timeline) -> Table:
    table: Table = {}
    if keys := [key.name for key in roles.keys]:
        reason = "each recording is a stream of its own" if rows.recordings in roles.keys else "tells streams apart"
        table["key"] = Choice(keys if len(keys) > 1 else keys[0], reason)
    if roles.time and timeline.times is not None:
        joined = f'joined with the column "{rows.halves[1]}"' if roles.time.name in rows.halves else ""
        table["time"] = Choice(roles.time.name, joined)
        if timeline.unit:
            table["time_unit"] = Choice(timeline.unit, "a guess: s, ms, us or ns")
        if timeline.unit and abs(np.min(timeline.times)) < NANOSECONDS["h"]:
            table["elapsed"] = Choice(True, "the times count from the start")
    if roles.label:
        classes = roles.label.values.drop_null().unique()[: _CLASSES_SHOWN + 1].to_pylist()
        named = [
            f"{each:g}" if isinstance(each, float) else shown(f"{each!s:.20}") for each in classes[:_CLASSES_SHOWN]
        ]
        more = ", ..." if len(classes) > _CLASSES_SHOWN else ""
        source = "from the paths; " if roles.path_classes else ""
        table["label"] = Choice(roles.label.name, f"{source}{roles.label.distinct:,} seen: {', '.join(named)}{more}")
    if roles.group:
        table["group"] = Choice(roles.group.name, "never on both sides of a split")
    if roles.end:
        table["end"] = Choice(roles.end.name, "true at the last step of a series")
    return table


def _more_settings(roles: Roles, rows: Sample, pace: Pace, settings: Log) -> Table:
    """Those of `[log]` that follow from the columns that are read."""
    table: Table = {}
    read = [each.name for each in (roles.long_rows.values if roles.long_rows else pace.channels)]
    if words := {word for name in read for word in rows.stray_words[name]}:
        table["missing"] = Choice(sorted({*words, *(settings.missing or ())}), "words among the numbers")
    if roles.path_classes and roles.path_classes.pattern and not settings.path_pattern:
        table["path_pattern"] = Choice(roles.path_classes.pattern, "where in a path the class is")
    if roles.label and roles.label.is_text and not settings.label_case:
        spellings = roles.label.values.drop_null().unique().to_pylist()
        if len(set(map(str.casefold, spellings))) < len(spellings):
            are_letters = all(len(spelling) == 1 for spelling in spellings)
            table["label_case"] = Choice("matters" if are_letters else "ignored", "some labels differ only in case")
    return table
