"""The template of a log's line: the line with a mark in the place of each part that varies, in linear time."""

from collections.abc import Sequence
from string import ascii_letters, digits, hexdigits, whitespace
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Flags, Longs, inline
from framefold._support.kernels.memory import move_bytes, word_at
from framefold._support.steps import Grows, StepTable, resized, step
from framefold.methods.text.strings import Strings
from framefold.parts import Array
from framefold.parts.buffers import SLACK, TextBuffers


def _byte_set(characters: str) -> Array:
    return np.isin(np.arange(256), list(characters.encode()))


def _endings(words: str, length: int) -> Array:
    return np.array([int.from_bytes(word[-length:].encode(), "big") for word in words.split()])


_MARK = b"<*>"
_DIGIT = _byte_set(digits)
_LETTER = _byte_set(ascii_letters)
_IN_WORD = _byte_set(ascii_letters + digits + "_-+.:%")
_IN_ADDRESS = _byte_set(hexdigits + ":")
_IN_BASE64 = _byte_set(ascii_letters + digits + "+/=:")
_OPENS = _byte_set("[(")
_WHITE_SPACE = _byte_set(whitespace)
_IN_URL = ~_byte_set(whitespace + "\"'")
_IN_VALUE = ~_byte_set(whitespace + "\"',;|()[]<>=")
_ENDS_CLAUSE = _byte_set(".:")
_BETWEEN_VALUES = _byte_set(" /,")
_BEFORE_CODE = _byte_set(' =:"')
_CODE_NAMES = _endings("status code errno error exit signal http", 4)
_DATE_NAMES = _endings("jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun", 3)
_HALVES_OF_DAY = _endings("am pm", 2)
_LONGEST_CODE = 3
_LEAST_BASE64, _BASE64_REACH = 20, 64
_LOWER_CASE = 0x20
_SPACE, _QUOTE, _APOSTROPHE, _COLON, _SLASH, _AT, _QUERY, _E = b" \"':/@?e"


class _Rules(NamedTuple):
    stops: Flags
    """For each pair of bytes, the second in the high bits, whether something that varies may be found there."""
    mark: Bytes
    phrases: Bytes
    phrase_offsets: Longs


class _Room(NamedTuple):
    data: Grows[Bytes]
    starts: Grows[Longs]
    ends: Grows[Longs]


class _Line(NamedTuple):
    """What is left of a line."""

    data: Bytes
    start: int
    end: int


def add_templates(steps: StepTable, lines: TextBuffers, after: Sequence[str]) -> TextBuffers:
    """What follows one of the phrases of `after` varies too."""
    phrases = sorted((phrase.encode() for phrase in after), key=len, reverse=True)
    stops = np.zeros((256, 256), np.bool_)
    for start in (*(bytes([byte]) for byte in f"{digits}@?".encode()), b":/", _MARK, *phrases):
        stops[start[1] if len(start) > 1 else slice(None), start[0]] = True
    offsets = np.cumsum([0, *map(len, phrases)])
    rules = _Rules(stops.ravel(), _array(_MARK), _array(b"".join(phrases)), offsets)
    templates = TextBuffers()
    steps.add(_write_templates, lines, rules, templates)
    return templates


def _array(data: bytes) -> Array:
    return np.frombuffer(bytearray(data), np.uint8)


@inline
def _run_start(line: _Line, at: int, members: Array) -> int:
    while at > line.start and members[line.data[np.uint64(at - 1)]]:
        at -= 1
    return at


@inline
def _run_end(line: _Line, at: int, members: Array) -> int:
    while at < line.end and members[line.data[np.uint64(at)]]:
        at += 1
    return at


@inline
def _has_at(line: _Line, at: int, text: Bytes, start: int, end: int) -> bool:
    if at + end - start > line.end:
        return False
    while start < end and line.data[at] == text[start]:
        at += 1
        start += 1
    return start == end


@inline
def _ends_in(line: _Line, end: int, endings: Array, length: int) -> bool:
    """Whether the letters before `end` are one of `endings`, in any case."""
    if end - length < line.start or not _LETTER[line.data[end - 1]]:
        return False
    letters = 0
    for at in range(end - length, end):
        letters = letters << 8 | line.data[at] | _LOWER_CASE
    is_known = False
    for ending in endings:
        is_known |= ending == letters
    return is_known


@inline
def _trimmed(line: _Line, start: int, end: int) -> int:
    while end > start and _ENDS_CLAUSE[line.data[end - 1]]:
        end -= 1
    return end


@inline
def _is_code(line: _Line, start: int, end: int) -> bool:
    """Whether a word is a short number that says what happened: a status, or the code of an error."""
    first_digit = start + (line.data[start] | _LOWER_CASE == _E)
    if end - first_digit > _LONGEST_CODE or _run_end(line, first_digit, _DIGIT) != end:
        return False
    name_end = _run_start(line, start, _BEFORE_CODE)
    follows_request = start - name_end == 2 and line.data[name_end] == _QUOTE and end - start == _LONGEST_CODE
    return follows_request or _ends_in(line, name_end, _CODE_NAMES, 4)


@inline
def _base64(line: _Line, start: int, end: int) -> tuple[int, int]:
    """A word, with what slashes join to it if that changes case more often than a path would."""
    near = _Line(line.data, max(line.start, start - _BASE64_REACH), min(line.end, end + _BASE64_REACH))
    first = _run_start(near, start, _IN_BASE64)
    last = _run_end(near, end, _IN_BASE64)
    changes = 0
    for at in range(first + 1, last):
        are_letters = _LETTER[line.data[at]] and _LETTER[line.data[at - 1]]
        changes += are_letters and (line.data[at] ^ line.data[at - 1]) & _LOWER_CASE != 0
    if last - first < _LEAST_BASE64 or 6 * changes < last - first:
        return start, end
    return first, _run_end(line, last, _IN_BASE64)


