"""What a model says of how cells are written."""

from zoneinfo import ZoneInfo

from framefold.errors import DataError
from framefold.io.cells.time_formats import TimeFormat
from framefold.io.cells.years import Years
from framefold.parts.log_settings import Log


class Conventions:
    """The settings by which cells are read. In a `text_file`, such as CSV, names and kept columns always stay text.

    The files of one log share their `years`.
    """

    def __init__(self, log: Log, time_unit: str | None, text_file: bool = False, years: Years | None = None) -> None:
        self.time_unit, self.text_file = time_unit, text_file
        self.text_files_only = log.learnt.text_files_only
        if self.text_files_only and not text_file:
            log = Log()
        self.spelling = log.spelling
        self.decimal_is_set = log.decimal is not None
        self.missing = log.missing
        self.dated = log.learnt.dated
        self.zone = ZoneInfo(log.timezone) if log.timezone else None
        self.years = (years or Years(log.year_from)) if log.year_from else None
        self.time_format = TimeFormat(log.time_format, self.zone) if log.time_format else None
        if self.time_format and self.time_format.lacks_year and not (self.years or self.text_files_only):
            raise DataError(
                f'log.time_format "{log.time_format}" has no year, so New Year would go back in time. '
                'Set log.year_from to a date shortly before the first, such as "2026-03-01".'
            )
