"""Patterns in RE2's syntax: checking one, and parsing those that keep to the commonest constructs."""

import re
from functools import lru_cache
from string import ascii_letters, digits, punctuation
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

MOST_PATTERN = 10_000
WORD = frozenset(f"{ascii_letters}{digits}_".encode())
ANY = frozenset([*range(0x80), *range(0xC0, 0x100)])
"""The bytes that begin a character of UTF-8."""
_CLASSES = {"d": frozenset(digits.encode()), "s": frozenset(b"\t\n\f\r "), "w": WORD}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_REPEAT = re.compile(r"(?:(?P<mark>[*+?])|\{(?P<least>0|[1-9]\d*)(?P<open>,(?P<most>0|[1-9]\d*)?)?\})(?P<lazy>\?)?")
_GROUP = re.compile(r"\(\?(?::|P<(?P<name>\w+)>)")
_DEEPEST = 20


class Character(NamedTuple):
    first_bytes: frozenset[int]
    """If any is beyond ASCII, all such are."""


class Bytes(NamedTuple):
    value: bytes


class Anchor(NamedTuple):
    mark: str
    """^, $ or b."""


class Group(NamedTuple):
    alternatives: "list[list[Node]]"
    name: str | None = None


class Repeat(NamedTuple):
    item: "Node"
    least: int
    most: int | None
    is_lazy: bool


Node: TypeAlias = Character | Bytes | Anchor | Group | Repeat


class Uncommon(Exception):
    """The pattern has a construct that is left to RE2."""


@lru_cache(64)
def group_names(pattern: str) -> tuple[str, ...]:
    """Raises `ValueError`, with a remedy, for a pattern that cannot be used."""
    try:
        names = tuple(pc.extract_regex(pa.array([], pa.string()), pattern).type.names)
    except pa.ArrowInvalid as error:
        if "unnamed groups" in str(error):
            raise ValueError("a group has no name. Write (?P<name>...) for a column, and (?:...) otherwise") from None
        limits = "To take linear time, RE2 has no backreferences, look-around or counts that multiply to over 1,000"
        raise ValueError(f"{error}. {limits}") from None
    if r"\C" in pattern.replace(r"\\", ""):
        raise ValueError(r"\C matches one byte, and so may cut a character in two. Use . for any character")
    if len(set(names)) < len(names):
        raise ValueError("two groups have one name. Rename one")
    return names


def parsed(pattern: str) -> Group:
    """A pattern that RE2 has accepted, as a tree. Raises `Uncommon`."""
    return Group(_Parser(pattern).alternatives(0))


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._text = pattern
        self._at = 0

    def alternatives(self, depth: int) -> list[list[Node]]:
        """Up to the end of the pattern, or past the bracket that ends the group."""
        found: list[list[Node]] = [[]]
        while self._at < len(self._text) and not self._skip(")"):
            if self._skip("|"):
                found.append([])
            else:
                found[-1].append(self._repeated(self._item(depth)))
        return found

    def _item(self, depth: int) -> Node:
        if depth < _DEEPEST and (group := self._match(_GROUP)):
            return Group(self.alternatives(depth + 1), group["name"])
        if self._skip(r"\b"):
            return Anchor("b")
        letter = self._next()
        if letter in "({*+?":
            raise Uncommon
        if letter in "^$":
            return Anchor(letter)
        if letter == ".":
            return Character(ANY - {ord("\n")})
        if letter == "[":
            return Character(self._class())
        return Character(self._members(letter)) if letter.isascii() else Bytes(letter.encode())

    def _repeated(self, item: Node) -> Node:
        repeat = self._match(_REPEAT)
        if repeat is None:
            return item
        if mark := repeat["mark"]:
            return Repeat(item, int(mark == "+"), 1 if mark == "?" else None, bool(repeat["lazy"]))
        most = repeat["most"] if repeat["open"] else repeat["least"]
        return Repeat(item, int(repeat["least"]), None if most is None else int(most), bool(repeat["lazy"]))

    def _class(self) -> frozenset[int]:
        is_negated = self._skip("^")
        members = self._range()  # a bracket that comes first is a member
        while not self._skip("]"):
            members |= self._range()
        return ANY - members if is_negated else members

    def _range(self) -> frozenset[int]:
        if self._skip("[:"):
            raise Uncommon
        low = self._members(self._next())
        if self._text.startswith("-]", self._at) or not self._skip("-"):
            return low
        high = self._members(self._next())
        if len(low) > 1 or len(high) > 1:
            raise Uncommon
        return frozenset(range(min(low), min(high) + 1))

    def _members(self, letter: str) -> frozenset[int]:
        """What a character stands for, with the next if it is a backslash."""
        if letter == "\\":
            letter = self._next()
            if members := _CLASSES.get(letter.lower()):
                return members if letter.islower() else ANY - members
            if letter not in punctuation and letter not in _CONTROLS:
                raise Uncommon
            letter = _CONTROLS.get(letter, letter)
        if not letter.isascii():
            raise Uncommon
        return frozenset([ord(letter)])

    def _next(self) -> str:
        self._at += 1
        return self._text[self._at - 1]

    def _skip(self, text: str) -> bool:
        is_there = self._text.startswith(text, self._at)
        self._at += len(text) * is_there
        return is_there

    def _match(self, expression: re.Pattern[str]) -> re.Match[str] | None:
        if match := expression.match(self._text, self._at):
            self._at = match.end()
        return match
