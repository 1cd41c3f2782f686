"""The common formats of the logs that programs write, and telling which one some lines have."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LINE, TIME, MESSAGE = "line", "time", "message"
"""The columns that a draft makes of a raw log."""

_ISO_TIME = r"\d{4}-\d\d-\d\dT\d\S+"
_YEARLESS_TIME = r"[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d[.\d]*"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_ZONE = r"(?:Z| UTC| ?[+-]\d\d:?\d\d\b)?"
_TIMES = (
    rf"\d{{4}}[-/.]\d\d[-/.]\d\d(?:[ T]| - ){_CLOCK}{_ZONE}",
    rf"[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} [ \d]?\d {_CLOCK} \d{{4}}",  # as C's ctime has it
    rf"\d\d?[-/ ][A-Z][a-z]{{2}}[-/ ]\d{{4}}[ :]{_CLOCK}{_ZONE}",
    rf"(?:\d\d?[-/.]\d\d?[-/.]|[A-Z][a-z]{{2}} \d\d?, )\d\d(?:\d\d)?,? {_CLOCK}(?: [AP]M\b)?{_ZONE}",
    _YEARLESS_TIME,
)
_SINCE_1970 = r"[12]\d{9}(?:\.\d+|\d{3})?"
_FIRST_WORDS = r"(?:\S+ +){1,3}?"
_AFTER_TIME = r"[\]:,]?(?:\s+|\|)"
_LEVELS = "trace|debug|info|notice|warn|warning|error|fatal|critical"
_SUDO = re.compile(r" sudo\S*: +\S+ : ")
_FIELD = re.compile(r'(?:^| )([A-Za-z_@][\w.-]*)=("(?:[^"\\]|\\.)*"|\S*)')
_TIME_FIELDS = ("time", "ts", "timestamp", "@timestamp", "t", "datetime", "date")
_WORD = re.compile(r"(?<![^\s\[])[^\W\d_]{2,}")
_LEVEL = re.compile(rf"(?i)\b({_LEVELS})\b|\bLOG: ")
_HEADER = re.compile(r"[A-Za-z_][\w ]*(?:[|,\t][\w ]+)+")
_LEAST_SHARE = 0.3
"""Of the lines that are not indented, as stack traces may fill much of a log."""


class LineFormat(NamedTuple):
    name: str
    prefix: str
    """A pattern for the start of an entry, which means the same to RE2 and to Python."""
    keys: tuple[str, ...] = ()
    """The groups of `prefix` that tell sessions apart, unless a field of the messages does so better."""
    message: str | None = ".*"
    """A pattern for what follows the prefix and says what happened. None if all of the line does."""
    sign: str = ""
    """A pattern that is found in most entries, and would not be in the rows of a table."""
    time_format: str | None = None
    """For times that are spelt in none of the usual ways."""

    @property
    def pattern(self) -> str:
        return f"^{self.prefix}" + (f"(?P<{MESSAGE}>{self.message})" if self.message else "")

    @property
    def has_time(self) -> bool:
        return TIME in re.compile(self.prefix).groupindex

    @property
    def message_column(self) -> str:
        return MESSAGE if self.message else LINE

    def entries_among(self, lines: Sequence[str]) -> list[str]:
        return list(filter(re.compile(self.prefix, re.ASCII).match, lines))


_SYSLOG_5424 = LineFormat(
    "syslog (RFC 5424)",
    rf"<\d+>1 (?P<time>{_ISO_TIME}) (?P<host>\S+) (?P<process>\S+ \S+) ",
    ("host", "process"),
)
_SYSLOG = LineFormat(
    "syslog",
    rf"(?:<\d+>)?(?P<time>{_YEARLESS_TIME}|{_ISO_TIME}) (?P<host>\S+) +(?P<process>[^\s:]+):? ?",
    ("host", "process"),
    sign=r"^\S+(?: +\d+ \S+)? (?!TRACE|DEBUG|INFO|WARN|ERROR|FATAL)\w\S* +[^\s:]+: ",
)
_WEB_SERVER = LineFormat(
    "a web server's log",
    r"(?:[\w.-]+:\d+ )?(?P<client>\S+) [^\[]*\[(?P<time>\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d[^\]]*)\] ",
    ("client",),
    r'"[^"\\]*(?:\\.[^"\\]*)*" \d{3}|.*',
)
_GLOG = LineFormat("glog", rf"[IWEF](?P<time>\d{{4}} {_CLOCK}) +\d+ ", time_format="%m%d %H:%M:%S.%f")
_LOGCAT = LineFormat(
    "Android's logcat",
    rf"(?P<time>\d\d-\d\d {_CLOCK}) +(?P<process>\d+) +\d+ ",
    ("process",),
    sign=r"\d [VDIWEF] ",
    time_format="%m-%d %H:%M:%S.%f",
)
_AUDIT = LineFormat("auditd's log", r"(?:node=\S+ )?type=\S+ msg=audit\((?P<time>\d+\.\d+):\d+\):", message=None)
_NAMED_FORMATS = (_SYSLOG_5424, _SYSLOG, _WEB_SERVER, _GLOG, _LOGCAT, _AUDIT)
_LOOSE_FORMATS = (
    *(LineFormat("lines that start with a time", rf"\[?(?P<time>{t}){_AFTER_TIME}") for t in (*_TIMES, _SINCE_1970)),
    LineFormat("lines that start with a time", r"(?P<time>\d{6} \d{6}) ", time_format="%y%m%d %H%M%S"),
    *(LineFormat("lines with a time", rf"{_FIRST_WORDS}\[?(?P<time>{t}){_AFTER_TIME}", message=None) for t in _TIMES),
    LineFormat("lines that start with a level", rf"\[?(?:{_LEVELS.upper()})\b", message=None),
    LineFormat("lines with a clock and no date", rf"(?:\[?{_CLOCK}\b|\[ *\d+\.\d{{6}}\])", message=None),
)
"""The rows of a table may start so too."""


def format_of(lines: Sequence[str]) -> LineFormat | None:
    least = max(_LEAST_SHARE * sum(not line[:1].isspace() for line in lines if line), 1)
    for candidate in (*_NAMED_FORMATS, *_logfmt(lines)):
        entries = candidate.entries_among(lines)
        if len(entries) >= least and _is_in_most(re.compile(candidate.sign), entries):
            return candidate
    if lines and _HEADER.fullmatch(lines[0]):
        return None
    for candidate in _LOOSE_FORMATS:
        entries = candidate.entries_among(lines)
        if len(entries) >= least and _are_sentences(entries):
            return candidate
    return None


def without_sudo_users(form: LineFormat, entries: Sequence[str]) -> LineFormat:
    """sudo starts its messages with the user's name, where no phrase comes before it for `mask`."""
    has_sudo = form is _SYSLOG and any(map(_SUDO.search, entries))
    return form._replace(prefix=form.prefix + r"(?: *\S+ : )?") if has_sudo else form


