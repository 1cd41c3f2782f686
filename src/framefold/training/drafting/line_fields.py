"""The fields within the messages of a raw log: the one that names a session, and those that vary without digits."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

MESSAGES_FOR_FIELDS = 10_000
"""How many messages are enough to find the fields in."""

_VALUE = r"""[^\s"',;|()\[\]]+"""
_ID_WORDS = "session|sess|request|req|trace|correlation|transaction|txn|job|task|order|conn|connection|ctx|blk"
_NAME = r"[A-Za-z][\w.-]{0,40}"
_NAMED = re.compile(rf'\b(?P<name>{_NAME})(?P<joint>=|: (?!{_NAME}=)|": ?)"?(?P<value>{_VALUE})', re.ASCII)
"""In "audit: pid=7", the field is "pid"."""
_ANNOUNCED = re.compile(rf"(?i)\b(?P<name>{_ID_WORDS}|pid)(?P<joint>[ :_#-])(?=[\w-]{{0,40}}\d)(?P<value>{_VALUE})")
_BRACKETED = r"\[(?P<id>[a-f-]*\d[\da-f-]*)\]"
"""A value with no name, such as the id of a request or a process."""
_NAMES_OF_SESSIONS = (
    re.compile(r"(?i)(.*[._-])?(session|sess|sid)[._-]?(id)?"),
    re.compile(rf"(?i)(.*[._-])?({_ID_WORDS}|rid)[._-]?(id)?"),
    re.compile(r"(?i)(.*[._-])?(id|uuid)"),
    re.compile(r"(?i)(user|uid|client|pid|thread|ip|remote|fwd|host)[._-]?(id|name|ip|addr)?"),
)
"""The likeliest first."""
_LEAST_SESSIONS, _LEAST_LINES_IN_SESSION = 5, 1.5

_PLAIN_WORD = r"""[^\s"',;()\[\]<>=/]+"""
_FIELD_SLOT = re.compile(r"""(?<![\w.-])(?P<phrase>[A-Za-z][\w.-]{0,40}=)(?P<value>"[^"]*"|[^\s"',;()\[\]<>=]+)""")
_WORD_SLOT = re.compile(
    r"(?<![\w/])(?=(?P<phrase>(?:[A-Za-z]{1,40} |(?<![A-Za-z] ))[A-Za-z]{1,40}:? )"
    rf"""(?P<value>'[^']*'|"[^"]*"|{_PLAIN_WORD})(?![^\s,;)\]])(?P<next>.{{0,4}}))"""
)
_PATH_SLOT = re.compile(rf"(?=(?P<phrase>/[\w.-]{{1,40}}/)(?P<value>{_PLAIN_WORD}))")
_BEFORE_NAME = re.compile(r"(?i)(user|login|account|host|client|peer|name|pwd|cwd|\bfor|\bby)(=|:? )$")
_BEFORE_EVENT = re.compile(r"(?i)(msg|message|event|action|level|path|route|url|uri|op|method)=")
_LEAST_NAMES_IN_FIELD, _LEAST_NAMES_IN_PROSE = 3, 8
"""In prose, a few words after "user" may be what the user did."""
_MANY_VALUES, _COUNTLESS_VALUES = 20, 200
_MOST_PHRASES = 50


class Field(NamedTuple):
    """A value in a message, with the name that comes before it."""

    name: str
    joint: str
    """What parts the two, such as "="."""

    @property
    def column(self) -> str:
        return re.sub(r"\W", "_", self.name)

    @property
    def phrase(self) -> str:
        return self.name + self.joint

    @property
    def needs_digit(self) -> bool:
        """Whether only a digit tells its value from other words, as in "session 7" and "session closed"."""
        return self.joint not in ("=", ": ", '":', '": ')

    @property
    def pattern(self) -> str:
        """For a text up to the field's end, or for nothing if it has no such field."""
        if self == _UNNAMED:
            return rf"(?:.*?{_BRACKETED})?"
        phrase = self.phrase.replace(".", r"\.")
        value = r'[\w-]*\d[^\s",;|()\[\]]*' if self.needs_digit else r'[^\s",;|()\[\]]+'
        return rf'(?:.*?\b{phrase}"?(?P<{self.column}>{value}))?'


_UNNAMED = Field("id", "[")


def fields_in(messages: Sequence[str]) -> dict[Field, list[str]]:
    """Each with its values, the commonest first."""
    fields = defaultdict(list)
    for message in messages:
        for match in (*_NAMED.finditer(message), *_ANNOUNCED.finditer(message)):
            fields[Field(match["name"], match["joint"])].append(match["value"])
        if bracketed := re.search(_BRACKETED, message):
            fields[_UNNAMED].append(bracketed["id"])
    return dict(sorted(fields.items(), key=lambda each: -len(each[1])))


def session_field(fields: Mapping[Field, list[str]], messages: int, must_be_id: bool) -> Field | None:
    """One that most messages have, and whose values each come in several."""
    fitting = [
        field
        for field, values in fields.items()
        if len(values) > messages / 2 and _LEAST_SESSIONS <= len(set(values)) <= len(values) / _LEAST_LINES_IN_SESSION
    ]
    tiers = _NAMES_OF_SESSIONS[:2] if must_be_id else _NAMES_OF_SESSIONS
    return next((field for names in tiers for field in fitting if names.fullmatch(field.name)), None)


def phrases_before_variables(templates: Mapping[str, int]) -> list[str]:
    """From how often each template comes: the phrases that are followed by names, or by ever new words."""
    slots = defaultdict[tuple[str, str], Counter[str]](Counter)
    for template, count in templates.items():
        for pattern in (_FIELD_SLOT, _WORD_SLOT, _PATH_SLOT):
            for match in pattern.finditer(template):
                slots[match["phrase"], match.groupdict().get("next", "")][match["value"]] += count
    by_variety = sorted(slots.items(), key=lambda each: -len(each[1]))
    phrases = list(dict.fromkeys(phrase for (phrase, _), values in by_variety if _varies(phrase, values)))
    return sorted(phrases[:_MOST_PHRASES])


def _varies(phrase: str, values: Counter[str]) -> bool:
    if _BEFORE_EVENT.fullmatch(phrase):
        return False
    if _BEFORE_NAME.search(phrase):
        return len(values) >= (_LEAST_NAMES_IN_FIELD if phrase.endswith("=") else _LEAST_NAMES_IN_PROSE)
    rare = sum(count == 1 for count in values.values())
    return len(values) >= _COUNTLESS_VALUES or (len(values) >= _MANY_VALUES and rare >= len(values) / 5)
