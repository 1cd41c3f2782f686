"""The first entries of each file of a raw log: one that a program wrote as lines of text, and not as a table."""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

from framefold.errors import DataError, FileError, FramefoldWarning
from framefold.io.logs.finding import Location
from framefold.io.logs.readers.lines import as_plain_text
from framefold.io.logs.reading import Reading
from framefold.io.logs.text import Text
from framefold.parts.log_settings import Log
from framefold.training.drafting.line_formats import LineFormat, format_of

_MOST_FILES, _MOST_LINES, _LINES_FOR_FORMAT = 200, 100_000, 500
_LONGEST_LINE = 2000
_SUFFIXES_OF_TABLES = (".csv", ".tsv", ".tab")


class LineSample(NamedTuple):
    format: LineFormat
    entries: list[str]
    """The first line of each."""
    other_lines: int
    files: list[Location]
    other_files: list[Location]
    """Those of another format."""

    @property
    def written(self) -> date:
        """When the last of its files was. A store's files are taken to be of today."""
        paths = [Path(file.path or "") for file in self.files if not file.system]
        return max((date.fromtimestamp(path.stat().st_mtime) for path in paths), default=date.today())


def line_sample(logs: Sequence[str], settings: Log) -> LineSample | None:
    """None unless most of the log is raw."""
    if settings.format not in (None, "lines") or settings.columns or settings.delimiter or settings.sensors:
        return None
    reading = Reading(None, settings)
    with warnings.catch_warnings(action="ignore", category=FramefoldWarning):  # reading the log gives them
        files = [file for log in logs for file in reading.find(log)]
    files = files[:: len(files) // _MOST_FILES + 1]
    lines = {file: _first_lines(file, reading, _MOST_LINES // len(files)) for file in files}
    formats = {file: format_of(found[:_LINES_FOR_FORMAT]) for file, found in lines.items() if found}
    if not any(formats.values()):
        return None
    sizes = Counter[LineFormat | None]()
    for file, found in lines.items():
        sizes[formats.get(file)] += _LINES_FOR_FORMAT if found is None else len(found)
    ((chosen, _),) = sizes.most_common(1)
    if chosen is None:
        return None
    entries = {file: chosen.entries_among(found or []) for file, found in lines.items()}
    own = [file for file in files if entries[file] or lines[file] == []]
    kept = [entry for file in own for entry in entries[file]]
    other_lines = sum(len(lines[file] or []) for file in own) - len(kept)
    return LineSample(chosen, kept, other_lines, own, [file for file in files if file not in own])


def _first_lines(location: Location, reading: Reading, count: int) -> list[str] | None:
    """Without blank ones. None for a file that is known to be of another kind, or that cannot be read."""
    if location.suffix in _SUFFIXES_OF_TABLES:
        return None
    with suppress(DataError, FileError), reading.opened(location) as file:
        if reading.reader(file).kind not in ("csv", "lines"):
            return None
        lines: list[str] = []
        for block in Text.of(file).blocks():
            lines += [line.decode()[:_LONGEST_LINE] for line in as_plain_text(block).splitlines() if line.strip()]
            if len(lines) >= count or not format_of(lines[:_LINES_FOR_FORMAT]):
                break
        return lines[:count]
    return None