def _logfmt(lines: Sequence[str]) -> Iterator[LineFormat]:
    """Its fields may come in any order. Lines of nothing but readings tell of no events."""
    fields = [field for line in lines if _FIELD.match(line) for field in _FIELD.findall(line)]
    if sum(bool(_WORD.match(value.lstrip('"'))) for _, value in fields) < len(fields) / 10:
        return
    times = Counter((name, value[0] == '"') for name, value in fields if value.lstrip('"')[:1].isdigit())
    for (name, is_quoted), _ in times.most_common():
        if name.lower() in _TIME_FIELDS:
            value = r'"(?P<time>\d[^"]*)"' if is_quoted else r"(?P<time>\d\S*)"
            yield LineFormat("logfmt", rf"(?:.*? )??{name}={value}", message=None)


def _are_sentences(entries: Sequence[str]) -> bool:
    """Rows of a table have as many fields as each other, and few words."""
    if _is_in_most(_LEVEL, entries):
        return True
    lengths = Counter(len(entry.split()) for entry in entries)
    words = sum(len(_WORD.findall(entry)) for entry in entries)
    is_table = len({len(entry.split()) for entry in entries[:-1]}) <= 1  # the last may be cut short
    return not is_table and words > sum((length - 2) * count for length, count in lengths.items()) / 2


def _is_in_most(pattern: re.Pattern[str], lines: Sequence[str]) -> bool:
    return sum(bool(pattern.search(line)) for line in lines) > len(lines) / 2
