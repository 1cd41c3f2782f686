"""What each character will become once it is normalised, for cutting raw text and for finding places in it.

The table is filled as characters are met. A *starter* is a normalised character that is no space and cannot merge with
the one before. Merging never changes how many there are, so they line raw text up with normalised text.
"""

import unicodedata

import numpy as np

from framefold._support.kernels import Bytes, Ints, inline
from framefold._support.kernels.memory import word_at
from framefold._support.steps import Buffer, StepTable, step
from framefold.methods.text.normalising import decode
from framefold.methods.text.unicode import DIGIT, LETTER, SYMBOL, UNSPACED, is_second_half, normalised, role_of

KNOWN = 1
INVISIBLE = 2
BLANK = 4
"""It becomes a space."""
SPACED = 8
"""What it becomes starts with a space."""
STANDS_APART = 16
"""No word, number or address runs on into it, as with a Han character or an emoji."""
HAS_DIGIT = 32
ENDS_NUMBER = 64
"""No number goes on past it."""
STARTER = 128
"""This is added for each starter that it becomes."""

TRAITS = np.zeros(0x110000, np.int32)
"""For each code point, or 0 until it is met. Pages that are never touched take no memory."""
TRAITS[0xD800:0xE000] = KNOWN  # Python would not decode them
_IN_NO_ADDRESS = '"<>'
_HIGH_BITS = np.uint64(0x8080808080808080)


def learn_traits(data: bytes) -> None:
    for character in set(data.decode(errors="ignore")):
        if not TRAITS[ord(character)]:
            TRAITS[ord(character)] = _traits_of(normalised(character))


def _traits_of(result: str) -> int:
    if not result:
        return KNOWN | INVISIBLE
    roles = [role_of(character) for character in result]
    starters = [each != " " and not unicodedata.combining(each) and not is_second_half(each) for each in result]
    is_apart = result[0] in _IN_NO_ADDRESS or (roles[0] in (UNSPACED, SYMBOL) and not result[0].isascii())
    return (
        KNOWN
        | BLANK * result.isspace()
        | SPACED * result.startswith(" ")
        | STANDS_APART * (is_apart and starters[0])
        | HAS_DIGIT * (DIGIT in roles)
        | ENDS_NUMBER * (is_apart or LETTER in roles or SYMBOL in roles)
        | STARTER * sum(starters)
    )


learn_traits(bytes(range(0x80)))


def add_learning(steps: StepTable, data: Buffer) -> None:
    """Make sure that the table has every character of some UTF-8."""
    with steps.when(_has_new_character, TRAITS, data):
        steps.add(lambda: learn_traits(data.rows.tobytes()))


@inline
def traits_at(traits: Ints, data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Of the character at a byte, and where the next one starts. A byte that is not UTF-8 is only KNOWN."""
    byte = data[np.uint64(at)]
    if byte < 0x80:
        return int(traits[byte]), at + 1
    point, following = decode(data, at, end)
    if point < 0:
        return KNOWN, at + 1
    return int(traits[np.uint64(point)]), following


@step
def _has_new_character(traits: Ints, data: Bytes) -> bool:
    at = 0
    while at < len(data):
        if at + 8 <= len(data) and not word_at(data, at) & _HIGH_BITS:
            at += 8
            continue
        found, at = traits_at(traits, data, at, len(data))
        if not found:
            return True
    return False