@inline
def _word_with_digit(line: _Line, digit: int) -> tuple[int, int]:
    """Less any name before a colon, as in "port:80". The groups of an IPv6 or MAC address are no names."""
    start = _run_start(line, digit, _IN_WORD)
    is_name = False
    for at in range(start, digit):
        is_name |= not _IN_ADDRESS[line.data[at]]
        if is_name and line.data[at] == _COLON:
            start = at + 1
            is_name = False
    end = _trimmed(line, digit, _run_end(line, digit, _IN_WORD))
    if _is_code(line, start, end):
        return end, end
    if (start > line.start and line.data[start - 1] == _SLASH) or (end < line.end and line.data[end] == _SLASH):
        return _base64(line, start, end)
    if end < line.end and line.data[end] == _SPACE and _run_end(line, end + 1, _LETTER) == end + 3:
        end += 3 * _ends_in(line, end + 3, _HALVES_OF_DAY, 2)
    return start, end


@inline
def _value(line: _Line, start: int) -> tuple[int, int]:
    """What follows a phrase: quoted text, a part of a path, or a word."""
    end = start + 1
    if start < line.end and (line.data[start] == _QUOTE or line.data[start] == _APOSTROPHE):
        while end < line.end and line.data[end] != line.data[start]:
            end += 1
        return start, min(end + 1, line.end)
    is_in_path = line.data[start - 1] == _SLASH
    end = start
    while end < line.end and _IN_VALUE[line.data[end]] and not (is_in_path and line.data[end] == _SLASH):
        end += 1
    return start, _trimmed(line, start, end)


@inline
def _variable(line: _Line, at: int, rules: _Rules) -> tuple[int, int]:
    """The start and the end of what varies here. If nothing does, both are where to look next."""
    byte = line.data[at]
    if not (_LETTER[byte] and at > line.start and _LETTER[line.data[at - 1]]):
        for phrase in range(len(rules.phrase_offsets) - 1):
            start, end = rules.phrase_offsets[phrase], rules.phrase_offsets[phrase + 1]
            if _has_at(line, at, rules.phrases, start, end):
                return _value(line, at + end - start)
    if _DIGIT[byte]:
        return _word_with_digit(line, at)
    if byte == _AT:
        return _run_start(line, at, _IN_VALUE), _trimmed(line, at, _run_end(line, at, _IN_VALUE))
    if byte == _COLON and at + 2 < line.end and line.data[at + 1] == _SLASH and line.data[at + 2] == _SLASH:
        return _run_start(line, at, _LETTER), _run_end(line, at, _IN_URL)
    if byte == _QUERY and at + 1 < line.end and _IN_WORD[line.data[at + 1]]:
        return at + 1, _run_end(line, at, _IN_URL)
    if _has_at(line, at, rules.mark, 0, len(rules.mark)):
        return at, at + len(rules.mark)
    return at + 1, at + 1


@inline
def _without_padding(line: _Line, end: int) -> int:
    """A number may be aligned to the right, as in "[  5.2]"."""
    while end - 2 >= line.start and line.data[end - 1] == _SPACE:
        if line.data[end - 2] != _SPACE and not _OPENS[line.data[end - 2]]:
            break
        end -= 1
    return end


@inline
def _kept_end(between: _Line, follows_mark: bool) -> int:
    """Where the text before a variable ends, without the names of a date. Its start, if it only parts two variables."""
    end = between.end
    while True:
        word_end = _run_start(between, end, _BETWEEN_VALUES)
        if follows_mark and word_end == between.start:
            return word_end
        if not _ends_in(between, word_end, _DATE_NAMES, 3) or _run_start(between, word_end, _LETTER) != word_end - 3:
            return _without_padding(between, end)
        end = word_end - 3


@inline
def _write_template(line: _Line, rules: _Rules, out: Bytes, to: int) -> int:
    data, at, _ = line
    end = _run_start(line, line.end, _WHITE_SPACE)
    copied = at
    while at < end:
        if not rules.stops[word_at(data, at) & np.uint64(0xFFFF)]:
            at += 1
            continue
        start, at = _variable(_Line(data, copied, end), at, rules)
        if start == at:
            continue
        follows_mark = copied > line.start
        kept = _kept_end(_Line(data, copied, start), follows_mark) - copied
        if kept or not follows_mark:
            move_bytes(out, to, data, copied, kept)
            move_bytes(out, to + kept, rules.mark, 0, len(rules.mark))
            to += kept + len(rules.mark)
        copied = at
    move_bytes(out, to, data, copied, end - copied)
    return to + end - copied


@step
def _write_templates(lines: Strings, rules: _Rules, room: _Room) -> None:
    size = 0
    for row in range(len(lines.starts)):
        size += max(lines.ends[row] - lines.starts[row], 0)
    # Each mark stands for at least a byte, and at least one more parts it from the next.
    out = resized(room.data, size + len(rules.mark) * (size // 2 + len(lines.starts)) + SLACK)
    starts = resized(room.starts, len(lines.starts))
    ends = resized(room.ends, len(lines.starts))
    to = 0
    for row in range(len(starts)):
        starts[row] = to
        ends[row] = -1
        if lines.ends[row] >= 0:
            to = _write_template(_Line(lines.data, lines.starts[row], lines.ends[row]), rules, out, to)
            ends[row] = to
    resized(room.data, to + SLACK)
