"""Which of a log's files hold its rows, and the `[log]` settings that read them."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from framefold.errors import DataError, FileError
from framefold.io.column_names import folded
from framefold.io.logs.finding import Location
from framefold.io.logs.layout import Layout, layout_of
from framefold.io.logs.reading import Reading
from framefold.parts.log_settings import Log
from framefold.training.drafting import names
from framefold.training.drafting.document import Choice, Table

_MOST_FILES = 2000
_LEAST_SENSOR_ROWS = 8
_SETTING_REASONS = {
    "format": "what the lines look like",
    "columns": "there is no header; rename them here and above if you like",
    "time_columns": "together they are the time",
    "time_format": "how the times are spelt",
    "missing": "words among the numbers",
    "short_rows": "rows leave out their last fields",
    "skip": "the lines above the header",
}


class Survey(NamedTuple):
    files: list[Location]
    """Those to sample."""
    layout: Layout
    settings: Table


class _Start(NamedTuple):
    """What the first block of a file has. One that cannot be read has no names."""

    file: Location
    names: frozenset[str]
    rows: int


def survey(logs: Sequence[str], given: Log) -> Survey:
    reading = Reading(None, given)
    files = [file for log in logs for file in reading.find(log)]
    if not files:
        raise DataError("log.ignore passes over every file. Narrow it.")
    files = _spread(files)
    if len(files) == 1 or given.sensors:
        layout = layout_of(files[0], given)
        return Survey(files, layout, _settings_of(layout, given.sensors))
    starts = [_start_of(file, reading) for file in files]
    if sensors := _sensors(starts):
        files = [file for file in files if file.stem in sensors]
        layout = layout_of(files[0], given)
        reason = "a file for each, merged by time; a folder's other files are passed over"
        return Survey(files, layout, _settings_of(layout, sensors) | {"sensors": Choice(sensors, reason)})
    typical = _typical(starts)
    layout = layout_of(typical.file, given)
    kept = [start.file for start in starts if _is_like(start, typical, layout)]
    settings = _settings_of(layout)
    if len(kept) < len(files):
        patterns = [*given.ignore, *ignoring_patterns(sorted(set(files) - set(kept), key=lambda file: file.name), kept)]
        reason = f"files of another sensor than {PurePath(typical.file.name).name}, or without its columns"
        settings["ignore"] = Choice(patterns, reason)
    return Survey(kept, layout, settings)


def _spread(files: list[Location]) -> list[Location]:
    """Of very many files, some of each name but for its numbers."""
    step = len(files) // _MOST_FILES + 1
    alike = defaultdict(list)
    for file in files:
        alike[re.sub(r"\d+", "", file.name)].append(file)
    chosen = {file for group in alike.values() for file in group[::step]}
    return [file for file in files if file in chosen]


def _start_of(file: Location, reading: Reading) -> _Start:
    try:
        chunks = (span.chunk for span in reading.spans(file) if span.chunk and span.chunk.batch.num_rows)
        first = next(chunks, None)
    except (DataError, FileError):
        return _Start(file, frozenset(), 1)
    if first is None:
        return _Start(file, frozenset(), 0)
    return _Start(file, frozenset(map(folded, first.batch.schema.names)), first.batch.num_rows)


def _sensors(starts: list[_Start]) -> list[str]:
    """Where each recording is a folder with a file for each sensor, the sensors to read."""
    found = [start for start in starts if _is_sensor(start.file.stem)]
    if len({start.file.stem for start in found}) < 2:
        return []
    folders = {PurePath(start.file.name).parent for start in found}
    usable = [start for start in found if start.rows >= _LEAST_SENSOR_ROWS and any(map(names.may_be_time, start.names))]
    counts = Counter(start.file.stem for start in usable)
    everywhere = [sensor for sensor, count in counts.items() if count == len(folders)]
    worn = list(filter(names.is_worn, everywhere))
    return worn or [sensor for sensor in everywhere if "uncalibrated" not in names.words_of(sensor)]


def _is_sensor(stem: str) -> bool:
    words = set(names.words_of(stem))
    is_take = bool(re.search(r"\d", stem)) or not words.isdisjoint(names.LIKELY_CLASSES)
    return not words.isdisjoint(names.SENSORS) and not is_take


def _typical(starts: list[_Start]) -> _Start:
    """The longest of the files with the columns that most rows have."""
    rows = Counter[frozenset[str]]()
    for start in starts:
        rows[start.names] += start.rows
    return max(starts, key=lambda start: (rows[start.names], start.rows))


def _is_like(start: _Start, typical: _Start, layout: Layout) -> bool:
    if layout.settings.get("format") or not typical.names:  # then what was read as a table has no real columns
        return start.file.suffix == typical.file.suffix
    own, wanted = _motion_sensors(start.file), _motion_sensors(typical.file)
    if own and wanted and own.isdisjoint(wanted):  # x, y and z would mean one thing here and another there
        return False
    return not start.rows or len(start.names & typical.names) > len(typical.names) / 2


def _motion_sensors(file: Location) -> set[str]:
    """Those in its name, cut short so that "acc" and "accelerometer" are one."""
    return {word[:3] for word in names.words_of(file.stem) if word in names.MOTION_SENSORS}


def ignoring_patterns(others: list[Location], kept: list[Location]) -> list[str]:
    """Globs that take in the other files and none of those kept, and are likely to hold for later recordings."""
    patterns: list[str] = []
    for file in others:
        path = PurePath(file.name)
        if any(map(path.match, patterns)):
            continue
        words = [f"*{word}*" for word in re.findall(r"[^\W\d_]{3,}", path.name)] if re.search(r"\d", path.name) else []
        endings = [glob.escape(PurePath(*path.parts[-count:]).as_posix()) for count in range(1, len(path.parts) + 1)]
        fitting = (each for each in (*words, *endings) if not any(PurePath(log.name).match(each) for log in kept))
        patterns.append(next(fitting, endings[-1]))
    return patterns


def _settings_of(layout: Layout, sensors: Sequence[str] = ()) -> Table:
    """Sensors' files each have columns of their own."""
    found = {name: value for name, value in layout.settings.items() if not (sensors and name == "columns")}
    if "columns" in found and layout.delimiter:
        found["delimiter"] = layout.delimiter  # with no header to show it, a comma within a field could pass for one
    return {name: Choice(value, _SETTING_REASONS.get(name, "")) for name, value in found.items()}
